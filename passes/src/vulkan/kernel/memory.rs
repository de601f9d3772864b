//! A kernel's buffers, workgroup memory and variables.

use super::Kernel;
use crate::element::element_bytes;
use matrix_dialects::{
    Builder, Index, IntoIndex, Op, OpName, Type, Value, arith, builtin, spirv, spirv::Storage,
};

const PLACEHOLDER: OpName = builtin::UNREALIZED_CONVERSION_CAST;

/// A global variable. Until there is a `spirv.module` to hold it, a cast from nothing stands for
/// its address; and until a buffer has a binding, a cast from its memref.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Global {
    BuiltIn(String),
    Named(String),
    Binding(i64),
}

/// Elements behind a pointer.
#[derive(Clone, Copy)]
pub struct Array<'c> {
    b: Builder<'c>,
    pointer: Value<'c>,
    element: Type<'c>,
    storage: Storage,
}

/// A value of one invocation that can change.
#[derive(Clone, Copy)]
pub struct Variable<'c> {
    b: Builder<'c>,
    pointer: Value<'c>,
    ty: Type<'c>,
}

impl Global {
    pub fn pointer<'c>(&self, b: Builder<'c>, ty: Type<'c>) -> Value<'c> {
        let (name, value) = match self {
            Self::BuiltIn(name) => ("built_in", b.string_attr(name)),
            Self::Named(name) => ("variable", b.string_attr(name)),
            Self::Binding(number) => ("binding", b.i64_attr(*number)),
        };
        b.op(PLACEHOLDER).attribute(name, value).value(ty)
    }

    /// The variable whose address an op stands for.
    pub fn of(op: Op) -> Option<Self> {
        let attribute = |name| op.attribute(name).filter(|_| op.is(PLACEHOLDER));
        (attribute("built_in").and_then(|it| it.string().map(Self::BuiltIn)))
            .or_else(|| attribute("variable")?.string().map(Self::Named))
            .or_else(|| attribute("binding")?.integer().map(Self::Binding))
    }
}

impl<'c> Array<'c> {
    pub fn new(b: Builder<'c>, pointer: Value<'c>, element: Type<'c>, storage: Storage) -> Self {
        Self {
            b,
            pointer,
            element,
            storage,
        }
    }

    /// The address of an element.
    pub fn at(self, position: impl IntoIndex<'c>) -> Value<'c> {
        let b = self.b;
        let in_block = matches!(self.storage, Storage::Buffer | Storage::PushConstant);
        let member = in_block.then(|| {
            let zero = spirv::constant(b, b.i32_attr(0));
            zero.value(b.int_type(32))
        });
        let indices = [member, Some(b.index(position).to_int(32))];
        let indices: Vec<_> = indices.into_iter().flatten().collect();
        let ty = self.element.spirv_pointer(self.storage);
        b.access_chain(self.pointer, &indices, ty)
    }

    pub fn load(self, position: impl IntoIndex<'c>) -> Value<'c> {
        self.b.spirv_load(self.at(position), self.element)
    }

    pub fn store(self, position: impl IntoIndex<'c>, value: Value<'c>) {
        self.b.spirv_store(self.at(position), value);
    }
}

impl<'c> Variable<'c> {
    pub fn get(self) -> Value<'c> {
        self.b.spirv_load(self.pointer, self.ty)
    }

    pub fn set(self, value: Value<'c>) {
        self.b.spirv_store(self.pointer, value);
    }

    /// The elements of a cooperative matrix that this invocation holds.
    pub fn components(self, element: Type<'c>) -> Array<'c> {
        Array::new(self.b, self.pointer, element, Storage::Function)
    }
}

impl<'c> Kernel<'c> {
    pub fn variable(self, ty: Type<'c>) -> Variable<'c> {
        let b = self.b;
        let class = b.dialect_attr("#spirv.storage_class<Function>");
        let variable = spirv::variable(b, None, class);
        let pointer = variable.value(ty.spirv_pointer(Storage::Function));
        Variable { b, pointer, ty }
    }

    pub fn variable_of(self, value: Value<'c>) -> Variable<'c> {
        let variable = self.variable(value.ty());
        variable.set(value);
        variable
    }

    pub fn workgroup_array(self, name: &str, element: Type<'c>, count: i64) -> Array<'c> {
        let (b, storage) = (self.b, Storage::Workgroup);
        let ty = element.spirv_array(Some(count as u32), 0);
        let pointer = Global::Named(name.into()).pointer(b, ty.spirv_pointer(storage));
        Array::new(b, pointer, element, storage)
    }

    /// All of a memref's buffer, as scalars or vectors of any type.
    pub fn buffer_as(self, memref: Value<'c>, element: Type<'c>) -> Array<'c> {
        let bytes = element_bytes(element) * element.vector_shape().iter().product::<i64>();
        let block = element.spirv_array(None, bytes as u32).spirv_block();
        let pointer = (self.b).cast(PLACEHOLDER, memref, block.spirv_pointer(Storage::Buffer));
        Array::new(self.b, pointer, element, Storage::Buffer)
    }

    /// A memref's buffer, as the elements that lie in it.
    pub fn buffer(self, memref: Value<'c>) -> Array<'c> {
        self.buffer_as(memref, stored_type(self.b, memref.ty().element()))
    }

    /// The element at a position in a memref's buffer.
    pub fn read(self, memref: Value<'c>, position: Index<'c>) -> Value<'c> {
        from_stored(
            self.b,
            self.buffer(memref).load(position),
            memref.ty().element(),
        )
    }

    pub fn write(self, memref: Value<'c>, position: Index<'c>, value: Value<'c>) {
        self.buffer(memref)
            .store(position, to_stored(self.b, value));
    }
}

/// The type, known to SPIR-V, in which an element lies in memory.
pub fn stored_type<'c>(b: Builder<'c>, element: Type<'c>) -> Type<'c> {
    match element.is_float() && !element.is_bf16() {
        true => element,
        false => b.int_type(8 * element_bytes(element) as u32),
    }
}

/// An `index` stays in its 64 bits, as it does in the source's own code.
pub fn from_stored<'c>(b: Builder<'c>, stored: Value<'c>, element: Type<'c>) -> Value<'c> {
    match element {
        _ if element.is_index() => stored,
        _ if element.is_float() => b.cast(arith::BITCAST, stored, element),
        _ => b.resize(stored, element, false),
    }
}

pub fn to_stored<'c>(b: Builder<'c>, value: Value<'c>) -> Value<'c> {
    let stored = stored_type(b, value.ty());
    match value.ty().is_float() {
        true => b.cast(arith::BITCAST, value, stored),
        false => b.resize(value, stored, value.ty().bits() != Some(1)),
    }
}
