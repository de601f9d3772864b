//! Calling the functions of a loaded plan.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use ash::vk;

use super::buffer::Buffer;
use super::commands::Owned;
use super::instance::HOW_TO_GET_A_DRIVER;
use super::pipeline::Pipeline;
use super::{Argument, Device, DeviceArray};
use crate::array::byte_count;
use crate::plan::{Executable, Function, LaunchPlan, Schedule, Storage, damaged, extract};
use crate::profile::Feature;
use crate::{Array, Error, ParameterKind, Result, Signature};

const WARM_UP_SECONDS: f64 = 0.1;
const TIMED_SECONDS: f64 = 0.3;
const TIMED_RUNS: [u32; 2] = [5, 200];

/// A plan and its module, ready to run on one device. Any thread may call it.
pub struct Program {
    plan: LaunchPlan,
    module: rspirv::dr::Module,
    /// Each kernel is compiled when a call first needs it.
    pipelines: Vec<OnceLock<Pipeline>>,
    constants: Vec<Buffer>,
    device: Device,
}

/// How long a function's dispatches took, by the device's timestamps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The median run.
    pub median: Duration,
    /// The fastest run.
    pub fastest: Duration,
    /// The number of timed runs.
    pub runs: usize,
}

impl Device {
    /// Checks a plan against its module and against this device, and loads it.
    ///
    /// Kernels are not sandboxed: load only code that you would also run as a program.
    pub fn load(&self, executable: &Executable) -> Result<Program> {
        let plan = &executable.plan;
        executable.validate()?;
        if plan
            .features
            .difference(&self.profile().features)
            .any(|&x| x == Feature::CooperativeMatrix)
        {
            let reason =
                format!("its driver lacks VK_KHR_cooperative_matrix. {HOW_TO_GET_A_DRIVER}");
            return Err(self.profile().unsuited(reason));
        }
        plan.check(self.profile())?;
        Ok(Program {
            plan: plan.clone(),
            module: rspirv::dr::load_bytes(&executable.spirv).map_err(damaged)?,
            pipelines: plan.kernels.iter().map(|_| OnceLock::new()).collect(),
            constants: plan
                .constants
                .iter()
                .map(|constant| Buffer::upload(self, &constant.0))
                .collect::<Result<_>>()?,
            device: self.clone(),
        })
    }

    fn shader_module(&self, words: &[u32]) -> Result<Owned<vk::ShaderModule>> {
        let info = vk::ShaderModuleCreateInfo::default().code(words);
        // SAFETY: the module parses, and the device has every capability that it declares.
        self.own(
            unsafe { self.0.raw.create_shader_module(&info, None) },
            ash::Device::destroy_shader_module,
        )
    }
}

impl Program {
    /// The plan.
    pub fn plan(&self) -> &LaunchPlan {
        &self.plan
    }

    /// Calls a function on arrays that are on the device, and leaves its results there.
    pub fn call(&self, function: &str, arguments: &[Argument]) -> Result<Vec<DeviceArray>> {
        let (results, ()) =
            self.with_commands(function, arguments, |record| self.device.submit(record))?;
        Ok(results)
    }

    /// Calls a function on the host's arrays. Memref arguments are updated in place.
    pub fn run(&self, function: &str, arguments: &mut [Array]) -> Result<Vec<Array>> {
        let signature = &self.plan.function(Some(function))?.signature;
        let uploaded = self.upload(signature, arguments)?;
        let results = self.call(function, &pass(&uploaded, arguments))?;
        for ((argument, array), parameter) in arguments
            .iter_mut()
            .zip(&uploaded)
            .zip(&signature.arguments)
        {
            if let Some(array) = array
                .as_ref()
                .filter(|_| parameter.kind == ParameterKind::Memref)
            {
                *argument = array.download()?;
            }
        }
        results.iter().map(DeviceArray::download).collect()
    }

    /// Times a function on copies of `arguments`: a warm-up, and then runs back to back.
    pub fn bench(&self, function: &str, arguments: &[Array]) -> Result<Timing> {
        let uploaded = self.upload(&self.plan.function(Some(function))?.signature, arguments)?;
        let (_, mut seconds) =
            self.with_commands(function, &pass(&uploaded, arguments), |record| {
                let [fewest, most] = TIMED_RUNS;
                let once = self.device.time(2, record)?[1];
                self.device
                    .time(((WARM_UP_SECONDS / once) as u32).min(most), record)?;
                self.device
                    .time(((TIMED_SECONDS / once) as u32).clamp(fewest, most), record)
            })?;
        seconds.sort_by(f64::total_cmp);
        let [fastest, median] = [0, seconds.len() / 2].map(|i| Duration::from_secs_f64(seconds[i]));
        Ok(Timing {
            median,
            fastest,
            runs: seconds.len(),
        })
    }

    fn upload(
        &self,
        signature: &Signature,
        arguments: &[Array],
    ) -> Result<Vec<Option<DeviceArray>>> {
        signature.check(arguments)?;
        let uploads = signature
            .arguments
            .iter()
            .zip(arguments)
            .map(|(parameter, array)| {
                (parameter.kind != ParameterKind::Scalar)
                    .then(|| self.device.upload_for(array, parameter))
                    .transpose()
            });
        uploads.collect()
    }

    fn schedule(&self, function: &Function, arguments: &[Argument]) -> Result<Schedule> {
        let signature = &function.signature;
        signature.check_count(arguments.len())?;
        let mut views = Vec::new();
        for (i, (argument, parameter)) in arguments.iter().zip(&signature.arguments).enumerate() {
            let (element, shape) = argument.element_and_shape();
            signature.check_argument(i, element, shape)?;
            let unfit = |reason| {
                Error::Argument(format!(
                    "argument {i} of @{} is {parameter}, but {reason}",
                    signature.name
                ))
            };
            views.push(argument.describe(parameter, &self.device).map_err(unfit)?);
        }
        Schedule::new(&self.plan, function, &views, self.device.profile())
    }

    /// Allocates and binds all that a call needs, and lends `submit` a way to record its dispatches.
    fn with_commands<T>(
        &self,
        function: &str,
        arguments: &[Argument],
        submit: impl FnOnce(&dyn Fn(vk::CommandBuffer)) -> Result<T>,
    ) -> Result<(Vec<DeviceArray>, T)> {
        let function = self.plan.function(Some(function))?;
        let schedule = self.schedule(function, arguments)?;
        let memory = CallMemory::new(&self.device, &function.signature, &schedule)?;
        let pipelines: Vec<_> = schedule
            .launches
            .iter()
            .map(|launch| self.pipeline(launch.kernel))
            .collect::<Result<_>>()?;
        let pool = Pipeline::descriptor_pool(&self.device, &pipelines)?;
        let mut bound = Vec::new();
        for (launch, pipeline) in schedule.launches.iter().zip(pipelines) {
            let buffers = launch.buffers.iter().map(|storage| match storage {
                Storage::Argument(i) => match arguments[*i] {
                    Argument::Array(array) => &*array.buffer,
                    Argument::Scalar(_) => unreachable!("the schedule binds no scalars"),
                },
                Storage::Result(i) => &memory.results[*i].buffer,
                Storage::Scratch(i) => &memory.scratch[*i],
                Storage::Constant(i) => &self.constants[*i],
                Storage::Bytes(bytes) => &memory.words[bytes],
            });
            bound.push((pipeline.bind(&pool, &buffers.collect::<Vec<_>>())?, launch));
        }
        let outcome = submit(&|commands| {
            bound
                .iter()
                .for_each(|(bound, launch)| bound.record(commands, launch))
        })?;
        Ok((memory.results, outcome))
    }

    fn pipeline(&self, kernel: usize) -> Result<&Pipeline> {
        if let Some(pipeline) = self.pipelines[kernel].get() {
            return Ok(pipeline);
        }
        let described = &self.plan.kernels[kernel];
        let words =
            extract(&self.module, &described.name).ok_or_else(|| damaged("a kernel is missing"))?;
        let module = self.device.shader_module(&words)?;
        let pipeline = Pipeline::new(&module, described, self.plan.subgroup_size)?;
        Ok(self.pipelines[kernel].get_or_init(|| pipeline))
    }
}

/// The buffers that one call allocates.
struct CallMemory {
    results: Vec<DeviceArray>,
    scratch: Vec<Buffer>,
    words: BTreeMap<Vec<u8>, Buffer>,
}

impl CallMemory {
    fn new(device: &Device, signature: &Signature, schedule: &Schedule) -> Result<Self> {
        let results =
            signature
                .results
                .iter()
                .zip(&schedule.result_shapes)
                .map(|(result, shape)| {
                    let bytes = byte_count(result.element, shape).unwrap_or(usize::MAX) as u64;
                    Ok(DeviceArray::dense(
                        Buffer::new(device, bytes)?,
                        result.element,
                        shape,
                    ))
                });
        let scratch = schedule
            .scratch_bytes
            .iter()
            .map(|&bytes| Buffer::new(device, bytes));
        let mut words = BTreeMap::new();
        for storage in schedule.launches.iter().flat_map(|launch| &launch.buffers) {
            if let Storage::Bytes(bytes) = storage
                && !words.contains_key(bytes)
            {
                words.insert(bytes.clone(), Buffer::upload(device, bytes)?);
            }
        }
        Ok(Self {
            results: results.collect::<Result<_>>()?,
            scratch: scratch.collect::<Result<_>>()?,
            words,
        })
    }
}

fn pass<'a>(uploaded: &'a [Option<DeviceArray>], host: &'a [Array]) -> Vec<Argument<'a>> {
    uploaded
        .iter()
        .zip(host)
        .map(|(array, host)| {
            array
                .as_ref()
                .map_or(Argument::Scalar(host), Argument::Array)
        })
        .collect()
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, fastest] = [self.median, self.fastest].map(|time| time.as_secs_f64() * 1e3);
        write!(
            f,
            "{median:.4} ms (median of {} runs; fastest {fastest:.4} ms)",
            self.runs
        )
    }
}
