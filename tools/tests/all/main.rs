//! The tools, tested as their users run them. It is one binary, since each links all of MLIR.

mod attention;
mod chains;
mod check;
mod convolutions;
mod dialect_docs;
mod embedding;
mod encoded;
mod gathers;
mod lit;
mod machine;
mod numbers;
mod ppc_mma;
mod property;
mod quantised;
mod rows;
mod safety;
mod steered;
mod tensors;
mod transposed_convolutions;
mod vulkan;
mod weights;
