//! Creates and edits IR at an insertion point.

mod arith;
mod attributes;
mod compare;
mod control;
mod equivalence;
mod function;
mod index;
mod memory;
mod subscript;

pub use index::{Condition, Index, IntoIndex};

use crate::{
    Attribute, Block, Location, Op, OpName, Type, Value, capi::string_ref,
    context::load_emitted_dialects,
};
use melior::ir::Module;
use mlir_sys::*;
use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
};

unsafe extern "C" {
    fn matrixDropAllReferences(op: MlirOperation);
}

/// Where new ops go.
#[derive(Clone, Copy, Debug)]
pub enum Point<'c> {
    Before(Op<'c>),
    EndOf(Block<'c>),
}

impl<'c> Point<'c> {
    pub fn after(op: Op<'c>) -> Self {
        let end = || Self::EndOf(op.block().expect("the op is in a block"));
        op.next().map_or_else(end, Self::Before)
    }

    pub fn start_of(block: Block<'c>) -> Self {
        block.first_op().map_or(Self::EndOf(block), Self::Before)
    }

    /// The first place where a value can be used.
    pub fn after_definition(value: Value<'c>) -> Self {
        (value.definition()).map_or_else(|| Self::start_of(value.block()), Self::after)
    }

    pub fn block(self) -> Block<'c> {
        match self {
            Self::Before(op) => op.block().expect("the insertion point is not erased"),
            Self::EndOf(block) => block,
        }
    }
}

/// The state behind a builder. It holds raw handles so that it can lend itself for their lifetime.
struct Session {
    context: MlirContext,
    block: Cell<MlirBlock>,
    before: Cell<MlirOperation>,
    location: Cell<MlirLocation>,
    inserted: Cell<usize>,
    erased: RefCell<Vec<MlirOperation>>,
    symbols: RefCell<HashMap<usize, HashSet<String>>>,
    /// Where each symbol was last seen, by its module's body and its name's attribute.
    definitions: RefCell<HashMap<[usize; 2], MlirOperation>>,
    /// The symbols that had no equivalent before them, by a hash that equivalent ones share.
    distinct_symbols: RefCell<HashMap<u64, Vec<MlirOperation>>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        for op in self.erased.take() {
            capi!(mlirOperationDestroy(op));
        }
    }
}

/// Creates ops. Copies of a builder share one insertion point and one location.
#[derive(Clone, Copy)]
pub struct Builder<'c>(&'c Session);

/// An op being described. Nothing is created until [`build`](Self::build) or [`value`](Self::value).
#[must_use]
pub struct NewOp<'c> {
    builder: Builder<'c>,
    name: OpName<'c>,
    operands: Vec<MlirValue>,
    results: Vec<MlirType>,
    attributes: Vec<MlirNamedAttribute>,
    successors: Vec<MlirBlock>,
    regions: usize,
}

const NO_OP: MlirOperation = MlirOperation {
    ptr: std::ptr::null_mut(),
};

impl Builder<'_> {
    /// Edits a module outside a pass.
    pub fn edit<T>(module: &mut Module, edit: impl for<'c> FnOnce(Builder<'c>, Op<'c>) -> T) -> T {
        let root = Op::of_module(module);
        load_emitted_dialects(root.context());
        Self::session(root, edit)
    }

    pub(crate) fn session<T>(root: Op, edit: impl for<'c> FnOnce(Builder<'c>, Op<'c>) -> T) -> T {
        let nowhere = MlirBlock {
            ptr: std::ptr::null_mut(),
        };
        let session = Session {
            context: root.context(),
            block: Cell::new(root.body().map_or(nowhere, |body| body.raw)),
            before: Cell::new(NO_OP),
            location: Cell::new(root.location().raw),
            inserted: Cell::new(0),
            erased: RefCell::default(),
            symbols: RefCell::default(),
            definitions: RefCell::default(),
            distinct_symbols: RefCell::default(),
        };
        edit(Builder(&session), Op::new(root.raw))
    }
}

impl<'c> Builder<'c> {
    pub(crate) fn context(self) -> MlirContext {
        self.0.context
    }

    pub fn point(self) -> Point<'c> {
        let end = || Point::EndOf(Block::new(self.0.block.get()));
        Op::or_none(self.0.before.get()).map_or_else(end, Point::Before)
    }

    pub fn move_to(self, point: Point<'c>) {
        self.0.block.set(point.block().raw);
        self.0.before.set(match point {
            Point::Before(op) => op.raw,
            Point::EndOf(_) => NO_OP,
        });
    }

    /// Moves to just before an op, and takes its location for new ops.
    pub fn move_before(self, op: Op<'c>) {
        self.move_to(Point::Before(op));
        self.set_location(op.location());
    }

    /// Builds at another point, then comes back.
    pub fn at<T>(self, point: Point<'c>, build: impl FnOnce() -> T) -> T {
        let (block, before) = (self.0.block.get(), self.0.before.get());
        self.move_to(point);
        let result = build();
        self.0.block.set(block);
        self.0.before.set(before);
        result
    }

    pub fn location(self) -> Location<'c> {
        Location::new(self.0.location.get())
    }

    pub fn set_location(self, location: Location<'c>) {
        self.0.location.set(location.raw);
    }

    /// Starts on an op whose kind is chosen at run time. Each dialect's module builds its own ops by name.
    pub fn op(self, name: OpName<'c>) -> NewOp<'c> {
        NewOp {
            builder: self,
            name,
            operands: Vec::new(),
            results: Vec::new(),
            attributes: Vec::new(),
            successors: Vec::new(),
            regions: 0,
        }
    }

    /// How many ops it has created, copied or moved.
    pub fn ops_inserted(self) -> usize {
        self.0.inserted.get()
    }

    fn insert(self, op: MlirOperation) -> Op<'c> {
        self.0.inserted.update(|count| count + 1);
        let (block, before) = (self.point().block().raw, self.0.before.get());
        capi!(mlirBlockInsertOwnedOperationBefore(block, before, op));
        Op::new(op)
    }

    /// Moves an existing op to the insertion point.
    pub fn adopt(self, op: Op<'c>) {
        assert!(op.block().is_some() && !op.contains(self.point().block().parent()));
        if self.0.before.get().ptr != op.raw.ptr {
            capi!(mlirOperationRemoveFromParent(op.raw));
            self.insert(op.raw);
        }
    }

    /// Copies an op with its regions. `renames` replaces its operands, and gains its results.
    pub fn clone_op(self, op: Op<'c>, renames: &mut HashMap<Value<'c>, Value<'c>>) -> Op<'c> {
        let copy = self.insert(capi!(mlirOperationClone(op.raw)));
        for inner in copy.walk() {
            for (index, operand) in inner.operands().iter().enumerate() {
                if let Some(&renamed) = renames.get(operand) {
                    inner.set_operand(index, renamed);
                }
            }
        }
        renames.extend(op.results().into_iter().zip(copy.results()));
        copy
    }

    /// Takes an op whose results are unused out of the IR.
    #[track_caller]
    pub fn erase(self, op: Op<'c>) {
        let unused = op.results().iter().all(|result| !result.is_used());
        assert!(unused, "{} is erased while in use", op.name());
        if self.0.before.get().ptr == op.raw.ptr {
            self.move_to(Point::after(op));
        }
        assert!(op.block().is_some(), "{} is erased twice", op.name());
        capi!(matrixDropAllReferences(op.raw));
        capi!(mlirOperationRemoveFromParent(op.raw));
        self.0.erased.borrow_mut().push(op.raw);
    }

    #[track_caller]
    pub fn replace(self, op: Op<'c>, values: &[Value<'c>]) {
        assert_eq!(op.results().len(), values.len());
        for (result, &value) in op.results().into_iter().zip(values) {
            result.replace_uses_with(value);
        }
        self.erase(op);
    }

    /// Erases the ops inside `root` that have no use and no effect.
    pub fn erase_dead_ops(self, root: Op<'c>) {
        for op in root.walk().into_iter().skip(1).rev() {
            if op.is_dead() {
                self.erase(op);
            }
        }
    }
}

impl<'c> NewOp<'c> {
    pub fn operands(mut self, operands: &[Value<'c>]) -> Self {
        self.operands.extend(operands.iter().map(|value| value.raw));
        self
    }

    pub(crate) fn joined_operands(self, groups: &[&[Value<'c>]]) -> Self {
        groups.iter().fold(self, |op, group| op.operands(group))
    }

    /// The operands of an op that records where each group ends.
    pub fn operand_groups(self, groups: &[&[Value<'c>]]) -> Self {
        let sizes: Vec<i32> = groups.iter().map(|group| group.len() as i32).collect();
        let sizes = self.builder.i32_array_attr(&sizes);
        self.joined_operands(groups)
            .attribute("operandSegmentSizes", sizes)
    }

    pub fn results(mut self, types: &[Type<'c>]) -> Self {
        self.results.extend(types.iter().map(|ty| ty.raw));
        self
    }

    pub fn attribute(mut self, name: &str, value: Attribute<'c>) -> Self {
        self.attributes.push(self.builder.named(name, value));
        self
    }

    pub fn attributes(self, attributes: &[(&str, Attribute<'c>)]) -> Self {
        (attributes.iter()).fold(self, |op, &(name, value)| op.attribute(name, value))
    }

    pub fn successors(mut self, blocks: &[Block<'c>]) -> Self {
        self.successors.extend(blocks.iter().map(|block| block.raw));
        self
    }

    /// Gives it empty regions, for [`Op::append_block`] to fill.
    pub fn regions(mut self, count: usize) -> Self {
        self.regions = count;
        self
    }

    /// Creates the op with one result, and returns that.
    #[track_caller]
    pub fn value(self, ty: Type<'c>) -> Value<'c> {
        self.results(&[ty]).build().result()
    }

    #[track_caller]
    pub fn build(self) -> Op<'c> {
        let (b, name) = (self.builder, string_ref(self.name.as_str()));
        let registered = capi!(mlirContextIsRegisteredOperation(b.context(), name));
        assert!(registered, "there is no op called {}", self.name);
        let regions: Vec<_> = (0..self.regions)
            .map(|_| capi!(mlirRegionCreate()))
            .collect();
        let mut state = capi!(mlirOperationStateGet(name, b.location().raw));
        macro_rules! add {
            ($add:ident, $items:expr) => {
                capi!($add(&raw mut state, $items.len() as isize, $items.as_ptr()))
            };
        }
        add!(mlirOperationStateAddOperands, self.operands);
        add!(mlirOperationStateAddResults, self.results);
        add!(mlirOperationStateAddAttributes, self.attributes);
        add!(mlirOperationStateAddSuccessors, self.successors);
        add!(mlirOperationStateAddOwnedRegions, regions);
        b.insert(capi!(mlirOperationCreate(&raw mut state)))
    }
}
