//! Gathers the op that sets a sum up and the element-wise ops that consume it, where one kernel
//! at the place of the last of them would do the same.

use super::{
    body::Recognised,
    epilogue::{Source, Stage},
};
use crate::{
    element::element_type,
    memory::{Access, Aliasing, LoopNest, Operand, Overlap, effects},
};
use matrix_dialects::{Op, Value};

/// How many ops the search for the next op to fuse passes over. It bounds the compile time.
const REACH: usize = 64;

/// A contraction with the ops fused to it. All accesses are in the contraction's loops.
#[derive(Clone)]
pub struct Group<'c> {
    pub core: Recognised<'c>,
    pub start: Option<(Op<'c>, Operand<'c>)>,
    pub stages: Vec<Stage<'c>>,
    pub inputs: Vec<Access<'c>>,
    /// Each buffer that is written, with its last value.
    pub written: Vec<(Access<'c>, Source<'c>)>,
}

impl<'c> Group<'c> {
    pub fn alone(core: Recognised<'c>) -> Self {
        Self {
            start: None,
            stages: Vec::new(),
            inputs: Vec::new(),
            written: vec![(core.sum.clone(), Source::Sum)],
            core,
        }
    }

    pub fn fused(core: Recognised<'c>, aliasing: Aliasing) -> Self {
        let mut group = Self::alone(core);
        if let Some(larger) = group
            .with_start(aliasing)
            .filter(|it| it.is_sound(aliasing))
        {
            group = larger;
        }
        while let Some(larger) = group
            .with_next_stage(aliasing)
            .filter(|it| it.is_sound(aliasing))
        {
            group = larger;
        }
        group
    }

    /// The ops that the kernel replaces, in order.
    pub fn ops(&self) -> Vec<Op<'c>> {
        let start = self.start.iter().map(|(op, _)| *op);
        let stages = self.stages.iter().map(|stage| stage.body.parent());
        start.chain([self.core.nest.op]).chain(stages).collect()
    }

    pub fn last_op(&self) -> Op<'c> {
        (self.stages.last()).map_or(self.core.nest.op, |stage| stage.body.parent())
    }

    fn read(&self) -> Vec<&Access<'c>> {
        let factors = self.core.factors.iter().map(|(access, _)| access);
        let start = self.start.iter().filter_map(|(_, start)| start.access());
        factors.chain(start).chain(&self.inputs).collect()
    }

    /// The pairs of memrefs that must not overlap, and aren't known not to.
    pub fn hazards(&self, aliasing: Aliasing) -> Vec<[Value<'c>; 2]> {
        let written: Vec<_> = self.written.iter().map(|(access, _)| access).collect();
        let mut hazards = Vec::new();
        for (i, &write) in written.iter().enumerate() {
            // The contraction itself means nothing if its sum overlaps its factors.
            let exempt = if *write == self.core.sum { 2 } else { 0 };
            for (j, other) in self
                .read()
                .into_iter()
                .chain(written[..i].to_vec())
                .enumerate()
            {
                let same_element = other == write && j >= 2;
                let pair = [write.memref, other.memref];
                if j >= exempt
                    && !same_element
                    && aliasing.overlap(pair[0], pair[1]) == Overlap::Possible
                {
                    hazards.push(pair);
                }
            }
        }
        hazards
    }

    fn is_sound(&self, aliasing: Aliasing) -> bool {
        let hazards = self.hazards(aliasing);
        // A check at run time doubles the code, which saving a copy isn't worth.
        let computes = self.stages.iter().any(|stage| stage.body.ops().len() > 1);
        hazards.is_empty()
            || aliasing == Aliasing::CheckedAtRunTime
                && computes
                && hazards.iter().all(|[write, other]| write != other)
    }

    /// Restates another nest's accesses in our loops, given that its `theirs` is our `ours`.
    fn translator(
        &self,
        nest: &LoopNest<'c>,
        theirs: &Access<'c>,
        ours: &Access<'c>,
    ) -> Option<impl Fn(&Access<'c>) -> Access<'c> + use<'c>> {
        let (theirs, ours, loops) = (
            theirs.plain_loops()?,
            ours.plain_loops()?,
            self.core.nest.loops,
        );
        (theirs.len() == nest.loops).then_some(move |access: &Access<'c>| {
            access.renumbered(loops, |i| {
                Some(theirs[ours.iter().position(|&our| our == i)?])
            })
        })
    }

    fn with_start(&self, aliasing: Aliasing) -> Option<Self> {
        let (op, sum) = (self.core.nest.op, &self.core.sum);
        let candidates = sum.memref.uses().into_iter().map(|at| at.op);
        let setter = (candidates.filter(|user| user.is_before(op) && !user.effects().is_empty()))
            .reduce(|latest, user| if latest.is_before(user) { user } else { latest })?;
        let nest = LoopNest::of(setter).filter(|nest| nest.computation().is_empty())?;
        let output = nest
            .only_output()
            .filter(|output| output.memref == sum.memref)?;
        let translate = self.translator(&nest, output, sum)?;
        let value = nest.body.yielded()[0];
        let start = match nest.operand_of(value) {
            Some(Operand::Memory(access)) => Operand::Memory(translate(access)),
            Some(scalar) => scalar.clone(),
            None => Operand::Scalar(value),
        };
        let factors = self
            .core
            .factors
            .each_ref()
            .map(|(access, _)| access.memref);
        let disturbs = |between: Op<'c>| {
            let touches_sum = effects(between).iter().any(|effect| {
                effect.buffer.is_none_or(|buffer| {
                    !factors.contains(&buffer)
                        && aliasing.overlap(buffer, sum.memref) == Overlap::Possible
                })
            });
            touches_sum || (start.access()).is_some_and(|at| aliasing.may_write(between, at.memref))
        };
        let mut between = setter.following().take_while(|&next| next != op);
        (!between.any(disturbs)).then(|| Self {
            start: Some((setter, start)),
            ..self.clone()
        })
    }

    fn with_next_stage(&self, aliasing: Aliasing) -> Option<Self> {
        let conflicts = |op: &Op<'c>| {
            (self.written.iter()).any(|(at, _)| aliasing.touches(*op, at.memref, true))
                || self
                    .read()
                    .iter()
                    .any(|at| aliasing.may_write(*op, at.memref))
        };
        let next = self.last_op().following().take(REACH).find(conflicts)?;
        let nest = LoopNest::of(next).filter(is_pointwise)?;
        let arguments = nest.body.arguments();
        let used = |&(argument, _): &(Value, &Operand)| argument.is_used();
        let operands = || arguments.iter().copied().zip(&nest.operands);
        let translate = operands().filter(used).find_map(|(_, operand)| {
            let theirs = operand.access()?;
            let (ours, _) = self
                .written
                .iter()
                .find(|(at, _)| at.memref == theirs.memref)?;
            self.translator(&nest, theirs, ours)
        })?;

        let mut larger = self.clone();
        let sources = operands().map(|(argument, operand)| match operand {
            _ if !argument.is_used() => Source::Unused,
            Operand::Scalar(scalar) => Source::Scalar(*scalar),
            Operand::Memory(access) => larger.source_of(translate(access)),
        });
        let (arguments, body) = (sources.collect(), nest.body);
        let output = translate(nest.only_output()?);
        let result = Source::Stage(self.stages.len());
        larger.stages.push(Stage { body, arguments });
        larger.written.retain(|(access, _)| *access != output);
        larger.written.push((output, result));
        Some(larger)
    }

    fn source_of(&mut self, access: Access<'c>) -> Source<'c> {
        if let Some(&(_, source)) = self.written.iter().find(|(at, _)| *at == access) {
            return source;
        }
        let known = self.inputs.iter().position(|input| *input == access);
        Source::Input(known.unwrap_or_else(|| {
            self.inputs.push(access);
            self.inputs.len() - 1
        }))
    }
}

/// Whether each output element depends only on the operands' elements at the same point.
fn is_pointwise(nest: &LoopNest) -> bool {
    let covers = |output: &Access| {
        output
            .plain_loops()
            .is_some_and(|it| it.len() == nest.loops)
    };
    let is_number = |value: &Value| !value.ty().is_shaped() && element_type(value.ty()).is_some();
    let is_simple = |op: &Op| {
        (op.is_elementwise() || op.is("arith.constant"))
            && op.effects().is_empty()
            && op.operands().iter().chain(&op.results()).all(is_number)
    };
    nest.only_output().is_some_and(covers)
        && nest.body.arguments().iter().all(is_number)
        && nest.computation().iter().all(is_simple)
}
