//! Imported IR holds accumulators and pairs in vectors of bits. LLVM compiles few operations on
//! those rightly, so each is spelled with `ppc_mma` ops here, or refused.

use super::{CAST, Register, bitcast, carry::NOT_IN_SIGNATURES, convert_register, slot_type};
use matrix_dialects::{
    Builder, Failed, Op, Options, Pass, PassBody, Value, arith, attr, llvm, ppc_mma::Slot, ub,
    vector,
};

pub static LEGALIZE: Pass = Pass {
    name: "ppc-mma-legalize",
    summary: "Replace or refuse what LLVM miscompiles on vector<512xi1> and vector<256xi1>",
    options: &[],
    body: PassBody::Rewrite(legalize),
};

fn legalize<'c>(b: Builder<'c>, root: Op<'c>, _: &Options) -> Result<(), Failed> {
    let registers = Register::both(b);
    for function in root.functions() {
        let is_register = |ty| registers.iter().any(|it| it.llvm_type == ty || it.ty == ty);
        if function.signature_types().into_iter().any(is_register) {
            return Err(function.error(NOT_IN_SIGNATURES));
        }
        let ops = function.walk();
        // Without the engine these types are ordinary masks, and the function is compiled as such.
        if !ops.iter().any(|op| op.dialect() == "ppc_mma") {
            continue;
        }
        for op in ops {
            let types: Vec<_> = op
                .results()
                .into_iter()
                .chain(op.operands())
                .map(Value::ty)
                .collect();
            let register = types
                .iter()
                .find_map(|&ty| registers.into_iter().find(|it| it.llvm_type == ty));
            if let Some(register) = register.filter(|_| !only_forwards(op)) {
                // Such a variable shows as optimised out. Keeping it would cost moves out of the engine.
                if op.is(llvm::INTR_DBG_VALUE) {
                    b.erase(op);
                    continue;
                }
                b.move_before(op);
                let results = register.replacement(op).ok_or_else(|| {
                    op.error(format!(
                        "'{}' can't work on {} in a function with ppc_mma ops, where that type is an MMA register",
                        op.name(),
                        register.llvm_type
                    ))
                })?;
                b.replace(op, &results);
            }
        }
    }
    Ok(())
}

fn only_forwards(op: Op) -> bool {
    op.is(CAST) || op.dialect() == "scf" || !op.successors().is_empty()
}

impl<'c> Register<'c> {
    fn replacement(self, op: Op<'c>) -> Option<Vec<Value<'c>>> {
        let b = self.b;
        let typed = |value| convert_register(b, value, self.ty);
        let is_plain = !op.has_attribute(attr::VOLATILE_);
        let register = match (op.name(), &op.operands()[..]) {
            (llvm::LOAD, &[address]) if is_plain => self.load(address),
            (llvm::STORE, &[value, address]) if is_plain => {
                self.store(typed(value), address);
                return Some(Vec::new());
            }
            (llvm::FREEZE, &[value]) => typed(value),
            (llvm::MLIR_ZERO | llvm::MLIR_UNDEF | llvm::MLIR_POISON | ub::POISON, _) => self.zero(),
            (llvm::MLIR_CONSTANT | arith::CONSTANT, _)
                if op.attribute(attr::VALUE)?.splat()?.integer()? == 0 =>
            {
                self.zero()
            }
            (llvm::SELECT | arith::SELECT, &[condition, then, otherwise])
                if !condition.ty().is_vector() =>
            {
                self.select(condition, typed(then), typed(otherwise))
            }
            (llvm::BITCAST | vector::BITCAST, &[data]) if data.ty() != self.llvm_type => {
                self.split(data)
            }
            (llvm::BITCAST | vector::BITCAST, &[value]) if op.result().ty() != self.llvm_type => {
                return Some(vec![bitcast(b, self.join(typed(value)), op.result().ty())]);
            }
            _ => return None,
        };
        Some(vec![convert_register(b, register, self.llvm_type)])
    }

    fn row_address(self, address: Value<'c>, row: usize) -> Value<'c> {
        let b = self.b;
        llvm::getelementptr(
            b,
            address,
            &[],
            b.i32_array_attr(&[row as i32]),
            slot_type(b, Slot::Row).to_attribute(),
        )
        .value(address.ty())
    }

    fn load(self, address: Value<'c>) -> Value<'c> {
        let b = self.b;
        let row = |row| {
            let load = llvm::load(b, self.row_address(address, row));
            load.attribute(attr::ALIGNMENT, b.i64_attr(1))
                .value(slot_type(b, Slot::Row))
        };
        self.assemble(&(0..self.rows).map(row).collect::<Vec<_>>())
    }

    fn store(self, register: Value<'c>, address: Value<'c>) {
        for (row, value) in self.disassemble(register).into_iter().enumerate() {
            let store = llvm::store(self.b, value, self.row_address(address, row));
            store.attribute(attr::ALIGNMENT, self.b.i64_attr(1)).build();
        }
    }

    fn bytes(self, first: Value<'c>, second: Value<'c>, range: std::ops::Range<i32>) -> Value<'c> {
        let (b, lanes) = (self.b, range.collect::<Vec<_>>());
        let shuffle = llvm::shufflevector(b, first, second, b.i32_array_attr(&lanes));
        shuffle.value(b.int_type(8).vector(&[lanes.len() as i64]))
    }

    /// The register that storing `data` and loading it again would give.
    fn split(self, data: Value<'c>) -> Value<'c> {
        let bytes = self.b.cast(
            llvm::BITCAST,
            data,
            self.b.int_type(8).vector(&[16 * self.rows as i64]),
        );
        let row = |row| self.bytes(bytes, bytes, 16 * row..16 * (row + 1));
        self.assemble(&(0..self.rows as i32).map(row).collect::<Vec<_>>())
    }

    fn join(self, register: Value<'c>) -> Value<'c> {
        let (mut parts, mut length) = (self.disassemble(register), 16);
        while parts.len() > 1 {
            length *= 2;
            parts = parts
                .chunks(2)
                .map(|two| self.bytes(two[0], two[1], 0..length))
                .collect();
        }
        parts[0]
    }
}
