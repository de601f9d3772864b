//! Runs of the reference with noise, each of which is another correct answer.

use std::sync::{Mutex, PoisonError};

use matrix_dialects::{Builder, Op};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    code::{Code, Source},
    freedom::Freedom,
    lowering, noise, outputs,
};
use crate::{Array, ElementType, Program, Result, Signature};

/// How many runs it takes before a value counts as wrong.
pub(super) const MOST_SAMPLES: u64 = 24;

/// From this run on, every other one flushes subnormals and clamps overflows.
const FIRST_AT_LIMITS: u64 = 8;

pub(super) struct Sampler {
    source: Source,
    freedom: Freedom,
    /// Empty until a sample is asked for. A run takes two calls, so it keeps the lock.
    noisy: Mutex<Option<Option<Noisy>>>,
}

struct Noisy {
    code: Code,
    program: Program,
    start: String,
}

impl Sampler {
    pub fn new(source: Source, freedom: Freedom) -> Self {
        Self {
            source,
            freedom,
            noisy: Mutex::default(),
        }
    }

    /// The outputs of one run, unless nothing rounds or the noise makes the function fail.
    pub fn sample(
        &self,
        signature: &Signature,
        arguments: &[Array],
        number: u64,
    ) -> Result<Option<Vec<Array>>> {
        let mut compiled = self.noisy.lock().unwrap_or_else(PoisonError::into_inner);
        if compiled.is_none() {
            *compiled = Some(self.compile()?);
        }
        let Some(Some(noisy)) = &*compiled else {
            return Ok(None);
        };
        let has_state = self.freedom.has_state;
        let fresh = has_state.then(|| noisy.code.link()).transpose()?;
        let program = fresh.as_ref().unwrap_or(&noisy.program);
        let at_limits = number >= FIRST_AT_LIMITS && number.is_multiple_of(2);
        let seed = Array::from_i64(ElementType::I64, &[], |_| {
            StdRng::seed_from_u64(number).random()
        });
        let flag = Array::from_i64(ElementType::I1, &[], |_| at_limits.into());
        program.call(&noisy.start, [&seed, &flag])?;
        let arguments = arguments
            .iter()
            .map(|it| if at_limits { flushed(it) } else { it.clone() });
        Ok(outputs(program, signature, arguments.collect()).ok())
    }

    fn compile(&self) -> Result<Option<Noisy>> {
        let compiled = self.source.compile(|module, mut interface, machine| {
            lowering::to_scalars(module)?;
            let Some(start) = Builder::edit(module, |b, root| noise::add(b, root, self.freedom))
            else {
                return Ok(None);
            };
            interface.add_generated(Op::of_module(module));
            Ok(Some((Code::generate(module, interface, machine)?, start)))
        })?;
        let Some((code, start)) = compiled else {
            return Ok(None);
        };
        let program = code.link()?;
        Ok(Some(Noisy {
            code,
            program,
            start,
        }))
    }
}

fn flushed(array: &Array) -> Array {
    let least_normal = match array.element() {
        ElementType::F16 => 0.5f64.powi(14),
        ElementType::BF16 | ElementType::F32 => f32::MIN_POSITIVE.into(),
        ElementType::F64 => f64::MIN_POSITIVE,
        _ => return array.clone(),
    };
    Array::from_f64(array.element(), array.shape(), |i| match array.get_f64(i) {
        x if x.abs() < least_normal => 0f64.copysign(x),
        x => x,
    })
}
