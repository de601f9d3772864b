//! Loads and stores of scalars, vectors and tiles. A lane that is masked off may lie anywhere.

use super::{Checker, HUGE, spans};
use crate::memory::TransferOperands;
use matrix_dialects::{
    Condition, Index, Type, Value, affine, arith, arith::CmpIPredicate, arm_sme, attr, memref,
    vector,
};

/// What an access covers of one dimension of its memref.
#[derive(Clone, Copy)]
struct Stretch<'c> {
    first: Index<'c>,
    size: Index<'c>,
    /// The number of lanes along it, unless it has one element.
    lanes: Option<Index<'c>>,
    /// Whether lanes past the end are padding.
    is_padded: bool,
}

pub(super) fn check(c: Checker) {
    let operands = c.op.operands();
    let Some(at) = operands.iter().rposition(|it| it.ty().is_memref()) else {
        return c.lane_positions();
    };
    let (memref, rest) = (operands[at], &operands[at + 1..]);
    let indices = || Vec::from_iter(rest[..memref.ty().rank()].iter().map(|&it| c.b.index(it)));

    let moved = || c.op.results().first().unwrap_or(&operands[0]).ty();
    match c.op.name() {
        // A Vulkan kernel checks its own loads.
        memref::LOAD | affine::LOAD if c.on_device => {}
        memref::LOAD | memref::STORE | memref::ATOMIC_RMW | memref::GENERIC_ATOMIC_RMW => {
            c.access(c.stretches(memref, &indices(), &[]), None);
        }
        affine::LOAD | affine::STORE => {
            c.access(c.stretches(memref, &c.affine_indices(rest), &[]), None)
        }
        affine::VECTOR_LOAD | affine::VECTOR_STORE => {
            c.plain_vector(memref, &c.affine_indices(rest), moved(), None)
        }
        vector::LOAD | vector::STORE => c.plain_vector(memref, &indices(), moved(), None),
        vector::MASKEDLOAD | vector::MASKEDSTORE => {
            let mask = rest[memref.ty().rank()];
            c.plain_vector(memref, &indices(), mask.ty(), Some(mask));
        }
        vector::EXPANDLOAD | vector::COMPRESSSTORE => {
            let mask = rest[memref.ty().rank()];
            let words = c.b.resize(mask, c.b.int_type(64), false);
            let count =
                c.b.cast(arith::INDEX_CAST, c.reduce("add", words), c.b.index_type());
            let mut stretches = c.flattened(memref, &indices());
            stretches
                .last_mut()
                .into_iter()
                .for_each(|it| it.lanes = Some(c.b.index(count)));
            c.access(stretches, None);
        }
        vector::GATHER | vector::SCATTER if !c.on_device => {
            let [offsets, mask] = [0, 1].map(|i| rest[memref.ty().rank() + i]);
            c.gather(&c.flattened(memref, &indices()), offsets, mask);
        }
        vector::TRANSFER_READ | vector::TRANSFER_WRITE => _ = c.transfer(),
        arm_sme::TILE_LOAD | arm_sme::TILE_STORE => {
            let mask = rest.last().filter(|it| it.ty().is_vector()).copied();
            c.access(c.stretches(memref, &indices(), &c.lanes(moved())), mask);
        }
        arm_sme::LOAD_TILE_SLICE | arm_sme::STORE_TILE_SLICE => {
            let is_mask = |it: &&Value| it.ty().is_vector() && it.ty().rank() == 1;
            let is_index = |it: &&Value| it.ty().is_index();
            let indices = rest.iter().filter(is_index).take(memref.ty().rank());
            let indices = Vec::from_iter(indices.map(|&it| c.b.index(it)));
            if let Some(&mask) = operands.iter().find(is_mask) {
                c.plain_vector(memref, &indices, mask.ty(), Some(mask));
            }
        }
        memref::DIM => {
            let exists =
                c.b.index(operands[1])
                    .below_unsigned(memref.ty().rank() as i64);
            c.require(exists, |op| {
                format!("{op} asks for a dimension that doesn't exist")
            });
        }
        _ => {}
    }
}

pub(super) fn out_of_bounds(op: String) -> String {
    format!("an index of {op} is out of bounds")
}

impl<'c> Checker<'c> {
    /// The length of each of a vector's dimensions.
    fn lanes(self, ty: Type<'c>) -> Vec<Index<'c>> {
        let b = self.b;
        let length = |(lanes, is_scalable): (i64, bool)| match is_scalable {
            true => b.index(vector::vscale(b).value(b.index_type())) * lanes,
            false => b.index(lanes),
        };
        ty.vector_shape()
            .into_iter()
            .zip(ty.scalable_flags())
            .map(length)
            .collect()
    }

    fn affine_indices(self, operands: &[Value<'c>]) -> Vec<Index<'c>> {
        let (b, map) = (self.b, self.op.attribute(attr::MAP).and_then(|it| it.map()));
        let apply = |map: matrix_dialects::AffineMap<'c>| {
            let op = b.op(affine::APPLY).operands(operands);
            b.index(
                op.attribute(attr::MAP, map.to_attribute())
                    .value(b.index_type()),
            )
        };
        map.iter().flat_map(|it| it.results()).map(apply).collect()
    }

    /// An access whose vector runs along the last dimensions.
    fn stretches(
        self,
        memref: Value<'c>,
        indices: &[Index<'c>],
        lanes: &[Index<'c>],
    ) -> Vec<Stretch<'c>> {
        let stretch = |(i, (&first, size)): (usize, (&Index<'c>, Index<'c>))| Stretch {
            first,
            size,
            lanes: (i + lanes.len())
                .checked_sub(indices.len())
                .map(|i| lanes[i]),
            is_padded: false,
        };
        indices
            .iter()
            .zip(self.sizes(memref))
            .enumerate()
            .map(stretch)
            .collect()
    }

    /// The same for one element, but in a dense memref the last stretch runs on into the next rows.
    fn flattened(self, memref: Value<'c>, indices: &[Index<'c>]) -> Vec<Stretch<'c>> {
        let (ty, mut stretches) = (memref.ty(), self.stretches(memref, indices, &[]));
        if ty == ty.element().memref(&ty.shape())
            && let Some(&(mut whole)) = stretches.first()
        {
            for inner in &stretches[1..] {
                (whole.first, whole.size) = (
                    whole.first * inner.size + inner.first,
                    whole.size * inner.size,
                );
            }
            *stretches.last_mut().expect("it has a first") = whole;
        }
        stretches
    }

    fn plain_vector(
        self,
        memref: Value<'c>,
        indices: &[Index<'c>],
        vector: Type<'c>,
        mask: Option<Value<'c>>,
    ) {
        let lanes = match memref.ty().element().is_vector() {
            true => Vec::new(),
            false => self.lanes(vector),
        };
        let stretches = match lanes[..] {
            [lanes] => {
                let mut stretches = self.flattened(memref, indices);
                stretches
                    .last_mut()
                    .into_iter()
                    .for_each(|it| it.lanes = Some(lanes));
                stretches
            }
            _ => self.stretches(memref, indices, &lanes),
        };
        self.access(stretches, mask);
    }

    fn transfer(self) -> Option<()> {
        let transfer = TransferOperands::of(self.op)?;
        let indices = Vec::from_iter(transfer.indices.iter().map(|&it| self.b.index(it)));
        let (mut stretches, lanes) = (
            self.stretches(transfer.array, &indices, &[]),
            self.lanes(transfer.vector.ty()),
        );
        let in_bounds = self.op.attribute(attr::IN_BOUNDS)?.integers()?;
        let subscripts = self
            .op
            .attribute(attr::PERMUTATION_MAP)?
            .map()?
            .linear_forms()?;
        for (i, subscript) in subscripts.iter().enumerate() {
            if let Some(along) = subscript.as_input() {
                (stretches[along].lanes, stretches[along].is_padded) =
                    (Some(lanes[i]), in_bounds[i] == 0);
            }
        }
        self.access(stretches, transfer.mask);
        Some(())
    }

    /// A mask has a dimension for each stretch with lanes.
    fn access(self, mut stretches: Vec<Stretch<'c>>, mask: Option<Value<'c>>) {
        let b = self.b;
        let bounds = mask.map(|mask| self.mask_bounds(mask).ok_or(mask));
        if let Some(Ok(bounds)) = &bounds {
            for (lanes, &bound) in stretches
                .iter_mut()
                .filter_map(|it| it.lanes.as_mut())
                .zip(bounds)
            {
                *lanes = bound.min(*lanes).max(0);
            }
        }
        let is_inside = self.all(stretches.iter().map(|it| match it.is_padded {
            true => it.first.at_most_unsigned(HUGE),
            false => spans(it.first, it.lanes.unwrap_or(b.index(1)), it.size),
        }));
        let Some(Err(mask)) = bounds else {
            let lanes = Vec::from_iter(stretches.iter().filter_map(|it| it.lanes));
            return self.require_inside(self.any_is_zero(&lanes) | is_inside);
        };
        // Lowering takes no other mask of several scalable dimensions, and on Vulkan a mask is data.
        if !self.on_device && (mask.ty().rank() == 1 || !mask.ty().is_scalable()) {
            b.when(!is_inside, || self.each_lane(&stretches, mask));
        }
    }

    fn require_inside(self, holds: Condition<'c>) {
        self.require(holds, out_of_bounds);
    }

    /// For a mask that enables a box from the origin on, the box's sizes.
    fn mask_bounds(self, mask: Value<'c>) -> Option<Vec<Index<'c>>> {
        let (b, op) = (self.b, mask.definition()?);
        match op.name() {
            vector::CREATE_MASK => Some(op.operands().into_iter().map(|it| b.index(it)).collect()),
            vector::CONSTANT_MASK => {
                let sizes = op.attribute(attr::MASK_DIM_SIZES)?.integers()?;
                let bound = |(size, is_scalable)| if is_scalable && size > 0 { HUGE } else { size };
                Some(
                    sizes
                        .into_iter()
                        .zip(mask.ty().scalable_flags())
                        .map(|it| b.index(bound(it)))
                        .collect(),
                )
            }
            _ => {
                let is_set = mask.constant()?.splat()?.integer()? != 0;
                Some(vec![
                    b.index(if is_set { HUGE } else { 0 });
                    mask.ty().rank()
                ])
            }
        }
    }

    fn each_lane(self, stretches: &[Stretch<'c>], mask: Value<'c>) {
        let (b, ty) = (self.b, mask.ty());
        let (shape, scalable, index) = (ty.vector_shape(), ty.scalable_flags(), b.index_type());
        let mut along = 0..;
        let positions = stretches.iter().map(|it| {
            let first = b.broadcast(it.first.value(), ty);
            let Some(i) = it.lanes.and_then(|_| along.next()) else {
                return first;
            };
            let steps = vector::step(b).value(index.vector_with(&[shape[i]], &[scalable[i]]));
            let mut line = vec![1; shape.len()];
            line[i] = shape[i];
            let steps = b.cast(
                vector::SHAPE_CAST,
                steps,
                index.vector_with(&line, &scalable),
            );
            b.add(first, b.cast(vector::BROADCAST, steps, first.ty()))
        });
        self.enabled_lanes_are_inside(stretches, positions.collect(), mask);
    }

    fn gather(self, stretches: &[Stretch<'c>], offsets: Value<'c>, mask: Value<'c>) {
        let b = self.b;
        let mut positions = Vec::from_iter(
            stretches
                .iter()
                .map(|it| b.broadcast(it.first.value(), mask.ty())),
        );
        if let Some(last) = positions
            .last_mut()
            .filter(|_| mask.ty().rank() == 1 || !mask.ty().is_scalable())
        {
            *last = b.add(*last, b.cast(arith::INDEX_CAST, offsets, last.ty()));
            self.enabled_lanes_are_inside(stretches, positions, mask);
        }
    }

    fn enabled_lanes_are_inside(
        self,
        stretches: &[Stretch<'c>],
        positions: Vec<Value<'c>>,
        mask: Value<'c>,
    ) {
        let b = self.b;
        let mut strays = b.zero(mask.ty());
        for (stretch, position) in stretches.iter().zip(positions) {
            let end = if stretch.is_padded {
                b.index(HUGE)
            } else {
                stretch.size
            };
            let end = b.broadcast(end.value(), mask.ty());
            strays = b.binary(
                arith::ORI,
                strays,
                b.compare(CmpIPredicate::Uge, position, end),
            );
        }
        self.require_inside(!b.condition(self.reduce("or", b.binary(arith::ANDI, strays, mask))));
    }

    /// Combines all the lanes of a vector. A scalar is its own result.
    pub(super) fn reduce(self, kind: &str, value: Value<'c>) -> Value<'c> {
        let (b, ty) = (self.b, value.ty());
        let flat = match ty.rank() {
            _ if !ty.is_vector() => return value,
            1 => value,
            _ => b.cast(
                vector::SHAPE_CAST,
                value,
                ty.element().vector(&[ty.vector_shape().iter().product()]),
            ),
        };
        let kind = b.dialect_attr(&format!("#vector.kind<{kind}>"));
        vector::reduction(b, flat, None, kind).value(ty.element())
    }

    /// A position in a vector that is chosen at run time may become an address on the stack.
    fn lane_positions(self) {
        let whole = match self.op.name() {
            vector::EXTRACT if !self.on_device => 0,
            vector::INSERT if !self.on_device => 1,
            _ => return,
        };
        let operands = self.op.operands();
        if operands.len() > whole + 1 {
            let positions = crate::memory::mixed_indices(
                self.b,
                self.op,
                "static_position",
                operands[whole + 1..].to_vec(),
            );
            let pairs = positions.into_iter().zip(self.lanes(operands[whole].ty()));
            self.require_inside(
                self.all(pairs.map(|(position, lanes)| position.below_unsigned(lanes))),
            );
        }
    }
}
