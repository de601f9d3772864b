//! How a program is loaded: into this process, or into one of its own.

use std::{collections::HashMap, fmt, sync::Arc};

use super::Threads;
use crate::View;

pub(super) type HostFunction =
    Arc<dyn Fn(&mut [View], &mut [View]) -> Result<(), String> + Send + Sync>;

/// The threads and the host functions for code that is loaded into this process.
#[derive(Clone, Default)]
#[must_use]
pub struct LoadOptions {
    pub(super) threads: Option<Arc<dyn Threads>>,
    pub(super) host_functions: HashMap<String, HostFunction>,
}

impl LoadOptions {
    /// Runs code that was compiled for several threads on these, in place of a pool of its own.
    pub fn threads(mut self, threads: Arc<dyn Threads>) -> Self {
        self.threads = Some(threads);
        self
    }

    /// Defines a function that the module was compiled to get from its host.
    ///
    /// It gets views of the arguments, and mutable views to put its results in. An error or a panic
    /// fails the module's call.
    pub fn host_function(
        mut self,
        name: &str,
        function: impl Fn(&mut [View], &mut [View]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.host_functions.insert(name.into(), Arc::new(function));
        self
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("LoadOptions"))
            .field("threads", &self.threads.as_ref().map(|it| it.count()))
            .field("host_functions", &self.host_functions.keys())
            .finish()
    }
}

/// How to run code in a process of its own.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ProcessOptions {
    /// SME's streaming vector length in bits, which makes even an SME machine use the emulator.
    /// The emulator's is otherwise 512.
    pub vector_length: Option<u32>,
    /// The number of threads for code that was compiled to use several.
    pub threads: usize,
    /// Which end of each argument touches an inaccessible page.
    pub guard: Guard,
    /// Whether each buffer that the code allocates ends at an inaccessible page too, which is slow.
    pub guard_heap: bool,
    /// Whether to drop what the code prints.
    pub quiet: bool,
}

/// The end of a buffer at which a stray access is caught.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// Past the last byte. The buffer is aligned only as its elements are.
    #[default]
    After,
    /// Before the first byte. The buffer starts a page.
    Before,
}
