//! The time that each kernel takes of a call.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use matrix_dialects::{Builder, Op, spirv};
use matrix_passes::profile::add_counters;
use matrix_runtime::{cpu::ProcessOptions, vulkan::Device};

use crate::{
    Array, Artifact, Position, Result, Target, View, interface::public_functions, lowered::Lowered,
};

const CALLS_ON_DEVICE: u32 = 10;

/// Where a function's time goes. Each figure is the mean for one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelTimes {
    /// How many calls were timed.
    pub calls: u32,
    /// The time of the function, with its kernels and what lies between them.
    pub whole: Duration,
    /// The kernels that ran, the slowest first.
    pub kernels: Vec<KernelTime>,
}

/// The kernel for one op of the source, with the ops that are fused into it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelTime {
    /// The op's name, or the kernel's own if that is not known.
    pub name: String,
    /// Where the op is.
    pub position: Option<Position>,
    /// How often a call runs it, rounded up.
    pub runs: u64,
    /// The time of all those runs.
    pub time: Duration,
}

impl Artifact {
    /// Times each kernel of a function, over repeated calls on copies of `arguments`.
    /// For a CPU this generates code that reads a clock round each kernel, and runs it as
    /// [`load_in_child`](Self::load_in_child) does.
    pub fn profile(
        &self,
        function: &str,
        arguments: &[Array],
        options: &ProcessOptions,
    ) -> Result<KernelTimes> {
        if self.target() == Target::Vulkan {
            return self.profile_on(&Device::open()?, function, arguments);
        }
        self.signature(Some(function))?;
        let (timed, counters) = self.with_lowered(|module| {
            let mut interface = self.interface.clone();
            let counters = Builder::edit(module, |b, root| {
                let found = public_functions(root).find(|(name, _)| name == function);
                let counters = add_counters(b, found.expect("it has a signature").1);
                interface.add_generated(root);
                counters
            });
            let timed = Self {
                options: self.options.clone(),
                interface,
                outcomes: Vec::new(),
                remarks: Vec::new(),
                lowered: Lowered::of(module),
                backend: self.backend.clone(),
            };
            Ok((timed, counters))
        })?;
        let program = timed.load_in_child(options)?;
        let read = || -> Result<Vec<i64>> {
            Ok(program.call(&counters.reader, [] as [View; 0])?[0].to_vec()?)
        };
        // The first call sizes the workspace and touches its pages.
        program.call(function, &mut arguments.to_vec())?;
        let before = read()?;
        program.bench(function, arguments)?;
        let gains = read()?
            .into_iter()
            .zip(before)
            .map(|(new, old)| new.abs_diff(old));
        let gains = Vec::from_iter(gains);
        let calls = gains[1].max(1);
        let mean = |nanoseconds: u64| Duration::from_nanos(nanoseconds / calls);
        let kernels = counters.kernels.into_iter().zip(gains[2..].chunks(2));
        let mut kernels = Vec::from_iter(kernels.map(|((name, position), gain)| KernelTime {
            name,
            position,
            runs: gain[1].div_ceil(calls),
            time: mean(gain[0]),
        }));
        kernels.retain(|it| it.runs > 0);
        kernels.sort_by_key(|it| Reverse(it.time));
        Ok(KernelTimes {
            calls: calls as u32,
            whole: mean(gains[0]),
            kernels,
        })
    }

    /// The same for Vulkan code, by a device's timestamps. Ops that share a kernel share an entry.
    pub fn profile_on(
        &self,
        device: &Device,
        function: &str,
        arguments: &[Array],
    ) -> Result<KernelTimes> {
        let program = device.load(self.executable()?)?;
        let positions = self.with_lowered(|module| {
            let kernels = Op::of_module(module).find_all(spirv::FUNC).into_iter();
            let located = |it: Op| Some((it.symbol_name()?, it.location().position()?));
            Ok(BTreeMap::from_iter(kernels.filter_map(located)))
        })?;
        let mut totals = BTreeMap::<&str, (u64, Duration)>::new();
        for (name, time) in program.time_each_dispatch(function, arguments, CALLS_ON_DEVICE)? {
            let (runs, total) = totals.entry(name).or_default();
            (*runs, *total) = (*runs + 1, *total + time);
        }
        let mut kernels =
            Vec::from_iter(totals.into_iter().map(|(name, (runs, time))| KernelTime {
                name: name.into(),
                position: positions.get(name).cloned(),
                runs: runs / u64::from(CALLS_ON_DEVICE),
                time: time / CALLS_ON_DEVICE,
            }));
        kernels.sort_by_key(|it| Reverse(it.time));
        Ok(KernelTimes {
            calls: CALLS_ON_DEVICE,
            whole: kernels.iter().map(|it| it.time).sum(),
            kernels,
        })
    }
}
