//! A plan's constants on the device. They share a few buffers, since allocations are slow and
//! Vulkan promises only 4096.

use ash::vk;

use super::Device;
use super::buffer::{Buffer, Heap, LEAST_BYTES};
use super::pool::Pool;
use crate::Result;
use crate::plan::{BINDING_ALIGNMENT, Constant};

/// A larger constant has a buffer to itself.
const SHARED_BUFFER_BYTES: u64 = 64 << 20;

pub(super) struct Constants {
    _buffers: Vec<Buffer>,
    pub descriptors: Vec<vk::DescriptorBufferInfo>,
}

/// The constants of one buffer, each with its offset.
struct Group<'a> {
    size: u64,
    members: Vec<(u64, &'a [u8])>,
}

impl Constants {
    pub fn upload(device: &Device, constants: &[Constant]) -> Result<Self> {
        let room = |bytes: &[u8]| {
            (bytes.len() as u64)
                .max(LEAST_BYTES)
                .next_multiple_of(BINDING_ALIGNMENT)
        };
        let mut groups: Vec<Group> = Vec::new();
        for constant in constants {
            let bytes = constant.bytes()?;
            match groups.last_mut() {
                Some(Group { size, members }) if *size + room(bytes) <= SHARED_BUFFER_BYTES => {
                    members.push((*size, bytes));
                    *size += room(bytes);
                }
                _ => groups.push(Group {
                    size: room(bytes),
                    members: vec![(0, bytes)],
                }),
            }
        }
        let (staging, mut buffers, mut descriptors) = (Pool::new(device), Vec::new(), Vec::new());
        for Group { size, members } in groups {
            let buffer = Buffer::new(device, Heap::Device, size)?;
            staging.write(&buffer, size as usize, |staged| {
                for &(offset, bytes) in &members {
                    staged[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                    descriptors.push(buffer.descriptor(offset, bytes.len() as u64));
                }
            })?;
            buffers.push(buffer);
        }
        Ok(Self {
            _buffers: buffers,
            descriptors,
        })
    }
}
