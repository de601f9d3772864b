//! One factor's way from its buffer, through workgroup memory, into fragments.
//!
//! A slab keeps the order that the factor has in memory, so nothing is transposed. Where its
//! chunks are aligned and it lies wholly within K, it is fetched into registers by unchecked vector
//! loads, a step ahead. Otherwise it is gathered element by element, with zeros beyond K. Indices
//! beyond M or N are clamped, since what they give reaches only sums that are never stored.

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
use matrix_dialects::{Condition, Index, Type, Value};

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
    along_k: bool,
    shape: SlabShape,
    matrix: Matrix<'c>,
    memory: Array<'c>,
    is_aligned: Condition<'c>,
    depth_is_whole_slabs: Condition<'c>,
    fetches: Vec<Fetch<'c>>,
}

/// One of the chunks that this invocation fetches from every slab.
struct Fetch<'c> {
    chunk: Index<'c>,
    /// Its position in the buffer, apart from K.
    start: Index<'c>,
    /// How far along K it is in the slab.
    deep: Index<'c>,
    register: Variable<'c>,
}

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
        let along_k = runs_along_k(job, which);
        let shape = plan.slab(which, along_k);
        let is_aligned = k.on_host(|| match along_k {
            _ if view.element() != matrix.element => b.known_condition(false),
            true => depth.has_aligned_runs(view, shape.lanes),
            false => side.has_aligned_runs(view, shape.lanes) & is_multiple(side.size, shape.lanes),
        });
        let depth_is_whole_slabs = depth.size.known().is_some_and(|it| it % plan.depth() == 0);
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
            shape,
            matrix,
            memory: k.workgroup_array(["lhs", "rhs"][which], chunk, plan.stages * shape.room()),
            is_aligned,
            depth_is_whole_slabs: b.known_condition(depth_is_whole_slabs),
            fetches: Vec::new(),
        };
        if is_aligned.known() != Some(false) {
            let firsts = (0..slab.chunk_count()).step_by(plan.invocations() as usize);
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

    fn plan_fetch(&self, first: i64) -> Fetch<'c> {
        let chunk = self.k.invocation() + first;
        let is_last_round_short = first + self.plan.invocations() > self.chunk_count();
        let [across, deep] = self.coordinates(match is_last_round_short {
            true => chunk.min(self.chunk_count() - 1),
            false => chunk,
        });
        Fetch {
            chunk,
            start: self.start_of(across, if self.along_k { 1 } else { self.shape.lanes }),
            deep,
            register: self.k.variable(self.chunk_type()),
        }
    }

    fn is_unchecked(&self, first: Index<'c>) -> Condition<'c> {
        let is_within = (first + self.plan.depth()).at_most(self.depth.size);
        self.is_aligned & (self.depth_is_whole_slabs | is_within)
    }

    /// Starts loading the slab that begins at this K, if it needs no checks.
    pub fn fetch(&self, first: Index<'c>) {
        let view = &self.factor.view;
        self.k.b.when(self.is_unchecked(first), || {
            let chunks = self.k.buffer_as(view.buffer, self.chunk_type());
            for fetch in &self.fetches {
                let position = fetch.start + self.depth.offset(view, first + fetch.deep);
                fetch.register.set(chunks.load(position / self.shape.lanes));
            }
        });
    }

    /// Puts the slab that begins at this K into one stage of workgroup memory.
    pub fn stage(&self, first: Index<'c>, stage: Index<'c>) {
        let (b, invocations) = (self.k.b, self.plan.invocations());
        let from_registers = || {
            for (round, fetch) in (1..).zip(&self.fetches) {
                let is_full = b.known_condition(round * invocations <= self.chunk_count());
                b.when(is_full | fetch.chunk.less_than(self.chunk_count()), || {
                    self.store(stage, fetch.chunk, fetch.register.get());
                });
            }
        };
        b.if_else(self.is_unchecked(first), from_registers, || {
            b.for_each(
                self.k.invocation(),
                self.chunk_count(),
                invocations,
                |chunk| {
                    self.store(stage, chunk, self.gather(first, chunk));
                },
            );
        });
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
        let words: Vec<_> = words.collect();
        (b.op("spirv.CompositeConstruct").operands(&words)).value(self.chunk_type())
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
