//! Draws contractions of every kind, and compares each target with plain Rust.
//!
//! `MATRIX_PROPERTY_FUNCTIONS` and `MATRIX_PROPERTY_SEED` choose how many are drawn, and which.
//! A failure is shrunk, and saved with its inputs under `target/tmp/property`.

mod case;
mod hazards;
mod oracle;
mod programs;
mod source;
mod vectorised;

use std::{collections::BTreeSet, env, fs, num::NonZeroU32, path::Path};

use matrix_compiler::{Array, Artifact, Compiler, ElementType::*, Program, Target};
use matrix_runtime::{
    cpu::{Guard, ProcessOptions},
    npy,
    vulkan::Device,
};
use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner},
};

use case::{Case, Role};

const FUNCTIONS: u64 = 48;
/// Calls of each function, with other data and other dynamic sizes.
const ROUNDS: u64 = 5;
/// Functions that share one module and one process.
const BATCH: usize = 8;
/// Which of every seven variants of a CPU use threads.
const THREADED: [usize; 2] = [2, 5];

/// Between them they have every instruction of each target's tables.
const ARM_CPUS: &[&str] = &["cortex-a72", "neoverse-n1", "neoverse-v1"];
const X86_CPUS: &[&str] = &[
    "sapphirerapids",
    "znver4",
    "alderlake",
    "haswell",
    "x86-64-v2",
    "graniterapids",
];

#[test]
fn arm_sme() {
    agrees_with_plain_rust(Target::ArmSme);
}

#[test]
fn arm_sme2() {
    agrees_with_plain_rust(Target::ArmSme2);
}

#[test]
fn ppc_mma() {
    agrees_with_plain_rust(Target::PpcMma);
}

#[test]
fn vulkan() {
    agrees_with_plain_rust(Target::Vulkan);
}

#[test]
fn native() {
    agrees_with_plain_rust(Target::Native);
}

#[test]
fn arm_neon() {
    agrees_with_plain_rust(Target::ArmNeon);
}

#[test]
fn x86() {
    agrees_with_plain_rust(Target::X86);
}

#[test]
fn small_cases_are_split_among_threads() {
    let case = case::case().new_tree(&mut TestRunner::deterministic());
    let mut case = case.unwrap().current();
    case.maximum = false;
    (case.loops.iter_mut()).for_each(|each| (each.size, each.dynamic) = (4, false));
    let is_split = |variant| {
        let machine = Machine::new(Target::Native, variant, None);
        let artifact = machine.compiler.compile(source::function(&case, "case0"));
        let code = artifact.unwrap().mlir().unwrap();
        code.contains("llvm.call @matrix_parallel_for")
    };
    assert_eq!(Vec::from_iter((0..7).filter(|&it| is_split(it))), THREADED);
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| {
        value.parse().expect("the setting is a number")
    })
}

fn agrees_with_plain_rust(target: Target) {
    let (count, seed) = (
        setting("MATRIX_PROPERTY_FUNCTIONS", FUNCTIONS),
        setting("MATRIX_PROPERTY_SEED", 0),
    );
    // Each target gets other cases, which finds more in the code that they share.
    let own_seed = 8 * seed + Target::ALL.iter().position(|&each| each == target).unwrap() as u64;
    let config = Config {
        rng_seed: RngSeed::Fixed(own_seed),
        max_shrink_iters: setting("PROPTEST_MAX_SHRINK_ITERS", 60) as u32,
        failure_persistence: None,
        ..Config::default()
    };
    let (mut runner, strategy) = (TestRunner::new(config), case::case());
    let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
    let mut failures = Vec::new();
    for (batch, first) in (0..count).step_by(BATCH).enumerate() {
        let machine = Machine::new(target, batch + seed as usize, device.clone());
        let trees: Vec<_> = (first..count)
            .take(BATCH)
            .map(|_| strategy.new_tree(&mut runner).unwrap())
            .collect();
        let cases: Vec<Case> = trees.iter().map(ValueTree::current).collect();
        let Err(together) = machine.check(&cases) else {
            continue;
        };
        let known = failures.len();
        for (number, tree) in (first..).zip(trees) {
            let check = |case| machine.check(&[case]).map_err(TestCaseError::fail);
            if let Err(TestError::Fail(reason, case)) = runner.clone().run_one(tree, check) {
                let folder = save(&case, &format!("{target}-{seed}-{number}"));
                failures.push(format!("{folder} ({}): {reason}", machine.flags));
                eprintln!("{}", failures.last().unwrap());
            }
        }
        if failures.len() == known {
            failures.push(format!(
                "functions {first} and on, in one module only: {together}"
            ));
        }
    }
    assert!(
        failures.is_empty(),
        "{} of {count} functions fail:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

/// Writes the function, and each round's inputs and expected outputs.
fn save(case: &Case, name: &str) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("property")
        .join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        folder.join("case.mlir"),
        format!("// {case:?}\n{}", source::function(case, "case0")),
    )
    .unwrap();
    for round in 0..ROUNDS {
        let run = oracle::run(case, round);
        for (kind, arrays) in [("input", &run.arguments), ("expected", &run.expected)] {
            for (i, array) in arrays.iter().enumerate() {
                npy::write(folder.join(format!("round{round}-{kind}{i:02}.npy")), array).unwrap();
            }
        }
    }
    folder.display().to_string()
}

/// A target in one of its variants.
pub struct Machine {
    compiler: Compiler,
    options: ProcessOptions,
    device: Option<Device>,
    pub flags: String,
}

impl Machine {
    pub fn new(target: Target, variant: usize, device: Option<Device>) -> Self {
        let (mut compiler, mut options, mut flags) = (
            Compiler::new(target),
            ProcessOptions::default(),
            format!("--target {target}"),
        );
        options.guard = [Guard::After, Guard::After, Guard::Before][variant % 3];
        options.guard_heap = true;
        match (target, &device) {
            (_, Some(device)) => compiler = compiler.device(device.profile().clone()),
            (Target::ArmSme | Target::ArmSme2, _) => {
                let bits = 128 << (variant % 5);
                options.vector_length = Some(bits);
                flags += &format!(" --vector-length {bits}");
            }
            (Target::ArmNeon | Target::X86, _) => {
                let cpus = if target == Target::X86 {
                    X86_CPUS
                } else {
                    ARM_CPUS
                };
                let cpu = cpus[variant % cpus.len()];
                compiler = compiler.cpu(cpu);
                flags += &format!(" --cpu {cpu}");
            }
            (Target::PpcMma, _) if variant % 4 == 3 => {
                compiler = compiler.triple("powerpc64-unknown-linux-gnu");
                flags += " --triple powerpc64-unknown-linux-gnu";
            }
            _ => {}
        }
        // Small caches cut small problems into several blocks.
        if device.is_none() && variant % 2 == 1 {
            let [l1, l2] = [256 << (variant / 2 % 4), 1024 << (variant / 8 % 4)];
            compiler = compiler.l1_cache(l1).l2_cache(l2);
            flags += &format!(" --l1-cache {l1} --l2-cache {l2}");
        }
        // At the usual threshold, nothing this small would be split.
        if device.is_none() && THREADED.contains(&(variant % 7)) {
            let threads = 2 + variant % 2;
            compiler = compiler
                .threads(threads)
                .products_per_thread(NonZeroU32::MIN);
            flags += &format!(" --threads {threads} --products-per-thread 1");
        }
        Self {
            compiler,
            options,
            device,
            flags,
        }
    }

    pub fn printing_plans(self) -> Self {
        Self {
            compiler: self.compiler.print_plans(true),
            ..self
        }
    }

    pub fn load(&self, module: &str) -> Result<(Artifact, Program), String> {
        let artifact = self.compiler.compile_named(module, "case.mlir");
        let artifact = artifact.map_err(|error| error.to_string())?;
        let program = match &self.device {
            Some(device) => artifact.load_on(device),
            None => artifact.load_in_child(&self.options),
        };
        Ok((artifact, program.map_err(|error| error.to_string())?))
    }

    fn check(&self, cases: &[Case]) -> Result<(), String> {
        let named = || {
            cases
                .iter()
                .enumerate()
                .map(|(i, case)| (case, format!("case{i}")))
        };
        let module: String = named()
            .map(|(case, name)| source::function(case, &name))
            .collect();
        let (artifact, program) = self.load(&module)?;
        named().try_for_each(|(case, name)| {
            (0..ROUNDS).try_for_each(|round| {
                check_values(&program, case, &name, round)
                    .map_err(|how| format!("round {round}: {how}"))
            })?;
            self.check_instruction(&artifact, case, &name)
        })
    }

    fn check_instruction(
        &self,
        artifact: &Artifact,
        case: &Case,
        name: &str,
    ) -> Result<(), String> {
        let Some(mnemonic) = self.promised_instruction(artifact.target(), case) else {
            return Ok(());
        };
        let outcomes = artifact
            .outcomes()
            .iter()
            .filter(|outcome| outcome.function == name);
        let instructions: BTreeSet<_> = outcomes.map(|outcome| &outcome.instruction).collect();
        let is_promised = |instruction: &&Result<String, String>| {
            instruction
                .as_ref()
                .is_ok_and(|text| text.contains(mnemonic))
        };
        if instructions.is_empty() || !instructions.iter().all(is_promised) {
            return Err(format!(
                "{mnemonic} is promised, but the outcomes are {instructions:?}"
            ));
        }
        Ok(())
    }

    /// Part of the instruction's name, where the support table promises one.
    fn promised_instruction(&self, target: Target, case: &Case) -> Option<&'static str> {
        let is_thin = |role| {
            case.loops
                .iter()
                .filter(|each| each.role == role)
                .all(|each| each.size == 1 && !each.dynamic)
        };
        let is_empty = case
            .loops
            .iter()
            .any(|each| each.size == 0 && !each.dynamic);
        // A vector's shape is static whatever its buffer's is.
        let is_one_lane = |role| {
            case.spelling.is_vector()
                && case
                    .loops
                    .iter()
                    .all(|each| each.role != role || each.size == 1)
        };
        if case.maximum
            || is_empty
            || [Role::M, Role::N]
                .into_iter()
                .any(|role| is_thin(role) || is_one_lane(role))
        {
            return None;
        }
        let signed = case.types.signed == [true, true];
        match (target, case.types.elements) {
            (Target::Vulkan, [lhs, rhs, sum]) => {
                let listed = self
                    .device
                    .as_ref()?
                    .profile()
                    .multiplies
                    .iter()
                    .any(|multiply| {
                        [multiply.a, multiply.b, multiply.c].map(|component| component.element())
                            == [lhs, rhs, sum]
                    });
                listed.then_some("CooperativeMatrixMulAdd")
            }
            (Target::Native | Target::ArmNeon | Target::X86, _) => None,
            (Target::PpcMma, [I4, I4, I32]) if signed => Some("xvi4ger8"),
            (_, [I16, I16, I32]) if !signed => None,
            (
                _,
                [F32, F32, F32]
                | [F64, F64, F64]
                | [F16, F16, F32]
                | [BF16, BF16, F32]
                | [I8, I8, I32]
                | [I16, I16, I32],
            ) => Some(if target == Target::PpcMma {
                "ger"
            } else {
                "mopa"
            }),
            _ => None,
        }
    }
}

fn check_values(program: &Program, case: &Case, name: &str, round: u64) -> Result<(), String> {
    let oracle::Run {
        mut arguments,
        expected,
    } = oracle::run(case, round);
    let results = program
        .call(name, &mut arguments)
        .map_err(|error| error.to_string())?;
    let outputs: &[Array] = if case.tensors { &results } else { &arguments };
    for (output, (got, expected)) in outputs
        .iter()
        .zip(&expected)
        .enumerate()
        .filter(|(_, (got, expected))| got != expected)
    {
        if got.shape() != expected.shape() {
            return Err(format!(
                "output {output} has the shape {:?}, not {:?}",
                got.shape(),
                expected.shape()
            ));
        }
        let differs = |&i: &usize| match [got, expected].map(|array| array.get_f64(i)) {
            _ if !got.element().is_float() => got.get_bits(i) != expected.get_bits(i),
            [got, expected] => got != expected && !(got.is_nan() && expected.is_nan()),
        };
        if let Some(i) = (0..got.len()).find(differs) {
            let (shape, got, expected) = (got.shape(), got.get_f64(i), expected.get_f64(i));
            return Err(format!(
                "element {i} of output {output} {shape:?} is {got}, not {expected}"
            ));
        }
    }
    Ok(())
}
