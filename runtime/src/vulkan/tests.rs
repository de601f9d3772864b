//! Runs a small module, built here, under the validation layer.

use std::sync::atomic::Ordering;

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Operand};
use rspirv::spirv::{self, Decoration, StorageClass};

use super::*;
use crate::plan::{Binding, Buffer, Dispatch, Executable, Expr, Function, LaunchPlan, Step, Word};
use crate::profile::Profile;
use crate::{Array, ElementType, Error, Layout, Parameter, ParameterKind, Signature};

/// A kernel `bump` that adds 1 to the element that its push constant names.
pub fn bump_module(buffer_is_a_block: bool) -> Vec<u8> {
    let mut b = Builder::new();
    b.set_version(1, 6);
    b.capability(spirv::Capability::Shader);
    b.memory_model(spirv::AddressingModel::Logical, spirv::MemoryModel::GLSL450);
    let (void, int) = (b.type_void(), b.type_int(32, 0));
    let [zero, one] = [0, 1].map(|value| b.constant_bit32(int, value));
    let array = b.type_runtime_array(int);
    b.decorate(array, Decoration::ArrayStride, [Operand::LiteralBit32(4)]);
    let [(buffer, element), (push, word)] = [
        (array, StorageClass::StorageBuffer),
        (int, StorageClass::PushConstant),
    ]
    .map(|(member, class)| {
        let block = b.type_struct([member]);
        b.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
        if buffer_is_a_block || member == int {
            b.decorate(block, Decoration::Block, []);
        }
        let pointer = b.type_pointer(None, class, block);
        (
            b.variable(pointer, None, class, None),
            b.type_pointer(None, class, int),
        )
    });
    for decoration in [Decoration::DescriptorSet, Decoration::Binding] {
        b.decorate(buffer, decoration, [Operand::LiteralBit32(0)]);
    }
    let ty = b.type_function(void, []);
    let function = b
        .begin_function(void, None, spirv::FunctionControl::NONE, ty)
        .unwrap();
    b.begin_block(None).unwrap();
    let word = b.access_chain(word, None, push, [zero]).unwrap();
    let index = b.load(int, None, word, None, []).unwrap();
    let element = b
        .access_chain(element, None, buffer, [zero, index])
        .unwrap();
    let old = b.load(int, None, element, None, []).unwrap();
    let new = b.i_add(int, None, old, one).unwrap();
    b.store(element, new, None, []).unwrap();
    b.ret().unwrap();
    b.end_function().unwrap();
    b.entry_point(
        spirv::ExecutionModel::GLCompute,
        function,
        "bump",
        [buffer, push],
    );
    b.execution_mode(function, spirv::ExecutionMode::LocalSize, [1, 1, 1]);
    b.module()
        .assemble()
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect()
}

/// `@f(memref, n)` adds 1 to each of the first `n` elements, one dispatch each.
pub fn executable(spirv: Vec<u8>, stride: Option<i64>) -> Executable {
    let layout = Some(Layout {
        offset: None,
        strides: vec![stride],
    });
    let memref = Parameter {
        layout,
        ..Parameter::new(ParameterKind::Memref, ElementType::I32, vec![None])
    };
    let count = Parameter::new(ParameterKind::Scalar, ElementType::Index, vec![]);
    let dispatch = Dispatch {
        kernel: "bump".into(),
        grid: [1, 1, 1].map(Expr::from),
        bindings: vec![Binding {
            set: 0,
            binding: 0,
            buffer: Buffer::Argument(0),
        }],
        push_constants: vec![Word::Index(
            Expr::Offset(0) + Expr::Variable(0) * Expr::Stride(0, 0),
        )],
    };
    let steps = vec![
        Step::Require {
            condition: Expr::Scalar(1).at_most(Expr::Size(0, 0)),
            message: "{} is more than {}".into(),
            values: vec![Expr::Scalar(1), Expr::Size(0, 0)],
        },
        Step::For {
            variable: 0,
            from: 0.into(),
            to: Expr::Scalar(1),
            by: 1.into(),
            steps: vec![Step::Dispatch(dispatch)],
        },
    ];
    let signature = Signature {
        name: "f".into(),
        arguments: vec![memref, count],
        results: vec![],
    };
    let mut executable = Executable::from_spirv(spirv, 8).unwrap();
    executable.plan.functions.push(Function {
        signature,
        steps,
        result_shapes: vec![],
    });
    executable
}

fn device() -> Device {
    Device::open_with(&DeviceOptions {
        validate: true,
        ..DeviceOptions::from_environment()
    })
    .unwrap()
}

fn numbers(values: &[i64]) -> Array {
    Array::from_i64(ElementType::I32, &[values.len()], |i| values[i])
}

fn index(value: i64) -> Array {
    Array::from_i64(ElementType::Index, &[], |_| value)
}

#[test]
fn host_arrays_take_the_parameters_layout() {
    for stride in [None, Some(3), Some(-2)] {
        let program = device()
            .load(&executable(bump_module(true), stride))
            .unwrap();
        let mut arguments = [numbers(&[10, 20, 30]), index(2)];
        program.run("f", &mut arguments).unwrap();
        assert_eq!(arguments[0], numbers(&[11, 21, 30]));
        program.run("f", &mut [numbers(&[]), index(0)]).unwrap();
        let refusal = program
            .run("f", &mut [numbers(&[1]), index(2)])
            .unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "@f cannot take these arguments: 2 is more than 1"
        );
    }
}

#[test]
fn arrays_stay_on_the_device_between_calls_from_many_threads() {
    let device = device();
    let program = device.load(&executable(bump_module(true), None)).unwrap();
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| {
                let whole = device.upload(&numbers(&[0; 5])).unwrap();
                let odd = whole.view(1, &[2], &[2]).unwrap();
                for count in [2, 1] {
                    program
                        .call("f", &[(&odd).into(), Argument::Scalar(&index(count))])
                        .unwrap();
                }
                assert_eq!(whole.download().unwrap(), numbers(&[0, 2, 0, 1, 0]));
                assert!(whole.view(1, &[3], &[2]).is_err());
            });
        }
    });
}

#[test]
fn a_repeated_call_makes_nothing_and_sees_its_own_arguments() {
    let device = device();
    let program = device.load(&executable(bump_module(true), None)).unwrap();
    let made = || device.0.objects_made.load(Ordering::Relaxed);
    let arrays = [0, 10].map(|first| device.upload(&numbers(&[first; 40])).unwrap());
    let mut wanted = [[0; 40], [10; 40]];
    let mut round = |counts: &[usize]| {
        for (which, &count) in counts.iter().enumerate() {
            let (array, wanted) = (&arrays[which % 2], &mut wanted[which % 2]);
            let arguments = [array.into(), Argument::Scalar(&index(count as i64))];
            program.call("f", &arguments).unwrap();
            wanted[..count].iter_mut().for_each(|it| *it += 1);
            let mut on_host = [numbers(&[count as i64; 3]), index(1)];
            program.run("f", &mut on_host).unwrap();
            assert_eq!(on_host[0].get_i64(0), count as i64 + 1);
        }
    };
    round(&[3, 3]);
    let before = made();
    round(&[3; 6]);
    assert_eq!(made(), before);
    // More different calls than are kept: the oldest recordings are overwritten.
    let counts: Vec<_> = (0..40).rev().collect();
    round(&counts);
    round(&counts);
    for (array, wanted) in arrays.iter().zip(wanted) {
        assert_eq!(array.download().unwrap(), numbers(&wanted));
    }
}

#[test]
fn a_borrowed_device_outlives_its_borrower() {
    let owner = device();
    let shared = &owner.0;
    // SAFETY: the instance is alive.
    let all = unsafe { shared.instance.raw.enumerate_physical_devices() }.unwrap();
    let is_open = |&raw: &_| {
        query::Physical::new(&shared.instance, raw).unwrap().name() == shared.profile.name
    };
    let raw = RawDevice {
        entry: shared.instance.entry.clone(),
        instance: shared.instance.raw.clone(),
        physical: all.into_iter().find(is_open).unwrap(),
        device: shared.raw.clone(),
        features: Default::default(),
        queue: *shared.queue.lock().unwrap(),
        queue_family: shared.queue_family,
    };
    // SAFETY: `owner` outlives the borrower, and is idle meanwhile.
    for device in [unsafe { Device::from_raw(raw) }.unwrap(), owner.clone()] {
        let mut arguments = [numbers(&[1]), index(1)];
        device
            .load(&executable(bump_module(true), None))
            .unwrap()
            .run("f", &mut arguments)
            .unwrap();
        assert_eq!(arguments[0], numbers(&[2]));
    }
}

#[test]
fn the_validation_layer_fires() {
    let program = device()
        .load(&executable(bump_module(false), None))
        .unwrap();
    let outcome = program.run("f", &mut [numbers(&[1]), index(1)]).err();
    assert!(
        matches!(&outcome, Some(Error::Validation(text)) if text.contains("Block")),
        "{outcome:?}"
    );
}

#[test]
fn benchmarks_take_time_and_wrong_results_are_caught() {
    let device = device();
    let right = executable(bump_module(true), None);
    let mut idle = right.clone();
    idle.plan.functions[0].steps.clear();
    let [right, idle] = [right, idle].map(|executable| device.load(&executable).unwrap());
    let arguments = [numbers(&[5, 6]), index(1)];
    let timing = right.bench("f", &arguments).unwrap();
    assert!(timing.runs >= 5 && timing.fastest <= timing.median && !timing.median.is_zero());
    assert!(timing.wall.is_some_and(|wall| !wall.is_zero()));
    let expectation = Expectation::new(&right, "f", &arguments).unwrap();
    expectation.check(&right).unwrap();
    assert_eq!(
        expectation.check(&idle).unwrap_err().to_string(),
        "element 0 of argument 0 is 5, and the reference gives 6"
    );
}

#[test]
fn damaged_plans_are_refused_by_name() {
    let device = device();
    let sound = executable(bump_module(true), None);
    let text = serde_json::to_string(&sound.plan).unwrap();
    for (from, to, message) in [
        (r#""version":2"#, r#""version":3"#, "has version 3"),
        (
            r#""checksum":""#,
            r#""checksum":"0"#,
            "is not the one that the plan was written for",
        ),
        (
            r#""slots":[{"set":0,"binding":0}]"#,
            r#""slots":[]"#,
            "'bump' is not as the plan describes it",
        ),
        (
            r#""kernel":"bump""#,
            r#""kernel":"jump""#,
            "there is no kernel 'jump'",
        ),
        (
            r#""binding":0,"buffer""#,
            r#""binding":1,"buffer""#,
            "gets no buffer at binding 0",
        ),
        (
            r#"{"argument":0}"#,
            r#"{"argument":1}"#,
            "there is no buffer Argument(1)",
        ),
        (
            r#"{"stride":[0,0]}"#,
            r#"{"stride":[0,1]}"#,
            "Stride(0, 1) has no value",
        ),
        (r#"{"offset":0}"#, "2147483648", "2147483648 does not fit"),
        (
            r#""grid":[1,1,1]"#,
            r#""grid":[1,70000,1]"#,
            "needs 70000 workgroups",
        ),
        (
            r#""grid":[1,1,1]"#,
            r#""grid":[1,["/",1,0],1]"#,
            "Div of 1 and 0",
        ),
        (r#""by":1"#, r#""by":0"#, "a loop's step is 0"),
    ] {
        let outcome = LaunchPlan::from_json(&text.replace(from, to)).and_then(|plan| {
            device
                .load(&Executable {
                    plan,
                    spirv: sound.spirv.clone(),
                })?
                .run("f", &mut [numbers(&[1]), index(1)])
        });
        let error = outcome.expect_err(to).to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_lavapipe_profile_is_true_to_the_driver() {
    let options = DeviceOptions {
        name: Some("llvmpipe".into()),
        validate: true,
    };
    let mut queried = Device::open_with(&options).unwrap().profile().clone();
    let mut built_in = Profile::find("lavapipe").unwrap();
    queried.multiplies.sort();
    built_in.multiplies.sort();
    queried.flexible.sort();
    pretty_assertions::assert_eq!(
        Profile {
            name: "lavapipe".into(),
            ..queried
        },
        built_in
    );
}
