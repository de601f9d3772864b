//! Shows each kernel's plan, where the user asks.

use crate::option;
use matrix_dialects::{Builder, Options};
use std::fmt::Display;

#[derive(Clone, Copy)]
pub struct PlanPrinter {
    is_on: bool,
}

impl PlanPrinter {
    pub fn new(options: &Options) -> Self {
        Self {
            is_on: options.flag(option::PRINT_PLANS),
        }
    }

    /// As a remark at the place for which ops are being built.
    pub fn print(self, b: Builder, plan: &impl Display) {
        if self.is_on {
            b.location().remark(format!("plan: {plan}"));
        }
    }
}
