//! Puts all that limits a transfer in its own mask operand, where upstream's rewrites see it.
//!
//! They take a transfer inside a `vector.mask` for an unmasked one, and put new ops in that region,
//! which may hold only one. They also judge a scalable transfer's bounds by its least size.

use crate::memory::TransferOperands;
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Value, arith, attr, vector};

pub static MASK_TRANSFERS: Pass = Pass {
    name: "matrix-mask-transfers",
    summary: "Turn a vector.mask round a transfer, and a scalable transfer's bounds, into its mask operand",
    options: &[],
    body: PassBody::Rewrite(mask_all),
};

fn mask_all<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for mut op in root.walk() {
        if TransferOperands::of(op).is_none() {
            continue;
        }
        if let Some(wrapper) = op.parent().filter(|it| it.is(vector::MASK)) {
            b.move_before(wrapper);
            op = also_masked(b, op, wrapper.operand(0));
            b.replace(wrapper, &op.results());
        }
        mask_scalable_bounds(b, op);
    }
    Ok(())
}

fn mask_scalable_bounds<'c>(b: Builder<'c>, op: Op<'c>) -> Option<()> {
    let transfer = TransferOperands::of(op).filter(|it| it.vector.ty().is_scalable())?;
    let ty = transfer.vector.ty();
    let (shape, scalable) = (ty.vector_shape(), ty.scalable_flags());
    let in_bounds = op.attribute(attr::IN_BOUNDS)?.integers()?;
    // A mask has the array's order of dimensions, and lacks those that are broadcast.
    let subscripts = op.attribute(attr::PERMUTATION_MAP)?.map()?.linear_forms()?;
    let mut dimensions: Vec<_> = (subscripts.iter().enumerate())
        .filter_map(|(of_vector, at)| Some((at.as_input()?, of_vector)))
        .collect();
    dimensions.sort_unstable();
    if !(dimensions.iter()).any(|&(_, i)| scalable[i] && in_bounds[i] == 0) {
        return None;
    }

    b.move_before(op);
    let sizes = b.sizes(transfer.array);
    let (mut room, mut mask_shape, mut mask_scalable) = (Vec::new(), Vec::new(), Vec::new());
    for (of_array, i) in dimensions {
        room.push((sizes[of_array] - transfer.indices[of_array]).value());
        mask_shape.push(shape[i]);
        mask_scalable.push(scalable[i]);
    }
    let mask_type = b.int_type(1).vector_with(&mask_shape, &mask_scalable);
    let mask = vector::create_mask(b, &room).value(mask_type);
    let masked = also_masked(b, op, mask);
    let all = vec![b.bool_attr(true); shape.len()];
    masked.set_attribute(attr::IN_BOUNDS, b.array_attr(&all));
    b.replace(op, &masked.results());
    Some(())
}

/// A copy of a transfer that also leaves out the lanes that `mask` does.
fn also_masked<'c>(b: Builder<'c>, op: Op<'c>, mask: Value<'c>) -> Op<'c> {
    let mut groups = op.operand_groups();
    groups[3] = vec![(groups[3].first()).map_or(mask, |&own| intersection(b, own, mask))];
    let mut attributes = op.attributes();
    attributes.retain(|(name, _)| *name != "operandSegmentSizes");
    let results: Vec<_> = op.results().into_iter().map(Value::ty).collect();
    b.op(op.name())
        .operand_groups(&groups.iter().map(Vec::as_slice).collect::<Vec<_>>())
        .attributes(&attributes)
        .results(&results)
        .build()
}

/// Two boxes give a box, which is the only mask that engines and tiles take.
fn intersection<'c>(b: Builder<'c>, first: Value<'c>, second: Value<'c>) -> Value<'c> {
    let boxes = [first, second].map(|mask| mask.defined_by(vector::CREATE_MASK));
    let [Some(first_box), Some(second_box)] = boxes else {
        return b.binary(arith::ANDI, first, second);
    };
    let pairs = first_box.operands().into_iter().zip(second_box.operands());
    let bounds: Vec<_> = pairs.map(|(x, y)| b.index(x).min(y).value()).collect();
    vector::create_mask(b, &bounds).value(first.ty())
}
