//! Bounds on input, past which MLIR or LLVM would overflow the stack or take hours.

mod parts;
mod text;

pub use text::check_llvm_text;
pub(crate) use text::check_text;

use crate::{Block, Diagnostic, Failed, Op, Type, Value, attr};
use mlir_sys::mlirAttributeGetType;
use std::collections::HashSet;

/// How deep regions, attributes, types and expressions may nest.
pub const MAX_NESTING: usize = 512;

/// How many elements a vector may have, counting a scalable dimension at its least.
pub const MAX_VECTOR_ELEMENTS: u64 = 1 << 16;

/// The same for a vector that is left once contractions are lowered. LLVM's time grows with its square.
pub const MAX_COMPILED_VECTOR_ELEMENTS: i64 = 1 << 14;

/// How many elements a global that is filled with one value, or a buffer on the stack, may have.
/// A few bytes of input can ask for either, and LLVM spends memory or time on each element.
pub const MAX_RESERVED_ELEMENTS: u64 = 1 << 27;

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// Refuses IR that is past a limit, with a located error.
pub fn check(root: Op) -> Result<(), Failed> {
    check_nesting(root)?;
    check_vectors(root)
}

pub(crate) fn is_bytecode(source: &[u8]) -> bool {
    source.starts_with(BYTECODE_MAGIC)
}

/// Whether an error says that IR is past a limit.
pub(crate) fn is_refusal(diagnostic: &Diagnostic) -> bool {
    [too_deep(), too_big()].contains(&diagnostic.message)
}

pub(crate) fn check_nesting(root: Op) -> Result<(), Failed> {
    let (mut pending, mut depths) = (vec![(root, 0)], parts::Depths::default());
    while let Some((op, depth)) = pending.pop() {
        if !depths.fits(op.location().to_attribute()) {
            // Printing the location would overflow the stack.
            return Err(op.unknown_location().error(too_deep()));
        }
        let mut types = op.defined_values().into_iter().map(Value::ty);
        if depth > MAX_NESTING
            || !types.all(|ty| depths.fits(ty))
            || !op.attributes().iter().all(|it| depths.fits(it.1))
        {
            return Err(op.error(too_deep()));
        }
        let inside = op.regions().into_iter().flatten().flat_map(Block::ops);
        pending.extend(inside.map(|inner| (inner, depth + 1)));
    }
    Ok(())
}

pub(crate) fn check_vectors(root: Op) -> Result<(), Failed> {
    let mut seen = HashSet::new();
    for op in root.walk() {
        let mut types = op.defined_values().into_iter().map(Value::ty);
        if types.any(|ty| seen.insert(ty) && is_too_big(ty)) {
            return Err(op.error(too_big()));
        }
    }
    Ok(())
}

/// The product of a type's static sizes.
fn elements(ty: Type) -> u64 {
    let sizes = ty.vector_shape().into_iter().map(|size| size as u64);
    sizes.fold(1, u64::saturating_mul)
}

fn is_too_big(ty: Type) -> bool {
    elements(if ty.is_vector() { ty } else { ty.element() }) > MAX_VECTOR_ELEMENTS
}

/// Refuses an op that reserves a buffer of a type that is past [`MAX_RESERVED_ELEMENTS`].
pub fn check_reserved(op: Op, buffer: Type) -> Result<(), Failed> {
    if elements(buffer) <= MAX_RESERVED_ELEMENTS {
        return Ok(());
    }
    Err(op.error(format!(
        "this buffer has more than the limit of {MAX_RESERVED_ELEMENTS} elements; use memref.alloc"
    )))
}

pub(crate) fn check_filled_globals(module: Op) -> Result<(), Failed> {
    for global in module.body().map(Block::ops).unwrap_or_default() {
        if let Some(value) = global
            .attribute(attr::VALUE)
            .filter(|value| value.splat().is_some())
        {
            check_reserved(global, Type::new(capi!(mlirAttributeGetType(value.raw))))?;
        }
    }
    Ok(())
}

fn too_deep() -> String {
    format!("this is nested deeper than the limit of {MAX_NESTING} levels")
}

fn too_big() -> String {
    format!(
        "this vector has more than the limit of {MAX_VECTOR_ELEMENTS} elements; use a tensor or a memref"
    )
}

impl<'c> Op<'c> {
    /// Its results, and the arguments of its own blocks.
    pub fn defined_values(self) -> Vec<Value<'c>> {
        let blocks = self.regions().into_iter().flatten();
        blocks
            .flat_map(Block::arguments)
            .chain(self.results())
            .collect()
    }
}
