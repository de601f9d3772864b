//! The operands of vector transfers.

use matrix_dialects::{Op, Value, vector};

/// The operands of a `vector.transfer_read` or a `vector.transfer_write`.
pub struct TransferOperands<'c> {
    pub vector: Value<'c>,
    /// A tensor or a memref.
    pub array: Value<'c>,
    pub indices: Vec<Value<'c>>,
    pub mask: Option<Value<'c>>,
}

impl<'c> TransferOperands<'c> {
    pub fn of(op: Op<'c>) -> Option<Self> {
        let (vector, array_group) = match op.name() {
            vector::TRANSFER_READ => (op.result(), 0),
            vector::TRANSFER_WRITE => (op.operand(0), 1),
            _ => return None,
        };
        let groups = op.operand_groups();
        Some(Self {
            vector,
            array: groups[array_group][0],
            indices: groups[array_group + 1].clone(),
            mask: groups[3].first().copied(),
        })
    }
}
