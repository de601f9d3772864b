//! Rearranges constants while compiling, where a body does that by reading at computed indices.
//! Front ends spell a flip so, such as that of a transposed convolution's weights.

use super::inline::is_map;
use crate::{
    element::{are_finite, element_type, mlir_type},
    structured::Structured,
};
use matrix_dialects::{Builder, Op, Value, arith, tensor};
use matrix_runtime::ElementType;
use std::collections::HashMap;

/// Elements that are known while compiling, as a strided view of a constant's storage.
#[derive(Clone)]
pub struct Constant<'c> {
    bytes: &'c [u8],
    element: ElementType,
    pub offset: i64,
    /// The size and stride of each dimension.
    pub dimensions: Vec<(i64, i64)>,
}

pub fn fold_gathers<'c>(b: Builder<'c>, module: Op<'c>) {
    let maps = module.find_all(tensor::EXTRACT).into_iter();
    for map in Vec::from_iter(maps.filter_map(Op::parent)) {
        if module.contains(map)
            && let [result] = map.results()[..]
            && result.is_used()
            && let Some(constant) = Constant::of(result)
        {
            b.move_before(map);
            b.replace(map, &[constant.build(b, &result.ty().vector_shape())]);
        }
    }
}

/// The sizes of a tensor, if they are static and none is 0.
fn static_shape(tensor: Value) -> Option<Vec<i64>> {
    let shape = tensor.ty().is_plain_tensor().then(|| tensor.ty().shape())?;
    shape
        .into_iter()
        .map(|it| it.filter(|&it| it > 0))
        .collect()
}

impl<'c> Constant<'c> {
    pub fn of(tensor: Value<'c>) -> Option<Self> {
        match Structured::of(tensor.definition()?) {
            Some(map) => Self::gathered_by(&map),
            None => Self::stored(tensor),
        }
    }

    fn stored(tensor: Value<'c>) -> Option<Self> {
        let element = element_type(tensor.ty()).filter(|it| it.bits() >= 8)?;
        let width = element.bytes();
        let (shape, bytes) = (
            static_shape(tensor)?,
            tensor.constant()?.borrowed_storage()?,
        );
        let mut count = i64::from(bytes.len() != width);
        let mut dimensions = Vec::new();
        for &size in shape.iter().rev() {
            dimensions.insert(0, (size, count));
            count = count.checked_mul(size)?;
        }
        (count.max(1) as usize == bytes.len() / width).then_some(Self {
            bytes,
            element,
            offset: 0,
            dimensions,
        })
    }

    /// The result of a map that only reads a constant, within its bounds and without growing it.
    fn gathered_by(map: &Structured<'c>) -> Option<Self> {
        let read = map.body.yielded()[0]
            .defined_by(tensor::EXTRACT)
            .filter(|_| is_map(map))?;
        let (source, shape) = (
            Self::stored(read.operand(0))?,
            static_shape(map.op.result())?,
        );
        let forms = linear_indices(map, shape.len());
        let (mut offset, mut strides) = (0, vec![0; shape.len()]);
        for (index, &(size, stride)) in read.operands()[1..].iter().zip(&source.dimensions) {
            let (&first, steps) = forms.get(index)?.split_last()?;
            let reach = |end: fn(i64, i64) -> i64| {
                let mut spans = steps.iter().zip(&shape);
                spans.try_fold(first, |all, (step, size)| {
                    all.checked_add(end(step.checked_mul(size - 1)?, 0))
                })
            };
            (reach(i64::min)? >= 0 && reach(i64::max)? < size).then_some(())?;
            offset += first * stride;
            for (i, total) in strides
                .iter_mut()
                .enumerate()
                .filter(|(i, _)| shape[*i] > 1)
            {
                *total += steps[i] * stride;
            }
        }
        let gathered = Self {
            offset,
            dimensions: shape.into_iter().zip(strides).collect(),
            ..source
        };
        (gathered.count()? <= source.count()?).then_some(gathered)
    }

    fn count(&self) -> Option<i64> {
        self.dimensions
            .iter()
            .try_fold(1_i64, |all, it| all.checked_mul(it.0))
    }

    pub fn is_finite(&self) -> bool {
        are_finite(self.element, self.bytes)
    }

    /// A constant with its elements in row-major order, in any shape that has as many.
    pub fn build(&self, b: Builder<'c>, shape: &[i64]) -> Value<'c> {
        let width = self.element.bytes();
        let mut bytes = Vec::new();
        match self.bytes.len() == width {
            true => bytes.extend(self.bytes),
            false => self.visit(self.offset, &self.dimensions, &mut |at| {
                bytes.extend(&self.bytes[at * width..][..width])
            }),
        }
        b.constant(b.dense_attr(mlir_type(b, self.element).tensor(shape), &bytes))
    }

    fn visit(&self, offset: i64, dimensions: &[(i64, i64)], each: &mut impl FnMut(usize)) {
        match dimensions.split_first() {
            Some((&(size, stride), inner)) => {
                (0..size).for_each(|i| self.visit(offset + i * stride, inner, each))
            }
            None => each(offset as usize),
        }
    }
}

/// The indices of a map's body that are linear: a step along each dimension of the result, then a constant.
fn linear_indices<'c>(map: &Structured<'c>, rank: usize) -> HashMap<Value<'c>, Vec<i64>> {
    let mut forms: HashMap<_, Vec<i64>> = HashMap::new();
    for op in map.computation() {
        for operand in op.operands().into_iter().filter(|it| it.ty().is_index()) {
            if let Some(number) = operand.constant().and_then(|it| it.integer()) {
                forms.insert(operand, [vec![0; rank], vec![number]].concat());
            }
        }
        let form = || {
            if let Some(counted) = op.counted_loop() {
                let along = map.outputs()[0]
                    .1
                    .iter()
                    .map(|it| i64::from(it.as_loop() == Some(counted)));
                return Some(along.chain([0]).collect());
            }
            let [x, y] = op.operands()[..] else {
                return None;
            };
            let (x, y) = (forms.get(&x)?, forms.get(&y)?);
            let is_number = |form: &[i64]| form[..rank].iter().all(|&it| it == 0);
            let terms = x.iter().zip(y).map(|(left, right)| match op.name() {
                arith::ADDI => left.checked_add(*right),
                arith::SUBI => left.checked_sub(*right),
                arith::MULI if is_number(y) => left.checked_mul(y[rank]),
                arith::MULI if is_number(x) => right.checked_mul(x[rank]),
                _ => None,
            });
            terms.collect()
        };
        if let Some(form) = form() {
            forms.insert(op.result(), form);
        }
    }
    forms
}
