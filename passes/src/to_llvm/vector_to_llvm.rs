//! Upstream's `convert-vector-to-llvm`, with an option for each CPU engine.

use super::{FINISH_WRAPPERS, to_loops, to_single_rows, vectors::chooses_row_at_run_time};
use crate::{
    LOWER_CONTRACTIONS,
    ppc_mma::CARRY_IN_VECTORS,
    prepare::{MASK_TRANSFERS, is_contraction},
    sme,
};
use matrix_dialects::{Failed, Op, Options, Pass, PassBody, UPSTREAM_VECTOR_TO_LLVM};

pub static VECTOR_TO_LLVM: Pass = Pass {
    name: "convert-vector-to-llvm",
    summary: "Lower the vector dialect to LLVM, and contractions to the engine that an option names",
    options: &[
        "arm-sme",
        "enable-arm-sme",
        "ppc-mma",
        "enable-ppc-mma",
        "require-engine",
        "amx",
        "enable-amx",
        "arm-neon",
        "enable-arm-neon",
        "arm-sve",
        "enable-arm-sve",
        "x86vector",
        "enable-x86vector",
        "enable-arm-bf16",
        "enable-arm-i8mm",
        "force-32bit-vector-indices",
        "reassociate-fp-reductions",
        "use-vector-alignment",
        "vector-contract-lowering",
        "vector-transpose-lowering",
    ],
    body: PassBody::Pipeline(pipeline),
};

const ENGINES: [&str; 2] = ["arm-sme", "ppc-mma"];

/// Upstream spells these only with `enable-`.
const SHORT_FORMS: [&str; 4] = ["amx", "arm-neon", "arm-sve", "x86vector"];

fn pipeline(root: Op, options: &Options) -> Result<String, Failed> {
    let flag = |name: &str| options.flag(name).map_err(|error| root.error(error));
    let mut engine = None;
    for name in ENGINES {
        if (flag(name)? | flag(&format!("enable-{name}"))?) && engine.replace(name).is_some() {
            return Err(root.error("arm-sme and ppc-mma are different machines; choose one"));
        }
    }
    let (ops, mut upstream) = (root.walk(), upstream_options(options));
    let is_sme = engine == Some("arm-sme");
    let has_contractions = engine.is_some() && ops.iter().any(|&op| may_be_contraction(op));
    let lowers_everything =
        has_contractions || (is_sme && ops.iter().any(|&op| sme::has_scalable_rows(op)));
    let crashes_upstream = |op: &&Op| op.is("vector.insert") && chooses_row_at_run_time(**op);
    if let Some(insert) = ops
        .iter()
        .find(crashes_upstream)
        .filter(|_| !lowers_everything)
    {
        return Err(insert.error("this row is chosen at run time; run --matrix-legalize-vectors and --convert-vector-to-scf first"));
    }

    if lowers_everything && !root.is("builtin.module") {
        return Err(root.error(
            "contractions and tiles are lowered on a module; don't nest this pass in a function",
        ));
    }

    let mut steps = Vec::from_iter(lowers_everything.then(|| MASK_TRANSFERS.name.to_owned()));
    if let Some(engine) = engine.filter(|_| has_contractions) {
        let (pass, required) = (LOWER_CONTRACTIONS.name, flag("require-engine")?);
        steps.push(format!(
            "{pass}{{target={engine} require-engine={required}}}"
        ));
    }
    steps.extend(lowers_everything.then(to_loops));
    if is_sme {
        steps.extend(
            [
                &FINISH_WRAPPERS,
                &sme::INSERT_ZA,
                &sme::ASSIGN_STATE,
                &sme::LOWER_TILES,
            ]
            .map(|pass| pass.name.to_owned()),
        );
        upstream += " enable-arm-sve";
    }
    steps.extend(lowers_everything.then(to_single_rows));
    steps.push(format!("{UPSTREAM_VECTOR_TO_LLVM}{{{upstream}}}"));
    steps.extend((engine == Some("ppc-mma")).then(|| CARRY_IN_VECTORS.name.to_owned()));
    Ok(steps.join(","))
}

fn upstream_options(options: &Options) -> String {
    let is_ours = |name: &str| {
        name == "require-engine" || ENGINES.contains(&name.trim_start_matches("enable-"))
    };
    let spelled = options
        .iter()
        .filter(|(name, _)| !is_ours(name))
        .map(|(name, value)| {
            let prefix = if SHORT_FORMS.contains(&name) {
                "enable-"
            } else {
                ""
            };
            format!("{prefix}{name}=\"{value}\"")
        });
    spelled.collect::<Vec<_>>().join(" ")
}

fn may_be_contraction(op: Op) -> bool {
    match op.name() {
        "vector.contract" | "vector.outerproduct" => !sme::is_scalable(op),
        "vector.multi_reduction" => is_contraction(op),
        "arith.mulf" | "arith.muli" => op
            .parent()
            .is_some_and(|parent| parent.dialect() == "linalg"),
        _ => false,
    }
}
