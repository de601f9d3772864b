//! The library, as a program that embeds it uses it.

use std::thread;

use matrix_compiler::{
    Array, Compiler, ElementType, Error, Program, Reference, Target, View,
    melior::{
        Context,
        dialect::DialectRegistry,
        ir::{Module, operation::OperationLike},
        pass::PassManager,
        utility::parse_pass_pipeline,
    },
    register_dialects, register_passes,
    runtime::{
        self,
        cpu::{Guard, ProcessOptions},
        ndarray::{Array2, s},
        vulkan::Device,
    },
};

const MATMUL: &str = "\
!any = memref<?x?xi32, strided<[?, ?], offset: ?>>
func.func @matmul(%a: !any, %b: memref<?x?xi32>, %c: memref<?x?xi32>) {
  linalg.matmul ins(%a, %b : !any, memref<?x?xi32>) outs(%c : memref<?x?xi32>)
  return
}";

const F32_MATMUL: &str = "\
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}";

fn matrix(rows: usize, columns: usize) -> Array2<i32> {
    Array2::from_shape_fn((rows, columns), |(i, j)| (i * 7 + j * 3) as i32 % 11 - 4)
}

fn load(target: Target, source: &str) -> Program {
    let mut compiler = Compiler::new(target);
    if target == Target::Vulkan {
        compiler = compiler.device(Device::open().unwrap().profile().clone());
    }
    compiler
        .compile_named(source, "in.mlir")
        .unwrap()
        .load()
        .unwrap()
}

#[test]
fn ndarray_views_with_any_strides_work_everywhere() {
    let (a, b) = (matrix(9, 14), matrix(5, 7));
    let (a, b) = (a.slice(s![..;-1, 1..;2]), b.t());
    let mut expected = matrix(9, 11);
    let product = &expected.slice(s![.., 1..;2]) + &a.dot(&b);
    expected.slice_mut(s![.., 1..;2]).assign(&product);
    for target in [Target::Native, Target::PpcMma, Target::Vulkan] {
        let mut c = matrix(9, 11);
        let arguments: [View; 3] = [a.into(), b.into(), c.slice_mut(s![.., 1..;2]).into()];
        load(target, MATMUL).call("matmul", arguments).unwrap();
        assert_eq!(c, expected, "{target}");
    }
}

#[test]
fn unsuitable_arguments_are_refused_before_the_call() {
    let program = load(Target::Native, MATMUL);
    let (wide, mut square) = (matrix(2, 3), matrix(2, 2));
    let refusal = |arguments: Vec<View>| match program.call("matmul", arguments) {
        Err(Error::Arguments(diagnostic)) => diagnostic.to_string(),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        refusal(vec![
            wide.view().into(),
            wide.view().into(),
            square.view_mut().into()
        ]),
        "in.mlir:3:3: error: linalg.matmul needs dimension 1 of argument 0 (3) and dimension 0 of argument 1 (2) to be equal"
    );
    assert_eq!(
        refusal(vec![
            wide.view().into(),
            wide.t().into(),
            square.view().into()
        ]),
        "in.mlir:2:1: error: @matmul may write to argument 2, which needs a mutable view"
    );
    assert_eq!(
        refusal(vec![
            wide.view().into(),
            View::new(&[0f32; 6], &[3, 2]).unwrap(),
            square.view_mut().into()
        ]),
        "in.mlir:2:1: error: argument 1 of @matmul is memref<?x?xi32>, but got 3x2xf32"
    );
    assert_eq!(square, matrix(2, 2));
}

#[test]
fn sizes_and_writes_are_followed_through_calls_and_views() {
    let source = "
      func.func private @copy(%from: memref<?xf32>, %to: memref<?xf32>) {
        linalg.copy ins(%from : memref<?xf32>) outs(%to : memref<?xf32>)
        return
      }
      func.func @outer(%from: memref<?xf32>, %to: memref<4xf32>) {
        %cast = memref.cast %to : memref<4xf32> to memref<?xf32>
        call @copy(%from, %cast) : (memref<?xf32>, memref<?xf32>) -> ()
        return
      }";
    let artifact = Compiler::new(Target::Native).compile(source).unwrap();
    let mut drawn = artifact.random_arguments("outer", 64, 0).unwrap();
    assert_eq!(drawn[0].shape(), [4]);
    let (program, short) = (
        artifact.load().unwrap(),
        Array::zeros(ElementType::F32, &[3]),
    );
    let [from, to] = &mut drawn[..] else { panic!() };
    assert!(matches!(
        program.call("outer", [&*from, &*to]),
        Err(Error::Arguments(_))
    ));
    assert!(matches!(
        program.call("outer", [View::from(&short), (&mut *to).into()]),
        Err(Error::Arguments(_))
    ));
    program
        .call("outer", [View::from(&*from), (&mut *to).into()])
        .unwrap();
    assert_eq!(from, to);
}

#[test]
fn packed_functions_are_checked_as_their_originals_are() {
    let source = "
      func.func @layer(%x: memref<?x?xi32>, %w: memref<7x5xi32> {matrix.packed}, %y: memref<?x5xi32>) {
        linalg.matmul ins(%x, %w : memref<?x?xi32>, memref<7x5xi32>) outs(%y : memref<?x5xi32>)
        return
      }";
    let (program, w) = (load(Target::Native, source), matrix(7, 5));
    let packed = program.call("layer_pack_1", [w.view()]).unwrap().remove(0);
    let call = |x: &Array2<i32>, y: View| {
        program.call("layer_packed", [x.view().into(), View::from(&packed), y])
    };
    let mut y = Array2::<i32>::zeros((3, 5));
    for x in [matrix(4, 7), matrix(3, 6)] {
        assert!(matches!(
            call(&x, y.view_mut().into()),
            Err(Error::Arguments(_))
        ));
    }
    let x = matrix(3, 7);
    assert!(matches!(
        call(&x, y.view().into()),
        Err(Error::Arguments(_))
    ));
    call(&x, y.view_mut().into()).unwrap();
    assert_eq!(y, x.dot(&w));
}

#[test]
fn threads_compile_and_call_at_once() {
    let shared = load(Target::Native, MATMUL);
    let work = |i: usize| {
        let (a, mut c) = (
            matrix(20 + i, 20 + i),
            Array2::<i32>::zeros((20 + i, 20 + i)),
        );
        shared
            .call(
                "matmul",
                [View::from(a.view()), a.view().into(), c.view_mut().into()],
            )
            .unwrap();
        assert_eq!(c, a.dot(&a));
        let compiler = Compiler::new([Target::ArmSme, Target::PpcMma][i % 2]);
        compiler.compile(F32_MATMUL).unwrap().object().unwrap()
    };
    let objects = thread::scope(|scope| {
        [0, 1, 2, 3]
            .map(|i| scope.spawn(move || work(i)))
            .map(|thread| thread.join().unwrap())
    });
    assert!(objects[0] == objects[2] && objects[1] == objects[3] && objects[0] != objects[1]);
}

#[test]
fn a_callers_module_may_hold_aligned_resources() {
    let registry = DialectRegistry::new();
    register_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    let source = include_str!("../../../lit-tests/run/aligned-resources.mlir");
    let module = Module::parse(&context, source).unwrap();
    let artifact = Compiler::new(Target::Native).compile_module(&context, &module);
    let results = artifact
        .unwrap()
        .load()
        .unwrap()
        .call("main", &[] as &[Array]);
    assert_eq!(results.unwrap()[0].get_i64(0), 321);
}

#[test]
fn the_passes_run_in_the_callers_own_pass_manager() {
    let registry = DialectRegistry::new();
    register_dialects(&registry);
    register_passes();
    let context = Context::new_with_registry(&registry, true);
    let mut module = Module::parse(&context, F32_MATMUL).unwrap();
    let before = module.as_operation().to_string();
    let artifact = Compiler::new(Target::PpcMma)
        .compile_module(&context, &module)
        .unwrap();
    assert!(
        artifact.outcomes()[0]
            .instruction
            .as_ref()
            .unwrap()
            .contains("xvf32ger")
    );
    assert_eq!(module.as_operation().to_string(), before);

    let manager = PassManager::new(&context);
    let pipeline = "builtin.module(cse,matrix-lower-contractions{target=ppc-mma})";
    parse_pass_pipeline(manager.as_operation_pass_manager(), pipeline).unwrap();
    manager.run(&mut module).unwrap();
    assert!(module.as_operation().verify());
    assert!(module.as_operation().to_string().contains("ppc_mma."));
}

#[test]
fn a_context_without_our_dialects_is_named_as_the_cause() {
    let bare = Context::new();
    bare.set_allow_unregistered_dialects(true);
    let function = r#""func.func"() <{function_type = () -> (), sym_name = "f"}> ({ "func.return"() : () -> () }) : () -> ()"#;
    let error = Compiler::new(Target::PpcMma)
        .compile_module(&bare, &Module::parse(&bare, function).unwrap());
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("`register_dialects`")
    );

    let upstream = DialectRegistry::new();
    matrix_compiler::melior::utility::register_all_dialects(&upstream);
    register_passes();
    let context = Context::new_with_registry(&upstream, false);
    let (mut module, manager) = (
        Module::parse(&context, F32_MATMUL).unwrap(),
        PassManager::new(&context),
    );
    let pipeline = "builtin.module(matrix-lower-contractions{target=ppc-mma})";
    parse_pass_pipeline(manager.as_operation_pass_manager(), pipeline).unwrap();
    let (outcome, diagnostics) =
        matrix_dialects::collect_diagnostics(&context, || manager.run(&mut module));
    assert!(
        outcome.is_err()
            && diagnostics
                .last()
                .unwrap()
                .message
                .contains("`register_dialects`")
    );
}

#[test]
fn errors_say_what_kind_they_are() {
    let power = Compiler::new(Target::PpcMma);
    assert!(matches!(
        power.compile("func.func @f() { %0 = arith.what }"),
        Err(Error::Invalid(_))
    ));
    assert!(matches!(
        power.compile("module {".repeat(200_000)),
        Err(Error::Invalid(_))
    ));
    let artifact = power.compile(MATMUL).unwrap();
    assert!(artifact.remarks()[0].message.contains("s32 × s32"));
    assert!(matches!(artifact.executable(), Err(Error::Usage(_))));
    assert!(matches!(
        power.require_engine(true).compile(MATMUL),
        Err(Error::Unsupported(_))
    ));

    let external =
        "func.func private @nowhere()\nfunc.func @f() { call @nowhere() : () -> ()\n return }";
    let artifact = Compiler::new(Target::Native).compile(external).unwrap();
    for loaded in [
        artifact.load(),
        artifact.load_in_child(&ProcessOptions::default()),
    ] {
        assert!(loaded.err().unwrap().to_string().contains("nowhere"));
    }
}

#[test]
fn a_child_catches_stray_accesses_and_can_be_called_again() {
    let source = "
      func.func @argument(%buffer: memref<?xi8>, %at: index) -> i8 {
        %value = memref.load %buffer[%at] : memref<?xi8>
        return %value : i8
      }
      func.func @heap(%unused: memref<?xi8>, %at: index) -> memref<16xi8> {
        %buffer = memref.alloc() : memref<16xi8>
        %one = arith.constant 1 : i8
        memref.store %one, %buffer[%at] : memref<16xi8>
        return %buffer : memref<16xi8>
      }";
    for target in [Target::Native, Target::ArmSme] {
        let artifact = Compiler::new(target).checks(false).compile(source).unwrap();
        for (guard, function, stray) in [
            (Guard::After, "argument", 3),
            (Guard::Before, "argument", usize::MAX),
            (Guard::After, "heap", 16),
        ] {
            let mut options = ProcessOptions::default();
            (options.guard, options.guard_heap) = (guard, true);
            let program = artifact.load_in_child(&options).unwrap();
            let call = |at: usize| {
                program.call(
                    function,
                    [View::new(&[1i8, 2, 3], &[3]).unwrap(), View::scalar(&at)],
                )
            };
            assert!(
                matches!(call(stray), Err(Error::Runtime(runtime::Error::Crash(_)))),
                "{target} {function} {stray}"
            );
            assert!(call(2).is_ok());
        }
    }
}

#[test]
fn parts_run_on_threads_of_their_own() {
    let source = "
      llvm.func @matrix_parallel_for(!llvm.ptr, !llvm.ptr, i64)
      llvm.func @pthread_self() -> i64
      llvm.func internal @task(%threads: !llvm.ptr, %part: i64, %parts: i64) {
        %thread = llvm.call @pthread_self() : () -> i64
        %slot = llvm.getelementptr %threads[%part] : (!llvm.ptr, i64) -> !llvm.ptr, i64
        llvm.store %thread, %slot : i64, !llvm.ptr
        // A part waits for the next, which an idle thread must take.
        %one = llvm.mlir.constant(1 : i64) : i64
        %none = llvm.mlir.constant(0 : i64) : i64
        %after = llvm.add %part, %one : i64
        %next = llvm.urem %after, %parts : i64
        %its = llvm.getelementptr %threads[%next] : (!llvm.ptr, i64) -> !llvm.ptr, i64
        llvm.br ^wait
      ^wait:
        %other = llvm.load volatile %its : !llvm.ptr -> i64
        %is_waiting = llvm.icmp \"eq\" %other, %none : i64
        llvm.cond_br %is_waiting, ^wait, ^done
      ^done:
        llvm.return
      }
      func.func @split(%threads: memref<4xi64>, %most: i64) {
        %index = memref.extract_aligned_pointer_as_index %threads : memref<4xi64> -> index
        %address = arith.index_cast %index : index to i64
        %context = llvm.inttoptr %address : i64 to !llvm.ptr
        %task = llvm.mlir.addressof @task : !llvm.ptr
        llvm.call @matrix_parallel_for(%task, %context, %most) : (!llvm.ptr, !llvm.ptr, i64) -> ()
        return
      }";
    for target in [Target::Native, Target::PpcMma] {
        let program = Compiler::new(target)
            .threads(3)
            .compile(source)
            .unwrap()
            .load()
            .unwrap();
        for (most, parts) in [(1i64, 1), (2, 2), (100, 3)] {
            let mut threads = [0i64; 4];
            program
                .call(
                    "split",
                    [
                        View::new_mut(&mut threads, &[4]).unwrap(),
                        View::scalar(&most),
                    ],
                )
                .unwrap();
            assert_eq!(
                threads.map(|thread| thread != 0),
                [0, 1, 2, 3].map(|part| part < parts)
            );
            assert_ne!(threads[0], threads[1]);
        }
    }
}

#[test]
fn a_matmul_on_threads_agrees_with_the_reference_and_a_wrong_one_does_not() {
    let artifact = Compiler::new(Target::Native)
        .threads(3)
        .compile(F32_MATMUL)
        .unwrap();
    let before = artifact.random_arguments("matmul", 301, 1).unwrap();
    let mut after = before.clone();
    artifact.load().unwrap().call("matmul", &mut after).unwrap();
    let reference = Reference::new(F32_MATMUL, "in.mlir").unwrap();
    let agreement = reference
        .check(&artifact, "matmul", &before, &after, &[])
        .unwrap();
    assert_eq!(agreement.values, 3 * 301 * 301);

    let mut values = after[2].to_vec::<f32>().unwrap();
    values[302] += 0.02;
    after[2] = Array::from_slice(&values, &[301, 301]).unwrap();
    let error = reference
        .check(&artifact, "matmul", &before, &after, &[])
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("1 of 90601 values, the first at [1, 1]"),
        "{error}"
    );
}

#[test]
fn arrays_stay_on_the_device_between_calls() {
    let device = Device::open().unwrap();
    let artifact = Compiler::new(Target::Vulkan)
        .device(device.profile().clone())
        .compile(MATMUL)
        .unwrap();
    let program = device.load(artifact.executable().unwrap()).unwrap();
    let (a, zeros) = (matrix(6, 6), Array2::<i32>::zeros((6, 6)));
    let [a_there, square, cube] = [&a, &zeros, &zeros]
        .map(|array| device.upload(&View::from(array.view()).to_array()).unwrap());
    program
        .call(
            "matmul",
            &[(&a_there).into(), (&a_there).into(), (&square).into()],
        )
        .unwrap();
    program
        .call(
            "matmul",
            &[(&square).into(), (&a_there).into(), (&cube).into()],
        )
        .unwrap();
    assert_eq!(
        cube.download().unwrap().to_ndarray::<i32>().unwrap(),
        a.dot(&a).dot(&a).into_dyn()
    );
}
