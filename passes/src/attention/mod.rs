//! Attention as one op, so that a target can run it blockwise with no score matrix in memory.
//!
//! It is found on tensors, where nothing aliases, and crosses bufferization as the call of a
//! function without a body. The call carries its description, and names the function of its scores.

mod digits;
mod flattened;
mod recognise;
mod score;
mod trace;

pub use digits::Digits;

use crate::{
    checks::require,
    element::element_type,
    memory::{View, is_marked_packed},
};
use matrix_dialects::{
    Builder, Index, Location, Op, OpName, Point, Type, Value, arith, attr, bufferization, cf, func,
    linalg, tensor,
};
use matrix_runtime::ElementType;
use recognise::Found;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use trace::Element;

const DESCRIPTION: &str = "matrix.attention";
const SCORE: &str = "matrix.score";
const FIRST_PRODUCT: &str = "matrix.first_product";

/// The ops that are monotonic in each operand.
const MONOTONIC: &[OpName] = &[
    arith::ADDF,
    arith::EXTF,
    arith::MULF,
    arith::SUBF,
    arith::TRUNCF,
];

/// Every axis without a name here is a batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Axes {
    pub sizes: Vec<Option<i64>>,
    pub query: usize,
    pub key: usize,
    /// Along the rows of V and of the result.
    pub value: usize,
    /// Along the rows of Q and K.
    pub depth: usize,
}

/// What a target plans from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub axes: Axes,
    /// The type of Q, K, V and the weights.
    pub element: ElementType,
    /// Whether one of its tensors is an argument that is marked to be packed.
    pub is_packed: bool,
    /// For the result, Q, K, V and the scores' other inputs.
    subscripts: Vec<Vec<Digits>>,
    indices: Vec<Digits>,
}

/// Attention on dense buffers. The rows of Q, K and V are contiguous.
pub struct Attention<'c> {
    call: Op<'c>,
    score: Op<'c>,
    pub description: Description,
    pub sizes: Vec<Index<'c>>,
    pub result: Operand<'c>,
    /// Q, K and V.
    pub factors: [Operand<'c>; 3],
    /// What the scores read beside the product, such as a mask.
    pub inputs: Vec<Operand<'c>>,
}

pub struct Operand<'c> {
    pub memref: Value<'c>,
    pub view: View<'c>,
    subscripts: Vec<Digits>,
}

impl Axes {
    fn subscript(&self, axis: usize) -> Digits {
        Digits::of_axis(axis, self.sizes[axis])
    }

    pub fn batches(&self) -> Vec<usize> {
        let named = [self.query, self.key, self.value, self.depth];
        (0..self.sizes.len())
            .filter(|axis| !named.contains(axis))
            .collect()
    }
}

impl Description {
    fn of(found: &Found) -> Option<Self> {
        let elements = [&found.result]
            .into_iter()
            .chain(&found.factors)
            .chain(&found.score.inputs);
        let description = Self {
            axes: found.axes.clone(),
            element: element_type(found.factors[0].tensor.ty())?,
            is_packed: elements.clone().any(|it| is_marked_packed(it.tensor)),
            subscripts: elements.map(|it| it.at.clone()).collect(),
            indices: found.score.indices.clone(),
        };
        let has_size = |(axis, size): (usize, &Option<i64>)| match size {
            Some(size) => *size > 0,
            None => description.dimension_of(axis).is_some(),
        };
        (found.axes.sizes.iter().enumerate().all(has_size)).then_some(description)
    }

    /// Whether each operand has one stride along each axis that isn't a batch.
    pub fn has_strides(&self) -> bool {
        let axes = &self.axes;
        let is_whole = |it: &Digits| {
            [axes.query, axes.key, axes.value, axes.depth]
                .iter()
                .all(|&axis| it.keeps_whole(axis, axes.sizes[axis]))
        };
        self.subscripts.iter().flatten().all(is_whole)
    }

    /// Whether the scores vary along an axis other than through their product.
    pub fn mask_varies_with(&self, axis: usize) -> bool {
        let mut subscripts = self.subscripts[4..].iter().flatten().chain(&self.indices);
        subscripts.any(|it| it.varies_with(axis))
    }

    /// An operand and a dimension of it that have an axis's size.
    fn dimension_of(&self, axis: usize) -> Option<(usize, usize)> {
        let whole = self.axes.subscript(axis);
        let mut operands = self.subscripts.iter().enumerate();
        operands.find_map(|(operand, at)| Some((operand, at.iter().position(|it| *it == whole)?)))
    }
}

/// Whether an op is the call that stands for an attention.
pub fn is_call(b: Builder, op: Op) -> bool {
    let callee = op
        .attribute(attr::CALLEE)
        .and_then(|it| b.symbol(&it.string()?));
    callee.is_some_and(|it| it.has_attribute(DESCRIPTION))
}

/// Replaces each attention that a target accepts with a call.
pub fn outline_all<'c>(b: Builder<'c>, module: Op<'c>, accepts: impl Fn(&Description) -> bool) {
    let mut is_changed = false;
    for op in module.walk() {
        if let Some(found) = recognise::find(op)
            && Description::of(&found).is_some_and(|it| accepts(&it))
        {
            outline(b, found);
            is_changed = true;
        }
    }
    if is_changed {
        b.erase_dead_ops(module);
    }
}

fn outline<'c>(b: Builder<'c>, mut found: Found<'c>) {
    let ([first, last], axes) = (found.products, &found.axes);
    b.move_before(last);
    for (factor, column) in found
        .factors
        .iter_mut()
        .zip([axes.depth, axes.depth, axes.value])
    {
        make_innermost(b, factor, &axes.subscript(column));
    }
    let description = Description::of(&found).expect("a transpose keeps every dimension");
    let json = serde_json::to_string(&description).expect("a description is plain data");
    let result = b.alloc(last.result().ty().element(), &b.sizes(last.operand(2)));
    let tensors = found
        .factors
        .iter()
        .chain(&found.score.inputs)
        .map(|it| it.tensor);
    let operands: Vec<_> = [result]
        .into_iter()
        .chain(tensors)
        .chain(found.score.uniforms.clone())
        .collect();

    let types: Vec<_> = operands.iter().map(|it| it.ty()).collect();
    let callee = b.at(b.end_of_module(), || {
        func::func(
            b,
            b.string_attr(&b.fresh_symbol("attention")),
            b.function_type(&types, &[]).to_attribute(),
        )
        .attribute(attr::SYM_VISIBILITY, b.string_attr("private"))
        .build()
    });
    // Bufferization would otherwise copy each tensor, in case the function writes to it.
    let read = [("bufferization.access", b.string_attr("read"))];
    let access = |ty: &Type| b.dictionary_attr(&read[..usize::from(ty.is_tensor())]);
    callee.set_attribute(
        attr::ARG_ATTRS,
        b.array_attr(&types.iter().map(access).collect::<Vec<_>>()),
    );
    let score = found.score.outline(b).symbol_name().unwrap_or_default();
    callee.set_attribute(DESCRIPTION, b.string_attr(&json));
    callee.set_attribute(SCORE, b.symbol_attr(&score));
    callee.set_attribute(FIRST_PRODUCT, first.location().to_attribute());
    b.call(callee, &operands);
    let tensor = bufferization::to_tensor(b, result);
    let shape = result.ty().shape();
    let tensor = tensor.value(result.ty().element().tensor_of(&shape));
    b.replace(last, &[b.cast(tensor::CAST, tensor, last.result().ty())]);
}

/// Transposes a factor, unless its last dimension ends with this subscript already.
fn make_innermost<'c>(b: Builder<'c>, factor: &mut Element<'c>, column: &Digits) {
    let mut order: Vec<_> = (0..factor.at.len()).collect();
    order.sort_by_key(|&i| factor.at[i].ends_with(column));
    if order.is_sorted() {
        return;
    }
    let (element, sizes) = (factor.tensor.ty().element(), b.sizes(factor.tensor));
    let sizes: Vec<_> = order.iter().map(|&i| sizes[i]).collect();
    let empty = b.empty_tensor(element, &sizes);
    let permutation: Vec<_> = order.iter().map(|&i| i as i64).collect();
    let transpose = linalg::transpose(b, factor.tensor, empty, b.i64_array_attr(&permutation))
        .results(&[empty.ty()])
        .build();
    let body = transpose.append_block(0);
    let [moved, _] = [element; 2].map(|ty| body.add_argument(ty));
    b.at(Point::EndOf(body), || linalg::r#yield(b, &[moved]).build());
    *factor = Element {
        tensor: transpose.result(),
        at: order.iter().map(|&i| factor.at[i].clone()).collect(),
    };
}

impl<'c> Operand<'c> {
    /// Where its element for a point of the axes lies in its buffer.
    pub fn position(&self, point: &[Index<'c>], sizes: &[Index<'c>]) -> Index<'c> {
        let b = self.view.offset.builder();
        let indices: Vec<_> = self
            .subscripts
            .iter()
            .map(|it| it.at(b, point, sizes))
            .collect();
        self.view.position(&indices)
    }

    pub fn varies_with(&self, axis: usize) -> bool {
        self.subscripts.iter().any(|it| it.varies_with(axis))
    }

    /// Its elements from a point on, along some axes for which it [has strides](Description::has_strides).
    pub fn window(&self, first: &[Index<'c>], axes: &[usize], sizes: &[Index<'c>]) -> View<'c> {
        let b = self.view.offset.builder();
        let from_start = Self {
            view: View {
                offset: b.index(0),
                ..self.view.clone()
            },
            subscripts: self.subscripts.clone(),
            ..*self
        };
        let stride = |&axis: &usize| {
            let step = (0..sizes.len()).map(|it| b.index(i64::from(it == axis)));
            from_start.position(&Vec::from_iter(step), sizes)
        };
        View {
            buffer: self.view.buffer,
            offset: self.position(first, sizes),
            strides: axes.iter().map(stride).collect(),
        }
    }
}

impl<'c> Attention<'c> {
    /// The attention that a call stands for. Before the call, it checks the operands' sizes.
    pub fn of(b: Builder<'c>, call: Op<'c>, on_device: bool) -> Option<Self> {
        b.move_before(call);
        let callee = b.symbol(&call.attribute(attr::CALLEE)?.string()?)?;
        let description: Description =
            serde_json::from_str(&callee.attribute(DESCRIPTION)?.string()?).ok()?;
        let size = |(axis, size): (usize, &Option<i64>)| match size {
            Some(size) => Some(b.index(*size)),
            None => (description.dimension_of(axis))
                .map(|(operand, i)| b.sizes(call.operand(operand))[i]),
        };
        let sizes = description.axes.sizes.iter().enumerate().map(size);
        let operands = call
            .operands()
            .into_iter()
            .zip(description.subscripts.clone());
        let mut operands = operands.map(|(memref, subscripts)| Operand {
            memref,
            view: View::of(b, memref),
            subscripts,
        });
        let attention = Self {
            call,
            score: b.symbol(&callee.attribute(SCORE)?.string()?)?,
            sizes: sizes.collect::<Option<_>>()?,
            result: operands.next()?,
            factors: [operands.next()?, operands.next()?, operands.next()?],
            inputs: operands.collect(),
            description,
        };
        attention.require_agreement(b, on_device);
        Some(attention)
    }

    fn require_agreement(&self, b: Builder<'c>, on_device: bool) {
        let place = self
            .call
            .location()
            .position()
            .map(|at| format!(" at {at}"));
        let message = format!(
            "the operands of the attention{} must agree in size, but have {{}} and {{}}",
            place.unwrap_or_default()
        );
        for (memref, subscripts) in self
            .call
            .operands()
            .into_iter()
            .zip(&self.description.subscripts)
        {
            for (subscript, size) in subscripts.iter().zip(b.sizes(memref)) {
                let agree = subscript.extent(b, &self.sizes).equals(size);
                if agree.known() != Some(true) && !on_device {
                    require(agree, "the operands of this attention must agree in size");
                } else if agree.known() != Some(true) {
                    let check = b.op(cf::ASSERT).operands(&[agree.value()]);
                    check.attribute(attr::MSG, b.string_attr(&message)).build();
                }
            }
        }
    }

    fn callee(&self, b: Builder<'c>) -> Op<'c> {
        let name = self.call.attribute(attr::CALLEE).and_then(|it| it.string());
        (name.and_then(|name| b.symbol(&name))).expect("it was found before")
    }

    /// Where its two products are in the source, and the axis that each sums along.
    pub fn products(&self, b: Builder<'c>) -> [(Location<'c>, usize); 2] {
        let first = self
            .callee(b)
            .attribute(FIRST_PRODUCT)
            .and_then(|it| it.location());
        let (last, axes) = (self.call.location(), &self.description.axes);
        [(first.unwrap_or(last), axes.depth), (last, axes.key)]
    }

    /// The indices that the score at a point takes.
    pub fn indices(&self, b: Builder<'c>, point: &[Index<'c>]) -> Vec<Index<'c>> {
        let subscripts = self.description.indices.iter();
        subscripts.map(|it| it.at(b, point, &self.sizes)).collect()
    }

    /// Emits a score, from its product and then the elements of the inputs and its indices.
    pub fn score(&self, b: Builder<'c>, product: Value<'c>, others: &[Value<'c>]) -> Value<'c> {
        let body = self.score.body().expect("the function has a body");
        let parameters = body.arguments();
        let uniforms = self
            .call
            .operands()
            .split_off(self.description.subscripts.len());
        let arguments = [
            &[b.resize(product, parameters[0].ty(), true)],
            others,
            &uniforms,
        ]
        .concat();
        let mut renames: HashMap<_, _> = parameters.into_iter().zip(arguments).collect();
        for op in body.ops().into_iter().filter(|op| !op.is(func::RETURN)) {
            b.clone_op(op, &mut renames);
        }
        renames[&body.yielded()[0]]
    }

    /// Whether a score only rises or only falls with its product, whatever its other operands are.
    pub fn is_monotonic(&self) -> bool {
        let body = self.score.body().expect("the function has a body");
        let mut value = body.arguments()[0];
        while let Some(at) = value.only_use() {
            match (at.op.name(), at.operand) {
                (func::RETURN, _) => return true,
                (arith::DIVF, 0) | (arith::SELECT, 1 | 2) => {}
                (name, _) if MONOTONIC.contains(&name) => {}
                _ => break,
            }
            value = at.op.result();
        }
        false
    }

    /// Takes the call and its functions out of the module.
    pub fn erase(self, b: Builder<'c>) {
        [self.callee(b), self.score, self.call]
            .into_iter()
            .for_each(|op| b.erase(op));
    }
}
