//! A pass's options, as MLIR spells them: `name`, `name=value`, `name="a value"` or `name={a value}`.

/// The options that a pass was given, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Vec<(String, String)>);

impl Options {
    /// Parses `text`, and refuses any name that isn't in `known`.
    pub fn parse(text: &str, known: &[&str]) -> Result<Self, String> {
        let mut options = Vec::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let (name, after) = split_before(rest, |c| c == '=' || c.is_whitespace());
            if !known.contains(&name) {
                let known = known.join(", ");
                return Err(format!("no such option '{name}'; the options are: {known}"));
            }
            let (value, after) = match after.strip_prefix('=') {
                Some(value) => split_value(value)
                    .ok_or_else(|| format!("the value of option '{name}' isn't closed"))?,
                None => ("", after),
            };
            if value.contains('"') && value.contains('\'') {
                return Err(format!(
                    "the value of option '{name}' can't hold both kinds of quote"
                ));
            }
            options.push((name.to_owned(), value.to_owned()));
            rest = after.trim_start();
        }
        Ok(Self(options))
    }

    /// The last value given for an option.
    pub fn value(&self, name: &str) -> Option<&str> {
        let mut values = self.iter().filter(|(given, _)| *given == name);
        values.next_back().map(|(_, value)| value)
    }

    /// Whether a switch is on.
    pub fn flag(&self, name: &str) -> Result<bool, String> {
        match self.value(name) {
            Some("" | "1" | "true" | "True" | "TRUE") => Ok(true),
            None | Some("0" | "false" | "False" | "FALSE") => Ok(false),
            Some(other) => Err(format!("option '{name}' is true or false, not '{other}'")),
        }
    }

    /// Each name with its value, which is empty for a bare name.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }
}

fn split_before(text: &str, ends: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

fn split_value(text: &str) -> Option<(&str, &str)> {
    match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split_once(quote),
        Some('{') => {
            let mut depth = 0;
            let end = text.find(|c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            })?;
            Some((&text[1..end], &text[end + 1..]))
        }
        _ => Some(split_before(text, char::is_whitespace)),
    }
}

/// The options as a pipeline spells them.
impl std::fmt::Display for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.iter().try_for_each(|(name, value)| {
            let quote = if value.contains('"') { '\'' } else { '"' };
            write!(f, " {name}={quote}{value}{quote}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, sample::select};

    const KNOWN: &[&str] = &["a", "bc"];
    const PIECES: &[&str] = &[
        "a", "bc", "a=", "bc=", "=", " ", "\t", "\"", "'", "{", "}", "é", "1",
    ];

    #[test]
    fn values_may_be_quoted_or_braced() {
        let options = Options::parse("a=1 bc='x y' a={p {q}} bc", KNOWN).unwrap();
        assert_eq!(
            options.iter().collect::<Vec<_>>(),
            [("a", "1"), ("bc", "x y"), ("a", "p {q}"), ("bc", "")]
        );
        assert_eq!(options.flag("bc"), Ok(true));
        assert!(options.flag("a").is_err());
    }

    proptest! {
        #[test]
        fn whatever_parses_prints_back_to_itself(pieces in vec(select(PIECES), 0..12)) {
            if let Ok(options) = Options::parse(&pieces.concat(), KNOWN) {
                prop_assert_eq!(Options::parse(&options.to_string(), KNOWN), Ok(options));
            }
        }
    }
}
