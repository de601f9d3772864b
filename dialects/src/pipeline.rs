//! Pipelines of passes, as values.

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
