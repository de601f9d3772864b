//! A factor that the body computes from quantised constant weights, so that a kernel can keep
//! them as they are stored.

use super::{
    Number,
    body::Product,
    epilogue::{Epilogue, Source, Stage},
};
use crate::{contraction::Side, element::element_type, memory::Access, structured::unextended};
use matrix_dialects::{Builder, Op, Type, Value, arith, attr, memref};

/// Makes a factor's element from the stored one.
#[derive(Clone, Debug)]
pub struct Decoder<'c> {
    pub stored: Number,
    /// What the stored number is first converted to.
    pub converted: Type<'c>,
    /// The rest. Its inputs are constants that stay the same throughout a group, such as scales.
    pub formula: Epilogue<'c>,
}

/// A decoder in the loops of its contraction.
#[derive(Clone)]
pub struct Decoding<'c> {
    pub stored: Access<'c>,
    pub scales: Vec<Access<'c>>,
    pub decoder: Decoder<'c>,
    /// The loop along K with which the scales vary.
    pub group: Option<usize>,
}

/// Whether an op is plain arithmetic, which works on any vector whatever its lanes hold.
pub fn is_decodable(op: Op) -> bool {
    let is_number = |it: &Value| !it.ty().is_shaped() && element_type(it.ty()).is_some();
    let divides = op.is_any(arith::DIVISIONS);
    op.dialect() == "arith"
        && (!divides || op.is(arith::DIVF))
        && op.operands().iter().chain(&op.results()).all(is_number)
}

/// Whether a float type holds every integer of so many bits.
fn is_exact(bits: u32, float: Type) -> bool {
    float
        .bits()
        .is_some_and(|width| (4..=width / 2).contains(&bits))
}

/// The value before its extensions, and before an exact conversion to a float.
pub fn unconverted(value: Value) -> Value {
    let value = unextended(value).0;
    let conversion = value
        .definition()
        .filter(|it| it.is_any(arith::INTEGER_TO_FLOAT));
    let integer = conversion.map(|it| unextended(it.operand(0)).0);
    let fits = |it: &Value| {
        it.ty()
            .bits()
            .is_some_and(|bits| is_exact(bits, value.ty()))
    };
    integer.filter(fits).unwrap_or(value)
}

/// Whether it shows a whole constant whose elements can be read while compiling.
fn is_known(b: Builder, access: &Access) -> bool {
    let ty = access.memref.ty();
    let global = (access.memref.defined_by(memref::GET_GLOBAL))
        .and_then(|it| b.symbol(&it.attribute(attr::NAME)?.string()?))
        .filter(|it| it.has_attribute(attr::CONSTANT));
    global.is_some_and(|it| (it.attribute(attr::INITIAL_VALUE)).is_some_and(|it| it.has_storage()))
        && ty == ty.element().memref(&ty.shape())
        && !ty.shape().contains(&Some(0))
        && ty.element().bits() > Some(1)
        && access.plain_loops().is_some()
}

impl Decoder<'_> {
    /// Whether it gives the stored integer itself, as a float.
    pub fn only_converts(&self) -> bool {
        self.formula.ops().is_empty() && is_exact(self.stored.element.bits(), self.converted)
    }

    /// Whether it only multiplies the converted number by something that the scales give.
    pub fn only_scales(&self) -> bool {
        let stage = &self.formula.stages[0];
        let product = stage.arguments[0].0.only_use().map(|it| it.op);
        product.is_some_and(|it| it.is(arith::MULF) && it.result() == stage.result)
    }
}

impl<'c> Decoding<'c> {
    pub fn of(b: Builder<'c>, product: &Product<'c>, side: Side) -> Option<Self> {
        let (nest, decoded) = (&product.nest, unextended(product.factors[side]).0);
        let (ops, mut arguments) = nest.slice(decoded);
        if !decoded.ty().is_float() || ops.is_empty() || !ops.iter().all(|&it| is_decodable(it)) {
            return None;
        }
        // Integers that are only converted can be read as they are, so they needn't be constants.
        let is_plain =
            |it| it == unconverted(decoded) && first_conversion(it, decoded).0 == decoded;
        let access = |&it: &Value<'c>| {
            nest.operand_of(it)?
                .access()
                .filter(|at| is_plain(it) || is_known(b, at))
        };
        let [own, others] = [side, side.other()].map(|side| nest.loops_of(product.factors[side]));
        let is_stored =
            |it: &Value<'c>| access(it).is_some_and(|at| own.iter().all(|&i| at.varies_with(i)));
        let argument = arguments.remove(arguments.iter().position(is_stored)?);
        let scales = arguments.iter().map(|it| access(it).cloned());
        let scales: Vec<_> = scales.collect::<Option<_>>()?;

        let sizes = nest.sizes(b);
        let mut depths = Vec::from_iter(0..nest.loops);
        depths.retain(|&i| !product.sum.varies_with(i) && !sizes[i].is(1));
        let (grouped, within): (Vec<_>, Vec<_>) =
            (depths.iter()).partition(|&&i| scales.iter().any(|it| it.varies_with(i)));
        let is_sized = |i: usize| {
            own.contains(&i) || sizes[i].is(1) || others.contains(&i) && !depths.contains(&i)
        };
        let element = element_type(argument.ty())?;
        let can_be_packed =
            grouped.len() <= 1 && !within.is_empty() && (0..nest.loops).all(is_sized);
        if element.bits() > 16 || !can_be_packed && !is_plain(argument) {
            return None;
        }

        let (entry, signed) = first_conversion(argument, decoded);
        let mut bound = vec![(entry, Source::Sum)];
        bound.extend((0..).zip(arguments).map(|(i, it)| (it, Source::Input(i))));
        let converting = nest.slice(entry).0;
        let stage = Stage {
            op: nest.op,
            computation: Vec::from_iter(ops.into_iter().filter(|it| !converting.contains(it))),
            arguments: bound,
            result: decoded,
        };
        Some(Self {
            stored: access(&argument)?.clone(),
            scales,
            decoder: Decoder {
                stored: Number { element, signed },
                converted: entry.ty(),
                formula: Epilogue::of_stages(vec![stage]),
            },
            group: grouped.first().copied(),
        })
    }
}

/// The last value up to `decoded` that is just the stored number, and whether that is signed.
fn first_conversion<'c>(stored: Value<'c>, decoded: Value<'c>) -> (Value<'c>, bool) {
    let (mut value, mut signed) = (stored, true);
    while let Some(op) = value
        .only_use()
        .map(|it| it.op)
        .filter(|_| value != decoded)
    {
        match op.name() {
            arith::EXTUI | arith::UITOFP if value == stored => signed = false,
            arith::EXTUI | arith::UITOFP if !signed => {}
            arith::EXTSI | arith::SITOFP => {}
            _ => break,
        }
        value = op.result();
    }
    (value, signed)
}
