//! Ends a long block after each of its loops and branches. Upstream's lowering of such an op moves
//! all that follows it to a new block, which takes time with the square of the block's length.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Point, cf, func};

pub static SPLIT_LONG_BLOCKS: Pass = Pass {
    name: "matrix-split-long-blocks",
    summary: "Start a new block after each loop and branch of a long function",
    options: &[],
    body: PassBody::Rewrite(split_long_blocks),
};

/// With fewer loops and branches, the moves cost less than the extra blocks.
const MOST_SPLITS: usize = 32;

fn split_long_blocks<'c>(b: Builder<'c>, module: Op<'c>, _: &Options) -> Result<(), Failed> {
    let splits = |op: &Op| op.dialect() == "scf";
    for function in module.find_all(func::FUNC) {
        let [block] = function.regions()[0][..] else {
            continue;
        };
        let ops = block.ops();
        if ops.iter().filter(|op| splits(op)).count() <= MOST_SPLITS {
            continue;
        }
        let mut last = block;
        for run in ops.split_inclusive(splits).skip(1) {
            let next = function.append_block(0);
            b.move_to(Point::EndOf(next));
            run.iter().for_each(|&op| b.adopt(op));
            b.move_to(Point::EndOf(last));
            b.set_location(run[0].location());
            cf::br(b, &[]).successors(&[next]).build();
            last = next;
        }
    }
    Ok(())
}
