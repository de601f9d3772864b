//! What the tools share. It is no library for others.

#![doc(hidden)]

mod bytecode;
pub mod compile;
pub mod io;
mod kernels;
mod stages;
