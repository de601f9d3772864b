//! What the host does: it works out sizes, reserves memory and launches kernels. It never sees data.

mod constants;
mod data;
mod dispatch;
mod integers;
mod reshapes;
mod shapes;
mod steps;

pub use data::move_data_to_device;
pub use shapes::scalarise_shape_tensors;

use super::{
    assemble::allow_all_types,
    kernel::{WORKGROUP_SIZE, is_kernel},
    signature::signature,
};
use crate::option;
use constants::Constants;
use dispatch::Entries;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody};
use matrix_runtime::plan::{Constant, Function};
use std::collections::HashMap;

pub static PLAN_LAUNCHES: Pass = Pass {
    name: "matrix-vulkan-plan",
    summary: "Turn host functions into a launch plan, and kernels into entry points",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(plan_launches),
};

const FUNCTIONS: &str = "matrix.launches";
const CONSTANTS: &str = "matrix.constants";

/// What a lowered module holds beside its `spirv.module`.
pub struct Launches {
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
}

impl Launches {
    pub fn of(module: Op) -> Option<Self> {
        let constants = module.attribute(CONSTANTS).and_then(|it| it.elements());
        Some(Self {
            functions: serde_json::from_str(&module.attribute(FUNCTIONS)?.string()?).ok()?,
            constants: (constants.into_iter().flatten())
                .map(|value| constants::bytes(value).map(Constant::new))
                .collect::<Option<_>>()?,
        })
    }
}

/// What the functions of a module share.
struct Shared<'c> {
    symbols: HashMap<String, Op<'c>>,
    entries: Entries<'c>,
    constants: Constants<'c>,
}

impl<'c> Shared<'c> {
    /// The symbol that an op's attribute names.
    fn symbol(&self, op: Op<'c>, attribute: &str) -> Option<Op<'c>> {
        self.symbols
            .get(&op.attribute(attribute)?.string()?)
            .copied()
    }
}

fn plan_launches<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let device = super::device(module, options)?;
    let ops = module.body().map(|body| body.ops()).unwrap_or_default();
    let mut shared = Shared {
        symbols: (ops.iter().filter_map(|&op| Some((op.symbol_name()?, op)))).collect(),
        entries: Entries::new(&device, ops.iter().filter(|&&op| is_kernel(op)).count()),
        constants: Constants::default(),
    };
    let mut functions = Vec::new();
    for &op in &ops {
        if let Some(signature) = signature(op) {
            functions.push(steps::plan(&mut shared, op, signature)?);
        }
    }
    for (entry, name) in &shared.entries.all {
        entry.build(b, name)?;
    }
    if shared.entries.all.is_empty() {
        // A Vulkan module must have an entry point.
        let idle = b.function("main", &[], |_| Vec::new());
        idle.set_attribute(WORKGROUP_SIZE, b.i64_attr(1));
    }
    ops.into_iter().for_each(|op| b.erase(op));
    let json = serde_json::to_string(&functions).expect("a plan is plain data");
    module.set_attribute(FUNCTIONS, b.string_attr(&json));
    if !shared.constants.values.is_empty() {
        module.set_attribute(CONSTANTS, b.array_attr(&shared.constants.values));
    }
    crate::origin::forget_origins(module);
    allow_all_types(b, module);
    Ok(())
}
