//! Reads and writes of vectors as boxes in a memref.

use crate::memory::View;
use matrix_dialects::{Attribute, Builder, Index, LinearForm, Op, Type, Value, attr, ub, vector};

pub struct Transfer<'c> {
    pub op: Op<'c>,
    pub memref: Value<'c>,
    pub indices: Vec<Index<'c>>,
    pub dimensions: Vec<Dimension<'c>>,
    /// `None` if nothing has to stand in for the lanes that don't reach memory.
    pub padding: Option<Value<'c>>,
}

/// One dimension of the vector.
pub struct Dimension<'c> {
    pub size: i64,
    /// The memref's dimension that it runs along; `None` if it is broadcast.
    pub along: Option<usize>,
    pub in_bounds: bool,
    /// The number of leading lanes that the mask leaves on, not yet clamped.
    pub enabled: Option<Index<'c>>,
}

/// The bound along each dimension of a mask that is a box at the origin.
pub fn mask_bounds<'c>(b: Builder<'c>, mask: Value<'c>) -> Option<Vec<Index<'c>>> {
    let (op, shape) = (mask.definition()?, mask.ty().vector_shape());
    let bounds = match op.name() {
        vector::CREATE_MASK => op
            .operands()
            .into_iter()
            .map(|bound| b.index(bound))
            .collect(),
        vector::CONSTANT_MASK => b.indices(&op.attribute(attr::MASK_DIM_SIZES)?.integers()?),
        _ => match mask.constant().and_then(Attribute::splat)?.integer()? {
            0 => vec![b.index(0); shape.len()],
            _ => b.indices(&shape),
        },
    };
    (!shape.is_empty()).then_some(bounds)
}

impl<'c> Transfer<'c> {
    pub fn read(b: Builder<'c>, op: Op<'c>) -> Option<Self> {
        let operands = op.operands();
        match op.name() {
            vector::TRANSFER_READ => {
                let [memref, indices, padding, mask] = &op.operand_groups()[..] else {
                    return None;
                };
                let read = Self::new(b, op, op.result(), memref[0], indices, mask.first())?;
                let padding = Some(padding[0]).filter(|it| it.defined_by(ub::POISON).is_none());
                Some(Self { padding, ..read })
            }
            vector::LOAD => Self::new(b, op, op.result(), operands[0], &operands[1..], None),
            _ => None,
        }
    }

    pub fn write(b: Builder<'c>, op: Op<'c>) -> Option<Self> {
        let operands = op.operands();
        match op.name() {
            vector::TRANSFER_WRITE => {
                let [vector, memref, indices, mask] = &op.operand_groups()[..] else {
                    return None;
                };
                Self::new(b, op, vector[0], memref[0], indices, mask.first())
            }
            vector::STORE => Self::new(b, op, operands[0], operands[1], &operands[2..], None),
            _ => None,
        }
    }

    fn new(
        b: Builder<'c>,
        op: Op<'c>,
        vector: Value<'c>,
        memref: Value<'c>,
        indices: &[Value<'c>],
        mask: Option<&Value<'c>>,
    ) -> Option<Self> {
        let (ty, shape) = (vector.ty(), vector.ty().vector_shape());
        memref.ty().layout()?;
        let is_masked_outside = op.parent().is_some_and(|parent| parent.is(vector::MASK));
        if ty.is_scalable() || ty.element() != memref.ty().element() || is_masked_outside {
            return None;
        }
        let along: Vec<_> = match op.attribute(attr::PERMUTATION_MAP) {
            Some(map) => (map.map()?.linear_forms()?.iter().map(|at| at.as_input())).collect(),
            None => (indices.len().checked_sub(shape.len())?..indices.len())
                .map(Some)
                .collect(),
        };
        let in_bounds = op.attribute(attr::IN_BOUNDS).and_then(Attribute::integers);
        let bounds = match mask {
            Some(&mask) => Some(mask_bounds(b, mask)?),
            None => None,
        };
        // The mask has the memref's order of dimensions, not the vector's.
        let mask_dimension = |of| along.iter().flatten().filter(|&&other| other < of).count();
        let dimension = |(i, size): (usize, i64)| Dimension {
            size,
            along: along[i],
            in_bounds: in_bounds.as_ref().is_none_or(|flags| flags[i] != 0),
            enabled: (bounds.as_ref().zip(along[i])).map(|(bounds, of)| bounds[mask_dimension(of)]),
        };
        Some(Self {
            op,
            memref,
            indices: indices.iter().map(|&index| b.index(index)).collect(),
            dimensions: shape.iter().copied().enumerate().map(dimension).collect(),
            padding: None,
        })
    }

    /// Whether every lane is known to reach memory.
    pub fn is_whole(&self) -> bool {
        self.reaches(|_| None)
    }

    /// Whether all lanes, or along a dimension with a `bound` those below it, are known to reach memory.
    pub fn reaches(&self, bound: impl Fn(usize) -> Option<Index<'c>>) -> bool {
        self.dimensions.iter().enumerate().all(|(i, dimension)| {
            let covers =
                |lanes: Index<'c>| Some(lanes) == bound(i) || lanes.known() >= Some(dimension.size);
            dimension.along.is_none() || dimension.in_bounds && dimension.enabled.is_none_or(covers)
        })
    }

    /// The memory under the vector, with a stride for each of the vector's dimensions.
    pub fn view(&self, b: Builder<'c>) -> View<'c> {
        self.oriented(&View::of(b, self.memref).from(&self.indices))
    }

    /// A view with the memref's dimensions as one with the vector's.
    pub fn oriented(&self, view: &View<'c>) -> View<'c> {
        let zero = view.offset.builder().index(0);
        let stride = |dimension: &Dimension| dimension.along.map_or(zero, |i| view.strides[i]);
        View {
            strides: self.dimensions.iter().map(stride).collect(),
            ..view.clone()
        }
    }

    /// How many leading lanes of each dimension reach memory.
    pub fn extents(&self, b: Builder<'c>) -> Vec<Index<'c>> {
        let sizes = b.sizes(self.memref);
        let extent = |dimension: &Dimension<'c>| {
            let room = dimension.along.filter(|_| !dimension.in_bounds);
            let room = room.map(|i| sizes[i] - self.indices[i]);
            let limits = room.into_iter().chain(dimension.enabled);
            limits.fold(b.index(dimension.size), |extent, limit| {
                extent.min(limit.max(0))
            })
        };
        self.dimensions.iter().map(extent).collect()
    }

    /// How many elements it covers along one dimension of its memref.
    pub fn width(&self, index: usize) -> i64 {
        let mut dimensions = self.dimensions.iter();
        dimensions
            .find(|it| it.along == Some(index))
            .map_or(1, |it| it.size)
    }
}

pub fn read_whole<'c>(b: Builder<'c>, buffer: Value<'c>, ty: Type<'c>) -> Value<'c> {
    let origin = vec![b.index(0).value(); ty.rank()];
    (b.op(vector::TRANSFER_READ))
        .operand_groups(&[&[buffer], &origin, &[b.zero(ty.element())], &[]])
        .attributes(&whole_transfer(b, ty.rank()))
        .value(ty)
}

pub fn write_whole<'c>(b: Builder<'c>, vector: Value<'c>, buffer: Value<'c>) {
    let rank = vector.ty().rank();
    let origin = vec![b.index(0).value(); rank];
    (b.op(vector::TRANSFER_WRITE))
        .operand_groups(&[&[vector], &[buffer], &origin, &[]])
        .attributes(&whole_transfer(b, rank))
        .build();
}

fn whole_transfer(b: Builder<'_>, rank: usize) -> [(&'static str, Attribute<'_>); 2] {
    let identity: Vec<_> = (0..rank).map(|i| LinearForm::input(i, rank)).collect();
    [
        (
            "permutation_map",
            b.linear_map(rank, &identity).to_attribute(),
        ),
        ("in_bounds", b.array_attr(&vec![b.bool_attr(true); rank])),
    ]
}
