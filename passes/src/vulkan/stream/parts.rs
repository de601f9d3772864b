//! Splits a reduction of few, long rows among workgroups. One kernel writes each part's total, and
//! a second combines them in a fixed order, so that every run gives the same bits.

use super::{
    graph::{Access, Combiner, Graph, Loop, Node, Reduction},
    plan::Plan,
};
use matrix_dialects::{Builder, Subscript};

/// Gives the graphs of both kernels, and adds the loop over the parts to the first one's plan.
pub fn split<'c>(b: Builder<'c>, graph: &Graph<'c>, plan: &mut Plan) -> [Graph<'c>; 2] {
    let (id, reduction) = (graph.reductions().next()).expect("a plan with parts has a reduction");
    let (mut first, size, part) = (graph.clone(), b.index(plan.parts), graph.loops.len());
    first.loops.push(Loop {
        size,
        is_reduced: false,
    });
    plan.block.push(1);
    plan.order.insert(0, part);

    let (mut terms, mut count) = (Vec::new(), b.index(1));
    for &i in plan.order.iter().rev() {
        if !first.loops[i].is_reduced {
            terms.insert(0, (Subscript::Loop(i), count));
            count = count * first.loops[i].size;
        }
    }
    let totals = Access {
        buffer: b.alloc(reduction.total_type, &[count]),
        offset: b.index(0),
        terms,
    };

    let mut second = first.clone();
    for it in second.loops.iter_mut().filter(|it| it.is_reduced) {
        it.size = b.index(1);
    }
    second.loops[part].is_reduced = true;
    second.nodes.insert(0, Node::Load(totals.clone()));
    second.renumber(|node| node + 1);
    second.nodes[id + 1] = Node::Reduction(Reduction {
        combiner: match reduction.combiner {
            Combiner::Subtract => Combiner::Add,
            other => other,
        },
        start: reduction.start + 1,
        factors: vec![0],
        ..*reduction
    });
    first.writes = vec![(totals, id)];
    [first.pruned(), second.pruned()]
}
