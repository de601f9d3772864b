//! Draws programs of several ops on tensors, memrefs and vectors, and compares each target with
//! plain Rust.
//!
//! `MATRIX_PROGRAMS=FIRST..END` chooses the seeds, and `MATRIX_OPTIMISE_EVERY=N` shortens a long
//! run by compiling all but one module in N at `-O 0`. A failure is shrunk, and saved with its
//! inputs under `target/tmp/property`.

mod draw;
mod misuse;
mod oracle;
mod program;
mod reference;
mod shrink;
mod source;

use std::{env, fs, ops::Range, path::Path};

use matrix_compiler::{Array, ElementType, OptLevel, Target};
use matrix_runtime::{npy, vulkan::Device};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Machine, setting};
use draw::Family;
use program::{Id, Kind, LARGEST_SCALAR, Program};

/// Programs that share one module and one process.
const BATCH: usize = 12;
/// Calls of each program, with other data, masks, branches and trip counts.
const ROUNDS: u64 = 3;

#[test]
fn native() {
    agrees_with_plain_rust(Target::Native, 0..180);
}

#[test]
fn arm_sme() {
    agrees_with_plain_rust(Target::ArmSme, 1000..1036);
}

#[test]
fn arm_sme2() {
    agrees_with_plain_rust(Target::ArmSme2, 2000..2024);
}

#[test]
fn ppc_mma() {
    agrees_with_plain_rust(Target::PpcMma, 3000..3036);
}

#[test]
fn vulkan() {
    agrees_with_plain_rust(Target::Vulkan, 4000..4072);
}

fn agrees_with_plain_rust(target: Target, seeds: Range<u64>) {
    let seeds = env::var("MATRIX_PROGRAMS").map_or(seeds, |range| {
        let (first, end) = range.split_once("..").expect("a range is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let optimise_every = setting("MATRIX_OPTIMISE_EVERY", 1) as usize;
    let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
    let draw = |&seed: &u64| {
        let kind = [Kind::Tensor, Kind::Memref, Kind::Vector][seed as usize % 3];
        draw::program(
            Family {
                kind,
                for_device: device.is_some(),
                has_tiles: matches!(target, Target::ArmSme | Target::ArmSme2) && seed % 2 == 0,
            },
            seed,
        )
    };
    let (seeds, mut failures) = (Vec::from_iter(seeds), Vec::new());
    for batch in seeds.chunks(BATCH) {
        let variant = batch[0] as usize / BATCH;
        let mut machine = Machine::new(target, variant, device.clone());
        if device.is_none() && !variant.is_multiple_of(optimise_every) {
            machine.compiler = machine.compiler.opt_level(OptLevel::O0);
            machine.flags += " -O 0";
        }
        let programs: Vec<_> = batch.iter().map(draw).collect();
        for (i, how) in check(&machine, &programs) {
            let name = format!("program-{target}-{}", batch[i]);
            failures.push(report(&machine, &programs[i], &name, &how));
            eprintln!("{}", failures.last().unwrap());
        }
    }
    assert!(
        failures.is_empty(),
        "{} of {} programs fail",
        failures.len(),
        seeds.len()
    );
}

/// How each of the failing programs fails, by its position.
fn check(machine: &Machine, programs: &[Program]) -> Vec<(usize, String)> {
    let name = |i| format!("program{i}");
    let module: String = (programs.iter().enumerate())
        .map(|(i, it)| source::functions(it, &name(i)))
        .collect();
    let loaded = match (machine.load(&module), programs) {
        (Ok((_, loaded)), _) => loaded,
        (Err(error), [_]) => return vec![(0, format!("not compiled: {error}"))],
        (Err(error), _) => {
            let alone = programs.chunks(1).enumerate();
            let mut failures: Vec<_> = alone
                .filter_map(|(i, it)| Some((i, check(machine, it).pop()?.1)))
                .collect();
            if failures.is_empty() {
                failures.push((0, format!("not compiled beside the next few: {error}")));
            }
            return failures;
        }
    };
    let check_round = |i: usize, round| {
        let Round {
            mut arguments,
            expected,
        } = Round::new(&programs[i], round).expect("a drawn program reads only what it wrote");
        let results = loaded
            .call(&name(i), &mut arguments)
            .map_err(|error| format!("not run: {error}"))?;
        let outputs: Vec<_> = arguments[3..].iter().chain(&results).collect();
        assert_eq!(outputs.len(), expected.len());
        let differs = outputs
            .iter()
            .zip(&expected)
            .position(|(&got, expected)| got != expected);
        differs.map_or(Ok(()), |output| {
            let [got, expected] = [outputs[output], &expected[output]].map(|it| Vec::from_iter((0..it.len().min(16)).map(|i| it.get_i64(i))));
            Err(format!("wrong answer: output {output} of round {round} starts {got:?}, and should start {expected:?}"))
        })
    };
    (0..programs.len())
        .filter_map(|i| {
            Some((
                i,
                (0..ROUNDS)
                    .try_for_each(|round| check_round(i, round))
                    .err()?,
            ))
        })
        .collect()
}

/// Shrinks and saves a failing program, and says where it is.
fn report(machine: &Machine, program: &Program, name: &str, how: &str) -> String {
    let failure = |program: &Program| {
        (0..ROUNDS).try_for_each(|round| Round::new(program, round).map(drop))?;
        let (_, again) = check(machine, std::slice::from_ref(program)).pop()?;
        (again.split(':').next() == how.split(':').next()).then_some(again)
    };
    let tries = setting("PROPTEST_MAX_SHRINK_ITERS", 60);
    let program = shrink::shrink(program.clone(), tries, |it| failure(it).is_some());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("property")
        .join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(
        folder.join("program.mlir"),
        source::functions(&program, "program0"),
    )
    .unwrap();
    for number in 0..ROUNDS {
        let round = Round::new(&program, number).expect("it has run");
        for (kind, arrays) in [("input", &round.arguments), ("expected", &round.expected)] {
            for (i, array) in arrays.iter().enumerate() {
                npy::write(
                    folder.join(format!("round{number}-{kind}{i:02}.npy")),
                    array,
                )
                .unwrap();
            }
        }
    }
    let how = (tries > 0)
        .then(|| failure(&program))
        .flatten()
        .unwrap_or(how.into());
    format!("{} ({}): {how}", folder.display(), machine.flags)
}

/// One call of a program.
struct Round {
    arguments: Vec<Array>,
    /// The arrays among the arguments after the call, and then the results.
    expected: Vec<Array>,
}

impl Round {
    fn new(program: &Program, number: u64) -> Option<Self> {
        let (mut rng, body) = (StdRng::seed_from_u64(number), &program.body);
        let scalars = [[3, 1], [1, LARGEST_SCALAR], [4, 0]][number as usize];
        let elements = |&id: &Id| {
            let ty = program.types[id];
            let element = |_| {
                if ty.narrow {
                    rng.random::<i8>().into()
                } else {
                    rng.random()
                }
            };
            program::positions(ty.shape).map(element).collect()
        };
        let inputs: Vec<Vec<i32>> = body.arguments.iter().map(elements).collect();
        let outputs = oracle::run(program, scalars, &inputs)?;
        let array = |(&id, elements): (&Id, Vec<i32>)| {
            let ty = program.types[id];
            let element = if ty.narrow {
                ElementType::I8
            } else {
                ElementType::I32
            };
            Array::from_i64(element, &ty.shape, |i| elements[i].into())
        };
        let scalar = |number| Array::from_i64(ElementType::Index, &[], |_| number as i64);
        let scalars = scalars.into_iter().chain([0]).map(scalar);
        Some(Self {
            arguments: scalars
                .chain(body.arguments.iter().zip(inputs).map(array))
                .collect(),
            expected: body
                .arguments
                .iter()
                .chain(&body.yielded)
                .zip(outputs)
                .map(array)
                .collect(),
        })
    }
}
