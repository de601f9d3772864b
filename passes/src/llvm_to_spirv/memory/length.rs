//! `OpArrayLength`, for which MLIR 22 has no op. A call stands in for it until the module is serialised.

use crate::spirv::emit::Emit;
use matrix_dialects::{Builder, Point, Value, spirv};

/// What the name of each stand-in function starts with.
pub const ARRAY_LENGTH: &str = "matrix.array_length";

/// The length of the run-time array in the block that `buffer` points to.
pub(in crate::llvm_to_spirv) fn cell_count<'c>(b: Builder<'c>, buffer: Value<'c>) -> Value<'c> {
    let (name, word) = (b.fresh_symbol(ARRAY_LENGTH), b.int_type(32));
    let function = b.at(b.end_of_module(), || {
        spirv::func(
            b,
            b.function_type(&[buffer.ty()], &[word]).to_attribute(),
            b.string_attr(&name),
            b.dialect_attr("#spirv.function_control<None>"),
        )
        .build()
    });
    let body = function.append_block(0);
    body.add_argument(buffer.ty());
    b.at(Point::EndOf(body), || {
        spirv::return_value(b, b.spirv(spirv::UNDEF, &[], word)).build()
    });
    spirv::function_call(b, &[buffer], b.symbol_attr(&name)).value(word)
}
