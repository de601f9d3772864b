//! Loops, branches and calls.

use super::*;

impl Drawer {
    /// A block of a few statements, which `end` finishes by giving what it yields.
    fn block(&mut self, arguments: Vec<Id>, end: impl FnOnce(&mut Self) -> Vec<Id>) -> Block {
        let outside = self.visible.clone();
        self.visible.extend(&arguments);
        self.open.push(Block {
            arguments,
            ..Block::default()
        });
        for _ in 0..self.rng.random_range(0..3) {
            if self.count < 22 {
                self.statement();
            }
        }
        let yielded = end(self);
        let arguments = &self.open[0].arguments;
        self.visible
            .retain(|id| outside.contains(id) || arguments.contains(id));
        Block {
            yielded,
            ..self.open.pop().expect("the block is open")
        }
    }

    /// Values for a block to start from or to stand in for.
    fn several(&mut self) -> Vec<Id> {
        let (kind, shape) = (self.family.kind, self.shape());
        let count = if kind == Kind::Memref {
            0
        } else {
            self.rng.random_range(1..=3)
        };
        let mut values: Vec<_> = (0..count).map(|_| self.sum(shape)).collect();
        if kind == Kind::Vector && self.memory == Kind::Tensor && self.chance(0.3) {
            values.push(self.any(Kind::Tensor));
        }
        values
    }

    /// The next state of a tensor or a vector.
    fn successor(&mut self, old: Id) -> Id {
        let ty = self.types[old];
        match self.rng.random_range(0..10) {
            0..6 if ty.kind == self.family.kind => self.product(old),
            6 if ty.kind == self.family.kind => {
                let other = self.operand(ty.kind, ty.shape, false, None);
                self.map(
                    Function::Add,
                    &[(old, Reading::Same), (other, Reading::Same)],
                    ty.shape,
                    false,
                )
            }
            _ => self.find(|it, id| it.types[id] == ty).unwrap_or(old),
        }
    }

    fn bounds(&mut self) -> Loop {
        let (bits, unsigned) = (
            self.one_of(&[None, None, Some(8), Some(16), Some(32), Some(64)]),
            self.chance(0.3),
        );
        let step = self.one_of(&[1, 1, 2, 3]);
        // A device's host unrolls a loop that hands on new arrays.
        let is_static = self.family.for_device && self.memory == Kind::Tensor || self.chance(0.7);
        let length = match is_static {
            true => Index::Constant(self.one_of(&[0, 1, 2, 3, 4, 4, 5, 6])),
            false => Index::Scalar(self.rng.random_range(0..2)),
        };
        let start = match (bits, unsigned) {
            _ if self.chance(0.4) => 0,
            (Some(bits @ ..64), true) => (1 << (bits - 1)) + self.one_of(&[-2, 5]),
            // A device's host refuses a call in which an index overflows.
            (None, true) if self.family.for_device => self.one_of(&[3, -9]),
            (_, true) => self.one_of(&[3, i64::MAX - 1]),
            (_, false) => self.one_of(&[-3, 2]),
        };
        Loop {
            bits,
            unsigned,
            start,
            step,
            length,
        }
    }

    pub(super) fn repeat(&mut self) {
        let (bounds, mut starts) = (self.bounds(), self.several());
        let swaps_buffers = starts.is_empty() && !self.family.for_device && self.chance(0.25);
        if swaps_buffers {
            starts = self.two_buffers().to_vec();
        }
        let [arguments, results] = [(); 2].map(|()| self.values_like(&starts));
        self.loops.push(Some(bounds));
        let body = self.block(arguments.clone(), |it| {
            if it.family.kind != Kind::Memref {
                let mut next = Vec::from_iter(arguments.iter().map(|&old| it.successor(old)));
                if next.len() > 1 && it.types[next[0]] == it.types[next[1]] && it.chance(0.2) {
                    next[1] = next[0];
                }
                return next;
            }
            it.work_on_buffers(true);
            arguments.iter().copied().rev().collect()
        });
        self.loops.pop();
        self.push(Op::For(bounds), &starts, &results, vec![body]);
    }

    fn two_buffers(&mut self) -> [Id; 2] {
        let shape = self.shape();
        let first = self.argument(shape, false);
        let second = self.find(|it, id| it.types[id] == it.types[first]);
        [first, second.unwrap_or(first)]
    }

    /// New values of these types, each of which may be any of these.
    fn values_like(&mut self, others: &[Id]) -> Vec<Id> {
        let buffers: BTreeSet<_> = others
            .iter()
            .flat_map(|&id| self.buffers[id].clone())
            .collect();
        let values: Vec<_> = others.iter().map(|&id| self.value_like(id)).collect();
        values
            .iter()
            .for_each(|&id| self.buffers[id] = buffers.clone());
        values
    }

    /// A product whose result outlives the block. In a loop, it may pass through a running total.
    fn work_on_buffers(&mut self, is_loop: bool) {
        let shape = self.shape();
        let sum = self.sum(shape);
        let mut last = self.product(sum);
        if is_loop && self.chance(0.4) {
            let total = self.empty(shape, false, true);
            let op = Op::Map(Function::Restart(self.loops.len() - 1), vec![Reading::Same]);
            last = self.update(op, &[last], total);
        }
        let function = self.one_of(&[Function::Relu, Function::Accumulate]);
        let place = self.argument(shape, false);
        self.update(Op::Map(function, vec![Reading::Same]), &[last], place);
    }

    /// A block that yields the successors of some values.
    fn block_after(&mut self, values: &[Id]) -> Block {
        self.block(Vec::new(), |it| {
            if it.family.kind == Kind::Memref && it.chance(0.5) {
                it.work_on_buffers(false);
            }
            values.iter().map(|&old| it.successor(old)).collect()
        })
    }

    pub(super) fn branch(&mut self) {
        let mut values = self.several();
        values.truncate(2);
        let mut blocks = vec![self.block_after(&values), self.block_after(&values)];
        if values.is_empty() && !self.family.for_device && self.chance(0.5) {
            let buffers = self.two_buffers();
            (0..2).for_each(|i| blocks[i].yielded.push(buffers[i]));
            values = buffers.to_vec();
        }
        let results = &self.values_like(&values)[..blocks[0].yielded.len()];
        let index = match self.enclosing_loop() {
            Some(depth) if self.chance(0.5) => Index::Progress(depth),
            _ => Index::Scalar(self.rng.random_range(0..2)),
        };
        self.push(Op::If(index), &[], results, blocks);
    }

    pub(super) fn call(&mut self) {
        let (values, hidden) = (self.several(), vec![None; self.loops.len()]);
        let loops = std::mem::replace(&mut self.loops, hidden);
        let body = self.block_after(&values);
        self.loops = loops;
        let results = self.values_like(&values);
        self.push(Op::Call, &[], &results, vec![body]);
    }
}
