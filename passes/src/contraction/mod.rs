//! The one description of a contraction that every target works from, and the way to it.

mod absorb;
mod body;
mod decoder;
mod describe;
mod epilogue;
mod fuse;
mod lower;
mod padding;
mod problem;
mod recognised;
mod report;
mod separate;
mod side;
mod split;

pub use absorb::ABSORB_PRODUCERS;
pub use decoder::{Decoder, is_decodable, unconverted};
pub use epilogue::Epilogue;
pub use lower::{Lowering, lower_contractions};
pub use problem::{Number, Problem, Reason};
pub use report::{Outcome, report_instruction, take_outcomes};
pub(crate) use separate::SEPARATE_FACTORS;
pub use side::Side;
pub use split::SPLIT_CONTRACTIONS;

use crate::memory::View;
use matrix_dialects::{Index, Value};
use matrix_runtime::ElementType;

/// Which operands a dimension runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Both factors and the sum.
    Batch,
    /// The left factor and the sum.
    M,
    /// The right factor and the sum.
    N,
    /// The factors alone: it is summed over.
    K,
}

#[derive(Clone, Copy, Debug)]
pub struct Dimension<'c> {
    pub role: Role,
    pub size: Index<'c>,
}

#[derive(Clone, Debug)]
pub struct Factor<'c> {
    pub view: View<'c>,
    /// What the products take. With a decoder, the view's elements have another type.
    pub number: Number,
    /// As [`Problem::value_bits`].
    pub value_bits: Option<u32>,
    pub decoder: Option<Decoder<'c>>,
    /// Outside any of these its elements are zeros that no memory holds.
    pub bounds: Vec<Bound<'c>>,
}

/// `0 ≤ subscript < size`. The subscript is static, and kept as the offset and strides of a view
/// of the memref that it indexes.
#[derive(Clone, Debug)]
pub struct Bound<'c> {
    pub subscript: View<'c>,
    pub size: i64,
}

/// Products that are summed a group at a time: `Σ term(Σ lhs·rhs, inputs)`.
#[derive(Clone, Debug)]
pub struct Groups<'c> {
    pub sum_type: ElementType,
    pub total_type: ElementType,
    /// Gives the new total. None of its inputs varies along both M and N.
    pub term: Epilogue<'c>,
}

/// The value to which the products are added.
#[derive(Clone, Debug)]
pub enum Start<'c> {
    Fill(Value<'c>),
    /// For a plain `C += A·B`, this is the sum's own view.
    Read(View<'c>),
}

/// `outputs = epilogue(start + Σ lhs·rhs, inputs)`. Every view has a stride for each dimension.
///
/// What is written overlaps nothing else here, except that a written view may be exactly one of the
/// views that is read element by element. An emitter reads such an element before it writes it.
#[derive(Clone, Debug)]
pub struct Contraction<'c> {
    /// Ordered by role, and within a role from the outermost in memory to the innermost.
    /// There is at least one M, N and K. If the result is contiguous along M or N, it is along N.
    pub dimensions: Vec<Dimension<'c>>,
    pub lhs: Factor<'c>,
    pub rhs: Factor<'c>,
    /// Whether the first K numbers groups, for a decoder's scales or for `groups`. Their size is static.
    pub has_groups: bool,
    pub groups: Option<Groups<'c>>,
    pub start: Start<'c>,
    /// Room for partial sums. Only the epilogue's outputs have to be written.
    pub sum: View<'c>,
    pub sum_type: ElementType,
    pub epilogue: Epilogue<'c>,
}

impl<'c> Contraction<'c> {
    /// The positions in `dimensions` of those with a role.
    pub fn positions(&self, role: Role) -> Vec<usize> {
        (0..self.dimensions.len())
            .filter(|&i| self.dimensions[i].role == role)
            .collect()
    }

    /// The position of the innermost M, N or K dimension.
    pub fn innermost(&self, role: Role) -> usize {
        *self.positions(role).last().expect("M, N and K are present")
    }

    pub fn factors(&self) -> [&Factor<'c>; 2] {
        [&self.lhs, &self.rhs]
    }

    /// The views that have an element for each result.
    pub fn result_views(&self) -> Vec<&View<'c>> {
        let mut views = vec![&self.sum];
        if let Start::Read(view) = &self.start {
            views.push(view);
        }
        views.extend(&self.epilogue.inputs);
        views.extend(&self.epilogue.outputs);
        views
    }

    fn extent(&self, positions: &[usize]) -> Option<i64> {
        let mut sizes = positions.iter().map(|&i| self.dimensions[i].size.known());
        sizes.try_fold(1_i64, |product, size| product.checked_mul(size?))
    }

    /// The elements along K in a group.
    pub fn group_depth(&self) -> Option<i64> {
        (self.extent(&self.positions(Role::K)[1..])).filter(|_| self.has_groups)
    }

    pub fn problem(&self) -> Problem {
        let extent = |role| self.extent(&self.positions(role));
        Problem {
            lhs: self.lhs.number,
            rhs: self.rhs.number,
            sum: self.groups.as_ref().map_or(self.sum_type, |it| it.sum_type),
            batch: extent(Role::Batch),
            m: extent(Role::M),
            n: extent(Role::N),
            k: extent(Role::K),
            group_depth: self.groups.as_ref().and(self.group_depth()),
            value_bits: self.factors().map(|it| it.value_bits),
            is_constant: self.factors().map(|it| it.view.is_constant()),
        }
    }

    fn views_mut(&mut self) -> Vec<&mut View<'c>> {
        let mut views = vec![&mut self.sum];
        for Factor {
            view,
            decoder,
            bounds,
            ..
        } in [&mut self.lhs, &mut self.rhs]
        {
            views.push(view);
            views.extend(bounds.iter_mut().map(|it| &mut it.subscript));
            views.extend(decoder.iter_mut().flat_map(|it| &mut it.formula.inputs));
        }
        views.extend(self.groups.iter_mut().flat_map(|it| &mut it.term.inputs));
        if let Start::Read(view) = &mut self.start {
            views.push(view);
        }
        views.extend(&mut self.epilogue.inputs);
        views.extend(&mut self.epilogue.outputs);
        views
    }
}
