//! Divides a group's ops among the loops that run within a row.

use super::{group::Group, member::Member};
use std::{collections::BTreeSet, ops::Range};

/// ```text
/// for each point of `parallel`:
///     for each point of `reduced`:
///         the members of `inside`, of which the last reduces
///     the members of `after`
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sweep {
    pub parallel: Vec<usize>,
    pub reduced: Vec<usize>,
    pub inside: Range<usize>,
    pub after: Range<usize>,
}

impl Sweep {
    pub fn members(&self) -> Range<usize> {
        self.inside.start..self.after.end
    }
}

/// The axes that number the rows, and the sweeps through each row.
pub fn plan(group: &Group) -> (Vec<usize>, Vec<Sweep>) {
    let whole = sweeps(group, &[]);
    if whole.len() == 1 {
        return (Vec::new(), whole);
    }
    let mut rows = group.shared.clone();
    let has_more = |it: &&Member| it.axes.iter().flatten().count() > group.shared.len();
    let contiguous = Vec::from_iter(
        group
            .members
            .iter()
            .filter(has_more)
            .filter_map(Member::innermost_axis),
    );
    rows.retain(|axis| !contiguous.contains(axis));
    let sweeps = sweeps(group, &rows);
    (rows, sweeps)
}

fn sweeps(group: &Group, rows: &[usize]) -> Vec<Sweep> {
    let set = |lists: &[&[usize]]| BTreeSet::from_iter(lists.concat());
    let mut sweeps: Vec<Sweep> = Vec::new();
    for (i, member) in group.members.iter().enumerate() {
        let (mut parallel, reduced) = (member.parallel_axes(), member.reduced_axes());
        parallel.retain(|axis| !rows.contains(axis));
        let can_join = |last: &Sweep| {
            let earlier = group.members[last.members()]
                .iter()
                .flat_map(|it| &it.touches);
            let mut pairs =
                earlier.flat_map(|old| member.touches.iter().map(move |new| (old, new)));
            pairs.all(|(old, new)| !new.depends_on(old) || new.is_same_element(old))
                && set(&[&last.parallel]) == set(&[&parallel, &reduced])
                && (reduced.is_empty() || last.reduced.is_empty())
        };
        let first = sweeps.pop_if(|last| can_join(last));
        sweeps.push(match (first, reduced.is_empty()) {
            (Some(last), true) => Sweep {
                after: last.after.start..i + 1,
                ..last
            },
            (None, true) => Sweep {
                parallel,
                reduced,
                inside: i..i,
                after: i..i + 1,
            },
            (last, false) => {
                let inside = last.map_or(i, |it| it.after.start)..i + 1;
                Sweep {
                    parallel,
                    reduced,
                    inside,
                    after: i + 1..i + 1,
                }
            }
        });
    }
    sweeps
}
