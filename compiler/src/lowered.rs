//! The form in which a lowered module outlives its context.

use bytes::Bytes;
use matrix_dialects::{
    Attribute, Builder, Failed, Op, Type, attr, memref, resource::LARGE_CONSTANT_BYTES,
};
use melior::ir::Module;

use crate::{
    Result, melior,
    session::{bytecode, with_module},
};

/// Bytecode, and beside it the data of the large constants, which it shares with their first owner.
#[derive(Clone)]
pub(crate) struct Lowered {
    bytecode: Vec<u8>,
    /// Each with its global's place in the module.
    constants: Vec<(usize, Bytes)>,
}

impl From<Vec<u8>> for Lowered {
    fn from(bytecode: Vec<u8>) -> Self {
        let constants = Vec::new();
        Self {
            bytecode,
            constants,
        }
    }
}

impl Lowered {
    pub fn of(module: &Module) -> Self {
        let symbols = symbols(Op::of_module(module)).into_iter().enumerate();
        let large = symbols.filter_map(|(place, it)| Some((place, it, large_constant(it)?)));
        let large = Vec::from_iter(large);
        for (_, global, _) in &large {
            global.remove_attribute(attr::INITIAL_VALUE);
        }
        let bytecode = bytecode(module);
        let constants = large.into_iter().map(|(place, global, value)| {
            global.set_attribute(attr::INITIAL_VALUE, value);
            (place, value.shared_storage().expect("it has storage"))
        });
        Self {
            bytecode,
            constants: constants.collect(),
        }
    }

    /// The data of the large constants. Each is that of a private, constant global of scalars.
    pub fn constants(&self) -> Vec<Bytes> {
        self.constants.iter().map(|it| it.1.clone()).collect()
    }

    /// What `work` makes of the whole module, in a new context.
    pub fn open<T: Send>(
        &self,
        work: impl FnOnce(&mut Module) -> std::result::Result<T, Failed> + Send,
    ) -> Result<T> {
        let opened = with_module(&self.bytecode, "<lowered>", |module| {
            Builder::edit(module, |b, root| self.restore_constants(b, root));
            work(module)
        });
        Ok(opened?.0)
    }

    fn restore_constants<'c>(&self, b: Builder<'c>, root: Op<'c>) {
        let symbols = symbols(root);
        for (place, data) in &self.constants {
            let global = symbols[*place];
            let (name, ty) = (global.symbol_name().zip(type_of(global))).expect("it is a global");
            let tensor = ty.element().tensor(&ty.vector_shape());
            let value = b.resource_attr(tensor, &name, data.clone());
            global.set_attribute(attr::INITIAL_VALUE, value);
        }
    }
}

fn symbols(root: Op<'_>) -> Vec<Op<'_>> {
    root.body().map(|it| it.ops()).unwrap_or_default()
}

fn type_of(global: Op<'_>) -> Option<Type<'_>> {
    global.attribute(attr::TYPE)?.ty()
}

/// The value of a global that only this module reads, if it is large and stored as memory holds it.
fn large_constant(op: Op<'_>) -> Option<Attribute<'_>> {
    let is_private = op.attribute(attr::SYM_VISIBILITY)?.string()? == "private";
    (op.is(memref::GLOBAL) && is_private && op.has_attribute(attr::CONSTANT)).then_some(())?;
    let (value, ty) = (op.attribute(attr::INITIAL_VALUE)?, type_of(op)?);
    let bits = (ty.element().bits()).filter(|it| [8, 16, 32, 64].contains(it))?;
    let count = ty.shape().into_iter().product::<Option<i64>>()?;
    let length = value.borrowed_storage()?.len();
    let is_plain = ty == ty.element().memref(&ty.shape())
        && (count as usize).checked_mul(bits as usize / 8) == Some(length);
    (is_plain && length >= LARGE_CONSTANT_BYTES).then_some(value)
}
