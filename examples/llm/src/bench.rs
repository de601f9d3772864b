//! Times a prompt of 128 tokens, and then 64 more tokens one at a time.

use std::time::Duration;

use common::Result;
use rustix::time::{ClockId, clock_gettime};

use crate::session::Session;

const PROMPT: usize = 128;
const GENERATED: usize = 64;
const ROUNDS: usize = 5;

pub const CAPACITY: usize = PROMPT + GENERATED;

/// The median speeds of the two parts, in tokens a second of `clock`.
pub fn speeds(session: &mut Session, vocabulary: usize, clock: ClockId) -> Result<[f64; 2]> {
    let tokens = |first: usize, count: usize| -> Vec<u32> {
        let numbers = first..first + count;
        numbers.map(|it| (it % vocabulary) as u32).collect()
    };
    let (prompt, generated) = (tokens(1000, PROMPT), tokens(2000, GENERATED));
    let now = || Duration::try_from(clock_gettime(clock));
    let mut speeds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        session.restart();
        let start = now()?;
        session.extend(&prompt)?;
        let middle = now()?;
        for &token in &generated {
            session.extend(&[token])?;
        }
        speeds[1].push(GENERATED as f64 / (now()? - middle).as_secs_f64());
        speeds[0].push(PROMPT as f64 / (middle - start).as_secs_f64());
    }
    Ok(speeds.map(|mut rounds| {
        rounds.sort_by(f64::total_cmp);
        rounds[ROUNDS / 2]
    }))
}
