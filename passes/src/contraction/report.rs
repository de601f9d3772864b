//! What became of each contraction, handed from the pass to whoever ran it on the module.

use matrix_dialects::{Attribute, Builder, Location, Op, Position};

const ATTRIBUTE: &str = "matrix.outcomes";

/// How one contraction was compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Where it is in the source.
    pub position: Option<Position>,
    /// The function that holds it.
    pub function: String,
    /// The instruction that multiplies, or why the engine has none for it.
    pub instruction: Result<String, String>,
    /// The number of products in each sum, where that is static.
    pub depth: Option<i64>,
}

pub(super) fn entry<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    instruction: Result<String, String>,
    depth: Option<i64>,
) -> Attribute<'c> {
    entry_at(b, op, op.location(), instruction, depth)
}

fn entry_at<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    location: Location<'c>,
    instruction: Result<String, String>,
    depth: Option<i64>,
) -> Attribute<'c> {
    let function = op.ancestors().find_map(Op::symbol_name).unwrap_or_default();
    let mut fields = vec![
        ("at", location.to_attribute()),
        ("function", b.string_attr(&function)),
        match instruction {
            Ok(instruction) => ("instruction", b.string_attr(&instruction)),
            Err(reason) => ("reason", b.string_attr(&reason)),
        },
    ];
    fields.extend(depth.map(|depth| ("depth", b.i64_attr(depth))));
    b.dictionary_attr(&fields)
}

pub(super) fn attach<'c>(b: Builder<'c>, module: Op<'c>, entries: &[Attribute<'c>]) {
    module.set_attribute(ATTRIBUTE, b.array_attr(entries));
}

/// Adds a contraction that has become part of another op, if the module has a report.
pub fn report_instruction<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    location: Location<'c>,
    instruction: String,
    depth: Option<i64>,
) {
    let module = b.module();
    if let Some(mut entries) = module.attribute(ATTRIBUTE).and_then(Attribute::elements) {
        entries.push(entry_at(b, op, location, Ok(instruction), depth));
        attach(b, module, &entries);
    }
}

/// Removes and returns what lowering with the `report` option left on a module.
pub fn take_outcomes(module: Op) -> Vec<Outcome> {
    let entries = module.attribute(ATTRIBUTE).and_then(Attribute::elements);
    module.remove_attribute(ATTRIBUTE);
    let outcome = |entry: Attribute| {
        let text = |name| entry.entry(name).and_then(Attribute::string);
        Outcome {
            position: entry.entry("at").and_then(|at| at.location()?.position()),
            function: text("function").unwrap_or_default(),
            instruction: text("instruction").ok_or_else(|| text("reason").unwrap_or_default()),
            depth: entry.entry("depth").and_then(Attribute::integer),
        }
    };
    entries.into_iter().flatten().map(outcome).collect()
}
