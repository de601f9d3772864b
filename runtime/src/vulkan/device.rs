//! Choosing and opening a device.

use std::collections::BTreeSet;
use std::env;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use ash::vk;

use super::features::Features;
use super::instance::{HOW_TO_GET_A_DRIVER, Instance};
use super::query::Physical;
use crate::profile::{Feature, Profile};
use crate::{Error, Result};

/// An open Vulkan device. Clones share it, and any thread may use it.
#[derive(Clone)]
pub struct Device(pub(super) Arc<Shared>);

/// How to choose and open a device.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// Part of the device's name, in either case. By default the best device is taken.
    pub name: Option<String>,
    /// Whether to load the validation layer, and make each of its messages an error.
    pub validate: bool,
}

/// A device that the caller has made, for [`Device::from_raw`].
pub struct RawDevice {
    /// The loader.
    pub entry: ash::Entry,
    /// An instance for Vulkan 1.3 or newer.
    pub instance: ash::Instance,
    /// The physical device.
    pub physical: vk::PhysicalDevice,
    /// The device, with `subgroupSizeControl` and `computeFullSubgroups` on.
    pub device: ash::Device,
    /// The optional features that are on.
    pub features: BTreeSet<Feature>,
    /// A compute queue.
    pub queue: vk::Queue,
    /// That queue's family.
    pub queue_family: u32,
}

pub(super) struct Shared {
    pub raw: ash::Device,
    pub profile: Profile,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub queue: Mutex<vk::Queue>,
    pub queue_family: u32,
    pub timestamp_bits: u32,
    pub nanoseconds_per_tick: f64,
    /// How many objects have been made from it.
    pub objects_made: AtomicU64,
    owned: bool,
    pub instance: Instance,
}

impl DeviceOptions {
    /// Takes the name from `MATRIX_VULKAN_DEVICE`, and validates if `MATRIX_VULKAN_VALIDATE` is 1.
    pub fn from_environment() -> Self {
        Self {
            name: env::var("MATRIX_VULKAN_DEVICE").ok(),
            validate: env::var("MATRIX_VULKAN_VALIDATE").is_ok_and(|value| value == "1"),
        }
    }
}

impl Device {
    /// Opens the best device, or what [`DeviceOptions::from_environment`] asks for.
    pub fn open() -> Result<Self> {
        Self::open_with(&DeviceOptions::from_environment())
    }

    /// Opens a device, with every [`Feature`] on that it has.
    pub fn open_with(options: &DeviceOptions) -> Result<Self> {
        let instance = Instance::new(options.validate)?;
        let physical = choose(&instance, options.name.as_deref().unwrap_or_default())?;
        let profile = physical.profile()?;
        let computes = |family: &vk::QueueFamilyProperties| {
            family.queue_flags.contains(vk::QueueFlags::COMPUTE)
        };
        let no_queue = || profile.unsuited("it has no compute queue".into());
        let family = physical
            .queue_families()
            .iter()
            .position(computes)
            .ok_or_else(no_queue)? as u32;
        let raw = create(&physical, &profile, family)?;
        // SAFETY: `create` asked for this queue.
        let queue = unsafe { raw.get_device_queue(family, 0) };
        let physical = physical.raw;
        let mut shared = Shared::new(instance, physical, raw, profile, (queue, family))?;
        shared.owned = true;
        shared.instance.check()?;
        Ok(Self(shared.into()))
    }

    /// Uses the caller's device, which stays the caller's to destroy.
    ///
    /// # Safety
    ///
    /// The handles must be as [`RawDevice`] describes them, belong together, and outlive the
    /// result and everything made from it. Nothing else may use the queue during a call.
    pub unsafe fn from_raw(raw: RawDevice) -> Result<Self> {
        let instance = Instance::borrowed(raw.entry, raw.instance);
        let mut profile = Physical::new(&instance, raw.physical)?.profile()?;
        // Only features have to be turned on; properties are there anyway.
        let switches = Features::enabling(&profile.features).into_set();
        profile
            .features
            .retain(|feature| raw.features.contains(feature) || !switches.contains(feature));
        profile.flexible.retain(|family| {
            let is_on = |feature| raw.features.contains(&feature);
            is_on(Feature::CooperativeMatrixFlexibleDimensions)
                && (family.workgroup.is_none() || is_on(Feature::CooperativeMatrixWorkgroupScope))
        });
        let queue = (raw.queue, raw.queue_family);
        Ok(Self(
            Shared::new(instance, raw.physical, raw.device, profile, queue)?.into(),
        ))
    }

    /// What the device can do, with the tilings of its vendor's built-in profile.
    pub fn profile(&self) -> &Profile {
        &self.0.profile
    }

    /// Prefers the validation layer's explanation to the failure that it caused.
    pub(super) fn checked<T>(&self, result: std::result::Result<T, impl Into<Error>>) -> Result<T> {
        self.0.instance.check()?;
        result.map_err(Into::into)
    }
}

impl Shared {
    fn new(
        instance: Instance,
        physical: vk::PhysicalDevice,
        raw: ash::Device,
        profile: Profile,
        (queue, queue_family): (vk::Queue, u32),
    ) -> Result<Self> {
        let physical = Physical::new(&instance, physical)?;
        Ok(Self {
            raw,
            profile,
            // SAFETY: it only reads from a device of this instance.
            memory: unsafe {
                instance
                    .raw
                    .get_physical_device_memory_properties(physical.raw)
            },
            queue: queue.into(),
            queue_family,
            timestamp_bits: physical.queue_families()[queue_family as usize].timestamp_valid_bits,
            nanoseconds_per_tick: physical.properties.limits.timestamp_period.into(),
            objects_made: 0.into(),
            owned: false,
            instance,
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: every object made from the device holds it, and every submission was waited for.
            unsafe { self.raw.destroy_device(None) };
        }
    }
}

fn choose<'i>(instance: &'i Instance, wanted: &str) -> Result<Physical<'i>> {
    // SAFETY: the instance is alive. The loader reports an error where no driver finds a device.
    let handles = unsafe { instance.raw.enumerate_physical_devices() }.unwrap_or_default();
    let all: Vec<_> = handles
        .into_iter()
        .map(|raw| Physical::new(instance, raw))
        .collect::<Result<_>>()?;
    let names: Vec<_> = all.iter().map(Physical::name).collect();
    let usable = all.into_iter().filter(|device| {
        device.properties.api_version >= vk::API_VERSION_1_3
            && device
                .name()
                .to_lowercase()
                .contains(&wanted.to_lowercase())
    });
    // Reversed, so that of equals the loader's first wins.
    usable.rev().max_by_key(Physical::rank).ok_or_else(|| {
        let named = if wanted.is_empty() {
            String::new()
        } else {
            format!(" with '{wanted}' in its name")
        };
        Error::NoDevice(format!(
            "there is no Vulkan 1.3 device{named} among [{}]. {HOW_TO_GET_A_DRIVER}",
            names.join(", ")
        ))
    })
}

fn create(physical: &Physical, profile: &Profile, family: u32) -> Result<ash::Device> {
    let queues = [vk::DeviceQueueCreateInfo::default()
        .queue_family_index(family)
        .queue_priorities(&[1.0])];
    let extensions = physical.useful_extensions();
    let names: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
    let mut features = Features::enabling(&profile.features);
    let mut chain = features.chain(&extensions);
    let info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&names)
        .push_next(&mut chain);
    // SAFETY: the device has said that it has these extensions, features and queue family.
    let device = unsafe {
        physical
            .instance
            .raw
            .create_device(physical.raw, &info, None)
    };
    device.or_else(|error| physical.instance.check().and(Err(error.into())))
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Device")
            .field("name", &self.profile().name)
            .finish_non_exhaustive()
    }
}

impl std::fmt::Debug for RawDevice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RawDevice")
            .field("device", &self.device.handle())
            .finish_non_exhaustive()
    }
}
