//! Each view lies within its source. Whatever uses it then has only its sizes to keep to.

use super::{Checker, HUGE, spans};
use crate::{
    element::element_bytes,
    memory::{View, mixed_indices, reassociation, underlying_buffer},
};
use matrix_dialects::{Builder, Condition, Index, Op, Point, Value, attr, memref};

pub(super) fn check(c: Checker) {
    let is_ranked = |value: &Value| value.ty().is_memref();
    if !(c.op.operands().first().is_some_and(is_ranked)
        && c.op.results().first().is_some_and(is_ranked))
    {
        return;
    }
    let (source, result) = (c.op.operand(0), c.op.results()[0]);
    match c.op.name() {
        memref::SUBVIEW => c.subview(source),
        memref::CAST => c.cast(source, result),
        memref::EXPAND_SHAPE => c.expand(source),
        memref::COLLAPSE_SHAPE => c.collapse(source, result),
        memref::REINTERPRET_CAST => c.reinterpret(underlying_buffer(source)),
        memref::VIEW => c.view_of_bytes(source, result),
        memref::RESHAPE if !c.on_device => {
            c.b.move_to(Point::after(c.op));
            c.same_count(&c.sizes(source), &c.b.sizes(result));
        }
        memref::ASSUME_ALIGNMENT if !c.on_device => c.alignment(source),
        _ => {}
    }
}

/// The offsets, sizes and strides of a `memref.subview` or a `memref.reinterpret_cast`.
pub(super) fn windows<'c>(b: Builder<'c>, op: Op<'c>) -> [Vec<Index<'c>>; 3] {
    let mut groups = op.operand_groups().into_iter().skip(1);
    ["static_offsets", "static_sizes", "static_strides"]
        .map(|list| mixed_indices(b, op, list, groups.next().unwrap_or_default()))
}

impl<'c> Checker<'c> {
    /// How far the last of `size` elements is from the first, and whether that didn't overflow.
    fn distance(self, size: Index<'c>, stride: Index<'c>) -> (Index<'c>, Condition<'c>) {
        let steps = (size - 1).max(0);
        let magnitude = stride.max(self.b.index(0) - stride);
        (
            steps * stride,
            size.at_least(0) & (steps.equals(0) | self.product(&[steps, magnitude]).1),
        )
    }

    fn subview(self, source: Value<'c>) {
        let [offsets, sizes, strides] = windows(self.b, self.op);
        let is_empty = self.any_is_zero(&sizes);
        for (i, limit) in self.sizes(source).into_iter().enumerate() {
            let is_inside = match strides[i].is(1) {
                true => spans(offsets[i], sizes[i], limit),
                false => {
                    let (distance, is_sound) = self.distance(sizes[i], strides[i]);
                    is_sound
                        & offsets[i].below_unsigned(limit)
                        & (offsets[i] + distance).below_unsigned(limit)
                }
            };
            // Tiling leaves empty slices past the end.
            self.require(is_inside | (is_empty & sizes[i].at_least(0)), |op| {
                format!("dimension {i} of {op} is out of bounds")
            });
        }
    }

    fn cast(self, source: Value<'c>, result: Value<'c>) {
        let (b, sizes) = (self.b, self.sizes(source));
        for (i, (size, fixed)) in sizes.iter().zip(result.ty().shape()).enumerate() {
            if let Some(fixed) = fixed {
                self.require(size.equals(fixed), |op| {
                    format!("{op} needs dimension {i} to be {fixed}")
                });
            }
        }
        let (Some(from), Some(to)) = (source.ty().layout(), result.ty().layout()) else {
            return;
        };
        let is_learnt = |(from, to): (&Option<i64>, &Option<i64>)| from.is_none() && to.is_some();
        let is_dense = source.ty() == source.ty().element().memref(&source.ty().shape());
        if is_dense
            || !(from.strides.iter().zip(&to.strides))
                .chain([(&from.offset, &to.offset)])
                .any(is_learnt)
        {
            return;
        }
        let (offset, strides) = b.strided_layout(source);
        let strides = (0..sizes.len())
            .filter_map(|i| Some(sizes[i].at_most(1) | strides[i].equals(to.strides[i]?)));
        let agrees = self.all(strides.chain(to.offset.map(|it| offset.equals(it))));
        self.require(self.any_is_zero(&sizes) | agrees, |op| {
            format!("the source of {op} has other strides or another offset than its result")
        });
    }

    fn same_count(self, source: &[Index<'c>], result: &[Index<'c>]) {
        let (count, is_sound) = self.product(result);
        let had = source.iter().fold(self.b.index(1), |all, &it| all * it);
        self.require(is_sound & count.equals(had), |op| {
            format!("the source and the result of {op} must have the same number of elements")
        });
    }

    fn expand(self, source: Value<'c>) {
        let given = self.op.operands()[1..].to_vec();
        let sizes = mixed_indices(self.b, self.op, "static_output_shape", given);
        let (source, mut groups) = (
            self.sizes(source),
            reassociation(self.op).unwrap_or_default(),
        );
        if groups.is_empty() {
            return self.same_count(&[], &sizes);
        }
        for (size, group) in source.into_iter().zip(groups.drain(..)) {
            self.same_count(
                &[size],
                &Vec::from_iter(group.into_iter().map(|i| sizes[i])),
            );
        }
    }

    /// The dimensions that become one must follow each other in memory.
    fn collapse(self, source: Value<'c>, result: Value<'c>) {
        let (b, ty) = (self.b, source.ty());
        let is_open =
            |it: matrix_dialects::Layout| it.strides.contains(&None) || ty.shape().contains(&None);
        if ty == ty.element().memref(&ty.shape()) || !ty.layout().is_some_and(is_open) {
            return;
        }
        b.move_to(Point::after(self.op));
        let (sizes, (_, strides)) = (self.sizes(source), b.strided_layout(source));
        let mut is_contiguous = b.known_condition(true);
        for (mut expected, group) in b
            .strided_layout(result)
            .1
            .into_iter()
            .zip(reassociation(self.op).unwrap_or_default())
        {
            for i in group.into_iter().rev() {
                is_contiguous = is_contiguous & (sizes[i].equals(1) | strides[i].equals(expected));
                expected = expected * sizes[i];
            }
        }
        self.require(self.any_is_zero(&sizes) | is_contiguous, |op| {
            format!("the dimensions that {op} joins are not contiguous")
        });
    }

    /// The first and the last position that a strided array reaches, and whether they are exact.
    fn reach(
        self,
        offset: Index<'c>,
        sizes: &[Index<'c>],
        strides: &[Index<'c>],
    ) -> ([Index<'c>; 2], Condition<'c>) {
        let (mut first, mut last) = (offset, offset);
        let mut is_sound = offset.at_least(-HUGE) & offset.at_most(HUGE);
        for (&size, &stride) in sizes.iter().zip(strides) {
            let (distance, is_exact) = self.distance(size, stride);
            (first, last) = (first + distance.min(0), last + distance.max(0));
            is_sound = is_sound & is_exact & (last - first).at_most(HUGE);
        }
        ([first, last], is_sound)
    }

    fn reinterpret(self, buffer: Value<'c>) {
        let is_whole = match buffer.definition() {
            Some(op) => matches!(
                op.name(),
                memref::ALLOC | memref::ALLOCA | memref::GET_GLOBAL | memref::VIEW
            ),
            None => !buffer.block().parent().has_attribute(attr::SYM_VISIBILITY),
        };
        // Any other memref without dimensions is the base pointer of a buffer that can't be seen.
        if !buffer.ty().is_memref()
            || buffer.ty().layout().is_none()
            || buffer.ty().rank() == 0 && !is_whole
        {
            return;
        }
        let ([offset, sizes, strides], own) = (windows(self.b, self.op), View::of(self.b, buffer));
        let own_sizes = self.b.sizes(buffer);
        let ([first, last], is_sound) = self.reach(offset[0], &sizes, &strides);
        let (start, end) = own.reach(&own_sizes);
        let is_inside =
            is_sound & !self.any_is_zero(&own_sizes) & first.at_least(start) & last.at_most(end);
        self.require(
            self.product(&sizes).1 & (self.any_is_zero(&sizes) | is_inside),
            |op| format!("{op} reaches outside its buffer"),
        );
    }

    fn view_of_bytes(self, source: Value<'c>, result: Value<'c>) {
        let (b, element) = (self.b, result.ty().element());
        b.move_to(Point::after(self.op));
        let lanes = if element.is_vector() {
            element.vector_shape()
        } else {
            Vec::new()
        };
        let factors = [
            b.sizes(result),
            b.indices(&lanes),
            b.indices(&[element_bytes(element.element())]),
        ];
        let (bytes, is_sound) = self.product(&factors.concat());
        let is_inside = spans(b.index(self.op.operand(1)), bytes, b.sizes(source)[0]);
        self.require(is_sound & is_inside, |op| {
            format!("{op} reaches outside its buffer")
        });
    }

    fn alignment(self, source: Value<'c>) {
        let alignment = self
            .op
            .attribute(attr::ALIGNMENT)
            .and_then(|it| it.integer());
        if let (Some(alignment), Some(_)) = (alignment, source.ty().layout()) {
            let offset = self.b.strided_layout(source).0 * element_bytes(source.ty().element());
            let is_aligned = ((self.b.address(source) + offset) % alignment).equals(0);
            self.require(self.any_is_zero(&self.sizes(source)) | is_aligned, |op| {
                format!("the buffer of {op} is not aligned to {alignment} bytes")
            });
        }
    }
}
