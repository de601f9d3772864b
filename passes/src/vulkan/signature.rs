//! A function's signature in the source, which it carries until its launches are planned.

use matrix_dialects::{Builder, Op};
use matrix_runtime::Signature;

const SIGNATURE: &str = "matrix.signature";

/// The types that a function had in the source.
pub fn signature(function: Op) -> Option<Signature> {
    serde_json::from_str(&function.attribute(SIGNATURE)?.string()?).ok()
}

pub fn record_signature<'c>(b: Builder<'c>, function: Op<'c>, signature: &Signature) {
    let json = serde_json::to_string(signature).expect("a signature is plain data");
    function.set_attribute(SIGNATURE, b.string_attr(&json));
}
