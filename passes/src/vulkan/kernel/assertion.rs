//! Assertions inside kernels. A kernel cannot stop a call, so it sets a flag that the host reads
//! afterwards, and carries on.

use super::Kernel;
use matrix_dialects::{Condition, Op};

/// On the allocation that stands for a kernel's flags: the message of each.
const MESSAGES: &str = "matrix.assertions";

/// The messages, if an allocation stands for a kernel's flags.
pub fn assertion_messages(allocation: Op) -> Option<Vec<String>> {
    let messages = allocation.attribute(MESSAGES)?.elements()?;
    messages.into_iter().map(|it| it.string()).collect()
}

impl<'c> Kernel<'c> {
    /// Makes `message` the call's error unless the condition holds. The messages stay on the host,
    /// so kernels that differ only in them are still one kernel.
    pub fn assert(self, holds: Condition<'c>, message: &str) {
        if holds.known() == Some(true) {
            return;
        }
        let (b, word) = (self.b, self.b.int_type(32));
        let captured = self.function.captures().into_iter();
        let flags = (captured.filter_map(|it| it.definition()))
            .find(|op| op.has_attribute(MESSAGES))
            .or_else(|| self.on_host(|| b.alloc(word, &[])).definition())
            .expect("an allocation is an op");
        let mut messages = assertion_messages(flags).unwrap_or_default();
        let number = messages.iter().take_while(|it| *it != message).count();
        if number == messages.len() {
            messages.push(message.into());
        }
        let messages: Vec<_> = messages.iter().map(|it| b.string_attr(it)).collect();
        flags.set_attribute(MESSAGES, b.array_attr(&messages));
        b.when(!holds, || {
            self.write(flags.result(), b.index(number as i64), b.int(word, 1));
        });
    }
}
