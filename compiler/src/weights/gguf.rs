//! The tensors of a GGUF file. One that is quantised is split into its quants and its scales.

use std::io::{Cursor, ErrorKind};

use gguf_rs_lib::{
    GGUFError, format::GGUFTensorType as Stored, reader::GGUFFileReader, tensor::TensorInfo,
};
use safetensors::Dtype;

use super::{
    Index,
    tensor::{Field, Tensor},
};

pub const MAGIC: &[u8] = b"GGUF";

/// A block of `Q4_0` or `Q8_0` is an `f16` scale, and then the quants of this many elements.
const GROUP: usize = 32;
const SCALE_BYTES: usize = 2;

enum Encoding {
    Plain(Dtype),
    Blocks { quants: Dtype, quant_bytes: usize },
    Unsupported,
}

fn encoding(stored: Stored) -> Encoding {
    match stored {
        Stored::I8 => Encoding::Plain(Dtype::I8),
        Stored::I16 => Encoding::Plain(Dtype::I16),
        Stored::I32 => Encoding::Plain(Dtype::I32),
        Stored::I64 => Encoding::Plain(Dtype::I64),
        Stored::F16 => Encoding::Plain(Dtype::F16),
        Stored::BF16 => Encoding::Plain(Dtype::BF16),
        Stored::F32 => Encoding::Plain(Dtype::F32),
        Stored::F64 => Encoding::Plain(Dtype::F64),
        Stored::Q4_0 => Encoding::Blocks {
            quants: Dtype::U8,
            quant_bytes: GROUP / 2,
        },
        Stored::Q8_0 => Encoding::Blocks {
            quants: Dtype::I8,
            quant_bytes: GROUP,
        },
        _ => Encoding::Unsupported,
    }
}

pub fn index(file: &[u8]) -> Result<Index, String> {
    // It checks that each tensor is inside the file, and that its rows are whole blocks.
    let reader = GGUFFileReader::new(Cursor::new(file)).map_err(describe)?;
    let mut index = Index::new();
    for info in reader.tensor_infos() {
        add(&mut index, info, reader.tensor_data_offset()).map_err(describe)?;
    }
    Ok(index)
}

fn add(index: &mut Index, info: &TensorInfo, data_start: u64) -> Result<(), GGUFError> {
    let (name, stored) = (info.name(), info.tensor_type());
    let start = (data_start + info.data_offset()) as usize;
    let range = start..start + info.checked_expected_data_size()? as usize;
    // GGUF lists the innermost size first.
    let sizes = info.shape().dims().iter().rev();
    let mut shape: Vec<usize> = sizes.map(|&size| size as usize).collect();
    let tensor = |dtype, shape, field| Tensor {
        dtype,
        shape,
        range: range.clone(),
        field,
    };
    let (whole, parts) = match encoding(stored) {
        Encoding::Plain(dtype) => (Ok(tensor(dtype, shape, None)), None),
        Encoding::Blocks {
            quants,
            quant_bytes,
        } => {
            *shape.last_mut().expect("the reader refuses scalars") /= GROUP;
            let block_bytes = SCALE_BYTES + quant_bytes;
            let field = |range| Some(Field { block_bytes, range });
            let quants_shape = [&shape[..], &[quant_bytes]].concat();
            let parts = [
                Ok(tensor(
                    quants,
                    quants_shape,
                    field(SCALE_BYTES..block_bytes),
                )),
                Ok(tensor(Dtype::F16, shape, field(0..SCALE_BYTES))),
            ];
            let reason = format!("it is {stored}, so name '{name}.quants' and '{name}.scales'");
            (Err(reason), Some(parts))
        }
        Encoding::Unsupported => {
            let refusal = || {
                Err(format!(
                    "it is {stored}, and the quantised types that bind are Q4_0 and Q8_0"
                ))
            };
            (refusal(), Some([refusal(), refusal()]))
        }
    };
    index.insert(name.into(), whole);
    // A name that the file itself has wins over that of a part.
    for (suffix, part) in ["quants", "scales"].iter().zip(parts.into_iter().flatten()) {
        index.entry(format!("{name}.{suffix}")).or_insert(part);
    }
    Ok(())
}

fn describe(error: GGUFError) -> String {
    const TRUNCATED: &str = "the GGUF file is truncated";
    match error {
        GGUFError::UnexpectedEof => TRUNCATED.into(),
        GGUFError::Io(cause) if cause.kind() == ErrorKind::UnexpectedEof => TRUNCATED.into(),
        GGUFError::UnsupportedVersion(_) => "only little-endian GGUF of version 3 is read".into(),
        other => format!("not a valid GGUF file: {other}"),
    }
}
