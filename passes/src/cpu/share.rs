//! Keeps one copy of kernels that came out the same. Upstream's pass would merge users' functions too.

use matrix_dialects::{Attribute, Builder, Op, memref};
use std::collections::HashMap;

/// `generated` has each function before those that it refers to.
pub fn share_kernels<'c>(b: Builder<'c>, module: Op<'c>, generated: &[Op<'c>]) {
    let reference = |symbol: Op| b.symbol_attr(&symbol.symbol_name().expect("a symbol has a name"));
    let mut renamed = HashMap::new();
    for &function in generated.iter().rev() {
        // Callers of equal functions are equal only once they call the same one.
        rename_references(function, &renamed);
        let kept = b.first_equivalent(function);
        if kept != function {
            renamed.insert(reference(function), reference(kept));
            b.erase(function);
        }
    }
    rename_references(module, &renamed);
}

fn rename_references<'c>(root: Op<'c>, renamed: &HashMap<Attribute<'c>, Attribute<'c>>) {
    let ops = root.walk().into_iter();
    for op in ops.filter(|op| op.dialect() == "func" || op.is(memref::GET_GLOBAL)) {
        for (name, value) in op.attributes() {
            if let Some(&kept) = renamed.get(&value) {
                op.set_attribute(name, kept);
            }
        }
    }
}
