//! The function attributes that describe streaming mode and ZA.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, attr};

pub(super) const STREAMING: &str = "arm_streaming";
pub(super) const LOCALLY_STREAMING: &str = "arm_locally_streaming";
pub(super) const STREAMING_COMPATIBLE: &str = "arm_streaming_compatible";
pub(super) const NEW_ZA: &str = "arm_new_za";
pub(super) const IN_ZA: &str = "arm_in_za";
pub(super) const OUT_ZA: &str = "arm_out_za";
pub(super) const INOUT_ZA: &str = "arm_inout_za";
pub(super) const PRESERVES_ZA: &str = "arm_preserves_za";
/// What `arm_new_za` was called until LLVM 17.
pub(super) const OLD_NEW_ZA: &str = "aarch64_pstate_za_new";
/// The function turns ZA on and off with ops of its own.
pub(super) const ARM_ZA: &str = "arm_za";
/// A generated kernel, which only uses ZA as scratch space.
pub(super) const KERNEL: &str = "matrix.kernel";

const FEATURES: &str = "target_features";

/// Each attribute with its name in LLVM IR.
pub static LLVM_NAMES: &[(&str, &str)] = &[
    (STREAMING, "aarch64_pstate_sm_enabled"),
    (LOCALLY_STREAMING, "aarch64_pstate_sm_body"),
    (STREAMING_COMPATIBLE, "aarch64_pstate_sm_compatible"),
    (NEW_ZA, "aarch64_new_za"),
    (IN_ZA, "aarch64_in_za"),
    (OUT_ZA, "aarch64_out_za"),
    (INOUT_ZA, "aarch64_inout_za"),
    (PRESERVES_ZA, "aarch64_preserves_za"),
    (OLD_NEW_ZA, OLD_NEW_ZA),
    (ARM_ZA, ARM_ZA),
];

const OWNING: [&str; 3] = [NEW_ZA, OLD_NEW_ZA, ARM_ZA];
const SHARING: [&str; 4] = [IN_ZA, OUT_ZA, INOUT_ZA, PRESERVES_ZA];

pub static UPGRADE_ATTRIBUTES: Pass = Pass {
    name: "arm-sme-upgrade-attributes",
    summary: "Turn aarch64_pstate_za_new, which LLVM now ignores, into arm_new_za",
    options: &[],
    body: PassBody::Rewrite(upgrade),
};

fn upgrade<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for function in root.functions() {
        take_from_passthrough(b, function);
        check(function)?;
        if function.has_attribute(OLD_NEW_ZA) {
            function.remove_attribute(OLD_NEW_ZA);
            function.set_attribute(NEW_ZA, b.unit_attr());
        }
    }
    Ok(())
}

/// Marks a generated kernel, which runs in streaming mode on its caller's ZA.
pub fn mark_kernel<'c>(b: Builder<'c>, function: Op<'c>) {
    for name in [STREAMING, INOUT_ZA, KERNEL] {
        function.set_attribute(name, b.unit_attr());
    }
}

/// Marks a function that turns on streaming mode and ZA for the kernels that it calls.
pub fn mark_owner<'c>(b: Builder<'c>, function: Op<'c>) {
    for name in [LOCALLY_STREAMING, NEW_ZA] {
        function.set_attribute(name, b.unit_attr());
    }
}

pub(super) fn owns_za(function: Op) -> bool {
    OWNING.iter().any(|name| function.has_attribute(name))
}

pub(crate) fn shares_za(function: Op) -> bool {
    SHARING.iter().any(|name| function.has_attribute(name))
}

pub(super) fn has_za(function: Op) -> bool {
    owns_za(function) || shares_za(function)
}

/// Whether a front end has settled who has ZA, and checked the function against the ACLE's rules.
/// Those allow more than can be checked here, such as saving ZA, using it and restoring it.
pub(super) fn has_settled_za(function: Op) -> bool {
    let passed = function
        .attribute(attr::PASSTHROUGH)
        .and_then(|it| it.elements());
    let mut names = passed.into_iter().flatten().filter_map(|it| it.string());
    states_features(function)
        && (has_za(function)
            || names.any(|name| name.ends_with("_zt0") || name == "aarch64_za_state_agnostic"))
}

/// Whether it says which extensions it is compiled for, as all that comes from clang does.
pub(super) fn states_features(function: Op) -> bool {
    function.has_attribute(FEATURES)
}

/// Whether its own features give it SVE outside streaming mode.
pub(super) fn has_own_sve(function: Op) -> bool {
    let features = function
        .attribute(FEATURES)
        .into_iter()
        .flat_map(|it| it.target_features());
    features.fold(false, |has, feature| {
        feature != "-sve" && (has || feature == "+sve" || feature.starts_with("+sve2"))
    })
}

pub(crate) fn remove_attributes(function: Op) {
    LLVM_NAMES
        .iter()
        .for_each(|(name, _)| function.remove_attribute(name));
}

pub(crate) fn streams_locally(function: Op) -> bool {
    function.has_attribute(LOCALLY_STREAMING)
}

/// Leaves only the attributes that a function's callers see.
pub(crate) fn keep_only_interface(function: Op) {
    for name in OWNING.into_iter().chain([LOCALLY_STREAMING]) {
        function.remove_attribute(name);
    }
}

/// Refuses attributes that contradict each other.
pub(super) fn check(function: Op) -> Result<(), Failed> {
    let present = |name: &&str| function.has_attribute(name);
    let za = OWNING
        .into_iter()
        .find(present)
        .into_iter()
        .chain(SHARING.into_iter().filter(present));
    let exclusive_groups: [Vec<&str>; 2] = [
        za.collect(),
        [STREAMING, STREAMING_COMPATIBLE]
            .into_iter()
            .filter(present)
            .collect(),
    ];
    match exclusive_groups.iter().find(|group| group.len() > 1) {
        Some(group) => Err(function.error(format!(
            "the attributes '{}' and '{}' contradict each other",
            group[0], group[1]
        ))),
        None => Ok(()),
    }
}

/// Turns entries of `passthrough`, under either of their names, into attributes.
pub(crate) fn take_from_passthrough<'c>(b: Builder<'c>, function: Op<'c>) {
    let Some(mut entries) = function
        .attribute(attr::PASSTHROUGH)
        .and_then(|it| it.elements())
    else {
        return;
    };
    entries.retain(|entry| {
        let entry = entry.string().unwrap_or_default();
        let known = LLVM_NAMES
            .iter()
            .find(|&&(name, llvm_name)| entry == name || entry == llvm_name);
        known
            .inspect(|(name, _)| function.set_attribute(name, b.unit_attr()))
            .is_none()
    });
    match entries[..] {
        [] => function.remove_attribute(attr::PASSTHROUGH),
        _ => function.set_attribute(attr::PASSTHROUGH, b.array_attr(&entries)),
    }
}

/// Upstream's export knows eight of the attributes, writes none on a declaration, and writes only
/// one for the mode. What it would drop goes into `passthrough`.
pub(super) fn protect_from_export<'c>(b: Builder<'c>, function: Op<'c>) {
    let is_dropped = |name| match name {
        OLD_NEW_ZA | ARM_ZA => true,
        STREAMING | STREAMING_COMPATIBLE if function.has_attribute(LOCALLY_STREAMING) => true,
        _ => function.body().is_none(),
    };
    for &(name, llvm_name) in LLVM_NAMES
        .iter()
        .filter(|(name, _)| function.has_attribute(name) && is_dropped(name))
    {
        let mut entries = function
            .attribute(attr::PASSTHROUGH)
            .and_then(|it| it.elements())
            .unwrap_or_default();
        entries.push(b.string_attr(llvm_name));
        function.set_attribute(attr::PASSTHROUGH, b.array_attr(&entries));
        function.remove_attribute(name);
    }
}

/// Whether a function has any attribute about streaming mode or ZA.
pub fn has_own_state(function: Op) -> bool {
    let is_of_sme = |name: &str| name.starts_with("arm_") || name.starts_with("aarch64_");
    function
        .attributes()
        .iter()
        .any(|(name, _)| is_of_sme(name))
}
