//! Types and attributes that need a context.

use crate::{AffineMap, Attribute, Builder, LinearForm, Type, capi::string_ref};
use mlir_sys::*;

macro_rules! simple_types {
    ($($name:ident: $get:ident,)*) => {$(
        pub fn $name(self) -> Type<'c> {
            Type::new(capi!($get(self.context())))
        }
    )*};
}

impl<'c> Builder<'c> {
    simple_types! {
        index_type: mlirIndexTypeGet,
        f16_type: mlirF16TypeGet,
        bf16_type: mlirBF16TypeGet,
        f32_type: mlirF32TypeGet,
        f64_type: mlirF64TypeGet,
        f8e4m3fn_type: mlirFloat8E4M3FNTypeGet,
        f8e5m2_type: mlirFloat8E5M2TypeGet,
        f8e8m0fnu_type: mlirFloat8E8M0FNUTypeGet,
        f4e2m1fn_type: mlirFloat4E2M1FNTypeGet,
    }

    /// A signless integer type.
    pub fn int_type(self, bits: u32) -> Type<'c> {
        Type::new(capi!(mlirIntegerTypeGet(self.context(), bits)))
    }

    /// `!llvm.ptr`.
    pub fn pointer_type(self) -> Type<'c> {
        Type::new(capi!(mlirLLVMPointerTypeGet(self.context(), 0)))
    }

    /// `!llvm.struct<(…)>`.
    pub fn struct_type(self, fields: &[Type<'c>]) -> Type<'c> {
        Type::new(capi!(mlirLLVMStructTypeLiteralGet(
            self.context(),
            fields.len() as isize,
            fields.as_ptr().cast(),
            false
        )))
    }

    /// `tuple<…>` of one element.
    pub fn tuple_type(self, element: Type<'c>) -> Type<'c> {
        Type::new(capi!(mlirTupleTypeGet(self.context(), 1, &element.raw)))
    }

    pub fn function_type(self, inputs: &[Type<'c>], results: &[Type<'c>]) -> Type<'c> {
        Type::new(capi!(mlirFunctionTypeGet(
            self.context(),
            inputs.len() as isize,
            inputs.as_ptr().cast(),
            results.len() as isize,
            results.as_ptr().cast()
        )))
    }

    /// `!llvm.func<result (inputs)>`.
    pub fn llvm_function_type(self, inputs: &[Type<'c>], result: Option<Type<'c>>) -> Type<'c> {
        let result = result.map_or_else(|| capi!(mlirLLVMVoidTypeGet(self.context())), |ty| ty.raw);
        Type::new(capi!(mlirLLVMFunctionTypeGet(
            result,
            inputs.len() as isize,
            inputs.as_ptr().cast(),
            false
        )))
    }

    /// A dialect's type for which the C API has no constructor, such as `!llvm.token`.
    #[track_caller]
    pub fn dialect_type(self, spelling: &str) -> Type<'c> {
        Type::new(capi!(mlirTypeParseGet(
            self.context(),
            string_ref(spelling)
        )))
    }

    /// A dialect's attribute for which the C API has no constructor, such as `#vector.kind<add>`.
    #[track_caller]
    pub fn dialect_attr(self, spelling: &str) -> Attribute<'c> {
        let spelling = string_ref(spelling);
        Attribute::new(capi!(mlirAttributeParseGet(self.context(), spelling)))
    }

    pub fn unit_attr(self) -> Attribute<'c> {
        Attribute::new(capi!(mlirUnitAttrGet(self.context())))
    }

    pub fn bool_attr(self, value: bool) -> Attribute<'c> {
        Attribute::new(capi!(mlirBoolAttrGet(self.context(), value.into())))
    }

    pub fn int_attr(self, ty: Type<'c>, value: i64) -> Attribute<'c> {
        assert!(ty.is_integer() || ty.is_index());
        Attribute::new(capi!(mlirIntegerAttrGet(ty.raw, value)))
    }

    pub fn i32_attr(self, value: i32) -> Attribute<'c> {
        self.int_attr(self.int_type(32), value.into())
    }

    pub fn i64_attr(self, value: i64) -> Attribute<'c> {
        self.int_attr(self.int_type(64), value)
    }

    pub fn float_attr(self, ty: Type<'c>, value: f64) -> Attribute<'c> {
        assert!(ty.is_float());
        Attribute::new(capi!(mlirFloatAttrDoubleGet(self.context(), ty.raw, value)))
    }

    /// A dense constant of a shaped type with all elements equal.
    pub fn splat_attr(self, ty: Type<'c>, element: Attribute<'c>) -> Attribute<'c> {
        assert!(ty.is_shaped());
        Attribute::new(capi!(mlirDenseElementsAttrSplatGet(ty.raw, element.raw)))
    }

    /// A 1-D dense constant of integers of whole bytes, from their storage.
    pub fn dense_bytes_attr(self, element: Type<'c>, bytes: &[u8]) -> Attribute<'c> {
        let bits = element.bits().expect("the elements are integers");
        let count = (bytes.len() * 8 / bits as usize) as i64;
        let none = capi!(mlirAttributeGetNull());
        let ty = capi!(mlirRankedTensorTypeGet(1, &count, element.raw, none));
        let (size, data) = (bytes.len(), bytes.as_ptr().cast());
        Attribute::new(capi!(mlirDenseElementsAttrRawBufferGet(ty, size, data)))
    }

    /// A dense constant of a static shape, from the storage of all its elements or of a splat's one.
    pub fn dense_attr(self, ty: Type<'c>, bytes: &[u8]) -> Attribute<'c> {
        assert!(ty.is_shaped());
        let (size, data) = (bytes.len(), bytes.as_ptr().cast());
        Attribute::new(capi!(mlirDenseElementsAttrRawBufferGet(ty.raw, size, data)))
    }

    /// A dense constant of a static shape of `i1`, from a byte for each element.
    pub fn dense_bools_attr(self, ty: Type<'c>, bytes: &[u8]) -> Attribute<'c> {
        let count = ty.vector_shape().iter().product::<i64>();
        assert!(ty.element().bits() == Some(1) && count as usize == bytes.len());
        let truths: Vec<i32> = bytes.iter().map(|&byte| (byte != 0).into()).collect();
        Attribute::new(capi!(mlirDenseElementsAttrBoolGet(
            ty.raw,
            count as isize,
            truths.as_ptr()
        )))
    }

    pub fn string_attr(self, text: &str) -> Attribute<'c> {
        Attribute::new(capi!(mlirStringAttrGet(self.context(), string_ref(text))))
    }

    pub fn symbol_attr(self, name: &str) -> Attribute<'c> {
        let name = string_ref(name);
        Attribute::new(capi!(mlirFlatSymbolRefAttrGet(self.context(), name)))
    }

    pub fn array_attr(self, elements: &[Attribute<'c>]) -> Attribute<'c> {
        let (count, elements) = (elements.len() as isize, elements.as_ptr().cast());
        Attribute::new(capi!(mlirArrayAttrGet(self.context(), count, elements)))
    }

    pub fn i32_array_attr(self, values: &[i32]) -> Attribute<'c> {
        let (count, values) = (values.len() as isize, values.as_ptr());
        Attribute::new(capi!(mlirDenseI32ArrayGet(self.context(), count, values)))
    }

    pub fn i64_array_attr(self, values: &[i64]) -> Attribute<'c> {
        let (count, values) = (values.len() as isize, values.as_ptr());
        Attribute::new(capi!(mlirDenseI64ArrayGet(self.context(), count, values)))
    }

    pub fn dictionary_attr(self, entries: &[(&str, Attribute<'c>)]) -> Attribute<'c> {
        let named: Vec<_> =
            (entries.iter().map(|&(name, value)| self.named(name, value))).collect();
        let (count, named) = (named.len() as isize, named.as_ptr());
        Attribute::new(capi!(mlirDictionaryAttrGet(self.context(), count, named)))
    }

    pub(crate) fn named(self, name: &str, value: Attribute<'c>) -> MlirNamedAttribute {
        MlirNamedAttribute {
            name: capi!(mlirIdentifierGet(self.context(), string_ref(name))),
            attribute: value.raw,
        }
    }

    /// The map from `loops` indices to these subscripts.
    pub fn linear_map(self, loops: usize, subscripts: &[LinearForm]) -> AffineMap<'c> {
        let constant = |number| capi!(mlirAffineConstantExprGet(self.context(), number));
        let expression = |form: &LinearForm| {
            form.inputs().fold(constant(form.constant), |sum, i| {
                let index = capi!(mlirAffineDimExprGet(self.context(), i as isize));
                let term = capi!(mlirAffineMulExprGet(index, constant(form.coefficients[i])));
                capi!(mlirAffineAddExprGet(sum, term))
            })
        };
        let mut results: Vec<_> = subscripts.iter().map(expression).collect();
        AffineMap::new(capi!(mlirAffineMapGet(
            self.context(),
            loops as isize,
            0,
            results.len() as isize,
            results.as_mut_ptr()
        )))
    }
}
