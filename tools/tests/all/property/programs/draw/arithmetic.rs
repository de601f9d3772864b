//! Products, maps and reductions.

use super::*;

impl Drawer {
    /// Something to accumulate into.
    pub(super) fn sum(&mut self, shape: Shape) -> Id {
        if self.chance(0.5) {
            return self.operand(self.family.kind, shape, false, None);
        }
        let value = self.one_of(&[0, 0, 7]);
        self.map(Function::Fill(value), &[], shape, false)
    }

    pub(super) fn product(&mut self, sum: Id) -> Id {
        let (
            Type {
                kind,
                shape: [m, n],
                ..
            },
            [k, _],
        ) = (self.types[sum], self.shape());
        let spelling = match self.one_of(&[
            Spelling::Named,
            Spelling::Named,
            Spelling::Generic,
            Spelling::OuterProducts,
        ]) {
            Spelling::OuterProducts if kind != Kind::Vector => Spelling::Named,
            spelling => spelling,
        };
        let (transposed, narrow) = ([(); 2].map(|()| self.chance(0.25)), self.chance(0.3));
        let shapes = [
            swapped_if(transposed[0], [m, k]),
            swapped_if(transposed[1], [k, n]),
        ];
        let lhs = self.factor(shapes[0], narrow, sum);
        let rhs = match (0..2).all(|i| shapes[1][i] <= shapes[0][i]) && self.chance(0.2) {
            true => self.slice(lhs, shapes[1]),
            false => self.factor(shapes[1], narrow, sum),
        };
        let is_masked =
            kind == Kind::Vector && spelling != Spelling::OuterProducts && self.chance(0.2);
        let product = Product {
            transposed,
            signed: self.chance(0.7),
            spelling,
            mask: is_masked.then(|| [m, n, k].map(|size| self.bound(size))),
        };
        self.update(Op::Product(product), &[lhs, rhs], sum)
    }

    /// Often the result of an op that a contraction can absorb.
    fn factor(&mut self, shape: Shape, narrow: bool, sum: Id) -> Id {
        let kind = self.family.kind;
        if self.chance(0.65) {
            return self.operand(kind, shape, narrow, Some(sum));
        }
        let extends = !narrow && self.chance(0.6);
        let (function, reading) = match extends {
            true => (
                Function::Extend {
                    signed: self.chance(0.6),
                },
                self.one_of(&[Reading::Same, Reading::Same, Reading::Transposed]),
            ),
            false => (Function::Copy, Reading::Transposed),
        };
        let input = self.operand(kind, reading.shape(shape), narrow || extends, None);
        self.map_apart(function, &[(input, reading)], shape, narrow, Some(sum))
    }

    pub(super) fn map_of(&mut self, input: Id) -> Id {
        let ty = self.types[input];
        let reading = if self.chance(0.2) {
            Reading::Transposed
        } else {
            Reading::Same
        };
        let (shape, mut inputs) = (reading.shape(ty.shape), vec![(input, reading)]);
        let function = match (self.rng.random_range(0..12), self.enclosing_loop()) {
            (0, _) => Function::Copy,
            _ if ty.narrow => Function::Extend {
                signed: self.chance(0.6),
            },
            (1, _) => Function::Truncate,
            (2 | 3, _) => Function::Relu,
            (4, _) if ty.kind != Kind::Vector => Function::Accumulate,
            (5, _) if ty.kind != Kind::Vector => Function::AddColumnNumber,
            (6 | 7, Some(depth)) => Function::AddCounter(depth),
            _ => {
                let reading = self.one_of(&[
                    Reading::Same,
                    Reading::Same,
                    Reading::Transposed,
                    Reading::Row,
                    Reading::Column,
                ]);
                inputs.push((
                    self.operand(ty.kind, reading.shape(shape), false, None),
                    reading,
                ));
                self.one_of(&[Function::Add, Function::Subtract, Function::Multiply])
            }
        };
        let narrow = function == Function::Truncate || function == Function::Copy && ty.narrow;
        self.map(function, &inputs, shape, narrow)
    }

    pub(super) fn map(
        &mut self,
        function: Function,
        inputs: &[(Id, Reading)],
        shape: Shape,
        narrow: bool,
    ) -> Id {
        self.map_apart(function, inputs, shape, narrow, None)
    }

    fn map_apart(
        &mut self,
        function: Function,
        inputs: &[(Id, Reading)],
        shape: Shape,
        narrow: bool,
        apart: Option<Id>,
    ) -> Id {
        let kind = self.family.kind;
        let (ids, readings): (Vec<_>, Vec<_>) = inputs.iter().copied().unzip();
        let is_arith = matches!(
            function,
            Function::Extend { .. }
                | Function::Truncate
                | Function::Add
                | Function::Subtract
                | Function::Multiply
        ) && readings.iter().all(|&it| it == Reading::Same);
        let op = Op::Map(function, readings);
        if kind == Kind::Vector || kind == Kind::Tensor && is_arith && self.chance(0.4) {
            return self.define(op, &ids, kind, shape, narrow);
        }
        // An op may overwrite an input only where it has just read it.
        let suits = |it: &Self, id: Id| {
            let ty = it.types[id];
            let spares = |&(input, reading): &(Id, Reading)| {
                !it.overlap(input, id)
                    || (input, reading) == (id, Reading::Same) && function != Function::Copy
            };
            (ty.kind, ty.shape, ty.narrow) == (kind, shape, narrow)
                && inputs.iter().all(spares)
                && apart.is_none_or(|other| !it.overlap(id, other))
        };
        let accumulates = function == Function::Accumulate;
        let old = (accumulates || self.chance(0.35))
            .then(|| self.find(suits))
            .flatten();
        let destination = old.unwrap_or_else(|| match accumulates {
            true => self.argument(shape, narrow),
            false => {
                let at_top = self.chance(0.6);
                self.empty(shape, narrow, at_top)
            }
        });
        self.update(op, &ids, destination)
    }

    pub(super) fn reduce(&mut self) {
        let (kind, mut shape) = (self.family.kind, self.shape());
        let input = self.operand(kind, shape, false, None);
        let (axis, maximum) = (self.rng.random_range(0..2), self.chance(0.4));
        shape[axis] = 1;
        let start = match self.chance(0.5) {
            true => self.operand(kind, shape, false, Some(input)),
            false => self.map_apart(Function::Fill(0), &[], shape, false, Some(input)),
        };
        let reduced = self.update(Op::Reduce { axis, maximum }, &[input], start);
        if self.chance(0.5) {
            let inputs = [
                (input, Reading::Same),
                (reduced, [Reading::Row, Reading::Column][axis]),
            ];
            self.map(Function::Subtract, &inputs, self.types[input].shape, false);
        }
    }
}
