//! The tools, tested as their users run them. It is one binary, since each links all of MLIR.

mod embedding;
mod lit;
mod ppc_mma;
mod property;
