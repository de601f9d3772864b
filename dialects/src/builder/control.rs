//! Loops and branches. Those whose outcome is known while compiling leave only their body.

use super::index::IntoIndex;
use crate::{Block, Builder, Condition, Index, Point, Type, Value, scf};

impl<'c> Builder<'c> {
    /// `for i in (start..end).step_by(step)`.
    pub fn for_each(
        self,
        start: impl IntoIndex<'c>,
        end: impl IntoIndex<'c>,
        step: impl IntoIndex<'c>,
        body: impl FnOnce(Index<'c>),
    ) {
        self.fold(start, end, step, Vec::new(), |i, nothing| {
            body(i);
            nothing
        });
    }

    /// A loop that carries values from one step to the next, and returns their last state.
    pub fn fold(
        self,
        start: impl IntoIndex<'c>,
        end: impl IntoIndex<'c>,
        step: impl IntoIndex<'c>,
        initial: Vec<Value<'c>>,
        body: impl FnOnce(Index<'c>, Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (start, end, step) = (self.index(start), self.index(end), self.index(step));
        match (start.known(), end.known(), step.known()) {
            _ if start == end => return initial,
            (Some(first), Some(last), _) if first >= last => return initial,
            (Some(first), Some(last), step) if last - first <= step.unwrap_or(1) => {
                return body(start, initial);
            }
            _ => {}
        }
        let types: Vec<Type> = initial.iter().map(|value| value.ty()).collect();
        let bounds = [start.value(), end.value(), step.value()];
        let op = (self.op(scf::FOR).operands(&bounds).operands(&initial))
            .results(&types)
            .regions(1)
            .build();
        let block = op.append_block(0);
        let counter = self.index(block.add_argument(self.index_type()));
        let carried = types.iter().map(|&ty| block.add_argument(ty)).collect();
        self.yielding(block, || body(counter, carried));
        op.results()
    }

    /// Nested loops from 0 to each size, the first outermost.
    pub fn for_each_point(self, sizes: &[Index<'c>], body: impl FnOnce(&[Index<'c>])) {
        let mut body = Some(body);
        self.nest(sizes, Vec::new(), &mut |point| {
            body.take().expect("a body is emitted once")(point);
        });
    }

    fn nest(
        self,
        sizes: &[Index<'c>],
        mut point: Vec<Index<'c>>,
        body: &mut dyn FnMut(&[Index<'c>]),
    ) {
        let Some((&size, inner)) = sizes.split_first() else {
            return body(&point);
        };
        self.for_each(0, size, 1, |i| {
            point.push(i);
            self.nest(inner, point, body);
        });
    }

    pub fn when(self, condition: Condition<'c>, then: impl FnOnce()) {
        self.if_else(condition, then, || ());
    }

    pub fn if_else(self, condition: Condition<'c>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        fn no_values<'c>(branch: impl FnOnce()) -> Vec<Value<'c>> {
            branch();
            Vec::new()
        }
        self.choose(condition, &[], || no_values(then), || no_values(otherwise));
    }

    /// An `if` whose branches give values of these types.
    pub fn choose(
        self,
        condition: Condition<'c>,
        types: &[Type<'c>],
        then: impl FnOnce() -> Vec<Value<'c>>,
        otherwise: impl FnOnce() -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        match condition.known() {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => {
                let op = scf::r#if(self, condition.value());
                let op = op.results(types).regions(2).build();
                self.yielding(op.append_block(0), then);
                self.yielding(op.append_block(1), otherwise);
                op.results()
            }
        }
    }

    fn yielding(self, block: Block<'c>, body: impl FnOnce() -> Vec<Value<'c>>) {
        self.at(Point::EndOf(block), || {
            let values = body();
            scf::r#yield(self, &values).build();
        });
    }
}
