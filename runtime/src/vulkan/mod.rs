//! Running launch plans on a Vulkan 1.3 device.
//!
//! ```no_run
//! use matrix_runtime::{Array, ElementType, plan::Executable, vulkan::Device};
//!
//! let program = Device::open()?.load(&Executable::read("matmul.json")?)?;
//! let half = Array::from_f64(ElementType::F16, &[64, 64], |i| (i % 7) as f64);
//! let mut arguments = [half.clone(), half, Array::zeros(ElementType::F32, &[64, 64])];
//! program.run("matmul", &mut arguments)?;
//! println!("{}", arguments[2].get_f64(0));
//! # Ok::<(), matrix_runtime::Error>(())
//! ```

mod array;
mod buffer;
mod call;
mod commands;
mod constants;
mod device;
mod extensions;
mod features;
#[cfg(test)]
mod fuzz;
mod instance;
mod owned;
mod pipeline;
mod pool;
mod program;
mod query;
mod replay;
#[cfg(test)]
mod tests;
mod timestamps;
mod verify;

pub use array::{Argument, DeviceArray};
pub use ash;
pub use device::{Device, DeviceOptions, RawDevice};
pub use program::{Program, Timing};
pub use verify::Expectation;
