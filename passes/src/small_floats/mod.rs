//! No target has fp8 or fp4, so their values are held in integers and computed on in `f32`.

mod format;

use format::SmallFloat;
use matrix_dialects::{
    Attribute, Builder, Failed, Op, OpName, Options, Pass, PassBody, Pipeline, Type, arith, attr,
    linalg, memref, pipeline, vector,
};

pub static LOWER_SMALL_FLOATS: Pass = Pass {
    name: "matrix-lower-small-floats",
    summary: "Compute on fp8 and fp4 values in f32, and hold them in integers",
    options: &[],
    body: PassBody::Pipeline(pipeline),
};

pub static SMALL_FLOATS_TO_BITS: Pass = Pass {
    name: "matrix-small-floats-to-bits",
    summary: "Replace fp8 and fp4 types with integers, and their conversions with integer ops",
    options: &[],
    body: PassBody::Rewrite(to_bits),
};

/// The ops that multiply or sum their operands in the type of their result.
const VECTOR_PRODUCTS: &[OpName] = &[vector::CONTRACT, vector::OUTERPRODUCT];

fn is_small(ty: Type) -> bool {
    ty.element().is_float() && ty.element().bits() <= Some(8)
}

fn pipeline(module: Op, _: &Options) -> Result<Pipeline, Failed> {
    let ops = module.walk();
    let mut values = ops.iter().flat_map(|op| op.defined_values());
    if !values.any(|value| is_small(value.ty())) {
        return Ok(pipeline![]);
    }
    let is_scaling = |op: &Op| op.is_any(&[arith::SCALING_EXTF, arith::SCALING_TRUNCF]);
    Ok(pipeline![
        "convert-elementwise-to-linalg",
        // A named op must keep its own body.
        "linalg-generalize-named-ops",
        ops.iter().any(is_scaling).then_some("arith-expand"),
        &SMALL_FLOATS_TO_BITS
    ])
}

fn to_bits<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for (float, format) in SmallFloat::all(b) {
        for op in root.walk() {
            compute_in_f32(b, op, float)?;
        }
        let holds = |ty: Type<'c>| ty.element() == float;
        let mut extensions = root.find_all(arith::EXTF);
        extensions.retain(|op| holds(op.operand(0).ty()));
        let mut truncations = root.find_all(arith::TRUNCF);
        truncations.retain(|op| holds(op.result().ty()));
        replace_type(b, root, float, b.int_type(format.bits()))?;
        for op in extensions {
            b.move_before(op);
            let value = format.decode(b, op.operand(0));
            b.replace(op, &[b.resize(value, op.result().ty().element(), true)]);
        }
        for op in truncations {
            if op
                .attribute(attr::ROUNDINGMODE)
                .is_some_and(|mode| mode.integer() != Some(0))
            {
                return Err(op.error(format!(
                    "a conversion to {float} has only its default rounding"
                )));
            }
            b.move_before(op);
            b.replace(op, &[format.encode(b, op.operand(0))]);
        }
    }
    Ok(())
}

/// Leaves `extf` and `truncf` as the only ops that read or make numbers of this type.
fn compute_in_f32<'c>(b: Builder<'c>, op: Op<'c>, float: Type<'c>) -> Result<(), Failed> {
    let holds = |ty: Type<'c>| ty.element() == float;
    let operands = op.operands();
    let is_operand = operands.iter().any(|it| holds(it.ty()));
    let result = op.results().into_iter().find(|it| holds(it.ty()));
    let computes = match op.name() {
        arith::BITCAST | arith::CONSTANT | arith::SELECT => false,
        // One small type may be converted to another.
        arith::EXTF => result.is_some(),
        arith::TRUNCF => is_operand,
        vector::FMA
        | vector::MULTI_REDUCTION
        | vector::PRINT
        | vector::REDUCTION
        | vector::SCAN => true,
        linalg::SOFTMAX | memref::ATOMIC_RMW if is_operand => {
            return Err(op.error(format!("'{}' can't work on {float}", op.name())));
        }
        name => matches!(op.dialect(), "arith" | "math") || VECTOR_PRODUCTS.contains(&name),
    };
    if !computes || !(is_operand || result.is_some()) {
        return Ok(());
    }
    // A mask's region holds one op only.
    let outer = op.parent().filter(|it| it.is(vector::MASK)).unwrap_or(op);
    b.move_before(outer);
    let sum = op.results().first().map(|it| it.ty().element());
    let wide = sum.filter(|&sum| op.is_any(VECTOR_PRODUCTS) && !is_small(sum));
    for (i, &operand) in operands.iter().enumerate().filter(|(_, it)| holds(it.ty())) {
        op.set_operand(i, b.resize(operand, wide.unwrap_or(b.f32_type()), true));
    }
    b.move_to(matrix_dialects::Point::after(outer));
    for (inner, result) in op.results().into_iter().zip(outer.results()) {
        if holds(result.ty()) {
            let wide = result.ty().with_element(b.f32_type());
            result.retype(wide, || b.resize(result, float, true));
            inner.set_type(wide);
        }
    }
    Ok(())
}

fn replace_type<'c>(
    b: Builder<'c>,
    root: Op<'c>,
    float: Type<'c>,
    bits: Type<'c>,
) -> Result<(), Failed> {
    for op in root.walk() {
        for value in op.defined_values() {
            value.set_type(value.ty().replacing(float, bits));
        }
        for (name, attribute) in op.attributes() {
            let is_number = attribute.float().is_some() || attribute.is_elements();
            if let Some(ty) = attribute.ty() {
                op.set_attribute(name, ty.replacing(float, bits).to_attribute());
            } else if is_number && attribute.value_type().element() == float {
                let constant = constant_bits(b, attribute, bits);
                let missing = || op.error(format!("this constant of {float} has no dense data"));
                op.set_attribute(name, constant.ok_or_else(missing)?);
            }
        }
    }
    Ok(())
}

fn constant_bits<'c>(
    b: Builder<'c>,
    constant: Attribute<'c>,
    bits: Type<'c>,
) -> Option<Attribute<'c>> {
    let ty = constant.value_type();
    if !ty.is_shaped() {
        return constant_bits(b, b.splat_attr(ty.tensor(&[1]), constant), bits)?.splat();
    }
    Some(b.dense_attr(ty.replacing(ty.element(), bits), &constant.dense_storage()?))
}
