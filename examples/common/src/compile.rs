//! From a module to a program that can be called.

use matrix_compiler::{
    Artifact, Compiler, Program, Target, Weights,
    melior::{Context, dialect::DialectRegistry, ir::Module},
    register_dialects,
    runtime::vulkan::Device,
};

use crate::Result;

/// It has the dialects that a [`Graph`](crate::Graph) uses.
pub fn new_context() -> Context {
    let registry = DialectRegistry::new();
    register_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    for dialect in ["arith", "bufferization", "func", "linalg", "math", "tensor"] {
        context.get_or_load_dialect(dialect);
    }
    context
}

pub fn compile(
    context: &Context,
    module: &Module,
    target: Target,
    threads: usize,
    weights: Option<Weights>,
) -> Result<(Artifact, Program)> {
    let device = (target == Target::Vulkan).then(Device::open).transpose()?;
    let mut compiler = Compiler::new(target).threads(threads);
    if let Some(device) = &device {
        compiler = compiler.device(device.profile().clone());
    }
    if let Some(weights) = weights {
        compiler = compiler.weights(weights);
    }
    let artifact = compiler.compile_module(context, module)?;
    let program = device.map_or_else(|| artifact.load(), |device| artifact.load_on(&device))?;
    Ok((artifact, program))
}
