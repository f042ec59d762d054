//! `py-spy dump`, with or without `--locals` and `--native`.
//!
//! ```text
//! Thread 4027 (idle): "writer"
//!     flush (log.py:88)
//!         Arguments:
//!             why: "full"
//! ```

use bstr::ByteSlice;

use super::text::find_opening;
use crate::dump::{Doubt, FrameText, Recorder, Runtime};
use crate::io::text::{first_word, is_digits, parse_number, split_while};
use crate::io::{Lines, Result};
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::basename;
use crate::symbol::brackets::split_trailing_group;

pub const FORMAT: Format = Format {
    name: "py-spy",
    help: "py-spy dump",
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Python, find_header, read }),
};

fn claims(candidate: Candidate<'_>) -> bool {
    header(candidate.line.trim_ascii_start())
        .is_some_and(|(_, about)| has_state(about) || candidate.previous.contains_str("Python v"))
}

fn has_state(about: &[u8]) -> bool {
    about.starts_with(b" (idle") || about.starts_with(b" (active")
}

fn find_header(line: &[u8]) -> Option<usize> {
    find_opening(line, "Thread ", |text| header(text).is_some_and(|(_, about)| has_state(about)))
}

/// The program and the pid in `Process 4021: /usr/bin/python3 server.py`.
fn process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (pid, command) = line.strip_prefix(b"Process ")?.split_once_str(": ")?;
    is_digits(pid).then(|| (basename(first_word(command).0), pid))
}

/// The id, and what follows it.
fn header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, about) = split_while(line.strip_prefix(b"Thread ")?, |byte| byte.is_ascii_alphanumeric());
    parse_number(id).map(|_| (id, about)).filter(|_| matches!(about, [] | [b':', ..] | [b' ', b'(', ..]))
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.table.doubts.insert(Doubt::LocksNotShown);
    // Variables are indented further than frames, and the first line under a thread is a frame.
    let mut header_indent = 0;
    let mut frame_indent = None;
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
            recorder.set_state(
                about.strip_prefix(b" (").map_or(&[][..], |state| split_while(state, |byte| byte != b')').0),
            )?;
            header_indent = indent;
            frame_indent = None;
        } else if let Some((name, pid)) = process(text) {
            recorder.reach_trailer()?;
            recorder.set_process(name, pid)?;
        } else if text.starts_with(b"Traceback (") {
            // An exception's source lines are indented as frames are.
            recorder.reach_trailer()?;
        } else if recorder.in_thread()
            && !text.is_empty()
            && indent > header_indent
            && frame_indent.is_none_or(|known| known == indent)
        {
            frame_indent = Some(indent);
            match split_trailing_group(text) {
                Some((name, location)) => recorder.add_frame(FrameText { name, location, ..FrameText::default() })?,
                None => recorder.skip(line)?,
            }
        } else {
            recorder.chatter(line)?;
        }
    }
    Ok(())
}
