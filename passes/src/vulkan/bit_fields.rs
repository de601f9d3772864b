//! Takes small integers straight from the words in which they were loaded.
//!
//! A GPU converts integers to floats at a fraction of its usual rate. But with a field of bits in
//! the mantissa of a float whose exponent gives the field's lowest bit the value 1, one exact
//! subtraction leaves the field as a float. It has no fast-math flags, so no driver regroups it.

use super::kernel::is_kernel;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Type, Value, arith};

pub static DECODE_BIT_FIELDS: Pass = Pass {
    name: "matrix-vulkan-bit-fields",
    summary: "Convert and extend bit fields of words without narrow arithmetic",
    options: &[],
    body: PassBody::Rewrite(decode_all),
};

/// How many ops back from a conversion a field is looked for.
const REACH: u32 = 12;
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// An integer that equals some bits of `source`, read as signed or not, plus `bias`.
#[derive(Clone, Copy)]
struct Field<'c> {
    source: Value<'c>,
    shift: u32,
    bits: u32,
    signed: bool,
    bias: i64,
}

fn decode_all<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for kernel in module.functions().into_iter().filter(|&it| is_kernel(it)) {
        // A conversion comes before the extensions that it looks through.
        for op in kernel.walk().into_iter().skip(1).rev() {
            if op.is_dead() {
                b.erase(op);
                continue;
            }
            b.move_before(op);
            let decoded = match op.name() {
                arith::SITOFP | arith::UITOFP => converted(b, op),
                arith::EXTSI | arith::EXTUI => extended(b, op),
                _ => None,
            };
            decoded.into_iter().for_each(|it| b.replace(op, &[it]));
        }
    }
    Ok(())
}

fn extended<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Value<'c>> {
    let ty = Some(op.result().ty()).filter(|ty| !ty.is_shaped() && ty.bits() == Some(32))?;
    let field = Field::of(op.result(), REACH).filter(Field::is_packed)?;
    let with = |op, value, number: u32| b.binary(op, value, b.int(ty, number.into()));
    let bits = match field.signed {
        true => {
            let top = with(arith::SHLI, field.source, 32 - field.shift - field.bits);
            with(arith::SHRSI, top, 32 - field.bits)
        }
        false => with(
            arith::ANDI,
            with(arith::SHRUI, field.source, field.shift),
            field.mask(),
        ),
    };
    Some(b.add(bits, b.int(ty, field.bias)))
}

fn converted<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Value<'c>> {
    let (ty, single) = (op.result().ty(), b.f32_type());
    (!ty.is_shaped() && ty.bits() <= Some(32)).then_some(())?;
    let (mut integer, signed) = (op.operand(0), op.is(arith::SITOFP));
    let read = |it: Field<'c>| {
        if signed {
            Some(it)
        } else {
            it.as_unsigned(op.operand(0).ty())
        }
    };
    let field = Field::of(integer, REACH)
        .and_then(read)
        .filter(Field::is_packed);
    let (field, zero_point) = match field {
        Some(field) => (field, None),
        None => {
            integer = integer
                .defined_by(arith::EXTSI)
                .map_or(integer, |it| it.operand(0));
            let difference = integer.defined_by(arith::SUBI).filter(|_| signed)?;
            let [field, zero] = [0, 1].map(|i| Field::of(difference.operand(i), REACH));
            let (field, [least, most]) = (field.filter(Field::is_packed)?, zero?.range());
            let [low, high] = field.range();
            let is_small = holds(b.int_type(18), [least, most]);
            (is_small && holds(integer.ty(), [low - most, high - least])).then_some(())?;
            (field, Some(difference.operand(1)))
        }
    };
    let (float, mut excess) = field.in_mantissa(b);
    if let Some(zero_point) = zero_point {
        excess = b.add(excess, b.cast(arith::SITOFP, zero_point, single));
    }
    Some(b.resize(b.sub(float, excess), ty, true))
}

/// Whether a signed integer type holds a range.
fn holds(ty: Type, [least, most]: [i64; 2]) -> bool {
    let half = 1_i128 << (ty.bits().unwrap_or(64).clamp(1, 64) - 1);
    -half <= least.into() && i128::from(most) < half
}

impl<'c> Field<'c> {
    /// An integer's signed value. At worst it is the field of all its own bits.
    fn of(value: Value<'c>, reach: u32) -> Option<Self> {
        let ty = Some(value.ty()).filter(|ty| ty.is_integer())?;
        let derived = (value.definition().filter(|_| reach > 0))
            .and_then(|op| Self::derived(op, ty, reach - 1))
            .filter(|it| it.bits > 0 && holds(ty, it.range()));
        derived.or(Some(Self {
            source: value,
            shift: 0,
            bits: ty.bits().filter(|&bits| bits <= 32)?,
            signed: true,
            bias: 0,
        }))
    }

    fn derived(op: Op<'c>, ty: Type<'c>, reach: u32) -> Option<Self> {
        let name = op.name();
        let (operand, width) = (*op.operands().first()?, ty.bits()?);
        let of = |value| Self::of(value, reach);
        let constant = |op: Op| op.operands().get(1)?.constant()?.integer();
        let distance = |op| u32::try_from(constant(op)?).ok().filter(|&it| it < width);
        match name {
            arith::EXTSI => of(operand),
            arith::EXTUI => of(operand)?.as_unsigned(operand.ty()),
            arith::TRUNCI => of(operand).and_then(|it| match holds(ty, it.range()) {
                true => Some(it),
                false => it.low_bits(width, true),
            }),
            arith::ADDI => of(operand)?.plus(constant(op)?),
            arith::SUBI => of(operand)?.plus(constant(op)?.checked_neg()?),
            arith::ANDI => {
                let mask = u32::try_from(constant(op)?).ok()?;
                (mask.trailing_ones() == mask.count_ones()).then_some(())?;
                let field = of(operand)?.as_unsigned(ty)?;
                field.low_bits(mask.count_ones().min(field.bits), false)
            }
            arith::SHRUI => of(operand)?.as_unsigned(ty)?.without_low(distance(op)?),
            arith::SHRSI => match operand.defined_by(arith::SHLI) {
                Some(up) => (of(up.operand(0))?.low_bits(width - distance(up)?, true)?)
                    .without_low(distance(op)?.checked_sub(distance(up)?)?),
                None => of(operand)?.without_low(distance(op)?),
            },
            _ => None,
        }
    }

    fn range(&self) -> [i64; 2] {
        let least = self.bias - (i64::from(self.signed) << (self.bits - 1));
        [least, least + i64::from(self.mask())]
    }

    fn mask(&self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }

    fn is_packed(&self) -> bool {
        self.source.ty().bits() == Some(32) && self.bits <= 16
    }

    /// The same bits of a value of this type, read as unsigned.
    fn as_unsigned(self, ty: Type) -> Option<Self> {
        match self.range()[0] >= 0 {
            true => Some(self),
            false => self.low_bits(ty.bits()?, false),
        }
    }

    fn low_bits(self, bits: u32, signed: bool) -> Option<Self> {
        (self.bias == 0 && bits <= self.bits).then_some(Self {
            bits,
            signed,
            ..self
        })
    }

    fn without_low(self, count: u32) -> Option<Self> {
        (self.bias == 0 && count < self.bits).then(|| Self {
            shift: self.shift + count,
            bits: self.bits - count,
            ..self
        })
    }

    fn plus(self, number: i64) -> Option<Self> {
        let bias = self
            .bias
            .checked_add(number)
            .filter(|it| it.unsigned_abs() < 1 << 16)?;
        Some(Self { bias, ..self })
    }

    /// A float that holds the field, and the whole number by which it exceeds the integer.
    fn in_mantissa(self, b: Builder<'c>) -> (Value<'c>, Value<'c>) {
        let (word, single) = (self.source.ty(), b.f32_type());
        let with =
            |op, value, number: u32| b.binary(op, value, b.int(word, (number as i32).into()));
        // The fields of a word's upper half share one shift.
        let down = match self.shift {
            shift if shift + self.bits <= MANTISSA_BITS => 0,
            shift => shift.min(16),
        };
        let shift = self.shift - down;
        let power = 1_u32 << (MANTISSA_BITS - shift);
        // Flipping a signed field's top bit adds that bit's value. Its neighbours share the flip,
        // and the ones from which an exponent is masked, so each field takes just one op.
        let sign = u32::from(self.signed) << (self.bits - 1);
        let fields = (shift % self.bits..MANTISSA_BITS).step_by(self.bits as usize);
        let signs = fields.fold(0, |signs, at| signs | sign << at);
        let flipped = with(arith::XORI, with(arith::SHRUI, self.source, down), signs);
        let ones = with(arith::ORI, flipped, u32::MAX << MANTISSA_BITS);
        let float = with(
            arith::ANDI,
            ones,
            (power as f32).to_bits() | self.mask() << shift,
        );
        let excess = i64::from(power + sign) - self.bias;
        (
            b.cast(arith::BITCAST, float, single),
            b.float(single, excess as f64),
        )
    }
}
