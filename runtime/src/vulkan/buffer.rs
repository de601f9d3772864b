//! Buffers in the device's memory, and copying to and from them.

use ash::vk::{self, MemoryPropertyFlags as Memory};

use super::Device;
use super::commands::Owned;
use crate::Result;

/// Vulkan has no empty buffers, and a kernel may view any buffer as 16-byte vectors.
const LEAST_BYTES: u64 = 16;

pub(super) struct Buffer {
    pub handle: Owned<vk::Buffer>,
    memory: Owned<vk::DeviceMemory>,
    /// The size that was asked for.
    pub bytes: u64,
}

impl Buffer {
    /// A buffer whose contents are undefined.
    pub fn new(device: &Device, bytes: u64) -> Result<Self> {
        Self::allocate(device, bytes, Memory::empty(), Memory::DEVICE_LOCAL)
    }

    pub fn upload(device: &Device, bytes: &[u8]) -> Result<Self> {
        let size = bytes.len() as u64;
        let (staging, buffer) = (Self::staging(device, size)?, Self::new(device, size)?);
        // SAFETY: the mapping is new and at least `size` long.
        unsafe {
            staging
                .map()?
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
        };
        staging.copy_to(&buffer)?;
        Ok(buffer)
    }

    pub fn download(&self) -> Result<Vec<u8>> {
        let staging = Self::staging(&self.handle.device, self.bytes)?;
        self.copy_to(&staging)?;
        // SAFETY: the copy has filled the mapping, which lives as long as `staging`.
        Ok(unsafe { std::slice::from_raw_parts(staging.map()?, self.bytes as usize) }.to_vec())
    }

    pub fn descriptor(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo::default()
            .buffer(self.handle.raw)
            .range(vk::WHOLE_SIZE)
    }

    fn staging(device: &Device, bytes: u64) -> Result<Self> {
        Self::allocate(
            device,
            bytes,
            Memory::HOST_VISIBLE | Memory::HOST_COHERENT,
            Memory::HOST_CACHED,
        )
    }

    fn allocate(device: &Device, bytes: u64, needed: Memory, preferred: Memory) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let raw = &device.0.raw;
        let usage = Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default()
            .size(bytes.max(LEAST_BYTES))
            .usage(usage);
        // SAFETY: the memory is of the size and of a type that the new buffer asks for.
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
            Ok(Self {
                handle,
                memory,
                bytes,
            })
        }
    }

    /// Maps a staging buffer, once. Freeing the memory unmaps it.
    fn map(&self) -> Result<*mut u8> {
        // SAFETY: staging memory is visible to the host, and private to the caller.
        Ok(unsafe {
            self.handle.device.0.raw.map_memory(
                self.memory.raw,
                0,
                vk::WHOLE_SIZE,
                Default::default(),
            )
        }?
        .cast())
    }

    fn copy_to(&self, other: &Self) -> Result<()> {
        let device = &self.handle.device;
        let region = [vk::BufferCopy::default().size(self.bytes.max(LEAST_BYTES))];
        // SAFETY: the two buffers have the same size and device.
        device.submit(|commands| unsafe {
            device
                .0
                .raw
                .cmd_copy_buffer(commands, self.handle.raw, other.handle.raw, &region)
        })
    }
}
