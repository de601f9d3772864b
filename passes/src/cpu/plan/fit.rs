//! Fits a microkernel's plan to how its contraction lies in memory.

use super::{BoundLayout, Layouts, PackedLayout, Placement, Plan, ViewLayout};
use crate::contraction::{Role, Side};
use num_integer::div_ceil;

/// The most elements in a convolution's window that is copied without a loop.
const LARGEST_WINDOW: i64 = 64;

/// The bounds are worked out for each element of the window, and fewer channels don't repay that.
const FEWEST_PADDED_CHANNELS: i64 = 16;

impl Plan {
    /// Settles which dimensions are joined, and what is packed when.
    pub fn fitted(self, layouts: &Layouts) -> Self {
        let inner_size = |role| match layouts.sizes(role)[..] {
            [_, .., inner] => inner,
            _ => None,
        };
        let mut plan = self.joining([Role::M, Role::N, Role::K].map(inner_size));
        let inner_depths = || {
            layouts
                .sizes(Role::K)
                .into_iter()
                .skip(1)
                .map(|it| it.expect("they are static"))
        };
        if layouts.has_groups {
            plan = plan.in_groups(&Vec::from_iter(inner_depths()));
        }
        let has_seam = |views: &[ViewLayout], role| views.iter().any(|it| it.seams.contains(&role));
        if let Some(side) = Side::BOTH
            .into_iter()
            .find(|&side| plan.is_image(layouts, side))
        {
            plan = plan.in_groups(&Vec::from_iter([1].into_iter().chain(inner_depths())));
            // Tiles run on into the next line, unless the result would then come apart.
            let is_ragged = inner_size(side.role()).is_some_and(|it| it % plan.widest(side) != 0);
            plan.joined[side] |= is_ragged && !has_seam(&layouts.results, side.role());
            plan.image = Some(side);
            plan.pads = !layouts.bounds[side].is_empty();
            // Each block repeats the work at the window's edges, so a slightly deeper one pays.
            plan.block_steps += plan.block_steps / 4;
        }
        plan.has_seams = [Role::M, Role::N, Role::K].into_iter().any(|role| {
            plan.joins(role)
                && (has_seam(&layouts.factors, role)
                    || role != Role::K && has_seam(&layouts.results, role))
        });
        for side in Side::BOTH {
            plan = plan.packing_beforehand(layouts, side).unwrap_or(plan);
        }
        if layouts.sums_groups {
            let mut copied = [0; 2];
            for scale in &layouts.scales {
                copied[scale.0] += i64::from(scale_layout(&plan, layouts, scale).is_none());
            }
            plan = plan.summing_groups(copied);
        }
        plan
    }

    /// Whether a factor's rows along K are short runs of neighbours, or of every other element.
    fn is_image(&self, layouts: &Layouts, side: Side) -> bool {
        let (view, format) = (&layouts.factors[side], self.choice.formats[side]);
        let depths = layouts.positions(Role::K);
        let mut window = depths[1..]
            .iter()
            .map(|&i| view.strides[i].and(layouts.dimensions[i].1));
        let window = window.try_fold(1_i64, |all, size| all.checked_mul(size?));
        (depths.len() > 1 || layouts.positions(side.role()).len() > 1)
            && matches!(layouts.inner_stride(view, side.role()), Some(1 | 2))
            && window.is_some_and(|it| (1..=LARGEST_WINDOW).contains(&it))
            && self.placements[side] == Placement::Scratch
            && self.group() == 1
            && format.source == format.packed
            && self.tile[side] >= self.lanes
            && !layouts.has_groups
            && !view.is_constant
    }

    /// Whether packing the image puts zeros where it leaves its bounds, at less cost than a padded copy.
    pub fn pads_while_packing(&self, layouts: &Layouts) -> bool {
        self.image.is_some_and(|side| {
            let channel = layouts.positions(Role::K)[0];
            let is_plain =
                |it: &BoundLayout| it.steps[channel] == 0 && it.steps.iter().all(|&it| it >= 0);
            layouts.bounds[side.other()].is_empty()
                && layouts.bounds[side].iter().all(is_plain)
                && layouts.dimensions[channel].1 >= Some(FEWEST_PADDED_CHANNELS)
        })
    }

    /// The plan with a factor packed before any call, if it is a marked argument or a constant that gains.
    fn packing_beforehand(mut self, layouts: &Layouts, side: Side) -> Option<Self> {
        let (view, is_packed) = (
            &layouts.factors[side],
            self.placements[side] == Placement::Scratch,
        );
        match layouts
            .stored_number(side, self.choice.formats[side])
            .zip(self.steps(layouts))
        {
            Some((number, steps)) => self = self.storing(side, number, steps),
            None => self.placements[side] = Placement::Stored,
        }
        let gains = || {
            let (known, packed) = (view.known?, PackedLayout::of(&self, layouts, side, view)?);
            // Weights with a decoder can't be read in any other way.
            let pays = layouts.encodings[side].is_some() || packed.is_compact_for(known);
            Some(packed.repeats_one_panel(known) || packed.is_within(known) && pays)
        };
        (view.is_marked_packed || is_packed && gains()?).then_some(self)
    }

    /// All the steps along K.
    fn steps(&self, layouts: &Layouts) -> Option<i64> {
        let sizes: Vec<_> = layouts.sizes(Role::K).into_iter().collect::<Option<_>>()?;
        let (inner, outer) = sizes.split_last()?;
        let lines = outer.iter().product::<i64>();
        Some(match self.joins(Role::K) {
            true => div_ceil(lines * inner, self.group()),
            false => lines * div_ceil(*inner, self.group()),
        })
    }
}

/// How a scale is packed while compiling, if it can be.
pub fn scale_layout(
    plan: &Plan,
    layouts: &Layouts,
    (side, view): &(Side, ViewLayout),
) -> Option<PackedLayout> {
    let (known, packed) = (view.known?, PackedLayout::of(plan, layouts, *side, view)?);
    let has_groups = plan.group_steps.is_none() || packed.along(Role::K)[0].0 > 0;
    let has_lanes = packed.padded(Role::Batch, 1) * packed.padded(side.role(), 1) > 0;
    (packed.is_within(known) && has_groups && has_lanes).then_some(packed)
}
