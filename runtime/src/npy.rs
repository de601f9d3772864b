//! NumPy's `.npy` files.
//!
//! Integers may have either sign in a file, `bf16` travels as `uint16` bits, and an `i4` has a
//! byte to itself.

use std::fs;
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use crate::array::{byte_count, describe, positions};
use crate::{Array, ElementType, Error, Result, files};

/// Reads an array of `element`s, in C or Fortran order and of either byte order.
pub fn read(path: impl AsRef<Path>, element: ElementType) -> Result<Array> {
    let path = path.as_ref();
    let bytes = fs::read(path).map_err(Error::io(path))?;
    decode(&bytes, element).map_err(|reason| Error::file(path, reason))
}

/// Writes an array, wholly or not at all.
pub fn write(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    files::write(path, encode(array))
}

pub(crate) fn encode(array: &Array) -> Vec<u8> {
    let shape: Vec<u64> = array.shape().iter().map(|&size| size as u64).collect();
    let mut file = Vec::new();
    WriteOptions::new_header_only()
        .dtype(DType::Plain(dtype(array.element())))
        .shape(&shape)
        .writer(&mut file)
        .write_header_only()
        .expect("writing to memory cannot fail");
    file.extend_from_slice(with_clean_bytes(array).as_ref().unwrap_or(array).bytes());
    file
}

fn decode(mut file: &[u8], element: ElementType) -> std::result::Result<Array, String> {
    let header =
        NpyHeader::from_reader(&mut file).map_err(|error| format!("not a .npy file: {error}"))?;
    let stored = match header.dtype() {
        DType::Plain(stored) if holds(&stored, element) => stored,
        other => {
            return Err(format!(
                "holds {}, but {element} is needed, stored as {}",
                dtype_name(&other),
                dtype_name(&DType::Plain(dtype(element)))
            ));
        }
    };
    let shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    let mut bytes = byte_count(element, &shape)
        .and_then(|count| file.get(..count))
        .ok_or_else(|| format!("ends before its {} array does", describe(element, &shape)))?
        .to_vec();
    let size = element.bytes();
    if stored.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        let strides: Vec<i64> = header
            .strides()
            .iter()
            .map(|&stride| stride as i64)
            .collect();
        bytes = positions(&shape, &strides, 0)
            .flat_map(|at| &bytes[at * size..][..size])
            .copied()
            .collect();
    }
    check_range(&bytes, element)?;
    let array = Array::from_bytes(element, &shape, &bytes).map_err(|error| error.to_string())?;
    Ok(with_clean_bytes(&array).unwrap_or(array))
}

/// Compiled code leaves the spare bits of an `i1` or an `i4` undefined.
fn with_clean_bytes(array: &Array) -> Option<Array> {
    (array.element().bits() < 8)
        .then(|| Array::from_i64(array.element(), array.shape(), |i| array.get_i64(i)))
}

fn check_range(bytes: &[u8], element: ElementType) -> std::result::Result<(), String> {
    let range = match element {
        ElementType::I1 => 0..=1,
        ElementType::I4 => -8..=15,
        _ => return Ok(()),
    };
    match bytes
        .iter()
        .map(|&byte| byte as i8)
        .find(|value| !range.contains(value))
    {
        Some(value) => Err(format!("holds {value}, which does not fit in {element}")),
        None => Ok(()),
    }
}

fn holds(stored: &TypeStr, element: ElementType) -> bool {
    let kind_fits = match stored.type_char() {
        TypeChar::Bool => element == ElementType::I1,
        TypeChar::Int | TypeChar::Uint => !element.is_float() || element == ElementType::BF16,
        TypeChar::Float => element.is_float() && element != ElementType::BF16,
        // NumPy saves the bfloat16 of ml_dtypes as two raw bytes.
        TypeChar::RawData => element == ElementType::BF16,
        _ => false,
    };
    kind_fits && stored.num_bytes() == Some(element.bytes())
}

fn dtype(element: ElementType) -> TypeStr {
    let text = match element {
        ElementType::I1 => "|b1",
        ElementType::I4 | ElementType::I8 => "|i1",
        ElementType::I16 => "<i2",
        ElementType::I32 => "<i4",
        ElementType::I64 | ElementType::Index => "<i8",
        ElementType::F16 => "<f2",
        ElementType::BF16 => "<u2",
        ElementType::F32 => "<f4",
        ElementType::F64 => "<f8",
    };
    text.parse().expect("these are NumPy's type strings")
}

fn dtype_name(dtype: &DType) -> String {
    let DType::Plain(plain) = dtype else {
        return dtype.descr();
    };
    match plain.type_char() {
        TypeChar::Bool => "bool".into(),
        TypeChar::Int => format!("int{}", plain.size_field() * 8),
        TypeChar::Uint => format!("uint{}", plain.size_field() * 8),
        TypeChar::Float => format!("float{}", plain.size_field() * 8),
        _ => dtype.descr(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}}}\n");
        [
            b"\x93NUMPY\x01\0",
            &[header.len() as u8, 0][..],
            header.as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn every_type_and_odd_shape_comes_back() {
        for element in ElementType::ALL {
            for shape in [&[][..], &[0], &[2, 0, 3], &[5], &[2, 3]] {
                let array = Array::from_i64(element, shape, |i| i as i64 - 3);
                assert_eq!(decode(&encode(&array), element), Ok(array));
            }
        }
    }

    #[test]
    fn big_endian_fortran_order_is_rearranged() {
        let data = [0, 0, 0, 3, 0, 1, 0, 4, 0, 2, 0, 5];
        let array = decode(&file(">u2", "True", "(2, 3)", &data), ElementType::I16);
        assert_eq!(
            array,
            Ok(Array::from_i64(ElementType::I16, &[2, 3], |i| i as i64))
        );
    }

    #[test]
    fn bad_files_are_explained() {
        let error = |file: &[u8], element| decode(file, element).unwrap_err();
        let half = file("<f2", "False", "(2,)", &[0; 3]);
        assert_eq!(
            error(&half, ElementType::BF16),
            "holds float16, but bf16 is needed, stored as uint16"
        );
        assert_eq!(
            error(&half, ElementType::F16),
            "ends before its 2xf16 array does"
        );
        assert_eq!(
            error(&file("|i1", "False", "()", &[16]), ElementType::I4),
            "holds 16, which does not fit in i4"
        );
        assert!(error(b"1, 2, 3", ElementType::F32).starts_with("not a .npy file"));
    }
}
