//! Runs every `ppc_mma` op under QEMU, and takes each through LLVM IR and back.

mod arguments;
mod conversions;
mod model;
mod program;

use matrix_dialects::ppc_mma::OPS;
use matrix_runtime::{ElementType, npy};
use program::Program;
use std::{fs, process::Command};

const LITTLE: &str = "powerpc64le-unknown-linux-gnu";
const BIG: &str = "powerpc64-unknown-linux-gnu";

/// Runs a tool on `source`, and returns what it prints.
fn filter(tool: &str, arguments: &[&str], source: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, source).unwrap();
    let mut command = Command::new(tool);
    let output = command
        .arg(file.path())
        .args(arguments)
        .env("MATRIX_VERIFY_MACHINE_CODE", "1")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn assert_runs_rightly(triple: &str, level: &str) {
    let (program, folder) = (Program::of_every_op(), tempfile::tempdir().unwrap());
    let (size, output) = (
        program.expected.len().to_string(),
        folder.path().to_str().unwrap(),
    );
    let arguments = [
        "--target",
        "ppc-mma",
        "--triple",
        triple,
        level,
        "--size",
        &size,
        "--output-dir",
        output,
    ];
    filter(
        env!("CARGO_BIN_EXE_matrix-run"),
        &arguments,
        &program.source,
    );
    let written = npy::read(folder.path().join("arg0.npy"), ElementType::F64).unwrap();
    let wrong = program
        .expected
        .iter()
        .enumerate()
        .filter_map(|(i, (expected, case))| {
            let got = written.get_f64(i);
            (got != *expected && !(got.is_nan() && expected.is_nan()))
                .then(|| format!("{case}: {got}, not {expected}"))
        });
    assert_eq!(wrong.take(20).collect::<Vec<_>>(), Vec::<String>::new());
}

#[test]
fn every_op_runs_little_endian() {
    assert_runs_rightly(LITTLE, "-O0");
    assert_runs_rightly(LITTLE, "-O3");
}

#[test]
fn every_op_runs_big_endian() {
    assert_runs_rightly(BIG, "-O0");
    assert_runs_rightly(BIG, "-O3");
}

/// The ops of a text in order, each with its masks.
fn ops_in(source: &str) -> Vec<String> {
    let op = |line: &str| {
        let words: Vec<&str> = line
            .split_whitespace()
            .skip_while(|word| !word.starts_with("ppc_mma."))
            .collect();
        let masks = words.iter().filter(|word| word.ends_with(')'));
        Some(masks.fold(words.first()?.to_string(), |op, mask| {
            format!("{op} {mask}")
        }))
    };
    source.lines().filter_map(op).collect()
}

#[test]
fn the_program_has_all_69_ops() {
    let used = ops_in(&Program::of_every_op().source);
    assert_eq!(OPS.len(), 69);
    for op in OPS {
        assert!(
            used.iter()
                .any(|it| it.split(' ').next() == Some(op.name.as_str())),
            "{} is never run",
            op.name
        );
    }
}

#[test]
fn every_op_survives_llvm_ir() {
    let translate =
        |flag, source: &str| filter(env!("CARGO_BIN_EXE_matrix-translate"), &[flag], source);
    // LLVM can't compile the wider product masks of this op, so they are exported as two instructions.
    let kept = |source: &str| {
        ops_in(source)
            .into_iter()
            .filter(|op| !op.contains("xvi8ger4spp"))
            .collect::<Vec<_>>()
    };
    for triple in [LITTLE, BIG] {
        let source = format!(
            "module attributes {{llvm.target_triple = \"{triple}\"}} {{\n{}}}",
            Program::of_every_op().source
        );
        let passes = [
            "--matrix-widen-to-bytes",
            "--convert-vector-to-llvm=ppc-mma",
            "--convert-scf-to-cf",
            "--convert-to-llvm",
            "--reconcile-unrealized-casts",
        ];
        let exported = translate(
            "--mlir-to-llvmir",
            &filter(env!("CARGO_BIN_EXE_matrix-opt"), &passes, &source),
        );
        for op in OPS {
            assert!(
                exported.contains(&format!("@{}(", op.intrinsic)),
                "{} is not exported",
                op.name
            );
        }
        let imported = translate("--import-llvm", &exported);
        assert!(!imported.contains("llvm.ppc."));
        pretty_assertions::assert_eq!(kept(&imported), kept(&source));
        let again = translate("--import-llvm", &translate("--mlir-to-llvmir", &imported));
        pretty_assertions::assert_eq!(ops_in(&again), ops_in(&imported));
    }
}
