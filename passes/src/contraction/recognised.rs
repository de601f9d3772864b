//! A product whose factors a kernel can read.

use super::{Number, Reason, Role, Side, body::Product, decoder::Decoding, padding::Padding};
use crate::{
    element::element_type,
    memory::{Access, Aliasing, LoopNest},
    structured::unextended,
};
use matrix_dialects::Builder;
use matrix_runtime::ElementType;

/// A product whose factors are elements of two operands, at most extended or decoded.
#[derive(Clone)]
pub struct Recognised<'c> {
    pub nest: LoopNest<'c>,
    pub factors: [(Access<'c>, Number); 2],
    /// The side that has a decoder, if one has.
    pub decoding: Option<(Side, Decoding<'c>)>,
    /// If a factor is read from before it was padded.
    pub padding: Option<Padding<'c>>,
    pub sum: Access<'c>,
    pub sum_type: ElementType,
}

impl<'c> Product<'c> {
    /// The side whose factor is decoded from constants, if the other is plain.
    pub fn decoding(&self, b: Builder<'c>) -> Option<(Side, Decoding<'c>)> {
        Side::BOTH.into_iter().find_map(|side| {
            self.operand(self.factors[side.other()])
                .filter(|_| self.is_bare())?;
            Some((side, Decoding::of(b, self, side)?))
        })
    }

    pub fn recognise(
        self,
        decoding: Option<(Side, Decoding<'c>)>,
    ) -> Result<Recognised<'c>, Reason> {
        let narrow = self.factors.map(unextended);
        let sum = self.sum.memref.ty().element();
        let unsupported = || Reason::Types {
            lhs: narrow[0].0.ty().to_string(),
            rhs: narrow[1].0.ty().to_string(),
            sum: sum.to_string(),
        };
        let arithmetic = |ty| element_type(ty).filter(|&element| element != ElementType::Index);
        let factor = |i: Side| {
            let access = match &decoding {
                Some((side, it)) if *side == i => Some(&it.stored),
                _ => self.operand(self.factors[i]).filter(|_| self.is_bare()),
            };
            let number = Number {
                element: arithmetic(narrow[i].0.ty()).ok_or_else(unsupported)?,
                signed: narrow[i].1,
            };
            Ok((access.ok_or(Reason::Terms)?.clone(), number))
        };
        let loops_per_subscript = self.sum.subscripts.iter().map(|at| at.inputs().count());
        let layout = self.sum.memref.ty().layout();
        let repeats = layout.is_some_and(|it| it.strides.contains(&Some(0)));
        let is_empty = self.sum.memref.ty().shape().contains(&Some(0));
        // Under `m + n` or a stride of 0, several results would share one element.
        if loops_per_subscript.max() > Some(1) || repeats && !is_empty {
            return Err(Reason::Layout);
        }
        Ok(Recognised {
            factors: [factor(Side::Lhs)?, factor(Side::Rhs)?],
            sum_type: (arithmetic(sum).filter(|sum| sum.bits() >= 8)).ok_or_else(unsupported)?,
            decoding,
            padding: None,
            nest: self.nest,
            sum: self.sum,
        })
    }
}

impl<'c> Recognised<'c> {
    pub fn find_padding(&self, aliasing: Aliasing) -> Option<Padding<'c>> {
        let of_side = |side| {
            Padding::of(
                self.nest.op,
                (side, &self.factors[side].0),
                &self.sum,
                aliasing,
            )
        };
        Side::BOTH
            .into_iter()
            .filter(|_| self.decoding.is_none())
            .find_map(of_side)
    }

    pub fn without(mut self, padding: Padding<'c>) -> Self {
        self.factors[padding.side].0 = padding.source.clone();
        Self {
            padding: Some(padding),
            ..self
        }
    }

    /// The role of each loop.
    pub fn roles(&self) -> Vec<Role> {
        let varying = |i| self.factors.each_ref().map(|(at, _)| at.varies_with(i));
        let has_m =
            (0..self.nest.loops).any(|i| self.sum.varies_with(i) && varying(i) == [true, false]);
        let role = |i| match varying(i) {
            _ if !self.sum.varies_with(i) => Role::K,
            [true, true] => Role::Batch,
            [true, false] => Role::M,
            [false, true] => Role::N,
            // Both factors are broadcast along it, so it can belong to either.
            [false, false] if has_m => Role::N,
            [false, false] => Role::M,
        };
        (0..self.nest.loops).map(role).collect()
    }
}
