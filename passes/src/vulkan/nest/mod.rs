//! A plain dispatch for the linalg ops that the streaming kernel can't take: an invocation for each
//! element of the result, which runs through the other loops in order.

mod loops;

use super::kernel::{Kernel, Launcher, Variable, digits, from_stored, product, to_stored};
use crate::option;
use loops::{Array, Loops};
use matrix_dialects::{Builder, Failed, Index, Op, Options, Pass, PassBody, Value, attr, linalg};
use std::collections::HashMap;

pub static DISPATCH_NESTS: Pass = Pass {
    name: "matrix-vulkan-dispatch",
    summary: "Replace each linalg op on buffers with the launch of a plain kernel",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(dispatch_all),
};

fn dispatch_all<'c>(b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
    let device = super::device(module, options)?;
    let launcher = Launcher::new(&device, options);
    super::stream::dispatch_all(b, module, &launcher)?;
    for op in module.walk() {
        if op.dialect() == "linalg" && module.contains(op) {
            b.move_before(op);
            launcher
                .printer
                .print(b, &"plain loops: an invocation for each result");
            Nest::of(b, op)?.dispatch(&launcher)?;
            b.erase(op);
        }
    }
    Ok(())
}

struct Nest<'c> {
    b: Builder<'c>,
    loops: Loops<'c>,
    /// The loops that invocations share out, and those that they run through in order.
    parallel: Vec<usize>,
    serial: Vec<usize>,
}

impl<'c> Nest<'c> {
    fn of(b: Builder<'c>, op: Op<'c>) -> Result<Self, Failed> {
        let loops = Loops::of(b, op)?;
        let iterators = op
            .attribute(attr::ITERATOR_TYPES)
            .and_then(|it| it.elements());
        let reduction = b.dialect_attr("#linalg.iterator_type<reduction>");
        let (mut parallel, serial): (Vec<_>, _) = (0..loops.sizes.len()).partition(|&i| {
            iterators.as_ref().is_none_or(|kinds| kinds[i] != reduction)
                && loops.outputs.iter().all(|it| it.dimension_of(i).is_some())
        });
        // Neighbouring invocations should write neighbouring elements.
        parallel.sort_by_key(|&i| loops.outputs.first().map(|it| it.dimension_of(i)));
        Ok(Self {
            b,
            loops,
            parallel,
            serial,
        })
    }

    fn sizes_of(&self, loops: &[usize]) -> Vec<Index<'c>> {
        loops.iter().map(|&i| self.loops.sizes[i]).collect()
    }

    fn outputs(&self) -> impl Iterator<Item = &Array<'c>> {
        self.loops.outputs.iter()
    }

    /// The point that is this far along the parallel loops, and this far along the serial ones.
    fn point(&self, place: Index<'c>, step: Index<'c>) -> Vec<Index<'c>> {
        let mut point = self.loops.sizes.clone();
        for (loops, number) in [(&self.parallel, place), (&self.serial, step)] {
            for (&i, digit) in loops.iter().zip(digits(number, &self.sizes_of(loops))) {
                point[i] = digit;
            }
        }
        point
    }

    fn dispatch(&self, launcher: &Launcher) -> Result<(), Failed> {
        let b = self.b;
        let [places, steps] =
            [&self.parallel, &self.serial].map(|it| product(b, &self.sizes_of(it)));
        let stays = |array: &Array| !self.serial.iter().any(|&i| array.may_vary_with(i));
        let keeps_outputs = !steps.is(1) && self.outputs().all(stays);
        if steps.is(0) {
            return Ok(());
        }
        launcher.invocations("nest", places, |k, place| {
            let mut outcome = Ok(());
            if keeps_outputs {
                let first = self.point(place, b.index(0));
                let state = self.variables(k, self.read_outputs(k, &first));
                b.for_each(0, steps, 1, |step| {
                    let new = self.evaluate(k, &self.point(place, step), &self.values(&state));
                    outcome = new.map(|new| {
                        (state.iter().zip(new)).for_each(|(it, new)| it.set(to_stored(b, new)));
                    });
                });
                self.write_outputs(k, &first, &self.values(&state));
                return outcome;
            }
            b.for_each(0, steps, 1, |step| {
                let point = self.point(place, step);
                let new = self.evaluate(k, &point, &self.read_outputs(k, &point));
                outcome = new.map(|new| self.write_outputs(k, &point, &new));
            });
            outcome
        })
    }

    fn variables(&self, k: Kernel<'c>, outputs: Vec<Value<'c>>) -> Vec<Variable<'c>> {
        let stored = outputs.into_iter().map(|value| to_stored(self.b, value));
        stored.map(|value| k.variable_of(value)).collect()
    }

    fn values(&self, state: &[Variable<'c>]) -> Vec<Value<'c>> {
        let value = |(it, array): (&Variable<'c>, &Array<'c>)| {
            from_stored(self.b, it.get(), array.view.element())
        };
        state.iter().zip(self.outputs()).map(value).collect()
    }

    /// An output that the body ignores isn't read, unless no step might write it.
    fn read_outputs(&self, k: Kernel<'c>, point: &[Index<'c>]) -> Vec<Value<'c>> {
        let old = self
            .loops
            .body
            .arguments()
            .split_off(self.loops.inputs.len());
        let read = |(array, old): (&Array<'c>, Value<'c>)| match old.is_used()
            || !self.serial.is_empty()
        {
            true => k.read(array.view.buffer, array.position(point)),
            false => self.b.zero(old.ty()),
        };
        self.outputs().zip(old).map(read).collect()
    }

    fn write_outputs(&self, k: Kernel<'c>, point: &[Index<'c>], values: &[Value<'c>]) {
        for (array, &value) in self.outputs().zip(values) {
            k.write(array.view.buffer, array.position(point), value);
        }
    }

    /// The body's results at a point, given the outputs' values so far.
    fn evaluate(
        &self,
        k: Kernel<'c>,
        point: &[Index<'c>],
        old: &[Value<'c>],
    ) -> Result<Vec<Value<'c>>, Failed> {
        let (b, nest) = (self.b, &self.loops);
        let mut inputs = nest.body.arguments();
        let outputs = inputs.split_off(nest.inputs.len());
        let mut renames: HashMap<_, _> = outputs.into_iter().zip(old.iter().copied()).collect();
        for input in inputs.into_iter().filter(|input| input.is_used()) {
            let element = match &nest.inputs[input.position()] {
                Some(array) => k.read(array.view.buffer, array.position(point)),
                None => nest.op.operand(input.position()),
            };
            renames.insert(input, element);
        }
        k.inline_source_ops(|| {
            b.clone_body(
                nest.body
                    .ops()
                    .into_iter()
                    .filter(|op| !op.is(linalg::YIELD)),
                &mut renames,
                |i| point[i].to_int(64),
            );
            let renamed = |value| *renames.get(&value).unwrap_or(&value);
            nest.body.yielded().into_iter().map(renamed).collect()
        })
    }
}
