use std::fmt;

/// The name of a kind of op, such as `arith.addf`. Each dialect's module has a constant for each of
/// its ops, so a misspelt name doesn't compile.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OpName<'c>(pub(crate) &'c str);

impl<'c> OpName<'c> {
    pub const fn as_str(self) -> &'c str {
        self.0
    }

    pub fn dialect(self) -> &'c str {
        self.0.split('.').next().unwrap_or_default()
    }
}

impl fmt::Display for OpName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}

impl fmt::Debug for OpName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0)
    }
}
