//! Compiles the C++ bridge.

use std::{env, path::PathBuf, process::Command};

const SOURCES: &[&str] = &["bridge/ir.cpp", "bridge/passes.cpp", "bridge/spirv.cpp"];

fn main() {
    println!("cargo:rerun-if-changed=bridge");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(0)
        .debug(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions")
        .flag("-isystem")
        .flag(llvm_config("--includedir"))
        .files(SOURCES)
        .compile("matrix_bridge");
}

/// Asks the same `llvm-config` as mlir-sys does.
fn llvm_config(question: &str) -> String {
    println!("cargo:rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let folder = env::var_os("MLIR_SYS_220_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin"));
    let output = Command::new(folder.unwrap_or_default().join("llvm-config"))
        .arg(question)
        .output()
        .expect("LLVM 22's llvm-config is on PATH or under MLIR_SYS_220_PREFIX");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
