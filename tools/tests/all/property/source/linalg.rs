//! The spellings on tensors and memrefs.

use super::*;

impl Source<'_> {
    /// A linalg op. `body` gets a scalar for each operand, and gives the one to yield.
    fn linalg(
        &mut self,
        head: &str,
        inputs: &[&Value],
        output: &Value,
        body: Option<(&[ElementType], &mut Body)>,
    ) -> Value {
        self.values += 1;
        let result = Value {
            name: format!("%v{}", self.values),
            ty: output.ty.clone(),
        };
        let (start, end) = match self.case.tensors {
            true => (format!("{} = ", result.name), format!(" -> {}", result.ty)),
            false => Default::default(),
        };
        let op = format!(
            "{start}linalg.{head} ins({}) outs({})",
            listed(inputs),
            listed(&[output])
        );
        if let Some((elements, body)) = body {
            let scalar = |(i, element): (usize, &ElementType)| Value {
                name: format!("%x{i}"),
                ty: element.to_string(),
            };
            let scalars: Vec<Value> = elements.iter().enumerate().map(scalar).collect();
            self.line(format!(
                "{op} {{\n  ^bb0({}):",
                join(&scalars, Value::typed)
            ));
            let yielded = body(self, scalars);
            self.line(format!("linalg.yield {}\n  }}{end}", listed(&[&yielded])));
        } else {
            self.line(op + &end);
        }
        if self.case.tensors {
            result
        } else {
            output.clone()
        }
    }

    /// The head of a `linalg.generic` over C's shape, whose operands have these ranks.
    fn elementwise(&self, ranks: &[usize]) -> String {
        let rank = self.case.subscripts[2].len();
        let last = |count: usize| join(rank - count..rank, |i| format!("d{i}"));
        let maps = join(ranks, |&count| {
            format!("affine_map<({}) -> ({})>", last(rank), last(count))
        });
        format!(
            "generic {{indexing_maps = [{maps}], iterator_types = [{}]}}",
            join(0..rank, |_| "\"parallel\"".into())
        )
    }

    pub(super) fn on_buffers(&mut self, [a, b, mut c]: [Value; 3]) -> Value {
        let (case, sum, rank) = (self.case, self.sum(), self.case.subscripts[2].len());
        if let Some(start) = case.fill {
            let start = self.constant(&literal(start, sum), sum.name());
            c = self.linalg("fill", &[&start], &c, None);
        }
        c = self.contraction([&a, &b, &c]);
        for &step in &case.epilogue {
            let other = step
                .argument()
                .map(|index| (self.argument(index), case.argument(index).1.len()));
            let inputs: Vec<&Value> = [&c]
                .into_iter()
                .chain(other.as_ref().map(|other| &other.0))
                .collect();
            let ranks: Vec<usize> = [rank]
                .into_iter()
                .chain(other.as_ref().map(|other| other.1))
                .chain([rank])
                .collect();
            let body = &mut |source: &mut Source, x: Vec<Value>| {
                source.step(step, &x[0], (x.len() == 3).then(|| x[1].clone()))
            };
            c = self.linalg(
                &self.elementwise(&ranks),
                &inputs,
                &c,
                Some((&vec![sum; ranks.len()], body)),
            );
        }
        c
    }

    fn contraction(&mut self, [a, b, c]: [&Value; 3]) -> Value {
        let (case, sum) = (self.case, self.sum());
        let cast = if case.types.signed[0] {
            ""
        } else {
            " {cast = #linalg.type_fn<cast_unsigned>}"
        };
        let head = match case.spelling {
            Spelling::Generic { commuted } => {
                let body = &mut |source: &mut Source, x: Vec<Value>| {
                    let mut factors =
                        [0, 1].map(|i| source.widen(i, x[i].clone(), sum.to_string()));
                    factors.rotate_left(commuted.into());
                    let mut terms = [
                        x[2].clone(),
                        source.binary(["mulf", "muli"], &factors[0], &factors[1]),
                    ];
                    terms.rotate_left(commuted.into());
                    source.binary(
                        if case.maximum {
                            ["maxnumf", "maxsi"]
                        } else {
                            ["addf", "addi"]
                        },
                        &terms[0],
                        &terms[1],
                    )
                };
                return self.linalg(
                    &format!("generic {{{}}}", self.traits()),
                    &[a, b],
                    c,
                    Some((&case.types.elements, body)),
                );
            }
            Spelling::QuantizedMatmul => {
                let [a_zero, b_zero] =
                    ZERO_POINTS.map(|zero| self.constant(&zero.to_string(), "i32"));
                return self.linalg("quantized_matmul", &[a, b, &a_zero, &b_zero], c, None);
            }
            Spelling::Contract => format!("contract {}{cast}", self.maps()),
            Spelling::Matmul => format!("matmul {}{cast}", self.maps()),
            Spelling::BatchMatmul => format!("batch_matmul{cast}"),
            Spelling::BatchReduceMatmul => format!("batch_reduce_matmul{cast}"),
            other => format!("{other:?}").to_lowercase(),
        };
        self.linalg(&head, &[a, b], c, None)
    }

    pub(super) fn narrowed(&mut self, sums: &Value) -> Value {
        let (output, sum, narrow) = (self.argument(5), self.sum(), self.case.narrow());
        if !self.case.requantises {
            return output;
        }
        let body = &mut |source: &mut Source, x: Vec<Value>| {
            let mut value = x[0].clone();
            for (op, operand) in [("shrsi", SHIFT), ("maxsi", -128), ("minsi", 127)]
                .into_iter()
                .filter(|_| !sum.is_float())
            {
                let operand = source.constant(&operand.to_string(), sum.name());
                value = source.binary([op; 2], &value, &operand);
            }
            let op = if sum.is_float() { "truncf" } else { "trunci" };
            source.define(format!("arith.{op} {} : {sum} to", value.name), narrow)
        };
        let head = self.elementwise(&[self.case.subscripts[2].len(); 2]);
        self.linalg(&head, &[sums], &output, Some((&[sum, narrow], body)))
    }
}

type Body<'a> = dyn FnMut(&mut Source, Vec<Value>) -> Value + 'a;
