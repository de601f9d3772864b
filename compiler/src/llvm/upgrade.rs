//! Lets LLVM 22 read the `llvm.spv.cooperative.matrix.*` calls.
//!
//! Its parser declares only the intrinsics that it knows, and its verifier wants one type for each name.

use super::{c_string, module::LlvmModule};
use llvm_sys::core::*;
use matrix_passes::llvm_to_spirv::intrinsics::is_matrix_call;
use std::collections::{BTreeSet, HashMap};

/// The text to append so that every such call is declared. The types are put right by [`split_overloads`].
pub(super) fn missing_declarations(source: &[u8]) -> String {
    let (mut used, mut declared, mut is_declaring) = (BTreeSet::new(), BTreeSet::new(), false);
    for token in tokens(source) {
        match token {
            b"declare" | b"define" => is_declaring = true,
            [b'@', name @ ..] => {
                let name = name
                    .strip_prefix(b"\"")
                    .and_then(|name| name.strip_suffix(b"\""))
                    .unwrap_or(name);
                let names = if is_declaring {
                    &mut declared
                } else {
                    &mut used
                };
                names.extend(
                    str::from_utf8(name)
                        .ok()
                        .filter(|name| is_matrix_call(name)),
                );
                is_declaring = false;
            }
            _ => {}
        }
    }
    let missing = used.difference(&declared);
    missing
        .map(|name| format!("\ndeclare void @\"{name}\"()"))
        .collect()
}

/// Gives each call a callee of its own type.
pub(super) fn split_overloads(module: &LlvmModule) {
    for function in module
        .functions()
        .into_iter()
        .filter(|it| is_matrix_call(&it.name()))
    {
        // SAFETY: the function and its calls are live, and a call's last operand is its callee.
        unsafe {
            let mut overloads =
                HashMap::from([(LLVMGlobalGetValueType(function.raw), function.raw)]);
            for call in function.calls() {
                let ty = LLVMGetCalledFunctionType(call);
                let declare =
                    || LLVMAddFunction(module.raw, c_string(&function.name()).as_ptr(), ty);
                LLVMSetOperand(
                    call,
                    LLVMGetNumOperands(call) as u32 - 1,
                    *overloads.entry(ty).or_insert_with(declare),
                );
            }
        }
    }
}

/// Words and names with their sigils. Strings, comments and other characters come as tokens too.
fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let until = |start: usize, is_end: fn(&[u8]) -> bool| {
            (start..rest.len())
                .find(|&i| is_end(&rest[i..]))
                .unwrap_or(rest.len())
        };
        let length = match rest {
            [] => return None,
            [b';', ..] => until(1, |rest| b"\r\n".contains(&rest[0])),
            [b'/', b'*', ..] => until(2, |rest| rest.starts_with(b"*/")) + 2,
            [b'"', ..] => until(1, |rest| rest[0] == b'"') + 1,
            [b'@', b'"', ..] => until(2, |rest| rest[0] == b'"') + 1,
            [first, ..] if is_in_name(*first) || b"@%!#".contains(first) => {
                let end = until(1, |rest| !is_in_name(rest[0]));
                // A label may be spelt like a keyword.
                end + usize::from(*first != b'@' && rest.get(end) == Some(&b':'))
            }
            _ => 1,
        };
        rest.split_off(..length.min(rest.len()))
    })
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-$._".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    const LOAD: &str = "llvm.spv.cooperative.matrix.load";

    #[test]
    fn only_undeclared_calls_are_declared() {
        let source = format!(
            "declare void @\"{LOAD}.a\"() ; @{LOAD}.b\n /* @{LOAD}.c */ \"@{LOAD}.d\"
             declare: %declare = call void @{LOAD}.a(), @{LOAD}(), @{LOAD}s(), @\"{LOAD}\"()"
        );
        assert_eq!(
            missing_declarations(source.as_bytes()),
            format!("\ndeclare void @\"{LOAD}\"()")
        );
    }

    /// `MATRIX_FUZZ_CASES=N` makes it run for longer.
    #[test]
    fn any_text_is_scanned_whole_and_needs_one_round() {
        let pieces = [
            LOAD, "@", "@\"", "\"", ";", "\r", "\n", "/*", "*/", "declare", " ", ":", ".x", "\\",
            "\0", "é", "%",
        ];
        let cases = std::env::var("MATRIX_FUZZ_CASES").map_or(5000, |count| count.parse().unwrap());
        let mut rng = StdRng::seed_from_u64(0);
        for _ in 0..cases {
            let source: String = (0..rng.random_range(0..24))
                .map(|_| *pieces.choose(&mut rng).unwrap())
                .collect();
            let found: Vec<_> = tokens(source.as_bytes()).collect();
            assert_eq!(found.concat(), source.as_bytes());
            let added = missing_declarations(source.as_bytes());
            assert_eq!(
                missing_declarations((added.clone() + "\n" + &source).as_bytes()),
                "",
                "{source:?}"
            );
        }
    }
}
