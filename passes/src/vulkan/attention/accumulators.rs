//! Work on the elements and rows of accumulators. Only the driver knows which invocation holds
//! which element, so whatever depends on that goes through workgroup memory.

use super::plan::Plan;
use crate::vulkan::{
    gemm::{Lines, Matrix},
    kernel::{Array, Kernel},
};
use matrix_dialects::{Index, Value, arith};
use matrix_runtime::{plan::MatrixUse, profile::Component};

pub struct Accumulators<'a, 'c> {
    k: Kernel<'c>,
    plan: &'a Plan,
    pub matrix: Matrix<'c>,
    scratch: Array<'c>,
    /// Where this subgroup's part of the scratch starts.
    own: Index<'c>,
}

impl<'a, 'c> Accumulators<'a, 'c> {
    pub fn new(k: Kernel<'c>, plan: &'a Plan) -> Self {
        let matrix = Matrix::new(
            k.b,
            &plan.instruction,
            MatrixUse::Accumulator,
            Component::F32,
        );
        Self {
            k,
            plan,
            matrix,
            scratch: k.workgroup_array(
                "scratch",
                matrix.element,
                plan.subgroups * plan.scratch_floats(),
            ),
            own: k.subgroup() * plan.scratch_floats(),
        }
    }

    pub fn filled_with(&self, number: f64) -> Value<'c> {
        self.matrix
            .filled_with(self.k.b.float(self.matrix.element, number))
    }

    /// Applies a function to the elements that have the same place in several accumulators.
    pub fn map(
        &self,
        matrices: &[Value<'c>],
        function: impl FnOnce(&[Value<'c>]) -> Value<'c>,
    ) -> Value<'c> {
        let (k, element) = (self.k, self.matrix.element);
        let variables: Vec<_> = matrices
            .iter()
            .map(|&matrix| k.variable_of(matrix))
            .collect();
        k.b.for_each(0, self.matrix.length(), 1, |i| {
            let elements: Vec<_> = variables
                .iter()
                .map(|it| it.components(element).load(i))
                .collect();
            variables[0]
                .components(element)
                .store(i, function(&elements));
        });
        variables[0].get()
    }

    fn lines(&self, stride: i64, are_rows: bool) -> Lines<'c> {
        Lines {
            start: self.scratch.at(self.own),
            stride: self.k.b.index(stride),
            are_rows,
        }
    }

    /// Gives every element the combination of its row.
    pub fn reduce_rows(
        &self,
        matrix: Value<'c>,
        combine: impl Fn(Value<'c>, Value<'c>) -> Value<'c>,
    ) -> Value<'c> {
        let (b, height) = (self.k.b, self.plan.height());
        b.subgroup_barrier();
        self.matrix.store(self.lines(height, false), matrix);
        b.subgroup_barrier();
        b.for_each(self.k.lane(), height, self.plan.subgroup_size, |row| {
            let first = self.own + row;
            let elements =
                (0..self.plan.side()).map(|column| self.scratch.load(first + column * height));
            self.scratch
                .store(first, elements.reduce(combine).expect("a row has elements"));
        });
        b.subgroup_barrier();
        self.matrix.load(self.lines(0, false))
    }

    /// An accumulator of each element's row, or of its column.
    pub fn coordinates(&self, of_rows: bool) -> Value<'c> {
        let (b, plan) = (self.k.b, self.plan);
        b.subgroup_barrier();
        b.for_each(
            self.k.lane(),
            plan.height().max(plan.side()),
            plan.subgroup_size,
            |i| {
                let number = b.cast(arith::SITOFP, i.to_int(32), self.matrix.element);
                self.scratch.store(self.own + i, number);
            },
        );
        b.subgroup_barrier();
        self.matrix.load(self.lines(0, !of_rows))
    }

    /// Shares an accumulator's elements out among the subgroup, each with its row and column.
    pub fn for_each_element(
        &self,
        matrix: Value<'c>,
        body: impl FnOnce([Index<'c>; 2], Value<'c>),
    ) {
        let (b, plan) = (self.k.b, self.plan);
        b.subgroup_barrier();
        self.matrix.store(self.lines(plan.side(), true), matrix);
        b.subgroup_barrier();
        b.for_each(
            self.k.lane(),
            plan.scratch_floats(),
            plan.subgroup_size,
            |i| {
                body(
                    [i / plan.side(), i % plan.side()],
                    self.scratch.load(self.own + i),
                );
            },
        );
    }

    /// Rounds an accumulator to halves, as a left factor.
    pub fn to_factor(&self, matrix: Value<'c>) -> Value<'c> {
        let (k, b, plan, shape) = (self.k, self.k.b, self.plan, self.plan.weights());
        let halves = Matrix::new(b, &plan.instruction, MatrixUse::Accumulator, Component::F16);
        let chunk = b.int_type(32).vector(&[4]);
        let memory = k.workgroup_array("weights", chunk, plan.subgroups * shape.room());
        let lines = Lines {
            start: memory.at(k.subgroup() * shape.room()),
            stride: b.index(shape.pitch()),
            are_rows: true,
        };
        b.subgroup_barrier();
        halves.store(lines, halves.convert(matrix));
        b.subgroup_barrier();
        Matrix::factor(b, &plan.instruction, 0).load(lines)
    }
}
