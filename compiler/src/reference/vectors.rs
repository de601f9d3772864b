//! Spells arithmetic on vectors as loops over their elements.

use matrix_dialects::{
    Builder, Index, Op, OpName, Subscript, Type, Value, arith, attr, math, vector,
};

use super::{
    lanes::{Stack, has_plain_vectors, with_mask},
    noise::rounds,
};

/// The kinds of reduction other than `add` and `mul`, with their ops.
const KINDS: &[(&str, OpName)] = &[
    ("and", arith::ANDI),
    ("or", arith::ORI),
    ("xor", arith::XORI),
    ("minsi", arith::MINSI),
    ("minui", arith::MINUI),
    ("maxsi", arith::MAXSI),
    ("maxui", arith::MAXUI),
    ("minnumf", arith::MINNUMF),
    ("maxnumf", arith::MAXNUMF),
    ("minimumf", arith::MINIMUMF),
    ("maximumf", arith::MAXIMUMF),
];

pub(super) fn spell_out<'c>(stack: &mut Stack<'c>, op: Op<'c>) {
    if !has_plain_vectors(op) {
        return;
    }
    let (b, outer) = (stack.b, with_mask(op).0);
    b.move_before(outer);
    let results = if op.is(vector::FMA) || op.dialect() == "math" || rounds(op) {
        lane_by_lane(stack, op)
    } else if let Some(reduction) = Reduction::of(b, op) {
        vec![reduction.emit(stack, op)]
    } else {
        return;
    };
    b.replace(outer, &results);
}

fn lane_by_lane<'c>(stack: &mut Stack<'c>, op: Op<'c>) -> Vec<Value<'c>> {
    let (b, name) = (
        stack.b,
        if op.is(vector::FMA) {
            math::FMA
        } else {
            op.name()
        },
    );
    let inputs = Vec::from_iter(op.operands().into_iter().map(|it| stack.view(it)));
    let outputs = Vec::from_iter(op.results().iter().map(|it| stack.uninitialised(it.ty())));
    let types = Vec::from_iter(op.results().iter().map(|it| it.ty().element()));
    b.for_each_point(&outputs[0].sizes(), |lane| {
        let operands = Vec::from_iter(inputs.iter().map(|it| it.get(lane)));
        let scalar = b.op(name).operands(&operands).attributes(&op.attributes());
        for (output, result) in outputs.iter().zip(scalar.results(&types).build().results()) {
            output.set(lane, result);
        }
    });
    outputs.into_iter().map(|it| stack.load(it)).collect()
}

/// Combines the products of some factors into a start value. Each has the loops that index it.
struct Reduction<'c> {
    factors: Vec<(Value<'c>, Vec<usize>)>,
    start: Option<Value<'c>>,
    kept: Vec<usize>,
}

impl<'c> Reduction<'c> {
    fn of(b: Builder<'c>, op: Op<'c>) -> Option<Self> {
        let operands = op.operands();
        let rank = operands.first()?.ty().rank();
        let (factors, kept) = match op.name() {
            vector::CONTRACT => {
                let loops = |map: matrix_dialects::Attribute| -> Option<Vec<usize>> {
                    map.map()?
                        .subscripts()?
                        .iter()
                        .map(Subscript::as_loop)
                        .collect()
                };
                let maps = op.attribute(attr::INDEXING_MAPS)?.elements()?;
                (vec![loops(maps[0])?, loops(maps[1])?], loops(maps[2])?)
            }
            vector::OUTERPRODUCT if operands[1].ty().is_vector() => {
                (vec![vec![0], vec![1]], vec![0, 1])
            }
            vector::OUTERPRODUCT => (vec![vec![0], vec![]], vec![0]),
            vector::MULTI_REDUCTION => {
                let reduced = op.attribute(attr::REDUCTION_DIMS)?.integers()?;
                let kept = (0..rank).filter(|&i| !reduced.contains(&(i as i64)));
                (vec![(0..rank).collect()], kept.collect())
            }
            // The others are exact, and have starts of their own.
            vector::REDUCTION
                if op.result().ty().is_float() && special_combiner(b, op).is_none() =>
            {
                (vec![(0..rank).collect()], vec![])
            }
            _ => return None,
        };
        Some(Self {
            start: operands.get(factors.len()).copied(),
            factors: operands.into_iter().zip(factors).collect(),
            kept,
        })
    }

    fn emit(&self, stack: &mut Stack<'c>, op: Op<'c>) -> Value<'c> {
        let (b, ty) = (stack.b, op.result().ty());
        let (multiplies, special) = (is_kind(b, op, "mul"), special_combiner(b, op));
        let combine = |old, term| match special {
            // An outer product without a start is only the product.
            _ if self.start.is_none() && self.factors.len() == 2 => term,
            Some(name) => b.binary(name, old, term),
            None if multiplies => b.mul(old, term),
            None => b.add(old, term),
        };
        let totals = stack.copy(self.start.unwrap_or_else(|| identity(b, ty, multiplies)));
        let factors = Vec::from_iter(self.factors.iter().map(|it| (stack.view(it.0), &it.1)));
        let mask = with_mask(op).1.map(|mask| stack.view(mask));
        b.for_each_point(&b.indices(&self.sizes()), |point| {
            let at = |loops: &[usize]| loops.iter().map(|&i| point[i]).collect::<Vec<Index>>();
            let is_active = mask.map_or(b.known_condition(true), |it| b.condition(it.get(point)));
            b.when(is_active, || {
                let elements = factors.iter().map(|(lanes, loops)| lanes.get(&at(loops)));
                let widened = elements.map(|it| b.resize(it, ty.element(), true));
                let term = widened
                    .reduce(|x, y| b.mul(x, y))
                    .expect("there is a factor");
                totals.set(&at(&self.kept), combine(totals.get(&at(&self.kept)), term));
            });
        });
        stack.load(totals)
    }

    fn sizes(&self) -> Vec<i64> {
        let mut sizes = std::collections::BTreeMap::new();
        for (factor, loops) in &self.factors {
            sizes.extend(loops.iter().zip(factor.ty().vector_shape()));
        }
        sizes.into_values().collect()
    }
}

fn identity<'c>(b: Builder<'c>, ty: Type<'c>, multiplies: bool) -> Value<'c> {
    match ty.element().is_float() && multiplies {
        true => b.float(ty, 1.0),
        false => b.zero(ty),
    }
}

fn is_kind<'c>(b: Builder<'c>, op: Op<'c>, kind: &str) -> bool {
    op.attribute(attr::KIND) == Some(b.dialect_attr(&format!("#vector.kind<{kind}>")))
}

fn special_combiner<'c>(b: Builder<'c>, op: Op<'c>) -> Option<OpName<'static>> {
    KINDS.iter().find(|it| is_kind(b, op, it.0)).map(|it| it.1)
}
