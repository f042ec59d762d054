//! `/debug/pprof/goroutine?debug=1`: each block is one stack, with the number of goroutines that have it.
//!
//! ```text
//! goroutine profile: total 4
//! 4 @ 0x43e2ce 0x4a11c3 0x46e901
//! # labels: {"tenant":"acme"}
//! #    0x4a11c2    main.(*Log).flush+0x42    /src/log.go:88
//! ```

use bstr::ByteSlice;

use super::facts::record_labels;
use crate::dump::{Doubt, Recorder, Runtime};
use crate::io::text::{counted, first_word, grouped, parse_decimal, parse_number};
use crate::io::{Lines, Position, Result};
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::read::formats::dumps::text::find_opening;
use crate::symbol::{FrameInfo, without_offset};

pub const FORMAT: Format = Format {
    name: "go-profile",
    help: "the text of Go's goroutine profile, from ?debug=1",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Go, find_header, read }),
};

/// People paste a few blocks without the title.
fn claims(candidate: Candidate<'_>) -> bool {
    let line = candidate.line.trim_ascii_start();
    let opens_block = line.starts_with(b"#") && block_count(candidate.previous.trim_ascii_start()).is_some();
    opens_block || total(line).is_some()
}

fn find_header(line: &[u8]) -> Option<usize> {
    find_opening(line, "goroutine profile: ", |text| total(text).is_some())
}

fn total(line: &[u8]) -> Option<u64> {
    parse_number(line.strip_prefix(b"goroutine profile: total ")?)
}

fn block_count(line: &[u8]) -> Option<u64> {
    let (count, rest) = first_word(line);
    parse_decimal(count).filter(|_| rest == b" @" || rest.starts_with(b" @ 0x"))
}

#[derive(Default)]
struct Profile {
    /// How many goroutines its title promises, and how many its blocks have had.
    total: u64,
    seen: u64,
    /// How many the current block stands for.
    count: u64,
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    // This text leaves out the runtime's frames, and so a goroutine that is stuck on a channel seems to run.
    recorder.table.doubts.insert(Doubt::WaitsNotShown);
    let mut profile = Profile::default();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some(total) = total(text) {
            profile.end(recorder)?;
            recorder.end_dump()?;
            profile = Profile { total, ..Profile::default() };
        } else if let Some(count) = block_count(text) {
            profile.end_block(recorder)?;
            profile.count = count;
            recorder.begin_anonymous_thread()?;
        } else if let Some(labels) = text.strip_prefix(b"# labels:").filter(|_| recorder.in_thread()) {
            record_labels(labels, recorder)?;
        } else if let Some(rest) =
            text.strip_prefix(b"#").filter(|rest| recorder.in_thread() && first_word(rest).0.starts_with(b"0x"))
        {
            match frame(rest).filter(|frame| line.ended || frame.line.is_some()) {
                Some(frame) => recorder.add_frame(frame)?,
                None => recorder.skip(line)?,
            }
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    profile.end(recorder)
}

/// `ADDRESS [name+OFFSET FILE:LINE]`.
fn frame(text: &[u8]) -> Option<FrameInfo<'_>> {
    let (address, rest) = first_word(text);
    let rest = rest.trim_ascii_start();
    // A name may hold blanks, and so may a file's.
    let name_end = rest.find("+0x").map_or(rest.len(), |offset| offset + first_word(&rest[offset..]).0.len());
    let name = if rest.is_empty() { b"??" } else { without_offset(&rest[..name_end]) };
    Some(
        FrameInfo { name, address: Some(parse_number(address)?), ..FrameInfo::default() }
            .at(rest[name_end..].trim_ascii()),
    )
}

impl Profile {
    fn end_block(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        self.seen = self.seen.saturating_add(count);
        recorder.end_threads(count.try_into().unwrap_or(usize::MAX))
    }

    fn end(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.end_block(recorder)?;
        // Blocks with no title may be only some of the profile's.
        if self.total == 0 && self.seen > 0 {
            recorder.table.doubts.insert(Doubt::MissingThreads);
        }
        if self.seen >= self.total {
            return Ok(());
        }
        recorder.table.doubts.insert(Doubt::MissingThreads);
        let describe =
            || format!("the profile is cut off after {} of {}", grouped(self.seen), counted(self.total, "goroutine"));
        recorder.log().problems(Position::Whole, 1, "incomplete", describe)
    }
}
