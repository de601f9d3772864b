//! Gives each `spirv.module` the memory model, capabilities and extensions that it needs.
//!
//! A module with cooperative matrices gets the Vulkan memory model. Under that model a barrier
//! orders only accesses that are marked as shared, and only if it says so itself.

use crate::option;
use matrix_dialects::{
    Builder, Failed, Op, OpName, Options, Pass, PassBody, Type, attr, spirv,
    spirv::{Need, Storage, access, semantics},
};
use std::collections::{BTreeMap, HashSet};

pub static DEDUCE_REQUIREMENTS: Pass = Pass {
    name: "spirv-deduce-requirements",
    summary: "Choose the memory model, capabilities and extensions of SPIR-V for Vulkan",
    options: &[&option::EXTENSIONS],
    body: PassBody::Rewrite(deduce_all),
};

/// A unit attribute on a `spirv.module` whose memory model the user chose.
pub const KEEP_MEMORY_MODEL: &str = "matrix.keep_memory_model";

const MATRICES: &str = "CooperativeMatrixKHR";
const VULKAN_MODEL: &str = "#spirv.memory_model<Vulkan>";

/// Part of SPIR-V 1.6, so they need no declaring.
const CORE_EXTENSIONS: &[&str] = &[
    "SPV_KHR_16bit_storage",
    "SPV_KHR_8bit_storage",
    "SPV_KHR_float_controls",
    "SPV_KHR_integer_dot_product",
    "SPV_KHR_no_integer_wrap_decoration",
    "SPV_KHR_storage_buffer_storage_class",
    "SPV_KHR_variable_pointers",
];

const ACCESSES: &[OpName] = &[
    spirv::LOAD,
    spirv::STORE,
    spirv::KHR_COOPERATIVE_MATRIX_LOAD,
    spirv::KHR_COOPERATIVE_MATRIX_STORE,
];

/// The option `extensions=A,B` allows only those. By default any is allowed.
fn deduce_all<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let extensions = options.get(option::EXTENSIONS);
    let allowed = extensions
        .as_deref()
        .map(|list| list.split(',').map(str::trim).collect::<Vec<_>>());
    let mut modules = root.find_all(spirv::MODULE).into_iter();
    modules.try_for_each(|module| deduce(b, module, allowed.as_deref()))
}

fn deduce<'c>(b: Builder<'c>, module: Op<'c>, allowed: Option<&[&str]>) -> Result<(), Failed> {
    let mut declared = Declared::of_contents(module);
    let has_matrices = declared.capabilities.contains_key(MATRICES);
    if choose_vulkan_model(b, module, has_matrices) {
        share_accesses(b, module);
        declared.add_vulkan_model(b, module);
    }
    // The model's extension is only a courtesy in SPIR-V 1.6, and goes with the matrices' own.
    let forbidden =
        |name: &&String| allowed.is_some_and(|allowed| !allowed.contains(&name.as_str()));
    let mut missing = declared
        .extensions
        .iter()
        .filter(|(name, _)| forbidden(name) && *name != "SPV_KHR_vulkan_memory_model");
    if let Some((name, op)) = missing.next() {
        return Err(op.error(format!(
            "this needs the SPIR-V extension {name}, which is not enabled"
        )));
    }
    let names: Vec<_> = declared
        .capabilities
        .keys()
        .chain(declared.extensions.keys())
        .map(String::as_str)
        .collect();
    module.set_attribute(attr::VCE_TRIPLE, b.spirv_triple_attr(&names));
    Ok(())
}

/// Settles the memory model, and tells whether it is Vulkan's.
fn choose_vulkan_model<'c>(b: Builder<'c>, module: Op<'c>, has_matrices: bool) -> bool {
    let vulkan = b.dialect_attr(VULKAN_MODEL);
    if has_matrices && module.attribute(KEEP_MEMORY_MODEL).is_none() {
        module.set_attribute(attr::MEMORY_MODEL, vulkan);
    }
    let is_vulkan = module.attribute(attr::MEMORY_MODEL) == Some(vulkan);
    if has_matrices && !is_vulkan {
        let message = "cooperative matrices need the Vulkan memory model, so with the one given the module will not validate";
        module.location().warning(message);
    }
    is_vulkan
}

/// Makes barriers publish and fetch memory, and subjects the accesses to that memory to them.
fn share_accesses<'c>(b: Builder<'c>, module: Op<'c>) {
    let ops = module.walk();
    let mut ordered = semantics::WORKGROUP_MEMORY;
    for barrier in ops
        .iter()
        .filter(|op| op.is(spirv::CONTROL_BARRIER) || op.is(spirv::MEMORY_BARRIER))
    {
        let flags = flags(*barrier, "memory_semantics");
        ordered |= flags;
        barrier.set_attribute(
            attr::MEMORY_SEMANTICS,
            b.memory_semantics_attr(with_visibility(flags)),
        );
    }
    let shared = [
        (Storage::Workgroup, semantics::WORKGROUP_MEMORY),
        (Storage::Buffer, semantics::BUFFER_MEMORY),
    ];
    for op in ops.iter().filter(|op| op.is_any(ACCESSES)) {
        let pointer = op.operand(0).ty();
        if shared
            .iter()
            .any(|&(storage, flag)| ordered & flag != 0 && pointer.points_into(storage))
        {
            let name = if op.is_any(&[
                spirv::KHR_COOPERATIVE_MATRIX_LOAD,
                spirv::KHR_COOPERATIVE_MATRIX_STORE,
            ]) {
                "memory_operand"
            } else {
                "memory_access"
            };
            op.set_attribute(
                name,
                b.memory_access_attr(flags(*op, name) | access::NON_PRIVATE_POINTER),
            );
        }
    }
}

fn flags(op: Op, name: &str) -> u32 {
    op.attribute(name)
        .and_then(|flags| flags.spirv_flags())
        .unwrap_or(0)
}

fn with_visibility(mut flags: u32) -> u32 {
    use semantics::*;
    // The Vulkan model has no sequential consistency.
    if flags & SEQUENTIALLY_CONSISTENT != 0 {
        flags = flags & !SEQUENTIALLY_CONSISTENT | ACQUIRE_RELEASE;
    }
    for (order, effect) in [(RELEASE, MAKE_AVAILABLE), (ACQUIRE, MAKE_VISIBLE)] {
        if flags & (order | ACQUIRE_RELEASE) != 0 {
            flags |= effect;
        }
    }
    flags
}

/// What a module must declare, each with the first op that needs it.
#[derive(Default)]
struct Declared<'c> {
    capabilities: BTreeMap<String, Op<'c>>,
    extensions: BTreeMap<String, Op<'c>>,
}

impl<'c> Declared<'c> {
    fn of_contents(module: Op<'c>) -> Self {
        let mut declared = Self::default();
        declared.capability("Shader", module);
        if module.find_all(spirv::ENTRY_POINT).is_empty() {
            declared.capability("Linkage", module);
        }
        let mut seen = HashSet::new();
        for op in module.walk().into_iter().skip(1) {
            let types = types_of(op).into_iter().filter(|&ty| seen.insert(ty));
            for need in types.flat_map(needs_of).chain(op.spirv_needs()) {
                declared.satisfy(need, op);
            }
            declared.add_decorations(op);
        }
        declared
            .extensions
            .retain(|name, _| !CORE_EXTENSIONS.contains(&name.as_str()));
        declared
    }

    fn capability(&mut self, name: &str, op: Op<'c>) {
        self.capabilities.entry(name.into()).or_insert(op);
    }

    fn satisfy(&mut self, need: Need, op: Op<'c>) {
        let names = if need.is_extension {
            &mut self.extensions
        } else {
            &mut self.capabilities
        };
        if !need.choices.iter().any(|choice| names.contains_key(choice)) {
            // Vulkan lacks `Kernel`, which often comes first.
            names.extend(
                need.choices
                    .into_iter()
                    .find(|choice| choice != "Kernel")
                    .map(|choice| (choice, op)),
            );
        }
    }

    /// MLIR doesn't know what decorations need.
    fn add_decorations(&mut self, op: Op<'c>) {
        if op.attribute(attr::LINKAGE_ATTRIBUTES).is_some() {
            self.capability("Linkage", op);
        }
        if op
            .attribute(attr::BUILT_IN)
            .and_then(|name| name.string())
            .is_some_and(|name| name.contains("Subgroup"))
        {
            self.capability("GroupNonUniform", op);
        }
    }

    fn add_vulkan_model(&mut self, b: Builder<'c>, module: Op<'c>) {
        self.capability("VulkanMemoryModel", module);
        self.extensions
            .insert("SPV_KHR_vulkan_memory_model".into(), module);
        let device = Some(b.dialect_attr("#spirv.scope<Device>"));
        if let Some(op) = module
            .walk()
            .into_iter()
            .find(|op| op.attribute(attr::MEMORY_SCOPE) == device)
        {
            self.capability("VulkanMemoryModelDeviceScope", op);
        }
    }
}

/// MLIR doesn't know that a matrix of `bf16` has a capability of its own.
fn needs_of(ty: Type) -> Vec<Need> {
    let mut needs = ty.spirv_needs();
    if ty.element().is_bf16() && needs.iter().any(|need| need.choices == [MATRICES]) {
        needs.push(Need {
            is_extension: false,
            choices: vec!["BFloat16CooperativeMatrixKHR".into()],
        });
    }
    needs
}

/// The types that an op brings into a module: its results', a variable's and a function's.
fn types_of(op: Op<'_>) -> Vec<Type<'_>> {
    let declared = |name| op.attribute(name).and_then(|ty| ty.ty());
    let (inputs, results) = declared("function_type")
        .and_then(Type::signature)
        .unwrap_or_default();
    let values = op.results().into_iter().map(|result| result.ty());
    let named = declared("type")
        .into_iter()
        .chain(declared("cooperative_matrix_type"));
    values.chain(named).chain(inputs).chain(results).collect()
}
