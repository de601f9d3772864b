//! One tile's K loop.

use super::{ger::Ger, signs};
use crate::{
    contraction::Side,
    cpu::{Microkernel, Panel, plan::Plan, writeback::Writeback},
};
use matrix_dialects::{Builder, Index};

pub struct Mma;

impl Microkernel for Mma {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let ger = Ger { b, plan };
        let held = writeback.held();
        let counts = Side::BOTH.map(|side| (held[side] + ger.width(side) - 1) / ger.width(side));
        let mut rows = ger.sum_products(
            signs::starts(ger, &panels[0], counts),
            counts[1],
            steps,
            &panels.each_ref().map(|it| it.cells),
            |steps| Side::BOTH.map(|side| ger.load(side, steps[side as usize], counts[side])),
        );
        signs::correct(b, plan, panels, &mut rows);
        rows.truncate(held[0] as usize);
        writeback.store_registers(rows);
    }

    fn compute_compensation<'c>(
        &self,
        plan: &Plan,
        side: Side,
        panel: &Panel<'c>,
        steps: Index<'c>,
    ) {
        let b = steps.builder();
        signs::compute_compensation(Ger { b, plan }, side, panel, steps);
    }
}
