//! Upstream's `convert-vector-to-llvm`, with an option for each CPU engine.

use super::LOWER_CONTRACTIONS;
use crate::{
    exports::FINISH_WRAPPERS,
    option,
    ppc_mma::CARRY_IN_VECTORS,
    prepare::{MASK_TRANSFERS, is_contraction},
    sme,
    to_llvm::{chooses_row_at_run_time, to_loops, to_single_rows},
};
use matrix_dialects::{
    Failed, Key, Op, Options, Pass, PassBody, Pipeline, arith, builtin, pipeline,
    upstream_vector_to_llvm, vector,
};

pub static VECTOR_TO_LLVM: Pass = Pass {
    name: "convert-vector-to-llvm",
    summary: "Lower the vector dialect to LLVM, and contractions to the engine that an option names",
    options: &[
        &Key::<bool>::new("arm-sme"),
        &Key::<bool>::new("enable-arm-sme"),
        &Key::<bool>::new("ppc-mma"),
        &Key::<bool>::new("enable-ppc-mma"),
        &option::REQUIRE_ENGINE,
        &Key::<bool>::new("amx"),
        &Key::<bool>::new("enable-amx"),
        &Key::<bool>::new("arm-neon"),
        &Key::<bool>::new("enable-arm-neon"),
        &Key::<bool>::new("arm-sve"),
        &Key::<bool>::new("enable-arm-sve"),
        &Key::<bool>::new("x86vector"),
        &Key::<bool>::new("enable-x86vector"),
        &Key::<bool>::new("enable-arm-bf16"),
        &Key::<bool>::new("enable-arm-i8mm"),
        &Key::<bool>::new("force-32bit-vector-indices"),
        &Key::<bool>::new("reassociate-fp-reductions"),
        &Key::<bool>::new("use-vector-alignment"),
        &Key::<String>::new("vector-contract-lowering"),
        &Key::<String>::new("vector-transpose-lowering"),
    ],
    body: PassBody::Pipeline(pipeline),
};

/// Each engine's target, which is also an option, and the longer name of that option.
const ENGINES: [[&str; 2]; 2] = [["arm-sme", "enable-arm-sme"], ["ppc-mma", "enable-ppc-mma"]];

/// Upstream spells these only with `enable-`.
const SHORT_FORMS: [&str; 4] = ["amx", "arm-neon", "arm-sve", "x86vector"];

fn pipeline(root: Op, options: &Options) -> Result<Pipeline, Failed> {
    let mut engine = None;
    for names in ENGINES {
        if names.iter().any(|it| options.flag(Key::new(it))) && engine.replace(names[0]).is_some() {
            return Err(root.error("arm-sme and ppc-mma are different machines; choose one"));
        }
    }
    let (ops, mut upstream) = (root.walk(), upstream_options(options));
    let is_sme = engine == Some("arm-sme");
    let has_contractions = engine.is_some() && ops.iter().any(|&op| may_be_contraction(op));
    let lowers_everything =
        has_contractions || (is_sme && ops.iter().any(|&op| sme::has_scalable_rows(op)));
    let crashes_upstream = |op: &&Op| op.is(vector::INSERT) && chooses_row_at_run_time(**op);
    if let Some(insert) = ops
        .iter()
        .find(crashes_upstream)
        .filter(|_| !lowers_everything)
    {
        return Err(insert.error("this row is chosen at run time; run --matrix-legalize-vectors and --convert-vector-to-scf first"));
    }

    if lowers_everything && !root.is(builtin::MODULE) {
        return Err(root.error(
            "contractions and tiles are lowered on a module; don't nest this pass in a function",
        ));
    }

    if is_sme {
        upstream += " enable-arm-sve";
    }
    let lower_contractions = |engine: &str| {
        (LOWER_CONTRACTIONS.with(option::TARGET, engine.to_owned()))
            .with(option::REQUIRE_ENGINE, options.flag(option::REQUIRE_ENGINE))
    };
    Ok(pipeline![
        lowers_everything.then_some(&MASK_TRANSFERS),
        engine.filter(|_| has_contractions).map(lower_contractions),
        lowers_everything.then(to_loops),
        is_sme.then(|| pipeline![
            &FINISH_WRAPPERS,
            &sme::INSERT_ZA,
            &sme::ASSIGN_STATE,
            &sme::LOWER_TILES
        ]),
        lowers_everything.then(to_single_rows),
        upstream_vector_to_llvm(&upstream),
        (engine == Some("ppc-mma")).then_some(&CARRY_IN_VECTORS)
    ])
}

fn upstream_options(options: &Options) -> String {
    let is_ours = |name: &str| name == "require-engine" || ENGINES.as_flattened().contains(&name);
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
        vector::CONTRACT | vector::OUTERPRODUCT => !sme::is_scalable(op),
        vector::MULTI_REDUCTION => is_contraction(op),
        arith::MULF | arith::MULI => op
            .parent()
            .is_some_and(|parent| parent.dialect() == "linalg"),
        _ => false,
    }
}
