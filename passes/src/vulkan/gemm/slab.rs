//! One factor's way from its buffer, through workgroup memory, into fragments.
//!
//! A slab keeps the order that the factor has in memory, except that bytes are turned to run along
//! K, the only way that GPUs load them into fragments at speed. Where its chunks are aligned and it
//! lies wholly within K, it is fetched into registers by unchecked loads. Otherwise it is gathered
//! element by element, with zeros beyond K. Indices beyond M or N are clamped, since what they give
//! reaches only sums that are never stored.

use super::{
    Job,
    axes::{Axis, is_multiple},
    matrix::{Lines, Matrix},
    tiling::{SlabShape, Staged},
};
use crate::{
    contraction::Factor,
    vulkan::kernel::{Array, Kernel, Variable},
};
use matrix_dialects::{Builder, Condition, Index, Type, Value};

pub struct Slab<'a, 'c> {
    k: Kernel<'c>,
    plan: &'a Staged,
    /// 0 for the left factor, and 1 for the right.
    which: usize,
    factor: &'a Factor<'c>,
    /// M for the left factor, and N for the right.
    side: &'a Axis<'c>,
    depth: &'a Axis<'c>,
    /// Where the tile starts along that side.
    origin: Index<'c>,
    /// Where the batch starts in the buffer.
    base: Index<'c>,
    /// Whether the slab's lines run along K.
    along_k: bool,
    /// Whether they do although the buffer's don't.
    is_turned: bool,
    shape: SlabShape,
    matrix: Matrix<'c>,
    memory: Array<'c>,
    pub is_aligned: Condition<'c>,
    depth_is_whole_slabs: Condition<'c>,
    fetches: Vec<Fetch<'c>>,
}

/// What this invocation fetches from every slab in one round: a chunk, or if the slab is turned,
/// a word from each of a chunk's lines in the buffer, which makes a chunk in each of four lines.
struct Fetch<'c> {
    /// The first of its chunks.
    chunk: Index<'c>,
    /// Whether it is within the slab.
    is_needed: Condition<'c>,
    /// Its position in the buffer, apart from K.
    start: Index<'c>,
    /// How far along K it is in the slab.
    deep: Index<'c>,
    registers: Vec<Variable<'c>>,
}

/// The bytes in a word.
const WORD: i64 = 4;

impl<'a, 'c> Slab<'a, 'c> {
    pub fn new(
        k: Kernel<'c>,
        job: &'a Job<'a, 'c>,
        plan: &'a Staged,
        which: usize,
        [batch, origin]: [Index<'c>; 2],
    ) -> Self {
        let (b, factor) = (k.b, job.factor(which));
        let matrix = Matrix::factor(b, &plan.instruction, which);
        let (view, side, depth) = (&factor.view, job.axes.side(which), &job.axes.k);
        let is_turned = !runs_along_k(job, which) && matrix.element.bits() == Some(8);
        let along_k = runs_along_k(job, which) || is_turned;
        let shape = plan.slab(which, along_k);
        let run = if is_turned { WORD } else { shape.lanes };
        let is_aligned = k.on_host(|| match runs_along_k(job, which) {
            _ if view.element() != matrix.element => b.known_condition(false),
            true => depth.has_aligned_runs(view, run),
            false => side.has_aligned_runs(view, run) & is_multiple(side.size, run),
        });
        let chunk = b.int_type(32).vector(&[shape.chunk_bytes / 4]);
        let mut slab = Self {
            k,
            plan,
            which,
            factor,
            side,
            depth,
            origin,
            base: view.offset + job.axes.batch.offset(view, batch),
            along_k,
            is_turned,
            shape,
            matrix,
            memory: k.workgroup_array(["lhs", "rhs"][which], chunk, plan.stages * shape.room()),
            is_aligned,
            depth_is_whole_slabs: b.known_condition(has_whole_slabs(job, plan)),
            fetches: Vec::new(),
        };
        if is_aligned.known() != Some(false) {
            let firsts = (0..slab.chunk_count() / slab.lines_per_fetch())
                .step_by(plan.invocations() as usize);
            slab.fetches = firsts.map(|first| slab.plan_fetch(first)).collect();
        }
        slab
    }

    fn chunk_count(&self) -> i64 {
        self.shape.lines * self.shape.chunks_per_line
    }

    fn chunk_type(&self) -> Type<'c> {
        self.k.b.int_type(32).vector(&[self.shape.chunk_bytes / 4])
    }

    /// Where a chunk starts in the slab, along the side and along K.
    fn coordinates(&self, chunk: Index<'c>) -> [Index<'c>; 2] {
        let line = chunk / self.shape.chunks_per_line;
        let within = chunk % self.shape.chunks_per_line * self.shape.lanes;
        if self.along_k {
            [line, within]
        } else {
            [within, line]
        }
    }

    /// The position, apart from K, of a run of elements that starts this far along the tile.
    fn start_of(&self, across: Index<'c>, run: i64) -> Index<'c> {
        let mut index = self.origin + across;
        if self
            .side
            .size
            .known()
            .is_none_or(|size| size % self.plan.tile(self.which) != 0)
        {
            index = index.min(self.side.size - run);
        }
        self.base + self.side.offset(&self.factor.view, index)
    }

    fn lines_per_fetch(&self) -> i64 {
        if self.is_turned { WORD } else { 1 }
    }

    fn plan_fetch(&self, first: i64) -> Fetch<'c> {
        let (b, shape, lines) = (self.k.b, self.shape, self.lines_per_fetch());
        let (number, count) = (self.k.invocation() + first, self.chunk_count() / lines);
        let is_full_round = b.known_condition(first + self.plan.invocations() <= count);
        let is_needed = is_full_round | number.less_than(count);
        let mut chunk = is_needed.select(number, 0);
        let mut registers = vec![self.chunk_type()];
        if self.is_turned {
            chunk = chunk + chunk.round_down(shape.chunks_per_line) * (lines - 1);
            registers = vec![b.int_type(32); shape.lanes as usize];
        }
        let [across, deep] = self.coordinates(chunk);
        Fetch {
            chunk,
            is_needed,
            start: self.start_of(across, if self.along_k { lines } else { shape.lanes }),
            deep,
            registers: registers
                .into_iter()
                .map(|ty| self.k.variable(ty))
                .collect(),
        }
    }

    /// Starts loading the slab that begins at this K, which must be aligned and whole.
    pub fn fetch(&self, first: Index<'c>) {
        let view = &self.factor.view;
        let (unit, lanes) = match self.is_turned {
            true => (self.k.b.int_type(32), WORD),
            false => (self.chunk_type(), self.shape.lanes),
        };
        let units = self.k.buffer_as(view.buffer, unit);
        for fetch in &self.fetches {
            for (line, register) in (0..).zip(&fetch.registers) {
                let position = fetch.start + self.depth.offset(view, first + fetch.deep + line);
                register.set(units.load(position / lanes));
            }
        }
    }

    /// Puts what was fetched into one stage of workgroup memory.
    pub fn stage_fetched(&self, stage: Index<'c>) {
        for fetch in &self.fetches {
            self.k.b.when(fetch.is_needed, || {
                let mut chunks: Vec<_> = fetch.registers.iter().map(|it| it.get()).collect();
                if self.is_turned {
                    let blocks = chunks.as_chunks().0.iter();
                    let blocks: Vec<_> = blocks
                        .map(|&words| transpose_bytes(self.k.b, words))
                        .collect();
                    let line = |i| self.chunk_of(blocks.iter().map(|block| block[i]));
                    chunks = (0..WORD as usize).map(line).collect();
                }
                for (line, words) in (0..).zip(chunks) {
                    self.store(
                        stage,
                        fetch.chunk + line * self.shape.chunks_per_line,
                        words,
                    );
                }
            });
        }
    }

    /// Puts any slab into the first stage.
    pub fn stage_checked(&self, first: Index<'c>) {
        let (b, stage) = (self.k.b, self.k.b.index(0));
        let is_within = (first + self.plan.depth()).at_most(self.depth.size);
        let unchecked = || {
            self.fetch(first);
            self.stage_fetched(stage);
        };
        b.if_else(
            self.is_aligned & (self.depth_is_whole_slabs | is_within),
            unchecked,
            || {
                let (own, invocations) = (self.k.invocation(), self.plan.invocations());
                b.for_each(own, self.chunk_count(), invocations, |chunk| {
                    self.store(stage, chunk, self.gather(first, chunk));
                });
            },
        );
    }

    fn chunk_of(&self, words: impl Iterator<Item = Value<'c>>) -> Value<'c> {
        let construct = self.k.b.op("spirv.CompositeConstruct");
        construct
            .operands(&words.collect::<Vec<_>>())
            .value(self.chunk_type())
    }

    fn store(&self, stage: Index<'c>, chunk: Index<'c>, mut words: Value<'c>) {
        let (b, shape) = (self.k.b, self.shape);
        if self.plan.instruction.flipped[self.which] {
            let bits = self.bits();
            let top_bits = (1..=32 / bits).fold(0_u32, |mask, i| mask | 1 << (i * bits - 1));
            words = b.binary(
                "arith.xori",
                words,
                b.int(words.ty(), (top_bits as i32).into()),
            );
        }
        let padding = chunk / shape.chunks_per_line;
        self.memory
            .store(stage * shape.room() + chunk + padding, words);
    }

    fn bits(&self) -> i64 {
        8 * self.shape.chunk_bytes / self.shape.lanes
    }

    fn gather(&self, first: Index<'c>, chunk: Index<'c>) -> Value<'c> {
        let (b, [across, deep]) = (self.k.b, self.coordinates(chunk));
        let (word, per_word) = (b.int_type(32), 32 / self.bits());
        let shifted = |lane: i64| {
            let element = match self.along_k {
                true => self.element(across, first + deep + lane),
                false => self.element(across + lane, first + deep),
            };
            b.binary(
                "arith.shli",
                element,
                b.int(word, lane % per_word * self.bits()),
            )
        };
        let words = (0..self.shape.lanes / per_word).filter_map(|i| {
            let lanes = (i * per_word..(i + 1) * per_word).map(shifted);
            lanes.reduce(|low, high| b.binary("arith.ori", low, high))
        });
        self.chunk_of(words)
    }

    /// The bits of one element as the multiplication takes it, in the low end of a word.
    fn element(&self, across: Index<'c>, deep: Index<'c>) -> Value<'c> {
        let (k, b, view) = (self.k, self.k.b, &self.factor.view);
        let is_within = self.depth_is_whole_slabs | deep.less_than(self.depth.size);
        let position =
            self.start_of(across, 1) + self.depth.offset(view, is_within.select(deep, 0));
        let bits = b.int_type(self.bits() as u32);
        let element = if view.element() == self.matrix.element {
            k.buffer_as(view.buffer, bits).load(position)
        } else {
            let narrow = k.read(view.buffer, position);
            b.cast(
                "arith.bitcast",
                b.resize(narrow, self.matrix.element, self.factor.number.signed),
                bits,
            )
        };
        let word = b.resize(element, b.int_type(32), false);
        b.select(is_within.value(), word, b.zero(word.ty()))
    }

    /// The fragment that starts this far along the side, at one step of a staged slab.
    pub fn fragment(&self, stage: Index<'c>, across: Index<'c>, step: i64) -> Value<'c> {
        let (b, shape) = (self.k.b, self.shape);
        let deep = b.index(step * self.plan.step_depth());
        let [line, within] = if self.along_k {
            [across, deep]
        } else {
            [deep, across]
        };
        let chunk = stage * shape.room() + line * shape.pitch() + within / shape.lanes;
        self.matrix.load(Lines {
            start: self.memory.at(chunk),
            stride: b.index(shape.pitch()),
            are_rows: self.along_k == (self.which == 0),
        })
    }

    /// For a factor whose top bits are flipped, a fragment of what that has added to each element.
    pub fn bias(&self) -> Option<Value<'c>> {
        let top_bit = || self.k.b.int(self.matrix.element, -1 << (self.bits() - 1));
        self.plan.instruction.flipped[self.which].then(|| self.matrix.filled_with(top_bit()))
    }
}

/// Whether K is known to be a whole number of slabs.
pub fn has_whole_slabs(job: &Job, plan: &Staged) -> bool {
    (job.axes.k.size.known()).is_some_and(|size| size % plan.depth() == 0)
}

/// Transposes the 4×4 bytes of four words.
fn transpose_bytes<'c>(b: Builder<'c>, [w, x, y, z]: [Value<'c>; 4]) -> [Value<'c>; 4] {
    // Swaps the first word's odd fields of this width with the second's even ones.
    let exchange = |first: Value<'c>, second, width: i64, even: i32| {
        let with = |op, word, number| b.binary(op, word, b.int(first.ty(), number));
        let merge = |low, high| {
            let (low, high) = (
                with("arith.andi", low, even.into()),
                with("arith.andi", high, (!even).into()),
            );
            b.binary("arith.ori", low, high)
        };
        [
            merge(first, with("arith.shli", second, width)),
            merge(with("arith.shrui", first, width), second),
        ]
    };
    let ([w, x], [y, z]) = (
        exchange(w, x, 8, 0x00ff_00ff),
        exchange(y, z, 8, 0x00ff_00ff),
    );
    let ([w, y], [x, z]) = (exchange(w, y, 16, 0xffff), exchange(x, z, 16, 0xffff));
    [w, x, y, z]
}

/// Whether a factor is likelier to be contiguous along K than along its side. Where the strides
/// don't tell, it is taken to be row-major.
pub fn runs_along_k<'c>(job: &Job<'_, 'c>, which: usize) -> bool {
    let stride = |axis: &Axis<'c>| axis.stride(&job.factor(which).view).known();
    match (stride(job.axes.side(which)), stride(&job.axes.k)) {
        (_, Some(1)) => true,
        (Some(1), _) => false,
        _ => which == 0,
    }
}
