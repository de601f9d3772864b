//! Reads what a SPIR-V module needs from the module itself.

use std::collections::{BTreeSet, HashMap};

use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{
    Capability, CooperativeMatrixOperands, Decoration, ExecutionMode, Op, Scope, StorageClass,
};

use super::{Kernel, MatrixType, MatrixUse, Slot, UniformBuffer};
use crate::profile::{Component, Feature, Multiply};
use crate::{ElementType, Error, Result};

/// Types nest no deeper than this in a real module, and a damaged one may have a cycle.
const DEEPEST_TYPE: u32 = 64;

/// The features and the kernels of a module.
pub(super) fn reflect(spirv: &[u8]) -> Result<(BTreeSet<Feature>, Vec<Kernel>)> {
    if is_cut_short(spirv) {
        return Err(Error::Format(
            "not a SPIR-V module: it ends within an instruction".into(),
        ));
    }
    let module = rspirv::dr::load_bytes(spirv)
        .map_err(|error| Error::Format(format!("not a SPIR-V module: {error}")))?;
    let features = module
        .capabilities
        .iter()
        .filter_map(|capability| feature(capability).transpose());
    let features = features.chain(
        module
            .execution_modes
            .iter()
            .filter_map(float_control)
            .map(Ok),
    );
    let definitions = module
        .all_inst_iter()
        .filter_map(|inst| Some((inst.result_id?, inst)))
        .collect();
    let reader = Reader {
        module: &module,
        definitions,
    };
    let kernels = module.entry_points.iter().map(|entry| {
        reader.kernel(entry).ok_or_else(|| {
            Error::Format("a kernel must have a fixed workgroup size, and use only storage and uniform buffers, push constants and matrices of a subgroup or a workgroup".into())
        })
    });
    Ok((
        features.collect::<Result<_>>()?,
        kernels.collect::<Result<_>>()?,
    ))
}

/// rspirv panics on a string whose instruction runs past the end.
fn is_cut_short(spirv: &[u8]) -> bool {
    const HEADER_BYTES: usize = 20;
    let mut at = HEADER_BYTES;
    while let Some(&[_, _, low, high]) = spirv.get(at..at + 4) {
        at += 4 * usize::from(u16::from_le_bytes([low, high]).max(1));
    }
    at != spirv.len()
}

fn feature(instruction: &Instruction) -> Result<Option<Feature>> {
    let Some(Operand::Capability(capability)) = instruction.operands.first() else {
        return Ok(None);
    };
    Ok(Some(match capability {
        Capability::CooperativeMatrixKHR => Feature::CooperativeMatrix,
        Capability::VulkanMemoryModel => Feature::VulkanMemoryModel,
        Capability::VulkanMemoryModelDeviceScope => Feature::VulkanMemoryModelDeviceScope,
        Capability::Float16 => Feature::ShaderFloat16,
        Capability::Float64 => Feature::ShaderFloat64,
        Capability::Int8 => Feature::ShaderInt8,
        Capability::Int16 => Feature::ShaderInt16,
        Capability::Int64 => Feature::ShaderInt64,
        Capability::StorageBuffer8BitAccess => Feature::StorageBuffer8BitAccess,
        Capability::StorageBuffer16BitAccess => Feature::StorageBuffer16BitAccess,
        Capability::BFloat16TypeKHR => Feature::ShaderBFloat16Type,
        Capability::BFloat16CooperativeMatrixKHR => Feature::ShaderBFloat16CooperativeMatrix,
        Capability::GroupNonUniformShuffle => Feature::SubgroupShuffle,
        Capability::GroupNonUniformArithmetic => Feature::SubgroupArithmetic,
        Capability::GroupNonUniformBallot => Feature::SubgroupBallot,
        Capability::GroupNonUniformVote => Feature::SubgroupVote,
        Capability::DotProduct | Capability::DotProductInput4x8BitPacked => {
            Feature::ShaderIntegerDotProduct
        }
        Capability::Shader
        | Capability::Matrix
        | Capability::GroupNonUniform
        | Capability::Linkage
        | Capability::SignedZeroInfNanPreserve
        | Capability::RoundingModeRTE => return Ok(None),
        other => {
            return Err(Error::Format(format!(
                "the runtime cannot enable the SPIR-V capability {other:?}"
            )));
        }
    }))
}

fn float_control(mode: &Instruction) -> Option<Feature> {
    let [preserve, round] = Feature::float_controls(literal(mode.operands.get(2)?)?)?;
    match mode.operands[1] {
        Operand::ExecutionMode(ExecutionMode::SignedZeroInfNanPreserve) => Some(preserve),
        Operand::ExecutionMode(ExecutionMode::RoundingModeRTE) => Some(round),
        _ => None,
    }
}

struct Reader<'m> {
    module: &'m Module,
    definitions: HashMap<u32, &'m Instruction>,
}

impl<'m> Reader<'m> {
    fn kernel(&self, entry: &Instruction) -> Option<Kernel> {
        let [
            _,
            Operand::IdRef(function),
            Operand::LiteralString(name),
            ..,
        ] = &entry.operands[..]
        else {
            return None;
        };
        let mut kernel = Kernel {
            name: name.clone(),
            workgroup_size: self.workgroup_size(*function)?,
            workgroup_memory: 0,
            push_constant_bytes: 0,
            slots: Vec::new(),
            uniform_buffers: Vec::new(),
            matrices: Vec::new(),
            multiplies: Vec::new(),
        };
        for instruction in self.used_by(*function) {
            match instruction.class.opcode {
                Op::Variable => self.add_variable(instruction, &mut kernel)?,
                Op::TypeCooperativeMatrixKHR => kernel.matrices.push(self.matrix(instruction)?),
                Op::CooperativeMatrixMulAddKHR => {
                    kernel.multiplies.push(self.multiply(instruction)?)
                }
                _ => {}
            }
        }
        sort_unique(&mut kernel.slots);
        sort_unique(&mut kernel.uniform_buffers);
        sort_unique(&mut kernel.matrices);
        sort_unique(&mut kernel.multiplies);
        Some(kernel)
    }

    /// The definition of every id that a function or its callees mention.
    fn used_by(&self, function: u32) -> Vec<&'m Instruction> {
        let mut ids = BTreeSet::from([function]);
        let mut pending = vec![function];
        while let Some(id) = pending.pop() {
            let body = self
                .module
                .functions
                .iter()
                .find(|function| function.def_id() == Some(id));
            for instruction in body.iter().flat_map(|body| body.all_inst_iter()) {
                let operands = instruction.operands.iter().filter_map(Operand::id_ref_any);
                for id in operands
                    .chain(instruction.result_type)
                    .chain(instruction.result_id)
                {
                    if ids.insert(id)
                        && self
                            .definitions
                            .get(&id)
                            .is_some_and(|x| x.class.opcode == Op::Function)
                    {
                        pending.push(id);
                    }
                }
            }
        }
        ids.iter()
            .filter_map(|id| self.definitions.get(id).copied())
            .collect()
    }

    fn workgroup_size(&self, function: u32) -> Option<[u32; 3]> {
        self.module
            .execution_modes
            .iter()
            .find_map(|mode| match &mode.operands[..] {
                [
                    Operand::IdRef(id),
                    Operand::ExecutionMode(ExecutionMode::LocalSize),
                    x,
                    y,
                    z,
                ] if *id == function => Some([literal(x)?, literal(y)?, literal(z)?]),
                _ => None,
            })
    }

    fn add_variable(&self, variable: &Instruction, kernel: &mut Kernel) -> Option<()> {
        let bytes = || self.bytes(self.operand(self.type_of(variable)?, 1)?, DEEPEST_TYPE);
        let slot = || {
            Some(Slot {
                set: self.decoration(variable, Decoration::DescriptorSet)?,
                binding: self.decoration(variable, Decoration::Binding)?,
            })
        };
        match variable.operands.first()? {
            Operand::StorageClass(StorageClass::Workgroup) => {
                kernel.workgroup_memory = kernel.workgroup_memory.checked_add(bytes()?)?;
            }
            Operand::StorageClass(StorageClass::PushConstant) => {
                kernel.push_constant_bytes = bytes()?
            }
            Operand::StorageClass(StorageClass::StorageBuffer) => kernel.slots.push(slot()?),
            Operand::StorageClass(StorageClass::Uniform) => {
                let (slot, bytes) = (slot()?, bytes()?);
                kernel.slots.push(slot);
                kernel.uniform_buffers.push(UniformBuffer { slot, bytes });
            }
            Operand::StorageClass(StorageClass::UniformConstant) => return None,
            _ => {}
        }
        Some(())
    }

    fn bytes(&self, ty: &Instruction, depth: u32) -> Option<u64> {
        let member = |i| self.bytes(self.operand(ty, i)?, depth.checked_sub(1)?);
        match ty.class.opcode {
            Op::TypeBool => Some(4),
            Op::TypeInt | Op::TypeFloat => Some((literal(ty.operands.first()?)? / 8).into()),
            Op::TypeVector => member(0)?.checked_mul(literal(ty.operands.get(1)?)?.into()),
            Op::TypeArray => member(0)?.checked_mul(self.constant(ty, 1)?.into()),
            Op::TypeStruct => {
                (0..ty.operands.len()).try_fold(0u64, |sum, i| sum.checked_add(member(i)?))
            }
            _ => None,
        }
    }

    fn matrix(&self, ty: &Instruction) -> Option<MatrixType> {
        let component = self.operand(ty, 0)?;
        let element = match (
            component.class.opcode,
            literal(component.operands.first()?)?,
        ) {
            (Op::TypeFloat, 16) if component.operands.len() > 1 => ElementType::BF16,
            (opcode, bits) => ElementType::ALL
                .into_iter()
                .find(|x| x.bits() == bits && x.is_float() == (opcode == Op::TypeFloat))?,
        };
        let usage = *[MatrixUse::A, MatrixUse::B, MatrixUse::Accumulator]
            .get(self.constant(ty, 4)? as usize)?;
        let (rows, columns) = (self.constant(ty, 2)?, self.constant(ty, 3)?);
        let scope = Scope::from_u32(self.constant(ty, 1)?)?;
        matches!(scope, Scope::Subgroup | Scope::Workgroup).then_some(MatrixType {
            workgroup_scope: scope == Scope::Workgroup,
            rows,
            columns,
            element,
            usage,
        })
    }

    fn multiply(&self, instruction: &Instruction) -> Option<Multiply> {
        let signs = match instruction.operands.get(3) {
            Some(Operand::CooperativeMatrixOperands(flags)) => flags.bits(),
            _ => CooperativeMatrixOperands::empty().bits(),
        };
        let operand = |i| self.matrix(self.type_of(self.operand(instruction, i)?)?);
        let matrices = [
            operand(0)?,
            operand(1)?,
            operand(2)?,
            self.matrix(self.type_of(instruction)?)?,
        ];
        // The flags say that A, B, C and the result are signed, from the lowest bit up.
        let component = |i: usize| Component::new(matrices[i].element, signs >> i & 1 == 1);
        Some(Multiply {
            m: matrices[0].rows,
            n: matrices[1].columns,
            k: matrices[0].columns,
            a: component(0)?,
            b: component(1)?,
            c: component(2)?,
            result: component(3)?,
        })
    }

    fn decoration(&self, target: &Instruction, wanted: Decoration) -> Option<u32> {
        self.module
            .annotations
            .iter()
            .find_map(|annotation| match &annotation.operands[..] {
                [Operand::IdRef(id), Operand::Decoration(kind), value]
                    if Some(*id) == target.result_id && *kind == wanted =>
                {
                    literal(value)
                }
                _ => None,
            })
    }

    fn operand(&self, instruction: &Instruction, index: usize) -> Option<&'m Instruction> {
        self.definitions
            .get(&instruction.operands.get(index)?.id_ref_any()?)
            .copied()
    }

    fn type_of(&self, instruction: &Instruction) -> Option<&'m Instruction> {
        self.definitions.get(&instruction.result_type?).copied()
    }

    fn constant(&self, instruction: &Instruction, index: usize) -> Option<u32> {
        literal(self.operand(instruction, index)?.operands.first()?)
    }
}

fn literal(operand: &Operand) -> Option<u32> {
    match operand {
        Operand::LiteralBit32(value) => Some(*value),
        _ => None,
    }
}

fn sort_unique<T: Ord>(items: &mut Vec<T>) {
    items.sort();
    items.dedup();
}
