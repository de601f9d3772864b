//! Builds kernels as functions that the host calls.
//!
//! A kernel's body uses the host's values freely: each becomes an argument. Inside a kernel,
//! `index` has 32 bits. State is kept in [`Variable`]s, never carried round a loop, because
//! upstream's conversion leaves the results of a loop of no trips undefined.

mod assertion;
mod chunk;
mod entry;
mod fusing;
mod math;
mod memory;
mod narrow;
mod source_ops;

pub use assertion::assertion_messages;
pub use chunk::{from_words, to_words};
pub use entry::{Entry, Source, is_kernel, word_count};
pub use fusing::forbid_contraction;
pub use memory::{Array, Global, Variable, from_stored, to_stored};
pub use source_ops::is_scalar;

use crate::plan_printer::PlanPrinter;
use matrix_dialects::{
    Builder, Condition, Failed, Index, Op, Options, Point, Value, spirv, spirv::Storage,
};
use matrix_runtime::profile::Profile;

/// A kernel function's attribute: the number of invocations in a workgroup.
pub const WORKGROUP_SIZE: &str = "matrix.workgroup_size";

/// Launches kernels, and gives identical ones the same function.
pub struct Launcher<'d> {
    pub printer: PlanPrinter,
    pub device: &'d Profile,
}

/// The kernel being built.
#[derive(Clone, Copy)]
pub struct Kernel<'c> {
    pub b: Builder<'c>,
    function: Op<'c>,
    host: Point<'c>,
}

impl<'d> Launcher<'d> {
    /// The workgroup size of kernels that have no reason for another. Every device allows it.
    pub const PLAIN_WORKGROUP: i64 = 128;

    pub fn new(device: &'d Profile, options: &Options) -> Self {
        Self {
            printer: PlanPrinter::new(options),
            device,
        }
    }

    /// Runs `body` in each of `groups` workgroups of `size` invocations, with the group's number.
    pub fn workgroups<'c>(
        &self,
        stem: &str,
        groups: Index<'c>,
        size: i64,
        body: impl FnOnce(Kernel<'c>, Index<'c>) -> Result<(), Failed>,
    ) -> Result<(), Failed> {
        let b = groups.builder();
        if groups.is(0) {
            return Ok(());
        }
        let widest = i64::from(self.device.limits.workgroup_count[0]).min(1 << 30);
        let grid = [groups.min(widest), groups.div_ceil(widest)];
        let (host, mut outcome) = (b.point(), Ok(()));
        let (function, mut arguments) = b.outline(stem, || {
            let function = b.point().block().parent();
            let kernel = Kernel { b, function, host };
            let [x, y] = [0, 1].map(|axis| kernel.coordinate("WorkgroupId", axis));
            let (group, exists) = match grid[1].is(1) {
                true => (x, b.known_condition(true)),
                false => {
                    let group = y * widest + x;
                    (group, group.less_than(groups))
                }
            };
            b.when(exists, || outcome = body(kernel, group));
        });
        outcome?;
        let entry = function.body().expect("a kernel has a body");
        for count in grid {
            entry.add_argument(b.index_type());
            arguments.push(count.value());
        }
        b.update_function_type(function);
        function.set_attribute(WORKGROUP_SIZE, b.i64_attr(size));

        let kept = b.first_equivalent(function);
        if kept != function {
            b.erase(function);
        }
        b.call(kept, &arguments);
        Ok(())
    }

    /// Runs `body` in `count` invocations that have nothing to do with each other.
    pub fn invocations<'c>(
        &self,
        stem: &str,
        count: Index<'c>,
        body: impl FnOnce(Kernel<'c>, Index<'c>) -> Result<(), Failed>,
    ) -> Result<(), Failed> {
        let size = Self::PLAIN_WORKGROUP;
        self.workgroups(stem, count.div_ceil(size), size, |kernel, group| {
            let (number, mut outcome) = (group * size + kernel.invocation(), Ok(()));
            (kernel.b).when(number.less_than(count), || outcome = body(kernel, number));
            outcome
        })
    }
}

impl<'c> Kernel<'c> {
    /// Builds on the host, before the launch, where arithmetic is done once and in 64 bits.
    pub fn on_host<T>(self, build: impl FnOnce() -> T) -> T {
        self.b.at(self.host, build)
    }

    /// The invocation's number in its workgroup.
    pub fn invocation(self) -> Index<'c> {
        self.built_in("LocalInvocationIndex")
    }

    /// The subgroup's number in its workgroup.
    pub fn subgroup(self) -> Index<'c> {
        self.built_in("SubgroupId")
    }

    /// The invocation's number in its subgroup.
    pub fn lane(self) -> Index<'c> {
        self.built_in("SubgroupLocalInvocationId")
    }

    pub fn subgroup_size(self) -> Index<'c> {
        self.built_in("SubgroupSize")
    }

    pub fn subgroup_count(self) -> Index<'c> {
        self.built_in("NumSubgroups")
    }

    /// The word of the invocation whose lane differs from this one's in the bits of `mask`.
    pub fn shuffle_xor(self, word: Value<'c>, mask: i64) -> Value<'c> {
        let b = self.b;
        spirv::group_non_uniform_shuffle_xor(
            b,
            word,
            b.int(word.ty(), mask),
            b.dialect_attr("#spirv.scope<Subgroup>"),
        )
        .value(word.ty())
    }

    fn built_in(self, name: &str) -> Index<'c> {
        let (b, word) = (self.b, self.b.int_type(32));
        let pointer = Global::BuiltIn(name.into()).pointer(b, word.spirv_pointer(Storage::Input));
        b.index_of(b.spirv_load(pointer, word))
    }

    fn coordinate(self, name: &str, axis: i64) -> Index<'c> {
        let (b, word) = (self.b, self.b.int_type(32));
        let ty = word.vector(&[3]).spirv_pointer(Storage::Input);
        let pointer = Global::BuiltIn(name.into()).pointer(b, ty);
        b.index_of(Array::new(b, pointer, word, Storage::Input).load(axis))
    }
}

/// An `if` whose branches can fail to be built.
pub fn either(
    condition: Condition,
    then: impl FnOnce() -> Result<(), Failed>,
    otherwise: impl FnOnce() -> Result<(), Failed>,
) -> Result<(), Failed> {
    let (mut first, mut second) = (Ok(()), Ok(()));
    (condition.builder()).if_else(condition, || first = then(), || second = otherwise());
    first.and(second)
}

/// The digits of `number` in a mixed radix, the most significant first and unbounded.
pub fn digits<'c>(mut number: Index<'c>, radices: &[Index<'c>]) -> Vec<Index<'c>> {
    let mut digits = radices.to_vec();
    for (i, &radix) in radices.iter().enumerate().rev() {
        let is_first = radices[..i].iter().all(|outer| outer.is(1));
        (digits[i], number) = match is_first && !radix.is(1) {
            true => (number, number.builder().index(0)),
            false => (number % radix, number / radix),
        };
    }
    digits
}

pub fn product<'c>(b: Builder<'c>, factors: &[Index<'c>]) -> Index<'c> {
    (factors.iter()).fold(b.index(1), |product, &factor| product * factor)
}
