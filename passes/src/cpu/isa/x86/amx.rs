//! AMX: four tiles of sums, from two tiles of each factor.

use crate::{
    checks::require,
    contraction::Side,
    cpu::{
        Microkernel, Panel,
        plan::instruction::{Choice, Instruction},
        plan::{Caches, Plan},
        pointer::Pointer,
        scratch::start_of,
        walk::for_rows,
        writeback::Writeback,
    },
};
use matrix_dialects::{Builder, Index, Value, attr, llvm, memref};

const TILE_ROWS: i64 = 16;
const ROW_BYTES: i64 = 64;

/// The first of the two tile registers for each factor. The sums have 0 to 3.
const FACTOR_TILES: [i64; 2] = [4, 6];

/// `arch_prctl(ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA)`.
const REQUEST: [i64; 3] = [158, 0x1023, 18];
pub const SYSTEM_CALL: &str = "syscall";

/// A byte that says whether Linux has granted that request.
const IS_PERMITTED: &str = "matrix_amx_is_permitted";

/// A tile of the left factor has a row for each of M, and one of the right a row for each word along K.
pub const fn tiles(instruction: Instruction, features: &'static [&'static str]) -> Instruction {
    let bits = instruction.lhs.element.bits() as i64;
    instruction
        .needing(features)
        .grouping([8 * ROW_BYTES / bits, 32 / bits])
        .planned_by(plan)
}

fn plan(choice: Choice, caches: Caches) -> Plan {
    Plan {
        has_masks: true,
        // Sums leave through memory, so deep blocks matter more than a panel that stays in L1.
        ..Plan::blocked(&Amx, choice, [2 * TILE_ROWS; 2], TILE_ROWS, caches)
            .with_panel_of(caches.l1)
    }
}

struct Amx;

fn tile(b: Builder<'_>, number: i64) -> Value<'_> {
    b.int(b.int_type(8), number)
}

fn transfer<'c>(instruction: &str, number: i64, at: Pointer<'c>, stride_bytes: Index<'c>) {
    at.b.intrinsic(
        instruction,
        &[tile(at.b, number), at.address, stride_bytes.to_int(64)],
        &[],
    );
}

impl Microkernel for Amx {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let counts = writeback.held().map(|it| (it + TILE_ROWS - 1) / TILE_ROWS);
        let grid = || (0..counts[0]).flat_map(|i| (0..counts[1]).map(move |j| (2 * i + j, [i, j])));
        grid().for_each(|(sums, _)| _ = b.intrinsic("llvm.x86.tilezero", &[tile(b, sums)], &[]));
        let strides = [b.index(ROW_BYTES), plan.panel_width(b, Side::Rhs) * 4];
        for_rows(steps, 1, &panels.each_ref().map(|it| it.cells), |trip| {
            for (sums, place) in grid() {
                // Each tile is loaded just before its first use.
                for side in Side::BOTH
                    .into_iter()
                    .filter(|&side| place[side.other()] == 0)
                {
                    let from = trip.matrices[side as usize].at(0, place[side] * TILE_ROWS);
                    transfer(
                        "llvm.x86.tileloadd64",
                        FACTOR_TILES[side] + place[side],
                        from,
                        strides[side],
                    );
                }
                let tiles = [sums, FACTOR_TILES[0] + place[0], FACTOR_TILES[1] + place[1]];
                b.intrinsic(
                    plan.choice.instruction.intrinsic(),
                    &tiles.map(|it| tile(b, it)),
                    &[],
                );
            }
        });
        let spilled = writeback.spilled();
        for (sums, [i, j]) in grid() {
            let to = spilled.at(i * TILE_ROWS, j * TILE_ROWS);
            transfer("llvm.x86.tilestored64", sums, to, spilled.strides[0] * 4);
        }
        writeback.store_from(spilled, 1);
    }

    fn prepare(&self, b: Builder) {
        let (flag, word) = (permission_flag(b), b.int_type(64));
        b.when(
            b.condition(b.is_equal(flag.load(), b.zero(flag.element))),
            || {
                let status = llvm::inline_asm(
                    b,
                    &REQUEST.map(|it| b.int(word, it)),
                    b.string_attr(SYSTEM_CALL),
                    b.string_attr("={ax},{ax},{di},{si},~{cx},~{r11},~{memory}"),
                )
                .attribute(attr::HAS_SIDE_EFFECTS, b.unit_attr())
                .value(word);
                require(
                    b.condition(b.is_equal(status, b.zero(word))),
                    "Linux does not let this process use AMX",
                );
                flag.store(b.int(flag.element, 1));
            },
        );
    }

    fn enter(&self, b: Builder, body: &dyn Fn()) {
        let mut bytes = [0; 64];
        bytes[0] = 1;
        for number in 0..8 {
            (bytes[16 + 2 * number], bytes[48 + number]) = (ROW_BYTES as u8, TILE_ROWS as u8);
        }
        let configuration = Pointer::on_stack(b, 64);
        configuration.store(b.constant(b.dense_attr(b.int_type(8).vector(&[64]), &bytes)));
        b.intrinsic("llvm.x86.ldtilecfg", &[configuration.address], &[]);
        body();
        b.intrinsic("llvm.x86.tilerelease", &[], &[]);
    }
}

fn permission_flag(b: Builder<'_>) -> Pointer<'_> {
    let (byte, ty) = (b.int_type(8), b.int_type(8).memref(&[Some(1)]));
    if b.symbol(IS_PERMITTED).is_none() {
        let attributes = [
            ("sym_name", b.string_attr(IS_PERMITTED)),
            ("sym_visibility", b.string_attr("private")),
            ("type", ty.to_attribute()),
            ("initial_value", b.dense_bytes_attr(byte, &[0])),
        ];
        b.at(b.end_of_module(), || {
            b.op(memref::GLOBAL).attributes(&attributes).build()
        });
    }
    start_of(
        b,
        memref::get_global(b, b.symbol_attr(IS_PERMITTED)).value(ty),
    )
}
