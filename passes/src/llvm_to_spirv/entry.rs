//! Entry points, as the `hlsl.*` attributes of a function describe them.

use super::{BoundBuffer, PushConstant, memory::Memories};
use crate::spirv::emit::Lowered;
use matrix_dialects::{Op, attr, llvm};

/// The attribute that makes a function an entry point.
pub const SHADER_ATTRIBUTE: &str = "hlsl.shader";

/// A function that a host can dispatch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntryPoint {
    pub name: String,
    pub workgroup_size: [u32; 3],
    /// The buffers that it names, ordered by set and then by binding.
    pub buffers: Vec<BoundBuffer>,
    /// The scalars of its push constants, in order.
    pub push_constants: Vec<PushConstant>,
}

impl EntryPoint {
    pub(super) fn of<'c>(function: Op<'c>, memories: &Memories<'c>) -> Lowered<Option<Self>> {
        let Some(stage) = text_attribute(function, SHADER_ATTRIBUTE) else {
            return Ok(None);
        };
        if stage != "compute" {
            return Err(format!(
                "only compute shaders are supported, and \"hlsl.shader\" is \"{stage}\""
            ));
        }
        if text_attribute(function, "hlsl.wavesize").is_some() {
            return Err(
                "\"hlsl.wavesize\" is not supported; the device's profile sets the subgroup size"
                    .into(),
            );
        }
        let returns_value =
            (function.find_all(llvm::RETURN).iter()).any(|end| !end.operands().is_empty());
        if returns_value
            || function
                .body()
                .is_some_and(|body| !body.arguments().is_empty())
        {
            return Err("an entry point takes and returns nothing; pass data in buffers".into());
        }
        let size =
            text_attribute(function, "hlsl.numthreads").and_then(|text| workgroup_size(&text));
        Ok(Some(Self {
            name: function.symbol_name().unwrap_or_default(),
            workgroup_size: size.ok_or(
                "an entry point needs \"hlsl.numthreads\"=\"X,Y,Z\", with three positive numbers",
            )?,
            buffers: memories.buffers_of(function)?,
            push_constants: memories.push_constants_of(function)?,
        }))
    }
}

/// The entry points, or without any, the functions that another module could call.
pub(super) fn functions_to_keep<'c>(ops: &[Op<'c>]) -> Vec<Op<'c>> {
    let defined = || (ops.iter().copied()).filter(|op| op.is(llvm::FUNC) && op.body().is_some());
    let entries: Vec<_> = defined()
        .filter(|&op| text_attribute(op, SHADER_ATTRIBUTE).is_some())
        .collect();
    if entries.is_empty() {
        defined().collect()
    } else {
        entries
    }
}

/// The value of one of LLVM's `"name"="value"` attributes.
fn text_attribute(function: Op, name: &str) -> Option<String> {
    let attributes = function.attribute(attr::PASSTHROUGH)?.elements()?;
    attributes.into_iter().find_map(|attribute| {
        let pair = attribute.elements().unwrap_or_else(|| vec![attribute]);
        (pair.first()?.string()? == name).then(|| {
            pair.get(1)
                .and_then(|value| value.string())
                .unwrap_or_default()
        })
    })
}

fn workgroup_size(text: &str) -> Option<[u32; 3]> {
    let size = |size: &str| {
        size.trim()
            .parse::<i32>()
            .ok()
            .filter(|&size| size > 0)
            .map(i32::unsigned_abs)
    };
    text.split(',')
        .map(size)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}
