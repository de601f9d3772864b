//! What the example compilers share.

mod compile;
mod graph;
mod ops;
mod report;

pub use compile::{compile, new_context};
pub use graph::{Body, Graph, Mark, Tensor};
pub use ops::{Ops, Size};
pub use report::{exit_code, instructions, step};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
