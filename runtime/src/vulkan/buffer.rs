//! Buffers in the device's memory or in the host's.

use std::ptr::NonNull;

use ash::vk::{self, MemoryPropertyFlags as Memory};

use super::Device;
use super::owned::Owned;
use crate::Result;

/// Vulkan has no empty buffers, and a kernel may view any buffer as 16-byte vectors.
pub(super) const LEAST_BYTES: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Heap {
    Device,
    /// Memory that the host can read and write.
    Host,
}

pub(super) struct Buffer {
    pub handle: Owned<vk::Buffer>,
    _memory: Owned<vk::DeviceMemory>,
    pub heap: Heap,
    pub capacity: u64,
    mapping: Option<NonNull<u8>>,
}

// SAFETY: the mapping belongs to the buffer, and is reached only through `&mut self`.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// A buffer whose contents are undefined.
    pub fn new(device: &Device, heap: Heap, bytes: u64) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let (raw, capacity) = (&device.0.raw, bytes.max(LEAST_BYTES));
        let (needed, preferred) = match heap {
            Heap::Device => (Memory::empty(), Memory::DEVICE_LOCAL),
            Heap::Host => (
                Memory::HOST_VISIBLE | Memory::HOST_COHERENT,
                Memory::HOST_CACHED,
            ),
        };
        let usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(capacity).usage(usage);
        // SAFETY: the memory is of the size and of a type that the new buffer asks for, and is
        // mapped only if the host can see it. Freeing it unmaps it.
        unsafe {
            let handle = device.own(raw.create_buffer(&info, None), ash::Device::destroy_buffer)?;
            let needs = raw.get_buffer_memory_requirements(handle.raw);
            let find = |flags| {
                let mut types = device.0.memory.memory_types_as_slice().iter().zip(0..);
                types.find(|(ty, i)| {
                    needs.memory_type_bits >> i & 1 == 1 && ty.property_flags.contains(flags)
                })
            };
            let (_, ty) = find(needed | preferred)
                .or_else(|| find(needed))
                .ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(ty);
            let memory = device.own(raw.allocate_memory(&info, None), ash::Device::free_memory)?;
            raw.bind_buffer_memory(handle.raw, memory.raw, 0)?;
            let mapping = (heap == Heap::Host)
                .then(|| raw.map_memory(memory.raw, 0, vk::WHOLE_SIZE, Default::default()))
                .transpose()?;
            Ok(Self {
                handle,
                _memory: memory,
                heap,
                capacity,
                mapping: mapping.and_then(|address| NonNull::new(address.cast())),
            })
        }
    }

    /// What the host sees of the buffer: all of it on the host's heap, and otherwise nothing.
    pub fn mapped(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is this long, and commands borrow their buffers until they end.
        (self.mapping).map_or(&mut [], |start| unsafe {
            std::slice::from_raw_parts_mut(start.as_ptr(), self.capacity as usize)
        })
    }

    /// A part of it, for a kernel to see as a whole buffer.
    pub fn descriptor(&self, offset: u64, bytes: u64) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo::default()
            .buffer(self.handle.raw)
            .offset(offset)
            .range(bytes.max(LEAST_BYTES))
    }

    /// Records a copy of its first bytes to another buffer.
    pub fn copy_to(&self, commands: vk::CommandBuffer, other: &Self, bytes: u64) {
        assert!(bytes <= self.capacity.min(other.capacity));
        let region = [vk::BufferCopy::default().size(bytes)];
        if bytes > 0 {
            let raw = &self.handle.device.0.raw;
            // SAFETY: the region lies within both buffers, which have the same device.
            unsafe { raw.cmd_copy_buffer(commands, self.handle.raw, other.handle.raw, &region) }
        }
    }
}
