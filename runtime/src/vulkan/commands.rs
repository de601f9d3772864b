//! Vulkan objects that free themselves, and submitting commands.

use std::sync::PoisonError;
use std::sync::atomic::Ordering;

use ash::prelude::VkResult;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::Device;
use super::pool::Pool;
use crate::Result;

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

/// An object that is destroyed on drop, and keeps its device alive until then.
pub(super) struct Owned<T: Copy> {
    pub raw: T,
    pub device: Device,
    /// No other object of the device ever has it, unlike the handle.
    pub serial: u64,
    destroy: Destroy<T>,
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object came from this device, and `Commands::run` leaves no work pending.
        unsafe { (self.destroy)(&self.device.0.raw, self.raw, None) }
    }
}

impl Device {
    /// Takes over an object that this device has just made.
    pub(super) fn own<T: Copy>(&self, made: VkResult<T>, destroy: Destroy<T>) -> Result<Owned<T>> {
        self.checked(made.map(|raw| Owned {
            raw,
            device: self.clone(),
            serial: self.0.objects_made.fetch_add(1, Ordering::Relaxed),
            destroy,
        }))
    }

    /// Makes every earlier write visible to every later access, the host's too.
    pub(super) fn barrier(&self, commands: vk::CommandBuffer) {
        let stages = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        let reads = Access::SHADER_READ | Access::TRANSFER_READ | Access::HOST_READ;
        self.order(commands, [stages, stages | Stage::HOST], writes, reads);
    }

    pub(super) fn barrier_between_kernels(&self, commands: vk::CommandBuffer) {
        let stages = [Stage::COMPUTE_SHADER; 2];
        self.order(commands, stages, Access::SHADER_WRITE, Access::SHADER_READ);
    }

    fn order(
        &self,
        commands: vk::CommandBuffer,
        [before, after]: [Stage; 2],
        writes: Access,
        reads: Access,
    ) {
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(reads | writes)];
        // SAFETY: `commands` is the buffer that `Commands::record` is recording.
        unsafe {
            (self.0.raw).cmd_pipeline_barrier(
                commands,
                before,
                after,
                Default::default(),
                &barrier,
                &[],
                &[],
            )
        }
    }
}

/// A command buffer that can be run any number of times, and recorded anew.
pub(super) struct Commands {
    pool: Owned<vk::CommandPool>,
    buffer: vk::CommandBuffer,
    fence: Owned<vk::Fence>,
}

impl Commands {
    pub fn new(device: &Device) -> Result<Self> {
        let raw = &device.0.raw;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.0.queue_family);
        // SAFETY: the buffer comes from the new pool, and goes with it.
        unsafe {
            let pool = device.own(
                raw.create_command_pool(&info, None),
                ash::Device::destroy_command_pool,
            )?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool.raw)
                .command_buffer_count(1);
            Ok(Self {
                buffer: raw.allocate_command_buffers(&info)?[0],
                fence: device.own(
                    raw.create_fence(&Default::default(), None),
                    ash::Device::destroy_fence,
                )?,
                pool,
            })
        }
    }

    /// Replaces the commands. They come after all that ran earlier, and the host sees their writes.
    pub fn record(&mut self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let device = &self.pool.device;
        // SAFETY: `run` leaves nothing pending, and `&mut self` gives this thread the pool.
        unsafe {
            (device.0.raw).reset_command_pool(self.pool.raw, Default::default())?;
            (device.0.raw).begin_command_buffer(self.buffer, &Default::default())?;
            device.barrier(self.buffer);
            record(self.buffer);
            device.barrier(self.buffer);
            device.checked(device.0.raw.end_command_buffer(self.buffer))
        }
    }

    /// Submits the commands and waits for them. What they use must still be alive.
    pub fn run(&mut self) -> Result<()> {
        let (device, buffers, fences) = (&self.pool.device, [self.buffer], [self.fence.raw]);
        let (raw, work) = (
            &device.0.raw,
            vk::SubmitInfo::default().command_buffers(&buffers),
        );
        // SAFETY: the fence is idle, and the lock gives this thread the queue.
        unsafe {
            raw.reset_fences(&fences)?;
            let queue = (device.0.queue.lock()).unwrap_or_else(PoisonError::into_inner);
            let submitted = raw.queue_submit(*queue, &[work], fences[0]);
            drop(queue);
            device.checked(submitted.and_then(|()| raw.wait_for_fences(&fences, true, u64::MAX)))
        }
    }
}

impl Pool {
    /// Runs `record`'s commands for each number below `count`, one after another, and returns the seconds that each run took on the device.
    pub(super) fn time(
        &self,
        count: u32,
        record: impl Fn(vk::CommandBuffer, usize),
    ) -> Result<Vec<f64>> {
        let (device, shared) = (&self.device, &self.device.0);
        if shared.timestamp_bits == 0 {
            return Err(shared
                .profile
                .unsuited("its queue has no timestamps".into()));
        }
        let info = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::TIMESTAMP)
            .query_count(count + 1);
        let mut ticks = vec![0u64; count as usize + 1];
        // SAFETY: each query is reset, written once and read after the wait, into a slot of its own.
        unsafe {
            let pool = device.own(
                shared.raw.create_query_pool(&info, None),
                ash::Device::destroy_query_pool,
            )?;
            self.submit(|commands| {
                shared
                    .raw
                    .cmd_reset_query_pool(commands, pool.raw, 0, count + 1);
                for query in 0..=count {
                    shared.raw.cmd_write_timestamp(
                        commands,
                        Stage::BOTTOM_OF_PIPE,
                        pool.raw,
                        query,
                    );
                    if query < count {
                        record(commands, query as usize);
                        device.barrier(commands);
                    }
                }
            })?;
            shared.raw.get_query_pool_results(
                pool.raw,
                0,
                &mut ticks,
                vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT,
            )?;
        }
        let elapsed = |pair: &[u64]| {
            pair[1].wrapping_sub(pair[0]) & (u64::MAX >> (64 - shared.timestamp_bits))
        };
        Ok(ticks
            .windows(2)
            .map(|pair| elapsed(pair) as f64 * shared.nanoseconds_per_tick * 1e-9)
            .collect())
    }
}
