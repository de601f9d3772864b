//! Programs that upstream's folds or bufferization get wrong, or that come close to a rewrite of ours, with their right values.

use matrix_compiler::{Array, Program, Target};

use crate::machine::{Machine, on_every_target};

on_every_target!(give_the_right_values);

const YIELDED_TWICE: &[i64] = &[4, 8, 12, 16, 99, 8, 12, 16];

fn results(program: &Program, name: &str) -> Vec<i64> {
    let results = program.call(name, &[] as &[Array]).unwrap();
    let elements = |it: &Array| Vec::from_iter((0..it.len()).map(|i| it.get_i64(i)));
    results.iter().flat_map(elements).collect()
}

fn give_the_right_values(machine: &Machine) {
    let program = machine.load(include_str!("programs.mlir")).unwrap();
    assert_eq!(results(&program, "zero_factor"), [1, 2, 3, 4]);
    assert_eq!(results(&program, "added_to_maximum"), [7, 10, 15, 20]);
    assert_eq!(results(&program, "yielded_twice"), YIELDED_TWICE);
    assert_eq!(results(&program, "map_of_first_elements"), [2, 8]);
    assert_eq!(
        results(&program, "masked_after_unmasked"),
        [8, 12, 18, 26, 2, 4, 6, 10]
    );
    assert_eq!(
        results(&program, "masked_reduction_after_unmasked"),
        [2, 4, 2, 4]
    );
    assert_eq!(
        results(&program, "padded_at_a_changing_offset"),
        [8, 12, 10, 14]
    );
}

#[test]
fn each_result_of_a_while_has_its_own_buffer() {
    let program = Machine::new(Target::Native).load(include_str!("while.mlir"));
    assert_eq!(results(&program.unwrap(), "yielded_twice"), YIELDED_TWICE);
}
