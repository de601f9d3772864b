//! Single ops on every target, at the edges of their types.

mod bf16;
mod math;
mod polynomials;
mod small_floats;
