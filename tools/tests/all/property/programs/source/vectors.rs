//! Ops on vectors.

use super::*;

fn vector(shape: &[usize], element: &str) -> String {
    let sizes: String = shape.iter().map(|size| format!("{size}x")).collect();
    format!("vector<{sizes}{element}>")
}

/// An op that changes nothing, to give a value another name.
fn renamed(value: &str, ty: &str) -> String {
    format!("vector.shape_cast {value} : {ty} to {ty}")
}

impl Printer<'_> {
    /// Prints all but the last op of a statement, and gives that.
    pub(super) fn on_vectors(&mut self, statement: &Statement) -> String {
        let operands = &statement.operands;
        let target = *statement.results.first().or(operands.last()).unwrap();
        let (ty, result) = (self.of(target), self.ty(target));
        let constants = |offsets: &[Index; 2]| {
            list(offsets.map(|offset| match offset {
                Index::Constant(number) => number,
                _ => unreachable!("a vector is sliced at constants"),
            }))
        };
        match &statement.op {
            Op::Constant(elements) => {
                format!("arith.constant {} : {result}", dense(elements, ty.shape[1]))
            }
            Op::Map(Function::Fill(value), _) => {
                format!("arith.constant dense<{value}> : {result}")
            }
            Op::Map(function, readings) => {
                let inputs: Vec<_> = operands
                    .iter()
                    .zip(readings)
                    .map(|(&id, &reading)| self.reading(id, reading, ty.shape))
                    .collect();
                match function {
                    Function::Copy => renamed(&inputs[0], &result),
                    _ => self.arithmetic(*function, &inputs, &|narrow| {
                        vector(&ty.shape, element(narrow))
                    }),
                }
            }
            Op::Product(product) => self.vector_product(operands, product),
            &Op::Reduce { axis, maximum } => {
                let (input, flat) = (operands[0], vector(&[ty.shape[1 - axis]], "i32"));
                let start = self.value(format!(
                    "vector.shape_cast %v{} : {result} to {flat}",
                    operands[1]
                ));
                let kind = if maximum { "maxsi" } else { "add" };
                let all = self.value(format!(
                    "vector.multi_reduction <{kind}>, %v{input}, {start} [{axis}] : {} to {flat}",
                    self.ty(input)
                ));
                format!("vector.shape_cast {all} : {flat} to {result}")
            }
            Op::Slice { offsets, .. } => format!(
                "vector.extract_strided_slice %v{} {{offsets = [{}], sizes = [{}], strides = [1, 1]}} : {} to {result}",
                operands[0],
                constants(offsets),
                list(ty.shape),
                self.ty(operands[0])
            ),
            Op::Insert { offsets } => format!(
                "vector.insert_strided_slice {} {{offsets = [{}], strides = [1, 1]}} : {} into {result}",
                names(operands),
                constants(offsets),
                self.ty(operands[0])
            ),
            Op::Reshape => format!(
                "vector.shape_cast %v{} : {} to {result}",
                operands[0],
                self.ty(operands[0])
            ),
            Op::Read { transfer, padding } => {
                let (memory, lanes) = (operands[0], transferred(transfer, ty));
                let padding =
                    self.value(format!("arith.constant {padding} : {}", element(ty.narrow)));
                let start = format!(
                    "vector.transfer_read %v{memory}[{}], {padding}",
                    self.indices(&transfer.offsets)
                );
                let read = self.transfer(
                    transfer,
                    ty.shape,
                    start,
                    list([&self.ty(memory), &lanes]),
                    &lanes,
                );
                let read = self.value(read);
                format!("vector.shape_cast {read} : {lanes} to {result}")
            }
            Op::Write(transfer) => {
                let (source, memory) = (operands[0], operands[1]);
                let lanes = transferred(transfer, self.of(source));
                let value = self.value(format!(
                    "vector.shape_cast %v{source} : {} to {lanes}",
                    self.ty(source)
                ));
                let start = format!(
                    "vector.transfer_write {value}, %v{memory}[{}]",
                    self.indices(&transfer.offsets)
                );
                let results = self.types(&statement.results);
                self.transfer(
                    transfer,
                    self.of(source).shape,
                    start,
                    list([lanes, result]),
                    &results,
                )
            }
            other => unreachable!("{other:?} is not on vectors"),
        }
    }

    fn reading(&mut self, id: Id, reading: Reading, shape: Shape) -> String {
        let types = format!(
            "{} to {}",
            self.ty(id),
            vector(&shape, element(self.of(id).narrow))
        );
        match reading {
            Reading::Same => names(&[id]),
            Reading::Transposed => self.value(format!("vector.transpose %v{id}, [1, 0] : {types}")),
            Reading::Row | Reading::Column => {
                self.value(format!("vector.broadcast %v{id} : {types}"))
            }
        }
    }

    fn transfer(
        &mut self,
        transfer: &Transfer,
        shape: Shape,
        start: String,
        types: String,
        results: &str,
    ) -> String {
        let (shape, first) = (
            swapped_if(transfer.transposed, shape),
            usize::from(transfer.flat),
        );
        let in_bounds = list(&swapped_if(transfer.transposed, transfer.in_bounds)[first..]);
        let map = list(&swapped_if(transfer.transposed, ["i", "j"])[first..]);
        let end = format!(
            "{{in_bounds = [{in_bounds}], permutation_map = affine_map<(i, j) -> ({map})>}} : {types}"
        );
        let ty = vector(&shape[first..], "i1");
        let mask = match &transfer.mask {
            None => return format!("{start} {end}"),
            Some(Mask::Below(bounds)) => format!(
                "vector.create_mask {} : {ty}",
                self.indices(&bounds[first..])
            ),
            Some(Mask::Lanes(lanes)) if transfer.flat => {
                format!("arith.constant dense<[{}]> : {ty}", list(lanes))
            }
            Some(Mask::Lanes(lanes)) => format!("arith.constant {} : {ty}", dense(lanes, shape[1])),
        };
        let mask = self.value(mask);
        match (transfer.wrapped, results) {
            (false, _) => format!("{start}, {mask} {end}"),
            (true, "") => format!("vector.mask {mask} {{ {start} {end} }} : {ty}"),
            (true, _) => format!("vector.mask {mask} {{ {start} {end} }} : {ty} -> {results}"),
        }
    }

    fn vector_product(&mut self, operands: &[Id], product: &Product) -> String {
        let ([m, n], result) = (self.of(operands[2]).shape, self.ty(operands[2]));
        let k = swapped_if(product.transposed[0], self.of(operands[0]).shape)[1];
        let (mut sum, signed) = (names(&operands[2..]), product.signed);
        let factors = [0, 1].map(|i| {
            let (ty, mut factor) = (self.of(operands[i]), names(&operands[i..=i]));
            if ty.narrow {
                let op = self.arithmetic(Function::Extend { signed }, &[factor], &|narrow| {
                    vector(&ty.shape, element(narrow))
                });
                factor = self.value(op);
            }
            (factor, vector(&ty.shape, "i32"))
        });
        // A factor with K as its first dimension.
        let by_depth = |it: &mut Self, i: usize| {
            let ((factor, from), to) = (&factors[i], vector(&[k, [m, n][i]], "i32"));
            let order = list(swapped_if(product.transposed[i] == (i == 1), [0, 1]));
            (
                it.value(format!(
                    "vector.transpose {factor}, [{order}] : {from} to {to}"
                )),
                to,
            )
        };
        let op = match product.spelling {
            Spelling::Named => format!(
                "vector.contract {{indexing_maps = [{}], {PRODUCT_ITERATORS}}} {}, {}, {sum} : {}, {} into {result}",
                product_maps(product),
                factors[0].0,
                factors[1].0,
                factors[0].1,
                factors[1].1
            ),
            Spelling::Generic => {
                let cube = vector(&[m, n, k], "i32");
                let spread = [(0, [n, k, m], "2, 0, 1"), (1, [m, k, n], "0, 2, 1")].map(
                    |(i, shape, order)| {
                        let ((factor, from), to) = (by_depth(self, i), vector(&shape, "i32"));
                        let repeated =
                            self.value(format!("vector.broadcast {factor} : {from} to {to}"));
                        self.value(format!(
                            "vector.transpose {repeated}, [{order}] : {to} to {cube}"
                        ))
                    },
                );
                let products = self.value(format!("arith.muli {} : {cube}", list(spread)));
                format!("vector.multi_reduction <add>, {products}, {sum} [2] : {cube} to {result}")
            }
            Spelling::OuterProducts => {
                let (factors, rows) = (
                    [0, 1].map(|i| by_depth(self, i)),
                    [m, n].map(|size| vector(&[size], "i32")),
                );
                for step in 0..k {
                    let pair = [0, 1].map(|i| {
                        self.value(format!(
                            "vector.extract {}[{step}] : {} from {}",
                            factors[i].0, rows[i], factors[i].1
                        ))
                    });
                    sum = self.value(format!(
                        "vector.outerproduct {}, {sum} : {}",
                        list(pair),
                        list(&rows)
                    ));
                }
                renamed(&sum, &result)
            }
        };
        let Some(bounds) = product.mask else {
            return op;
        };
        let (bounds, ty) = (self.indices(&bounds), vector(&[m, n, k], "i1"));
        let mask = self.value(format!("vector.create_mask {bounds} : {ty}"));
        format!("vector.mask {mask} {{ {op} }} : {ty} -> {result}")
    }
}

fn transferred(transfer: &Transfer, ty: Type) -> String {
    vector(&ty.shape[usize::from(transfer.flat)..], element(ty.narrow))
}
