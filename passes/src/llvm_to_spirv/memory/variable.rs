//! The SPIR-V variable that stands for one memory.

use super::{
    Offset,
    binding::Binding,
    block::{Block, WORD_BYTES},
    survey::{Memory, Origin, Usage},
};
use crate::{
    llvm_to_spirv::{
        PushConstant,
        matrix::Matrix,
        types::{Form, Layout, Run, lane_bytes, lane_type},
        values::{known, number_attribute},
    },
    spirv::emit::{Emit, Lowered},
};
use matrix_dialects::{Attribute, Builder, LlvmType, Op, Type, Value, attr, spirv, spirv::Storage};
use matrix_runtime::{ElementType, plan::Slot};

const WORKGROUP_SPACE: i64 = 3;
const PRIVATE_SPACE: i64 = 10;
const BUFFER_SPACE: i64 = 11;
const PUSH_CONSTANT_SPACE: i64 = 13;
/// No device has more push constants than this.
const MOST_PUSHED_BYTES: u64 = 4096;

#[derive(Clone)]
pub(in crate::llvm_to_spirv) struct Variable<'c> {
    origin: Origin<'c>,
    usage: Option<Usage<'c>>,
    pub storage: Storage,
    /// The declaration, unless each function has its own.
    pub global: Option<Op<'c>>,
    /// How it is read, if it is a constant buffer or the push constants.
    pub(super) block: Option<Block>,
    pub cell: Type<'c>,
    /// The sizes of the nested arrays round the cell. A buffer is one array of any size.
    sizes: Vec<u32>,
    /// The scalar or vector that the memory is declared to be made of, if there is only one.
    element: Option<Run<'c>>,
    /// The cell that it would have if nothing accessed parts of its scalars.
    natural_cell: Type<'c>,
}

impl<'c> Variable<'c> {
    pub(super) fn declare(b: Builder<'c>, memory: &Memory<'c>) -> Lowered<Self> {
        let Memory { origin, usage, .. } = *memory;
        let (storage, layout) = storage_and_layout(b, origin, usage)?;
        let leaves = layout.leaves();
        let natural_cell = natural_cell(b, &leaves)?;
        if storage == Storage::PushConstant && layout.bytes > MOST_PUSHED_BYTES {
            return Err(format!(
                "push constants may take at most {MOST_PUSHED_BYTES} bytes"
            ));
        }
        let block = Block::new(storage, layout.used_bytes());
        let widest = block.map_or(u64::MAX, |_| WORD_BYTES);
        let cell = match usage.map_or(widest, |usage| usage.granule.min(widest)) {
            granule if granule >= lane_bytes(natural_cell) => natural_cell,
            _ if natural_cell.bits().is_none() => {
                return Err("a matrix in memory can only be accessed whole".into());
            }
            granule => b.int_type(8 * granule as u32),
        };
        let sizes = match origin {
            Origin::Buffer(_) => Vec::new(),
            _ => array_sizes(&layout, lane_bytes(cell)),
        };
        if sizes.contains(&0) {
            return Err("only a buffer can be an array of size 0".into());
        }
        let element = leaves
            .iter()
            .all(|leaf| *leaf == leaves[0])
            .then_some(leaves[0]);
        let mut variable = Self {
            origin,
            usage,
            storage,
            global: None,
            block,
            cell,
            sizes,
            element,
            natural_cell,
        };
        variable.global = variable.declare_global(b)?;
        Ok(variable)
    }

    fn declare_global(&self, b: Builder<'c>) -> Lowered<Option<Op<'c>>> {
        let declare = |name: &str| -> Lowered<_> {
            Ok(b.global(
                &b.fresh_symbol(name),
                self.contents(b)?.spirv_pointer(self.storage),
            ))
        };
        match (self.origin, self.slot()) {
            (Origin::Buffer(Binding { view, .. }), Some(Slot { set, binding })) => {
                let global = declare(&format!("buffer_{set}_{binding}"))?;
                global.set_attribute(attr::DESCRIPTOR_SET, b.i32_attr(set as i32));
                global.set_attribute(attr::BINDING, b.i32_attr(binding as i32));
                if !view.is_writable {
                    global.set_attribute("non_writable", b.unit_attr());
                }
                Ok(Some(global))
            }
            (Origin::Global(old), _) if self.storage == Storage::Workgroup => {
                let name = old.symbol_name().unwrap_or_default();
                declare(&format!("workgroup_{name}")).map(Some)
            }
            _ if self.storage == Storage::PushConstant => declare("push_constants").map(Some),
            _ => Ok(None),
        }
    }

    /// The SPIR-V type of the whole variable.
    pub fn contents(&self, b: Builder<'c>) -> Lowered<Type<'c>> {
        let cell = lane_type(b, self.cell)?;
        Ok(match self.origin {
            _ if let Some(block) = self.block => block.spirv_type(b),
            Origin::Buffer(_) => cell
                .spirv_array(None, self.cell_bytes() as u32)
                .spirv_block(),
            _ => (self.sizes.iter().rev())
                .fold(cell, |inner, &size| inner.spirv_array(Some(size), 0)),
        })
    }

    /// The `llvm.mlir.global` that it comes from.
    pub fn llvm_global(&self) -> Option<Op<'c>> {
        match self.origin {
            Origin::Global(global) => Some(global),
            _ => None,
        }
    }

    pub fn slot(&self) -> Option<Slot> {
        self.origin.slot()
    }

    pub fn cell_bytes(&self) -> u64 {
        lane_bytes(self.cell)
    }

    pub fn cell_count(&self) -> u64 {
        self.sizes.iter().map(|&size| u64::from(size)).product()
    }

    pub fn is_written(&self) -> bool {
        self.usage.is_some_and(|usage| usage.is_written)
    }

    pub fn accesses(&self) -> usize {
        self.usage.map_or(0, |usage| usage.accesses)
    }

    pub fn check_writable(&self) -> Lowered<()> {
        match self.origin {
            _ if self.block.is_some() => {
                Err("this writes to a constant buffer or a push constant".into())
            }
            Origin::Buffer(Binding { view, .. }) if !view.is_writable => {
                Err("this writes to a buffer whose handle is read-only".into())
            }
            Origin::Global(global) if global.attribute(attr::CONSTANT).is_some() => {
                Err("this writes to a constant".into())
            }
            _ => Ok(()),
        }
    }

    pub fn mark_aliased(&self, b: Builder<'c>) {
        if let Some(global) = self.global {
            global.set_attribute("aliased", b.unit_attr());
            // That would promise that nothing writes the memory.
            global.remove_attribute("non_writable");
        }
    }

    /// The type of the array that a host binds.
    pub fn host_element(&self) -> ElementType {
        element_type(self.natural_cell).expect("a buffer's cell is a number")
    }

    /// The least that a host must bind, if it is a constant buffer.
    pub fn constant_bytes(&self) -> Option<u64> {
        self.block.map(Block::bytes)
    }

    /// The scalars that a host gives, if it is the push constants.
    pub fn pushed_scalars(&self) -> Lowered<Vec<PushConstant>> {
        let global = self.llvm_global().expect("push constants are a global");
        let ty = global.attribute(attr::GLOBAL_TYPE).and_then(Attribute::ty);
        let mut scalars = Vec::new();
        for (start, Run { lane, count }) in Layout::of(ty.expect("the op is verified"))?.runs()? {
            let bytes = lane_bytes(lane);
            let element = element_type(lane).filter(|_| lane.bits() == Some(8 * bytes as u32));
            let element = element.ok_or_else(|| format!("a push constant can't be {lane}"))?;
            if !start.is_multiple_of(bytes.min(WORD_BYTES)) {
                return Err(format!(
                    "the push constant of type {lane} at byte {start} is not aligned; put wider fields first"
                ));
            }
            scalars.extend((0..count as u64).map(|i| PushConstant {
                offset: start + i * bytes,
                element,
            }));
        }
        Ok(scalars)
    }

    /// The bytes that a matrix's stride counts: as in SPIR-V, those of the pointee.
    pub fn stride_unit(&self, matrix: Matrix) -> u64 {
        let declared = self
            .element
            .map(|element| element.stored_bytes().next_power_of_two());
        declared.unwrap_or_else(|| lane_bytes(matrix.element))
    }

    /// A pointer to the cell at an offset, where `base` points to the whole variable.
    pub fn cell_pointer(
        &self,
        b: Builder<'c>,
        base: Value<'c>,
        offset: Offset<'c>,
    ) -> Lowered<Value<'c>> {
        b.check_size()?;
        let bytes = self.cell_bytes();
        if offset
            .known()
            .is_some_and(|offset| offset % bytes as i64 != 0)
        {
            return Err(format!("this address is not a multiple of {bytes} bytes"));
        }
        let indices = match (self.origin, offset.known()) {
            _ if self.block.is_some() => {
                return Err(
                    "constant buffers and push constants can only be read as scalars".into(),
                );
            }
            (Origin::Buffer(_), _) => vec![b.word(0), offset.in_units(b, bytes)],
            (Origin::Parameter(_), offset) if offset != Some(0) => {
                return Err("outside an entry point, a pointer parameter can only be accessed as one scalar or one matrix, with no offset".into());
            }
            _ if self.sizes.is_empty() => return Ok(base),
            (_, Some(offset)) => {
                let split = |index: i64, size| (index / i64::from(size), index % i64::from(size));
                (self
                    .subscripts(offset / bytes as i64, split)
                    .into_iter()
                    .map(|index| b.word(index)))
                .collect()
            }
            (_, None) => self.subscripts(offset.in_units(b, bytes), |index, size| {
                let operands = [index, b.word(size.into())];
                (
                    b.apply(spirv::U_DIV, &operands),
                    b.apply(spirv::U_MOD, &operands),
                )
            }),
        };
        Ok(b.access_chain(
            base,
            &indices,
            lane_type(b, self.cell)?.spirv_pointer(self.storage),
        ))
    }

    /// The index into each nested array for the cell with a number.
    fn subscripts<T>(&self, mut index: T, divide: impl Fn(T, u32) -> (T, T)) -> Vec<T> {
        let mut subscripts = Vec::new();
        for &size in self.sizes[1..].iter().rev() {
            let inner;
            (index, inner) = divide(index, size);
            subscripts.push(inner);
        }
        subscripts.push(index);
        subscripts.reverse();
        subscripts
    }
}

fn storage_and_layout<'c>(
    b: Builder<'c>,
    origin: Origin<'c>,
    usage: Option<Usage<'c>>,
) -> Lowered<(Storage, Layout<'c>)> {
    let declared = |op: Op<'c>, name| {
        Layout::of(
            op.attribute(name)
                .and_then(Attribute::ty)
                .expect("the op is verified"),
        )
    };
    Ok(match origin {
        Origin::Null => unreachable!("a null pointer has no variable"),
        Origin::Buffer(Binding { view, .. }) => {
            let layout = Layout::of(view.contents)?;
            if layout
                .leaves()
                .iter()
                .any(|leaf| leaf.lane.bits().is_none())
            {
                return Err("a buffer can't hold matrices; load them from its scalars".into());
            }
            (view.storage, layout)
        }
        Origin::Global(global) => (global_storage(global)?, declared(global, "global_type")?),
        Origin::Alloca(alloca) => {
            let count = known(alloca.operand(0)).and_then(|count| u64::try_from(count).ok());
            let layout = declared(alloca, "elem_type")?;
            match count.ok_or("an alloca must have a constant size")? {
                1 => (Storage::Function, layout),
                count => (Storage::Function, layout.repeated(count)?),
            }
        }
        Origin::Parameter(parameter) => {
            let Some(LlvmType::Pointer { address_space }) = parameter.ty().llvm() else {
                return Err("only a function that an entry point calls can take a handle".into());
            };
            let storage = match address_space.into() {
                0 => Storage::Function,
                WORKGROUP_SPACE => Storage::Workgroup,
                PRIVATE_SPACE => Storage::Private,
                BUFFER_SPACE => Storage::Buffer,
                space => return Err(format!("address space {space} is not supported")),
            };
            (
                storage,
                Layout::of(usage.and_then(|usage| usage.lane).unwrap_or(b.int_type(32)))?,
            )
        }
    })
}

/// A global that no other invocation can see lives in the function that uses it.
fn global_storage(global: Op) -> Lowered<Storage> {
    let name = global.symbol_name().unwrap_or_default();
    let is_constant = global.attribute(attr::CONSTANT).is_some();
    let has_contents = global.attribute(attr::VALUE).is_some() || global.body().is_some();
    match number_attribute(global, "addr_space") {
        WORKGROUP_SPACE if !is_constant => Ok(Storage::Workgroup),
        PUSH_CONSTANT_SPACE if !has_contents => Ok(Storage::PushConstant),
        _ if !has_contents || global.attribute(attr::EXTERNALLY_INITIALIZED).is_some() => Err(
            format!("@{name} is defined elsewhere; data comes in through buffers"),
        ),
        space if is_constant || [0, PRIVATE_SPACE].contains(&space) => Ok(Storage::Function),
        space => Err(format!(
            "@{name} is in address space {space}, which is not supported"
        )),
    }
}

fn element_type(lane: Type) -> Option<ElementType> {
    let name = lane.to_string();
    ElementType::ALL
        .into_iter()
        .find(|element| element.name() == name)
}

/// The one scalar type of a memory, or else an integer that fits its narrowest.
fn natural_cell<'c>(b: Builder<'c>, leaves: &[Run<'c>]) -> Lowered<Type<'c>> {
    let narrowest = leaves.iter().map(|leaf| lane_bytes(leaf.lane)).min();
    let bytes = narrowest.ok_or("this memory has no contents")?;
    let first = leaves[0].lane;
    let is_uniform = leaves.iter().all(|leaf| leaf.lane == first);
    if is_uniform && !first.is_integer() {
        Ok(first)
    } else if leaves.iter().any(|leaf| leaf.lane.bits().is_none()) {
        Err("memory that holds matrices can hold only one type".into())
    } else {
        Ok(b.int_type(8 * bytes as u32))
    }
}

/// The declared arrays, and inside them one more for whatever is several cells wide.
fn array_sizes(mut layout: &Layout, cell_bytes: u64) -> Vec<u32> {
    let mut sizes = Vec::new();
    while let Form::Array(element, length) = &layout.form {
        sizes.push(*length as u32);
        layout = element;
    }
    if layout.bytes != cell_bytes {
        sizes.push(layout.bytes.div_ceil(cell_bytes) as u32);
    }
    sizes
}
