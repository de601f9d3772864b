//! What becomes of a finished sum: the start is added, the epilogue applied, and the results
//! stored. That is done to one element, or to a whole fragment while it is still in registers.

use super::{
    dimensions::{Axis, Dimensions},
    instruction::Instruction,
    matrix::{Lines, Matrix},
    tiling::WIDEST_LOAD,
};
use crate::{
    contraction::{Contraction, Start},
    element::{element_bytes, mlir_type},
    memory::View,
    vulkan::kernel::{Kernel, Variable},
};
use matrix_dialects::{Condition, Failed, Index, Value};
use matrix_runtime::{
    plan::MatrixUse,
    profile::{Component, Multiply, Profile},
};

/// Which sum, or which part of one.
#[derive(Clone, Copy)]
pub struct Place<'c> {
    pub part: Index<'c>,
    pub batch: Index<'c>,
    pub row: Index<'c>,
    pub column: Index<'c>,
}

pub struct Output<'a, 'c> {
    dims: &'a Dimensions<'c>,
    /// Whose start and epilogue apply. Parts of sums are stored as they are.
    contraction: Option<&'a Contraction<'c>>,
    targets: &'a [View<'c>],
}

/// An output whose arrays can all be loaded and stored as cooperative matrices.
pub struct FragmentOutput<'a, 'c> {
    output: &'a Output<'a, 'c>,
    accumulator: Matrix<'c>,
    start: Option<Window<'a, 'c>>,
    inputs: Vec<Window<'a, 'c>>,
    targets: Vec<Window<'a, 'c>>,
    /// Whether their strides and offsets allow it.
    pub is_possible: Condition<'c>,
}

/// A view as a source or a target of fragments.
struct Window<'a, 'c> {
    view: &'a View<'c>,
    matrix: Matrix<'c>,
    has_rows: bool,
}

impl<'c> Place<'c> {
    pub fn moved(self, [down, across]: [Index<'c>; 2]) -> Self {
        let (row, column) = (self.row + down, self.column + across);
        Self {
            row,
            column,
            ..self
        }
    }

    pub fn is_within(self, dims: &Dimensions<'c>) -> Condition<'c> {
        self.row.less_than(dims.m.size) & self.column.less_than(dims.n.size)
    }
}

impl<'a, 'c> Output<'a, 'c> {
    pub fn last(dims: &'a Dimensions<'c>, contraction: &'a Contraction<'c>) -> Self {
        Self {
            dims,
            contraction: Some(contraction),
            targets: &contraction.epilogue.outputs,
        }
    }

    /// Each part's sums go into an array of their own, the first of which is `partials`.
    pub fn partial(dims: &'a Dimensions<'c>, partials: &'a View<'c>) -> Self {
        Self {
            dims,
            contraction: None,
            targets: std::slice::from_ref(partials),
        }
    }

    fn inputs(&self) -> &'a [View<'c>] {
        self.contraction.map_or(&[], |it| &it.epilogue.inputs)
    }

    /// The start, unless it is a constant zero.
    fn start(&self) -> Option<&'a Start<'c>> {
        let start = self.contraction.map(|it| &it.start);
        start.filter(|start| !matches!(start, Start::Fill(value) if value.is_zero()))
    }

    fn position(&self, view: &View<'c>, place: Place<'c>) -> Index<'c> {
        let Dimensions {
            batch,
            m,
            n,
            outputs,
            ..
        } = self.dims;
        let within = m.offset(view, place.row) + n.offset(view, place.column);
        view.offset + place.part * *outputs + batch.offset(view, place.batch) + within
    }

    /// Finishes one sum, which may be of a wider type than the contraction's.
    pub fn store(&self, k: Kernel<'c>, place: Place<'c>, sum: Value<'c>) -> Result<(), Failed> {
        let read = |view: &View<'c>| k.read(view.buffer, self.position(view, place));
        let start = self.start().map(|start| match start {
            Start::Fill(value) => k.scalar(*value),
            Start::Read(view) => Ok(read(view)),
        });
        let sum =
            (start.transpose()?).map_or(sum, |it| k.b.add(k.b.resize(it, sum.ty(), true), sum));
        let inputs: Vec<_> = self.inputs().iter().map(read).collect();
        for (view, result) in self.targets.iter().zip(self.epilogue(k, sum, &inputs)?) {
            k.write(view.buffer, self.position(view, place), result);
        }
        Ok(())
    }

    fn epilogue(
        &self,
        k: Kernel<'c>,
        sum: Value<'c>,
        inputs: &[Value<'c>],
    ) -> Result<Vec<Value<'c>>, Failed> {
        let Some(contraction) = self.contraction else {
            return Ok(vec![sum]);
        };
        let sum = k.b.resize(sum, mlir_type(k.b, contraction.sum_type), true);
        k.inline_source_ops(|| contraction.epilogue.apply(k.b, sum, inputs))
    }

    /// `None` if some array has a type that the device has no accumulators of.
    pub fn by_fragments(
        &'a self,
        instruction: &Instruction,
        device: &Profile,
    ) -> Option<FragmentOutput<'a, 'c>> {
        let (b, multiply) = (self.dims.outputs.builder(), instruction.multiply);
        let accumulator = Matrix::new(b, instruction, MatrixUse::Accumulator, multiply.c);
        let (c, result) = (Component::F16, Component::F16);
        let has_halves = device.has_multiply(
            &Multiply {
                c,
                result,
                ..multiply
            },
            instruction.workgroup(),
        );
        let window = |view: &'a View<'c>| {
            // Only matrices of one type are known to share their elements out alike, so those
            // of halves are converted as a whole.
            let component = match view.element() {
                own if own == accumulator.element => multiply.c,
                other if other.is_f16() && has_halves => Component::F16,
                _ => return None,
            };
            Some(Window {
                view,
                matrix: Matrix::new(b, instruction, MatrixUse::Accumulator, component),
                has_rows: self.dims.n.stride(view).is(1) || !self.dims.m.stride(view).is(1),
            })
        };
        let mut output = FragmentOutput {
            output: self,
            accumulator,
            start: match self.start() {
                Some(Start::Read(view)) => Some(window(view)?),
                _ => None,
            },
            inputs: self.inputs().iter().map(window).collect::<Option<_>>()?,
            targets: self.targets.iter().map(window).collect::<Option<_>>()?,
            is_possible: b.known_condition(true),
        };
        output.is_possible = output.suits_layouts(instruction);
        Some(output)
    }
}

impl<'a, 'c> FragmentOutput<'a, 'c> {
    /// The axis along a window's lines, and the one across them.
    fn axes_of(&self, window: &Window) -> [&'a Axis<'c>; 2] {
        let Dimensions { m, n, .. } = self.output.dims;
        if window.has_rows { [n, m] } else { [m, n] }
    }

    /// Vulkan wants each line aligned to 16 bytes or to its length, and no two stored lines alike.
    fn suits_layouts(&self, instruction: &Instruction) -> Condition<'c> {
        let dims = self.output.dims;
        let sources = self
            .start
            .iter()
            .chain(&self.inputs)
            .map(|window| (window, 0));
        let windows = sources.chain(self.targets.iter().map(|window| (window, 1)));
        let whole =
            dims.m.keeps_runs_of(instruction.side(0)) & dims.n.keeps_runs_of(instruction.side(1));
        windows.fold(whole, |all, (window, least_stride)| {
            let ([along, across], view) = (self.axes_of(window), window.view);
            let length = instruction.side(window.has_rows.into());
            let lanes = length.min(WIDEST_LOAD / element_bytes(view.element()));
            all & along.has_aligned_runs(view, lanes) & across.stride(view).at_least(least_stride)
        })
    }

    fn lines(&self, k: Kernel<'c>, window: &Window<'a, 'c>, place: Place<'c>) -> Lines<'c> {
        let view = window.view;
        Lines {
            start: k.buffer(view.buffer).at(self.output.position(view, place)),
            stride: self.axes_of(window)[1].stride(view),
            are_rows: window.has_rows,
        }
    }

    /// Finishes the fragment of sums that starts at a place.
    pub fn store(&self, k: Kernel<'c>, place: Place<'c>, sums: Value<'c>) -> Result<(), Failed> {
        let accumulator = self.accumulator;
        let load = |window: &Window<'a, 'c>| {
            accumulator.convert(window.matrix.load(self.lines(k, window, place)))
        };
        let start = match self.output.start() {
            Some(Start::Fill(value)) => Some(accumulator.filled_with(k.b.resize(
                k.scalar(*value)?,
                accumulator.element,
                true,
            ))),
            _ => self.start.as_ref().map(load),
        };
        let sums = start.map_or(sums, |start| accumulator.add(start, sums));
        let results = match self
            .output
            .contraction
            .is_none_or(|it| it.epilogue.is_identity())
        {
            true => vec![sums],
            false => self.epilogue(k, sums, self.inputs.iter().map(load).collect())?,
        };
        for (window, result) in self.targets.iter().zip(results) {
            (window.matrix).store(self.lines(k, window, place), window.matrix.convert(result));
        }
        Ok(())
    }

    /// Applies the epilogue to the elements that this invocation holds.
    fn epilogue(
        &self,
        k: Kernel<'c>,
        sums: Value<'c>,
        inputs: Vec<Value<'c>>,
    ) -> Result<Vec<Value<'c>>, Failed> {
        let (b, accumulator) = (k.b, self.accumulator);
        let results: Vec<_> = self.targets.iter().map(|_| k.variable_of(sums)).collect();
        let inputs: Vec<_> = inputs
            .into_iter()
            .map(|input| k.variable_of(input))
            .collect();
        let sums = k.variable_of(sums);
        let mut outcome = Ok(());
        b.for_each(0, accumulator.length(), 1, |i| {
            let components = |matrix: &Variable<'c>| matrix.components(accumulator.component);
            let element = |matrix| accumulator.to_element(components(matrix).load(i));
            let input = |(matrix, window): (_, &Window<'a, 'c>)| {
                b.resize(element(matrix), window.view.element(), true)
            };
            let inputs: Vec<_> = inputs.iter().zip(&self.inputs).map(input).collect();
            outcome = self
                .output
                .epilogue(k, element(&sums), &inputs)
                .map(|values| {
                    for (result, value) in results.iter().zip(values) {
                        let value = b.resize(value, accumulator.element, true);
                        components(result).store(i, accumulator.to_component(value));
                    }
                });
        });
        outcome.map(|()| results.iter().map(|result| result.get()).collect())
    }
}
