//! One program that runs every op, with the numbers that it should write.

use super::model::{FAMILIES, Family, Masks};

pub struct Program {
    pub source: String,
    /// Each number of the output, and the case that it belongs to.
    pub expected: Vec<(f64, String)>,
}

impl Program {
    pub fn of_every_op() -> Self {
        let mut program = Self {
            source: include_str!("moves.mlir").into(),
            expected: Vec::new(),
        };
        program.expect_moves();
        let mut calls = String::from("  call @moves(%out) : (memref<?xf64>) -> ()\n");
        for family in FAMILIES {
            program.add_family(family);
            calls += &format!("  call @{}(%out) : (memref<?xf64>) -> ()\n", family.stem);
        }
        program.source +=
            &format!("func.func @main(%out: memref<?xf64>) {{\n{calls}  return\n}}\n");
        program
    }

    fn expect(&mut self, case: &str, numbers: impl IntoIterator<Item = f64>) {
        self.expected
            .extend(numbers.into_iter().map(|number| (number, case.to_owned())));
    }

    fn expect_moves(&mut self) {
        let counting = |first: u8, last: u8| (first..=last).map(f64::from);
        self.expect(
            "assemble_acc, xxmfacc, xxmtacc and disassemble_acc",
            counting(1, 16),
        );
        self.expect("xxsetaccz", [0.0; 4]);
        self.expect("lxvp and disassemble_pair", counting(2, 9));
        self.expect(
            "assemble_pair and stxvp",
            counting(13, 16).chain(counting(1, 4)),
        );
        self.expect("xvcvspbf16", [1.0, 1.015625, -3.0, 256.0]);
        self.expect("xvcvbf16sp", [0.5, -1.5, 3.0, 65536.0]);
        self.expect(
            "lxvp as the rows of a product",
            [1.0, 10.0, 2.0, 20.0, 3.0, 30.0, 4.0, 40.0],
        );
    }

    fn add_family(&mut self, family: &Family) {
        let Family {
            stem,
            element,
            sum,
            columns,
            rank,
            ..
        } = *family;
        let sets = family.operands();
        let (a_lanes, b_lanes, count) = (4 * rank, columns * rank, sets.len());
        let mut body = String::new();
        for (name, ty, lanes, rows) in [
            (
                "a",
                element,
                a_lanes,
                sets.iter().map(|set| &set.a).collect::<Vec<_>>(),
            ),
            (
                "b",
                element,
                b_lanes,
                sets.iter().map(|set| &set.b).collect(),
            ),
            (
                "c",
                sum,
                4 * columns,
                sets.iter().map(|set| &set.acc).collect(),
            ),
        ] {
            let row = |row: &&Vec<f64>| {
                format!(
                    "[{}]",
                    row.iter()
                        .map(|&x| literal(x, ty))
                        .collect::<Vec<_>>()
                        .join(", ")
                )
            };
            let (rows, memref) = (
                rows.iter().map(row).collect::<Vec<_>>().join(", "),
                format!("memref<{count}x{lanes}x{ty}>"),
            );
            self.source += &format!("memref.global @{stem}_{name} : {memref} = dense<[{rows}]>\n");
            body += &format!(
                "    %{name}s = memref.get_global @{stem}_{name} : {memref}\n    \
                 %{name} = vector.load %{name}s[%set, %c0] : {memref}, vector<{lanes}x{ty}>\n"
            );
        }
        let row = format!("vector<{columns}x{sum}>");
        body += &split_into("%acc", "acc", "%c", 4, columns, sum);
        let left = if element == "f64" { "%pair" } else { "%a" };
        if element == "f64" {
            body += &split_into("%pair", "pair", "%a", 2, 2, "f64");
        }

        let masks = || {
            [None]
                .into_iter()
                .chain(family.masks().into_iter().map(Some))
        };
        let cases: Vec<_> = family
            .forms
            .iter()
            .flat_map(|&form| masks().map(move |masks| (form, masks)))
            .collect();
        for (i, &(form, masks)) in cases.iter().enumerate() {
            let acc = if form.ends_with(['p', 'n']) {
                "%acc, "
            } else {
                ""
            };
            let (prefix, masks) =
                masks.map_or(("", String::new()), |masks| ("pm", spelled(masks, rank)));
            body += &format!(
                "    %sum{i} = ppc_mma.{prefix}{stem}{form} {acc}{left}, %b{masks}\n    \
                 %r{i}:4 = ppc_mma.disassemble_acc %sum{i} : {row}\n    \
                 func.call @emit_{sum}(%out, %r{i}#0, %r{i}#1, %r{i}#2, %r{i}#3) : (memref<?xf64>, {row}, {row}, {row}, {row}) -> ()\n"
            );
        }
        for (number, set) in sets.iter().enumerate() {
            for &(form, masks) in &cases {
                self.expect(
                    &format!("{stem}{form} with {masks:?} on set {number}"),
                    family.compute(form, masks, set),
                );
            }
        }
        self.source += &format!(
            "func.func private @{stem}(%out: memref<?xf64>) {{\n  %c0 = arith.constant 0 : index\n  %c1 = arith.constant 1 : index\n  \
             %count = arith.constant {count} : index\n  scf.for %set = %c0 to %count step %c1 {{\n{body}  }}\n  return\n}}\n"
        );
    }
}

fn split_into(
    result: &str,
    kind: &str,
    source: &str,
    parts: usize,
    lanes: usize,
    ty: &str,
) -> String {
    let names: Vec<_> = (0..parts).map(|part| format!("{result}{part}")).collect();
    let (whole, row) = (
        format!("vector<{}x{ty}>", parts * lanes),
        format!("vector<{lanes}x{ty}>"),
    );
    let slice = |(part, name): (usize, &String)| {
        let place = format!(
            "offsets = [{}], sizes = [{lanes}], strides = [1]",
            part * lanes
        );
        format!(
            "    {name} = vector.extract_strided_slice {source} {{{place}}} : {whole} to {row}\n"
        )
    };
    let slices: String = names.iter().enumerate().map(slice).collect();
    format!(
        "{slices}    {result} = ppc_mma.assemble_{kind} {} : {row}\n",
        names.join(", ")
    )
}

fn spelled(
    Masks {
        rows,
        columns,
        products,
    }: Masks,
    rank: usize,
) -> String {
    let products = if rank > 1 {
        format!(" products({products})")
    } else {
        String::new()
    };
    format!(" rows({rows}) columns({columns}){products}")
}

fn literal(number: f64, ty: &str) -> String {
    match ty {
        "f16" | "bf16" if number.is_nan() => "0x7FFF".into(),
        "f32" if number.is_nan() => "0x7FC00000".into(),
        "f64" if number.is_nan() => "0x7FF8000000000000".into(),
        _ if ty.starts_with('i') => format!("{number}"),
        _ => format!("{number:?}"),
    }
}
