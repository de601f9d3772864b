//! Vulkan objects that free themselves.

use std::sync::atomic::Ordering;

use ash::prelude::VkResult;
use ash::vk;

use super::Device;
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
}
