//! The tensors that a model must have, and what each format calls them.

use std::collections::HashSet;

use common::Result;

use super::{Config, Encoding, Format, Model};

#[derive(Clone, Copy, Debug)]
pub enum Parameter {
    Embedding,
    AttentionNorm,
    Query,
    Key,
    Value,
    AttentionOutput,
    FeedForwardNorm,
    Gate,
    Up,
    Down,
    FinalNorm,
    Logits,
}

use Parameter::*;

const OF_THE_MODEL: [Parameter; 3] = [Embedding, FinalNorm, Logits];
const OF_EACH_LAYER: [Parameter; 9] = [
    AttentionNorm,
    Query,
    Key,
    Value,
    AttentionOutput,
    FeedForwardNorm,
    Gate,
    Up,
    Down,
];

impl Parameter {
    fn name(self, format: Format, layer: usize) -> String {
        let (gguf, hugging_face) = match self {
            Embedding => ("token_embd", "model.embed_tokens"),
            AttentionNorm => ("blk.#.attn_norm", "model.layers.#.input_layernorm"),
            Query => ("blk.#.attn_q", "model.layers.#.self_attn.q_proj"),
            Key => ("blk.#.attn_k", "model.layers.#.self_attn.k_proj"),
            Value => ("blk.#.attn_v", "model.layers.#.self_attn.v_proj"),
            AttentionOutput => ("blk.#.attn_output", "model.layers.#.self_attn.o_proj"),
            FeedForwardNorm => ("blk.#.ffn_norm", "model.layers.#.post_attention_layernorm"),
            Gate => ("blk.#.ffn_gate", "model.layers.#.mlp.gate_proj"),
            Up => ("blk.#.ffn_up", "model.layers.#.mlp.up_proj"),
            Down => ("blk.#.ffn_down", "model.layers.#.mlp.down_proj"),
            FinalNorm => ("output_norm", "model.norm"),
            Logits => ("output", "lm_head"),
        };
        let pattern = match format {
            Format::Gguf => gguf,
            Format::HuggingFace => hugging_face,
        };
        pattern.replace('#', &layer.to_string()) + ".weight"
    }

    fn shape(self, config: &Config) -> Vec<usize> {
        let embedding = config.embedding;
        match self {
            AttentionNorm | FeedForwardNorm | FinalNorm => vec![embedding],
            Embedding | Logits => vec![config.vocabulary, embedding],
            Query => vec![config.heads * config.head_size, embedding],
            Key | Value => vec![config.key_heads * config.head_size, embedding],
            AttentionOutput => vec![embedding, config.heads * config.head_size],
            Gate | Up => vec![config.feed_forward, embedding],
            Down => vec![embedding, config.feed_forward],
        }
    }
}

impl Model {
    /// Its name in the file, its shape and its encoding.
    pub fn tensor(&self, parameter: Parameter, layer: usize) -> (String, &[usize], Encoding) {
        let name = self.name(parameter, layer);
        let stored = &self.tensors[&name];
        (name, &stored.shape, stored.encoding)
    }

    fn name(&self, parameter: Parameter, layer: usize) -> String {
        let name = parameter.name(self.format, layer);
        match parameter {
            // Such a model ties its output to its embedding.
            Logits if !self.tensors.contains_key(&name) => self.name(Embedding, layer),
            _ => name,
        }
    }

    pub(super) fn check_tensors(&self) -> Result<()> {
        let layers = (0..self.config.layers).flat_map(|layer| OF_EACH_LAYER.map(|it| (it, layer)));
        let mut used = HashSet::new();
        for (parameter, layer) in layers.chain(OF_THE_MODEL.map(|it| (it, 0))) {
            let (name, shape) = (self.name(parameter, layer), parameter.shape(&self.config));
            let stored = (self.tensors.get(&name)).ok_or(format!("it has no tensor {name}"))?;
            if stored.shape != shape {
                let found = &stored.shape;
                return Err(format!("{name} has the shape {found:?}, not {shape:?}").into());
            }
            if shape.len() == 1 && !matches!(stored.encoding, Encoding::Float(_)) {
                return Err(format!("{name} is quantised, which only a matrix may be").into());
            }
            used.insert(name);
        }
        // Leaving out a bias or a table of frequencies would give plausible but wrong text.
        match self.tensors.keys().find(|name| !used.contains(*name)) {
            Some(name) => Err(format!("{name} is no part of a plain Llama model").into()),
            None => Ok(()),
        }
    }
}
