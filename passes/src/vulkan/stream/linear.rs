//! Splits loops until subscripts no longer divide: under `k floordiv 32`, `k` becomes `32·g + j`.

use super::graph::{Graph, Loop, Node};
use matrix_dialects::{Builder, Condition, LinearForm, Subscript, arith};

/// Why a subscript is no linear form.
enum Obstacle {
    /// It would be nearer one if this loop were split, with this many trips inside.
    Unsplit(usize, i64),
    Other,
}

/// `sizes` has each loop's size where that is static.
pub fn linear_form(subscript: &Subscript, sizes: &[Option<i64>]) -> Option<LinearForm> {
    linearise(subscript, sizes).ok()
}

fn linearise(subscript: &Subscript, sizes: &[Option<i64>]) -> Result<LinearForm, Obstacle> {
    // The constant is kept as the last number.
    fn numbers(subscript: &Subscript, sizes: &[Option<i64>]) -> Result<Vec<i64>, Obstacle> {
        let only = |at, number| (0..=sizes.len()).map(move |i| if i == at { number } else { 0 });
        let all: Option<Vec<i64>> = match subscript {
            Subscript::Loop(i) => Some(only(*i, (sizes[*i] != Some(1)).into()).collect()),
            Subscript::Constant(number) => Some(only(sizes.len(), *number).collect()),
            Subscript::Sum(terms) => {
                let pairs =
                    (numbers(&terms[0], sizes)?.into_iter()).zip(numbers(&terms[1], sizes)?);
                pairs.map(|(x, y)| x.checked_add(y)).collect()
            }
            Subscript::Multiple(it, by) => {
                (numbers(it, sizes)?.iter().map(|x| x.checked_mul(*by))).collect()
            }
            Subscript::Quotient(it, by) | Subscript::Remainder(it, by) => {
                let all = numbers(it, sizes)?;
                require_no_carry(&all, *by, sizes)?;
                let is_quotient = matches!(subscript, Subscript::Quotient(..));
                Some(
                    (all.iter()
                        .map(|x| if is_quotient { x / by } else { x % by }))
                    .collect(),
                )
            }
        };
        all.ok_or(Obstacle::Other)
    }
    let mut coefficients = numbers(subscript, sizes)?;
    let constant = coefficients.pop().expect("there is a constant");
    Ok(LinearForm {
        coefficients,
        constant,
    })
}

/// A sum can be divided term by term if the terms' remainders never add up to the divisor.
fn require_no_carry(numbers: &[i64], divisor: i64, sizes: &[Option<i64>]) -> Result<(), Obstacle> {
    let mut most = Some(numbers[sizes.len()] % divisor);
    for (i, (&coefficient, &size)) in numbers.iter().zip(sizes).enumerate() {
        if coefficient % divisor == 0 {
            continue;
        }
        let inner = divisor / coefficient;
        if divisor % coefficient == 0 && size.is_none_or(|it| it > inner && it % inner == 0) {
            return Err(Obstacle::Unsplit(i, inner));
        }
        let reach = size.and_then(|size| (size - 1).checked_mul(coefficient % divisor));
        most = most.zip(reach).and_then(|(x, y)| x.checked_add(y));
    }
    (most.is_some_and(|most| most < divisor).then_some(())).ok_or(Obstacle::Other)
}

impl<'c> Graph<'c> {
    pub fn static_sizes(&self) -> Vec<Option<i64>> {
        self.loops.iter().map(|it| it.size.known()).collect()
    }

    /// The graph with its loops split, and the condition on dynamic sizes under which it holds.
    pub fn split(&self, b: Builder<'c>) -> (Self, Condition<'c>) {
        let (mut graph, mut divides) = (self.clone(), b.known_condition(true));
        graph.find_index_arithmetic();
        loop {
            let sizes = graph.static_sizes();
            let mut terms = graph.loads().flat_map(|(_, access)| &access.terms);
            let split = terms.find_map(|(it, _)| match linearise(it, &sizes) {
                Err(Obstacle::Unsplit(i, inner)) => Some((i, inner)),
                _ => None,
            });
            drop(terms);
            let Some((i, inner)) = split else {
                graph.simplify_subscripts();
                return (graph, divides);
            };
            let whole = graph.loops[i];
            divides = divides & (whole.size % inner).equals(0);
            graph.loops[i].size = whole.size / inner;
            let size = b.index(inner);
            graph.loops.push(Loop { size, ..whole });
            let mut point: Vec<_> = (0..sizes.len()).map(Subscript::Loop).collect();
            point[i] = (Subscript::Loop(i).times(inner)).plus(Subscript::Loop(sizes.len()));
            for subscript in graph.subscripts_mut() {
                *subscript = subscript.substitute(&point).expect("nothing is negative");
            }
        }
    }

    /// Drops the loops that a subscript only seems to vary with.
    fn simplify_subscripts(&mut self) {
        let sizes = self.static_sizes();
        for subscript in self.subscripts_mut() {
            if let Some(form) = linear_form(subscript, &sizes) {
                let terms = form
                    .inputs()
                    .map(|i| Subscript::Loop(i).times(form.coefficients[i]));
                *subscript = terms.fold(Subscript::Constant(form.constant), Subscript::plus);
            }
        }
    }

    /// Makes subscripts of the bodies' quotients and remainders of indices, so that the one that
    /// picks a nibble is a constant once its loop is unrolled.
    fn find_index_arithmetic(&mut self) {
        for id in 0..self.nodes.len() {
            if let Some(subscript) = self.as_subscript(id) {
                self.nodes[id] = Node::Index(subscript);
            }
        }
    }

    /// No subscript here is larger than a loop's index, so all fit a kernel's 32 bits.
    fn as_subscript(&self, id: usize) -> Option<Subscript> {
        let (op, inputs) = (self.nodes[id].op()?, self.nodes[id].inputs());
        let (Node::Index(index), [_, by]) = (&self.nodes[*inputs.first()?], &inputs[..]) else {
            return None;
        };
        let (Node::Scalar(by) | Node::Result(by, _)) = self.nodes[*by] else {
            return None;
        };
        let by = by
            .constant()?
            .integer()
            .filter(|it| (0..1 << 30).contains(it))?;
        match op.name() {
            arith::DIVUI | arith::DIVSI | arith::FLOORDIVSI => index.clone().quotient(by),
            arith::REMUI | arith::REMSI => index.clone().remainder(by),
            arith::SHRUI | arith::SHRSI if by < 30 => index.clone().quotient(1 << by),
            arith::ANDI if (by + 1).count_ones() == 1 => index.clone().remainder(by + 1),
            _ => None,
        }
    }
}
