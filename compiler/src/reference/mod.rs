//! An independent answer to compare compiled code with.

mod bound;
mod lowering;

use matrix_dialects::Op;
use matrix_runtime::{
    ParameterKind,
    cpu::{Cpu, ProcessOptions},
};

use crate::{
    Array, Artifact, Error, Program, Result, Weights, artifact::link, interface::Interface,
    llvm::Machine, session::with_module,
};
use bound::{Bound, Precision};
use lowering::Arithmetic;

/// A module as upstream MLIR lowers it to plain loops for this CPU, with none of this library's recognition or kernels.
/// It runs in a child process, so it needs clang and lld.
pub struct Reference {
    source: Vec<u8>,
    name: String,
    weights: Option<Weights>,
    program: Program,
    precision: Precision,
}

/// How close a call came to the reference.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Agreement {
    /// The number of values that were compared.
    pub values: usize,
    /// The largest difference.
    pub largest_error: f64,
    /// The largest share of its own bound that a difference took.
    pub share_of_bound: f64,
}

impl Reference {
    /// Compiles MLIR text or bytecode. Diagnostics call it `name`.
    pub fn new(source: impl AsRef<[u8]>, name: &str) -> Result<Self> {
        Self::compile(source.as_ref(), name, None)
    }

    /// The same for a source that names its [weights](crate::Compiler::weights).
    pub fn with_weights(source: impl AsRef<[u8]>, name: &str, weights: &Weights) -> Result<Self> {
        Self::compile(source.as_ref(), name, Some(weights))
    }

    fn compile(source: &[u8], name: &str, weights: Option<&Weights>) -> Result<Self> {
        let (program, precision) = load(source, name, weights, Arithmetic::AsWritten)?;
        Ok(Self {
            source: source.into(),
            weights: weights.cloned(),
            name: name.into(),
            program,
            precision,
        })
    }

    /// Checks a call of `artifact`'s `function` that turned the arguments `before` into `after`, and
    /// returned `results`. Integers must be equal, and floats within the bound in `docs/tools.md`.
    pub fn check(
        &self,
        artifact: &Artifact,
        function: &str,
        before: &[Array],
        after: &[Array],
        results: &[Array],
    ) -> Result<Agreement> {
        let signature = artifact.signature(Some(function))?;
        let is_memref = |i: &usize| signature.arguments[*i].kind == ParameterKind::Memref;
        let memrefs: Vec<usize> = (0..signature.arguments.len()).filter(is_memref).collect();
        signature.check(after)?;
        let outputs = |arguments: &[Array], results: &[Array]| -> Vec<(String, Array)> {
            let arguments = memrefs
                .iter()
                .map(|&i| (format!("argument {i}"), arguments[i].clone()));
            let results = results
                .iter()
                .enumerate()
                .map(|(i, result)| (format!("result {i}"), result.clone()));
            arguments.chain(results).collect()
        };
        let run = |program: &Program| {
            let mut arguments = before.to_vec();
            let results = program.call(function, &mut arguments)?;
            Ok::<_, Error>(outputs(&arguments, &results))
        };
        let (got, expected) = (outputs(after, results), run(&self.program)?);
        if got.len() != expected.len() {
            return Err(Error::WrongResult(format!(
                "@{function} returned {} results",
                results.len()
            )));
        }
        let rounded = got
            .iter()
            .zip(&expected)
            .any(|(got, expected)| got.1.element().is_float() && got != expected);
        let magnitudes = match rounded {
            true => run(&load(
                &self.source,
                &self.name,
                self.weights.as_ref(),
                Arithmetic::OnMagnitudes,
            )?
            .0)?,
            false => expected.clone(),
        };
        let bound = Bound::new(self.precision, artifact.outcomes(), before);
        let mut agreement = Agreement::default();
        for (((name, got), (_, expected)), (_, magnitudes)) in
            got.iter().zip(&expected).zip(&magnitudes)
        {
            let compared = bound.compare(got, expected, magnitudes, &mut agreement);
            compared.map_err(|how| {
                Error::WrongResult(format!(
                    "{name} of @{function} differs from the reference: {how}"
                ))
            })?;
        }
        Ok(agreement)
    }
}

fn load(
    source: &[u8],
    name: &str,
    weights: Option<&Weights>,
    arithmetic: Arithmetic,
) -> Result<(Program, Precision)> {
    let machine = Machine::new("native", None).map_err(Error::Usage)?;
    let ((object, interface, precision), _) = with_module(source, name, |module| {
        weights.iter().try_for_each(|it| it.bind(module))?;
        let root = Op::of_module(module);
        let (interface, precision) = (Interface::of(root), Precision::of(root));
        let object = lowering::object(module, &interface, &machine, arithmetic)?;
        Ok((object, interface, precision))
    })?;
    let mut options = ProcessOptions::default();
    options.quiet = true;
    Ok((link(&object, &interface, Cpu::Host, options)?, precision))
}
