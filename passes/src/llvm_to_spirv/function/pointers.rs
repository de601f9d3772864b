//! The instructions that make, move and follow pointers.

use super::Function;
use crate::{
    llvm_to_spirv::{
        memory::{
            Address, Binding, Offset, Variable,
            cells::{Cells, store_value},
            length,
            steps::{Step, steps_of},
        },
        types::{Form, Layout, Run},
        values::{Lanes, cast::regroup, known},
    },
    spirv::{
        emit::{Emit, Lowered},
        integer::Int,
    },
};
use matrix_dialects::{
    Attribute, Op, Value, attr, llvm, llvm::ICmpPredicate, spirv, spirv::Storage,
};

/// An access is repeated for each.
const MOST_TARGETS: usize = 32;

impl<'c> Function<'_, 'c> {
    /// The start of the one memory that a value names.
    pub fn start_of(&self, pointer: Value<'c>) -> Address<'c> {
        let id = self
            .shared
            .memories
            .targets(pointer)
            .first()
            .map_or(-1, |&id| id as i64);
        Address {
            memory: self.b.word(id),
            offset: Offset::default(),
        }
    }

    /// `getelementptr`, and `llvm.spv.resource.getpointer`.
    pub fn element_pointer(&self, op: Op<'c>) -> Lowered<Address<'c>> {
        let start = self.address(op.operand(0))?;
        let mut offset = start.offset;
        for step in steps_of(op)? {
            offset = match step {
                Step::Bytes(bytes) => offset.plus(bytes),
                Step::Scaled(index, scale) => {
                    offset.plus_scaled(self.b, self.word_of(index, true)?, scale)
                }
            };
        }
        Ok(start.with(offset))
    }

    /// The elements in the range that the host has bound.
    pub fn buffer_length(&self, op: Op<'c>, handle: Value<'c>) -> Lowered<Lanes<'c>> {
        let (b, view) = (self.b, Binding::view(handle.ty())?);
        let stride = match Layout::of(view.contents)?.form {
            Form::Array(element, 0) if view.storage == Storage::Buffer && element.bytes > 0 => {
                element.bytes
            }
            _ => {
                return Err("only a storage buffer that is an array of size 0 has a length".into());
            }
        };
        self.access(op, handle, |cells, _| {
            let count = Int::new(b, length::cell_count(b, cells.base), 32);
            let bytes = count * count.like(cells.variable.cell_bytes() as i64);
            Ok(vec![(bytes / count.like(stride as i64)).lane()])
        })
    }

    /// The low 32 bits of an integer. Looking through extensions keeps 64-bit integers out of most kernels.
    pub fn word_of(&self, integer: Value<'c>, is_signed: bool) -> Lowered<Value<'c>> {
        let bits = integer.ty().bits().filter(|_| integer.ty().is_integer());
        let bits = bits.ok_or("an index must be one integer")?;
        match (known(integer), integer.definition()) {
            (Some(number), _) if bits >= 32 => Ok(self.b.word(number)),
            (_, Some(op)) if bits > 32 && (op.is(llvm::ZEXT) || op.is(llvm::SEXT)) => {
                self.word_of(op.operand(0), op.is(llvm::SEXT))
            }
            _ if bits > 64 => Err("an index may have at most 64 bits".into()),
            _ => Ok(Int::new(self.b, self.lanes(integer)?[0], bits)
                .resize(32, is_signed)
                .lane()),
        }
    }

    pub fn compare_pointers(&self, op: Op<'c>) -> Lowered<Value<'c>> {
        let b = self.b;
        let [x, y] = [self.address(op.operand(0))?, self.address(op.operand(1))?];
        let [x_offset, y_offset] = [x, y].map(|side| Int::new(b, side.offset.in_units(b, 1), 32));
        let same_memory = || b.test(spirv::I_EQUAL, &[x.memory, y.memory]);
        let equal = || {
            b.test(
                spirv::LOGICAL_AND,
                &[same_memory(), x_offset.equals(y_offset)],
            )
        };
        use ICmpPredicate::*;
        let order = match ICmpPredicate::of(op).expect("the op is verified") {
            Eq => return Ok(equal()),
            Ne => return Ok(b.test(spirv::LOGICAL_NOT, &[equal()])),
            // A pointer may step before the start of its memory, so offsets compare as signed numbers.
            Slt | Ult => Slt,
            Sle | Ule => Sle,
            Sgt | Ugt => Sgt,
            Sge | Uge => Sge,
        };
        let memories = Int::new(b, x.memory, 32).compare(order, Int::new(b, y.memory, 32));
        Ok(b.pick(same_memory(), x_offset.compare(order, y_offset), memories))
    }

    pub fn load(&self, op: Op<'c>) -> Lowered<Lanes<'c>> {
        let runs = Layout::of(op.result().ty())?.runs()?;
        self.access(op, op.operand(0), |cells, offset| {
            let lanes = runs
                .iter()
                .map(|&(start, run)| cells.load(offset.plus(start as i64), run));
            Ok(lanes.collect::<Lowered<Vec<_>>>()?.concat())
        })
    }

    pub fn store(&self, op: Op<'c>) -> Lowered<Lanes<'c>> {
        let value = op.operand(0);
        self.access(op, op.operand(1), |cells, offset| {
            cells.variable.check_writable()?;
            store_value(cells, offset, value.ty(), self.lanes(value)?).map(|()| Vec::new())
        })
    }

    /// `memset`, `memcpy` and `memmove`, as a loop.
    pub fn transfer(&self, op: Op<'c>) -> Lowered<Lanes<'c>> {
        let (b, step) = (self.b, self.shared.memories.granules.of_transfer(op));
        let count = Offset::of_bytes(self.word_of(op.operand(2), false)?).in_units(b, step);
        self.access(op, op.operand(0), |to, start| {
            to.variable.check_writable()?;
            let run = Run {
                lane: to.variable.cell,
                count: (step / to.variable.cell_bytes()) as usize,
            };
            if op.is(llvm::INTR_MEMSET) {
                let bytes = vec![self.lanes(op.operand(1))?[0]; step as usize];
                let lanes = regroup(b, &bytes, b.int_type(8), run.lane)?;
                return b
                    .count_to(count, |i| {
                        to.store(start.plus_scaled(b, i, step), run, &lanes)
                    })
                    .map(|()| Vec::new());
            }
            self.access(op, op.operand(1), |from, source| {
                b.count_to(count, |mut i| {
                    if op.is(llvm::INTR_MEMMOVE) {
                        let moves_up = b.test(
                            spirv::U_LESS_THAN,
                            &[source.in_units(b, 1), start.in_units(b, 1)],
                        );
                        let from_end = b.apply(
                            spirv::I_SUB,
                            &[b.apply(spirv::I_SUB, &[count, b.word(1)]), i],
                        );
                        i = b.pick(moves_up, from_end, i);
                    }
                    to.store(
                        start.plus_scaled(b, i, step),
                        run,
                        &from.load(source.plus_scaled(b, i, step), run)?,
                    )
                })?;
                Ok(Vec::new())
            })
        })
    }

    /// Builds an access once for each memory that the pointer can point into, under a test for that one.
    pub fn access(
        &self,
        op: Op<'c>,
        pointer: Value<'c>,
        build: impl Fn(&Cells<'_, 'c>, Offset<'c>) -> Lowered<Lanes<'c>>,
    ) -> Lowered<Lanes<'c>> {
        if op
            .attribute(attr::ORDERING)
            .and_then(Attribute::integer)
            .is_some_and(|order| order != 0)
        {
            return Err("atomic accesses are not supported".into());
        }
        let (b, address, memories) = (self.b, self.address(pointer)?, &self.shared.memories);
        let is_volatile = op.attribute(attr::VOLATILE_).is_some()
            || op.attribute(attr::ISVOLATILE) == Some(b.bool_attr(true));
        let targets = memories.targets(pointer).iter();
        let targets: Vec<_> = targets
            .filter_map(|&id| Some((id, memories.variable(id)?)))
            .collect();
        if targets.len() > MOST_TARGETS {
            return Err(format!(
                "a pointer may choose among at most {MOST_TARGETS} variables"
            ));
        }
        self.choose(&targets, address.memory, &|id, variable| {
            let base = match variable.global {
                Some(global) => b.address_of(global),
                None => *self
                    .bases
                    .get(&id)
                    .ok_or("this memory is never allocated")?,
            };
            build(
                &Cells {
                    b,
                    variable,
                    base,
                    is_volatile,
                },
                address.offset,
            )
        })
    }

    fn choose(
        &self,
        targets: &[(usize, &Variable<'c>)],
        chosen: Value<'c>,
        build: &dyn Fn(usize, &Variable<'c>) -> Lowered<Lanes<'c>>,
    ) -> Lowered<Lanes<'c>> {
        let b = self.b;
        match *targets {
            [] => Err("this pointer comes from no buffer, global or alloca".into()),
            [(id, variable)] => build(id, variable),
            [(id, variable), ref others @ ..] => b.branch(
                b.test(spirv::I_EQUAL, &[chosen, b.word(id as i64)]),
                |holds| match holds {
                    true => build(id, variable),
                    false => self.choose(others, chosen, build),
                },
            ),
        }
    }
}
