//! Which functions call which.

use matrix_dialects::{Op, attr, builtin, func, gpu, llvm};
use std::collections::{HashMap, HashSet};

/// A call, or the taking of a function's address.
#[derive(Clone, Copy)]
pub(super) struct Call<'c> {
    pub op: Op<'c>,
    pub caller: Op<'c>,
    pub callee: Op<'c>,
}

impl Call<'_> {
    pub fn is_direct(self) -> bool {
        self.op.has_attribute(attr::CALLEE)
    }
}

pub(super) struct CallGraph<'c> {
    pub functions: Vec<Op<'c>>,
    pub calls: Vec<Call<'c>>,
    /// Each op that takes a function's address, be it in a global's initialiser, with that function.
    pub addresses: Vec<(Op<'c>, Op<'c>)>,
    calls_to: HashMap<Op<'c>, Vec<Call<'c>>>,
}

pub(super) fn is_call(op: Op) -> bool {
    matches!(
        op.name(),
        func::CALL | func::CALL_INDIRECT | llvm::CALL | llvm::INVOKE
    )
}

pub(super) fn referenced_symbol(op: Op) -> Option<String> {
    let attribute = match op.name() {
        func::CONSTANT => "value",
        llvm::MLIR_ADDRESSOF => "global_name",
        _ if is_call(op) => "callee",
        _ => return None,
    };
    op.attribute(attribute)?.string()
}

impl<'c> CallGraph<'c> {
    pub fn of(root: Op<'c>) -> Self {
        let functions = root.functions();
        let named: HashMap<_, _> = functions
            .iter()
            .map(|&f| ((f.parent(), f.symbol_name()), f))
            .collect();
        let mut graph = Self {
            functions,
            calls: Vec::new(),
            addresses: Vec::new(),
            calls_to: HashMap::new(),
        };
        for op in root.walk() {
            let Some(name) = referenced_symbol(op) else {
                continue;
            };
            let module = op
                .ancestors()
                .find(|it| it.is(builtin::MODULE) || it.is(gpu::MODULE));
            let Some(&callee) = named.get(&(module, Some(name))) else {
                continue;
            };
            if !is_call(op) {
                graph.addresses.push((op, callee));
            }
            if let Some(caller) = op.enclosing_function() {
                let call = Call { op, caller, callee };
                graph.calls.push(call);
                graph.calls_to.entry(callee).or_default().push(call);
            }
        }
        graph
    }

    pub fn calls_to(&self, function: Op<'c>) -> &[Call<'c>] {
        self.calls_to.get(&function).map_or(&[], Vec::as_slice)
    }

    /// The calls that lead, directly or through other functions, to one that is `wanted`.
    pub fn calls_reaching(&self, wanted: impl Fn(Op<'c>) -> bool) -> Vec<Call<'c>> {
        let mut pending: Vec<Op> = self
            .functions
            .iter()
            .copied()
            .filter(|&f| wanted(f))
            .collect();
        let mut reaching: HashSet<Op> = pending.iter().copied().collect();
        while let Some(function) = pending.pop() {
            let callers = self.calls_to(function).iter().map(|call| call.caller);
            pending.extend(callers.filter(|&caller| reaching.insert(caller)));
        }
        self.calls
            .iter()
            .copied()
            .filter(|call| reaching.contains(&call.callee))
            .collect()
    }
}
