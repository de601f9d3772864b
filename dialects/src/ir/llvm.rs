//! The types and attributes of the `llvm` dialect.

use crate::{
    Attribute, Type,
    capi::{bytes, string_ref, text},
};
use mlir_sys::*;
use std::ptr::null;

/// The same layout as `MatrixTargetType` in the bridge.
#[repr(C)]
struct TargetParts {
    name: MlirStringRef,
    types: *const MlirType,
    type_count: usize,
    numbers: *const u32,
    number_count: usize,
}

unsafe extern "C" {
    fn matrixLLVMArrayLength(ty: MlirType) -> i64;
    fn matrixLLVMResultType(ty: MlirType) -> MlirType;
    fn matrixLLVMIsVariadic(ty: MlirType) -> bool;
    fn matrixTypeIsLLVMToken(ty: MlirType) -> bool;
    fn matrixLLVMTargetType(ty: MlirType, parts: *mut TargetParts) -> bool;
    fn matrixAllowsContraction(flags: MlirAttribute) -> bool;
    fn matrixDenseElement(attribute: MlirAttribute, index: i64) -> MlirAttribute;
    fn matrixIntegerBits(attribute: MlirAttribute, start: u32, count: u32, bits: *mut u64) -> bool;
    fn matrixTargetFeature(attribute: MlirAttribute, index: usize) -> MlirAttribute;
}

/// The parts of a type of the `llvm` dialect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LlvmType<'c> {
    Pointer {
        address_space: u32,
    },
    Array {
        element: Type<'c>,
        length: u64,
    },
    Struct {
        fields: Vec<Type<'c>>,
        packed: bool,
    },
    /// `target("name", types…, numbers…)`.
    Target {
        name: String,
        types: Vec<Type<'c>>,
        numbers: Vec<u32>,
    },
    Token,
}

impl<'c> Type<'c> {
    /// Its parts, if it is one of the kinds that [`LlvmType`] lists. An opaque struct is not.
    pub fn llvm(self) -> Option<LlvmType<'c>> {
        let raw = self.raw;
        if capi!(mlirTypeIsALLVMPointerType(raw)) {
            let address_space = capi!(mlirLLVMPointerTypeGetAddressSpace(raw));
            Some(LlvmType::Pointer { address_space })
        } else if let Ok(length) = u64::try_from(capi!(matrixLLVMArrayLength(raw))) {
            let element = Self::new(capi!(mlirLLVMArrayTypeGetElementType(raw)));
            Some(LlvmType::Array { element, length })
        } else if capi!(mlirTypeIsALLVMStructType(raw)) && !capi!(mlirLLVMStructTypeIsOpaque(raw)) {
            let fields = (0..capi!(mlirLLVMStructTypeGetNumElementTypes(raw)))
                .map(|i| Self::new(capi!(mlirLLVMStructTypeGetElementType(raw, i))))
                .collect();
            let packed = capi!(mlirLLVMStructTypeIsPacked(raw));
            Some(LlvmType::Struct { fields, packed })
        } else if capi!(matrixTypeIsLLVMToken(raw)) {
            Some(LlvmType::Token)
        } else {
            self.llvm_target()
        }
    }

    /// The signless integer of this width, in the same context.
    pub fn integer_of(self, bits: u32) -> Self {
        let context = capi!(mlirTypeGetContext(self.raw));
        Self::new(capi!(mlirIntegerTypeGet(context, bits)))
    }

    /// What an `!llvm.func` type returns, unless that is `void`.
    pub fn llvm_result(self) -> Option<Self> {
        Self::or_none(capi!(matrixLLVMResultType(self.raw)))
    }

    /// An `!llvm.func` type with each input changed.
    pub fn map_llvm_inputs(self, change: impl Fn(Self) -> Self) -> Self {
        let inputs = (0..capi!(mlirLLVMFunctionTypeGetNumInputs(self.raw)))
            .map(|i| change(Self::new(capi!(mlirLLVMFunctionTypeGetInput(self.raw, i)))));
        let inputs = Vec::from_iter(inputs);
        Self::new(capi!(mlirLLVMFunctionTypeGet(
            capi!(mlirLLVMFunctionTypeGetReturnType(self.raw)),
            inputs.len() as isize,
            inputs.as_ptr().cast(),
            capi!(matrixLLVMIsVariadic(self.raw))
        )))
    }

    fn llvm_target(self) -> Option<LlvmType<'c>> {
        let mut parts = TargetParts {
            name: string_ref(""),
            types: null(),
            type_count: 0,
            numbers: null(),
            number_count: 0,
        };
        capi!(matrixLLVMTargetType(self.raw, &raw mut parts)).then(|| LlvmType::Target {
            name: text(parts.name),
            // SAFETY: the context owns this array of `type_count` types, each one pointer wide.
            types: Vec::from_iter(
                (0..parts.type_count).map(|i| Self::new(unsafe { *parts.types.add(i) })),
            ),
            // SAFETY: the context owns this array of `number_count` numbers.
            numbers: Vec::from_iter(
                (0..parts.number_count).map(|i| unsafe { *parts.numbers.add(i) }),
            ),
        })
    }
}

impl<'c> Attribute<'c> {
    /// Whether it is a set of fast-math flags with `contract` among them.
    pub fn allows_contraction(self) -> bool {
        capi!(matrixAllowsContraction(self.raw))
    }

    /// The elements of a dense constant in row-major order. Any other attribute has none.
    pub fn dense_elements(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| Self::or_none(capi!(matrixDenseElement(self.raw, index))))
    }

    /// At most 64 of the bits of an integer of any width.
    pub fn integer_bits(self, start: u32, count: u32) -> Option<u64> {
        let mut bits = 0;
        capi!(matrixIntegerBits(self.raw, start, count, &raw mut bits)).then_some(bits)
    }

    /// The entries of `#llvm.target_features`, such as `+sve`. Any other attribute has none.
    pub fn target_features(self) -> impl Iterator<Item = String> {
        (0..).map_while(move |i| Self::or_none(capi!(matrixTargetFeature(self.raw, i)))?.string())
    }

    /// The bytes of a string, which need not be text.
    pub fn bytes(self) -> Option<&'c [u8]> {
        capi!(mlirAttributeIsAString(self.raw))
            .then(|| bytes(capi!(mlirStringAttrGetValue(self.raw))))
    }
}
