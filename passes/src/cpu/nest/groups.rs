//! A sum in groups, as quantised activations have it: the engine sums one group's products, and
//! each sum is scaled and added to a tile of totals that stays in the first cache.

use crate::cpu::{
    Panel,
    groups::GroupSums,
    opaque::opaque_value,
    plan::Plan,
    pointer::{Matrix, Pointer},
    walk::{fold_rows, for_rows},
    writeback::Writeback,
};
use crate::{contraction::Groups, contraction::Side, element::mlir_type};
use matrix_dialects::Index;

/// LLVM keeps the totals in registers if it can see their address, and spills any more than these.
const HELD_TOTALS: i64 = 8;

/// `sides` has the side of each of the term's inputs.
pub fn multiply<'a, 'c>(
    plan: &Plan,
    (groups, sides): (&'a Groups<'c>, &[Side]),
    panels: &[Panel<'c>; 2],
    steps: Index<'c>,
    totals: Pointer<'c>,
    writeback: &Writeback<'a, 'c>,
) {
    let (b, lanes) = (totals.b, writeback.lanes());
    let each = plan.group_steps.expect("the plan has groups");
    let totals = Matrix {
        origin: totals.cast(mlir_type(b, groups.total_type)),
        strides: [plan.tile_width(b, Side::Rhs), b.index(1)],
    };
    // The scales and the totals fill whole vectors, so no edge needs a mask.
    let (rows, vectors) = match (plan.scalable, writeback.held()) {
        (true, _) => (writeback.extent[0], plan.tile[1] / plan.lanes),
        (false, [rows, columns]) => (b.index(rows), (columns + plan.lanes - 1) / plan.lanes),
    };
    let run = plan.microkernel.run(b, lanes, vectors, None);
    let zeros = vec![b.zero(lanes.of(totals.origin.element)); vectors as usize];
    for_rows(rows, 1, &[totals], |trip| {
        run.store(trip.matrices[0].origin, &zeros)
    });

    let compensation = |panel: &Panel<'c>| Matrix {
        origin: panel.compensation,
        strides: [b.index(plan.compensation_bytes()), b.index(1)],
    };
    let moving = |side: Side| {
        let (panel, rows) = (&panels[side], plan.stored_rows(side, b.index(each)));
        [
            &[panel.cells.every(rows), compensation(panel)],
            &panel.scales[..],
        ]
        .concat()
    };
    let matrices = [moving(Side::Lhs), moving(Side::Rhs)].concat();
    let is_held = rows
        .known()
        .is_some_and(|rows| rows * vectors <= HELD_TOTALS);
    fold_rows(
        steps / each,
        1,
        &matrices,
        vec![totals.origin.address],
        |trip, address| {
            let mut totals = totals;
            if !is_held {
                totals.origin.address = opaque_value(b, address[0]);
            }
            let (mut moved, mut panels) = (trip.matrices.iter(), panels.clone());
            for panel in &mut panels {
                let scales = panel.scales.iter_mut().map(|it| &mut it.origin);
                let origins = [&mut panel.cells.origin, &mut panel.compensation].into_iter();
                (origins.chain(scales).zip(moved.by_ref())).for_each(|(it, to)| *it = to.origin);
            }
            let mut scales = panels.each_ref().map(|it| it.scales.iter());
            let scale = |&side: &Side| Some((side, scales[side].next()?.origin));
            let sums = GroupSums {
                b,
                groups,
                scales: sides.iter().filter_map(scale).collect(),
                totals,
                lanes,
            };
            let writeback = writeback.of_group(sums, [rows, lanes.count(b) * vectors]);
            (plan.microkernel).multiply(b, plan, &panels, b.index(each), &writeback);
            vec![totals.origin.address]
        },
    );
    writeback.store_totals(totals, 1);
}
