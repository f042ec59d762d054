//! `py-spy dump`, with or without `--locals` and `--native`.
//!
//! ```text
//! Thread 4027 (idle): "writer"
//!     flush (log.py:88)
//!         Arguments:
//!             why: "full"
//! ```

use bstr::ByteSlice;

use crate::dump::{Recorder, Runtime};
use crate::io::Result;
use crate::io::text::{parse_number, split_while};
use crate::read::detect::{Candidate, Detector};
use crate::read::formats::{Format, Reader, ThreadReader};
use crate::read::threads::DumpLines;
use crate::symbol::brackets::split_trailing_group;

pub const FORMAT: Format = Format {
    name: "py-spy",
    help: "py-spy dump",
    detector: Detector::Line(claims),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Python, read }),
};

fn claims(candidate: Candidate<'_>) -> bool {
    header(candidate.line.trim_ascii_start()).is_some_and(|(_, about)| {
        about.starts_with(b" (idle") || about.starts_with(b" (active") || candidate.previous.contains_str("Python v")
    })
}

/// The id, and what follows it.
fn header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, about) = split_while(line.strip_prefix(b"Thread ")?, |byte| byte.is_ascii_alphanumeric());
    parse_number(id).map(|_| (id, about)).filter(|_| matches!(about, [] | [b':', ..] | [b' ', b'(', ..]))
}

fn read(lines: &mut DumpLines<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    // Variables are indented further than frames, and the first line under a thread is a frame.
    let (mut header_indent, mut frame_indent) = (0, None);
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        let indent = line.text.len() - text.len();
        if let Some((id, about)) = header(text).filter(|_| !recorder.in_thread() || indent <= header_indent) {
            let name = about.split_once_str(": \"").and_then(|(_, name)| name.strip_suffix(b"\""));
            if !line.ended && name.is_none() && !about.ends_with(b")") {
                recorder.skip(line)?;
                continue;
            }
            // Where py-spy cannot learn the system's id, it prints Python's, in hex.
            recorder.begin_thread(id, name, parse_number(id).filter(|_| !id.starts_with(b"0x")))?;
            (header_indent, frame_indent) = (indent, None);
        } else if recorder.in_thread()
            && !text.is_empty()
            && indent > header_indent
            && *frame_indent.get_or_insert(indent) == indent
        {
            match split_trailing_group(text) {
                Some((name, location)) => recorder.add_frame(name, Some(location), None)?,
                None => recorder.skip(line)?,
            }
        }
    }
    Ok(())
}
