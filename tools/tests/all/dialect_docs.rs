//! The tables of the dialect references follow the ODS files. `MATRIX_BLESS=1` rewrites them.

use matrix_dialects::{
    arm_za,
    ppc_mma::{self, OpInfo, Slot},
};
use std::{env, fs, path::Path};

/// A generated table is the last thing on its page.
fn assert_page_ends_with(page: &str, columns: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../docs")
        .join(page);
    let text = fs::read_to_string(&path).unwrap();
    let heading = format!(
        "| {} |\n|{}\n",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
    let rows: String = rows
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect();
    let wanted = format!("{}{heading}{rows}", text.split(&heading).next().unwrap());
    if env::var_os("MATRIX_BLESS").is_some() {
        return fs::write(path, wanted).unwrap();
    }
    pretty_assertions::assert_eq!(text, wanted);
}

fn code(name: &str, prefix: &str) -> String {
    format!("`{}`", name.trim_start_matches(prefix))
}

fn list(slots: &[Slot]) -> String {
    let spelled = |slot: &Slot| {
        let name = format!("{slot:?}").to_lowercase();
        name.split_once('x')
            .map_or(name.clone(), |(element, lanes)| {
                format!("{lanes}x{element}")
            })
    };
    slots.iter().map(spelled).collect::<Vec<_>>().join(", ")
}

#[test]
fn ppc_mma_reference_lists_every_op() {
    let mut ops: Vec<_> = ppc_mma::OPS.iter().collect();
    ops.sort_by_key(|op| {
        (
            op.name.as_str().contains("ger"),
            op.name.as_str().replace(".pm", "."),
            op.masks.len(),
        )
    });
    let row = |op: &OpInfo| {
        let masks: Vec<_> = op.masks.iter().map(|mask| mask.width.to_string()).collect();
        let (name, intrinsic) = (
            code(op.name.as_str(), "ppc_mma."),
            code(op.intrinsic, "llvm.ppc."),
        );
        vec![
            name,
            list(op.operands),
            masks.join(", "),
            list(op.results),
            op.summary.into(),
            intrinsic,
        ]
    };
    let columns = [
        "Op",
        "Operands",
        "Mask widths",
        "Results",
        "Gives",
        "`llvm.ppc.…`",
    ];
    assert_page_ends_with("ppc-mma-dialect.md", &columns, ops.into_iter().map(row));
}

#[test]
fn arm_sme_reference_lists_every_added_op() {
    let row = |op: &arm_za::OpInfo| {
        vec![
            code(op.name.as_str(), ""),
            op.summary.into(),
            code(op.intrinsic, ""),
        ]
    };
    assert_page_ends_with(
        "arm-sme-dialect.md",
        &["Op", "What it does", "Intrinsic"],
        arm_za::OPS.iter().map(row),
    );
}
