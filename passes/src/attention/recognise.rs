//! Finds `softmax(score(Q·Kᵀ))·V` among linalg ops on tensors, through reshapes and transposes.

use super::{
    Axes, Digits,
    score::Score,
    trace::{Element, Loops, Node, Reduction},
};
use matrix_dialects::{Op, OpName, arith, attr, linalg, math};

const EXTENSIONS: &[OpName] = &[arith::EXTF];

/// A softmax may be computed in a wider type than it is written in.
const ROUNDINGS: &[OpName] = &[arith::EXTF, arith::TRUNCF];

/// A maximum that starts no higher than the lowest `f16` is taken to start below every score.
const LOWEST_START: f64 = -65504.0;

pub struct Found<'c> {
    pub axes: Axes,
    /// The ops of the two products.
    pub products: [Op<'c>; 2],
    /// Q, K and V, and the result.
    pub factors: [Element<'c>; 3],
    pub result: Element<'c>,
    pub score: Score<'c>,
}

/// The attention whose second product this op is.
pub fn find(op: Op<'_>) -> Option<Found<'_>> {
    let loops =
        Loops::of(op).filter(|loops| loops.operands.len() == 3 && op.results().len() == 1)?;
    let [key] = loops.reduced(2)[..] else {
        return None;
    };
    let subscript = |axis: usize| Digits::of_axis(axis, loops.sizes[axis]);
    let result = Element {
        tensor: op.result(),
        at: loops.operands[2]
            .iter()
            .map(|axis| axis.map(subscript).unwrap_or_default())
            .collect(),
    };
    let [first, second] = factors(&result.reduction(|_| subscript(key))?)?;
    let orders = [[&first, &second], [&second, &first]];
    orders.into_iter().find_map(|[weights, values]| {
        let scores = softmax_input(weights, key, &subscript(key))?;
        let (weights, stored_values) = (narrowest(weights)?, narrowest(values)?);
        let only_in = |one: &Element, other: &Element| {
            let axes =
                (0..loops.sizes.len()).filter(|&i| one.varies_with(i) && !other.varies_with(i));
            axes.collect::<Vec<_>>()
        };
        let (&query, &[value]) = (
            only_in(&weights, &stored_values).last()?,
            &only_in(&stored_values, &weights)[..],
        ) else {
            return None;
        };
        let depth = loops.sizes.len();
        let product = |element: &_| {
            let sum = Element::reduction(element, |size| Digits::of_axis(depth, size))?;
            let [x, y] = factors(&sum)?;
            let runs_along = |node: &Node, [own, other]: [usize; 2]| {
                narrowest(node).is_some_and(|it| it.varies_with(own) && !it.varies_with(other))
            };
            let is_ordered =
                |[q, k]: &[&Node; 2]| runs_along(q, [query, key]) && runs_along(k, [key, query]);
            let ordered = [[&x, &y], [&y, &x]].into_iter().find(is_ordered)?;
            Some((ordered.map(Node::clone), sum))
        };
        let score = Score::of(&scores, &|element| product(element).is_some())?;
        let ([queries, keys], sum) = product(score.product.as_ref()?)?;
        let axes = Axes {
            sizes: [&loops.sizes[..], &[sum.length]].concat(),
            query,
            key,
            value,
            depth,
        };
        let factors = [
            rows(&queries, &axes, [query, depth])?,
            rows(&keys, &axes, [key, depth])?,
            rows(values, &axes, [key, value])?,
        ];
        let ty = |element: &Element<'_>| crate::element::element_type(element.tensor.ty());
        let is_uniform = factors.iter().all(|it| ty(it) == ty(&weights));
        let subscripts = factors.iter().chain(&score.inputs).flat_map(|it| &it.at);
        let has_values = !subscripts.chain(&score.indices).any(Digits::is_flattened);
        (is_uniform && has_values).then(|| Found {
            axes,
            products: [sum.op, op],
            factors,
            result: result.clone(),
            score,
        })
    })
}

fn is_sum(reduction: &Reduction) -> bool {
    reduction.combiner.is(arith::ADDF)
        && reduction.start.float() == Some(0.0)
        && is_at_most_f32(reduction.combiner)
}

fn is_at_most_f32(op: Op) -> bool {
    op.result()
        .ty()
        .element()
        .bits()
        .is_some_and(|bits| bits <= 32)
}

fn factors<'c>(sum: &Reduction<'c>) -> Option<[Node<'c>; 2]> {
    let (op, operands) = sum.term.computation()?;
    (is_sum(sum) && op.is(arith::MULF)).then(|| operands.try_into().ok())?
}

fn operands_of<'c, const N: usize>(node: &Node<'c>, name: OpName) -> Option<[Node<'c>; N]> {
    let (op, operands) = node.origin(ROUNDINGS).computation()?;
    (op.is(name) && is_at_most_f32(op)).then(|| operands.try_into().ok())?
}

/// The scores of which these weights are the softmax along the keys.
fn softmax_input<'c>(weights: &Node<'c>, axis: usize, key: &Digits) -> Option<Node<'c>> {
    if let Some(Element { tensor, at }) = weights.origin(ROUNDINGS).element() {
        let op = tensor
            .defined_by(linalg::SOFTMAX)
            .filter(|&op| is_at_most_f32(op))?;
        let along = &at[op.attribute(attr::DIMENSION)?.integer()? as usize];
        let tensor = op.operand(0);
        return (along == key).then_some(Node::Element(Element { tensor, at }));
    }
    let along_keys = |node: &Node<'c>| {
        let element = node.origin(ROUNDINGS).element()?;
        (!element.varies_with(axis)).then(|| element.reduction(|_| key.clone()))?
    };
    let [power, total] = operands_of(weights, arith::DIVF)?;
    let [shifted] = operands_of(&power, math::EXP)?;
    let [score, top] = operands_of(&shifted, arith::SUBF)?;
    let (total, top) = (along_keys(&total)?, along_keys(&top)?);
    let is_softmax = is_sum(&total)
        && total.term.origin(ROUNDINGS) == power.origin(ROUNDINGS)
        && matches!(top.combiner.name(), arith::MAXIMUMF | arith::MAXNUMF)
        && top.start.float()? <= LOWEST_START
        && top.term.origin(EXTENSIONS) == score.origin(EXTENSIONS);
    is_softmax.then_some(score)
}

/// The elements that a factor is, unextended, from the last copy to the first.
fn copies<'c>(factor: &Node<'c>) -> Vec<Element<'c>> {
    let mut elements: Vec<_> = factor
        .history(EXTENSIONS)
        .filter_map(Node::element)
        .collect();
    let narrowest = elements.last().map(|it| it.tensor.ty().element());
    elements.retain(|it| Some(it.tensor.ty().element()) == narrowest);
    elements
}

fn narrowest<'c>(factor: &Node<'c>) -> Option<Element<'c>> {
    copies(factor).into_iter().next()
}

/// The first copy of a factor that has contiguous rows, or else one that a transpose gives them.
fn rows<'c>(factor: &Node<'c>, axes: &Axes, [row, column]: [usize; 2]) -> Option<Element<'c>> {
    let (row, column) = (axes.subscript(row), axes.subscript(column));
    let mut copies = copies(factor);
    copies.retain(|it| it.at.iter().filter(|at| at.holds(&row)).count() == 1);
    copies.retain(|it| it.at.iter().filter(|at| at.holds(&column)).count() == 1);
    copies.retain(|it| it.at.iter().any(|at| at.ends_with(&column)));
    let has_rows = |it: &&Element| it.at.last().is_some_and(|at| at.ends_with(&column));
    copies.iter().rfind(has_rows).or(copies.last()).cloned()
}
