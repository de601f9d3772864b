//! The commands of recent calls, kept so that the same call again only submits them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Device;
use super::commands::Commands;
use super::pipeline::{Bound, Descriptors};
use crate::Result;
use crate::plan::{ArgumentView, Schedule};

/// Enough for a few functions whose arguments and results take turns in a few buffers.
const MOST_RECORDINGS: usize = 16;

/// All that a call's schedule depends on.
#[derive(Clone, PartialEq)]
pub(super) struct Request {
    pub function: String,
    pub arguments: Vec<ArgumentView>,
}

/// What a recording holds the commands of.
pub(super) struct Recorded {
    pub request: Request,
    pub schedule: Arc<Schedule>,
    /// The serial numbers of the buffers that it binds. It doesn't keep them alive: once one is
    /// gone, no call matches it.
    pub buffers: Vec<u64>,
}

pub(super) struct Recording {
    pub recorded: Option<Recorded>,
    pub commands: Commands,
    pub descriptors: Descriptors,
    /// One for each of the schedule's launches.
    pub bound: Vec<Bound>,
}

/// Those that no call is using, the most recent last.
#[derive(Default)]
pub(super) struct Recordings(Mutex<Vec<Recording>>);

impl Recordings {
    fn idle(&self) -> MutexGuard<'_, Vec<Recording>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn schedule(&self, request: &Request) -> Option<Arc<Schedule>> {
        let idle = self.idle();
        let mut recorded = idle.iter().rev().filter_map(|it| it.recorded.as_ref());
        Some(recorded.find(|it| it.request == *request)?.schedule.clone())
    }

    /// The recording of this very call, or else one whose `recorded` is `None`.
    pub fn take(&self, device: &Device, call: &Recorded) -> Result<Recording> {
        let mut idle = self.idle();
        let is_same = |it: &Recorded| it.buffers == call.buffers && it.request == call.request;
        let same = (idle.iter()).rposition(|it| it.recorded.as_ref().is_some_and(is_same));
        match same {
            Some(same) => Ok(idle.remove(same)),
            None if idle.len() >= MOST_RECORDINGS => Ok(Recording {
                recorded: None,
                ..idle.remove(0)
            }),
            None => Ok(Recording {
                recorded: None,
                commands: Commands::new(device)?,
                descriptors: Descriptors::default(),
                bound: Vec::new(),
            }),
        }
    }

    pub fn give_back(&self, recording: Recording) {
        self.idle().push(recording);
    }
}
