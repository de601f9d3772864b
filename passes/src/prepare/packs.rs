//! Spells out `linalg.pack` and `linalg.unpack`, which go with `mmt4d` and can't be bufferized.
//! Whole static tiles make a transposition, which a contraction can take in. The rest are gathers.

use crate::memory::mixed_indices;
use matrix_dialects::{
    Builder, Failed, Index, LinearForm, Op, Options, Pass, PassBody, Point, Type, Value, linalg,
    tensor,
};

pub static DECOMPOSE_PACKS: Pass = Pass {
    name: "matrix-decompose-packs",
    summary: "Spell linalg.pack and linalg.unpack on tensors as linalg.generic",
    options: &[],
    body: PassBody::Rewrite(decompose),
};

/// How the dimensions of a plain tensor become those of a packed one.
struct Tiling<'c> {
    /// The plain dimension behind each outer one.
    outer: Vec<usize>,
    /// The plain dimension behind each inner one, and its size.
    inner: Vec<(usize, Index<'c>)>,
}

fn decompose<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.walk() {
        if matches!(op.name(), linalg::PACK | linalg::UNPACK) && op.operand(0).ty().is_tensor() {
            b.move_before(op);
            let tiling = Tiling::of(b, op);
            let result = tiling.transpose(b, op).unwrap_or_else(|| {
                gather(b, op.operand(1), |indices| match op.name() {
                    linalg::PACK => tiling.read_plain(b, op, indices),
                    _ => extract(b, op.operand(0), &tiling.packed_indices(indices)),
                })
            });
            b.replace(op, &[result]);
        }
    }
    Ok(())
}

impl<'c> Tiling<'c> {
    fn of(b: Builder<'c>, op: Op<'c>) -> Self {
        let positions = |name| -> Vec<usize> {
            let numbers = op.attribute(name).and_then(|it| it.integers());
            numbers
                .into_iter()
                .flatten()
                .map(|it| it as usize)
                .collect()
        };
        let (plain, tiles) = match op.name() {
            linalg::PACK => (op.operand(0), op.operand_groups().swap_remove(3)),
            _ => (op.operand(1), op.operands().split_off(2)),
        };
        let sizes = mixed_indices(b, op, "static_inner_tiles", tiles);
        let mut outer = positions("outer_dims_perm");
        outer.extend(outer.len()..plain.ty().rank());
        let inner = positions("inner_dims_pos").into_iter().zip(sizes).collect();
        Self { outer, inner }
    }

    /// The op's result as a reshape and a transposition, unless it might pad or crop.
    fn transpose(&self, b: Builder<'c>, op: Op<'c>) -> Option<Value<'c>> {
        let (source, is_pack) = (op.operand(0), op.is(linalg::PACK));
        let [plain, packed] = [!is_pack, is_pack].map(|i| op.operand(i.into()).ty());
        let [plain_shape, packed_shape] = [static_shape(plain)?, static_shape(packed)?];
        let count = |shape: &[i64]| shape.iter().try_fold(1_i64, |all, &it| all.checked_mul(it));
        if count(&plain_shape)? != count(&packed_shape).filter(|&count| count > 0)? {
            return None;
        }
        // The packed dimensions in the plain tensor's order, and the group that each plain one becomes.
        let behind = [
            self.outer.clone(),
            self.inner.iter().map(|it| it.0).collect(),
        ]
        .concat();
        let mut order: Vec<usize> = (0..behind.len()).collect();
        order.sort_by_key(|&i| behind[i]);
        let counts =
            Vec::from_iter((0..plain.rank()).map(|i| behind.iter().filter(|&&it| it == i).count()));
        let shape: Vec<_> = order.iter().map(|&i| packed_shape[i]).collect();
        let split = plain.element().tensor(&shape);
        Some(if is_pack {
            permute(
                b,
                b.expand_shape(source, &counts, &b.indices(&shape)),
                &order,
                packed,
            )
        } else {
            let mut inverse: Vec<usize> = (0..order.len()).collect();
            inverse.sort_by_key(|&i| order[i]);
            b.collapse_shape(permute(b, source, &inverse, split), &counts, plain)
        })
    }

    fn packed_indices(&self, plain: &[Index<'c>]) -> Vec<Index<'c>> {
        let tile = |dimension| self.inner.iter().find(|it| it.0 == dimension);
        let outer = (self.outer.iter()).map(|&i| tile(i).map_or(plain[i], |it| plain[i] / it.1));
        let inner = self.inner.iter().map(|&(i, size)| plain[i] % size);
        outer.chain(inner).collect()
    }

    fn read_plain(&self, b: Builder<'c>, pack: Op<'c>, packed: &[Index<'c>]) -> Value<'c> {
        let (source, (outer, inner)) = (pack.operand(0), packed.split_at(self.outer.len()));
        let mut plain = outer.to_vec();
        for (&dimension, &index) in self.outer.iter().zip(outer) {
            plain[dimension] = index;
        }
        for (&(dimension, size), &index) in self.inner.iter().zip(inner) {
            plain[dimension] = plain[dimension] * size + index;
        }
        let Some(&padding) = pack.operand_groups()[2].first() else {
            return extract(b, source, &plain);
        };
        let mut inside = b.known_condition(true);
        for (dimension, index) in (0_i64..).zip(&mut plain) {
            let size = b.at(Point::Before(b.point().block().parent()), || {
                let position = b.index(dimension).value();
                b.index(tensor::dim(b, source, position).value(b.index_type()))
            });
            inside = inside & index.less_than(size);
            *index = (*index).min(size - 1);
        }
        b.select(inside.value(), extract(b, source, &plain), padding)
    }
}

fn extract<'c>(b: Builder<'c>, tensor: Value<'c>, indices: &[Index<'c>]) -> Value<'c> {
    let indices: Vec<_> = indices.iter().map(|it| it.value()).collect();
    tensor::extract(b, tensor, &indices).value(tensor.ty().element())
}

fn static_shape(ty: Type) -> Option<Vec<i64>> {
    ty.shape()
        .into_iter()
        .map(|size| size.filter(|_| ty.is_plain_tensor()))
        .collect()
}

/// A new tensor, whose dimension `places[i]` is the source's dimension `i`.
fn permute<'c>(b: Builder<'c>, source: Value<'c>, places: &[usize], ty: Type<'c>) -> Value<'c> {
    let empty = tensor::empty(b, &[]).value(ty);
    map(b, Some((source, places)), empty, |elements| elements[0])
}

/// A tensor like `destination`, whose element at some indices is `element(indices)`.
fn gather<'c>(
    b: Builder<'c>,
    destination: Value<'c>,
    element: impl FnOnce(&[Index<'c>]) -> Value<'c>,
) -> Value<'c> {
    let index = |i| b.index(linalg::index(b, b.i64_attr(i)).value(b.index_type()));
    let indices = 0..destination.ty().rank() as i64;
    map(b, None, destination, |_| {
        element(&indices.map(index).collect::<Vec<_>>())
    })
}

/// A `linalg.generic` with a loop for each dimension of `destination`, and an input along some of them.
fn map<'c>(
    b: Builder<'c>,
    input: Option<(Value<'c>, &[usize])>,
    destination: Value<'c>,
    element: impl FnOnce(&[Value<'c>]) -> Value<'c>,
) -> Value<'c> {
    let (ty, rank) = (destination.ty(), destination.ty().rank());
    let ((input, along), all) = (input.unzip(), (0..rank).collect::<Vec<_>>());
    let maps = along.into_iter().chain([&all[..]]).map(|loops| {
        let subscripts: Vec<_> = loops.iter().map(|&i| LinearForm::input(i, rank)).collect();
        b.linear_map(rank, &subscripts).to_attribute()
    });
    let parallel = b.dialect_attr("#linalg.iterator_type<parallel>");
    let op = linalg::generic(
        b,
        input.as_slice(),
        &[destination],
        b.array_attr(&maps.collect::<Vec<_>>()),
        b.array_attr(&vec![parallel; rank]),
    )
    .results(&[ty])
    .build();
    let body = op.append_block(0);
    let elements: Vec<_> = (op
        .operands()
        .iter()
        .map(|_| body.add_argument(ty.element())))
    .collect();
    b.at(Point::EndOf(body), || {
        let value = element(&elements);
        linalg::r#yield(b, &[value]).build();
    });
    op.result()
}
