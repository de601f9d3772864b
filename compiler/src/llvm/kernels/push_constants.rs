//! The words of a kernel's push constants, as expressions over its scalar arguments.

use matrix_passes::llvm_to_spirv::PushConstant;
use matrix_runtime::plan::{Expr, Operator, Word};

/// The scalars are the function's arguments from `first_argument` on.
pub(super) fn words(scalars: &[PushConstant], first_argument: usize) -> Vec<Word> {
    let mut words = Vec::new();
    for (scalar, argument) in scalars.iter().zip(first_argument..) {
        let (value, bytes) = (Expr::Scalar(argument), scalar.element.bytes() as u64);
        let (index, place) = (scalar.offset as usize / 4, scalar.offset % 4);
        words.resize(words.len().max(index + 1), Word::Low(0.into()));
        match (bytes, &words[index]) {
            (8, _) => {
                words[index] = Word::Low(value.clone());
                words.push(Word::High(value));
            }
            (4, _) => words[index] = Word::Low(value),
            (_, Word::Low(earlier)) => {
                let range = 1i64 << (8 * bytes);
                let unsigned = Expr::binary(Operator::Rem, value + range, range);
                words[index] = Word::Low(earlier.clone() + unsigned * (1i64 << (8 * place)));
            }
            _ => unreachable!("scalars don't overlap"),
        }
    }
    words
}
