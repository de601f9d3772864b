//! The four `llvm.spv.cooperative.matrix.*` calls, which LLVM 22 doesn't know.
//!
//! In MLIR each is an `llvm.call_intrinsic` with the plain name. In LLVM IR it is a call to a
//! declared function, whose name has the suffix that LLVM gives an overloaded intrinsic.

use matrix_dialects::{Attribute, Builder, Failed, LlvmType, Op, Type, Value, attr, llvm};
use std::collections::HashMap;

pub(super) const LOAD: &str = "llvm.spv.cooperative.matrix.load";
pub(super) const STORE: &str = "llvm.spv.cooperative.matrix.store";
pub(super) const MULADD: &str = "llvm.spv.cooperative.matrix.muladd";
pub(super) const SPLAT: &str = "llvm.spv.cooperative.matrix.splat";

/// Each call, with the number of leading operands on whose types it is overloaded.
const CALLS: [(&str, usize); 4] = [(LOAD, 1), (STORE, 2), (MULADD, 3), (SPLAT, 1)];

/// Whether a function's name is that of one of the calls, with any suffix or none.
pub fn is_matrix_call(name: &str) -> bool {
    CALLS.iter().any(|(call, _)| is_overload(name, call))
}

pub(super) fn is_overload(name: &str, of: &str) -> bool {
    (name.strip_prefix(of)).is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
}

/// The name of the intrinsic that an op calls, and its arguments.
pub(super) fn called(op: Op<'_>) -> Option<(String, Vec<Value<'_>>)> {
    let name = op.attribute(attr::INTRIN)?.string()?;
    Some((name, op.operand_groups().swap_remove(0)))
}

/// The entry of [`CALLS`] for what an op calls.
fn matrix_call(op: Op) -> Option<(&'static str, usize)> {
    let (name, _) = called(op)?;
    CALLS.into_iter().find(|(call, _)| is_overload(&name, call))
}

/// After an import: gives the calls their plain names.
pub fn drop_suffixes<'c>(b: Builder<'c>, root: Op<'c>) {
    for op in root.find_all(llvm::CALL_INTRINSIC) {
        if let Some((call, _)) = matrix_call(op) {
            op.set_attribute(attr::INTRIN, b.string_attr(call));
        }
    }
}

/// Before an export: turns the calls into calls of declared functions. So it does with any intrinsic
/// that has a convergence token, which upstream would take for an argument.
pub fn declare<'c>(b: Builder<'c>, root: Op<'c>) -> Result<(), Failed> {
    let functions = root.find_all(llvm::FUNC).into_iter();
    let mut declared: HashMap<_, _> = (functions
        .filter_map(|op| Some((op.symbol_name()?, op.attribute(attr::FUNCTION_TYPE)?))))
    .collect();
    for op in root.find_all(llvm::CALL_INTRINSIC) {
        let groups = op.operand_groups();
        let (arguments, bundled) = (&groups[0], &groups[1]);
        let inputs: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let results: Vec<_> = op.results().into_iter().map(Value::ty).collect();
        let has_token = bundled
            .iter()
            .any(|it| it.ty().llvm() == Some(LlvmType::Token));
        let name = match matrix_call(op) {
            Some((call, overloaded)) => {
                let overloads = results.iter().chain(inputs.iter().take(overloaded));
                let name = overloads.fold(call.to_owned(), |name, &ty| {
                    format!("{name}.{}", mangled(ty))
                });
                let has_signs = call == MULADD && inputs.len() > overloaded;
                if has_signs { name + ".i32" } else { name }
            }
            None if has_token => op.instruction_name().into_owned(),
            None => continue,
        };
        let ty = b
            .llvm_function_type(&inputs, results.first().copied())
            .to_attribute();
        b.move_before(op);
        if *declared
            .entry(name.clone())
            .or_insert_with(|| declaration(b, &name, ty))
            != ty
        {
            return Err(op.error(format!("@{name} is already declared with another type")));
        }
        let mut kept = op.attributes();
        kept.retain(|(name, _)| {
            name.starts_with("op_bundle_") || ["passthrough", "fastmathFlags"].contains(name)
        });
        let new = (b
            .op(llvm::CALL)
            .operand_groups(&[arguments, bundled])
            .results(&results))
        .attribute(attr::CALLEE, b.symbol_attr(&name))
        .attributes(&kept)
        .build();
        b.replace(op, &new.results());
    }
    Ok(())
}

/// A subgroup makes these calls together, and `convergent` stops LLVM from splitting it up.
fn declaration<'c>(b: Builder<'c>, name: &str, ty: Attribute<'c>) -> Attribute<'c> {
    b.at(b.end_of_module(), || {
        llvm::func(b, b.string_attr(name), ty)
            .attribute(attr::CONVERGENT, b.unit_attr())
            .build()
    });
    ty
}

fn mangled(ty: Type) -> String {
    match ty.llvm() {
        Some(LlvmType::Pointer { address_space }) => format!("p{address_space}"),
        Some(LlvmType::Target {
            name,
            types,
            numbers,
        }) => {
            let parameters = types
                .into_iter()
                .map(mangled)
                .chain(numbers.iter().map(u32::to_string));
            parameters.fold(format!("t{name}"), |all, parameter| {
                format!("{all}_{parameter}")
            }) + "t"
        }
        _ => ty.to_string(),
    }
}
