//! Calling the functions of a loaded plan.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ash::vk;

use super::call::CallMemory;
use super::constants::Constants;
use super::owned::Owned;
use super::pipeline::Pipeline;
use super::pool::Pool;
use super::replay::{Recorded, Recording, Recordings, Request};
use super::{Argument, Device, DeviceArray};
use crate::plan::{Executable, LaunchPlan, Schedule, damaged, extract, written_slots};
use crate::{Array, Error, ParameterKind, Result, Signature};

const WARM_UP_SECONDS: f64 = 0.1;
const TIMED_SECONDS: f64 = 0.3;
const TIMED_RUNS: [u32; 2] = [5, 200];

/// A plan and its module, ready to run on one device. Any thread may call it.
///
/// It keeps the memory and the commands of its calls until it is dropped, so a repeated call only
/// submits them again. A result's memory goes back to it when the result is dropped.
pub struct Program {
    plan: LaunchPlan,
    module: rspirv::dr::Module,
    written_slots: Vec<Vec<bool>>,
    recordings: Recordings,
    /// Each kernel is compiled when a call first needs it.
    pipelines: Vec<OnceLock<Pipeline>>,
    constants: Constants,
    pool: Arc<Pool>,
    device: Device,
}

/// How long a function took: on a Vulkan device, its dispatches by the device's timestamps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The median run.
    pub median: Duration,
    /// The fastest run.
    pub fastest: Duration,
    /// The number of timed runs.
    pub runs: usize,
    /// For Vulkan, the median of whole calls by the host's clock, with the arrays on the device.
    pub wall: Option<Duration>,
}

impl Device {
    /// Checks a plan against its module and against this device, and loads it.
    ///
    /// Kernels are not sandboxed: load only code that you would also run as a program.
    pub fn load(&self, executable: &Executable) -> Result<Program> {
        let plan = &executable.plan;
        executable.validate()?;
        plan.check_with_advice(self.profile())?;
        let module = rspirv::dr::load_bytes(&executable.spirv).map_err(damaged)?;
        Ok(Program {
            plan: plan.clone(),
            written_slots: written_slots(&module, &plan.kernels),
            module,
            recordings: Recordings::default(),
            pipelines: plan.kernels.iter().map(|_| OnceLock::new()).collect(),
            constants: Constants::upload(self, &plan.constants)?,
            pool: Pool::new(self),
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
    ///
    /// After [`Error::Assertion`], the memrefs that the function writes hold unspecified values.
    pub fn call(&self, function: &str, arguments: &[Argument]) -> Result<Vec<DeviceArray>> {
        let (mut memory, mut recording) = self.prepare(function, arguments)?;
        recording.commands.run()?;
        self.recordings.give_back(recording);
        memory.check_assertions(function)?;
        Ok(memory.results)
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
        let arguments = pass(&uploaded, arguments);
        self.call(function, &arguments)?;
        let mut times = self.time_dispatches(function, &arguments)?;
        let time_call = |_| {
            let start = Instant::now();
            self.call(function, &arguments).map(|_| start.elapsed())
        };
        let mut walls = (0..times.len())
            .map(time_call)
            .collect::<Result<Vec<_>>>()?;
        times.sort();
        walls.sort();
        Ok(Timing {
            median: times[times.len() / 2],
            fastest: times[0],
            runs: times.len(),
            wall: Some(walls[walls.len() / 2]),
        })
    }

    /// The kernel of each dispatch of a call, and its time on the device in each of `calls` calls.
    /// Here a dispatch always waits for the one before it.
    #[doc(hidden)]
    pub fn time_each_dispatch(
        &self,
        function: &str,
        arguments: &[Array],
        calls: u32,
    ) -> Result<Vec<(&str, Duration)>> {
        let uploaded = self.upload(&self.plan.function(Some(function))?.signature, arguments)?;
        let arguments = pass(&uploaded, arguments);
        self.call(function, &arguments)?;
        let (memory, recording) = self.prepare(function, &arguments)?;
        let launches = &memory.schedule.launches;
        let name = |kernel: usize| &*self.plan.kernels[kernel].name;
        let mut times = Vec::new();
        for _ in 0..calls {
            self.pool.submit(|commands| memory.record_setup(commands))?;
            let seconds = self.pool.time(launches.len() as u32, |commands, i| {
                recording.bound[i].record(&self.device, commands, &launches[i]);
            })?;
            let each = launches.iter().zip(seconds);
            times.extend(each.map(|(it, time)| (name(it.kernel), Duration::from_secs_f64(time))));
        }
        self.recordings.give_back(recording);
        Ok(times)
    }

    fn time_dispatches(&self, function: &str, arguments: &[Argument]) -> Result<Vec<Duration>> {
        let (memory, recording) = self.prepare(function, arguments)?;
        self.pool.submit(|commands| memory.record_setup(commands))?;
        let time = |runs| {
            (self.pool).time(runs, |commands, _| {
                memory.record_dispatches(&self.pool, commands, &recording.bound);
            })
        };
        let ([fewest, most], once) = (TIMED_RUNS, time(1)?[0]);
        time(((WARM_UP_SECONDS / once) as u32).min(most))?;
        let seconds = time(((TIMED_SECONDS / once) as u32).clamp(fewest, most))?;
        self.recordings.give_back(recording);
        Ok(seconds.into_iter().map(Duration::from_secs_f64).collect())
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
                    .then(|| DeviceArray::upload(&self.pool, array, Some(parameter)))
                    .transpose()
            });
        uploads.collect()
    }

    fn request(&self, signature: &Signature, arguments: &[Argument]) -> Result<Request> {
        signature.check_count(arguments.len())?;
        let serial = |argument: &Argument| Some(argument.buffer()?.handle.serial);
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
            let mut view = argument.describe(parameter, &self.device).map_err(unfit)?;
            let earlier = arguments
                .iter()
                .take_while(|it| serial(it) != serial(argument));
            view.buffer = earlier.count();
            views.push(view);
        }
        Ok(Request {
            function: signature.name.clone(),
            arguments: views,
        })
    }

    /// Finds or makes all that a call needs.
    fn prepare<'a>(
        &self,
        function: &str,
        arguments: &[Argument<'a>],
    ) -> Result<(CallMemory<'a>, Recording)> {
        let (function, device) = (self.plan.function(Some(function))?, &self.device);
        let request = self.request(&function.signature, arguments)?;
        let schedule = match self.recordings.schedule(&request) {
            Some(schedule) => schedule,
            None => {
                let (written, views) = (&self.written_slots, &request.arguments);
                Schedule::new(&self.plan, written, function, views, device.profile())?.into()
            }
        };
        let memory = CallMemory::new(&self.pool, &function.signature, schedule.clone(), arguments)?;
        let call = Recorded {
            request,
            schedule,
            buffers: memory.serial_numbers(),
        };
        let mut recording = self.recordings.take(device, &call)?;
        if recording.recorded.is_none() {
            self.record(&mut recording, &memory)?;
            recording.recorded = Some(call);
        }
        Ok((memory, recording))
    }

    fn record(&self, recording: &mut Recording, memory: &CallMemory) -> Result<()> {
        let dispatches = memory.schedule.launches.iter().map(|launch| {
            let buffers = launch.buffers.iter();
            let buffers = buffers.map(|&it| memory.descriptor(it, &self.constants.descriptors));
            Ok((self.pipeline(launch.kernel)?, buffers.collect()))
        });
        let dispatches = dispatches.collect::<Result<Vec<_>>>()?;
        recording.bound = recording.descriptors.bind(&self.device, &dispatches)?;
        recording.commands.record(|commands| {
            memory.record_setup(commands);
            memory.record_dispatches(&self.pool, commands, &recording.bound);
        })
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
        )?;
        self.wall.map_or(Ok(()), |wall| {
            write!(
                f,
                "; wall time of a call {:.*} ms",
                if wall < Duration::from_micros(10) {
                    6
                } else {
                    4
                },
                wall.as_secs_f64() * 1e3
            )
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field(
                "functions",
                &Vec::from_iter(self.plan.functions.iter().map(|it| &it.signature)),
            )
            .finish_non_exhaustive()
    }
}
