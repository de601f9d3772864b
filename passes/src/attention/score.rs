//! The element-wise work between attention's first product and its softmax: scales and masks.

use super::{
    Digits,
    trace::{Element, Node},
};
use matrix_dialects::{Attribute, Builder, Op, Type, Value, attr, linalg};
use std::collections::HashMap;

/// It bounds the search, and the code that every score runs.
const MOST_STEPS: usize = 256;

/// A function of the product, of other tensors' elements, of indices and of uniform values.
#[derive(Default)]
pub struct Score<'c> {
    pub product: Option<Element<'c>>,
    pub inputs: Vec<Element<'c>>,
    pub indices: Vec<Digits>,
    pub uniforms: Vec<Value<'c>>,
    steps: Vec<(Node<'c>, Step<'c>)>,
}

enum Step<'c> {
    Product,
    Constant(Attribute<'c>),
    Input(usize),
    Index(usize),
    Uniform(usize),
    /// An op on the results of these earlier steps.
    Apply(Op<'c>, Vec<usize>),
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl<'c> Score<'c> {
    /// How a score comes from one element that `is_product` accepts.
    pub fn of(node: &Node<'c>, is_product: &impl Fn(&Element<'c>) -> bool) -> Option<Self> {
        let mut score = Self::default();
        score.add(node, is_product, 0)?;
        score.product.is_some().then_some(score)
    }

    fn add(
        &mut self,
        node: &Node<'c>,
        is_product: &impl Fn(&Element<'c>) -> bool,
        depth: usize,
    ) -> Option<usize> {
        let origin = node.origin(&[]);
        if let Some(known) = self.steps.iter().position(|(it, _)| *it == origin) {
            return Some(known);
        }
        if self.steps.len() + depth > MOST_STEPS {
            return None;
        }
        // What doesn't come from the product is computed once, by its own op, and only read here.
        let stored = node.history(&[]).filter_map(Node::element).last();
        let stored = stored.filter(|_| !reaches(&origin, is_product, &mut { MOST_STEPS }));
        let step = match (origin.clone(), stored) {
            _ if let Some(constant) = origin.constant() => Step::Constant(constant),
            (Node::Uniform(value), _) => Step::Uniform(push(&mut self.uniforms, value)),
            (_, Some(element)) => Step::Input(push(&mut self.inputs, element)),
            (Node::Element(element), None) if self.product.is_none() => {
                self.product = Some(element);
                Step::Product
            }
            (Node::Element(_), None) => return None,
            (Node::Inside(_, iteration), None) => match origin.computation()? {
                (op, _) if op.is(linalg::INDEX) => {
                    let index = &iteration.point[op.counted_loop()?];
                    Step::Index(push(&mut self.indices, index.clone()))
                }
                (op, operands)
                    if matches!(op.dialect(), "arith" | "math") && op.results().len() == 1 =>
                {
                    let operands = operands
                        .iter()
                        .map(|it| self.add(it, is_product, depth + 1));
                    Step::Apply(op, operands.collect::<Option<_>>()?)
                }
                _ => return None,
            },
        };
        Some(push(&mut self.steps, (origin, step)))
    }

    /// Adds it to the module as a private function of the product, inputs, indices and uniforms.
    pub fn outline(&self, b: Builder<'c>) -> Op<'c> {
        let elements = self.product.iter().chain(&self.inputs);
        let types: Vec<Type> = (elements.map(|it| it.tensor.ty().element()))
            .chain(self.indices.iter().map(|_| b.index_type()))
            .chain(self.uniforms.iter().map(|it| it.ty()))
            .collect();
        let function = b.function(&b.fresh_symbol("score"), &types, |arguments| {
            let (inputs, rest) = arguments[1..].split_at(self.inputs.len());
            let (indices, uniforms) = rest.split_at(self.indices.len());
            let mut values: Vec<Value> = Vec::new();
            for (_, step) in &self.steps {
                values.push(match step {
                    Step::Product => arguments[0],
                    Step::Constant(value) => b.constant(*value),
                    Step::Input(i) => inputs[*i],
                    Step::Index(i) => indices[*i],
                    Step::Uniform(i) => uniforms[*i],
                    Step::Apply(op, operands) => {
                        let operands = operands.iter().map(|&i| values[i]);
                        let mut renames: HashMap<_, _> =
                            op.operands().into_iter().zip(operands).collect();
                        b.clone_op(*op, &mut renames).result()
                    }
                });
            }
            values.split_off(values.len() - 1)
        });
        function.set_attribute(attr::SYM_VISIBILITY, b.string_attr("private"));
        function
    }
}

/// Whether a scalar is computed from a product, as far as a search of `budget` steps shows.
fn reaches<'c>(
    node: &Node<'c>,
    is_product: &impl Fn(&Element<'c>) -> bool,
    budget: &mut usize,
) -> bool {
    let Some(left) = budget.checked_sub(1) else {
        return false;
    };
    *budget = left;
    match node.origin(&[]) {
        Node::Element(element) => is_product(&element),
        node => (node.computation())
            .is_some_and(|(_, operands)| operands.iter().any(|it| reaches(it, is_product, budget))),
    }
}
