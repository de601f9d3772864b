//! Gathers converted entry points into one `spirv.module`, and gives them their variables.

use super::kernel::{Global, WORKGROUP_SIZE, forbid_contraction};
use crate::option;
use matrix_dialects::{
    Attribute, Builder, Failed, Op, Options, Pass, PassBody, Point, Type, attr, spirv,
};
use matrix_runtime::profile::{Feature, Profile};
use std::collections::{BTreeSet, HashMap};

pub static ASSEMBLE: Pass = Pass {
    name: "matrix-vulkan-assemble",
    summary: "Gather SPIR-V entry points and their variables into a spirv.module",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(assemble),
};

/// What upstream's conversions may assume. The device is checked against what they come to use.
pub fn allow_all_types<'c>(b: Builder<'c>, module: Op<'c>) {
    let environment = "#spirv.target_env<#spirv.vce<v1.6, [Shader, Float16, Float64, Int8, Int16, \
        Int64, StorageBuffer8BitAccess, StorageBuffer16BitAccess, CooperativeMatrixKHR, \
        GroupNonUniformShuffle, \
        BFloat16TypeKHR, BFloat16CooperativeMatrixKHR], [SPV_KHR_storage_buffer_storage_class, \
        SPV_KHR_8bit_storage, SPV_KHR_16bit_storage, SPV_KHR_cooperative_matrix, \
        SPV_KHR_bfloat16]>, #spirv.resource_limits<>>";
    module.set_attribute("spirv.target_env", b.dialect_attr(environment));
}

fn assemble<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let (device, functions) = (super::device(root, options)?, root.find_all(spirv::FUNC));
    root.remove_attribute("spirv.target_env");
    root.remove_attribute(super::DEVICE_ATTRIBUTE);
    root.remove_attribute(super::PLAIN_ATTRIBUTE);
    let module = b.spirv_module("Logical", "GLSL450");
    b.move_to(Point::EndOf(module.append_block(0)));
    let mut declared = HashMap::new();
    for function in functions {
        b.set_location(function.location());
        let interface = declare_variables(b, function, &mut declared);
        let is_unconverted = |op: &Op| !matches!(op.dialect(), "spirv" | "builtin");
        if let Some(op) = function.walk().into_iter().find(is_unconverted) {
            let ty = op.operands().into_iter().chain(op.results()).next();
            let ty = ty
                .map(|value| format!(" for {}", value.ty()))
                .unwrap_or_default();
            return Err(op.error(format!("Vulkan has no {}{ty}", op.name())));
        }
        unroll_loops_over_components(b, function);
        forbid_contraction(b, function);
        b.adopt(function);
        declare_entry_point(b, function, &interface, &device);
    }
    Ok(())
}

/// A matrix stays in registers only if the driver unrolls each loop that indexes it.
fn unroll_loops_over_components<'c>(b: Builder<'c>, function: Op<'c>) {
    for length in function.find_all(spirv::KHR_COOPERATIVE_MATRIX_LENGTH) {
        let users = length.result().uses().into_iter();
        for repeat in users.filter_map(|at| at.op.parent()) {
            repeat.set_attribute(
                attr::LOOP_CONTROL,
                b.dialect_attr("#spirv.loop_control<Unroll>"),
            );
        }
    }
}

/// `declared` has the symbol of each variable by its attributes: entry points share those alike.
fn declare_variables<'c>(
    b: Builder<'c>,
    function: Op<'c>,
    declared: &mut HashMap<Attribute<'c>, Attribute<'c>>,
) -> Vec<Attribute<'c>> {
    let mut variables: Vec<(Global, Type, Vec<Op>)> = Vec::new();
    for op in function.walk() {
        if let Some(global) = Global::of(op) {
            let ty = op.result().ty();
            match (variables.iter_mut()).find(|it| (&it.0, it.1) == (&global, ty)) {
                Some((_, _, addresses)) => addresses.push(op),
                None => variables.push((global, ty, vec![op])),
            }
        }
    }
    let written = (variables.iter()).filter(|(_, _, addresses)| addresses.iter().any(is_written));
    let written: Vec<_> = written.map(|(global, ..)| global).collect();
    let mut interface = Vec::new();
    for (global, ty, addresses) in &variables {
        let (name, mut attributes) = match global {
            Global::BuiltIn(name) => (name.clone(), vec![("built_in", b.string_attr(name))]),
            Global::Named(name) => (name.clone(), Vec::new()),
            Global::Binding(binding) => {
                let mut attributes = vec![
                    ("descriptor_set", b.i32_attr(0)),
                    ("binding", b.i32_attr(*binding as i32)),
                ];
                if !written.contains(&global) {
                    attributes.push(("non_writable", b.unit_attr()));
                } else if variables.iter().filter(|it| it.0 == *global).count() > 1 {
                    attributes.push(("aliased", b.unit_attr()));
                }
                (format!("buffer{binding}"), attributes)
            }
        };
        attributes.extend([
            ("type", ty.to_attribute()),
            ("sym_name", b.string_attr(&name)),
        ]);
        let (key, name) = (
            b.dictionary_attr(&attributes),
            format!("{name}_{}", declared.len()),
        );
        let symbol = *declared.entry(key).or_insert_with(|| {
            let variable = b.op(spirv::GLOBAL_VARIABLE).attributes(&attributes).build();
            variable.set_attribute(attr::SYM_NAME, b.string_attr(&name));
            b.symbol_attr(&name)
        });
        for &placeholder in addresses {
            let address = spirv::mlir_addressof(b, symbol);
            b.replace(
                placeholder,
                &[b.at(Point::Before(placeholder), || address.value(*ty))],
            );
        }
        interface.push(symbol);
    }
    interface
}

fn is_written(address: &Op) -> bool {
    let elements = address.result().uses().into_iter();
    let mut accesses = elements.flat_map(|at| at.op.result().uses());
    accesses.any(|at| {
        at.op
            .is_any(&[spirv::STORE, spirv::KHR_COOPERATIVE_MATRIX_STORE])
    })
}

fn declare_entry_point<'c>(
    b: Builder<'c>,
    function: Op<'c>,
    interface: &[Attribute<'c>],
    device: &Profile,
) {
    let name = b.symbol_attr(&function.symbol_name().unwrap_or_default());
    b.entry_point(name, interface);
    let mode = |mode, values: &[i32]| b.execution_mode(name, mode, values);
    let size = function
        .attribute(WORKGROUP_SIZE)
        .and_then(Attribute::integer);
    function.remove_attribute(WORKGROUP_SIZE);
    mode("LocalSize", &[size.unwrap_or(1) as i32, 1, 1]);
    // Without these a driver may assume that there are no NaNs, and round as it likes.
    let results = function.walk().into_iter().flat_map(Op::results);
    let floats = (results.map(|it| it.ty().element())).filter(|ty| ty.is_float() && !ty.is_bf16());
    for bits in floats.filter_map(Type::bits).collect::<BTreeSet<_>>() {
        let features = Feature::float_controls(bits).into_iter().flatten();
        for (feature, control) in features.zip(["SignedZeroInfNanPreserve", "RoundingModeRTE"]) {
            if device.features.contains(&feature) {
                mode(control, &[bits as i32]);
            }
        }
    }
}
