//! `perf script`: a header line, then one frame a line, leaf first.
//!
//! ```text
//! db writer  4021/4027 [003]   812.500163:    1001001 cpu-clock:u:
//!             11f4 db::flush+0x24 (/opt/db/server)
//!            891f5 start_thread+0x305 (/usr/lib/libc.so.6)
//! ```
//!
//! Parsers turn blocks into batches with ids of their own, on any number of threads. All that depends on order
//! (which event comes first, line numbers) is left to the merge.

mod batch;
mod frame;
mod header;
mod merge;
mod parser;
mod switches;

use bstr::ByteSlice;

use super::sample::Reporter;
use crate::io::{Input, Result};
use crate::read::common::blocks::parse_blocks;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use frame::AddressedLine;
use header::Header;

pub const FORMAT: Format = Format {
    name: "perf",
    help: "`perf script`, with any -F field list",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Samples(read),
};

fn claims(candidate: Candidate<'_>) -> bool {
    let header = Header::parse(candidate.line);
    // A program's log may have a time and a word with a colon, but hardly a third field as well.
    let fields = [header.tid, header.period, header.event, header.frame].iter().flatten().count();
    if header.time.is_some() && (fields >= 2 || switches::is_switch(header.details)) {
        return true;
    }
    let in_columns = |frame: &AddressedLine<'_>| match candidate.line[0] {
        b'\t' => frame.address_end == 17,
        b' ' => {
            (frame.address_end == 17 || frame.address_end == 24) && !frame.rest.is_empty() && !has_arguments(frame.rest)
        }
        _ => false,
    };
    // A report's `Signal: 6 (ABRT)` has the same shape, but an event's name starts with a small letter or has a hyphen.
    let is_event = |event: &[u8]| event[0].is_ascii_lowercase() || event.contains(&b'-');
    let one_line = header.frame.is_some()
        && candidate.line[0] == b' '
        && Header::parse(candidate.previous).frame.is_some()
        && header.event.is_none_or(is_event);
    one_line
        || AddressedLine::parse(candidate.line)
            .is_some_and(|frame| in_columns(&frame) || Header::parse(candidate.previous).is_certain())
}

/// Other tools put an address before a function too. In perf's text, brackets after a blank hold only a module, and
/// never arguments.
fn has_arguments(frame: &[u8]) -> bool {
    frame
        .rsplit_once_str(" (")
        .is_some_and(|(_, inside)| matches!(inside, [b')' | b'0'..=b'9', ..]) || inside.contains_str(", "))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let reporter = Reporter::new(emit);
    let measures_waits = reporter.measures_waits();
    let mut needs = emit.needs;
    needs.labels |= measures_waits;
    needs.times |= measures_waits;
    let mut merge = merge::Merge::new(reporter, needs.threads);
    parse_blocks(
        input,
        emit.take_threads(),
        || parser::Parser::new(needs, measures_waits),
        |thread, batch| merge.add(thread, batch, emit),
    )
    .map_err(|error| error.at(merge.next_line()))?;
    merge.finish(emit)
}
