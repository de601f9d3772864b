//! Draws valid programs, with a bias towards values that are used again, whole or through a view.

mod arithmetic;
mod control;
mod views;

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::program::*;

#[derive(Clone, Copy, Debug)]
pub struct Family {
    /// What arithmetic is done on.
    pub kind: Kind,
    /// Whether to keep to what the docs promise on Vulkan.
    pub for_device: bool,
    /// Whether the machine has scalable tiles.
    pub has_tiles: bool,
}

/// A program of 5 to 30 ops.
pub fn program(family: Family, seed: u64) -> Program {
    let mut drawer = Drawer::new(family, seed);
    let length = drawer.rng.random_range(5..=22);
    while drawer.count < length {
        drawer.statement();
    }
    drawer.finish()
}

struct Drawer {
    rng: StdRng,
    family: Family,
    /// What the arguments are.
    memory: Kind,
    dynamic: bool,
    /// The few sizes of this program, so that shapes often agree.
    sizes: Vec<usize>,
    types: Vec<Type>,
    /// The buffers that each memref may show.
    buffers: Vec<BTreeSet<Id>>,
    /// The blocks being drawn, the function's first.
    open: Vec<Block>,
    /// The values that can be read here, with the last written at the end.
    visible: Vec<Id>,
    /// The values that no op has read since they were written.
    unread: BTreeSet<Id>,
    empties: Vec<Id>,
    /// The enclosing loops. Those outside a called function are `None`.
    loops: Vec<Option<Loop>>,
    count: usize,
}

impl Drawer {
    fn new(family: Family, seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let (memory, sizes): (_, &[usize]) = match family.kind {
            Kind::Vector if rng.random() => (Kind::Tensor, &[1, 2, 2, 3, 4, 4]),
            Kind::Vector => (Kind::Memref, &[1, 2, 2, 3, 4, 4, 8]),
            kind => (kind, &[1, 2, 3, 4, 5, 8, 8, 16, 19]),
        };
        let count = rng.random_range(1..=3);
        Self {
            sizes: (0..count)
                .map(|_| *sizes.choose(&mut rng).unwrap())
                .collect(),
            dynamic: rng.random_bool(0.2),
            rng,
            family,
            memory,
            types: Vec::new(),
            buffers: Vec::new(),
            open: vec![Block::default()],
            visible: Vec::new(),
            unread: BTreeSet::new(),
            empties: Vec::new(),
            loops: Vec::new(),
            count: 0,
        }
    }

    fn finish(mut self) -> Program {
        for id in self.visible.clone() {
            let is_argument = self.open[0].arguments.contains(&id);
            if !is_argument && self.unread.contains(&id) || self.chance(0.08) {
                self.output(id);
            }
        }
        if let Some(&again) = self.open[0].yielded.first()
            && self.chance(0.15)
        {
            self.output(again);
        }
        Program {
            types: self.types,
            dynamic: self.dynamic,
            body: self.open.remove(0),
        }
    }

    /// Lets the caller see a value.
    fn output(&mut self, mut id: Id) {
        let ty = self.types[id];
        if ty.kind != Kind::Tensor {
            let place = self.argument(ty.shape, ty.narrow);
            let op = match ty.kind {
                Kind::Vector => Op::Write(views::WHOLE),
                _ => Op::Map(Function::Copy, vec![Reading::Same]),
            };
            id = self.update(op, &[id], place);
        }
        if self.memory == Kind::Tensor {
            self.open[0].yielded.push(id);
        }
    }

    fn statement(&mut self) {
        let (kind, can_nest) = (self.family.kind, self.open.len() < 3);
        match self.rng.random_range(0..20) {
            0..4 => {
                let shape = self.shape();
                let sum = self.sum(shape);
                let mut last = self.product(sum);
                while self.chance(0.4) {
                    last = self.map_of(last);
                }
            }
            4..8 => {
                let input = self.any(kind);
                self.map_of(input);
            }
            8 if kind != Kind::Vector || !self.family.for_device => self.reduce(),
            9 | 19 if self.family.has_tiles && self.memory == Kind::Memref => self.copy_by_tile(),
            9..14 if kind == Kind::Vector && self.chance(0.8) => self.transfer(),
            9..14 => self.rearrange(),
            14..17 if can_nest => self.repeat(),
            17 if can_nest => self.branch(),
            18 if can_nest => self.call(),
            _ => {}
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there is a choice")
    }

    fn shape(&mut self) -> Shape {
        [(); 2].map(|()| *self.sizes.choose(&mut self.rng).unwrap())
    }

    fn value(&mut self, kind: Kind, shape: Shape, narrow: bool) -> Id {
        self.buffers.push(BTreeSet::from([self.types.len()]));
        self.types.push(Type {
            kind,
            shape,
            narrow,
            strides: None,
        });
        self.types.len() - 1
    }

    /// A new value of the same type, which may show the same buffers.
    fn value_like(&mut self, other: Id) -> Id {
        self.types.push(self.types[other]);
        self.buffers.push(self.buffers[other].clone());
        self.types.len() - 1
    }

    fn argument(&mut self, shape: Shape, narrow: bool) -> Id {
        let id = self.value(self.memory, shape, narrow);
        self.open[0].arguments.push(id);
        self.visible.insert(0, id);
        id
    }

    fn overlap(&self, first: Id, second: Id) -> bool {
        self.types[first].kind == Kind::Memref
            && !self.buffers[first].is_disjoint(&self.buffers[second])
    }

    fn push(&mut self, op: Op, operands: &[Id], results: &[Id], blocks: Vec<Block>) {
        self.unread.retain(|id| !operands.contains(id));
        results.iter().for_each(|&id| self.written(id));
        self.count += 1;
        let (operands, results) = (operands.to_vec(), results.to_vec());
        let block = self.open.last_mut().expect("the function is open");
        block.statements.push(Statement {
            op,
            operands,
            results,
            blocks,
        });
    }

    fn written(&mut self, id: Id) {
        self.visible.retain(|&other| other != id);
        self.visible.push(id);
        self.unread.insert(id);
    }

    fn define(&mut self, op: Op, operands: &[Id], kind: Kind, shape: Shape, narrow: bool) -> Id {
        let result = self.value(kind, shape, narrow);
        self.push(op, operands, &[result], Vec::new());
        result
    }

    /// Adds an op with a destination, and gives what holds its result.
    fn update(&mut self, op: Op, inputs: &[Id], destination: Id) -> Id {
        let (ty, operands) = (self.types[destination], [inputs, &[destination]].concat());
        if ty.kind != Kind::Memref {
            return self.define(op, &operands, ty.kind, ty.shape, ty.narrow);
        }
        self.push(op, &operands, &[], Vec::new());
        self.written(destination);
        destination
    }

    /// A visible value that suits, most often the newest.
    fn find(&mut self, suits: impl Fn(&Self, Id) -> bool) -> Option<Id> {
        let found: Vec<_> = self
            .visible
            .iter()
            .copied()
            .filter(|&id| suits(self, id))
            .collect();
        match self.chance(0.5) {
            true => found.last().copied(),
            false => found.choose(&mut self.rng).copied(),
        }
    }

    fn any(&mut self, kind: Kind) -> Id {
        let found = self.find(|it, id| it.types[id].kind == kind);
        found.unwrap_or_else(|| {
            let (shape, narrow) = (self.shape(), self.chance(0.3));
            self.operand(kind, shape, narrow, None)
        })
    }

    /// A value of this type that shares no memory with `apart`: an old one, a view, or a new one.
    fn operand(&mut self, kind: Kind, shape: Shape, narrow: bool, apart: Option<Id>) -> Id {
        let suits = |it: &Self, id: Id| {
            let ty = it.types[id];
            (ty.kind, ty.narrow) == (kind, narrow)
                && apart.is_none_or(|other| !it.overlap(id, other))
        };
        let holds = |it: &Self, id: Id| (0..2).all(|i| it.types[id].shape[i] >= shape[i]);
        if self.chance(0.55)
            && let Some(id) = self.find(|it, id| suits(it, id) && it.types[id].shape == shape)
        {
            return id;
        }
        if self.chance(if kind == Kind::Vector { 0.15 } else { 0.5 })
            && let Some(id) = self.find(|it, id| suits(it, id) && holds(it, id))
        {
            return self.slice(id, shape);
        }
        if kind != Kind::Memref && shape[0] * shape[1] <= 64 && self.chance(0.15) {
            let mut elements = vec![self.one_of(&[0, 0, 1, -3]); shape[0] * shape[1]];
            if self.chance(0.5) {
                elements.fill_with(|| self.rng.random_range(-9..=9));
            }
            return self.define(Op::Constant(elements), &[], kind, shape, narrow);
        }
        match kind {
            Kind::Vector => self.read(shape, narrow),
            _ if self.chance(0.2) => {
                let larger = shape.map(|size| size + self.rng.random_range(0..8));
                let whole = self.argument(larger, narrow);
                self.slice(whole, shape)
            }
            _ => self.argument(shape, narrow),
        }
    }

    /// A tensor or a memref with no contents yet. Tensors are often shared.
    fn empty(&mut self, shape: Shape, narrow: bool, at_top: bool) -> Id {
        let fits = |&id: &Id| (self.types[id].shape, self.types[id].narrow) == (shape, narrow);
        if let Some(shared) = self.empties.iter().copied().find(fits)
            && self.chance(0.7)
        {
            return shared;
        }
        let id = self.value(self.memory, shape, narrow);
        let depth = if at_top { 0 } else { self.open.len() - 1 };
        self.open[depth].statements.push(Statement {
            op: Op::Empty,
            operands: Vec::new(),
            results: vec![id],
            blocks: Vec::new(),
        });
        self.empties
            .extend((at_top && self.memory == Kind::Tensor).then_some(id));
        id
    }

    /// The depth of a loop whose induction variable is in reach.
    fn enclosing_loop(&mut self) -> Option<usize> {
        let depths: Vec<_> = (0..self.loops.len())
            .filter(|&i| self.loops[i].is_some())
            .collect();
        depths.choose(&mut self.rng).copied()
    }

    fn largest(&self, index: Index) -> usize {
        match index {
            Index::Constant(number) | Index::Remaining(number, _) => number,
            Index::Scalar(_) => LARGEST_SCALAR,
            Index::Progress(depth) => {
                let bounds = self.loops[depth].expect("the loop is in reach");
                let last = self.largest(bounds.length).saturating_sub(1);
                last - last % bounds.step as usize
            }
        }
    }

    /// An index from zero to `most`.
    fn index(&mut self, most: usize) -> Index {
        let index = match self.enclosing_loop() {
            Some(depth) if self.chance(0.6) => Index::Progress(depth),
            _ if self.chance(0.25) => Index::Scalar(self.rng.random_range(0..2)),
            _ if self.chance(0.5) => Index::Constant(0),
            _ => Index::Constant(self.rng.random_range(0..=most)),
        };
        if self.largest(index) <= most {
            index
        } else {
            Index::Constant(0)
        }
    }

    /// The bound of a mask along a dimension of this size.
    fn bound(&mut self, size: usize) -> Index {
        match self.enclosing_loop() {
            Some(depth) if self.chance(0.3) => Index::Remaining(size + 1, depth),
            _ if self.chance(0.4) => Index::Scalar(self.rng.random_range(0..2)),
            _ if self.chance(0.6) => Index::Constant(size),
            _ => Index::Constant(self.rng.random_range(0..=size)),
        }
    }
}
