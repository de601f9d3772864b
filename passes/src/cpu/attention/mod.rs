//! Attention a block of queries at a time, so that its scores stay in the cache.
//!
//! ```text
//! for each batch and block of queries:
//!     scores = Q·Kᵀ, up to the last key that the block can see
//!     powers = exp(score − the row's maximum), and their totals
//!     result = powers·V / totals
//! ```
//!
//! The steps are linalg ops, which become the usual kernels. The loop is what threads share.

mod block;
mod visible;

use super::{KERNEL_STEM, call_outlined, threads};
use crate::{
    attention::{Attention, Description, outline_all},
    checks::require,
    memory::mixed_indices,
    option,
    plan_printer::PlanPrinter,
    sme::has_own_state,
};
use matrix_dialects::{
    Builder, Failed, Index, Op, Options, Pass, PassBody, Point, func, memref, scf,
};

pub static FIND_ATTENTION: Pass = Pass {
    name: "matrix-cpu-find-attention",
    summary: "Replace each attention on tensors whose scores may outgrow the cache with a call",
    options: &[],
    body: PassBody::Rewrite(|b, module, _| {
        // Nothing would free the result of an attention that isn't used.
        b.erase_dead_ops(module);
        outline_all(b, module, pays);
        Ok(())
    }),
};

pub static BLOCK_ATTENTION: Pass = Pass {
    name: "matrix-cpu-block-attention",
    summary: "Replace those calls with loops over blocks of queries",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(block_all),
};

/// On the loop over the blocks.
const BLOCKS: &str = "matrix.attention_blocks";

/// The queries in a block. Each block packs K and V again, and a larger one skips fewer masked keys.
const QUERIES: i64 = 64;

/// So many scores stay in any second-level cache.
const CACHED_SCORES: i64 = 1 << 15;

/// With fewer queries than this, the scores are smaller than K.
const FEWEST_QUERIES: i64 = 16;

/// The size of a block's scores can't overflow.
const MOST_KEYS: i64 = 1 << 48;

fn pays(attention: &Description) -> bool {
    let axes = &attention.axes;
    let mut scores = axes.batches().into_iter().chain([axes.query, axes.key]);
    let scores = scores.try_fold(1_i64, |all, axis| all.checked_mul(axes.sizes[axis]?));
    attention.has_strides()
        && !attention.is_packed
        && scores.is_none_or(|it| it > CACHED_SCORES)
        && axes.sizes[axes.query].is_none_or(|it| it >= FEWEST_QUERIES)
}

fn block_all<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    for call in module.find_all(func::CALL) {
        if let Some(attention) = Attention::of(b, call, false) {
            let plan = format!("attention: blocks of {QUERIES} queries");
            PlanPrinter::new(options).print(b, &plan);
            emit(b, &attention);
            attention.erase(b);
        }
    }
    Ok(())
}

fn emit<'c>(b: Builder<'c>, attention: &Attention<'c>) {
    let (axes, sizes) = (&attention.description.axes, &attention.sizes);
    let is_small = sizes[axes.key].at_most(MOST_KEYS);
    if is_small.known() != Some(true) {
        require(is_small, "this attention has too many keys");
    }
    let (queries, visible) = (sizes[axes.query], visible::Table::of(b, attention));
    let (blocks, batches) = (queries.div_ceil(QUERIES), axes.batches());
    let all = batches.iter().fold(blocks, |all, &axis| all * sizes[axis]);
    // `for_each` would leave no loop to mark if there is a single block.
    let bounds = [b.index(0), all, b.index(1)].map(Index::value);
    let each = (b.op(scf::FOR).operands(&bounds).regions(1))
        .attribute(BLOCKS, b.unit_attr())
        .build();
    let body = each.append_block(0);
    let number = b.index(body.add_argument(b.index_type()));
    b.at(Point::EndOf(body), || {
        let (mut point, mut rest) = (vec![b.index(0); sizes.len()], number / blocks);
        for &axis in batches.iter().rev() {
            (point[axis], rest) = (rest % sizes[axis], rest / sizes[axis]);
        }
        point[axes.query] = number % blocks * QUERIES;
        let mut extents = sizes.clone();
        extents[axes.query] = block::part_of(queries, point[axes.query], QUERIES);
        if let Some(visible) = &visible {
            extents[axes.key] = visible.keys(&point);
        }
        block::emit(b, attention, &point, &extents);
        scf::r#yield(b, &[]).build();
    });
    visible.into_iter().for_each(visible::Table::free);
}

/// Whether the insertion point is in a loop over blocks, whose kernels don't start threads themselves.
pub fn is_in_block(b: Builder) -> bool {
    let mut enclosing = b.point().block().parent().ancestors();
    enclosing.any(|op| op.has_attribute(BLOCKS))
}

/// Takes a size from the op that made the view, so that the view needn't stay.
fn resolve_size<'c>(b: Builder<'c>, dim: Op<'c>) -> Option<()> {
    let view = dim.operand(0).defined_by(memref::REINTERPRET_CAST)?;
    b.move_before(dim);
    let sizes = mixed_indices(
        b,
        view,
        "static_sizes",
        view.operand_groups().swap_remove(2),
    );
    b.replace(
        dim,
        &[sizes[dim.operand(1).constant()?.integer()? as usize].value()],
    );
    Some(())
}

/// Makes a kernel of each loop over blocks, once its steps are calls.
pub fn outline_loops<'c>(b: Builder<'c>, module: Op<'c>, has_threads: bool) {
    let mut loops = module.find_all(scf::FOR);
    loops.retain(|it| it.has_attribute(BLOCKS));
    for each in loops {
        each.remove_attribute(BLOCKS);
        let caller = each.enclosing_function().expect("a call was there");
        let next = each.next().expect("a terminator follows");
        each.find_all(memref::DIM)
            .into_iter()
            .for_each(|op| _ = resolve_size(b, op));
        b.erase_dead_ops(each);
        b.move_before(each);
        for op in each
            .walk()
            .into_iter()
            .filter(|it| it.dialect() == "memref")
        {
            let is_outside = op.operands().iter().all(|it| !it.is_defined_inside(each));
            if is_outside
                && op.is_any(&[
                    memref::DIM,
                    memref::EXTRACT_ALIGNED_POINTER_AS_INDEX,
                    memref::EXTRACT_STRIDED_METADATA,
                ])
            {
                b.adopt(op);
            }
        }
        let takes_buffers = each.captures().iter().any(|it| it.ty().is_shaped());
        if takes_buffers || has_own_state(caller) {
            continue;
        }
        b.move_before(next);
        let blocks = b.index(each.operand(1));
        let (kernel, _) = call_outlined(
            b,
            &format!("{KERNEL_STEM}_attention"),
            || match has_threads {
                true => threads::spread(b, blocks.max(1), |part| {
                    // Later blocks see more keys, so the parts take them in turn.
                    each.set_operand(0, part.number.value());
                    each.set_operand(2, part.count.value());
                    b.adopt(each);
                }),
                false => b.adopt(each),
            },
        );
        // Equal kernels are found only if each comes before those that it calls.
        for function in [kernel]
            .into_iter()
            .chain(kernel.following())
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            b.at(Point::after(caller), || b.adopt(function));
        }
    }
}
