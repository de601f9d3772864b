//! How a contraction is shared out among workgroups and subgroups, within a device's limits.

use super::{
    LEAST_PART,
    instruction::{Instruction, SCALAR_BLOCK, SCALAR_GRID},
};
use crate::contraction::{Problem, Reason};
use matrix_runtime::profile::{PreferredTiling, Profile, Tiling};
use std::fmt;

/// The widest load, in bytes.
pub const WIDEST_LOAD: i64 = 16;

/// Everything is unrolled, so these bound a kernel's size.
const MOST_FRAGMENTS: i64 = 64;
const MOST_STEPS: i64 = 16;

/// For a device whose profile prefers nothing.
const DEFAULT_TILING: Tiling = Tiling {
    tile: [128, 128, 32],
    subgroups: [2, 2],
    stages: 2,
    group_rows: 8,
    split_k: None,
    one_matrix: false,
    k_major: false,
};

/// The same without cooperative matrices: 8×8 sums for each invocation. It stays under the 32 KiB
/// of workgroup memory that phones and Apple's GPUs have, so that its plans run on any device.
const DEFAULT_SCALAR_TILING: Tiling = Tiling {
    tile: [128, 128, 8],
    subgroups: [4, 2],
    ..DEFAULT_TILING
};

/// The plan of a staged kernel. Pairs are for M and N, and so for the left and the right factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Staged {
    pub instruction: Instruction,
    pub subgroup_size: i64,
    /// The subgroups of a workgroup.
    pub subgroups: [i64; 2],
    /// The accumulators of a subgroup.
    pub fragments: [i64; 2],
    /// The multiplications along K in one slab.
    pub steps: i64,
    pub stages: i64,
    pub group_rows: i64,
    pub split_k: Option<i64>,
    /// Whether both slabs run along K, whichever way the factors lie.
    pub k_major: bool,
}

/// One factor's slab in workgroup memory: lines of chunks, each line with one chunk of padding so
/// that a fragment's lines fall in different banks.
#[derive(Clone, Copy, Debug)]
pub struct SlabShape {
    pub lines: i64,
    pub chunks_per_line: i64,
    pub chunk_bytes: i64,
    /// The elements in a chunk.
    pub lanes: i64,
}

impl SlabShape {
    pub fn pitch(self) -> i64 {
        self.chunks_per_line + 1
    }

    /// The chunks that it takes, padding included.
    pub fn room(self) -> i64 {
        self.lines * self.pitch()
    }
}

impl Staged {
    pub fn new(problem: &Problem, device: &Profile) -> Result<Self, Reason> {
        problem.require_outer_product()?;
        let mut instructions = Instruction::all_for(problem, device).into_iter();
        instructions
            .find_map(|instruction| Self::fitted(instruction, DEFAULT_TILING, problem, device))
            .ok_or_else(|| problem.unsupported_types())
    }

    /// The plan without cooperative matrices.
    pub fn scalar(problem: &Problem, device: &Profile) -> Option<Self> {
        problem.require_outer_product().ok()?;
        Self::fitted(
            Instruction::scalar(problem)?,
            DEFAULT_SCALAR_TILING,
            problem,
            device,
        )
    }

    fn fitted(
        instruction: Instruction,
        default: Tiling,
        problem: &Problem,
        device: &Profile,
    ) -> Option<Self> {
        let preferred = preferences(instruction, problem, device).find(|it| !it.tiling.one_matrix);
        let tiling = preferred.map_or(default, |it| it.tiling);
        let mut plan = Self::of_tiling(instruction, tiling, device);
        plan.trim_to(problem);
        if preferred.is_none_or(|it| it.size == [None; 3]) {
            plan.spread_out(problem, device);
        }
        std::iter::successors(Some(plan), |it| it.smaller(device)).find(|it| it.fits(device))
    }

    pub fn of_tiling(instruction: Instruction, tiling: Tiling, device: &Profile) -> Self {
        let multiply = instruction.multiply;
        let times = |whole: u32, part: u32| i64::from(whole / part).max(1);
        let fragments = |i: usize, side| times(tiling.tile[i], tiling.subgroups[i] * side);
        Self {
            instruction,
            subgroup_size: match instruction.is_scalar() {
                true => SCALAR_GRID[0] * SCALAR_GRID[1],
                false => device.subgroup_size.into(),
            },
            subgroups: tiling.subgroups.map(i64::from),
            fragments: [fragments(0, multiply.m), fragments(1, multiply.n)],
            steps: times(tiling.tile[2], multiply.k),
            stages: tiling.stages.into(),
            group_rows: tiling.group_rows.into(),
            split_k: tiling.split_k.map(i64::from),
            // GPUs load bytes into fragments at speed only along K.
            k_major: !instruction.is_scalar()
                && (tiling.k_major || instruction.operand_bits() == 8),
        }
    }

    /// The entry of a profile that would choose this plan for problems like this one.
    pub fn as_preference(&self, problem: &Problem) -> PreferredTiling {
        PreferredTiling {
            operand_bits: self.instruction.operand_bits(),
            size: known_sizes(problem),
            tiling: Tiling {
                tile: [self.tile(0), self.tile(1), self.depth()].map(|it| it as u32),
                subgroups: self.subgroups.map(|it| it as u32),
                stages: self.stages as u32,
                group_rows: self.group_rows as u32,
                split_k: self.split_k.map(|it| it as u32),
                one_matrix: false,
                k_major: self.k_major && self.instruction.operand_bits() > 8,
            },
        }
    }

    /// A fragment's extent along M or N.
    pub fn side(&self, i: usize) -> i64 {
        self.instruction.side(i)
    }

    /// A workgroup's extent along M or N.
    pub fn tile(&self, i: usize) -> i64 {
        self.subgroups[i] * self.fragments[i] * self.side(i)
    }

    pub fn step_depth(&self) -> i64 {
        self.instruction.multiply.k.into()
    }

    /// A slab's extent along K.
    pub fn depth(&self) -> i64 {
        self.steps * self.step_depth()
    }

    pub fn subgroup_count(&self) -> i64 {
        self.subgroups[0] * self.subgroups[1]
    }

    pub fn invocations(&self) -> i64 {
        self.subgroup_count() * self.subgroup_size
    }

    /// A factor's slab, whose lines run along K or else along the factor's own side of the tile.
    pub fn slab(&self, i: usize, along_k: bool) -> SlabShape {
        let bytes = self.instruction.multiply.a.element().bytes() as i64;
        let (lines, length, fragment_length) = match along_k {
            true => (self.tile(i), self.depth(), self.step_depth()),
            false => (self.depth(), self.tile(i), self.side(i)),
        };
        let chunk_bytes = match self.instruction.is_scalar() {
            true => SCALAR_BLOCK * bytes,
            false => WIDEST_LOAD.min(fragment_length * bytes),
        };
        SlabShape {
            lines,
            chunks_per_line: length * bytes / chunk_bytes,
            chunk_bytes,
            lanes: chunk_bytes / bytes,
        }
    }

    /// The most workgroup memory that it takes, whichever way the factors lie.
    fn memory(&self) -> i64 {
        let bytes = |shape: SlabShape| shape.room() * shape.chunk_bytes;
        let slab = |i| bytes(self.slab(i, true)).max(bytes(self.slab(i, false)));
        let sum_bytes = self.instruction.multiply.c.element().bytes() as i64;
        let scratch = match self.instruction.is_scalar() {
            true => 0,
            false => self.subgroup_count() * self.side(0) * self.side(1) * sum_bytes,
        };
        self.stages * (slab(0) + slab(1)) + scratch
    }

    fn has_too_many_invocations(&self, device: &Profile) -> bool {
        let limits = &device.limits;
        self.invocations()
            > limits
                .workgroup_invocations
                .min(limits.workgroup_size[0])
                .into()
    }

    pub fn fits(&self, device: &Profile) -> bool {
        self.memory() <= device.limits.workgroup_memory.into()
            && !self.has_too_many_invocations(device)
            && self.fragments[0] * self.fragments[1] <= MOST_FRAGMENTS
            && self.steps <= MOST_STEPS
    }

    /// The next plan to try if this one doesn't fit.
    fn smaller(mut self, device: &Profile) -> Option<Self> {
        let halve_larger = |pair: &mut [i64; 2]| pair[usize::from(pair[1] > pair[0])] /= 2;
        if self.has_too_many_invocations(device) {
            halve_larger(&mut self.subgroups);
        } else if self.fragments[0] * self.fragments[1] > MOST_FRAGMENTS {
            halve_larger(&mut self.fragments);
        } else if self.steps > 2 {
            self.steps /= 2;
        } else if self.stages > 1 {
            self.stages = 1;
        } else if self.fragments != [1, 1] {
            halve_larger(&mut self.fragments);
        } else {
            halve_larger(&mut self.subgroups);
        }
        (self.subgroup_count() > 0).then_some(self)
    }

    /// Halves each extent while the half still covers a static size.
    pub fn trim_to(&mut self, problem: &Problem) {
        for (i, size) in [problem.m, problem.n].into_iter().enumerate() {
            while self.tile(i) > self.side(i) && size.is_some_and(|it| it <= self.tile(i) / 2) {
                match self.fragments[i] >= self.subgroups[i] {
                    true => self.fragments[i] /= 2,
                    false => self.subgroups[i] /= 2,
                }
            }
        }
        while self.steps > 1 && problem.k.is_some_and(|it| it <= self.depth() / 2) {
            self.steps /= 2;
        }
        if problem.k.is_some_and(|it| it <= self.depth()) {
            self.stages = 1;
        }
    }

    /// Takes smaller tiles while half the device would idle even with K split.
    fn spread_out(&mut self, problem: &Problem, device: &Profile) {
        let [Some(batch), Some(m), Some(n), Some(k)] =
            [problem.batch, problem.m, problem.n, problem.k]
        else {
            return;
        };
        loop {
            let tiles = |i, size: i64| (size - 1) / self.tile(i) + 1;
            let counts = [batch, tiles(0, m), tiles(1, n), (k / LEAST_PART).max(1)];
            let groups = counts.into_iter().fold(1, i64::saturating_mul);
            let larger = usize::from(self.fragments[1] > self.fragments[0]);
            let fewest = if self.instruction.is_scalar() { 1 } else { 2 };
            if groups > (device.compute_units / 2).into() || self.fragments[larger] < 2 * fewest {
                return;
            }
            self.fragments[larger] /= 2;
        }
    }
}

impl fmt::Display for Staged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([down, across], [rows, columns]) = (self.subgroups, [self.tile(0), self.tile(1)]);
        write!(
            f,
            "staged GEMM: tile {rows}x{columns}, K step {}, subgroups {down}x{across} of {}, stages {}, ",
            self.depth(),
            self.subgroup_size,
            self.stages
        )?;
        match self.instruction.is_scalar() {
            true => f.write_str("scalar sums")?,
            false => write!(f, "fragment {}", self.instruction.multiply)?,
        }
        if self.k_major {
            f.write_str(", K-major")?;
        }
        (self.split_k).map_or(Ok(()), |parts| write!(f, ", split-K {parts}"))
    }
}

/// The profile's tilings for a problem, the one that it prefers first.
pub fn preferences<'d>(
    instruction: Instruction,
    problem: &Problem,
    device: &'d Profile,
) -> impl Iterator<Item = &'d PreferredTiling> + use<'d> {
    let (bits, size) = (instruction.operand_bits(), known_sizes(problem));
    (device.tilings.iter().rev()).filter(move |it| it.applies(bits, size))
}

fn known_sizes(problem: &Problem) -> [Option<u64>; 3] {
    [problem.m, problem.n, problem.k].map(|size| Some(size? as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{contraction::Number, vulkan::candidate_tilings};
    use matrix_runtime::ElementType::{self, *};

    fn problem(lhs: Number, rhs: Number, sum: ElementType, [m, n, k]: [Option<i64>; 3]) -> Problem {
        let batch = Some(1);
        Problem {
            batch,
            m,
            n,
            k,
            ..Problem::of_types([lhs, rhs], sum)
        }
    }

    fn halves(size: [Option<i64>; 3]) -> Problem {
        problem(Number::signed(F16), Number::signed(F16), F32, size)
    }

    fn tiling(problem: &Problem, device: &Profile) -> String {
        Staged::new(problem, device)
            .unwrap()
            .as_preference(problem)
            .tiling
            .to_string()
    }

    #[test]
    fn large_and_dynamic_problems_get_the_profiles_own_tiling() {
        for name in Profile::built_in_names() {
            let device = Profile::find(name).unwrap();
            for size in [[None; 3], [Some(4096); 3]] {
                let bytes = problem(Number::signed(I8), Number::signed(I8), I32, size);
                assert_eq!(
                    tiling(&halves(size), &device),
                    device.tilings[0].tiling.to_string()
                );
                assert_eq!(
                    tiling(&bytes, &device),
                    device.tilings[1].tiling.to_string()
                );
            }
        }
    }

    #[test]
    fn tiles_shrink_for_small_problems_but_not_for_thin_ones_that_can_split() {
        let tiling = |size: [i64; 3]| tiling(&halves(size.map(Some)), &Profile::default());
        assert_eq!(tiling([16, 16, 16]), "16x16x16-w1x1-s1-g8");
        assert_eq!(tiling([512, 512, 64]), "64x64x32-w2x2-s2-g8");
        assert_eq!(tiling([128, 4096, 4096]), "128x128x32-w2x2-s2-g8");
    }

    #[test]
    fn a_tiling_beyond_the_device_is_cut_down() {
        let mut device = Profile::default();
        device.limits.workgroup_memory = 16384;
        device.limits.workgroup_invocations = 128;
        device.tilings[0].tiling.tile = [1024, 1000, 1024];
        device.tilings[0].tiling.subgroups = [7, 9];
        let plan = Staged::new(&halves([None; 3]), &device).unwrap();
        assert!(
            plan.memory() <= 16384 && plan.invocations() <= 128,
            "{plan:?}"
        );
        device.limits.workgroup_memory = 16;
        assert!(Staged::new(&halves([None; 3]), &device).is_err());
    }

    #[test]
    fn each_candidate_is_what_a_profile_that_prefers_it_gives() {
        for name in Profile::built_in_names() {
            let device = Profile::find(name).unwrap();
            for problem in [[None; 3], [Some(4096); 3], [128, 4096, 4096].map(Some)].map(halves) {
                let used = Staged::new(&problem, &device)
                    .unwrap()
                    .as_preference(&problem);
                let candidates = candidate_tilings(&used, &device);
                assert!(candidates.len() > 20, "{name}: {}", candidates.len());
                for candidate in candidates.into_iter().filter(|it| !it.tiling.one_matrix) {
                    let mut tuned = device.clone();
                    tuned.prefer(candidate);
                    assert_eq!(tiling(&problem, &tuned), candidate.tiling.to_string());
                }
            }
        }
    }

    #[test]
    fn signs_are_corrected_only_where_the_device_lacks_them() {
        let mixed = problem(Number::signed(I8), Number::unsigned(I8), I32, [None; 3]);
        let flipped = |name| {
            Staged::new(&mixed, &Profile::find(name).unwrap())
                .unwrap()
                .instruction
                .flipped
        };
        assert_eq!(
            [flipped("amd"), flipped("nvidia")],
            [[false, false], [false, true]]
        );
    }
}
