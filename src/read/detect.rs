//! Recognises a format by its content, without consuming the input.
//!
//! The first bytes, line or top-level JSON key that a format is sure of decide. So the answer does not depend on how
//! the bytes arrive, and a slow pipe is waited on no longer than it must be.

use memchr::memchr;

use super::common::unwrap::wraps_header;
use super::format::{Candidate, Claim, Detector, FindHeader, Format, Reader};
use super::formats::folded;
use super::registry::{DUMP_FORMATS, FORMATS};
use super::unsupported::{UNSUPPORTED_FORMATS, UnsupportedFormat};
use crate::io::text::listed;
use crate::io::{Advice, Error, Input, Result, strip_terminal_noise, without_byte_order_mark};
use crate::json::{Scanner, skip_space, text_of};

/// How many bytes of other text may come before the first record. gdb announces every thread that it attaches to.
const MAX_PREAMBLE: usize = 16 << 20;

/// Returns the format of a profile.
pub fn detect(input: &mut Input) -> Result<&'static Format> {
    if let Some(format) = by_first_bytes(input, FORMATS)? {
        return Ok(format);
    }
    let Some(start) = document_start(input)? else { return detect_by_lines(input) };
    if let Some(format) = by_keys(input, start, FORMATS)? {
        return Ok(format);
    }
    if is_one_line(input, start)? {
        return find_dump_in_log(input)?.ok_or_else(unknown_keys);
    }
    // If the JSON itself is malformed, reading it gives the better error.
    crate::json::Reader::new(input).skip_value()?;
    Err(unknown_keys())
}

/// Returns the format of a thread dump, if there is one. The dump may come at the end of a log of any length.
pub fn detect_dump(input: &mut Input) -> Result<Option<&'static Format>> {
    if let Some(format) = by_first_bytes(input, DUMP_FORMATS)? {
        return Ok(Some(format));
    }
    if let Some(start) = document_start(input)?
        && let Some(format) = by_keys(input, start, DUMP_FORMATS)?
    {
        return Ok(Some(format));
    }
    find_dump_in_log(input)
}

fn by_first_bytes(input: &mut Input, formats: &[&'static Format]) -> Result<Option<&'static Format>> {
    for unsupported in UNSUPPORTED_FORMATS {
        if unsupported.detector.claim_bytes(input)? == Claim::Sure {
            return Err(Error::failed(unsupported.refusal));
        }
    }
    for &format in formats {
        if format.detector.claim_bytes(input)? == Claim::Sure {
            return Ok(Some(format));
        }
    }
    Ok(None)
}

/// Lines that merely end in a number may be a log's, with a profile still to come. This many bytes of such lines in a
/// row are taken for folded stacks.
const ENOUGH_FOLDED_BYTES: usize = 1 << 20;

/// Text that no format is sure of is folded stacks, unless its lines speak against that.
pub fn detect_by_lines(input: &mut Input) -> Result<&'static Format> {
    let mut evidence = Evidence::default();
    if let Some(verdict) = find_line(input, |candidate, offset| evidence.weigh(candidate, offset))? {
        return verdict;
    }
    if input.buffered().iter().take(4096).any(|&byte| byte == 0) {
        let error = Error::failed("this is binary data of no known format");
        return Err(error.advise(Advice::ListFormats));
    }
    // A log of any length may still have a dump at its end.
    evidence.conclude().or_else(|refusal| find_dump_in_log(input)?.ok_or(refusal))
}

/// Returns the format of the dump whose header is somewhere in this line of a log.
fn wrapped_dump(line: &[u8]) -> Option<&'static Format> {
    fn readers() -> impl Iterator<Item = (&'static Format, FindHeader)> {
        DUMP_FORMATS.iter().filter_map(|&format| match &format.reader {
            Reader::Threads(reader) => Some((format, reader.find_header)),
            _ => None,
        })
    }
    // The line's strings are unescaped once for all the formats, and again only if one has a header.
    if !wraps_header(line, |text| readers().find_map(|(_, find_header)| find_header(text))) {
        return None;
    }
    readers().find(|&(_, find_header)| wraps_header(line, find_header)).map(|(format, _)| format)
}

/// The evidence for and against folded stacks in the lines so far.
#[derive(Default)]
struct Evidence {
    folded_lines: u64,
    others: u64,
    /// The number of times that another kind of line has followed a line that looks folded.
    alternations: u64,
    /// The offset at which the current run of lines that look folded began.
    run_start: Option<usize>,
    has_frames: bool,
    look_alike: Option<&'static UnsupportedFormat>,
}

impl Evidence {
    /// Adds a line to the evidence, and returns the format if this line settles it.
    fn weigh(&mut self, candidate: Candidate<'_>, offset: usize) -> Option<Result<&'static Format>> {
        let (unsupported, unsupported_claim) =
            strongest(UNSUPPORTED_FORMATS.iter(), |unsupported| unsupported.detector.claim_line(candidate));
        let (format, claim) = strongest(FORMATS.iter().copied(), |format| format.detector.claim_line(candidate));
        let is_folded = format.is_some_and(|format| format.name == folded::FORMAT.name);
        if claim == Claim::Sure && !(is_folded && unsupported.is_some()) {
            return format.map(Ok);
        }
        if unsupported_claim == Claim::Sure {
            return unsupported.map(|unsupported| Err(Error::failed(unsupported.refusal)));
        }
        let is_stack = is_folded && folded::has_frames(candidate.line);
        if !is_stack && let Some(format) = wrapped_dump(candidate.line) {
            return Some(Ok(format));
        }
        self.look_alike = self.look_alike.or(unsupported);
        if is_folded && unsupported.is_none() {
            self.folded_lines += 1;
            self.has_frames |= is_stack;
            let run_length = offset - *self.run_start.get_or_insert(offset);
            return (run_length >= ENOUGH_FOLDED_BYTES).then_some(Ok(&folded::FORMAT));
        }
        if !folded::is_comment(candidate.line) {
            self.others += 1;
            self.alternations += u64::from(self.run_start.take().is_some());
        }
        None
    }

    fn conclude(self) -> Result<&'static Format> {
        let is_outnumbered = self.others > self.folded_lines.max(2);
        let keeps_alternating = self.alternations > 3 && 10 * self.others > self.folded_lines;
        // One line in a hundred may have a `;` and end in a number by chance.
        let has_frames = self.has_frames && !(keeps_alternating && is_outnumbered);
        match self.look_alike {
            _ if has_frames => Ok(&folded::FORMAT),
            Some(unsupported) if self.others > self.folded_lines || keeps_alternating => {
                Err(Error::failed(unsupported.refusal))
            }
            _ if self.folded_lines > 0 && (is_outnumbered || keeps_alternating) => {
                let error =
                    Error::failed("this is no profile: some lines end in a number, but they are not folded stacks");
                Err(error.advise(Advice::ListFormats).advise(Advice::ReadAsFolded))
            }
            _ => Ok(&folded::FORMAT),
        }
    }
}

/// Returns the first of the claimants that make the strongest claim, if any makes one.
fn strongest<T: Copy>(claimants: impl Iterator<Item = T>, claim: impl Fn(T) -> Claim) -> (Option<T>, Claim) {
    let mut best = (None, Claim::No);
    for claimant in claimants {
        match claim(claimant) {
            Claim::Sure => return (Some(claimant), Claim::Sure),
            Claim::Maybe if best.1 == Claim::No => best = (Some(claimant), Claim::Maybe),
            _ => continue,
        }
    }
    best
}

/// Searches a log for a dump. The part that has been searched is consumed, so that memory stays bounded.
pub fn find_dump_in_log(input: &mut Input) -> Result<Option<&'static Format>> {
    let judge = |candidate: Candidate<'_>, _| {
        if differs_only_in_digits(candidate) {
            return None;
        }
        let mut dump_formats = DUMP_FORMATS.iter().copied();
        dump_formats
            .find(|format| format.detector.claim_line(candidate) == Claim::Sure)
            .or_else(|| wrapped_dump(candidate.line))
    };
    loop {
        if let Some(format) = find_line(input, judge)? {
            return Ok(Some(format));
        }
        if input.buffered().len() < MAX_PREAMBLE {
            return Ok(None);
        }
        let half = input.offset() + MAX_PREAMBLE as u64 / 2;
        while input.offset() < half && input.line()?.is_some() {}
    }
}

/// Whether a line repeats the one before with other digits, as gdb's `[New LWP 4027]` does for each thread. Such a line
/// cannot start a dump if the one before did not. Frames are an exception, since their number matters.
fn differs_only_in_digits(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_alike = |(new, old): (&u8, &u8)| new == old && *new != b'#' || new.is_ascii_digit() && old.is_ascii_digit();
    line.len() == previous.len() && line.iter().zip(previous).all(is_alike)
}

/// Returns the first answer that `judge` gives for a line and its offset, within the first `MAX_PREAMBLE` bytes.
pub fn find_line<T>(input: &mut Input, mut judge: impl FnMut(Candidate<'_>, usize) -> Option<T>) -> Result<Option<T>> {
    let mut start = 0;
    let mut searched = 0;
    let mut plain = Vec::new();
    let mut previous = Vec::new();
    loop {
        let visible = input.buffered().len().min(MAX_PREAMBLE);
        let newline = memchr(b'\n', &input.buffered()[searched..visible]).map(|at| searched + at);
        if newline.is_none() && visible < MAX_PREAMBLE && input.fill()? {
            searched = visible;
            continue;
        }
        let line = input.buffered()[start..newline.unwrap_or(visible)].trim_ascii_end();
        if start == 0 && newline.is_none() && line.contains(&b'\r') && !line.contains(&0) {
            return Err(Error::failed("the lines end in a carriage return alone; pipe this through `tr '\\r' '\\n'`"));
        }
        let line = strip_terminal_noise(without_byte_order_mark(line), &mut plain);
        if !line.is_empty() {
            if let Some(answer) = judge(Candidate { line, previous: &previous }, start) {
                return Ok(Some(answer));
            }
            line.clone_into(&mut previous);
        }
        let Some(newline) = newline else { return Ok(None) };
        start = newline + 1;
        searched = newline + 1;
    }
}

/// How many bytes of a value a detector is shown with its key.
const VALUE_SHOWN: usize = 512;

/// Returns the offset at which a JSON document opens. `[unknown];main 3` and `{main};f 1` are stacks, and not JSON.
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
        let refusal = || {
            UNSUPPORTED_FORMATS
                .iter()
                .find(|unsupported| is_sure(&unsupported.detector))
                .map(|unsupported| unsupported.refusal)
        };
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

/// Returns the first answer that `judge` gives for a top-level key and the start of its value.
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

/// Returns the offset and the value of the first byte at or after `at` that is not white space.
fn token(input: &mut Input, at: usize) -> Result<Option<(usize, u8)>> {
    loop {
        if let Some(found) = skip_space(input.buffered(), at) {
            return Ok(Some((found, input.buffered()[found])));
        }
        if input.buffered().len() > at + MAX_PREAMBLE || !input.grow()? {
            return Ok(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use super::*;
    use crate::io::Source;

    /// Returns every format, supported or not, that is sure of any part of a file.
    fn sure_of(path: &Path) -> BTreeSet<&'static str> {
        let ours = FORMATS.iter().map(|format| (format.name, &format.detector));
        let mut sure = BTreeSet::new();
        for (name, detector) in
            ours.chain(UNSUPPORTED_FORMATS.iter().map(|unsupported| (unsupported.refusal, &unsupported.detector)))
        {
            let input = &mut Source::new(path.into(), None).open().unwrap();
            let mut claim = detector.claim_bytes(input).unwrap();
            if let Some(start) = document_start(input).unwrap() {
                let each_key = |key: &[u8], value: &[u8]| {
                    claim = claim.max(detector.claim_key(key, value));
                    None::<()>
                };
                find_key(input, start, each_key).unwrap();
            } else if !input.peek(4096).unwrap().contains(&0) {
                let each_line = |candidate: crate::read::format::Candidate<'_>, _| {
                    claim = claim.max(detector.claim_line(candidate));
                    None::<()>
                };
                find_line(input, each_line).unwrap();
            }
            sure.extend((claim == Claim::Sure).then_some(name));
        }
        sure
    }

    #[test]
    fn only_one_format_is_sure_of_each_fixture() {
        for format in FORMATS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(format.name);
            let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let inputs: Vec<_> = files.filter(|path| path.is_file() && path.extension().unwrap() != "folded").collect();
            assert!(!inputs.is_empty(), "{} has no fixture", format.name);
            for input in inputs {
                assert_eq!(sure_of(&input), BTreeSet::from([format.name]), "{}", input.display());
            }
        }
    }
}
