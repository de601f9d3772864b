//! Which kernel a contraction gets. A plan is plain data, made without MLIR.

use super::{one_matrix::OneMatrix, tiling::Staged};
use crate::contraction::{Problem, Reason};
use matrix_runtime::profile::Profile;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    /// With the kernel to take instead where a call allows it, if the profile prefers one.
    Staged(Staged, Option<OneMatrix>),
    Plain,
}

impl Plan {
    pub fn on_matrices(problem: &Problem, device: &Profile) -> Result<Self, Reason> {
        let staged = Staged::new(problem, device)?;
        let one_matrix = OneMatrix::preferred(staged.instruction, problem, device);
        Ok(Self::Staged(staged, one_matrix))
    }

    pub fn on_scalars(problem: &Problem, device: &Profile) -> Self {
        Staged::scalar(problem, device).map_or(Self::Plain, |it| Self::Staged(it, None))
    }
}

/// The instruction that a device computes a contraction with, or why it has none.
pub fn instruction_for(problem: &Problem, device: &Profile) -> Result<String, Reason> {
    Staged::new(problem, device).map(|plan| plan.instruction.to_string())
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Staged(staged, None) => write!(f, "{staged}"),
            Self::Staged(staged, Some(one_matrix)) => {
                write!(f, "{one_matrix}; for partial or unaligned tiles, {staged}")
            }
            Self::Plain => f.write_str("plain GEMM: sums in registers, no workgroup memory"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contraction::Number;
    use matrix_runtime::ElementType::{F16, F32};

    #[test]
    fn a_plan_prints_its_tiling() {
        let device = Profile::default();
        let problem = |element| Problem::of_types([Number::signed(element); 2], F32);
        let on_matrices = Plan::on_matrices(&problem(F16), &device).unwrap();
        assert_eq!(
            on_matrices.to_string(),
            "staged GEMM: tile 128x128, K step 32, subgroups 2x2 of 32, stages 2, fragment 16x16x16 f16 x f16 -> f32"
        );
        assert_eq!(
            Plan::on_scalars(&problem(F32), &device).to_string(),
            "staged GEMM: tile 128x128, K step 8, subgroups 4x2 of 32, stages 2, scalar sums"
        );
        let one_row = Problem {
            m: Some(1),
            ..problem(F32)
        };
        assert_eq!(Plan::on_scalars(&one_row, &device), Plan::Plain);
    }
}
