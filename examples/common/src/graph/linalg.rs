//! The ops that compute.

use matrix_compiler::{
    ElementType::{self, F32},
    melior::ir::{BlockLike, Location, Value, ValueLike, attribute::ArrayAttribute},
};

use super::{Graph, Tensor};
use crate::ops::{Ops, numbers_and_operands};

/// The scalar code inside a linalg op. It gets an element of each input, and then the output's.
pub trait Body<'c>: Fn(&Ops<'c>, &[Value<'c, 'c>]) -> Value<'c, 'c> {}

impl<'c, F: Fn(&Ops<'c>, &[Value<'c, 'c>]) -> Value<'c, 'c>> Body<'c> for F {}

impl<'c> Graph<'c> {
    /// Computes each element of a new tensor from those of `inputs`, which are broadcast.
    pub fn map(
        &self,
        inputs: &[Tensor<'c>],
        axes: &'static str,
        element: ElementType,
        body: impl Body<'c>,
    ) -> Tensor<'c> {
        let output = self.empty(inputs, axes, element);
        self.generic(Location::unknown(self.ops.context), inputs, output, body)
    }

    pub fn add(&self, x: Tensor<'c>, y: Tensor<'c>) -> Tensor<'c> {
        self.map(&[x, y], x.axes, F32, |ops, x| {
            ops.apply("arith.addf", &x[..2])
        })
    }

    /// Starts from zero, and folds in the dimensions of `inputs` that `axes` lacks.
    pub fn reduce(
        &self,
        location: Option<Location<'c>>,
        inputs: &[Tensor<'c>],
        axes: &'static str,
        element: ElementType,
        body: impl Body<'c>,
    ) -> Tensor<'c> {
        let zeros = self.zeroed(self.empty(inputs, axes, element));
        let location = location.unwrap_or(Location::unknown(self.ops.context));
        self.generic(location, inputs, zeros, body)
    }

    /// Sums a term in `f32` over the dimensions of `inputs` that `axes` lacks.
    pub fn sum(
        &self,
        inputs: &[Tensor<'c>],
        axes: &'static str,
        term: impl Body<'c>,
    ) -> Tensor<'c> {
        self.reduce(None, inputs, axes, F32, |ops, x| {
            ops.apply("arith.addf", &[x[inputs.len()], term(ops, x)])
        })
    }

    /// A product of floats, in `f32`.
    pub fn contract(
        &self,
        location: Location<'c>,
        factors: [Tensor<'c>; 2],
        axes: &'static str,
    ) -> Tensor<'c> {
        self.reduce(Some(location), &factors, axes, F32, |ops, x| {
            let product = ops.apply("arith.mulf", &[ops.widen(x[0]), ops.widen(x[1])]);
            ops.apply("arith.addf", &[x[2], product])
        })
    }

    /// Along the last dimension.
    pub fn softmax(&self, x: Tensor<'c>) -> Tensor<'c> {
        let (ops, output) = (&self.ops, self.empty(&[x], x.axes, x.element));
        let last = ops.attribute("dimension", ops.i64_attribute(x.axes.len() - 1));
        let op = ops.start("linalg.softmax", &[x.value, output.value]);
        let value = ops.finish(op.add_attributes(&[last]), x.value.r#type());
        Tensor { value, ..x }
    }

    fn empty(&self, inputs: &[Tensor<'c>], axes: &'static str, element: ElementType) -> Tensor<'c> {
        let (shape, dynamic) = numbers_and_operands(&self.shape(axes, inputs));
        let ty = self.ops.tensor_type(&shape, element);
        let op = self.ops.start("tensor.empty", &dynamic);
        Tensor {
            value: self.ops.finish(op, ty),
            axes,
            element,
        }
    }

    fn zeroed(&self, x: Tensor<'c>) -> Tensor<'c> {
        let (ops, location) = (&self.ops, Location::unknown(self.ops.context));
        let zero = match x.element {
            F32 => ops.float(0.0),
            integer => ops.integer(0, integer),
        };
        // A named op has a body too, which its printed form leaves out.
        let inner = Ops::new(ops.context);
        let [given, _] = [(); 2].map(|()| inner.block.add_argument(zero.r#type(), location));
        let op = ops
            .start_segmented("linalg.fill", location, &[&[zero], &[x.value]])
            .add_regions([inner.into_region("linalg.yield", &[given])]);
        let value = ops.finish(op, x.value.r#type());
        Tensor { value, ..x }
    }

    /// The loops are the output's letters, and then the inputs' others.
    fn generic(
        &self,
        location: Location<'c>,
        inputs: &[Tensor<'c>],
        output: Tensor<'c>,
        body: impl Body<'c>,
    ) -> Tensor<'c> {
        let (ops, operands) = (&self.ops, [inputs, &[output]].concat());
        let mut loops = output.axes.to_owned();
        for axis in inputs.iter().flat_map(|input| input.axes.chars()) {
            if axis.is_alphabetic() && !loops.contains(axis) {
                loops.push(axis);
            }
        }
        let list = |axes: &str| Vec::from_iter(axes.chars().map(String::from)).join(", ");
        let maps = operands.iter().map(|operand| {
            let (loops, axes) = (list(&loops), list(operand.axes));
            ops.parse(&format!("affine_map<({loops}) -> ({axes})>"))
        });
        let kinds = loops.chars().map(|axis| match output.axes.contains(axis) {
            true => ops.parse("#linalg.iterator_type<parallel>"),
            false => ops.parse("#linalg.iterator_type<reduction>"),
        });
        let [maps, kinds] = [Vec::from_iter(maps), Vec::from_iter(kinds)]
            .map(|attributes| ArrayAttribute::new(ops.context, &attributes));

        let inner = Ops::new(ops.context);
        let types = operands.iter().map(|it| ops.scalar_type(it.element));
        let scalars = Vec::from_iter(types.map(|ty| inner.block.add_argument(ty, location)));
        let yielded = body(&inner, &scalars);
        let inputs: Vec<_> = inputs.iter().map(|input| input.value).collect();
        let op = ops
            .start_segmented("linalg.generic", location, &[&inputs, &[output.value]])
            .add_attributes(&[
                ops.attribute("indexing_maps", maps),
                ops.attribute("iterator_types", kinds),
            ])
            .add_regions([inner.into_region("linalg.yield", &[yielded])]);
        Tensor {
            value: ops.finish(op, output.value.r#type()),
            ..output
        }
    }
}
