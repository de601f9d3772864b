//! Borrowed arguments: slices, `ndarray` views and [`Array`]s.

use std::marker::PhantomData;
use std::{ptr, slice};

use half::{bf16, f16};
use ndarray::{ArrayD, ArrayView, ArrayViewMut, Dimension};

use crate::array::{byte_count, describe, positions};
use crate::strides::{Shape, Strides, dense_strides};
use crate::{Array, ElementType, Error, Result};

mod sealed {
    /// Only for numbers without padding, of which every bit pattern is a value.
    pub trait Plain: bytemuck::Pod {}
}

/// A Rust number that compiled code can read and write.
pub trait Element: sealed::Plain {
    /// Its MLIR type. `usize` is `index`.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($($rust:ty)|+ => $element:ident,)*) => {$($(
        impl sealed::Plain for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$element;
        }
    )+)*};
}

elements! {
    i8 | u8 => I8,
    i16 | u16 => I16,
    i32 | u32 => I32,
    i64 | u64 => I64,
    f16 => F16,
    bf16 => BF16,
    f32 => F32,
    f64 => F64,
}
#[cfg(target_pointer_width = "64")]
elements! { usize => Index, }

/// An argument in the caller's memory. It is made from a slice, or by `into()` from a reference to
/// an [`Array`] or from an `ndarray` view with any strides.
#[derive(Debug)]
pub struct View<'a> {
    element: ElementType,
    shape: Shape,
    pub(crate) strides: Strides,
    /// The element whose indices are all 0. Every element is borrowed for `'a`.
    pub(crate) first: *mut u8,
    mutable: bool,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> View<'a> {
    /// Row-major values that the function only reads.
    pub fn new<T: Element>(values: &'a [T], shape: &[usize]) -> Result<Self> {
        check_length::<T>(values.len(), shape)?;
        Ok(Self::dense(
            T::TYPE,
            shape,
            values.as_ptr().cast_mut().cast(),
            false,
        ))
    }

    /// Row-major values that the function may change.
    pub fn new_mut<T: Element>(values: &'a mut [T], shape: &[usize]) -> Result<Self> {
        check_length::<T>(values.len(), shape)?;
        Ok(Self::dense(
            T::TYPE,
            shape,
            values.as_mut_ptr().cast(),
            true,
        ))
    }

    /// One number.
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        Self::dense(T::TYPE, &[], ptr::from_ref(value).cast_mut().cast(), false)
    }

    /// Stands for a result that the caller doesn't want.
    pub fn none() -> Self {
        Self::dense(ElementType::I8, &[0], ptr::null_mut(), false)
    }

    /// Whether it is [`none`](Self::none).
    #[inline]
    pub fn is_none(&self) -> bool {
        self.first.is_null()
    }

    #[inline]
    pub(crate) fn dense(
        element: ElementType,
        shape: &[usize],
        first: *mut u8,
        mutable: bool,
    ) -> Self {
        Self {
            element,
            shape: Shape::from_slice(shape),
            strides: dense_strides(shape),
            first,
            mutable,
            borrow: PhantomData,
        }
    }

    fn with_strides(self, strides: &[isize]) -> Self {
        let strides = strides.iter().map(|&stride| stride as i64).collect();
        Self { strides, ..self }
    }

    /// The type of the elements.
    #[inline]
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether it was borrowed mutably.
    #[inline]
    pub fn is_mutable(&self) -> bool {
        self.mutable
    }

    /// A dense copy.
    pub fn to_array(&self) -> Array {
        self.try_to_array()
            .unwrap_or_else(|error| panic!("{error}"))
    }

    /// The same, or an error where a broadcast view stands for more than memory holds.
    pub fn try_to_array(&self) -> Result<Array> {
        // SAFETY: a run holds borrowed elements only.
        let read = |(start, length): (*mut u8, _)| unsafe { slice::from_raw_parts(start, length) };
        Array::from_pieces(self.element, &self.shape, self.runs().map(read))
    }

    /// Overwrites a mutable view with an array of its type and shape.
    pub fn assign(&mut self, array: &Array) -> Result<()> {
        if !self.mutable || array.element() != self.element || array.shape() != self.shape() {
            let given = describe(array.element(), array.shape());
            return Err(Error::Argument(format!(
                "the view is not a mutable {given} array"
            )));
        }
        let mut rest = array.bytes();
        for (start, length) in self.runs() {
            let (run, after) = rest.split_at(length);
            // SAFETY: a run holds mutably borrowed elements only, for which any bits are a value.
            unsafe { slice::from_raw_parts_mut(start, length) }.copy_from_slice(run);
            rest = after;
        }
        Ok(())
    }

    /// The one number in a scalar's view, if it is a `T`.
    pub fn get<T: Element>(&self) -> Option<T> {
        // SAFETY: a view without dimensions has one element, for which any bits are a value.
        (self.element == T::TYPE && self.shape.is_empty())
            .then(|| unsafe { self.first.cast::<T>().read_unaligned() })
    }

    fn runs(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        let runs = runs(self.element, &self.shape, &self.strides, 0);
        runs.map(|(start, length)| (self.first.wrapping_add(start), length))
    }
}

/// The start and the length in bytes of each stretch of adjacent elements, in row-major order.
/// A start below 0 wraps round.
pub(crate) fn runs<'a>(
    element: ElementType,
    shape: &'a [usize],
    strides: &'a [i64],
    offset: i64,
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let (mut outer, mut length) = (shape.len(), 1);
    while outer > 0 && shape[outer - 1] > 0 && strides[outer - 1] == length as i64 {
        outer -= 1;
        length *= shape[outer];
    }
    let starts = positions(&shape[..outer], &strides[..outer], offset);
    starts.map(move |start| {
        (
            start.wrapping_mul(element.bytes()),
            length * element.bytes(),
        )
    })
}

fn check_length<T: Element>(length: usize, shape: &[usize]) -> Result<()> {
    if byte_count(T::TYPE, shape) == Some(length * size_of::<T>()) {
        return Ok(());
    }
    let array = describe(T::TYPE, shape);
    Err(Error::Argument(format!(
        "{length} values do not make a {array} array"
    )))
}

impl<'a> From<&'a Array> for View<'a> {
    fn from(array: &'a Array) -> Self {
        Self::dense(
            array.element(),
            array.shape(),
            array.bytes().as_ptr().cast_mut(),
            false,
        )
    }
}

impl<'a> From<&'a mut Array> for View<'a> {
    fn from(array: &'a mut Array) -> Self {
        let first = array.bytes_mut().as_mut_ptr();
        Self::dense(array.element(), array.shape(), first, true)
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for View<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        let first = view.as_ptr().cast_mut().cast();
        Self::dense(T::TYPE, view.shape(), first, false).with_strides(view.strides())
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for View<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        let first = view.as_mut_ptr().cast();
        Self::dense(T::TYPE, view.shape(), first, true).with_strides(view.strides())
    }
}

impl Array {
    /// A copy of row-major values.
    pub fn from_slice<T: Element>(values: &[T], shape: &[usize]) -> Result<Self> {
        Ok(View::new(values, shape)?.to_array())
    }

    /// The elements in row-major order, if they are `T`s.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.check_holds::<T>()?;
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    /// The same, to change in place.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.check_holds::<T>()?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    fn check_holds<T: Element>(&self) -> Result<()> {
        match (self.element(), T::TYPE) {
            (held, wanted) if held == wanted => Ok(()),
            (held, wanted) => Err(Error::Argument(format!(
                "the array holds {held}, not {wanted}"
            ))),
        }
    }

    /// A copy of them.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.as_slice().map(<[T]>::to_vec)
    }

    /// The same as an `ndarray` array.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        ArrayD::from_shape_vec(self.shape(), self.to_vec()?)
            .map_err(|error| Error::Argument(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};

    use super::*;

    #[test]
    fn strided_and_reversed_views_are_read_and_written_in_row_major_order() {
        let mut whole = Array3::from_shape_fn((3, 4, 5), |(i, j, k)| (i * 100 + j * 10 + k) as i32);
        for window in [
            s![.., .., ..],
            s![..;-1, 1..3, ..],
            s![.., ..;2, ..;-2],
            s![.., 0..0, ..],
        ] {
            let copy = View::from(whole.slice(window)).to_array();
            assert_eq!(
                copy.to_ndarray::<i32>().unwrap(),
                whole.slice(window).into_dyn()
            );

            let mut expected = whole.clone();
            expected.slice_mut(window).mapv_inplace(|x| -x);
            let negated = Array::from_i64(ElementType::I32, copy.shape(), |i| -copy.get_i64(i));
            View::from(whole.slice_mut(window))
                .assign(&negated)
                .unwrap();
            assert_eq!(whole, expected);
        }
    }

    #[test]
    fn wrong_lengths_types_and_borrows_are_refused() {
        let error = View::new(&[0f32; 5], &[2, 3]).unwrap_err();
        assert_eq!(error.to_string(), "5 values do not make a 2x3xf32 array");
        let array = Array::from_slice(&[f16::ONE], &[1]).unwrap();
        assert!(array.to_vec::<bf16>().is_err());
        assert!(View::from(&array).assign(&array).is_err());
    }
}
