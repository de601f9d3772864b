//! Recording and submitting commands.

use std::sync::PoisonError;

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::Device;
use super::owned::Owned;
use crate::Result;

impl Device {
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
