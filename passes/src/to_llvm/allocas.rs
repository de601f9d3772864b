//! An `alloca` in a loop takes more stack on every iteration.

use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Point, arith, limits, llvm, memref, scf,
};
use std::collections::{HashMap, HashSet};

pub static HOIST_ALLOCAS: Pass = Pass {
    name: "matrix-hoist-allocas",
    summary: "Move stack buffers of constant size to their function's entry, and free the others in each iteration",
    options: &[],
    body: PassBody::Rewrite(hoist),
};

fn hoist<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let mut scoped = HashSet::new();
    for alloca in root
        .walk()
        .into_iter()
        .filter(|op| op.is(memref::ALLOCA) || op.is(llvm::ALLOCA))
    {
        limits::check_reserved(alloca, alloca.result().ty())?;
        let Some(entry) = alloca.enclosing_function().and_then(Op::body) else {
            continue;
        };
        let is_constant = |op: &Op| op.is(arith::CONSTANT) || op.is(llvm::MLIR_CONSTANT);
        let sizes = alloca
            .operands()
            .into_iter()
            .map(|size| size.definition().filter(is_constant));
        b.set_location(alloca.location());
        // Temporaries for vector transfers are the only allocas that a loop of branches may share.
        let in_branch_loop =
            alloca.parent() == Some(entry.parent()) && !alloca.result().ty().element().is_vector();
        if alloca.block() == Some(entry) || in_branch_loop {
            continue;
        }
        if let Some(sizes) = sizes.collect::<Option<Vec<_>>>() {
            b.move_to(Point::start_of(entry));
            for (index, size) in sizes.into_iter().enumerate() {
                alloca.set_operand(index, b.clone_op(size, &mut HashMap::new()).result());
            }
            b.adopt(alloca);
            continue;
        }
        let in_loop = |op: &Op| {
            op.parent()
                .is_some_and(|parent| parent.is(scf::FOR) || parent.is(scf::PARALLEL))
        };
        if let Some(body) = alloca.ancestors().find(in_loop).and_then(Op::block)
            && let Some(end) = body.terminator()
            && scoped.insert(body)
        {
            b.move_to(Point::start_of(body));
            let top = llvm::intr_stacksave(b).value(b.pointer_type());
            b.move_to(Point::Before(end));
            llvm::intr_stackrestore(b, top).build();
        }
    }
    Ok(())
}
