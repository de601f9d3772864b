//! What the tools share. It is no library for others.

#![doc(hidden)]

pub mod compile;
pub mod io;
mod kernels;
