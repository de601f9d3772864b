//! Llama's decoder, as one function for a prompt and one for a single token.
//!
//! Both take the tokens, the number of tokens before them, and then each layer's cached keys and
//! values. They return the caches with the new tokens' entries, and then the last token's logits.
//!
//! The letters: `m` runs over the new tokens, `t` over all so far, and `p` over a cache's places.
//! `e` runs over the embedding, `c` over heads of keys, `r` over the queries that share one,
//! and `d` within a head. A head is pairs `j` that rotate, and `h` picks one of a pair.

use common::{Graph, Mark, Size, Tensor};
use matrix_compiler::{
    ElementType::{F32, I32},
    melior::{
        Context,
        ir::{Module, Value},
    },
};

use crate::{
    matrix::{self, Activations, Matrix},
    model::{Encoding, Format, Model, Parameter},
};

pub const PROMPT: &str = "prompt";
pub const STEP: &str = "step";

/// The caches have `capacity` places.
pub fn build<'c>(context: &'c Context, model: &Model, capacity: usize) -> Module<'c> {
    let config = &model.config;
    let sizes = [
        ('e', config.embedding),
        ('c', config.key_heads),
        ('r', config.heads / config.key_heads),
        ('d', config.head_size),
        ('j', config.head_size / 2),
        ('p', capacity),
    ];
    let mut graph = Graph::new(context, sizes.into_iter().chain(matrix::SIZES));
    add_function(&mut graph, model, PROMPT);
    graph.set_size('m', Size::Static(1));
    add_function(&mut graph, model, STEP);
    graph.into_module()
}

fn add_function(graph: &mut Graph, model: &Model, name: &str) {
    let tokens = graph.argument("m", I32, Mark::None);
    let (past, count) = (graph.index_argument(), graph.length(tokens));
    if tokens.static_size('m').is_none() {
        graph.set_size('m', Size::Dynamic(count));
    }
    let total = graph.ops.apply("arith.addi", &[past, count]);
    graph.set_size('t', Size::Dynamic(total));
    let mut decoder = Decoder {
        graph,
        model,
        past,
        total,
        rotation: rotation(graph, model, past),
        layer: 0,
    };

    let mut results = Vec::new();
    let mut x = decoder.matrix(Parameter::Embedding).look_up(graph, tokens);
    for layer in 0..model.config.layers {
        decoder.layer = layer;
        let mut caches = ["cdp", "cpd"].map(|axes| graph.argument(axes, F32, Mark::Writable));
        x = decoder.attend(x, &mut caches);
        results.extend(caches);
        // From here on no token affects another, and only the last one's logits are wanted.
        if layer + 1 == model.config.layers {
            let last = graph.ops.apply("arith.subi", &[count, graph.ops.index(1)]);
            x = graph.slice(x, 'm', Size::Dynamic(last), Size::Static(1));
        }
        x = decoder.feed_forward(x);
    }
    let mut x = decoder.normalize(Parameter::FinalNorm, x);
    results.push(decoder.project(Parameter::Logits, &mut x));
    graph.end_function(name, &results);
}

/// `mhj`, twice: what the first and the second of a pair contribute to each of the rotated pair.
fn rotation<'c>(graph: &Graph<'c>, model: &Model, past: Value<'c, 'c>) -> [Tensor<'c>; 2] {
    let frequencies = graph.map(&[], "j", F32, |ops, _| {
        let slope = ops.float(-2.0 / model.config.head_size as f64);
        let power = ops.apply("arith.mulf", &[ops.index_to_float(ops.counter(0)), slope]);
        ops.apply("math.powf", &[ops.float(model.config.rope_base), power])
    });
    let [cosines, sines] = ["math.cos", "math.sin"].map(|function| {
        graph.map(&[frequencies], "mj", F32, |ops, x| {
            let position = ops.index_to_float(ops.apply("arith.addi", &[past, ops.counter(0)]));
            ops.apply(function, &[ops.apply("arith.mulf", &[position, x[0]])])
        })
    });
    [false, true].map(|of_second| {
        graph.map(&[cosines, sines], "mhj", F32, |ops, x| {
            let (to_first, to_second) = match of_second {
                false => (x[0], x[1]),
                true => (ops.apply("arith.negf", &[x[1]]), x[0]),
            };
            ops.if_at_most([ops.counter(1), ops.index(0)], to_first, to_second)
        })
    })
}

struct Decoder<'a, 'c> {
    graph: &'a Graph<'c>,
    model: &'a Model,
    /// The number of tokens without the new ones, and with them.
    past: Value<'c, 'c>,
    total: Value<'c, 'c>,
    rotation: [Tensor<'c>; 2],
    layer: usize,
}

impl<'c> Decoder<'_, 'c> {
    fn attend(&self, x: Tensor<'c>, caches: &mut [Tensor<'c>; 2]) -> Tensor<'c> {
        let graph = self.graph;
        let mut normal = self.normalize(Parameter::AttentionNorm, x);
        let [queries, keys, values] = [Parameter::Query, Parameter::Key, Parameter::Value]
            .map(|parameter| self.project(parameter, &mut normal));
        let queries = graph.split(self.rotate(queries), 'c', "mcrd");
        let keys = self.remember(self.rotate(keys), &mut caches[0], ["cdm", "cdt"]);
        let values = graph.split(values, 'n', "mcd");
        let values = self.remember(values, &mut caches[1], ["cmd", "ctd"]);

        let location = graph.location("Scores", self.layer);
        let scores = graph.contract(location, [queries, keys], "cmrt");
        let scores = graph.map(&[scores], "cmrt", F32, |ops, x| {
            let scale = ops.float((self.model.config.head_size as f64).powf(-0.5));
            let scaled = ops.apply("arith.mulf", &[x[0], scale]);
            let position = ops.apply("arith.addi", &[self.past, ops.counter(1)]);
            let unseen = ops.float(f64::NEG_INFINITY);
            ops.if_at_most([ops.counter(3), position], scaled, unseen)
        });
        let location = graph.location("Mix", self.layer);
        let mixed = graph.contract(location, [graph.softmax(scores), values], "mcrd");
        let mut mixed = Activations::new(graph.join(mixed, 'i', "mi"));
        let change = self.project(Parameter::AttentionOutput, &mut mixed);
        graph.add(x, change.renamed("me"))
    }

    /// `mn` to `mcd`. It puts the firsts of a head's pairs before the seconds, whatever the file's order.
    /// That changes no score, since queries and keys get the same order.
    fn rotate(&self, x: Tensor<'c>) -> Tensor<'c> {
        let (pairs, first, second) = match self.model.format {
            Format::Gguf => ("mcjh", "mcj0", "mcj1"),
            Format::HuggingFace => ("mchj", "mc0j", "mc1j"),
        };
        let x = self.graph.split(x, 'n', pairs);
        let [of_first, of_second] = self.rotation;
        let inputs = [x.renamed(first), of_first, x.renamed(second), of_second];
        let rotated = self.graph.map(&inputs, "mchj", F32, |ops, x| {
            let terms = [&x[..2], &x[2..4]].map(|factors| ops.apply("arith.mulf", factors));
            ops.apply("arith.addf", &terms)
        });
        self.graph.join(rotated, 'd', "mcd")
    }

    /// Adds entries to a cache, and gives all that it now has. The axes are the cache's, for those two.
    fn remember(
        &self,
        entries: Tensor<'c>,
        cache: &mut Tensor<'c>,
        [new, all]: [&'static str; 2],
    ) -> Tensor<'c> {
        let graph = self.graph;
        let entries = graph.map(&[entries], new, F32, |_, x| x[0]);
        *cache = graph.insert(entries, *cache, 'p', Size::Dynamic(self.past));
        let filled = graph.slice(*cache, 'p', Size::Static(0), Size::Dynamic(self.total));
        filled.renamed(all)
    }

    fn feed_forward(&self, x: Tensor<'c>) -> Tensor<'c> {
        let mut normal = self.normalize(Parameter::FeedForwardNorm, x);
        let wide = [Parameter::Gate, Parameter::Up].map(|it| self.project(it, &mut normal));
        let gated = self.graph.map(&wide, "mn", F32, |ops, x| {
            let power = ops.apply("math.exp", &[ops.apply("arith.negf", &x[..1])]);
            let divisor = ops.apply("arith.addf", &[power, ops.float(1.0)]);
            let silu = ops.apply("arith.divf", &[x[0], divisor]);
            ops.apply("arith.mulf", &[silu, x[1]])
        });
        let change = self.project(Parameter::Down, &mut Activations::new(gated));
        self.graph.add(x, change.renamed("me"))
    }

    /// By the root of the mean square.
    fn normalize(&self, parameter: Parameter, x: Tensor<'c>) -> Activations<'c> {
        let (graph, config) = (self.graph, &self.model.config);
        let (name, shape, Encoding::Float(element)) = self.model.tensor(parameter, self.layer)
        else {
            unreachable!("a model whose vectors are quantised is refused");
        };
        let gains = graph.weight(&name, "e", shape, element);
        let squares = graph.sum(&[x], "m", |ops, x| ops.apply("arith.mulf", &[x[0], x[0]]));
        let factors = graph.map(&[squares], "m", F32, |ops, x| {
            let mean = ops.apply("arith.divf", &[x[0], ops.float(config.embedding as f64)]);
            let padded = ops.apply("arith.addf", &[mean, ops.float(config.norm_epsilon)]);
            ops.apply("math.rsqrt", &[padded])
        });
        Activations::new(graph.map(&[x, factors, gains], "me", F32, |ops, x| {
            let normal = ops.apply("arith.mulf", &x[..2]);
            ops.apply("arith.mulf", &[normal, ops.widen(x[2])])
        }))
    }

    fn project(&self, parameter: Parameter, x: &mut Activations<'c>) -> Tensor<'c> {
        let location = self.graph.location(&format!("{parameter:?}"), self.layer);
        self.matrix(parameter).multiply(self.graph, location, x)
    }

    fn matrix(&self, parameter: Parameter) -> Matrix<'c> {
        let (name, shape, encoding) = self.model.tensor(parameter, self.layer);
        Matrix::new(self.graph, &name, shape, encoding)
    }
}
