//! An LLVM module that owns its context, and the few handles into it that this layer needs.

use super::{c_string, take_message};
use llvm_sys::{
    LLVMAttributeFunctionIndex, LLVMDiagnosticSeverity,
    analysis::{LLVMVerifierFailureAction, LLVMVerifyModule},
    core::*,
    debuginfo::LLVMGetSubprogram,
    error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage},
    ir_reader::LLVMParseIRInContext2,
    prelude::*,
    target_machine::LLVMTargetMachineRef,
    transforms::pass_builder::{LLVMPassBuilderOptionsRef, LLVMRunPasses},
};
use matrix_dialects::{Failed, import_llvm_module, melior};
use std::{
    cell::RefCell,
    ffi::{CStr, c_char, c_void},
    iter::successors,
    marker::PhantomData,
    ptr::null_mut,
    rc::Rc,
    slice,
};

pub(crate) struct LlvmModule {
    pub context: LLVMContextRef,
    pub raw: LLVMModuleRef,
    /// Without a handler that gathers them, LLVM ends the process at the first.
    errors: Rc<RefCell<Vec<String>>>,
}

// SAFETY: nothing else refers to its context, and the only other pointer to `errors` is in that context.
unsafe impl Send for LlvmModule {}

impl Drop for LlvmModule {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and frees the module with it.
        unsafe { LLVMContextDispose(self.context) }
    }
}

extern "C" fn gather_error(diagnostic: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: `errors` is the field of the module whose context calls this.
    unsafe {
        if LLVMGetDiagInfoSeverity(diagnostic) == LLVMDiagnosticSeverity::LLVMDSError {
            let message = take_message(LLVMGetDiagInfoDescription(diagnostic));
            (*errors.cast::<RefCell<Vec<String>>>())
                .borrow_mut()
                .push(message);
        }
    }
}

impl LlvmModule {
    pub fn empty() -> Self {
        let errors = Rc::new(RefCell::new(Vec::new()));
        // SAFETY: the context is freed before `errors`.
        unsafe {
            let context = LLVMContextCreate();
            LLVMContextSetDiagnosticHandler(
                context,
                Some(gather_error),
                Rc::as_ptr(&errors).cast_mut().cast(),
            );
            Self {
                context,
                raw: null_mut(),
                errors,
            }
        }
    }

    /// Reads text or bitcode. The error starts with `name`, and a position where there is one.
    pub fn parse(source: &[u8], name: &str) -> Result<Self, String> {
        let mut module = Self::empty();
        module.raw = module.parse_sibling(source, name)?;
        Ok(module)
    }

    /// Another module in this one's context, which frees it.
    pub fn parse_sibling(&self, source: &[u8], name: &str) -> Result<LLVMModuleRef, String> {
        let (mut module, mut message) = (null_mut(), null_mut());
        // SAFETY: the buffer is a copy, and is freed once the whole module has been read from it.
        unsafe {
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(
                source.as_ptr().cast(),
                source.len(),
                c_string(name).as_ptr(),
            );
            let failed =
                LLVMParseIRInContext2(self.context, buffer, &raw mut module, &raw mut message) != 0;
            LLVMDisposeMemoryBuffer(buffer);
            if failed {
                Err(take_message(message))
            } else {
                Ok(module)
            }
        }
    }

    /// Hands the module to upstream's importer.
    pub fn into_mlir(
        self,
        context: &melior::Context,
    ) -> Result<Result<melior::ir::Module<'_>, Failed>, String> {
        self.verify()?;
        let handler = context.attach_diagnostic_handler(|report| is_import_noise(&report));
        // SAFETY: the module verifies. Freeing it takes it off its context's list.
        let imported = unsafe { import_llvm_module(context, self.raw.cast()) };
        context.detach_diagnostic_handler(handler);
        Ok(imported)
    }

    /// Empty if it states none.
    pub fn data_layout(&self) -> String {
        // SAFETY: the module is live, and lends a C string.
        unsafe { CStr::from_ptr(LLVMGetDataLayoutStr(self.raw)) }
            .to_string_lossy()
            .into_owned()
    }

    pub fn verify(&self) -> Result<(), String> {
        let mut message = null_mut();
        // SAFETY: the module is live, and the message is ours to free.
        unsafe {
            let broken = LLVMVerifyModule(
                self.raw,
                LLVMVerifierFailureAction::LLVMReturnStatusAction,
                &raw mut message,
            );
            let message = take_message(message);
            if broken == 0 {
                Ok(())
            } else {
                Err(format!("the LLVM IR is not valid: {}", message.trim_end()))
            }
        }
    }

    /// Runs a pipeline, as `opt -passes` spells it.
    ///
    /// # Safety
    ///
    /// `options` is live, and `machine` is live or null.
    pub unsafe fn run_passes(
        &self,
        pipeline: &str,
        machine: LLVMTargetMachineRef,
        options: LLVMPassBuilderOptionsRef,
    ) -> Result<(), String> {
        // SAFETY: as the caller promises, and the error's text is ours to free.
        unsafe {
            let error = LLVMRunPasses(self.raw, c_string(pipeline).as_ptr(), machine, options);
            if error.is_null() {
                return Ok(());
            }
            let message = LLVMGetErrorMessage(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            LLVMDisposeErrorMessage(message);
            Err(text)
        }
    }

    /// The first error that LLVM has reported on it.
    pub fn check_errors(&self) -> Result<(), String> {
        self.errors.take().into_iter().next().map_or(Ok(()), Err)
    }

    pub fn to_text(&self) -> String {
        // SAFETY: the module is live, and the text is ours to free.
        unsafe { take_message(LLVMPrintModuleToString(self.raw)) }
    }

    pub fn functions(&self) -> Vec<Function<'_>> {
        // SAFETY: this follows the module's own list.
        let all = unsafe { chain(LLVMGetFirstFunction(self.raw), |it| LLVMGetNextFunction(it)) };
        all.map(|raw| Function {
            raw,
            module: PhantomData,
        })
        .collect()
    }

    /// The functions that have a body.
    pub fn definitions(&self) -> impl Iterator<Item = Function<'_>> {
        self.functions().into_iter().filter(|it| it.is_definition())
    }

    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        // SAFETY: the name is given with its length.
        let raw =
            unsafe { LLVMGetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len()) };
        (!raw.is_null()).then_some(Function {
            raw,
            module: PhantomData,
        })
    }

    /// Every `call` and `invoke`.
    pub fn calls(&self) -> Vec<LLVMValueRef> {
        let all = self
            .functions()
            .into_iter()
            .flat_map(Function::instructions);
        // SAFETY: the instruction is live.
        all.filter(|&it| unsafe {
            !LLVMIsACallInst(it).is_null() || !LLVMIsAInvokeInst(it).is_null()
        })
        .collect()
    }

    /// The nodes of a list of named metadata.
    pub fn named_nodes(&self, name: &CStr) -> Vec<LLVMValueRef> {
        // SAFETY: the module is live, and the vector has room for every operand.
        unsafe {
            let mut nodes =
                vec![null_mut(); LLVMGetNamedMetadataNumOperands(self.raw, name.as_ptr()) as usize];
            LLVMGetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr());
            nodes
        }
    }

    pub fn globals(&self) -> Vec<LLVMValueRef> {
        // SAFETY: this follows the module's own list.
        unsafe { chain(LLVMGetFirstGlobal(self.raw), |it| LLVMGetNextGlobal(it)) }.collect()
    }

    pub fn append_assembly(&self, text: &str) {
        // SAFETY: LLVM copies the text.
        unsafe { LLVMAppendModuleInlineAsm(self.raw, text.as_ptr().cast(), text.len()) }
    }
}

/// The importer says these and then succeeds: it builds a scalable constant another way, and the
/// data layout is kept whole beside its own. Where it fails, another error follows.
fn is_import_noise(report: &melior::diagnostic::Diagnostic) -> bool {
    use std::fmt::Write;
    let mut message = String::new();
    let is_text = write!(message, "{report}").is_ok();
    is_text
        && (message == "scalable vectors not supported"
            || message.starts_with("unhandled data layout token"))
}

/// # Safety
///
/// `start` points to `length` bytes, unless that is 0.
pub(crate) unsafe fn borrowed_text(start: *const c_char, length: usize) -> String {
    match length {
        0 => String::new(),
        // SAFETY: as the caller promises.
        _ => String::from_utf8_lossy(unsafe { slice::from_raw_parts(start.cast(), length) })
            .into_owned(),
    }
}

/// # Safety
///
/// `value` is live.
pub(crate) unsafe fn name_of(value: LLVMValueRef) -> String {
    let mut length = 0;
    // SAFETY: LLVM gives the name with its length.
    unsafe { borrowed_text(LLVMGetValueName2(value, &raw mut length), length) }
}

/// What has a value among its operands, once for each.
///
/// # Safety
///
/// `value` is a live instruction or global.
pub(crate) unsafe fn users_of(value: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: this follows the value's own list of uses.
    unsafe {
        chain(LLVMGetFirstUse(value), |it| LLVMGetNextUse(it))
            .map(|it| LLVMGetUser(it))
            .collect()
    }
}

/// The operands of a metadata node, some of which may be null.
///
/// # Safety
///
/// `node` is a live node.
pub(crate) unsafe fn node_operands(node: LLVMValueRef) -> Vec<LLVMValueRef> {
    // SAFETY: the vector has room for every operand.
    unsafe {
        let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
        LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
        operands
    }
}

fn chain<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let non_null = |pointer: *mut T| (!pointer.is_null()).then_some(pointer);
    successors(non_null(first), move |&item| non_null(next(item)))
}

/// A function of a module.
#[derive(Clone, Copy)]
pub(crate) struct Function<'m> {
    pub raw: LLVMValueRef,
    module: PhantomData<&'m LlvmModule>,
}

impl Function<'_> {
    pub fn name(self) -> String {
        // SAFETY: the function is live.
        unsafe { name_of(self.raw) }
    }

    pub fn is_definition(self) -> bool {
        // SAFETY: the function is live.
        unsafe { LLVMIsDeclaration(self.raw) == 0 }
    }

    pub fn has_attribute(self, key: &str) -> bool {
        self.attribute(key).is_some()
    }

    /// The value of a `"key"="value"` attribute.
    pub fn attribute(self, key: &str) -> Option<String> {
        let mut length = 0;
        // SAFETY: the function is live, the key is given with its length, and LLVM gives the value with its length.
        unsafe {
            let found = LLVMGetStringAttributeAtIndex(
                self.raw,
                LLVMAttributeFunctionIndex,
                key.as_ptr().cast(),
                key.len() as u32,
            );
            (!found.is_null()).then(|| {
                borrowed_text(
                    LLVMGetStringAttributeValue(found, &raw mut length),
                    length as usize,
                )
            })
        }
    }

    pub fn remove_attribute(self, key: &str) {
        // SAFETY: as above.
        unsafe {
            LLVMRemoveStringAttributeAtIndex(
                self.raw,
                LLVMAttributeFunctionIndex,
                key.as_ptr().cast(),
                key.len() as u32,
            )
        }
    }

    pub fn set_attribute(self, key: &str, value: &str) {
        // SAFETY: as above, and the attribute is of the function's own context.
        unsafe {
            let (key_length, value_length) = (key.len() as u32, value.len() as u32);
            let context = LLVMGetValueContext(self.raw);
            let attribute = LLVMCreateStringAttribute(
                context,
                key.as_ptr().cast(),
                key_length,
                value.as_ptr().cast(),
                value_length,
            );
            LLVMAddAttributeAtIndex(self.raw, LLVMAttributeFunctionIndex, attribute);
        }
    }

    /// Adds one of LLVM's own attributes that take no value.
    pub fn set_flag(self, name: &str) {
        self.set_number(name, 0);
    }

    pub fn has_flag(self, name: &str) -> bool {
        let kind = attribute_kind(name);
        // SAFETY: the function is live.
        !unsafe { LLVMGetEnumAttributeAtIndex(self.raw, LLVMAttributeFunctionIndex, kind) }
            .is_null()
    }

    pub fn remove_flag(self, name: &str) {
        let kind = attribute_kind(name);
        // SAFETY: the function is live.
        unsafe { LLVMRemoveEnumAttributeAtIndex(self.raw, LLVMAttributeFunctionIndex, kind) }
    }

    /// The keys of its `"key"="value"` attributes.
    pub fn attribute_keys(self) -> Vec<String> {
        // SAFETY: the vector has room for every attribute, and LLVM gives a key with its length.
        unsafe {
            let count = LLVMGetAttributeCountAtIndex(self.raw, LLVMAttributeFunctionIndex);
            let mut all = vec![null_mut(); count as usize];
            LLVMGetAttributesAtIndex(self.raw, LLVMAttributeFunctionIndex, all.as_mut_ptr());
            all.retain(|&it| LLVMIsStringAttribute(it) != 0);
            let key = |attribute| {
                let mut length = 0;
                let start = LLVMGetStringAttributeKind(attribute, &raw mut length);
                borrowed_text(start, length as usize)
            };
            all.into_iter().map(key).collect()
        }
    }

    /// One that is right at every instruction, as profilers need.
    pub fn add_unwind_table(self) {
        const ASYNCHRONOUS: u64 = 2;
        self.set_number("uwtable", ASYNCHRONOUS);
    }

    fn set_number(self, name: &str, number: u64) {
        // SAFETY: as above.
        unsafe {
            let attribute = LLVMCreateEnumAttribute(
                LLVMGetValueContext(self.raw),
                attribute_kind(name),
                number,
            );
            LLVMAddAttributeAtIndex(self.raw, LLVMAttributeFunctionIndex, attribute);
        }
    }

    /// Whether it gets an entry in the tables that unwinders and debuggers read.
    pub fn may_be_unwound(self) -> bool {
        self.has_flag("uwtable")
            || !self.has_flag("nounwind")
            || self.handles_exceptions()
            // SAFETY: the function is live.
            || !unsafe { LLVMGetSubprogram(self.raw) }.is_null()
    }

    pub fn handles_exceptions(self) -> bool {
        // SAFETY: the function is live.
        unsafe { LLVMHasPersonalityFn(self.raw) != 0 }
    }

    pub fn instructions(self) -> Vec<LLVMValueRef> {
        // SAFETY: this follows the function's own lists.
        unsafe {
            let blocks = chain(LLVMGetFirstBasicBlock(self.raw), |it| {
                LLVMGetNextBasicBlock(it)
            });
            blocks
                .flat_map(|block| {
                    chain(LLVMGetFirstInstruction(block), |it| {
                        LLVMGetNextInstruction(it)
                    })
                })
                .collect()
        }
    }

    /// The instructions that call it.
    pub fn calls(self) -> Vec<LLVMValueRef> {
        // SAFETY: this follows the function's own list of uses.
        unsafe {
            users_of(self.raw)
                .into_iter()
                .filter(|&user| {
                    !LLVMIsACallInst(user).is_null() && LLVMGetCalledValue(user) == self.raw
                })
                .collect()
        }
    }
}

pub(crate) fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the name is given with its length.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}
