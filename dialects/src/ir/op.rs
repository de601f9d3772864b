use crate::{
    Attribute, Block, Failed, Location, OpName, Value, attr,
    capi::{bytes, string_ref},
    func,
};
use melior::ir::Module;
use mlir_sys::*;
use std::{ffi::c_void, fmt::Display, iter::successors};

type VisitEffect = extern "C" fn(*mut c_void, MlirValue, bool);

unsafe extern "C" {
    fn matrixIsTriviallyDead(op: MlirOperation) -> bool;
    fn matrixIsElementwise(op: MlirOperation) -> bool;
    fn matrixAllowsReassociation(flags: MlirAttribute) -> bool;
    fn matrixVisitEffects(op: MlirOperation, visit: VisitEffect, state: *mut c_void) -> bool;
}

handle! {
    /// An operation.
    Op, MlirOperation, mlirOperationPrint
}

/// An op's access to memory. Freeing counts as writing.
#[derive(Clone, Copy, Debug)]
pub struct Effect<'c> {
    /// `None` if it could be any memory.
    pub buffer: Option<Value<'c>>,
    pub writes: bool,
}

impl<'c> Op<'c> {
    pub fn of_module(module: &'c Module) -> Self {
        Self::new(module.as_operation().to_raw())
    }

    pub(crate) fn context(self) -> MlirContext {
        capi!(mlirOperationGetContext(self.raw))
    }

    pub fn name(self) -> OpName<'c> {
        OpName(identifier(capi!(mlirOperationGetName(self.raw))))
    }

    /// A number that no other op has while this one exists.
    pub fn id(self) -> usize {
        self.raw.ptr.addr()
    }

    pub fn is(self, name: OpName) -> bool {
        self.name() == name
    }

    pub fn is_any(self, names: &[OpName]) -> bool {
        names.contains(&self.name())
    }

    pub fn dialect(self) -> &'c str {
        self.name().dialect()
    }

    pub fn location(self) -> Location<'c> {
        Location::new(capi!(mlirOperationGetLocation(self.raw)))
    }

    pub(crate) fn unknown_location(self) -> Location<'c> {
        Location::new(capi!(mlirLocationUnknownGet(self.context())))
    }

    /// Reports an error at this op.
    pub fn error(self, message: impl Display) -> Failed {
        self.location().error(message)
    }

    pub fn operands(self) -> Vec<Value<'c>> {
        (0..capi!(mlirOperationGetNumOperands(self.raw)))
            .map(|i| Value::new(capi!(mlirOperationGetOperand(self.raw, i))))
            .collect()
    }

    #[track_caller]
    pub fn operand(self, index: usize) -> Value<'c> {
        self.operands()[index]
    }

    /// The operands in the groups of `operandSegmentSizes`, or as one group.
    pub fn operand_groups(self) -> Vec<Vec<Value<'c>>> {
        let Some(sizes) = self.attribute("operandSegmentSizes") else {
            return vec![self.operands()];
        };
        let mut operands = self.operands().into_iter();
        (sizes.integers().unwrap_or_default().into_iter())
            .map(|size| operands.by_ref().take(size as usize).collect())
            .collect()
    }

    pub fn set_operand(self, index: usize, value: Value<'c>) {
        assert!(index < self.operands().len());
        capi!(mlirOperationSetOperand(self.raw, index as isize, value.raw));
    }

    pub fn results(self) -> Vec<Value<'c>> {
        (0..capi!(mlirOperationGetNumResults(self.raw)))
            .map(|i| Value::new(capi!(mlirOperationGetResult(self.raw, i))))
            .collect()
    }

    /// The first result.
    #[track_caller]
    pub fn result(self) -> Value<'c> {
        self.results()[0]
    }

    pub fn attribute(self, name: &str) -> Option<Attribute<'c>> {
        let name = string_ref(name);
        Attribute::or_none(capi!(mlirOperationGetAttributeByName(self.raw, name)))
    }

    pub fn attributes(self) -> Vec<(&'c str, Attribute<'c>)> {
        (0..capi!(mlirOperationGetNumAttributes(self.raw)))
            .map(|i| capi!(mlirOperationGetAttribute(self.raw, i)))
            .map(|named| (identifier(named.name), Attribute::new(named.attribute)))
            .collect()
    }

    pub fn set_attribute(self, name: &str, value: Attribute<'c>) {
        let name = string_ref(name);
        capi!(mlirOperationSetAttributeByName(self.raw, name, value.raw));
    }

    pub fn remove_attribute(self, name: &str) {
        capi!(mlirOperationRemoveAttributeByName(
            self.raw,
            string_ref(name)
        ));
    }

    /// An attribute of a function's argument.
    pub fn argument_attribute(self, position: usize, name: &str) -> Option<Attribute<'c>> {
        let all = self.attribute(attr::ARG_ATTRS)?.elements()?;
        all.get(position)?.entry(name)
    }

    /// Sets an attribute of a `func.func`'s argument.
    pub fn set_argument_attribute(self, position: usize, name: &str, value: Attribute<'c>) {
        assert!(
            self.is(func::FUNC)
                && self
                    .body()
                    .is_some_and(|it| position < it.arguments().len())
        );
        capi!(mlirFuncSetArgAttr(
            self.raw,
            position as isize,
            string_ref(name),
            value.raw
        ));
    }

    /// The name of the symbol that it defines.
    pub fn symbol_name(self) -> Option<String> {
        self.attribute(attr::SYM_NAME)?.string()
    }

    /// The blocks of each region.
    pub fn regions(self) -> Vec<Vec<Block<'c>>> {
        (0..capi!(mlirOperationGetNumRegions(self.raw)))
            .map(|i| capi!(mlirOperationGetRegion(self.raw, i)))
            .map(|region| {
                let first = Block::or_none(capi!(mlirRegionGetFirstBlock(region)));
                successors(first, |block| block.next()).collect()
            })
            .collect()
    }

    /// The entry block of the first region, which a declaration lacks.
    pub fn body(self) -> Option<Block<'c>> {
        (capi!(mlirOperationGetNumRegions(self.raw)) > 0).then_some(())?;
        let region = capi!(mlirOperationGetRegion(self.raw, 0));
        Block::or_none(capi!(mlirRegionGetFirstBlock(region)))
    }

    /// Adds an empty block at the end of a region.
    pub fn append_block(self, region: usize) -> Block<'c> {
        assert!(region < capi!(mlirOperationGetNumRegions(self.raw)) as usize);
        let block = capi!(mlirBlockCreate(0, std::ptr::null(), std::ptr::null()));
        let region = capi!(mlirOperationGetRegion(self.raw, region as isize));
        capi!(mlirRegionAppendOwnedBlock(region, block));
        Block::new(block)
    }

    /// The blocks that a terminator branches to.
    pub fn successors(self) -> Vec<Block<'c>> {
        (0..capi!(mlirOperationGetNumSuccessors(self.raw)))
            .map(|i| Block::new(capi!(mlirOperationGetSuccessor(self.raw, i))))
            .collect()
    }

    /// The block that holds it, or `None` once it is erased.
    pub fn block(self) -> Option<Block<'c>> {
        Block::or_none(capi!(mlirOperationGetBlock(self.raw)))
    }

    pub fn parent(self) -> Option<Self> {
        Self::or_none(capi!(mlirOperationGetParentOperation(self.raw)))
    }

    /// This op, its parent, and so on outwards.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        successors(Some(self), |op| op.parent())
    }

    pub fn contains(self, other: Self) -> bool {
        other.ancestors().any(|op| op == self)
    }

    pub fn next(self) -> Option<Self> {
        self.block()?;
        Self::or_none(capi!(mlirOperationGetNextInBlock(self.raw)))
    }

    /// The ops after this one in its block.
    pub fn following(self) -> impl Iterator<Item = Self> {
        successors(self.next(), |op| op.next())
    }

    pub fn is_before(self, other: Self) -> bool {
        self.block().is_some()
            && self.block() == other.block()
            && capi!(mlirOperationIsBeforeInBlock(self.raw, other.raw))
    }

    /// This op and all inside it, in the order that they print.
    pub fn walk(self) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(op) = pending.pop() {
            found.push(op);
            let first_inside = pending.len();
            for i in 0..capi!(mlirOperationGetNumRegions(op.raw)) {
                let region = capi!(mlirOperationGetRegion(op.raw, i));
                let first = Block::or_none(capi!(mlirRegionGetFirstBlock(region)));
                for block in successors(first, |block| block.next()) {
                    let next =
                        |op: &Self| Self::or_none(capi!(mlirOperationGetNextInBlock(op.raw)));
                    pending.extend(successors(block.first_op(), next));
                }
            }
            pending[first_inside..].reverse();
        }
        found
    }

    /// The ops of one name in [`walk`](Self::walk).
    pub fn find_all(self, name: OpName) -> Vec<Self> {
        self.walk().into_iter().filter(|op| op.is(name)).collect()
    }

    /// The values that ops inside it use, but that are defined outside it.
    pub fn captures(self) -> Vec<Value<'c>> {
        let mut seen = std::collections::HashSet::new();
        (self.walk().into_iter().skip(1).flat_map(Self::operands))
            .filter(|value| !value.is_defined_inside(self) && seen.insert(*value))
            .collect()
    }

    /// What it and the ops inside it do to memory. An assertion marked `matrix.check` does nothing.
    pub fn effects(self) -> Vec<Effect<'c>> {
        extern "C" fn record(effects: *mut c_void, buffer: MlirValue, writes: bool) {
            let buffer = Value::or_none(buffer);
            // SAFETY: this is the vector below, which outlives the call.
            unsafe { &mut *effects.cast::<Vec<Effect>>() }.push(Effect { buffer, writes });
        }
        let mut effects = Vec::new();
        let state = (&raw mut effects).cast();
        if capi!(matrixVisitEffects(self.raw, record as VisitEffect, state)) {
            return effects;
        }
        vec![Effect {
            buffer: None,
            writes: true,
        }]
    }

    /// Whether its context knows what kind of op it is.
    pub fn is_registered(self) -> bool {
        capi!(mlirContextIsRegisteredOperation(
            self.context(),
            string_ref(self.name().as_str())
        ))
    }

    /// Whether nothing uses it and erasing it would change nothing.
    pub fn is_dead(self) -> bool {
        capi!(matrixIsTriviallyDead(self.raw))
    }

    /// Whether it means the same on scalars and, lane by lane, on vectors.
    pub fn is_elementwise(self) -> bool {
        capi!(matrixIsElementwise(self.raw))
    }

    /// Whether it has fast-math flags with `reassoc` among them.
    pub fn allows_reassociation(self) -> bool {
        (self.fast_math()).is_some_and(|flags| capi!(matrixAllowsReassociation(flags.raw)))
    }

    /// The fast-math flags, in `arith`'s spelling or in LLVM's.
    pub fn fast_math(self) -> Option<Attribute<'c>> {
        (self.attribute(attr::FASTMATH)).or_else(|| self.attribute(attr::FASTMATHFLAGS))
    }

    /// A linalg op's map for each operand.
    pub fn indexing_maps(self) -> Option<Vec<crate::AffineMap<'c>>> {
        let maps = Attribute::or_none(capi!(mlirLinalgGetIndexingMapsAttribute(self.raw)))?;
        maps.elements()?.iter().map(|map| map.map()).collect()
    }

    /// Runs MLIR's verifier, which reports what it finds.
    pub fn verify(self) -> Result<(), Failed> {
        (capi!(mlirOperationVerify(self.raw)).then_some(())).ok_or(Failed)
    }
}

pub(crate) fn identifier<'c>(raw: MlirIdentifier) -> &'c str {
    str::from_utf8(bytes(capi!(mlirIdentifierStr(raw)))).unwrap_or_default()
}
