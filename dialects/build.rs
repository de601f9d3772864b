//! Generates the dialects from ods/, and compiles them with the C++ bridge.

use serde_json::Value;
use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

/// The slowest comes first, since they compile in parallel.
const SOURCES: &[&str] = &[
    "bridge/dialects.cpp",
    "bridge/upstream.cpp",
    "bridge/ir.cpp",
    "bridge/llvm_ir.cpp",
    "bridge/passes.cpp",
    "bridge/spirv.cpp",
    "bridge/subtarget.cpp",
];

/// Each ODS file with the parts that `mlir-tblgen` makes from it.
const GENERATED: &[(&str, &[&str])] = &[
    ("PpcMma", &["dialect", "typedef", "op"]),
    ("ArmZa", &["op"]),
];

/// Names a folder in which builds with other settings, such as clippy's, share the C++ objects.
const SHARED_OBJECTS: &str = "MATRIX_BRIDGE_OBJECTS";

fn main() {
    println!("cargo:rerun-if-changed=bridge");
    println!("cargo:rerun-if-changed=ods");
    println!("cargo:rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    println!("cargo:rerun-if-env-changed={SHARED_OBJECTS}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let headers = llvm_tool("llvm-config", &["--includedir"]);
    let headers = headers.trim();
    let tablegen = |tool, action: &str, file| {
        llvm_tool(tool, &["-I", headers, action, &format!("ods/{file}.td")])
    };
    let write = |name: &str, text| fs::write(out.join(name), text).expect("OUT_DIR is writable");

    for &(file, parts) in GENERATED {
        let records = serde_json::from_str(&tablegen("llvm-tblgen", "--dump-json", file));
        write(
            &format!("{file}.rs"),
            op_table(&records.expect("TableGen writes JSON")),
        );
        for part in parts
            .iter()
            .flat_map(|part| [format!("{part}-decls"), format!("{part}-defs")])
        {
            write(
                &format!("{file}.{part}.inc"),
                tablegen("mlir-tblgen", &format!("-gen-{part}"), file),
            );
        }
    }
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .std("c++17")
        .opt_level(0)
        .debug(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions");
    build.flag("-isystem").flag(headers);
    let objects = compile_changed(build.clone(), &out);
    build.objects(objects).compile("matrix_bridge");
}

/// An object for each source. Each takes seconds, so one is kept for as long as its inputs stay the same.
fn compile_changed(mut build: cc::Build, generated: &Path) -> Vec<PathBuf> {
    let folder = env::var_os(SHARED_OBJECTS).map_or(generated.into(), PathBuf::from);
    let read = |path: &str| fs::read(path).expect("the crate's sources are readable");
    let definitions: Vec<_> = GENERATED
        .iter()
        .map(|(file, _)| read(&format!("ods/{file}.td")))
        .collect();
    let settings = (
        llvm_tool("llvm-config", &["--version"]),
        build.get_compiler().args().to_vec(),
        definitions,
        read("bridge/source.h"),
    );
    let object = |source: &&str| {
        let mut hasher = DefaultHasher::new();
        (&settings, read(source)).hash(&mut hasher);
        folder.join(format!("{:x}.o", hasher.finish()))
    };
    let changed: Vec<_> = SOURCES
        .iter()
        .filter(|source| !object(source).exists())
        .collect();
    build.flag("-isystem").flag(generated).out_dir(&folder);
    let compiled = build.files(&changed).compile_intermediates();
    for (source, made) in changed.iter().zip(compiled) {
        fs::rename(made, object(source)).expect("the folder is writable");
    }
    SOURCES.iter().map(object).collect()
}

/// Runs a tool of the same LLVM as mlir-sys uses, and returns what it prints.
fn llvm_tool(name: &str, arguments: &[&str]) -> String {
    let folder = env::var_os("MLIR_SYS_220_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin"));
    let output = Command::new(folder.unwrap_or_default().join(name))
        .args(arguments)
        .output()
        .unwrap_or_else(|error| {
            panic!("LLVM 22's {name} must be on PATH or under MLIR_SYS_220_PREFIX: {error}")
        });
    assert!(
        output.status.success(),
        "{name}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The ops among TableGen's records, as a Rust array of `OpInfo`.
fn op_table(records: &Value) -> String {
    let row = |name: &Value| {
        let op = &records[text(name)];
        let (operands, masks) = slots_and_masks(records, &op["arguments"]);
        let (results, _) = slots_and_masks(records, &op["results"]);
        format!(
            "OpInfo {{ name: \"{}.{}\", intrinsic: {}, summary: {}, \
             operands: &[{operands}], masks: &[{masks}], results: &[{results}] }},\n",
            text(&records[text(&op["opDialect"]["def"])]["name"]),
            text(&op["opName"]),
            op["intrinsic"],
            op["summary"],
        )
    };
    let rows: String = list(&records["!instanceof"]["Op"])
        .iter()
        .map(row)
        .collect();
    format!("[{rows}]")
}

/// The values and the attributes of an `ins` or `outs` list. A slot is named after its ODS constraint.
fn slots_and_masks(records: &Value, dag: &Value) -> (String, String) {
    let (mut slots, mut masks) = (String::new(), String::new());
    for argument in list(&dag["args"]) {
        let record = &records[text(&argument[0]["def"])];
        if let Some(width) = record.get("width") {
            masks += &format!("Mask {{ name: {}, width: {width} }},", argument[1]);
        } else {
            let constraint = record.get("constraint").unwrap_or(&argument[0]);
            slots += &format!("Slot::{},", text(&constraint["def"]));
        }
    }
    (slots, masks)
}

fn text(value: &Value) -> &str {
    value.as_str().expect("the field is a string")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("the field is a list")
}
