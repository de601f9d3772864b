//! Monte Carlo arithmetic: each float op gets a random error, somewhat larger than a correct
//! implementation's. The spread of a few such runs shows how far rounding can move each result.

use matrix_dialects::{Builder, Op, OpName, Type, Value, arith, attr, math, memref};

use super::freedom::{Freedom, branches_on_floats};

/// The ops whose result IEEE 754 fixes on every target.
const CORRECTLY_ROUNDED: &[OpName] = &[
    arith::ADDF,
    arith::MULF,
    arith::SITOFP,
    arith::SUBF,
    arith::TRUNCF,
    arith::UITOFP,
];

/// The math ops that don't round.
const EXACT: &[OpName] = &[
    math::ABSF,
    math::CEIL,
    math::COPYSIGN,
    math::FLOOR,
    math::ROUND,
    math::ROUNDEVEN,
    math::TRUNC,
];

/// The largest error of one op, in units of its type's roundoff. The wide types have room for
/// approximate functions and for matrix units that truncate. The narrow ones have little to spare.
const WIDE_NOISE: f64 = 32.0;
const NARROW_NOISE: f64 = 3.0;

/// What is left of the noise after each trip of a loop that runs until it converges.
const DECAY: f64 = 0.999;

/// Knuth's linear congruential generator.
const MULTIPLIER: i64 = 6_364_136_223_846_793_005;
const INCREMENT: i64 = 1_442_695_040_888_963_407;

pub(super) fn rounds(op: Op) -> bool {
    let is_known = |ty: Type| ty.is_f16() || ty.is_bf16() || ty.is_f32() || ty.is_f64();
    let is_inexact = op.is_any(CORRECTLY_ROUNDED)
        || op.is(arith::DIVF)
        || (op.dialect() == "math" && !op.is_any(EXACT));
    is_inexact && is_known(op.result().ty().element())
}

/// Adds noise to a module of scalar ops, if any rounds. Returns the name of a new function,
/// `(seed: i64, at_limits: i1)`, that starts a run. With `at_limits`, subnormal results are flushed,
/// and those that overflow stay finite, as they may in a wider sum.
pub(super) fn add<'c>(b: Builder<'c>, module: Op<'c>, freedom: Freedom) -> Option<String> {
    let (mut rounding, mut branches) = (module.walk(), module.walk());
    rounding.retain(|&op| {
        rounds(op) && !op.result().ty().is_shaped() && !op.has_attribute(attr::ROUNDINGMODE)
    });
    branches.retain(|&op| branches_on_floats(op));
    b.move_before(*rounding.first()?);
    let noise = Noise::new(b);
    for op in rounding {
        b.move_before(op);
        let results = match op.is_any(CORRECTLY_ROUNDED) {
            true => vec![noise.correctly_rounded(op, freedom.may_reorder)],
            false => noise.approximate(op),
        };
        b.replace(op, &results);
    }
    for op in branches {
        b.move_before(op);
        noise
            .strength
            .set(b.mul(noise.strength.get(), noise.number(DECAY)));
    }
    noise.start.symbol_name()
}

#[derive(Clone, Copy)]
struct Format {
    roundoff: f64,
    least_normal: f64,
    largest: f64,
}

impl Format {
    fn of(ty: Type) -> Self {
        let (precision, exponent) = match ty.bits() {
            _ if ty.is_bf16() => (8, 127),
            Some(16) => (11, 15),
            Some(32) => (24, 127),
            _ => (53, 1023),
        };
        let roundoff = 0.5f64.powi(precision);
        Self {
            roundoff,
            least_normal: 0.5f64.powi(exponent - 1),
            largest: 2f64.powi(exponent) * (2.0 - 2.0 * roundoff),
        }
    }

    fn amplitude(self) -> f64 {
        self.roundoff
            * if self.roundoff > f32::EPSILON.into() {
                NARROW_NOISE
            } else {
                WIDE_NOISE
            }
    }
}

struct Noise<'c> {
    b: Builder<'c>,
    strength: Variable<'c>,
    start: Op<'c>,
    /// `(value, reach)`: moves a value by up to its reach. A run at the limits takes it to 0 if it can.
    shake: Op<'c>,
    /// `(value, least, largest)`: flushes and clamps, in a run that is at the limits.
    limit: Op<'c>,
}

impl<'c> Noise<'c> {
    fn new(b: Builder<'c>) -> Self {
        let (double, word, flag) = (b.f64_type(), b.int_type(64), b.int_type(1));
        let [state, strength, at_limits] = [word, double, flag].map(|ty| Variable::new(b, ty));
        let number = |it| b.float(double, it);
        let start = b.function(&b.fresh_symbol("start_noise"), &[word, flag], |arguments| {
            state.set(arguments[0]);
            at_limits.set(arguments[1]);
            strength.set(number(1.0));
            Vec::new()
        });
        let shake = b.function(&b.fresh_symbol("shake"), &[double; 2], |arguments| {
            let (value, reach) = (arguments[0], arguments[1]);
            let next = b.add(
                b.mul(state.get(), b.int(word, MULTIPLIER)),
                b.int(word, INCREMENT),
            );
            state.set(next);
            let unit = b.mul(strength.get(), number(0.5f64.powi(63)));
            let draw = b.mul(b.cast(arith::SITOFP, next, double), unit);
            let cancels = b.is_less(b.unary(math::ABSF, value), reach);
            let cancels = b.binary(arith::ANDI, cancels, at_limits.get());
            let moved = b.select(cancels, number(0.0), b.add(value, b.mul(draw, reach)));
            vec![b.select(
                is_between(b, reach, number(0.0), number(f64::INFINITY)),
                moved,
                value,
            )]
        });
        let limit = b.function(&b.fresh_symbol("limit"), &[double; 3], |arguments| {
            let (value, least, largest) = (arguments[0], arguments[1], arguments[2]);
            let limited = || {
                let size = b.unary(math::ABSF, value);
                let size = b.select(b.is_less(size, least), number(0.0), size);
                let overflows = is_between(b, size, largest, number(f64::INFINITY));
                vec![b.binary(math::COPYSIGN, b.select(overflows, largest, size), value)]
            };
            b.choose(b.condition(at_limits.get()), &[double], limited, || {
                vec![value]
            })
        });
        for helper in [shake, limit] {
            helper.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
            helper.set_attribute("llvm.linkage", b.dialect_attr("#llvm.linkage<internal>"));
        }
        Self {
            b,
            strength,
            start,
            shake,
            limit,
        }
    }

    fn number(&self, number: f64) -> Value<'c> {
        self.b.float(self.b.f64_type(), number)
    }

    fn correctly_rounded(&self, op: Op<'c>, may_reorder: bool) -> Value<'c> {
        let (b, ty, operands) = (self.b, op.result().ty(), self.widened(op));
        let format = Format::of(ty);
        let exact = match op.name() {
            arith::TRUNCF => operands[0],
            name => b.op(name).operands(&operands).value(b.f64_type()),
        };
        if !may_reorder {
            return self.round(exact, ty, f64::INFINITY);
        }
        // In another order, each term of a sum meets another rounding.
        let parts = match op.name() {
            arith::ADDF | arith::SUBF => operands,
            _ => vec![exact],
        };
        let sizes = parts.iter().map(|&it| b.unary(math::ABSF, it));
        let size = sizes.reduce(|x, y| b.add(x, y)).expect("there is a part");
        // Whole numbers that leave two bits free have the same sum in any order.
        let is_small = b.is_less(size, self.number(0.25 / format.roundoff));
        let is_exact = parts.iter().fold(is_small, |all, &part| {
            b.binary(
                arith::ANDI,
                all,
                b.is_equal(b.unary(math::FLOOR, part), part),
            )
        });
        let size = b.select(is_exact, self.number(0.0), size);
        self.round(self.shaken(exact, size, format), ty, format.largest)
    }

    fn approximate(&self, op: Op<'c>) -> Vec<Value<'c>> {
        let (b, ty, mut operands) = (self.b, op.result().ty(), self.widened(op));
        let size = |value| b.unary(math::ABSF, value);
        // A function's error grows with its slope, as if its argument were off. That of a narrow
        // type is computed in `f32`. Arguments of 1 are kept, since a domain may end there.
        if op.dialect() == "math" {
            let is_one = b.is_equal(size(operands[0]), self.number(1.0));
            let reach = b.select(is_one, self.number(0.0), size(operands[0]));
            let format = Format::of(if ty.is_f64() { ty } else { b.f32_type() });
            operands[0] = self.shaken(operands[0], reach, format);
        }
        let types = vec![b.f64_type(); op.results().len()];
        let exact = b.op(op.name()).operands(&operands).results(&types).build();
        let rounded = |exact| {
            // A device may round the product first.
            let addend = operands.get(2).filter(|_| op.is(math::FMA));
            let reach = addend.map_or(size(exact), |&it| b.add(size(exact), size(it)));
            self.round(self.shaken(exact, reach, Format::of(ty)), ty, f64::INFINITY)
        };
        exact.results().into_iter().map(rounded).collect()
    }

    fn widened(&self, op: Op<'c>) -> Vec<Value<'c>> {
        let widen = |value: Value<'c>| match value.ty().is_float() {
            true => self.b.resize(value, self.b.f64_type(), true),
            false => value,
        };
        op.operands().into_iter().map(widen).collect()
    }

    fn shaken(&self, value: Value<'c>, size: Value<'c>, format: Format) -> Value<'c> {
        let reach = self.b.mul(size, self.number(format.amplitude()));
        self.b.call(self.shake, &[value, reach]).result()
    }

    fn round(&self, value: Value<'c>, ty: Type<'c>, largest: f64) -> Value<'c> {
        let b = self.b;
        let [least, largest] = [Format::of(ty).least_normal, largest].map(|it| self.number(it));
        let value = b.call(self.limit, &[value, least, largest]).result();
        // CPUs convert to the narrow types from `f32` alone.
        let single = b.resize(value, if ty.is_f64() { ty } else { b.f32_type() }, true);
        b.resize(single, ty, true)
    }
}

fn is_between<'c>(b: Builder<'c>, x: Value<'c>, low: Value<'c>, high: Value<'c>) -> Value<'c> {
    b.binary(arith::ANDI, b.is_less(low, x), b.is_less(x, high))
}

/// A global that holds one scalar.
#[derive(Clone, Copy)]
struct Variable<'c> {
    b: Builder<'c>,
    global: Op<'c>,
    ty: Type<'c>,
}

impl<'c> Variable<'c> {
    fn new(b: Builder<'c>, ty: Type<'c>) -> Self {
        let global = memref::global(
            b,
            b.string_attr(&b.fresh_symbol("noise")),
            ty.memref(&[]).to_attribute(),
        )
        .attribute(attr::SYM_VISIBILITY, b.string_attr("private"))
        .attribute(attr::INITIAL_VALUE, b.unit_attr());
        let global = b.at(b.end_of_module(), || global.build());
        Self { b, global, ty }
    }

    fn memref(self) -> Value<'c> {
        let name = self
            .b
            .symbol_attr(&self.global.symbol_name().unwrap_or_default());
        let get = memref::get_global(self.b, name);
        get.value(self.ty.memref(&[]))
    }

    fn get(self) -> Value<'c> {
        memref::load(self.b, self.memref(), &[]).value(self.ty)
    }

    fn set(self, value: Value<'c>) {
        memref::store(self.b, value, self.memref(), &[]).build();
    }
}
