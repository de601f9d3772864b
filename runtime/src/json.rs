//! Reading and writing the versioned JSON formats.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Parses a `what`. The version comes first, since a newer file's other fields may be unknown.
pub(crate) fn parse<T: DeserializeOwned>(text: &str, what: &str, newest: u32) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error| Error::Format(format!("not a valid {what}: {error}"));
    let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
    if !(1..=newest).contains(&version) {
        return Err(Error::Format(format!(
            "the {what} has version {version}, and this program reads up to version {newest}"
        )));
    }
    serde_json::from_str(text).map_err(damaged)
}

/// Reads a file with `parse`, and names it in any error.
pub(crate) fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T>) -> Result<T> {
    let text = fs::read_to_string(path).map_err(Error::io(path))?;
    parse(&text).map_err(|error| Error::file(path, error))
}

/// Indented JSON in which whatever fits on a line stays on one.
pub(crate) fn print(value: &impl Serialize) -> String {
    let pretty = serde_json::to_string_pretty(value).expect("the formats have only string keys");
    let mut lines: Vec<String> = Vec::new();
    let mut open = Vec::new();
    for line in pretty.lines() {
        lines.push(line.into());
        if line.ends_with(['{', '[']) {
            open.push(lines.len() - 1);
        } else if line.trim_start().starts_with(['}', ']']) {
            join_if_short(&mut lines, open.pop().unwrap_or(0));
        }
    }
    lines.join("\n") + "\n"
}

fn join_if_short(lines: &mut Vec<String>, first: usize) {
    const WIDTH: usize = 120;
    let mut joined = lines[first].clone();
    for line in &lines[first + 1..] {
        if joined.ends_with(',') {
            joined.push(' ');
        }
        joined += line.trim_start();
        if joined.len() > WIDTH {
            return;
        }
    }
    lines.truncate(first);
    lines.push(joined);
}
