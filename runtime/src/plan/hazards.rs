//! Which dispatches must wait for which, and which temporaries can share memory.

use std::collections::{BTreeMap, BTreeSet};

use rspirv::dr::{Module, Operand};
use rspirv::spirv::Decoration;

use super::{ArgumentView, Kernel, Launch, Slot, Storage};

/// For each of each kernel's slots, whether the kernel may write it. It may unless every variable
/// at that slot is decorated `NonWritable`.
pub(crate) fn written_slots(module: &Module, kernels: &[Kernel]) -> Vec<Vec<bool>> {
    let mut decorations = BTreeMap::new();
    for annotation in &module.annotations {
        if let [Operand::IdRef(id), Operand::Decoration(kind), rest @ ..] = &annotation.operands[..]
        {
            decorations.insert((*id, *kind as u32), rest.first());
        }
    }
    let number = |id, kind: Decoration| match decorations.get(&(id, kind as u32))? {
        Some(Operand::LiteralBit32(number)) => Some(*number),
        _ => None,
    };
    let slot = |id| {
        Some(Slot {
            set: number(id, Decoration::DescriptorSet)?,
            binding: number(id, Decoration::Binding)?,
        })
    };
    let of_kernel = |kernel: &Kernel| {
        let name = Operand::LiteralString(kernel.name.clone());
        let entries = module.entry_points.iter();
        let entries = entries.filter(|entry| entry.operands.get(2) == Some(&name));
        let mut is_written = BTreeMap::new();
        for variable in entries.flat_map(|entry| &entry.operands[3..]) {
            if let Some(id) = variable.id_ref_any()
                && let Some(slot) = slot(id)
            {
                *is_written.entry(slot).or_default() |=
                    !decorations.contains_key(&(id, Decoration::NonWritable as u32));
            }
        }
        let slots = kernel.slots.iter();
        slots
            .map(|slot| *is_written.get(slot).unwrap_or(&true))
            .collect()
    };
    kernels.iter().map(of_kernel).collect()
}

/// Puts a barrier before each launch that conflicts with one since the last barrier: one of the
/// two writes a buffer that the other uses.
pub(super) fn place_barriers(
    launches: &mut [Launch],
    written_slots: &[Vec<bool>],
    arguments: &[ArgumentView],
) {
    let (mut used, mut written) = (BTreeSet::new(), BTreeSet::new());
    for launch in launches {
        let buffers = launch.buffers.iter().map(|&storage| match storage {
            Storage::Argument(i) => Storage::Argument(arguments[i].buffer),
            other => other,
        });
        let accesses: Vec<_> = buffers.zip(&written_slots[launch.kernel]).collect();
        launch.waits = (accesses.iter())
            .any(|&(buffer, &writes)| if writes { &used } else { &written }.contains(&buffer));
        if launch.waits {
            used.clear();
            written.clear();
        }
        used.extend(accesses.iter().map(|it| it.0));
        written.extend(accesses.iter().filter(|it| *it.1).map(|it| it.0));
    }
}

/// Renumbers the temporaries as scratch buffers, and returns those buffers' sizes. Two share one
/// only if a barrier already stands between their uses.
pub(super) fn share_temporaries(
    launches: &mut [Launch],
    temporary_bytes: &BTreeMap<usize, u64>,
) -> Vec<u64> {
    let barriers_before = launches.iter().scan(0, |count, launch| {
        *count += usize::from(launch.waits);
        Some(*count)
    });
    let times: Vec<usize> = barriers_before.collect();
    let mut last_use = BTreeMap::new();
    for (&time, launch) in times.iter().zip(&*launches) {
        for storage in &launch.buffers {
            if let Storage::Scratch(temporary) = storage {
                last_use.insert(*temporary, time);
            }
        }
    }
    let mut assigned = BTreeMap::new();
    // Each scratch buffer's size, and the last time at which it is needed.
    let mut scratch: Vec<(u64, usize)> = Vec::new();
    for (&time, launch) in times.iter().zip(launches) {
        for storage in &mut launch.buffers {
            let Storage::Scratch(number) = storage else {
                continue;
            };
            let (bytes, last) = (temporary_bytes[number], last_use[number]);
            *number = *assigned.entry(*number).or_insert_with(|| {
                let free = (0..scratch.len()).filter(|&i| scratch[i].1 < time);
                let chosen = free
                    .min_by_key(|&i| scratch[i].0.abs_diff(bytes))
                    .unwrap_or(scratch.len());
                scratch.resize(scratch.len().max(chosen + 1), (0, 0));
                scratch[chosen] = (scratch[chosen].0.max(bytes), last);
                chosen
            });
        }
    }
    scratch.into_iter().map(|(bytes, _)| bytes).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use Storage::{Argument, Scratch};

    /// Launches of a kernel that reads its first buffer and writes its second.
    fn copies(pairs: &[[Storage; 2]], arguments: &[ArgumentView]) -> Vec<Launch> {
        let launch = |buffers: &[Storage; 2]| Launch {
            kernel: 0,
            grid: [1; 3],
            buffers: buffers.into(),
            push_constants: Vec::new(),
            waits: false,
        };
        let mut launches: Vec<_> = pairs.iter().map(launch).collect();
        place_barriers(&mut launches, &[vec![false, true]], arguments);
        launches
    }

    #[test]
    fn views_of_one_buffer_conflict() {
        let pairs = [[Scratch(0), Argument(0)], [Argument(1), Scratch(1)]];
        for (buffer, waits) in [(0, true), (1, false)] {
            let second = ArgumentView {
                buffer,
                ..Default::default()
            };
            let launches = copies(&pairs, &[ArgumentView::default(), second]);
            assert_eq!(launches[1].waits, waits);
        }
    }

    #[test]
    fn temporaries_share_memory_only_when_their_uses_do_not_overlap() {
        let pairs = [[0, 1], [1, 2], [2, 3], [3, 1]].map(|pair| pair.map(Scratch));
        let mut launches = copies(&pairs, &[]);
        let bytes = BTreeMap::from([(0, 8), (1, 4), (2, 16), (3, 4)]);
        assert_eq!(share_temporaries(&mut launches, &bytes), [16, 4, 4]);
        let shared: Vec<_> = launches.into_iter().map(|it| it.buffers).collect();
        let wanted = [[0, 1], [1, 0], [0, 2], [2, 1]].map(|pair| pair.map(Scratch));
        assert_eq!(shared, wanted);
    }

    #[test]
    fn each_barrier_is_needed_and_none_is_missing_after_sharing() {
        let conflict = |x: &Launch, y: &Launch| {
            x.buffers.contains(&y.buffers[1]) || y.buffers.contains(&x.buffers[1])
        };
        let bytes = (0..24).map(|temporary| (temporary, 4)).collect();
        for seed in 0..200 {
            let mut rng = StdRng::seed_from_u64(seed);
            let mut draw = |time: usize| Scratch(time / 2 + rng.random_range(0..8));
            let pairs: Vec<_> = (0..32).map(|time| [draw(time), draw(time)]).collect();
            let mut launches = copies(&pairs, &[]);
            let groups: Vec<_> = launches.chunk_by(|_, next| !next.waits).collect();
            for pair in groups.windows(2) {
                assert!(pair[0].iter().any(|earlier| conflict(earlier, &pair[1][0])));
            }
            assert!(share_temporaries(&mut launches, &bytes).len() < 24);
            for group in launches.chunk_by(|_, next| !next.waits) {
                for (i, launch) in group.iter().enumerate() {
                    assert!(!group[..i].iter().any(|earlier| conflict(earlier, launch)));
                }
            }
        }
    }
}
