//! What the source called an op, so that messages name the user's op and not what it has become.

use matrix_dialects::{Builder, Op, Pass, PassBody};
use std::collections::BTreeMap;

const ORIGINS: &str = "matrix.origins";

pub static RECORD_ORIGINS: Pass = Pass {
    name: "matrix-record-origins",
    summary: "Note what each op is called, for later messages",
    options: &[],
    body: PassBody::Rewrite(|b, module, _| {
        record_origins(b, module);
        Ok(())
    }),
};

/// Records, on the module, the name of the op at each position that has only one.
pub fn record_origins<'c>(b: Builder<'c>, module: Op<'c>) {
    let mut names = BTreeMap::new();
    for op in module.walk() {
        // The ops of an implicit body have their owner's location.
        let is_implicit = op.parent().is_some_and(|it| it.location() == op.location());
        if let Some(position) = op.location().position().filter(|_| !is_implicit) {
            let name = names.entry(position.to_string()).or_insert(Some(op.name()));
            *name = name.filter(|&name| name == op.name());
        }
    }
    let entries =
        (names.iter()).filter_map(|(at, name)| Some((&**at, b.string_attr((*name)?.as_str()))));
    module.set_attribute(ORIGINS, b.dictionary_attr(&entries.collect::<Vec<_>>()));
}

pub fn forget_origins(module: Op) {
    module.remove_attribute(ORIGINS);
}

/// The name of the source's op from which this one comes.
pub fn source_name(op: Op) -> String {
    let recorded = || {
        let origins = op.ancestors().find_map(|it| it.attribute(ORIGINS))?;
        origins
            .entry(&op.location().position()?.to_string())?
            .string()
    };
    recorded().unwrap_or_else(|| op.name().to_string())
}

/// The same with its position, for a message that is shown during a call.
pub fn source_op(op: Op) -> String {
    match op.location().position() {
        Some(position) => format!("{} at {position}", source_name(op)),
        None => source_name(op),
    }
}
