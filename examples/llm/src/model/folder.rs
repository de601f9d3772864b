//! Reads a Hugging Face folder: `config.json`, `tokenizer.json` and the header of `model.safetensors`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufReader, Read},
    path::Path,
};

use common::Result;
use matrix_compiler::ElementType;
use safetensors::{Dtype, tensor::Metadata};
use serde::Deserialize;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::{Config, Encoding, Format, Model, Stored, in_file, read_tokenizer};

#[derive(Deserialize)]
struct Settings {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    rope_theta: Option<f64>,
    rope_scaling: Option<Value>,
    /// Newer files have this in place of the two above.
    rope_parameters: Option<Rope>,
    eos_token_id: Option<Tokens>,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: String,
    rope_theta: f64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Tokens {
    One(u32),
    Several(Vec<u32>),
}

pub fn read(folder: &Path, tokenizer: Option<Tokenizer>) -> Result<Model> {
    let [settings, weights] = ["config.json", "model.safetensors"].map(|name| folder.join(name));
    let config = in_file(&settings, || config(&fs::read(&settings)?))?;
    if !weights.exists() && folder.join("model.safetensors.index.json").exists() {
        return Err("the weights are in several files, and only one can be bound".into());
    }
    Ok(Model {
        config,
        format: Format::HuggingFace,
        tensors: in_file(&weights, || tensors(&weights))?,
        tokenizer: tokenizer.map_or_else(|| read_tokenizer(&folder.join("tokenizer.json")), Ok)?,
        weights,
    })
}

fn config(json: &[u8]) -> Result<Config> {
    let json: Value = serde_json::from_slice(json)?;
    if json["model_type"] != "llama" || json["hidden_act"] != "silu" {
        return Err("it does not describe a Llama model with SiLU".into());
    }
    let settings: Settings = serde_json::from_value(json)?;
    let rope = settings.rope_parameters.as_ref();
    if settings.rope_scaling.is_some() || rope.is_some_and(|it| it.rope_type != "default") {
        return Err("scaled rotary positions are not supported".into());
    }
    let (embedding, heads) = (settings.hidden_size, settings.num_attention_heads);
    Ok(Config {
        layers: settings.num_hidden_layers,
        embedding,
        feed_forward: settings.intermediate_size,
        heads,
        key_heads: settings.num_key_value_heads.unwrap_or(heads),
        head_size: settings.head_dim.unwrap_or(embedding / heads.max(1)),
        vocabulary: settings.vocab_size,
        context: settings.max_position_embeddings,
        norm_epsilon: settings.rms_norm_eps,
        rope_base: (rope.map(|it| it.rope_theta).or(settings.rope_theta)).unwrap_or(1e4),
        ends: match settings.eos_token_id {
            Some(Tokens::One(token)) => vec![token],
            Some(Tokens::Several(tokens)) => tokens,
            None => Vec::new(),
        },
    })
}

fn tensors(path: &Path) -> Result<BTreeMap<String, Stored>> {
    let (mut file, mut length) = (BufReader::new(File::open(path)?), [0; 8]);
    file.read_exact(&mut length)?;
    let header: Metadata = serde_json::from_reader(file.take(u64::from_le_bytes(length)))
        .map_err(|error| format!("not a safetensors file: {error}"))?;
    let mut tensors = BTreeMap::new();
    for (name, info) in header.tensors() {
        let encoding = Encoding::Float(match info.dtype {
            Dtype::F32 => ElementType::F32,
            Dtype::F16 => ElementType::F16,
            Dtype::BF16 => ElementType::BF16,
            other => {
                return Err(
                    format!("{name} is {other}, and only F16, BF16 and F32 are read").into(),
                );
            }
        });
        let shape = info.shape.clone();
        tensors.insert(name, Stored { shape, encoding });
    }
    Ok(tensors)
}
