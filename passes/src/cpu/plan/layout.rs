//! What is statically known of where a contraction's operands lie, free of MLIR.

use super::{
    Arrangement,
    instruction::{Choice, Format},
};
use crate::contraction::{Number, Role, Side};
use matrix_runtime::ElementType;

#[derive(Clone, Debug)]
pub struct Layouts {
    /// Each dimension's role and static size, in the contraction's order.
    pub dimensions: Vec<(Role, Option<i64>)>,
    /// Whether the first K numbers groups.
    pub has_groups: bool,
    /// Whether each group's sums are scaled before they are added up.
    pub sums_groups: bool,
    pub factors: [ViewLayout; 2],
    /// Outside any of its bounds a factor is zero, and has no memory.
    pub bounds: [Vec<BoundLayout>; 2],
    /// For a factor with a decoder, the numbers that it holds.
    pub encodings: [Option<Number>; 2],
    /// The inputs of a decoder or of the groups' term, each with the side that it varies along.
    pub scales: Vec<(Side, ViewLayout)>,
    /// Whatever has an element for each result.
    pub results: Vec<ViewLayout>,
}

#[derive(Clone, Debug)]
pub struct ViewLayout {
    pub offset: Option<i64>,
    pub strides: Vec<Option<i64>>,
    /// The roles whose dimensions one stride can't take it through.
    pub seams: Vec<Role>,
    /// Whether its elements are known before a call.
    pub is_constant: bool,
    pub is_marked_packed: bool,
    /// Its buffer's elements, if they are known while compiling.
    pub known: Option<Known>,
}

/// `0 ≤ first + Σ index[i] · steps[i] < size`.
#[derive(Clone, Debug)]
pub struct BoundLayout {
    pub first: i64,
    pub steps: Vec<i64>,
    pub size: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub count: i64,
    pub is_splat: bool,
}

impl Layouts {
    /// The positions in `dimensions` of those with a role.
    pub fn positions(&self, role: Role) -> Vec<usize> {
        Vec::from_iter((0..self.dimensions.len()).filter(|&i| self.dimensions[i].0 == role))
    }

    pub fn sizes(&self, role: Role) -> Vec<Option<i64>> {
        Vec::from_iter(
            self.positions(role)
                .into_iter()
                .map(|i| self.dimensions[i].1),
        )
    }

    /// A view's stride along the innermost M, N or K.
    pub fn inner_stride(&self, view: &ViewLayout, role: Role) -> Option<i64> {
        view.strides[*self.positions(role).last()?]
    }

    /// What a constant factor is kept as, if that is narrower than the instruction takes it.
    pub fn stored_number(&self, side: Side, format: Format) -> Option<Number> {
        let is_narrow = (4..format.packed.element.bits()).contains(&format.source.element.bits());
        let biased = Number {
            signed: format.source.signed != format.flipped,
            ..format.source
        };
        self.encodings[side].or((is_narrow && self.factors[side].is_constant).then_some(biased))
    }

    pub fn arrangement(&self, choice: &Choice, side: Side) -> Arrangement {
        let (view, stored) = (
            &self.factors[side],
            self.stored_number(side, choice.formats[side]),
        );
        // Where it lies, a nibble takes a whole byte.
        let is_nibbles = stored.is_some_and(|it| it.element == ElementType::I4);
        let is_readable = !view.is_marked_packed && self.encodings[side].is_none() && !is_nibbles;
        let is_contiguous = |role| is_readable && self.inner_stride(view, role) == Some(1);
        Arrangement {
            along_width: is_contiguous(side.role()),
            along_depth: is_contiguous(Role::K),
            one_depth: self.positions(Role::K).len() == 1
                || self.has_groups && !view.seams.contains(&Role::K),
            is_narrow: stored.is_some(),
        }
    }
}
