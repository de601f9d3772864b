//! What upstream's tiling and vectorisation make of a matmul reaches the engine, and is still right.

use std::{fs, process::Command};

use matrix_compiler::{Array, ElementType, ElementType::*, Target};
use matrix_runtime::vulkan::Device;

use super::Machine;

/// M, N and K. No tile divides them.
const SIZES: [usize; 3] = [13, 11, 9];

/// What a schedule may do once it has vectorised: masks become operands, and sums stay in vectors.
const CLEAN_UP: &str = "
    transform.apply_patterns to %function {
      transform.apply_patterns.vector.lower_masked_transfers
      transform.apply_patterns.vector.transfer_permutation_patterns
      transform.apply_patterns.vector.reduction_to_contract
      transform.apply_patterns.canonicalization
    } {apply_cse} : !op
    %loops = transform.structured.match interface{LoopLikeInterface} in %function : (!op) -> !op
    transform.apply_licm to %loops : !op
    transform.loop.hoist_loop_invariant_subsets %loops : !op";

/// A matmul of tensors after a schedule. `rest` is what follows the vector sizes.
fn vectorised(elements: [ElementType; 2], dynamic: bool, tile: &str, rest: &str) -> String {
    let [m, n, k] = SIZES.map(|size| {
        if dynamic {
            "?".into()
        } else {
            size.to_string()
        }
    });
    let [factor, sum] = elements;
    let source = format!(
        r#"!op = !transform.any_op
        !a = tensor<{m}x{k}x{factor}>
        !b = tensor<{k}x{n}x{factor}>
        !c = tensor<{m}x{n}x{sum}>
        func.func @matmul(%a: !a, %b: !b, %c: !c) -> !c {{
          %sum = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
          return %sum : !c
        }}
        module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%module: !op {{transform.readonly}}) {{
            %function = transform.structured.match ops{{["func.func"]}} in %module : (!op) -> !op
            %matmul = transform.structured.match ops{{["linalg.matmul"]}} in %module : (!op) -> !op
            %tiled:4 = transform.structured.tile_using_for %matmul tile_sizes [{tile}] : (!op) -> (!op, !op, !op, !op)
            transform.structured.vectorize %tiled#0 vector_sizes [{tile}] {rest}
            transform.yield
          }}
        }}"#
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, source).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_matrix-opt"))
        .arg(file.path())
        .args([
            "--transform-interpreter",
            "--test-transform-dialect-erase-schedule",
        ])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let module = String::from_utf8(output.stdout).unwrap();
    assert!(module.contains("vector.transfer_write") && !module.contains("linalg."));
    module
}

/// Runs a module on small integers, whose sums are exact in every type. Gives its code.
fn multiply(target: Target, module: &str, [factor, sum]: [ElementType; 2]) -> String {
    let [m, n, k] = SIZES;
    let number = |i: usize| (i * i % 17) as f64 - 8.0;
    let products =
        |i: usize| (0..k).map(move |step| number(i / n * k + step) * number(step * n + i % n));
    let expected = Array::from_f64(sum, &[m, n], |i| number(i) + products(i).sum::<f64>());
    let operands = [(factor, [m, k]), (factor, [k, n]), (sum, [m, n])];
    let mut arguments = Vec::from(operands.map(|(ty, shape)| Array::from_f64(ty, &shape, number)));

    let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
    let (artifact, program) = Machine::new(target, 1, device).load(module).unwrap();
    let results = program.call("matmul", &mut arguments).unwrap();
    assert_eq!(results, [expected], "on {target}:\n{module}");
    artifact.assembly().unwrap()
}

#[test]
fn fixed_tiles_reach_every_engine() {
    let cleaned_up = format!(": !op {CLEAN_UP}");
    let schedules = [
        ([F16, F32], true, "8, 8, 4", ": !op"),
        ([I8, I32], false, "8, 4, 1", ": !op"),
        (
            [I8, I32],
            true,
            "4, 8, 4",
            "{create_named_contraction} : !op",
        ),
        ([F16, F32], true, "8, 8, 2", &cleaned_up),
    ];
    let engines = [
        (Target::ArmSme, "mopa"),
        (Target::PpcMma, "ger"),
        (Target::Vulkan, "CooperativeMatrixMulAdd"),
    ];
    for (elements, dynamic, tile, rest) in schedules {
        let module = vectorised(elements, dynamic, tile, rest);
        multiply(Target::Native, &module, elements);
        for (target, mnemonic) in engines {
            let code = multiply(target, &module, elements);
            assert!(
                code.contains(mnemonic),
                "{target} lacks {mnemonic}:\n{module}"
            );
        }
    }
}

#[test]
fn scalable_tiles_reach_sme() {
    let module = vectorised([F32, F32], true, "[4], [4], 1", ": !op");
    assert!(multiply(Target::ArmSme, &module, [F32, F32]).contains("fmopa"));
}
