//! A plan in words, for `print-plans`.

use super::{Placement, Plan};
use crate::contraction::{Role, Side};
use std::fmt;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rows, columns] = Side::BOTH.map(|side| match self.is_scalable(side) {
            true => format!("[{}]", self.tile[side]),
            false => self.tile[side].to_string(),
        });
        write!(
            f,
            "GEMM: {}, tile {rows}x{columns}, K unrolled by {}",
            self.choice.instruction.name, self.unroll
        )?;
        if self.block_steps < i64::from(i32::MAX) {
            write!(f, ", KC up to {}", self.block_steps * self.group())?;
        }
        for (side, name) in Side::BOTH.into_iter().zip(["lhs", "rhs"]) {
            match (self.placements[side], self.storage[side]) {
                (Placement::InPlace, _) if self.direct.is_some() => {
                    write!(f, ", {name} read in place by windows")
                }
                (Placement::InPlace, _) => write!(f, ", {name} read in place"),
                (Placement::Stored, None) => write!(f, ", {name} packed beforehand"),
                (Placement::Stored, Some(it)) => {
                    write!(f, ", {name} kept as {} and decoded in registers", it.number)
                }
                (Placement::Scratch, Some(it)) => {
                    write!(f, ", {name} kept as {} and decoded by blocks", it.number)
                }
                _ if self.image == Some(side) => write!(f, ", {name} packed by windows"),
                (Placement::Scratch, None) => write!(f, ", {name} packed by blocks"),
            }?;
        }
        for role in [Role::M, Role::N, Role::K]
            .into_iter()
            .filter(|&it| self.joins(it))
        {
            write!(f, ", {role:?} joined")?;
        }
        if self.pads {
            write!(f, ", no padded copy")?;
        }
        Ok(())
    }
}
