//! Saved programs, as a process without MLIR loads them.

use std::{fs, path::Path};

use matrix_compiler::{Compiler, Target};
use matrix_runtime::{Error, View, cpu::Program, files};

use super::{
    calls::{COUNTER, PRODUCT, with_pause},
    counting, native,
};

fn second_of_product(program: &Program, depth: usize) -> matrix_runtime::Result<i64> {
    let (a, b) = (counting(&[2, 3]), counting(&[depth, 2]));
    Ok(program
        .function("product")?
        .call(&mut [View::from(&a), View::from(&b)])?[1]
        .get_i64(0))
}

#[test]
fn a_saved_program_keeps_its_checks_and_outlives_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    files::write(&path, native(PRODUCT).saved().unwrap()).unwrap();
    let program = Program::open(&path).unwrap();
    files::write(
        &path,
        native(&PRODUCT.replace("constant 0 : i32", "constant 10 : i32"))
            .saved()
            .unwrap(),
    )
    .unwrap();
    let newer = Program::open(&path).unwrap();
    drop(folder);
    assert_eq!(
        [&program, &newer].map(|it| second_of_product(it, 3).unwrap()),
        [4, 14]
    );
    let error = second_of_product(&program, 4).unwrap_err().to_string();
    assert_eq!(
        error,
        "in.mlir:11:10: error: operands 0 and 1 of linalg.matmul must agree in size"
    );
}

#[test]
fn each_load_has_its_own_globals() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let artifact = Compiler::new(Target::Native)
        .host_function("pause")
        .compile(COUNTER)
        .unwrap();
    fs::write(&file, artifact.saved().unwrap()).unwrap();
    let [first, second] = [(); 2].map(|()| Program::open_with(&file, &with_pause()).unwrap());
    let counts = [&first, &first, &second]
        .map(|it| it.function("count_up").unwrap().call(&mut []).unwrap()[0].get_i64(0));
    assert_eq!(counts, [1, 2, 1]);
}

/// The file with a part of its description replaced by one of the same length, and a right checksum.
fn edited(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let at = file
        .windows(old.len())
        .rposition(|it| it == old.as_bytes())
        .unwrap();
    let (summed, magic) = (&file[..file.len() - 12], &file[file.len() - 8..]);
    let summed = [&summed[..at], new.as_bytes(), &summed[at + new.len()..]].concat();
    [&summed, &crc32fast::hash(&summed).to_le_bytes()[..], magic].concat()
}

#[test]
fn a_damaged_newer_or_unsuited_program_is_refused() {
    let (file, good) = (
        tempfile::NamedTempFile::new().unwrap(),
        native(PRODUCT).saved().unwrap(),
    );
    let refusal = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        Program::open(&file).unwrap_err()
    };
    for at in (0..good.len())
        .step_by(97)
        .chain(good.len() - 16..good.len())
    {
        let mut flipped = good.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(matches!(refusal(&flipped), Error::File { .. }));
        assert!(matches!(refusal(&good[..at]), Error::File { .. }));
    }
    let says = |bytes: &[u8], text| {
        assert!(
            refusal(bytes).to_string().contains(text),
            "{}",
            refusal(bytes)
        )
    };
    says(
        &edited(&good, "\"version\":1", "\"version\":7"),
        "has version 7",
    );
    says(
        &edited(&good, "\"features\":[\"", "\"features\":[\"Z"),
        "this CPU cannot run this: it lacks Z",
    );
    says(
        &Compiler::new(Target::PpcMma)
            .compile(PRODUCT)
            .unwrap()
            .saved()
            .unwrap(),
        "the code is for powerpc64le",
    );
    assert!(matches!(
        Program::open(Path::new("/nowhere")),
        Err(Error::Io { .. })
    ));
}
