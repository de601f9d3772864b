//! A matrix of weights as it is stored, and the arithmetic that uses it.
//!
//! The letters: `m` runs over tokens, `n` over the matrix's rows and `i` along a row. A quantised row
//! has groups `g` of elements `k`. In `Q4_0`, half `h` of byte `j` is element `16h + j` of its group.

use common::{Graph, Ops, Tensor};
use matrix_compiler::{
    ElementType::{F16, F32, I8, I32, Index},
    melior::ir::{Location, Value},
};

use crate::model::Encoding;

const GROUP: usize = 32;

/// The sizes that a graph must know.
pub const SIZES: [(char, usize); 2] = [('k', GROUP), ('h', 2)];

pub enum Matrix<'c> {
    Float(Tensor<'c>),
    Quantised {
        /// `ngk` for a byte each, and `ngj` for nibbles.
        quants: Tensor<'c>,
        scales: Tensor<'c>,
    },
}

/// The other factor. Several matrices can share its rounding to 8 bits, which is done on first use.
pub struct Activations<'c> {
    floats: Tensor<'c>,
    rounded: Option<[Tensor<'c>; 2]>,
}

impl<'c> Matrix<'c> {
    pub fn new(graph: &Graph<'c>, name: &str, shape: &[usize], encoding: Encoding) -> Self {
        let (axes, bytes) = match encoding {
            Encoding::Float(element) => {
                return Self::Float(graph.weight(name, "ni", shape, element));
            }
            Encoding::Q4_0 => ("ngj", GROUP / 2),
            Encoding::Q8_0 => ("ngk", GROUP),
        };
        let shape = [shape[0], shape[1] / GROUP, bytes];
        Self::Quantised {
            quants: graph.weight(&format!("{name}.quants"), axes, &shape, I8),
            scales: graph.weight(&format!("{name}.scales"), "ng", &shape[..2], F16),
        }
    }

    /// `mn`: each row of `x` times each row of the matrix.
    pub fn multiply(
        &self,
        graph: &Graph<'c>,
        location: Location<'c>,
        x: &mut Activations<'c>,
    ) -> Tensor<'c> {
        let (quants, scales) = match *self {
            Self::Float(weights) => return graph.contract(location, [x.floats, weights], "mn"),
            Self::Quantised { quants, scales } => (unpack(graph, quants), scales),
        };
        let [rounded, steps] = *x.rounded.get_or_insert_with(|| round(graph, x.floats));
        let sums = graph.reduce(Some(location), &[rounded, quants], "mng", I32, |ops, x| {
            let factors = [x[0], x[1]].map(|it| ops.convert("arith.extsi", &[it], I32));
            ops.apply("arith.addi", &[x[2], ops.apply("arith.muli", &factors)])
        });
        graph.sum(&[sums, steps, scales], "mn", |ops, x| {
            let sum = ops.convert("arith.sitofp", &x[..1], F32);
            let scale = ops.apply("arith.mulf", &[x[1], ops.widen(x[2])]);
            ops.apply("arith.mulf", &[sum, scale])
        })
    }

    /// `me`: the row of each token, as floats.
    pub fn look_up(&self, graph: &Graph<'c>, tokens: Tensor<'c>) -> Tensor<'c> {
        graph.map(&[tokens], "me", F32, |ops, x| {
            let row = ops.convert("arith.index_cast", &x[..1], Index);
            self.element(ops, row, ops.counter(1))
        })
    }

    fn element(&self, ops: &Ops<'c>, row: Value<'c, 'c>, column: Value<'c, 'c>) -> Value<'c, 'c> {
        let read = |from: Tensor<'c>, within: &[Value<'c, 'c>]| {
            let operands = [&[from.value, row], within].concat();
            ops.convert("tensor.extract", &operands, from.element)
        };
        let divide = |index, by: usize| {
            ["arith.divui", "arith.remui"].map(|op| ops.apply(op, &[index, ops.index(by as i64)]))
        };
        let (quants, scales) = match *self {
            Self::Float(weights) => return ops.widen(read(weights, &[column])),
            Self::Quantised { quants, scales } => (quants, scales),
        };
        let [group, place] = divide(column, GROUP);
        let quant = if has_nibbles(quants) {
            let [half, byte] = divide(place, GROUP / 2);
            nibble(ops, read(quants, &[group, byte]), half)
        } else {
            read(quants, &[group, place])
        };
        let quant = ops.convert("arith.sitofp", &[quant], F32);
        ops.apply("arith.mulf", &[quant, ops.widen(read(scales, &[group]))])
    }
}

impl<'c> Activations<'c> {
    pub fn new(x: Tensor<'c>) -> Self {
        Self {
            floats: x.renamed("mi"),
            rounded: None,
        }
    }
}

/// Signed bytes `mgk`, and the step `mg` between the values of each group.
fn round<'c>(graph: &Graph<'c>, x: Tensor<'c>) -> [Tensor<'c>; 2] {
    let groups = graph.split(x, 'i', "mgk");
    let largest = graph.reduce(None, &[groups], "mg", F32, |ops, x| {
        ops.apply("arith.maximumf", &[x[1], ops.apply("math.absf", &x[..1])])
    });
    let steps = graph.map(&[largest], "mg", F32, |ops, x| {
        let step = ops.apply("arith.divf", &[x[0], ops.float(127.0)]);
        // A group of zeros would otherwise be divided by zero.
        let least = ops.float(f32::MIN_POSITIVE.into());
        ops.apply("arith.maximumf", &[step, least])
    });
    let rounded = graph.map(&[groups, steps], "mgk", I8, |ops, x| {
        let nearest = ops.apply("math.roundeven", &[ops.apply("arith.divf", &x[..2])]);
        ops.convert("arith.fptosi", &[nearest], I8)
    });
    [rounded, steps]
}

fn has_nibbles(quants: Tensor) -> bool {
    quants.axes.ends_with('j')
}

/// `ngk`, a signed byte for each element.
fn unpack<'c>(graph: &Graph<'c>, quants: Tensor<'c>) -> Tensor<'c> {
    if !has_nibbles(quants) {
        return quants;
    }
    let halves = graph.map(&[quants], "nghj", I8, |ops, x| {
        nibble(ops, x[0], ops.counter(2))
    });
    graph.join(halves, 'k', "ngk")
}

/// The signed value of a byte's low half, 0, or its high half, 1.
fn nibble<'c>(ops: &Ops<'c>, byte: Value<'c, 'c>, half: Value<'c, 'c>) -> Value<'c, 'c> {
    let half = ops.convert("arith.index_cast", &[half], I8);
    let shift = ops.apply("arith.muli", &[half, ops.integer(4, I8)]);
    let shifted = ops.apply("arith.shrui", &[byte, shift]);
    let bits = ops.apply("arith.andi", &[shifted, ops.integer(15, I8)]);
    ops.apply("arith.subi", &[bits, ops.integer(8, I8)])
}
