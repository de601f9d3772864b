//! One call: its buffers, its commands, and the assertions that it has failed.

use std::sync::Arc;

use ash::vk;

use super::buffer::Heap;
use super::pipeline::Bound;
use super::pool::{Lease, Pool};
use super::{Argument, DeviceArray};
use crate::array::byte_count;
use crate::plan::{Schedule, Storage};
use crate::{Error, Result, Signature};

/// The buffers of one call, but for the constants.
pub(super) struct CallMemory<'a> {
    pub schedule: Arc<Schedule>,
    arguments: Vec<Option<&'a Lease>>,
    /// For each argument, whether a kernel may ask its buffer's length, so that it is bound without slack.
    is_measured: Vec<bool>,
    pub results: Vec<DeviceArray>,
    scratch: Vec<Lease>,
    words: Option<Lease>,
    flags: Option<Lease>,
}

impl<'a> CallMemory<'a> {
    pub fn new(
        pool: &Arc<Pool>,
        signature: &Signature,
        schedule: Arc<Schedule>,
        arguments: &[Argument<'a>],
    ) -> Result<Self> {
        // Scratch comes first, so that it gets the same buffers whichever results are still held.
        let scratch = schedule.scratch_bytes.iter();
        let scratch =
            (scratch.map(|&bytes| pool.lease(Heap::Device, bytes))).collect::<Result<_>>()?;
        let optional = |heap, bytes| (bytes > 0).then(|| pool.lease(heap, bytes)).transpose();
        let words = optional(Heap::Device, schedule.words.len() as u64)?;
        let mut flags = optional(Heap::Host, schedule.flag_bytes)?;
        flags.iter_mut().for_each(|flags| flags.mapped().fill(0));
        let results = signature.results.iter().zip(&schedule.result_shapes);
        let results = results.map(|(result, shape)| {
            let bytes = byte_count(result.element, shape).expect("the schedule checks results");
            let buffer = pool.lease(Heap::Device, bytes as u64)?;
            Ok(DeviceArray::dense(buffer, result.element, shape))
        });
        Ok(Self {
            arguments: arguments.iter().map(|it| it.buffer()).collect(),
            is_measured: signature.arguments.iter().map(|it| it.any_shape).collect(),
            results: results.collect::<Result<_>>()?,
            scratch,
            words,
            flags,
            schedule,
        })
    }

    pub fn serial_numbers(&self) -> Vec<u64> {
        let results = self.results.iter().map(|result| &*result.buffer);
        let own = (self.scratch.iter().chain(&self.words)).chain(&self.flags);
        let all = (self.arguments.iter().flatten().copied()).chain(results.chain(own));
        all.map(|buffer| buffer.handle.serial).collect()
    }

    pub fn descriptor(
        &self,
        storage: Storage,
        constants: &[vk::DescriptorBufferInfo],
    ) -> vk::DescriptorBufferInfo {
        let part = |buffer: &Option<Lease>, offset, bytes| {
            Some(buffer.as_ref()?.descriptor(offset, bytes))
        };
        match storage {
            Storage::Argument(i) if self.is_measured[i] => {
                self.arguments[i].map(|it| it.whole().range(it.bytes.max(1)))
            }
            Storage::Argument(i) => self.arguments[i].map(Lease::whole),
            Storage::Result(i) => Some(self.results[i].buffer.whole()),
            Storage::Scratch(i) => Some(self.scratch[i].whole()),
            Storage::Constant(i) => Some(constants[i]),
            Storage::Words { offset, bytes } => part(&self.words, offset, bytes),
            Storage::Flags { offset, bytes } => part(&self.flags, offset, bytes),
        }
        .expect("the schedule binds only what a call has")
    }

    /// Records what must come before the first dispatch.
    pub fn record_setup(&self, commands: vk::CommandBuffer) {
        const MOST_UPDATED_BYTES: usize = 1 << 16;
        let Some(words) = &self.words else { return };
        let (device, parts) = (
            &words.handle.device,
            self.schedule.words.chunks(MOST_UPDATED_BYTES),
        );
        for (offset, part) in (0..).step_by(MOST_UPDATED_BYTES).zip(parts) {
            // SAFETY: the buffer is as long as all the parts, and each is a whole number of words.
            unsafe { (device.0.raw).cmd_update_buffer(commands, words.handle.raw, offset, part) };
        }
        device.barrier(commands);
    }

    pub fn record_dispatches(&self, pool: &Pool, commands: vk::CommandBuffer, bound: &[Bound]) {
        for (launch, bound) in self.schedule.launches.iter().zip(bound) {
            if launch.waits {
                pool.device.barrier_between_kernels(commands);
            }
            bound.record(&pool.device, commands, launch);
        }
    }

    /// Fails with the earliest assertion whose flag is set. Any later one may be its consequence.
    pub fn check_assertions(&mut self, function: &str) -> Result<()> {
        let flags = self.flags.as_mut().map_or(&mut [][..], |it| it.mapped());
        let mut assertions = self.schedule.assertions.iter();
        match assertions.find(|(offset, _)| flags[*offset as usize..][..4] != [0; 4]) {
            Some((_, message)) => Err(Error::Assertion(format!("@{function} failed: {message}"))),
            None => Ok(()),
        }
    }
}
