//! Views under loops, and loop nests over them.

use super::expression::Leaf;
use crate::memory::{Access, View, generic};
use matrix_dialects::{Builder, Index, Value};

/// A view, with the loop that runs along each of its dimensions.
#[derive(Clone)]
pub struct Indexed<'c> {
    pub view: View<'c>,
    pub along: Vec<usize>,
}

impl<'c> Indexed<'c> {
    pub fn whole(view: View<'c>) -> Self {
        let along = (0..view.strides.len()).collect();
        Self { view, along }
    }

    /// The part of a vector's memory that a leaf reads. `index` gives its dynamic subscripts.
    pub fn of_leaf(
        vector: &View<'c>,
        leaf: &Leaf<'c>,
        index: impl Fn(Value<'c>) -> Index<'c>,
    ) -> Self {
        let b = vector.offset.builder();
        let start =
            (leaf.subscripts.iter()).map(|at| at.dynamic.map_or(b.index(0), &index) + at.constant);
        let mut view = vector.from(&start.collect::<Vec<_>>());
        let running = leaf.subscripts.iter().zip(&vector.strides);
        let along;
        (along, view.strides) = running
            .filter_map(|(at, &stride)| Some((at.along?, stride)))
            .unzip();
        Self { view, along }
    }

    /// The same with one more loop outside the others.
    pub fn repeated(mut self, index: usize, stride: Index<'c>) -> Self {
        self.along.insert(0, index);
        self.view.strides.insert(0, stride);
        self
    }

    /// Leaves out the loops along which it is broadcast, unless they are to be `kept`.
    fn access(&self, sizes: &[Index<'c>], kept: impl Fn(usize) -> bool) -> Access<'c> {
        let running = self.along.iter().zip(&self.view.strides);
        let (along, strides): (Vec<usize>, _) = running
            .filter(|&(&i, stride)| kept(i) || !stride.is(0))
            .unzip();
        let view = View {
            strides,
            ..self.view.clone()
        };
        let own_sizes: Vec<_> = along.iter().map(|&i| sizes[i]).collect();
        Access::along(view.to_memref(&own_sizes), sizes.len(), &along)
    }
}

/// A `linalg.generic` over views.
pub fn nest<'c>(
    b: Builder<'c>,
    sizes: &[Index<'c>],
    inputs: &[Indexed<'c>],
    output: &Indexed<'c>,
    body: impl FnOnce(&[Value<'c>], Value<'c>) -> Value<'c>,
) {
    let output = output.access(sizes, |_| true);
    let mut accesses: Vec<_> = inputs
        .iter()
        .map(|input| input.access(sizes, |_| false))
        .collect();
    // Some operand has to give each loop its size, so broadcast loops are spelled out in the first.
    let is_missing = |&i: &usize| !accesses.iter().chain([&output]).any(|at| at.varies_with(i));
    let missing: Vec<_> = (0..sizes.len()).filter(is_missing).collect();
    if !missing.is_empty() {
        let absent = missing.iter().filter(|i| !inputs[0].along.contains(i));
        let first = absent.fold(inputs[0].clone(), |input, &i| input.repeated(i, b.index(0)));
        accesses[0] = first.access(sizes, |i| missing.contains(&i));
    }
    generic(b, sizes.len(), &accesses, &output, body);
}

/// Copies a box from one view to another, whose integers may be wider.
pub fn copy<'c>(b: Builder<'c>, sizes: &[Index<'c>], source: View<'c>, target: View<'c>) {
    let element = target.element();
    let (source, target) = (Indexed::whole(source), Indexed::whole(target));
    nest(b, sizes, &[source], &target, |from, _| {
        b.resize(from[0], element, true)
    });
}
