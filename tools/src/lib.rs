//! matrix-opt, matrix-translate, matrix-compile and matrix-run.

pub mod compile;
pub mod io;
mod kernels;
