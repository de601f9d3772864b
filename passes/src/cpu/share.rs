//! Keeps one copy of kernels that came out the same. Upstream's pass would merge users' functions too.

use matrix_dialects::{Attribute, Builder, Op, OpName, Type, Value, memref};
use std::collections::HashMap;

/// A function is a sequence of these, whatever its name and locations.
#[derive(PartialEq, Eq, Hash)]
enum Token<'c> {
    Op(OpName<'c>),
    Attribute(&'c str, Attribute<'c>),
    Operand(usize),
    Defines(Type<'c>),
    Region(usize),
    /// With the number of its ops.
    Block(usize),
}

/// `generated` has each function before those that it refers to.
pub fn share_kernels<'c>(b: Builder<'c>, module: Op<'c>, generated: &[Op<'c>]) {
    let (mut kept, mut renamed) = (HashMap::new(), HashMap::new());
    for &function in generated.iter().rev() {
        let name = b.symbol_attr(&function.symbol_name().expect("a function has a name"));
        let same = *kept.entry(tokens(function, &renamed)).or_insert(name);
        if same != name {
            renamed.insert(name, same);
            b.erase(function);
        }
    }
    for op in module
        .walk()
        .into_iter()
        .filter(|op| op.dialect() == "func" || op.is(memref::GET_GLOBAL))
    {
        for (name, value) in op.attributes() {
            if let Some(&same) = renamed.get(&value) {
                op.set_attribute(name, same);
            }
        }
    }
}

fn tokens<'c>(function: Op<'c>, renamed: &HashMap<Attribute<'c>, Attribute<'c>>) -> Vec<Token<'c>> {
    let (mut tokens, mut numbers) = (Vec::new(), HashMap::<Value, usize>::new());
    for op in function.walk() {
        tokens.push(Token::Op(op.name()));
        let attributes = op.attributes().into_iter();
        for (name, value) in attributes.filter(|(name, _)| *name != "sym_name") {
            let value = renamed.get(&value).copied().unwrap_or(value);
            tokens.push(Token::Attribute(name, value));
        }
        tokens.extend(op.operands().iter().map(|it| Token::Operand(numbers[it])));
        let mut defined = op.results();
        for region in op.regions() {
            tokens.push(Token::Region(region.len()));
            for block in region {
                tokens.push(Token::Block(block.ops().len()));
                defined.extend(block.arguments());
            }
        }
        for value in defined {
            tokens.push(Token::Defines(value.ty()));
            numbers.insert(value, numbers.len());
        }
    }
    tokens
}
