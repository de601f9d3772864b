//! Gathers converted functions and their variables in a `spirv.module`.

use super::EntryPoint;
use crate::spirv::{KEEP_MEMORY_MODEL, emit::move_ops};
use matrix_dialects::{
    Attribute, Builder, Op, Point, attr, func, spirv,
    spirv::{Storage, semantics},
};
use std::collections::BTreeSet;

const ADDRESSING_MODELS: &[(u64, &str)] = &[
    (0, "Logical"),
    (1, "Physical32"),
    (2, "Physical64"),
    (5348, "PhysicalStorageBuffer64"),
];
const MEMORY_MODELS: &[(u64, &str)] =
    &[(0, "Simple"), (1, "GLSL450"), (2, "OpenCL"), (3, "Vulkan")];

/// The two operands of `OpMemoryModel`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryModel {
    addressing: &'static str,
    memory: &'static str,
}

impl MemoryModel {
    const DEFAULT: Self = Self {
        addressing: "Logical",
        memory: "GLSL450",
    };

    /// The models that have these numbers in SPIR-V.
    pub fn from_numbers(addressing: u64, memory: u64) -> Option<Self> {
        let name = |models: &[(u64, &'static str)], wanted| {
            models
                .iter()
                .find(|(number, _)| *number == wanted)
                .map(|model| model.1)
        };
        Some(Self {
            addressing: name(ADDRESSING_MODELS, addressing)?,
            memory: name(MEMORY_MODELS, memory)?,
        })
    }
}

pub(super) fn gather<'c>(
    b: Builder<'c>,
    root: Op<'c>,
    entries: &[EntryPoint],
    model: Option<MemoryModel>,
) {
    b.erase_dead_ops(root);
    let top = root.body().expect("a module has a body");
    let contents = top.ops();
    for (name, _) in root.attributes() {
        root.remove_attribute(name);
    }
    b.move_to(Point::EndOf(top));
    b.set_location(root.location());
    let module = empty_module(b, model);
    b.move_to(Point::EndOf(module.append_block(0)));
    let (functions, globals): (Vec<_>, Vec<_>) =
        contents.into_iter().partition(|op| op.is(func::FUNC));
    globals.into_iter().for_each(|global| b.adopt(global));
    for old in functions {
        b.set_location(old.location());
        let function = spirv_function(b, old);
        let name = function.symbol_name().unwrap_or_default();
        match entries.iter().find(|entry| entry.name == name) {
            Some(entry) => declare_entry(b, function, entry),
            None => function.set_attribute(attr::LINKAGE_ATTRIBUTES, b.spirv_export_attr(&name)),
        }
    }
}

fn empty_module<'c>(b: Builder<'c>, model: Option<MemoryModel>) -> Op<'c> {
    let MemoryModel { addressing, memory } = model.unwrap_or(MemoryModel::DEFAULT);
    let module = b.spirv_module(addressing, memory);
    if model.is_some() {
        module.set_attribute(KEEP_MEMORY_MODEL, b.unit_attr());
    }
    if addressing != "Logical" || memory == "OpenCL" {
        let message = format!(
            "with the models {addressing} and {memory} of !spirv.MemoryModel, the module will not validate for Vulkan"
        );
        module.location().warning(message);
    }
    module
}

fn spirv_function<'c>(b: Builder<'c>, old: Op<'c>) -> Op<'c> {
    let copied = |name| (name, old.attribute(name).expect("the op is verified"));
    let function = (b.op(spirv::FUNC).regions(1))
        .attributes(&[copied("sym_name"), copied("function_type")])
        .attribute(
            attr::FUNCTION_CONTROL,
            b.dialect_attr("#spirv.function_control<None>"),
        )
        .build();
    let [from] = old.regions()[0][..] else {
        unreachable!("the function is structured");
    };
    let (to, end) = (
        function.append_block(0),
        from.terminator().expect("the op is verified"),
    );
    for parameter in from.arguments() {
        parameter.replace_uses_with(to.add_argument(parameter.ty()));
    }
    let name = if end.operands().is_empty() {
        spirv::RETURN
    } else {
        spirv::RETURN_VALUE
    };
    b.at(Point::Before(end), || {
        b.op(name).operands(&end.operands()).build()
    });
    b.erase(end);
    move_ops(b, from, to);
    b.erase(old);
    function
}

fn declare_entry<'c>(b: Builder<'c>, function: Op<'c>, entry: &EntryPoint) {
    let used = function.find_all(spirv::MLIR_ADDRESSOF).into_iter();
    let used: BTreeSet<_> = used
        .filter_map(|op| op.attribute(attr::VARIABLE)?.string())
        .collect();
    let interface: Vec<_> = used.iter().map(|name| b.symbol_attr(name)).collect();
    let name = b.symbol_attr(&entry.name);
    b.entry_point(name, &interface);
    b.execution_mode(
        name,
        "LocalSize",
        &entry.workgroup_size.map(u32::cast_signed),
    );
    // LLVM's floats are IEEE's, and Vulkan's are only if a kernel asks.
    for bits in float_widths(function) {
        b.execution_mode(name, "SignedZeroInfNanPreserve", &[bits as i32]);
        b.execution_mode(name, "RoundingModeRTE", &[bits as i32]);
    }
}

/// The widths of the floats that a function computes with.
fn float_widths(function: Op) -> BTreeSet<u32> {
    let computes = |op: &Op| {
        let is_of_family = |start| op.name().as_str().starts_with(start);
        op.is(spirv::IS_NAN)
            || ["spirv.F", "spirv.GL.", "spirv.Convert"]
                .into_iter()
                .any(is_of_family)
    };
    let values = function
        .walk()
        .into_iter()
        .filter(computes)
        .flat_map(|op| [op.operand(0), op.result()]);
    values
        .map(|value| value.ty())
        .filter(|ty| ty.is_float() && !ty.is_bf16())
        .filter_map(|ty| ty.bits())
        .collect()
}

/// Under GLSL450 a barrier orders only the buffers that are `Coherent`. The Vulkan model forbids that decoration.
pub(super) fn make_buffers_coherent<'c>(b: Builder<'c>, root: Op<'c>) {
    let vulkan = b.dialect_attr("#spirv.memory_model<Vulkan>");
    let orders_buffers = root.find_all(spirv::CONTROL_BARRIER).iter().any(|barrier| {
        let flags = barrier
            .attribute(attr::MEMORY_SEMANTICS)
            .and_then(Attribute::spirv_flags);
        flags.is_some_and(|flags| flags & semantics::BUFFER_MEMORY != 0)
    });
    for global in root
        .find_all(spirv::GLOBAL_VARIABLE)
        .into_iter()
        .filter(|_| orders_buffers)
    {
        let is_buffer = global
            .attribute(attr::TYPE)
            .and_then(Attribute::ty)
            .is_some_and(|ty| ty.points_into(Storage::Buffer));
        let is_glsl = global
            .parent()
            .and_then(|module| module.attribute(attr::MEMORY_MODEL))
            != Some(vulkan);
        if is_buffer && is_glsl && global.attribute("non_writable").is_none() {
            global.set_attribute("coherent", b.unit_attr());
        }
    }
}
