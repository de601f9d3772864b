//! Functions, calls and symbol names.

use crate::{Attribute, Block, Builder, Op, Point, Type, Value, attr, builtin, func};
use std::collections::HashMap;

impl<'c> Builder<'c> {
    /// The module round the insertion point.
    pub fn module(self) -> Op<'c> {
        let mut enclosing = self.point().block().parent().ancestors();
        (enclosing.find(|op| op.is(builtin::MODULE))).expect("the insertion point is in a module")
    }

    /// The end of that module, where new symbols go.
    pub fn end_of_module(self) -> Point<'c> {
        Point::EndOf(self.module().body().expect("a module has a body"))
    }

    /// The op that defines a symbol of that module.
    pub fn symbol(self, name: &str) -> Option<Op<'c>> {
        let (body, name) = (self.end_of_module().block(), self.string_attr(name));
        let key = |name: Attribute| [body.raw.ptr.addr(), name.raw.ptr.addr()];
        let defines =
            |op: &Op<'c>| op.block() == Some(body) && op.attribute(attr::SYM_NAME) == Some(name);
        let mut seen = self.0.definitions.borrow_mut();
        let known = seen.get(&key(name)).map(|&raw| Op::new(raw));
        known.filter(defines).or_else(|| {
            let ops = body.ops();
            let named = |op: &Op| Some((key(op.attribute(attr::SYM_NAME)?), op.raw));
            seen.extend(ops.iter().filter_map(named));
            ops.into_iter().find(defines)
        })
    }

    /// `stem`, or `stem` with a number, whichever no symbol of the module has yet.
    pub fn fresh_symbol(self, stem: &str) -> String {
        let body = self.end_of_module().block();
        let mut symbols = self.0.symbols.borrow_mut();
        let taken = (symbols.entry(body.raw.ptr as usize)).or_insert_with(|| {
            body.ops()
                .iter()
                .filter_map(|op| op.symbol_name())
                .collect()
        });
        let mut name = stem.to_owned();
        let mut number = taken.len();
        while !taken.insert(name.clone()) {
            name = format!("{stem}_{number}");
            number += 1;
        }
        name
    }

    /// Adds a public `func.func` to the module. `body` gets the arguments and gives the results.
    pub fn function(
        self,
        name: &str,
        inputs: &[Type<'c>],
        body: impl FnOnce(Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Op<'c> {
        let function = self.at(self.end_of_module(), || {
            let function = self.op(func::FUNC).regions(1);
            function
                .attribute(attr::SYM_NAME, self.string_attr(name))
                .build()
        });
        let entry = function.append_block(0);
        let arguments = inputs.iter().map(|&ty| entry.add_argument(ty)).collect();
        self.at(Point::EndOf(entry), || {
            let results = body(arguments);
            func::r#return(self, &results).build();
        });
        self.update_function_type(function);
        function
    }

    /// Makes a `func.func`'s type agree with its arguments and what it returns.
    pub fn update_function_type(self, function: Op<'c>) {
        let entry = function.body().expect("the function has a body");
        let terminators = function
            .regions()
            .concat()
            .into_iter()
            .filter_map(Block::terminator);
        let mut returns = terminators.filter(|op| op.is(func::RETURN));
        let results = returns.next().map(Op::operands).unwrap_or_default();
        let types = |values: Vec<Value<'c>>| values.iter().map(|v| v.ty()).collect::<Vec<_>>();
        let ty = self.function_type(&types(entry.arguments()), &types(results));
        function.set_attribute(attr::FUNCTION_TYPE, ty.to_attribute());
    }

    /// Builds `body` in a new private function, and returns that with the values to call it with.
    /// Whatever the body uses from outside becomes an argument; constants are copied instead.
    pub fn outline(self, stem: &str, body: impl FnOnce()) -> (Op<'c>, Vec<Value<'c>>) {
        let function = self.function(&self.fresh_symbol(stem), &[], |_| {
            body();
            Vec::new()
        });
        function.set_attribute(attr::SYM_VISIBILITY, self.string_attr("private"));
        let entry = function.body().expect("the function has a body");
        let (mut arguments, mut inside) = (Vec::new(), HashMap::new());
        for outside in function.captures() {
            let copy = match outside.constant() {
                Some(constant) => self.at(Point::start_of(entry), || self.constant(constant)),
                None => {
                    arguments.push(outside);
                    entry.add_argument(outside.ty())
                }
            };
            inside.insert(outside, copy);
        }
        for op in function.walk() {
            for (index, operand) in op.operands().iter().enumerate() {
                if let Some(&copy) = inside.get(operand) {
                    op.set_operand(index, copy);
                }
            }
        }
        self.update_function_type(function);
        (function, arguments)
    }

    /// Calls a `func.func`.
    pub fn call(self, function: Op<'c>, arguments: &[Value<'c>]) -> Op<'c> {
        let name = function.symbol_name().expect("a function has a name");
        let (_, results) = (function.attribute(attr::FUNCTION_TYPE))
            .and_then(|ty| ty.ty()?.signature())
            .expect("a function has a type");
        func::call(self, arguments, self.symbol_attr(&name))
            .results(&results)
            .build()
    }
}
