//! Contractions as kernels: staged through workgroup memory, into cooperative matrices where the
//! device has them for the types, or plain if they are too narrow for that.

mod candidates;
mod decoder;
mod dimensions;
mod fragment_sums;
mod instruction;
mod matrix;
mod one_matrix;
mod output;
mod plain;
mod plan;
mod scalar_sums;
mod slab;
mod staged;
mod tile;
mod tiling;

pub use candidates::candidate_tilings;
pub use instruction::Instruction;
pub use matrix::{Lines, Matrix, multiply_add};
pub use plan::instruction_for;
pub use tiling::{SlabShape, WIDEST_LOAD};

use super::kernel::{Kernel, Launcher, digits, either};
use crate::{
    contraction::{Contraction, Factor, Lowering, Problem, Reason},
    element::mlir_type,
    memory::{Aliasing, View},
};
use decoder::Decoder;
use dimensions::Dimensions;
use matrix_dialects::{Builder, Failed, Index, Op, Options, Type, Value};
use matrix_runtime::profile::{Feature, PreferredTiling, Profile};
use output::Output;
use plan::Plan;
use std::cell::RefCell;

const TILINGS: &str = "matrix.tilings";

/// A part of a split sum has at least this many terms, to be worth its trip through memory.
const LEAST_PART: i64 = 256;

/// Each tile decodes its weights again. With cooperative matrices, and a result longer than this
/// along the other side, that costs more than writing them out once.
const LONGEST_DECODED: i64 = 1024;

pub struct Gemm<'d> {
    launcher: Launcher<'d>,
    /// Whether to use the plain kernel alone, as a reference that shares little with the others.
    is_plain: bool,
    emitted_tilings: RefCell<Vec<PreferredTiling>>,
}

/// One launch's share of a contraction: all the sums, each in `parts` pieces along K.
pub struct Job<'a, 'c> {
    contraction: &'a Contraction<'c>,
    dims: &'a Dimensions<'c>,
    /// For each factor that is decoded as it is read.
    decoders: &'a [Option<Decoder<'c>>; 2],
    parts: Index<'c>,
    /// The terms in each part but the last.
    part_depth: Index<'c>,
    output: Output<'a, 'c>,
}

/// How a plan can share K out.
struct Split<'c> {
    /// How many parts would keep the device busy.
    wanted: Index<'c>,
    /// What a part's length is a multiple of.
    step: i64,
    partial_type: Type<'c>,
}

impl<'d> Gemm<'d> {
    pub fn new(device: &'d Profile, is_plain: bool, options: &Options) -> Self {
        Self {
            is_plain,
            launcher: Launcher::new(device, options),
            emitted_tilings: RefCell::default(),
        }
    }

    /// Leaves the tilings that were used on the module, for a tuner to start from.
    pub fn record_tilings<'c>(&self, b: Builder<'c>, module: Op<'c>) {
        let json = serde_json::to_string(&self.emitted_tilings).expect("tilings are plain data");
        module.set_attribute(TILINGS, b.string_attr(&json));
    }

    fn launch(&self, job: &Job, plan: &Plan) -> Result<(), Failed> {
        self.launcher.printer.print(job.parts.builder(), plan);
        match plan {
            Plan::Staged(plan, _) => staged::launch(&self.launcher, job, plan),
            Plan::Plain => plain::launch(&self.launcher, job),
        }
    }

    /// Launches the kernel that suits a call's sizes and layouts.
    fn launch_best(&self, whole: &Job, plan: &Plan) -> Result<(), Failed> {
        let (dims, device) = (whole.dims, self.launcher.device);
        if let Plan::Staged(staged, _) = plan
            && staged.instruction.is_scalar()
        {
            let fills_half = |i| dims.side(i).size.at_least(staged.side(i) / 2);
            return either(
                fills_half(0) & fills_half(1),
                || self.launch_to_fill_device(whole, plan),
                || self.launch_to_fill_device(whole, &Plan::Plain),
            );
        }
        if let (Plan::Staged(_, Some(one_matrix)), [None, None]) = (plan, whole.decoders)
            && let Some(output) = whole.output.by_fragments(&one_matrix.instruction, device)
        {
            return either(
                one_matrix.suits(whole, &output),
                || {
                    self.launcher.printer.print(whole.parts.builder(), plan);
                    one_matrix.launch(&self.launcher, whole, &output)
                },
                || self.launch_to_fill_device(whole, plan),
            );
        }
        self.launch_to_fill_device(whole, plan)
    }

    /// Splits K if the result alone has too few tiles to keep the device busy.
    fn launch_to_fill_device<'c>(&self, whole: &Job<'_, 'c>, plan: &Plan) -> Result<(), Failed> {
        let (b, dims, device) = (whole.parts.builder(), whole.dims, self.launcher.device);
        let to_fill = |groups: Index<'c>| {
            let parts = b.index(i64::from(device.compute_units)) / groups.max(1);
            parts.min(dims.k.size / LEAST_PART)
        };
        let split = match plan {
            Plan::Staged(plan, _) => Split {
                wanted: (plan.split_k)
                    .map_or_else(|| to_fill(tile::tile_count(dims, plan)), |it| b.index(it)),
                step: plan.depth(),
                partial_type: mlir_type(b, plan.instruction.multiply.result.element()),
            },
            Plan::Plain => Split {
                wanted: plain::wanted_parts(dims, device),
                step: 1,
                partial_type: plain::sum_type(b, whole.contraction),
            },
        };
        either(
            split.wanted.at_least(2) & dims.k.size.at_least(split.step + 1),
            || self.launch_split(whole, &split, plan),
            || self.launch(whole, plan),
        )
    }

    /// Has each part's sums written out, then adds them up in order, so that every run agrees.
    fn launch_split<'c>(
        &self,
        whole: &Job<'_, 'c>,
        split: &Split<'c>,
        plan: &Plan,
    ) -> Result<(), Failed> {
        let (b, dims) = (whole.parts.builder(), whole.dims);
        let part_depth = dims.k.size.div_ceil(split.wanted).round_up(split.step);
        let parts = dims.k.size.div_ceil(part_depth);
        let partials = View {
            buffer: b.alloc(split.partial_type, &[parts * dims.outputs]),
            offset: b.index(0),
            strides: dims.dense_strides(),
        };
        let job = Job {
            parts,
            part_depth,
            output: Output::partial(dims, &partials),
            ..*whole
        };
        self.launch(&job, plan)?;
        self.launcher
            .invocations("sum_parts", dims.outputs, |k, place| {
                let total = k.variable_of(k.read(partials.buffer, place));
                b.for_each(1, parts, 1, |part| {
                    let partial = k.read(partials.buffer, part * dims.outputs + place);
                    total.set(b.add(total.get(), partial));
                });
                let [batch, row, column] =
                    digits(place, &[dims.batch.size, dims.m.size, dims.n.size])[..]
                else {
                    unreachable!("there is a digit for each radix")
                };
                let (part, sum) = (b.index(0), total.get());
                (whole.output).store(
                    k,
                    output::Place {
                        part,
                        batch,
                        row,
                        column,
                    },
                    sum,
                )
            })
    }
}

impl<'a, 'c> Job<'a, 'c> {
    /// The left or the right factor.
    fn factor(&self, i: usize) -> &'a Factor<'c> {
        [&self.contraction.lhs, &self.contraction.rhs][i]
    }

    /// A factor's element at a position in its buffer.
    fn read(&self, k: Kernel<'c>, i: usize, position: Index<'c>) -> Value<'c> {
        match &self.decoders[i] {
            Some(decoder) => decoder.decode(k, &decoder.fetch(k, position, 1))[0],
            None => k.read(self.factor(i).view.buffer, position),
        }
    }

    /// Where a part starts and ends along K.
    fn range(&self, part: Index<'c>) -> [Index<'c>; 2] {
        let first = part * self.part_depth;
        [first, (first + self.part_depth).min(self.dims.k.size)]
    }
}

impl Lowering for Gemm<'_> {
    type Plan = Plan;

    const ALIASING: Aliasing = Aliasing::Distinct;
    const LEAVES_ONE_ROW: bool = true;

    fn engine(&self) -> String {
        let Profile { name, features, .. } = self.launcher.device;
        match features.contains(&Feature::CooperativeMatrix) {
            true => format!("the cooperative matrices of {name}"),
            false => format!(
                "VK_KHR_cooperative_matrix, which {name} lacks (a newer driver may have it, and `make setup` installs a lavapipe that does)"
            ),
        }
    }

    fn plan(&self, problem: &Problem) -> Result<Plan, Reason> {
        Plan::on_matrices(problem, self.launcher.device)
    }

    fn plan_without_engine(&self, problem: &Problem) -> Option<Plan> {
        Some(match self.is_plain {
            true => Plan::Plain,
            false => Plan::on_scalars(problem, self.launcher.device),
        })
    }

    fn instruction(&self, plan: &Plan) -> String {
        match plan {
            Plan::Staged(plan, _) => plan.instruction.to_string(),
            Plan::Plain => "a plain shader".into(),
        }
    }

    fn emit<'c>(
        &self,
        b: Builder<'c>,
        contraction: &Contraction<'c>,
        plan: &Plan,
    ) -> Result<(), Failed> {
        if let Plan::Staged(staged, _) = plan {
            let tiling = staged.as_preference(&contraction.problem());
            self.emitted_tilings.borrow_mut().push(tiling);
        }
        let dims = Dimensions::of(b, contraction);
        if dims.outputs.is(0) {
            return Ok(());
        }
        let decoders = [0, 1].map(|i| {
            let Plan::Staged(staged, _) = plan else {
                return None;
            };
            let is_short = dims
                .side(1 - i)
                .size
                .known()
                .is_none_or(|it| it <= LONGEST_DECODED);
            (is_short || staged.instruction.is_scalar()).then(|| Decoder::of(b, contraction, i))?
        });
        let whole = Job {
            contraction,
            decoders: &decoders,
            dims: &dims,
            parts: b.index(1),
            part_depth: dims.k.size,
            output: Output::last(&dims, contraction),
        };
        self.launch_best(&whole, plan)?;
        decoders
            .into_iter()
            .flatten()
            .try_for_each(|it| it.finish(b))
    }
}

/// The tiling of each contraction of a lowered module that is staged, with its sizes.
pub fn used_tilings(module: Op) -> Vec<PreferredTiling> {
    let json = module.attribute(TILINGS).and_then(|it| it.string());
    (json.and_then(|json| serde_json::from_str(&json).ok())).unwrap_or_default()
}
