//! Frees each buffer after its last use. Bufferization frees them all at the end of their block,
//! where a deep model would hold every activation at once, and LLVM a register for each.
//! Upstream's pass for this doesn't see the addresses that kernels take.

use crate::memory::VIEWS;
use matrix_dialects::{
    Builder, Op, OpName, Point, Value, arith, attr, func, linalg, llvm, memref, vector,
};
use std::collections::{HashMap, HashSet};

/// Ops that give an address in the memory that their operands lead to.
const ADDRESSING: &[OpName] = &[
    llvm::GETELEMENTPTR,
    llvm::INTTOPTR,
    memref::EXTRACT_ALIGNED_POINTER_AS_INDEX,
];

/// Ops that are done with a buffer when they end.
const FINISHING: &[OpName] = &[
    arith::CMPI,
    memref::COPY,
    memref::DIM,
    memref::LOAD,
    vector::TRANSFER_READ,
    vector::TRANSFER_WRITE,
];

/// `kernels` names the functions that keep no address that they are given.
pub fn release_early<'c>(b: Builder<'c>, module: Op<'c>, kernels: &HashSet<String>) {
    let positions: HashMap<Op, usize> = module.walk().into_iter().zip(0..).collect();
    for free in module.find_all(memref::DEALLOC) {
        let buffer = free.operand(0);
        let is_beside = |op: &Op| op.block() == free.block();
        if !(buffer.definition()).is_some_and(|op| op.is(memref::ALLOC) && is_beside(&op)) {
            continue;
        }
        let beside = |user: Op<'c>| user.ancestors().find(is_beside);
        let users = users(buffer, free, kernels);
        let users: Option<Vec<Op>> = users.and_then(|all| all.into_iter().map(beside).collect());
        let last = users.and_then(|all| all.into_iter().max_by_key(|op| positions[op]));
        if let Some(last) = last.filter(|last| positions[last] < positions[&free]) {
            b.at(Point::after(last), || b.adopt(free));
        }
    }
}

/// Every other op that takes the buffer or an address in it, unless one might pass that on unseen.
fn users<'c>(buffer: Value<'c>, free: Op<'c>, kernels: &HashSet<String>) -> Option<Vec<Op<'c>>> {
    let (mut pending, mut seen, mut users) = (vec![buffer], HashSet::new(), Vec::new());
    while let Some(value) = pending.pop() {
        for at in value.uses().into_iter().filter(|at| at.op != free) {
            let derived = match at.op.name() {
                name if FINISHING.contains(&name) => Vec::new(),
                memref::STORE if at.operand > 0 => Vec::new(),
                name if VIEWS.contains(&name) => vec![at.op.results()[0]],
                func::CALL if kernels.contains(&at.op.attribute(attr::CALLEE)?.string()?) => {
                    at.op.results()
                }
                name if ADDRESSING.contains(&name) || at.op.dialect() == "arith" => at.op.results(),
                linalg::YIELD => return None,
                _ if at.op.dialect() == "linalg" && value.ty().is_memref() => Vec::new(),
                _ => return None,
            };
            pending.extend(derived.into_iter().filter(|&it| seen.insert(it)));
            users.push(at.op);
        }
    }
    Some(users)
}
