//! Where a block's elements lie in a buffer, and how many of them one load can take.

use super::{
    graph::{Access, Graph},
    linear::linear_form,
    plan::{CHUNK_BYTES, LoopShape, Plan, Shape, TYPICAL_SIZE},
};
use crate::{element::element_bytes, memory::View};
use matrix_dialects::{Builder, Condition};
use std::collections::BTreeSet;

/// A point of a block, as its distance along each loop from the block's first.
pub type Point = Vec<i64>;

pub struct Layout<'c> {
    pub access: Access<'c>,
    /// With a stride for each loop, unless a subscript still divides.
    view: Option<View<'c>>,
    /// The strides of the loops along which a block's elements are a static distance apart.
    pub strides: Vec<Option<i64>>,
    /// The elements in one load or store.
    pub width: i64,
}

impl<'c> Layout<'c> {
    /// Computes strides at the insertion point, which should be the host's.
    pub fn new(b: Builder<'c>, graph: &Graph<'c>, access: &Access<'c>) -> Self {
        let sizes = graph.static_sizes();
        let start = View {
            buffer: access.buffer,
            offset: access.offset,
            strides: vec![b.index(0); sizes.len()],
        };
        let view = (access.terms.iter()).try_fold(start, |mut view, (subscript, stride)| {
            let form = linear_form(subscript, &sizes)?;
            view.offset = view.offset + *stride * form.constant;
            for i in form.inputs() {
                view.strides[i] = view.strides[i] + *stride * form.coefficients[i];
            }
            Some(view)
        });
        let stride = |i| match &view {
            Some(view) => matrix_dialects::Index::known(view.strides[i]),
            None => (!access.varies_with(i)).then_some(0),
        };
        Self {
            access: access.clone(),
            strides: (0..sizes.len()).map(stride).collect(),
            view,
            width: 1,
        }
    }

    pub fn view(&self) -> Option<&View<'c>> {
        self.view.as_ref()
    }

    fn element_bytes(&self) -> i64 {
        element_bytes(self.access.buffer.ty())
    }

    /// Takes the widest loads of which a block uses every element. Gives what the host must check.
    pub fn widen(&mut self, b: Builder<'c>, graph: &Graph<'c>, plan: &Plan) -> Condition<'c> {
        let Some(view) = &self.view else {
            return b.known_condition(true);
        };
        let touched = points(&plan.block)
            .into_iter()
            .map(|it| self.split(plan, &it).1);
        let touched: BTreeSet<_> = touched.collect();
        let mut width = CHUNK_BYTES / self.element_bytes();
        while width > 1 && width * self.element_bytes() >= 4 {
            let whole =
                |at: &i64| (0..width).all(|i| touched.contains(&(at - at.rem_euclid(width) + i)));
            if touched.iter().all(whole) {
                let steps =
                    (0..plan.block.len()).filter_map(|i| match self.static_stride(plan, i) {
                        Some(_) if graph.loops[i].size.is(plan.block[i]) => None,
                        Some(stride) => Some(b.index(stride * plan.block[i])),
                        None => Some(view.strides[i]),
                    });
                let aligned = (steps.chain([view.offset]))
                    .fold(b.known_condition(true), |all, it| {
                        all & (it % width).equals(0)
                    });
                if aligned.known() != Some(false) {
                    self.width = width;
                    return aligned;
                }
            }
            width /= 2;
        }
        b.known_condition(true)
    }

    fn static_stride(&self, plan: &Plan, index: usize) -> Option<i64> {
        self.strides[index].filter(|&stride| stride == 0 || plan.ragged != Some(index))
    }

    /// A point as another whose position has to be computed, and a static distance from that.
    pub fn split(&self, plan: &Plan, point: &Point) -> (Point, i64) {
        let (mut base, mut distance) = (point.clone(), 0);
        for (i, along) in base.iter_mut().enumerate() {
            if let Some(stride) = self.static_stride(plan, i) {
                distance += std::mem::take(along) * stride;
            }
        }
        (base, distance)
    }
}

/// The points of a block, the last loop's changing fastest.
pub fn points(block: &[i64]) -> Vec<Point> {
    block.iter().fold(vec![Vec::new()], |points, &size| {
        let longer = |it: Point| (0..size).map(move |i| [&it[..], &[i]].concat());
        points.into_iter().flat_map(longer).collect()
    })
}

/// Describes a kernel for planning. Its largest operand leads, or for a map, its largest output.
pub fn shape(graph: &Graph, loads: &[&Layout], stores: &[&Layout]) -> Shape {
    let (sizes, loops) = (graph.static_sizes(), 0..graph.loops.len());
    let bytes = |it: &&&Layout| {
        let along = loops.clone().filter(|&i| it.strides[i] != Some(0));
        (along.map(|i| sizes[i].unwrap_or(TYPICAL_SIZE)))
            .fold(it.element_bytes(), i64::saturating_mul)
    };
    let along_row = |it: &&&Layout| graph.runs_along_row(&it.access);
    let largest = (loads
        .iter()
        .chain(stores)
        .filter(along_row)
        .max_by_key(bytes))
    .or_else(|| stores.iter().max_by_key(bytes))
    .expect("a kernel writes something");
    let mut order: Vec<_> = loops.clone().collect();
    order.sort_by_key(|&i| {
        let terms = &largest.access.terms;
        let stride = largest.strides[i].map_or(i64::MAX, i64::abs);
        let dimension = terms.iter().rposition(|(it, _)| it.varies_with(i));
        (stride != 0, -stride, dimension, !graph.loops[i].is_reduced)
    });
    let loop_shape = |i: usize| LoopShape {
        size: sizes[i],
        is_reduced: graph.loops[i].is_reduced,
        stride: largest.strides[i],
        shares_loads: !graph.loops[i].is_reduced
            && (loads.iter().filter(along_row)).any(|it| it.strides[i] == Some(0)),
    };
    let words = graph
        .reductions()
        .map(|(_, it)| (element_bytes(it.total_type) + 3) / 4);
    Shape {
        loops: loops.clone().map(loop_shape).collect(),
        order,
        element_bytes: largest.element_bytes(),
        passes: graph.reductions().count() as i64
            + i64::from(stores.iter().any(|it| along_row(&it))),
        words: words.sum(),
        ops: graph.nodes.len() as i64,
    }
}
