//! What a program gets from its host when it is loaded.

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
