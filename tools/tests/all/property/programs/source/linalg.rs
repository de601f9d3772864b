//! Ops on tensors and memrefs.

use super::*;

fn map(reading: Reading) -> String {
    let subscripts = match reading {
        Reading::Same => "i, j",
        Reading::Transposed => "j, i",
        Reading::Row => "0, j",
        Reading::Column => "i, 0",
    };
    format!("affine_map<(i, j) -> ({subscripts})>")
}

impl Printer<'_> {
    /// Prints all but the last op of a statement, and gives that.
    pub(super) fn on_arrays(&mut self, statement: &Statement) -> String {
        let operands = &statement.operands;
        let target = *statement.results.first().or(operands.last()).unwrap();
        let (ty, result) = (self.of(target), self.ty(target));
        let dialect = if ty.kind == Kind::Tensor {
            "tensor"
        } else {
            "memref"
        };
        match &statement.op {
            Op::Constant(elements) => {
                let fixed = self.spell(ty, false);
                let constant = self.value(format!(
                    "arith.constant {} : {fixed}",
                    dense(elements, ty.shape[1])
                ));
                format!("tensor.cast {constant} : {fixed} to {result}")
            }
            Op::Empty => {
                let sizes = if self.program.dynamic {
                    self.sizes(ty.shape)
                } else {
                    String::new()
                };
                let op = if ty.kind == Kind::Tensor {
                    "empty"
                } else {
                    "alloc"
                };
                format!("{dialect}.{op}({sizes}) : {result}")
            }
            Op::Map(function, readings) => self.map(statement, *function, readings),
            Op::Product(product) => self.product(statement, product),
            &Op::Reduce { axis, maximum } => {
                let maps = list([Reading::Same, [Reading::Row, Reading::Column][axis]].map(map));
                let iterators = list(swapped_if(axis == 1, [r#""reduction""#, r#""parallel""#]));
                let op = if maximum { "maxsi" } else { "addi" };
                self.generic(
                    statement,
                    &maps,
                    &format!("iterator_types = [{iterators}]"),
                    |it, x| it.value(format!("arith.{op} {} : i32", list(x))),
                )
            }
            Op::Slice { offsets, steps } => {
                let (offsets, sizes) = (self.indices(offsets), self.sizes(ty.shape));
                let op = if ty.kind == Kind::Tensor {
                    "extract_slice"
                } else {
                    "subview"
                };
                let whole = operands[0];
                format!(
                    "{dialect}.{op} %v{whole}[{offsets}] [{sizes}] [{}] : {} to {result}",
                    list(steps),
                    self.ty(whole)
                )
            }
            Op::Insert { offsets } => {
                let (part, whole) = (operands[0], operands[1]);
                let (offsets, sizes) = (self.indices(offsets), self.sizes(self.of(part).shape));
                format!(
                    "tensor.insert_slice %v{part} into %v{whole}[{offsets}] [{sizes}] [1, 1] : {} into {result}",
                    self.ty(part)
                )
            }
            Op::Reshape => {
                let flat = format!(
                    "{dialect}<{}x{}>",
                    ty.shape[0] * ty.shape[1],
                    element(ty.narrow)
                );
                let source = operands[0];
                let row = self.value(format!(
                    "{dialect}.collapse_shape %v{source} [[0, 1]] : {} into {flat}",
                    self.ty(source)
                ));
                format!(
                    "{dialect}.expand_shape {row} [[0, 1]] output_shape [{}] : {flat} into {result}",
                    list(ty.shape)
                )
            }
            Op::Pad { low, padding } => {
                let (source, element) = (operands[0], element(ty.narrow));
                let high = [0, 1].map(|i| ty.shape[i] - low[i] - self.of(source).shape[i]);
                let padding = self.value(format!("arith.constant {padding} : {element}"));
                format!(
                    "tensor.pad %v{source} low[{}] high[{}] {{\n  ^bb0(%row: index, %column: index):\n    tensor.yield {padding} : {element}\n  }} : {} to {result}",
                    list(low),
                    list(high),
                    self.ty(source)
                )
            }
            Op::CopyByTile => {
                const TILE: &str = "vector<[4]x[4]xi32>";
                let (source, origin) = (operands[0], self.indices(&[Index::Constant(0); 2]));
                let padding = self.value("arith.constant -7 : i32");
                let tile = self.value(format!(
                    "vector.transfer_read %v{source}[{origin}], {padding} : {}, {TILE}",
                    self.ty(source)
                ));
                format!("vector.transfer_write {tile}, %v{target}[{origin}] : {TILE}, {result}")
            }
            other => unreachable!("{other:?} is not on arrays alone"),
        }
    }

    fn ins_and_outs(&self, statement: &Statement) -> String {
        let (inputs, output) = statement.operands.split_at(statement.operands.len() - 1);
        format!(
            "ins({} : {}) outs({} : {})",
            names(inputs),
            self.types(inputs),
            names(output),
            self.types(output)
        )
    }

    fn arrow(&self, statement: &Statement) -> String {
        (statement.results.first()).map_or(String::new(), |&id| format!(" -> {}", self.ty(id)))
    }

    fn generic(
        &mut self,
        statement: &Statement,
        maps: &str,
        iterators: &str,
        body: impl FnOnce(&mut Self, &[String]) -> String,
    ) -> String {
        let elements: Vec<_> = statement
            .operands
            .iter()
            .map(|&id| element(self.of(id).narrow))
            .collect();
        let arguments: Vec<_> = (0..elements.len()).map(|i| format!("%x{i}")).collect();
        let outside = mem::take(&mut self.text);
        let value = body(self, &arguments);
        self.line(format!(
            "linalg.yield {value} : {}",
            elements[elements.len() - 1]
        ));
        let body = mem::replace(&mut self.text, outside);
        let arguments = list(
            arguments
                .iter()
                .zip(elements)
                .map(|(name, ty)| format!("{name}: {ty}")),
        );
        format!(
            "linalg.generic {{indexing_maps = [{maps}], {iterators}}} {} {{\n  ^bb0({arguments}):\n{body}  }}{}",
            self.ins_and_outs(statement),
            self.arrow(statement)
        )
    }

    fn map(&mut self, statement: &Statement, function: Function, readings: &[Reading]) -> String {
        let (operands, arrow) = (&statement.operands, self.arrow(statement));
        let (first, ty) = (operands[0], self.of(operands[0]));
        if operands.len() == readings.len() {
            let types =
                [false, true].map(|narrow| self.spell(Type { narrow, ..ty }, self.program.dynamic));
            let inputs: Vec<_> = operands.iter().map(|&id| names(&[id])).collect();
            return self.arithmetic(function, &inputs, &|narrow| {
                types[usize::from(narrow)].clone()
            });
        }
        match (function, readings) {
            (Function::Fill(value), _) => {
                let value = self.value(format!("arith.constant {value} : i32"));
                format!(
                    "linalg.fill ins({value} : i32) outs(%v{first} : {}){arrow}",
                    self.ty(first)
                )
            }
            (Function::Copy, [Reading::Same]) if ty.kind == Kind::Memref => {
                format!(
                    "memref.copy {} : {} to {}",
                    names(operands),
                    self.ty(first),
                    self.ty(operands[1])
                )
            }
            (Function::Copy, [Reading::Same]) => {
                format!("linalg.copy {}{arrow}", self.ins_and_outs(statement))
            }
            (Function::Copy, _) => format!(
                "linalg.transpose {} permutation = [1, 0]",
                self.ins_and_outs(statement)
            ),
            _ => {
                let maps = list(readings.iter().copied().chain([Reading::Same]).map(map));
                self.generic(
                    statement,
                    &maps,
                    r#"iterator_types = ["parallel", "parallel"]"#,
                    |it, x| {
                        let op = it.arithmetic(function, x, &|narrow| element(narrow).into());
                        it.value(op)
                    },
                )
            }
        }
    }

    fn product(&mut self, statement: &Statement, product: &Product) -> String {
        let (maps, signed) = (product_maps(product), product.signed);
        if product.spelling == Spelling::Named {
            let cast = if signed {
                ""
            } else {
                "{cast = #linalg.type_fn<cast_unsigned>} "
            };
            return format!(
                "linalg.matmul indexing_maps = [{maps}] {cast}{}{}",
                self.ins_and_outs(statement),
                self.arrow(statement)
            );
        }
        let narrow = self.of(statement.operands[0]).narrow;
        self.generic(statement, &maps, PRODUCT_ITERATORS, |it, x| {
            let factors = [0, 1].map(|i| match narrow {
                true => {
                    let op = it.arithmetic(Function::Extend { signed }, &x[i..], &|narrow| {
                        element(narrow).into()
                    });
                    it.value(op)
                }
                false => x[i].clone(),
            });
            let product = it.value(format!("arith.muli {} : i32", list(factors)));
            it.value(format!("arith.addi {}, {product} : i32", x[2]))
        })
    }
}
