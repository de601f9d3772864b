//! A pass's options, as MLIR spells them: `name`, `name=value`, `name="a value"` or `name={a value}`.

use std::{
    fmt::{Debug, Display},
    marker::PhantomData,
    num::NonZeroU32,
};

/// An option's name, and the type of its value.
#[derive(Debug)]
pub struct Key<T>(&'static str, PhantomData<fn() -> T>);

impl<T> Key<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }
}

/// A [`Key`] of any type, or several of one type, as a pass lists them.
pub trait AnyKey: Debug + Sync {
    fn names(&self) -> Vec<&'static str>;

    /// Says what its values are, if this isn't one.
    fn check(&self, value: &str) -> Result<(), &'static str>;
}

impl<T: OptionValue> AnyKey for Key<T> {
    fn names(&self) -> Vec<&'static str> {
        vec![self.0]
    }

    fn check(&self, value: &str) -> Result<(), &'static str> {
        T::parse(value).map(drop)
    }
}

pub trait OptionValue: Debug + Display + Sized {
    /// The value, or what it should have been.
    fn parse(text: &str) -> Result<Self, &'static str>;
}

impl OptionValue for bool {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text {
            "" | "1" | "true" | "True" | "TRUE" => Ok(true),
            "0" | "false" | "False" | "FALSE" => Ok(false),
            _ => Err("true or false"),
        }
    }
}

impl OptionValue for String {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(text.into())
    }
}

impl OptionValue for u32 {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.parse().map_err(|_| "a whole number")
    }
}

impl OptionValue for NonZeroU32 {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.parse().map_err(|_| "a positive number")
    }
}

/// The options that a pass was given, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Vec<(String, String)>);

impl Options {
    /// Parses `text`, and refuses a name that isn't `known` or a value of the wrong type.
    pub fn parse(text: &str, known: &[&dyn AnyKey]) -> Result<Self, String> {
        let mut options = Vec::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let (name, after) = split_before(rest, |c| c == '=' || c.is_whitespace());
            let Some(key) = known.iter().find(|it| it.names().contains(&name)) else {
                let known = Vec::from_iter(known.iter().flat_map(|it| it.names())).join(", ");
                return Err(format!("no such option '{name}'; the options are: {known}"));
            };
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
            key.check(value)
                .map_err(|wanted| format!("option '{name}' is {wanted}, not '{value}'"))?;
            options.push((name.to_owned(), value.to_owned()));
            rest = after.trim_start();
        }
        Ok(Self(options))
    }

    /// The last value given for an option.
    pub fn get<T: OptionValue>(&self, key: Key<T>) -> Option<T> {
        let (_, value) = self.iter().rfind(|(name, _)| *name == key.0)?;
        Some(T::parse(value).expect("the value was checked"))
    }

    /// Whether a switch is on.
    pub fn flag(&self, key: Key<bool>) -> bool {
        self.get(key).unwrap_or(false)
    }

    /// With one more option, unless its value is `None`.
    pub fn with<T: OptionValue>(mut self, key: Key<T>, value: impl Into<Option<T>>) -> Self {
        self.0
            .extend(value.into().map(|it| (key.0.into(), it.to_string())));
        self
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
impl Display for Options {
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

    const A: Key<String> = Key::new("a");
    const BC: Key<bool> = Key::new("bc");
    const KNOWN: &[&dyn AnyKey] = &[&A, &BC];
    const PIECES: &[&str] = &[
        "a", "bc", "a=", "bc=", "=", " ", "\t", "\"", "'", "{", "}", "é", "1",
    ];

    #[test]
    fn values_may_be_quoted_or_braced() {
        let options = Options::parse("bc=0 a='x y' a={p {q}} bc", KNOWN).unwrap();
        assert_eq!(
            options.iter().collect::<Vec<_>>(),
            [("bc", "0"), ("a", "x y"), ("a", "p {q}"), ("bc", "")]
        );
        assert!(options.flag(BC));
        assert_eq!(options.get(A).unwrap(), "p {q}");
        assert_eq!(
            Options::parse("bc=2", KNOWN).unwrap_err(),
            "option 'bc' is true or false, not '2'"
        );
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
