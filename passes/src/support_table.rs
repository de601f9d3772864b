//! Generates docs/support.md's tables by lowering a contraction for each of their cells.

use crate::{
    contraction::{Number, take_outcomes},
    cpu, register_passes,
};
use matrix_dialects::{Op, collect_diagnostics, new_context, parse_module, run_pipeline};
use matrix_runtime::ElementType::{self, *};
use std::{env, fs, path::Path};

const COLUMNS: &[(&str, &str)] = &[
    ("arm-sme", "target=arm-sme"),
    ("arm-sme2", "target=arm-sme2"),
    ("ppc-mma", "target=ppc-mma"),
    ("arm-sme2 --cpu c1-ultra", "target=arm-sme2 cpu=c1-ultra"),
    ("arm-neon", "target=arm-neon"),
    ("--cpu neoverse-n1", "target=arm-neon cpu=neoverse-n1"),
    ("--cpu neoverse-v1", "target=arm-neon cpu=neoverse-v1"),
    ("--cpu apple-m2", "target=arm-neon cpu=apple-m2"),
    ("x86", "target=x86"),
    ("--cpu alderlake", "target=x86 cpu=alderlake"),
    ("--cpu znver4", "target=x86 cpu=znver4"),
    ("--cpu sapphirerapids", "target=x86 cpu=sapphirerapids"),
    ("nvidia", "target=vulkan device=nvidia"),
    ("amd", "target=vulkan device=amd"),
    ("intel", "target=vulkan device=intel"),
    ("lavapipe", "target=vulkan device=lavapipe"),
];

const MATMUL: &str = r#"indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]"#;

/// A row's name, and a function with one contraction.
type Row = (String, String);

fn of_types((lhs, rhs, sum): (Number, Number, ElementType)) -> Row {
    let kind = if sum.is_float() { 'f' } else { 'i' };
    let widened = |name: &str, number: Number| match number.element {
        same if same == sum => format!("arith.bitcast {name} : {sum} to {sum}"),
        narrow if sum.is_float() => format!("arith.extf {name} : {narrow} to {sum}"),
        narrow if number.signed => format!("arith.extsi {name} : {narrow} to {sum}"),
        narrow => format!("arith.extui {name} : {narrow} to {sum}"),
    };
    let (x, y, a, b) = (
        widened("%a", lhs),
        widened("%b", rhs),
        lhs.element,
        rhs.element,
    );
    let function = format!(
        "(%A: memref<4x1x{a}>, %B: memref<1x4x{b}>, %C: memref<4x4x{sum}>) {{
          linalg.generic {{{MATMUL}}} ins(%A, %B : memref<4x1x{a}>, memref<1x4x{b}>) outs(%C : memref<4x4x{sum}>) {{
          ^bb0(%a: {a}, %b: {b}, %c: {sum}):
            %x = {x}
            %y = {y}
            %p = arith.mul{kind} %x, %y : {sum}
            %s = arith.add{kind} %c, %p : {sum}
            linalg.yield %s : {sum}
          }}
          return
        }}"
    );
    (format!("{lhs} × {rhs} → {sum}"), function)
}

/// The types of every CPU instruction, and some that have to be widened or narrowed.
fn type_rows() -> Vec<Row> {
    let (s, u) = (Number::signed, Number::unsigned);
    let mut types = cpu::instruction_types();
    types.extend([
        (s(F16), s(F16), F16),
        (s(BF16), s(BF16), BF16),
        (s(F16), s(F32), F32),
        (s(F32), s(F32), F64),
        (u(I4), u(I4), I32),
        (s(I8), s(I8), I16),
        (s(I8), s(I16), I32),
    ]);
    let bits = |(lhs, rhs, sum): &(Number, Number, ElementType)| {
        [lhs.element, rhs.element, *sum].map(ElementType::bits)
    };
    types.sort_by_key(|it| (!it.2.is_float(), bits(it), format!("{it:?}")));
    types.dedup();
    types.into_iter().map(of_types).collect()
}

fn named(op: &str, [a, b, c]: [&str; 3], maps: &str) -> Row {
    let (a, b, c) = (
        format!("memref<{a}i8>"),
        format!("memref<{b}i8>"),
        format!("memref<{c}i32>"),
    );
    let (values, types) = match op {
        "quantized_matmul" => (", %zero, %zero", ", i32, i32"),
        _ => ("", ""),
    };
    let function = format!(
        "(%A: {a}, %B: {b}, %C: {c}) {{
          %zero = arith.constant 3 : i32
          linalg.{op} {maps} ins(%A, %B{values} : {a}, {b}{types}) outs(%C : {c})
          return
        }}"
    );
    (format!("`linalg.{op}`"), function)
}

fn on_vectors(name: &str, op: &str) -> Row {
    let function = format!(
        "(%A: memref<4x4xi8>, %C: memref<4x4xi32>) {{
          %i = arith.constant 0 : index
          %pad = arith.constant 0 : i8
          %c = arith.constant dense<0> : vector<4x4xi32>
          %mask = vector.constant_mask [3, 3, 2] : vector<4x4x4xi1>
          %a = vector.transfer_read %A[%i, %i], %pad : memref<4x4xi8>, vector<4x4xi8>
          %wide = arith.extsi %a : vector<4x4xi8> to vector<4x4xi32>
          %x = vector.extract %wide[0] : vector<4xi32> from vector<4x4xi32>
          %y = vector.extract %wide[1] : vector<4xi32> from vector<4x4xi32>
          %r = {op}
          vector.transfer_write %r, %C[%i, %i] : vector<4x4xi32>, memref<4x4xi32>
          return
        }}"
    );
    (name.to_owned(), function)
}

fn spelling_rows() -> Vec<Row> {
    let contract = |kind| {
        format!(
            "vector.contract {{{MATMUL}, kind = #vector.kind<{kind}>}} %a, %a, %c : vector<4x4xi8>, vector<4x4xi8> into vector<4x4xi32>"
        )
    };
    let masked = format!(
        "vector.mask %mask {{ {} }} : vector<4x4x4xi1> -> vector<4x4xi32>",
        contract("add")
    );
    let (maps, _) = MATMUL.split_once(", iterator_types").unwrap();
    let s8 = Number::signed(I8);
    vec![
        on_vectors("`vector.contract`", &contract("add")),
        on_vectors("`vector.contract` under `vector.mask`", &masked),
        on_vectors(
            "`vector.outerproduct`",
            "vector.outerproduct %x, %y, %c : vector<4xi32>, vector<4xi32>",
        ),
        named("matmul", ["4x4x"; 3], ""),
        named("contract", ["4x4x"; 3], maps),
        named("batch_matmul", ["2x4x4x"; 3], ""),
        named("batch_reduce_matmul", ["2x4x4x", "2x4x4x", "4x4x"], ""),
        named("mmt4d", ["2x2x4x4x"; 3], ""),
        named("quantized_matmul", ["4x4x"; 3], ""),
        named("conv_1d_nwc_wcf", ["1x5x4x", "2x4x4x", "1x4x4x"], ""),
        ("`linalg.generic`".to_owned(), of_types((s8, s8, I32)).1),
        named("matvec", ["4x4x", "4x", "4x"], ""),
        named("vecmat", ["4x", "4x4x", "4x"], ""),
        named("dot", ["4x", "4x", ""], ""),
        on_vectors(
            "`vector.contract` of another kind than `add`",
            &contract("maxsi"),
        ),
    ]
}

/// Some rows of `x` times 128 rows of 64 constant weights. `decode` gives `%weight` from `%b` and `%scale`.
fn encoded(name: &str, rows: usize, stored: &str, decode: &str, x: &str) -> Row {
    let bytes = if stored == "f16" { 2 } else { 1 };
    let data = String::from_iter((0..128 * 64 * bytes).map(|i| {
        format!(
            "{:02X}",
            (i * 37 % 251) & if stored == "i4" { 15 } else { 255 }
        )
    }));
    let (sum, kind, zero) = if x == "i8" {
        ("i32", 'i', "0")
    } else {
        ("f32", 'f', "0.0")
    };
    let extend = if x == "i8" {
        "arith.extsi %a : i8 to i32"
    } else {
        "arith.bitcast %a : f32 to f32"
    };
    let function = format!(
        "(%x: tensor<{rows}x2x32x{x}>) -> tensor<{rows}x128x{sum}> {{
          %w = arith.constant dense<\"0x{data}\"> : tensor<128x2x32x{stored}>
          %scales = arith.constant dense<0.5> : tensor<128x2xf32>
          %start = arith.constant dense<{zero}> : tensor<{rows}x128x{sum}>
          %y = linalg.generic {{iterator_types = [\"parallel\", \"parallel\", \"reduction\", \"reduction\"], indexing_maps = [
              affine_map<(m, n, g, k) -> (m, g, k)>, affine_map<(m, n, g, k) -> (n, g, k)>,
              affine_map<(m, n, g, k) -> (n, g)>, affine_map<(m, n, g, k) -> (m, n)>]}}
            ins(%x, %w, %scales : tensor<{rows}x2x32x{x}>, tensor<128x2x32x{stored}>, tensor<128x2xf32>)
            outs(%start : tensor<{rows}x128x{sum}>) {{
          ^bb0(%a: {x}, %b: {stored}, %scale: f32, %c: {sum}):
            %wide = {extend}
            {decode}
            %p = arith.mul{kind} %wide, %weight : {sum}
            %s = arith.add{kind} %c, %p : {sum}
            linalg.yield %s : {sum}
          }} -> tensor<{rows}x128x{sum}>
          return %y : tensor<{rows}x128x{sum}>
        }}"
    );
    let rows = if rows == 1 { "one row" } else { "many rows" };
    (format!("{name}, {rows} of {x}"), function)
}

fn encoding_rows() -> Vec<Row> {
    let extended = |ty| format!("%weight = arith.extsi %b : {ty} to i32");
    let scaled =
        |ty| format!("%q = arith.sitofp %b : {ty} to f32\n%weight = arith.mulf %q, %scale : f32");
    let encodings = [
        ("i4", "i4", extended("i4"), "i8"),
        ("i8", "i8", extended("i8"), "i8"),
        ("i4 and scales", "i4", scaled("i4"), "f32"),
        ("i8 and scales", "i8", scaled("i8"), "f32"),
        (
            "f16",
            "f16",
            "%weight = arith.extf %b : f16 to f32".into(),
            "f32",
        ),
    ];
    let both = |(name, stored, decode, x): &(&str, &str, String, &str)| {
        [16, 1].map(|rows| encoded(name, rows, stored, decode, x))
    };
    encodings.iter().flat_map(both).collect()
}

/// For each row, the instruction or the reason.
fn column(rows: &[Row], options: &str) -> Vec<String> {
    let functions = rows
        .iter()
        .enumerate()
        .map(|(i, row)| format!("func.func @row{i}{}\n", row.1));
    let context = new_context();
    let (outcomes, diagnostics) = collect_diagnostics(&context, || {
        let mut module =
            parse_module(&context, functions.collect::<String>().as_bytes(), "rows").ok()?;
        run_pipeline(
            &mut module,
            &*format!("matrix-lower-contractions{{{options} report}}"),
        )
        .ok()?;
        Some(take_outcomes(Op::of_module(&module)))
    });
    let outcomes = outcomes.unwrap_or_else(|| panic!("{options}: {diagnostics:#?}"));
    assert_eq!(
        outcomes.len(),
        rows.len(),
        "{options}: a contraction went unreported"
    );
    let cell = |instruction: Result<String, String>| match instruction {
        Ok(name) => name
            .replace("OpCooperativeMatrixMulAddKHR ", "")
            .replace(" x ", "×")
            .replace(" -> ", "→"),
        Err(reason) => shortened(reason).to_owned(),
    };
    outcomes
        .into_iter()
        .map(|it| cell(it.instruction))
        .collect()
}

fn shortened(reason: String) -> &'static str {
    let words = [
        ("no instruction takes", "*types*"),
        ("statically 1", "*thin*"),
        ("combined by", "*kind*"),
    ];
    let found = words.into_iter().find(|(part, _)| reason.contains(part));
    found
        .unwrap_or_else(|| panic!("the page has no word for: {reason}"))
        .1
}

fn tables(title: &str, rows: &[Row], columns: &[(&str, &str)]) -> String {
    let table = |columns: &[(&str, &str)]| {
        let cells: Vec<_> = columns.iter().map(|it| column(rows, it.1)).collect();
        let names: String = columns.iter().map(|it| format!(" `{}` |", it.0)).collect();
        let mut text = format!(
            "\n| {title} |{names}\n|---|{}\n",
            "---|".repeat(columns.len())
        );
        for (i, (name, _)) in rows.iter().enumerate() {
            let cells: String = cells.iter().map(|it| format!(" {} |", it[i])).collect();
            text += &format!("| {name} |{cells}\n");
        }
        text
    };
    columns.chunks(4).map(table).collect()
}

#[test]
fn the_support_page_says_what_the_targets_do() {
    const START: &str = "<!-- Generated from here on: MATRIX_BLESS=1 cargo test support -->\n";
    register_passes();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/support.md");
    let page = fs::read_to_string(&path).unwrap();
    let cpus = Vec::from_iter(
        COLUMNS
            .iter()
            .copied()
            .filter(|it| !it.1.contains("vulkan")),
    );
    let wanted = format!(
        "{}{START}\n## By type\n{}\n## By spelling, for s8 × s8 → i32\n{}\n## By encoding, on a CPU\n{}",
        page.split(START).next().unwrap(),
        tables("Types", &type_rows(), COLUMNS),
        tables("Spelling", &spelling_rows(), COLUMNS),
        tables("Constant weights", &encoding_rows(), &cpus),
    );
    if env::var_os("MATRIX_BLESS").is_some() {
        return fs::write(path, wanted).unwrap();
    }
    pretty_assertions::assert_eq!(page, wanted);
}
