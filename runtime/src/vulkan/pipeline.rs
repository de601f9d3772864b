//! A kernel compiled by the driver, and dispatches of it.

use std::ffi::CString;

use ash::vk;

use super::Device;
use super::owned::Owned;
use crate::Result;
use crate::plan::{Kernel, Launch, Slot, damaged};

const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
const UNIFORM: vk::DescriptorType = vk::DescriptorType::UNIFORM_BUFFER;
const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub(super) struct Pipeline {
    pipeline: Owned<vk::Pipeline>,
    layout: Owned<vk::PipelineLayout>,
    set_layouts: Vec<Owned<vk::DescriptorSetLayout>>,
    kernel: Kernel,
}

/// A pipeline with its buffers bound. It is of use while the pipeline, the buffers and the
/// descriptors are there.
pub(super) struct Bound {
    pipeline: vk::Pipeline,
    layout: vk::PipelineLayout,
    sets: Vec<vk::DescriptorSet>,
}

/// A descriptor pool that grows when it has to.
#[derive(Default)]
pub(super) struct Descriptors {
    pool: Option<Owned<vk::DescriptorPool>>,
    sets: u32,
    buffers: u32,
}

impl Pipeline {
    /// `kernel` must describe an entry point of `module` that suits the device.
    pub fn new(
        module: &Owned<vk::ShaderModule>,
        kernel: &Kernel,
        subgroup_size: u32,
    ) -> Result<Self> {
        let device = &module.device;
        let set_count = kernel
            .slots
            .iter()
            .map(|slot| slot.set + 1)
            .max()
            .unwrap_or(1);
        let set_layouts: Vec<_> = (0..set_count)
            .map(|set| set_layout(device, kernel, set))
            .collect::<Result<_>>()?;
        let layout = pipeline_layout(device, kernel, &set_layouts)?;
        let name = CString::new(&*kernel.name).map_err(damaged)?;
        let mut pinned = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(subgroup_size);
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(COMPUTE)
            .module(module.raw)
            .name(&name);
        if !kernel.matrices.is_empty() {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            let [least, greatest] = device.profile().subgroup_sizes;
            if least != greatest {
                stage = stage.push_next(&mut pinned);
            }
        }
        let info = vk::ComputePipelineCreateInfo::default()
            .stage(stage)
            .layout(layout.raw);
        // SAFETY: the layout covers what the entry point uses, and the device has what it needs.
        let made = unsafe {
            device
                .0
                .raw
                .create_compute_pipelines(vk::PipelineCache::null(), &[info], None)
        };
        let pipeline = device.own(
            made.map(|made| made[0]).map_err(|(_, error)| error),
            ash::Device::destroy_pipeline,
        )?;
        Ok(Self {
            pipeline,
            layout,
            set_layouts,
            kernel: kernel.clone(),
        })
    }

    fn bind(
        &self,
        pool: &Owned<vk::DescriptorPool>,
        buffers: &[vk::DescriptorBufferInfo],
    ) -> Result<Bound> {
        let raw = &pool.device.0.raw;
        let layouts: Vec<_> = self.set_layouts.iter().map(|layout| layout.raw).collect();
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(pool.raw)
            .set_layouts(&layouts);
        // SAFETY: the pool belongs to one call, on one thread.
        let sets = unsafe { raw.allocate_descriptor_sets(&info) }?;
        let slots = &self.kernel.slots;
        // A device binds less of a uniform buffer than of a storage buffer.
        let declared_part = |(&slot, buffer): (&Slot, &vk::DescriptorBufferInfo)| {
            buffer.range(
                buffer
                    .range
                    .min(self.kernel.uniform_bytes(slot).unwrap_or(u64::MAX)),
            )
        };
        let buffers: Vec<_> = slots.iter().zip(buffers).map(declared_part).collect();
        let writes = slots.iter().zip(buffers.chunks(1)).map(|(slot, buffer)| {
            vk::WriteDescriptorSet::default()
                .dst_set(sets[slot.set as usize])
                .dst_binding(slot.binding)
                .descriptor_type(descriptor_type(&self.kernel, *slot))
                .buffer_info(buffer)
        });
        // SAFETY: the sets are new, and their layouts have these bindings.
        unsafe { raw.update_descriptor_sets(&writes.collect::<Vec<_>>(), &[]) };
        Ok(Bound {
            pipeline: self.pipeline.raw,
            layout: self.layout.raw,
            sets,
        })
    }
}

impl Descriptors {
    /// Binds a buffer to each slot of each pipeline, in place of all that was bound before.
    pub fn bind(
        &mut self,
        device: &Device,
        dispatches: &[(&Pipeline, Vec<vk::DescriptorBufferInfo>)],
    ) -> Result<Vec<Bound>> {
        let total = |count: fn(&Pipeline) -> usize| {
            let counts = dispatches.iter().map(|(pipeline, _)| count(pipeline));
            counts.sum::<usize>().max(1) as u32
        };
        let sets = self.sets.max(total(|it| it.set_layouts.len()));
        let buffers = self.buffers.max(total(|it| it.kernel.slots.len()));
        let sizes = [STORAGE, UNIFORM].map(|ty| {
            vk::DescriptorPoolSize::default()
                .ty(ty)
                .descriptor_count(buffers)
        });
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(sets)
            .pool_sizes(&sizes);
        let raw = &device.0.raw;
        // SAFETY: no pending command uses the old sets, and neither count is 0.
        let pool = unsafe {
            match self.pool.take() {
                Some(old) if (sets, buffers) == (self.sets, self.buffers) => {
                    raw.reset_descriptor_pool(old.raw, Default::default())?;
                    old
                }
                _ => device.own(
                    raw.create_descriptor_pool(&info, None),
                    ash::Device::destroy_descriptor_pool,
                )?,
            }
        };
        (self.sets, self.buffers) = (sets, buffers);
        let pool = self.pool.insert(pool);
        (dispatches.iter())
            .map(|(pipeline, buffers)| pipeline.bind(pool, buffers))
            .collect()
    }
}

impl Bound {
    pub fn record(&self, device: &Device, commands: vk::CommandBuffer, launch: &Launch) {
        let (raw, point) = (&device.0.raw, vk::PipelineBindPoint::COMPUTE);
        let [x, y, z] = launch.grid;
        // SAFETY: the schedule has checked the grid and the push constants against the kernel and the device.
        unsafe {
            raw.cmd_bind_pipeline(commands, point, self.pipeline);
            raw.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &self.sets, &[]);
            if !launch.push_constants.is_empty() {
                raw.cmd_push_constants(commands, self.layout, COMPUTE, 0, &launch.push_constants);
            }
            raw.cmd_dispatch(commands, x, y, z);
        }
    }
}

fn descriptor_type(kernel: &Kernel, slot: Slot) -> vk::DescriptorType {
    kernel.uniform_bytes(slot).map_or(STORAGE, |_| UNIFORM)
}

fn set_layout(
    device: &Device,
    kernel: &Kernel,
    set: u32,
) -> Result<Owned<vk::DescriptorSetLayout>> {
    let binding = vk::DescriptorSetLayoutBinding::default()
        .descriptor_count(1)
        .stage_flags(COMPUTE);
    let bindings: Vec<_> = kernel
        .slots
        .iter()
        .filter(|slot| slot.set == set)
        .map(|slot| {
            binding
                .binding(slot.binding)
                .descriptor_type(descriptor_type(kernel, *slot))
        })
        .collect();
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    // SAFETY: a kernel's slots are distinct.
    device.own(
        unsafe { device.0.raw.create_descriptor_set_layout(&info, None) },
        ash::Device::destroy_descriptor_set_layout,
    )
}

fn pipeline_layout(
    device: &Device,
    kernel: &Kernel,
    sets: &[Owned<vk::DescriptorSetLayout>],
) -> Result<Owned<vk::PipelineLayout>> {
    let sets: Vec<_> = sets.iter().map(|layout| layout.raw).collect();
    let bytes = kernel.push_constant_bytes.next_multiple_of(4) as u32;
    let range = (bytes > 0).then(|| {
        vk::PushConstantRange::default()
            .stage_flags(COMPUTE)
            .size(bytes)
    });
    let info = vk::PipelineLayoutCreateInfo::default()
        .set_layouts(&sets)
        .push_constant_ranges(range.as_slice());
    // SAFETY: the plan's check has held the sets and the push constants to the device's limits.
    device.own(
        unsafe { device.0.raw.create_pipeline_layout(&info, None) },
        ash::Device::destroy_pipeline_layout,
    )
}
