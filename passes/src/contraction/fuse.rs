//! Gathers the op that sets a sum up and the element-wise ops that consume it, where one kernel
//! at the place of the last of them would do the same.

use super::{
    Role,
    decoder::is_decodable,
    epilogue::{Source, Stage},
    recognised::Recognised,
};
use crate::{
    element::element_type,
    memory::{Access, Aliasing, LoopNest, Operand, Overlap, effects, is_only_used_by},
    structured::Structured,
};
use matrix_dialects::{Op, Value, arith};
use matrix_runtime::ElementType;

/// How many ops the search for the next op to fuse passes over. It bounds the compile time.
const REACH: usize = 64;

/// On the copy that pads a later convolution's image, which that convolution's kernel does without.
pub const KEPT_APART: &str = "matrix.kept_apart";

/// A contraction with the ops fused to it. All accesses are in the contraction's loops.
#[derive(Clone)]
pub struct Group<'c> {
    pub core: Recognised<'c>,
    /// If the core's sum adds up the scaled sums of groups: the loop that numbers them, and the
    /// ops from their start to that addition.
    pub groups: Option<(usize, Box<Self>)>,
    pub start: Option<(Op<'c>, Operand<'c>)>,
    pub stages: Vec<Stage<'c>>,
    pub inputs: Vec<Access<'c>>,
    /// Each buffer that is written, with its last value.
    pub written: Vec<(Access<'c>, Source<'c>)>,
}

impl<'c> Group<'c> {
    pub fn alone(core: Recognised<'c>) -> Self {
        Self {
            groups: None,
            start: None,
            stages: Vec::new(),
            inputs: Vec::new(),
            written: vec![(core.sum.clone(), Source::Sum)],
            core,
        }
    }

    pub fn fused(core: Recognised<'c>, aliasing: Aliasing) -> Self {
        Self::alone(core).grown(aliasing)
    }

    fn grown(self, aliasing: Aliasing) -> Self {
        let mut group = self;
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

    /// The larger group in which the next op adds these results up along a batch loop.
    pub fn summed_over_batch(&self, aliasing: Aliasing) -> Option<Self> {
        let nest = LoopNest::of(self.next_user(aliasing)?).filter(is_simple)?;
        let addition = Structured::of(nest.op)?.combiner()?;
        let (inner, total) = self.with_stage(&nest, Some(Source::Total))?;
        let mut summed = (0..self.core.nest.loops)
            .filter(|&i| self.core.sum.varies_with(i) && !total.varies_with(i));
        let (index, roles) = (summed.next()?, self.core.roles());
        let has = |access: &Access, role| {
            (0..roles.len()).any(|i| roles[i] == role && access.varies_with(i))
        };
        let is_scale = |it: &Access| {
            !(has(it, Role::M) && has(it, Role::N))
                && it.memref.ty().element().bits().is_some_and(|it| it <= 32)
        };
        let (total_type, ops) = (element_type(total.memref.ty())?, inner.ops());
        let is_word = |it| matches!(it, ElementType::I32 | ElementType::F32);
        let holds = summed.next().is_none()
            && roles[index] == Role::Batch
            && matches!(addition.name(), arith::ADDF | arith::ADDI)
            && matches!(self.start, Some((_, Operand::Scalar(it))) if it.is_zero())
            && is_word(total_type)
            && is_word(self.core.sum_type)
            && (self.core.decoding.iter()).all(|(_, it)| it.decoder.only_converts())
            && total.plain_loops().is_some()
            && !total.memref.ty().layout()?.strides.contains(&Some(0))
            && inner.inputs.iter().all(is_scale)
            && (inner.stages.iter()).all(|it| it.computation.iter().all(|&op| is_decodable(op)))
            && (self.written.iter()).all(|(it, _)| is_only_used_by(it.memref, &ops))
            && (self.written.iter()).all(|(it, _)| {
                let others = inner.inputs.iter().chain([&total]);
                (others.map(|other| aliasing.overlap(it.memref, other.memref)))
                    .all(|it| it == Overlap::Never)
            });
        let core = Recognised {
            sum: total,
            sum_type: total_type,
            ..self.core.clone()
        };
        let outer = Self {
            groups: Some((index, Box::new(inner))),
            ..Self::alone(core)
        };
        (holds && outer.is_sound(aliasing)).then(|| outer.grown(aliasing))
    }

    /// The ops that the kernel replaces, in order.
    pub fn ops(&self) -> Vec<Op<'c>> {
        let start = self.start.iter().map(|(op, _)| *op);
        let stages = self.stages.iter().map(|stage| stage.op);
        let sum = (self.groups.as_ref()).map_or(vec![self.core.nest.op], |(_, it)| it.ops());
        let mut ops = Vec::from_iter(start.chain(sum).chain(stages));
        ops.sort_by(|x, y| y.is_before(*x).cmp(&x.is_before(*y)));
        ops
    }

    /// The op that writes the core's sum.
    fn summing_op(&self) -> Op<'c> {
        (self.groups.as_ref()).map_or(self.core.nest.op, |(_, it)| it.last_op())
    }

    /// What the first of the ops that multiply and add computes.
    pub fn product(&self) -> &Recognised<'c> {
        self.groups.as_ref().map_or(&self.core, |(_, it)| &it.core)
    }

    pub fn last_op(&self) -> Op<'c> {
        (self.stages.last()).map_or(self.summing_op(), |stage| stage.op)
    }

    /// What is read again after a partial sum is written.
    fn read_throughout(&self) -> Vec<&Access<'c>> {
        let factors = self.core.factors.iter().map(|(access, _)| access);
        (factors.chain(self.groups.iter().flat_map(|(_, it)| &it.inputs))).collect()
    }

    fn read(&self) -> Vec<&Access<'c>> {
        let factors = self.read_throughout().into_iter();
        let start = self.start.iter().filter_map(|(_, start)| start.access());
        factors.chain(start).chain(&self.inputs).collect()
    }

    /// The pairs of memrefs that must not overlap, and aren't known not to.
    pub fn hazards(&self, aliasing: Aliasing) -> Vec<[Value<'c>; 2]> {
        let written: Vec<_> = self.written.iter().map(|(access, _)| access).collect();
        let mut hazards = Vec::new();
        for (i, &write) in written.iter().enumerate() {
            // The contraction itself means nothing if its sum overlaps its factors.
            let exempt = if *write == self.product().sum { 2 } else { 0 };
            for (j, other) in self
                .read()
                .into_iter()
                .chain(written[..i].to_vec())
                .enumerate()
            {
                let same_element = other == write && j >= self.read_throughout().len();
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
        let computes =
            self.groups.is_some() || self.stages.iter().any(|it| !it.computation.is_empty());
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
        let (op, sum) = (self.summing_op(), &self.core.sum);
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

    /// The first op that the kernel can't be put off beyond.
    fn next_user(&self, aliasing: Aliasing) -> Option<Op<'c>> {
        let conflicts = |op: &Op<'c>| {
            (self.written.iter()).any(|(at, _)| aliasing.touches(*op, at.memref, true))
                || self
                    .read()
                    .iter()
                    .any(|at| aliasing.may_write(*op, at.memref))
        };
        self.last_op().following().take(REACH).find(conflicts)
    }

    fn with_next_stage(&self, aliasing: Aliasing) -> Option<Self> {
        let nest = LoopNest::of(self.next_user(aliasing)?)
            .filter(is_pointwise)
            .filter(|it| !it.op.has_attribute(KEPT_APART))?;
        let (mut larger, output) = self.with_stage(&nest, None)?;
        larger.written.retain(|(access, _)| *access != output);
        (larger.written).push((output, Source::Stage(self.stages.len())));
        Some(larger)
    }

    /// Gives the nest's output too. `old` stands for what that held, in place of its memory.
    fn with_stage(
        &self,
        nest: &LoopNest<'c>,
        old: Option<Source<'c>>,
    ) -> Option<(Self, Access<'c>)> {
        let arguments = nest.body.arguments();
        let used = |&(argument, _): &(Value, &Operand)| argument.is_used();
        let operands = || arguments.iter().copied().zip(&nest.operands);
        let translate = operands().filter(used).find_map(|(_, operand)| {
            let theirs = operand.access()?;
            let (ours, _) = self
                .written
                .iter()
                .find(|(at, _)| at.memref == theirs.memref)?;
            self.translator(nest, theirs, ours)
        })?;

        let mut larger = self.clone();
        let sources = operands()
            .filter(used)
            .map(|(argument, operand)| match (operand, old) {
                (_, Some(old)) if argument.position() == nest.input_count() => (argument, old),
                (Operand::Scalar(scalar), _) => (argument, Source::Scalar(*scalar)),
                (Operand::Memory(access), _) => (argument, larger.source_of(translate(access))),
            });
        let stage = Stage {
            op: nest.op,
            computation: nest.computation(),
            arguments: sources.collect(),
            result: nest.body.yielded()[0],
        };
        larger.stages.push(stage);
        Some((larger, translate(nest.only_output()?)))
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
    nest.only_output().is_some_and(covers) && is_simple(nest)
}

fn is_simple(nest: &LoopNest) -> bool {
    let is_number = |value: &Value| !value.ty().is_shaped() && element_type(value.ty()).is_some();
    let is_simple = |op: &Op| {
        (op.is_elementwise() || op.is(arith::CONSTANT))
            && op.effects().is_empty()
            && op.operands().iter().chain(&op.results()).all(is_number)
    };
    nest.body.arguments().iter().all(is_number) && nest.computation().iter().all(is_simple)
}
