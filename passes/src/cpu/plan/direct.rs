//! Plans a direct convolution: vectors run along the filters, whose weights are packed beforehand,
//! and each pixel is broadcast from where it lies. So nothing is packed during a call.

use super::{Layouts, PackedLayout, Placement, Plan};
use crate::contraction::{Role, Side};
use num_integer::div_ceil;

/// The most pixels in a tile. Two vectors for each leave three of 32 registers.
const MOST_PIXELS: i64 = 14;

/// Pixels this far apart fall into few sets of L1, so a tile takes half as many.
const ALIASED_BYTES: i64 = 2048;

/// Shorter lines leave too few sums to hide a multiplication's latency.
const FEWEST_PIXELS: i64 = 4;

/// Fewer products than this don't repay transposing their sums.
const FEWEST_TRANSPOSED_STEPS: i64 = 64;

/// The widest window, whose taps along a line are unrolled.
const MOST_TAPS: i64 = 16;

/// What the innermost K dimensions are. The others are loops round them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DirectLoops {
    /// Whether the last is the window's taps along a line, which are unrolled.
    pub has_taps: bool,
    /// Whether the one before is the channels, on which no bound depends.
    pub has_channels: bool,
}

/// What makes a contraction a direct convolution.
pub struct Direct {
    pub image: Side,
    /// The K dimensions from the outermost loop in.
    pub depths: Vec<usize>,
    pub loops: DirectLoops,
}

impl Direct {
    pub fn of(layouts: &Layouts, lanes: i64) -> Option<Self> {
        Side::BOTH
            .into_iter()
            .find_map(|image| Self::with_image(layouts, lanes, image))
    }

    fn with_image(layouts: &Layouts, lanes: i64, image: Side) -> Option<Self> {
        let (view, weights, bounds) = (
            &layouts.factors[image],
            image.other(),
            &layouts.bounds[image],
        );
        let strides: Vec<_> = view.strides.iter().copied().collect::<Option<_>>()?;
        let (pixels, mut depths) = (layouts.positions(image.role()), layouts.positions(Role::K));
        let (&[filters], &line) = (&layouts.positions(weights.role())[..], pixels.last()?) else {
            return None;
        };
        // The number of images may be dynamic. The plan is then that for one.
        let size = |(i, it): (usize, &(Role, Option<i64>))| match it.1 {
            None => (i == pixels[0] && i != line).then_some(1),
            size => size.filter(|&it| it > 0),
        };
        let sizes: Vec<_> = layouts
            .dimensions
            .iter()
            .enumerate()
            .map(size)
            .collect::<Option<_>>()?;
        let count = |dimensions: &[usize]| {
            dimensions
                .iter()
                .fold(1_i64, |all, &i| all.saturating_mul(sizes[i]))
        };
        let reach: i64 = (pixels.iter().chain(&depths))
            .map(|&i| (sizes[i] - 1) * strides[i].abs())
            .sum();
        let is_bounded = |i: usize| bounds.iter().any(|it| it.steps[i] != 0);
        let moves_with_line = |i: usize| {
            bounds
                .iter()
                .any(|it| it.steps[i] != 0 && it.steps[line] != 0)
        };
        let windows_overlap = count(&pixels).saturating_mul(count(&depths)) > reach + 1;

        // The taps along a line come last, and before them the longest loop, which is over channels.
        let taps = depths
            .iter()
            .copied()
            .find(|&i| moves_with_line(i))
            .or_else(|| {
                let short = depths
                    .iter()
                    .copied()
                    .filter(|&i| sizes[i] <= MOST_TAPS && !is_bounded(i) && depths.len() > 1);
                short.min_by_key(|&i| strides[i].abs())
            });
        depths.sort_by_key(|&i| (Some(i) == taps, !is_bounded(i), sizes[i]));
        let has_one_of = |dimensions: &[usize], steps: &[i64]| {
            dimensions.iter().filter(|&&i| steps[i] != 0).count() <= 1
        };
        let are_simple = bounds.iter().all(|bound| {
            let others = (0..sizes.len()).filter(|i| !pixels.contains(i) && !depths.contains(i));
            let has_taps = taps.is_some_and(|i| bound.steps[i] != 0);
            has_one_of(&pixels, &bound.steps)
                && has_one_of(&depths, &bound.steps)
                && others.into_iter().all(|i| bound.steps[i] == 0)
                && (has_taps == (bound.steps[line] != 0)
                    || depths.iter().all(|&i| bound.steps[i] == 0))
        });
        // Vectors along so few pixels would leave a fifth of their lanes idle.
        let is_ragged = is_transposed(layouts, weights)
            && 5 * count(&pixels) < 4 * div_ceil(count(&pixels), lanes) * lanes;
        let suits = layouts.factors[weights].known.is_some()
            && layouts.bounds[weights].is_empty()
            && !view.is_constant
            && !layouts.has_groups
            && layouts.encodings == [None; 2]
            && (windows_overlap || !bounds.is_empty() || is_ragged)
            && are_simple
            && taps.is_none_or(|i| sizes[i] <= MOST_TAPS)
            && sizes[line] >= FEWEST_PIXELS
            && 4 * sizes[filters] >= 3 * div_ceil(sizes[filters], lanes) * lanes
            && (!is_transposed(layouts, weights) || count(&depths) >= FEWEST_TRANSPOSED_STEPS);
        let has_channels = depths.iter().any(|&i| Some(i) != taps && !is_bounded(i));
        let loops = DirectLoops {
            has_taps: taps.is_some(),
            has_channels,
        };
        suits.then_some(Self {
            image,
            depths,
            loops,
        })
    }
}

/// Whether the results of neighbouring filters are not neighbours.
fn is_transposed(layouts: &Layouts, weights: Side) -> bool {
    let stride = |view| layouts.inner_stride(view, weights.role());
    stride(&layouts.results[0]) != Some(1)
}

impl Plan {
    /// `layouts` have the image on the left, and K in the order of [`Direct::depths`].
    pub fn direct(self, layouts: &Layouts, loops: DirectLoops, registers: i64) -> Option<Self> {
        let [pixels, filters] = [Role::M, Role::N].map(|role| layouts.sizes(role).pop().flatten());
        let (pixels, all_vectors) = (pixels?, div_ceil(filters?, self.lanes));
        let apart =
            layouts.inner_stride(&layouts.factors[Side::Lhs], Role::M)? * self.choice.word_bytes();
        let most_pixels = if apart % ALIASED_BYTES == 0 {
            MOST_PIXELS / 2
        } else {
            MOST_PIXELS
        };
        // The weights of a step and one pixel take registers too.
        let rows = div_ceil(
            pixels,
            div_ceil(pixels, most_pixels.min((registers - 3) / 2)),
        );
        let most_vectors = (registers - 1) / (rows + 1);
        let vectors = div_ceil(all_vectors, div_ceil(all_vectors, most_vectors));
        let plan = Self {
            tile: [rows, vectors * self.lanes],
            direct: Some(loops),
            pads: !layouts.bounds[Side::Lhs].is_empty(),
            unroll: 1,
            block_steps: i64::from(i32::MAX),
            band_steps: None,
            placements: [Placement::InPlace, Placement::Stored],
            joined: [false, false, true],
            spill_rows: div_ceil(rows, self.lanes) * self.lanes,
            ..self
        };
        let weights = &layouts.factors[Side::Rhs];
        let (known, packed) = (
            weights.known?,
            PackedLayout::of(&plan, layouts, Side::Rhs, weights)?,
        );
        (packed.is_within(known) && packed.is_compact_for(known)).then_some(plan)
    }
}
