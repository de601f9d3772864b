//! Attention on the CPU targets.

pub mod case;

use crate::{chains::seeds, property::Machine};
use case::{Case, Mask, PLAIN, Softmax};
use matrix_compiler::{
    Array,
    ElementType::{F16, F32},
    Program, Target,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

const TARGETS: [Target; 4] = [Target::Native, Target::ArmSme2, Target::PpcMma, Target::X86];

/// Gives whether it runs in blocks.
fn load(machine: &Machine, case: &Case) -> (Program, bool) {
    let (artifact, program) = machine
        .load(&case.source())
        .unwrap_or_else(|it| panic!("{it}\n{case:?}"));
    assert_eq!(artifact.outcomes().len(), 2, "{case:?}");
    (
        program,
        artifact
            .mlir()
            .unwrap()
            .contains("@matrix_kernel_attention"),
    )
}

fn check(program: &Program, case: &Case, arguments: &[Array]) {
    case.compare(arguments, &program.call("attend", arguments).unwrap()[0]);
}

#[test]
fn drawn_attention_runs_in_blocks() {
    let mut blocked = 0;
    for seed in seeds(12) {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut case = Case::draw(&mut rng);
        case.element = *[F32, F32, F16].choose(&mut rng).unwrap();
        case.mask = *[case.mask, Mask::Causal, Mask::Padding]
            .choose(&mut rng)
            .unwrap();
        case.sizes[3] = *[case.sizes[3], 128, 150].choose(&mut rng).unwrap();
        case.sizes[4] += rng.random_range(0..150);
        let machine = Machine::new(TARGETS[seed as usize % 4], seed as usize / 2, None);
        let (program, is_blocked) = load(&machine, &case);
        check(&program, &case, &case.arguments(&mut rng));
        blocked += usize::from(is_blocked);
    }
    assert!(
        2 * blocked > seeds(12).count(),
        "only {blocked} run in blocks"
    );
}

#[test]
fn masked_keys_are_skipped_only_where_that_changes_nothing() {
    let mut rng = StdRng::seed_from_u64(0);
    for mask in [Mask::Causal, Mask::Padding] {
        let case = Case {
            sizes: [1, 2, 1, 130, 200, 16, 16],
            element: F32,
            mask,
            ..PLAIN
        };
        let (program, is_blocked) = load(&Machine::new(Target::Native, 0, None), &case);
        assert!(is_blocked);
        // The last key of K or V, which the mask hides from every query.
        for (factor, number) in [(2, f64::NAN), (2, f64::INFINITY), (1, f64::NAN), (1, 1e35)] {
            let mut arguments = case.arguments(&mut rng);
            let old = arguments[factor].clone();
            let element = |i| {
                if i + 1 == old.len() {
                    number
                } else {
                    old.get_f64(i)
                }
            };
            arguments[factor] = Array::from_f64(F32, old.shape(), element);
            check(&program, &case, &arguments);
        }
    }
}

#[test]
fn dynamic_sizes_may_be_zero_but_must_agree() {
    let mut rng = StdRng::seed_from_u64(0);
    let mut case = Case {
        dynamic: "bqk",
        mask: Mask::Causal,
        ..PLAIN
    };
    let (program, _) = load(&Machine::new(Target::Native, 2, None), &case);
    let mut arguments = case.arguments(&mut rng);
    arguments[2] = Array::zeros(F16, &[1, 2, 69, 16]);
    let error = program.call("attend", &arguments).unwrap_err().to_string();
    assert!(error.contains("(69)"), "{error}");
    for axis in [4, 3, 0] {
        case.sizes[axis] = 0;
        check(&program, &case, &case.arguments(&mut rng));
    }
}

#[test]
fn what_only_looks_like_attention_is_left_alone() {
    let case = Case {
        dynamic: "qk",
        softmax: Softmax::SumOfColumns,
        ..PLAIN
    };
    let (program, is_blocked) = load(&Machine::new(Target::Native, 0, None), &case);
    assert!(!is_blocked);
    check(
        &program,
        &case,
        &case.arguments(&mut StdRng::seed_from_u64(0)),
    );
}

#[test]
fn a_softmax_on_flattened_rows_is_seen_through() {
    for seed in seeds(5) {
        let mut rng = StdRng::seed_from_u64(seed);
        let case = Case {
            dynamic: ["qk", "bqk", "k"][seed as usize % 3],
            softmax: Softmax::Flattened,
            ..Case::draw(&mut rng)
        };
        let (program, is_blocked) = load(&Machine::new(TARGETS[seed as usize % 4], 0, None), &case);
        assert!(is_blocked, "{case:?}");
        check(&program, &case, &case.arguments(&mut rng));
    }
}

#[test]
fn a_reshape_to_other_sizes_is_not_seen_through() {
    let case = Case {
        dynamic: "qk",
        softmax: Softmax::Flattened,
        ..PLAIN
    };
    let source = case
        .source()
        .replace("%asked_q, %asked_k", "%asked_k, %asked_q");
    let (artifact, _) = Machine::new(Target::Native, 0, None).load(&source).unwrap();
    assert!(
        !artifact
            .mlir()
            .unwrap()
            .contains("@matrix_kernel_attention")
    );
}
