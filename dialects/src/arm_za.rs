//! The ops that are added to upstream's `arm_sme` dialect, as their ODS file defines them.

use crate::op_info;
use std::convert::Infallible;

/// These ops have no operands and no results.
pub type OpInfo = op_info::OpInfo<Infallible>;

/// The op that turns ZA on, and the one that turns it off.
pub static OPS: &[OpInfo] = &include!(concat!(env!("OUT_DIR"), "/ArmZa.rs"));
