//! Finds symbols that are the same but for their names and locations, by upstream's `OperationEquivalence`.

use crate::{Attribute, Builder, Op, OpName, attr};
use mlir_sys::MlirOperation;
use std::hash::{DefaultHasher, Hash, Hasher};

unsafe extern "C" {
    fn matrixHashRegions(op: MlirOperation) -> usize;
    fn matrixRegionsAreEquivalent(lhs: MlirOperation, rhs: MlirOperation) -> bool;
}

impl<'c> Builder<'c> {
    /// The first function or global of the same module that this edit has asked about and that is
    /// equivalent to `symbol`, which may be `symbol` itself. It takes time linear in that one's size.
    pub fn first_equivalent(self, symbol: Op<'c>) -> Op<'c> {
        let mut hasher = DefaultHasher::new();
        (heading(symbol), capi!(matrixHashRegions(symbol.raw))).hash(&mut hasher);
        let mut distinct = self.0.distinct_symbols.borrow_mut();
        let candidates = distinct.entry(hasher.finish()).or_default();
        let is_equivalent = |other: &Op<'c>| {
            other.block() == symbol.block()
                && heading(*other) == heading(symbol)
                && capi!(matrixRegionsAreEquivalent(other.raw, symbol.raw))
        };
        let found = candidates
            .iter()
            .map(|&raw| Op::new(raw))
            .find(is_equivalent);
        found.unwrap_or_else(|| {
            candidates.push(symbol.raw);
            symbol
        })
    }
}

/// What a symbol has outside its regions, but for its name. Upstream would compare that too.
fn heading(symbol: Op<'_>) -> (OpName<'_>, Vec<(&str, Attribute<'_>)>) {
    let mut attributes = symbol.attributes();
    attributes.retain(|(name, _)| *name != attr::SYM_NAME);
    (symbol.name(), attributes)
}

#[cfg(test)]
mod tests {
    use crate::{Builder, new_context, parse_module};

    #[test]
    fn only_names_and_locations_may_differ() {
        let function = |name: &str, attributes: &str, sum: &str| {
            format!(
                "func.func @{name}(%x: f32, %y: f32, %c: i1) -> f32 attributes {{{attributes}}} {{
                   %r = scf.if %c -> f32 {{ scf.yield %x : f32 }} else {{ scf.yield %y : f32 }}
                   %s = {sum} : f32
                   return %s : f32
                 }}\n"
            )
        };
        let source = [
            function("first", "", "arith.addf %r, %x"),
            function("same", "", "arith.addf %r, %x"),
            function("operand", "", "arith.addf %r, %y"),
            function("order", "", "arith.addf %x, %r"),
            function("flags", "", "arith.addf %r, %x fastmath<fast>"),
            function("marked", "mark", "arith.addf %r, %x"),
            "memref.global constant @one : memref<i8> = dense<1>
             memref.global constant @two : memref<i8> = dense<2>
             memref.global constant @one_again : memref<i8> = dense<1>"
                .into(),
        ];
        let context = new_context();
        let mut module = parse_module(&context, source.concat().as_bytes(), "test").unwrap();
        let firsts = Builder::edit(&mut module, |b, root| {
            let symbols = root.body().unwrap().ops().into_iter();
            Vec::from_iter(symbols.map(|it| b.first_equivalent(it).symbol_name().unwrap()))
        });
        assert_eq!(
            firsts.join(" "),
            "first first operand order flags marked one two one"
        );
    }
}
