//! What the CPU targets share: one loop nest, its packing and its edges. They differ in [`Microkernel`].

mod attention;
mod axis;
mod decode;
mod describe;
mod groups;
pub mod isa;
mod kernel;
mod lanes;
mod nest;
mod opaque;
mod operands;
mod overlap;
mod pack;
mod plan;
mod pointer;
mod release;
mod rows;
mod scratch;
mod share;
mod stage;
mod target;
mod threads;
mod vector;
mod walk;
mod weights;
mod window;
mod workspace;
mod writeback;

pub(crate) use attention::{BLOCK_ATTENTION, FIND_ATTENTION};
pub use isa::MODEL_X86;
pub(crate) use isa::{Bf16, CPUS};
pub use isa::{Choices, Subtarget};
#[cfg(test)]
pub(crate) use target::instruction_types;
pub(crate) use target::{AnyCpu, names};
pub use threads::PARALLEL_FOR;
pub use weights::PACKED_SUFFIX;
pub(crate) use workspace::PLAN_WORKSPACE;

use crate::{contraction::Decoder, contraction::Side};
use decode::LookUp;
use lanes::{Lanes, Run, SingleVectors};
use matrix_dialects::{Builder, Index, Op, Type, attr};
use pack::Packing;
use plan::Plan;
use pointer::{Matrix, Pointer};
use writeback::Writeback;

/// How the name of each kernel's function starts.
pub const KERNEL_STEM: &str = "matrix_kernel";

/// On each function of a kernel.
const GENERATED: &str = "matrix.generated";

/// Whether a function is a kernel or a part of one. Its caller has made all the checks that it needs.
pub(crate) fn is_kernel(function: Op) -> bool {
    function.has_attribute(GENERATED)
}

/// The part of a factor that one tile needs.
#[derive(Clone)]
pub(crate) struct Panel<'c> {
    /// Indexed by step along K, then by row or column.
    cells: Matrix<'c>,
    /// Room for [`Plan::compensation_words`].
    compensation: Pointer<'c>,
    /// Its place among the panels of a block.
    slot: Index<'c>,
    /// What its decoder or its groups' term reads, indexed by group, then by row or column.
    scales: Vec<Matrix<'c>>,
    decoder: Option<Decoder<'c>>,
}

/// A machine's code for one tile.
pub(crate) trait Microkernel: Sync {
    /// Sums the products of two panels, and hands the sums to `writeback`.
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    );

    /// The engine that takes a lone row from the same panels, and decodes them in its registers.
    fn for_one_row(&'static self) -> Option<&'static dyn Microkernel> {
        None
    }

    /// Packs a strip that is contiguous along K.
    fn transpose(&self, packing: &Packing) {
        packing.transpose_by_shuffles();
    }

    /// Works out, once for each panel, whatever `multiply` wants to know about it.
    fn compute_compensation<'c>(&self, _: &Plan, _side: Side, _: &Panel<'c>, _steps: Index<'c>) {}

    /// Gets ready to turn nibbles into vectors of an element type, for a plan that [`looks_up`](Plan::looks_up).
    fn look_up<'c>(&self, _: Builder<'c>, _element: Type<'c>, _signed: bool) -> LookUp<'c> {
        unreachable!("its plans look nothing up")
    }

    /// The cheapest way to load and store some vectors, of which `limit` elements exist.
    fn run<'c>(
        &self,
        b: Builder<'c>,
        lanes: Lanes,
        vectors: i64,
        limit: Option<Index<'c>>,
    ) -> Box<dyn Run<'c> + 'c> {
        Box::new(SingleVectors::new(b, lanes, vectors, limit))
    }

    /// Gets what the whole process needs before the engine can be switched on.
    fn prepare(&self, _: Builder) {}

    /// Emits `body` where the engine is switched on.
    fn enter(&self, _: Builder, body: &dyn Fn()) {
        body();
    }

    /// Whether the function round the insertion point keeps the engine on, or has been made to.
    fn borrow_from_caller(&self, _: Builder) -> bool {
        false
    }

    /// Marks a function that is only called while the engine is on.
    fn mark_inner<'c>(&self, _: Builder<'c>, _function: Op<'c>) {}
}

/// Puts `body` in a function of its own and calls it. Gives the function and the call.
fn call_outlined<'c>(b: Builder<'c>, stem: &str, body: impl FnOnce()) -> (Op<'c>, Op<'c>) {
    let (function, arguments) = b.outline(stem, body);
    function.set_attribute(
        attr::PASSTHROUGH,
        b.array_attr(&[b.string_attr("noinline")]),
    );
    function.set_attribute(GENERATED, b.unit_attr());
    (function, b.call(function, &arguments))
}
