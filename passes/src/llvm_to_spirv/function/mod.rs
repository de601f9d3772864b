//! Converts one `llvm.func` to a `func.func` of `spirv` ops, with the same branches.

mod initial;
mod pointers;

use super::{
    EntryPoint,
    branches::{edges, reachable_blocks},
    builtins::{Builtins, LANE_INDEX},
    memory::{Address, Memories, Offset},
    refuse,
    types::{is_address, lane_type, lanes_of},
    values::{self, Lanes, unsupported},
};
use crate::spirv::emit::{Emit, Lowered, types_of};
use matrix_dialects::{
    Attribute, Block, Builder, Failed, Op, OpName, Point, Type, Value, attr, cf, func, llvm, spirv,
};
use std::collections::HashMap;

/// Structuring takes more than linear time in a function's blocks.
const MOST_BLOCKS: usize = 4096;
/// The most lanes that the instructions of a module may take and give in all.
const MOST_WORK: usize = 1 << 21;

/// For `WaveGetLaneIndex` clang calls this function, and no intrinsic.
const GET_LANE_INDEX: &str = "__hlsl_wave_get_lane_index";

/// Ops that only inform an optimiser.
const HINTS: &[OpName] = &[
    llvm::INTR_ASSUME,
    llvm::INTR_EXPERIMENTAL_NOALIAS_SCOPE_DECL,
    llvm::INTR_LIFETIME_END,
    llvm::INTR_LIFETIME_START,
];

/// What the functions of a module have in common.
pub(super) struct Shared<'c> {
    pub memories: Memories<'c>,
    pub builtins: Builtins<'c>,
    work: usize,
}

impl<'c> Shared<'c> {
    pub fn new(b: Builder<'c>, root: Op<'c>, functions: &[Op<'c>]) -> Result<Self, Failed> {
        if let Some(&function) = functions
            .iter()
            .find(|function| function.regions()[0].len() > MOST_BLOCKS)
        {
            return Err(refuse(
                function,
                format!(
                    "a function may have at most {MOST_BLOCKS} blocks, with its helpers inlined"
                ),
            ));
        }
        Ok(Self {
            memories: Memories::declare(b, root, functions)?,
            builtins: Builtins::default(),
            work: 0,
        })
    }
}

/// What an LLVM value has become.
#[derive(Clone)]
pub(super) enum Converted<'c> {
    Lanes(Lanes<'c>),
    Address(Address<'c>),
}

/// A function under conversion.
pub(super) struct Function<'s, 'c> {
    pub b: Builder<'c>,
    pub shared: &'s mut Shared<'c>,
    pub entry: Option<&'s EntryPoint>,
    /// The address of each memory that belongs to this function, by the memory's number.
    pub bases: HashMap<usize, Value<'c>>,
    /// Whether its barriers order buffers as well as workgroup memory.
    pub orders_buffers: bool,
    results: Vec<Type<'c>>,
    values: HashMap<Value<'c>, Converted<'c>>,
    blocks: HashMap<Block<'c>, Block<'c>>,
}

/// Builds the new function at the insertion point.
pub(super) fn convert<'c>(
    b: Builder<'c>,
    old: Op<'c>,
    entry: Option<&EntryPoint>,
    shared: &mut Shared<'c>,
) -> Result<(), Failed> {
    b.set_location(old.location());
    let name = b.string_attr(&old.symbol_name().unwrap_or_default());
    let new = b
        .op(func::FUNC)
        .attribute(attr::SYM_NAME, name)
        .regions(1)
        .build();
    let order = reachable_blocks(old);
    let mut function = Function {
        b,
        orders_buffers: shared.memories.exchanges_through_buffers(old),
        shared,
        entry,
        bases: HashMap::new(),
        results: Vec::new(),
        values: HashMap::new(),
        blocks: order
            .iter()
            .map(|&block| (block, new.append_block(0)))
            .collect(),
    };
    b.at(Point::EndOf(function.blocks[&order[0]]), || {
        let ty = function
            .signature(old, order[0])
            .map_err(|why| refuse(old, why))?;
        new.set_attribute(attr::FUNCTION_TYPE, ty.to_attribute());
        order
            .iter()
            .try_for_each(|&block| function.block(block, block == order[0]))
    })
}

impl<'c> Function<'_, 'c> {
    pub fn lanes(&self, value: Value<'c>) -> Lowered<&[Value<'c>]> {
        match self.values.get(&value) {
            Some(Converted::Lanes(lanes)) => Ok(lanes),
            _ => Err("a pointer or a handle is not supported here".into()),
        }
    }

    pub fn address(&self, value: Value<'c>) -> Lowered<Address<'c>> {
        match self.values.get(&value) {
            Some(Converted::Address(address)) => Ok(*address),
            _ => Err(format!("a pointer is needed here, not {}", value.ty())),
        }
    }

    fn signature(&mut self, old: Op<'c>, first: Block<'c>) -> Lowered<Type<'c>> {
        let (b, block) = (self.b, self.blocks[&first]);
        let single = |ty| match lanes_of(ty)?[..] {
            [lane] => lane_type(b, lane),
            _ => Err(format!(
                "only a function that an entry point calls can take or return {ty}"
            )),
        };
        for parameter in first.arguments() {
            let converted = match self.shared.memories.only_target(parameter) {
                Some((id, variable)) => {
                    self.bases.insert(
                        id,
                        block.add_argument(variable.contents(b)?.spirv_pointer(variable.storage)),
                    );
                    Converted::Address(self.start_of(parameter))
                }
                None => Converted::Lanes(vec![block.add_argument(single(parameter.ty())?)]),
            };
            self.values.insert(parameter, converted);
        }
        let ty = old.attribute(attr::FUNCTION_TYPE).and_then(Attribute::ty);
        self.results
            .extend(ty.and_then(Type::llvm_result).map(single).transpose()?);
        Ok(b.function_type(&types_of(&block.arguments()), &self.results))
    }

    fn block(&mut self, old: Block<'c>, is_first: bool) -> Result<(), Failed> {
        self.b.move_to(Point::EndOf(self.blocks[&old]));
        for phi in old.arguments().into_iter().filter(|_| !is_first) {
            let user = || phi.uses().first().map_or(old.parent(), |user| user.op);
            self.phi(phi, self.blocks[&old])
                .map_err(|why| refuse(user(), why))?;
        }
        for op in old.ops() {
            self.b.set_location(op.location());
            let converted = self.instruction(op).map_err(|why| refuse(op, why))?;
            self.values
                .extend(op.results().first().map(|&result| (result, converted)));
            self.count_work(op).map_err(|why| refuse(op, why))?;
        }
        Ok(())
    }

    fn count_work(&mut self, op: Op<'c>) -> Lowered<()> {
        let values = op.operands().into_iter().chain(op.results());
        self.shared.work += values
            .map(|value| self.lanes(value).map_or(1, <[_]>::len))
            .sum::<usize>();
        match self.shared.work {
            ..=MOST_WORK => self.b.check_size(),
            _ => Err(format!(
                "a module's instructions may have at most {MOST_WORK} scalar operands and results"
            )),
        }
    }

    /// A pointer crosses a branch as its offset and, if it has several targets, the number of one.
    fn phi(&mut self, phi: Value<'c>, block: Block<'c>) -> Lowered<()> {
        let b = self.b;
        let converted = if is_address(phi.ty()) {
            let mut address = self
                .start_of(phi)
                .with(Offset::of_bytes(block.add_argument(b.int_type(32))));
            if self.shared.memories.targets(phi).len() > 1 {
                address.memory = block.add_argument(b.int_type(32));
            }
            Converted::Address(address)
        } else {
            let lanes = lanes_of(phi.ty())?
                .into_iter()
                .map(|lane| Ok(block.add_argument(lane_type(b, lane)?)));
            Converted::Lanes(lanes.collect::<Lowered<_>>()?)
        };
        self.values.insert(phi, converted);
        Ok(())
    }

    /// The arguments with which to branch to a block.
    fn pass(&self, (block, values): &(Block<'c>, Vec<Value<'c>>)) -> Lowered<Lanes<'c>> {
        let mut arguments = Vec::new();
        for (phi, &value) in block.arguments().into_iter().zip(values) {
            if is_address(phi.ty()) {
                let address = self.address(value)?;
                arguments.push(address.offset.in_units(self.b, 1));
                arguments.extend(
                    (self.shared.memories.targets(phi).len() > 1).then_some(address.memory),
                );
            } else {
                arguments.extend(self.lanes(value)?);
            }
        }
        Ok(arguments)
    }

    fn instruction(&mut self, op: Op<'c>) -> Lowered<Converted<'c>> {
        let b = self.b;
        if op.is(llvm::CALL_INTRINSIC) {
            return self.intrinsic(op);
        }
        if op.is(llvm::CALL) {
            let callee = op.attribute(attr::CALLEE).and_then(Attribute::string);
            let gives_word = types_of(&op.results()) == [b.int_type(32)];
            if callee.as_deref() == Some(GET_LANE_INDEX) && gives_word {
                return Ok(Converted::Lanes(vec![
                    self.shared.builtins.scalar(b, LANE_INDEX),
                ]));
            }
            return Err(match callee {
                Some(name) => format!(
                    "@{name} can't be inlined: a helper must be defined in this module, be called with its own type, and not be recursive or variadic"
                ),
                None => "a call must name its function and have that function's type".into(),
            });
        }
        if op
            .results()
            .first()
            .is_some_and(|result| is_address(result.ty()))
        {
            return self.pointer(op).map(Converted::Address);
        }
        Ok(Converted::Lanes(match op.name() {
            name if HINTS.contains(&name) => Vec::new(),
            llvm::BR | llvm::COND_BR | llvm::RETURN | llvm::UNREACHABLE => {
                self.terminator(op).map(|()| Vec::new())?
            }
            llvm::LOAD => self.load(op)?,
            llvm::STORE => self.store(op)?,
            llvm::INTR_MEMCPY | llvm::INTR_MEMMOVE | llvm::INTR_MEMSET => self.transfer(op)?,
            llvm::ICMP if is_address(op.operand(0).ty()) => vec![self.compare_pointers(op)?],
            _ if op.operands().iter().any(|operand| is_address(operand.ty())) => {
                return Err(unsupported());
            }
            _ if let Some(lanes) = values::constant(b, op)? => lanes,
            _ => {
                let operands = op
                    .operands()
                    .into_iter()
                    .map(|operand| Ok(self.lanes(operand)?.to_vec()));
                values::compute(b, op, &operands.collect::<Lowered<Vec<_>>>()?)?
            }
        }))
    }

    fn pointer(&mut self, op: Op<'c>) -> Lowered<Address<'c>> {
        let b = self.b;
        match op.name() {
            llvm::ALLOCA | llvm::MLIR_ADDRESSOF => self
                .instantiate(op.result())
                .map(|()| self.start_of(op.result())),
            llvm::MLIR_ZERO | llvm::MLIR_UNDEF | llvm::MLIR_POISON => {
                Ok(self.start_of(op.result()))
            }
            llvm::ADDRSPACECAST | llvm::BITCAST | llvm::FREEZE => self.address(op.operand(0)),
            llvm::GETELEMENTPTR => self.element_pointer(op),
            llvm::SELECT => {
                let condition = self.lanes(op.operand(0))?[0];
                let arms = [self.address(op.operand(1))?, self.address(op.operand(2))?];
                let [then, otherwise] = arms.map(|arm| arm.offset.in_units(b, 1));
                let offset = Offset::of_bytes(b.pick(condition, then, otherwise));
                Ok(Address {
                    memory: b.pick(condition, arms[0].memory, arms[1].memory),
                    offset,
                })
            }
            _ => Err(unsupported()),
        }
    }

    fn terminator(&self, op: Op<'c>) -> Lowered<()> {
        let b = self.b;
        let successors: Vec<_> = op
            .successors()
            .iter()
            .map(|block| self.blocks[block])
            .collect();
        match &edges(op)[..] {
            [only] => cf::br(b, &self.pass(only)?),
            [then, otherwise] => {
                let condition = self.lanes(op.operand(0))?;
                b.op(cf::COND_BR).operand_groups(&[
                    condition,
                    &self.pass(then)?,
                    &self.pass(otherwise)?,
                ])
            }
            _ => func::r#return(
                b,
                &match op.operands().first() {
                    Some(&result) => self.lanes(result)?.to_vec(),
                    None => self
                        .results
                        .iter()
                        .map(|&ty| b.spirv(spirv::UNDEF, &[], ty))
                        .collect(),
                },
            ),
        }
        .successors(&successors)
        .build();
        Ok(())
    }
}
