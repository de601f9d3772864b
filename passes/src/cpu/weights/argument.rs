//! For a function `f` with arguments marked `matrix.packed`, adds `f_pack_N`, which packs argument
//! N, and `f_packed`, which takes the results in their place.

use crate::{
    checks::require,
    contraction::{Contraction, Dimension},
    cpu::{
        KERNEL_STEM, call_outlined,
        decode::compress,
        nest::{Block, Tiling},
        plan::{PackedLayout, Placement},
        pointer::Operand,
        pointer::Pointer,
        scratch::{CACHE_LINE, Scratch, aligned_bytes, start_of, with_scratch},
    },
    memory::{PACKED_MARK as MARK, fill, final_users},
};
use matrix_dialects::{Builder, Failed, Op, Point, Value, arith, attr, func, memref};
use std::{
    cell::RefCell,
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

/// Ends the name of the copy of a function that takes packed arguments.
pub const PACKED_SUFFIX: &str = "_packed";

/// What each contraction needs of the marked arguments, by function and position.
#[derive(Default)]
pub struct PackedArguments(RefCell<HashMap<(String, usize), Vec<PackedLayout>>>);

fn marked(function: Op<'_>) -> Vec<Value<'_>> {
    let mut arguments = function.body().map(|it| it.arguments()).unwrap_or_default();
    let mark = |it: &Value| function.argument_attribute(it.position(), MARK);
    arguments.retain(|it| mark(it).is_some_and(|mark| mark.integer() != Some(0)));
    arguments
}

fn key(argument: Value) -> (String, usize) {
    let function = argument.block().parent().symbol_name();
    (function.unwrap_or_default(), argument.position())
}

fn refusal(at: Op, argument: Value) -> Failed {
    let position = argument.position();
    at.error(format!(
        "argument {position} is marked '{MARK}', so it can only be a factor of contractions, at static offsets"
    ))
}

/// Where each of an argument's packed copies starts, and where the last one ends.
fn borders(copies: &[PackedLayout]) -> Vec<i64> {
    let ends = copies.iter().scan(0, |end, it| {
        *end += (it.bytes() as u64).next_multiple_of(CACHE_LINE as u64) as i64;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

fn claim_name<'c>(b: Builder<'c>, function: Op<'c>, name: String) -> Result<String, Failed> {
    match b.fresh_symbol(&name) == name {
        true => Ok(name),
        false => Err(function.error(format!("'{MARK}' needs the name '{name}', which is taken"))),
    }
}

impl PackedArguments {
    /// Copies each function that has marks. Only the copy keeps them.
    pub fn copy_functions<'c>(b: Builder<'c>, module: Op<'c>) -> Result<Vec<Op<'c>>, Failed> {
        let mut copies = Vec::new();
        for function in module.find_all(func::FUNC) {
            let arguments = marked(function);
            if arguments.is_empty() {
                continue;
            }
            for &argument in &arguments {
                let (ty, position) = (argument.ty(), argument.position());
                if !ty.is_memref()
                    || ty != ty.element().memref(&ty.shape())
                    || ty.shape().contains(&None)
                {
                    return Err(function.error(format!(
                        "argument {position} is marked '{MARK}', which needs a static shape and the default layout"
                    )));
                }
                let mut users = final_users(argument).into_iter();
                if let Some(user) = users.find(|it| it.dialect() != "linalg") {
                    return Err(refusal(user, argument));
                }
            }
            b.move_to(Point::after(function));
            let name = claim_name(b, function, key(arguments[0]).0 + PACKED_SUFFIX)?;
            let copy = b.clone_op(function, &mut HashMap::new());
            copy.set_attribute(attr::SYM_NAME, b.string_attr(&name));
            copies.push(copy);
            for argument in arguments {
                function.set_argument_attribute(argument.position(), MARK, b.bool_attr(false));
            }
        }
        Ok(copies)
    }

    /// Refuses a contraction that has a marked argument anywhere but in its factors.
    pub fn check(contraction: &Contraction) -> Result<(), Failed> {
        match contraction
            .result_views()
            .into_iter()
            .find(|view| view.is_marked_packed())
        {
            Some(view) => Err(refusal(view.buffer.block().parent(), view.buffer)),
            None => Ok(()),
        }
    }

    /// Makes room in a marked argument for the copy that one factor needs.
    pub fn reserve<'c>(
        &self,
        b: Builder<'c>,
        weights: Option<PackedLayout>,
        argument: Value<'c>,
    ) -> Result<Operand<'c>, Failed> {
        let weights = weights.ok_or_else(|| refusal(argument.block().parent(), argument))?;
        let mut all = self.0.borrow_mut();
        let copies = all.entry(key(argument)).or_default();
        let bytes = start_of(b, argument).cast(b.int_type(8));
        let packed = weights.packed_at(bytes.at(borders(copies)[copies.len()]));
        copies.push(weights);
        Ok(packed)
    }

    /// Gives a lowered copy its new argument types, and adds and returns the functions that make such arguments.
    pub fn finish<'c>(
        &self,
        b: Builder<'c>,
        function: Op<'c>,
        target: &str,
        checks: bool,
    ) -> Result<Vec<Op<'c>>, Failed> {
        let mut packs = Vec::new();
        for argument in marked(function) {
            let mut users = final_users(argument).into_iter();
            if let Some(user) = users.find(|it| it.dialect() == "linalg") {
                return Err(refusal(user, argument));
            }
            let (name, position) = key(argument);
            let copies = self
                .0
                .borrow_mut()
                .remove(&key(argument))
                .unwrap_or_default();
            let name = format!(
                "{}_pack_{position}",
                &name[..name.len() - PACKED_SUFFIX.len()]
            );
            let tag = tag(target, &copies);
            b.move_before(function);
            let pack = b.function(
                &claim_name(b, function, name)?,
                &[argument.ty()],
                |source| vec![pack_all(b, source[0], &copies, tag)],
            );
            b.adopt(pack);
            packs.push(pack);

            // Kernels only take its address, so a view of the old type will do for them.
            let (old_type, uses) = (argument.ty(), argument.uses());
            argument.set_type(pack.body().expect("it has a body").yielded()[0].ty());
            b.move_to(Point::after_definition(argument));
            if checks {
                let found = b.cast(
                    arith::INDEX_CAST,
                    tag_in(b, argument, &copies).load(),
                    b.index_type(),
                );
                let message = format!(
                    "argument {position} must come from @{} of this same code",
                    pack.symbol_name().unwrap_or_default()
                );
                require(b.index(found).equals(tag), &message);
            }
            let view = memref::view(b, argument, b.index(0).value(), &[]).value(old_type);
            uses.iter()
                .for_each(|it| it.op.set_operand(it.operand, view));
            function.set_argument_attribute(position, MARK, b.bool_attr(false));
        }
        b.update_function_type(function);
        Ok(packs)
    }
}

/// A number that differs wherever the packed forms could.
fn tag(target: &str, copies: &[PackedLayout]) -> i64 {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), target).hash(&mut hasher);
    copies.iter().for_each(|it| it.hash_layout(&mut hasher));
    hasher.finish().cast_signed()
}

/// It comes after the last copy.
fn tag_in<'c>(b: Builder<'c>, packed: Value<'c>, copies: &[PackedLayout]) -> Pointer<'c> {
    start_of(b, packed)
        .at(borders(copies)[copies.len()])
        .cast(b.int_type(64))
}

fn pack_all<'c>(b: Builder<'c>, source: Value<'c>, copies: &[PackedLayout], tag: i64) -> Value<'c> {
    let borders = borders(copies);
    let packed = aligned_bytes(b.index(borders[copies.len()] + CACHE_LINE));
    fill(b, packed, b.zero(b.int_type(8)));
    tag_in(b, packed, copies).store(b.int(b.int_type(64), tag));
    for (weights, &start) in copies.iter().zip(&borders) {
        let from = Operand {
            origin: start_of(b, source).at(weights.offset),
            strides: b.indices(&weights.strides),
            has_one_panel: false,
        };
        let to = weights.packed_at(start_of(b, packed).at(start));
        let dimension = |&(role, size)| Dimension {
            role,
            size: b.index(size),
        };
        let dimensions: Vec<_> = weights.dimensions.iter().map(dimension).collect();
        // Narrow weights are first packed as the instruction takes them, a panel at a time.
        let mut wide = weights.plan;
        if wide.storage[weights.side].take().is_some() {
            wide.placements[weights.side] = Placement::Scratch;
            (wide.unroll, wide.block_bytes) = (weights.plan.block_multiple(), 1);
        }
        call_outlined(b, KERNEL_STEM, || {
            with_scratch(b, &wide, &dimensions, None, |scratch| {
                wide.microkernel.enter(b, &|| {
                    let tiling = [&wide, &weights.plan].map(|it| Tiling::new(b, it, &dimensions));
                    pack_one(weights, &tiling, [&from, &to], scratch);
                });
            });
        });
    }
    packed
}

fn pack_one<'c>(
    PackedLayout { plan, side, .. }: &PackedLayout,
    [tiling, stored]: &[Tiling<'_, 'c>; 2],
    [from, to]: [&Operand<'c>; 2],
    scratch: &Scratch<'c>,
) {
    let (b, side, steps) = (scratch.staging.b, *side, tiling.depth.tiles);
    tiling.batch.for_each(tiling.batch.all(), |_, batch| {
        tiling.widths[side].for_each(tiling.widths[side].all(), |tile, span| {
            b.for_each(0, steps, scratch.blocks.steps, |first| {
                let steps = first..steps.min(first + scratch.blocks.steps);
                let (block, cells) = (
                    Block { batch, steps },
                    stored.stored(side, to, (batch, tile), first),
                );
                if plan.storage[side].is_none() {
                    return tiling.pack(side, from, &block, span, cells, scratch.staging);
                }
                let panel = tiling.cells(side, scratch.packed[side], b.index(0));
                tiling.pack(side, from, &block, span, panel, scratch.staging);
                compress(
                    plan,
                    side,
                    panel.origin,
                    [block.step_count(), span.size],
                    cells,
                );
            });
        });
    });
}
