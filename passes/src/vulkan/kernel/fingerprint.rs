//! Tells whether two functions are the same but for their names and locations.

use matrix_dialects::{Op, Value};
use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
};

/// All that a function consists of. It loses nothing, since MLIR keeps each type and attribute
/// once, and a handle hashes as its address.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(Vec<u8>);

impl Fingerprint {
    pub fn of(function: Op) -> Self {
        let mut print = Self::default();
        let mut numbers: HashMap<Value, usize> = HashMap::new();
        for op in function.walk() {
            let mut attributes = op.attributes();
            attributes.retain(|(name, _)| *name != "sym_name");
            let operands: Vec<_> = op.operands().iter().map(|it| numbers[it]).collect();
            let blocks = op.regions().concat();
            let lengths: Vec<_> = blocks.iter().map(|block| block.ops().len()).collect();
            (op.name(), attributes, operands, lengths).hash(&mut print);
            let arguments = blocks.iter().flat_map(|block| block.arguments());
            for value in op.results().into_iter().chain(arguments) {
                value.ty().hash(&mut print);
                numbers.insert(value, numbers.len());
            }
        }
        print
    }
}

impl Hasher for Fingerprint {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a fingerprint is compared whole")
    }
}
