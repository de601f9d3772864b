//! How a streaming kernel's points are shared out. A plan is plain data, made without MLIR.

use matrix_runtime::profile::Profile;
use std::fmt;

/// The widest load that devices have.
pub const CHUNK_BYTES: i64 = 16;
/// The least that memory delivers at once, which neighbouring invocations should read together.
const SECTOR_BYTES: i64 = 32;
/// The invocations on each compute unit that it takes to hide the latency of memory.
const BUSY_INVOCATIONS: i64 = 1024;
const WORKGROUP: i64 = 128;
const LARGE_WORKGROUP: i64 = 256;
/// The most points that an invocation unrolls, and the most ops that they may come to.
const MOST_POINTS: i64 = 256;
const MOST_OPS: i64 = 8192;
/// The most rows that share the loads of a vector, and the longest loop that is unrolled whole.
const MOST_COPIES: i64 = 8;
/// The most elements of a row that an invocation keeps in registers between passes.
const MOST_KEPT: i64 = 32;
/// The blocks for each invocation that take longer than a second dispatch does.
const LONG_SHARE: i64 = 16;
/// What a dynamic size is taken for.
pub const TYPICAL_SIZE: i64 = 4096;

/// What a plan is made from.
#[derive(Debug)]
pub struct Shape {
    pub loops: Vec<LoopShape>,
    /// The loops, from the outermost in the largest operand's memory to the innermost.
    pub order: Vec<usize>,
    /// The size of the largest operand's elements.
    pub element_bytes: i64,
    /// How many times a row is gone through, and the words that its reductions give.
    pub passes: i64,
    pub words: i64,
    /// The size of the body.
    pub ops: i64,
}

#[derive(Debug)]
pub struct LoopShape {
    pub size: Option<i64>,
    pub is_reduced: bool,
    /// The largest operand's stride, where that is static.
    pub stride: Option<i64>,
    /// Whether some other operand that runs along the row stays the same along this loop.
    pub shares_loads: bool,
}

/// Each invocation unrolls a block of points at a time. A team of invocations shares a block of
/// rows, and a workgroup holds one team or more.
#[derive(Debug, PartialEq)]
pub struct Plan {
    /// A block's size along each loop.
    pub block: Vec<i64>,
    /// The neighbouring elements of the largest operand that a block was chosen to hold.
    pub vector_width: i64,
    /// The loop, if any, whose last block may reach past its end.
    pub ragged: Option<usize>,
    pub order: Vec<usize>,
    pub workgroup: i64,
    pub team: i64,
    /// How far apart a team's members are in their workgroup.
    pub spacing: i64,
    /// The invocations that are expected to be in one subgroup.
    pub subgroup: i64,
    /// The workgroups that share a row.
    pub parts: i64,
    /// The number of blocks that a member keeps in registers, if that is all of its share.
    pub kept_blocks: Option<i64>,
}

impl Plan {
    /// With `wide`, blocks are chosen so that the largest operand is read in whole chunks.
    pub fn new(shape: &Shape, device: &Profile, wide: bool) -> Self {
        let mut plan = Self {
            block: vec![1; shape.loops.len()],
            vector_width: 1,
            ragged: None,
            order: shape.order.clone(),
            workgroup: WORKGROUP,
            team: 1,
            spacing: 1,
            subgroup: i64::from(device.subgroup_size),
            parts: 1,
            kept_blocks: None,
        };
        let room = MOST_POINTS.min(MOST_OPS / shape.ops.max(1)).max(1);
        let chunk = if wide {
            CHUNK_BYTES / shape.element_bytes
        } else {
            1
        };
        plan.vector_width = plan.take_chunk(shape, chunk.min(power_below(room)));
        plan.unroll_repeats(shape, room);
        if shape.loops.iter().any(|it| it.is_reduced) {
            match (shape.order.last()).is_some_and(|&i| shape.loops[i].is_reduced) {
                true => plan.share_along_rows(shape, device, room),
                false => plan.share_across_rows(shape, device, room),
            }
            plan.fit_workgroup_memory(shape, device);
            let is_static = (shape.loops.iter()).all(|it| !it.is_reduced || it.size.is_some());
            let blocks = divide_up(plan.blocks(shape, true), plan.team);
            let fits = blocks == 1 || blocks.saturating_mul(plan.points()) <= MOST_KEPT.min(room);
            plan.kept_blocks = (is_static && fits).then_some(blocks);
            if plan.kept_blocks.is_none() && shape.passes == 1 {
                plan.parts = plan.parts_to_fill(shape, device, is_static.then_some(blocks));
            }
        }
        plan
    }

    pub fn points(&self) -> i64 {
        self.block.iter().product()
    }

    /// The members of a team that are in one subgroup.
    pub fn members_in_subgroup(&self) -> i64 {
        (self.subgroup / self.spacing).clamp(1, self.team)
    }

    /// The blocks in a row, or else the blocks of rows.
    fn blocks(&self, shape: &Shape, in_row: bool) -> i64 {
        let loops = shape.loops.iter().zip(&self.block);
        (loops.filter(|(it, _)| it.is_reduced == in_row))
            .map(|(it, &block)| divide_up(it.size.unwrap_or(TYPICAL_SIZE), block))
            .fold(1, i64::saturating_mul)
    }

    /// Gives the length of the run of neighbouring elements that a block then has.
    fn take_chunk(&mut self, shape: &Shape, chunk: i64) -> i64 {
        let mut run = 1;
        for &i in shape.order.iter().rev() {
            let LoopShape { size, stride, .. } = shape.loops[i];
            if stride == Some(run) {
                self.block[i] = common_power(size, chunk / run);
                run *= self.block[i];
                if size != Some(self.block[i]) {
                    break;
                }
            }
        }
        run
    }

    /// Unrolls the short loops that use an element again, such as over the nibbles of a byte.
    fn unroll_repeats(&mut self, shape: &Shape, room: i64) {
        for (i, it) in shape.loops.iter().enumerate() {
            if let (Some(0), Some(size @ ..=MOST_COPIES)) = (it.stride, it.size)
                && self.points() * size <= room
            {
                self.block[i] = size;
            }
        }
    }

    /// Rows are contiguous, so a team's members are neighbours.
    fn share_along_rows(&mut self, shape: &Shape, device: &Profile, room: i64) {
        let (steps, units) = (self.blocks(shape, true), i64::from(device.compute_units));
        let row_bytes = steps.saturating_mul(self.points() * shape.element_bytes);
        if row_bytes <= 2 * SECTOR_BYTES {
            return;
        }
        let busy = units * BUSY_INVOCATIONS;
        let mut rows = shape.order.iter().rev().copied();
        let rows = rows.find(|&i| shape.loops[i].shares_loads && self.block[i] == 1);
        if let Some(i) = rows.filter(|_| shape.passes == 1) {
            let invocations =
                (self.blocks(shape, false)).saturating_mul(steps.min(LARGE_WORKGROUP));
            let limits = [room / self.points(), invocations / busy, MOST_COPIES];
            let size = shape.loops[i].size;
            self.block[i] = power_below(limits.into_iter().chain(size).min().unwrap_or(1));
            let divides = size.is_some_and(|size| size % self.block[i] == 0);
            self.ragged = (self.block[i] > 1 && !divides).then_some(i);
        }
        let places = self.blocks(shape, false);
        let to_keep = match shape.passes {
            1 => 1,
            _ => divide_up(steps, (MOST_KEPT / self.points()).max(1)),
        };
        let largest = if places < units {
            BUSY_INVOCATIONS
        } else {
            LARGE_WORKGROUP
        };
        let wanted = power_above(divide_up(busy, places).max(to_keep).max(self.subgroup));
        self.team = (wanted.min(power_above(steps))).min(allowed_workgroup(device, largest));
        self.workgroup = self.team.max(WORKGROUP);
    }

    /// Neighbouring rows are contiguous, so neighbouring invocations are in different teams.
    fn share_across_rows(&mut self, shape: &Shape, device: &Profile, room: i64) {
        let inner = shape.order.iter().rev().copied();
        let mut inner = inner.filter(|&i| shape.loops[i].is_reduced && self.block[i] == 1);
        if let Some((i, Some(size))) = inner.next().map(|i| (i, shape.loops[i].size)) {
            let most = power_below(MOST_COPIES.min(room / self.points()));
            self.block[i] = common_power(Some(size), most);
        }
        let (places, steps) = (self.blocks(shape, false), self.blocks(shape, true));
        let busy = i64::from(device.compute_units) * BUSY_INVOCATIONS;
        let run_bytes = self.vector_width * shape.element_bytes;
        let neighbours = (SECTOR_BYTES / run_bytes).min(power_above(places));
        self.workgroup = allowed_workgroup(device, LARGE_WORKGROUP);
        // A member should have more to add up than to exchange.
        let team = power_above(divide_up(busy, places)).min(power_below(steps / 2));
        self.team = team.min(self.workgroup / neighbours);
        self.spacing = self.workgroup / self.team;
    }

    /// `trips` is the number of blocks that each member would have, if that is static.
    fn parts_to_fill(&self, shape: &Shape, device: &Profile, trips: Option<i64>) -> i64 {
        if (shape.loops.iter()).any(|it| !it.is_reduced && it.size.is_none()) {
            return 1;
        }
        let (places, units) = (self.blocks(shape, false), i64::from(device.compute_units));
        let groups = divide_up(places, self.workgroup / self.team);
        let wanted = units * BUSY_INVOCATIONS / self.workgroup / groups;
        match trips {
            Some(trips) if 2 * groups <= units && trips >= LONG_SHARE => wanted.min(trips / 4),
            None if 4 * groups <= units => units / groups,
            _ => 1,
        }
    }

    fn fit_workgroup_memory(&mut self, shape: &Shape, device: &Profile) {
        let loops = shape.loops.iter().zip(&self.block);
        let rows: i64 = (loops.filter(|(it, _)| !it.is_reduced).map(|it| it.1)).product();
        // Half is left so that more than one workgroup can run on a compute unit.
        let words = i64::from(device.limits.workgroup_memory) / 8 - self.workgroup;
        while self.team > self.members_in_subgroup()
            && rows * shape.words * self.workgroup / self.members_in_subgroup() > words
        {
            self.team /= 2;
            self.spacing *= if self.spacing > 1 { 2 } else { 1 };
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "streaming: block {:?}, vector width {}, workgroup {}",
            self.block, self.vector_width, self.workgroup
        )?;
        if self.team > 1 {
            write!(f, ", {} invocations per row", self.team)?;
        }
        if self.parts > 1 {
            write!(f, ", {} workgroups per row", self.parts)?;
        }
        if self.kept_blocks.is_some() {
            f.write_str(", rows in registers")?;
        }
        Ok(())
    }
}

fn allowed_workgroup(device: &Profile, wanted: i64) -> i64 {
    let limits = &device.limits;
    power_below(
        wanted.min(
            limits
                .workgroup_invocations
                .min(limits.workgroup_size[0])
                .into(),
        ),
    )
}

fn divide_up(number: i64, divisor: i64) -> i64 {
    (number - 1) / divisor + 1
}

fn power_below(number: i64) -> i64 {
    1 << number.max(1).ilog2()
}

fn power_above(number: i64) -> i64 {
    power_below(2 * number.min(1 << 40) - 1)
}

/// The greatest divisor of a power of two that divides a size too. The host checks a dynamic one.
fn common_power(size: Option<i64>, power: i64) -> i64 {
    size.map_or(power, |size| power.min(1 << size.trailing_zeros().min(62)))
}
