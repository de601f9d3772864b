//! Calls the drawn programs with wrong sizes and indices. A call may succeed or give an error, but
//! never a signal, which is also what a touched guard page gives.

use std::{env, ops::Range};

use matrix_compiler::{Array, ElementType, Error, Target};
use matrix_runtime::vulkan::Device;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{
    BATCH, Machine, Round, draw,
    draw::Family,
    program::{Block, Index, Kind, Op},
    source,
};

const CALLS: u64 = 40;

#[test]
fn native() {
    never_crashes(Target::Native, 0..72);
}

#[test]
fn arm_sme() {
    never_crashes(Target::ArmSme, 1000..1024);
}

#[test]
fn ppc_mma() {
    never_crashes(Target::PpcMma, 3000..3024);
}

#[test]
fn vulkan() {
    never_crashes(Target::Vulkan, 4000..4024);
}

fn never_crashes(target: Target, seeds: Range<u64>) {
    let seeds = env::var("MATRIX_PROGRAMS").map_or(seeds, |range| {
        let (first, end) = range.split_once("..").expect("a range is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
    let (mut calls, mut refused) = (0, 0);
    for batch in Vec::from_iter(seeds).chunks(BATCH) {
        let machine = Machine::new(target, batch[0] as usize / BATCH, device.clone());
        let programs = Vec::from_iter(batch.iter().map(|&seed| {
            let family = Family {
                kind: [Kind::Tensor, Kind::Memref, Kind::Vector][seed as usize % 3],
                for_device: device.is_some(),
                has_tiles: target == Target::ArmSme && seed % 2 == 0,
            };
            (format!("program{seed}"), draw::program(family, seed))
        }));
        let module = String::from_iter(
            programs
                .iter()
                .map(|(name, it)| source::functions(it, name)),
        );
        let (_, loaded) = machine.load(&module).unwrap();
        for ((name, program), call) in programs
            .iter()
            .flat_map(|it| (0..CALLS).map(move |call| (it, call)))
        {
            let mut arguments = Round::new(program, call % 3)
                .expect("it is valid as drawn")
                .arguments;
            let mut rng = StdRng::seed_from_u64(call);
            for _ in 0..rng.random_range(1..=2) {
                let at = rng.random_range(0..if program.dynamic { arguments.len() } else { 2 });
                arguments[at] = spoilt(&arguments[at], counts_trips(&program.body, at), &mut rng);
            }
            let described = Vec::from_iter(arguments.iter().map(|it| match it.shape() {
                [] => it.get_i64(0).to_string(),
                shape => format!("{shape:?}"),
            }));
            match loaded.call(name, &mut arguments) {
                Err(Error::Runtime(matrix_runtime::Error::Crash(how))) => {
                    panic!(
                        "{how}, with {described:?} and {}:\n{}",
                        machine.flags,
                        source::functions(program, name)
                    )
                }
                outcome => (calls, refused) = (calls + 1, refused + usize::from(outcome.is_err())),
            }
        }
    }
    println!("{refused} of {calls} calls were refused");
    assert!(
        (calls / 10..calls).contains(&refused),
        "{refused} of {calls} calls were refused"
    );
}

/// Whether a scalar argument is a loop's length, which would take for ever if it were huge.
fn counts_trips(block: &Block, scalar: usize) -> bool {
    block.statements.iter().any(|it| {
        matches!(it.op, Op::For(bounds) if matches!(bounds.length, Index::Scalar(i) if i == scalar))
            || it.blocks.iter().any(|inner| counts_trips(inner, scalar))
    })
}

fn spoilt(argument: &Array, must_be_small: bool, rng: &mut StdRng) -> Array {
    if let &[rows, columns] = argument.shape() {
        let mut shape = [rows, columns];
        let size = &mut shape[rng.random_range(0..2)];
        *size = *[0, 1, size.saturating_sub(1), *size + 1, *size * 2]
            .choose(rng)
            .unwrap();
        return Array::random(argument.element(), &shape, rng);
    }
    let numbers = [
        0,
        1,
        2,
        5,
        9,
        17,
        40,
        -1,
        -2,
        -9,
        1 << 40,
        1 << 62,
        i64::MAX,
        i64::MIN,
    ];
    let number = *numbers[..if must_be_small { 7 } else { numbers.len() }]
        .choose(rng)
        .unwrap();
    Array::from_i64(ElementType::Index, &[], |_| number)
}
