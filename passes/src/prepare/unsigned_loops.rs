//! Has each `scf.for unsigned` count its trips from zero, so that later steps know one kind of loop.

use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, Point, arith, scf};

pub static COUNT_UNSIGNED_LOOPS: Pass = Pass {
    name: "matrix-count-unsigned-loops",
    summary: "Spell scf.for unsigned as a signed loop over the number of the trip",
    options: &[],
    body: PassBody::Rewrite(count_all),
};

const UNSIGNED: &str = "unsignedCmp";

fn count_all<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    for op in root.find_all(scf::FOR) {
        if op.has_attribute(UNSIGNED) {
            count_trips(b, op);
        }
    }
    Ok(())
}

fn count_trips<'c>(b: Builder<'c>, op: Op<'c>) {
    b.move_before(op);
    let [start, end, step] = [0, 1, 2].map(|i| op.operand(i));
    let length = b.sub(b.binary(arith::MAXUI, start, end), start);
    let count = b.binary(arith::CEILDIVUI, length, step);
    op.remove_attribute(UNSIGNED);
    op.set_operand(0, b.index(0).value());
    op.set_operand(1, b.cast(arith::INDEX_CASTUI, count, b.index_type()));
    op.set_operand(2, b.index(1).value());

    let body = op.body().expect("a loop has a body");
    let trip = body.arguments()[0];
    b.move_to(Point::start_of(body));
    trip.retype(b.index_type(), || {
        let trip = b.cast(arith::INDEX_CASTUI, trip, start.ty());
        b.add(start, b.mul(trip, step))
    });
}
