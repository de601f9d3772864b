//! The reference of `--check` has lowerings of its own, so it meets the oracle too.

use matrix_compiler::{Compiler, OptLevel, Reference, Target};

use super::{BATCH, Family, Kind, ROUNDS, Round, draw, setting, source};

#[test]
fn agrees_with_plain_rust() {
    let seeds = Vec::from_iter(0..setting("MATRIX_CHECK_PROGRAMS", 24));
    let mut failures = Vec::new();
    for batch in seeds.chunks(BATCH) {
        let draw = |&seed: &u64| {
            let kind = [Kind::Vector, Kind::Tensor, Kind::Vector, Kind::Memref][seed as usize % 4];
            let family = Family {
                kind,
                for_device: false,
                has_tiles: false,
            };
            (format!("program{seed}"), draw::program(family, 5000 + seed))
        };
        let programs = Vec::from_iter(batch.iter().map(draw));
        let module: String = programs
            .iter()
            .map(|(name, it)| source::functions(it, name))
            .collect();
        let artifact = Compiler::new(Target::Native)
            .opt_level(OptLevel::O0)
            .compile(&module)
            .unwrap();
        let reference =
            Reference::new(&module, "drawn").unwrap_or_else(|error| panic!("{error}\n{module}"));
        for (name, program) in &programs {
            let verdict = (0..ROUNDS).try_for_each(|round| {
                let Round {
                    arguments,
                    expected,
                } = Round::new(program, round).unwrap();
                let (arrays, results) = expected.split_at(arguments.len() - 3);
                let after = [&arguments[..3], arrays].concat();
                reference
                    .check(&artifact, name, &arguments, &after, results)
                    .map(drop)
            });
            failures.extend(
                verdict
                    .err()
                    .map(|error| format!("{error}\n{}", source::functions(program, name))),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
