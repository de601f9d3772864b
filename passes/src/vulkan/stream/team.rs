//! Combines values among the members of a team.
//!
//! Nothing here relies on the size of a subgroup. A kernel asks at run time whether subgroups are
//! full and as wide as its plan expects, and otherwise passes values through workgroup memory.

use super::plan::Plan;
use crate::vulkan::kernel::{Kernel, from_words, to_words};
use matrix_dialects::{Condition, Index, Value, arith};

pub struct Team<'a, 'c> {
    k: Kernel<'c>,
    plan: &'a Plan,
    can_shuffle: Condition<'c>,
    /// The invocation's number in its workgroup, with its lane in the low bits if it can shuffle.
    invocation: Index<'c>,
    /// The team's number in its workgroup, and the invocation's number in the team.
    pub number: Index<'c>,
    pub member: Index<'c>,
}

type Combine<'a, 'c> = &'a dyn Fn(Value<'c>, Value<'c>) -> Value<'c>;

impl<'a, 'c> Team<'a, 'c> {
    pub fn new(k: Kernel<'c>, plan: &'a Plan, has_shuffles: bool) -> Self {
        let (mut can_shuffle, mut invocation) = (k.b.known_condition(false), k.invocation());
        if has_shuffles && plan.members_in_subgroup() > 1 {
            let size = k.subgroup_size();
            let are_full = (k.subgroup_count() * size).equals(plan.workgroup);
            can_shuffle = are_full & size.at_least(plan.subgroup);
            invocation = can_shuffle.select(k.subgroup() * size + k.lane(), invocation);
        }
        let (number, member) = match (plan.team, plan.spacing) {
            (1, _) => (invocation, k.b.index(0)),
            (team, _) if team == plan.workgroup => (k.b.index(0), invocation),
            (team, 1) => (invocation / team, invocation % team),
            (_, spacing) => (invocation % spacing, invocation / spacing),
        };
        Self {
            k,
            plan,
            can_shuffle,
            invocation,
            number,
            member,
        }
    }

    /// Gives every member the combination of all members' values. The whole workgroup must get
    /// here together. `name` is for the workgroup memory that this use needs.
    pub fn reduce(
        &self,
        name: &str,
        own: &[Value<'c>],
        combine: Combine<'_, 'c>,
    ) -> Vec<Value<'c>> {
        let (k, b, plan) = (self.k, self.k.b, self.plan);
        let near = plan.members_in_subgroup();
        let values = match near {
            1 => own.to_vec(),
            _ => self.reduce_in_subgroup(own, combine),
        };
        let (parts, teams) = (plan.team / near, plan.workgroup / plan.team);
        if parts == 1 {
            return values;
        }
        let words: Vec<_> = values.iter().map(|&it| to_words(b, it)).collect();
        let count = words[0].len() as i64;
        let all = values.len() as i64 * count * parts * teams;
        let shares = k.workgroup_array(name, b.int_type(32), all);
        let slot = |word: i64, part: Index<'c>| (part + word * parts) * teams + self.number;
        b.when((self.member % near).equals(0), || {
            for (i, &word) in (0..).zip(words.iter().flatten()) {
                shares.store(slot(i, self.member / near), word);
            }
        });
        b.workgroup_barrier();
        let total = |(i, value): (i64, &Value<'c>)| {
            let share = |part| {
                let words =
                    (0..count).map(|word| shares.load(slot(i * count + word, b.index(part))));
                from_words(b, &words.collect::<Vec<_>>(), value.ty())
            };
            (1..parts).map(share).fold(share(0), combine)
        };
        (0..).zip(&values).map(total).collect()
    }

    /// A butterfly: in each step, a member meets the one whose number differs in one bit.
    fn reduce_in_subgroup(&self, own: &[Value<'c>], combine: Combine<'_, 'c>) -> Vec<Value<'c>> {
        let (k, b, plan) = (self.k, self.k.b, self.plan);
        let steps = i64::from(plan.members_in_subgroup().ilog2());
        let states: Vec<Vec<_>> = (own.iter())
            .map(|&it| {
                to_words(b, it)
                    .into_iter()
                    .map(|it| k.variable_of(it))
                    .collect()
            })
            .collect();
        let value = |i: usize| {
            let words: Vec<_> = states[i].iter().map(|it| it.get()).collect();
            from_words(b, &words, own[i].ty())
        };
        let meet = |exchange: &dyn Fn(Value<'c>) -> Value<'c>| {
            for (i, state) in states.iter().enumerate() {
                let other: Vec<_> = state.iter().map(|it| exchange(it.get())).collect();
                let both = combine(value(i), from_words(b, &other, own[i].ty()));
                (state.iter().zip(to_words(b, both))).for_each(|(it, word)| it.set(word));
            }
        };
        let by_shuffles = || {
            for step in 0..steps {
                meet(&|word| k.shuffle_xor(word, plan.spacing << step));
            }
        };
        let through_memory = || {
            let lanes = k.workgroup_array("lanes", b.int_type(32), plan.workgroup);
            b.for_each(0, steps, 1, |step| {
                let bit = b.binary(arith::SHLI, b.index(plan.spacing).value(), step.value());
                let other = b.binary(arith::XORI, self.invocation.value(), bit);
                meet(&|word| {
                    lanes.store(self.invocation, word);
                    b.workgroup_barrier();
                    let theirs = lanes.load(other);
                    b.workgroup_barrier();
                    theirs
                });
            });
        };
        b.if_else(self.can_shuffle, by_shuffles, through_memory);
        (0..own.len()).map(value).collect()
    }
}
