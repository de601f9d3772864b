//! Front ends keep sizes in small integer tensors. The host needs them as scalars, since it reads
//! nothing back from the device.

use crate::element::element_bytes;
use matrix_dialects::{Attribute, Builder, Op, Type, Value, arith, tensor};
use std::collections::HashMap;

/// A longer tensor is taken to hold data.
const MOST_SIZES: i64 = 16;

/// Takes shapes, and elements extracted outside linalg, from the scalars that they were made of.
pub fn scalarise_shape_tensors<'c>(b: Builder<'c>, module: Op<'c>) {
    for op in module.walk() {
        if op.ancestors().any(|it| it.dialect() == "linalg") {
            continue;
        }
        let known = HashMap::new();
        let mut scalars = Scalars { b, known };
        match op.name() {
            tensor::RESHAPE => _ = scalars.rebuild_shape(op),
            tensor::EXTRACT => _ = scalars.replace_extract(op),
            _ => {}
        }
    }
}

/// The number of elements, if the type is one that could hold sizes.
pub fn size_count(ty: Type) -> Option<usize> {
    let is_integer = ty.element().is_signless_integer() || ty.element().is_index();
    let mut sizes = ty.shape().into_iter();
    let count = sizes.try_fold(1, |count: i64, size| count.checked_mul(size?))?;
    (is_integer && count <= MOST_SIZES).then_some(count as usize)
}

/// The row-major position of an element, if its indices are constant and within the shape.
pub fn constant_position(ty: Type, indices: &[Value]) -> Option<usize> {
    let mut subscripts = indices.iter().zip(ty.shape());
    subscripts.try_fold(0, |position: usize, (index, size)| {
        let (index, size) = (index.constant()?.integer()?, size?);
        let position = position.checked_mul(size as usize)?;
        (0..size)
            .contains(&index)
            .then(|| position + index as usize)
    })
}

struct Scalars<'c> {
    b: Builder<'c>,
    known: HashMap<(Value<'c>, usize), Value<'c>>,
}

impl<'c> Scalars<'c> {
    fn rebuild_shape(&mut self, reshape: Op<'c>) -> Option<()> {
        let shape = reshape.operand(1);
        self.b.move_before(reshape);
        let sizes = (0..size_count(shape.ty())?).map(|i| self.element(shape, i));
        let sizes = sizes.collect::<Option<Vec<_>>>()?;
        let rebuilt = tensor::from_elements(self.b, &sizes);
        reshape.set_operand(1, rebuilt.value(shape.ty()));
        Some(())
    }

    fn replace_extract(&mut self, extract: Op<'c>) -> Option<()> {
        let tensor = extract.operand(0);
        let position = constant_position(tensor.ty(), &extract.operands()[1..])?;
        self.b.move_before(extract);
        let element = self.element(tensor, position)?;
        self.b.replace(extract, &[element]);
        Some(())
    }

    /// The element at a row-major position.
    fn element(&mut self, tensor: Value<'c>, position: usize) -> Option<Value<'c>> {
        if let Some(&element) = self.known.get(&(tensor, position)) {
            return Some(element);
        }
        size_count(tensor.ty()).filter(|&count| position < count)?;
        let element = self.trace(tensor, position)?;
        self.known.insert((tensor, position), element);
        Some(element)
    }

    fn trace(&mut self, tensor: Value<'c>, position: usize) -> Option<Value<'c>> {
        let (b, op, ty) = (self.b, tensor.definition()?, tensor.ty());
        let operands = op.operands();
        match op.name() {
            arith::CONSTANT => constant_element(b, tensor.constant()?, position),
            tensor::FROM_ELEMENTS => Some(operands[position]),
            tensor::SPLAT => Some(operands[0]),
            tensor::CAST | tensor::COLLAPSE_SHAPE | tensor::EXPAND_SHAPE | tensor::RESHAPE => {
                self.element(operands[0], position)
            }
            tensor::INSERT => match constant_position(ty, &operands[2..])? == position {
                true => Some(operands[0]),
                false => self.element(operands[1], position),
            },
            tensor::CONCAT if ty.rank() == 1 => {
                let mut rest = position;
                for part in operands {
                    match rest.checked_sub(size_count(part.ty())?) {
                        Some(beyond) => rest = beyond,
                        None => return self.element(part, rest),
                    }
                }
                None
            }
            tensor::EXTRACT_SLICE => {
                let from = *slice_positions(op)?.get(position)?;
                self.element(operands[0], from)
            }
            tensor::INSERT_SLICE => {
                match slice_positions(op)?.iter().position(|&it| it == position) {
                    Some(from) => self.element(operands[0], from),
                    None => self.element(operands[1], position),
                }
            }
            _ if op.dialect() == "linalg" && ty.rank() <= 1 => self.run_body(tensor, position),
            _ if op.dialect() == "arith" && op.results().len() == 1 => {
                let scalars = operands.iter().map(|&it| self.broadcast(it, position));
                let scalars = scalars.collect::<Option<Vec<_>>>()?;
                let scalar = b.op(op.name()).operands(&scalars);
                Some(scalar.attributes(&op.attributes()).value(ty.element()))
            }
            _ => None,
        }
    }

    fn broadcast(&mut self, operand: Value<'c>, position: usize) -> Option<Value<'c>> {
        match operand.ty().is_shaped() {
            true => self.element(operand, position),
            false => Some(operand),
        }
    }

    /// One element of an element-wise linalg op of at most one loop.
    fn run_body(&mut self, result: Value<'c>, position: usize) -> Option<Value<'c>> {
        let op = result.definition()?;
        let (body, maps) = (op.body()?, op.indexing_maps()?);
        let subscript = |operand: usize| match &maps[operand].linear_forms()?[..] {
            [] => Some(0),
            [only] if only.as_input() == Some(0) => Some(position),
            [only] if only.coefficients.iter().all(|&it| it == 0) => only.constant.try_into().ok(),
            _ => None,
        };
        let mut ops = body.ops();
        ops.pop();
        let is_element_wise = op.results().len() == 1
            && body.arguments().len() == maps.len()
            && maps.last()?.input_count() == result.ty().rank()
            && (maps.last()?.linear_forms()?.iter()).all(|it| it.as_input() == Some(0))
            && ops.iter().all(|op| op.dialect() == "arith");
        if !is_element_wise {
            return None;
        }
        let mut renames = HashMap::new();
        for argument in body.arguments().into_iter().filter(|it| it.is_used()) {
            let i = argument.position();
            renames.insert(argument, self.broadcast(op.operand(i), subscript(i)?)?);
        }
        for op in ops {
            self.b.clone_op(op, &mut renames);
        }
        let yielded = body.yielded()[0];
        Some(*renames.get(&yielded).unwrap_or(&yielded))
    }
}

/// The positions that a static slice of a one-dimensional tensor covers.
fn slice_positions(op: Op) -> Option<Vec<usize>> {
    let [offset, size, stride] = ["static_offsets", "static_sizes", "static_strides"].map(|list| {
        match op.attribute(list)?.integers()?[..] {
            [only @ 0..=MOST_SIZES] => Some(only as usize),
            _ => None,
        }
    });
    (0..size?).map(|i| Some(offset? + i * stride?)).collect()
}

/// The element of a dense integer constant at a row-major position.
pub fn constant_element<'c>(
    b: Builder<'c>,
    constant: Attribute<'c>,
    position: usize,
) -> Option<Value<'c>> {
    let ty = constant.value_type().element();
    if let Some(only) = constant.splat() {
        return Some(b.constant(only));
    }
    let width = element_bytes(ty) as usize;
    let mut number = [0; 8];
    let bytes = super::constants::bytes(constant)?;
    (number.get_mut(..width)?).copy_from_slice(bytes.chunks(width).nth(position)?);
    let spare = 64 - ty.bits().unwrap_or(64);
    Some(b.int(ty, i64::from_le_bytes(number) << spare >> spare))
}
