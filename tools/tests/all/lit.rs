use std::{env, path::Path, process::Command};

#[test]
fn lit_tests_pass() {
    let tools = Path::new(env!("CARGO_BIN_EXE_matrix-opt"))
        .parent()
        .unwrap();
    let others = env::var_os("PATH").unwrap();
    let path =
        env::join_paths([tools.into()].into_iter().chain(env::split_paths(&others))).unwrap();
    let output = Command::new("lit")
        .args(["--succinct", "--verbose", "--no-progress-bar"])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../lit-tests"))
        .env("PATH", path)
        .output()
        .expect("LLVM 22's lit is on PATH");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{stdout}{stderr}");
}
