//! Messages for a tool's user.

use std::{fmt, io::Write};

/// Like `eprintln!`, which panics if standard error is full or closed. This drops the line.
#[macro_export]
#[doc(hidden)]
macro_rules! tell {
    ($($message:tt)*) => {
        $crate::stderr::write_line(format_args!($($message)*))
    };
}

pub fn write_line(message: fmt::Arguments) {
    let _ = writeln!(anstream::stderr(), "{message}");
}
