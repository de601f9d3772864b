//! Finds the multiply and add in a loop nest's body.

use super::Reason;
use crate::{
    memory::{Access, LoopNest, Operand},
    structured::unextended,
};
use matrix_dialects::{Op, Value, arith, math};

/// A nest that computes `sum += lhs · rhs`, where the factors are any values of its body.
pub struct Product<'c> {
    pub nest: LoopNest<'c>,
    pub sum: Access<'c>,
    pub factors: [Value<'c>; 2],
    /// The products are subtracted instead.
    pub negated: bool,
    /// A value of the body that multiplies every product, and doesn't vary along K.
    pub scale: Option<Value<'c>>,
}

/// `None` for an op that is no contraction at all; a reason for one that no engine could compute.
pub fn find_product(op: Op<'_>) -> Option<Result<Product<'_>, Reason>> {
    let Some(nest) = LoopNest::of(op) else {
        return multiplies_into_output(op).then_some(Err(Reason::Layout));
    };
    let sum = nest.only_output()?.clone();
    match match_product(&nest, &sum) {
        Ok(product) => {
            let factors = product.factors;
            let [lhs, rhs] = factors.map(|factor| nest.loops_of(factor));
            let own = |these: &[usize], other: &[usize]| these.iter().any(|i| !other.contains(i));
            let reduces = (0..nest.loops).any(|i| !sum.varies_with(i));
            let is_outer_product = own(&lhs, &rhs) && own(&rhs, &lhs);
            let [from_lhs, from_rhs] = factors.map(|factor| nest.slice(factor).1);
            let two_operands = from_lhs != from_rhs && !lhs.is_empty() && !rhs.is_empty();
            if !two_operands {
                return has_matmul_shape(&nest, &sum).then_some(Err(Reason::Terms));
            }
            (reduces || is_outer_product).then_some(Ok(product))
        }
        Err(reason) => has_matmul_shape(&nest, &sum).then_some(Err(reason)),
    }
}

/// For ops that aren't loop nests as we know them, a guess from the body alone.
fn multiplies_into_output(op: Op) -> bool {
    let Some(body) = op.body().filter(|_| op.dialect() == "linalg") else {
        return false;
    };
    let multiplies = |op: &Op| op.is(arith::MULF) || op.is(arith::MULI);
    let arguments = body.arguments();
    arguments.len() > 2
        && arguments[arguments.len() - 1].is_used()
        && body.ops().iter().any(multiplies)
}

fn has_matmul_shape<'c>(nest: &LoopNest<'c>, sum: &Access<'c>) -> bool {
    let used = nest.body.arguments().into_iter().take(nest.input_count());
    let inputs: Vec<_> = (used.filter(|argument| argument.is_used()))
        .filter_map(|argument| nest.operand_of(argument)?.access())
        .collect();
    let is_matmul = |lhs: &Access, rhs: &Access| {
        let has =
            |wanted| (0..nest.loops).any(|i| [lhs, rhs, sum].map(|at| at.varies_with(i)) == wanted);
        let accumulates = has([true, true, false]) || multiplies_into_output(nest.op);
        has([true, false, true]) && has([false, true, true]) && accumulates
    };
    (inputs.iter()).any(|lhs| inputs.iter().any(|rhs| is_matmul(lhs, rhs)))
}

fn match_product<'c>(nest: &LoopNest<'c>, sum: &Access<'c>) -> Result<Product<'c>, Reason> {
    let old = nest.body.arguments()[nest.input_count()];
    let combiner = nest.body.yielded()[0].definition().ok_or(Reason::Terms)?;
    if combiner.is(arith::SELECT) {
        return Err(Reason::Selected);
    }
    let is_pure = nest.computation().iter().all(|op| op.effects().is_empty());
    let position = old.only_use().filter(|at| at.op == combiner && is_pure);
    let term = |i| {
        let (term, scale) = without_scale(nest, sum, combiner.operand(i));
        match scale.is_none() || can_regroup(combiner.operand(i)) && can_regroup(combiner.result())
        {
            true => Ok((product_factors(term)?, scale)),
            false => Err(Reason::Scaled),
        }
    };
    let ((factors, scale), negated) =
        match (combiner.name(), position.ok_or(Reason::Terms)?.operand) {
            (math::FMA, 2) => (([combiner.operand(0), combiner.operand(1)], None), false),
            (arith::ADDF | arith::ADDI, position) => (term(1 - position)?, false),
            (arith::SUBF | arith::SUBI, 0) => (term(1)?, true),
            (other, _) => return Err(Reason::Combiner(other.to_string())),
        };
    Ok(Product {
        nest: nest.clone(),
        sum: sum.clone(),
        factors,
        negated,
        scale,
    })
}

fn multiplication(value: Value<'_>) -> Option<[Value<'_>; 2]> {
    let op = (value.defined_by(arith::MULF)).or(value.defined_by(arith::MULI))?;
    Some([op.operand(0), op.operand(1)])
}

/// Splits `(a·b)·α`, where the product varies with every loop and α with none of K.
fn without_scale<'c>(
    nest: &LoopNest<'c>,
    sum: &Access<'c>,
    term: Value<'c>,
) -> (Value<'c>, Option<Value<'c>>) {
    let is_scaled = |&[product, scale]: &[Value<'c>; 2]| {
        multiplication(unextended(product).0).is_some()
            && nest.loops_of(product).len() == nest.loops
            && nest.loops_of(scale).iter().all(|&i| sum.varies_with(i))
    };
    let orders = multiplication(term).map(|[x, y]| [[x, y], [y, x]]);
    (orders.into_iter().flatten().find(is_scaled))
        .map_or((term, None), |[product, scale]| (product, Some(scale)))
}

/// Floats round and overflow elsewhere once they are regrouped, so the IR has to allow it.
fn can_regroup(value: Value) -> bool {
    !value.ty().is_float() || value.definition().is_some_and(Op::allows_reassociation)
}

fn product_factors(term: Value<'_>) -> Result<[Value<'_>; 2], Reason> {
    let (product, signed) = unextended(term);
    let factors = multiplication(product).ok_or(Reason::Terms)?;
    if product == term || !product.ty().is_float() && fits(factors, signed) {
        return Ok(factors);
    }
    Err(Reason::NarrowProducts)
}

/// Whether the integer product can't wrap in its own type, read as signed or unsigned.
fn fits(factors: [Value; 2], signed: bool) -> bool {
    let bits = |value: Value| value.ty().bits().unwrap_or(64);
    let [(lhs, lhs_signed), (rhs, rhs_signed)] = factors.map(unextended);
    let can_be_negative = lhs_signed || rhs_signed;
    let needed = bits(lhs) + bits(rhs) + u32::from(signed && !can_be_negative);
    needed <= bits(factors[0]) && (signed || !can_be_negative)
}

impl<'c> Product<'c> {
    /// The operand that a factor reads, if nothing but extension lies between.
    pub fn operand(&self, factor: Value<'c>) -> Option<&Access<'c>> {
        self.nest
            .operand_of(unextended(factor).0)
            .and_then(Operand::access)
    }

    /// Whether the products are added as they are.
    pub fn is_bare(&self) -> bool {
        !self.negated && self.scale.is_none()
    }
}
