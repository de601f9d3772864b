//! The plainest way from linalg and vector ops to loops over scalars, and from those to an object.

use matrix_dialects::{
    Builder, Failed, Op, Subscript, attr, func, linalg, linalg::honour_unsigned_casts, math,
    pipeline, run_pipeline, upstream_vector_to_llvm, vector,
};

use super::{lanes::Stack, softmax, transfers, vectors};
use crate::{
    OptLevel,
    entry::add_entry,
    interface::Interface,
    llvm::{Machine, Output},
    melior::ir::Module,
};

/// Upstream cannot bufferize `linalg.pack`, and misjudges some results of calls and of linalg ops.
const TO_BUFFERS: &str = "matrix-mark-ownership,matrix-decompose-packs,convert-elementwise-to-linalg,\
    convert-tensor-to-linalg,matrix-separate-results,matrix-spell-result-sizes,\
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops \
    function-boundary-type-conversion=identity-layout-map},convert-bufferization-to-memref,\
    matrix-separate-factors,linalg-generalize-named-ops";

/// Leaves each float op that rounds as an `arith` or `math` op on scalars.
pub(super) fn to_scalars(module: &mut Module) -> Result<(), Failed> {
    run_pipeline(
        module,
        "test-transform-dialect-erase-schedule,matrix-lower-tosa,matrix-count-unsigned-loops,matrix-lower-small-floats",
    )?;
    Builder::edit(module, |b, module| {
        honour_unsigned_casts(b, module);
        matrix_dialects::resource::inline_scalar_resources(module);
        let mut stack = Stack::new(b);
        let mut ops = module.walk();
        // These go with the op that they mask.
        ops.retain(|op| !matches!(op.name(), vector::MASK | vector::YIELD));
        for op in ops {
            match op.is_any(&[vector::TRANSFER_READ, vector::TRANSFER_WRITE]) {
                true => transfers::spell_out(&mut stack, op),
                false => vectors::spell_out(&mut stack, op),
            }
        }
    });
    run_pipeline(module, TO_BUFFERS)?;
    Builder::edit(module, |b, module| {
        matrix_dialects::math::spell_out_composites(b, module);
        for op in module.walk() {
            match op.name() {
                linalg::SOFTMAX => softmax::spell_out(b, op),
                linalg::GENERIC => _ = interleave_sums(b, op),
                _ => {}
            }
        }
    });
    run_pipeline(
        module,
        "convert-linalg-to-loops,convert-complex-to-standard",
    )
}

pub(super) fn to_object(
    module: &mut Module,
    interface: &Interface,
    machine: &Machine,
) -> Result<Vec<u8>, Failed> {
    Builder::edit(module, |b, module| {
        (module.find_all(math::EXPM1).into_iter()).for_each(|op| call_expm1(b, op));
        add_entry(b, module, interface);
    });
    run_pipeline(
        module,
        "memref-expand,expand-realloc,scf-forall-to-for,func.func(lower-vector-mask),convert-vector-to-scf,\
         matrix-expand-views,affine-expand-index-ops,lower-affine,\
         matrix-repair-math,convert-math-to-funcs{min-width-of-fpowi-exponent=33},\
         arith-emulate-unsupported-floats{source-types=bf16 target-type=f32}",
    )?;
    Builder::edit(module, clear_fast_math);
    let vectors = || upstream_vector_to_llvm("vector-contract-lowering=outerproduct");
    let to_llvm = pipeline![
        "arith-expand",
        vectors(),
        "convert-vector-to-scf",
        "lower-affine",
        "matrix-hoist-allocas",
        "convert-scf-to-cf",
        "convert-math-to-llvm{approximate-log1p=false}",
        "convert-math-to-libm",
        vectors(),
        "convert-to-llvm",
        "reconcile-unrealized-casts"
    ];
    run_pipeline(module, to_llvm)?;
    refuse_tiles(Op::of_module(module))?;
    // LLVM aborts on some vectors of bf16, whoever made them.
    run_pipeline(module, "matrix-soften-bf16,convert-arith-to-llvm")?;
    let parts = machine.generate(module, OptLevel::O1, Output::Object, &[])?;
    Ok(parts.concat())
}

/// Only SME holds a vector that is scalable in two dimensions, so upstream has left those as they were.
fn refuse_tiles(module: Op) -> Result<(), Failed> {
    for op in module.walk() {
        let mut types = op.results().into_iter().map(|it| it.ty());
        if let Some(ty) = types.find(|ty| ty.is_scalable() && ty.rank() > 1) {
            return Err(op.error(format!(
                "this program can't be checked, since the reference runs on this CPU, which has no {ty}"
            )));
        }
    }
    Ok(())
}

/// Makes the result's last loop the innermost, so that no addition waits for the one before it.
/// Each sum keeps its order.
fn interleave_sums<'c>(b: Builder<'c>, op: Op<'c>) -> Option<()> {
    let maps = op.indexing_maps()?;
    let loops = maps.last()?.input_count();
    let chosen = maps.last()?.subscripts()?.last()?.as_loop()?;
    let body = op.body()?;
    let is_scalar = |op: &Op| op.is_elementwise() || op.is(linalg::YIELD);
    (body.yielded().len() == 1 && body.ops().iter().all(is_scalar)).then_some(())?;
    let mut renamed: Vec<_> = (0..loops).map(Subscript::Loop).collect();
    renamed[chosen..].rotate_right(1);
    let rename = |map: &matrix_dialects::AffineMap<'c>| {
        let subscripts = map
            .subscripts()?
            .into_iter()
            .map(|it| it.substitute(&renamed));
        Some(
            b.affine_map(loops, &subscripts.collect::<Option<Vec<_>>>()?)
                .to_attribute(),
        )
    };
    let maps: Vec<_> = maps.iter().map(rename).collect::<Option<_>>()?;
    let mut iterators = op.attribute(attr::ITERATOR_TYPES)?.elements()?;
    iterators[chosen..].rotate_left(1);
    op.set_attribute(attr::INDEXING_MAPS, b.array_attr(&maps));
    op.set_attribute(attr::ITERATOR_TYPES, b.array_attr(&iterators));
    Some(())
}

/// Upstream's emulation of `bf16` sets flags that let it drop the rounding between two ops.
fn clear_fast_math<'c>(b: Builder<'c>, module: Op<'c>) {
    let none = b.dialect_attr("#arith.fastmath<none>");
    for op in module.walk() {
        if matches!(op.dialect(), "arith" | "math") && op.has_attribute(attr::FASTMATH) {
            op.set_attribute(attr::FASTMATH, none);
        }
    }
}

/// Upstream would compute `exp(x) - 1`.
fn call_expm1<'c>(b: Builder<'c>, op: Op<'c>) {
    let double = b.f64_type();
    b.move_before(op);
    let function = b.symbol("expm1").unwrap_or_else(|| {
        let declaration = func::func(
            b,
            b.string_attr("expm1"),
            b.function_type(&[double], &[double]).to_attribute(),
        )
        .attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
        b.at(b.end_of_module(), || declaration.build())
    });
    let result = b.call(function, &[b.resize(op.operand(0), double, true)]);
    b.replace(
        op,
        &[b.resize(result.result(), op.result().ty().element(), true)],
    );
}
