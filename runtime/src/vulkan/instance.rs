//! The Vulkan instance, and the validation layer's messages.

use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, PoisonError};

use ash::{ext::debug_utils, khr::portability_enumeration, vk};

use crate::{Error, Result};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

pub(super) const HOW_TO_GET_A_DRIVER: &str = "Install your GPU's current driver. Without a GPU, `make setup` installs \
    Mesa's lavapipe (conda-forge's mesa-lavapipe, 26 or newer), and `scripts/with-tools COMMAND` finds it";

type Messages = Mutex<Vec<String>>;

pub(super) struct Instance {
    pub entry: ash::Entry,
    pub raw: ash::Instance,
    owned: bool,
    messenger: Option<vk::DebugUtilsMessengerEXT>,
    messages: Arc<Messages>,
}

impl Instance {
    pub fn new(validate: bool) -> Result<Self> {
        // SAFETY: the system's Vulkan loader is a well-behaved library, and `Self` keeps it loaded.
        let entry = unsafe { ash::Entry::load() }.map_err(|error| {
            Error::NoDevice(format!("cannot load Vulkan ({error}); Debian's package is libvulkan1. {HOW_TO_GET_A_DRIVER}"))
        })?;
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let (layers, mut extensions) = ([VALIDATION_LAYER.as_ptr()], Vec::new());
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        if validate {
            extensions.push(debug_utils::NAME.as_ptr());
            info = info.enabled_layer_names(&layers).push_next(&mut checks);
        }
        // SAFETY: it only reads.
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) };
        let mut offered = offered.iter().flatten();
        // Otherwise the loader hides drivers such as MoltenVK.
        if offered.any(|it| it.extension_name_as_c_str() == Ok(portability_enumeration::NAME)) {
            extensions.push(portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        let info = info.enabled_extension_names(&extensions);
        // SAFETY: `info` points only at locals that outlive the call.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(explain)?;
        let mut instance = Self::borrowed(entry, raw);
        instance.owned = true;
        if validate {
            instance.listen()?;
        }
        Ok(instance)
    }

    pub fn borrowed(entry: ash::Entry, raw: ash::Instance) -> Self {
        Self {
            entry,
            raw,
            owned: false,
            messenger: None,
            messages: Arc::default(),
        }
    }

    /// Fails with whatever the validation layer has said since the last check.
    pub fn check(&self) -> Result<()> {
        let messages =
            std::mem::take(&mut *self.messages.lock().unwrap_or_else(PoisonError::into_inner));
        if messages.is_empty() {
            Ok(())
        } else {
            Err(Error::Validation(messages.join("\n")))
        }
    }

    fn listen(&mut self) -> Result<()> {
        let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(
                vk::DebugUtilsMessageSeverityFlagsEXT::ERROR
                    | vk::DebugUtilsMessageSeverityFlagsEXT::WARNING,
            )
            .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
            .pfn_user_callback(Some(record))
            .user_data(Arc::as_ptr(&self.messages).cast_mut().cast());
        // SAFETY: the extension is enabled, and `drop` destroys the messenger before `messages`.
        self.messenger =
            Some(unsafe { self.debug_utils().create_debug_utils_messenger(&info, None) }?);
        Ok(())
    }

    fn debug_utils(&self) -> debug_utils::Instance {
        debug_utils::Instance::new(&self.entry, &self.raw)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the one device made from this instance owns it, and is destroyed by now.
        unsafe {
            if let Some(messenger) = self.messenger {
                self.debug_utils()
                    .destroy_debug_utils_messenger(messenger, None);
            }
            if self.owned {
                self.raw.destroy_instance(None);
            }
        }
    }
}

fn explain(error: vk::Result) -> Error {
    match error {
        vk::Result::ERROR_LAYER_NOT_PRESENT => Error::NoDevice(
            "validation needs VK_LAYER_KHRONOS_validation: `make setup` installs it, and `scripts/with-tools COMMAND` finds it".into(),
        ),
        _ => Error::NoDevice(format!("no Vulkan driver works ({error:?}). {HOW_TO_GET_A_DRIVER}")),
    }
}

/// Keeps a message. After an error it tells the layer to keep the faulty call from the driver.
unsafe extern "system" fn record(
    severity: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and `messages` is the pointer that `listen` gave it.
    let (text, messages) = unsafe { ((*data).message_as_c_str(), &*messages.cast::<Messages>()) };
    let text = text.unwrap_or_default().to_string_lossy().into();
    messages
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push(text);
    (severity == vk::DebugUtilsMessageSeverityFlagsEXT::ERROR).into()
}
