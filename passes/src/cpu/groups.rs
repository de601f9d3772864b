//! Scales one group's sums, and adds them to a tile of totals.

use super::{
    lanes::{Lanes, Run, SingleVectors},
    pointer::{Matrix, Pointer, convert, fused},
    walk::for_rows,
};
use crate::{contraction::Groups, contraction::Side, element::mlir_type};
use matrix_dialects::{Builder, Index, Value};

/// Where one group's sums go.
#[derive(Clone)]
pub struct GroupSums<'a, 'c> {
    pub b: Builder<'c>,
    pub groups: &'a Groups<'c>,
    /// For each of the term's inputs, the side that it belongs to and its first element.
    pub scales: Vec<(Side, Pointer<'c>)>,
    pub totals: Matrix<'c>,
    pub lanes: Lanes,
}

impl<'c> GroupSums<'_, 'c> {
    /// Loads the scales of the columns, once for all the rows that [`add`](Self::add) is given.
    pub fn column_scales(&self, vectors: i64) -> Vec<Vec<Value<'c>>> {
        let run = SingleVectors::new(self.b, self.lanes, vectors, None);
        let load = |&(side, first)| {
            if side == Side::Rhs {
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
            strides: [i64::from(side == Side::Lhs), 0].map(|it| self.b.index(it)),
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
