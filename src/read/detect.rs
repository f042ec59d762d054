//! Recognising a format by its content, without consuming it.
//!
//! The first line, or top-level JSON key, that a format claims decides. So the answer does not depend on
//! how the bytes arrive, and a slow pipe is not waited on for more than it takes.

use bstr::ByteSlice;
use memchr::memchr;

use super::formats::{FORMATS, Format, folded};
use super::threads::on_screen;
use crate::io::{Error, Input, Result};
use crate::json::{Scanner, skip_space, text_of};

/// How much chatter may precede the first record. gdb announces every thread that it attaches to.
const MAX_CHATTER: usize = 16 << 20;
/// How much of a JSON value a format is shown with its key.
const VALUE_SHOWN: usize = 512;

/// How a format is known.
pub enum Detector {
    /// By its first bytes.
    Binary(fn(&mut Input) -> Result<bool>),
    Line(fn(Candidate<'_>) -> bool),
    /// By a top-level key and the start of its value. A top-level array comes with no key.
    JsonKey(fn(&[u8], &[u8]) -> bool),
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// Never blank; without colours, prompts, or blanks at its end.
    pub line: &'a [u8],
    /// The last line before it that is not blank.
    pub previous: &'a [u8],
}

/// Files that people will give us by mistake, and what to do with them.
const MISTAKES: [(&[u8], &str); 7] = [
    (b"PERFILE2", "this is a binary perf.data file; run `perf script` on it, and pipe that in"),
    (b"2ELIFREP", "this is a binary perf.data file; run `perf script` on it, and pipe that in"),
    (b"\x7fELF", "this is a program or a core file; for a core, pipe in gdb's `thread apply all bt`"),
    (b"\xfd7zXZ", "this is compressed with xz; pipe it through `xzcat`"),
    (b"BZh91AY", "this is compressed with bzip2; pipe it through `bzcat`"),
    (b"PK\x03\x04", "this is a zip archive; pipe it through `unzip -p`"),
    (b"FLR\0", "this is a Java flight recording; convert it to folded stacks with async-profiler's `jfrconv`"),
];

/// The format of a profile. Text that no format claims is folded stacks. `eager` decides on those sooner.
pub fn detect(input: &mut Input, eager: bool) -> Result<&'static Format> {
    refuse_mistakes(input)?;
    for &format in FORMATS {
        if let Detector::Binary(claims) = format.detector
            && claims(input)?
        {
            return Ok(format);
        }
    }
    if let Some(start) = json_start(input)? {
        return by_json_keys(input, start);
    }
    // A program's log may well have some lines that end in a number.
    let enough_weighed = if eager { 2 } else { 1000 };
    let mut weighed = 0;
    let claimed = by_lines(input, |candidate| {
        weighed = if folded::has_weight(candidate.line) { weighed + 1 } else { 0 };
        claimant(FORMATS.iter().copied(), candidate).or((weighed >= enough_weighed).then_some(&folded::FORMAT))
    })?;
    match claimed {
        Ok(format) => Ok(format),
        Err(seen) if input.buffered()[..seen.min(4096)].contains(&0) => Err(Error::failed(
            "this is binary data of no known format; `stackcollapse --list-formats` shows those that are read",
        )),
        Err(_) => Ok(&folded::FORMAT),
    }
}

pub fn refuse_mistakes(input: &mut Input) -> Result<()> {
    for (magic, advice) in MISTAKES {
        if magic.starts_with(input.peek(2)?.get(..2).unwrap_or(b"none")) && input.peek(magic.len())?.starts_with(magic)
        {
            return Err(Error::failed(advice));
        }
    }
    Ok(())
}

pub fn claimant(
    mut formats: impl Iterator<Item = &'static Format>,
    candidate: Candidate<'_>,
) -> Option<&'static Format> {
    formats.find(|format| matches!(format.detector, Detector::Line(claims) if claims(candidate)))
}

/// The first format that `judge` finds for a line; or else how many bytes were looked at.
pub fn by_lines(
    input: &mut Input,
    mut judge: impl FnMut(Candidate<'_>) -> Option<&'static Format>,
) -> Result<Result<&'static Format, usize>> {
    let (mut previous, mut start, mut searched) = (0..0, 0, 0);
    let mut plain = Vec::new();
    loop {
        let visible = input.buffered().len().min(MAX_CHATTER);
        let newline = memchr(b'\n', &input.buffered()[searched..visible]).map(|at| searched + at);
        if newline.is_none() && visible < MAX_CHATTER && input.fill()? {
            searched = visible;
            continue;
        }
        let bytes = input.buffered();
        let line = bytes[start..newline.unwrap_or(visible)].trim_ascii_end();
        if start == 0 && newline.is_none() && line.contains(&b'\r') && !line.contains(&0) {
            return Err(Error::failed("the lines end in a carriage return alone; pipe this through `tr '\\r' '\\n'`"));
        }
        let shown = on_screen(line, &mut plain);
        if !shown.is_empty()
            && let Some(format) = judge(Candidate { line: shown, previous: &bytes[previous.clone()] })
        {
            return Ok(Ok(format));
        }
        let Some(newline) = newline else { return Ok(Err(visible)) };
        if !line.is_empty() {
            previous = start..start + line.len();
        }
        (start, searched) = (newline + 1, newline + 1);
    }
}

/// The position and value of the first byte at or after `at` that is not white space.
fn token(input: &mut Input, at: usize) -> Result<Option<(usize, u8)>> {
    loop {
        if let Some(found) = skip_space(input.buffered(), at) {
            return Ok(Some((found, input.buffered()[found])));
        }
        if input.buffered().len() > at + MAX_CHATTER || !input.grow()? {
            return Ok(None);
        }
    }
}

/// Where a JSON document opens. `[unknown];main 3` and `{main};f 1` are stacks.
fn json_start(input: &mut Input) -> Result<Option<usize>> {
    let Some((start, opener @ (b'{' | b'['))) = token(input, 0)? else { return Ok(None) };
    let opens = match (opener, token(input, start + 1)?) {
        (b'{', Some((_, b'"'))) | (b'[', Some((_, b'{')) | None) => true,
        (_, Some((closer, b']' | b'}'))) => token(input, closer + 1)?.is_none(),
        _ => false,
    };
    Ok(opens.then_some(start))
}

fn by_json_keys(input: &mut Input, start: usize) -> Result<&'static Format> {
    let mut scanner = Scanner::default();
    let mut value_end = |input: &mut Input, at: usize| -> Result<Option<usize>> {
        loop {
            let end = scanner.scan(input.buffered(), at, 1, &mut ());
            if end.is_some() || !scanner.needs_more() || !input.grow()? {
                return Ok(end);
            }
        }
    };
    let claimant = |input: &mut Input, key: &[u8], at: usize| -> Result<Option<&'static Format>> {
        let value = &input.peek(at + VALUE_SHOWN)?[at..];
        let value = value[..value.len().min(VALUE_SHOWN)].trim_ascii_start();
        Ok(FORMATS
            .iter()
            .copied()
            .find(|format| matches!(format.detector, Detector::JsonKey(claims) if claims(key, value))))
    };

    let mut at = start;
    if input.buffered()[start] == b'['
        && let Some(format) = claimant(input, b"", start)?
    {
        return Ok(format);
    }
    while let Some(key_end) = value_end(input, at + 1)?
        && let Some((colon, b':')) = token(input, key_end)?
    {
        let key = text_of(input.buffered()[at + 1..key_end].trim_ascii_start()).into_owned();
        if let Some(format) = claimant(input, &key, colon + 1)? {
            return Ok(format);
        }
        let Some(end) = value_end(input, colon + 1)? else { break };
        let Some((comma, b',')) = token(input, end)? else { break };
        at = comma;
    }
    // Where the JSON itself is at fault, reading it says how.
    let mut json = crate::json::Reader::new(input);
    json.skip_value()?;
    let known =
        FORMATS.iter().filter(|format| matches!(format.detector, Detector::JsonKey(_))).map(|format| format.name);
    let known = bstr::join(", ", known);
    Err(Error::failed(format!("this is JSON, but has none of the keys of these formats: {}", known.as_bstr())))
}
