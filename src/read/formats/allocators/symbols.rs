//! The symbols that `jeprof --raw` puts before a profile, so that the profile can be read without its program.
//!
//! ```text
//! --- symbol
//! binary=/srv/app
//! 0x000055e0229d cache_add--make_key
//! ---
//! --- heap
//! heap_v2/524288
//! ```

use ahash::HashMap;
use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{first_word, is_hex, parse_hex};
use crate::io::{Error, ErrorKind, Input, Log, Result};
use crate::symbol::FrameInfo;

pub const TITLE: &[u8] = b"--- symbol";

/// Maps an address to its function and the functions inlined there, separated by `--`.
#[derive(Default)]
pub struct Symbols(HashMap<u64, Vec<u8>>);

impl Symbols {
    /// Reads the rest of the section, whose title has already been consumed.
    pub fn read(input: &mut Input, log: &mut Log) -> Result<Symbols> {
        let mut symbols = Symbols::default();
        while let Some(line) = input.line()? {
            let text = line.text.trim_ascii();
            let (address, names) = first_word(text);
            if text == b"---" {
                return Ok(symbols);
            } else if let Some(address) = address.strip_prefix(b"0x").and_then(parse_hex) {
                TABLE_ENTRIES.reserve_entry(&mut symbols.0)?.insert(address, names.trim_ascii().to_vec());
            } else if !text.is_empty() && !address.contains(&b'=') {
                log.skip_line(line.number, text, "not an address with its name")?;
            }
        }
        Err(Error::new(ErrorKind::CutOff, "the profile is cut off in its list of symbols"))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the functions at an address, outermost first. The result is empty if the address has no name.
    pub fn functions(&self, address: u64, is_leaf: bool) -> Vec<FrameInfo<'_>> {
        // jeprof lists a caller under its return address minus one, and the leaf under its own address. Other writers
        // may treat both alike, so both keys are tried.
        let earlier = address.wrapping_sub(1);
        let keys = if is_leaf { [address, earlier] } else { [earlier, address] };
        let names = keys.iter().find_map(|key| self.0.get(key)).map_or(Vec::new(), |names| split_names(names));
        names.into_iter().map(|name| FrameInfo { name, ..FrameInfo::default() }).collect()
    }
}

fn split_names(mut text: &[u8]) -> Vec<&[u8]> {
    let mut names = Vec::new();
    while !text.is_empty() {
        let is_separator = |&at: &usize| !is_decrement(&text[..at], &text[at + 2..]);
        let end = text.find_iter("--").find(is_separator).unwrap_or(text.len());
        let name = without_start_address(&text[..end]);
        // jeprof overwrites the innermost function's name with the name from `nm`, which is really the outermost's.
        if names.is_empty() || name.len() == end {
            names.push(name);
        }
        text = text.get(end + 2..).unwrap_or_default();
    }
    // Code without a symbol is listed as `??`, or as its address.
    names.retain(|&name| !matches!(name, b"" | b"??") && !name.strip_prefix(b"0x").is_some_and(is_hex));
    names
}

/// Tells whether the `--` between `before` and `after` belongs to C++'s `operator--`.
fn is_decrement(before: &[u8], after: &[u8]) -> bool {
    (before == b"operator" || before.ends_with(b"::operator") || before.ends_with(b" operator"))
        && matches!(after.first(), None | Some(b'(' | b'<' | b'-' | b'['))
}

/// Removes the address that jeprof appends to a name from `nm`, as in `main<0000000000401136>`.
fn without_start_address(name: &[u8]) -> &[u8] {
    match name.strip_suffix(b">").and_then(|rest| rest.rsplit_once_str("<")) {
        Some((function, address)) if matches!(address.len(), 8 | 16) && is_hex(address) => function,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_at_two_dashes_that_are_no_operator() {
        let cases: [(&str, &[&str]); 6] = [
            ("outer--inner", &["outer", "inner"]),
            ("walk--Iter::operator--(int)--step", &["walk", "Iter::operator--(int)", "step"]),
            ("Iter::operator----step", &["Iter::operator--", "step"]),
            ("main<0000000000401136>--add--main<0000000000401136>", &["main", "add"]),
            ("add<face>", &["add<face>"]),
            ("??", &[]),
        ];
        for (text, names) in cases {
            assert_eq!(
                split_names(text.as_bytes()),
                Vec::from_iter(names.iter().map(|name| name.as_bytes())),
                "{text}"
            );
        }
    }
}
