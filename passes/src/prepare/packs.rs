//! Spells `linalg.pack` and `linalg.unpack`, which go with `mmt4d` and can't be bufferized, as gathers.

use crate::memory::mixed_indices;
use matrix_dialects::{
    Builder, Failed, Index, LinearForm, Op, Options, Pass, PassBody, Point, Value,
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
        if matches!(op.name(), "linalg.pack" | "linalg.unpack") && op.operand(0).ty().is_tensor() {
            b.move_before(op);
            let tiling = Tiling::of(b, op);
            let gathered = gather(b, op.operand(1), |indices| match op.name() {
                "linalg.pack" => tiling.read_plain(b, op, indices),
                _ => extract(b, op.operand(0), &tiling.packed_indices(indices)),
            });
            b.replace(op, &[gathered]);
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
            "linalg.pack" => (op.operand(0), op.operand_groups().swap_remove(3)),
            _ => (op.operand(1), op.operands().split_off(2)),
        };
        let sizes = mixed_indices(b, op, "static_inner_tiles", tiles);
        let mut outer = positions("outer_dims_perm");
        outer.extend(outer.len()..plain.ty().rank());
        let inner = positions("inner_dims_pos").into_iter().zip(sizes).collect();
        Self { outer, inner }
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
                b.index(
                    b.op("tensor.dim")
                        .operands(&[source, position])
                        .value(b.index_type()),
                )
            });
            inside = inside & index.less_than(size);
            *index = (*index).min(size - 1);
        }
        b.select(inside.value(), extract(b, source, &plain), padding)
    }
}

fn extract<'c>(b: Builder<'c>, tensor: Value<'c>, indices: &[Index<'c>]) -> Value<'c> {
    let indices: Vec<_> = indices.iter().map(|it| it.value()).collect();
    (b.op("tensor.extract")
        .operands(&[tensor])
        .operands(&indices))
    .value(tensor.ty().element())
}

/// A tensor like `destination`, whose element at some indices is `element(indices)`.
fn gather<'c>(
    b: Builder<'c>,
    destination: Value<'c>,
    element: impl FnOnce(&[Index<'c>]) -> Value<'c>,
) -> Value<'c> {
    let (ty, rank) = (destination.ty(), destination.ty().rank());
    let subscripts: Vec<_> = (0..rank).map(|i| LinearForm::input(i, rank)).collect();
    let parallel = b.dialect_attr("#linalg.iterator_type<parallel>");
    let op = (b
        .op("linalg.generic")
        .operand_groups(&[&[], &[destination]]))
    .attribute(
        "indexing_maps",
        b.array_attr(&[b.linear_map(rank, &subscripts).to_attribute()]),
    )
    .attribute("iterator_types", b.array_attr(&vec![parallel; rank]))
    .results(&[ty])
    .regions(1)
    .build();
    let body = op.append_block(0);
    body.add_argument(ty.element());
    b.at(Point::EndOf(body), || {
        let index = |i| {
            b.index((b.op("linalg.index").attribute("dim", b.i64_attr(i))).value(b.index_type()))
        };
        let value = element(&(0..rank as i64).map(index).collect::<Vec<_>>());
        b.op("linalg.yield").operands(&[value]).build();
    });
    op.result()
}
