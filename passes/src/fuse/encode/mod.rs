//! Brings quantised constant weights to one form, however the IR unpacks them.
//!
//! The integer work on them, such as shifts, masks and offsets, is done now. It gives a constant of
//! `i4` or `i8`. What is left, such as a scale for each group, moves into the contraction's body:
//!
//! ```text
//! sum[m, n] += x[m, 32·g + k] · (float(stored[n, g, k]) · scale[n, g])
//! ```

mod evaluate;
mod factor;
mod memo;
mod offsets;
mod scales;

pub use scales::move_scales_out;

use super::{
    VIEWS,
    inline::{Inliner, index},
    sizes::require_agreement,
};
use crate::{
    element::mlir_type,
    structured::{Structured, extents_of, generic},
};
use factor::{ConstantFactor, Encoding, slice};
use matrix_dialects::{Builder, Op, Subscript, Type, arith, tensor};
use memo::Memo;
use std::collections::{HashMap, HashSet};

pub fn encode_weights<'c>(b: Builder<'c>, module: Op<'c>) {
    let (mut constants, mut computed) = (HashSet::new(), HashSet::new());
    let mut memo = Memo::default();
    for op in module.walk() {
        let structured = Structured::of(op).filter(|it| it.is_movable());
        let inputs = match &structured {
            Some(it) => Vec::from_iter(it.inputs().iter().map(|(input, _)| *input)),
            None if op.is_any(VIEWS) || op.is(tensor::CONCAT) => op.operands(),
            None if op.is(arith::CONSTANT) => Vec::new(),
            None => continue,
        };
        if inputs.iter().all(|it| constants.contains(it)) {
            constants.extend(op.results());
            computed.insert(op);
        } else if let Some(product) = structured.filter(is_product)
            && inputs.iter().any(|it| constants.contains(it))
        {
            encode(b, &product, &computed, &mut memo);
        }
    }
}

fn is_product(op: &Structured) -> bool {
    op.op.results().len() == 1 && op.has_plain_outputs() && op.multiply_add().is_some()
}

fn encode<'c>(
    b: Builder<'c>,
    product: &Structured<'c>,
    of_constants: &HashSet<Op<'c>>,
    memo: &mut Memo<'c>,
) {
    let is_constant = |producer: &Structured<'c>, _: &_| of_constants.contains(&producer.op);
    let (inlined, bypassed) = Inliner::attempt(b, product, true, &is_constant).unzip();
    let whole = inlined.and_then(Structured::of).unwrap_or(product.clone());
    let mut factors = whole.multiply_add().into_iter().flat_map(|it| it.factors);
    b.move_before(product.op);
    let reshapes = bypassed.iter().flatten().any(|it| it.is_any(VIEWS));
    let encoded = factors.find_map(|value| {
        let factor = ConstantFactor::of(&whole, value, reshapes)?;
        rebuild(b, &factor, &factor.encoding(memo)?)
    });
    if let Some(encoded) = encoded {
        b.move_before(encoded);
        for &op in bypassed.iter().flatten().chain([&product.op]) {
            require_agreement(b, op, false);
        }
        b.replace(product.op, &encoded.results());
    }
    inlined.into_iter().for_each(|op| b.erase(op));
}

/// The same contraction on the stored constant. A loop with groups is split in two.
fn rebuild<'c>(
    b: Builder<'c>,
    factor: &ConstantFactor<'_, 'c>,
    encoding: &Encoding<'_, 'c>,
) -> Option<Op<'c>> {
    let (product, old_loops) = (factor.product, factor.product.extents.len());
    let mut point = Vec::from_iter((0..old_loops).map(Subscript::Loop));
    let mut loops = Vec::from_iter(factor.loops.iter().map(|&i| (i, factor.size(i))));
    let split = encoding.group.filter(|&(_, run)| run > 1);
    if let Some((i, run)) = split {
        point[i] = (Subscript::Loop(i).times(run)).plus(Subscript::Loop(old_loops));
        let at = loops.iter().position(|it| it.0 == i)?;
        loops.splice(at..=at, [(i, factor.size(i) / run), (old_loops, run)]);
    }
    let constant = |element: Type<'c>, loops: &[(usize, i64)], bytes: &[u8]| {
        let ty = element.tensor(&Vec::from_iter(loops.iter().map(|it| it.1)));
        let subscripts = loops.iter().map(|it| Subscript::Loop(it.0)).collect();
        (b.constant(b.dense_attr(ty, bytes)), subscripts)
    };

    let (ops, needed) = slice(product, product.body.yielded()[0], Some(encoding.replaced));
    let element = mlir_type(b, encoding.number.element);
    let mut operands = vec![constant(element, &loops, &encoding.stored)];
    let mut arguments = product.body.arguments();
    arguments.retain(|it| needed.contains(it));
    for argument in &arguments {
        let (tensor, subscripts) = &product.operands[argument.position()];
        operands.push(
            match encoding.scales.iter().find(|it| it.value == *argument) {
                Some(scale) => {
                    let mut own = loops.clone();
                    own.retain(|&(i, _)| i < old_loops && scale.offsets.varies_with(i));
                    let whole = own
                        .iter()
                        .map(|&(i, n)| (i, factor.size(i), factor.size(i) / n));
                    constant(argument.ty(), &own, &scale.gather(whole))
                }
                None => {
                    let subscripts = subscripts.iter().map(|it| it.substitute(&point));
                    (*tensor, subscripts.collect::<Option<Vec<_>>>()?)
                }
            },
        );
    }
    let count = old_loops + usize::from(split.is_some());
    let is_linear = operands
        .iter()
        .flat_map(|it| &it.1)
        .all(Subscript::is_linear);
    (is_linear && (0..count).all(|i| !extents_of(&operands, i).is_empty())).then_some(())?;
    Some(generic(b, count, &operands, 1, |elements| {
        let mut renames = HashMap::from_iter(arguments.into_iter().zip(elements[1..].to_vec()));
        let stored = b.resize(elements[0], encoding.replaced.ty(), encoding.number.signed);
        renames.insert(encoding.replaced, stored);
        b.clone_body(ops, &mut renames, |i| index(b, &point[i]).value());
        vec![renames[&product.body.yielded()[0]]]
    }))
}
