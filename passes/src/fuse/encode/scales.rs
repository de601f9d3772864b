//! Moves the scales of quantised weights that aren't constants out of their product, which can then
//! read the integers as they are:
//!
//! ```text
//! Σ x[m, k] · (float(w[n, k]) · s[n, k / 32])  =  Σ (Σ x[m, 32·g + k] · float(w[n, 32·g + k])) · s[n, g]
//! ```

use super::{factor::slice, is_product, offsets::Offsets};
use crate::{
    contraction::{is_decodable, unconverted},
    fuse::{
        inline::{Inliner, is_map},
        readers,
        sizes::{require_agreement, size},
        unviewed,
    },
    memory::is_marked_packed,
    structured::{Structured, extents_of, generic, varies},
};
use matrix_dialects::{Builder, Op, Subscript, Value, arith, tensor};
use num_integer::gcd;
use std::collections::{HashMap, HashSet};

/// A smaller group would have nearly as many sums as products.
const FEWEST_PRODUCTS_PER_SUM: i64 = 8;

/// How many maps may stand between the integers and the product.
const MOST_MAPS: usize = 4;

type Operand<'c> = (Value<'c>, Vec<Subscript>);

pub fn move_scales_out<'c>(b: Builder<'c>, module: Op<'c>) {
    let products = module.walk().into_iter().filter_map(Structured::of);
    for product in products.filter(|it| is_product(it) && it.is_movable()) {
        let pays = |map: &Structured<'c>, _: &_| {
            readers(map.op.result()).len() == 1 && decodes(map, MOST_MAPS)
        };
        let Some((inlined, bypassed)) = Inliner::attempt(b, &product, true, &pays) else {
            continue;
        };
        b.move_before(product.op);
        let whole = Structured::of(inlined);
        if let Some(scaled) = whole.as_ref().and_then(Scaled::of) {
            (bypassed.iter().chain([&product.op])).for_each(|&op| require_agreement(b, op, false));
            b.replace(product.op, &[scaled.emit(b)]);
        }
        b.erase(inlined);
    }
}

/// Whether a map gives floats that come from narrow integers.
fn decodes(map: &Structured, maps: usize) -> bool {
    let leads_back = |(input, subscripts): &Operand| {
        let earlier = unviewed(*input)
            .definition()
            .and_then(Structured::of)
            .filter(is_map);
        map.loops().iter().all(|&i| varies(subscripts, i))
            && ((input.ty().element().is_integer() && input.ty().element().bits() <= Some(16))
                || maps > 1 && earlier.is_some_and(|it| decodes(&it, maps - 1)))
    };
    map.op.result().ty().element().is_float() && map.inputs().iter().any(leads_back)
}

/// For a body that adds `other · (weight · scale)`, those three values, and the arguments that the scale comes from.
fn scaled_factors<'c>(product: &Structured<'c>) -> Option<([Value<'c>; 3], HashSet<Value<'c>>)> {
    let sum = product
        .multiply_add()
        .filter(|it| !it.subtracts && it.factors[0].ty().is_f32())?;
    let is_input = |it: Value| it.definition().is_none() && it.block() == product.body;
    let orders = |[x, y]: [Value<'c>; 2]| [[x, y], [y, x]];
    let values = orders(sum.factors)
        .into_iter()
        .find_map(|[other, factor]| {
            let scaling = factor.defined_by(arith::MULF).filter(|_| is_input(other))?;
            let mut halves = orders([scaling.operand(0), scaling.operand(1)]).into_iter();
            let [weight, scale] = halves
                .find(|[it, _]| is_input(unconverted(*it)) && unconverted(*it).ty().is_integer())?;
            Some([other, weight, scale])
        })?;
    let (ops, scales) = slice(product, values[2], None);
    let is_scale = |it: &Value| is_input(*it) && it.position() < product.input_count();
    (ops.into_iter().all(is_decodable) && scales.iter().all(is_scale)).then_some((values, scales))
}

struct Scaled<'a, 'c> {
    product: &'a Structured<'c>,
    /// Values of the body: the other factor, the weight as a float, and its scale.
    values: [Value<'c>; 3],
    /// Those of the product, in loops where a group is split off as the last.
    operands: Vec<Operand<'c>>,
    loops: usize,
    /// The loop that numbers the groups, and how many there are.
    groups: Option<(usize, i64)>,
    /// The other factor's dimension to reshape into groups, where no operand has a group's size.
    split: Option<usize>,
}

impl<'a, 'c> Scaled<'a, 'c> {
    fn of(product: &'a Structured<'c>) -> Option<Self> {
        let (values, scales) = scaled_factors(product)?;
        let weights = &product.operands[unconverted(values[1]).position()];
        let mut sizes = Vec::from_iter((0..product.extents.len()).map(|i| product.size(i)));
        let subscripts = scales
            .iter()
            .flat_map(|it| &product.operands[it.position()].1);
        let mut grouped = product.reduced_loops();
        grouped.retain(|&i| subscripts.clone().any(|it| it.varies_with(i)));
        let mut point = Vec::from_iter((0..sizes.len()).map(Subscript::Loop));
        let groups = match grouped[..] {
            [] => None,
            [i] => {
                let runs = subscripts
                    .filter(|it| it.varies_with(i))
                    .map(|it| Some(Offsets::of(it, &sizes)?.run(i)));
                let run = runs
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .fold(sizes[i]?, gcd);
                let count = sizes[i]?.checked_div(run).filter(|&it| it > 0)?;
                // Many rows repay decoding the weights first, unless they have to be packed.
                let pays =
                    product.matrix_of_one_row().is_some() || is_marked_packed(unviewed(weights.0));
                (pays && product.depth()? / count >= FEWEST_PRODUCTS_PER_SUM).then_some(())?;
                if run > 1 {
                    point[i] = (Subscript::Loop(i).times(run)).plus(Subscript::Loop(sizes.len()));
                    sizes[i] = Some(count);
                    sizes.push(Some(run));
                }
                Some((i, count))
            }
            _ => return None,
        };
        let linear = |it: &Subscript| match it.substitute(&point)? {
            it if it.is_linear() => Some(it),
            it => Offsets::of(&it, &sizes)?.linear(),
        };
        let operand = |(it, subscripts): &Operand<'c>| {
            Some((
                *it,
                subscripts.iter().map(linear).collect::<Option<Vec<_>>>()?,
            ))
        };
        let mut operands = product
            .operands
            .iter()
            .map(operand)
            .collect::<Option<Vec<_>>>()?;
        let loops = sizes.len();
        // The sums give the groups' loop its size, and only the factors can give the other loops along K theirs.
        let factors = |operands: &[Operand<'c>]| {
            [values[0], unconverted(values[1])].map(|it| operands[it.position()].clone())
        };
        let split = groups
            .filter(|_| {
                extents_of(&factors(&operands), loops - 1).is_empty() && loops > point.len()
            })
            .and_then(|(i, _)| {
                let other = values[0].position();
                let dimension = product.operands[other]
                    .1
                    .iter()
                    .position(|it| *it == Subscript::Loop(i))?;
                operands[other]
                    .1
                    .splice(dimension..=dimension, [i, loops - 1].map(Subscript::Loop));
                Some(dimension)
            });
        let factors = factors(&operands);
        let is_sized = |i| {
            groups.is_some_and(|it| it.0 == i)
                || varies(&operands[product.input_count()].1, i)
                || split.is_some() && i == loops - 1
                || !extents_of(&factors, i).is_empty()
        };
        (0..loops).all(is_sized).then_some(Self {
            product,
            values,
            operands,
            loops,
            groups,
            split,
        })
    }

    /// Copies the ops that give a value from the body's arguments, which have these new values.
    fn compute(
        &self,
        b: Builder<'c>,
        value: Value<'c>,
        mut renames: HashMap<Value<'c>, Value<'c>>,
    ) -> Value<'c> {
        for op in slice(self.product, value, None).0 {
            b.clone_op(op, &mut renames);
        }
        *renames.get(&value).unwrap_or(&value)
    }

    fn emit(&self, b: Builder<'c>) -> Value<'c> {
        let ([other, weight, scale], float) = (self.values, b.f32_type());
        let (start, mut kept) = self.operands[self.product.input_count()].clone();
        let mut sizes = Vec::from_iter((0..kept.len()).map(|i| size(b, start, i)));
        let output = (start, kept.clone());
        if let Some((i, count)) = self.groups {
            kept.push(Subscript::Loop(i));
            sizes.push(b.index(count));
        }
        let each = Vec::from_iter((0..kept.len()).map(Subscript::Loop));
        let empty = (b.empty_tensor(float, &sizes), each);
        let zeros = generic(b, kept.len(), &[empty], 1, |_| vec![b.zero(float)]).result();

        let operand = |it: Value<'c>| self.operands[it.position()].clone();
        let mut factor = operand(other);
        if let (Some(dimension), Some((i, count))) = (self.split, self.groups) {
            let depth = self.product.size(i).expect("it has groups");
            factor.0 = in_groups(b, factor.0, dimension, [count, depth / count]);
        }
        let operands = [factor, operand(unconverted(weight)), (zeros, kept.clone())];
        let sums = generic(b, self.loops, &operands, 1, |it| {
            let weight = self.compute(b, weight, [(unconverted(weight), it[1])].into());
            vec![b.add(it[2], b.mul(it[0], weight))]
        });

        let (mut scales, needed) = (
            self.product.body.arguments(),
            slice(self.product, scale, None).1,
        );
        scales.retain(|it| needed.contains(it));
        let mut operands = Vec::from_iter(scales.iter().copied().map(operand));
        operands.extend([(sums.result(), kept.clone()), output]);
        let outer = Vec::from_iter((0..self.loops).filter(|&i| varies(&kept, i)));
        let renumbered = |i| {
            outer
                .iter()
                .position(|&it| it == i)
                .map_or(Subscript::Constant(0), Subscript::Loop)
        };
        let point = Vec::from_iter((0..self.loops).map(renumbered));
        for subscript in operands.iter_mut().flat_map(|it| &mut it.1) {
            *subscript = subscript.substitute(&point).expect("it is linear");
        }
        let scaled = generic(b, outer.len(), &operands, 1, |it| {
            let (elements, [sum, old]) = it.split_last_chunk().expect("they were appended");
            let scale = self.compute(
                b,
                scale,
                scales.into_iter().zip(elements.iter().copied()).collect(),
            );
            vec![b.add(*old, b.mul(*sum, scale))]
        });
        scaled.result()
    }
}

/// A view of a tensor in which one dimension has become two of these sizes.
fn in_groups<'c>(
    b: Builder<'c>,
    tensor: Value<'c>,
    dimension: usize,
    parts: [i64; 2],
) -> Value<'c> {
    let (element, mut shape) = (tensor.ty().element(), tensor.ty().shape());
    shape[dimension] = Some(parts[0] * parts[1]);
    let cast = tensor::cast(b, tensor).value(element.tensor_of(&shape));
    let mut sizes = Vec::from_iter((0..shape.len()).map(|i| size(b, tensor, i)));
    sizes.splice(dimension..=dimension, b.indices(&parts));
    let counts = Vec::from_iter((0..shape.len()).map(|i| 1 + usize::from(i == dimension)));
    b.expand_shape(cast, &counts, &sizes)
}
