//! Upstream's `convert-vector-to-llvm`, with an option for each CPU engine.

use super::LOWER_CONTRACTIONS;
use crate::{
    cpu::{
        CPUS,
        isa::{Cpu, EngineOption},
    },
    option,
    prepare::{MASK_TRANSFERS, is_contraction},
    sme,
    to_llvm::{chooses_row_at_run_time, to_loops, to_single_rows},
};
use matrix_dialects::{
    AnyKey, Failed, Key, Op, OptionValue, Options, Pass, PassBody, Pipeline, arith, builtin,
    pipeline, upstream_vector_to_llvm, vector,
};

pub static VECTOR_TO_LLVM: Pass = Pass {
    name: "convert-vector-to-llvm",
    summary: "Lower the vector dialect to LLVM, and contractions to the engine that an option names",
    options: &[
        &EngineKeys,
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

fn engines() -> impl Iterator<Item = (&'static Cpu, &'static EngineOption)> {
    CPUS.iter()
        .filter_map(|&cpu| Some((cpu, cpu.passes.option.as_ref()?)))
}

#[derive(Debug)]
struct EngineKeys;

impl AnyKey for EngineKeys {
    fn names(&self) -> Vec<&'static str> {
        engines().flat_map(|(_, option)| option.names).collect()
    }

    fn check(&self, value: &str) -> Result<(), &'static str> {
        bool::parse(value).map(drop)
    }
}

/// Upstream spells these only with `enable-`.
const SHORT_FORMS: [&str; 4] = ["amx", "arm-neon", "arm-sve", "x86vector"];

fn pipeline(root: Op, options: &Options) -> Result<Pipeline, Failed> {
    let mut chosen =
        engines().filter(|(_, it)| it.names.iter().any(|it| options.flag(Key::new(it))));
    let (cpu, engine) = chosen.next().unzip();
    if let Some((first, (second, _))) = cpu.zip(chosen.next()) {
        return Err(root.error(format!(
            "{} and {} are different machines; choose one",
            first.name, second.name
        )));
    }
    let ops = root.walk();
    let has_contractions = engine.is_some() && ops.iter().any(|&op| may_be_contraction(op));
    let lowers_everything =
        has_contractions || engine.is_some_and(|it| ops.iter().copied().any(it.needs_lowering));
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

    let own = cpu.map_or("", |it| it.to_llvm.vector_options);
    let lower_contractions = |cpu: &Cpu| {
        (LOWER_CONTRACTIONS.with(option::TARGET, cpu.name.to_owned()))
            .with(option::REQUIRE_ENGINE, options.flag(option::REQUIRE_ENGINE))
    };
    Ok(pipeline![
        lowers_everything.then_some(&MASK_TRANSFERS),
        cpu.filter(|_| has_contractions).map(lower_contractions),
        lowers_everything.then(to_loops),
        engine.map(|it| (it.before)()),
        lowers_everything.then(to_single_rows),
        upstream_vector_to_llvm(&format!("{} {own}", upstream_options(options))),
        engine.map(|it| (it.after)())
    ])
}

fn upstream_options(options: &Options) -> String {
    let is_ours = |name: &str| name == "require-engine" || EngineKeys.names().contains(&name);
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
