//! Between our additions to `arm_sme` and IR that stock MLIR translates.

use super::attributes::{self, KERNEL, OLD_NEW_ZA};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, Value, arm_za, attr, llvm,
};
use std::collections::HashMap;

pub static EXPORT: Pass = Pass {
    name: "arm-sme-export",
    summary: "Spell the ZA ops and SME attributes so that stock mlir-translate exports them rightly",
    options: &[],
    body: PassBody::Rewrite(export),
};

pub static IMPORT: Pass = Pass {
    name: "arm-sme-import",
    summary: "Turn calls of the ZA intrinsics into ops, and SME entries of passthrough into attributes",
    options: &[],
    body: PassBody::Rewrite(import),
};

fn export<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let mut zeros = HashMap::new();
    for op in root.walk() {
        if let Some(info) = arm_za::OPS.iter().find(|info| op.is(info.name)) {
            b.move_before(op);
            b.intrinsic(info.intrinsic, &[], &[]);
            b.erase(op);
        } else if op.is(llvm::FUNC) {
            export_attributes(b, op)?;
        } else if op.is(llvm::ALLOCA) {
            align_scalable_alloca(b, op);
        } else if op.name().as_str().starts_with("arm_sme.intr.") {
            hide_constant_slice(b, op, &mut zeros);
        }
    }
    Ok(())
}

fn export_attributes<'c>(b: Builder<'c>, function: Op<'c>) -> Result<(), Failed> {
    attributes::check(function)?;
    if function.has_attribute(OLD_NEW_ZA) {
        function.location().warning(format!(
            "LLVM 22 ignores '{OLD_NEW_ZA}', so this function will run with ZA off; \
             --arm-sme-upgrade-attributes turns it into 'arm_new_za'"
        ));
    }
    attributes::protect_from_export(b, function);
    function.remove_attribute(KERNEL);
    Ok(())
}

/// LLVM aborts on a scalable stack slot that is aligned to more than 16 bytes, as wide ones are by default.
fn align_scalable_alloca<'c>(b: Builder<'c>, alloca: Op<'c>) {
    let element = alloca.attribute(attr::ELEM_TYPE).and_then(|it| it.ty());
    if element.is_some_and(|ty| ty.holds_scalable_vector()) {
        alloca.set_attribute(attr::ALIGNMENT, b.i64_attr(16));
    }
}

/// LLVM 22 folds a small constant slice index into the instruction, and never sets the register
/// that it is added to. Adding it to a zero that LLVM can't see through avoids that.
fn hide_constant_slice<'c>(b: Builder<'c>, op: Op<'c>, zeros: &mut HashMap<Op<'c>, Value<'c>>) {
    let word = b.int_type(32);
    let Some(entry) = op.enclosing_function().and_then(Op::body) else {
        return;
    };
    for (index, slice) in op.operands().into_iter().enumerate() {
        if slice.ty() != word || llvm_constant(slice).is_none_or(|number| number == 0) {
            continue;
        }
        b.move_before(op);
        let zero = *zeros.entry(entry.parent()).or_insert_with(|| {
            b.at(Point::start_of(entry), || {
                llvm::inline_asm(
                    b,
                    &[],
                    b.string_attr("mov ${0:w}, wzr"),
                    b.string_attr("=r"),
                )
                .value(word)
            })
        });
        op.set_operand(index, b.binary(llvm::ADD, zero, slice));
    }
}

fn llvm_constant(value: Value) -> Option<i64> {
    let op = value.definition()?;
    match op.name() {
        llvm::MLIR_CONSTANT => op.attribute(attr::VALUE)?.integer(),
        llvm::TRUNC => llvm_constant(op.operand(0)),
        _ => None,
    }
}

fn import<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let op_for = |name: &str| Some(arm_za::OPS.iter().find(|info| info.intrinsic == name)?.name);
    for op in root.walk() {
        if op.is_function() && op.symbol_name().is_some_and(|name| op_for(&name).is_some()) {
            b.erase(op);
        } else if op.is_function() {
            attributes::take_from_passthrough(b, op);
        } else if let Some(name) =
            op_for(&op.instruction_name()).filter(|_| op.results().is_empty())
        {
            b.move_before(op);
            b.op(name).build();
            b.erase(op);
        }
    }
    Ok(())
}
