//! Arrays that stay on the device between calls.

use std::sync::Arc;

use super::Device;
use super::pool::{Lease, Pool};
use crate::array::{byte_count, positions};
use crate::plan::ArgumentView;
use crate::strides::{complete_strides, dense_strides, has_layout, reach};
use crate::{Array, ElementType, Error, Layout, Parameter, ParameterKind, Result};

/// A strided array in the device's memory. Clones and views share the memory.
#[derive(Clone)]
pub struct DeviceArray {
    pub(super) buffer: Arc<Lease>,
    element: ElementType,
    shape: Vec<usize>,
    strides: Vec<i64>,
    offset: i64,
}

/// An argument of [`Program::call`](super::Program::call).
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// For a memref, a tensor or a vector.
    Array(&'a DeviceArray),
    /// For a scalar: an array without dimensions.
    Scalar(&'a Array),
}

impl Device {
    /// Copies an array to the device.
    pub fn upload(&self, array: &Array) -> Result<DeviceArray> {
        DeviceArray::upload(&Pool::new(self), array, None)
    }

    /// Copies an array to the device, laid out as `parameter` says.
    pub fn upload_for(&self, array: &Array, parameter: &Parameter) -> Result<DeviceArray> {
        DeviceArray::upload(&Pool::new(self), array, Some(parameter))
    }
}

impl DeviceArray {
    pub(super) fn upload(
        pool: &Arc<Pool>,
        array: &Array,
        parameter: Option<&Parameter>,
    ) -> Result<Self> {
        let Some((parameter, layout)) = parameter.and_then(|it| Some((it, it.layout.as_ref()?)))
        else {
            let buffer = pool.upload(array.bytes())?;
            return Ok(Self::dense(buffer, array.element(), array.shape()));
        };
        let (element, shape, size) = (array.element(), array.shape(), array.element().bytes());
        let unfit = || {
            Error::Argument(format!(
                "cannot lay out an array of shape {shape:?} as {parameter}"
            ))
        };
        let strides = complete_strides(layout, shape).ok_or_else(unfit)?;
        let (below, above) = reach(shape, &strides).ok_or_else(unfit)?;
        let offset = layout.offset.unwrap_or(-below);
        let count = offset
            .checked_add(above)
            .filter(|_| offset >= -below)
            .and_then(|last| byte_count(element, &[last as usize + 1]));
        let count =
            count.filter(|&count| count as u64 <= pool.device.profile().limits.buffer_bytes);
        let mut bytes = vec![0; count.ok_or_else(unfit)?];
        for (position, value) in positions(shape, &strides, offset).zip(array.bytes().chunks(size))
        {
            bytes[position * size..][..size].copy_from_slice(value);
        }
        Self::dense(pool.upload(&bytes)?, element, &[]).view(offset, shape, &strides)
    }

    pub(super) fn dense(buffer: Lease, element: ElementType, shape: &[usize]) -> Self {
        Self {
            buffer: buffer.into(),
            element,
            shape: shape.to_vec(),
            strides: dense_strides(shape).to_vec(),
            offset: 0,
        }
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The same memory under another layout, counted in elements from the start of the buffer.
    pub fn view(&self, offset: i64, shape: &[usize], strides: &[i64]) -> Result<Self> {
        let count = (self.buffer.bytes / self.element.bytes() as u64) as i64;
        let inside = |(below, above): (i64, i64)| offset >= -below && offset < count - above;
        if shape.len() != strides.len()
            || !(shape.contains(&0) || reach(shape, strides).is_some_and(inside))
        {
            return Err(Error::Argument(format!(
                "a view with offset {offset}, shape {shape:?} and strides {strides:?} does not fit in {count} elements"
            )));
        }
        Ok(Self {
            offset,
            shape: shape.to_vec(),
            strides: strides.to_vec(),
            ..self.clone()
        })
    }

    /// Copies the elements to the host.
    pub fn download(&self) -> Result<Array> {
        let (element, size) = (self.element, self.element.bytes());
        self.buffer.download(|bytes| {
            if self.offset == 0 && self.strides == dense_strides(&self.shape).to_vec() {
                let count = byte_count(element, &self.shape).unwrap_or(usize::MAX);
                return Array::from_bytes(element, &self.shape, &bytes[..count.min(bytes.len())]);
            }
            let positions = positions(&self.shape, &self.strides, self.offset);
            let gathered = positions.flat_map(|at| &bytes[at * size..][..size]);
            Array::from_bytes(element, &self.shape, &gathered.copied().collect::<Vec<_>>())
        })?
    }

    fn has_layout(&self, layout: Option<&Layout>) -> bool {
        has_layout(layout, &self.shape, &self.strides, self.offset)
    }
}

impl<'a> Argument<'a> {
    pub(super) fn buffer(self) -> Option<&'a Lease> {
        match self {
            Self::Array(array) => Some(&array.buffer),
            Self::Scalar(_) => None,
        }
    }

    pub(super) fn element_and_shape(&self) -> (ElementType, &[usize]) {
        match self {
            Self::Array(array) => (array.element, &array.shape),
            Self::Scalar(array) => (array.element(), array.shape()),
        }
    }

    /// What a plan can ask about the argument, or why it cannot be passed.
    pub(super) fn describe(
        &self,
        parameter: &Parameter,
        device: &Device,
    ) -> std::result::Result<ArgumentView, &'static str> {
        match (self, parameter.kind == ParameterKind::Scalar) {
            (Self::Scalar(value), true) if value.len() == 1 => {
                let scalar = if value.element().is_float() {
                    value.get_bits(0) as i64
                } else {
                    value.get_i64(0)
                };
                Ok(ArgumentView {
                    scalar: Some(scalar),
                    ..Default::default()
                })
            }
            (_, true) => Err("it must be a scalar on the host"),
            (Self::Scalar(_), false) => Err("it must be an array on the device"),
            (Self::Array(array), _) if !Arc::ptr_eq(&array.buffer.handle.device.0, &device.0) => {
                Err("it is on another device")
            }
            (Self::Array(array), _) if !array.has_layout(parameter.layout.as_ref()) => {
                Err("its offset or strides differ")
            }
            (Self::Array(array), _) => Ok(ArgumentView {
                shape: array.shape.clone(),
                strides: array.strides.clone(),
                offset: array.offset,
                scalar: None,
                buffer_bytes: array.buffer.bytes,
                buffer: 0,
            }),
        }
    }
}

impl<'a> From<&'a DeviceArray> for Argument<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        Self::Array(array)
    }
}

impl std::fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DeviceArray")
            .field("element", &self.element)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}
