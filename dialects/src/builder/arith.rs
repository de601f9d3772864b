//! Arithmetic on scalars and vectors.

use crate::arith::{CmpFPredicate, CmpIPredicate};
use crate::{Attribute, Builder, OpName, Type, Value, arith, llvm, vector};
use mlir_sys::mlirAttributeGetType;
use std::cmp::Ordering;

impl<'c> Builder<'c> {
    /// An `arith.constant` of a typed attribute.
    pub fn constant(self, value: Attribute<'c>) -> Value<'c> {
        let ty = Type::new(capi!(mlirAttributeGetType(value.raw)));
        arith::constant(self, value).value(ty)
    }

    fn splat_constant(self, ty: Type<'c>, element: Attribute<'c>) -> Value<'c> {
        self.constant(match ty.is_vector() {
            true => self.splat_attr(ty, element),
            false => element,
        })
    }

    /// An integer or index constant, or a vector filled with it.
    pub fn int(self, ty: Type<'c>, value: i64) -> Value<'c> {
        self.splat_constant(ty, self.int_attr(ty.element(), value))
    }

    /// A float constant, or a vector filled with it.
    pub fn float(self, ty: Type<'c>, value: f64) -> Value<'c> {
        self.splat_constant(ty, self.float_attr(ty.element(), value))
    }

    pub fn zero(self, ty: Type<'c>) -> Value<'c> {
        match ty.element().is_float() {
            true => self.float(ty, 0.0),
            false => self.int(ty, 0),
        }
    }

    /// An op of two operands whose result has the type of the first.
    pub fn binary(self, op: OpName<'c>, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        self.op(op).operands(&[lhs, rhs]).value(lhs.ty())
    }

    /// An op of one operand, whose result has the same type.
    pub fn unary(self, op: OpName<'c>, value: Value<'c>) -> Value<'c> {
        self.op(op).operands(&[value]).value(value.ty())
    }

    fn arithmetic(
        self,
        [float, int]: [OpName<'c>; 2],
        lhs: Value<'c>,
        rhs: Value<'c>,
    ) -> Value<'c> {
        let is_float = lhs.ty().element().is_float();
        self.binary(if is_float { float } else { int }, lhs, rhs)
    }

    pub fn add(self, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        self.arithmetic([arith::ADDF, arith::ADDI], lhs, rhs)
    }

    pub fn sub(self, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        self.arithmetic([arith::SUBF, arith::SUBI], lhs, rhs)
    }

    pub fn mul(self, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        self.arithmetic([arith::MULF, arith::MULI], lhs, rhs)
    }

    /// An integer op whose second operand is a constant.
    pub fn with_int(self, op: OpName<'c>, value: Value<'c>, number: i64) -> Value<'c> {
        self.binary(op, value, self.int(value.ty(), number))
    }

    /// False for NaN.
    pub fn is_equal(self, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        match lhs.ty().element().is_float() {
            true => self.compare_floats(CmpFPredicate::Oeq, lhs, rhs),
            false => self.compare(CmpIPredicate::Eq, lhs, rhs),
        }
    }

    /// False for NaN. Integers are signed.
    pub fn is_less(self, lhs: Value<'c>, rhs: Value<'c>) -> Value<'c> {
        match lhs.ty().element().is_float() {
            true => self.compare_floats(CmpFPredicate::Olt, lhs, rhs),
            false => self.compare(CmpIPredicate::Slt, lhs, rhs),
        }
    }

    pub fn select(self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        arith::select(self, condition, then, otherwise).value(then.ty())
    }

    /// A conversion op, unless the value has the type already.
    pub fn cast(self, op: OpName<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        if value.ty() == ty {
            return value;
        }
        self.op(op).operands(&[value]).value(ty)
    }

    /// Widens or narrows integers to integers, or floats to floats.
    pub fn resize(self, value: Value<'c>, element: Type<'c>, signed: bool) -> Value<'c> {
        let from = value.ty().element();
        let op = match (from.bits().cmp(&element.bits()), from.is_float()) {
            (Ordering::Equal, _) => {
                assert_eq!(from, element, "neither type holds the other");
                return value;
            }
            (Ordering::Less, true) => arith::EXTF,
            (Ordering::Less, false) if signed => arith::EXTSI,
            (Ordering::Less, false) => arith::EXTUI,
            (Ordering::Greater, true) => arith::TRUNCF,
            (Ordering::Greater, false) => arith::TRUNCI,
        };
        self.cast(op, value, value.ty().with_element(element))
    }

    /// Fills the lanes of a vector type with a scalar. For a scalar type, gives the scalar.
    pub fn broadcast(self, scalar: Value<'c>, like: Type<'c>) -> Value<'c> {
        self.cast(vector::BROADCAST, scalar, like.with_element(scalar.ty()))
    }

    /// Picks lanes from two 1-D vectors laid end to end.
    pub fn shuffle(self, first: Value<'c>, second: Value<'c>, lanes: &[i64]) -> Value<'c> {
        vector::shuffle(self, first, second, self.i64_array_attr(lanes))
            .value(first.ty().element().vector(&[lanes.len() as i64]))
    }

    /// Some 1-D vectors, end to end.
    pub fn concatenate(self, vectors: &[Value<'c>]) -> Value<'c> {
        if let [only] = *vectors {
            return only;
        }
        let halves = <[_; 2]>::from(vectors.split_at(vectors.len().div_ceil(2)));
        let [first, second] = halves.map(|it| self.concatenate(it));
        let lanes = first.ty().vector_shape()[0] + second.ty().vector_shape()[0];
        self.shuffle(first, second, &Vec::from_iter(0..lanes))
    }

    /// Calls an LLVM intrinsic that has no op of its own.
    pub fn intrinsic(
        self,
        name: &str,
        operands: &[Value<'c>],
        results: &[Type<'c>],
    ) -> Vec<Value<'c>> {
        let packed = match results {
            [] | [_] => results.to_vec(),
            _ => vec![self.struct_type(results)],
        };
        let call = llvm::call_intrinsic(
            self,
            operands,
            &[],
            self.string_attr(name),
            self.i32_array_attr(&[]),
        )
        .results(&packed)
        .build();
        if results.len() < 2 {
            return call.results();
        }
        let field = |(position, &ty)| {
            llvm::extractvalue(self, call.result(), self.i64_array_attr(&[position])).value(ty)
        };
        (0..).zip(results).map(field).collect()
    }
}
