//! Keeps `bf16` values in 16-bit integers, for the back ends of LLVM that abort on the type or round
//! it wrongly. On x86 a value that only crosses a branch is widened and rounded again, by a routine
//! that libgcc 12 lacks or an instruction that flushes subnormals.

use crate::{bf16, option};
use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, Point, Type, Value, attr, llvm,
};
use std::collections::{HashMap, HashSet};

pub static SOFTEN_BF16: Pass = Pass {
    name: "matrix-soften-bf16",
    summary: "Hold the LLVM dialect's bf16 values in i16, and compute on them in f32 with arith ops",
    // With `pass-as-f16`, functions take and return the bits as f16, which x86 and Arm pass just like bf16.
    options: &[&option::PASS_AS_F16],
    body: PassBody::Rewrite(soften),
};

/// The ops that move bits about without reading them as numbers.
const MOVES: &[OpName] = &[
    llvm::BITCAST,
    llvm::BR,
    llvm::COND_BR,
    llvm::EXTRACTELEMENT,
    llvm::EXTRACTVALUE,
    llvm::FREEZE,
    llvm::INSERTELEMENT,
    llvm::INSERTVALUE,
    llvm::LOAD,
    llvm::MLIR_CONSTANT,
    llvm::MLIR_GLOBAL,
    llvm::MLIR_POISON,
    llvm::MLIR_UNDEF,
    llvm::MLIR_ZERO,
    llvm::SELECT,
    llvm::SHUFFLEVECTOR,
    llvm::STORE,
    llvm::SWITCH,
    llvm::INTR_MASKED_COMPRESSSTORE,
    llvm::INTR_MASKED_EXPANDLOAD,
    llvm::INTR_MASKED_GATHER,
    llvm::INTR_MASKED_LOAD,
    llvm::INTR_MASKED_SCATTER,
    llvm::INTR_MASKED_STORE,
    llvm::INTR_MATRIX_TRANSPOSE,
    llvm::INTR_VECTOR_DEINTERLEAVE2,
    llvm::INTR_VECTOR_EXTRACT,
    llvm::INTR_VECTOR_INSERT,
    llvm::INTR_VECTOR_INTERLEAVE2,
];
const CALLS: &[OpName] = &[llvm::CALL, llvm::RETURN];
const OPAQUE: &[OpName] = &[llvm::ATOMICRMW, llvm::CALL_INTRINSIC, llvm::INLINE_ASM];

fn soften<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let pass_as_f16 = options.flag(option::PASS_AS_F16);
    let (bf16, f16, bits) = (b.bf16_type(), b.f16_type(), b.int_type(16));
    let mut known = HashMap::new();
    let mut softened = |ty: Type<'c>| *known.entry(ty).or_insert_with(|| ty.replacing(bf16, bits));
    let ops = root.walk();
    let values = ops.iter().flat_map(|op| op.defined_values());
    let values: Vec<Value> = values
        .filter(|value| softened(value.ty()) != value.ty())
        .collect();
    let held: HashSet<Value> = values.iter().copied().collect();

    let is_kept = |ty: Type| pass_as_f16 && (ty.is_float() || ty.is_vector());
    for &op in &ops {
        for name in ["elem_type", "global_type"] {
            if let Some(ty) = op.attribute(name).and_then(|it| it.ty()) {
                op.set_attribute(name, softened(ty).to_attribute());
            }
        }
        // No ABI says how an aggregate is passed, so those are softened in any case.
        while op.is(llvm::FUNC)
            && let Some(part) = op
                .signature_types()
                .into_iter()
                .find(|&ty| !is_kept(ty) && softened(ty) != ty)
            && let Some(ty) = op.attribute(attr::FUNCTION_TYPE).and_then(|it| it.ty())
        {
            op.set_attribute(
                attr::FUNCTION_TYPE,
                ty.replacing(part, softened(part)).to_attribute(),
            );
        }
        for name in ["function_type", "var_callee_type"] {
            if let Some(ty) = op.attribute(name).and_then(|it| it.ty()) {
                let passed = if pass_as_f16 { f16 } else { bits };
                op.set_attribute(name, ty.replacing(bf16, passed).to_attribute());
            }
        }
    }
    values
        .iter()
        .for_each(|value| value.set_type(softened(value.ty())));
    if held.is_empty() {
        return Ok(());
    }
    // Rewriting one op changes the operands of the next, so their positions are found first.
    let holding = |values: Vec<Value<'c>>| {
        (0..values.len())
            .filter(|&i| held.contains(&values[i]))
            .collect::<Vec<_>>()
    };
    let sites: Vec<_> = ops
        .into_iter()
        .map(|op| (op, holding(op.operands()), holding(op.results())))
        .collect();
    for (op, operands, results) in sites {
        let is_move = op.is_any(MOVES);
        if let Some(entry) = op.body().filter(|_| op.is(llvm::FUNC) && pass_as_f16) {
            b.set_location(op.location());
            b.move_to(Point::start_of(entry));
            holding(entry.arguments())
                .into_iter()
                .for_each(|i| restore(b, entry.arguments()[i], f16));
        } else if op.is(llvm::MLIR_CONSTANT) && !results.is_empty() {
            hold_as_integers(b, op);
        } else if is_move || (operands.is_empty() && results.is_empty()) {
            continue;
        } else if op.is_any(OPAQUE) || (op.is_any(CALLS) && pass_as_f16) {
            let float = if op.is_any(CALLS) { f16 } else { bf16 };
            b.move_before(op);
            for index in operands {
                if let Some(ty) = with_floats(b, op.operand(index), float) {
                    op.set_operand(index, b.cast(llvm::BITCAST, op.operand(index), ty));
                }
            }
            b.move_to(Point::after(op));
            results
                .into_iter()
                .for_each(|i| restore(b, op.results()[i], float));
        } else if !op.is_any(CALLS) {
            compute_in_f32(b, op, &operands, !results.is_empty());
        }
    }
    Ok(())
}

/// Upstream's folds of arith ops would crash on a vector of integers whose attribute has floats.
fn hold_as_integers<'c>(b: Builder<'c>, constant: Op<'c>) {
    let (ty, value) = (constant.result().ty(), constant.attribute(attr::VALUE));
    if let Some(bytes) = value
        .and_then(|it| it.dense_storage())
        .filter(|_| ty.is_vector())
    {
        constant.set_attribute(attr::VALUE, b.dense_attr(ty, &bytes));
    }
}

/// The type of a softened scalar or vector, with a 16-bit float for its elements.
fn with_floats<'c>(b: Builder<'c>, bits: Value<'c>, float: Type<'c>) -> Option<Type<'c>> {
    (bits.ty().element() == b.int_type(16)).then(|| bits.ty().with_element(float))
}

/// Makes a value a float again, and gives its users the bits.
fn restore<'c>(b: Builder<'c>, value: Value<'c>, float: Type<'c>) {
    if let Some(ty) = with_floats(b, value, float) {
        let bits = value.ty();
        value.retype(ty, || b.cast(llvm::BITCAST, value, bits));
    }
}

fn compute_in_f32<'c>(b: Builder<'c>, op: Op<'c>, operands: &[usize], gives_bf16: bool) {
    b.move_before(op);
    operands
        .iter()
        .for_each(|&index| op.set_operand(index, bf16::from_bits(b, op.operand(index))));
    let round = |value| bf16::to_bits(b, bf16::round(b, value));
    match op.name() {
        llvm::FPEXT => b.replace(op, &[b.cast(llvm::FPEXT, op.operand(0), op.result().ty())]),
        llvm::FPTRUNC => b.replace(op, &[round(op.operand(0))]),
        name @ (llvm::SITOFP | llvm::UITOFP) => {
            let rounded = bf16::round_integer(b, op.operand(0), name == llvm::SITOFP);
            b.replace(op, &[bf16::to_bits(b, rounded)]);
        }
        _ if gives_bf16 => {
            let result = op.result();
            b.move_to(Point::after(op));
            result.retype(result.ty().with_element(b.f32_type()), || round(result));
        }
        _ => {}
    }
}
