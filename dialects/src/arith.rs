//! The arith ops, and the families that passes ask about.

use crate::OpName;

include!(concat!(env!("OUT_DIR"), "/arith.rs"));

pub const EXTENSIONS: &[OpName] = &[EXTF, EXTSI, EXTUI];

pub const INTEGER_TO_FLOAT: &[OpName] = &[SITOFP, UITOFP];

/// Divisions and remainders, which may trap on integers.
pub const DIVISIONS: &[OpName] = &[
    CEILDIVSI, CEILDIVUI, DIVF, DIVSI, DIVUI, FLOORDIVSI, REMF, REMSI, REMUI,
];

pub const EXTREMA: &[OpName] = &[
    MAXIMUMF, MAXNUMF, MAXSI, MAXUI, MINIMUMF, MINNUMF, MINSI, MINUI,
];
