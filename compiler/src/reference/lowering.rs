//! Upstream's plainest way from linalg and vector ops to an object.

use matrix_dialects::{Builder, Failed, Op, UPSTREAM_VECTOR_TO_LLVM, run_pipeline};

use crate::{
    OptLevel,
    entry::add_entry,
    interface::Interface,
    llvm::{Machine, Output},
    melior::ir::Module,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arithmetic {
    AsWritten,
    /// Nothing cancels, so that a contraction gives the sum of its products' magnitudes.
    OnMagnitudes,
}

const TO_BUFFERS: &str = "convert-elementwise-to-linalg,convert-tensor-to-linalg,\
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
    function-boundary-type-conversion=identity-layout-map},convert-bufferization-to-memref,linalg-generalize-named-ops";

pub(super) fn object(
    module: &mut Module,
    interface: &Interface,
    machine: &Machine,
    arithmetic: Arithmetic,
) -> Result<Vec<u8>, Failed> {
    if !Op::of_module(module).find_all("linalg.softmax").is_empty() {
        Builder::edit(module, add_softmax_script);
        run_pipeline(module, "transform-interpreter")?;
        Builder::edit(module, |b, module| {
            module
                .find_all("transform.named_sequence")
                .into_iter()
                .for_each(|op| b.erase(op))
        });
    }
    run_pipeline(module, TO_BUFFERS)?;
    Builder::edit(module, |b, module| {
        module
            .find_all("vector.contract")
            .into_iter()
            .for_each(|op| widen_factors(b, op));
        if arithmetic == Arithmetic::OnMagnitudes {
            module
                .walk()
                .into_iter()
                .for_each(|op| take_magnitudes(b, op));
        }
        add_entry(b, module, interface);
    });
    let vectors = format!("{UPSTREAM_VECTOR_TO_LLVM}{{vector-contract-lowering=outerproduct}}");
    let to_llvm = format!(
        "convert-linalg-to-loops,func.func(lower-vector-mask,lower-vector-multi-reduction),convert-vector-to-scf,\
         expand-strided-metadata,lower-affine,\
         arith-emulate-unsupported-floats{{source-types=bf16 target-type=f32}},arith-expand{{include-bf16}},\
         {vectors},convert-vector-to-scf,lower-affine,convert-scf-to-cf,\
         convert-math-to-llvm,convert-math-to-libm,{vectors},convert-to-llvm,reconcile-unrealized-casts"
    );
    run_pipeline(module, &to_llvm)?;
    machine.generate(module, OptLevel::O1, Output::Object)
}

/// Upstream takes a softmax apart only on the orders of a transform script.
fn add_softmax_script<'c>(b: Builder<'c>, module: Op<'c>) {
    let any = b.dialect_type("!transform.any_op");
    module.set_attribute("transform.with_named_sequence", b.unit_attr());
    let script = (b.op("transform.named_sequence").regions(1))
        .attribute("sym_name", b.string_attr("__transform_main"))
        .attribute("function_type", b.function_type(&[any], &[]).to_attribute())
        .attribute(
            "arg_attrs",
            b.array_attr(&[b.dictionary_attr(&[("transform.readonly", b.unit_attr())])]),
        )
        .build();
    let body = script.append_block(0);
    b.move_to(matrix_dialects::Point::EndOf(body));
    let found = (b
        .op("transform.structured.match")
        .operands(&[body.add_argument(any)]))
    .attribute("ops", b.array_attr(&[b.string_attr("linalg.softmax")]))
    .value(any);
    b.op("transform.structured.decompose_interface")
        .operands(&[found])
        .value(any);
    b.op("transform.yield").build();
}

/// New ops go before a mask, whose region holds one op only.
fn move_before<'c>(b: Builder<'c>, op: Op<'c>) {
    b.move_before(
        op.parent()
            .filter(|parent| parent.is("vector.mask"))
            .unwrap_or(op),
    );
}

/// Upstream lowers mixed precision only for the maps of a plain matmul. The op extends with sign.
fn widen_factors<'c>(b: Builder<'c>, contract: Op<'c>) {
    move_before(b, contract);
    let wide = contract.result().ty().element();
    for i in (0..2).filter(|&i| contract.operand(i).ty().element().bits() < wide.bits()) {
        contract.set_operand(i, b.resize(contract.operand(i), wide, true));
    }
}

/// Scalar code outside linalg ops is left alone, since it may steer a loop.
fn take_magnitudes<'c>(b: Builder<'c>, op: Op<'c>) {
    const ARITHMETIC: &[&str] = &[
        "arith.addf",
        "arith.subf",
        "arith.mulf",
        "math.fma",
        "vector.contract",
        "vector.outerproduct",
        "vector.fma",
        "vector.reduction",
        "vector.multi_reduction",
    ];
    let in_linalg = op
        .parent()
        .is_some_and(|parent| parent.dialect() == "linalg");
    if !ARITHMETIC.contains(&op.name()) || !(in_linalg || op.operand(0).ty().is_vector()) {
        return;
    }
    move_before(b, op);
    for (i, operand) in op
        .operands()
        .into_iter()
        .enumerate()
        .filter(|(_, value)| value.ty().element().is_float())
    {
        let unary = |name, value| b.op(name).operands(&[value]).value(operand.ty());
        let magnitude = unary("math.absf", operand);
        op.set_operand(
            i,
            if op.is("arith.subf") && i == 1 {
                unary("arith.negf", magnitude)
            } else {
                magnitude
            },
        );
    }
}
