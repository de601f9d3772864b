//! Checking a fast plan against a plain one, for sizes at which a CPU would take too long.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Device, Program};
use crate::plan::Executable;
use crate::{Array, ElementType, Error, ParameterKind, Result};

/// Arguments, and what a trusted plan makes of them.
#[derive(Debug)]
pub struct Expectation {
    function: String,
    arguments: Vec<Array>,
    outputs: Vec<(String, Array)>,
}

impl Expectation {
    /// Runs `reference` on arguments like those given.
    ///
    /// Arrays of floats are redrawn as small whole numbers, so that one contraction has the same
    /// result in any order of summation.
    pub fn new(reference: &Program, function: &str, like: &[Array]) -> Result<Self> {
        let mut rng = StdRng::seed_from_u64(0);
        let redraw = |array: &Array| match array.element() {
            element if element.is_float() && !array.shape().is_empty() => {
                Array::from_i64(element, array.shape(), |_| rng.random_range(-2..=2))
            }
            _ => array.clone(),
        };
        let arguments: Vec<_> = like.iter().map(redraw).collect();
        let outputs = outputs(reference, function, arguments.clone())?;
        Ok(Self {
            function: function.into(),
            arguments,
            outputs,
        })
    }

    /// Checks that `program` makes the same of them: integers exactly, and floats to within a
    /// small fraction of the largest in their array.
    pub fn check(&self, program: &Program) -> Result<()> {
        let given = outputs(program, &self.function, self.arguments.clone())?;
        let outline = |(name, array): &(String, Array)| {
            (name.clone(), array.element(), array.shape().to_vec())
        };
        if !given
            .iter()
            .map(outline)
            .eq(self.outputs.iter().map(outline))
        {
            return Err(Error::WrongResult("the reference has other results".into()));
        }
        for ((name, given), (_, wanted)) in given.iter().zip(&self.outputs) {
            if let Some(i) = first_difference(given, wanted) {
                let (given, wanted) = (given.get_f64(i), wanted.get_f64(i));
                return Err(Error::WrongResult(format!(
                    "element {i} of {name} is {given}, and the reference gives {wanted}"
                )));
            }
        }
        Ok(())
    }
}

impl Device {
    /// Checks a function against a plan's [reference](Executable::reference), and says how it went.
    pub fn check_against_reference(
        &self,
        executable: &Executable,
        function: &str,
        like: &[Array],
    ) -> Result<String> {
        let Some(reference) = executable.reference() else {
            return Ok(format!(
                "@{function} is not checked, since its plan has no reference"
            ));
        };
        Expectation::new(&self.load(&reference)?, function, like)?
            .check(&self.load(executable)?)?;
        Ok(format!("@{function} agrees with a plain shader"))
    }
}

fn outputs(
    program: &Program,
    function: &str,
    mut arguments: Vec<Array>,
) -> Result<Vec<(String, Array)>> {
    let results = program.run(function, &mut arguments)?;
    let parameters = &program.plan().function(Some(function))?.signature.arguments;
    let memrefs = arguments
        .into_iter()
        .enumerate()
        .filter(|(i, _)| parameters[*i].kind == ParameterKind::Memref);
    let results = results
        .into_iter()
        .enumerate()
        .map(|(i, array)| (format!("result {i}"), array));
    Ok(memrefs
        .map(|(i, array)| (format!("argument {i}"), array))
        .chain(results)
        .collect())
}

fn first_difference(given: &Array, wanted: &Array) -> Option<usize> {
    if given == wanted {
        return None;
    }
    let fraction = match wanted.element() {
        ElementType::BF16 => 0.5f64.powi(7),
        ElementType::F16 => 0.5f64.powi(10),
        ElementType::F32 | ElementType::F64 => 0.5f64.powi(14),
        _ => return (0..wanted.len()).find(|&i| given.get_bits(i) != wanted.get_bits(i)),
    };
    let finite = (0..wanted.len())
        .map(|i| wanted.get_f64(i).abs())
        .filter(|x| x.is_finite());
    let tolerance = fraction * finite.fold(0.0, f64::max);
    let agree = |x: f64, y: f64| x == y || (x - y).abs() <= tolerance || (x.is_nan() && y.is_nan());
    (0..wanted.len()).find(|&i| !agree(given.get_f64(i), wanted.get_f64(i)))
}
