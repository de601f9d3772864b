//! The element-wise work that follows a sum in the same kernel.

use crate::memory::View;
use matrix_dialects::{Builder, Op, Value, arith};
use std::collections::HashMap;

/// Where a value inside the epilogue comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source<'c> {
    Sum,
    /// What an earlier stage gave.
    Stage(usize),
    Input(usize),
    Scalar(Value<'c>),
    /// What the groups before this one have added up to. It follows the inputs.
    Total,
}

/// Ops from the body of one fused op, with the source of each value that they start from.
#[derive(Clone, Debug)]
pub(super) struct Stage<'c> {
    pub op: Op<'c>,
    pub computation: Vec<Op<'c>>,
    pub arguments: Vec<(Value<'c>, Source<'c>)>,
    pub result: Value<'c>,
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
    /// One whose only result is that of its last stage.
    pub(super) fn of_stages(stages: Vec<Stage<'c>>) -> Self {
        Self {
            results: vec![Source::Stage(stages.len() - 1)],
            stages,
            ..Self::default()
        }
    }

    /// Whether nothing is fused.
    pub fn is_identity(&self) -> bool {
        self.stages.is_empty()
    }

    /// The scalar ops that it computes.
    pub fn ops(&self) -> Vec<Op<'c>> {
        let ops = self.stages.iter().flat_map(|stage| &stage.computation);
        ops.copied().collect()
    }

    /// Emits it on scalars, or on vectors of one shape if all its [`ops`](Self::ops) are
    /// element-wise or constants. Gives a value for each output.
    pub fn apply(&self, b: Builder<'c>, sum: Value<'c>, inputs: &[Value<'c>]) -> Vec<Value<'c>> {
        let spread = |scalar| b.broadcast(scalar, sum.ty());
        let mut staged: Vec<Value> = Vec::new();
        let fetch = |source: Source<'c>, staged: &[Value<'c>]| match source {
            Source::Sum => sum,
            Source::Stage(i) => staged[i],
            Source::Input(i) => inputs[i],
            Source::Scalar(scalar) => spread(scalar),
            Source::Total => inputs[inputs.len() - 1],
        };
        for stage in &self.stages {
            let arguments = stage.arguments.iter();
            let mut values: HashMap<_, _> =
                (arguments.map(|&(argument, source)| (argument, fetch(source, &staged)))).collect();
            let captured = stage.op.captures();
            values.extend(captured.into_iter().map(|scalar| (scalar, spread(scalar))));
            for &op in &stage.computation {
                if op.is(arith::CONSTANT) {
                    let scalar = b.clone_op(op, &mut values).result();
                    values.insert(op.result(), spread(scalar));
                    continue;
                }
                for result in b.clone_op(op, &mut values).results() {
                    result.set_type(sum.ty().with_element(result.ty()));
                }
            }
            staged.push(values[&stage.result]);
        }
        let results = self.results.iter();
        results.map(|&source| fetch(source, &staged)).collect()
    }
}
