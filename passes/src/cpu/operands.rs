//! A contraction as a kernel sees it: addresses and strides in place of memrefs.

use super::plan::BoundLayout;
use super::pointer::Operand;
use crate::{
    contraction::Side,
    contraction::{Contraction, Decoder, Dimension, Epilogue, Groups, Role, Start},
    memory::View,
};
use matrix_dialects::{Builder, Index, Value};
use std::ops::Range;

#[derive(Clone)]
pub enum Initial<'c> {
    Zero,
    Fill(Value<'c>),
    Read(Operand<'c>),
    /// What the sum's own memory holds.
    Sum,
}

/// An element for each group, and each row or column of one side.
#[derive(Clone)]
pub struct Scale<'c> {
    pub side: Side,
    pub operand: Operand<'c>,
    /// How often each element is repeated, if it was packed while compiling.
    pub packed: Option<i64>,
}

#[derive(Clone)]
pub struct Operands<'a, 'c> {
    pub dimensions: &'a [Dimension<'c>],
    pub factors: [Operand<'c>; 2],
    pub decoders: [Option<&'a Decoder<'c>>; 2],
    pub bounds: [Vec<BoundLayout>; 2],
    /// For a factor with bounds, the addresses of what lies within them.
    pub unpadded: [Option<Range<Index<'c>>>; 2],
    pub groups: Option<&'a Groups<'c>>,
    /// The inputs of a decoder, or of the groups' term.
    pub scales: Vec<Scale<'c>>,
    pub initial: Initial<'c>,
    pub sum: Operand<'c>,
    pub epilogue: &'a Epilogue<'c>,
    pub inputs: Vec<Operand<'c>>,
    pub outputs: Vec<Operand<'c>>,
}

/// The side and the view of each of [`Operands::scales`].
pub fn scales<'a, 'c>(
    contraction: &'a Contraction<'c>,
) -> impl Iterator<Item = (Side, &'a View<'c>)> {
    let factors = contraction.factors();
    let factors = Side::BOTH.into_iter().zip(factors);
    let of_decoders = factors.flat_map(|(side, factor)| {
        let inputs = factor.decoder.iter().flat_map(|it| &it.formula.inputs);
        inputs.map(move |view| (side, view))
    });
    let of_groups = contraction.groups.iter().flat_map(|it| &it.term.inputs);
    of_decoders.chain(of_groups.map(|view| {
        let mut columns = contraction.positions(Role::N).into_iter();
        (
            if columns.any(|i| !view.strides[i].is(0)) {
                Side::Rhs
            } else {
                Side::Lhs
            },
            view,
        )
    }))
}

impl<'a, 'c> Operands<'a, 'c> {
    pub fn of(
        b: Builder<'c>,
        contraction: &'a Contraction<'c>,
        bounds: [Vec<BoundLayout>; 2],
    ) -> Self {
        let sum = Operand::of(b, &contraction.sum);
        let operand = |view: &View<'c>| match *view == contraction.sum {
            true => sum.clone(),
            false => Operand::of(b, view),
        };
        let epilogue = &contraction.epilogue;
        Self {
            dimensions: &contraction.dimensions,
            factors: contraction.factors().map(|factor| operand(&factor.view)),
            decoders: contraction.factors().map(|it| it.decoder.as_ref()),
            bounds,
            unpadded: contraction.factors().map(|factor| {
                let memref = factor.bounds.first()?.subscript.buffer;
                let (start, end) = View::of(b, memref).byte_range(&b.sizes(memref));
                Some(start..end)
            }),
            groups: contraction.groups.as_ref(),
            scales: Vec::from_iter(scales(contraction).map(|(side, view)| Scale {
                side,
                operand: operand(view),
                packed: None,
            })),
            initial: match &contraction.start {
                Start::Fill(value) if value.is_zero() => Initial::Zero,
                Start::Fill(value) => Initial::Fill(*value),
                Start::Read(view) if *view == contraction.sum => Initial::Sum,
                Start::Read(view) => Initial::Read(operand(view)),
            },
            epilogue,
            inputs: epilogue.inputs.iter().map(operand).collect(),
            outputs: epilogue.outputs.iter().map(operand).collect(),
            sum,
        }
    }

    /// The same products, with no start and an epilogue that the caller has left empty.
    pub fn bare(&self, epilogue: &'a Epilogue<'c>) -> Self {
        Self {
            initial: Initial::Zero,
            epilogue,
            inputs: Vec::new(),
            outputs: Vec::new(),
            ..self.clone()
        }
    }

    /// The operands that have an element for each result.
    pub fn results(&self) -> Vec<&Operand<'c>> {
        let mut results = vec![&self.sum];
        if let Initial::Read(operand) = &self.initial {
            results.push(operand);
        }
        results.extend(self.inputs.iter().chain(&self.outputs));
        results
    }
}
