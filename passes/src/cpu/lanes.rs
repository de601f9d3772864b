//! Vectors of fixed or scalable length, and runs of them in memory.

use super::{opaque::opaque_value, pointer::Pointer};
use matrix_dialects::{Builder, Index, Type, Value, llvm, vector};

/// The shape of a value, apart from its element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lanes {
    Scalar,
    Fixed(i64),
    /// So many for each 128 bits of vector length.
    Scalable(i64),
}

impl Lanes {
    pub fn new(count: i64, scalable: bool) -> Self {
        match scalable {
            true => Self::Scalable(count),
            false => Self::Fixed(count),
        }
    }

    pub fn of(self, element: Type<'_>) -> Type<'_> {
        match self {
            Self::Scalar => element,
            Self::Fixed(count) => element.vector(&[count]),
            Self::Scalable(count) => element.scalable_vector(count),
        }
    }

    pub fn count(self, b: Builder<'_>) -> Index<'_> {
        match self {
            Self::Scalar => b.index(1),
            Self::Fixed(count) => b.index(count),
            Self::Scalable(count) => b.index(vector::vscale(b).value(b.index_type())) * count,
        }
    }

    /// The mask of the lanes `i` with `first + i < limit`, unless that is known to be all of them.
    pub fn mask<'c>(self, first: Index<'c>, limit: Index<'c>) -> Option<Value<'c>> {
        let b = limit.builder();
        if let Self::Scalable(_) = self {
            let ty = self.of(b.int_type(1));
            let mask = b.op(llvm::INTR_GET_ACTIVE_LANE_MASK);
            return Some(
                mask.operands(&[first.to_int(64), limit.to_int(64)])
                    .value(ty),
            );
        }
        let left = limit - first;
        if left.at_least(self.count(b)).known() == Some(true) {
            return None;
        }
        // What is left fits in 32 bits, of which a vector holds twice as many.
        let lanes = self.of(b.int_type(32));
        let numbers =
            Vec::from_iter((0..lanes.vector_shape()[0] as i32).flat_map(i32::to_ne_bytes));
        Some(b.is_less(
            b.constant(b.dense_attr(lanes, &numbers)),
            b.broadcast(left.to_int(32), lanes),
        ))
    }

    /// The lanes of two vectors in turn, as a low and a high half.
    pub fn zip<'c>(self, b: Builder<'c>, pair: [Value<'c>; 2]) -> [Value<'c>; 2] {
        match self {
            Self::Scalar => pair,
            Self::Fixed(count) => [0, count].map(|first| {
                let lanes = (first..first + count).map(|i| i / 2 + i % 2 * count);
                b.shuffle(pair[0], pair[1], &lanes.collect::<Vec<_>>())
            }),
            Self::Scalable(_) => ["llvm.aarch64.sve.zip1", "llvm.aarch64.sve.zip2"]
                .map(|half| b.intrinsic(half, &pair, &[pair[0].ty()])[0]),
        }
    }

    /// The elements of a power of two of rows in turn. Each row is a sequence of vectors.
    pub fn interleave<'c>(self, b: Builder<'c>, mut rows: Vec<Vec<Value<'c>>>) -> Vec<Value<'c>> {
        while rows.len() > 1 {
            let later = rows.split_off(rows.len() / 2);
            for (row, other) in rows.iter_mut().zip(later) {
                let pairs = row.iter().zip(other);
                *row = pairs.flat_map(|(&x, y)| self.zip(b, [x, y])).collect();
            }
        }
        rows.remove(0)
    }
}

/// Vectors that follow one another in memory, of which only the first elements may be touched.
pub trait Run<'c> {
    fn lanes(&self) -> Lanes;

    fn load(&self, from: Pointer<'c>) -> Vec<Value<'c>>;

    fn store(&self, to: Pointer<'c>, vectors: &[Value<'c>]);
}

/// A run that takes an instruction for each vector.
pub struct SingleVectors<'c> {
    lanes: Lanes,
    /// Each vector's first element and mask.
    vectors: Vec<(Index<'c>, Option<Value<'c>>)>,
}

impl<'c> SingleVectors<'c> {
    pub fn new(b: Builder<'c>, lanes: Lanes, vectors: i64, limit: Option<Index<'c>>) -> Self {
        let vector = |i| {
            let first = lanes.count(b) * i;
            (first, limit.and_then(|limit| lanes.mask(first, limit)))
        };
        let vectors = (0..vectors).map(vector).collect();
        Self { lanes, vectors }
    }
}

impl<'c> Run<'c> for SingleVectors<'c> {
    fn lanes(&self) -> Lanes {
        self.lanes
    }

    fn load(&self, from: Pointer<'c>) -> Vec<Value<'c>> {
        let like = self.lanes.of(from.element);
        let load = |&(first, mask)| from.at(first).load_like(like, mask);
        self.vectors.iter().map(load).collect()
    }

    fn store(&self, to: Pointer<'c>, vectors: &[Value<'c>]) {
        for (&(first, mask), &vector) in self.vectors.iter().zip(vectors) {
            let mask = mask.map(|mask| hide_mask_of_narrowing_store(to.b, mask, vector.ty()));
            to.at(first).store_masked(vector, mask);
        }
    }
}

/// On AVX-512, LLVM stores the element from before a truncation if it can see a mask of one lane.
fn hide_mask_of_narrowing_store<'c>(
    b: Builder<'c>,
    mask: Value<'c>,
    stored: Type<'c>,
) -> Value<'c> {
    if stored.is_scalable() || stored.element().is_float() {
        return mask;
    }
    let yes = b.resize(
        opaque_value(b, b.int(b.int_type(64), 1)),
        b.int_type(1),
        false,
    );
    b.select(yes, mask, b.zero(mask.ty()))
}

/// Adds to each lane its own few neighbouring terms.
pub fn add_in_groups<'c>(b: Builder<'c>, sum: Value<'c>, terms: Value<'c>) -> Value<'c> {
    let count = terms.ty().vector_shape()[0];
    let group = count / sum.ty().vector_shape()[0];
    let every = |first| {
        b.shuffle(
            terms,
            terms,
            &Vec::from_iter((first..count).step_by(group as usize)),
        )
    };
    match group {
        1 => b.add(sum, terms),
        _ => b.add(
            sum,
            (1..group).fold(every(0), |sums, i| b.add(sums, every(i))),
        ),
    }
}
