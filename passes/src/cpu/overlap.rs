//! Refuses a call in which a sum would overwrite its own factor.

use crate::{
    checks::require,
    contraction::Contraction,
    element::element_bytes,
    memory::{Aliasing, Overlap, View},
};
use matrix_dialects::{Builder, Condition, Index};

pub fn check_apart<'c>(b: Builder<'c>, contraction: &Contraction<'c>, factor: &View<'c>) {
    let views = [factor, &contraction.sum];
    if Aliasing::CheckedAtRunTime.overlap(views[0].buffer, views[1].buffer) == Overlap::Never {
        return;
    }
    let sizes = Vec::from_iter(contraction.dimensions.iter().map(|it| it.size));
    let [(start, end), (sum_start, sum_end)] = views.map(|it| it.byte_range(&sizes));
    b.when(start.less_than(sum_end) & sum_start.less_than(end), || {
        // Two blocks of one matrix have their rows in turn, and yet share nothing.
        let pitches = views
            .into_iter()
            .flat_map(byte_strides)
            .filter(|it| !it.is(0));
        let alternate =
            pitches.map(|pitch| alternate(views, [start, sum_start], &sizes, pitch.max(1)));
        let is_harmless = alternate.chain(sizes.iter().map(|it| it.equals(0)));
        let is_harmless = is_harmless.fold(b.known_condition(false), |any, it| any | it);
        require(
            is_harmless,
            "the sum of this contraction overlaps one of its factors",
        );
    });
}

fn byte_strides<'c>(view: &View<'c>) -> Vec<Index<'c>> {
    let magnitude =
        |&it: &Index<'c>| it.max(it.builder().index(0) - it) * element_bytes(view.element());
    view.strides.iter().map(magnitude).collect()
}

/// Whether two views keep to different bytes of every `pitch`.
fn alternate<'c>(
    views: [&View<'c>; 2],
    starts: [Index<'c>; 2],
    sizes: &[Index<'c>],
    pitch: Index<'c>,
) -> Condition<'c> {
    let [first, second] = views.map(|view| {
        let steps = byte_strides(view).into_iter().zip(sizes);
        let spans = steps.map(|(stride, &size)| (stride % pitch) * (size - 1));
        spans.fold(
            pitch.builder().index(element_bytes(view.element())),
            |all, it| all + it,
        )
    });
    let distance = (starts[1] % pitch + pitch - starts[0] % pitch) % pitch;
    first.at_most(distance) & (distance + second).at_most(pitch)
}
