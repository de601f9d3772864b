//! Attention in drawn spellings and sizes, against plain Rust.

use super::{draws::seeds, gemm::device, validate};
use crate::attention::case::{Case, Mask, PLAIN, Softmax};
use matrix_compiler::{Array, Compiler, ElementType::F16, Target};
use matrix_runtime::{plan::Executable, profile::Profile, vulkan::Device};
use rand::{SeedableRng, rngs::StdRng};

impl Case {
    fn compile(&self, profile: &Profile) -> Executable {
        let (compiler, source) = (
            Compiler::new(Target::Vulkan).device(profile.clone()),
            self.source(),
        );
        let artifact = compiler
            .compile(&source)
            .unwrap_or_else(|error| panic!("{error}\n{source}"));
        assert_eq!(artifact.outcomes().len(), 2, "{self:?}");
        artifact.executable().unwrap().clone()
    }

    /// Gives whether it ran as an attention kernel.
    fn check(&self, device: &Device, profile: &Profile, rng: &mut StdRng) -> bool {
        let (executable, mut arguments) = (self.compile(profile), self.arguments(rng));
        let given = device
            .load(&executable)
            .unwrap()
            .run("attend", &mut arguments)
            .unwrap()
            .remove(0);
        self.compare(&arguments, &given);
        is_fused(&executable)
    }
}

/// One kernel holds both products, and at most the transpose of K stands beside it.
fn is_fused(executable: &Executable) -> bool {
    let kernels = &executable.plan.kernels;
    kernels.len() <= 2
        && kernels
            .iter()
            .filter(|it| !it.multiplies.is_empty())
            .count()
            == 1
}

#[test]
fn drawn_attention_is_one_kernel_and_right() {
    let device = device();
    for seed in seeds(6) {
        let mut rng = StdRng::seed_from_u64(seed);
        let case = Case::draw(&mut rng);
        assert!(case.check(&device, device.profile(), &mut rng), "{case:?}");
    }
}

#[test]
fn what_only_looks_like_attention_is_left_alone() {
    let (device, softmax) = (device(), Softmax::SumOfColumns);
    assert!(!Case { softmax, ..PLAIN }.check(
        &device,
        device.profile(),
        &mut StdRng::seed_from_u64(0)
    ));
}

#[test]
fn dynamic_sizes_may_be_zero_but_must_agree() {
    let (device, mut rng) = (device(), StdRng::seed_from_u64(0));
    let mut case = Case {
        dynamic: "qk",
        ..PLAIN
    };
    let mut arguments = case.arguments(&mut rng);
    arguments[2] = Array::zeros(F16, &[1, 2, 69, 16]);
    let program = device.load(&case.compile(device.profile())).unwrap();
    let error = program
        .run("attend", &mut arguments)
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with("must agree in size, but have 70 and 69"),
        "{error}"
    );
    case.sizes[4] = 0;
    assert!(case.check(&device, device.profile(), &mut rng));
}

#[test]
fn attention_is_valid_for_each_vendor() {
    for name in ["nvidia", "amd", "rdna4", "intel"] {
        let (sizes, mask) = ([2, 32, 1, 4096, 4096, 128, 128], Mask::Causal);
        let executable = Case {
            sizes,
            mask,
            ..PLAIN
        }
        .compile(&Profile::find(name).unwrap());
        validate(&executable);
        assert!(is_fused(&executable), "{name}");
    }
}
