use crate::{
    AffineMap, Location, Type,
    capi::{string_ref, text},
};
use mlir_sys::*;

handle! {
    /// An attribute. Each accessor gives `None` for an attribute of another kind.
    Attribute, MlirAttribute, mlirAttributePrint
}

impl<'c> Attribute<'c> {
    /// An integer of at most 64 bits, sign-extended, or a boolean as 0 or 1.
    pub fn integer(self) -> Option<i64> {
        if capi!(mlirAttributeIsABool(self.raw)) {
            return Some(capi!(mlirBoolAttrGetValue(self.raw)).into());
        }
        let fits = || Type::new(capi!(mlirAttributeGetType(self.raw))).bits() <= Some(64);
        (capi!(mlirAttributeIsAInteger(self.raw)) && fits())
            .then(|| capi!(mlirIntegerAttrGetValueSInt(self.raw)))
    }

    /// Whether it gives the elements of a shaped type.
    pub fn is_elements(self) -> bool {
        capi!(mlirAttributeIsAElements(self.raw))
    }

    pub fn float(self) -> Option<f64> {
        capi!(mlirAttributeIsAFloat(self.raw)).then(|| capi!(mlirFloatAttrGetValueDouble(self.raw)))
    }

    /// A string, or the name in a flat symbol reference.
    pub fn string(self) -> Option<String> {
        if capi!(mlirAttributeIsAFlatSymbolRef(self.raw)) {
            return Some(text(capi!(mlirFlatSymbolRefAttrGetValue(self.raw))));
        }
        capi!(mlirAttributeIsAString(self.raw))
            .then(|| text(capi!(mlirStringAttrGetValue(self.raw))))
    }

    pub fn ty(self) -> Option<Type<'c>> {
        capi!(mlirAttributeIsAType(self.raw))
            .then(|| Type::new(capi!(mlirTypeAttrGetValue(self.raw))))
    }

    pub fn map(self) -> Option<AffineMap<'c>> {
        capi!(mlirAttributeIsAAffineMap(self.raw))
            .then(|| AffineMap::new(capi!(mlirAffineMapAttrGetValue(self.raw))))
    }

    pub fn location(self) -> Option<Location<'c>> {
        capi!(mlirAttributeIsALocation(self.raw))
            .then(|| Location::new(capi!(mlirLocationFromAttribute(self.raw))))
    }

    /// The elements of an array.
    pub fn elements(self) -> Option<Vec<Self>> {
        capi!(mlirAttributeIsAArray(self.raw)).then(|| {
            (0..capi!(mlirArrayAttrGetNumElements(self.raw)))
                .map(|i| Self::new(capi!(mlirArrayAttrGetElement(self.raw, i))))
                .collect()
        })
    }

    /// An entry of a dictionary.
    pub fn entry(self, name: &str) -> Option<Self> {
        let name = string_ref(name);
        capi!(mlirAttributeIsADictionary(self.raw))
            .then(|| Self::or_none(capi!(mlirDictionaryAttrGetElementByName(self.raw, name))))?
    }

    /// The numbers in `array<i32: …>`, `array<i64: …>` or `[…]`.
    pub fn integers(self) -> Option<Vec<i64>> {
        let indices = || 0..capi!(mlirDenseArrayGetNumElements(self.raw));
        if capi!(mlirAttributeIsADenseI32Array(self.raw)) {
            let element = |i| capi!(mlirDenseI32ArrayGetElement(self.raw, i)).into();
            Some(indices().map(element).collect())
        } else if capi!(mlirAttributeIsADenseI64Array(self.raw)) {
            let element = |i| capi!(mlirDenseI64ArrayGetElement(self.raw, i));
            Some(indices().map(element).collect())
        } else {
            self.elements()?.into_iter().map(Self::integer).collect()
        }
    }

    /// The one value of a dense constant whose elements are all equal.
    pub fn splat(self) -> Option<Self> {
        (capi!(mlirAttributeIsADenseElements(self.raw))
            && capi!(mlirDenseElementsAttrIsSplat(self.raw)))
        .then(|| Self::new(capi!(mlirDenseElementsAttrGetSplatValue(self.raw))))
    }

    /// The elements of a dense constant as those of a tensor of the same shape.
    pub fn to_dense_tensor(self) -> Option<Self> {
        capi!(mlirAttributeIsADenseElements(self.raw)).then(|| {
            let ty = Type::new(capi!(mlirAttributeGetType(self.raw)));
            let tensor = ty.element().tensor(&ty.vector_shape());
            Self::new(capi!(mlirDenseElementsAttrReshapeGet(self.raw, tensor.raw)))
        })
    }
}
