//! A sum in groups, as quantised activations have it: the engine sums one group's products, and
//! each sum is scaled and added to a tile of totals that stays in the first cache.

use super::{
    Panel,
    finish::Finish,
    lanes::{Lanes, Run, SingleVectors},
    plan::Plan,
    pointer::{Matrix, Pointer, convert, fused},
    walk::{fold_rows, for_rows, hidden},
};
use crate::{contraction::Groups, element::mlir_type};
use matrix_dialects::{Builder, Index, Value};

/// LLVM keeps the totals in registers if it can see their address, and spills any more than these.
const HELD_TOTALS: i64 = 8;

/// Where one group's sums go.
#[derive(Clone)]
pub struct GroupSums<'a, 'c> {
    b: Builder<'c>,
    groups: &'a Groups<'c>,
    /// For each of the term's inputs, the side that it belongs to and its first element.
    scales: Vec<(usize, Pointer<'c>)>,
    totals: Matrix<'c>,
    lanes: Lanes,
}

/// `sides` has the side of each of the term's inputs.
pub fn multiply<'a, 'c>(
    plan: &Plan,
    (groups, sides): (&'a Groups<'c>, &[usize]),
    panels: &[Panel<'c>; 2],
    steps: Index<'c>,
    totals: Pointer<'c>,
    finish: &Finish<'a, 'c>,
) {
    let (b, lanes) = (totals.b, finish.lanes());
    let each = plan.group_steps.expect("the plan has groups");
    let totals = Matrix {
        origin: totals.cast(mlir_type(b, groups.total_type)),
        strides: [plan.tile_width(b, 1), b.index(1)],
    };
    // The scales and the totals fill whole vectors, so no edge needs a mask.
    let (rows, vectors) = match (plan.scalable, finish.held()) {
        (true, _) => (finish.extent[0], plan.tile[1] / plan.lanes),
        (false, [rows, columns]) => (b.index(rows), (columns + plan.lanes - 1) / plan.lanes),
    };
    let run = plan.engine.run(b, lanes, vectors, None);
    let zeros = vec![b.zero(lanes.of(totals.origin.element)); vectors as usize];
    for_rows(rows, 1, &[totals], |trip| {
        run.store(trip.matrices[0].origin, &zeros)
    });

    let notes = |panel: &Panel<'c>| Matrix {
        origin: panel.notes,
        strides: [b.index(plan.note_bytes()), b.index(1)],
    };
    let moving = |side: usize| {
        let (panel, rows) = (&panels[side], plan.stored_rows(side, b.index(each)));
        [&[panel.cells.every(rows), notes(panel)], &panel.scales[..]].concat()
    };
    let matrices = [moving(0), moving(1)].concat();
    let is_held = rows
        .known()
        .is_some_and(|rows| rows * vectors <= HELD_TOTALS);
    fold_rows(
        steps / each,
        1,
        &matrices,
        vec![totals.origin.address],
        |trip, address| {
            let mut totals = totals;
            if !is_held {
                totals.origin.address = hidden(b, address[0]);
            }
            let (mut moved, mut panels) = (trip.matrices.iter(), panels.clone());
            for panel in &mut panels {
                let scales = panel.scales.iter_mut().map(|it| &mut it.origin);
                let origins = [&mut panel.cells.origin, &mut panel.notes].into_iter();
                (origins.chain(scales).zip(moved.by_ref())).for_each(|(it, to)| *it = to.origin);
            }
            let mut scales = panels.each_ref().map(|it| it.scales.iter());
            let scale = |&side: &usize| Some((side, scales[side].next()?.origin));
            let sums = GroupSums {
                b,
                groups,
                scales: sides.iter().filter_map(scale).collect(),
                totals,
                lanes,
            };
            let finish = finish.of_group(sums, [rows, lanes.count(b) * vectors]);
            (plan.engine).multiply(b, plan, &panels, b.index(each), &finish);
            vec![totals.origin.address]
        },
    );
    finish.store_totals(totals, 1);
}

impl<'c> GroupSums<'_, 'c> {
    /// Loads the scales of the columns, once for all the rows that [`add`](Self::add) is given.
    pub fn column_scales(&self, vectors: i64) -> Vec<Vec<Value<'c>>> {
        let run = SingleVectors::new(self.b, self.lanes, vectors, None);
        let load = |&(side, first)| {
            if side == 1 {
                run.load(first)
            } else {
                Vec::new()
            }
        };
        self.scales.iter().map(load).collect()
    }

    /// What moves on with each row: the totals, then the scales.
    pub fn by_rows(&self) -> Vec<Matrix<'c>> {
        let scales = self.scales.iter().map(|&(side, origin)| Matrix {
            origin,
            strides: [1 - side as i64, 0].map(|it| self.b.index(it)),
        });
        [self.totals].into_iter().chain(scales).collect()
    }

    /// Adds some rows of sums, at which `by_rows` start.
    pub fn add(
        &self,
        run: &dyn Run<'c>,
        by_rows: &[Matrix<'c>],
        column_scales: &[Vec<Value<'c>>],
        rows: &[Vec<Value<'c>>],
    ) {
        let (b, sum_type) = (self.b, mlir_type(self.b, self.groups.sum_type));
        for (i, row) in (0_i64..).zip(rows) {
            let scales = by_rows[1..].iter().zip(column_scales);
            let scales = Vec::from_iter(scales.map(|(of_rows, of_columns)| match of_columns[..] {
                [] => vec![b.broadcast(of_rows.at(i, 0).load(), row[0].ty()); row.len()],
                _ => of_columns.clone(),
            }));
            let mut totals = run.load(by_rows[0].at(i, 0));
            for (j, (total, &sum)) in totals.iter_mut().zip(row).enumerate() {
                let inputs = Vec::from_iter(scales.iter().map(|it| it[j]).chain([*total]));
                let sum = convert(b, sum, sum_type, true);
                *total = fused(b, self.groups.term.apply(b, sum, &inputs)[0]);
            }
            run.store(by_rows[0].at(i, 0), &totals);
        }
    }

    pub fn add_registers(&self, rows: &[Vec<Value<'c>>]) {
        let vectors = rows[0].len() as i64;
        let run = SingleVectors::new(self.b, self.lanes, vectors, None);
        self.add(&run, &self.by_rows(), &self.column_scales(vectors), rows);
    }

    pub fn add_from(&self, sums: Matrix<'c>, rows: Index<'c>, vectors: i64) {
        let run = SingleVectors::new(self.b, self.lanes, vectors, None);
        let scales = self.column_scales(vectors);
        for_rows(rows, 1, &[vec![sums], self.by_rows()].concat(), |trip| {
            let row = run.load(trip.matrices[0].origin);
            self.add(&run, &trip.matrices[1..], &scales, &[row]);
        });
    }
}
