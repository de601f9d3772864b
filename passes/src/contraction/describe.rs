//! Turns a group of ops into a [`Contraction`] with as few dimensions as its strides allow.

use super::{
    Bound, Contraction, Dimension, Epilogue, Factor, Groups, Number, Role, Start, fuse::Group,
};
use crate::{
    contraction::Side,
    memory::{Access, Operand, View, is_only_used_by},
};
use matrix_dialects::{Builder, Index, arith, attr};
use matrix_runtime::ElementType;

/// Emits nothing but index arithmetic.
pub fn describe<'c>(b: Builder<'c>, group: &Group<'c>) -> Contraction<'c> {
    let core = &group.core;
    let view = |access: &Access<'c>| access.view(b, core.nest.loops);
    let decoding = |side| core.decoding.as_ref().filter(|it| it.0 == side);
    let [lhs, rhs] = Side::BOTH.map(|side| Factor {
        view: view(&core.factors[side].0),
        number: core.factors[side].1,
        value_bits: value_bits(&view(&core.factors[side].0), core.factors[side].1),
        decoder: decoding(side).map(|(_, it)| {
            let mut decoder = it.decoder.clone();
            decoder.formula.inputs = it.scales.iter().map(view).collect();
            decoder
        }),
        bounds: (core.padding.iter().filter(|it| it.side == side))
            .flat_map(|padding| {
                padding.bounds().map(|(subscript, size)| Bound {
                    subscript: View {
                        buffer: padding.source.memref,
                        offset: b.index(subscript.constant),
                        strides: b.indices(&subscript.coefficients),
                    },
                    size,
                })
            })
            .collect(),
    });
    let groups = group.groups.as_ref().map(|(_, inner)| Groups {
        sum_type: inner.core.sum_type,
        total_type: core.sum_type,
        term: Epilogue {
            inputs: inner.inputs.iter().map(view).collect(),
            ..Epilogue::of_stages(inner.stages.clone())
        },
    });
    let group_loop =
        (group.groups.as_ref().map(|it| it.0)).or_else(|| core.decoding.as_ref()?.1.group);
    let sum = view(&core.sum);
    let view = |access: &Access<'c>| match *access == core.sum {
        true => sum.clone(),
        false => view(access),
    };
    let (ops, last) = (group.ops(), group.written.len() - 1);
    let kept = (group.written.iter().enumerate())
        .filter(|(i, (access, _))| *i == last || !is_only_used_by(access.memref, &ops));
    let (outputs, results) = kept
        .map(|(_, (access, source))| (view(access), *source))
        .unzip();
    let dimensions = core.roles().into_iter().zip(core.nest.sizes(b));
    let mut contraction = Contraction {
        dimensions: dimensions
            .map(|(role, size)| Dimension { role, size })
            .collect(),
        lhs,
        rhs,
        has_groups: group_loop.is_some(),
        groups,
        start: match &group.start {
            Some((_, Operand::Scalar(value))) => Start::Fill(*value),
            Some((_, Operand::Memory(access))) => Start::Read(view(access)),
            None => Start::Read(sum.clone()),
        },
        sum: sum.clone(),
        sum_type: core.sum_type,
        epilogue: Epilogue {
            inputs: group.inputs.iter().map(view).collect(),
            outputs,
            stages: group.stages.clone(),
            results,
        },
    };
    contraction.sort_dimensions(b, &core.factors[0].0, &group.written[last].0, group_loop);
    contraction.merge_dimensions();
    contraction
}

impl<'c> Contraction<'c> {
    /// Orders the dimensions as the result, or for K the left factor, has them in memory.
    fn sort_dimensions(
        &mut self,
        b: Builder<'c>,
        lhs: &Access<'c>,
        result: &Access<'c>,
        group: Option<usize>,
    ) {
        let result_strides = self.epilogue.outputs[self.epilogue.outputs.len() - 1]
            .strides
            .clone();
        let lhs_strides = self.lhs.view.strides.clone();
        let innerness = |i: usize, role| {
            let (access, stride) = match role {
                Role::K => (lhs, lhs_strides[i]),
                _ => (result, result_strides[i]),
            };
            let subscript = access
                .subscripts
                .iter()
                .rposition(|at| at.coefficients[i] != 0);
            let stride = stride.known().filter(|&stride| stride != 0);
            (stride.map(|stride| -stride.abs()), subscript)
        };
        let mut order: Vec<_> = (0..self.dimensions.len()).collect();
        order.retain(|&i| !self.dimensions[i].size.is(1) || Some(i) == group);

        let innermost = |role| {
            let of_role = order.iter().filter(|&&i| self.dimensions[i].role == role);
            of_role.map(|&i| innerness(i, role)).max()
        };
        if innermost(Role::N).is_some() && innermost(Role::M) > innermost(Role::N) {
            self.transpose();
        }
        order.sort_by_key(|&i| {
            (
                self.dimensions[i].role,
                Some(i) != group,
                innerness(i, self.dimensions[i].role),
            )
        });
        let mut order: Vec<_> = order
            .into_iter()
            .map(|i| (self.dimensions[i].role, Some(i)))
            .collect();
        for role in [Role::M, Role::N, Role::K] {
            if !order
                .iter()
                .any(|&(present, i)| present == role && i != group)
            {
                order.push((role, None));
            }
        }
        order.sort_by_key(|&(role, _)| role);

        let size = |old: Option<usize>| old.map_or(b.index(1), |i| self.dimensions[i].size);
        let dimensions = order.iter().map(|&(role, old)| Dimension {
            role,
            size: size(old),
        });
        self.dimensions = dimensions.collect();
        for view in self.views_mut() {
            let stride =
                |&(_, old): &(_, Option<usize>)| old.map_or(b.index(0), |i| view.strides[i]);
            view.strides = order.iter().map(stride).collect();
        }
    }

    /// Gives the K dimensions another order. `order` has their present positions.
    pub fn reorder_depths(&mut self, order: &[usize]) {
        fn permute<T: Copy>(items: &mut [T], first: usize, order: &[usize]) {
            let moved = Vec::from_iter(order.iter().map(|&i| items[i]));
            items[first..].copy_from_slice(&moved);
        }
        let first = self.positions(Role::K)[0];
        permute(&mut self.dimensions, first, order);
        (self.views_mut().into_iter()).for_each(|view| permute(&mut view.strides, first, order));
    }

    /// Exchanges the factors, and so M and N. The dimensions keep their positions.
    pub fn transpose(&mut self) {
        std::mem::swap(&mut self.lhs, &mut self.rhs);
        for dimension in &mut self.dimensions {
            dimension.role = match dimension.role {
                Role::M => Role::N,
                Role::N => Role::M,
                other => other,
            };
        }
    }

    /// Joins neighbours that every view walks through as one.
    fn merge_dimensions(&mut self) {
        for inner in (1..self.dimensions.len()).rev() {
            let outer = inner - 1;
            let Dimension { role, size } = self.dimensions[inner];
            let continues =
                |strides: &[Index<'c>]| is_product(strides[outer], size, strides[inner]);
            if self.dimensions[outer].role == role
                && !(self.has_groups && outer == self.positions(Role::K)[0])
                && self.views_mut().iter().all(|view| continues(&view.strides))
            {
                self.dimensions[inner].size = self.dimensions[outer].size * size;
                self.dimensions.remove(outer);
                for view in self.views_mut() {
                    view.strides.remove(outer);
                }
            }
        }
    }
}

/// Quantisers leave weights 7 bits for the instructions whose sums would saturate with 8.
fn value_bits(view: &View, number: Number) -> Option<u32> {
    let global = view
        .constant_global()
        .filter(|_| number == Number::signed(ElementType::I8))?;
    let bytes = global.attribute(attr::INITIAL_VALUE)?.dense_storage()?;
    (bytes.iter().all(|it| (-64..64).contains(&it.cast_signed()))).then_some(7)
}

/// Whether `product` is known to be `x · y`.
fn is_product<'c>(product: Index<'c>, x: Index<'c>, y: Index<'c>) -> bool {
    let b = product.builder();
    let multiplication = product.value().defined_by(arith::MULI);
    let factors = multiplication.map(|op| [0, 1].map(|i| b.index(op.operand(i))));
    product == x * y || factors == Some([x, y]) || factors == Some([y, x])
}
