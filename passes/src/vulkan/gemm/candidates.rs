//! The tilings that a tuner tries.

use super::{LEAST_PART, instruction::Instruction, one_matrix::OneMatrix, tiling::Staged};
use crate::contraction::{Number, Problem};
use matrix_runtime::profile::{Component, PreferredTiling, Profile, Tiling};

/// The tilings worth timing in place of the one that a contraction got, which comes first.
pub fn candidate_tilings(used: &PreferredTiling, device: &Profile) -> Vec<PreferredTiling> {
    let of_width = device
        .multiplies
        .iter()
        .filter(|it| it.a.element().bits() == used.operand_bits);
    let widest = of_width.max_by_key(|it| it.c.element().bits());
    let components = widest.map_or([Component::F32; 3], |it| [it.a, it.b, it.c]);
    let [lhs, rhs, sum] = components.map(|it| Number {
        element: it.element(),
        signed: it.is_signed() || it.element().is_float(),
    });
    let [m, n, k] = used.size.map(|size| Some(size? as i64));
    let (sum, batch) = (sum.element, Some(1));
    let problem = Problem {
        batch,
        m,
        n,
        k,
        ..Problem::of_types([lhs, rhs], sum)
    };
    let cooperative = Instruction::all_for(&problem, device).first().copied();
    let Some(instruction) = cooperative.or(Instruction::scalar(&problem)) else {
        return Vec::new();
    };
    let mut candidates = vec![*used];
    let first = Staged::of_tiling(instruction, used.tiling, device);
    for mut plan in variations(first, &problem, device) {
        plan.trim_to(&problem);
        let candidate = plan.as_preference(&problem);
        if plan.fits(device) && !candidates.contains(&candidate) {
            candidates.push(candidate);
        }
    }
    let is_possible =
        |&tiling: &Tiling| OneMatrix::new(instruction, tiling, &problem, device).is_some();
    let one_matrix = one_matrix_tilings(used.tiling, device).filter(is_possible);
    candidates.extend(one_matrix.map(|tiling| PreferredTiling { tiling, ..*used }));
    candidates
}

fn one_matrix_tilings(like: Tiling, device: &Profile) -> impl Iterator<Item = Tiling> {
    let size = device.subgroup_size;
    let workgroups = [
        ([128, 128], 128),
        ([128, 128], 256),
        ([128, 256], 256),
        ([256, 128], 256),
        ([64, 64], size),
    ];
    workgroups
        .into_iter()
        .flat_map(move |([m, n], invocations)| {
            [32, 64, 128].map(|k| Tiling {
                tile: [m, n, k],
                subgroups: [invocations / size, 1],
                split_k: None,
                one_matrix: true,
                ..like
            })
        })
}

fn variations(first: Staged, problem: &Problem, device: &Profile) -> Vec<Staged> {
    // Subgroups, and each one's accumulators. A tile is 128 or 256 a side with 16×16 fragments.
    const LAYOUTS: [([i64; 2], [i64; 2]); 9] = [
        ([2, 2], [4, 4]),
        ([4, 2], [2, 4]),
        ([2, 4], [4, 2]),
        ([4, 4], [2, 2]),
        ([2, 4], [4, 4]),
        ([4, 2], [4, 4]),
        ([4, 4], [4, 4]),
        ([2, 2], [4, 2]),
        ([2, 2], [2, 2]),
    ];
    const SCALAR_LAYOUTS: [([i64; 2], [i64; 2]); 6] = [
        ([4, 2], [2, 2]),
        ([2, 2], [4, 2]),
        ([4, 2], [2, 4]),
        ([2, 2], [2, 2]),
        ([2, 2], [2, 1]),
        ([4, 2], [1, 1]),
    ];
    let layouts: &[_] = if first.instruction.is_scalar() {
        &SCALAR_LAYOUTS
    } else {
        &LAYOUTS
    };
    let mut plans = vec![
        Staged {
            group_rows: 1,
            ..first
        },
        Staged {
            group_rows: 16,
            ..first
        },
    ];
    if first.instruction.operand_bits() == 16 {
        let k_major = !first.k_major;
        plans.push(Staged { k_major, ..first });
    }
    for &(subgroups, fragments) in layouts {
        for (steps, stages) in [(1, 2), (2, 2), (2, 1), (4, 2), (4, 1)] {
            let plan = Staged {
                subgroups,
                fragments,
                steps,
                stages,
                ..first
            };
            let tiles = |i, size: Option<i64>| Some((size? - 1) / plan.tile(i) + 1);
            let tiles =
                (tiles(0, problem.m).zip(tiles(1, problem.n))).map(|(x, y)| x.saturating_mul(y));
            let is_thin = tiles.is_some_and(|it| it < device.compute_units.into());
            let splits = [2, 4, 8].into_iter().filter(|parts| {
                is_thin && steps > 1 && problem.k.is_some_and(|k| k >= parts * LEAST_PART)
            });
            plans.push(plan);
            plans.extend(splits.map(|parts| Staged {
                split_k: Some(parts),
                ..plan
            }));
        }
    }
    plans
}
