//! Looking into a value that has been checked already.

use std::ops::Range;

use super::{Members, Scanner, text_of};
use crate::io::{Error, Result};

struct Lookup<'a> {
    key: &'a [u8],
    found: Option<Range<usize>>,
}

impl Members for Lookup<'_> {
    fn member(&mut self, key: &[u8], _: Range<usize>, value: Range<usize>) {
        if *text_of(key) == *self.key {
            self.found = Some(value);
        }
    }
}

/// The value of `key`, if `object` is one and has it.
pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let mut lookup = Lookup { key: key.as_bytes(), found: None };
    Scanner::default().scan(object, 0, 0, &mut lookup);
    lookup.found.map(|value| &object[value])
}

/// The items of `array`; none if it is something else.
pub fn items(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::default();
    let mut rest = array.strip_prefix(b"[").unwrap_or(b"");
    std::iter::from_fn(move || {
        let (item, after) = rest.split_at(scanner.scan(rest, 0, 0, &mut ())?);
        rest = after.trim_ascii_start().strip_prefix(b",").unwrap_or(b"");
        Some(item.trim_ascii_start())
    })
}

/// A value as a `T`; `what` names it in an error.
pub fn parse<'a, T: serde::Deserialize<'a>>(value: &'a [u8], what: &str) -> Result<T> {
    serde_json::from_slice(value).map_err(|error| {
        let error = error.to_string();
        Error::failed(format!("cannot read {what}: {}", error.split(" at line ").next().unwrap_or(&error)))
    })
}
