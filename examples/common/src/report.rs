//! What the examples tell their users.

use std::{collections::BTreeMap, process::ExitCode, time::Instant};

use matrix_compiler::Artifact;

use crate::Result;

pub fn exit_code(result: Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// Says what is being done, and then how long it took.
pub fn step<T>(doing: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    eprintln!("{doing} ...");
    let start = Instant::now();
    let result = work()?;
    eprintln!("  {:.2} s", start.elapsed().as_secs_f64());
    Ok(result)
}

/// A table of the instructions that a function's contractions got. Their locations' files name them.
pub fn instructions(artifact: &Artifact, function: &str) -> String {
    let mut counts = BTreeMap::new();
    let outcomes = artifact.outcomes().iter();
    for outcome in outcomes.filter(|outcome| outcome.function == function) {
        let name = outcome
            .position
            .as_ref()
            .map_or("other", |position| &position.file);
        let instruction = outcome
            .instruction
            .clone()
            .unwrap_or_else(|reason| format!("none: {reason}"));
        *counts.entry((name, instruction)).or_insert(0) += 1;
    }
    let mut table = format!("{:24} {:>5}  instruction\n", "contraction", "count");
    for ((name, instruction), count) in counts {
        table += &format!("{name:24} {count:5}  {instruction}\n");
    }
    table
}
