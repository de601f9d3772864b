//! Frees the buffers that never leave their block, ahead of upstream's deallocation. That asks of
//! every pair of a block's buffers whether they alias, so it is left only those that are passed on.

use crate::memory::final_users;
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, func, linalg, memref, scf, vector,
};

pub static FREE_TEMPORARIES: Pass = Pass {
    name: "matrix-free-temporaries",
    summary: "Free the buffers that stay in their block, and hide them from upstream's deallocation",
    options: &[],
    body: PassBody::Rewrite(free_temporaries),
};

pub static UNMARK_TEMPORARIES: Pass = Pass {
    name: "matrix-unmark-temporaries",
    summary: "Remove the marks of matrix-free-temporaries",
    options: &[],
    body: PassBody::Rewrite(|_, module, _| {
        for op in module
            .walk()
            .into_iter()
            .filter(|it| it.has_attribute(FREED))
        {
            op.remove_attribute(FREED);
            op.remove_attribute(MANUAL);
        }
        Ok(())
    }),
};

/// Upstream's mark for what its deallocation leaves alone.
pub(super) const MANUAL: &str = "bufferization.manual_deallocation";

const FREED: &str = "matrix.freed";

fn free_temporaries<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    for alloc in module.find_all(memref::ALLOC) {
        let end = alloc.block().and_then(|it| it.terminator());
        if let Some(end) = end.filter(|_| !alloc.has_attribute(MANUAL) && stays_in_block(alloc)) {
            b.move_before(end);
            let free = memref::dealloc(b, alloc.result()).build();
            for op in [alloc, free] {
                op.set_attribute(MANUAL, b.unit_attr());
                op.set_attribute(FREED, b.unit_attr());
            }
        }
    }
    Ok(())
}

fn stays_in_block(alloc: Op) -> bool {
    let is_only_region = |owner: Op| owner.regions().iter().all(|blocks| blocks.len() <= 1);
    let only_accesses = |op: Op| match op.name() {
        memref::COPY | memref::LOAD | vector::TRANSFER_READ | vector::TRANSFER_WRITE => true,
        memref::STORE => !op.operand(0).ty().is_memref(),
        func::CALL => op.results().is_empty(),
        linalg::YIELD => false,
        _ => op.dialect() == "linalg",
    };
    matches!(
        alloc.parent().map(Op::name),
        Some(func::FUNC | scf::FOR | scf::IF)
    ) && alloc.parent().is_some_and(is_only_region)
        && final_users(alloc.result()).into_iter().all(only_accesses)
}
