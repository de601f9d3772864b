//! What a program computes, in wrapping integers.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use super::program::*;

/// A window on elements. Those that nothing has written are `None`.
#[derive(Clone)]
struct Matrix {
    elements: Rc<RefCell<Vec<Option<i32>>>>,
    offset: usize,
    strides: Shape,
    shape: Shape,
}

impl Matrix {
    fn new(shape: Shape, elements: impl IntoIterator<Item = Option<i32>>) -> Self {
        Self {
            elements: Rc::new(RefCell::new(elements.into_iter().collect())),
            offset: 0,
            strides: [shape[1], 1],
            shape,
        }
    }

    fn from_fn(shape: Shape, element: impl Fn(Shape) -> Option<i32>) -> Self {
        Self::new(shape, positions(shape).map(element))
    }

    fn has(&self, at: Shape) -> bool {
        at[0] < self.shape[0] && at[1] < self.shape[1]
    }

    fn address(&self, at: Shape) -> usize {
        assert!(self.has(at), "a drawn access stays in bounds");
        self.offset + at[0] * self.strides[0] + at[1] * self.strides[1]
    }

    fn get(&self, at: Shape) -> Option<i32> {
        self.elements.borrow()[self.address(at)]
    }

    fn set(&self, at: Shape, element: Option<i32>) {
        self.elements.borrow_mut()[self.address(at)] = element;
    }

    fn read(&self, transposed: bool) -> Option<Vec<i32>> {
        positions(swapped_if(transposed, self.shape))
            .map(|at| self.get(swapped_if(transposed, at)))
            .collect()
    }
}

/// The arguments after a call and then the results, or `None` if one depends on unwritten memory.
pub fn run(program: &Program, scalars: Shape, arguments: &[Vec<i32>]) -> Option<Vec<Vec<i32>>> {
    let ids = &program.body.arguments;
    let matrix = |(&id, elements): (&Id, &Vec<i32>)| {
        Matrix::new(program.types[id].shape, elements.iter().copied().map(Some))
    };
    let arguments: Vec<_> = ids.iter().zip(arguments).map(matrix).collect();
    let mut oracle = Oracle {
        types: &program.types,
        scalars,
        values: HashMap::new(),
        loops: Vec::new(),
    };
    let results = oracle.block(&program.body, arguments.clone())?;
    (arguments.iter().chain(&results).map(|it| it.read(false))).collect()
}

struct Oracle<'a> {
    types: &'a [Type],
    scalars: Shape,
    values: HashMap<Id, Matrix>,
    /// The start and the progress of each enclosing loop.
    loops: Vec<(i64, i64)>,
}

impl Oracle<'_> {
    fn index(&self, index: Index) -> i64 {
        match index {
            Index::Constant(number) => number as i64,
            Index::Scalar(i) => self.scalars[i] as i64,
            Index::Progress(depth) => self.loops[depth].1,
            Index::Remaining(total, depth) => total as i64 - self.loops[depth].1,
        }
    }

    fn shifted(&self, offsets: [Index; 2], at: Shape) -> Shape {
        [0, 1].map(|i| self.index(offsets[i]) as usize + at[i])
    }

    fn all(&self, ids: &[Id]) -> Vec<Matrix> {
        ids.iter().map(|id| self.values[id].clone()).collect()
    }

    fn block(&mut self, block: &Block, arguments: Vec<Matrix>) -> Option<Vec<Matrix>> {
        (self.values).extend(block.arguments.iter().copied().zip(arguments));
        for statement in &block.statements {
            let results = self.statement(statement)?;
            (self.values).extend(statement.results.iter().copied().zip(results));
        }
        Some(self.all(&block.yielded))
    }

    fn statement(&mut self, statement: &Statement) -> Option<Vec<Matrix>> {
        let (mut operands, blocks) = (self.all(&statement.operands), &statement.blocks);
        match statement.op {
            Op::If(index) => self.block(&blocks[usize::from(self.index(index) >= 2)], Vec::new()),
            Op::Call => self.block(&blocks[0], Vec::new()),
            Op::For(bounds) => {
                for progress in (0..self.index(bounds.length)).step_by(bounds.step as usize) {
                    self.loops.push((bounds.start, progress));
                    operands = self.block(&blocks[0], operands)?;
                    self.loops.pop();
                }
                Some(operands)
            }
            _ => Some(vec![self.compute(statement, &operands)?]),
        }
    }

    fn compute(&self, statement: &Statement, operands: &[Matrix]) -> Option<Matrix> {
        let target = statement.results.first().or(statement.operands.last());
        let shape = self.types[*target.expect("an op gives or writes something")].shape;
        let destination = || {
            let last = &operands[operands.len() - 1];
            match statement.results.is_empty() {
                true => last.clone(),
                false => Matrix::from_fn(shape, |at| last.get(at)),
            }
        };
        let overwrite = |new: Matrix| {
            if statement.results.is_empty() {
                let memory = destination();
                positions(shape).for_each(|at| memory.set(at, new.get(at)));
            }
            new
        };
        Some(match &statement.op {
            Op::Constant(elements) => Matrix::new(shape, elements.iter().copied().map(Some)),
            Op::Empty => Matrix::from_fn(shape, |_| None),
            Op::Map(function, readings) => overwrite(Matrix::from_fn(shape, |at| {
                let input = |i: usize| operands[i].get(readings[i].position(at));
                self.apply(*function, at, input, || operands.last()?.get(at))
            })),
            Op::Product(product) => {
                let narrow = self.types[statement.operands[0]].narrow;
                overwrite(self.multiply(product, narrow, operands)?)
            }
            &Op::Reduce { axis, maximum } => overwrite(Matrix::from_fn(shape, |at| {
                (0..operands[0].shape[axis]).try_fold(operands[1].get(at)?, |all, i| {
                    let x = operands[0].get(swapped_if(axis == 1, [i, at[1 - axis]]))?;
                    Some(if maximum {
                        all.max(x)
                    } else {
                        all.wrapping_add(x)
                    })
                })
            })),
            Op::Slice { offsets, steps } => Matrix {
                offset: operands[0].address(self.shifted(*offsets, [0, 0])),
                strides: [0, 1].map(|i| operands[0].strides[i] * steps[i]),
                shape,
                ..operands[0].clone()
            },
            Op::Insert { offsets } => {
                let whole = destination();
                for at in positions(operands[0].shape) {
                    whole.set(self.shifted(*offsets, at), operands[0].get(at));
                }
                whole
            }
            Op::Reshape if self.types[statement.operands[0]].kind == Kind::Memref => Matrix {
                strides: [shape[1], 1],
                shape,
                ..operands[0].clone()
            },
            Op::Reshape => Matrix::new(shape, operands[0].read(false)?.into_iter().map(Some)),
            Op::Pad { low, padding } => Matrix::from_fn(shape, |at| {
                match [0, 1].map(|i| at[i].wrapping_sub(low[i])) {
                    inside if operands[0].has(inside) => operands[0].get(inside),
                    _ => Some(*padding),
                }
            }),
            Op::Read { transfer, padding } => Matrix::from_fn(shape, |lane| {
                let place = self.place(transfer, shape, lane, &operands[0]);
                place.map_or(Some(*padding), |at| operands[0].get(at))
            }),
            Op::Write(transfer) => {
                let (vector, memory) = (&operands[0], destination());
                for lane in positions(vector.shape) {
                    if let Some(at) = self.place(transfer, vector.shape, lane, &memory) {
                        memory.set(at, vector.get(lane));
                    }
                }
                memory
            }
            Op::CopyByTile => overwrite(Matrix::from_fn(shape, |at| operands[0].get(at))),
            Op::If(_) | Op::For(_) | Op::Call => unreachable!("these have blocks"),
        })
    }

    fn apply(
        &self,
        function: Function,
        at: Shape,
        input: impl Fn(usize) -> Option<i32>,
        old: impl Fn() -> Option<i32>,
    ) -> Option<i32> {
        Some(match function {
            Function::Fill(value) => value,
            Function::Copy | Function::Extend { signed: true } => input(0)?,
            Function::Extend { signed: false } => input(0)? & 0xff,
            Function::Truncate => (input(0)? as i8).into(),
            Function::Add => input(0)?.wrapping_add(input(1)?),
            Function::Subtract => input(0)?.wrapping_sub(input(1)?),
            Function::Multiply => input(0)?.wrapping_mul(input(1)?),
            Function::Relu => input(0)?.max(0),
            Function::Restart(depth) if self.loops[depth].1 == 0 => input(0)?,
            Function::Accumulate | Function::Restart(_) => input(0)?.wrapping_add(old()?),
            Function::AddCounter(depth) => {
                input(0)?.wrapping_add(self.loops[depth].0.wrapping_add(self.loops[depth].1) as i32)
            }
            Function::AddColumnNumber => input(0)?.wrapping_add(at[1] as i32),
        })
    }

    fn multiply(&self, product: &Product, narrow: bool, operands: &[Matrix]) -> Option<Matrix> {
        let lhs = operands[0].read(product.transposed[0])?;
        let rhs = operands[1].read(!product.transposed[1])?;
        let ([m, n], bits) = (
            operands[2].shape,
            if narrow && !product.signed { 0xff } else { -1 },
        );
        let k = lhs.len() / m;
        let bound = |i: usize, size: usize| {
            (product.mask).map_or(size, |mask| {
                self.index(mask[i]).clamp(0, size as i64) as usize
            })
        };
        Some(Matrix::from_fn([m, n], |[i, j]| {
            let depth = if i < bound(0, m) && j < bound(1, n) {
                bound(2, k)
            } else {
                0
            };
            let (mut sum, mut step) = (operands[2].get([i, j])?, 0);
            // Iterators are slow in a debug build.
            while step < depth {
                let (x, y) = (lhs[i * k + step] & bits, rhs[j * k + step] & bits);
                (sum, step) = (sum.wrapping_add(x.wrapping_mul(y)), step + 1);
            }
            Some(sum)
        }))
    }

    /// Where in memory a lane is, unless it is masked off or out of bounds.
    fn place(
        &self,
        transfer: &Transfer,
        shape: Shape,
        lane: Shape,
        memory: &Matrix,
    ) -> Option<Shape> {
        let [lane, shape] = [lane, shape].map(|it| swapped_if(transfer.transposed, it));
        let is_on = match &transfer.mask {
            None => true,
            Some(Mask::Below(bounds)) => (0..2).all(|i| (lane[i] as i64) < self.index(bounds[i])),
            Some(Mask::Lanes(lanes)) => lanes[lane[0] * shape[1] + lane[1]],
        };
        Some(self.shifted(transfer.offsets, lane)).filter(|&at| is_on && memory.has(at))
    }
}
