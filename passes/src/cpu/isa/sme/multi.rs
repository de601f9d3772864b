//! SME2's loads, stores and conversions of two or four vectors.

use super::za::full_lanes;
use crate::{
    cpu::{
        lanes::{Lanes, Run, SingleVectors},
        pointer::Pointer,
    },
    element::element_bytes,
};
use matrix_dialects::{Builder, Index, Point, Value, arith};

pub struct VectorGroups<'c> {
    lanes: Lanes,
    per_group: i64,
    /// Each group's first element, and its predicate as a counter.
    groups: Vec<(Index<'c>, Value<'c>)>,
    /// For elements that don't fill their lanes.
    singles: SingleVectors<'c>,
}

impl<'c> VectorGroups<'c> {
    /// `None` unless the vectors divide into groups.
    pub fn new(
        b: Builder<'c>,
        lanes: Lanes,
        vectors: i64,
        limit: Option<Index<'c>>,
    ) -> Option<Self> {
        let per_group = [4, 2].into_iter().find(|count| vectors % count == 0)?;
        let bits = [8, 16, 32, 64]
            .into_iter()
            .find(|&bits| full_lanes(b.int_type(bits)) == lanes)?;
        let counter = [b.dialect_type("!llvm.target<\"aarch64.svcount\">")];
        let group = |i| {
            let first = lanes.count(b) * (i * per_group);
            let predicate = match limit {
                None => b.intrinsic(&format!("llvm.aarch64.sve.ptrue.c{bits}"), &[], &counter),
                Some(limit) => {
                    let operands = [
                        first.to_int(64),
                        limit.to_int(64),
                        b.index(per_group).to_int(32),
                    ];
                    b.intrinsic(
                        &format!("llvm.aarch64.sve.whilelt.c{bits}"),
                        &operands,
                        &counter,
                    )
                }
            };
            (first, predicate[0])
        };
        Some(Self {
            lanes,
            per_group,
            groups: (0..vectors / per_group).map(group).collect(),
            singles: SingleVectors::new(b, lanes, vectors, limit),
        })
    }

    fn fills_lanes(&self, memory: Pointer<'c>) -> bool {
        let bits = memory.element.bits().map(i64::from);
        full_lanes(memory.element) == self.lanes && bits == Some(8 * element_bytes(memory.element))
    }
}

/// Makes one instruction of the conversions to `f32` of four vectors that were read together.
pub fn convert_together<'c>(b: Builder<'c>, vectors: &[Value<'c>]) {
    let conversion = |it: &Value<'c>| {
        let op = it.only_use()?.op;
        (op.is(arith::SITOFP) && op.result().ty().element().is_f32()).then_some(op)
    };
    let conversions: Option<Vec<_>> = vectors.iter().map(conversion).collect();
    let is_group = vectors.len() == 4 && vectors[0].ty().element().bits() == Some(32);
    if let Some(conversions) = conversions.filter(|_| is_group) {
        let types = [conversions[0].result().ty(); 4];
        let floats = b.at(Point::after_definition(vectors[3]), || {
            b.intrinsic("llvm.aarch64.sve.scvtf.x4", vectors, &types)
        });
        (conversions.into_iter().zip(floats)).for_each(|(op, it)| b.replace(op, &[it]));
    }
}

impl<'c> Run<'c> for VectorGroups<'c> {
    fn lanes(&self) -> Lanes {
        self.lanes
    }

    fn load(&self, from: Pointer<'c>) -> Vec<Value<'c>> {
        if !self.fills_lanes(from) {
            return self.singles.load(from);
        }
        let name = format!("llvm.aarch64.sve.ld1.pn.x{}", self.per_group);
        let types = vec![self.lanes.of(from.element); self.per_group as usize];
        let load = |&(first, predicate)| {
            (from.b).intrinsic(&name, &[predicate, from.at(first).address], &types)
        };
        self.groups.iter().flat_map(load).collect()
    }

    fn store(&self, to: Pointer<'c>, vectors: &[Value<'c>]) {
        if !self.fills_lanes(to) {
            return self.singles.store(to, vectors);
        }
        let name = format!("llvm.aarch64.sve.st1.pn.x{}", self.per_group);
        let groups = vectors.chunks(self.per_group as usize);
        for (&(first, predicate), group) in self.groups.iter().zip(groups) {
            let operands = [group, &[predicate, to.at(first).address]].concat();
            to.b.intrinsic(&name, &operands, &[]);
        }
    }
}
