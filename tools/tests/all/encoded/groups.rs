//! Draws integer products whose sums are scaled a group at a time.

use super::draw::{Draw, Size};
use crate::tensors::{Start, Tensor};
use matrix_compiler::ElementType::{self, BF16, F16, F32, I8, I32};
use rand::RngExt;

impl Draw {
    /// A scale with these subscripts, as the weights' own or as the activations'.
    fn scale(&mut self, letters: &str, size: &dyn Fn(char) -> Size, ty: ElementType) -> Tensor {
        let shape = Vec::from_iter(letters.chars().map(size));
        match letters.contains('m') || self.rng.random_bool(0.2) {
            true => self.argument(ty, &shape, [-3, 3]),
            false => self.parameter(ty, &shape, [-3, 3]),
        }
    }

    pub fn product_in_groups(&mut self) -> Tensor {
        self.group = self.pick(&[self.group, self.group, 32, 32, 128]);
        self.shape[self.along].0 = self.group * self.pick(&[1, 2, 3, 5, 18]);
        let mut weights = self.integers();
        // A group that no instruction's words divide.
        let group = if self.group == 24 { 6 } else { self.group };
        let (own, batch) = (
            self.letters.replace('k', "gk"),
            &self.letters[..self.letters.len() - 2],
        );
        weights = self.f.expand(&weights, self.along, group);
        let rows = (self.pick(&[1, 1, 2, 5, 9, 37]), self.rng.random_bool(0.3));
        let shape = weights.shape.clone();
        let size = |letter| own.find(letter).map_or(rows, |i| shape[i]);

        let given = format!("{batch}{}", self.pick(&["mgk", "mgk", "gmk", "gkm"]));
        let is_unsigned =
            [I8, weights.element].map(|it| it.bits() <= 8 && self.rng.random_bool(0.3));
        // Few activations are large, so that the totals stay exact in f32.
        let (rng, least) = (&mut self.rng, if is_unsigned[0] { 0 } else { -2 });
        let large = (4.0 / self.shape[self.along].0 as f64).min(1.0);
        let x = self
            .f
            .argument(I8, &Vec::from_iter(given.chars().map(size)), || {
                f64::from(match rng.random_bool(large) {
                    true => rng.random_range(-128..=127),
                    false => rng.random_range(least..=2),
                })
            });
        let extend = |name, ty: ElementType, side: usize| match (ty, is_unsigned[side]) {
            (I32, _) => format!("arith.bitcast {name} : i32 to i32"),
            (_, true) => format!("arith.extui {name} : {ty} to i32"),
            (_, false) => format!("arith.extsi {name} : {ty} to i32"),
        };
        let body = format!(
            "%x = {}; %w = {}; %p = arith.muli %x, %w : i32; %s = arith.addi %out, %p : i32",
            extend("%a", I8, 0),
            extend("%b", weights.element, 1)
        );
        let bits = [8, weights.element.bits() as i32];
        let read = |x: &[f64], side: usize| match is_unsigned[side] {
            true => x[side].rem_euclid(2_f64.powi(bits[side])),
            false => x[side],
        };
        let kept = format!("{batch}{}", self.pick(&["mng", "mng", "gmn", "nmg"]));
        let sums = (self.f).generic(
            &format!("{given},{own}->{kept}"),
            &[&x, &weights],
            (I32, Start::Fill(0.0)),
            &body,
            |x, _| x[2] + read(x, 0) * read(x, 1),
        );
        self.add_up_groups(&sums, &kept, batch, &size)
    }

    fn add_up_groups(
        &mut self,
        sums: &Tensor,
        kept: &str,
        batch: &str,
        size: &dyn Fn(char) -> Size,
    ) -> Tensor {
        let ty = self.pick(&[F32, F32, F32, I32]);
        let (narrow, convert, extend, f) = match ty {
            I32 => (I8, "bitcast", "extsi", 'i'),
            _ => (self.pick(&[F16, BF16]), "sitofp", "extf", 'f'),
        };
        let [of_rows, of_columns] = [["mg", "mg", "gm", "m", "g"], ["ng", "ng", "gn", "n", "g"]]
            .map(|it| format!("{}{}", self.pick(&[batch, ""]), self.pick(&it)));
        let scales = [
            self.scale(&of_rows, size, ty),
            self.scale(&of_columns, size, narrow),
        ];
        let result = format!("{batch}{}", self.pick(&["mn", "mn", "nm"]));
        let old = self.argument(ty, &Vec::from_iter(result.chars().map(size)), [-5, 5]);
        let start = (
            ty,
            self.pick(&[Start::Fill(0.0), Start::Fill(3.0), Start::From(&old)]),
        );
        let term = format!(
            "%x = arith.{convert} %a : i32 to {ty}; %d = arith.{extend} %c : {narrow} to {ty};
             %both = arith.mul{f} %b, %d : {ty}; %p = arith.mul{f} %x, %both : {ty}"
        );
        let (inputs, from) = (
            [sums, &scales[0], &scales[1]],
            format!("{kept},{of_rows},{of_columns}"),
        );
        let add = |term: &str| format!("%s = arith.add{f} %out, {term} : {ty}");
        let product = |x: &[f64]| x[0] * x[1] * x[2];
        let total = if self.rng.random_bool(0.6) {
            let (subscripts, body) = (
                format!("{from}->{result}"),
                format!("{term}; {}", add("%p")),
            );
            (self.f).generic(&subscripts, &inputs, start, &body, |x, _| x[3] + product(x))
        } else {
            let (subscripts, output) = (format!("{from}->{kept}"), (ty, Start::Empty));
            let terms = (self.f).generic(&subscripts, &inputs, output, &term, |x, _| product(x));
            (self.f).generic(
                &format!("{kept}->{result}"),
                &[&terms],
                start,
                &add("%a"),
                |x, _| x[0] + x[1],
            )
        };
        if self.rng.random_bool(0.5) {
            return total;
        }
        let (bias, body) = (
            self.argument(ty, &[size('n')], [-5, 5]),
            format!("%s = arith.add{f} %a, %b : {ty}"),
        );
        let subscripts = format!("{result},n->{result}");
        (self.f).generic(
            &subscripts,
            &[&total, &bias],
            (ty, Start::Empty),
            &body,
            |x, _| x[0] + x[1],
        )
    }
}
