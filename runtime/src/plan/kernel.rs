//! What an entry point needs from the device and from a dispatch.

use serde::{Deserialize, Serialize};

use crate::ElementType;
use crate::profile::Multiply;

/// An entry point of the module.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Kernel {
    /// Its name.
    pub name: String,
    /// The invocations of a workgroup, in X, Y and Z.
    pub workgroup_size: [u32; 3],
    /// The bytes of workgroup memory that it uses.
    pub workgroup_memory: u64,
    /// The bytes of push constants that it declares.
    pub push_constant_bytes: u64,
    /// The buffers that it uses, in order.
    pub slots: Vec<Slot>,
    /// Those of them that are uniform buffers. The others are storage buffers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uniform_buffers: Vec<UniformBuffer>,
    /// The types of its cooperative matrices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub matrices: Vec<MatrixType>,
    /// Its cooperative-matrix multiplications.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub multiplies: Vec<Multiply>,
}

impl Kernel {
    /// The declared size of the buffer at a slot, if that is a uniform buffer.
    pub(crate) fn uniform_bytes(&self, slot: Slot) -> Option<u64> {
        let views = self.uniform_buffers.iter().filter(|it| it.slot == slot);
        views.map(|it| it.bytes).max()
    }
}

/// A place at which a kernel expects a buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// The descriptor set.
    pub set: u32,
    /// The binding within the set.
    pub binding: u32,
}

/// What HLSL calls a constant buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UniformBuffer {
    /// Where it is bound.
    pub slot: Slot,
    /// The size that the kernel declares.
    pub bytes: u64,
}

/// The type of a cooperative matrix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MatrixType {
    /// Its rows.
    pub rows: u32,
    /// Its columns.
    pub columns: u32,
    /// The type of its elements.
    pub element: ElementType,
    /// Its place in a multiplication.
    #[serde(rename = "use")]
    pub usage: MatrixUse,
    /// Whether a workgroup holds it, rather than a subgroup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub workgroup_scope: bool,
}

/// A cooperative matrix's place in a multiplication.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MatrixUse {
    /// The left operand.
    A,
    /// The right operand.
    B,
    /// The addend or the result.
    Accumulator,
}
