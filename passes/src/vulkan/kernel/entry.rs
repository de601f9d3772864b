//! Turns a kernel function into an entry point, which has no arguments.

use super::{Array, Global, WORKGROUP_SIZE, fusing, math, memory::from_stored, narrow};
use crate::element::element_bytes;
use matrix_dialects::{Builder, Failed, Op, Point, Type, Value, arith, func, spirv::Storage};
use std::collections::HashMap;

/// Where an entry point finds one of its kernel function's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Unused,
    Binding(u32),
    /// The first of the words that hold a number.
    Word(usize),
}

/// A kernel function, with the way in which a dispatch passes its arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entry<'c> {
    pub function: Op<'c>,
    pub sources: Vec<Source>,
    pub word_count: usize,
    /// The buffer that holds the words, if they don't fit in the push constants.
    pub words_binding: Option<u32>,
}

pub fn is_kernel(function: Op) -> bool {
    function.attribute(WORKGROUP_SIZE).is_some()
}

/// How many words a number takes.
pub fn word_count(ty: Type) -> usize {
    1 + usize::from(ty.bits() > Some(32))
}

impl<'c> Entry<'c> {
    /// Adds the entry point to the module, as a function that upstream can convert to SPIR-V.
    pub fn build(&self, b: Builder<'c>, name: &str) -> Result<Op<'c>, Failed> {
        let body = self.function.body().expect("a kernel has a body");
        b.move_to(Point::Before(self.function));
        b.set_location(self.function.location());
        let entry = b.function(name, &[], |_| {
            let (mut renames, mut bindings) = (HashMap::new(), Vec::new());
            for (argument, &source) in body.arguments().into_iter().zip(&self.sources) {
                match source {
                    Source::Unused => {}
                    Source::Binding(binding) => bindings.push((argument, binding)),
                    Source::Word(i) => {
                        _ = renames.insert(argument, self.number(b, i, argument.ty()))
                    }
                }
            }
            for op in body.ops().into_iter().filter(|op| !op.is(func::RETURN)) {
                b.clone_op(op, &mut renames);
            }
            for (argument, binding) in bindings {
                let casts = argument.uses().into_iter().map(|at| at.op);
                for cast in casts.filter(|&op| !self.function.contains(op)) {
                    let (global, ty) = (Global::Binding(binding.into()), cast.result().ty());
                    b.replace(cast, &[b.at(Point::Before(cast), || global.pointer(b, ty))]);
                }
            }
            Vec::new()
        });
        let size = self.function.attribute(WORKGROUP_SIZE);
        entry.set_attribute(WORKGROUP_SIZE, size.expect("a kernel has a workgroup size"));
        check_indices(entry)?;
        narrow::widen_all(b, entry)?;
        math::expand_all(b, entry)?;
        fusing::convert_relaxed(b, entry);
        Ok(entry)
    }

    fn number(&self, b: Builder<'c>, first: usize, ty: Type<'c>) -> Value<'c> {
        let word = b.int_type(32);
        let (global, storage) = match self.words_binding {
            Some(binding) => (Global::Binding(binding.into()), Storage::Buffer),
            None => (Global::Named("numbers".into()), Storage::PushConstant),
        };
        let block = (word.spirv_array(Some(self.word_count as u32), 4)).spirv_block();
        let pointer = global.pointer(b, block.spirv_pointer(storage));
        let load = |i: usize| Array::new(b, pointer, word, storage).load((first + i) as i64);
        if ty.is_index() {
            return b.index_of(load(0)).value();
        }
        let bits = b.int_type(8 * element_bytes(ty) as u32);
        let part = |i| b.resize(load(i), bits, false);
        let stored = match word_count(ty) {
            1 if ty.is_integer() => load(0),
            1 => part(0),
            _ => b.add(part(0), b.binary(arith::SHLI, part(1), b.int(bits, 32))),
        };
        from_stored(b, stored, ty)
    }
}

fn check_indices(entry: Op) -> Result<(), Failed> {
    let constants = entry.find_all(arith::CONSTANT).into_iter().map(Op::result);
    let mut numbers = (constants.filter(|value| value.ty().is_index()))
        .filter_map(|value| value.constant()?.integer());
    match numbers.find(|&number| i32::try_from(number).is_err()) {
        Some(number) => Err(entry.error(format!(
            "Vulkan kernels index in 32 bits, and {number} does not fit"
        ))),
        None => Ok(()),
    }
}
