//! The files of a BERT sentence encoder, from Hugging Face or from a folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use common::Result;
use matrix_compiler::{Array, ElementType};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use tokenizers::Tokenizer;

pub const REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
    pub layer_norm_eps: f64,
    hidden_act: String,
}

pub struct Model {
    pub config: Config,
    tokenizer: Tokenizer,
    weights: Vec<u8>,
}

/// A parameter that the encoder takes.
pub struct Weight {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: ElementType,
    /// It is a matmul's factor, which a CPU target can pack once.
    pub is_factor: bool,
}

impl Model {
    /// Reads a folder, or without one downloads the model into Hugging Face's cache.
    pub fn read(folder: Option<&Path>) -> Result<Self> {
        let read = |name: &str| -> Result<Vec<u8>> {
            let path = match folder {
                Some(folder) => folder.join(name),
                None => download(name).map_err(|error| {
                    format!("cannot download {name}: {error}. --model takes a folder that has it")
                })?,
            };
            Ok(fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?)
        };
        let config: Config = serde_json::from_slice(&read("config.json")?)
            .map_err(|error| format!("config.json: {error}"))?;
        if config.hidden_act != "gelu"
            || !config
                .hidden_size
                .is_multiple_of(config.num_attention_heads)
        {
            return Err("config.json does not describe a BERT encoder with GELU".into());
        }
        let mut tokenizer = Tokenizer::from_bytes(read("tokenizer.json")?)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(Self {
            config,
            tokenizer,
            weights: read("model.safetensors")?,
        })
    }

    pub fn tokenize(&self, sentence: &str) -> Result<Array> {
        let (encoding, most) = (
            self.tokenizer.encode(sentence, true)?,
            self.config.max_position_embeddings,
        );
        let tokens = encoding.get_ids();
        if tokens.len() > most {
            return Err(format!(
                "a sentence has {} tokens, and the model takes at most {most}",
                tokens.len()
            )
            .into());
        }
        // The compiled code looks tokens up without a check.
        if tokens
            .iter()
            .any(|&token| token as usize >= self.config.vocab_size)
        {
            return Err("the tokenizer's vocabulary is larger than the model's".into());
        }
        Ok(Array::from_slice(tokens, &[tokens.len()])?)
    }

    pub fn arrays(&self, weights: &[Weight]) -> Result<Vec<Array>> {
        let file = SafeTensors::deserialize(&self.weights)?;
        let array = |Weight {
                         name,
                         shape,
                         element,
                         ..
                     }: &Weight|
         -> Result<Array> {
            let tensor = file.tensor(name)?;
            if tensor.dtype() != Dtype::F32 {
                return Err(format!("{name} is {}, not F32", tensor.dtype()).into());
            }
            let stored = Array::from_bytes(ElementType::F32, shape, tensor.data())
                .map_err(|error| format!("{name}: {error}"))?;
            Ok(match element {
                ElementType::F32 => stored,
                _ => Array::from_f64(*element, shape, |i| stored.get_f64(i)),
            })
        };
        weights.iter().map(array).collect()
    }
}

#[cfg(feature = "download")]
fn download(name: &str) -> Result<PathBuf> {
    let (owner, model) = REPOSITORY
        .split_once('/')
        .expect("a repository has an owner");
    Ok(hf_hub::HFClientSync::new()?
        .model(owner, model)
        .download_file()
        .filename(name)
        .send()?)
}

#[cfg(not(feature = "download"))]
fn download(_: &str) -> Result<PathBuf> {
    Err("this build lacks the feature `download`".into())
}
