//! Looking into a value that has been checked already.

use std::ops::Range;

use super::{Members, Scanner, text_of};
use crate::io::{Error, Result};

struct Lookup<'a, const N: usize> {
    keys: [&'a str; N],
    found: [Option<Range<usize>>; N],
}

impl<const N: usize> Members for Lookup<'_, N> {
    fn member(&mut self, key: &[u8], _: Range<usize>, value: Range<usize>) {
        let key = text_of(key);
        if let Some(index) = self.keys.iter().position(|wanted| wanted.as_bytes() == &*key) {
            self.found[index] = Some(value);
        }
    }
}

/// The values of `keys`, as far as `object` is one and has them.
pub fn members<'a, const N: usize>(object: &'a [u8], keys: [&str; N]) -> [Option<&'a [u8]>; N] {
    let mut lookup = Lookup { keys, found: [const { None }; N] };
    Scanner::default().scan(object, 0, 0, &mut lookup);
    lookup.found.map(|value| Some(&object[value?]))
}

pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    members(object, [key])[0]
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
