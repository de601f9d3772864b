//! Reads off a contraction what its plan depends on.

use super::{
    operands::scales,
    plan::{BoundLayout, Layouts, ViewLayout, instruction::Choice},
    weights::known_elements,
};
use crate::{
    contraction::{Bound, Contraction, Role},
    memory::View,
};
use matrix_dialects::Index;

pub fn layouts<'c>(contraction: &Contraction<'c>) -> Layouts {
    let layout = |view: &View<'c>| {
        let jumps = |pair: &[usize]| {
            view.strides[pair[0]] != view.strides[pair[1]] * contraction.dimensions[pair[1]].size
        };
        let has_seam = |&role: &Role| contraction.positions(role).windows(2).any(jumps);
        ViewLayout {
            offset: view.offset.known(),
            strides: view.strides.iter().map(|it| it.known()).collect(),
            seams: [Role::M, Role::N, Role::K]
                .into_iter()
                .filter(has_seam)
                .collect(),
            is_constant: view.is_constant(),
            is_marked_packed: view.is_marked_packed(),
            known: known_elements(view),
        }
    };
    Layouts {
        dimensions: Vec::from_iter(
            contraction
                .dimensions
                .iter()
                .map(|it| (it.role, it.size.known())),
        ),
        has_groups: contraction.has_groups,
        sums_groups: contraction.groups.is_some(),
        factors: contraction.factors().map(|it| layout(&it.view)),
        bounds: contraction
            .factors()
            .map(|it| it.bounds.iter().map(bound_layout).collect()),
        encodings: contraction
            .factors()
            .map(|it| Some(it.decoder.as_ref()?.stored)),
        scales: scales(contraction)
            .map(|(side, it)| (side, layout(it)))
            .collect(),
        results: contraction.result_views().into_iter().map(layout).collect(),
    }
}

fn bound_layout(bound: &Bound) -> BoundLayout {
    let number = |it: &Index| it.known().expect("a bound is static");
    BoundLayout {
        first: number(&bound.subscript.offset),
        steps: bound.subscript.strides.iter().map(number).collect(),
        size: bound.size,
    }
}

/// Drops the decoders that only make floats of integers, since whatever reads a factor can do that.
pub fn convert_as_read(contraction: &mut Contraction, choice: &mut Choice) {
    let factors = [&mut contraction.lhs, &mut contraction.rhs];
    for (factor, format) in factors.into_iter().zip(&mut choice.formats) {
        if let Some(decoder) = factor.decoder.take_if(|it| it.only_converts()) {
            format.source = decoder.stored;
        }
    }
}
