//! A Llama-style model, from a GGUF file or a Hugging Face folder.

mod folder;
mod gguf;
mod parameters;
mod vocabulary;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use common::Result;
use matrix_compiler::ElementType;
use tokenizers::Tokenizer;

pub use parameters::Parameter;

pub struct Config {
    pub layers: usize,
    pub embedding: usize,
    pub feed_forward: usize,
    pub heads: usize,
    /// Each is shared by `heads / key_heads` heads of queries.
    pub key_heads: usize,
    pub head_size: usize,
    pub vocabulary: usize,
    /// The most tokens that it can attend to.
    pub context: usize,
    pub norm_epsilon: f64,
    pub rope_base: f64,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
}

/// It decides the tensors' names, and which elements of a head rotate together.
#[derive(Clone, Copy)]
pub enum Format {
    Gguf,
    HuggingFace,
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Float(ElementType),
    Q4_0,
    Q8_0,
}

struct Stored {
    shape: Vec<usize>,
    encoding: Encoding,
}

pub struct Model {
    pub config: Config,
    pub format: Format,
    pub tokenizer: Tokenizer,
    /// The file that has the tensors. Only the compiler reads their data.
    pub weights: PathBuf,
    tensors: BTreeMap<String, Stored>,
}

impl Model {
    /// `tokenizer` is a `tokenizer.json` to use in place of the model's own.
    pub fn read(path: &Path, tokenizer: Option<&Path>) -> Result<Self> {
        let tokenizer = tokenizer.map(read_tokenizer).transpose()?;
        let model = match path.is_dir() {
            true => folder::read(path, tokenizer)?,
            false => in_file(path, || gguf::read(path, tokenizer))?,
        };
        in_file(path, || model.config.check())?;
        in_file(&model.weights, || model.check_tensors())?;
        Ok(model)
    }

    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        let tokens = self.tokenizer.encode(text, true)?.get_ids().to_vec();
        match (tokens.iter()).find(|&&token| token as usize >= self.config.vocabulary) {
            Some(token) => Err(format!("the model lacks the tokenizer's token {token}").into()),
            None if tokens.is_empty() => Err("the prompt has no tokens".into()),
            None => Ok(tokens),
        }
    }
}

impl Config {
    fn check(&self) -> Result<()> {
        let sizes = [
            self.layers,
            self.embedding,
            self.feed_forward,
            self.heads,
            self.head_size,
            self.vocabulary,
        ];
        if sizes.iter().any(|size| !(1..1 << 24).contains(size)) {
            return Err("one of the model's sizes is zero or too large".into());
        }
        if !self.heads.is_multiple_of(self.key_heads) || !self.head_size.is_multiple_of(2) {
            return Err("the heads must have an even size, and share their keys evenly".into());
        }
        Ok(())
    }
}

fn read_tokenizer(path: &Path) -> Result<Tokenizer> {
    in_file(path, || {
        let mut tokenizer = Tokenizer::from_bytes(fs::read(path)?)?;
        tokenizer.with_padding(None).with_truncation(None)?;
        Ok(tokenizer)
    })
}

/// Puts the path before any error.
fn in_file<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    read().map_err(|error| format!("{}: {error}", path.display()).into())
}
