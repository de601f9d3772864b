//! Typed addresses, and the loads, stores and conversions that kernels are made of.

use crate::{bf16, element::element_bytes, memory::View};
use matrix_dialects::{Builder, Index, IntoIndex, Type, Value, arith, attr, llvm};

/// How `llvm.getelementptr` marks an index that is an operand.
const OPERAND_INDEX: i32 = i32::MIN;

#[derive(Clone, Copy)]
pub struct Pointer<'c> {
    pub b: Builder<'c>,
    pub address: Value<'c>,
    pub element: Type<'c>,
}

impl<'c> Pointer<'c> {
    /// The first element of a view.
    pub fn to_view(b: Builder<'c>, view: &View<'c>) -> Self {
        let number = b.address(view.buffer).to_int(64);
        let address = b.cast(llvm::INTTOPTR, number, b.pointer_type());
        let element = view.element();
        Self {
            b,
            address,
            element,
        }
        .at(view.offset)
    }

    /// Bytes on the stack, aligned for any vector.
    pub fn on_stack(b: Builder<'c>, bytes: i64) -> Self {
        let element = b.int_type(8);
        let address = llvm::alloca(b, b.index(bytes).to_int(64), element.to_attribute())
            .attribute(attr::ALIGNMENT, b.i64_attr(64))
            .value(b.pointer_type());
        Self {
            b,
            address,
            element,
        }
    }

    pub fn cast(self, element: Type<'c>) -> Self {
        Self { element, ..self }
    }

    /// The same elements as integers of their size in memory.
    pub fn bits(self) -> Self {
        self.cast(self.b.int_type(8 * element_bytes(self.element) as u32))
    }

    pub fn at(self, elements: impl IntoIndex<'c>) -> Self {
        let elements = self.b.index(elements);
        if elements.is(0) {
            return self;
        }
        let address = self.addresses(elements.to_int(64));
        Self { address, ..self }
    }

    /// For one offset, or a vector of them.
    fn addresses(self, offsets: Value<'c>) -> Value<'c> {
        let (b, element) = (self.b, self.bits().element.to_attribute());
        llvm::getelementptr(
            b,
            self.address,
            &[offsets],
            b.i32_array_attr(&[OPERAND_INDEX]),
            element,
        )
        .value(offsets.ty().with_element(b.pointer_type()))
    }

    /// What memory holds for an element: `i1` and `i4` take a byte, and LLVM has no `index`.
    fn stored(self) -> Type<'c> {
        match self.element.bits() {
            Some(8..) => self.element,
            _ => self.bits().element,
        }
    }

    pub fn load(self) -> Value<'c> {
        self.load_like(self.element, None)
    }

    /// Loads a scalar or vector of the shape of `like`. Masked-off lanes read as zero.
    pub fn load_like(self, like: Type<'c>, mask: Option<Value<'c>>) -> Value<'c> {
        let (b, stored) = (self.b, like.with_element(self.stored()));
        let bytes = element_bytes(self.element);
        let loaded = match mask {
            Some(mask) => llvm::intr_masked_load(
                b,
                self.address,
                mask,
                Some(b.zero(stored)),
                b.i32_attr(bytes as i32),
            ),
            None => llvm::load(b, self.address).attribute(attr::ALIGNMENT, b.i64_attr(bytes)),
        };
        self.as_elements(loaded.value(stored))
    }

    /// Loads the element at each of some offsets. Masked-off lanes read as zero.
    pub fn gather(self, offsets: Value<'c>, mask: Option<Value<'c>>) -> Value<'c> {
        let (b, like) = (self.b, offsets.ty());
        let stored = like.with_element(self.stored());
        let mask = mask.unwrap_or_else(|| b.int(like.with_element(b.int_type(1)), 1));
        let alignment = b.i32_attr(element_bytes(self.element) as i32);
        let loaded = llvm::intr_masked_gather(
            b,
            self.addresses(offsets),
            mask,
            &[b.zero(stored)],
            alignment,
        );
        self.as_elements(loaded.value(stored))
    }

    fn as_elements(self, stored: Value<'c>) -> Value<'c> {
        let op = match self.element.is_index() {
            true => arith::INDEX_CAST,
            false => arith::TRUNCI,
        };
        self.b
            .cast(op, stored, stored.ty().with_element(self.element))
    }

    pub fn store(self, value: Value<'c>) {
        self.store_masked(value, None);
    }

    pub fn store_masked(self, value: Value<'c>, mask: Option<Value<'c>>) {
        let (b, bytes) = (self.b, element_bytes(self.element));
        let this = self.cast(value.ty().element());
        let op = match this.element.is_index() {
            true => arith::INDEX_CAST,
            false => arith::EXTUI,
        };
        let value = b.cast(op, value, value.ty().with_element(this.stored()));
        match mask {
            Some(mask) => {
                llvm::intr_masked_store(b, value, self.address, mask, b.i32_attr(bytes as i32))
            }
            None => {
                llvm::store(b, value, self.address).attribute(attr::ALIGNMENT, b.i64_attr(bytes))
            }
        }
        .build();
    }

    /// Copies a few elements, by whichever loads and stores suit the target.
    pub fn copy_from(self, source: Self, elements: i64) {
        let b = self.b;
        llvm::intr_memcpy_inline(
            b,
            self.address,
            source.address,
            b.i64_attr(elements * element_bytes(self.element)),
            b.bool_attr(false),
        )
        .build();
    }

    /// Asks for the cache line. The address needn't be valid.
    pub fn prefetch(self, into: Cache) {
        let b = self.b;
        let [read, locality, data] = [0, into as i32, 1].map(|number| b.i32_attr(number));
        (b.op(llvm::INTR_PREFETCH).operands(&[self.address]))
            .attributes(&[("rw", read), ("hint", locality), ("cache", data)])
            .build();
    }
}

/// Where a prefetch leaves its line, by LLVM's number for the locality.
#[derive(Clone, Copy)]
pub enum Cache {
    First = 3,
    Second = 2,
}

/// Elements at `origin + i·strides[0] + j·strides[1]`.
#[derive(Clone, Copy)]
pub struct Matrix<'c> {
    pub origin: Pointer<'c>,
    pub strides: [Index<'c>; 2],
}

impl<'c> Matrix<'c> {
    pub fn at(&self, i: impl IntoIndex<'c>, j: impl IntoIndex<'c>) -> Pointer<'c> {
        (self.origin.at(self.strides[0] * i)).at(self.strides[1] * j)
    }

    /// Every so many of its rows.
    pub fn every(&self, rows: Index<'c>) -> Self {
        Self {
            strides: [self.strides[0] * rows, self.strides[1]],
            ..*self
        }
    }

    pub fn transposed(&self) -> Self {
        Self {
            strides: [self.strides[1], self.strides[0]],
            ..*self
        }
    }

    pub fn from(&self, i: impl IntoIndex<'c>, j: impl IntoIndex<'c>) -> Self {
        Self {
            origin: self.at(i, j),
            ..*self
        }
    }
}

/// Gives scalars or lanes another element type: one of the same kind, or a float for an integer.
pub fn convert<'c>(b: Builder<'c>, value: Value<'c>, to: Type<'c>, signed: bool) -> Value<'c> {
    let from = value.ty().element();
    if to.is_float() && !from.is_float() {
        // Only the signed conversion of a whole lane is a single instruction on every CPU.
        let bits = to.bits().max(from.bits()).expect("they are numbers");
        let op = if signed || from.bits() < Some(bits) {
            arith::SITOFP
        } else {
            arith::UITOFP
        };
        let wide = b.resize(value, b.int_type(bits), signed);
        return b.cast(op, wide, value.ty().with_element(to));
    }
    match from.is_bf16() && !to.is_bf16() {
        // Not every back end of LLVM has an extending load of `bf16`.
        true => b.resize(
            bf16::from_bits(b, reinterpret(b, value, b.int_type(16))),
            to,
            signed,
        ),
        false => b.resize(value, to, signed),
    }
}

/// The same bits as another element type of the same width.
pub fn reinterpret<'c>(b: Builder<'c>, value: Value<'c>, element: Type<'c>) -> Value<'c> {
    b.cast(arith::BITCAST, value, value.ty().with_element(element))
}

/// Lets the addition of a term be one instruction with the term's last multiplication.
pub fn fused<'c>(b: Builder<'c>, sum: Value<'c>) -> Value<'c> {
    if let Some(addition) = sum.defined_by(arith::ADDF) {
        let terms = addition.operands().into_iter();
        let products = terms.filter_map(|it| it.defined_by(arith::MULF));
        for op in products.chain([addition]) {
            op.set_attribute(attr::FASTMATH, b.dialect_attr("#arith.fastmath<contract>"));
        }
    }
    sum
}

/// Elements with a stride for each of a contraction's dimensions.
#[derive(Clone)]
pub struct Operand<'c> {
    pub origin: Pointer<'c>,
    pub strides: Vec<Index<'c>>,
    /// Whether it is a packed splat, whose first panel stands for them all.
    pub has_one_panel: bool,
}

impl<'c> Operand<'c> {
    pub fn of(b: Builder<'c>, view: &View<'c>) -> Self {
        Self {
            origin: Pointer::to_view(b, view),
            strides: view.strides.clone(),
            has_one_panel: false,
        }
    }
}
