//! Compiles MLIR contractions for Arm SME, Power10 MMA and Vulkan cooperative matrices.

#[doc(hidden)]
pub mod llvm;
pub mod spirv;
