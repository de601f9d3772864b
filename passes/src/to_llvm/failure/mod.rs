//! Makes a failed assertion or allocation return from the call, where upstream would abort.
//!
//! Each function that can fail takes one more argument, the call's [`Record`]. It fails by leaving a
//! message there and returning, and so do its callers in turn. A wrapper with the old name and
//! signature makes the record, and frees what a failed call still held.

mod emit;
mod propagate;
mod record;
mod wrappers;

pub use wrappers::{STATUS_IN_FRAME, STATUS_PREFIX};

use crate::{
    checks::{check_allocation, check_division},
    cpu::{PARALLEL_FOR, is_kernel},
    option,
    origin::forget_origins,
};
use emit::Emitter;
use matrix_dialects::{
    Builder, Diagnostic, Failed, Op, Options, Pass, PassBody, Severity, attr, cf, llvm, memref,
};
use std::collections::{HashMap, HashSet};

/// Stands for an assertion while the rest is lowered.
const REQUIRE: &str = "__matrix_require";
const MESSAGE: &str = "matrix.message";

/// What upstream calls for `memref.alloc` and `memref.dealloc` under `use-generic-functions`.
const ALLOCATE: &str = "_mlir_memref_to_llvm_alloc";
const FREE: &str = "_mlir_memref_to_llvm_free";

pub static KEEP_ASSERTIONS: Pass = Pass {
    name: "matrix-keep-assertions",
    summary: "Check divisions and the sizes of allocations, and keep assertions from upstream's lowering",
    options: &[&option::CHECKS],
    body: PassBody::Rewrite(keep_assertions),
};

pub static RETURN_FAILURES: Pass = Pass {
    name: "matrix-return-failures",
    summary: "Make failed assertions and allocations return from the call",
    options: &[
        &option::SAFE_CALLS,
        &option::SERIALISE,
        &option::BUFFERS_ESCAPE,
    ],
    body: PassBody::Rewrite(return_failures),
};

fn keep_assertions<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    if options.flag(option::CHECKS) {
        let functions = module.functions().into_iter();
        // Lowering has added divisions and allocations to the source's own.
        for op in functions.filter(|&it| !is_kernel(it)).flat_map(Op::walk) {
            match op.name() {
                memref::ALLOC | memref::ALLOCA => check_allocation(b, op),
                _ => check_division(b, op),
            }
        }
    }
    forget_origins(module);
    let mut emit = Emitter::new(b, module);
    for assertion in module.find_all(cf::ASSERT) {
        b.move_before(assertion);
        let text = assertion.attribute(attr::MSG).and_then(|it| it.string());
        let message = located(assertion, &text.unwrap_or_default());
        emit.declare(REQUIRE, &[b.int_type(1)], None);
        let call = emit.call(REQUIRE, &assertion.operands(), None);
        call.set_attribute(MESSAGE, b.string_attr(&message));
        b.erase(assertion);
    }
    Ok(())
}

fn located(op: Op, text: &str) -> String {
    Diagnostic::new(Severity::Error, op.location().position(), text.into()).to_string()
}

fn symbol_in(op: Op, attribute: &str) -> Option<String> {
    op.attribute(attribute)?.string()
}

/// The function that a kernel's call of `matrix_parallel_for` runs on each part.
fn task_of(call: Op) -> Option<String> {
    symbol_in(call, "callee")
        .filter(|name| name == PARALLEL_FOR && call.parent().is_some_and(is_kernel))?;
    symbol_in(
        call.operand(0).defined_by(llvm::MLIR_ADDRESSOF)?,
        "global_name",
    )
}

/// Which functions can fail.
struct Analysis<'c> {
    fallible: HashMap<String, Op<'c>>,
    /// Those that get the record from the context of `matrix_parallel_for`.
    tasks: HashSet<String>,
    /// Those others that an indirect call may reach.
    pointed_at: Vec<String>,
}

impl<'c> Analysis<'c> {
    fn of(module: Op<'c>, is_wrapped_anyway: impl Fn(Op) -> bool) -> Self {
        const ANY: &str = "";
        let mut functions = module.functions();
        functions
            .retain(|it| it.body().is_some() && it.symbol_name().as_deref() != Some(PARALLEL_FOR));
        let (mut callers, mut tasks) = (HashMap::<String, Vec<Op>>::new(), HashSet::new());
        for &function in &functions {
            for call in function.find_all(llvm::CALL) {
                let callee = task_of(call).inspect(|task| _ = tasks.insert(task.clone()));
                let callee = callee.or(symbol_in(call, "callee")).unwrap_or(ANY.into());
                callers.entry(callee).or_default().push(function);
            }
        }
        let addresses = module.find_all(llvm::MLIR_ADDRESSOF).into_iter();
        let addressed: HashSet<_> = addresses
            .filter_map(|it| symbol_in(it, "global_name"))
            .collect();
        let callers_of = |name: &str| callers.get(name).cloned().unwrap_or_default();

        functions.retain(|&it| is_wrapped_anyway(it));
        let mut pending = [functions, callers_of(REQUIRE), callers_of(ALLOCATE)].concat();
        if callers.contains_key(ALLOCATE) {
            // A function that frees what its caller holds has to tell the record.
            pending.extend(callers_of(FREE));
        }
        let (mut fallible, mut pointed_at) = (HashMap::new(), Vec::new());
        while let Some(function) = pending.pop() {
            let name = function.symbol_name().unwrap_or_default();
            if fallible.insert(name.clone(), function).is_none() {
                pending.extend(callers_of(&name));
                if addressed.contains(&name) && !tasks.contains(&name) {
                    pending.extend(callers_of(ANY));
                    pointed_at.push(name);
                }
            }
        }
        Self {
            fallible,
            tasks,
            pointed_at,
        }
    }
}

fn return_failures<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let serialises = options.flag(option::SERIALISE);
    let analysis = Analysis::of(module, |it| serialises && wrappers::is_for_c(it));
    let (mut emit, functions) = (Emitter::new(b, module), module.functions());

    let mut bodies = HashMap::new();
    for &function in &functions {
        let name = function.symbol_name().unwrap_or_default();
        let is_fallible = analysis.fallible.contains_key(&name);
        let body = match is_fallible && !analysis.tasks.contains(&name) {
            true => wrappers::take_record(&mut emit, function, serialises),
            false => name.clone(),
        };
        if options.flag(option::SAFE_CALLS) {
            wrappers::add_status_entry(&mut emit, function, &name, is_fallible, serialises);
        }
        bodies.extend(is_fallible.then_some((name, body)));
    }
    let program = propagate::Program {
        analysis: &analysis,
        bodies: &bodies,
        functions: analysis.fallible.values().copied().collect(),
        holds_buffers: !options.flag(option::BUFFERS_ESCAPE),
    };
    for function in functions {
        program.rewrite(&mut emit, function);
    }
    for stand_in in [REQUIRE, ALLOCATE, FREE]
        .into_iter()
        .filter_map(|name| b.symbol(name))
    {
        b.erase(stand_in);
    }
    Ok(())
}
