//! Conversions between the bits of a small float and a wide one, on scalars or vectors.

use matrix_dialects::{Builder, Type, Value, arith};

#[derive(Clone, Copy)]
pub(super) enum SmallFloat {
    Number(Format),
    /// The exponent of an `f32` alone, which scales a block of numbers.
    Scale,
}

impl SmallFloat {
    pub fn all<'c>(b: Builder<'c>) -> [(Type<'c>, Self); 4] {
        let number =
            |exponent, fraction, specials| Self::Number(Format::new(exponent, fraction, specials));
        [
            (b.f8e4m3fn_type(), number(4, 3, Specials::NanOnly)),
            (b.f8e5m2_type(), number(5, 2, Specials::Ieee)),
            (b.f4e2m1fn_type(), number(2, 1, Specials::None)),
            (b.f8e8m0fnu_type(), Self::Scale),
        ]
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Number(format) => format.bits(),
            Self::Scale => 8,
        }
    }

    /// The `f32` that some bits stand for.
    pub fn decode<'c>(self, b: Builder<'c>, bits: Value<'c>) -> Value<'c> {
        match self {
            Self::Number(format) => format.decode(b, bits),
            Self::Scale => {
                let word = b.resize(bits, b.int_type(32), false);
                let is = |number| b.is_equal(word, b.int(word.ty(), number));
                // The first fraction bit makes 2⁻¹²⁷ of zero, and NaN of infinity.
                let is_end = b.resize(b.binary(arith::ORI, is(0), is(255)), b.int_type(32), false);
                let power = b.binary(
                    arith::ORI,
                    b.with_int(arith::SHLI, word, 23),
                    b.with_int(arith::SHLI, is_end, 22),
                );
                b.cast(arith::BITCAST, power, word.ty().with_element(b.f32_type()))
            }
        }
    }

    /// A scale is rounded towards zero, as upstream does it.
    pub fn encode<'c>(self, b: Builder<'c>, value: Value<'c>) -> Value<'c> {
        match self {
            Self::Number(format) => format.encode(b, value),
            Self::Scale => {
                let single = b.resize(value, b.f32_type(), true);
                let word = b.cast(
                    arith::BITCAST,
                    single,
                    single.ty().with_element(b.int_type(32)),
                );
                b.resize(b.with_int(arith::SHRUI, word, 23), b.int_type(8), false)
            }
        }
    }
}

/// A binary float with a sign bit and subnormals.
#[derive(Clone, Copy)]
pub(super) struct Format {
    exponent_bits: i64,
    fraction_bits: i64,
    specials: Specials,
}

#[derive(Clone, Copy)]
enum Specials {
    /// Infinities and NaNs have the largest exponent.
    Ieee,
    /// All ones is NaN, which an overflow gives too.
    NanOnly,
    /// An overflow gives the largest number.
    None,
}

impl Format {
    const F32: Self = Self::new(8, 23, Specials::Ieee);
    const F64: Self = Self::new(11, 52, Specials::Ieee);

    const fn new(exponent_bits: i64, fraction_bits: i64, specials: Specials) -> Self {
        Self {
            exponent_bits,
            fraction_bits,
            specials,
        }
    }

    fn bits(self) -> u32 {
        self.sign_position() as u32 + 1
    }

    fn sign_position(self) -> i64 {
        self.exponent_bits + self.fraction_bits
    }

    fn bias(self) -> i64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// All the bits but the sign.
    fn magnitude_mask(self) -> i64 {
        !(-1 << self.sign_position())
    }

    /// The bits of a number that is too large.
    fn overflow(self) -> i64 {
        match self.specials {
            Specials::Ieee => self.magnitude_mask() & (-1 << self.fraction_bits),
            Specials::NanOnly | Specials::None => self.magnitude_mask(),
        }
    }

    fn decode<'c>(self, b: Builder<'c>, bits: Value<'c>) -> Value<'c> {
        let (wide, word) = (Self::F32, b.resize(bits, b.int_type(32), false));
        let float = word.ty().with_element(b.f32_type());
        let magnitude = b.with_int(arith::ANDI, word, self.magnitude_mask());
        let aligned = b.with_int(
            arith::SHLI,
            magnitude,
            wide.fraction_bits - self.fraction_bits,
        );
        let normal = b.with_int(
            arith::ADDI,
            aligned,
            (wide.bias() - self.bias()) << wide.fraction_bits,
        );
        let unit = b.float(
            float,
            2_f64.powi((1 - self.bias() - self.fraction_bits) as i32),
        );
        let subnormal = b.mul(b.cast(arith::SITOFP, magnitude, float), unit);
        let subnormal = b.cast(arith::BITCAST, subnormal, word.ty());
        let is_subnormal = b.is_less(magnitude, b.int(word.ty(), 1 << self.fraction_bits));
        let mut result = b.select(is_subnormal, subnormal, normal);
        if !matches!(self.specials, Specials::None) {
            let special = b.with_int(arith::ORI, aligned, wide.overflow());
            result = b.select(
                b.is_less(magnitude, b.int(word.ty(), self.overflow())),
                result,
                special,
            );
        }
        let sign = b.with_int(arith::SHRUI, word, self.sign_position());
        let sign = b.with_int(arith::SHLI, sign, wide.sign_position());
        b.cast(arith::BITCAST, b.binary(arith::ORI, result, sign), float)
    }

    /// The bits of the nearest number, with ties to even. An `f64` is rounded only once.
    fn encode<'c>(self, b: Builder<'c>, value: Value<'c>) -> Value<'c> {
        let (wide, value) = match value.ty().element().bits() > Some(32) {
            true => (Self::F64, b.resize(value, b.f64_type(), true)),
            false => (Self::F32, b.resize(value, b.f32_type(), true)),
        };
        let ty = value.ty().with_element(b.int_type(wide.bits()));
        let word = b.cast(arith::BITCAST, value, ty);
        let magnitude = b.with_int(arith::ANDI, word, wide.magnitude_mask());

        // A subnormal keeps its leading one, and loses a bit for each step below the least exponent.
        let least = wide.bias() - self.bias() + 1;
        let exponent = b.with_int(arith::SHRUI, magnitude, wide.fraction_bits);
        let exponent = b.with_int(arith::MINSI, exponent, least);
        let excess = b.with_int(
            arith::SHLI,
            b.with_int(arith::SUBI, exponent, 1),
            wide.fraction_bits,
        );
        let exact = b.sub(magnitude, excess);
        let dropped = b.sub(
            b.int(ty, wide.fraction_bits - self.fraction_bits + least),
            exponent,
        );
        let dropped = b.with_int(arith::MINSI, dropped, wide.fraction_bits + 2);

        let is_odd = b.with_int(arith::ANDI, b.binary(arith::SHRUI, exact, dropped), 1);
        let half = b.binary(
            arith::SHLI,
            b.int(ty, 1),
            b.with_int(arith::SUBI, dropped, 1),
        );
        let nudged = b.add(exact, b.add(b.with_int(arith::SUBI, half, 1), is_odd));
        let rounded = b.with_int(
            arith::MINSI,
            b.binary(arith::SHRUI, nudged, dropped),
            self.overflow(),
        );
        let is_nan = b.is_less(b.int(ty, wide.overflow()), magnitude);
        let result = b.select(is_nan, b.int(ty, self.magnitude_mask()), rounded);
        let sign = b.with_int(arith::SHRUI, word, wide.sign_position());
        let result = b.binary(
            arith::ORI,
            result,
            b.with_int(arith::SHLI, sign, self.sign_position()),
        );
        b.resize(result, b.int_type(self.bits()), false)
    }
}
