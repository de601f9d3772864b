//! Reads weights that are stored narrower than the instruction takes them.
//!
//! They lie in the order of a packed panel. Nibbles from the same place in several rows share a
//! cell, so a vector of cells gives a vector of each row by shifts alone. An engine that looks
//! nibbles up in a table has them side by side instead.

use super::{
    Panel,
    lanes::{Lanes, Run, SingleVectors},
    plan::instruction::numbers::{S4, S8},
    plan::{Placement, Plan, Storage},
    pointer::{Matrix, Pointer, convert, fused},
    walk::fold_rows,
};
use crate::{contraction::Decoder, contraction::Side, element::mlir_type};
use matrix_dialects::{Builder, Index, Type, Value, arith};

/// The rows in one trip of the loop.
const UNROLL: i64 = 8;

/// The vectors of sums for which every vector unit has registers to spare.
const MOST_SUMS: i64 = 16;

/// Sums of this many products of bytes can't wrap.
const SHIFTED_DEPTH: i64 = 1 << 15;

/// What takes the rows of a panel. Its state is the values that a loop has to carry.
pub trait Consumer<'c> {
    fn start(&self) -> Vec<Value<'c>>;

    fn take(&self, place: Place<'c>, row: &[Value<'c>], state: Vec<Value<'c>>) -> Vec<Value<'c>>;

    /// The sums of the products so far, if it multiplies.
    fn sums(&self, state: Vec<Value<'c>>) -> Vec<Value<'c>> {
        state
    }
}

/// A row of the matrix that is walked beside the panel.
#[derive(Clone, Copy)]
pub struct Place<'c> {
    pub start: Pointer<'c>,
    /// Its number in the loop's trip, and the rows in that trip.
    pub number: i64,
    pub rows: i64,
}

/// Gives so many vectors of an element type from the nibbles at an address.
pub type LookUp<'c> = Box<dyn Fn(Pointer<'c>, i64) -> Vec<Value<'c>> + 'c>;

/// A stored panel on its way to registers.
pub struct Reader<'a, 'c> {
    b: Builder<'c>,
    plan: &'a Plan,
    side: Side,
    storage: Storage,
    panel: &'a Panel<'c>,
    lanes: Lanes,
    vectors: i64,
    deferred: Deferred,
}

/// A part of decoding that is done to a group's sums, and not to each of its weights.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Deferred {
    Nothing,
    /// Signed nibbles stay in the top of their bytes, which saves extending them.
    Shift,
    Scale,
}

/// Stores a row, or two if the second run is given.
struct Writer<'c> {
    runs: (Box<dyn Run<'c> + 'c>, Option<Box<dyn Run<'c> + 'c>>),
    row_length: Index<'c>,
}

impl<'c> Consumer<'c> for Writer<'c> {
    fn start(&self) -> Vec<Value<'c>> {
        Vec::new()
    }

    fn take(&self, to: Place<'c>, row: &[Value<'c>], above: Vec<Value<'c>>) -> Vec<Value<'c>> {
        match self.runs.1.as_ref().filter(|_| to.rows % 2 == 0) {
            Some(_) if above.is_empty() => return row.to_vec(),
            Some(run) => run.store(to.start.at(self.row_length * -1), &[&above, row].concat()),
            None => self.runs.0.store(to.start, row),
        }
        Vec::new()
    }
}

/// Writes some steps of a stored panel out as the instruction takes them.
pub fn expand<'c>(plan: &Plan, side: Side, panel: &Panel<'c>, steps: Index<'c>, to: Pointer<'c>) {
    let (b, format) = (to.b, plan.choice.formats[side]);
    let reader = Reader::new(plan, side, panel);
    let to = Matrix {
        origin: to.cast(mlir_type(b, format.packed.element)),
        strides: [plan.tile_width(b, side) * format.group, b.index(1)],
    };
    let run = |rows| {
        plan.microkernel
            .run(b, reader.lanes, rows * reader.vectors, None)
    };
    let writer = Writer {
        runs: (run(1), plan.is_scalable(side).then(|| run(2))),
        row_length: to.strides[0],
    };
    reader.read(steps, to, &writer);
}

/// The reverse, for a panel of so many steps and lanes. It runs once, so an element at a time.
pub fn compress<'c>(
    plan: &Plan,
    side: Side,
    from: Pointer<'c>,
    [steps, lanes]: [Index<'c>; 2],
    to: Matrix<'c>,
) {
    let (b, format) = (from.b, plan.choice.formats[side]);
    let storage = plan.storage[side].expect("the panel is stored narrow");
    let (from, cell) = (
        from.cast(mlir_type(b, format.packed.element)),
        to.origin.element,
    );
    let row = plan.tile_width(b, side) * format.group;
    let (down, across) = (storage.rows_per_cell, storage.per_cell());
    b.for_each(0, steps * plan.rows_per_step(side) / down, 1, |i| {
        b.for_each(0, (lanes * format.group).div_ceil(across), 1, |j| {
            let first = from.at(i * down * row + j * across);
            let element = |n: i64| {
                let wide = first.at(row * (n % down) + n / down).load();
                match wide.ty().is_float() && !cell.is_float() {
                    true => b.resize(b.cast(arith::FPTOSI, wide, b.int_type(32)), cell, true),
                    false => b.resize(wide, cell, true),
                }
            };
            let nibble =
                |n| b.with_int(arith::SHLI, b.with_int(arith::ANDI, element(n), 15), 4 * n);
            let cell = match down * across {
                1 => element(0),
                count => (1..count).fold(nibble(0), |all, n| b.add(all, nibble(n))),
            };
            to.at(i, 0).at(j).store(cell);
        });
    });
}

/// The sums of products for so many rows and vectors, if the right factor is decoded in registers.
pub fn sum_products<'c>(
    plan: &Plan,
    [left, right]: &[Panel<'c>; 2],
    steps: Index<'c>,
    [rows, vectors]: [i64; 2],
    products: &dyn Consumer<'c>,
) -> Option<Vec<Value<'c>>> {
    let storage = plan.storage[1].filter(|_| plan.placements[1] == Placement::Stored)?;
    let (b, depth) = (
        steps.builder(),
        plan.block_steps.max(plan.block_multiple()) * plan.group(),
    );
    let sum = mlir_type(b, plan.choice.instruction.accumulator);
    let packed = mlir_type(b, plan.choice.formats[1].packed.element);
    let is_scaled = |it: &Decoder| it.only_scales() && it.converted == sum && packed == sum;
    let is_shifted = storage.number == S4
        && plan.choice.formats[1].packed == S8
        && plan.choice.instruction.rhs_bits.is_none();
    let deferred = match &right.decoder {
        Some(it) if is_scaled(it) && 2 * rows * vectors <= MOST_SUMS => Deferred::Scale,
        None if is_shifted && !storage.is_looked_up && depth <= SHIFTED_DEPTH => Deferred::Shift,
        _ => Deferred::Nothing,
    };
    let reader = Reader {
        vectors,
        deferred,
        ..Reader::new(plan, Side::Rhs, right)
    };
    let mut sums = match deferred {
        Deferred::Scale => {
            let zeros = vec![b.zero(reader.lanes.of(sum)); (rows * vectors) as usize];
            reader.read_scaling_sums(steps, left.cells, zeros, products)
        }
        _ => reader.read(steps, left.cells, products),
    };
    for sum in sums.iter_mut().filter(|_| deferred == Deferred::Shift) {
        *sum = b.with_int(arith::SHRSI, *sum, 4);
    }
    Some(sums)
}

/// One group's part of the panel and of the matrix beside it.
struct Group<'c> {
    matrices: [Matrix<'c>; 2],
    cell_rows: Index<'c>,
    /// For each vector of a row, its scales.
    scales: Vec<Vec<Value<'c>>>,
}

impl<'a, 'c> Reader<'a, 'c> {
    fn new(plan: &'a Plan, side: Side, panel: &'a Panel<'c>) -> Self {
        let format = plan.choice.formats[side];
        let row = plan.tile[side] * format.group;
        let vector = 8 * plan.lanes * plan.choice.sum_bytes() / i64::from(format.cell_bits());
        let lanes = if row % vector == 0 { vector } else { row };
        Self {
            b: panel.cells.origin.b,
            plan,
            side,
            storage: plan.storage[side].expect("the panel is stored narrow"),
            panel,
            lanes: Lanes::new(lanes, plan.is_scalable(side)),
            vectors: row / lanes,
            deferred: Deferred::Nothing,
        }
    }

    fn read(&self, steps: Index<'c>, beside: Matrix<'c>, to: &dyn Consumer<'c>) -> Vec<Value<'c>> {
        let look_up = self.look_up();
        to.sums(self.fold_groups(steps, beside, to.start(), |group, state| {
            self.read_group(group, look_up.as_ref(), to, state)
        }))
    }

    fn read_scaling_sums(
        &self,
        steps: Index<'c>,
        beside: Matrix<'c>,
        zeros: Vec<Value<'c>>,
        to: &dyn Consumer<'c>,
    ) -> Vec<Value<'c>> {
        let (b, look_up) = (self.b, self.look_up());
        let formula = &self.panel.decoder.as_ref().expect("it scales").formula;
        self.fold_groups(steps, beside, zeros, |group, totals| {
            let sums = to.sums(self.read_group(group, look_up.as_ref(), to, to.start()));
            let terms = sums.into_iter().zip(group.scales.iter().cycle());
            let terms = terms.map(|(sum, scales)| formula.apply(b, sum, scales)[0]);
            terms
                .zip(totals)
                .map(|(term, total)| fused(b, b.add(total, term)))
                .collect()
        })
    }

    fn fold_groups(
        &self,
        steps: Index<'c>,
        beside: Matrix<'c>,
        initial: Vec<Value<'c>>,
        body: impl Fn(&Group<'c>, Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (b, panel, per_cell) = (self.b, self.panel, self.storage.rows_per_cell);
        let scales = panel.decoder.as_ref().map_or(&[][..], |_| &panel.scales);
        let (groups, steps) = match self.plan.group_steps.filter(|_| !scales.is_empty()) {
            Some(each) => (steps / each, b.index(each)),
            None => (b.index(1), steps),
        };
        let cell_rows = steps * self.plan.rows_per_step(self.side) / per_cell;
        let whole = [
            panel.cells.every(cell_rows),
            beside.every(cell_rows * per_cell),
        ];
        let run = SingleVectors::new(b, self.lanes, self.vectors, None);
        fold_rows(
            groups,
            1,
            &[&whole, scales].concat(),
            initial,
            |trip, values| {
                let rows = Vec::from_iter(trip.matrices[2..].iter().map(|it| run.load(it.origin)));
                let of_vector = |i| rows.iter().map(|row| row[i]).collect();
                let mut matrices = [panel.cells, beside];
                (0..2).for_each(|i| matrices[i].origin = trip.matrices[i].origin);
                let group = Group {
                    matrices,
                    cell_rows,
                    scales: (0..self.vectors as usize).map(of_vector).collect(),
                };
                body(&group, values)
            },
        )
    }

    fn read_group(
        &self,
        group: &Group<'c>,
        look_up: Option<&LookUp<'c>>,
        to: &dyn Consumer<'c>,
        state: Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (b, per_cell, [cells, beside]) = (self.b, self.storage.rows_per_cell, group.matrices);
        let run = SingleVectors::new(b, self.lanes, self.vectors, None);
        let matrices = [cells, beside.every(b.index(per_cell))];
        fold_rows(
            group.cell_rows,
            UNROLL / per_cell,
            &matrices,
            state,
            |trip, mut state| {
                let (rows, mut cells) = (trip.rows * per_cell, Vec::new());
                for number in 0..rows {
                    let (from, field) =
                        (trip.matrices[0].at(number / per_cell, 0), number % per_cell);
                    let row = match look_up {
                        Some(look_up) => look_up(from, self.vectors),
                        None => {
                            cells = if field == 0 { run.load(from) } else { cells };
                            cells.iter().map(|&it| self.extract(it, field)).collect()
                        }
                    };
                    let row = row.into_iter().zip(&group.scales);
                    let row = Vec::from_iter(row.map(|(it, scales)| self.decode(it, scales)));
                    let start = trip.matrices[1].origin.at(beside.strides[0] * number);
                    state = to.take(
                        Place {
                            start,
                            number,
                            rows,
                        },
                        &row,
                        state,
                    );
                }
                state
            },
        )
    }

    /// An integer as wide as a packed element.
    fn cell(&self) -> Type<'c> {
        (self.b).int_type(self.plan.choice.formats[self.side].cell_bits())
    }

    fn look_up(&self) -> Option<LookUp<'c>> {
        let packed = mlir_type(self.b, self.plan.choice.formats[self.side].packed.element);
        let converted = Some(
            self.panel
                .decoder
                .as_ref()
                .map_or(packed, |it| it.converted),
        );
        let element = converted.filter(|it| it.is_f32() && it.bits() == self.cell().bits());
        let (element, signed) = (element.unwrap_or(self.cell()), self.storage.number.signed);
        (self.storage.is_looked_up).then(|| self.plan.microkernel.look_up(self.b, element, signed))
    }

    /// One number from each cell. An integer is extended to the width of a packed element.
    fn extract(&self, cells: Value<'c>, field: i64) -> Value<'c> {
        let (b, stored) = (self.b, self.storage.number);
        if stored.element.is_float() {
            return cells;
        }
        let wide = b.resize(cells, self.cell(), stored.signed);
        let width = i64::from(self.plan.choice.formats[self.side].cell_bits());
        let top = || b.with_int(arith::SHLI, wide, width - 4 * (field + 1));
        match (stored.element.bits(), stored.signed, self.deferred) {
            (8.., ..) => wide,
            (_, true, Deferred::Shift) => b.with_int(arith::ANDI, top(), -16),
            (_, true, _) => b.with_int(arith::SHRSI, top(), width - 4),
            _ => b.with_int(arith::ANDI, b.with_int(arith::SHRUI, wide, 4 * field), 15),
        }
    }

    fn decode(&self, numbers: Value<'c>, scales: &[Value<'c>]) -> Value<'c> {
        let (b, stored) = (self.b, self.storage.number);
        let packed = mlir_type(b, self.plan.choice.formats[self.side].packed.element);
        // An unsigned number that was extended is positive as a signed one.
        let signed = stored.signed || numbers.ty().element().bits() > Some(stored.element.bits());
        let Some(decoder) = &self.panel.decoder else {
            return convert(b, numbers, packed, signed);
        };
        let converted = convert(b, numbers, decoder.converted, signed);
        match self.deferred {
            Deferred::Scale => converted,
            _ => convert(
                b,
                decoder.formula.apply(b, converted, scales)[0],
                packed,
                true,
            ),
        }
    }
}
