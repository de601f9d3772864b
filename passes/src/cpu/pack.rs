//! Copies a strip of a factor into a panel: for each step along K, a word for each row or column.

use super::{
    lanes::{Lanes, Run, SingleVectors},
    plan::Plan,
    plan::instruction::Format,
    pointer::{Matrix, Pointer, convert, reinterpret},
    walk::for_rows,
};
use crate::{contraction::Side, element::mlir_type};
use matrix_dialects::{Builder, Index, Value, arith, vector};

/// The steps that one trip of a copying loop takes, where a step is a single row.
const COPY_UNROLL: i64 = 8;

/// One strip on its way to one panel. Lanes past `width` may be left with any contents, since they
/// only reach results that are dropped. Elements past `depth` in the last step must be zero.
pub struct Packing<'a, 'c> {
    pub b: Builder<'c>,
    pub plan: &'a Plan,
    /// 0 for the left factor, 1 for the right.
    pub side: Side,
    /// Indexed by K, then by M or N.
    pub source: Matrix<'c>,
    pub depth: Index<'c>,
    pub width: Index<'c>,
    /// Indexed by step, then by lane, in cells.
    pub panel: Matrix<'c>,
}

impl<'c> Packing<'_, 'c> {
    pub fn emit(&self) {
        let (b, plan) = (self.b, self.plan);
        let [along_depth, along_width] = self.source.strides.map(|stride| stride.equals(1));
        if plan.scalable && !plan.is_scalable(self.side) {
            return b.if_else(along_depth, || self.copy_row(), || self.gather(b.index(0)));
        } else if self.words_per_vector() == 1 {
            return b.if_else(along_depth, || self.copy_words(), || self.gather_words());
        }
        let is_whole = b.known_condition(plan.has_masks) | self.width.equals(plan.tile[self.side]);
        b.if_else(
            along_width & is_whole,
            || self.interleave(),
            || {
                b.if_else(
                    along_depth,
                    || plan.microkernel.transpose(self),
                    || self.gather(b.index(0)),
                );
            },
        );
        self.complete_last_step();
    }

    /// Where the other factor's words are longer, a step of the kernel is several of this panel's.
    fn complete_last_step(&self) {
        let (b, format) = (self.b, self.format());
        let row = b
            .int_type(format.cell_bits())
            .vector(&[self.plan.tile[self.side] * format.cells_per_word()]);
        if self.plan.group() > format.group {
            let end = self.steps().round_up(self.plan.group() / format.group);
            b.for_each(self.steps(), end, 1, |step| {
                self.panel.at(step, 0).store(b.zero(row))
            });
        }
    }

    pub fn format(&self) -> Format {
        self.plan.choice.formats[self.side]
    }

    fn word_bits(&self) -> i64 {
        self.format().group * i64::from(self.format().packed.element.bits())
    }

    fn words_per_vector(&self) -> i64 {
        8 * self.plan.lanes * self.plan.choice.sum_bytes() / self.word_bits()
    }

    pub fn steps(&self) -> Index<'c> {
        self.depth.div_ceil(self.format().group)
    }

    /// Loads elements as integers that hold the packed type's bits, not yet flipped.
    pub fn load(&self, run: &dyn Run<'c>, from: Pointer<'c>) -> Vec<Value<'c>> {
        let (b, format) = (self.b, self.format());
        if format.source.element == format.packed.element {
            return run.load(from.bits());
        }
        let cell = b.int_type(format.cell_bits());
        let packed = match format.packed.element.is_float() {
            true => mlir_type(b, format.packed.element),
            false => cell,
        };
        let widen = |value| reinterpret(b, convert(b, value, packed, format.source.signed), cell);
        run.load(from).into_iter().map(widen).collect()
    }

    /// The cells for one element, or for two neighbours along K that share a byte.
    pub fn cell(&self, elements: &[Value<'c>]) -> Value<'c> {
        let (b, format) = (self.b, self.format());
        let number = |number| b.int(elements[0].ty(), number);
        match *elements {
            [low, high] => {
                let low = b.binary(arith::ANDI, low, number(0xf));
                b.binary(arith::ORI, low, b.binary(arith::SHLI, high, number(4)))
            }
            [only] if format.flipped => b.add(only, number(format.bias_bits())),
            _ => elements[0],
        }
    }

    /// The cells of one step, by their place in a word. `rows` is how many elements K has left,
    /// unless that is known to be enough.
    fn step_cells(
        &self,
        run: &dyn Run<'c>,
        source: Matrix<'c>,
        rows: Option<Index<'c>>,
    ) -> Vec<Vec<Value<'c>>> {
        let (b, format) = (self.b, self.format());
        let row = |i| {
            let Some(rows) = rows.filter(|_| i > 0) else {
                return self.load(run, source.at(i, 0));
            };
            let inside = b.index(i).less_than(rows).value();
            let vectors = self.load(run, source.at((rows - 1).min(i), 0));
            let or_zero = |it: Value<'c>| b.select(inside, it, b.zero(it.ty()));
            vectors.into_iter().map(or_zero).collect()
        };
        let rows: Vec<_> = (0..format.group).map(row).collect();
        let cells = |rows: &[Vec<Value<'c>>]| {
            let column = |i: usize| rows.iter().map(|row| row[i]).collect::<Vec<_>>();
            (0..rows[0].len()).map(|i| self.cell(&column(i))).collect()
        };
        rows.chunks(format.per_cell() as usize).map(cells).collect()
    }

    /// For a source that is contiguous along the panel's width.
    fn interleave(&self) {
        let (b, plan, format) = (self.b, self.plan, self.format());
        let (width, per_word) = (plan.tile[self.side], format.cells_per_word());
        let count = match plan.scalable {
            true => plan.lanes * per_word,
            false if per_word == 1 && width % plan.lanes == 0 => plan.lanes,
            false => width,
        };
        let lanes = Lanes::new(count, plan.scalable);
        let limit = plan.has_masks.then_some(self.width);
        let from = (plan.microkernel).run(b, lanes, (width + count - 1) / count, limit);
        let vectors = width * per_word / count;
        let to = SingleVectors::new(b, lanes, vectors, None);
        let copy = |source, step, rows| {
            let words = lanes.interleave(b, self.step_cells(&*from, source, rows));
            to.store(step, &words[..vectors as usize]);
        };
        let whole = self.depth / format.group;
        let by_steps = self.source.every(b.index(format.group));
        let unroll = (COPY_UNROLL / format.group).max(1);
        for_rows(whole, unroll, &[by_steps, self.panel], |trip| {
            let origin = trip.matrices[0].origin;
            let source = Matrix {
                origin,
                ..self.source
            };
            for i in 0..trip.rows {
                copy(
                    source.from(i * format.group, 0),
                    trip.matrices[1].at(i, 0),
                    None,
                );
            }
        });
        let rest = self.depth % format.group;
        b.when(rest.at_least(1), || {
            copy(
                self.source.from(self.depth - rest, 0),
                self.panel.at(whole, 0),
                Some(rest),
            );
        });
    }

    /// For any source, an element at a time, from some step on.
    pub fn gather(&self, first_step: Index<'c>) {
        let b = self.b;
        let scalar = SingleVectors::new(b, Lanes::Scalar, 1, None);
        b.for_each(first_step, self.steps(), 1, |step| {
            let k = step * self.format().group;
            b.for_each(0, self.width, 1, |lane| {
                let cells =
                    self.step_cells(&scalar, self.source.from(k, lane), Some(self.depth - k));
                let word = self.panel.at(step, lane);
                for (i, cell) in (0..).zip(cells) {
                    word.at(i as i64).store(cell[0]);
                }
            });
        });
    }

    /// For a lone row that is contiguous along K.
    fn copy_row(&self) {
        let (b, group) = (self.b, self.format().group);
        let (lanes, end) = (
            Lanes::Scalable(self.plan.lanes * group),
            self.depth.round_up(group),
        );
        b.for_each(0, end, lanes.count(b), |k| {
            let [from, to] =
                [self.depth, end].map(|it| SingleVectors::new(b, lanes, 1, Some(it - k)));
            let cells = self.cell(&self.load(&from, self.source.at(k, 0)));
            to.store(self.panel.origin.at(k), &[cells]);
        });
    }

    /// For a source that is contiguous along K, where a word is a whole vector.
    fn copy_words(&self) {
        let (b, group) = (self.b, self.format().group);
        let copy = |step: Index<'c>, limit| {
            let run = SingleVectors::new(b, Lanes::Fixed(group), 1, limit);
            b.for_each(0, self.width, 1, |lane| {
                let word = self.cell(&self.load(&run, self.source.at(step * group, lane)));
                self.panel.at(step, lane).store(word);
            });
        };
        let (whole, rest) = (self.depth / group, self.depth % group);
        b.for_each(0, whole, 1, |step| copy(step, None));
        b.when(rest.at_least(1), || copy(whole, Some(rest)));
    }

    /// The same for any other source, an element at a time.
    fn gather_words(&self) {
        let (b, group) = (self.b, self.format().group);
        let scalar = SingleVectors::new(b, Lanes::Scalar, 1, None);
        b.for_each(0, self.depth.round_up(group), 1, |k| {
            b.for_each(0, self.width, 1, |lane| {
                let cell =
                    self.cell(&self.load(&scalar, self.source.at(k.min(self.depth - 1), lane)));
                let cell = b.select(k.less_than(self.depth).value(), cell, b.zero(cell.ty()));
                self.panel.at(k / group, lane).at(k % group).store(cell);
            });
        });
    }

    /// For a source that is contiguous along K: transposes squares of words in fixed-size vectors.
    pub fn transpose_by_shuffles(&self) {
        let (b, format) = (self.b, self.format());
        let width = self.width.known().unwrap_or(self.plan.tile[self.side]);
        let side = self
            .words_per_vector()
            .min((width as u64).next_power_of_two() as i64)
            .max(2);
        let (words, word) = (Lanes::Fixed(side), b.int_type(self.word_bits() as u32));
        let elements = side * format.group;
        let run = SingleVectors::new(b, Lanes::Fixed(elements), 1, None);
        let load_words = |from| {
            let loaded = self.load(&run, from)[0];
            let every = |first| (first..elements).step_by(2).collect::<Vec<_>>();
            let cells = match format.per_cell() {
                1 => self.cell(&[loaded]),
                _ => self.cell(&[0, 1].map(|first| b.shuffle(loaded, loaded, &every(first)))),
            };
            vec![b.cast(vector::BITCAST, cells, words.of(word))]
        };
        let whole = (self.depth / format.group).round_down(side);
        let transpose_lanes = |first_lane: Index<'c>, kept: i64| {
            // Lanes past the edge repeat the last one.
            let line = |i| self.source.at(0, (first_lane + i).min(self.width - 1));
            let lines: Vec<_> = (0..side).map(line).collect();
            b.for_each(0, whole, side, |step| {
                let rows = lines
                    .iter()
                    .map(|it| load_words(it.at(step * format.group)));
                for (i, column) in (0..).zip(words.interleave(b, rows.collect())) {
                    let column = b.shuffle(column, column, &(0..kept).collect::<Vec<_>>());
                    self.panel.at(step + i as i64, first_lane).store(column);
                }
            });
        };
        let full = self.plan.tile[self.side] / side * side;
        b.for_each(0, self.width.min(full), side, |lane| {
            transpose_lanes(lane, side);
        });
        if width > full {
            transpose_lanes(b.index(full), width - full);
        }
        self.gather(whole);
    }
}
