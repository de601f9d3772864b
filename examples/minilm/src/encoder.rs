//! BERT's encoder with mean pooling, for one sentence of any length.
//!
//! The letters: `s` and `t` run over tokens, `e` over the embedding, `h` over heads, `d` within a head,
//! and `f` over the feed-forward layer. `v`, `p` and `y` are words, positions and token types.

use std::{cell::RefCell, f64::consts::FRAC_1_SQRT_2};

use common::{Graph, Mark, Size, Tensor};
use matrix_compiler::{
    ElementType::{self, F32, I32, Index},
    melior::{
        Context,
        ir::{Module, Value},
    },
};

use crate::model::{Config, Weight};

pub const FUNCTION: &str = "encode";

/// The factors of every matmul have the type `factors`, and all else is `f32`.
/// The weights follow the tokens among the function's arguments.
pub fn build<'c>(
    context: &'c Context,
    config: &Config,
    factors: ElementType,
) -> (Module<'c>, Vec<Weight>) {
    let sizes = [
        ('e', config.hidden_size),
        ('h', config.num_attention_heads),
        ('d', config.hidden_size / config.num_attention_heads),
        ('f', config.intermediate_size),
        ('v', config.vocab_size),
        ('p', config.max_position_embeddings),
        ('y', 2),
    ];
    let mut graph = Graph::new(context, sizes);
    let tokens = graph.argument("s", I32, Mark::None);
    let length = graph.length(tokens);
    for axis in ['s', 't'] {
        graph.set_size(axis, Size::Dynamic(length));
    }
    let mut encoder = Encoder {
        graph,
        weights: RefCell::default(),
        config,
        factors,
        layer: 0,
    };
    let mut x = encoder.embed(tokens);
    for layer in 0..config.num_hidden_layers {
        encoder.layer = layer;
        x = encoder.feed_forward(encoder.attend(x));
    }
    let mean = encoder.mean_over_tokens(x, length);
    encoder.graph.end_function(FUNCTION, &[mean]);
    (encoder.graph.into_module(), encoder.weights.into_inner())
}

struct Encoder<'a, 'c> {
    graph: Graph<'c>,
    weights: RefCell<Vec<Weight>>,
    config: &'a Config,
    factors: ElementType,
    layer: usize,
}

impl<'c> Encoder<'_, 'c> {
    /// A new argument. A factor is one that only a matmul reads.
    fn weight(&self, name: String, axes: &'static str, is_factor: bool) -> Tensor<'c> {
        let (element, mark) = match is_factor {
            true => (self.factors, Mark::Packed),
            false => (F32, Mark::None),
        };
        self.weights.borrow_mut().push(Weight {
            name,
            shape: self.graph.static_shape(axes),
            element,
            is_factor,
        });
        self.graph.argument(axes, element, mark)
    }

    fn embed(&self, tokens: Tensor<'c>) -> Tensor<'c> {
        let table = |name, axes| {
            self.weight(format!("embeddings.{name}_embeddings.weight"), axes, false)
                .value
        };
        let tables = [
            table("word", "ve"),
            table("position", "pe"),
            table("token_type", "ye"),
        ];
        let x = self.graph.map(&[tokens], "se", F32, |ops, x| {
            let rows = [
                ops.convert("arith.index_cast", &x[..1], Index),
                ops.counter(0),
                ops.index(0),
            ];
            let [word, position, kind] = [0, 1, 2]
                .map(|i| ops.convert("tensor.extract", &[tables[i], rows[i], ops.counter(1)], F32));
            ops.apply(
                "arith.addf",
                &[ops.apply("arith.addf", &[word, kind]), position],
            )
        });
        self.normalize(x, "embeddings")
    }

    fn attend(&self, x: Tensor<'c>) -> Tensor<'c> {
        let narrow = self.narrow(x);
        let [query, key, value] = ["query", "key", "value"].map(|name| {
            self.narrow(self.dense(&format!("attention.self.{name}"), narrow, "hde", "shd"))
        });
        let scores = self.contract("attention scores", query, key.renamed("thd"), "hst");
        let head_size = (self.config.hidden_size / self.config.num_attention_heads) as f64;
        let scores = self.graph.map(&[scores], "hst", F32, |ops, x| {
            ops.apply("arith.mulf", &[x[0], ops.float(head_size.powf(-0.5))])
        });
        let shares = self.narrow(self.graph.softmax(scores));
        let mixed = self.contract("attention mix", shares, value.renamed("thd"), "shd");
        let output = self.dense("attention.output.dense", self.narrow(mixed), "ehd", "se");
        self.normalize(self.graph.add(output, x), &self.path("attention.output"))
    }

    fn feed_forward(&self, x: Tensor<'c>) -> Tensor<'c> {
        let wide = self.dense("intermediate.dense", self.narrow(x), "fe", "sf");
        let gelu = self.graph.map(&[wide], "sf", F32, |ops, x| {
            let erf = ops.apply(
                "math.erf",
                &[ops.apply("arith.mulf", &[x[0], ops.float(FRAC_1_SQRT_2)])],
            );
            let half = ops.apply("arith.mulf", &[x[0], ops.float(0.5)]);
            ops.apply(
                "arith.mulf",
                &[half, ops.apply("arith.addf", &[erf, ops.float(1.0)])],
            )
        });
        let output = self.dense("output.dense", self.narrow(gelu), "ef", "se");
        self.normalize(self.graph.add(output, x), &self.path("output"))
    }

    fn path(&self, name: &str) -> String {
        format!("encoder.layer.{}.{name}", self.layer)
    }

    fn dense(
        &self,
        name: &str,
        x: Tensor<'c>,
        weight_axes: &'static str,
        axes: &'static str,
    ) -> Tensor<'c> {
        let weight = self.weight(self.path(name) + ".weight", weight_axes, true);
        let bias = self.weight(self.path(name) + ".bias", &axes[1..], false);
        self.graph.add(self.contract(name, x, weight, axes), bias)
    }

    fn contract(&self, name: &str, a: Tensor<'c>, b: Tensor<'c>, axes: &'static str) -> Tensor<'c> {
        self.graph
            .contract(self.graph.location(name, self.layer), [a, b], axes)
    }

    fn narrow(&self, x: Tensor<'c>) -> Tensor<'c> {
        match self.factors {
            F32 => x,
            narrow => self.graph.map(&[x], x.axes, narrow, |ops, x| {
                ops.convert("arith.truncf", &x[..1], narrow)
            }),
        }
    }

    fn normalize(&self, x: Tensor<'c>, path: &str) -> Tensor<'c> {
        let [scale, shift] = ["weight", "bias"]
            .map(|name| self.weight(format!("{path}.LayerNorm.{name}"), "e", false));
        let share = 1.0 / self.config.hidden_size as f64;
        let total = self.graph.sum(&[x], "s", |_, x| x[0]);
        let centred = self.graph.map(&[x, total], "se", F32, |ops, x| {
            ops.apply(
                "arith.subf",
                &[x[0], ops.apply("arith.mulf", &[x[1], ops.float(share)])],
            )
        });
        let squares = self.graph.sum(&[centred], "s", |ops, x| {
            ops.apply("arith.mulf", &[x[0], x[0]])
        });
        let factor = self.graph.map(&[squares], "s", F32, |ops, x| {
            let variance = ops.apply("arith.mulf", &[x[0], ops.float(share)]);
            ops.apply(
                "math.rsqrt",
                &[ops.apply(
                    "arith.addf",
                    &[variance, ops.float(self.config.layer_norm_eps)],
                )],
            )
        });
        self.graph
            .map(&[centred, factor, scale, shift], "se", F32, |ops, x| {
                ops.apply(
                    "arith.addf",
                    &[
                        ops.apply("arith.mulf", &[ops.apply("arith.mulf", &x[..2]), x[2]]),
                        x[3],
                    ],
                )
            })
    }

    fn mean_over_tokens(&self, x: Tensor<'c>, length: Value<'c, 'c>) -> Tensor<'c> {
        let total = self.graph.sum(&[x], "e", |_, x| x[0]);
        self.graph.map(&[total], "e", F32, |ops, x| {
            ops.apply("arith.divf", &[x[0], ops.index_to_float(length)])
        })
    }
}
