//! Recognising a JSON document by its top-level keys.

use super::MAX_CHATTER;
use crate::io::text::listed;
use crate::io::{Error, Input, Result};
use crate::json::{Scanner, skip_space, text_of};
use crate::read::foreign::FOREIGN;
use crate::read::format::{Claim, Detector, Format};
use crate::read::registry::FORMATS;

/// How much of a value a format is shown with its key.
const VALUE_SHOWN: usize = 512;

/// Where a JSON document opens. `[unknown];main 3` and `{main};f 1` are stacks.
pub fn document_start(input: &mut Input) -> Result<Option<usize>> {
    let Some((start, opener @ (b'{' | b'['))) = token(input, 0)? else { return Ok(None) };
    let opens = match (opener, token(input, start + 1)?) {
        (b'{', Some((_, b'"'))) | (b'[', Some((_, b'{')) | None) => true,
        (_, Some((closer, b']' | b'}'))) => token(input, closer + 1)?.is_none(),
        _ => false,
    };
    Ok(opens.then_some(start))
}

pub fn by_keys(input: &mut Input, start: usize, formats: &[&'static Format]) -> Result<Option<&'static Format>> {
    let judge = |key: &[u8], value: &[u8]| {
        let is_sure = |detector: &Detector| detector.claim_key(key, value) == Claim::Sure;
        let refusal = || FOREIGN.iter().find(|foreign| is_sure(&foreign.detector)).map(|foreign| foreign.refusal);
        let format = formats.iter().find(|format| is_sure(&format.detector));
        format.map(|&format| Ok(format)).or_else(|| refusal().map(|refusal| Err(Error::failed(refusal))))
    };
    find_key(input, start, judge)?.transpose()
}

/// Whether the document is all on one line, as each record of a JSON log is.
pub fn is_one_line(input: &mut Input, start: usize) -> Result<bool> {
    Ok(value_end(input, start)?.is_some_and(|end| !input.buffered()[start..end].contains(&b'\n')))
}

pub fn unknown_keys() -> Error {
    let known = FORMATS.iter().filter(|format| matches!(format.detector, Detector::JsonKey(_)));
    let known = listed(known.map(|format| format.name));
    Error::failed(format!("this is JSON, but holds no thread dump, and has none of the keys of these formats: {known}"))
}

/// The first answer that `judge` gives for a top-level key and the start of its value.
pub fn find_key<T>(
    input: &mut Input,
    start: usize,
    mut judge: impl FnMut(&[u8], &[u8]) -> Option<T>,
) -> Result<Option<T>> {
    if input.buffered()[start] == b'[' {
        return Ok(judge(b"", value_start(input, start)?));
    }
    let mut before_key = start;
    while let Some(key_end) = value_end(input, before_key + 1)?
        && let Some((colon, b':')) = token(input, key_end)?
    {
        let key = text_of(input.buffered()[before_key + 1..key_end].trim_ascii_start()).into_owned();
        if let Some(answer) = judge(&key, value_start(input, colon + 1)?) {
            return Ok(Some(answer));
        }
        let Some(end) = value_end(input, colon + 1)? else { break };
        let Some((comma, b',')) = token(input, end)? else { break };
        before_key = comma;
    }
    Ok(None)
}

fn value_start(input: &mut Input, at: usize) -> Result<&[u8]> {
    let value = &input.peek(at + VALUE_SHOWN)?[at..];
    Ok(value[..value.len().min(VALUE_SHOWN)].trim_ascii_start())
}

fn value_end(input: &mut Input, at: usize) -> Result<Option<usize>> {
    let mut scanner = Scanner::default();
    loop {
        let end = scanner.scan(input.buffered(), at, 1, &mut ());
        if end.is_some() || !scanner.needs_more() || !input.grow()? {
            return Ok(end);
        }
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
