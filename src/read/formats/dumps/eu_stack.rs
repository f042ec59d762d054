//! elfutils' `eu-stack`, with or without `-m` and `-s`.
//!
//! ```text
//! TID 4027:
//! #0  0x000055d0c8b1f4 db::flush(Log*) - /opt/db/server
//!     /src/log.cpp:88:5
//! ```

use bstr::ByteSlice;

use super::text::{find_opening, split_frame_number, without_column};
use crate::dump::{Recorder, Runtime};
use crate::io::text::{first_word, is_digits, parse_number, split_line_number};
use crate::io::{Lines, Result};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::FrameInfo;
use crate::symbol::brackets::is_balanced;

pub const FORMAT: Format = Format {
    name: "eu-stack",
    help: "elfutils' eu-stack",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(thread_id(candidate.line.trim_ascii_start()).is_some())),
    reader: Reader::Threads(ThreadReader {
        runtime: Runtime::Native,
        find_header: |line| find_opening(line, "TID ", |text| thread_id(text).is_some()),
        read,
    }),
};

fn thread_id(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"TID ")?.strip_suffix(b":").filter(|id| is_digits(id))
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut after_frame = false;
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        let indented = text.len() < line.text.len();
        if let Some(id) = thread_id(text) {
            recorder.begin_thread(id, None, parse_number(id))?;
            after_frame = false;
        } else if let Some((number, rest)) = split_frame_number(text).filter(|_| recorder.in_thread()) {
            // Nothing marks the end of a name, so only unbalanced brackets can show that it was cut off.
            let frame = frame(rest).filter(|frame| line.ended || frame.name != b"??" && is_balanced(frame.name));
            after_frame = frame.is_some();
            match frame {
                // A frame number that restarts belongs to some other backtrace.
                _ if number == 0 && !recorder.thread.frames.is_empty() => recorder.reach_trailer()?,
                Some(frame) => recorder.add_frame(frame)?,
                None => recorder.skip(line)?,
            }
        } else if after_frame && indented && split_line_number(text).is_some() {
            recorder.locate_last_frame(without_column(text))?;
            after_frame = false;
        } else if !line.ended && (after_frame && indented || text.starts_with(b"TID ")) {
            recorder.skip(line)?;
        } else if let Some((pid, _)) = text.strip_prefix(b"PID ").and_then(|rest| rest.split_once_str(" - ")) {
            recorder.set_process(b"", pid)?;
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    Ok(())
}

fn frame(text: &[u8]) -> Option<FrameInfo<'_>> {
    let (address, rest) = first_word(text);
    // `eu-stack -a` marks return addresses with `- 1`.
    let rest = rest.strip_prefix(b" - 1").filter(|rest| matches!(rest, [] | [b' ', ..])).unwrap_or(rest);
    let module = rest
        .find(" - /")
        .or_else(|| rest.find(" - ["))
        .or_else(|| rest.rfind(" - ").filter(|&at| is_balanced(&rest[..at]) || at == 0));
    let (name, module) = rest.split_at(module.unwrap_or(rest.len()));
    Some(FrameInfo {
        name: Some(name.trim_ascii()).filter(|name| !name.is_empty()).unwrap_or(b"??"),
        module: module.strip_prefix(b" - ").unwrap_or_default(),
        address: Some(parse_number(address).filter(|_| address.starts_with(b"0x"))?),
        ..FrameInfo::default()
    })
}
