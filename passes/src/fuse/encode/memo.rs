//! Remembers the integer work that has been done, since a model's functions share their weights.

use crate::contraction::Number;
use matrix_dialects::{Attribute, Op, OpName, Type, Value};
use std::{collections::HashMap, rc::Rc};

/// Which elements of which constant are read.
#[derive(PartialEq, Eq, Hash)]
pub struct Source {
    /// Of the constant's storage, which the context keeps. A loop's index has none.
    pub address: Option<usize>,
    pub first: i64,
    pub tables: [Vec<i64>; 2],
}

/// A computation is a sequence of these, whichever body it is in.
#[derive(PartialEq, Eq, Hash)]
enum Token<'c> {
    Source(Source),
    Op(OpName<'c>, Vec<(&'c str, Attribute<'c>)>),
    Defines(Type<'c>),
    Earlier(usize),
    Constant(Attribute<'c>),
}

type Evaluated = Option<(Number, Rc<Vec<u8>>)>;

#[derive(Default)]
pub struct Memo<'c>(HashMap<(Vec<Token<'c>>, u32), Evaluated>);

impl<'c> Memo<'c> {
    /// What `evaluate` gives for `result` in so many bits. It is `None` if an op reads anything
    /// but the sources, earlier results and constants.
    pub fn recall(
        &mut self,
        sources: Vec<(Value<'c>, Source)>,
        ops: &[Op<'c>],
        result: Value<'c>,
        width: u32,
        evaluate: impl FnOnce() -> Evaluated,
    ) -> Evaluated {
        let (mut tokens, mut defined) = (Vec::new(), Vec::new());
        let reference = |defined: &[Value<'c>], value: Value<'c>| {
            let earlier = defined.iter().position(|&it| it == value);
            (earlier.map(Token::Earlier)).or_else(|| value.constant().map(Token::Constant))
        };
        for (value, source) in sources {
            tokens.extend([Token::Source(source), Token::Defines(value.ty())]);
            defined.push(value);
        }
        for op in ops {
            tokens.push(Token::Op(op.name(), op.attributes()));
            for operand in op.operands() {
                tokens.push(reference(&defined, operand)?);
            }
            tokens.extend(op.results().iter().map(|it| Token::Defines(it.ty())));
            defined.extend(op.results());
        }
        tokens.push(reference(&defined, result)?);
        (self.0.entry((tokens, width)).or_insert_with(evaluate)).clone()
    }
}
