//! Tensors of a safetensors or GGUF file as a module's constants.

use std::path::Path;

use matrix_compiler::{Array, Compiler, ElementType, Error, Reference, Target, Weights};
use matrix_runtime::vulkan::Device;
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// Written by hand, since the library would align every tensor. `skew` lengthens the header.
fn write(path: &Path, tensors: &[(String, &str, Array)], skew: usize) -> Weights {
    let (mut entries, mut data) = (Vec::new(), Vec::<u8>::new());
    for (name, dtype, array) in tensors {
        let (shape, offsets) = (
            array.shape(),
            [data.len(), data.len() + array.bytes().len()],
        );
        entries.push(format!(
            r#""{name}": {{"dtype": "{dtype}", "shape": {shape:?}, "data_offsets": {offsets:?}}}"#
        ));
        data.extend(array.bytes());
    }
    let header = format!("{{{}}}", entries.join(", "));
    let header = format!("{header:0$}", header.len().next_multiple_of(8) + skew);
    let length = (header.len() as u64).to_le_bytes();
    std::fs::write(path, [&length, header.as_bytes(), &data].concat()).unwrap();
    Weights::open(path).unwrap()
}

fn compiler(target: Target, weights: &Weights) -> Compiler {
    let compiler = Compiler::new(target).weights(weights.clone());
    match target {
        Target::Vulkan => compiler.device(Device::open().unwrap().profile().clone()),
        _ => compiler,
    }
}

/// What a module declares, and what a function does, to get the weight `name` as a tensor.
fn spell(spelling: usize, name: &str, ty: &str) -> [String; 2] {
    let (tensor, memref) = (format!("tensor<{ty}>"), format!("memref<{ty}>"));
    match spelling {
        0 => [
            String::new(),
            format!("%{name} = arith.constant dense_resource<{name}> : {tensor}"),
        ],
        1 => [
            format!("ml_program.global private @{name}(#ml_program.extern<{tensor}>) : {tensor}"),
            format!("%{name} = ml_program.global_load_const @{name} : {tensor}"),
        ],
        _ => [
            format!(r#"memref.global "private" constant @{name} : {memref}"#),
            format!(
                "%{name}.m = memref.get_global @{name} : {memref}
                 %{name} = bufferization.to_tensor %{name}.m restrict : {memref} to {tensor}"
            ),
        ],
    }
}

#[test]
fn every_spelling_of_every_type_has_the_files_values() {
    use ElementType::*;
    let types = [
        (I1, "BOOL"),
        (I8, "U8"),
        (F64, "F64"),
        (I16, "I16"),
        (F32, "F32"),
        (BF16, "BF16"),
        (I32, "I32"),
        (F16, "F16"),
        (I64, "I64"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..3 {
        let mut rng = StdRng::seed_from_u64(seed as u64);
        let (mut tensors, mut parts) = (Vec::new(), [const { Vec::new() }; 4]);
        for (i, (element, dtype)) in types.into_iter().enumerate() {
            let shape: Vec<usize> = (0..rng.random_range(0..4))
                .map(|_| rng.random_range(1..6))
                .collect();
            let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
            let (name, ty) = (format!("layer.{i}"), format!("{sizes}{element}"));
            let [global, read] = spell((i + seed) % 3, &name, &ty);
            let pieces = [global, read, format!("%{name}"), format!("tensor<{ty}>")];
            parts
                .iter_mut()
                .zip(pieces)
                .for_each(|(part, piece)| part.push(piece));
            let range = if element == I1 { 0..2 } else { -99..99 };
            tensors.push((
                name,
                dtype,
                Array::from_i64(element, &shape, |_| rng.random_range(range.clone())),
            ));
        }
        let [globals, reads] = [0, 1].map(|i| parts[i].join("\n"));
        let [results, types] = [2, 3].map(|i| parts[i].join(", "));
        let source = format!(
            "{globals}\nfunc.func @f() -> ({types}) {{\n{reads}\nreturn {results} : {types}\n}}"
        );
        let weights = write(&folder.path().join(seed.to_string()), &tensors, seed);
        let wanted: Vec<_> = tensors.into_iter().map(|it| it.2).collect();
        for target in [Target::Native, Target::Vulkan] {
            let artifact = compiler(target, &weights).compile(&source);
            let program = artifact
                .and_then(|it| it.load())
                .unwrap_or_else(|error| panic!("{error}\n{source}"));
            assert_eq!(
                program.call("f", &mut Vec::<Array>::new()).unwrap(),
                wanted,
                "{target}: {source}"
            );
        }
    }
}

fn layer(weight: &str) -> String {
    let [global, read] = spell(1, "w", weight);
    format!(
        "{global}
         func.func @f(%x: tensor<3x20xf32>) -> tensor<3x9xf32> {{
           {read}
           %zeros = arith.constant dense<0.0> : tensor<3x9xf32>
           %y = linalg.matmul ins(%x, %w : tensor<3x20xf32>, tensor<{weight}>) outs(%zeros : tensor<3x9xf32>) -> tensor<3x9xf32>
           return %y : tensor<3x9xf32>
         }}"
    )
}

#[test]
fn a_bound_weight_is_a_factor_on_every_target() {
    let folder = tempfile::tempdir().unwrap();
    let w = Array::from_i64(ElementType::F32, &[20, 9], |i| i as i64 % 7 - 3);
    let x = [Array::from_i64(ElementType::F32, &[3, 20], |i| {
        i as i64 % 11
    })];
    let wanted = [Array::from_f64(ElementType::F32, &[3, 9], |i| {
        (0..20)
            .map(|k| x[0].get_f64(i / 9 * 20 + k) * w.get_f64(k * 9 + i % 9))
            .sum()
    })];
    let (source, weights) = (
        layer("20x9xf32"),
        write(&folder.path().join("w"), &[("w".into(), "F32", w)], 0),
    );
    let reference = Reference::with_weights(&source, "f.mlir", &weights).unwrap();
    for &target in Target::ALL {
        let artifact = compiler(target, &weights).compile(&source).unwrap();
        let results = artifact.load().unwrap().call("f", &x).unwrap();
        assert_eq!(results, wanted, "{target}");
        assert_eq!(
            reference
                .check(&artifact, "f", &x, &x, &results)
                .unwrap()
                .values,
            27
        );
    }
}

/// Every CPU target, and Power in the other byte order.
fn cpu_compilers(weights: &Weights) -> Vec<Compiler> {
    let cpus = Target::ALL.iter().filter(|&&it| it != Target::Vulkan);
    let big_endian = compiler(Target::PpcMma, weights).triple("powerpc64-unknown-linux-gnu");
    (cpus.map(|&it| compiler(it, weights)).chain([big_endian])).collect()
}

#[test]
fn large_weights_of_every_width_keep_their_values() {
    use ElementType::*;
    let mut rng = StdRng::seed_from_u64(0);
    let (mut tensors, mut source) = (Vec::new(), String::new());
    for (i, (element, dtype)) in [(I8, "I8"), (BF16, "BF16"), (F32, "F32"), (I64, "I64")]
        .into_iter()
        .enumerate()
    {
        // An odd length leaves padding before the next.
        let (name, ty) = (format!("w{i}"), format!("3x21847x{element}"));
        let [global, read] = spell(i % 3, &name, &ty);
        source += &format!(
            "{global}\nfunc.func @get_{name}() -> tensor<{ty}> {{ {read} return %{name} : tensor<{ty}> }}\n"
        );
        tensors.push((name, dtype, Array::random(element, &[3, 21847], &mut rng)));
    }
    let folder = tempfile::tempdir().unwrap();
    let compilers = cpu_compilers(&write(&folder.path().join("w"), &tensors, 0));
    for compiler in compilers {
        let (artifact, description) = (compiler.compile(&source).unwrap(), format!("{compiler:?}"));
        let program = artifact.load().unwrap();
        for (name, _, wanted) in &tensors {
            let found = program.call(&format!("get_{name}"), &mut Vec::<Array>::new());
            assert!(found.unwrap()[0] == *wanted, "{name}: {description}");
        }
    }
}

#[test]
fn an_object_shares_its_large_weights_with_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let w = Array::random(ElementType::F32, &[300, 100], &mut StdRng::seed_from_u64(0));
    let weights = write(
        &folder.path().join("w"),
        &[("w".into(), "F32", w.clone())],
        0,
    );
    let [_, read] = spell(0, "w", "300x100xf32");
    let source = format!(
        "func.func @f() -> tensor<300x100xf32> {{ {read} return %w : tensor<300x100xf32> }}"
    );
    let artifacts = [(); 2].map(|()| compiler(Target::X86, &weights).compile(&source).unwrap());
    let whole = artifacts[0].object().unwrap();
    let objects = artifacts.map(|it| it.object_parts().unwrap());
    drop(weights);
    let [first, second] = objects.each_ref().map(|parts| {
        let parts = Vec::from_iter(parts.iter().map(AsRef::as_ref));
        assert!(parts.concat() == whole);
        parts
            .into_iter()
            .find(|&it| it == w.bytes())
            .map(<[u8]>::as_ptr)
    });
    assert!(first.is_some() && first == second);
}

#[test]
fn a_weight_that_does_not_fit_is_a_located_error() {
    let folder = tempfile::tempdir().unwrap();
    let (path, w) = (
        folder.path().join("model.safetensors"),
        Array::zeros(ElementType::F32, &[2, 3]),
    );
    let weights = write(&path, &[("w".into(), "F32", w)], 0);
    let reading = |spelling, name, ty| {
        let [global, read] = spell(spelling, name, ty);
        format!("{global}\nfunc.func @f() {{ {read} return }}")
    };
    let fills = r#"memref.global "private" @w : memref<2x3xf32>
        func.func @f(%x: f32) { %w = memref.get_global @w : memref<2x3xf32>
        linalg.fill ins(%x : f32) outs(%w : memref<2x3xf32>) return }"#;
    for (source, line, message) in [
        (
            reading(0, "v", "2x3xf32"),
            2,
            "model.safetensors has no tensor 'v'",
        ),
        (
            reading(1, "w", "3x2xf32"),
            1,
            "'w' is tensor<3x2xf32> here, but F32 of shape [2, 3] in",
        ),
        (reading(1, "w", "?x3xf32"), 1, "'w' is tensor<?x3xf32> here"),
        (
            reading(2, "w", "2x3xi32"),
            1,
            "'w' is tensor<2x3xi32> here, but F32",
        ),
        (
            fills.into(),
            3,
            "weights are constant, but linalg.fill may change @w",
        ),
    ] {
        let error = compiler(Target::Native, &weights)
            .compile_named(source, "f.mlir")
            .unwrap_err();
        let text = error.to_string();
        assert!(
            text.starts_with(&format!("f.mlir:{line}:")) && text.contains(message),
            "{text}"
        );
    }
    let (whole, cut) = (std::fs::read(&path).unwrap(), folder.path().join("cut"));
    for length in 0..whole.len() {
        std::fs::write(&cut, &whole[..length]).unwrap();
        let error = Weights::open(&cut).unwrap_err();
        assert!(
            matches!(&error, Error::Runtime(it) if it.to_string().contains("not a safetensors file")),
            "{error}"
        );
    }
}

/// A tensor's name, the number of its type in GGUF, its shape from the outermost size, and its bytes.
type GgufTensor = (&'static str, u32, Vec<usize>, Vec<u8>);

const Q4_0: u32 = 2;
const Q8_0: u32 = 8;
const Q5_0: u32 = 6;

/// Written by hand, so that the reader is checked against the format and not against its own writer.
fn gguf(tensors: &[GgufTensor], alignment: usize) -> Vec<u8> {
    let long = |number: usize| (number as u64).to_le_bytes().to_vec();
    let word = |number: u32| number.to_le_bytes().to_vec();
    let text = |text: &str| [long(text.len()), text.into()].concat();
    let mut header = vec![b"GGUF".to_vec(), word(3), long(tensors.len()), long(1)];
    header.extend([text("general.alignment"), word(4), word(alignment as u32)]);
    let mut data = Vec::new();
    for (name, ty, shape, bytes) in tensors {
        data.resize(data.len().next_multiple_of(alignment), 0);
        header.extend([text(name), word(shape.len() as u32)]);
        header.extend(shape.iter().rev().map(|&size| long(size)));
        header.extend([word(*ty), long(data.len())]);
        data.extend(bytes);
    }
    let mut file = header.concat();
    file.resize(file.len().next_multiple_of(alignment), 0);
    [file, data].concat()
}

/// Compiles a function that returns one weight, and calls it.
fn bound(weights: &Weights, spelling: usize, name: &str, ty: &str) -> Result<Array, Error> {
    let [global, read] = spell(spelling, name, ty);
    let source = format!(
        "{global}\nfunc.func @f() -> tensor<{ty}> {{ {read} return %{name} : tensor<{ty}> }}"
    );
    let artifact = compiler(Target::Native, weights).compile_named(source, "f.mlir")?;
    let mut results = artifact.load()?.call("f", &mut Vec::<Array>::new())?;
    Ok(results.remove(0))
}

#[test]
fn gguf_tensors_bind_whole_or_as_quants_and_scales() {
    use ElementType::*;
    let mut rng = StdRng::seed_from_u64(0);
    let mut draw =
        |element, shape: &[usize]| Array::from_i64(element, shape, |_| rng.random_range(-128..128));
    let (mut tensors, mut wanted) = (Vec::new(), Vec::new());
    for (ty, element) in [
        (24, I8),
        (0, F32),
        (1, F16),
        (25, I16),
        (26, I32),
        (27, I64),
        (28, F64),
        (30, BF16),
    ] {
        let array = draw(element, &[3, 5]);
        tensors.push((element.name(), ty, vec![3, 5], array.bytes().to_vec()));
        wanted.push((element.name().to_owned(), array));
    }
    for (name, ty, rows, quant_bytes) in [
        ("four", Q4_0, &[5][..], 16),
        ("eight", Q8_0, &[5], 32),
        ("row", Q4_0, &[], 16),
        ("experts", Q8_0, &[2, 4], 32),
    ] {
        let scales = draw(F16, &[rows, &[3]].concat());
        let quants = draw(I8, &[rows, &[3, quant_bytes]].concat());
        let blocks = (scales.bytes().chunks(2)).zip(quants.bytes().chunks(quant_bytes));
        let bytes = blocks.flat_map(|(scale, quants)| [scale, quants].concat());
        tensors.push((name, ty, [rows, &[96]].concat(), bytes.collect()));
        wanted.push((format!("{name}.quants"), quants));
        wanted.push((format!("{name}.scales"), scales));
    }
    let folder = tempfile::tempdir().unwrap();
    let files = [8, 32, 64].map(|alignment| {
        // The name is no help in telling the format.
        let path = folder.path().join(format!("{alignment}.safetensors"));
        std::fs::write(&path, gguf(&tensors, alignment)).unwrap();
        Weights::open(path).unwrap()
    });
    for (i, (name, array)) in wanted.into_iter().enumerate() {
        let sizes: String = array.shape().iter().map(|it| format!("{it}x")).collect();
        let ty = format!("{sizes}{}", array.element());
        let found = bound(&files[i % 3], i / 2 % 3, &name, &ty);
        assert_eq!(found.unwrap(), array, "{name}");
    }
}

#[test]
fn a_gguf_tensor_that_does_not_fit_is_a_located_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    let tensors = [
        ("plain", 0, vec![2, 3], vec![0; 24]),
        ("four", Q4_0, vec![2, 32], vec![0; 36]),
        ("five", Q5_0, vec![2, 32], vec![0; 44]),
    ];
    std::fs::write(&path, gguf(&tensors, 32)).unwrap();
    let weights = Weights::open(&path).unwrap();
    let unsupported = "model.gguf: it is Q5_0, and the quantised types that bind are Q4_0 and Q8_0";
    for (name, ty, message) in [
        ("other", "2x3xf32", "model.gguf has no tensor 'other'"),
        ("plain.quants", "2x3xi8", "has no tensor 'plain.quants'"),
        ("plain", "3x2xf32", "but F32 of shape [2, 3] in"),
        ("four", "2x32xf32", "name 'four.quants' and 'four.scales'"),
        ("four.quants", "2x1x32xi8", "but U8 of shape [2, 1, 16] in"),
        ("four.scales", "2x1xf32", "but F16 of shape [2, 1] in"),
        ("five", "2x32xf32", unsupported),
        ("five.quants", "2x1x20xi8", unsupported),
    ] {
        let text = bound(&weights, 0, name, ty).unwrap_err().to_string();
        assert!(
            text.starts_with("f.mlir:2:") && text.contains(message),
            "{text}"
        );
    }
}

#[test]
fn a_damaged_gguf_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    let refusal = |bytes: &[u8]| {
        std::fs::write(&path, bytes).unwrap();
        Weights::open(&path).err().map(|error| error.to_string())
    };
    let assert_refused = |bytes: &[u8], message: &str| {
        let text = refusal(bytes).expect(message);
        assert!(
            text.contains("model.gguf") && text.contains(message),
            "{text}"
        );
    };
    let whole = gguf(&[("w", Q8_0, vec![2, 32], vec![1; 68])], 32);
    assert_eq!(refusal(&whole), None);
    for length in 4..whole.len() {
        assert_refused(&whole[..length], "the GGUF file is truncated");
    }
    assert_refused(&[b"GGUF\0\0\0\x03", &whole[8..]].concat(), "little-endian");
    let invalid = "not a valid GGUF file";
    assert_refused(&gguf(&[("w", Q8_0, vec![4, 16], vec![1; 68])], 32), invalid);
    assert_refused(&gguf(&[("w", 999, vec![2], vec![1; 8])], 32), invalid);
    // Whatever a changed byte means, it is an error or a tensor inside the file.
    for at in 4..whole.len() - 68 {
        let mut changed = whole.clone();
        changed[at] = 0xFF;
        if refusal(&changed).is_none() {
            let found = bound(&Weights::open(&path).unwrap(), 0, "w.scales", "2x1xf16");
            assert!(matches!(
                found,
                Ok(_) | Err(Error::Invalid(_) | Error::Unsupported(_))
            ));
        }
    }
}
