//! The element-wise work that follows a sum in the same kernel.

use crate::memory::View;
use matrix_dialects::{Block, Builder, Op, Value};
use std::collections::HashMap;

/// Where a value inside the epilogue comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source<'c> {
    Sum,
    /// What an earlier stage gave.
    Stage(usize),
    Input(usize),
    Scalar(Value<'c>),
    /// A body argument that nothing uses.
    Unused,
}

/// The body of one fused op, with the source of each of its arguments.
#[derive(Clone, Debug)]
pub(super) struct Stage<'c> {
    pub body: Block<'c>,
    pub arguments: Vec<Source<'c>>,
}

/// A function from a sum and an element of each input to an element of each output.
/// With nothing fused, it has no inputs, and its one output is the sum.
#[derive(Clone, Debug, Default)]
pub struct Epilogue<'c> {
    pub inputs: Vec<View<'c>>,
    pub outputs: Vec<View<'c>>,
    pub(super) stages: Vec<Stage<'c>>,
    pub(super) results: Vec<Source<'c>>,
}

impl<'c> Epilogue<'c> {
    /// Whether nothing is fused.
    pub fn is_identity(&self) -> bool {
        self.stages.is_empty()
    }

    /// The scalar ops that it computes.
    pub fn ops(&self) -> Vec<Op<'c>> {
        let ops = self.stages.iter().flat_map(|stage| stage.body.ops());
        ops.filter(|op| !op.is("linalg.yield")).collect()
    }

    /// Emits it on scalars, or on vectors of one shape if all its [`ops`](Self::ops) are
    /// element-wise or constants. Gives a value for each output.
    pub fn apply(&self, b: Builder<'c>, sum: Value<'c>, inputs: &[Value<'c>]) -> Vec<Value<'c>> {
        let spread = |scalar| b.broadcast(scalar, sum.ty());
        let mut staged: Vec<Value> = Vec::new();
        let fetch = |source: Source<'c>, staged: &[Value<'c>]| match source {
            Source::Sum => Some(sum),
            Source::Stage(i) => Some(staged[i]),
            Source::Input(i) => Some(inputs[i]),
            Source::Scalar(scalar) => Some(spread(scalar)),
            Source::Unused => None,
        };
        for stage in &self.stages {
            let arguments = stage.body.arguments().into_iter().zip(&stage.arguments);
            let mut values: HashMap<_, _> = arguments
                .filter_map(|(argument, &source)| Some((argument, fetch(source, &staged)?)))
                .collect();
            let captured = stage.body.parent().captures();
            values.extend(captured.into_iter().map(|scalar| (scalar, spread(scalar))));
            for op in stage.body.ops() {
                match op.name() {
                    "linalg.yield" => staged.push(values[&op.operand(0)]),
                    "arith.constant" => {
                        let scalar = b.clone_op(op, &mut values).result();
                        values.insert(op.result(), spread(scalar));
                    }
                    _ => {
                        for result in b.clone_op(op, &mut values).results() {
                            result.set_type(sum.ty().with_element(result.ty()));
                        }
                    }
                }
            }
        }
        let results = self.results.iter();
        results
            .filter_map(|&source| fetch(source, &staged))
            .collect()
    }
}
