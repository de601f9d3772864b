//! Compiles MLIR contractions for Arm SME, Power10 MMA and Vulkan cooperative matrices.

pub mod spirv;
