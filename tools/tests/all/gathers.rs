//! Map and row kernels whose bodies read a table at computed indices.

use matrix_compiler::{
    Array,
    ElementType::{F32, I64},
    Target,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{
    chains::seeds,
    property::Machine,
    rows::{agrees_with_the_reference, machine},
};

/// Ops that leave an index below `size` in `%name`, from the counters and the element `%id`.
fn drawn_index(rng: &mut StdRng, name: &str, size: i64, loops: [i64; 3]) -> String {
    let along = rng.random_range(0..3);
    let counter = format!("linalg.index {along} : index");
    let source = match rng.random_range(0..5) {
        0..2 if loops[along] <= size => return format!("%{name} = {counter}\n"),
        0..2 => counter,
        2 => "arith.index_castui %id : i16 to index".into(),
        3 => format!("arith.constant {} : index", size - 1),
        _ => format!("arith.addi %i{along}, %i2 : index"),
    };
    format!(
        "%{name}_any = {source}
         %{name}_size = arith.constant {size} : index
         %{name} = arith.remui %{name}_any, %{name}_size : index\n"
    )
}

/// A gather or a sum of gathers from a table that an earlier op made, and a map of its result.
fn drawn_gather(rng: &mut StdRng, number: u64) -> String {
    let loops = [1..4, 4..9, 8..70].map(|it| rng.random_range(it));
    let [rows, width] = [rng.random_range(1..12), loops[2] + rng.random_range(-2..4)];
    let ty = *["f32", "f32", "f64", "bf16", "i8", "i32"]
        .choose(rng)
        .unwrap();
    let kind = if ty.starts_with('i') { 'i' } else { 'f' };
    let shaped = |axes: &str, ty: &str| {
        let sizes = axes
            .chars()
            .map(|it| format!("{}x", loops[it as usize - 'a' as usize]));
        format!("tensor<{}{ty}>", String::from_iter(sizes))
    };
    let map = |axes: &str| {
        let axes = Vec::from_iter(axes.chars().map(String::from));
        format!("affine_map<(a, b, c) -> ({})>", axes.join(", "))
    };
    let id_axes = *["ab", "ba", "abc", "c", "b"].choose(rng).unwrap();
    let out_axes = *["abc", "abc", "acb", "ab", "ac"].choose(rng).unwrap();
    let out_axes = if ty == "bf16" { "abc" } else { out_axes };
    let iterators = ['a', 'b', 'c'].map(|it| {
        if out_axes.contains(it) {
            "parallel"
        } else {
            "reduction"
        }
    });
    let (table, ids, out) = (
        format!("tensor<{rows}x{width}x{ty}>"),
        shaped(id_axes, "i16"),
        shaped(out_axes, ty),
    );
    let source = *["%table", "%table", "%doubled"].choose(rng).unwrap();
    let (row, column) = (
        drawn_index(rng, "row", rows, loops),
        drawn_index(rng, "column", width, loops),
    );
    let column = if width >= loops[2] && rng.random_bool(0.4) {
        "%column = linalg.index 2 : index".into()
    } else {
        column
    };
    format!(
        "func.func @f{number}(%table: {table}, %ids: {ids}, %start: {out}, %size: {}) -> {out} {{
           %doubled = linalg.map {{ arith.add{kind} }} ins(%table, %table : {table}, {table}) outs(%table : {table})
           %y = linalg.generic {{indexing_maps = [{}, {}, {}], iterator_types = {iterators:?}}}
               ins(%ids, %size : {ids}, {0}) outs(%start : {out}) {{
           ^bb0(%id: i16, %unused: i8, %old: {ty}):
             %i0 = linalg.index 0 : index
             %i1 = linalg.index 1 : index
             %i2 = linalg.index 2 : index
             {row}{column}
             %found = tensor.extract {source}[%row, %column] : {table}
             %sum = arith.add{kind} %found, %old : {ty}
             linalg.yield %sum : {ty}
           }} -> {out}
           %z = linalg.map {{ arith.mul{kind} }} ins(%y, %start : {out}, {out}) outs(%y : {out})
           return %z : {out}
         }}\n",
        shaped("abc", "i8"), map(id_axes), map("abc"), map(out_axes)
    )
}

#[test]
fn drawn_gathers_are_kernels_and_agree_with_the_reference() {
    for batch in seeds(10) {
        let mut rng = StdRng::seed_from_u64(batch);
        let module = String::from_iter((0..6).map(|i| drawn_gather(&mut rng, i)));
        let artifact = agrees_with_the_reference(&machine(batch), &module, 1);
        let code = artifact.mlir().unwrap();
        assert!(
            code.matches("llvm.call @matrix_kernel").count() >= 6,
            "{module}"
        );
    }
}

#[test]
fn drawn_subscripts_that_divide_are_kernels() {
    for batch in seeds(5) {
        let mut rng = StdRng::seed_from_u64(batch);
        let module = String::from_iter((0..6).map(|i| {
            let sizes = [3..9, 11..70].map(|it| rng.random_range(it));
            let [(row, rows), (column, columns)] = [("r", sizes[0]), ("c", sizes[1])].map(|(name, size)| {
                let by = rng.random_range(2..6);
                match rng.random_range(usize::from(name == "r")..3) {
                    0 => (name.into(), size),
                    1 => (format!("{name} floordiv {by}"), (size - 1) / by + 1),
                    _ => (format!("({name} + 1) mod {by}"), by),
                }
            });
            let (x, y) = (format!("tensor<{rows}x{columns}xi32>"), format!("tensor<{}x{}xi32>", sizes[0], sizes[1]));
            format!(
                "func.func @f{i}(%x: {x}, %y: {y}) -> {y} {{
                   %z = linalg.generic {{indexing_maps = [affine_map<(r, c) -> ({row}, {column})>, affine_map<(r, c) -> (r, c)>],
                                        iterator_types = [\"parallel\", \"parallel\"]}} ins(%x : {x}) outs(%y : {y}) {{
                   ^bb0(%a: i32, %b: i32):
                     %d = arith.subi %a, %b : i32
                     linalg.yield %d : i32
                   }} -> {y}
                   return %z : {y}
                 }}\n"
            )
        }));
        let code = agrees_with_the_reference(&machine(batch), &module, 1)
            .mlir()
            .unwrap();
        assert!(
            code.matches("llvm.call @matrix_kernel").count() >= 6,
            "{module}"
        );
    }
}

#[test]
fn a_gather_of_rows_in_streaming_mode_has_scalable_vectors() {
    let module = "
      func.func @f(%a: memref<40x40xf32>, %c: memref<40x40xf32> {llvm.noalias}, %d: memref<40x40xf32> {llvm.noalias}) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        scf.for %i = %c0 to %c3 step %c1 {
          linalg.matmul ins(%a, %a : memref<40x40xf32>, memref<40x40xf32>) outs(%c : memref<40x40xf32>)
          linalg.map outs(%d : memref<40x40xf32>) (%old: f32) {
            %row = linalg.index 0 : index
            %column = linalg.index 1 : index
            %third = arith.divui %row, %c3 : index
            %found = memref.load %c[%third, %column] : memref<40x40xf32>
            %sum = arith.addf %found, %old : f32
            linalg.yield %sum : f32
          }
        }
        return
      }";
    agrees_with_the_reference(&Machine::new(Target::ArmSme, 0, None), module, 1);
    let module = module.replace("divui", "shrui");
    let code = agrees_with_the_reference(&Machine::new(Target::ArmSme, 0, None), &module, 1);
    assert!(code.assembly().unwrap().contains("fadd\tz"));
}

#[test]
fn drawn_gathers_of_rows_are_right_and_checked() {
    for batch in seeds(5) {
        let mut rng = StdRng::seed_from_u64(batch);
        let [groups, rows, width] = [3, 9, 70].map(|most| rng.random_range(1..=most));
        let static_width = width.to_string();
        let length = [&*static_width, "?"].choose(&mut rng).copied().unwrap();
        let (table, out) = (
            format!("tensor<11x{length}xf32>"),
            format!("tensor<?x?x{length}xf32>"),
        );
        let module = format!(
            "func.func @f(%table: {table}, %ids: tensor<?x?xi64>, %start: {out}) -> {out} {{
               %y = linalg.generic {{indexing_maps = [affine_map<(g, r, c) -> (r, g)>, affine_map<(g, r, c) -> (g, r, c)>],
                                    iterator_types = [\"parallel\", \"parallel\", \"parallel\"]}}
                   ins(%ids : tensor<?x?xi64>) outs(%start : {out}) {{
               ^bb0(%id: i64, %old: f32):
                 %row = arith.index_cast %id : i64 to index
                 %column = linalg.index 2 : index
                 %zero = arith.constant 0 : i64
                 %is_natural = arith.cmpi sge, %id, %zero : i64
                 cf.assert %is_natural, \"the number is negative\"
                 %found = tensor.extract %table[%row, %column] : {table}
                 %sum = arith.addf %found, %old : f32
                 linalg.yield %sum : f32
               }} -> {out}
               return %y : {out}
             }}");
        let (_, program) = machine(batch).load(&module).unwrap();
        let ids = Vec::from_iter((0..rows * groups).map(|_| rng.random_range(0..11)));
        let call = |ids: &[usize]| {
            program.call(
                "f",
                &[
                    Array::from_f64(F32, &[11, width], |i| i as f64),
                    Array::from_i64(I64, &[rows, groups], |i| ids[i] as i64),
                    Array::from_f64(F32, &[groups, rows, width], |i| 1000.0 * i as f64),
                ],
            )
        };
        let y = &call(&ids).unwrap()[0];
        for i in 0..y.len() {
            let id = ids[i / width % rows * groups + i / width / rows];
            assert_eq!(
                y.get_f64(i),
                (1000 * i + id * width + i % width) as f64,
                "{module}"
            );
        }
        let error = call(&[&ids[1..], &[11]].concat()).unwrap_err().to_string();
        assert!(error.contains("tensor.extract"), "{error}");
        let error = call(&[&[usize::MAX], &ids[1..]].concat())
            .unwrap_err()
            .to_string();
        assert!(error.contains("the number is negative"), "{error}");
    }
}
