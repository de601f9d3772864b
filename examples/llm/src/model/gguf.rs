//! Reads the header of a GGUF file.

use std::{fs::File, io::BufReader, path::Path};

use common::Result;
use gguf_rs_lib::{
    GGUFError,
    format::{GGUFTensorType, Metadata},
    reader::GGUFFileReader,
    tensor::TensorInfo,
};
use matrix_compiler::ElementType;
use tokenizers::Tokenizer;

use super::{Config, Encoding, Format, Model, Stored, vocabulary};

pub fn read(path: &Path, tokenizer: Option<Tokenizer>) -> Result<Model> {
    let file = GGUFFileReader::new(BufReader::new(File::open(path)?));
    let file = file.map_err(|error| match error {
        GGUFError::InvalidMagic { .. } => "neither a GGUF file nor a model's folder".into(),
        other => format!("not a whole GGUF file of version 3: {other}"),
    })?;
    let embedding = file.get_tensor_info("token_embd.weight");
    let tokens = embedding.and_then(|it| it.shape().dim(1));
    let tokens = tokens.ok_or("it has no matrix token_embd.weight")?;
    let config = config(file.metadata(), tokens as usize)?;
    let tensors = file.tensor_infos().iter().map(stored);
    Ok(Model {
        config,
        format: Format::Gguf,
        tensors: tensors.collect::<Result<_>>()?,
        tokenizer: tokenizer.map_or_else(|| vocabulary::tokenizer(file.metadata()), Ok)?,
        weights: path.into(),
    })
}

fn config(metadata: &Metadata, vocabulary: usize) -> Result<Config> {
    let architecture = metadata.get_string("general.architecture");
    if architecture != Some("llama") {
        let architecture = architecture.unwrap_or("not given");
        return Err(format!("its architecture is {architecture}, and only llama is read").into());
    }
    let optional = |key: &str| Some(metadata.get_u64(&format!("llama.{key}"))? as usize);
    let size = |key: &str| optional(key).ok_or(format!("it has no number llama.{key}"));
    let (embedding, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let head_size = optional("attention.key_length").unwrap_or(embedding / heads.max(1));
    let scaling = metadata.get_string("llama.rope.scaling.type");
    if scaling.is_some_and(|it| it != "none")
        || optional("rope.dimension_count").is_some_and(|it| it != head_size)
    {
        return Err("scaled or partial rotary positions are not supported".into());
    }
    let epsilon = "llama.attention.layer_norm_rms_epsilon";
    let ends = ["eos", "eot"].map(|it| metadata.get_u64(&format!("tokenizer.ggml.{it}_token_id")));
    Ok(Config {
        layers: size("block_count")?,
        embedding,
        feed_forward: size("feed_forward_length")?,
        heads,
        key_heads: optional("attention.head_count_kv").unwrap_or(heads),
        head_size,
        vocabulary,
        context: size("context_length")?,
        norm_epsilon: (metadata.get_f64(epsilon)).ok_or(format!("it has no number {epsilon}"))?,
        rope_base: metadata.get_f64("llama.rope.freq_base").unwrap_or(1e4),
        ends: ends.into_iter().flatten().map(|it| it as u32).collect(),
    })
}

fn stored(info: &TensorInfo) -> Result<(String, Stored)> {
    let name = info.name();
    let encoding = match info.tensor_type() {
        GGUFTensorType::F32 => Encoding::Float(ElementType::F32),
        GGUFTensorType::F16 => Encoding::Float(ElementType::F16),
        GGUFTensorType::BF16 => Encoding::Float(ElementType::BF16),
        GGUFTensorType::Q4_0 => Encoding::Q4_0,
        GGUFTensorType::Q8_0 => Encoding::Q8_0,
        other => {
            let known = "Q4_0, Q8_0, F16, BF16 and F32";
            return Err(format!("{name} is {other}, and only {known} are read").into());
        }
    };
    // GGUF lists the innermost size first.
    let sizes = info.shape().dims().iter().rev();
    let shape = sizes.map(|&size| size as usize).collect();
    Ok((name.into(), Stored { shape, encoding }))
}
