use mlir_sys::*;

unsafe extern "C" {
    fn matrixReplaceInType(ty: MlirType, from: MlirType, to: MlirType) -> MlirType;
    fn matrixHoldsScalableVector(ty: MlirType) -> bool;
}

handle! {
    /// A type.
    Type, MlirType, mlirTypePrint
}

/// Where a memref's elements lie, in elements. `None` stands for a number known only at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub offset: Option<i64>,
    pub strides: Vec<Option<i64>>,
}

/// MLIR's mark for a size, stride or offset that isn't static.
pub const DYNAMIC: i64 = i64::MIN;

fn known(number: i64) -> Option<i64> {
    (number != DYNAMIC).then_some(number)
}

macro_rules! predicates {
    ($($name:ident: $test:ident,)*) => {$(
        pub fn $name(self) -> bool {
            capi!($test(self.raw))
        }
    )*};
}

impl<'c> Type<'c> {
    predicates! {
        is_index: mlirTypeIsAIndex,
        is_integer: mlirTypeIsAInteger,
        is_float: mlirTypeIsAFloat,
        is_f16: mlirTypeIsAF16,
        is_bf16: mlirTypeIsABF16,
        is_f32: mlirTypeIsAF32,
        is_f64: mlirTypeIsAF64,
        is_vector: mlirTypeIsAVector,
        is_tensor: mlirTypeIsATensor,
        is_memref: mlirTypeIsAMemRef,
        is_unranked_memref: mlirTypeIsAUnrankedMemRef,
        is_shaped: mlirTypeIsAShaped,
    }

    pub fn is_signless_integer(self) -> bool {
        self.is_integer() && capi!(mlirIntegerTypeIsSignless(self.raw))
    }

    /// Whether it is a ranked tensor without an encoding.
    pub fn is_plain_tensor(self) -> bool {
        capi!(mlirTypeIsARankedTensor(self.raw))
            && capi!(mlirRankedTensorTypeGetEncoding(self.raw))
                .ptr
                .is_null()
    }

    pub fn is_scalable(self) -> bool {
        self.is_vector() && capi!(mlirVectorTypeIsScalable(self.raw))
    }

    pub fn scalable_dimensions(self) -> usize {
        self.scalable_flags().into_iter().filter(|&it| it).count()
    }

    /// Whether each of a vector's dimensions is scalable. Empty for any other type.
    pub fn scalable_flags(self) -> Vec<bool> {
        let rank = if self.is_vector() { self.rank() } else { 0 };
        (0..rank as isize)
            .map(|i| capi!(mlirVectorTypeIsDimScalable(self.raw, i)))
            .collect()
    }

    /// Whether it is a scalable vector, or has one anywhere inside it.
    pub fn holds_scalable_vector(self) -> bool {
        capi!(matrixHoldsScalableVector(self.raw))
    }

    /// This type with `to` wherever it has `from`, at any depth.
    pub fn replacing(self, from: Self, to: Self) -> Self {
        Self::new(capi!(matrixReplaceInType(self.raw, from.raw, to.raw)))
    }

    /// The width of an integer or a float.
    pub fn bits(self) -> Option<u32> {
        if self.is_integer() {
            Some(capi!(mlirIntegerTypeGetWidth(self.raw)))
        } else {
            (self.is_float()).then(|| capi!(mlirFloatTypeGetWidth(self.raw)))
        }
    }

    /// The element type of a shaped type; any other type is its own.
    pub fn element(self) -> Self {
        if self.is_shaped() {
            Self::new(capi!(mlirShapedTypeGetElementType(self.raw)))
        } else {
            self
        }
    }

    /// The size of each dimension, where it is static. Empty for scalars and unranked types.
    pub fn shape(self) -> Vec<Option<i64>> {
        if !self.is_shaped() || !capi!(mlirShapedTypeHasRank(self.raw)) {
            return Vec::new();
        }
        (0..capi!(mlirShapedTypeGetRank(self.raw)) as isize)
            .map(|i| known(capi!(mlirShapedTypeGetDimSize(self.raw, i))))
            .collect()
    }

    /// The shape of a vector, whose sizes are always static.
    pub fn vector_shape(self) -> Vec<i64> {
        self.shape().into_iter().flatten().collect()
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    /// A vector of the same shape with other elements, or for a scalar, `element` itself.
    pub fn with_element(self, element: Self) -> Self {
        if !self.is_vector() {
            return element;
        }
        element.vector_with(&self.vector_shape(), &self.scalable_flags())
    }

    /// A fixed-size vector of these elements.
    pub fn vector(self, shape: &[i64]) -> Self {
        self.vector_with(shape, &vec![false; shape.len()])
    }

    /// `vector<[lanes]x…>` of these elements.
    pub fn scalable_vector(self, lanes: i64) -> Self {
        self.vector_with(&[lanes], &[true])
    }

    /// A vector of these elements, in which the marked dimensions are scalable.
    pub fn vector_with(self, shape: &[i64], scalable: &[bool]) -> Self {
        assert_eq!(shape.len(), scalable.len());
        Self::new(capi!(mlirVectorTypeGetScalable(
            shape.len() as isize,
            shape.as_ptr(),
            scalable.as_ptr(),
            self.raw
        )))
    }

    /// A tensor of these elements, with a static shape and no encoding.
    /// A tensor whose sizes may be dynamic.
    pub fn tensor_of(self, shape: &[Option<i64>]) -> Self {
        self.tensor(&Vec::from_iter(
            shape.iter().map(|size| size.unwrap_or(DYNAMIC)),
        ))
    }

    pub fn tensor(self, shape: &[i64]) -> Self {
        let (rank, none) = (shape.len() as isize, capi!(mlirAttributeGetNull()));
        Self::new(capi!(mlirRankedTensorTypeGet(
            rank,
            shape.as_ptr(),
            self.raw,
            none
        )))
    }

    /// A row-major memref of these elements.
    pub fn memref(self, shape: &[Option<i64>]) -> Self {
        let none = capi!(mlirAttributeGetNull());
        self.memref_with(shape, none, none)
    }

    /// A memref of this one's elements and memory space, with another shape and layout.
    pub fn strided_view(self, shape: &[Option<i64>], layout: &Layout) -> Self {
        assert!(self.is_memref() && shape.len() == layout.strides.len());
        let strides: Vec<i64> = (layout.strides.iter().map(|s| s.unwrap_or(DYNAMIC))).collect();
        let layout = capi!(mlirStridedLayoutAttrGet(
            capi!(mlirTypeGetContext(self.raw)),
            layout.offset.unwrap_or(DYNAMIC),
            strides.len() as isize,
            strides.as_ptr()
        ));
        (self.element()).memref_with(shape, layout, self.memory_space())
    }

    /// The type of a memref's underlying buffer, as `memref.extract_strided_metadata` gives it.
    pub fn base_buffer(self) -> Self {
        assert!(self.is_memref());
        (self.element()).memref_with(&[], capi!(mlirAttributeGetNull()), self.memory_space())
    }

    /// A memref like this one, with other elements.
    pub fn memref_of(self, element: Self) -> Self {
        assert!(self.is_memref());
        element.memref_with(
            &self.shape(),
            capi!(mlirMemRefTypeGetLayout(self.raw)),
            self.memory_space(),
        )
    }

    fn memory_space(self) -> MlirAttribute {
        capi!(mlirMemRefTypeGetMemorySpace(self.raw))
    }

    fn memref_with(
        self,
        shape: &[Option<i64>],
        layout: MlirAttribute,
        space: MlirAttribute,
    ) -> Self {
        let shape: Vec<i64> = shape.iter().map(|size| size.unwrap_or(DYNAMIC)).collect();
        let rank = shape.len() as isize;
        Self::new(capi!(mlirMemRefTypeGet(
            self.raw,
            rank,
            shape.as_ptr(),
            layout,
            space
        )))
    }

    /// A memref's layout, if it is strided.
    pub fn layout(self) -> Option<Layout> {
        if !self.is_memref() {
            return None;
        }
        let (mut strides, mut offset) = (vec![0; self.rank()], 0);
        let found = capi!(mlirMemRefTypeGetStridesAndOffset(
            self.raw,
            strides.as_mut_ptr(),
            &raw mut offset
        ));
        (found.value != 0).then(|| Layout {
            offset: known(offset),
            strides: strides.into_iter().map(known).collect(),
        })
    }

    /// What a tuple of one element holds.
    pub fn only_tuple_element(self) -> Option<Self> {
        (capi!(mlirTypeIsATuple(self.raw)) && capi!(mlirTupleTypeGetNumTypes(self.raw)) == 1)
            .then(|| Self::new(capi!(mlirTupleTypeGetType(self.raw, 0))))
    }

    /// A function type's inputs and results.
    pub fn signature(self) -> Option<(Vec<Self>, Vec<Self>)> {
        capi!(mlirTypeIsAFunction(self.raw)).then(|| {
            let inputs = (0..capi!(mlirFunctionTypeGetNumInputs(self.raw)))
                .map(|i| Self::new(capi!(mlirFunctionTypeGetInput(self.raw, i))));
            let results = (0..capi!(mlirFunctionTypeGetNumResults(self.raw)))
                .map(|i| Self::new(capi!(mlirFunctionTypeGetResult(self.raw, i))));
            (inputs.collect(), results.collect())
        })
    }

    pub fn to_attribute(self) -> crate::Attribute<'c> {
        crate::Attribute::new(capi!(mlirTypeAttrGet(self.raw)))
    }
}
