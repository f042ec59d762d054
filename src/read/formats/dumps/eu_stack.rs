//! elfutils' `eu-stack`, with or without `-m` and `-s`.
//!
//! ```text
//! TID 4027:
//! #0  0x000055d0c8b1f4 db::flush(Log*) - /opt/db/server
//!     /src/log.cpp:88:5
//! ```

use bstr::ByteSlice;

use crate::dump::{Recorder, Runtime};
use crate::io::Result;
use crate::io::text::{first_word, is_digits, parse_number, split_line_number};
use crate::read::detect::Detector;
use crate::read::formats::dumps::mutex::MutexRole;
use crate::read::formats::{Format, Reader, ThreadReader};
use crate::read::threads::{DumpLines, without_column};
use crate::symbol::brackets::{closer, next_opener};

pub const FORMAT: Format = Format {
    name: "eu-stack",
    help: "elfutils' eu-stack",
    detector: Detector::Line(|candidate| thread_id(candidate.line.trim_ascii_start()).is_some()),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Native, read }),
};

fn thread_id(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"TID ")?.strip_suffix(b":").filter(|id| is_digits(id))
}

fn read(lines: &mut DumpLines<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut after_frame = false;
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        let indented = text.len() < line.text.len();
        let (number, rest) = first_word(text);
        if let Some(id) = thread_id(text) {
            recorder.begin_thread(id, None, parse_number(id))?;
            after_frame = false;
        } else if recorder.in_thread() && number.strip_prefix(b"#").is_some_and(is_digits) {
            let frame = frame(rest).filter(|(_, name)| line.ended || is_whole(name));
            after_frame = frame.is_some();
            match frame {
                Some((address, name)) => {
                    MutexRole::of(name).record(b"", recorder);
                    recorder.add_frame(if name.is_empty() { b"??" } else { name }, None, Some(address))?;
                }
                None => recorder.skip(line)?,
            }
        } else if after_frame && indented && split_line_number(text).is_some() {
            recorder.locate_last_frame(without_column(text));
            after_frame = false;
        } else if !line.ended && (after_frame && indented || text.starts_with(b"TID ")) {
            recorder.skip(line)?;
        }
    }
    Ok(())
}

/// The address and the name, which may be empty.
fn frame(text: &[u8]) -> Option<(u64, &[u8])> {
    let (address, rest) = first_word(text);
    // `-a` marks return addresses.
    let rest = rest.strip_prefix(b" - 1").filter(|rest| matches!(rest, [] | [b' ', ..])).unwrap_or(rest);
    let module = rest
        .find(" - /")
        .or_else(|| rest.find(" - ["))
        .or_else(|| rest.rfind(" - ").filter(|&at| is_whole(&rest[..at]) || at == 0));
    Some((
        parse_number(address).filter(|_| address.starts_with(b"0x"))?,
        rest[..module.unwrap_or(rest.len())].trim_ascii(),
    ))
}

/// A name has no mark at its end, so only its brackets can show that it was cut short.
fn is_whole(name: &[u8]) -> bool {
    let mut at = 0;
    while let Some(open) = next_opener(name, at) {
        let Some(close) = closer(name, open) else { return false };
        at = close + 1;
    }
    !name.is_empty()
}
