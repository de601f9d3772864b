//! Single ops on every target, at the edges of their types.

mod math;
mod polynomials;
mod small_floats;
