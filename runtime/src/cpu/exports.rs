//! What compiled code tells its callers about itself.

use serde::{Deserialize, Serialize};

use crate::Signature;

/// What a caller has to know of compiled code.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exports {
    /// In the order in which the entry point numbers them.
    pub functions: Vec<Contract>,
    /// Likewise for the callback.
    pub host_functions: Vec<Signature>,
    /// The most that the code assumes of a buffer's alignment.
    pub alignment: usize,
    pub threads: usize,
    /// Whether it has globals that it changes.
    pub has_state: bool,
}

/// What one function asks and does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    pub signature: Signature,
    /// For each argument, whether the function may write to it.
    pub writes: Vec<bool>,
    /// For each result, the argument that it is once that has been updated in place.
    pub updates: Vec<Option<usize>>,
}
