//! Vulkan objects that free themselves, and submitting commands.

use std::sync::PoisonError;

use ash::prelude::VkResult;
use ash::vk;

use super::Device;
use crate::Result;

type Destroy<T> = unsafe fn(&ash::Device, T, Option<&vk::AllocationCallbacks<'_>>);

/// An object that is destroyed on drop, and keeps its device alive until then.
pub(super) struct Owned<T: Copy> {
    pub raw: T,
    pub device: Device,
    destroy: Destroy<T>,
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object came from this device, and `submit` leaves no work pending.
        unsafe { (self.destroy)(&self.device.0.raw, self.raw, None) }
    }
}

impl Device {
    /// Takes over an object that this device has just made.
    pub(super) fn own<T: Copy>(&self, made: VkResult<T>, destroy: Destroy<T>) -> Result<Owned<T>> {
        self.checked(made.map(|raw| Owned {
            raw,
            device: self.clone(),
            destroy,
        }))
    }

    /// Records commands, runs them after all earlier ones and waits until the host can see their writes.
    pub(super) fn submit(&self, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let raw = &self.0.raw;
        let pool_info =
            vk::CommandPoolCreateInfo::default().queue_family_index(self.0.queue_family);
        // SAFETY: the pool, its buffer and the fence belong to this call, which outlasts their
        // use, and the lock gives it the queue.
        unsafe {
            let pool = self.own(
                raw.create_command_pool(&pool_info, None),
                ash::Device::destroy_command_pool,
            )?;
            let fence = self.own(
                raw.create_fence(&Default::default(), None),
                ash::Device::destroy_fence,
            )?;
            let buffer_info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool.raw)
                .command_buffer_count(1);
            let commands = raw.allocate_command_buffers(&buffer_info)?;
            raw.begin_command_buffer(commands[0], &Default::default())?;
            self.barrier(commands[0]);
            record(commands[0]);
            self.barrier(commands[0]);
            self.checked(raw.end_command_buffer(commands[0]))?;
            let queue = self.0.queue.lock().unwrap_or_else(PoisonError::into_inner);
            let submitted = raw.queue_submit(
                *queue,
                &[vk::SubmitInfo::default().command_buffers(&commands)],
                fence.raw,
            );
            drop(queue);
            self.checked(submitted.and_then(|()| raw.wait_for_fences(&[fence.raw], true, u64::MAX)))
        }
    }

    /// Makes every earlier write visible to every later access.
    pub(super) fn barrier(&self, commands: vk::CommandBuffer) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let stages = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        let reads = Access::SHADER_READ | Access::TRANSFER_READ | Access::HOST_READ;
        let barrier = [vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(reads | writes)];
        // SAFETY: `commands` is the buffer that `submit` is recording.
        unsafe {
            self.0.raw.cmd_pipeline_barrier(
                commands,
                stages,
                stages | Stage::HOST,
                Default::default(),
                &barrier,
                &[],
                &[],
            )
        }
    }

    /// Runs `record`'s commands `count` times, and returns the seconds that each run took on the device.
    pub(super) fn time(&self, count: u32, record: impl Fn(vk::CommandBuffer)) -> Result<Vec<f64>> {
        let shared = &self.0;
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
            let pool = self.own(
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
                        vk::PipelineStageFlags::BOTTOM_OF_PIPE,
                        pool.raw,
                        query,
                    );
                    if query < count {
                        record(commands);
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
