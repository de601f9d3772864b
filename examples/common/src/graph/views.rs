//! Reshapes and slices, which need not move any element.

use std::ops::Range;

use matrix_compiler::melior::ir::{
    Attribute, Identifier, Location, Value, ValueLike, attribute::DenseI64ArrayAttribute,
    operation::OperationBuilder,
};

use super::{Graph, Tensor};
use crate::ops::{Size, numbers_and_operands};

impl<'c> Graph<'c> {
    /// Splits the static dimension `axis` into the letters that `axes` has in its place.
    /// The first of them takes the size that the others leave.
    pub fn split(&self, x: Tensor<'c>, axis: char, axes: &'static str) -> Tensor<'c> {
        let parts = parts(x.axes, axis, axes);
        let inner = self.static_shape(&axes[parts.start + 1..parts.end]);
        let outer = x.static_size(axis).expect("it is static") / inner.iter().product::<usize>();
        let mut shape = self.shape(x.axes, &[x]);
        let sizes = [outer].into_iter().chain(inner).map(Size::Static);
        shape.splice(parts.start..=parts.start, sizes);
        let (shape, dynamic) = numbers_and_operands(&shape);
        let op = self.ops.start("tensor.expand_shape", &[x.value]);
        let op = op.add_operands(&dynamic).add_attributes(&[
            self.reassociation(parts, axes.len()),
            self.numbers("static_output_shape", &shape),
        ]);
        let value = self.ops.finish(op, self.ops.tensor_type(&shape, x.element));
        Tensor { value, axes, ..x }
    }

    /// The reverse: `axis` of `axes` takes the place of several static dimensions.
    pub fn join(&self, x: Tensor<'c>, axis: char, axes: &'static str) -> Tensor<'c> {
        let parts = parts(axes, axis, x.axes);
        let (mut shape, _) = numbers_and_operands(&self.shape(x.axes, &[x]));
        let size = shape[parts.clone()].iter().product();
        shape.splice(parts.clone(), [size]);
        let op = self.ops.start("tensor.collapse_shape", &[x.value]);
        let op = op.add_attributes(&[self.reassociation(parts, x.axes.len())]);
        let value = self.ops.finish(op, self.ops.tensor_type(&shape, x.element));
        Tensor { value, axes, ..x }
    }

    /// The elements from `start` on along `axis`.
    pub fn slice(&self, x: Tensor<'c>, axis: char, start: Size<'c>, size: Size<'c>) -> Tensor<'c> {
        let mut shape = self.shape(x.axes, &[x]);
        shape[position(x.axes, axis)] = size;
        let op = self.start_slice("tensor.extract_slice", &[x], axis, start, &shape);
        let ty = (self.ops).tensor_type(&numbers_and_operands(&shape).0, x.element);
        let value = self.ops.finish(op, ty);
        Tensor { value, ..x }
    }

    /// `whole`, with `part` in it from `start` on along `axis`.
    pub fn insert(
        &self,
        part: Tensor<'c>,
        whole: Tensor<'c>,
        axis: char,
        start: Size<'c>,
    ) -> Tensor<'c> {
        let shape = self.shape(part.axes, &[part]);
        let op = self.start_slice("tensor.insert_slice", &[part, whole], axis, start, &shape);
        let value = self.ops.finish(op, whole.value.r#type());
        Tensor { value, ..whole }
    }

    /// The last of `tensors` is the one that is sliced.
    fn start_slice(
        &self,
        name: &str,
        tensors: &[Tensor<'c>],
        axis: char,
        start: Size<'c>,
        shape: &[Size<'c>],
    ) -> OperationBuilder<'c> {
        let mut offsets = vec![Size::Static(0); shape.len()];
        offsets[position(tensors[tensors.len() - 1].axes, axis)] = start;
        let [offsets, sizes] = [&offsets, shape].map(numbers_and_operands);
        let values: Vec<Value> = tensors.iter().map(|it| it.value).collect();
        let mut segments: Vec<&[Value]> = values.chunks(1).collect();
        segments.extend([&offsets.1[..], &sizes.1, &[]]);
        let location = Location::unknown(self.ops.context);
        let op = self.ops.start_segmented(name, location, &segments);
        op.add_attributes(&[
            self.numbers("static_offsets", &offsets.0),
            self.numbers("static_sizes", &sizes.0),
            self.numbers("static_strides", &vec![1; shape.len()]),
        ])
    }

    fn numbers(&self, name: &str, numbers: &[i64]) -> (Identifier<'c>, Attribute<'c>) {
        let numbers = DenseI64ArrayAttribute::new(self.ops.context, numbers);
        self.ops.attribute(name, numbers)
    }

    /// Groups `parts`, and leaves each other dimension by itself.
    fn reassociation(&self, parts: Range<usize>, rank: usize) -> (Identifier<'c>, Attribute<'c>) {
        let mut groups: Vec<_> = (0..rank).map(|dimension| vec![dimension]).collect();
        groups.splice(parts.clone(), [parts.collect()]);
        let groups = self.ops.parse(&format!("{groups:?}"));
        self.ops.attribute("reassociation", groups)
    }
}

fn position(axes: &str, axis: char) -> usize {
    axes.find(axis).expect("the tensor has the letter")
}

/// Which of the dimensions `split` make up `axis` of `joined`.
fn parts(joined: &str, axis: char, split: &str) -> Range<usize> {
    let first = position(joined, axis);
    first..first + 1 + split.len() - joined.len()
}
