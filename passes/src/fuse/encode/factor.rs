//! A factor that is computed from constants alone, and the narrowest value on the way to it.

use super::{
    evaluate::{Evaluator, bits, wrap},
    memo::{Memo, Source},
    offsets::Offsets,
};
use crate::{
    contraction::{Number, is_decodable},
    element::{element_bytes, element_type},
    fuse::{
        VIEWS,
        inline::{Element, before_view},
    },
    structured::Structured,
};
use matrix_dialects::{Op, Subscript, Value, arith, linalg};
use matrix_runtime::ElementType::{I4, I8};
use num_integer::gcd;
use std::{collections::HashSet, rc::Rc};

/// With fewer weights to a scale, the scales are no smaller than the decoded weights.
const SMALLEST_GROUP: i64 = 4;

/// A body's argument that is read from a constant, or a loop's index.
pub struct Leaf<'c> {
    pub value: Value<'c>,
    pub offsets: Offsets,
    /// The constant's storage.
    bytes: Option<&'c [u8]>,
    width: usize,
    /// Whether it is a splat, whose offsets are all 0.
    is_uniform: bool,
}

pub struct ConstantFactor<'a, 'c> {
    pub product: &'a Structured<'c>,
    value: Value<'c>,
    leaves: Vec<Leaf<'c>>,
    /// The loops that it varies with, those along K last.
    pub loops: Vec<usize>,
}

/// A factor as `decode(stored, scales)`, where the body's ops after `replaced` do the decoding.
pub struct Encoding<'a, 'c> {
    pub replaced: Value<'c>,
    pub number: Number,
    /// Row-major over the factor's loops.
    pub stored: Rc<Vec<u8>>,
    /// The other constants that decoding reads, such as scales and zero points.
    pub scales: Vec<&'a Leaf<'c>>,
    /// The loop along K that they vary with, and for how many of its steps they stay the same.
    pub group: Option<(usize, i64)>,
}

impl<'c> Leaf<'c> {
    fn of(product: &Structured<'c>, value: Value<'c>) -> Option<Self> {
        let sizes = Vec::from_iter((0..product.extents.len()).map(|i| product.size(i)));
        let width = element_bytes(value.ty()) as usize;
        if let Some(index) = value.defined_by(linalg::INDEX) {
            let index = Subscript::Loop(index.counted_loop()?);
            return Some(Self {
                value,
                offsets: Offsets::of(&index, &sizes)?,
                bytes: None,
                width,
                is_uniform: false,
            });
        }
        let (mut tensor, mut subscripts) = product.inputs().get(value.position())?.clone();
        while let Some(view) = tensor.definition().filter(|it| it.is_any(VIEWS)) {
            Element { tensor, subscripts } = before_view(view, &subscripts)?;
        }
        // MLIR keeps eight i1 to a byte.
        element_type(value.ty()).filter(|it| it.bits() > 1 && tensor.ty().is_plain_tensor())?;
        let bytes = tensor.constant()?.borrowed_storage()?;
        let is_uniform = bytes.len() == width;
        let shape = subscripts.iter().zip(tensor.ty().vector_shape());
        let position = shape.fold(Subscript::Constant(0), |outer, (inner, size)| {
            outer.times(size).plus(inner.clone())
        });
        let offsets = Offsets::of(&position.times((!is_uniform).into()), &sizes)?;
        (offsets.is_within((bytes.len() / width) as i64)).then_some(Self {
            value,
            offsets,
            bytes: Some(bytes),
            width,
            is_uniform,
        })
    }

    /// The storage of its elements at the points of some loops, each with its size and stride.
    pub fn gather(&self, loops: impl IntoIterator<Item = (usize, i64, i64)>) -> Vec<u8> {
        let bytes = self.bytes.as_ref().expect("it is no index");
        let element = |at| &bytes[(self.offsets.first + at) as usize * self.width..][..self.width];
        let offsets = self.offsets.along(loops).into_iter();
        offsets.flat_map(element).copied().collect()
    }

    fn read(&self, start: i64, offsets: &[i64], row: &mut [i64]) {
        let (start, bits) = (self.offsets.first + start, bits(self.value).unwrap_or(64));
        for (number, offset) in row.iter_mut().zip(offsets) {
            let at = (start + offset) as usize;
            *number = match &self.bytes {
                None => at as i64,
                Some(bytes) if self.width == 1 => wrap(bytes[at].into(), bits),
                Some(bytes) => {
                    let element = bytes[at * self.width..][..self.width].iter();
                    wrap(element.rfold(0, |all, &it| all << 8 | i64::from(it)), bits)
                }
            };
        }
    }
}

/// The ops that compute a value, in order, without those before `known`; and the values that they start from.
pub fn slice<'c>(
    op: &Structured<'c>,
    value: Value<'c>,
    known: Option<Value<'c>>,
) -> (Vec<Op<'c>>, HashSet<Value<'c>>) {
    let (mut needed, mut ops) = (HashSet::from([value]), Vec::new());
    for op in op.computation().into_iter().rev() {
        let is_needed = |it: &Value<'c>| Some(*it) != known && needed.contains(it);
        if op.results().iter().any(is_needed) {
            needed.extend(op.operands().into_iter().chain(op.captures()));
            ops.push(op);
        }
    }
    ops.reverse();
    let is_leaf = |it: &Value| it.definition().is_none_or(|it| it.is(linalg::INDEX));
    needed.retain(|it| Some(*it) != known && is_leaf(it) && it.block() == op.body);
    (ops, needed)
}

impl<'a, 'c> ConstantFactor<'a, 'c> {
    /// `None` too for a constant that is only extended, which a kernel takes as it is unless a
    /// reshape `hides` it.
    pub fn of(product: &'a Structured<'c>, value: Value<'c>, hides: bool) -> Option<Self> {
        let (ops, leaves) = slice(product, value, None);
        if ops.iter().all(|it| it.is_any(arith::EXTENSIONS)) && !hides {
            return None;
        }
        let results = ops.iter().flat_map(|it| it.results());
        let in_order = product.body.arguments().into_iter().chain(results);
        let leaves = in_order.filter(|it| leaves.contains(it));
        let leaves: Vec<_> = (leaves.map(|it| Leaf::of(product, it))).collect::<Option<_>>()?;
        let (mut loops, depths) = (product.loops(), product.reduced_loops());
        loops.retain(|&i| leaves.iter().any(|it| it.offsets.varies_with(i)));
        loops.sort_by_key(|i| depths.contains(i));
        let is_whole = depths.iter().all(|i| loops.contains(i));
        (is_whole && !depths.is_empty()).then_some(Self {
            product,
            value,
            leaves,
            loops,
        })
    }

    pub fn size(&self, index: usize) -> i64 {
        (self.product.size(index)).expect("a constant has static sizes")
    }

    /// Of the narrowest values that it can be stored as, the one that leaves least to decode.
    pub fn encoding(&self, memo: &mut Memo<'c>) -> Option<Encoding<'_, 'c>> {
        let results = slice(self.product, self.value, None).0.into_iter();
        let leaves = self.leaves.iter().map(|it| it.value);
        let mut values = Vec::from_iter(leaves.chain(results.flat_map(Op::results)));
        values.retain(|&it| it == self.value || self.value.ty().is_float());
        let widths = [4, 8, 16].into_iter();
        let mut candidates = widths.flat_map(|bits| values.iter().rev().map(move |&it| (it, bits)));
        candidates.find_map(|(value, bits)| self.stored_as(value, bits, memo))
    }

    fn leaves_of(&self, value: Value<'c>, known: Option<Value<'c>>) -> Vec<&Leaf<'c>> {
        let leaves = slice(self.product, value, known).1;
        Vec::from_iter(self.leaves.iter().filter(|it| leaves.contains(&it.value)))
    }

    fn stored_as(
        &self,
        replaced: Value<'c>,
        bits: u32,
        memo: &mut Memo<'c>,
    ) -> Option<Encoding<'_, 'c>> {
        let (sources, scales) = (
            self.leaves_of(replaced, None),
            self.leaves_of(self.value, Some(replaced)),
        );
        let varies = |leaves: &[&Leaf], i| leaves.iter().any(|it| it.offsets.varies_with(i));
        let decoding = slice(self.product, self.value, Some(replaced)).0;
        let is_stored = |it: &&Leaf| it.bytes.is_some() && !it.is_uniform;
        if !self.loops.iter().all(|&i| varies(&sources, i))
            || !sources.iter().any(is_stored)
            || !decoding.into_iter().all(is_decodable)
        {
            return None;
        }
        let mut grouped = self.product.reduced_loops();
        grouped.retain(|&i| varies(&scales, i));
        let group = match grouped[..] {
            [] => None,
            [i] => {
                let run = scales.iter().map(|it| it.offsets.run(i)).fold(0, gcd);
                let groups = self.size(i) / run;
                (self.product.depth()? / groups >= SMALLEST_GROUP).then_some(())?;
                Some((i, run))
            }
            _ => return None,
        };
        let (number, stored) = match sources[..] {
            [leaf] if bits == 16 && leaf.value == replaced => {
                let element = element_type(replaced.ty())?;
                (element.bits() == bits && self.value.ty().bits() > Some(bits)).then_some(())?;
                let loops = self.loops.iter().map(|&i| (i, self.size(i), 1));
                (Number::signed(element), Rc::new(leaf.gather(loops)))
            }
            _ if bits < 16 => self.evaluate(replaced, &sources, bits, memo)?,
            _ => return None,
        };
        Some(Encoding {
            replaced,
            number,
            stored,
            scales,
            group,
        })
    }

    /// An integer's value at each point, if all of them fit in so many bits.
    fn evaluate(
        &self,
        value: Value<'c>,
        leaves: &[&Leaf<'c>],
        width: u32,
        memo: &mut Memo<'c>,
    ) -> Option<(Number, Rc<Vec<u8>>)> {
        let is_integer = |it: &&Leaf| bits(it.value).is_some();
        (value.ty().is_integer() && bits(value)? >= width && leaves.iter().all(is_integer))
            .then_some(())?;
        let parts = self
            .loops
            .split_at(self.loops.len() - self.product.reduced_loops().len());
        let tables = |leaf: &&Leaf| {
            let whole = |&i: &usize| (i, self.size(i), 1);
            [parts.0, parts.1].map(|loops| leaf.offsets.along(loops.iter().map(whole)))
        };
        let tables = Vec::from_iter(leaves.iter().map(tables));
        let mut ops = slice(self.product, value, None).0;
        ops.retain(|it| !it.is(linalg::INDEX));
        let sources = leaves.iter().zip(&tables).map(|(leaf, tables)| {
            let source = Source {
                address: leaf.bytes.map(|it| it.as_ptr().addr()),
                first: leaf.offsets.first,
                tables: tables.clone(),
            };
            (leaf.value, source)
        });
        memo.recall(sources.collect(), &ops, value, width, || {
            evaluate_rows(value, leaves, &tables, &ops, width)
        })
    }
}

/// Each leaf has two tables: where each row starts, and the offsets within a row.
fn evaluate_rows<'c>(
    value: Value<'c>,
    leaves: &[&Leaf<'c>],
    tables: &[[Vec<i64>; 2]],
    ops: &[Op<'c>],
    width: u32,
) -> Option<(Number, Rc<Vec<u8>>)> {
    let [rows, length] = tables[0].each_ref().map(Vec::len);
    let (mut evaluator, mut changing) = (Evaluator::new(length), Vec::new());
    for (leaf, [starts, offsets]) in leaves.iter().zip(tables) {
        let changes = starts.iter().any(|&it| it != 0);
        leaf.read(0, offsets, evaluator.add_input(leaf.value, changes));
        changing.extend(changes.then_some((leaf, starts, offsets)));
    }
    ops.iter().try_for_each(|&op| evaluator.add_op(op))?;

    let (mut stored, mask) = (Vec::with_capacity(rows * length), (1 << width) - 1);
    let (mut is_signed, mut is_unsigned) = (true, true);
    for row in 0..rows {
        for (leaf, starts, offsets) in &changing {
            leaf.read(starts[row], offsets, evaluator.row(leaf.value));
        }
        evaluator.run();
        let numbers = evaluator.row(value);
        let (least, most) = (*numbers.iter().min()?, *numbers.iter().max()?);
        is_signed &= least >= !(mask >> 1) && most <= mask >> 1;
        is_unsigned &= least >= 0 && most <= mask;
        (is_signed || is_unsigned).then_some(())?;
        stored.extend(numbers.iter().map(|it| (it & mask) as u8));
    }
    let number = Number {
        element: if width == 4 { I4 } else { I8 },
        signed: is_signed,
    };
    Some((number, Rc::new(stored)))
}
