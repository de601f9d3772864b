//! Slices, reshapes, pads and transfers.

use super::*;

pub(super) const WHOLE: Transfer = Transfer {
    offsets: [Index::Constant(0); 2],
    in_bounds: [true; 2],
    transposed: false,
    flat: false,
    mask: None,
    wrapped: false,
};

impl Drawer {
    pub(super) fn slice(&mut self, whole: Id, shape: Shape) -> Id {
        let ty = self.types[whole];
        let steps = [0, 1].map(|i| {
            // A tile's rows have to be contiguous.
            let can_skip = ty.kind != Kind::Vector
                && !(self.family.has_tiles && i == 1)
                && 2 * shape[i] <= ty.shape[i];
            1 + usize::from(can_skip && self.chance(0.3))
        });
        let offsets =
            [0, 1].map(|i| self.offset(ty.kind, ty.shape[i] - (shape[i] - 1) * steps[i] - 1));
        let part = self.define(
            Op::Slice { offsets, steps },
            &[whole],
            ty.kind,
            shape,
            ty.narrow,
        );
        if ty.kind == Kind::Memref {
            let strides = ty.strides.unwrap_or([ty.shape[1], 1]);
            self.types[part].strides = Some([0, 1].map(|i| strides[i] * steps[i]));
            self.buffers[part] = self.buffers[whole].clone();
        }
        part
    }

    fn offset(&mut self, kind: Kind, most: usize) -> Index {
        match kind {
            Kind::Vector => Index::Constant(self.rng.random_range(0..=most)),
            _ => self.index(most),
        }
    }

    pub(super) fn rearrange(&mut self) {
        let whole = self.any(self.family.kind);
        let Type {
            kind,
            shape,
            narrow,
            strides,
        } = self.types[whole];
        let wanted = self.shape();
        let part = [0, 1].map(|i| wanted[i].min(shape[i]));
        match self.rng.random_range(0..6) {
            0 if strides.is_none() && (!self.dynamic || kind == Kind::Vector) => {
                let reshaped =
                    self.define(Op::Reshape, &[whole], kind, [shape[1], shape[0]], narrow);
                self.buffers[reshaped] = self.buffers[whole].clone();
            }
            1 if kind == Kind::Tensor => {
                let low = [(); 2].map(|()| self.rng.random_range(0..3));
                let padded = [0, 1].map(|i| wanted[i].max(low[i] + shape[i]));
                let padding = self.one_of(&[0, -5]);
                self.define(Op::Pad { low, padding }, &[whole], kind, padded, narrow);
            }
            2 | 3 if kind == Kind::Tensor || kind == Kind::Vector && !self.family.for_device => {
                let mut offsets = [0, 1].map(|i| self.offset(kind, shape[i] - part[i]));
                let new = if !narrow && self.chance(0.5) {
                    // A tile is taken out, updated and put back.
                    let op = Op::Slice {
                        offsets,
                        steps: [1, 1],
                    };
                    let tile = self.define(op, &[whole], kind, part, narrow);
                    if self.chance(0.2) {
                        offsets = [Index::Constant(0); 2];
                    }
                    self.product(tile)
                } else {
                    self.operand(kind, part, narrow, None)
                };
                self.update(Op::Insert { offsets }, &[new], whole);
            }
            _ => _ = self.slice(whole, part),
        }
    }

    /// A copy between views that are no larger than the smallest tile.
    pub(super) fn copy_by_tile(&mut self) {
        let shape = [(); 2].map(|()| self.one_of(&[3, 4, 4]));
        let source = self.operand(Kind::Memref, shape, false, None);
        let whole = self.argument(shape.map(|size| size + 6), false);
        let part = self.slice(whole, shape);
        self.update(Op::CopyByTile, &[source], part);
    }

    pub(super) fn transfer(&mut self) {
        let vector = match self.chance(0.5) {
            true => self.any(Kind::Vector),
            false => {
                let (shape, narrow) = (self.shape(), self.chance(0.2));
                self.read(shape, narrow)
            }
        };
        let ty = self.types[vector];
        let (memory, transfer) = self.place(ty.shape, ty.narrow);
        self.update(Op::Write(transfer), &[vector], memory);
    }

    pub(super) fn read(&mut self, shape: Shape, narrow: bool) -> Id {
        let ((memory, transfer), padding) = (self.place(shape, narrow), self.one_of(&[0, 0, -7]));
        self.define(
            Op::Read { transfer, padding },
            &[memory],
            Kind::Vector,
            shape,
            narrow,
        )
    }

    /// Some memory, and a way to lay a vector over it.
    fn place(&mut self, vector: Shape, narrow: bool) -> (Id, Transfer) {
        let transposed = self.chance(0.2);
        let shape = swapped_if(transposed, vector);
        let old =
            self.find(|it, id| (it.types[id].kind, it.types[id].narrow) == (it.memory, narrow));
        let mut memory = old.filter(|_| self.chance(0.6)).unwrap_or_else(|| {
            let extra = self.one_of(&[0, 0, 3, 9]);
            self.argument(shape.map(|size| size + extra), narrow)
        });
        if self.chance(0.15) {
            let part = self.types[memory]
                .shape
                .map(|size| self.rng.random_range(size.div_ceil(2)..=size));
            memory = self.slice(memory, part);
        }
        let (room, flat) = (
            self.types[memory].shape,
            vector[0] == 1 && !transposed && self.chance(0.7),
        );
        let overhangs = self.chance(0.25);
        let offsets = [0, 1].map(|i| match overhangs && !(flat && i == 0) {
            true => self.index(room[i] + 1),
            false => self.index(room[i].saturating_sub(shape[i])),
        });
        let mask = match self.rng.random_range(0..10) {
            0..3 => Some(Mask::Below([0, 1].map(|i| match flat && i == 0 {
                true => Index::Constant(1),
                false => self.bound(shape[i]),
            }))),
            3 if !self.family.for_device => Some(Mask::Lanes(
                positions(shape).map(|_| self.chance(0.6)).collect(),
            )),
            _ => None,
        };
        let in_bounds =
            [0, 1].map(|i| self.largest(offsets[i]) + shape[i] <= room[i] && self.chance(0.8));
        let wrapped = mask.is_some() && self.chance(0.4);
        (
            memory,
            Transfer {
                offsets,
                in_bounds,
                transposed,
                flat,
                mask,
                wrapped,
            },
        )
    }
}
