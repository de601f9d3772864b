//! A CPU target with its triple, its CPU and its features settled.

use super::{CPUS, Cpu};
use crate::cpu::plan::instruction::Instruction;
use crate::option;
use matrix_dialects::{
    Options,
    subtarget::{self, Features},
};
use matrix_runtime::machine::{Architecture, Requirements, Variant, is_darwin};
use std::sync::LazyLock;

/// The name of the best target for this machine.
pub const NATIVE: &str = "native";

/// What the user has said of a CPU target. Each is as LLVM spells it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    pub triple: Option<String>,
    pub cpu: Option<String>,
    pub features: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Subtarget {
    pub(crate) description: &'static Cpu,
    variant: &'static Variant,
    is_native: bool,
    choices: Choices,
    triple: String,
    cpu: String,
    /// The changes to the CPU's own features.
    changes: String,
    features: Features,
}

static HOST: LazyLock<([String; 2], Features)> = LazyLock::new(subtarget::host);

impl Subtarget {
    pub fn new(target: &str, choices: Choices) -> Result<Self, String> {
        let ([host_triple, host_cpu], host_features) = &*HOST;
        let is_native = target == NATIVE;
        let named = CPUS.iter().copied().find(|it| it.name == target);
        let (architecture, variant) = match named {
            Some(it) => (it.architecture, &it.architecture.variants[0]),
            None if is_native => Architecture::of_triple(host_triple)
                .ok_or_else(|| format!("no target is for this machine, {host_triple}"))?,
            None => {
                let names = Vec::from_iter(CPUS.iter().map(|it| it.name)).join(", ");
                return Err(format!(
                    "unknown CPU target '{target}'; they are: {names}, {NATIVE}"
                ));
            }
        };
        let (triple, variant) = match &choices.triple {
            Some(given) => checked_triple(given, target, architecture)?,
            None if is_native => (host_triple.clone(), variant),
            None => (variant.default_triple(), variant),
        };
        let (cpu, mut changes) = match (&choices.cpu, named) {
            (Some(cpu), _) => (cpu.clone(), Vec::new()),
            (None, Some(it)) => (
                it.baseline.0.into(),
                it.baseline.1.iter().map(|it| format!("+{it}")).collect(),
            ),
            (None, None) => (host_cpu.clone(), detected(host_features)),
        };
        let (cpus, known) = subtarget::look_up(&triple, "", "");
        if choices.cpu.is_some() {
            check_name("CPU", &cpu, architecture, &cpus)?;
        }
        for change in choices
            .features
            .iter()
            .flat_map(|it| it.split(','))
            .map(str::trim)
        {
            let name = change.strip_prefix(['+', '-']).unwrap_or(change);
            if !change.is_empty() {
                check_name(
                    "feature",
                    name,
                    architecture,
                    &Vec::from_iter(known.keys().cloned()),
                )?;
                changes.push(format!(
                    "{}{name}",
                    if change.starts_with('-') { '-' } else { '+' }
                ));
            }
        }
        let changes = changes.join(",");
        let features = subtarget::look_up(&triple, &cpu, &changes).1;
        let lacking = |it: &Cpu| {
            it.required
                .iter()
                .copied()
                .find(|&it| features.get(it) != Some(&true))
        };
        let suited = CPUS
            .iter()
            .copied()
            .filter(|it| it.architecture.name == architecture.name);
        let best = suited.clone().find(|it| lacking(it).is_none());
        let description = named
            .or(best)
            .or(suited.clone().next_back())
            .expect("each architecture has a target");
        if let Some(feature) = lacking(description) {
            let advice = best.map(|it| format!("; it can take the target {}", it.name));
            return Err(format!(
                "the target {} needs the feature {feature}, which the CPU {cpu} lacks{}",
                description.name,
                advice.unwrap_or_default()
            ));
        }
        Ok(Self {
            description,
            variant,
            is_native,
            choices,
            triple,
            cpu,
            changes,
            features,
        })
    }

    /// From the pass options `target`, `triple`, `cpu` and `features`.
    pub(crate) fn from_options(options: &Options) -> Result<Self, String> {
        let [triple, cpu, features] =
            [option::TRIPLE, option::CPU, option::FEATURES].map(|it| options.get(it));
        let target = options.get(option::TARGET);
        Self::new(
            target.as_deref().unwrap_or(NATIVE),
            Choices {
                triple,
                cpu,
                features,
            },
        )
    }

    /// The pass options that give it.
    pub fn options(&self) -> Options {
        let Choices {
            triple,
            cpu,
            features,
        } = self.choices.clone();
        Options::default()
            .with(option::TARGET, self.name().to_owned())
            .with(option::BIG_ENDIAN, self.is_big_endian())
            .with(option::TRIPLE, triple)
            .with(option::CPU, cpu)
            .with(option::FEATURES, features)
    }

    pub fn with_triple(&self, triple: &str) -> Result<Self, String> {
        let triple = Some(triple.to_owned());
        Self::new(
            self.name(),
            Choices {
                triple,
                ..self.choices.clone()
            },
        )
    }

    /// Without the features that a loader could not check for.
    pub fn detectable(&self) -> Self {
        let mut this = self.clone();
        let architecture = self.architecture();
        for (feature, _) in architecture.features {
            if self.has(feature) && !architecture.can_detect(feature) {
                this.changes += &format!(
                    "{}-{feature}",
                    if this.changes.is_empty() { "" } else { "," }
                );
                this.features.insert((*feature).into(), false);
            }
        }
        this
    }

    /// What `--target` calls it.
    pub fn name(&self) -> &'static str {
        if self.is_native {
            NATIVE
        } else {
            self.description.name
        }
    }

    /// Whether it is this very machine.
    pub fn is_host(&self) -> bool {
        self.is_native
            && self.choices.cpu.is_none()
            && self.choices.features.is_none()
            && !self.is_darwin()
    }

    pub fn architecture(&self) -> &'static Architecture {
        self.description.architecture
    }

    pub fn is_for(&self, architecture: &Architecture) -> bool {
        self.architecture().name == architecture.name
    }

    pub fn is_big_endian(&self) -> bool {
        self.variant.is_big_endian
    }

    pub fn is_darwin(&self) -> bool {
        is_darwin(&self.triple)
    }

    pub fn triple(&self) -> &str {
        &self.triple
    }

    pub fn cpu(&self) -> &str {
        &self.cpu
    }

    /// What LLVM is told beside the CPU: `+neon,+sme`.
    pub fn feature_changes(&self) -> &str {
        &self.changes
    }

    pub fn has(&self, feature: &str) -> bool {
        self.features.get(feature) == Some(&true)
    }

    pub(crate) fn can_run(&self, instruction: &Instruction) -> bool {
        let allows = |feature| (self.description.system_allows)(&self.triple, feature);
        instruction
            .features
            .iter()
            .all(|it| self.has(it) && allows(it))
    }

    /// Whether its code may be in streaming mode, and own ZA.
    pub fn streams(&self) -> bool {
        self.description.required.contains(&"sme")
    }

    pub fn requirements(&self) -> Requirements {
        let names = self.architecture().features.iter().map(|(name, _)| *name);
        Requirements {
            triple: self.triple.clone(),
            features: names.filter(|it| self.has(it)).map(String::from).collect(),
        }
    }
}

/// A feature switches on those that it implies, which is wrong for one: a Linux
/// guest on Apple's M4 lists `sve2` and has no SVE.
fn detected(features: &Features) -> Vec<String> {
    let listed = |wanted: bool, sign| {
        let names = features
            .iter()
            .filter(move |(_, is_there)| **is_there == wanted);
        names.map(move |(name, _)| format!("{sign}{name}"))
    };
    let lacks_sve = features.get("sve2") == Some(&true) && features.get("sve") != Some(&true);
    (listed(false, '-').chain(listed(true, '+')))
        .chain(lacks_sve.then(|| "-sve".to_owned()))
        .collect()
}

/// Objects have 64-bit pointers, and are ELF or Mach-O.
fn checked_triple(
    given: &str,
    target: &str,
    wanted: &Architecture,
) -> Result<(String, &'static Variant), String> {
    let found = Architecture::of_triple(given).filter(|(it, _)| it.name == wanted.name);
    let own = wanted.variants[0].spellings[0];
    let (_, variant) = found
        .ok_or_else(|| format!("the triple '{given}' doesn't suit {target}, which is for {own}"))?;
    let triple = subtarget::normalized(given);
    let parts = Vec::from_iter(triple.split('-'));
    let is_elf = parts.get(2).is_none_or(|system| {
        ["linux", "freebsd", "none", "unknown"]
            .iter()
            .any(|it| system.starts_with(it))
    });
    let is_lp64 = |part: &&str| {
        !part.ends_with("32") && !["coff", "goff", "macho", "wasm", "xcoff"].contains(part)
    };
    let is_mach_o = is_darwin(&triple) && wanted.variants.len() == 1;
    match (is_elf || is_mach_o) && parts.iter().all(is_lp64) {
        true => Ok((triple, variant)),
        false => Err(format!(
            "the triple '{given}' is not supported: code is generated for 64-bit ELF systems, macOS and iOS"
        )),
    }
}

fn check_name(
    kind: &str,
    name: &str,
    architecture: &Architecture,
    known: &[String],
) -> Result<(), String> {
    if known.iter().any(|it| it == name) {
        return Ok(());
    }
    let likeness = |it: &String| strsim::normalized_damerau_levenshtein(it, &name.to_lowercase());
    let mut near = known.to_vec();
    near.sort_by(|x, y| likeness(y).total_cmp(&likeness(x)));
    near.truncate(4);
    Err(format!(
        "{} has no {kind} '{name}'; the nearest are: {}",
        architecture.name,
        near.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sve_is_not_inferred_from_sve2() {
        let has_sve = |listed: &[&str]| {
            let changes = detected(&listed.iter().map(|&it| (it.into(), true)).collect()).join(",");
            let features = subtarget::look_up("aarch64-linux-gnu", "generic", &changes).1;
            ["sve", "sve2", "sme2"].map(|it| features[it])
        };
        assert_eq!(
            has_sve(&["neon", "sme", "sme2", "sve2"]),
            [false, false, true]
        );
        assert_eq!(has_sve(&["neon", "sve", "sve2"]), [true, true, false]);
    }
}
