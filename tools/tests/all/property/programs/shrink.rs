//! Makes a failing program smaller.

use super::program::{Block, Id, Program};

/// Takes results and statements away for as long as the program `fails`, in at most `tries` tries.
pub fn shrink(mut program: Program, tries: u64, fails: impl Fn(&Program) -> bool) -> Program {
    let (mut next, mut has_shrunk) = (0, false);
    for _ in 0..tries {
        let mut candidates = smaller(&program);
        if next >= candidates.len() {
            if !has_shrunk || candidates.is_empty() {
                break;
            }
            (next, has_shrunk) = (0, false);
        }
        match candidates.swap_remove(next) {
            candidate if fails(&candidate) => (program, has_shrunk) = (candidate, true),
            _ => next += 1,
        }
    }
    program
}

fn smaller(program: &Program) -> Vec<Program> {
    let fewer_results = (0..program.body.yielded.len()).map(|i| {
        let mut body = program.body.clone();
        body.yielded.remove(i);
        body
    });
    let bodies = fewer_results.chain(without_a_statement(program, &program.body));
    let valid = bodies.filter(|body| body.captures().is_empty());
    valid
        .map(|body| Program {
            body,
            ..program.clone()
        })
        .collect()
}

/// The block without each statement in turn, with operands standing in for the results.
fn without_a_statement(program: &Program, block: &Block) -> Vec<Block> {
    let mut blocks = Vec::new();
    for (i, statement) in block.statements.iter().enumerate().rev() {
        let mut shorter = block.clone();
        shorter.statements.remove(i);
        for &result in &statement.results {
            let mut others = statement
                .operands
                .iter()
                .rev()
                .chain(&program.body.arguments);
            if let Some(&other) = others.find(|&&id| program.types[id] == program.types[result])
                && program.types[result].kind != super::Kind::Memref
            {
                rename(&mut shorter, result, other);
            }
        }
        blocks.push(shorter);
        for (j, inner) in statement.blocks.iter().enumerate() {
            for inner in without_a_statement(program, inner) {
                blocks.push(block.clone());
                blocks.last_mut().unwrap().statements[i].blocks[j] = inner;
            }
        }
    }
    blocks
}

fn rename(block: &mut Block, old: Id, new: Id) {
    let replace = |ids: &mut [Id]| {
        ids.iter_mut()
            .filter(|id| **id == old)
            .for_each(|id| *id = new)
    };
    replace(&mut block.yielded);
    for statement in &mut block.statements {
        replace(&mut statement.operands);
        statement
            .blocks
            .iter_mut()
            .for_each(|inner| rename(inner, old, new));
    }
}
