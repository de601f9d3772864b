//! A contraction's dimensions as four axes: batch, M, N and K.

use crate::{
    contraction::{Contraction, Role},
    memory::View,
    vulkan::kernel::{digits, product},
};
use matrix_dialects::{Builder, Condition, Index};

/// All the dimensions of one role, counted through as one.
pub struct Axis<'c> {
    positions: Vec<usize>,
    sizes: Vec<Index<'c>>,
    pub size: Index<'c>,
}

/// The four dimensions of the batched GEMM that a contraction amounts to.
pub struct Dimensions<'c> {
    pub batch: Axis<'c>,
    pub m: Axis<'c>,
    pub n: Axis<'c>,
    pub k: Axis<'c>,
    /// The number of sums.
    pub outputs: Index<'c>,
}

pub fn is_multiple(number: Index<'_>, of: i64) -> Condition<'_> {
    (number % of).equals(0)
}

impl<'c> Axis<'c> {
    /// How far into a view an index along the axis leads.
    pub fn offset(&self, view: &View<'c>, index: Index<'c>) -> Index<'c> {
        let digits = digits(index, &self.sizes).into_iter().zip(&self.positions);
        let start = index.builder().index(0);
        digits.fold(start, |sum, (digit, &i)| sum + digit * view.strides[i])
    }

    /// A view's stride along the innermost dimension.
    pub fn stride(&self, view: &View<'c>) -> Index<'c> {
        view.strides[self.innermost()]
    }

    fn innermost(&self) -> usize {
        *self.positions.last().expect("M, N and K are present")
    }

    /// Whether runs of this length, laid end to end, each stay within the innermost dimension.
    pub fn keeps_runs_of(&self, length: i64) -> Condition<'c> {
        match self.sizes[..] {
            [_, .., innermost] => is_multiple(innermost, length),
            _ => self.size.builder().known_condition(true),
        }
    }

    /// Whether, in a view, all runs of `lanes` along this axis are contiguous and aligned.
    pub fn has_aligned_runs(&self, view: &View<'c>, lanes: i64) -> Condition<'c> {
        let strides = view.strides.iter().enumerate();
        let others = strides
            .filter(|&(i, _)| i != self.innermost())
            .map(|(_, &it)| it);
        let contiguous = self.stride(view).equals(1) & self.keeps_runs_of(lanes);
        (others.chain([view.offset])).fold(contiguous, |all, it| all & is_multiple(it, lanes))
    }
}

impl<'c> Dimensions<'c> {
    pub fn of(b: Builder<'c>, contraction: &Contraction<'c>) -> Self {
        let [batch, m, n, k] = [Role::Batch, Role::M, Role::N, Role::K].map(|role| {
            let positions = contraction.positions(role);
            let sizes: Vec<_> = positions
                .iter()
                .map(|&i| contraction.dimensions[i].size)
                .collect();
            let size = product(b, &sizes);
            Axis {
                positions,
                sizes,
                size,
            }
        });
        let outputs = batch.size * m.size * n.size;
        Self {
            batch,
            m,
            n,
            k,
            outputs,
        }
    }

    /// M or N.
    pub fn side(&self, i: usize) -> &Axis<'c> {
        [&self.m, &self.n][i]
    }

    /// The strides of a row-major array of the sums.
    pub fn dense_strides(&self) -> Vec<Index<'c>> {
        let b = self.outputs.builder();
        let sizes = [&self.batch.sizes[..], &self.m.sizes, &self.n.sizes].concat();
        let strides = (1..=sizes.len()).map(|i| product(b, &sizes[i..]));
        strides
            .chain(self.k.sizes.iter().map(|_| b.index(0)))
            .collect()
    }
}
