//! How far a `getelementptr` or a `getpointer` moves its pointer.

use super::binding::{Binding, GET_POINTER};
use crate::{
    llvm_to_spirv::{
        intrinsics::{called, is_overload},
        types::{Form, Layout, Run},
        values::known,
    },
    spirv::emit::Lowered,
};
use matrix_dialects::{Attribute, Op, Value, attr, llvm};

/// In a `getelementptr`'s list of indices, this stands for the next operand.
const DYNAMIC_INDEX: i64 = i32::MIN as i64;

#[derive(Clone, Copy)]
pub(in crate::llvm_to_spirv) enum Step<'c> {
    Bytes(i64),
    /// An index, and the bytes of one element.
    Scaled(Value<'c>, u64),
}

/// An index that is written into its op, or one that is an operand.
#[derive(Clone, Copy)]
enum Subscript<'c> {
    Literal(i64),
    Operand(Value<'c>),
}

/// Any other op has none.
pub(in crate::llvm_to_spirv) fn steps_of(op: Op<'_>) -> Lowered<Vec<Step<'_>>> {
    if let Some((name, arguments)) = called(op)
        && let (true, &[handle, index]) = (is_overload(&name, GET_POINTER), &arguments[..])
    {
        let contents = Layout::of(Binding::view(handle.ty())?.contents)?;
        return walk(&contents, [Subscript::Operand(index)].into_iter());
    }
    if !op.is(llvm::GETELEMENTPTR) {
        return Ok(Vec::new());
    }
    let mut operands = op.operands().into_iter().skip(1);
    let written = op
        .attribute(attr::RAWCONSTANTINDICES)
        .and_then(Attribute::integers);
    let subscripts = written.into_iter().flatten().map(|index| match index {
        DYNAMIC_INDEX => Subscript::Operand(operands.next().expect("the op is verified")),
        index => Subscript::Literal(index),
    });
    let element = op.attribute(attr::ELEM_TYPE).and_then(Attribute::ty);
    walk(
        &Layout::of(element.expect("the op is verified"))?.repeated(0)?,
        subscripts,
    )
}

fn walk<'c>(
    mut layout: &Layout<'c>,
    subscripts: impl Iterator<Item = Subscript<'c>>,
) -> Lowered<Vec<Step<'c>>> {
    let step = |subscript| {
        let number = match subscript {
            Subscript::Literal(number) => Some(number),
            Subscript::Operand(index) => known(index),
        };
        let scale = match &layout.form {
            Form::Array(element, _) => {
                layout = element;
                element.bytes
            }
            Form::Dense(Run { lane, count: 2.. })
                if let Some(bits @ (8 | 16 | 32 | 64)) = lane.bits() =>
            {
                (bits / 8).into()
            }
            Form::Dense(_) => return Err("this type can't be indexed".into()),
            Form::Struct(fields) => {
                let field = number.and_then(|number| fields.get(usize::try_from(number).ok()?));
                let (start, field) =
                    field.ok_or("a struct's index must be a constant that names a field")?;
                layout = field;
                return Ok(Step::Bytes(*start as i64));
            }
        };
        Ok(match (number, subscript) {
            (None, Subscript::Operand(index)) => Step::Scaled(index, scale),
            (number, _) => Step::Bytes(number.unwrap_or(0).wrapping_mul(scale as i64)),
        })
    };
    subscripts.map(step).collect()
}
