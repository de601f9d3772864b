//! Evaluates a graph at the points of one block, doing nothing twice.

use super::{
    Schedule,
    graph::{Node, NodeId},
    layout::{Layout, Point, points},
    linear::linear_form,
};
use crate::vulkan::kernel::Kernel;
use matrix_dialects::{Condition, Failed, Index, Subscript, Value};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone)]
pub struct Block<'a, 'c> {
    k: Kernel<'c>,
    schedule: &'a Schedule<'c>,
    /// The index of each loop at the first point.
    first: Vec<Index<'c>>,
    /// Whether it is this invocation's own. If not it repeats another, so that it can be read.
    pub is_own: Condition<'c>,
    values: HashMap<(NodeId, Point), Value<'c>>,
    chunks: HashMap<(NodeId, Point, i64), Vec<Value<'c>>>,
}

impl<'a, 'c> Block<'a, 'c> {
    pub fn new(
        k: Kernel<'c>,
        schedule: &'a Schedule<'c>,
        first: Vec<Index<'c>>,
        is_own: Condition<'c>,
    ) -> Self {
        Self {
            k,
            schedule,
            first,
            is_own,
            values: HashMap::new(),
            chunks: HashMap::new(),
        }
    }

    fn key(&self, node: NodeId, point: &Point) -> (NodeId, Point) {
        let along = point.iter().zip(&self.schedule.variation[node]);
        (
            node,
            along
                .map(|(&i, &varies)| if varies { i } else { 0 })
                .collect(),
        )
    }

    pub fn get(&self, node: NodeId, point: &Point) -> Value<'c> {
        self.values[&self.key(node, point)]
    }

    pub fn set(&mut self, node: NodeId, point: &Point, value: Value<'c>) {
        self.values.insert(self.key(node, point), value);
    }

    /// Starts every load of these nodes, so that they are all in flight together.
    pub fn load(&mut self, nodes: &[NodeId], points: &[Point]) {
        for &node in nodes {
            if let Node::Load(_) = self.schedule.graph.nodes[node] {
                points
                    .iter()
                    .for_each(|point| _ = self.element(node, point));
            }
        }
    }

    /// Makes the values of these nodes, which include their inputs, ready to [`get`](Self::get).
    pub fn evaluate(&mut self, nodes: &[NodeId], point: &Point) -> Result<(), Failed> {
        let (k, b) = (self.k, self.k.b);
        for &node in nodes {
            if self.values.contains_key(&self.key(node, point)) {
                continue;
            }
            let value = match &self.schedule.graph.nodes[node] {
                Node::Load(_) => self.element(node, point),
                Node::Scalar(value) => k.scalar(*value)?,
                Node::Index(subscript) => self.subscript(subscript, point).to_int(64),
                Node::Result(result, inputs) => {
                    let inputs = inputs.iter().map(|&(it, node)| (it, self.get(node, point)));
                    let mut renames: HashMap<_, _> = inputs.collect();
                    let op = result.definition().expect("a result has an op");
                    k.inline_source_ops(|| {
                        vec![b.clone_op(op, &mut renames).results()[result.position()]]
                    })?[0]
                }
                Node::Reduction(_) => unreachable!("a reduction is finished before it is used"),
            };
            self.set(node, point, value);
        }
        Ok(())
    }

    /// Computes a node at these points, and gives what stores the values. Points that are not
    /// the invocation's own are not stored.
    pub fn prepare_store(
        &mut self,
        layout: &'a Layout<'c>,
        node: NodeId,
        block: &[i64],
    ) -> Result<impl Fn(&Self) + use<'a, 'c>, Failed> {
        let (nodes, points) = (self.schedule.graph.slice(&[node]), points(block));
        self.load(&nodes, &points);
        let mut chunks: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for point in &points {
            self.evaluate(&nodes, point)?;
            let (base, distance) = layout.split(&self.schedule.plan, point);
            let chunk = chunks.entry((base, distance.div_euclid(layout.width)));
            chunk.or_default().insert(distance, self.get(node, point));
        }
        Ok(move |this: &Self| {
            for ((base, number), values) in &chunks {
                let is_inside = this.schedule.plan.ragged.filter(|&i| base[i] > 0).map(|i| {
                    (this.first[i] + base[i]).less_than(this.schedule.graph.loops[i].size)
                });
                this.k
                    .b
                    .when(is_inside.map_or(this.is_own, |it| it & this.is_own), || {
                        let values: Vec<_> = values.values().copied().collect();
                        let position = this.position(layout, base) / layout.width + *number;
                        this.k.write_chunk(layout.access.buffer, position, &values);
                    });
            }
        })
    }

    fn element(&mut self, node: NodeId, point: &Point) -> Value<'c> {
        let layout = &self.schedule.loads[&node];
        let (base, distance) = layout.split(&self.schedule.plan, point);
        let key = (node, base, distance.div_euclid(layout.width));
        if !self.chunks.contains_key(&key) {
            let position = self.position(layout, &key.1) / layout.width + key.2;
            let chunk = self
                .k
                .read_chunk(layout.access.buffer, position, layout.width);
            self.chunks.insert(key.clone(), chunk);
        }
        self.chunks[&key][distance.rem_euclid(layout.width) as usize]
    }

    fn index(&self, index: usize, point: &Point) -> Index<'c> {
        let exact = self.first[index] + point[index];
        match self.schedule.plan.ragged == Some(index) && point[index] > 0 {
            true => exact.min(self.schedule.graph.loops[index].size - 1),
            false => exact,
        }
    }

    fn subscript(&self, subscript: &Subscript, point: &Point) -> Index<'c> {
        let b = self.k.b;
        match linear_form(subscript, &self.schedule.graph.static_sizes()) {
            Some(form) => (form.inputs()).fold(b.index(form.constant), |sum, i| {
                sum + self.index(i, point) * form.coefficients[i]
            }),
            None => subscript.at(b, &|i| self.index(i, point)),
        }
    }

    fn position(&self, layout: &Layout<'c>, point: &Point) -> Index<'c> {
        let Some(view) = layout.view() else {
            let terms = layout.access.terms.iter();
            return terms.fold(layout.access.offset, |sum, (subscript, stride)| {
                sum + self.subscript(subscript, point) * *stride
            });
        };
        view.position(&Vec::from_iter(
            (0..point.len()).map(|i| self.index(i, point)),
        ))
    }
}
