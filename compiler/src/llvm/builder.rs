//! LLVM's builder of instructions.

use llvm_sys::{LLVMInlineAsmDialect, core::*, prelude::*};

pub(crate) struct IrBuilder(pub LLVMBuilderRef);

impl IrBuilder {
    /// # Safety
    ///
    /// `instruction` is live, and in a block.
    pub unsafe fn before(instruction: LLVMValueRef) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let builder = LLVMCreateBuilderInContext(LLVMGetValueContext(instruction));
            LLVMPositionBuilderBefore(builder, instruction);
            Self(builder)
        }
    }

    /// # Safety
    ///
    /// `function` is of the builder's module, and takes these arguments.
    pub unsafe fn call(
        &self,
        function: LLVMValueRef,
        arguments: &mut [LLVMValueRef],
    ) -> LLVMValueRef {
        let (start, count) = (arguments.as_mut_ptr(), arguments.len() as u32);
        // SAFETY: as the caller promises.
        unsafe {
            LLVMBuildCall2(
                self.0,
                LLVMGlobalGetValueType(function),
                function,
                start,
                count,
                c"".as_ptr(),
            )
        }
    }

    /// # Safety
    ///
    /// The type and the operands are of the builder's context, and suit the constraints.
    pub unsafe fn assembly(
        &self,
        code: &str,
        constraints: &str,
        result: LLVMTypeRef,
        operands: &mut [LLVMValueRef],
    ) -> LLVMValueRef {
        let (code_start, constraints_start) = (code.as_ptr().cast(), constraints.as_ptr().cast());
        let (count, dialect) = (
            operands.len() as u32,
            LLVMInlineAsmDialect::LLVMInlineAsmDialectATT,
        );
        // SAFETY: as the caller promises.
        unsafe {
            let mut types: Vec<_> = operands.iter().map(|&it| LLVMTypeOf(it)).collect();
            let ty = LLVMFunctionType(result, types.as_mut_ptr(), count, 0);
            let assembly = LLVMGetInlineAsm(
                ty,
                code_start,
                code.len(),
                constraints_start,
                constraints.len(),
                0,
                0,
                dialect,
                0,
            );
            LLVMBuildCall2(
                self.0,
                ty,
                assembly,
                operands.as_mut_ptr(),
                count,
                c"".as_ptr(),
            )
        }
    }
}

impl Drop for IrBuilder {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { LLVMDisposeBuilder(self.0) }
    }
}
