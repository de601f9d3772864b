//! One row times packed weights. SME2 adds to groups of ZA's vectors. SME has only outer
//! products, of which it keeps the first row.

use super::{
    GRANULE_BYTES,
    multi::convert_together,
    tile::Sme,
    za::{Direction, Za, all_lanes, full_lanes},
};
use crate::cpu::plan::instruction::Spelling::Intrinsic;
use crate::{
    cpu::{
        Microkernel, Panel,
        decode::{self, Consumer, LookUp, Place},
        lanes::{Lanes, Run, SingleVectors},
        opaque::opaque_index,
        pack::Packing,
        plan::instruction::{Choice, Instruction, numbers::*},
        plan::{Caches, Plan},
        walk::{Trip, for_rows},
        writeback::Writeback,
    },
    element::mlir_type,
};
use matrix_dialects::{Builder, Index, Op, Type, Value, attr, vector};
use matrix_runtime::ElementType as Sum;
use std::cell::Cell;

/// Where the signs differ, the name has that of the weights first.
#[rustfmt::skip]
pub static VECTOR_GROUPS: &[Instruction] = &[
    Instruction::new("sdot (ZA vectors)",  Intrinsic("llvm.aarch64.sme.sdot.lane.za32.vg1x4"),  [S8, S8],     Sum::I32),
    Instruction::new("udot (ZA vectors)",  Intrinsic("llvm.aarch64.sme.udot.lane.za32.vg1x4"),  [U8, U8],     Sum::I32),
    Instruction::new("usdot (ZA vectors)", Intrinsic("llvm.aarch64.sme.usdot.lane.za32.vg1x4"), [S8, U8],     Sum::I32),
    Instruction::new("sudot (ZA vectors)", Intrinsic("llvm.aarch64.sme.sudot.lane.za32.vg1x4"), [U8, S8],     Sum::I32),
    Instruction::new("sdot (ZA vectors, two-way)", Intrinsic("llvm.aarch64.sme.sdot.lane.za32.vg1x4"), [S16, S16], Sum::I32),
    Instruction::new("fdot (ZA vectors)",  Intrinsic("llvm.aarch64.sme.fdot.lane.za32.vg1x4"),  [F16, F16],   Sum::F32),
    Instruction::new("bfdot (ZA vectors)", Intrinsic("llvm.aarch64.sme.fdot.lane.za32.vg1x4"),  [BF16, BF16], Sum::F32),
    Instruction::new("fmla (ZA vectors)",  Intrinsic("llvm.aarch64.sme.fmla.lane.vg1x4"),       [F32, F32],   Sum::F32),
];

const LANES: i64 = GRANULE_BYTES / 4;

/// The vectors that one of SME2's instructions adds to, and the tiles of words in ZA.
const GROUP: i64 = 4;

/// With two groups, an instruction needn't wait for the one before it.
const SME2_VECTORS: i64 = 2 * GROUP;

/// The engine is the one for tiles, in all but its products.
pub struct Row(pub Sme);

pub fn plan(engine: &'static Row, choice: Choice, caches: Caches) -> Plan {
    let vectors = if engine.0.has_groups {
        SME2_VECTORS
    } else {
        GROUP
    };
    Plan {
        scalable: true,
        has_masks: true,
        unroll: 12,
        decodes: true,
        looks_up: engine.0.has_groups,
        block_bytes: i64::from(i32::MAX),
        ..Plan::blocked(engine, choice, [1, vectors * LANES], LANES, caches)
    }
}

struct Products<'a, 'c> {
    b: Builder<'c>,
    plan: &'a Plan,
    has_groups: bool,
    /// The left factor's last four words, in each 128 bits.
    words: Cell<Option<Value<'c>>>,
}

impl<'c> Products<'_, 'c> {
    fn za(&self) -> Za<'c> {
        let sum = mlir_type(self.b, self.plan.choice.instruction.accumulator);
        Za::new(self.b, sum, self.has_groups)
    }

    /// A vector with the left factor's word, and where that is in each 128 bits.
    fn word(&self, place: Place<'c>) -> (Value<'c>, i64) {
        let (b, word) = (self.b, self.b.int_type(32));
        let (from, ty) = (place.start.cast(word), full_lanes(word).of(word));
        if !self.has_groups || place.rows % LANES != 0 {
            return (b.broadcast(from.load(), ty), 0);
        }
        if place.number % LANES == 0 {
            let operands = [all_lanes(b, word), from.address];
            (self.words).set(Some(
                b.intrinsic("llvm.aarch64.sve.ld1rq", &operands, &[ty])[0],
            ));
        }
        (
            self.words.get().expect("they were loaded"),
            place.number % LANES,
        )
    }
}

impl<'c> Consumer<'c> for Products<'_, 'c> {
    fn start(&self) -> Vec<Value<'c>> {
        self.za().zero();
        Vec::new()
    }

    fn take(&self, left: Place<'c>, row: &[Value<'c>], nothing: Vec<Value<'c>>) -> Vec<Value<'c>> {
        let (b, instruction, (words, lane)) =
            (self.b, self.plan.choice.instruction, self.word(left));
        let x = b.cast(vector::BITCAST, words, row[0].ty());
        let number = |it| b.int(b.int_type(32), it);
        if self.has_groups {
            for (slice, group) in (0..).zip(row.chunks(GROUP as usize)) {
                b.intrinsic(
                    instruction.intrinsic(),
                    &[&[number(slice)], group, &[x, number(lane)]].concat(),
                    &[],
                );
            }
            return nothing;
        }
        let element = x.ty().element();
        let first = full_lanes(element).mask(b.index(0), b.index(self.plan.group()));
        for (tile, &y) in (0..).zip(row) {
            let operands = [first.expect("it is scalable"), all_lanes(b, element), x, y];
            (b.op(instruction.op())
                .operands(&operands)
                .attribute(attr::TILE_ID, b.i32_attr(tile)))
            .build();
        }
        nothing
    }

    fn sums(&self, _: Vec<Value<'c>>) -> Vec<Value<'c>> {
        let (b, za) = (self.b, self.za());
        if !self.has_groups {
            let (first, rows, matrices) = (b.index(0), 1, Vec::new());
            let trip = Trip {
                first,
                rows,
                matrices,
            };
            return za.read(Direction::Horizontal, 0..GROUP, &trip).remove(0);
        }
        let types = [za.vector(); GROUP as usize];
        let read = |slice| {
            b.intrinsic(
                "llvm.aarch64.sme.read.vg1x4",
                &[b.int(b.int_type(32), slice)],
                &types,
            )
        };
        (0..SME2_VECTORS / GROUP).flat_map(read).collect()
    }
}

impl Microkernel for Row {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let (has_groups, vectors) = (self.0.has_groups, plan.tile[1] / plan.lanes);
        let words = Cell::new(None);
        let products = Products {
            b,
            plan,
            has_groups,
            words,
        };
        let as_packed = || {
            let element = mlir_type(b, plan.choice.formats[1].packed.element);
            let (lanes, cells) = (full_lanes(element), panels.each_ref().map(|it| it.cells));
            let run = self.run(b, lanes, GROUP, None);
            // A load of a group takes its offset in a register.
            let offsets = |step| {
                let firsts = (0..vectors).step_by(GROUP as usize);
                Vec::from_iter(
                    firsts.map(|i| opaque_index(cells[1].strides[0] * step + lanes.count(b) * i)),
                )
            };
            let (offsets, nothing) = (
                Vec::from_iter((0..plan.unroll).map(offsets)),
                products.start(),
            );
            for_rows(steps, plan.unroll, &cells, |trip| {
                for (number, offsets) in (0..trip.rows).zip(&offsets) {
                    let (start, rows) = (trip.matrices[0].at(number, 0), trip.rows);
                    let load = |&offset| run.load(trip.matrices[1].origin.at(offset).cast(element));
                    let row = Vec::from_iter(offsets.iter().flat_map(load));
                    products.take(
                        Place {
                            start,
                            number,
                            rows,
                        },
                        &row,
                        Vec::new(),
                    );
                }
            });
            products.sums(nothing)
        };
        let sums = decode::sum_products(plan, panels, steps, [1, vectors], &products);
        let rows = [sums.unwrap_or_else(as_packed)];
        if let Some(group) = &writeback.group {
            group.add_registers(&rows);
            let groups = rows[0].chunks(GROUP as usize).filter(|_| has_groups);
            return groups.for_each(|it| convert_together(b, it));
        }
        let run = SingleVectors::new(b, writeback.lanes(), vectors, Some(writeback.extent[1]));
        let as_vectors = || writeback.store(&run, &rows, b.index(0));
        b.if_else(writeback.takes_vectors(), as_vectors, || {
            writeback.store_scalars(&rows[0])
        });
    }

    /// Only weights that are packed once come here.
    fn transpose(&self, packing: &Packing) {
        packing.gather(packing.b.index(0));
    }

    fn look_up<'c>(&self, b: Builder<'c>, element: Type<'c>, signed: bool) -> LookUp<'c> {
        self.0.look_up(b, element, signed)
    }

    fn run<'c>(
        &self,
        b: Builder<'c>,
        lanes: Lanes,
        vectors: i64,
        limit: Option<Index<'c>>,
    ) -> Box<dyn Run<'c> + 'c> {
        self.0.run(b, lanes, vectors, limit)
    }

    fn enter(&self, b: Builder, body: &dyn Fn()) {
        self.0.enter(b, body);
    }

    fn borrow_from_caller(&self, b: Builder) -> bool {
        self.0.borrow_from_caller(b)
    }

    fn mark_inner<'c>(&self, b: Builder<'c>, function: Op<'c>) {
        self.0.mark_inner(b, function);
    }
}
