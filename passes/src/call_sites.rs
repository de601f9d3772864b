//! What LLVM's calls carry and upstream's import and export drop: attributes, and convergence tokens.
//!
//! In MLIR a call has its attributes as a function does, in `passthrough`, and its token in an operand
//! bundle. They cross upstream's translations on a *marker*: a call just before, whose first argument
//! numbers a list of attributes, and whose second is the token if there is one.

use crate::sme;
use matrix_dialects::{Attribute, Builder, Failed, Op, Value, attr, llvm};

/// The markers' callee. Only a name that starts with `llvm.` may take a token.
pub const MARKER: &str = "llvm.call.site.marker";
pub const CONVERGENCE_BUNDLE: &str = "convergencectrl";

/// Each attribute's name in LLVM IR, with its value if it has one.
pub type Attributes = Vec<(String, Option<String>)>;

const PASSTHROUGH: &str = "passthrough";

fn is_call(op: &Op) -> bool {
    matches!(
        op.name(),
        llvm::CALL | llvm::INVOKE | llvm::CALL_INTRINSIC | llvm::INLINE_ASM
    )
}

/// After an import: gives each call what its marker stands for.
pub fn apply_markers<'c>(b: Builder<'c>, root: Op<'c>, lists: &[Attributes]) {
    let is_marker = |op: &Op| op.instruction_name().starts_with(MARKER);
    for marker in root
        .walk()
        .into_iter()
        .filter(is_marker)
        .collect::<Vec<_>>()
    {
        let constant = marker
            .operand(0)
            .definition()
            .expect("a marker's number is a constant");
        let number = constant.attribute(attr::VALUE).and_then(Attribute::integer);
        // A callee of another type than its call's is reached through its address.
        let call = marker.following().find(|op| !op.is(llvm::MLIR_ADDRESSOF));
        if let Some(call) = call.filter(is_call) {
            set_passthrough(b, call, &lists[number.unwrap_or_default() as usize]);
            if let [_, token] = marker.operands()[..] {
                add_token(b, call, token);
            }
        }
        b.erase(marker);
        if constant.is_dead() {
            b.erase(constant);
        }
    }
}

fn set_passthrough<'c>(b: Builder<'c>, call: Op<'c>, attributes: &Attributes) {
    let entry = |(name, value): &(String, Option<String>)| match value {
        Some(value) => b.array_attr(&[b.string_attr(name), b.string_attr(value)]),
        None => b.string_attr(name),
    };
    let entries: Vec<_> = attributes.iter().map(entry).collect();
    call.set_attribute(PASSTHROUGH, b.array_attr(&entries));
    sme::take_from_passthrough(b, call);
}

/// Inline assembly has no bundles in MLIR.
fn add_token<'c>(b: Builder<'c>, call: Op<'c>, token: Value<'c>) {
    let Some(mut sizes) = call
        .attribute(attr::OP_BUNDLE_SIZES)
        .and_then(Attribute::integers)
    else {
        return;
    };
    let mut tags = call
        .attribute(attr::OP_BUNDLE_TAGS)
        .and_then(Attribute::elements)
        .unwrap_or_default();
    let mut groups = call.operand_groups();
    groups
        .last_mut()
        .expect("bundles are the last group")
        .push(token);
    sizes.push(1);
    tags.push(b.string_attr(CONVERGENCE_BUNDLE));

    let replaced = ["operandSegmentSizes", "op_bundle_sizes", "op_bundle_tags"];
    let mut kept = call.attributes();
    kept.retain(|(name, _)| !replaced.contains(name));
    let sizes: Vec<_> = sizes.into_iter().map(|size| size as i32).collect();
    b.move_before(call);
    let new = (b.op(call.name()).attributes(&kept))
        .operand_groups(&groups.iter().map(Vec::as_slice).collect::<Vec<_>>())
        .attribute(attr::OP_BUNDLE_SIZES, b.i32_array_attr(&sizes))
        .attribute(attr::OP_BUNDLE_TAGS, b.array_attr(&tags))
        .results(
            &call
                .results()
                .into_iter()
                .map(Value::ty)
                .collect::<Vec<_>>(),
        )
        .successors(&call.successors())
        .build();
    b.replace(call, &new.results());
}

/// Before an export: puts a marker before each call that has attributes, and returns their lists.
pub fn insert_markers<'c>(b: Builder<'c>, root: Op<'c>) -> Result<Vec<Attributes>, Failed> {
    let (word, mut lists) = (b.int_type(32), Vec::new());
    for call in root.walk().into_iter().filter(is_call) {
        let attributes = attributes_of(call)?;
        if attributes.is_empty() {
            continue;
        }
        b.move_before(call);
        let number = llvm::mlir_constant(b, b.i32_attr(lists.len() as i32)).value(word);
        llvm::call(b, &[number], &[], b.i32_array_attr(&[]))
            .attribute(attr::CALLEE, b.symbol_attr(MARKER))
            .build();
        lists.push(attributes);
    }
    if !lists.is_empty() {
        b.move_to(b.end_of_module());
        llvm::func(
            b,
            b.string_attr(MARKER),
            b.llvm_function_type(&[word], None).to_attribute(),
        )
        .build();
    }
    Ok(lists)
}

fn attributes_of(call: Op) -> Result<Attributes, Failed> {
    let entry = |entry: Attribute| match entry.elements().as_deref() {
        Some([name, value]) => Some((name.string()?, Some(value.string()?))),
        _ => Some((entry.string()?, None)),
    };
    let listed = call
        .attribute(PASSTHROUGH)
        .map_or(Some(Vec::new()), |list| {
            list.elements()?.into_iter().map(entry).collect()
        });
    let mut attributes = listed.ok_or_else(|| {
        call.error("'passthrough' must list names, and pairs of a name and a value")
    })?;
    let modes = sme::LLVM_NAMES
        .iter()
        .filter(|(name, _)| call.has_attribute(name));
    attributes.extend(modes.map(|&(_, llvm_name)| (llvm_name.into(), None)));
    Ok(attributes)
}

/// Refuses a call that stock `mlir-translate` would make in the wrong mode, or with ZA put away.
pub fn check_stock_export(root: Op) -> Result<(), Failed> {
    let is_indirect =
        |op: &Op| (op.is(llvm::CALL) || op.is(llvm::INVOKE)) && !op.has_attribute(attr::CALLEE);
    for call in root.walk().into_iter().filter(is_indirect) {
        if let Some((name, _)) = attributes_of(call)?
            .iter()
            .find(|(name, _)| name.starts_with("aarch64_"))
        {
            return Err(call.error(format!(
                "stock mlir-translate would drop \"{name}\" from this indirect call; emit LLVM IR or an object instead"
            )));
        }
    }
    Ok(())
}
