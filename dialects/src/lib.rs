//! A safe layer over MLIR, and the ppc_mma and Arm ZA operations.
