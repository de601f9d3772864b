//! The one entry point through which the runtime calls every function. `matrix_runtime::cpu`
//! describes its frame.

use std::collections::HashMap;

use matrix_dialects::{Builder, Op, Type, Value};
use matrix_runtime::cpu::ENTRY;

use crate::interface::{Interface, function_types, public_functions};

/// Adds the entry point to a module on buffers. The functions become internal, so that one called
/// `main` or `read` does not meet the C library's.
pub(crate) fn add_entry<'c>(b: Builder<'c>, module: Op<'c>, interface: &Interface) {
    let functions: HashMap<String, Op> = public_functions(module).collect();
    b.function(ENTRY, &[b.int_type(64), b.pointer_type()], |arguments| {
        let chosen = b.index(b.cast("arith.index_cast", arguments[0], b.index_type()));
        for (number, signature) in (0..).zip(interface.signatures()) {
            let mut frame = Frame {
                b,
                start: arguments[1],
                words: 0,
            };
            b.when(chosen.equals(number), || {
                frame.call(functions[&signature.name])
            });
        }
        Vec::new()
    });
    for (name, function) in functions {
        match function.name() {
            _ if interface.function(Some(&name)).is_err() => {}
            "llvm.func" => {
                function.set_attribute("linkage", b.dialect_attr("#llvm.linkage<internal>"))
            }
            _ => {
                function.set_attribute("llvm.linkage", b.dialect_attr("#llvm.linkage<internal>"));
                function.set_attribute("sym_visibility", b.string_attr("private"));
            }
        }
    }
}

/// Walks the descriptors of one call.
struct Frame<'c> {
    b: Builder<'c>,
    start: Value<'c>,
    words: i32,
}

impl<'c> Frame<'c> {
    fn call(&mut self, function: Op<'c>) {
        let b = self.b;
        let (inputs, outputs) = function_types(function);
        let arguments: Vec<Value> = inputs.into_iter().map(|ty| self.read(ty)).collect();
        let call = match function.name() {
            "llvm.func" => (b
                .op("llvm.call")
                .operand_groups(&[&arguments, &[]])
                .results(&outputs))
            .attribute(
                "callee",
                b.symbol_attr(&function.symbol_name().unwrap_or_default()),
            )
            .attribute("op_bundle_sizes", b.i32_array_attr(&[]))
            .build(),
            _ => b.call(function, &arguments),
        };
        call.set_attribute("no_inline", b.unit_attr());
        call.results()
            .into_iter()
            .for_each(|result| self.write(result));
    }

    fn read(&mut self, ty: Type<'c>) -> Value<'c> {
        let b = self.b;
        if ty.is_memref() {
            return convert(b, load(b, self.next(ty, 0), descriptor(b, ty)), ty);
        }
        let [flat, signless, stored] = value_types(b, ty);
        let value = load(b, self.elements(ty), stored);
        let value = convert(b, b.resize(value, signless.element(), false), flat);
        reshape(b, value, ty)
    }

    fn write(&mut self, value: Value<'c>) {
        let (b, ty) = (self.b, value.ty());
        if ty.is_memref() {
            return store(b, convert(b, value, descriptor(b, ty)), self.next(ty, 0));
        }
        let [flat, signless, stored] = value_types(b, ty);
        let value = convert(b, reshape(b, value, flat), signless);
        store(
            b,
            b.resize(value, stored.element(), false),
            self.elements(ty),
        );
    }

    /// Where the next descriptor says that a scalar's or a vector's elements are.
    fn elements(&mut self, ty: Type<'c>) -> Value<'c> {
        load(self.b, self.next(ty, 1), self.b.pointer_type())
    }

    /// The address of a word of the next descriptor.
    fn next(&mut self, ty: Type<'c>, word: i32) -> Value<'c> {
        let (b, at) = (self.b, self.words + word);
        self.words += 3 + 2 * ty.rank() as i32;
        (b.op("llvm.getelementptr").operands(&[self.start]))
            .attribute("rawConstantIndices", b.i32_array_attr(&[at]))
            .attribute("elem_type", b.int_type(64).to_attribute())
            .value(b.pointer_type())
    }
}

fn descriptor<'c>(b: Builder<'c>, memref: Type<'c>) -> Type<'c> {
    let mut fields = vec![b.pointer_type(), b.pointer_type(), b.int_type(64)];
    if memref.rank() > 0 {
        fields.extend([b.dialect_type(&format!("!llvm.array<{} x i64>", memref.rank())); 2]);
    }
    b.struct_type(&fields)
}

/// A scalar or vector type with at most one dimension; the same in LLVM's terms; and in whole bytes.
fn value_types<'c>(b: Builder<'c>, ty: Type<'c>) -> [Type<'c>; 3] {
    let (element, bits) = (ty.element(), ty.element().bits().unwrap_or(64));
    let elements = match element.is_float() {
        true => [element; 3],
        false => [element, b.int_type(bits), b.int_type(bits.max(8))],
    };
    let lanes = ty.vector_shape().iter().product();
    elements.map(|element| {
        if ty.is_vector() {
            element.vector(&[lanes])
        } else {
            element
        }
    })
}

fn reshape<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    match value.ty().rank().min(ty.rank()) {
        0 => convert(b, value, ty),
        _ => b.cast("vector.shape_cast", value, ty),
    }
}

/// Between two types that are the same once they are lowered to LLVM's.
fn convert<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    b.cast("builtin.unrealized_conversion_cast", value, ty)
}

fn load<'c>(b: Builder<'c>, address: Value<'c>, ty: Type<'c>) -> Value<'c> {
    (b.op("llvm.load")
        .operands(&[address])
        .attribute("alignment", b.i64_attr(1)))
    .value(ty)
}

fn store<'c>(b: Builder<'c>, value: Value<'c>, address: Value<'c>) {
    (b.op("llvm.store")
        .operands(&[value, address])
        .attribute("alignment", b.i64_attr(1)))
    .build();
}
