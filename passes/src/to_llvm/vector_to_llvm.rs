//! Upstream's `convert-vector-to-llvm`, with an option for each CPU engine.

use super::{Steps, allocas::HOIST_ALLOCAS};
use crate::{LOWER_CONTRACTIONS, sme};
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
    let mut upstream = upstream_options(options);
    let Some(engine) = engine else {
        return Ok(format!("{UPSTREAM_VECTOR_TO_LLVM}{{{upstream}}}"));
    };

    let ops = root.walk();
    let mut steps = Steps::new(&ops);
    let has_contractions = ops.iter().any(|&op| may_be_contraction(op));
    let has_tiles = engine == "arm-sme" && ops.iter().any(|&op| sme::handles_tiles(op));
    if has_contractions {
        let required = flag("require-engine")?;
        steps.add(format!(
            "{}{{target={engine} require-engine={required}}}",
            LOWER_CONTRACTIONS.name
        ));
    }
    if has_contractions || has_tiles {
        steps.add_lowering_to_loops();
    }
    if engine == "arm-sme" {
        steps.add(
            [
                sme::INSERT_ZA.name,
                sme::ASSIGN_STATE.name,
                sme::LOWER_TILES.name,
            ]
            .join(","),
        );
        upstream += " enable-arm-sve";
    }
    if has_contractions || has_tiles {
        steps.add("convert-vector-to-scf{lower-scalable},expand-strided-metadata,lower-affine");
        steps.add(HOIST_ALLOCAS.name);
    }
    steps.add(format!("{UPSTREAM_VECTOR_TO_LLVM}{{{upstream}}}"));
    Ok(steps.finish())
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
        "arith.mulf" | "arith.muli" => op
            .parent()
            .is_some_and(|parent| parent.dialect() == "linalg"),
        _ => false,
    }
}
