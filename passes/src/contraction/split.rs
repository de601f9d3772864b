//! Rewrites contractions with work on their factors into plain ones, with that work beside them.

use super::body::{Product, find_product};
use crate::{
    memory::{Access, LoopNest, Operand, View, constant, fill, generic},
    option,
    structured::Structured,
    structured::unextended,
};
use matrix_dialects::{
    Builder, Failed, Index, Op, Options, Pass, PassBody, Type, Value, arith, attr, linalg, memref,
};
use std::collections::HashMap;

pub static SPLIT_CONTRACTIONS: Pass = Pass {
    name: "matrix-split-contractions",
    summary: "Move zero points, scales and element-wise work on factors out of contractions",
    options: &[&option::LEAVE_ONE_ROW],
    body: PassBody::Rewrite(split_all),
};

/// With `leave-one-row`, a matrix that is read once is not first written out decoded.
/// Without it, the target's kernels have decoders for constant weights.
fn split_all<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let leaves_one_row = options.flag(option::LEAVE_ONE_ROW);
    let is_one_row = |op| Structured::of(op).is_some_and(|it| it.matrix_of_one_row().is_some());
    for op in root.walk() {
        if let Some(Ok(product)) = op.block().and_then(|_| find_product(op))
            && !(leaves_one_row && is_one_row(op))
        {
            b.move_before(op);
            if leaves_one_row || product.decoding(b).is_none() {
                Splitter::split(b, &product);
            }
        }
    }
    Ok(())
}

/// A factor as `extend(memory) - zero_point`.
struct Split<'c> {
    access: Access<'c>,
    signed: bool,
    /// A value of the old body that doesn't vary along K.
    zero_point: Option<Value<'c>>,
}

struct Splitter<'a, 'c> {
    b: Builder<'c>,
    product: &'a Product<'c>,
    nest: &'a LoopNest<'c>,
    sizes: Vec<Index<'c>>,
    temporaries: Vec<Value<'c>>,
}

impl<'a, 'c> Splitter<'a, 'c> {
    fn split(b: Builder<'c>, product: &'a Product<'c>) {
        let nest = &product.nest;
        let is_plain = |factor| product.operand(factor).is_some();
        // A factor that varies with every loop would need as much memory as there are products.
        let [lhs, rhs] = product.factors.map(|factor| nest.loops_of(factor));
        let is_dense = |loops: &[usize]| loops.len() == nest.loops;
        let uses_indices = !nest.op.find_all(linalg::INDEX).is_empty();
        if product.is_bare() && product.factors.into_iter().all(is_plain)
            || is_dense(&lhs)
            || is_dense(&rhs)
            || uses_indices
        {
            return;
        }
        let mut splitter = Self {
            b,
            product,
            nest,
            sizes: nest.sizes(b),
            temporaries: Vec::new(),
        };
        splitter.rewrite();
        splitter
            .temporaries
            .iter()
            .for_each(|&buffer| b.dealloc(buffer));
        b.erase(nest.op);
    }

    fn sum_type(&self) -> Type<'c> {
        self.product.sum.memref.ty().element()
    }

    fn is_k(&self, index: usize) -> bool {
        !self.product.sum.varies_with(index)
    }

    fn rewrite(&mut self) {
        let (b, product, ty) = (self.b, self.product, self.sum_type());
        let factors = product.factors.map(|factor| self.split_factor(factor));
        // Σ(a - y)(b - z) = Σab - zΣa - yΣb + Kyz, and `totals` holds the Σa and Σb that are needed.
        let totals = [0, 1].map(|i| factors[1 - i].zero_point.map(|_| self.total(&factors[i])));
        let raw = match product.is_bare() {
            true => product.sum.clone(),
            false => self.zeroed(ty, &self.loops(|i| !self.is_k(i))),
        };
        let mut inputs = vec![factors[0].access.clone(), factors[1].access.clone()];
        inputs.extend(self.size_givers(&[&inputs[0], &inputs[1], &raw]));
        generic(b, self.nest.loops, &inputs, &raw, |elements, sum| {
            let [lhs, rhs] = [0, 1].map(|i| b.resize(elements[i], ty, factors[i].signed));
            b.add(sum, b.mul(lhs, rhs))
        });
        if totals.iter().any(Option::is_some) {
            self.correct(&factors, totals, &raw);
        }
        if !product.is_bare() {
            self.pointwise(
                product.scale.as_slice(),
                &[raw],
                &product.sum,
                |scale, raw, old| {
                    let scaled = scale.iter().fold(raw[0], |raw, &scale| b.mul(raw, scale));
                    match product.negated {
                        true => b.sub(old, scaled),
                        false => b.add(old, scaled),
                    }
                },
            );
        }
    }

    fn loops(&self, keep: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.nest.loops).filter(|&i| keep(i)).collect()
    }

    /// The old operands that must stay because none of `accesses` gives some loop its size.
    fn size_givers(&self, accesses: &[&Access<'c>]) -> Vec<Access<'c>> {
        let gives = |at: &Access, i| at.subscripts.iter().any(|s| s.as_input() == Some(i));
        let unsized_loops = self.loops(|i| !accesses.iter().any(|at| gives(at, i)));
        let old = self.nest.operands.iter().filter_map(Operand::access);
        (old.filter(|at| unsized_loops.iter().any(|&i| gives(at, i)))
            .cloned())
        .collect()
    }

    fn split_factor(&mut self, factor: Value<'c>) -> Split<'c> {
        let (value, zero_point) = match self.zero_point(factor) {
            Some((value, zero_point)) => (value, Some(zero_point)),
            None => (factor, None),
        };
        let (narrow, signed) = unextended(value);
        let access = self.product.operand(value).cloned().unwrap_or_else(|| {
            let temporary = self.temporary(narrow.ty(), &self.nest.loops_of(narrow));
            self.pointwise(&[narrow], &[], &temporary, |values, _, _| values[0]);
            temporary
        });
        Split {
            access,
            signed,
            zero_point,
        }
    }

    /// Splits `x - zero_point` where the identity above holds exactly.
    fn zero_point(&self, factor: Value<'c>) -> Option<(Value<'c>, Value<'c>)> {
        let op = factor.defined_by(arith::SUBI)?;
        let has_whole_k = |factor| {
            let loops = self.nest.loops_of(factor);
            self.loops(|i| self.is_k(i))
                .iter()
                .all(|i| loops.contains(i))
        };
        (factor.ty() == self.sum_type()
            && self.product.factors.into_iter().all(has_whole_k)
            && !self
                .nest
                .loops_of(op.operand(1))
                .iter()
                .any(|&i| self.is_k(i)))
        .then(|| (op.operand(0), op.operand(1)))
    }

    fn temporary(&mut self, element: Type<'c>, loops: &[usize]) -> Access<'c> {
        let sizes: Vec<_> = loops.iter().map(|&i| self.sizes[i]).collect();
        let buffer = self.b.alloc(element, &sizes);
        self.temporaries.push(buffer);
        Access::along(buffer, self.nest.loops, loops)
    }

    fn zeroed(&mut self, element: Type<'c>, loops: &[usize]) -> Access<'c> {
        let temporary = self.temporary(element, loops);
        fill(self.b, temporary.memref, self.b.zero(element));
        temporary
    }

    /// A factor's memory summed along K.
    fn total(&mut self, factor: &Split<'c>) -> Access<'c> {
        let (b, ty) = (self.b, self.sum_type());
        let kept = self.loops(|i| !self.is_k(i) && factor.access.varies_with(i));
        if let Some(total) = self.constant_total(factor, &kept) {
            return total;
        }
        let total = self.zeroed(ty, &kept);
        let input = std::slice::from_ref(&factor.access);
        self.pointwise(&[], input, &total, |_, element, sum| {
            b.add(sum, b.resize(element[0], ty, factor.signed))
        });
        total
    }

    /// The same for constant bytes, worked out now.
    fn constant_total(&self, factor: &Split<'c>, kept: &[usize]) -> Option<Access<'c>> {
        let (b, memref, ty) = (self.b, factor.access.memref, self.sum_type());
        let is_whole = memref.defined_by(memref::GET_GLOBAL).is_some();
        (is_whole
            && memref.ty() == b.int_type(8).memref(&memref.ty().shape())
            && ty.bits() == Some(32))
        .then_some(())?;
        let (loops, shape) = (factor.access.plain_loops()?, memref.ty().vector_shape());
        let bytes = View::of(b, memref)
            .constant_global()?
            .attribute(attr::INITIAL_VALUE)?
            .dense_storage()?;
        let kept = Vec::from_iter(loops.iter().copied().filter(|it| kept.contains(it)));
        let (mut places, mut sizes) = (vec![0], Vec::new());
        for (index, size) in loops.iter().zip(shape) {
            let is_kept = kept.contains(index);
            let line =
                |first| (0..size).map(move |i| if is_kept { first * size + i } else { first });
            places = places.into_iter().flat_map(line).collect();
            sizes.extend(is_kept.then_some(size));
        }
        let mut totals = vec![0_i32; sizes.iter().product::<i64>() as usize];
        for (place, &byte) in places.into_iter().zip(bytes.iter().cycle()) {
            let number = if factor.signed {
                byte.cast_signed().into()
            } else {
                i32::from(byte)
            };
            totals[place as usize] = totals[place as usize].wrapping_add(number);
        }
        let bytes = Vec::from_iter(totals.into_iter().flat_map(i32::to_ne_bytes));
        let totals =
            (!bytes.is_empty()).then(|| constant(b, "matrix_totals", ty, &sizes, &bytes))?;
        Some(Access::along(totals, self.nest.loops, &kept))
    }

    fn correct(&self, factors: &[Split<'c>; 2], totals: [Option<Access<'c>>; 2], sum: &Access<'c>) {
        let b = self.b;
        let zero_points: Vec<_> = factors.iter().filter_map(|f| f.zero_point).collect();
        let totals: Vec<_> = totals.into_iter().rev().flatten().collect();
        let k_sizes = self
            .loops(|i| self.is_k(i))
            .into_iter()
            .map(|i| self.sizes[i]);
        let depth = k_sizes.fold(b.index(1), |product, size| product * size);
        let depth = b.cast(arith::INDEX_CAST, depth.value(), self.sum_type());
        self.pointwise(&zero_points, &totals, sum, |zero_points, totals, sum| {
            let terms = zero_points.iter().zip(totals);
            let sum = terms.fold(sum, |sum, (&zero, &total)| b.sub(sum, b.mul(zero, total)));
            match *zero_points {
                [lhs, rhs] => b.add(sum, b.mul(depth, b.mul(lhs, rhs))),
                _ => sum,
            }
        });
    }

    /// A nest over just the loops that it needs. Its body gets `values` of the old body computed
    /// anew, the elements of `inputs`, and the output's element.
    fn pointwise(
        &self,
        values: &[Value<'c>],
        inputs: &[Access<'c>],
        output: &Access<'c>,
        body: impl FnOnce(&[Value<'c>], &[Value<'c>], Value<'c>) -> Value<'c>,
    ) {
        let (b, mut renames) = (self.b, HashMap::new());
        let slices: Vec<_> = values.iter().map(|&value| self.nest.slice(value)).collect();
        let (mut accesses, mut loaded) = (inputs.to_vec(), Vec::new());
        for &argument in slices.iter().flat_map(|(_, arguments)| arguments) {
            match &self.nest.operands[argument.position()] {
                Operand::Scalar(scalar) => _ = renames.insert(argument, *scalar),
                Operand::Memory(access) => {
                    accesses.push(access.clone());
                    loaded.push(argument);
                }
            }
        }
        let loops = self.loops(|i| accesses.iter().chain([output]).any(|at| at.varies_with(i)));
        // A window's loops get their sizes from views that nothing reads.
        for &i in &loops {
            let gives = |at: &Access| at.subscripts.iter().any(|it| it.as_input() == Some(i));
            if !accesses.iter().chain([output]).any(gives) {
                let sized = b.strided_view(
                    accesses[0].memref,
                    b.index(0),
                    &[self.sizes[i]],
                    &[b.index(0)],
                );
                accesses.push(Access::along(sized, self.nest.loops, &[i]));
            }
        }
        let narrowed = |access: &Access<'c>| access.renumbered(loops.len(), |new| Some(loops[new]));
        let accesses: Vec<_> = accesses.iter().map(narrowed).collect();
        generic(
            b,
            loops.len(),
            &accesses,
            &narrowed(output),
            |elements, old| {
                let (own, of_old_body) = elements.split_at(inputs.len());
                renames.extend(loaded.into_iter().zip(of_old_body.iter().copied()));
                for &op in slices.iter().flat_map(|(ops, _)| ops) {
                    b.clone_op(op, &mut renames);
                }
                let values: Vec<_> = values
                    .iter()
                    .map(|v| *renames.get(v).unwrap_or(v))
                    .collect();
                body(&values, own, old)
            },
        );
    }
}
