//! What the host plans: branches that yield arrays, reshapes, assertions, and calls that repeat.
//! The validation layer checks the barriers of every call here.

use matrix_compiler::{Array, Compiler, ElementType, Target};
use matrix_runtime::{
    Error,
    plan::{Executable, LaunchPlan},
    profile::{Feature, Profile},
    vulkan::{Device, Program},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::gemm::device;

fn compile(profile: &Profile, source: &str) -> Executable {
    let compiler = Compiler::new(Target::Vulkan).device(profile.clone());
    let artifact = compiler.compile_named(source, "f.mlir");
    let artifact = artifact.unwrap_or_else(|error| panic!("{error}\n{source}"));
    artifact.executable().unwrap().clone()
}

fn load(device: &Device, source: &str) -> Program {
    device.load(&compile(device.profile(), source)).unwrap()
}

fn words(values: &[i32]) -> Array {
    Array::from_i64(ElementType::I32, &[values.len()], |i| values[i].into())
}

/// A function's body over `tensor<?xi32>`, and what it computes under each set of conditions.
struct Branches {
    rng: StdRng,
    text: String,
    names: usize,
}

const CONDITIONS: usize = 3;

/// A tensor's name, and its elements for each value of the conditions' bits.
type Tensor = (String, Vec<Vec<i32>>);

impl Branches {
    fn draw(&mut self, visible: &[Tensor], depth: usize) -> Tensor {
        let [(x, xs), (y, ys)] =
            [(); 2].map(|()| &visible[self.rng.random_range(0..visible.len())]);
        self.names += 1;
        let name = format!("%t{}", self.names);
        let sum = |x: &Vec<i32>, y: &Vec<i32>| x.iter().zip(y).map(|(x, y)| x + y).collect();
        let values = match self.rng.random_range(0..if depth < 2 { 7 } else { 4 }) {
            0 => return (x.clone(), xs.clone()),
            1 => {
                self.text += &format!("{name} = arith.addi {x}, {y} : !t\n");
                xs.iter().zip(ys).map(|(x, y)| sum(x, y)).collect()
            }
            // In place where it can be, so a write reaches the chosen buffer.
            2 => {
                self.text += &format!("{name} = tensor.insert %seven into {x}[%c1] : !t\n");
                let inserted = |x: &Vec<i32>| [&x[..1], &[7], &x[2..]].concat();
                xs.iter().map(inserted).collect()
            }
            3 => {
                self.text += &format!(
                    "{name}_both = tensor.concat dim(0) {x}, {y} : (!t, !t) -> !t
                     {name} = tensor.extract_slice {name}_both[1] [%n] [1] : !t to !t\n"
                );
                let shifted = |(x, y): (&Vec<i32>, &Vec<i32>)| [&x[1..], &y[..1]].concat();
                xs.iter().zip(ys).map(shifted).collect()
            }
            _ => {
                let bit = self.rng.random_range(0..CONDITIONS);
                self.text += &format!("{name} = scf.if %k{bit} -> !t {{\n");
                let [then, otherwise] = ["} else {\n", "}\n"].map(|end| {
                    let (yielded, values) = self.draw(visible, depth + 1);
                    self.text += &format!("scf.yield {yielded} : !t\n{end}");
                    values
                });
                let chosen = |case: usize| [&otherwise, &then][case >> bit & 1][case].clone();
                (0..1 << CONDITIONS).map(chosen).collect()
            }
        };
        (name, values)
    }
}

#[test]
fn drawn_branches_choose_between_arrays() {
    let (device, inputs) = (device(), [[1, 2, 3, 4, 5], [100, 200, 300, 400, 500]]);
    let mut plans_that_choose = 0;
    for seed in 0..24 {
        let mut body = Branches {
            rng: StdRng::seed_from_u64(seed),
            text: String::new(),
            names: 0,
        };
        let input = |i: usize| (format!("%x{i}"), vec![inputs[i].to_vec(); 1 << CONDITIONS]);
        let mut tensors = vec![input(0), input(1)];
        for _ in 0..6 {
            tensors.push(body.draw(&tensors[tensors.len().saturating_sub(3)..], 0));
        }
        let [(first, firsts), (second, seconds)] = tensors.last_chunk().unwrap();
        let source = format!(
            "!t = tensor<?xi32>
             func.func @f(%x0: !t, %x1: !t, %k0: i1, %k1: i1, %k2: i1) -> (!t, !t) {{
               %c0 = arith.constant 0 : index
               %c1 = arith.constant 1 : index
               %seven = arith.constant 7 : i32
               %n = tensor.dim %x0, %c0 : !t
               {} return {first}, {second} : !t, !t
             }}",
            body.text
        );
        let program = load(&device, &source);
        plans_that_choose +=
            usize::from(program.plan().to_json().contains(r#"["==", {"variable""#));
        // Twice, so that each call is also replayed.
        for case in (0..2 << CONDITIONS).map(|call| call % (1 << CONDITIONS)) {
            let bit = |i: usize| Array::from_i64(ElementType::I1, &[], |_| case as i64 >> i & 1);
            let mut arguments = vec![words(&inputs[0]), words(&inputs[1])];
            arguments.extend((0..CONDITIONS).map(bit));
            let wanted = [words(&firsts[case]), words(&seconds[case])];
            let results = program.run("f", &mut arguments).unwrap();
            assert_eq!(results, wanted, "case {case} of {source}");
        }
    }
    assert!(plans_that_choose >= 12, "{plans_that_choose}");
}

#[test]
fn a_write_reaches_the_memref_that_was_chosen() {
    let program = load(
        &device(),
        "!m = memref<?xi32>
         func.func @f(%x: !m, %y: !m, %k: i1) {
           %chosen = arith.select %k, %x, %y : !m
           linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = [\"parallel\"]} outs(%chosen : !m) {
           ^bb0(%old: i32):
             %i = linalg.index 0 : index
             %same = memref.load %chosen[%i] : !m
             %new = arith.addi %old, %same : i32
             linalg.yield %new : i32
           }
           return
         }",
    );
    for (k, wanted) in [
        (1, [&[2, 4][..], &[5, 6, 7]]),
        (0, [&[1, 2], &[10, 12, 14]]),
    ] {
        let k = Array::from_i64(ElementType::I1, &[], |_| k);
        let mut arguments = [words(&[1, 2]), words(&[5, 6, 7]), k];
        program.run("f", &mut arguments).unwrap();
        assert_eq!(arguments[..2], wanted.map(words));
    }
}

/// Ops that give `name`, a tensor of these sizes, which are `i64` values.
fn draw_shape(rng: &mut StdRng, name: &str, sizes: &[&str], depth: usize) -> String {
    let (count, inner) = (sizes.len(), format!("{name}i"));
    let of = |count: usize| format!("tensor<{count}xi64>");
    let (ty, at) = (of(count), rng.random_range(0..count));
    let kind = if depth < 3 { rng.random_range(0..8) } else { 0 };
    let mut draw = |name: &str, sizes: &[&str]| draw_shape(rng, name, sizes, depth + 1);
    let mut spoilt = sizes.to_vec();
    spoilt[at] = "%junk";
    match kind {
        1 if at > 0 => format!(
            "{}{}{name} = tensor.concat dim(0) {inner}, {name}j : ({}, {}) -> {ty}\n",
            draw(&inner, &sizes[..at]),
            draw(&format!("{name}j"), &sizes[at..]),
            of(at),
            of(count - at)
        ),
        2 => format!(
            "{}{name} = tensor.insert {} into {inner}[%c{at}] : {ty}\n",
            draw(&inner, &spoilt),
            sizes[at]
        ),
        3 => format!(
            "{}{}{name} = tensor.insert_slice {name}j into {inner}[{at}] [1] [1] : {} into {ty}\n",
            draw(&inner, &spoilt),
            draw(&format!("{name}j"), &sizes[at..=at]),
            of(1)
        ),
        4 => format!(
            "{}{name} = tensor.extract_slice {inner}[1] [{count}] [1] : {} to {ty}\n",
            draw(&inner, &[&["%junk"], sizes].concat()),
            of(count + 1)
        ),
        5 => format!(
            "{}{name}k = arith.constant dense<{:?}> : {ty}
             {name}j = arith.addi {inner}, {name}k : {ty}
             {name} = linalg.sub ins({name}j, {name}k : {ty}, {ty}) outs({inner} : {ty}) -> {ty}\n",
            draw(&inner, sizes),
            (0..count as i64).map(|i| 2 - 3 * i).collect::<Vec<_>>()
        ),
        6 => {
            let size = format!("{name}j");
            spoilt[at] = &size;
            let extracted = format!("{size} = tensor.extract {inner}[%c{at}] : {ty}\n");
            let renamed = format!("{name} = tensor.cast {name}k : {ty} to {ty}\n");
            draw(&inner, sizes) + &extracted + &draw(&format!("{name}k"), &spoilt) + &renamed
        }
        _ => format!(
            "{name} = tensor.from_elements {} : {ty}\n",
            sizes.join(", ")
        ),
    }
}

#[test]
fn drawn_shapes_are_worked_out_on_the_host() {
    let device = device();
    let constants = (0..8).map(|i| format!("%c{i} = arith.constant {i} : index\n"));
    let constants: String = constants.collect();
    for seed in 0..32 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut sizes = [("%rows", 5), ("%two", 2), ("%given", 3)];
        sizes.shuffle(&mut rng);
        let source = format!(
            "func.func @f(%x: tensor<?x6xi32>, %given: i64) -> tensor<?x?x?xi32> {{
               {constants} %two = arith.constant 2 : i64
               %junk = arith.constant 99 : i64
               %n = tensor.dim %x, %c0 : tensor<?x6xi32>
               %rows = arith.index_cast %n : index to i64
               {} %y = tensor.reshape %x(%s) : (tensor<?x6xi32>, tensor<3xi64>) -> tensor<?x?x?xi32>
               %z = arith.addi %y, %y : tensor<?x?x?xi32>
               return %z : tensor<?x?x?xi32>
             }}",
            draw_shape(&mut rng, "%s", &sizes.map(|it| it.0), 0)
        );
        let program = load(&device, &source);
        let call = |given| {
            let x = Array::from_i64(ElementType::I32, &[5, 6], |i| i as i64);
            program.run(
                "f",
                &mut [x, Array::from_i64(ElementType::I64, &[], |_| given)],
            )
        };
        let wanted = Array::from_i64(ElementType::I32, &sizes.map(|it| it.1), |i| 2 * i as i64);
        assert_eq!(call(3).unwrap(), [wanted], "{source}");
        let refusal = call(4).unwrap_err().to_string();
        assert!(
            refusal.contains("tensor.reshape at f.mlir:") && refusal.ends_with("has 30 and 40"),
            "{refusal}"
        );
    }
}

fn failure(program: &Program, arguments: &mut [Array]) -> Option<String> {
    match program.run("f", arguments) {
        Ok(_) => None,
        Err(Error::Assertion(message)) => Some(message),
        Err(other) => panic!("{other}"),
    }
}

/// Each stage takes 1 from every element, and asserts that none is 0. Some stages are one kernel.
#[test]
fn the_first_of_drawn_assertions_to_fail_is_the_error() {
    const STAGES: usize = 5;
    let device = device();
    for seed in 0..8 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut source = "func.func @f(%t0: tensor<?xi32>) -> tensor<?xi32> {
            %c0 = arith.constant 0 : index  %zero = arith.constant 0 : i32  %one = arith.constant 1 : i32\n"
            .to_owned();
        let mut sees_all = Vec::new();
        for stage in 0..STAGES {
            let check = |x: &str| {
                format!(
                    "%ok{stage} = arith.cmpi sgt, {x}, %zero : i32  cf.assert %ok{stage}, \"stage {stage}\""
                )
            };
            let kind = rng.random_range(0..3);
            let (before, inside) = match kind {
                0 => (String::new(), check("%x")),
                1 => (
                    String::new(),
                    format!(
                        "%low = arith.cmpi slt, %x, %one : i32  scf.if %low {{ {} }}",
                        check("%x")
                    ),
                ),
                _ => (
                    format!(
                        "%e{stage} = tensor.extract %t{stage}[%c0] : tensor<?xi32>  {}",
                        check(&format!("%e{stage}"))
                    ),
                    String::new(),
                ),
            };
            sees_all.push(kind < 2);
            source += &format!(
                "{before} %t{} = linalg.map ins(%t{stage} : tensor<?xi32>) outs(%t{stage} : tensor<?xi32>) \
                 (%x: i32, %old: i32) {{ {inside} %y = arith.subi %x, %one : i32  linalg.yield %y : i32 }}\n",
                stage + 1
            );
        }
        let program = load(
            &device,
            &format!("{source} return %t{STAGES} : tensor<?xi32> }}"),
        );
        for (least, at) in (0..=STAGES).flat_map(|least| [(least, 0), (least, 299)]) {
            let mut x = [9; 300];
            x[at] = least as i32;
            let wanted = (least..STAGES).find(|&stage| at == 0 || sees_all[stage]);
            let given = failure(&program, &mut [words(&x)]);
            assert_eq!(given.is_some(), wanted.is_some(), "{given:?} of {source}");
            if let Some((given, stage)) = given.zip(wanted) {
                let start = format!(
                    "@f failed: stage {stage} (cf.assert at f.mlir:{}:",
                    stage + 3
                );
                assert!(given.starts_with(&start), "{given} of {source}");
            }
        }
        // A failure leaves no flag behind.
        assert_eq!(
            program.run("f", &mut [words(&[9; 300])]).unwrap(),
            [words(&[4; 300])]
        );
    }
}

#[test]
fn a_gather_stays_in_bounds_whether_or_not_an_assertion_guards_it() {
    let device = device();
    for (guard, message) in [
        (
            r#"cf.assert %ok, "no such row""#,
            "no such row (cf.assert at f.mlir:6:",
        ),
        ("", "an index of tensor.extract at f.mlir:7:"),
    ] {
        let source = format!(
            "func.func @f(%table: tensor<3xi32>, %rows: tensor<2xindex>) -> tensor<2xi32> {{
               %c3 = arith.constant 3 : index
               %empty = tensor.empty() : tensor<2xi32>
               %y = linalg.map ins(%rows : tensor<2xindex>) outs(%empty : tensor<2xi32>) (%row: index, %old: i32) {{
                 %ok = arith.cmpi ult, %row, %c3 : index
                 {guard}
                 %x = tensor.extract %table[%row] : tensor<3xi32>
                 linalg.yield %x : i32
               }}
               return %y : tensor<2xi32>
             }}"
        );
        let program = load(&device, &source);
        let arguments = |row| {
            let rows = Array::from_i64(ElementType::Index, &[2], |i| [0, row][i]);
            [words(&[10, 20, 30]), rows]
        };
        for row in [3, -1, 1 << 29, 1 << 32] {
            let given = failure(&program, &mut arguments(row)).unwrap();
            assert!(given.contains(message), "{given}");
        }
        assert_eq!(
            program.run("f", &mut arguments(2)).unwrap(),
            [words(&[10, 30])]
        );
    }
}

const ADDS_CONSTANTS: &str = "func.func @f(%x: tensor<3xi32>) -> tensor<3xi32> {
  %first = arith.constant dense<[1, 2, 3]> : tensor<3xi32>
  %second = arith.constant dense<[2, 3, 4]> : tensor<3xi32>
  %y = arith.addi %x, %first : tensor<3xi32>
  %z = arith.muli %y, %second : tensor<3xi32>
  return %z : tensor<3xi32>
}";

#[test]
fn a_result_keeps_its_values_through_later_calls_and_after_its_program() {
    let device = device();
    let program = load(&device, ADDS_CONSTANTS);
    let mut chain = vec![device.upload(&words(&[0; 3])).unwrap()];
    for _ in 0..3 {
        drop(program.call("f", &[(&chain[0]).into()]).unwrap());
        let next = program.call("f", &[chain.last().unwrap().into()]);
        chain.extend(next.unwrap());
    }
    drop(program);
    let given: Vec<_> = chain.iter().map(|it| it.download().unwrap()).collect();
    let wanted = [[0, 0, 0], [2, 6, 12], [6, 24, 60], [14, 78, 252]];
    assert_eq!(given, wanted.map(|it| words(&it)));
}

#[test]
fn constants_survive_json_and_files_and_are_checked() {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let executable = compile(device.profile(), ADDS_CONSTANTS);
    let [module, plan, constants] =
        ["k.spv", "k.json", "k.constants.bin"].map(|name| folder.path().join(name));
    executable.write(&module).unwrap();
    let (text, mut bytes) = (
        std::fs::read_to_string(&plan).unwrap(),
        std::fs::read(&constants).unwrap(),
    );
    assert_eq!(bytes, words(&[1, 2, 3, 2, 3, 4]).bytes());
    let (parse, spirv) = (
        |text: &str| LaunchPlan::from_json(text).unwrap(),
        || executable.spirv.clone(),
    );
    for again in [
        Executable::read(&plan),
        Executable::new(parse(&executable.plan.to_json()), spirv()),
        Executable::with_constants(parse(&text), spirv(), bytes.clone()),
    ] {
        let results = device
            .load(&again.unwrap())
            .unwrap()
            .run("f", &mut [words(&[1; 3])]);
        assert_eq!(results.unwrap(), [words(&[4, 9, 16])]);
    }
    let beyond = parse(&text.replace(r#""offset": 12"#, r#""offset": 13"#));
    let beyond = Executable::with_constants(beyond, spirv(), bytes.clone());
    bytes[5] ^= 1;
    std::fs::write(&constants, bytes).unwrap();
    for (outcome, message) in [
        (beyond, "a constant lies beyond its file's end"),
        (
            Executable::read(&plan),
            "k.constants.bin are not those that the plan was written for",
        ),
        (
            Executable::new(parse(&text), spirv()),
            "`Executable::with_constants`",
        ),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_plan_asks_only_for_the_float_widths_that_it_uses() {
    let square = |ty| {
        let source = format!(
            "func.func @f(%a: memref<?x?x{ty}>, %c: memref<?x?x{ty}>) {{
               linalg.matmul ins(%a, %a : memref<?x?x{ty}>, memref<?x?x{ty}>) outs(%c : memref<?x?x{ty}>)
               return
             }}"
        );
        compile(&Profile::default(), &source).plan
    };
    let mut singles_only = Profile::default();
    singles_only.features = Feature::float_controls(32).unwrap().into();
    assert_eq!(square("f32").features, singles_only.features);
    let refusal = square("f64").check(&singles_only).unwrap_err().to_string();
    assert!(
        refusal.contains("shaderFloat64, for f64. Compute in other types"),
        "{refusal}"
    );
}
