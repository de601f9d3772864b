//! The vector ops that add products to an accumulator, and their raising outside loops.

use super::{
    Raiser,
    expression::{Expression, along},
    indexed::{Indexed, copy, nest},
    transfer::mask_bounds,
};
use crate::memory::{View, fill, is_read_from};
use matrix_dialects::{Builder, Index, Op, OpName, Value, arith, attr, vector};

/// Each combining kind, with its op on floats and on integers.
const KINDS: &[(&str, Option<OpName>, Option<OpName>)] = &[
    ("add", Some(arith::ADDF), Some(arith::ADDI)),
    ("mul", Some(arith::MULF), Some(arith::MULI)),
    ("minnumf", Some(arith::MINNUMF), None),
    ("maxnumf", Some(arith::MAXNUMF), None),
    ("minimumf", Some(arith::MINIMUMF), None),
    ("maximumf", Some(arith::MAXIMUMF), None),
    ("minsi", None, Some(arith::MINSI)),
    ("minui", None, Some(arith::MINUI)),
    ("maxsi", None, Some(arith::MAXSI)),
    ("maxui", None, Some(arith::MAXUI)),
    ("and", None, Some(arith::ANDI)),
    ("or", None, Some(arith::ORI)),
    ("xor", None, Some(arith::XORI)),
];

/// A `vector.contract`, `vector.outerproduct`, or `vector.multi_reduction`.
#[derive(Clone)]
pub struct Term<'c> {
    /// The op whose result is used: the `vector.mask` if there is one.
    pub op: Op<'c>,
    pub accumulator: Option<Value<'c>>,
    /// The size of each loop.
    pub shape: Vec<i64>,
    /// The loop along each dimension of the result.
    pub result_loops: Vec<usize>,
    /// The bound that a box mask puts on each loop.
    pub bounds: Option<Vec<Index<'c>>>,
    pub expression: Expression<'c>,
    /// The nodes whose product is a term. A plain reduction has one.
    factors: Vec<usize>,
    /// The node of a mask that isn't a box.
    selector: Option<usize>,
    combiner: OpName<'static>,
}

/// An op's factors, its accumulator, and the loops along each factor and along the result.
type Spelling<'c> = (Vec<Value<'c>>, Option<Value<'c>>, [Vec<usize>; 3]);

/// Whether an op sums products of fixed-size vectors.
pub fn is_contraction(op: Op) -> bool {
    spelling(op).is_some_and(|(factors, ..)| factors.len() == 2)
}

fn spelling(op: Op<'_>) -> Option<Spelling<'_>> {
    let operands = op.operands();
    if operands.iter().any(|value| value.ty().is_scalable()) {
        return None;
    }
    match op.name() {
        vector::CONTRACT => {
            let maps = op.attribute(attr::INDEXING_MAPS)?.elements()?;
            let loops = |i: usize| -> Option<_> {
                maps[i]
                    .map()?
                    .linear_forms()?
                    .iter()
                    .map(|at| at.as_input())
                    .collect()
            };
            Some((
                operands[..2].to_vec(),
                Some(operands[2]),
                [loops(0)?, loops(1)?, loops(2)?],
            ))
        }
        vector::OUTERPRODUCT if operands[1].ty().is_vector() => {
            let loops = [vec![0], vec![1], vec![0, 1]];
            Some((operands[..2].to_vec(), operands.get(2).copied(), loops))
        }
        vector::MULTI_REDUCTION => {
            let product = operands[0]
                .defined_by(arith::MULF)
                .or(operands[0].defined_by(arith::MULI))
                .filter(|_| operands[0].ty().rank() > 2);
            let reduced = op.attribute(attr::REDUCTION_DIMS)?.integers()?;
            let all: Vec<_> = (0..operands[0].ty().rank()).collect();
            let kept = all
                .iter()
                .copied()
                .filter(|&i| !reduced.contains(&(i as i64)))
                .collect();
            Some((
                product.map_or(vec![operands[0]], Op::operands),
                Some(operands[1]),
                [all.clone(), all, kept],
            ))
        }
        _ => None,
    }
}

impl<'c> Term<'c> {
    fn of(b: Builder<'c>, op: Op<'c>) -> Option<Self> {
        let (inner, mask) = match op.name() {
            vector::MASK => (op.body()?.first_op()?, Some(op.operand(0))),
            _ => (op, None),
        };
        let (factors, accumulator, [lhs_loops, rhs_loops, result_loops]) = spelling(inner)?;
        let mut shape = vec![0; lhs_loops.iter().chain(&rhs_loops).max()? + 1];
        let mut expression = Expression::default();
        let factors = factors
            .into_iter()
            .zip([lhs_loops, rhs_loops])
            .map(|(factor, loops)| {
                for (&i, size) in loops.iter().zip(factor.ty().vector_shape()) {
                    shape[i] = size;
                }
                // A constant factor is put in memory too, since an engine takes two operands.
                match Expression::is_uniform(factor) {
                    true => expression.add_leaf(factor, along(loops)),
                    false => expression.add(factor, along(loops)),
                }
            });
        let factors = factors.collect();
        let bounds = mask.and_then(|mask| mask_bounds(b, mask));
        let selector = mask.filter(|_| bounds.is_none());
        let selector = selector.map(|mask| expression.add(mask, along(0..shape.len())));
        let is_kind = |name| {
            let kind = inner.attribute(attr::KIND);
            kind.is_none_or(|kind| kind == b.dialect_attr(&format!("#vector.kind<{name}>")))
        };
        let &(_, float, integer) = KINDS.iter().find(|(name, ..)| is_kind(name))?;
        let combiner = if op.result().ty().element().is_float() {
            float
        } else {
            integer
        };
        Some(Self {
            op,
            accumulator,
            shape,
            result_loops,
            bounds,
            expression,
            factors,
            selector,
            combiner: combiner?,
        })
    }

    pub fn is_plain_sum(&self) -> bool {
        matches!(self.combiner, arith::ADDF | arith::ADDI) && self.selector.is_none()
    }

    /// The trip count of one loop under the mask.
    pub fn size(&self, b: Builder<'c>, index: usize) -> Index<'c> {
        let size = b.index(self.shape[index]);
        (self.bounds.as_ref()).map_or(size, |bounds| bounds[index].max(0).min(size))
    }

    /// Accumulates into `sum` over these loops: the term's own, then any that repeat it.
    pub fn emit(
        &self,
        b: Builder<'c>,
        sizes: &[Index<'c>],
        leaves: &[Indexed<'c>],
        sum: Value<'c>,
    ) {
        let output = Indexed {
            view: View::of(b, sum),
            along: self.result_loops.clone(),
        };
        b.set_location(self.op.location());
        nest(b, sizes, leaves, &output, |elements, old| {
            let values = self.expression.emit(b, elements);
            let factors = (self.factors.iter()).map(|&node| b.resize(values[node], old.ty(), true));
            let product = factors
                .reduce(|x, y| b.mul(x, y))
                .expect("a term has a factor");
            let new = match self.accumulator.is_some() || self.is_plain_sum() {
                true => b.binary(self.combiner, old, product),
                false => product,
            };
            self.selector
                .map_or(new, |node| b.select(values[node], new, old))
        });
    }

    /// Whether both are links of one chain of outer products, this one first.
    fn continues_in(&self, next: &Self) -> bool {
        let is_link = |term: &Self| term.op.is(vector::OUTERPRODUCT) && term.is_plain_sum();
        is_link(self)
            && is_link(next)
            && next.accumulator == Some(self.op.result())
            && self.op.result().only_use().is_some()
            && self.op.block() == next.op.block()
            && self.factors == next.factors
            && self.expression.is_like(&next.expression)
    }
}

impl<'c> Raiser<'c> {
    /// A CPU reduces plain vectors in its registers, but a device needs a kernel for that too.
    pub(super) fn term(&self, op: Op<'c>) -> Option<Term<'c>> {
        Term::of(self.b, op).filter(|term| term.factors.len() == 2 || self.is_on_device())
    }

    /// Raises a term, or at the end of a chain of outer products, the whole chain.
    pub(super) fn raise_term(&mut self, term: Term<'c>) {
        let (b, op) = (self.b, term.op);
        let next = op.result().only_use().and_then(|at| Term::of(b, at.op));
        if next.is_some_and(|next| term.continues_in(&next)) {
            return;
        }
        let mut chain = vec![term];
        while let Some(later) = chain.last()
            && let Some(earlier) = later
                .accumulator
                .and_then(|it| Term::of(b, it.definition()?))
            && earlier.continues_in(later)
        {
            chain.push(earlier);
        }
        chain.reverse();

        let first = &chain[0];
        let mut sizes: Vec<_> = (0..first.shape.len()).map(|i| first.size(b, i)).collect();
        sizes.extend((chain.len() > 1).then(|| b.index(chain.len() as i64)));
        let mut leaves = Vec::new();
        for i in 0..first.expression.leaves.len() {
            let rows = chain
                .iter()
                .map(|term| self.resolve_in_term(&term.expression.leaves[i], term, op));
            let rows = rows.collect();
            leaves.push(self.stack(rows, &first.shape));
        }
        let ty = op.result().ty();
        let sum = match first.accumulator {
            Some(start) => self.accumulator(start, op),
            None => {
                let sum = self
                    .temporaries
                    .allocate(b, ty.element(), &ty.vector_shape());
                // Adding to negative zero keeps the sign of a zero product.
                let is_float = ty.element().is_float();
                fill(
                    b,
                    sum,
                    if is_float {
                        b.float(ty.element(), -0.0)
                    } else {
                        b.zero(ty.element())
                    },
                );
                sum
            }
        };
        first.emit(b, &sizes, &leaves, sum);
        op.result().replace_uses_with(self.read_back(sum, ty));
        chain.iter().rev().for_each(|term| b.erase(term.op));
    }

    /// A temporary that holds `start` and may be overwritten at `user`.
    pub(super) fn accumulator(&mut self, start: Value<'c>, user: Op<'c>) -> Value<'c> {
        let is_last_use = start.only_use().is_some() && Some(start.block()) == user.block();
        // A term that is raised already uses the temporary itself, and no longer the vector.
        let is_free = |&buffer: &Value<'c>| is_last_use && !is_read_from(user, buffer);
        let reusable = self.temporary_holding(start, user).filter(is_free);
        reusable.unwrap_or_else(|| self.materialise(start, user))
    }

    /// Several views under the loops of `shape` as one, with a further loop that picks among them.
    fn stack(&mut self, rows: Vec<Indexed<'c>>, shape: &[i64]) -> Indexed<'c> {
        let (b, first) = (self.b, rows[0].clone());
        let Some(second) = rows.get(1) else {
            return first;
        };
        let step = second.view.offset - first.view.offset;
        let is_in_step = |(i, row): (i64, &Indexed<'c>)| row.view == first.view.shifted(step * i);
        if (0..).zip(&rows).all(is_in_step) {
            return first.repeated(shape.len(), step);
        }
        let row_shape: Vec<_> = first.along.iter().map(|&i| shape[i]).collect();
        let stack_shape = [&[rows.len() as i64], &row_shape[..]].concat();
        let buffer = self
            .temporaries
            .allocate(b, first.view.element(), &stack_shape);
        let mut view = View::of(b, buffer);
        let step = view.strides.remove(0);
        for (i, row) in (0..).zip(rows) {
            copy(b, &b.indices(&row_shape), row.view, view.shifted(step * i));
        }
        Indexed { view, ..first }.repeated(shape.len(), step)
    }
}
