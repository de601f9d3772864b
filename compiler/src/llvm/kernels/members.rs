//! Clang makes each member of a constant buffer a global. This makes it a pointer into the buffer.

use super::{
    handles::{
        calls_of, function_of, intrinsic, is_target_type, parts_of, replace_in_functions,
        types_within,
    },
    sites::Sites,
};
use crate::llvm::{
    constant_buffers,
    module::{LlvmModule, name_of, users_of},
};
use llvm_sys::{LLVMTypeKind::*, core::*, prelude::*};
use matrix_dialects::{Diagnostic, llvm_edit};
use matrix_passes::llvm_to_spirv::{BUFFER, GET_POINTER, HANDLE_FROM_BINDING, PADDING};
use std::collections::HashMap;

pub(super) fn point_into_buffers(module: &LlvmModule, sites: &Sites) -> Result<(), Diagnostic> {
    for globals in constant_buffers::globals(module) {
        // SAFETY: the globals are live, and the module verifies.
        unsafe {
            if let [Some(holder), ref members @ ..] = globals[..]
                && let Some(buffer) = ConstantBuffer::in_global(module, holder)
            {
                buffer.replace_members(members, sites)?;
                buffer.erase_handles(holder);
            }
        }
    }
    Ok(())
}

struct ConstantBuffer<'m> {
    module: &'m LlvmModule,
    /// The members' types, with padding between.
    fields: Vec<LLVMTypeRef>,
    /// The call that makes the handle, by the function that it is in.
    handles: HashMap<LLVMValueRef, LLVMValueRef>,
}

impl<'m> ConstantBuffer<'m> {
    /// `None` unless the global is only ever given handles with constant arguments.
    ///
    /// # Safety
    ///
    /// `holder` is a global of the module, which verifies.
    unsafe fn in_global(module: &'m LlvmModule, holder: LLVMValueRef) -> Option<Self> {
        // SAFETY: each type and value is asked only what its kind can answer.
        unsafe {
            let ty = LLVMGlobalGetValueType(holder);
            if !is_target_type(ty, BUFFER) || LLVMGetTargetExtTypeNumTypeParams(ty) != 1 {
                return None;
            }
            let calls = calls_of(module, HANDLE_FROM_BINDING);
            let stored_handle = |user| {
                let call = (!LLVMIsAStoreInst(user).is_null()).then(|| LLVMGetOperand(user, 0))?;
                let is_constant = |i| LLVMIsConstant(LLVMGetOperand(call, i)) != 0;
                (calls.contains(&call) && (0..5).all(is_constant))
                    .then(|| (function_of(call), call))
            };
            let handles = users_of(holder).into_iter().map(stored_handle);
            Some(Self {
                module,
                fields: parts_of(LLVMGetTargetExtTypeTypeParam(ty, 0)),
                handles: handles.collect::<Option<_>>()?,
            })
        }
    }

    /// # Safety
    ///
    /// The members are globals of the module.
    unsafe fn replace_members(
        &self,
        members: &[Option<LLVMValueRef>],
        sites: &Sites,
    ) -> Result<(), Diagnostic> {
        // SAFETY: as the caller promises. Each intrinsic is declared with the types that it is called with.
        unsafe {
            let fields = self.fields.iter().enumerate();
            let fields = fields.filter(|&(_, &ty)| !is_target_type(ty, PADDING));
            let (handle_type, mut is_displaced) = (self.handle_type(), false);
            for ((index, &ty), member) in fields.zip(members) {
                is_displaced |= has_field_after(ty, |_, field| is_three_vector(field));
                let Some(member) = *member else { continue };
                llvm_edit::expand_constant_users(member.cast());
                let mut users = users_of(member);
                users.retain(|&it| !LLVMIsAInstruction(it).is_null());
                let is_misindexed = has_field_after(ty, |parent, field| {
                    LLVMIsLiteralStruct(parent) == 0 && is_target_type(field, PADDING)
                });
                let name = name_of(member);
                for user in users {
                    let fault = if is_displaced {
                        "is or follows an array of 3-vectors, or a struct with one before its end, which clang 22 lays out wrongly; use 4-vectors"
                    } else if is_misindexed {
                        "holds a struct with gaps between its fields, which clang 22 indexes wrongly; fill the gaps with fields"
                    } else if !self.handles.contains_key(&function_of(user)) {
                        "is in a constant buffer that this function doesn't bind"
                    } else {
                        continue;
                    };
                    return Err(sites.error(user, format!("@{name} {fault}")));
                }
                replace_in_functions(member, |builder, function| {
                    let mut arguments =
                        [0, 1, 2, 3, 4].map(|i| LLVMGetOperand(self.handles[&function], i));
                    let bind = intrinsic(self.module, HANDLE_FROM_BINDING, &mut [handle_type]);
                    let point = intrinsic(
                        self.module,
                        GET_POINTER,
                        &mut [LLVMTypeOf(member), handle_type],
                    );
                    let index =
                        LLVMConstInt(LLVMInt32TypeInContext(self.module.context), index as u64, 0);
                    builder.call(point, &mut [builder.call(bind, &mut arguments), index])
                });
            }
        }
        Ok(())
    }

    /// Clang's padding counts a 3-vector as three scalars, as HLSL does, where LLVM's layout gives it four.
    fn handle_type(&self) -> LLVMTypeRef {
        let context = self.module.context;
        // SAFETY: the types are of this context, and only a vector is asked for its element.
        unsafe {
            let exact = |&ty| match is_three_vector(ty) {
                true => LLVMArrayType2(LLVMGetElementType(ty), 3),
                false => ty,
            };
            let mut fields: Vec<_> = self.fields.iter().map(exact).collect();
            let mut contents =
                LLVMStructTypeInContext(context, fields.as_mut_ptr(), fields.len() as u32, 1);
            let mut class_and_writable = [matrix_dialects::spirv::Storage::Uniform as u32, 0];
            let name = crate::llvm::c_string(BUFFER);
            LLVMTargetExtTypeInContext(
                context,
                name.as_ptr(),
                &raw mut contents,
                1,
                class_and_writable.as_mut_ptr(),
                2,
            )
        }
    }

    /// # Safety
    ///
    /// `holder` is the global that this was made from.
    unsafe fn erase_handles(self, holder: LLVMValueRef) {
        // SAFETY: the holder's users are stores, and a call is erased only once nothing uses it.
        unsafe {
            for store in users_of(holder) {
                let call = LLVMGetOperand(store, 0);
                LLVMInstructionEraseFromParent(store);
                if users_of(call).is_empty() {
                    LLVMInstructionEraseFromParent(call);
                }
            }
            LLVMDeleteGlobal(holder);
        }
    }
}

/// # Safety
///
/// `ty` is live.
unsafe fn is_three_vector(ty: LLVMTypeRef) -> bool {
    // SAFETY: only a vector is asked for its size.
    unsafe { LLVMGetTypeKind(ty) == LLVMVectorTypeKind && LLVMGetVectorSize(ty) == 3 }
}

/// Whether any struct within a type has a field after one that `matches`, which also gets the struct.
///
/// # Safety
///
/// `ty` is live.
unsafe fn has_field_after(
    ty: LLVMTypeRef,
    matches: impl Fn(LLVMTypeRef, LLVMTypeRef) -> bool,
) -> bool {
    // SAFETY: as the caller promises.
    unsafe {
        (types_within(ty).into_iter())
            .any(|parent| (parts_of(parent).windows(2)).any(|pair| matches(parent, pair[0])))
    }
}
