//! Adds a block's terms to the running totals of a reduction.

use super::{
    Schedule,
    block::Block,
    graph::{Combiner, NodeId, Reduction},
    layout::{Point, points},
};
use matrix_dialects::{Builder, Failed, OpName, Type, Value, arith, attr};

pub struct Terms<'a, 'c> {
    b: Builder<'c>,
    schedule: &'a Schedule<'c>,
    combiner: Combiner<'c>,
    pub ty: Type<'c>,
    factors: Vec<NodeId>,
    /// The factors that are the same throughout a block of a row, and so multiply its sum.
    scales: Vec<NodeId>,
}

impl<'a, 'c> Terms<'a, 'c> {
    pub fn new(b: Builder<'c>, schedule: &'a Schedule<'c>, reduction: &Reduction<'c>) -> Self {
        let is_narrow = reduction.ty.is_float() && reduction.ty.bits() < Some(32);
        let mut terms = Self {
            b,
            schedule,
            combiner: reduction.combiner,
            ty: reduction.total_type,
            factors: reduction.factors.clone(),
            scales: Vec::new(),
        };
        while !is_narrow && let Some((factors, scale)) = terms.without_scale() {
            terms.factors = factors.into();
            terms.scales.push(scale);
        }
        terms
    }

    /// Finds `x · (w · scale)` or `(x · w) · scale`, where `w` is quantised. Any other float might
    /// have been scaled to keep the products in range.
    fn without_scale(&self) -> Option<([NodeId; 2], NodeId)> {
        let Schedule {
            graph,
            plan,
            variation,
            ..
        } = self.schedule;
        let unrolled =
            || (0..graph.loops.len()).filter(|&i| graph.loops[i].is_reduced && plan.block[i] > 1);
        let is_steady = |node: NodeId| !unrolled().any(|i| variation[node][i]);
        let orders = |pair: &[NodeId]| match *pair {
            [x, y] => vec![[x, y], [y, x]],
            _ => Vec::new(),
        };
        let factors_of = |node: NodeId| match graph.nodes[node].op().map(|op| op.name()) {
            Some(arith::MULF | arith::MULI) => orders(&graph.nodes[node].inputs()),
            _ => Vec::new(),
        };
        unrolled().next()?;
        orders(&self.factors)
            .into_iter()
            .find_map(|[outer, product]| {
                factors_of(product).into_iter().find_map(|[weight, inner]| {
                    let is_quantised = !self.ty.is_float() || self.is_quantised(weight);
                    match (is_steady(outer), is_steady(inner)) {
                        (_, true) if is_quantised => Some(([outer, weight], inner)),
                        (true, _) if is_quantised => Some(([inner, weight], outer)),
                        _ => None,
                    }
                })
            })
    }

    /// Whether a float is a converted integer, less a zero point or not.
    fn is_quantised(&self, node: NodeId) -> bool {
        let nodes = &self.schedule.graph.nodes;
        let is_any = |node: NodeId, names| nodes[node].op().is_some_and(|op| op.is_any(names));
        let converts = |node| is_any(node, arith::INTEGER_TO_FLOAT);
        converts(node)
            || is_any(node, &[arith::ADDF, arith::SUBF, arith::EXTF])
                && converts(nodes[node].inputs()[0])
    }

    /// A total that changes nothing when it is combined with the start.
    pub fn neutral(&self, start: Value<'c>) -> Value<'c> {
        match (self.combiner, self.ty.is_float()) {
            (Combiner::Other(_, None), _) => start,
            (Combiner::Other(_, Some(number)), true) => self.b.float(self.ty, number as f64),
            (Combiner::Other(_, Some(number)), false) => self.b.int(self.ty, number),
            (Combiner::Add | Combiner::Subtract, true) => self.b.float(self.ty, -0.0),
            (Combiner::Add | Combiner::Subtract, false) => self.b.zero(self.ty),
        }
    }

    /// Combines two totals.
    pub fn combine(&self, first: Value<'c>, second: Value<'c>) -> Value<'c> {
        match self.combiner {
            Combiner::Add | Combiner::Subtract => {
                self.arithmetic([arith::ADDF, arith::ADDI], first, second)
            }
            Combiner::Other(name, _) => self.b.binary(name, first, second),
        }
    }

    /// Gives the totals of these rows after a block.
    pub fn accumulate(
        &self,
        block: &mut Block<'_, 'c>,
        rows: &[Point],
        totals: &[Value<'c>],
    ) -> Result<Vec<Value<'c>>, Failed> {
        let Schedule { graph, plan, .. } = self.schedule;
        let nodes = graph.slice(&[&self.factors[..], &self.scales].concat());
        block.load(&nodes, &points(&plan.block));
        let (mut totals, mut sums) = (totals.to_vec(), vec![None; rows.len()]);
        // The rows take turns, so that an element of a shared vector is soon done with.
        for step in points(&self.schedule.block_of(true)) {
            for (i, row) in rows.iter().enumerate() {
                let point: Point = row.iter().zip(&step).map(|(x, y)| x + y).collect();
                block.evaluate(&nodes, &point)?;
                let factors = self.factors.iter().map(|&it| block.get(it, &point));
                let term = self.product(factors).expect("a term has a factor");
                match self.scales.is_empty() {
                    true => totals[i] = self.take(totals[i], term),
                    false => sums[i] = Some(sums[i].map_or(term, |sum| self.combine(sum, term))),
                }
            }
        }
        for ((total, sum), row) in totals.iter_mut().zip(sums).zip(rows) {
            let scales = self.scales.iter().rev().map(|&it| block.get(it, row));
            if let Some(term) = self.product(sum.into_iter().chain(scales)) {
                *total = self.take(*total, term);
            }
        }
        Ok(totals)
    }

    fn product(&self, factors: impl Iterator<Item = Value<'c>>) -> Option<Value<'c>> {
        let factors = factors.map(|it| self.b.resize(it, self.ty, true));
        factors.reduce(|x, y| self.arithmetic([arith::MULF, arith::MULI], x, y))
    }

    fn take(&self, total: Value<'c>, term: Value<'c>) -> Value<'c> {
        match self.combiner {
            Combiner::Subtract => self.arithmetic([arith::SUBF, arith::SUBI], total, term),
            _ => self.combine(total, term),
        }
    }

    /// The multiplications and additions of a sum of products may be fused.
    fn arithmetic(
        &self,
        [float, integer]: [OpName<'c>; 2],
        x: Value<'c>,
        y: Value<'c>,
    ) -> Value<'c> {
        let (b, is_float) = (self.b, self.ty.is_float());
        let op = b
            .op(if is_float { float } else { integer })
            .operands(&[x, y]);
        match is_float && self.factors.len() == 2 {
            true => op.attribute(attr::FASTMATH, b.dialect_attr("#arith.fastmath<contract>")),
            false => op,
        }
        .value(self.ty)
    }
}
