//! Loads and launches kernels compiled by matrix-opt, without MLIR or LLVM.
