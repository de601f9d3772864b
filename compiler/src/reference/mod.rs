//! An independent answer to compare compiled code with.

mod code;
mod comparison;
mod freedom;
mod lanes;
mod lowering;
mod noise;
mod samples;
mod softmax;
mod transfers;
mod vectors;

use matrix_dialects::Builder;
use matrix_runtime::ParameterKind;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Array, Artifact, Error, Program, Result, Signature, Target, Weights};
use code::{Code, Source, quietly};
use comparison::Comparison;
use freedom::Freedom;
use samples::{MOST_SAMPLES, Sampler};

/// A term of whole numbers is often zero, so a small result is tried until it has had this many values.
const WHOLE_NUMBER_VALUES: usize = 32;

/// A module as plain loops over scalars for this CPU, with none of this library's recognition or kernels.
/// It runs in a child process, so it needs clang and lld.
pub struct Reference {
    sampler: Sampler,
    program: Program,
    freedom: Freedom,
}

/// How close a call came to the reference. It matches only if no value is `undecided`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Agreement {
    /// The number of values that were compared.
    pub values: usize,
    /// The largest difference.
    pub largest_error: f64,
    /// The largest share of its own bound that a difference took.
    pub share_of_bound: f64,
    /// The number of values that are far from the reference's, but that rounding can move as far.
    pub undecided: usize,
    /// Whether the function was also called on small whole numbers, and matched on those.
    pub matches_on_whole_numbers: bool,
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

    fn compile(bytes: &[u8], name: &str, weights: Option<&Weights>) -> Result<Self> {
        let source = Source {
            bytes: bytes.into(),
            name: name.into(),
            weights: weights.cloned(),
        };
        let (code, freedom) = source.compile(|module, interface, machine| {
            let freedom = Builder::edit(module, Freedom::of);
            lowering::to_scalars(module)?;
            Ok((Code::generate(module, interface, machine)?, freedom))
        })?;
        Ok(Self {
            sampler: Sampler::new(source, freedom),
            program: code.link()?,
            freedom,
        })
    }

    /// Checks a call of `artifact`'s `function` that turned the arguments `before` into `after`, and
    /// returned `results`. Values may differ only as far as rounding can move them; `docs/tools.md`
    /// has the rules. Where that is far, this loads the artifact and calls it on whole numbers too.
    pub fn check(
        &self,
        artifact: &Artifact,
        function: &str,
        before: &[Array],
        after: &[Array],
        results: &[Array],
    ) -> Result<Agreement> {
        let signature = artifact.signature(Some(function))?;
        self.check_with(
            signature,
            before,
            [after, results],
            |retry| match artifact.target() {
                Target::Vulkan => retry(&artifact.load()?),
                _ => retry(&artifact.load_in_child(&quietly())?),
            },
        )
    }

    /// The same for code that is loaded already.
    pub fn check_loaded(
        &self,
        program: &Program,
        function: &str,
        before: &[Array],
        after: &[Array],
        results: &[Array],
    ) -> Result<Agreement> {
        self.check_with(
            program.signature(function)?,
            before,
            [after, results],
            |retry| retry(program),
        )
    }

    fn check_with(
        &self,
        signature: &Signature,
        before: &[Array],
        [after, results]: [&[Array]; 2],
        with_program: impl FnOnce(&dyn Fn(&Program) -> Result<bool>) -> Result<bool>,
    ) -> Result<Agreement> {
        signature.check(after)?;
        if results.len() != signature.results.len() {
            let (function, count) = (&signature.name, results.len());
            return Err(Error::WrongResult(format!(
                "@{function} returned {count} results"
            )));
        }
        let check = Check {
            reference: self,
            signature,
        };
        let got = join_outputs(signature, after.to_vec(), results.to_vec());
        let expected = outputs(&self.program, signature, before.to_vec())?;
        let (mut agreement, coarse_values) = check.compare(before, &got, &expected, false)?;
        let can_retry = !self.freedom.has_state && !self.freedom.has_open_loops;
        if coarse_values > 0 && can_retry && before.iter().any(is_float_buffer) {
            let rounds = WHOLE_NUMBER_VALUES.div_ceil(coarse_values);
            agreement.matches_on_whole_numbers =
                with_program(&|program| check.on_whole_numbers(program, before, rounds))?;
        }
        Ok(agreement)
    }
}

struct Check<'a> {
    reference: &'a Reference,
    signature: &'a Signature,
}

impl Check<'_> {
    /// Also counts the values whose bound could hide a fault.
    fn compare(
        &self,
        arguments: &[Array],
        got: &[Array],
        expected: &[Array],
        is_retry: bool,
    ) -> Result<(Agreement, usize)> {
        let occasion = if is_retry { " on whole numbers" } else { "" };
        let wrong = |output: usize, how| {
            let (output, function) = (output_name(self.signature, output), &self.signature.name);
            Error::WrongResult(format!(
                "{output} of @{function} differs from the reference{occasion}: {how}"
            ))
        };
        let has_poles = self.reference.freedom.has_poles;
        let pairs = got.iter().zip(expected).enumerate();
        let comparisons = pairs.map(|(i, (got, expected))| {
            Comparison::new(got, expected, has_poles).map_err(|how| wrong(i, how))
        });
        let mut comparisons: Vec<_> = comparisons.collect::<Result<_>>()?;
        // Whole numbers cancel to exactly 0 far more often than noise makes them.
        if is_retry && has_poles {
            comparisons
                .iter_mut()
                .for_each(Comparison::excuse_infinities);
        }
        for number in 0..MOST_SAMPLES {
            if comparisons.iter().all(Comparison::is_settled) {
                break;
            }
            let sample = self
                .reference
                .sampler
                .sample(self.signature, arguments, number)?;
            (comparisons.iter_mut().zip(sample.iter().flatten()))
                .for_each(|(it, sample)| it.admit(sample));
        }
        let mut agreement = Agreement::default();
        for (i, comparison) in comparisons.iter().enumerate() {
            comparison
                .conclude(&mut agreement)
                .map_err(|how| wrong(i, how))?;
        }
        Ok((
            agreement,
            comparisons.iter().map(Comparison::coarse_values).sum(),
        ))
    }

    /// Sums of -1, 0 and 1 are exact even in `bf16`, so a wrong term stands out.
    fn on_whole_numbers(&self, program: &Program, like: &[Array], rounds: usize) -> Result<bool> {
        let (mut rng, mut undecided) = (StdRng::seed_from_u64(0), 0);
        for _ in 0..rounds {
            let redraw = |array: &Array| match is_float_buffer(array) {
                true => {
                    Array::from_i64(array.element(), array.shape(), |_| rng.random_range(-1..=1))
                }
                false => array.clone(),
            };
            let arguments: Vec<_> = like.iter().map(redraw).collect();
            // The function may refuse such arguments.
            let Ok(expected) = outputs(&self.reference.program, self.signature, arguments.clone())
            else {
                return Ok(false);
            };
            let got = outputs(program, self.signature, arguments.clone())?;
            undecided += self.compare(&arguments, &got, &expected, true)?.0.undecided;
        }
        Ok(undecided == 0)
    }
}

fn is_float_buffer(array: &Array) -> bool {
    array.element().is_float() && !array.shape().is_empty()
}

/// The memref arguments after a call, and then its results.
fn outputs(
    program: &Program,
    signature: &Signature,
    mut arguments: Vec<Array>,
) -> Result<Vec<Array>> {
    let results = program.call(&signature.name, &mut arguments)?;
    Ok(join_outputs(signature, arguments, results))
}

fn join_outputs(signature: &Signature, arguments: Vec<Array>, results: Vec<Array>) -> Vec<Array> {
    let arguments = arguments.into_iter().zip(&signature.arguments);
    let memrefs = arguments.filter(|(_, parameter)| parameter.kind == ParameterKind::Memref);
    memrefs.map(|(array, _)| array).chain(results).collect()
}

fn output_name(signature: &Signature, output: usize) -> String {
    let is_memref = |i: &usize| signature.arguments[*i].kind == ParameterKind::Memref;
    let memrefs: Vec<_> = (0..signature.arguments.len()).filter(is_memref).collect();
    match memrefs.get(output) {
        Some(i) => format!("argument {i}"),
        None => format!("result {}", output - memrefs.len()),
    }
}

impl std::fmt::Debug for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reference").field(&self.program).finish()
    }
}
