//! Applies the limits to text before a recursive parser sees it. Syntax errors are left to that parser.

use super::{MAX_NESTING, MAX_VECTOR_ELEMENTS, too_big, too_deep};
use crate::{Diagnostic, Position};
use std::collections::HashMap;

/// Refuses MLIR text that is past a limit. Bytecode passes, since it is checked once it is read.
pub fn check_text(source: &[u8], name: &str) -> Result<(), Diagnostic> {
    if super::is_bytecode(source) {
        return Ok(());
    }
    scan(source, name, &MLIR)
}

/// Refuses LLVM IR text that nests too deeply. Bitcode passes.
pub fn check_llvm_text(source: &[u8], name: &str) -> Result<(), Diagnostic> {
    if source.starts_with(b"BC\xc0\xde") {
        return Ok(());
    }
    scan(source, name, &LLVM)
}

struct Syntax {
    comment: &'static [u8],
    /// Whether a backslash can put a quote into a string.
    escapes_quotes: bool,
    /// What the names of attributes and types start with.
    alias_sigils: &'static [u8],
    /// The elements of the vector type that starts with a token, or 0 if none does.
    vector_elements: fn(&[u8], Tokens) -> u64,
}

const MLIR: Syntax = Syntax {
    comment: b"//",
    escapes_quotes: true,
    alias_sigils: b"#!",
    vector_elements,
};
const LLVM: Syntax = Syntax {
    comment: b";",
    escapes_quotes: false,
    alias_sigils: b"%",
    vector_elements: llvm_vector_elements,
};

fn scan(source: &[u8], name: &str, syntax: &Syntax) -> Result<(), Diagnostic> {
    let mut tokens = Tokens {
        rest: source,
        syntax,
    };
    let mut nesting = Nesting::default();
    let is_utf16 = source.starts_with(b"\xff\xfe") || source.starts_with(b"\xfe\xff");
    while let Some(token) = tokens.next() {
        let message = if is_utf16 {
            "this is UTF-16 text; save it as UTF-8".into()
        } else if nesting.after(token, tokens) > MAX_NESTING {
            too_deep()
        } else if (syntax.vector_elements)(token, tokens) > MAX_VECTOR_ELEMENTS {
            too_big()
        } else {
            continue;
        };
        let before = &source[..source.len() - tokens.rest.len() - token.len()];
        let position = Position {
            file: name.to_owned(),
            line: before.split(|&c| c == b'\n').count(),
            column: 1 + before.iter().rev().take_while(|&&c| c != b'\n').count(),
        };
        return Err(Diagnostic::error(Some(position), message));
    }
    Ok(())
}

/// Words, strings, arrows and single characters, without spaces and comments.
#[derive(Clone, Copy)]
struct Tokens<'s> {
    rest: &'s [u8],
    syntax: &'s Syntax,
}

impl<'s> Iterator for Tokens<'s> {
    type Item = &'s [u8];

    fn next(&mut self) -> Option<&'s [u8]> {
        loop {
            let blank = |c: &u8| c.is_ascii_whitespace() || *c == 0;
            self.rest = &self.rest[self.length_while(0, blank)..];
            if !self.rest.starts_with(self.syntax.comment) {
                break;
            }
            self.rest = &self.rest[self.length_while(0, |c| !b"\r\n".contains(c))..];
        }
        let in_word = |c: &u8| c.is_ascii_alphanumeric() || b"_$.".contains(c);
        let length = match self.rest {
            [] => return None,
            [b'-', b'>', ..] | [b'<' | b'>', b'=', ..] => 2,
            [b'"', ..] => self.string_length(),
            [b'#' | b'!' | b'%' | b'@' | b'^', ..] => {
                self.length_while(1, |c| in_word(c) || *c == b'-')
            }
            [first, ..] if in_word(first) => self.length_while(1, in_word),
            _ => 1,
        };
        self.rest.split_off(..length)
    }
}

impl Tokens<'_> {
    fn length_while(&self, start: usize, keep: impl Fn(&u8) -> bool) -> usize {
        start + self.rest[start..].iter().take_while(|c| keep(c)).count()
    }

    fn string_length(&self) -> usize {
        let mut length = 1;
        while let Some(&c) = self.rest.get(length) {
            length += if c == b'\\' && self.syntax.escapes_quotes {
                2
            } else {
                1
            };
            if c == b'"' {
                break;
            }
        }
        length.min(self.rest.len())
    }
}

/// How deep a parser or a printer would have recursed.
#[derive(Default)]
struct Nesting<'s> {
    /// Open brackets, and the operators of the expressions that are under way.
    open: Vec<u8>,
    alias_depths: HashMap<&'s [u8], usize>,
    /// The alias whose definition is being read.
    defining: Option<&'s [u8]>,
}

const OPERATOR: u8 = b'+';

impl<'s> Nesting<'s> {
    /// Takes in a token, and returns the depth at it.
    fn after(&mut self, token: &'s [u8], mut following: Tokens<'s>) -> usize {
        let mut depth_inside = 0;
        match token {
            [bracket @ (b'(' | b'[' | b'{' | b'<')] => self.open.push(*bracket),
            [b')' | b']' | b'}' | b'>' | b','] => self.end_expression(token[0]),
            b"+" | b"-" | b"*" | b"mod" | b"floordiv" | b"ceildiv" => {
                if matches!(self.open.last(), Some(&(b'(' | b'[' | OPERATOR))) {
                    self.open.push(OPERATOR);
                }
            }
            [sigil, ..] if following.syntax.alias_sigils.contains(sigil) => {
                if self.open.is_empty() && following.next() == Some(b"=") {
                    self.alias_depths.remove(token);
                    self.defining = Some(token);
                }
                depth_inside = self.alias_depths.get(token).copied().unwrap_or(0);
            }
            // The body of a function or a module isn't part of the alias before it.
            [b'@', ..] | b"module" | b"define" if self.open.is_empty() => self.defining = None,
            _ => {}
        }
        let depth = self.open.len() + depth_inside;
        if let Some(alias) = self.defining {
            let deepest = self.alias_depths.entry(alias).or_default();
            *deepest = depth.max(*deepest);
        }
        if self.open.is_empty() && matches!(token, b")" | b"]" | b"}" | b">") {
            self.defining = self.defining.filter(|_| following.next() == Some(b"->"));
        }
        depth
    }

    fn end_expression(&mut self, end: u8) {
        while self.open.pop_if(|open| *open == OPERATOR).is_some() {}
        if end != b',' {
            self.open.pop();
        }
    }
}

/// The size in `<4 x …`. LLVM's parser spells out a `splat` of it. Nobody writes a size in hexadecimal.
fn llvm_vector_elements(first: &[u8], mut tokens: Tokens) -> u64 {
    let Some(size) = tokens.next().filter(|_| first == b"<") else {
        return 0;
    };
    let digits = size.iter().take_while(|c| c.is_ascii_digit());
    let hexadecimal = if size.starts_with(b"u0x") {
        u64::MAX
    } else {
        0
    };
    digits.fold(hexadecimal, |size, digit| {
        size.saturating_mul(10)
            .saturating_add((digit - b'0').into())
    })
}

/// The product of the sizes in `vector<4x[8]x…`.
fn vector_elements(first: &[u8], mut tokens: Tokens) -> u64 {
    if first != b"vector" || tokens.next() != Some(b"<") {
        return 0;
    }
    let is_shape = |token: &&[u8]| token[0].is_ascii_digit() || b"x[]".contains(&token[0]);
    (tokens.take_while(is_shape))
        .flat_map(|token| token.split(|&c| c == b'x'))
        .filter(|size| !size.is_empty() && size.iter().all(u8::is_ascii_digit))
        .map(|size| String::from_utf8_lossy(size).parse().unwrap_or(u64::MAX))
        .fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, sample::select};

    #[rustfmt::skip]
    const PIECES: &[&[u8]] = &[
        b"(", b")", b"[", b"]", b"{", b"}", b"<", b">", b"->", b">=", b",", b"-", b"=", b"\"", b"\\", b"//", b";", b"\n", b"\r", b" ",
        b"#a", b"!a", b"%a", b"@f", b"module", b"vector", b"x", b"4", b"99999999999999999999", b"\0", b"\xc3", b"\xff",
    ];

    fn nested(levels: usize) -> Vec<u8> {
        [b"[".repeat(levels), b"]".repeat(levels)].concat()
    }

    #[test]
    fn brackets_in_strings_and_comments_do_not_count() {
        let deep = nested(MAX_NESTING + 1);
        assert!(check_text(&nested(MAX_NESTING), "").is_ok());
        assert!(check_text(&[b"\"\\\"", &*deep, b"\" //", &deep].concat(), "").is_ok());
        assert!(check_llvm_text(&[b"\"\\\" ;", &*deep].concat(), "").is_ok());
        assert!(check_llvm_text(&[b"\"\\\" ", &*deep].concat(), "").is_err());
    }

    #[test]
    fn long_lists_are_not_deep() {
        let numbers = "-1.0e-3, ".repeat(10_000);
        let calls = "%a = f(%b) : (i32) -> vector<4xi32>\n".repeat(10_000);
        assert_eq!(
            check_text(format!("dense<[{numbers}]> {calls}").as_bytes(), ""),
            Ok(())
        );
    }

    proptest! {
        #[test]
        fn any_text_is_scanned_and_hides_nothing_after_it(pieces in vec(select(PIECES), 0..80)) {
            let text = pieces.concat();
            let _ = (check_text(&text, ""), check_llvm_text(&text, ""));
            let unquoted = pieces.into_iter().filter(|piece| piece != b"\"").flatten().copied();
            let deep: Vec<u8> = unquoted.chain(*b"\n").chain(nested(MAX_NESTING + 1)).collect();
            prop_assert!(check_text(&deep, "").is_err() && check_llvm_text(&deep, "").is_err());
        }
    }
}
