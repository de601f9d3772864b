//! The smallest program of each kind that tempts a rewrite into a wrong answer.

use matrix_compiler::{Array, ElementType, Program, Reference, Target};
use matrix_runtime::ndarray::{Array2, Axis, s};
use matrix_runtime::vulkan::Device;

use super::Machine;

const HAZARDS: &str = include_str!("hazards.mlir");
const N: usize = 3;

fn inputs() -> [Array2<i64>; 2] {
    [-7, 100].map(|first| Array2::from_shape_fn((4, 4), |(i, j)| first + (4 * i + j) as i64))
}

fn call(program: &Program, function: &str) -> Array2<i64> {
    let n = Array::from_i64(ElementType::Index, &[], |_| N as i64);
    let [x, y] =
        inputs().map(|it| Array::from_i64(ElementType::I32, &[4, 4], |i| it[[i / 4, i % 4]]));
    let mut arguments = vec![n, x, y];
    let results = program.call(function, &mut arguments).unwrap();
    let output = results.first().unwrap_or(&arguments[2]);
    Array2::from_shape_fn((4, 4), |(i, j)| output.get_i64(4 * i + j))
}

/// The first `rows` and `columns` of one matrix over another.
fn overlaid(rows: usize, columns: usize, top: &Array2<i64>, below: &Array2<i64>) -> Array2<i64> {
    let (mut all, corner) = (below.clone(), s![..rows, ..columns]);
    all.slice_mut(corner).assign(&top.slice(corner));
    all
}

#[test]
fn give_the_right_values_on_every_target() {
    let [x, y] = &inputs();
    let (square, all) = (&x.dot(x), |value| Array2::from_elem((4, 4), value));
    let totals = &y.row(0) + x.slice(s![..N, ..]).sum_axis(Axis(0));
    let expected = [
        (
            "extension_read_through_a_view",
            overlaid(2, 4, &(y + square), y),
        ),
        ("total_read_by_the_next_trip", square * -3),
        ("old_sum_is_a_factor", square * 3 + x.dot(square) * (1 + 2)),
        ("unsigned_loop_past_the_sign_bit", y + square * 4),
        ("masked_read_written_whole", overlaid(N, N, x, &all(-9))),
        ("whole_read_written_masked", overlaid(N, N, x, y)),
        ("masked_write_keeps_the_rest", overlaid(N, N, &all(5), y)),
        ("one_of_two_results_updated", square.clone()),
        (
            "reduced_into_the_first_row",
            overlaid(N, 4, &(x - totals), y),
        ),
    ];
    for &target in Target::ALL {
        let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
        let machine = Machine::new(target, 0, device);
        let (_, program) = machine.load(HAZARDS).unwrap();
        for (function, matrix) in &expected {
            assert_eq!(&call(&program, function), matrix, "{function} on {target}");
        }
    }
}

#[test]
fn raise_no_false_alarm_in_the_check() {
    let (artifact, program) = Machine::new(Target::Native, 0, None).load(HAZARDS).unwrap();
    let reference = Reference::new(HAZARDS, "hazards.mlir").unwrap();
    for signature in artifact.signatures() {
        let function = &signature.name;
        let before = artifact.random_arguments(function, N, 0).unwrap();
        let mut after = before.clone();
        let results = program.call(function, &mut after).unwrap();
        let agreement = reference.check(&artifact, function, &before, &after, &results);
        assert!(agreement.unwrap().values >= 16, "{function}");
    }
}

#[test]
fn a_tile_stays_inside_a_view_of_its_least_size() {
    const SOURCE: &str = "
        func.func @fill_corner(%all: memref<20x20xi32>) {
          %c0 = arith.constant 0 : index
          %corner = memref.subview %all[0, 0] [4, 4] [1, 1] : memref<20x20xi32> to memref<4x4xi32, strided<[20, 1]>>
          %tile = arith.constant dense<1> : vector<[4]x[4]xi32>
          vector.transfer_write %tile, %corner[%c0, %c0] : vector<[4]x[4]xi32>, memref<4x4xi32, strided<[20, 1]>>
          return
        }";
    let matrix = |element: fn(usize) -> i64| Array::from_i64(ElementType::I32, &[20, 20], element);
    for variant in 0..3 {
        let machine = Machine::new(Target::ArmSme, variant, None);
        let mut arguments = vec![matrix(|_| 0)];
        let (_, program) = machine.load(SOURCE).unwrap();
        program.call("fill_corner", &mut arguments).unwrap();
        assert_eq!(arguments[0], matrix(|i| (i / 20 < 4 && i % 20 < 4).into()));
    }
}
