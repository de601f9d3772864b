//! Each kind of access is refused exactly when it would leave its buffer.

use matrix_compiler::{
    Compiler, Error, Target,
    runtime::{
        self,
        cpu::{Guard, ProcessOptions},
        vulkan::Device,
    },
};

use super::{counting, index};

/// The body of a function of a matrix `%m` and the indices `%i` and `%j`, and the rows, columns and
/// indices for which it is valid. `KEEP` stores the scalar `%x`.
struct Case(&'static str, fn(i128, i128, i128, i128) -> bool);

fn among(first: i128, length: i128, size: i128) -> bool {
    first >= 0 && length >= 0 && first + length <= size
}

const EVERYWHERE: &[Case] = &[
    Case("%x = memref.load %m[%i, %j] : !m KEEP", |r, c, i, j| among(i, 1, r) && among(j, 1, c)),
    Case("memref.store %one, %m[%i, %j] : !m", |r, c, i, j| among(i, 1, r) && among(j, 1, c)),
    Case("%v = memref.subview %m[%i, %j] [2, %c3] [1, 1] : !m to memref<2x?xi32, strided<[?, 1], offset: ?>>
          linalg.fill ins(%one : i32) outs(%v : memref<2x?xi32, strided<[?, 1], offset: ?>>)",
        |r, c, i, j| among(i, 2, r) && among(j, 3, c)),
    Case("%v = memref.subview %m[1, 2] [%i, %j] [1, 1] : !m to memref<?x?xi32, strided<[?, 1], offset: ?>>
          linalg.fill ins(%one : i32) outs(%v : memref<?x?xi32, strided<[?, 1], offset: ?>>)",
        |r, c, i, j| i.min(j) == 0 || among(1, i, r) && among(2, j, c)),
    Case("%v = memref.subview %m[0, %i] [1, 3] [1, %j] : !m to memref<1x3xi32, strided<[?, ?], offset: ?>>
          linalg.fill ins(%one : i32) outs(%v : memref<1x3xi32, strided<[?, ?], offset: ?>>)",
        |r, c, i, j| r > 0 && among(i, 1, c) && among(i + 2 * j, 1, c)),
    Case("%v = memref.cast %m : !m to memref<4x6xi32>
          linalg.fill ins(%one : i32) outs(%v : memref<4x6xi32>)", |r, c, _, _| (r, c) == (4, 6)),
    Case("%rows = memref.dim %m, %c0 : !m
          %v = memref.expand_shape %m [[0], [1, 2]] output_shape [%rows, %i, %j] : !m into memref<?x?x?xi32>
          linalg.fill ins(%one : i32) outs(%v : memref<?x?x?xi32>)",
        |_, c, i, j| i >= 0 && j >= 0 && i * j == c),
    Case("%v = memref.reinterpret_cast %m to offset: [%i], sizes: [2, 3], strides: [%j, 1] : !m to memref<2x3xi32, strided<[?, 1], offset: ?>>
          linalg.fill ins(%one : i32) outs(%v : memref<2x3xi32, strided<[?, 1], offset: ?>>)",
        |r, c, i, j| among(i, 3, r * c) && among(i + j, 3, r * c)),
    Case("%t = memref.alloc(%i, %j) : !m
          linalg.fill ins(%one : i32) outs(%t : !m)
          memref.copy %t, %m : !m to !m
          memref.dealloc %t : !m", |r, c, i, j| (r, c) == (i, j)),
    // A window that moves by 2 and has its taps 3 apart.
    Case("%w = memref.subview %out[0] [%i] [1] : memref<8xi32> to memref<?xi32, strided<[1]>>
          %f = memref.alloca() : memref<2xi32>
          linalg.fill ins(%one : i32) outs(%f : memref<2xi32>)
          linalg.generic {indexing_maps = [affine_map<(x, k) -> (1, 2 * x + 3 * k)>, affine_map<(x, k) -> (k)>, affine_map<(x, k) -> (x)>], iterator_types = [\"parallel\", \"reduction\"]}
              ins(%m, %f : !m, memref<2xi32>) outs(%w : memref<?xi32, strided<[1]>>) {
          ^bb0(%a: i32, %b: i32, %s: i32):
            %p = arith.muli %a, %b : i32
            %t = arith.addi %s, %p : i32
            linalg.yield %t : i32
          }", |r, c, i, _| i == 0 || among(0, i, 8) && r > 1 && 2 * (i - 1) + 3 < c),
    Case("linalg.generic {indexing_maps = [affine_map<(x) -> (x)>], iterator_types = [\"parallel\"]} outs(%out : memref<8xi32>) {
          ^bb0(%old: i32):
            %x = linalg.index 0 : index
            %half = arith.divui %x, %c3 : index
            %at = arith.addi %half, %j : index
            %y = memref.load %m[%i, %at] : !m
            linalg.yield %y : i32
          }", |r, c, i, j| among(i, 1, r) && among(j, 3, c)),
    Case("%d = arith.index_cast %j : index to i32
          %n = arith.index_cast %i : index to i32
          %big = arith.shli %n, %c31 : i32
          %x = arith.divsi %big, %d : i32 KEEP", |_, _, i, j| j as i32 != 0 && (i % 2 == 0 || j as i32 != -1)),
    Case("%v = arith.constant dense<1> : vector<2x3xi32>
          vector.transfer_write %v, %m[%i, %j] {in_bounds = [true, true]} : vector<2x3xi32>, !m",
        |r, c, i, j| among(i, 2, r) && among(j, 3, c)),
    Case("%v = arith.constant dense<1> : vector<4xi32>
          vector.transfer_write %v, %m[%i, %j] : vector<4xi32>, !m",
        |r, _, i, j| among(i, 1, r) && among(j, 0, 1 << 60)),
    Case("%v = arith.constant dense<1> : vector<3x4xi32>
          %mask = vector.create_mask %j, %i : vector<4x3xi1>
          vector.transfer_write %v, %m[%c1, %c3], %mask {in_bounds = [true, true], permutation_map = affine_map<(r, c) -> (c, r)>} : vector<3x4xi32>, !m",
        |r, c, i, j| i.min(j) <= 0 || among(1, j.min(4), r) && among(3, i.min(3), c)),
];

const ON_A_CPU: &[Case] = &[
    Case("scf.for %k = %i to %j step %c3 {
            %twice = arith.muli %k, %c2 : index
            scf.for %row = %c0 to %c2 step %c1 { memref.store %one, %m[%row, %twice] : !m }
          }", |r, c, i, j| j < i128::from(i64::MAX) - 1 && (j <= i || r > 1 && [i, i + (j - i - 1) / 3 * 3].iter().all(|k| among((2 * k) as i64 as i128, 1, c)) && j - i < c + 3)),
    // The first and the last index are 0, and the one between is not.
    Case("%huge = arith.constant 0x4000000000000000 : index
          %five = arith.constant 5 : index
          scf.for %k = %c0 to %five step %c1 {
            %at = arith.muli %k, %huge : index
            memref.store %one, %m[%c0, %at] : !m
          }", |_, _, _, _| false),
    Case("scf.for %k = %c0 to %c3 step %i { memref.store %one, %out[%k] : memref<8xi32> }", |_, _, i, _| i > 0 && i < i128::from(i64::MAX) - 1),
    Case("%x = affine.load %m[symbol(%i), symbol(%j) - 1] : !m KEEP", |r, c, i, j| among(i, 1, r) && among(j - 1, 1, c)),
    Case("%at = affine.apply affine_map<()[a, b] -> (a mod b)>()[%c3, %j]
          %x = arith.index_cast %at : index to i32 KEEP", |_, _, _, j| j != 0),
    Case("%v = vector.load %m[%i, %c1] : !m, vector<8xi32>
          vector.store %v, %out[%c0] : memref<8xi32>, vector<8xi32>", |r, c, i, _| among(i, 1, r) && among(i * c + 1, 8, r * c)),
    Case("%v = arith.constant dense<1> : vector<4xi32>
          %mask = arith.constant dense<[false, true, true, false]> : vector<4xi1>
          vector.maskedstore %m[%c0, %j], %mask, %v : !m, vector<4xi1>, vector<4xi32>", |r, c, _, j| among(j + 1, 2, r * c)),
    Case("%v = arith.constant dense<1> : vector<2x3xi32>
          %mask = arith.constant dense<[[false, false, true], [false, true, false]]> : vector<2x3xi1>
          vector.transfer_write %v, %m[%i, %j], %mask {in_bounds = [true, true]} : vector<2x3xi32>, !m",
        |r, c, i, j| among(i, 2, r) && among(j + 1, 2, c)),
    Case("%zeros = arith.constant dense<0> : vector<4xi32>
          %offsets = arith.constant dense<[5, -1, 1000, 2]> : vector<4xi32>
          %mask = arith.constant dense<[true, true, false, true]> : vector<4xi1>
          %v = vector.gather %m[%c0, %j] [%offsets], %mask, %zeros : !m, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
          %x = vector.reduction <add>, %v : vector<4xi32> into i32 KEEP", |r, c, _, j| among(j - 1, 7, r * c)),
    Case("%v = arith.constant dense<1> : vector<4xi32>
          %mask = arith.constant dense<[true, false, false, true]> : vector<4xi1>
          vector.compressstore %m[%c0, %j], %mask, %v : !m, vector<4xi1>, vector<4xi32>", |r, c, _, j| among(j, 2, r * c)),
    Case("%v = vector.load %out[%c0] : memref<8xi32>, vector<4xi32>
          %x = vector.extract %v[%i] : i32 from vector<4xi32> KEEP", |_, _, i, _| among(i, 1, 4)),
    Case("%x = memref.atomic_rmw addi %one, %m[%i, %j] : (i32, !m) -> i32", |r, c, i, j| among(i, 1, r) && among(j, 1, c)),
    Case("%bytes = memref.alloca() : memref<16xi8>
          %v = memref.view %bytes[%i][%j] : memref<16xi8> to memref<?xi16>
          %two = arith.constant 2 : i16
          linalg.fill ins(%two : i16) outs(%v : memref<?xi16>)", |_, _, i, j| among(i, 2 * j, 16)),
    Case("%t = memref.alloca(%i, %j) : !m
          memref.store %one, %t[%c0, %c0] : !m
          %x = memref.load %t[%c0, %c0] : !m KEEP", |_, _, i, j| i > 0 && j > 0 && i * j < 100),
    Case("%part = memref.subview %m[0, 0] [%c2, %j] [1, 1] : !m to memref<?x?xi32, strided<[?, 1]>>
          %v = memref.collapse_shape %part [[0, 1]] : memref<?x?xi32, strided<[?, 1]>> into memref<?xi32, strided<[?]>>
          linalg.fill ins(%one : i32) outs(%v : memref<?xi32, strided<[?]>>)", |r, c, _, j| j == 0 || r > 1 && j == c),
];

/// With vectors of 128 bits.
const ON_SME: &[Case] = &[
    Case(
        "%v = arith.constant dense<1> : vector<[4]xi32>
          vector.transfer_write %v, %m[%i, %j] {in_bounds = [true]} : vector<[4]xi32>, !m",
        |r, c, i, j| among(i, 1, r) && among(j, 4, c),
    ),
    Case(
        "%tile = arm_sme.zero : vector<[4]x[4]xi32>
          arm_sme.tile_store %tile, %m[%i, %j] : !m, vector<[4]x[4]xi32>",
        |r, c, i, j| among(i, 4, r) && among(j, 4, c),
    ),
    Case(
        "%tile = arm_sme.zero : vector<[4]x[4]xi32>
          %mask = vector.create_mask %i, %j : vector<[4]x[4]xi1>
          arm_sme.tile_store %tile, %m[%c1, %c3], %mask : !m, vector<[4]x[4]xi32>",
        |r, c, i, j| i.min(j) <= 0 || among(1, i.min(4), r) && among(3, j.min(4), c),
    ),
];

const INDICES: [i64; 11] = [i64::MIN, -2, -1, 0, 1, 2, 3, 4, 6, 1 << 62, i64::MAX];

fn function((number, case): (usize, &&Case)) -> String {
    let body = case
        .0
        .replace("KEEP", "\n memref.store %x, %out[%c0] : memref<8xi32>");
    format!(
        "func.func @f{number}(%m: !m, %i: index, %j: index, %out: memref<8xi32>) {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %c2 = arith.constant 2 : index
           %c3 = arith.constant 3 : index
           %one = arith.constant 1 : i32
           %c31 = arith.constant 31 : i32
           {body}
           return
         }}\n"
    )
}

fn refuses_exactly_what_is_invalid(target: Target, tables: &[&[Case]], guard: Guard) {
    let cases = Vec::from_iter(tables.iter().copied().flatten());
    let source = "!m = memref<?x?xi32>\n".to_owned()
        + &String::from_iter(cases.iter().enumerate().map(function));
    let mut options = ProcessOptions::default();
    (options.guard, options.guard_heap) = (guard, true);
    options.vector_length = (target == Target::ArmSme).then_some(128);
    let program = match target {
        Target::Vulkan => (Compiler::new(target).device(Device::open().unwrap().profile().clone()))
            .compile(source)
            .unwrap()
            .load(),
        _ => Compiler::new(target)
            .compile(source)
            .unwrap()
            .load_in_child(&options),
    };
    let (program, mut faults) = (program.unwrap(), Vec::new());
    for (number, Case(body, is_valid)) in cases.into_iter().enumerate() {
        let calls = [[4, 6], [1, 3]]
            .into_iter()
            .flat_map(|shape| INDICES.map(|i| INDICES.map(|j| (shape, i, j))).concat());
        let fault = |([rows, columns], i, j): ([usize; 2], i64, i64)| {
            let mut arguments = [
                counting(&[rows, columns]),
                index(i),
                index(j),
                counting(&[8]),
            ];
            let outcome = program.call(&format!("f{number}"), &mut arguments);
            // A launch plan also refuses what is valid, but beyond its 32 bits.
            let is_huge =
                target == Target::Vulkan && [i, j].iter().any(|it| it.unsigned_abs() > 1 << 31);
            let is_right = match (
                &outcome,
                is_valid(rows as i128, columns as i128, i.into(), j.into()),
            ) {
                (Ok(_), is_valid) => is_valid,
                (Err(Error::Runtime(runtime::Error::Crash(_))), _) => false,
                (Err(_), is_valid) => !is_valid || is_huge,
            };
            (!is_right)
                .then(|| format!("{body}\n  {rows}×{columns}, i = {i}, j = {j}: {outcome:?}"))
        };
        faults.extend(calls.filter_map(fault).next());
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn native() {
    refuses_exactly_what_is_invalid(Target::Native, &[EVERYWHERE, ON_A_CPU], Guard::After);
}

#[test]
fn arm_sme() {
    refuses_exactly_what_is_invalid(
        Target::ArmSme,
        &[EVERYWHERE, ON_A_CPU, ON_SME],
        Guard::Before,
    );
}

#[test]
fn ppc_mma() {
    refuses_exactly_what_is_invalid(Target::PpcMma, &[EVERYWHERE, ON_A_CPU], Guard::After);
}

#[test]
fn vulkan() {
    refuses_exactly_what_is_invalid(Target::Vulkan, &[EVERYWHERE], Guard::After);
}
