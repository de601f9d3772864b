//! The tilings that a profile prefers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a contraction is shared out among workgroups and subgroups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tiling {
    /// A workgroup's rows and columns of the result, and the depth of one K slab.
    pub tile: [u32; 3],
    /// The subgroups of a workgroup, down and across.
    pub subgroups: [u32; 2],
    /// How many slabs workgroup memory holds: 1 or 2.
    pub stages: u32,
    /// How many rows of tiles consecutive workgroups cover before moving to the next column.
    pub group_rows: u32,
    /// The parts into which to split K. By default it follows from the compute units.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_k: Option<u32>,
    /// Whether the tile is one matrix of flexible size, which the driver stages by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_matrix: bool,
    /// Whether a factor that doesn't run along K is transposed as it is staged. Bytes always are.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub k_major: bool,
}

/// A tiling, and the contractions that it is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PreferredTiling {
    /// The width of the operands' elements.
    pub operand_bits: u32,
    /// M, N and K, each to within a factor of two. `None` stands for any size, dynamic or not.
    #[serde(default)]
    pub size: [Option<u64>; 3],
    /// The tiling.
    pub tiling: Tiling,
}

impl PreferredTiling {
    /// Whether this is meant for a contraction of these operands and this M, N and K.
    pub fn applies(&self, operand_bits: u32, size: [Option<u64>; 3]) -> bool {
        let near = |(wanted, size): (Option<u64>, Option<u64>)| {
            wanted.is_none_or(|wanted| {
                size.is_some_and(|size| wanted.max(size) / 2 < wanted.min(size))
            })
        };
        operand_bits == self.operand_bits && self.size.into_iter().zip(size).all(near)
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            tile: [m, n, k],
            subgroups: [down, across],
            stages,
            group_rows,
            split_k,
            one_matrix,
            k_major,
        } = self;
        write!(f, "{m}x{n}x{k}-w{down}x{across}")?;
        match one_matrix {
            true => write!(f, "-one-g{group_rows}")?,
            false => write!(f, "-s{stages}-g{group_rows}")?,
        }
        if *k_major {
            f.write_str("-t")?;
        }
        split_k.map_or(Ok(()), |parts| write!(f, "-k{parts}"))
    }
}
