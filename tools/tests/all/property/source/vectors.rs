//! The spellings on vector values.

use super::*;

impl Source<'_> {
    pub(super) fn on_vectors(&mut self, [a, b, c]: [Value; 3]) -> Value {
        let case = self.case;
        let ty = self.vector(&case.subscripts[2], self.sum());
        let mut sums = match case.fill {
            Some(start) => self.constant(&literal(start, self.sum()), &ty),
            None => self.read(2, &c),
        };
        sums = match case.stepped_loop() {
            _ if case.spelling == Spelling::OuterProducts => self.outer_products([&a, &b], sums),
            None => self.contract([&a, &b], &sums),
            Some((stepped, step)) => {
                let [start, step, size] =
                    [0, step, case.loops[stepped].size].map(|number| self.index(number));
                let end = if case.loops[stepped].dynamic {
                    self.size(stepped)
                } else {
                    size
                };
                self.line(format!("%sums = scf.for %k = {start} to {end} step {step} iter_args(%partial = {}) -> {ty} {{", sums.name));
                let next = self.contract(
                    [&a, &b],
                    &Value {
                        name: "%partial".into(),
                        ty: ty.clone(),
                    },
                );
                self.line(format!("scf.yield {}\n  }}", listed(&[&next])));
                Value {
                    name: "%sums".into(),
                    ty: ty.clone(),
                }
            }
        };
        for &step in &case.epilogue {
            let other = step.argument().map(|index| {
                let read = self.read(index, &self.argument(index));
                self.define(
                    format!("vector.broadcast {} : {} to", read.name, read.ty),
                    &ty,
                )
            });
            sums = self.step(step, &sums, other);
        }
        let (place, bounds) = self.place(&case.subscripts[2], &c);
        let write = format!(
            "vector.transfer_write {}, {place} {bounds} : {ty},",
            sums.name
        );
        if case.tensors {
            return self.define(write, &c.ty);
        }
        self.line(format!("{write} {}", c.ty));
        c
    }

    fn lanes(&self, index: usize) -> usize {
        let stepped = self
            .case
            .stepped_loop()
            .filter(|(stepped, _)| *stepped == index);
        stepped.map_or(self.case.loops[index].size, |(_, step)| step)
    }

    fn vector(&self, loops: &[usize], element: ElementType) -> String {
        shaped(
            "vector",
            loops.iter().map(|&i| Some(self.lanes(i))),
            element,
            "",
        )
    }

    /// `%buffer[indices]`, and the attribute that says which dimensions cannot overrun.
    fn place(&mut self, loops: &[usize], buffer: &Value) -> (String, String) {
        let (zero, stepped) = (
            self.index(0),
            self.case.stepped_loop().map(|(stepped, _)| stepped),
        );
        let indices = join(loops, |&i| {
            if Some(i) == stepped {
                "%k".into()
            } else {
                zero.clone()
            }
        });
        let inside = join(loops, |&i| {
            self.static_size(i)
                .is_some_and(|size| size % self.lanes(i) == 0)
                .to_string()
        });
        (
            format!("{}[{indices}]", buffer.name),
            format!("{{in_bounds = [{inside}]}}"),
        )
    }

    /// Under a mask the padding is a value that would show.
    fn read(&mut self, argument: usize, buffer: &Value) -> Value {
        let (element, loops, _) = self.case.argument(argument);
        let padding = self.constant(
            &literal(if self.case.is_masked() { 7 } else { 0 }, element),
            element.name(),
        );
        let (place, bounds) = self.place(loops, buffer);
        self.define(
            format!(
                "vector.transfer_read {place}, {} {bounds} : {},",
                padding.name, buffer.ty
            ),
            self.vector(loops, element),
        )
    }

    fn factors(&mut self, buffers: [&Value; 2]) -> [Value; 2] {
        [0, 1].map(|i| match (self.read(i, buffers[i]), self.case.spelling) {
            (
                read,
                Spelling::VectorContract {
                    extends_first: false,
                    ..
                },
            ) => read,
            (read, _) => self.widen(i, read, self.vector(&self.case.subscripts[i], self.sum())),
        })
    }

    fn contract(&mut self, buffers: [&Value; 2], sums: &Value) -> Value {
        let ([a, b], case) = (self.factors(buffers), self.case);
        let kind = match case.maximum {
            false => "add",
            true if self.sum().is_float() => "maxnumf",
            true => "maxsi",
        };
        let operands = format!("{}, {}, {} : {}, {}", a.name, b.name, sums.name, a.ty, b.ty);
        let op = format!(
            "vector.contract {{{}, kind = #vector.kind<{kind}>}} {operands} into",
            self.traits()
        );
        if !case.is_masked() {
            return self.define(op, &sums.ty);
        }
        let (one, all): (_, Vec<usize>) = (self.index(1), (0..case.loops.len()).collect());
        let bounds = join(&all, |&i| match case.loops[i].role {
            Role::K => {
                self.define(format!("arith.subi %size{i}, {one} :"), "index")
                    .name
            }
            _ => format!("%size{i}"),
        });
        let mask = self.define(
            format!("vector.create_mask {bounds} :"),
            self.vector(&all, ElementType::I1),
        );
        self.define(
            format!(
                "vector.mask {} {{ {op} {} }} : {} ->",
                mask.name, sums.ty, mask.ty
            ),
            &sums.ty,
        )
    }

    fn outer_products(&mut self, buffers: [&Value; 2], mut sums: Value) -> Value {
        let factors = self.factors(buffers);
        for k in 0..self.lanes(2) {
            let [a, b] = [0, 1].map(|i| {
                let (row, Value { name, ty }) = (self.vector(&[i], self.sum()), &factors[i]);
                Value {
                    ty: row.clone(),
                    ..self.define(format!("vector.extract {name}[{k}] : {row} from"), ty)
                }
            });
            let op = format!(
                "vector.outerproduct {}, {}, {} : {},",
                a.name, b.name, sums.name, a.ty
            );
            sums.name = self.define(op, b.ty).name;
        }
        sums
    }
}
