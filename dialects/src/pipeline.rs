//! Pipelines of passes, as values.

use crate::{Key, OptionValue, Options, Pass};

/// Passes that run one after another. [`pipeline!`](crate::pipeline!) makes one.
#[derive(Clone, Debug, Default)]
pub struct Pipeline(Vec<String>);

/// Joins our passes, upstream's by their names, other pipelines, and an `Option` of any of those.
#[macro_export]
macro_rules! pipeline {
    ($($step:expr),* $(,)?) => {
        $crate::Pipeline::default()$(.then($step))*
    };
}

impl Pipeline {
    pub fn then(mut self, steps: impl Into<Self>) -> Self {
        self.0.extend(steps.into().0);
        self
    }

    /// Runs it on each `func.func` apart.
    pub fn on_functions(self) -> Self {
        Self(vec![format!("func.func({})", self.text())])
    }

    /// As MLIR parses it.
    pub(crate) fn text(&self) -> String {
        self.0.join(",")
    }
}

/// One of our passes with its options.
pub struct Configured(&'static Pass, Options);

impl Pass {
    pub fn given(&'static self, options: &Options) -> Configured {
        Configured(self, options.clone())
    }

    pub fn with<T: OptionValue>(
        &'static self,
        key: Key<T>,
        value: impl Into<Option<T>>,
    ) -> Configured {
        Configured(self, Options::default()).with(key, value)
    }
}

impl Configured {
    pub fn with<T: OptionValue>(self, key: Key<T>, value: impl Into<Option<T>>) -> Self {
        Self(self.0, self.1.with(key, value))
    }
}

impl From<Configured> for Pipeline {
    fn from(Configured(pass, options): Configured) -> Self {
        Self(vec![format!("{}{{{options}}}", pass.name)])
    }
}

impl From<&Pass> for Pipeline {
    fn from(pass: &Pass) -> Self {
        pass.name.into()
    }
}

impl From<&str> for Pipeline {
    fn from(upstream: &str) -> Self {
        Self(vec![upstream.into()])
    }
}

impl<T: Into<Self>> From<Option<T>> for Pipeline {
    fn from(steps: Option<T>) -> Self {
        steps.map(T::into).unwrap_or_default()
    }
}
