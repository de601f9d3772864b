//! Strided windows on buffers.

use super::underlying_buffer;
use crate::element::element_bytes;
use matrix_dialects::{Builder, DYNAMIC, Index, Op, Type, Value, attr, func, memref};

/// On an argument that is packed once, for many calls.
pub const PACKED_MARK: &str = "matrix.packed";

/// The elements at `offset + Σ index[i] · strides[i]`, counted from the start of a buffer's storage.
#[derive(Clone, Debug, PartialEq)]
pub struct View<'c> {
    /// An argument, an allocation or a global, rather than a view of one.
    pub buffer: Value<'c>,
    pub offset: Index<'c>,
    pub strides: Vec<Index<'c>>,
}

impl<'c> View<'c> {
    /// The view that a strided memref is, with as much of it static as its definition shows.
    pub fn of(b: Builder<'c>, memref: Value<'c>) -> Self {
        let buffer = underlying_buffer(memref);
        match memref.definition().map(|op| (op, op.name())) {
            Some((op, memref::CAST)) if op.operand(0).ty().layout().is_some() => {
                Self::of(b, op.operand(0))
            }
            Some((op, memref::REINTERPRET_CAST)) => Self {
                buffer,
                offset: mixed_indices(b, op, "static_offsets", op.operand_groups().swap_remove(1))
                    [0],
                strides: mixed_indices(b, op, "static_strides", op.operand_groups().swap_remove(3)),
            },
            _ => {
                let (offset, strides) = b.strided_layout(memref);
                Self {
                    buffer,
                    offset,
                    strides,
                }
            }
        }
    }

    pub fn element(&self) -> Type<'c> {
        self.buffer.ty().element()
    }

    /// The constant global that it shows, if it shows one.
    pub fn constant_global(&self) -> Option<Op<'c>> {
        let name = self
            .buffer
            .defined_by(memref::GET_GLOBAL)?
            .attribute(attr::NAME)?;
        (self.offset.builder().symbol(&name.string()?))
            .filter(|it| it.has_attribute(attr::CONSTANT))
    }

    pub fn is_marked_packed(&self) -> bool {
        is_marked_packed(self.buffer)
    }

    /// Whether its elements are known before a call.
    pub fn is_constant(&self) -> bool {
        let is_static = self
            .strides
            .iter()
            .chain([&self.offset])
            .all(|it| it.known().is_some());
        self.is_marked_packed() || is_static && self.constant_global().is_some()
    }

    /// The position of one element.
    pub fn position(&self, indices: &[Index<'c>]) -> Index<'c> {
        let steps = indices.iter().zip(&self.strides);
        steps.fold(self.offset, |sum, (&index, &stride)| sum + index * stride)
    }

    /// The least and the greatest position of an element, if no size is 0.
    pub fn reach(&self, sizes: &[Index<'c>]) -> (Index<'c>, Index<'c>) {
        let (mut first, mut last) = (self.offset, self.offset);
        for (&stride, &size) in self.strides.iter().zip(sizes) {
            let span = stride * (size - 1);
            (first, last) = (first + span.min(0), last + span.max(0));
        }
        (first, last)
    }

    /// The address of its lowest byte, and the one after its highest.
    pub fn byte_range(&self, sizes: &[Index<'c>]) -> (Index<'c>, Index<'c>) {
        let ((first, last), bytes) = (self.reach(sizes), element_bytes(self.element()));
        let base = first.builder().address(self.buffer);
        (base + first * bytes, base + (last + 1) * bytes)
    }

    /// The view that starts at this element.
    pub fn from(&self, indices: &[Index<'c>]) -> Self {
        let offset = self.position(indices);
        Self {
            offset,
            ..self.clone()
        }
    }

    /// The view that starts this many elements further on.
    pub fn shifted(&self, elements: Index<'c>) -> Self {
        let offset = self.offset + elements;
        Self {
            offset,
            ..self.clone()
        }
    }

    /// A memref of these sizes over the view.
    pub fn to_memref(&self, sizes: &[Index<'c>]) -> Value<'c> {
        let b = self.offset.builder();
        let is_whole = self.buffer.ty().layout().is_some()
            && b.sizes(self.buffer) == sizes
            && Self::of(b, self.buffer) == *self;
        match is_whole {
            true => self.buffer,
            false => b.strided_view(self.buffer, self.offset, sizes, &self.strides),
        }
    }
}

/// A list of which an op keeps the static entries in an attribute, and the rest as operands.
pub fn mixed_indices<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    list: &str,
    dynamic: Vec<Value<'c>>,
) -> Vec<Index<'c>> {
    let mut dynamic = dynamic.into_iter();
    let numbers = op.attribute(list).and_then(|list| list.integers());
    let entry = |number| match number {
        i64::MIN => b.index(dynamic.next().expect("each dynamic entry has an operand")),
        number => b.index(number),
    };
    numbers.into_iter().flatten().map(entry).collect()
}

/// The LLVM struct that a memref becomes.
pub fn descriptor_type<'c>(b: Builder<'c>, memref: Type<'c>) -> Type<'c> {
    let mut fields = vec![b.pointer_type(), b.pointer_type(), b.int_type(64)];
    if memref.rank() > 0 {
        fields.extend([b.dialect_type(&format!("!llvm.array<{} x i64>", memref.rank())); 2]);
    }
    b.struct_type(&fields)
}

/// The dimensions of the expanded side that make up each dimension of the collapsed one.
pub fn reassociation(reshape: Op) -> Option<Vec<Vec<usize>>> {
    let groups = reshape
        .attribute(attr::REASSOCIATION)?
        .elements()?
        .into_iter();
    let dimension = |it: matrix_dialects::Attribute| Some(it.integer()? as usize);
    (groups.map(|group| group.elements()?.into_iter().map(dimension).collect())).collect()
}

/// Whether a buffer is an argument that is marked to be packed once.
pub fn is_marked_packed(buffer: Value) -> bool {
    let owner = buffer.block().parent();
    buffer.definition().is_none()
        && owner.is(func::FUNC)
        && owner.body() == Some(buffer.block())
        && (owner.argument_attribute(buffer.position(), PACKED_MARK))
            .is_some_and(|it| it.integer() != Some(0))
}

/// A new private constant of integers, from their bytes in the host's order.
pub fn constant<'c>(
    b: Builder<'c>,
    stem: &str,
    element: Type<'c>,
    shape: &[i64],
    bytes: &[u8],
) -> Value<'c> {
    let (name, sizes) = (
        b.fresh_symbol(stem),
        Vec::from_iter(shape.iter().copied().map(Some)),
    );
    let ty = element.memref(&sizes);
    let attributes = [
        ("sym_name", b.string_attr(&name)),
        ("sym_visibility", b.string_attr("private")),
        ("type", ty.to_attribute()),
        ("initial_value", b.dense_attr(element.tensor(shape), bytes)),
        ("constant", b.unit_attr()),
    ];
    b.at(b.end_of_module(), || {
        b.op(memref::GLOBAL).attributes(&attributes).build()
    });
    memref::get_global(b, b.symbol_attr(&name)).value(ty)
}

/// For a subview that keeps its source's rank, whether it is known to show all of each dimension.
pub fn whole_dimensions(subview: Op) -> Option<Vec<bool>> {
    let (source, list) = (subview.operand(0), |name| {
        subview.attribute(name)?.integers()
    });
    let [offsets, sizes, strides] = [
        list(attr::STATIC_OFFSETS)?,
        list(attr::STATIC_SIZES)?,
        list(attr::STATIC_STRIDES)?,
    ];
    let mut shown = subview.operand_groups().swap_remove(2).into_iter();
    let mut allocated = source
        .defined_by(memref::ALLOC)
        .into_iter()
        .flat_map(Op::operands);
    let is_whole = |(i, size): (usize, Option<i64>)| {
        let shown = (sizes[i] == DYNAMIC).then(|| shown.next()).flatten();
        let has_all = match size {
            Some(size) => size == sizes[i],
            None => allocated.next().is_some_and(|it| Some(it) == shown),
        };
        has_all && offsets[i] == 0 && strides[i] == 1
    };
    let shape = source.ty().shape();
    (shape.len() == subview.result().ty().rank())
        .then(|| shape.into_iter().enumerate().map(is_whole).collect())
}
