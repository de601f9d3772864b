//! Turns `scf` ops, and what upstream's structuriser adds to them, into SPIR-V's selections and loops.
//!
//! Values cross the edge of a construct in variables, which drivers turn back into phis. Upstream's
//! own conversion has no `scf.index_switch`.

use super::refuse;
use crate::spirv::emit::{Emit, move_ops};
use matrix_dialects::{
    Attribute, Block, Builder, Failed, NewOp, Op, Point, Value, arith, attr, scf, spirv, ub,
};
use std::collections::HashMap;

/// MLIR's serialiser recurses into each construct.
const DEEPEST: usize = 256;

pub(super) fn lower<'c>(b: Builder<'c>, root: Op<'c>) -> Result<(), Failed> {
    let ops = root.walk();
    let mut depths = HashMap::new();
    for &op in &ops {
        let depth = op.parent().map_or(0, |parent| depths[&parent] + 1);
        if depth > DEEPEST {
            return Err(refuse(
                op,
                format!("branches and loops may nest at most {DEEPEST} deep"),
            ));
        }
        depths.insert(op, depth);
    }
    for op in ops.into_iter().filter(|op| op.block().is_some()) {
        b.move_before(op);
        let values = match op.name() {
            scf::IF => selections(b, op, &[(op.operand(0), [Some(0), Some(1)])]),
            scf::INDEX_SWITCH => switch(b, op),
            scf::WHILE => repetition(b, op),
            ub::POISON => vec![b.spirv(spirv::UNDEF, &[], op.result().ty())],
            // The rest are flags that say which way to go on.
            arith::CONSTANT => vec![b.literal(
                op.attribute(attr::VALUE).expect("the op is verified"),
                op.result().ty(),
            )],
            arith::TRUNCI => vec![b.test(spirv::I_NOT_EQUAL, &[op.operand(0), b.word(0)])],
            arith::INDEX_CASTUI => op.operands(),
            _ => continue,
        };
        b.replace(op, &values);
    }
    Ok(())
}

/// One selection after another, so that a long switch doesn't nest. Region 0 is the default.
fn switch<'c>(b: Builder<'c>, op: Op<'c>) -> Vec<Value<'c>> {
    let cases = op
        .attribute(attr::CASES)
        .and_then(Attribute::integers)
        .unwrap_or_default();
    let tests: Vec<_> = cases
        .iter()
        .map(|&case| b.test(spirv::I_EQUAL, &[op.operand(0), b.word(case)]))
        .collect();
    let any = (tests.iter().copied()).reduce(|any, test| b.test(spirv::LOGICAL_OR, &[any, test]));
    let default = (
        any.unwrap_or_else(|| b.number(b.int_type(1), 0)),
        [None, Some(0)],
    );
    let cases = tests
        .into_iter()
        .zip(1..)
        .map(|(test, region)| (test, [Some(region), None]));
    selections(b, op, &Vec::from_iter(cases.chain([default])))
}

/// For each condition, runs one of two regions of `op`. Exactly one region runs in all.
fn selections<'c>(
    b: Builder<'c>,
    op: Op<'c>,
    choices: &[(Value<'c>, [Option<usize>; 2])],
) -> Vec<Value<'c>> {
    let (results, regions) = (Variables::like(b, &op.results()), op.regions());
    for &(condition, arms) in choices {
        let [header, then, otherwise, merge] = construct(
            b,
            spirv::mlir_selection(b, b.dialect_attr("#spirv.selection_control<None>")),
        );
        b.at(Point::EndOf(header), || {
            branch_if(b, condition, [then, otherwise])
        });
        for (block, region) in [then, otherwise].into_iter().zip(arms) {
            b.at(Point::EndOf(block), || {
                if let Some(&body) = region.and_then(|region| regions[region].first()) {
                    results.store(&inline(b, body, &[]));
                }
                branch(b, merge);
            });
        }
    }
    results.load()
}

fn repetition<'c>(b: Builder<'c>, op: Op<'c>) -> Vec<Value<'c>> {
    let (state, results) = (
        Variables::like(b, &op.operands()),
        Variables::like(b, &op.results()),
    );
    state.store(&op.operands());
    let [entry, header, body, again, merge] = construct(
        b,
        spirv::mlir_loop(b, b.dialect_attr("#spirv.loop_control<None>")),
    );
    b.at(Point::EndOf(entry), || branch(b, header));
    b.at(Point::EndOf(header), || branch(b, body));
    let ending = b.at(Point::EndOf(body), || {
        let ending = inline(b, op.regions()[0][0], &state.load());
        results.store(&ending[1..]);
        branch_if(b, ending[0], [again, merge]);
        ending
    });
    b.at(Point::EndOf(again), || {
        state.store(&inline(b, op.regions()[1][0], &ending[1..]));
        branch(b, header);
    });
    results.load()
}

/// The blocks of a new selection or loop. The last is its merge block, and is complete.
fn construct<'c, const N: usize>(b: Builder<'c>, new: NewOp<'c>) -> [Block<'c>; N] {
    let op = new.build();
    let blocks = std::array::from_fn(|_| op.append_block(0));
    b.at(Point::EndOf(blocks[N - 1]), || {
        spirv::mlir_merge(b, &[]).build()
    });
    blocks
}

/// Moves a block's ops to the end of the current one, and returns what its terminator took.
fn inline<'c>(b: Builder<'c>, body: Block<'c>, arguments: &[Value<'c>]) -> Vec<Value<'c>> {
    for (parameter, &argument) in body.arguments().into_iter().zip(arguments) {
        parameter.replace_uses_with(argument);
    }
    let yielded = body.yielded();
    b.erase(body.terminator().expect("the op is verified"));
    move_ops(b, body, b.point().block());
    yielded
}

fn branch<'c>(b: Builder<'c>, to: Block<'c>) {
    spirv::branch(b, &[]).successors(&[to]).build();
}

fn branch_if<'c>(b: Builder<'c>, condition: Value<'c>, to: [Block<'c>; 2]) {
    let op = spirv::branch_conditional(b, condition, &[], &[]);
    op.successors(&to).build();
}

/// One variable for each of some values, with its type.
struct Variables<'c>(Builder<'c>, Vec<(Value<'c>, matrix_dialects::Type<'c>)>);

impl<'c> Variables<'c> {
    fn like(b: Builder<'c>, values: &[Value<'c>]) -> Self {
        Self(
            b,
            values
                .iter()
                .map(|value| (b.variable(value.ty()), value.ty()))
                .collect(),
        )
    }

    fn load(&self) -> Vec<Value<'c>> {
        self.1
            .iter()
            .map(|&(variable, ty)| self.0.spirv(spirv::LOAD, &[variable], ty))
            .collect()
    }

    fn store(&self, values: &[Value<'c>]) {
        for (&(variable, _), &value) in self.1.iter().zip(values) {
            if value.defined_by(spirv::UNDEF).is_none() {
                self.0.op(spirv::STORE).operands(&[variable, value]).build();
            }
        }
    }
}
