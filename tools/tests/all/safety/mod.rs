//! No argument lets a call harm its host, and a call costs next to nothing.

mod bounds;
mod calls;
mod saved;

use matrix_compiler::{Array, Artifact, Compiler, ElementType, Target};

fn native(source: &str) -> Artifact {
    (Compiler::new(Target::Native).compile_named(source, "in.mlir")).unwrap()
}

fn index(number: i64) -> Array {
    Array::from_i64(ElementType::Index, &[], |_| number)
}

fn counting(shape: &[usize]) -> Array {
    Array::from_i64(ElementType::I32, shape, |i| i as i64 % 7 - 3)
}
