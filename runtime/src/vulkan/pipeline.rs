//! A kernel compiled by the driver, and dispatches of it.

use std::ffi::CString;

use ash::vk;

use super::Device;
use super::buffer::Buffer;
use super::commands::Owned;
use crate::Result;
use crate::plan::{Kernel, Launch, Slot, damaged};

const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
const COMPUTE: vk::ShaderStageFlags = vk::ShaderStageFlags::COMPUTE;

pub(super) struct Pipeline {
    pipeline: Owned<vk::Pipeline>,
    layout: Owned<vk::PipelineLayout>,
    set_layouts: Vec<Owned<vk::DescriptorSetLayout>>,
    slots: Vec<Slot>,
}

/// A pipeline with its buffers bound.
pub(super) struct Bound<'a> {
    pipeline: &'a Pipeline,
    sets: Vec<vk::DescriptorSet>,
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
            slots: kernel.slots.clone(),
        })
    }

    /// A pool with room to bind each of `pipelines` once.
    pub fn descriptor_pool(
        device: &Device,
        pipelines: &[&Self],
    ) -> Result<Owned<vk::DescriptorPool>> {
        let total =
            |count: fn(&&Self) -> usize| pipelines.iter().map(count).sum::<usize>().max(1) as u32;
        let sizes = [vk::DescriptorPoolSize::default()
            .ty(STORAGE)
            .descriptor_count(total(|x| x.slots.len()))];
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(total(|x| x.set_layouts.len()))
            .pool_sizes(&sizes);
        // SAFETY: neither count is 0.
        device.own(
            unsafe { device.0.raw.create_descriptor_pool(&info, None) },
            ash::Device::destroy_descriptor_pool,
        )
    }

    /// Binds one buffer to each slot. The pool and the buffers must outlive the dispatches.
    pub fn bind(&self, pool: &Owned<vk::DescriptorPool>, buffers: &[&Buffer]) -> Result<Bound<'_>> {
        let raw = &pool.device.0.raw;
        let layouts: Vec<_> = self.set_layouts.iter().map(|layout| layout.raw).collect();
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(pool.raw)
            .set_layouts(&layouts);
        // SAFETY: the pool belongs to one call, on one thread.
        let sets = unsafe { raw.allocate_descriptor_sets(&info) }?;
        for (slot, buffer) in self.slots.iter().zip(buffers) {
            let buffer = [buffer.descriptor()];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(sets[slot.set as usize])
                .dst_binding(slot.binding);
            // SAFETY: the set is new, and its layout has this binding.
            unsafe {
                raw.update_descriptor_sets(
                    &[write.descriptor_type(STORAGE).buffer_info(&buffer)],
                    &[],
                )
            };
        }
        Ok(Bound {
            pipeline: self,
            sets,
        })
    }
}

impl Bound<'_> {
    /// Records the dispatch, and a barrier after it.
    pub fn record(&self, commands: vk::CommandBuffer, launch: &Launch) {
        let Pipeline {
            pipeline, layout, ..
        } = self.pipeline;
        let raw = &pipeline.device.0.raw;
        let [x, y, z] = launch.grid;
        // SAFETY: the schedule has checked the grid and the push constants against the kernel and the device.
        unsafe {
            raw.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline.raw);
            raw.cmd_bind_descriptor_sets(
                commands,
                vk::PipelineBindPoint::COMPUTE,
                layout.raw,
                0,
                &self.sets,
                &[],
            );
            if !launch.push_constants.is_empty() {
                raw.cmd_push_constants(commands, layout.raw, COMPUTE, 0, &launch.push_constants);
            }
            raw.cmd_dispatch(commands, x, y, z);
        }
        pipeline.device.barrier(commands);
    }
}

fn set_layout(
    device: &Device,
    kernel: &Kernel,
    set: u32,
) -> Result<Owned<vk::DescriptorSetLayout>> {
    let binding = vk::DescriptorSetLayoutBinding::default()
        .descriptor_type(STORAGE)
        .descriptor_count(1)
        .stage_flags(COMPUTE);
    let bindings: Vec<_> = kernel
        .slots
        .iter()
        .filter(|slot| slot.set == set)
        .map(|slot| binding.binding(slot.binding))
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
