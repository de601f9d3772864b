//! Spells vector transfers as loops over their elements, before any of upstream's folds can drop a
//! mask or a bound.

use matrix_dialects::{
    Builder, Condition, Index, Op, Subscript, Value, attr, memref, tensor, vector,
};

use super::lanes::{Lanes, Stack, has_plain_vectors, with_mask};

pub(super) fn spell_out<'c>(stack: &mut Stack<'c>, op: Op<'c>) {
    let is_read = op.is(vector::TRANSFER_READ);
    if !(is_read || op.is(vector::TRANSFER_WRITE)) || !has_plain_vectors(op) {
        return;
    }
    let (b, outer) = (stack.b, with_mask(op).0);
    b.move_before(outer);
    let Some(transfer) = Transfer::new(stack, op, usize::from(!is_read)) else {
        return;
    };
    let results = if is_read {
        let lanes = stack.uninitialised(op.result().ty());
        transfer.read(lanes, op.operand_groups()[2][0]);
        vec![stack.load(lanes)]
    } else {
        let tensor = Some(transfer.base).filter(|it| it.ty().is_tensor());
        transfer.write(stack.view(op.operand(0)), &[], Vec::from_iter(tensor))
    };
    b.replace(outer, &results);
}

struct Transfer<'c> {
    b: Builder<'c>,
    base: Value<'c>,
    origin: Vec<Index<'c>>,
    /// For each dimension of the vector, the base's. A broadcast has none.
    along: Vec<Option<usize>>,
    masks: Vec<Lanes<'c>>,
}

impl<'c> Transfer<'c> {
    fn new(stack: &Stack<'c>, op: Op<'c>, base_position: usize) -> Option<Self> {
        let (b, groups) = (stack.b, op.operand_groups());
        let subscripts = op.attribute(attr::PERMUTATION_MAP)?.map()?.subscripts()?;
        let masks = groups[3].iter().copied().chain(with_mask(op).1);
        Some(Self {
            b,
            base: op.operand(base_position),
            origin: (groups[base_position + 1].iter().map(|&it| b.index(it))).collect(),
            along: subscripts.iter().map(Subscript::as_loop).collect(),
            masks: masks.map(|mask| stack.view(mask)).collect(),
        })
    }

    /// A lane's indices in the base, and whether it takes part.
    fn locate(&self, lane: &[Index<'c>]) -> (Vec<Value<'c>>, Condition<'c>) {
        let (b, mut indices) = (self.b, self.origin.clone());
        let (mut is_active, mut in_mask) = (b.known_condition(true), Vec::new());
        for (dimension, index) in indices.iter_mut().enumerate() {
            if let Some(i) = self.along.iter().position(|&it| it == Some(dimension)) {
                let size = (b.op(if self.base.ty().is_tensor() {
                    tensor::DIM
                } else {
                    memref::DIM
                }))
                .operands(&[self.base, b.index(dimension as i64).value()])
                .value(b.index_type());
                *index = *index + lane[i];
                is_active = is_active & index.less_than(size);
                in_mask.push(lane[i]);
            }
        }
        for mask in &self.masks {
            is_active = is_active & b.condition(mask.get(&in_mask));
        }
        (indices.into_iter().map(Index::value).collect(), is_active)
    }

    fn read(&self, lanes: Lanes<'c>, padding: Value<'c>) {
        let b = self.b;
        let name = if self.base.ty().is_tensor() {
            tensor::EXTRACT
        } else {
            memref::LOAD
        };
        b.for_each_point(&lanes.sizes(), |lane| {
            let (indices, is_active) = self.locate(lane);
            let load = || b.op(name).operands(&[self.base]).operands(&indices);
            b.if_else(
                is_active,
                || lanes.set(lane, load().value(padding.ty())),
                || lanes.set(lane, padding),
            );
        });
    }

    /// Writes the lanes whose indices start with `lane`. `tensor` is empty for a memref.
    fn write(
        &self,
        lanes: Lanes<'c>,
        lane: &[Index<'c>],
        tensor: Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let b = self.b;
        if let Some(&size) = lanes.sizes().get(lane.len()) {
            return b.fold(0, size, 1, tensor, |i, tensor| {
                self.write(lanes, &[lane, &[i]].concat(), tensor)
            });
        }
        let (indices, is_active) = self.locate(lane);
        let types: Vec<_> = tensor.iter().map(|it| it.ty()).collect();
        let (name, base) = match tensor[..] {
            [tensor] => (tensor::INSERT, tensor),
            _ => (memref::STORE, self.base),
        };
        let store = || {
            let op = b.op(name).operands(&[lanes.get(lane), base]);
            op.operands(&indices).results(&types).build().results()
        };
        b.choose(is_active, &types, store, || tensor.clone())
    }
}
