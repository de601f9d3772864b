//! Generates our dialects and the bindings of every op from ODS, and compiles the C++ bridge.

mod ods;

use heck::ToSnakeCase;
use ods::{Bindings, Records};
use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

/// Upstream's ODS files for the ops that passes name or build.
const UPSTREAM: &[&str] = &[
    "Dialect/Affine/IR/AffineOps",
    "Dialect/Arith/IR/ArithOps",
    "Dialect/ArmSME/IR/ArmSMEIntrinsicOps",
    "Dialect/ArmSME/IR/ArmSMEOps",
    "Dialect/Bufferization/IR/BufferizationOps",
    "Dialect/Complex/IR/ComplexOps",
    "Dialect/ControlFlow/IR/ControlFlowOps",
    "Dialect/Func/IR/FuncOps",
    "Dialect/GPU/IR/GPUOps",
    "Dialect/Index/IR/IndexOps",
    "Dialect/LLVMIR/LLVMIntrinsicOps",
    "Dialect/LLVMIR/LLVMOps",
    "Dialect/Linalg/IR/LinalgOps",
    "Dialect/Linalg/IR/LinalgRelayoutOps",
    "Dialect/Linalg/IR/LinalgStructuredOps",
    "Dialect/MLProgram/IR/MLProgramOps",
    "Dialect/Math/IR/MathOps",
    "Dialect/MemRef/IR/MemRefOps",
    "Dialect/SCF/IR/SCFOps",
    "Dialect/SPIRV/IR/SPIRVOps",
    "Dialect/Tensor/IR/TensorOps",
    "Dialect/UB/IR/UBOps",
    "Dialect/Vector/IR/VectorOps",
    "IR/BuiltinOps",
];

/// Names a folder in which builds with other settings, such as clippy's, share the C++ objects.
const SHARED_OBJECTS: &str = "MATRIX_BRIDGE_OBJECTS";

fn main() {
    println!("cargo:rerun-if-changed=bridge");
    println!("cargo:rerun-if-changed=isa");
    println!("cargo:rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    println!("cargo:rerun-if-env-changed={SHARED_OBJECTS}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let headers = llvm_tool("llvm-config", &["--includedir"]);
    let headers = headers.trim();
    let tablegen = |tool, action: &str, path: String| {
        let (siblings, _) = path.rsplit_once('/').expect("the file is in a folder");
        llvm_tool(tool, &["-I", headers, "-I", siblings, action, &path])
    };
    let write = |name: &str, text| fs::write(out.join(name), text).expect("OUT_DIR is writable");

    let records = |file| {
        let json = serde_json::from_str(&tablegen("llvm-tblgen", "--dump-json", file));
        Records(json.expect("TableGen writes JSON"))
    };

    let mut bindings = Bindings::default();
    UPSTREAM
        .iter()
        .for_each(|file| bindings.add(&records(format!("{headers}/mlir/{file}.td"))));
    let mut own = Vec::new();
    for path in matching("isa/*/*.td") {
        let (file, records) = (stem(&path), records(path.clone()));
        bindings.add(&records);
        bindings.add_table(&file.to_snake_case(), &records);
        // A file without types only adds ops to one of upstream's dialects.
        let parts = ["op", "dialect", "typedef"];
        for part in &parts[..if records.has_types() { 3 } else { 1 }] {
            for part in [format!("{part}-decls"), format!("{part}-defs")] {
                let code = tablegen("mlir-tblgen", &format!("-gen-{part}"), path.clone());
                write(&format!("{file}.{part}.inc"), code);
            }
        }
        own.push((file.to_snake_case(), records.dialect_of_ops().to_owned()));
    }
    let (modules, dialects): (Vec<_>, Vec<_>) = own.into_iter().unzip();
    write(
        "own_modules.rs",
        format!("from_ods!({});", modules.join(" ")),
    );
    write("own_dialects.rs", format!("{dialects:?}"));
    let folders = matching("isa/*").into_iter();
    write(
        "isas.inc",
        folders.map(|it| format!("ISA({})\n", stem(&it))).collect(),
    );
    for (module, source) in bindings.modules() {
        write(&format!("{module}.rs"), source);
    }
    // It is optimised as the profile says. That matters beyond the bridge, since the linker gives
    // MLIR itself our copies of its inline functions.
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .std("c++17")
        .debug(false)
        .define("NDEBUG", None)
        .flag("-fno-exceptions");
    build.flag("-isystem").flag(headers).include("bridge");
    let objects = compile_changed(build.clone(), &out);
    build.objects(objects).compile("matrix_bridge");
}

/// An object for each source. Each takes seconds, so one is kept for as long as its inputs stay the same.
fn compile_changed(mut build: cc::Build, generated: &Path) -> Vec<PathBuf> {
    let folder = env::var_os(SHARED_OBJECTS).map_or(generated.into(), PathBuf::from);
    let read = |path: &str| fs::read(path).expect("the crate's sources are readable");
    // The dialects are the slowest, so they start first.
    let sources = [matching("isa/*/*.cpp"), matching("bridge/*.cpp")].concat();
    let included = [matching("isa/*/*.td"), matching("bridge/*.h")].concat();
    let settings = (
        llvm_tool("llvm-config", &["--version"]),
        build.get_compiler().args().to_vec(),
        Vec::from_iter(included.iter().map(|it| read(it))),
        &sources,
    );
    let object = |source: &String| {
        let mut hasher = DefaultHasher::new();
        (&settings, read(source)).hash(&mut hasher);
        folder.join(format!("{:x}.o", hasher.finish()))
    };
    let changed: Vec<_> = sources
        .iter()
        .filter(|source| !object(source).exists())
        .collect();
    build.flag("-isystem").flag(generated).out_dir(&folder);
    let compiled = build.files(&changed).compile_intermediates();
    for (source, made) in changed.iter().zip(compiled) {
        fs::rename(made, object(source)).expect("the folder is writable");
    }
    sources.iter().map(object).collect()
}

/// The paths that a pattern matches, in alphabetical order.
fn matching(pattern: &str) -> Vec<String> {
    let paths = glob::glob(pattern).expect("the pattern is valid");
    let text = |path: glob::GlobResult| path.expect("the crate is readable").display().to_string();
    paths.map(text).collect()
}

fn stem(path: &str) -> String {
    let stem = Path::new(path).file_stem().expect("the path has a name");
    stem.display().to_string()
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
