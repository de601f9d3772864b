//! The vectors that an `scf.if` yields on a device, whose host takes the branch and can hold none.

use super::{Raiser, transfer::write_whole};
use matrix_dialects::{Op, Point};

impl<'c> Raiser<'c> {
    pub(super) fn yield_in_memory(&mut self, op: Op<'c>) {
        let b = self.b;
        for result in op.results().into_iter().filter(|it| it.ty().is_vector()) {
            let ty = result.ty();
            let buffer = (self.temporaries).allocate(b, ty.element(), &ty.vector_shape());
            for block in op.regions().into_iter().flatten() {
                let terminator = block.terminator().expect("a branch yields");
                let vector = terminator.operand(result.position());
                b.at(Point::Before(terminator), || write_whole(b, vector, buffer));
            }
            result.replace_uses_with(b.at(Point::after(op), || self.read_back(buffer, ty)));
        }
    }
}
