//! Makes constants of the tensors that a module only names.

use std::collections::HashMap;

use matrix_dialects::{
    Attribute, Builder, Failed, Op, OpName, Type, attr, memref, ml_program, tensor,
};
use matrix_passes::memory::{Aliasing, final_users};
use safetensors::Dtype;

use super::Weights;
use crate::melior::ir::Module;

impl Weights {
    /// Gives its data to each `dense_resource` without any, and to each external global.
    pub(crate) fn bind(&self, module: &mut Module) -> Result<(), Failed> {
        Builder::edit(module, |b, root| {
            self.bind_resources(b, root)?;
            let mut reads = References::new(root, &[memref::GET_GLOBAL], "name");
            let globals = root.find_all(memref::GLOBAL).into_iter();
            for global in globals.filter(|it| !it.has_attribute(attr::INITIAL_VALUE)) {
                self.bind_memref(b, global, &mut reads)?;
            }
            let loads = [ml_program::GLOBAL_LOAD_CONST, ml_program::GLOBAL_LOAD];
            let mut loads = References::new(root, &loads, "global");
            let mut stores = References::new(root, &[ml_program::GLOBAL_STORE], "global");
            let mut globals = root.find_all(ml_program::GLOBAL).into_iter();
            globals.try_for_each(|global| self.bind_tensor(b, global, &mut loads, &mut stores))
        })
    }

    fn bind_resources<'c>(&self, b: Builder<'c>, root: Op<'c>) -> Result<(), Failed> {
        let mut bound = HashMap::new();
        for op in root.walk() {
            for (name, empty) in op.attributes() {
                if let Some(key) = empty.empty_resource_key() {
                    let value = match bound.get(&empty) {
                        Some(&value) => value,
                        None => self.constant(b, op, &key, empty.value_type())?,
                    };
                    bound.insert(empty, value);
                    op.set_attribute(name, value);
                }
            }
        }
        Ok(())
    }

    fn bind_memref<'c>(
        &self,
        b: Builder<'c>,
        global: Op<'c>,
        reads: &mut References<'c>,
    ) -> Result<(), Failed> {
        let (name, ty) = name_and_type(global);
        if ty != ty.element().memref(&ty.shape()) {
            return Err(global.error(format!("@{name} must be row-major to take weights")));
        }
        for read in reads.take(&name) {
            let may_change = |user: &Op<'c>| {
                let hands_it_on = user.block().and_then(|it| it.terminator()) == Some(*user)
                    || user.results().iter().any(|it| it.ty().is_memref());
                hands_it_on || Aliasing::Distinct.may_write(*user, read.result())
            };
            let users = final_users(read.result());
            if !global.has_attribute(attr::CONSTANT)
                && let Some(user) = users.into_iter().find(may_change)
            {
                return Err(user.error(format!(
                    "weights are constant, but {} may change @{name}; if it doesn't, declare @{name} constant",
                    user.name()
                )));
            }
        }
        let tensor = ty.element().tensor(&ty.vector_shape());
        global.set_attribute(
            attr::INITIAL_VALUE,
            self.constant(b, global, &name, tensor)?,
        );
        global.set_attribute(attr::CONSTANT, b.unit_attr());
        global.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
        Ok(())
    }

    fn bind_tensor<'c>(
        &self,
        b: Builder<'c>,
        global: Op<'c>,
        loads: &mut References<'c>,
        stores: &mut References<'c>,
    ) -> Result<(), Failed> {
        let (name, ty) = name_and_type(global);
        if let Some(store) = stores.take(&name).first() {
            return Err(store.error(format!("weights are constant, but this changes @{name}")));
        }
        let value = match global.attribute(attr::VALUE).filter(|it| it.is_elements()) {
            Some(given) => given,
            None => self.constant(b, global, &name, ty)?,
        };
        for load in loads.take(&name) {
            b.move_before(load);
            b.replace(load, &[b.cast(tensor::CAST, b.constant(value), ty)]);
        }
        b.erase(global);
        Ok(())
    }

    /// The tensor of this name, if it has this type. `op` is the one to blame.
    fn constant<'c>(
        &self,
        b: Builder<'c>,
        op: Op<'c>,
        name: &str,
        ty: Type<'c>,
    ) -> Result<Attribute<'c>, Failed> {
        let file = self.0.path.display();
        let tensor = self.tensor(name).map_err(|reason| op.error(reason))?;
        let shape = tensor.shape.iter().map(|&size| i64::try_from(size).ok());
        let spellings = spellings(tensor.dtype).iter();
        let mut elements = spellings.map(|spelling| b.dialect_type(spelling));
        if !ty.is_shaped()
            || ty.shape().contains(&None)
            || !shape.eq(ty.shape())
            || !elements.any(|it| it == ty.element())
        {
            return Err(op.error(format!(
                "'{name}' is {ty} here, but {} of shape {:?} in {file}",
                tensor.dtype, tensor.shape
            )));
        }
        let elements = tensor.elements(&self.0.bytes);
        let elements = elements.map_err(|error| op.error(error))?;
        if tensor.dtype == Dtype::BOOL {
            return Ok(b.dense_bools_attr(ty, elements.as_ref()));
        }
        Ok(b.resource_attr(ty, name, elements))
    }
}

fn name_and_type(global: Op<'_>) -> (String, Type<'_>) {
    let ty = global.attribute(attr::TYPE).and_then(|it| it.ty());
    (global.symbol_name().zip(ty)).expect("the IR is verified")
}

/// The ops that name each symbol. They are found in one walk, since a model has thousands of weights.
struct References<'c>(HashMap<String, Vec<Op<'c>>>);

impl<'c> References<'c> {
    fn new(root: Op<'c>, kinds: &[OpName], attribute: &str) -> Self {
        let mut by_symbol = HashMap::<_, Vec<_>>::new();
        for op in kinds.iter().flat_map(|&kind| root.find_all(kind)) {
            if let Some(symbol) = op.attribute(attribute).and_then(|it| it.string()) {
                by_symbol.entry(symbol).or_default().push(op);
            }
        }
        Self(by_symbol)
    }

    fn take(&mut self, symbol: &str) -> Vec<Op<'c>> {
        self.0.remove(symbol).unwrap_or_default()
    }
}

/// The element types that a file's type can stand for.
fn spellings(dtype: Dtype) -> &'static [&'static str] {
    match dtype {
        Dtype::BOOL => &["i1"],
        Dtype::I8 => &["i8", "si8"],
        Dtype::U8 => &["i8", "ui8"],
        Dtype::I16 => &["i16", "si16"],
        Dtype::U16 => &["i16", "ui16"],
        Dtype::I32 => &["i32", "si32"],
        Dtype::U32 => &["i32", "ui32"],
        Dtype::I64 => &["i64", "si64"],
        Dtype::U64 => &["i64", "ui64"],
        Dtype::F8_E4M3 => &["f8E4M3FN"],
        Dtype::F8_E5M2 => &["f8E5M2"],
        Dtype::F16 => &["f16"],
        Dtype::BF16 => &["bf16"],
        Dtype::F32 => &["f32"],
        Dtype::F64 => &["f64"],
        _ => &[],
    }
}
