//! What `matrix-run` says about a call.

use std::{
    io::{self, Write},
    time::Duration,
};

use matrix_compiler::{Agreement, Array, Artifact, ElementType, KernelTimes, Program, Signature};
use matrix_runtime::ParameterKind;
use matrix_runtime::tell;

/// Prints the scalars and vectors among the results, and says how to see the rest.
pub fn results(
    out: &mut impl Write,
    program: &Program,
    signature: &Signature,
    results: &[Array],
) -> io::Result<()> {
    let is_buffer = |kind| matches!(kind, ParameterKind::Memref | ParameterKind::Tensor);
    for (_, result) in signature
        .results
        .iter()
        .zip(results)
        .filter(|(result, _)| !is_buffer(result.kind))
    {
        writeln!(out, "{}", nested(result, result.shape(), 0))?;
    }
    if signature
        .arguments
        .iter()
        .chain(&signature.results)
        .any(|parameter| is_buffer(parameter.kind))
    {
        tell!(
            "@{} ran on {}; --output-dir saves its buffers, and --check verifies them",
            signature.name,
            program.machine()
        );
    }
    Ok(())
}

/// The part of an array that starts at `first`, as `vector.print` lays it out.
fn nested(array: &Array, shape: &[usize], first: usize) -> String {
    let Some((&rows, inner)) = shape.split_first() else {
        return match array.element() {
            ElementType::F64 => array.get_f64(first).to_string(),
            element if element.is_float() => (array.get_f64(first) as f32).to_string(),
            _ => array.get_i64(first).to_string(),
        };
    };
    let step: usize = inner.iter().product();
    let rows: Vec<String> = (0..rows)
        .map(|row| nested(array, inner, first + row * step))
        .collect();
    format!("( {} )", rows.join(", "))
}

pub fn instructions(out: &mut impl Write, artifact: &Artifact) -> io::Result<()> {
    for outcome in artifact.outcomes() {
        let place = outcome
            .position
            .as_ref()
            .map_or_else(|| format!("@{}", outcome.function), ToString::to_string);
        match &outcome.instruction {
            Ok(instruction) => writeln!(out, "{place}: {} uses {instruction}", artifact.target())?,
            Err(reason) => writeln!(
                out,
                "{place}: {} uses no matrix instruction: {reason}",
                artifact.target()
            )?,
        }
    }
    Ok(())
}

/// What to add to a sentence that gives a time.
pub fn caveat(program: &Program) -> &'static str {
    match program.is_emulated() {
        true => ". This is the emulator's time, not the hardware's",
        false => "",
    }
}

pub fn kernel_times(
    out: &mut impl Write,
    program: &Program,
    function: &str,
    times: &KernelTimes,
) -> io::Result<()> {
    let (machine, whole) = (program.machine(), times.whole.as_secs_f64());
    writeln!(
        out,
        "@{function} on {machine}: {:.3} µs a call, the mean of {}{}",
        1e6 * whole,
        times.calls,
        caveat(program)
    )?;
    writeln!(out, "          µs   Share   Runs  Kernel")?;
    let mut row = |time: Duration, runs: &str, name: &str| {
        let seconds = time.as_secs_f64();
        let share = 100.0 * seconds / whole.max(f64::MIN_POSITIVE);
        writeln!(
            out,
            "{:12.3}  {share:5.1}%  {runs:>5}  {name}",
            1e6 * seconds
        )
    };
    for kernel in &times.kernels {
        let name = match &kernel.position {
            Some(position) => format!("{position}: {}", kernel.name),
            None => kernel.name.clone(),
        };
        row(kernel.time, &kernel.runs.to_string(), &name)?;
    }
    let inside = times.kernels.iter().map(|it| it.time).sum();
    row(times.whole.saturating_sub(inside), "", "outside kernels")
}

pub fn agreement(
    out: &mut impl Write,
    program: &Program,
    function: &str,
    agreement: Agreement,
) -> io::Result<()> {
    let Agreement {
        values,
        largest_error,
        share_of_bound,
        undecided,
        matches_on_whole_numbers,
        ..
    } = agreement;
    let machine = program.machine();
    if values == 0 {
        return writeln!(
            out,
            "@{function} on {machine} left no value to compare with the reference"
        );
    }
    if undecided > 0 {
        writeln!(
            out,
            "@{function} on {machine}: cannot tell on these arguments. {undecided} of {values} values are far from \
             the reference, by up to {largest_error:.1e}, but rounding can move them as far"
        )?;
        if matches_on_whole_numbers {
            writeln!(
                out,
                "@{function} agrees with the reference on small whole numbers"
            )?;
        }
        return Ok(());
    }
    write!(out, "@{function} on {machine} matches the reference: ")?;
    if largest_error == 0.0 {
        return writeln!(out, "all {values} values are equal");
    }
    writeln!(
        out,
        "largest error {largest_error:.1e} in {values} values, {:.1}% of the bound",
        100.0 * share_of_bound
    )
}
