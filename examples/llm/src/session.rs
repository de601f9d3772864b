//! One text in progress: its caches, and the calls that extend it.

use std::mem;

use common::Result;
use matrix_compiler::{Function, Program, View};

use crate::{decoder, model::Config};

/// A longer prompt takes several calls, which bounds the memory for its scores.
const MOST_ROWS: usize = 256;

pub struct Session<'p> {
    prompt: Function<'p>,
    step: Function<'p>,
    caches: Vec<Cache>,
    length: usize,
    logits: Vec<f32>,
}

struct Cache {
    shape: [usize; 3],
    entries: Vec<f32>,
    /// Takes the result where the code can't update its argument, as on Vulkan.
    spare: Option<Vec<f32>>,
}

impl<'p> Session<'p> {
    pub fn new(program: &'p Program, config: &Config, capacity: usize) -> Result<Self> {
        let prompt = program.function(decoder::PROMPT)?;
        let step = program.function(decoder::STEP)?;
        let (heads, size) = (config.key_heads, config.head_size);
        let shapes = [[heads, size, capacity], [heads, capacity, size]].repeat(config.layers);
        let caches = shapes.into_iter().enumerate().map(|(result, shape)| {
            let entries = vec![0.0; shape.iter().product()];
            let is_in_place = |function: &Function| function.updated_argument(result).is_some();
            Cache {
                shape,
                spare: (!is_in_place(&prompt) || !is_in_place(&step)).then(|| entries.clone()),
                entries,
            }
        });
        Ok(Self {
            caches: caches.collect(),
            prompt,
            step,
            length: 0,
            logits: vec![0.0; config.vocabulary],
        })
    }

    pub fn copies_caches(&self) -> bool {
        self.caches.iter().any(|cache| cache.spare.is_some())
    }

    pub fn restart(&mut self) {
        self.length = 0;
    }

    /// Appends tokens, and gives the logits of the one to follow.
    pub fn extend(&mut self, tokens: &[u32]) -> Result<&[f32]> {
        for tokens in tokens.chunks(MOST_ROWS) {
            self.call(tokens)?;
            self.length += tokens.len();
        }
        Ok(&self.logits)
    }

    fn call(&mut self, tokens: &[u32]) -> Result<()> {
        let function = match tokens {
            [_] => &self.step,
            _ => &self.prompt,
        };
        let mut arguments = vec![
            View::new(tokens, &[tokens.len()])?,
            View::scalar(&self.length),
        ];
        let mut results = Vec::new();
        for cache in &mut self.caches {
            arguments.push(View::new_mut(&mut cache.entries, &cache.shape)?);
            results.push(match &mut cache.spare {
                Some(spare) => View::new_mut(spare, &cache.shape)?,
                None => View::none(),
            });
        }
        let shape = [1, self.logits.len()];
        results.push(View::new_mut(&mut self.logits, &shape)?);
        function.call_into(&mut arguments, &mut results)?;
        drop((arguments, results));
        for cache in &mut self.caches {
            if let Some(spare) = &mut cache.spare {
                mem::swap(&mut cache.entries, spare);
            }
        }
        Ok(())
    }
}
