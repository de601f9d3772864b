//! One factor's way from its buffer into workgroup memory.
//!
//! A slab keeps the order that the factor has in memory, unless the plan has it turned to run along
//! K. Where its chunks are aligned and it lies wholly within K, it is fetched into registers by
//! unchecked loads. Otherwise it is gathered element by element, with zeros beyond K. Indices beyond
//! M or N are clamped, since what they give reaches only sums that are never stored.

use super::{
    Job,
    decoder::Encoded,
    dimensions::{Axis, is_multiple},
    tiling::{SlabShape, Staged},
};
use crate::{
    contraction::Factor,
    element::{element_bytes, mlir_type},
    vulkan::kernel::{Array, Kernel},
};
use matrix_dialects::{Builder, Condition, Index, Type, Value, arith, attr, spirv};

pub struct Slab<'a, 'c> {
    k: Kernel<'c>,
    job: &'a Job<'a, 'c>,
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
    pub along_k: bool,
    /// Whether they do although the buffer's don't.
    is_turned: bool,
    pub shape: SlabShape,
    /// The type that the multiplication takes.
    element: Type<'c>,
    pub memory: Array<'c>,
    is_aligned: Condition<'c>,
    depth_is_whole_slabs: Condition<'c>,
}

/// What this invocation fetches from every slab in one round: a chunk, or if the slab is turned,
/// a word from each of a chunk's lines in the buffer, which makes a chunk for each of its elements.
struct Fetch<'c> {
    /// Where the first of its chunks goes in a stage.
    chunk: Index<'c>,
    /// Whether it is within the slab.
    is_needed: Condition<'c>,
    /// Its position in the buffer, apart from K.
    start: Index<'c>,
    /// How far along K it is in the slab.
    deep: Index<'c>,
}

/// An invocation's share of a slab, in registers.
pub struct Fetched<'c>(Vec<(Fetch<'c>, Vec<Loaded<'c>>)>);

/// A chunk or a word, or what it will be decoded from.
enum Loaded<'c> {
    Words(Value<'c>),
    Encoded(Encoded<'c>),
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
        let element = mlir_type(b, plan.instruction.multiply.a.element());
        let (view, side, depth) = (&factor.view, job.dims.side(which), &job.dims.k);
        let is_turned = plan.k_major && !runs_along_k(job, which);
        let along_k = runs_along_k(job, which) || is_turned;
        let shape = plan.slab(which, along_k);
        let is_aligned = k.on_host(|| is_aligned(job, plan, which));
        let chunk = b.int_type(32).vector(&[shape.chunk_bytes / 4]);
        Self {
            k,
            job,
            plan,
            which,
            factor,
            side,
            depth,
            origin,
            base: view.offset + job.dims.batch.offset(view, batch),
            along_k,
            is_turned,
            shape,
            element,
            memory: k.workgroup_array(["lhs", "rhs"][which], chunk, plan.stages * shape.room()),
            is_aligned,
            depth_is_whole_slabs: b.known_condition(
                depth
                    .size
                    .known()
                    .is_some_and(|size| size % plan.depth() == 0),
            ),
        }
    }

    fn chunk_count(&self) -> i64 {
        self.shape.lines * self.shape.chunks_per_line
    }

    fn chunk_type(&self) -> Type<'c> {
        self.k.b.int_type(32).vector(&[self.shape.chunk_bytes / 4])
    }

    /// Where a line's chunk starts in the slab, along the side and along K.
    fn coordinates(&self, line: Index<'c>, chunk: Index<'c>) -> [Index<'c>; 2] {
        let within = chunk * self.shape.lanes;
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
        if self.is_turned {
            WORD / element_bytes(self.element)
        } else {
            1
        }
    }

    /// The round that starts with the fetch of this number.
    fn round(&self, first: i64) -> Fetch<'c> {
        let (b, shape, lines) = (self.k.b, self.shape, self.lines_per_fetch());
        let (own, count) = (self.k.invocation(), self.chunk_count() / lines);
        let is_full = first + self.plan.invocations() <= count;
        let is_needed = b.known_condition(is_full) | (own + first).less_than(count);
        // Rounds of whole lines differ by constants, which cost no registers.
        let (number, further) = match is_full && first % shape.chunks_per_line == 0 {
            true => (own, first / shape.chunks_per_line),
            false => (is_needed.select(own + first, 0), 0),
        };
        let line = number / shape.chunks_per_line * lines + further * lines;
        let within = number % shape.chunks_per_line;
        let [across, deep] = self.coordinates(line, within);
        Fetch {
            chunk: number / shape.chunks_per_line * (lines * shape.pitch())
                + within
                + further * lines * shape.pitch(),
            is_needed,
            start: self.start_of(across, if self.along_k { lines } else { shape.lanes }),
            deep,
        }
    }

    /// Starts loading the slab that begins at this K, which must be aligned and whole.
    pub fn fetch(&self, first: Index<'c>) -> Fetched<'c> {
        let (b, view) = (self.k.b, &self.factor.view);
        let (unit, lanes, loads) = match self.is_turned {
            true => (b.int_type(32), self.lines_per_fetch(), self.shape.lanes),
            false => (self.chunk_type(), self.shape.lanes, 1),
        };
        let load = |fetch: &Fetch<'c>, line: i64| {
            let position = |line| fetch.start + self.depth.offset(view, first + fetch.deep + line);
            if let Some(decoder) = &self.job.decoders[self.which] {
                return Loaded::Encoded(decoder.fetch(self.k, position(line), lanes));
            }
            let unit_number =
                match line > 0 && self.depth.keeps_runs_of(loads).known() == Some(true) {
                    true => {
                        let stride =
                            (self.k).on_host(|| signed_quotient(self.depth.stride(view), lanes));
                        position(0) / lanes + stride * line
                    }
                    false => position(line) / lanes,
                };
            Loaded::Words(self.k.buffer_as(view.buffer, unit).load(unit_number))
        };
        let firsts = (0..self.chunk_count() / self.lines_per_fetch())
            .step_by(self.plan.invocations() as usize);
        let rounds = firsts.map(|first| {
            let fetch = self.round(first);
            let registers = (0..loads).map(|line| load(&fetch, line)).collect();
            (fetch, registers)
        });
        Fetched(rounds.collect())
    }

    /// Puts what was fetched into one stage of workgroup memory.
    pub fn stage(&self, stage: Index<'c>, Fetched(rounds): Fetched<'c>) {
        let (b, start) = (self.k.b, stage * self.shape.room());
        for (fetch, loaded) in rounds {
            b.when(fetch.is_needed, || {
                let mut chunks: Vec<_> = loaded.iter().map(|it| self.words_of(it)).collect();
                if self.is_turned {
                    let lines = self.lines_per_fetch() as usize;
                    let blocks: Vec<_> = chunks.chunks(lines).map(|it| transpose(b, it)).collect();
                    let line = |i| self.chunk_of(blocks.iter().map(|block| block[i]));
                    chunks = (0..lines).map(line).collect();
                }
                for (line, words) in (0..).zip(chunks) {
                    self.store(start + fetch.chunk + line * self.shape.pitch(), words);
                }
            });
        }
    }

    fn words_of(&self, loaded: &Loaded<'c>) -> Value<'c> {
        match (loaded, &self.job.decoders[self.which]) {
            (Loaded::Words(words), _) => *words,
            (Loaded::Encoded(encoded), decoder) => {
                let decoder = decoder.as_ref().expect("a decoder fetched it");
                let elements = decoder.decode(self.k, encoded).into_iter();
                self.pack(&elements.map(|it| self.low_bits(it)).collect::<Vec<_>>())
            }
        }
    }

    /// Puts any slab into the first stage.
    pub fn stage_checked(&self, first: Index<'c>) {
        let (b, stage) = (self.k.b, self.k.b.index(0));
        let is_within = (first + self.plan.depth()).at_most(self.depth.size);
        let unchecked = || self.stage(stage, self.fetch(first));
        b.if_else(
            self.is_aligned & (self.depth_is_whole_slabs | is_within),
            unchecked,
            || {
                let (own, invocations) = (self.k.invocation(), self.plan.invocations());
                b.for_each(own, self.chunk_count(), invocations, |chunk| {
                    let (line, within) = (
                        chunk / self.shape.chunks_per_line,
                        chunk % self.shape.chunks_per_line,
                    );
                    self.store(
                        chunk + line,
                        self.gather(first, self.coordinates(line, within)),
                    );
                });
            },
        );
    }

    fn chunk_of(&self, words: impl Iterator<Item = Value<'c>>) -> Value<'c> {
        let construct = self.k.b.op(spirv::COMPOSITE_CONSTRUCT);
        construct
            .operands(&words.collect::<Vec<_>>())
            .value(self.chunk_type())
    }

    fn store(&self, chunk: Index<'c>, mut words: Value<'c>) {
        let b = self.k.b;
        if self.plan.instruction.flipped[self.which] {
            let bits = self.bits();
            let top_bits = (1..=32 / bits).fold(0_u32, |mask, i| mask | 1 << (i * bits - 1));
            words = b.binary(
                arith::XORI,
                words,
                b.int(words.ty(), (top_bits as i32).into()),
            );
        }
        self.memory.store(chunk, words);
    }

    fn bits(&self) -> i64 {
        8 * self.shape.chunk_bytes / self.shape.lanes
    }

    fn gather(&self, first: Index<'c>, [across, deep]: [Index<'c>; 2]) -> Value<'c> {
        let elements = (0..self.shape.lanes).map(|lane| match self.along_k {
            true => self.element(across, first + deep + lane),
            false => self.element(across + lane, first + deep),
        });
        self.pack(&elements.collect::<Vec<_>>())
    }

    /// A word or a chunk of elements, each given in the low end of a word.
    fn pack(&self, elements: &[Value<'c>]) -> Value<'c> {
        let (b, bits) = (self.k.b, self.bits());
        let word = |elements: &[Value<'c>]| {
            let shifted = (0..)
                .zip(elements)
                .map(|(i, &it)| b.binary(arith::SHLI, it, b.int(it.ty(), i * bits)));
            shifted.reduce(|low, high| b.binary(arith::ORI, low, high))
        };
        match Vec::from_iter(elements.chunks(32 / bits as usize).filter_map(word))[..] {
            [only] => only,
            ref words => self.chunk_of(words.iter().copied()),
        }
    }

    /// The bits of an element as the multiplication takes it, in the low end of a word.
    fn low_bits(&self, element: Value<'c>) -> Value<'c> {
        let b = self.k.b;
        let wide = b.resize(element, self.element, self.factor.number.signed);
        let bits = b.cast(arith::BITCAST, wide, b.int_type(self.bits() as u32));
        b.resize(bits, b.int_type(32), false)
    }

    /// The same for the element at a place in the tile, or zero beyond K.
    fn element(&self, across: Index<'c>, deep: Index<'c>) -> Value<'c> {
        let (k, b, view) = (self.k, self.k.b, &self.factor.view);
        let is_within = self.depth_is_whole_slabs | deep.less_than(self.depth.size);
        let position =
            self.start_of(across, 1) + self.depth.offset(view, is_within.select(deep, 0));
        let word = match view.element() == self.element && self.job.decoders[self.which].is_none() {
            true => {
                let bits = k.buffer_as(view.buffer, b.int_type(self.bits() as u32));
                b.resize(bits.load(position), b.int_type(32), false)
            }
            false => self.low_bits(self.job.read(k, self.which, position)),
        };
        b.select(is_within.value(), word, b.zero(word.ty()))
    }

    /// The chunk of a stage that starts this far along the side and along K from a corner. The
    /// constants are added last, so that drivers make them the offsets of one address.
    pub fn chunk_at(
        &self,
        stage: Index<'c>,
        corner: Index<'c>,
        [across, deep]: [i64; 2],
    ) -> Index<'c> {
        let (pitch, lanes) = (self.shape.pitch(), self.shape.lanes);
        let (start, offset) = match self.along_k {
            true => (corner * pitch, across * pitch + deep / lanes),
            false => (corner / lanes, deep * pitch + across / lanes),
        };
        stage * self.shape.room() + start + offset
    }

    /// Loads a staged chunk.
    pub fn elements_of(&self, chunk: Index<'c>) -> Vec<Value<'c>> {
        let (b, words, bits) = (self.k.b, self.memory.load(chunk), self.bits());
        let element = |lane: i64| {
            let place = b.array_attr(&[b.i32_attr((lane * bits / 32) as i32)]);
            let extract = b.op(spirv::COMPOSITE_EXTRACT).operands(&[words]);
            let word = extract
                .attribute(attr::INDICES, place)
                .value(b.int_type(32));
            let low = b.binary(arith::SHRUI, word, b.int(word.ty(), lane * bits % 32));
            b.cast(
                arith::BITCAST,
                b.resize(low, b.int_type(bits as u32), false),
                self.element,
            )
        };
        (0..self.shape.lanes).map(element).collect()
    }
}

/// Whether a factor's whole slabs can be fetched without checks.
pub fn is_aligned<'c>(job: &Job<'_, 'c>, plan: &Staged, which: usize) -> Condition<'c> {
    let (b, view, side) = (
        job.parts.builder(),
        &job.factor(which).view,
        job.dims.side(which),
    );
    let element = mlir_type(b, plan.instruction.multiply.a.element());
    if view.element() != element {
        return b.known_condition(false);
    }
    let along_k = runs_along_k(job, which);
    let run = match plan.k_major && !along_k {
        true => WORD / element_bytes(element),
        false => plan.slab(which, along_k).lanes,
    };
    let has_runs = match along_k {
        true => job.dims.k.has_aligned_runs(view, run),
        false => side.has_aligned_runs(view, run) & is_multiple(side.size, run),
    };
    (job.decoders[which].iter()).fold(has_runs, |all, it| all & it.keeps_runs_of(run))
}

/// `/` for a stride, which may be negative.
fn signed_quotient(stride: Index<'_>, divisor: i64) -> Index<'_> {
    let b = stride.builder();
    match stride.known() {
        Some(stride) => b.index(stride / divisor),
        None => b.index(b.binary(arith::DIVSI, stride.value(), b.index(divisor).value())),
    }
}

/// Transposes the square of elements that one, two or four words hold.
fn transpose<'c>(b: Builder<'c>, words: &[Value<'c>]) -> Vec<Value<'c>> {
    // Swaps the first word's odd fields of this width with the second's even ones.
    let exchange = |first: Value<'c>, second, width: i64, even: i32| {
        let with = |op, word, number| b.binary(op, word, b.int(first.ty(), number));
        let merge = |low, high| {
            let (low, high) = (
                with(arith::ANDI, low, even.into()),
                with(arith::ANDI, high, (!even).into()),
            );
            b.binary(arith::ORI, low, high)
        };
        [
            merge(first, with(arith::SHLI, second, width)),
            merge(with(arith::SHRUI, first, width), second),
        ]
    };
    let bytes = |first, second| exchange(first, second, 8, 0x00ff_00ff);
    let halves = |first, second| exchange(first, second, 16, 0xffff);
    match *words {
        [w, x, y, z] => {
            let ([w, x], [y, z]) = (bytes(w, x), bytes(y, z));
            let ([w, y], [x, z]) = (halves(w, y), halves(x, z));
            vec![w, x, y, z]
        }
        [x, y] => halves(x, y).into(),
        _ => words.into(),
    }
}

/// Whether a factor is likelier to be contiguous along K than along its side. Where the strides
/// don't tell, it is taken to be row-major.
pub fn runs_along_k<'c>(job: &Job<'_, 'c>, which: usize) -> bool {
    let stride = |axis: &Axis<'c>| axis.stride(&job.factor(which).view).known();
    match (stride(job.dims.side(which)), stride(&job.dims.k)) {
        (_, Some(1)) => true,
        (Some(1), _) => false,
        _ => which == 0,
    }
}
