//! Recognising a text format by its lines.

use memchr::memchr;

use super::MAX_CHATTER;
use crate::io::{Advice, Error, Input, Result, on_screen, without_byte_order_mark};
use crate::read::common::unwrap::wraps_header;
use crate::read::foreign::{FOREIGN, Foreign};
use crate::read::format::{Candidate, Claim, FindHeader, Format, Reader};
use crate::read::formats::folded;
use crate::read::registry::{DUMP_FORMATS, FORMATS};

/// Lines that only end in a number may be a log's, with a profile still to come. So many bytes of them in a row
/// settle it.
const ENOUGH_WEIGHED: usize = 1 << 20;

/// Text that no format is sure of is folded stacks, unless its lines speak against that.
pub fn any_format(input: &mut Input) -> Result<&'static Format> {
    let mut evidence = Evidence::default();
    if let Some(verdict) = find_line(input, |candidate, offset| evidence.weigh(candidate, offset))? {
        return verdict;
    }
    if input.buffered().iter().take(4096).any(|&byte| byte == 0) {
        let error = Error::failed("this is binary data of no known format");
        return Err(error.advise(Advice::ListFormats));
    }
    // A log of any length may still have a dump at its end.
    evidence.conclude().or_else(|refusal| dump_format(input)?.ok_or(refusal))
}

/// The format of the dump whose header is somewhere in this line of a log.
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

/// What the lines so far say for and against folded stacks.
#[derive(Default)]
struct Evidence {
    weighed: u64,
    others: u64,
    /// How often another line has followed a weighed one.
    alternations: u64,
    /// Where the current run of weighed lines began.
    run_start: Option<usize>,
    has_frames: bool,
    look_alike: Option<&'static Foreign>,
}

impl Evidence {
    /// Gives the verdict, if this line settles it.
    fn weigh(&mut self, candidate: Candidate<'_>, offset: usize) -> Option<Result<&'static Format>> {
        let (foreign, foreign_claim) = strongest(FOREIGN.iter(), |foreign| foreign.detector.claim_line(candidate));
        let (format, claim) = strongest(FORMATS.iter().copied(), |format| format.detector.claim_line(candidate));
        let is_folded = format.is_some_and(|format| format.name == folded::FORMAT.name);
        if claim == Claim::Sure && !(is_folded && foreign.is_some()) {
            return format.map(Ok);
        }
        if foreign_claim == Claim::Sure {
            return foreign.map(|foreign| Err(Error::failed(foreign.refusal)));
        }
        let is_stack = is_folded && folded::has_frames(candidate.line);
        if !is_stack && let Some(format) = wrapped_dump(candidate.line) {
            return Some(Ok(format));
        }
        self.look_alike = self.look_alike.or(foreign);
        if is_folded && foreign.is_none() {
            self.weighed += 1;
            self.has_frames |= is_stack;
            let run_length = offset - *self.run_start.get_or_insert(offset);
            return (run_length >= ENOUGH_WEIGHED).then_some(Ok(&folded::FORMAT));
        }
        if !folded::is_comment(candidate.line) {
            self.others += 1;
            self.alternations += u64::from(self.run_start.take().is_some());
        }
        None
    }

    fn conclude(self) -> Result<&'static Format> {
        let is_outnumbered = self.others > self.weighed.max(2);
        let keeps_alternating = self.alternations > 3 && 10 * self.others > self.weighed;
        // One line in a hundred may have a `;` and end in a number by chance.
        let has_frames = self.has_frames && !(keeps_alternating && is_outnumbered);
        match self.look_alike {
            _ if has_frames => Ok(&folded::FORMAT),
            Some(foreign) if self.others > self.weighed || keeps_alternating => Err(Error::failed(foreign.refusal)),
            _ if self.weighed > 0 && (is_outnumbered || keeps_alternating) => {
                let error =
                    Error::failed("this is no profile: some lines end in a number, but they are not folded stacks");
                Err(error.advise(Advice::ListFormats).advise(Advice::ReadAsFolded))
            }
            _ => Ok(&folded::FORMAT),
        }
    }
}

/// The first of those that make the strongest claim, if any makes one.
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

/// The log before a dump is let go as it is searched.
pub fn dump_format(input: &mut Input) -> Result<Option<&'static Format>> {
    let judge = |candidate: Candidate<'_>, _| {
        if only_counts_on(candidate) {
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
        if input.buffered().len() < MAX_CHATTER {
            return Ok(None);
        }
        let half = input.offset() + MAX_CHATTER as u64 / 2;
        while input.offset() < half && input.line()?.is_some() {}
    }
}

/// Whether a line repeats the one before with other digits, as gdb's `[New LWP 4027]` does for each thread.
/// It then opens a dump no more than that one did, unless it is a frame, whose number matters.
fn only_counts_on(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_alike = |(new, old): (&u8, &u8)| new == old && *new != b'#' || new.is_ascii_digit() && old.is_ascii_digit();
    line.len() == previous.len() && line.iter().zip(previous).all(is_alike)
}

/// The first answer that `judge` gives for a line and its offset, within `MAX_CHATTER` bytes.
pub fn find_line<T>(input: &mut Input, mut judge: impl FnMut(Candidate<'_>, usize) -> Option<T>) -> Result<Option<T>> {
    let mut start = 0;
    let mut searched = 0;
    let mut plain = Vec::new();
    let mut previous = Vec::new();
    loop {
        let visible = input.buffered().len().min(MAX_CHATTER);
        let newline = memchr(b'\n', &input.buffered()[searched..visible]).map(|at| searched + at);
        if newline.is_none() && visible < MAX_CHATTER && input.fill()? {
            searched = visible;
            continue;
        }
        let line = input.buffered()[start..newline.unwrap_or(visible)].trim_ascii_end();
        if start == 0 && newline.is_none() && line.contains(&b'\r') && !line.contains(&0) {
            return Err(Error::failed("the lines end in a carriage return alone; pipe this through `tr '\\r' '\\n'`"));
        }
        let line = on_screen(without_byte_order_mark(line), &mut plain);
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
