//! Dense arrays in host memory.

use half::{bf16, f16};
use rand::{Rng, RngExt};

use crate::{ElementType, Error, Result, aligned::AlignedBytes};

/// A dense array: row-major, little-endian, [`ElementType::bytes`] to an element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Array {
    element: ElementType,
    shape: Vec<usize>,
    bytes: AlignedBytes,
}

impl Array {
    /// A copy of `bytes`, which must be exactly as many as the shape needs.
    pub fn from_bytes(element: ElementType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if byte_count(element, shape) != Some(bytes.len()) {
            let array = describe(element, shape);
            return Err(Error::Argument(format!(
                "{} bytes do not make a {array} array",
                bytes.len()
            )));
        }
        Ok(Self {
            element,
            shape: shape.to_vec(),
            bytes: AlignedBytes::from(bytes),
        })
    }

    /// The pieces, in order, must hold every element.
    pub(crate) fn from_pieces<'a>(
        element: ElementType,
        shape: &[usize],
        pieces: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self> {
        let bytes = AlignedBytes::try_zeros(byte_count(element, shape).unwrap_or(usize::MAX))?;
        let (mut array, mut filled) = (Self::from_parts(element, shape, bytes), 0);
        for piece in pieces {
            array.bytes[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        }
        Ok(array)
    }

    pub(crate) fn from_parts(element: ElementType, shape: &[usize], bytes: AlignedBytes) -> Self {
        let shape = shape.to_vec();
        Self {
            element,
            shape,
            bytes,
        }
    }

    /// An array of zeros.
    pub fn zeros(element: ElementType, shape: &[usize]) -> Self {
        let length = byte_count(element, shape).expect("the array fits in memory");
        Self {
            element,
            shape: shape.to_vec(),
            bytes: AlignedBytes::zeros(length),
        }
    }

    /// An array whose element at row-major position `i` is `value(i)`, rounded to the type.
    pub fn from_f64(
        element: ElementType,
        shape: &[usize],
        mut value: impl FnMut(usize) -> f64,
    ) -> Self {
        Self::from_bits(element, shape, |i| encode_f64(element, value(i)))
    }

    /// An array whose element at row-major position `i` is `value(i)`, wrapped or rounded to the type.
    pub fn from_i64(
        element: ElementType,
        shape: &[usize],
        mut value: impl FnMut(usize) -> i64,
    ) -> Self {
        Self::from_bits(element, shape, |i| encode_i64(element, value(i)))
    }

    /// Integers drawn from the type's whole range, or floats drawn from [-1, 1].
    #[doc(hidden)]
    pub fn random(element: ElementType, shape: &[usize], rng: &mut impl Rng) -> Self {
        if element.is_float() {
            Self::from_f64(element, shape, |_| rng.random_range(-1.0..=1.0))
        } else {
            Self::from_i64(element, shape, |_| rng.random())
        }
    }

    fn from_bits(
        element: ElementType,
        shape: &[usize],
        mut bits: impl FnMut(usize) -> u64,
    ) -> Self {
        let mut array = Self::zeros(element, shape);
        let size = element.bytes();
        for (i, place) in array.bytes.chunks_exact_mut(size).enumerate() {
            place.copy_from_slice(&bits(i).to_le_bytes()[..size]);
        }
        array
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each dimension. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.element.bytes()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The elements' bytes, to change in place.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }

    /// The bits of the element at row-major position `i`: an integer's unsigned value.
    pub fn get_bits(&self, i: usize) -> u64 {
        let size = self.element.bytes();
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&self.bytes[i * size..][..size]);
        u64::from_le_bytes(bytes) & (u64::MAX >> (64 - self.element.bits()))
    }

    /// The element at row-major position `i`. Integers count as signed, but an `i1` is 0 or 1.
    pub fn get_i64(&self, i: usize) -> i64 {
        let unused = 64 - self.element.bits();
        match self.element {
            ElementType::I1 => self.get_bits(i) as i64,
            element if element.is_float() => self.get_f64(i) as i64,
            _ => (self.get_bits(i) << unused) as i64 >> unused,
        }
    }

    /// The element at row-major position `i`, with integers read as by [`Self::get_i64`].
    pub fn get_f64(&self, i: usize) -> f64 {
        let bits = self.get_bits(i);
        match self.element {
            ElementType::F16 => f16::from_bits(bits as u16).to_f64(),
            ElementType::BF16 => bf16::from_bits(bits as u16).to_f64(),
            ElementType::F32 => f32::from_bits(bits as u32).into(),
            ElementType::F64 => f64::from_bits(bits),
            _ => self.get_i64(i) as f64,
        }
    }
}

/// The bytes in a dense array, unless they overflow.
pub(crate) fn byte_count(element: ElementType, shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        return Some(0);
    }
    shape
        .iter()
        .try_fold(element.bytes(), |count, &size| count.checked_mul(size))
}

/// A shape and a type as MLIR spells them: `4x8xf32`.
pub(crate) fn describe(element: ElementType, shape: &[usize]) -> String {
    let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
    format!("{sizes}{element}")
}

/// The position of every element of a strided layout, in row-major order.
pub(crate) fn positions<'a>(
    shape: &'a [usize],
    strides: &'a [i64],
    offset: i64,
) -> impl Iterator<Item = usize> + 'a {
    let count = if shape.contains(&0) {
        0
    } else {
        shape.iter().product()
    };
    (0..count).map(move |mut rest: usize| {
        let mut position = offset;
        for (size, stride) in shape.iter().zip(strides).rev() {
            position += (rest % size) as i64 * stride;
            rest /= size;
        }
        position as usize
    })
}

fn encode_f64(element: ElementType, value: f64) -> u64 {
    match element {
        ElementType::F16 => f16::from_f64(value).to_bits().into(),
        ElementType::BF16 => bf16::from_f64(value).to_bits().into(),
        ElementType::F32 => (value as f32).to_bits().into(),
        ElementType::F64 => value.to_bits(),
        _ => encode_i64(element, value as i64),
    }
}

fn encode_i64(element: ElementType, value: i64) -> u64 {
    match element {
        ElementType::I1 => value as u64 & 1,
        ElementType::I4 => (value << 60 >> 60) as u64,
        _ if element.is_float() => encode_f64(element, value as f64),
        _ => value as u64,
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;

    #[test]
    fn integers_wrap_and_read_back_signed() {
        let nibbles = Array::from_i64(ElementType::I4, &[3], |i| [7, 8, -1][i]);
        assert_eq!([0, 1, 2].map(|i| nibbles.get_i64(i)), [7, -8, -1]);
        assert_eq!(nibbles.get_bits(2), 15);
    }

    #[test]
    fn random_data_has_both_signs_in_every_type() {
        let mut rng = StdRng::seed_from_u64(0);
        for element in &ElementType::ALL[1..] {
            let array = Array::random(*element, &[8, 8], &mut rng);
            let values: Vec<_> = (0..array.len()).map(|i| array.get_f64(i)).collect();
            assert!(values.iter().any(|&x| x < 0.0) && values.iter().any(|&x| x > 0.0));
            assert!(!element.is_float() || values.iter().all(|x| x.abs() <= 1.0));
        }
    }

    #[test]
    fn elements_start_on_a_cache_line() {
        let made = Array::from_bytes(ElementType::I8, &[3], &[1, 2, 3]).unwrap();
        for array in [
            made.clone(),
            made,
            Array::zeros(ElementType::F32, &[1 << 16]),
        ] {
            assert_eq!(array.bytes().as_ptr().addr() % 64, 0);
        }
    }

    #[test]
    fn bytes_must_match_the_shape() {
        let error = Array::from_bytes(ElementType::F32, &[2, 3], &[0; 23]).unwrap_err();
        assert_eq!(error.to_string(), "23 bytes do not make a 2x3xf32 array");
    }
}
