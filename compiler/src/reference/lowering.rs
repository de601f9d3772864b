//! Upstream's plainest way from linalg and vector ops to an object.

use std::iter;

use matrix_dialects::{
    Builder, Failed, Index, Op, UPSTREAM_VECTOR_TO_LLVM, linalg::honour_unsigned_casts,
    run_pipeline,
};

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

/// Upstream cannot bufferize `linalg.pack`, so it is spelled out first.
const TO_BUFFERS: &str = "matrix-decompose-packs,convert-elementwise-to-linalg,convert-tensor-to-linalg,\
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
    function-boundary-type-conversion=identity-layout-map},convert-bufferization-to-memref,linalg-generalize-named-ops";

pub(super) fn object(
    module: &mut Module,
    interface: &Interface,
    machine: &Machine,
    arithmetic: Arithmetic,
) -> Result<Vec<u8>, Failed> {
    Builder::edit(module, honour_unsigned_casts);
    matrix_dialects::resource::inline_scalar_resources(Op::of_module(module));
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
        for op in module.find_all("linalg.softmax") {
            softmax_by_loops(b, op);
        }
        add_entry(b, module, interface);
    });
    let vectors = format!("{UPSTREAM_VECTOR_TO_LLVM}{{vector-contract-lowering=outerproduct}}");
    let to_llvm = format!(
        "memref-expand,convert-linalg-to-loops,func.func(lower-vector-mask,lower-vector-multi-reduction),convert-vector-to-scf,\
         expand-strided-metadata,lower-affine,\
         arith-emulate-unsupported-floats{{source-types=bf16 target-type=f32}},arith-expand{{include-bf16}},\
         {vectors},convert-vector-to-scf,lower-affine,convert-scf-to-cf,\
         convert-math-to-llvm,convert-math-to-libm,{vectors},convert-to-llvm,reconcile-unrealized-casts"
    );
    run_pipeline(module, &to_llvm)?;
    // LLVM aborts on some vectors of bf16, whoever made them.
    run_pipeline(module, "matrix-soften-bf16,convert-arith-to-llvm")?;
    machine.generate(module, OptLevel::O1, Output::Object)
}

/// Upstream has no lowering for a softmax on buffers.
fn softmax_by_loops<'c>(b: Builder<'c>, op: Op<'c>) {
    b.move_before(op);
    let (input, ty) = (op.operand(0), op.operand(0).ty().element());
    let along = op
        .attribute("dimension")
        .and_then(|it| it.integer())
        .unwrap_or(0) as usize;
    let mut rows = b.sizes(input);
    let length = rows.remove(along);
    b.for_each_point(&rows, |row| {
        let place = |memref, i: Index<'c>| {
            let indices = [&row[..along], &[i], &row[along..]].concat().into_iter();
            iter::once(memref)
                .chain(indices.map(Index::value))
                .collect::<Vec<_>>()
        };
        let load = |i| b.op("memref.load").operands(&place(input, i)).value(ty);
        let lowest = vec![b.float(ty, f64::NEG_INFINITY)];
        let largest = b.fold(0, length, 1, lowest, |i, x| {
            vec![b.binary("arith.maxnumf", x[0], load(i))]
        });
        let power = |i| {
            b.op("math.exp")
                .operands(&[b.sub(load(i), largest[0])])
                .value(ty)
        };
        let total = b.fold(0, length, 1, vec![b.zero(ty)], |i, x| {
            vec![b.add(x[0], power(i))]
        });
        b.for_each(0, length, 1, |i| {
            let share = b.binary("arith.divf", power(i), total[0]);
            b.op("memref.store")
                .operands(&[share])
                .operands(&place(op.operand(1), i))
                .build();
        });
    });
    b.erase(op);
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
