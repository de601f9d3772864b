//! Buffers, as their handles describe them.

use crate::{
    llvm_to_spirv::{types::BUFFER, values::known},
    spirv::emit::Lowered,
};
use matrix_dialects::{LlvmType, Type, Value, spirv::Storage};

/// The intrinsic that makes a buffer's handle.
pub const HANDLE_FROM_BINDING: &str = "llvm.spv.resource.handlefrombinding";

/// The intrinsic that points to an element or a field of a buffer.
pub const GET_POINTER: &str = "llvm.spv.resource.getpointer";

/// A buffer, as one handle sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::llvm_to_spirv) struct Binding<'c> {
    pub set: u32,
    pub binding: u32,
    pub view: View<'c>,
}

/// What a handle's type declares.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::llvm_to_spirv) struct View<'c> {
    pub contents: Type<'c>,
    pub storage: Storage,
    pub is_writable: bool,
}

impl<'c> Binding<'c> {
    pub fn of(handle: Type<'c>, arguments: &[Value<'c>]) -> Lowered<Self> {
        let view = Self::view(handle)?;
        let number =
            |i: usize| known(*arguments.get(i)?).and_then(|number| u32::try_from(number).ok());
        match [0, 1, 2, 3].map(number) {
            [Some(set), Some(binding), Some(1), Some(0)] => Ok(Self { set, binding, view }),
            [Some(_), Some(_), ..] => Err(
                "arrays of buffers are not supported: the range must be 1 and the index 0".into(),
            ),
            _ => Err("the set and the binding must be constants that are not negative".into()),
        }
    }

    pub fn view(handle: Type<'c>) -> Lowered<View<'c>> {
        if let Some(LlvmType::Target {
            name,
            types,
            numbers,
        }) = handle.llvm()
            && let (BUFFER, &[contents], &[class, writable]) = (&*name, &types[..], &numbers[..])
            && let Some(storage) = [Storage::Buffer, Storage::Uniform]
                .into_iter()
                .find(|&it| it as u32 == class)
        {
            return Ok(View {
                contents,
                storage,
                is_writable: writable != 0 && storage == Storage::Buffer,
            });
        }
        Err(format!(
            "only structured and constant buffers are supported: target(\"{BUFFER}\", contents, 12 or 2, writable)"
        ))
    }
}
