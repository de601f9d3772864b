//! The tensors of a safetensors file.

use safetensors::SafeTensors;

use super::{Index, tensor::Tensor};

/// The file starts with the length of its header.
const LENGTH_BYTES: usize = 8;

pub fn index(file: &[u8]) -> Result<Index, String> {
    let (header_bytes, header) = SafeTensors::read_metadata(file)
        .map_err(|error| format!("not a safetensors file, nor GGUF: {error}"))?;
    let data_start = LENGTH_BYTES + header_bytes;
    let entries = header.tensors().into_iter().map(|(name, info)| {
        let (start, end) = info.data_offsets;
        let tensor = Tensor {
            dtype: info.dtype,
            shape: info.shape.clone(),
            range: data_start + start..data_start + end,
            field: None,
        };
        (name, Ok(tensor))
    });
    Ok(entries.collect())
}
