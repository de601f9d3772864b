//! Functions, blocks and calls in the LLVM dialect.

use matrix_dialects::{Block, Builder, Op, Point, Type, Value, attr, llvm, llvm::ICmpPredicate};
use std::collections::HashMap;

pub const INTERNAL: &str = "#llvm.linkage<internal>";

pub struct Emitter<'c> {
    pub b: Builder<'c>,
    end: Point<'c>,
    symbols: HashMap<String, Op<'c>>,
    /// The global that holds each text.
    texts: HashMap<String, String>,
}

impl<'c> Emitter<'c> {
    pub fn new(b: Builder<'c>, module: Op<'c>) -> Self {
        let body = module.body().expect("a module has a body");
        let symbols = body
            .ops()
            .into_iter()
            .filter_map(|op| Some((op.symbol_name()?, op)));
        Self {
            b,
            end: Point::EndOf(body),
            symbols: symbols.collect(),
            texts: HashMap::new(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.symbols.contains_key(name)
    }

    /// The function of this name, which is declared if the module lacks it.
    pub fn declare(&mut self, name: &str, inputs: &[Type<'c>], result: Option<Type<'c>>) -> Op<'c> {
        let (b, end) = (self.b, self.end);
        *self.symbols.entry(name.into()).or_insert_with(|| {
            let function = b
                .op(llvm::FUNC)
                .attribute(attr::SYM_NAME, b.string_attr(name));
            let ty = b.llvm_function_type(inputs, result).to_attribute();
            b.at(end, || {
                function
                    .attribute(attr::FUNCTION_TYPE, ty)
                    .regions(1)
                    .build()
            })
        })
    }

    /// Calls an internal function, which `define` builds from its entry block on the first call.
    pub fn call_routine(
        &mut self,
        name: &str,
        arguments: &[Value<'c>],
        result: Option<Type<'c>>,
        define: impl FnOnce(&mut Self, &[Value<'c>]),
    ) -> Op<'c> {
        if !self.has(name) {
            let (b, inputs) = (self.b, types(arguments));
            let function = self.declare(name, &inputs, result);
            function.set_attribute(attr::LINKAGE, b.dialect_attr(INTERNAL));
            function.set_attribute(attr::NO_INLINE, b.unit_attr());
            let entry = block_of(function, &inputs);
            b.at(Point::EndOf(entry), || define(self, &entry.arguments()));
        }
        self.call(name, arguments, result)
    }

    pub fn call(&self, name: &str, arguments: &[Value<'c>], result: Option<Type<'c>>) -> Op<'c> {
        let call = self.call_through(arguments, result);
        call.set_attribute(attr::CALLEE, self.b.symbol_attr(name));
        call
    }

    /// Calls the first operand with the others.
    pub fn call_through(&self, operands: &[Value<'c>], result: Option<Type<'c>>) -> Op<'c> {
        let call = self.b.op(llvm::CALL).operand_groups(&[operands, &[]]);
        let call = call.attribute(attr::OP_BUNDLE_SIZES, self.b.i32_array_attr(&[]));
        call.results(result.as_slice()).build()
    }

    /// Calls the C library, whatever type the module has declared the function with.
    pub fn call_libc(
        &mut self,
        name: &str,
        arguments: &[Value<'c>],
        result: Option<Type<'c>>,
    ) -> Op<'c> {
        self.declare(name, &types(arguments), result);
        self.call_through(&[&[self.address_of(name)], arguments].concat(), result)
    }

    pub fn address_of(&self, name: &str) -> Value<'c> {
        let address = self.b.op(llvm::MLIR_ADDRESSOF);
        (address.attribute(attr::GLOBAL_NAME, self.b.symbol_attr(name)))
            .value(self.b.pointer_type())
    }

    /// An internal global, which is added on the first call.
    pub fn global(
        &mut self,
        name: &str,
        ty: Type<'c>,
        value: matrix_dialects::Attribute<'c>,
    ) -> Op<'c> {
        let (b, end) = (self.b, self.end);
        *self.symbols.entry(name.into()).or_insert_with(|| {
            let attributes = [
                ("sym_name", b.string_attr(name)),
                ("global_type", ty.to_attribute()),
                ("linkage", b.dialect_attr("#llvm.linkage<private>")),
                ("value", value),
            ];
            b.at(end, || {
                b.op(llvm::MLIR_GLOBAL)
                    .attributes(&attributes)
                    .regions(1)
                    .build()
            })
        })
    }

    /// A C string.
    pub fn text(&mut self, text: &str) -> Value<'c> {
        let (b, fresh) = (self.b, format!("__matrix_text_{}", self.texts.len()));
        let name = self.texts.entry(text.into()).or_insert(fresh).clone();
        let ty = b.dialect_type(&format!("!llvm.array<{} x i8>", text.len() + 1));
        let global = self.global(&name, ty, b.string_attr(&format!("{text}\0")));
        global.set_attribute(attr::CONSTANT, b.unit_attr());
        self.address_of(&name)
    }

    pub fn int(&self, bits: u32, number: i64) -> Value<'c> {
        let (b, ty) = (self.b, self.b.int_type(bits));
        llvm::mlir_constant(b, b.int_attr(ty, number)).value(ty)
    }

    pub fn null(&self) -> Value<'c> {
        llvm::mlir_zero(self.b).value(self.b.pointer_type())
    }

    pub fn equal(&self, x: Value<'c>, y: Value<'c>) -> Value<'c> {
        llvm::icmp(self.b, x, y, ICmpPredicate::Eq.attribute(self.b)).value(self.b.int_type(1))
    }

    pub fn is_null(&self, pointer: Value<'c>) -> Value<'c> {
        self.equal(pointer, self.null())
    }

    /// The address of one of the pointers at `start`.
    pub fn slot(&self, start: Value<'c>, number: i32) -> Value<'c> {
        let b = self.b;
        llvm::getelementptr(
            b,
            start,
            &[],
            b.i32_array_attr(&[number]),
            b.pointer_type().to_attribute(),
        )
        .value(b.pointer_type())
    }

    pub fn load(&self, address: Value<'c>) -> Value<'c> {
        llvm::load(self.b, address).value(self.b.pointer_type())
    }

    pub fn store(&self, value: Value<'c>, address: Value<'c>) -> Op<'c> {
        llvm::store(self.b, value, address).build()
    }

    /// A new block in the function of the insertion point.
    pub fn block(&self, arguments: &[Type<'c>]) -> Block<'c> {
        block_of(self.b.point().block().parent(), arguments)
    }

    pub fn enter(&self, block: Block<'c>) {
        self.b.move_to(Point::EndOf(block));
    }

    pub fn jump(&self, to: Block<'c>, arguments: &[Value<'c>]) {
        llvm::br(self.b, arguments).successors(&[to]).build();
    }

    pub fn branch(
        &self,
        condition: Value<'c>,
        [then, otherwise]: [(Block<'c>, &[Value<'c>]); 2],
    ) -> Op<'c> {
        let branch = llvm::cond_br(self.b, condition, then.1, otherwise.1);
        branch.successors(&[then.0, otherwise.0]).build()
    }

    /// Builds `then` for where a condition holds, which must end its block, and carries on where it doesn't.
    pub fn leave_if(&mut self, condition: Value<'c>, then: impl FnOnce(&mut Self)) {
        let [leaving, staying] = [(); 2].map(|()| self.block(&[]));
        self.branch(condition, [(leaving, &[]), (staying, &[])]);
        self.enter(leaving);
        then(self);
        self.enter(staying);
    }

    pub fn give(&self, results: &[Value<'c>]) {
        self.b.op(llvm::RETURN).operands(results).build();
    }
}

pub fn types<'c>(values: &[Value<'c>]) -> Vec<Type<'c>> {
    values.iter().map(|it| it.ty()).collect()
}

pub fn block_of<'c>(function: Op<'c>, arguments: &[Type<'c>]) -> Block<'c> {
    let block = function.append_block(0);
    arguments.iter().for_each(|&ty| _ = block.add_argument(ty));
    block
}

/// What a function returns, unless that is `void`.
pub fn result_of(function: Op<'_>) -> Option<Type<'_>> {
    function.attribute(attr::FUNCTION_TYPE)?.ty()?.llvm_result()
}
