//! `--check` finds planted faults, and none in right results.

mod drawn;
mod planted;
