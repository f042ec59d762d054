//! The stack traces that systemd-coredump writes to the journal, and `coredumpctl info` shows.
//!
//! ```text
//!    Message: Process 4021 (server) of user 1000 dumped core.
//!
//!             Stack trace of thread 4027:
//!             #0  0x00007f3c1e0a9482 pthread_mutex_lock (libc.so.6 + 0x8c482)
//!             #1  0x000055d0c8b1f1f4 n/a (server + 0x11f4)
//! ```

use bstr::ByteSlice;

use super::text::{find_opening, split_frame_number};
use crate::dump::{Recorder, Runtime};
use crate::io::text::{first_word, is_digits, parse_number};
use crate::io::{Lines, Result};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::FrameInfo;
use crate::symbol::brackets::split_trailing_group;

pub const FORMAT: Format = Format {
    name: "coredumpctl",
    help: "systemd-coredump's stack traces, from `coredumpctl info` or the journal",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(thread_id(candidate.line.trim_ascii_start()).is_some())),
    reader: Reader::Threads(ThreadReader {
        runtime: Runtime::Native,
        find_header: |line| find_opening(line, HEADER, |text| thread_id(text).is_some()),
        read,
    }),
};

const HEADER: &str = "Stack trace of thread ";

fn thread_id(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(HEADER.as_bytes())?.strip_suffix(b":").filter(|id| is_digits(id))
}

/// Parses the name and the pid in `Process 4021 (server) of user 1000 dumped core.`
fn process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (pid, rest) = line.split_once_str("Process ")?.1.split_once_str(" (")?;
    Some((rest.rsplit_once_str(") of user ")?.0, pid))
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some(id) = thread_id(text) {
            recorder.begin_thread(id, None, parse_number(id))?;
        } else if let Some((number, rest)) = split_frame_number(text).filter(|_| recorder.in_thread()) {
            match frame(rest) {
                // A frame number that restarts belongs to some other backtrace.
                _ if number < recorder.thread.frames.len() as u64 => recorder.reach_trailer()?,
                Some(frame) => recorder.add_frame(frame)?,
                None => recorder.skip(line)?,
            }
        } else if let Some((name, pid)) = process(text) {
            recorder.end_dump()?;
            recorder.set_process(name, pid)?;
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    Ok(())
}

/// Parses `ADDRESS name (module + offset)`.
fn frame(text: &[u8]) -> Option<FrameInfo<'_>> {
    let (address, rest) = first_word(text);
    let (name, place) = split_trailing_group(rest.trim_ascii_start())?;
    let module = place.rsplit_once_str(" + 0x").map_or(place, |(module, _)| module);
    Some(FrameInfo {
        name: if matches!(name, b"n/a" | b"") { b"??" } else { name },
        module: if module == b"n/a" { b"" } else { module },
        address: Some(parse_number(address)?),
        ..FrameInfo::default()
    })
}
