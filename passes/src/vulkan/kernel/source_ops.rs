//! Brings the source's own scalar code into a kernel.

use super::Kernel;
use crate::{
    memory::View,
    origin::{source_name, source_op},
};
use matrix_dialects::{
    Failed, Op, Point, Type, Value, arith, arith::CmpIPredicate, attr, builtin, cf, memref, scf,
};
use std::collections::{HashMap, HashSet};

impl<'c> Kernel<'c> {
    /// Runs `build`, which copies ops of the source or uses its scalars, and makes that fit to run
    /// here: scalars that the host would have computed are computed again, loads read buffers,
    /// assertions set flags, and `index` becomes `i64`. Both loads and assertions can fail the call,
    /// so run them only on elements that exist.
    pub fn inline_source_ops(
        self,
        build: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Result<Vec<Value<'c>>, Failed> {
        let b = self.b;
        let mark = |values: &[Value<'c>]| {
            let cast = builtin::unrealized_conversion_cast(b, values);
            cast.results(&[b.int_type(1)]).build()
        };
        let start = mark(&[]);
        let end = mark(&build());
        let ops = || start.following().flat_map(Op::walk).collect::<Vec<_>>();
        b.at(Point::after(start), || self.recompute_operands(&ops()));
        for op in ops() {
            if op != end {
                check_supported(op)?;
            }
            b.at(Point::Before(op), || self.localise(op));
        }
        let values = end.operands();
        [start, end].into_iter().for_each(|op| b.erase(op));
        Ok(values)
    }

    /// One of the source's scalars.
    pub fn scalar(self, value: Value<'c>) -> Result<Value<'c>, Failed> {
        Ok(self.inline_source_ops(|| vec![value])?[0])
    }

    fn recompute_operands(self, ops: &[Op<'c>]) {
        let to_copy = |value: Value<'c>| {
            let op = value
                .definition()
                .filter(|&op| !self.function.contains(op) && !value.ty().is_memref())?;
            // By now the host loads only from temporaries that nothing overwrites.
            (matches!(op.dialect(), "arith" | "math") || op.is(memref::LOAD)).then_some(op)
        };
        let sources = |op: &Op<'c>| op.operands().into_iter().filter_map(to_copy);
        let mut pending: Vec<_> = (ops.iter().flat_map(sources))
            .map(|op| (op, false))
            .collect();
        let (mut seen, mut copies) = (HashSet::new(), HashMap::new());
        while let Some((op, has_operands)) = pending.pop() {
            if has_operands {
                self.b.clone_op(op, &mut copies);
            } else if seen.insert(op) {
                pending.push((op, true));
                pending.extend(sources(&op).map(|source| (source, false)));
            }
        }
        for op in ops {
            for (position, operand) in op.operands().iter().enumerate() {
                op.set_operand(position, *copies.get(operand).unwrap_or(operand));
            }
        }
    }

    fn localise(self, op: Op<'c>) {
        let (b, wide) = (self.b, self.b.int_type(64));
        let widened = |ty: Type<'c>| if ty.is_index() { wide } else { ty };
        if op.is(memref::LOAD) {
            return b.replace(op, &[self.load_within_bounds(op)]);
        }
        if op.is(cf::ASSERT) {
            let message = op.attribute(attr::MSG).and_then(|it| it.string());
            self.assert(b.condition(op.operand(0)), &message.unwrap_or_default());
            return b.erase(op);
        }
        if op.is(memref::DIM) {
            let sizes = self.on_host(|| b.sizes(op.operand(0)));
            let wanted = b.index_of(op.operand(1));
            let size = (0..).zip(sizes).fold(b.index(0), |other, (i, size)| {
                wanted.equals(i).select(size, other)
            });
            return b.replace(op, &[size.to_int(64)]);
        }
        for (position, operand) in op.operands().into_iter().enumerate() {
            op.set_operand(
                position,
                b.cast(arith::INDEX_CAST, operand, widened(operand.ty())),
            );
        }
        match op.name() {
            name @ (arith::INDEX_CAST | arith::INDEX_CASTUI) => {
                let (ty, signed) = (widened(op.result().ty()), name == arith::INDEX_CAST);
                b.replace(op, &[b.resize(op.operand(0), ty, signed)]);
            }
            arith::CONSTANT if op.result().ty().is_index() => {
                b.replace(op, &[b.index(op.result()).to_int(64)]);
            }
            _ => (op.results().iter()).for_each(|it| it.set_type(widened(it.ty()))),
        }
    }

    /// Kernels run on after a failed assertion, so no load can rely on one to keep it in bounds.
    fn load_within_bounds(self, load: Op<'c>) -> Value<'c> {
        let (b, memref, indices) = (self.b, load.operand(0), &load.operands()[1..]);
        let (view, sizes) = self.on_host(|| (View::of(b, memref), b.sizes(memref)));
        let mut is_inside = b.known_condition(true);
        for (&index, size) in indices.iter().zip(sizes) {
            let index = b.cast(arith::INDEX_CAST, index, b.int_type(64));
            is_inside =
                is_inside & b.condition(b.compare(CmpIPredicate::Ult, index, size.to_int(64)));
        }
        let message = format!("an index of {} is out of bounds", source_op(load));
        self.assert(is_inside, &message);
        let indices: Vec<_> = indices.iter().map(|&i| b.index_of(i)).collect();
        // Even an empty buffer has a first element.
        self.read(view.buffer, is_inside.select(view.position(&indices), 0))
    }
}

/// Whether kernels can hold values of a type.
pub fn is_scalar(ty: Type) -> bool {
    let is_integer = ty.is_signless_integer() && matches!(ty.bits(), Some(1..=64));
    is_integer || ty.is_index() || ty.is_f16() || ty.is_bf16() || ty.is_f32() || ty.is_f64()
}

fn check_supported(op: Op) -> Result<(), Failed> {
    let name = op.name();
    let reads_memory = matches!(name, memref::LOAD | memref::DIM);
    let values = op.operands().into_iter().skip(reads_memory.into());
    let mut types = values.chain(op.results()).map(Value::ty);
    let is_known = matches!(op.dialect(), "arith" | "math")
        || matches!(name, scf::IF | scf::YIELD | cf::ASSERT)
        || reads_memory && op.operand(0).ty().layout().is_some();
    if !is_known {
        let name = source_name(op);
        return Err(op.error(format!("{name} cannot run inside a Vulkan kernel")));
    }
    match types.find(|&ty| !is_scalar(ty)) {
        Some(ty) => Err(op.error(format!("a Vulkan kernel cannot compute with {ty}"))),
        None => Ok(()),
    }
}
