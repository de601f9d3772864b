//! Calls in this process: how they fail, and what they cost.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use matrix_compiler::{
    Array, Compiler, Error, LoadOptions, Target, View,
    runtime::{
        cpu::{Threads, thread_pool},
        ndarray::{Array1, Array2, s},
        vulkan::Device,
    },
};

use super::{counting, index, native};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

pub const PRODUCT: &str = "
  !t = tensor<?x?xi32>
  func.func @product(%a: !t, %b: !t) -> (!t, i32) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i32
    %rows = tensor.dim %a, %c0 : !t
    %columns = tensor.dim %b, %c1 : !t
    %empty = tensor.empty(%rows, %columns) : !t
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : !t) -> !t
    %c = linalg.matmul ins(%a, %b : !t, !t) outs(%zeros : !t) -> !t
    %second = tensor.extract %c[%c0, %c1] : !t
    return %c, %second : !t, i32
  }";

fn matrix(rows: usize, columns: usize) -> Array2<i32> {
    counting(&[rows, columns])
        .to_ndarray()
        .unwrap()
        .into_dimensionality()
        .unwrap()
}

#[test]
fn a_failure_is_a_located_error_and_the_program_goes_on() {
    let source = "\
func.func private @check(%n: index) {
  %four = arith.constant 4 : index
  %is_four = arith.cmpi eq, %n, %four : index
  cf.assert %is_four, \"need 4\"
  return
}
func.func @indirect(%n: index) {
  %f = func.constant @check : (index) -> ()
  func.call @through(%f, %n) : ((index) -> (), index) -> ()
  return
}
func.func private @through(%f: (index) -> (), %n: index) {
  func.call_indirect %f(%n) : (index) -> ()
  return
}
func.func @ones(%n: index) -> tensor<?xf32> {
  %one = arith.constant 1.0 : f32
  %ones = tensor.splat %one[%n] : tensor<?xf32>
  return %ones : tensor<?xf32>
}";
    let program = native(source).load().unwrap();
    for (function, n, expected) in [
        ("indirect", 3, "in.mlir:4:3: error: need 4"),
        ("ones", 1 << 50, "in.mlir:18:11: error: out of memory"),
        (
            "ones",
            1 << 62,
            "in.mlir:18:11: error: an array's size is negative, or too large for any memory",
        ),
        (
            "ones",
            -1,
            "in.mlir:18:11: error: an array's size is negative, or too large for any memory",
        ),
    ] {
        let error = program.call(function, [&index(n)]).unwrap_err();
        assert!(matches!(&error, Error::Stopped(it) if it.position.is_some()));
        assert_eq!(error.to_string(), expected);
        program.call(function, [&index(4)]).unwrap();
    }
}

#[test]
fn a_broadcast_view_cannot_exhaust_memory() {
    let (program, one) = (native(PRODUCT).load().unwrap(), Array1::from_elem(1, 1));
    let vast = one.broadcast((1 << 26, 1 << 26)).unwrap();
    let error = program.call("product", [vast, vast]).unwrap_err();
    assert!(error.to_string().contains("out of memory"), "{error}");
}

#[test]
fn results_go_into_the_callers_buffers_without_allocating() {
    let (program, a, b) = (native(PRODUCT).load().unwrap(), matrix(5, 7), matrix(7, 3));
    let (product, expected) = (program.function("product").unwrap(), a.dot(&b));
    let (mut c, mut second) = (Array2::from_elem((5, 3), 99), [0]);
    let before = ALLOCATIONS.get();
    let mut results = [
        c.view_mut().into(),
        View::new_mut(&mut second, &[]).unwrap(),
    ];
    product
        .call_into(&mut [a.view().into(), b.view().into()], &mut results)
        .unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
    drop(results);
    assert_eq!((&c, second), (&expected, [expected[[0, 1]]]));

    let mut arguments = [a.view().into(), b.view().into()];
    let mut transposed = Array2::<i32>::zeros((3, 5));
    product
        .call_into(
            &mut arguments,
            &mut [transposed.view_mut().reversed_axes().into(), View::none()],
        )
        .unwrap();
    assert_eq!(transposed.t(), expected);
    let error = product.call_into(
        &mut arguments,
        &mut [transposed.view_mut().into(), View::none()],
    );
    assert_eq!(
        error.unwrap_err().to_string(),
        "result 0 of @product is 5x3xi32, but its view is 3x5xi32"
    );
    assert!(
        product
            .call_into(&mut arguments, &mut [c.view().into(), View::none()])
            .is_err()
    );
    assert_eq!(
        product.call(&mut arguments).unwrap()[0]
            .as_slice::<i32>()
            .unwrap(),
        expected.as_slice().unwrap()
    );
}

#[test]
fn results_go_into_the_callers_buffers_from_a_child_and_a_device() {
    let device = Compiler::new(Target::Vulkan).device(Device::open().unwrap().profile().clone());
    for compiler in [Compiler::new(Target::PpcMma), device] {
        let (program, a, b) = (
            compiler.compile(PRODUCT).unwrap().load().unwrap(),
            matrix(5, 7),
            matrix(7, 3),
        );
        let (product, mut c) = (
            program.function("product").unwrap(),
            Array2::<i32>::zeros((5, 3)),
        );
        product
            .call_into(
                &mut [a.view().into(), b.view().into()],
                &mut [c.view_mut().into(), View::none()],
            )
            .unwrap();
        assert_eq!(c, a.dot(&b));
    }
}

#[test]
fn a_writable_tensor_is_updated_in_place() {
    let source = "
      func.func @append(%cache: tensor<4x2xi32> {bufferization.writable = true}, %row: tensor<1x2xi32>, %at: index) -> tensor<4x2xi32> {
        %new = tensor.insert_slice %row into %cache[%at, 0] [1, 2] [1, 1] : tensor<1x2xi32> into tensor<4x2xi32>
        return %new : tensor<4x2xi32>
      }";
    for target in [Target::Native, Target::ArmSme] {
        let artifact = Compiler::new(target).compile(source).unwrap();
        assert!(!artifact.llvm_ir().unwrap().contains("@malloc("));
        let (program, mut cache) = (artifact.load().unwrap(), [0; 8]);
        let append = program.function("append").unwrap();
        assert_eq!(append.updated_argument(0), Some(0));
        let mut call = |at: usize, wants_result: bool| {
            let mut arguments = [
                View::new_mut(&mut cache, &[4, 2])?,
                View::new(&[5, 6], &[1, 2])?,
                View::scalar(&at),
            ];
            match wants_result {
                true => append.call(&mut arguments),
                false => append
                    .call_into(&mut arguments, &mut [View::none()])
                    .map(|()| Vec::new()),
            }
        };
        call(0, false).unwrap();
        assert!(call(4, false).is_err());
        assert_eq!(
            call(2, true).unwrap()[0].as_slice::<i32>().unwrap(),
            [5, 6, 0, 0, 5, 6, 0, 0]
        );
        assert_eq!(cache, [5, 6, 0, 0, 5, 6, 0, 0]);
    }
}

#[test]
fn a_sum_that_overlaps_its_factors_is_right_or_refused() {
    let source = "
      !m = memref<?x?xi32, strided<[?, 1], offset: ?>>
      func.func @product(%a: !m, %b: !m, %c: !m) {
        linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
        return
      }
      func.func @same(%a: !m) {
        linalg.matmul ins(%a, %a : !m, !m) outs(%a : !m)
        return
      }
      func.func @passed_twice(%a: !m) {
        call @product(%a, %a, %a) : (!m, !m, !m) -> ()
        return
      }";
    let device = Compiler::new(Target::Vulkan).device(Device::open().unwrap().profile().clone());
    for compiler in [
        Compiler::new(Target::Native),
        Compiler::new(Target::ArmSme),
        device,
    ] {
        let program = compiler.compile(source).unwrap().load().unwrap();
        let mut a = matrix(75, 75);
        let expected = &a + a.dot(&a);
        program.call("same", [a.view_mut()]).unwrap();
        assert_eq!(a, expected);
        match program.call("passed_twice", [a.view_mut()]) {
            Ok(_) => assert_eq!(a, &expected + expected.dot(&expected)),
            Err(error) => assert!(error.to_string().ends_with("overlaps one of its factors")),
        }
        // These share no element, though their rows alternate in memory.
        let (mut both, b) = (matrix(9, 12), matrix(6, 6));
        let (a, mut c) = both.multi_slice_mut((s![.., ..6], s![.., 6..]));
        let expected = &c + a.dot(&b);
        program
            .call(
                "product",
                [View::from(a.view()), b.view().into(), c.view_mut().into()],
            )
            .unwrap();
        assert_eq!(c, expected);
    }
}

#[test]
fn a_packed_argument_must_come_from_its_own_code() {
    let source = "
      func.func @f(%x: memref<4x64xf32>, %w: memref<64x64xf32> {matrix.packed}, %y: memref<4x64xf32>) {
        linalg.matmul ins(%x, %w : memref<4x64xf32>, memref<64x64xf32>) outs(%y : memref<4x64xf32>)
        return
      }";
    let ones =
        |shape: &[usize]| Array::from_slice(&vec![1f32; shape[0] * shape[1]], shape).unwrap();
    let [own, other] = [Target::Native, Target::PpcMma]
        .map(|it| Compiler::new(it).compile(source).unwrap().load().unwrap());
    let [packed, foreign] =
        [&own, &other].map(|it| it.call("f_pack_1", [&ones(&[64, 64])]).unwrap().remove(0));
    assert_eq!(packed.shape(), foreign.shape());
    let call = |weights: Array| {
        let mut arguments = [ones(&[4, 64]), weights, ones(&[4, 64])];
        own.call("f_packed", &mut arguments)
            .map(|_| arguments[2].get_f64(0))
    };
    for wrong in [Array::zeros(packed.element(), packed.shape()), foreign] {
        assert!(
            call(wrong)
                .unwrap_err()
                .to_string()
                .ends_with("argument 1 must come from @f_pack_1 of this same code")
        );
    }
    assert_eq!(call(packed).unwrap(), 65.);
}

#[test]
fn calls_fit_in_a_small_stack() {
    let source = PRODUCT.to_owned()
        + "
      func.func @reversed(%at: index, %trips: index) -> i32 {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i32
        %large = memref.alloca() : memref<4000000xi32>
        linalg.fill ins(%zero : i32) outs(%large : memref<4000000xi32>)
        scf.for %i = %c0 to %trips step %c1 {
          %unknown = memref.alloca(%at) : memref<?xi32>
          %number = arith.index_cast %i : index to i32
          linalg.fill ins(%number : i32) outs(%unknown : memref<?xi32>)
          %x = memref.load %unknown[%i] : memref<?xi32>
          memref.store %x, %large[%at] : memref<4000000xi32>
        }
        %last = memref.load %large[%at] : memref<4000000xi32>
        return %last : i32
      }";
    let (program, a) = (native(&source).load().unwrap(), matrix(150, 150));
    let calls = || {
        let product = program.call("product", [a.view(), a.view()]).unwrap();
        (
            product,
            program
                .call("reversed", [&index(3_000_000), &index(3)])
                .unwrap(),
        )
    };
    let (product, reversed) = thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(32 << 10)
            .spawn_scoped(scope, calls)
            .unwrap()
            .join()
            .unwrap()
    });
    assert_eq!(
        product[0].to_ndarray::<i32>().unwrap(),
        a.dot(&a).into_dyn()
    );
    assert_eq!(reversed[0].get_i64(0), 2);
}

pub const COUNTER: &str = "
  memref.global @count : memref<i32> = dense<0>
  func.func private @pause() -> i32
  func.func @count_up() -> i32 {
    %count = memref.get_global @count : memref<i32>
    %old = memref.load %count[] : memref<i32>
    %step = call @pause() : () -> i32
    %new = arith.addi %old, %step : i32
    memref.store %new, %count[] : memref<i32>
    return %new : i32
  }";

pub fn with_pause() -> LoadOptions {
    LoadOptions::default().host_function("pause", |_, results| {
        thread::yield_now();
        results[0]
            .assign(&Array::from_slice(&[1], &[]).unwrap())
            .map_err(|it| it.to_string())
    })
}

#[test]
fn calls_that_change_a_global_take_turns() {
    let artifact = Compiler::new(Target::Native)
        .host_function("pause")
        .compile(COUNTER)
        .unwrap();
    let program = artifact.load_with(&with_pause()).unwrap();
    let count_up = || program.function("count_up").unwrap().call(&mut []).unwrap()[0].get_i64(0);
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..100).for_each(|_| _ = count_up())))
    });
    assert_eq!(count_up(), 401);
}

#[test]
fn a_host_function_gets_views_and_can_fail_the_call() {
    let source = "
      func.func private @scale(memref<?xi32, strided<[2]>>, i32)
      func.func @f(%all: memref<6xi32>, %n: index, %by: i32) {
        %even = memref.subview %all[0] [%n] [2] : memref<6xi32> to memref<?xi32, strided<[2]>>
        call @scale(%even, %by) : (memref<?xi32, strided<[2]>>, i32) -> ()
        return
      }";
    let artifact = Compiler::new(Target::Native)
        .host_function("scale")
        .compile_named(source, "in.mlir")
        .unwrap();
    assert!(
        artifact
            .load()
            .unwrap_err()
            .to_string()
            .contains("needs the host function @scale")
    );
    let options = LoadOptions::default().host_function("scale", |arguments, _| {
        let (mut values, by) = (arguments[0].to_array(), arguments[1].get::<i32>().unwrap());
        assert!(by >= 0);
        values
            .as_mut_slice::<i32>()
            .unwrap()
            .iter_mut()
            .for_each(|it| *it *= by);
        (by != 0)
            .then(|| arguments[0].assign(&values).unwrap())
            .ok_or("not by 0".into())
    });
    let (program, mut all) = (artifact.load_with(&options).unwrap(), [1; 6]);
    let mut call = |by: i32| {
        program.call(
            "f",
            [
                View::new_mut(&mut all, &[6])?,
                View::scalar(&2_usize),
                View::scalar(&by),
            ],
        )
    };
    assert_eq!(
        call(0).unwrap_err().to_string(),
        "in.mlir:2:7: error: the host function @scale failed: not by 0"
    );
    assert!(call(-1).unwrap_err().to_string().ends_with("it panicked"));
    call(5).unwrap();
    assert_eq!(all, [5, 1, 5, 1, 1, 1]);
    assert!(
        Compiler::new(Target::Native)
            .host_function("f")
            .compile(source)
            .is_err()
    );
}

#[test]
fn programs_share_the_callers_threads() {
    struct Watched(Arc<dyn Threads>, AtomicUsize);
    impl Threads for Watched {
        fn count(&self) -> usize {
            self.0.count()
        }

        fn run(&self, copies: usize, work: &(dyn Fn() + Sync)) {
            // A pool that does nothing, or too much, changes no result.
            if self.1.fetch_add(1, Ordering::Relaxed) > 0 {
                self.0.run(copies + 2, work);
            }
        }
    }
    let pool = Arc::new(Watched(thread_pool(3).unwrap(), AtomicUsize::new(0)));
    let (artifact, a) = (
        Compiler::new(Target::Native)
            .threads(2)
            .compile(PRODUCT)
            .unwrap(),
        matrix(250, 250),
    );
    let expected = a.dot(&a).into_dyn();
    for _ in 0..2 {
        let program = artifact
            .load_with(&LoadOptions::default().threads(pool.clone()))
            .unwrap();
        assert_eq!(
            program.call("product", [a.view(), a.view()]).unwrap()[0]
                .to_ndarray::<i32>()
                .unwrap(),
            expected
        );
    }
    assert_eq!(pool.1.load(Ordering::Relaxed), 2);
}

#[test]
fn code_without_checks_stays_out_of_this_process() {
    let artifact = Compiler::new(Target::Native)
        .checks(false)
        .compile(PRODUCT)
        .unwrap();
    assert!(!artifact.llvm_ir().unwrap().contains("out of bounds"));
    assert!(matches!(artifact.load(), Err(Error::Usage(_))));
    assert!(matches!(artifact.saved(), Err(Error::Usage(_))));
}
