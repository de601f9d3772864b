//! A program of several ops on matrices of integers.

use std::collections::BTreeSet;

/// A value's position in [`Program::types`].
pub type Id = usize;
pub type Shape = [usize; 2];

/// Every function takes two indices up to this, and a third that is zero, before its arrays.
pub const LARGEST_SCALAR: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tensor,
    Memref,
    Vector,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub shape: Shape,
    /// Whether its elements are `i8`, not `i32`.
    pub narrow: bool,
    /// The strides of a memref that is a view.
    pub strides: Option<Shape>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub types: Vec<Type>,
    /// Whether the sizes of tensors and memrefs are left out of their types.
    pub dynamic: bool,
    pub body: Block,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub arguments: Vec<Id>,
    pub statements: Vec<Statement>,
    pub yielded: Vec<Id>,
}

/// An op with a destination has it as its last operand. On a memref it then has no result.
#[derive(Clone, Debug)]
pub struct Statement {
    pub op: Op,
    pub operands: Vec<Id>,
    pub results: Vec<Id>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Constant(Vec<i32>),
    /// `tensor.empty` or `memref.alloc`.
    Empty,
    /// Has a reading for each input. Without a destination, it is `arith` on whole values.
    Map(Function, Vec<Reading>),
    Product(Product),
    /// Combines each row or column into the destination, whose size along `axis` is 1.
    Reduce {
        axis: usize,
        maximum: bool,
    },
    Slice {
        offsets: [Index; 2],
        steps: Shape,
    },
    Insert {
        offsets: [Index; 2],
    },
    Reshape,
    Pad {
        low: Shape,
        padding: i32,
    },
    Read {
        transfer: Transfer,
        padding: i32,
    },
    Write(Transfer),
    /// Reads a memref into a scalable tile, which may overhang it, and writes that to another.
    CopyByTile,
    /// Takes its first block if the index is below 2.
    If(Index),
    For(Loop),
    /// Its block is a function of its own, which is passed all that the block uses.
    Call,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Fill(i32),
    Copy,
    Extend {
        signed: bool,
    },
    Truncate,
    Add,
    Subtract,
    Multiply,
    Relu,
    /// Adds the input to what the destination holds.
    Accumulate,
    /// Accumulates, but copies on the first trip of the loop at this depth.
    Restart(usize),
    /// Adds the induction variable of the loop at this depth.
    AddCounter(usize),
    AddColumnNumber,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Same,
    Transposed,
    /// One row for all rows.
    Row,
    Column,
}

#[derive(Clone, Debug)]
pub struct Product {
    pub transposed: [bool; 2],
    pub signed: bool,
    pub spelling: Spelling,
    /// The bounds on M, N and K of a mask.
    pub mask: Option<[Index; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// `linalg.matmul` or `vector.contract`.
    Named,
    /// `linalg.generic` or `vector.multi_reduction`.
    Generic,
    OuterProducts,
}

/// All its pairs are in the order of the memory's dimensions.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub offsets: [Index; 2],
    pub in_bounds: [bool; 2],
    pub transposed: bool,
    /// Whether the vector, which has one row, is transferred as one of rank 1.
    pub flat: bool,
    pub mask: Option<Mask>,
    /// Whether the mask is a `vector.mask` round the op, not its operand.
    pub wrapped: bool,
}

#[derive(Clone, Debug)]
pub enum Mask {
    Below([Index; 2]),
    Lanes(Vec<bool>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Index {
    Constant(usize),
    Scalar(usize),
    /// How far the loop at this depth is from its start.
    Progress(usize),
    /// A number less the progress of the loop at a depth. It may be negative.
    Remaining(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    /// The width of the induction variable, or `None` for `index`.
    pub bits: Option<u32>,
    pub unsigned: bool,
    pub start: i64,
    pub step: i64,
    /// The distance from the start to the end.
    pub length: Index,
}

impl Reading {
    pub fn position(self, [row, column]: Shape) -> Shape {
        match self {
            Self::Same => [row, column],
            Self::Transposed => [column, row],
            Self::Row => [0, column],
            Self::Column => [row, 0],
        }
    }

    /// The shape of the input that gives a result of this shape.
    pub fn shape(self, result: Shape) -> Shape {
        self.position(result).map(|size| size.max(1))
    }
}

pub fn swapped_if<T>(swap: bool, [first, second]: [T; 2]) -> [T; 2] {
    if swap {
        [second, first]
    } else {
        [first, second]
    }
}

/// The positions of a shape, row by row.
pub fn positions([rows, columns]: Shape) -> impl Iterator<Item = Shape> {
    (0..rows * columns).map(move |i| [i / columns, i % columns])
}

impl Block {
    /// The values that it uses and doesn't define.
    pub fn captures(&self) -> BTreeSet<Id> {
        let mut used = BTreeSet::from_iter(self.yielded.iter().copied());
        for statement in self.statements.iter().rev() {
            used.retain(|id| !statement.results.contains(id));
            used.extend(&statement.operands);
            used.extend(statement.blocks.iter().flat_map(Self::captures));
        }
        used.retain(|id| !self.arguments.contains(id));
        used
    }
}
