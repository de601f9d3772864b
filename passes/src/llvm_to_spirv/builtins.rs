//! The intrinsics that tell an invocation where it stands.

use super::{intrinsics::is_overload, values::known};
use crate::spirv::emit::{Emit, Lowered};
use matrix_dialects::{Builder, Op, Point, Value, attr, spirv, spirv::Storage};
use std::collections::HashMap;

/// Where an intrinsic's value comes from. Those with axes take the axis as their argument.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Scalar(&'static str),
    /// A built-in vector, and the value past its third axis.
    Axes(&'static str, i64),
    WorkgroupSize,
    GlobalSize,
}

pub(super) const LOCAL_INDEX: &str = "LocalInvocationIndex";
pub(super) const LANE_INDEX: &str = "SubgroupLocalInvocationId";

/// A name comes before any other that it starts with.
const INTRINSICS: &[(&str, Source)] = &[
    (
        "llvm.spv.thread.id.in.group",
        Source::Axes("LocalInvocationId", 0),
    ),
    ("llvm.spv.thread.id", Source::Axes("GlobalInvocationId", 0)),
    ("llvm.spv.group.id", Source::Axes("WorkgroupId", 0)),
    ("llvm.spv.num.workgroups", Source::Axes("NumWorkgroups", 1)),
    ("llvm.spv.workgroup.size", Source::WorkgroupSize),
    ("llvm.spv.global.size", Source::GlobalSize),
    (
        "llvm.spv.flattened.thread.id.in.group",
        Source::Scalar(LOCAL_INDEX),
    ),
    ("llvm.spv.subgroup.id", Source::Scalar("SubgroupId")),
    ("llvm.spv.num.subgroups", Source::Scalar("NumSubgroups")),
    (
        "llvm.spv.subgroup.local.invocation.id",
        Source::Scalar(LANE_INDEX),
    ),
    ("llvm.spv.subgroup.size", Source::Scalar("SubgroupSize")),
    ("llvm.spv.subgroup.max.size", Source::Scalar("SubgroupSize")),
    (
        "llvm.spv.wave.get.lane.count",
        Source::Scalar("SubgroupSize"),
    ),
];

pub(super) fn source_of(intrinsic: &str) -> Option<Source> {
    let found = INTRINSICS
        .iter()
        .find(|(name, _)| is_overload(intrinsic, name));
    found.map(|&(_, source)| source)
}

/// The built-in variables, each declared when it is first read.
#[derive(Default)]
pub(super) struct Builtins<'c> {
    declared: HashMap<&'static str, Op<'c>>,
}

impl<'c> Builtins<'c> {
    /// A 32-bit value. `axis` is the intrinsic's argument, before and after conversion.
    pub fn read(
        &mut self,
        b: Builder<'c>,
        source: Source,
        axis: Option<[Value<'c>; 2]>,
        workgroup_size: Option<[u32; 3]>,
    ) -> Lowered<Value<'c>> {
        let size = || {
            let size = workgroup_size.ok_or("only an entry point has a workgroup size");
            size.map(|size| size.map(|size| b.word(size.into())))
        };
        let (axes, beyond) = match source {
            Source::Scalar(name) => return Ok(self.scalar(b, name)),
            Source::Axes(name, beyond) => (self.axes(b, name), beyond),
            Source::WorkgroupSize => (size()?, 1),
            Source::GlobalSize => {
                let (groups, size) = (self.axes(b, "NumWorkgroups"), size()?);
                (
                    [0, 1, 2].map(|i| b.apply(spirv::I_MUL, &[groups[i], size[i]])),
                    1,
                )
            }
        };
        let [written, axis] = axis.ok_or("this intrinsic takes an axis")?;
        Ok(match known(written) {
            Some(axis @ 0..3) => axes[axis as usize],
            _ => (0..3).fold(b.word(beyond), |other, i| {
                b.pick(
                    b.test(spirv::I_EQUAL, &[axis, b.word(i)]),
                    axes[i as usize],
                    other,
                )
            }),
        })
    }

    pub fn scalar(&mut self, b: Builder<'c>, name: &'static str) -> Value<'c> {
        self.load(b, name, b.int_type(32))
    }

    fn axes(&mut self, b: Builder<'c>, name: &'static str) -> [Value<'c>; 3] {
        let vector = self.load(b, name, b.int_type(32).vector(&[3]));
        [0, 1, 2].map(|axis| b.component(vector, axis))
    }

    fn load(
        &mut self,
        b: Builder<'c>,
        name: &'static str,
        ty: matrix_dialects::Type<'c>,
    ) -> Value<'c> {
        let global = *self.declared.entry(name).or_insert_with(|| {
            let top = Point::start_of(b.end_of_module().block());
            let global = b.at(top, || {
                b.global(&b.fresh_symbol(name), ty.spirv_pointer(Storage::Input))
            });
            global.set_attribute(attr::BUILT_IN, b.string_attr(name));
            global
        });
        b.spirv(spirv::LOAD, &[b.address_of(global)], ty)
    }
}
