//! Python's `faulthandler`.
//!
//! ```text
//! Thread 0x00007f3c1d7fe6c0 (most recent call first):
//!   File "/src/log.py", line 88 in flush
//! ```

use bstr::ByteSlice;

use super::text::{PythonFrame, find_opening};
use crate::dump::{Doubt, Recorder, Runtime};
use crate::io::text::first_word;
use crate::io::{Line, Lines, Position, Result};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "faulthandler",
    help: "Python's faulthandler",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(find_header(candidate.line).is_some())),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Python, find_header, read }),
};

/// faulthandler prints at most this many frames of a stack.
const MAX_PRINTED: usize = 100;

/// pytest and other programs may print their own output directly before a header, without a space.
fn find_header(line: &[u8]) -> Option<usize> {
    let start = |opening| line.rfind(opening).filter(|&at| header(&line[at..]).is_some());
    if !line.ends_with(b"):") {
        return None;
    }
    start("Current thread 0x")
        .or_else(|| start("Thread 0x"))
        .or_else(|| find_opening(line, "Stack (", |text| header(text).is_some()))
}

/// Parses a header into the thread's id and its name, which newer versions of Python add in square brackets.
fn header(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let about = line.strip_suffix(b"):")?.rsplit_once_str(" (most recent call first")?.0;
    // Without `all_threads`, there is one thread and no id.
    if about == b"Stack" {
        return Some((b"1", None));
    }
    let (id, rest) = first_word(about.strip_prefix(b"Thread ").or_else(|| about.strip_prefix(b"Current thread "))?);
    Some((id, rest.strip_prefix(b" [").and_then(|name| name.strip_suffix(b"]"))))
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.table.doubts.insert(Doubt::LocksNotShown);
    let mut location = Vec::new();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some((id, name)) = header(text) {
            recorder.begin_thread(id, name, None)?;
        } else if recorder.in_thread() && text.starts_with(b"File ") {
            match PythonFrame::parse(text) {
                // An exception's traceback has very similar frames, which belong to no thread of the dump.
                Some(frame) if frame.has_comma => continue,
                Some(frame) => recorder.add_frame(FrameInfo::plain(frame.name).at(frame.location(&mut location)))?,
                None => recorder.skip(line)?,
            }
        } else if recorder.in_thread() && text == b"..." {
            note_omission(line, recorder)?;
        } else if !line.ended && (text.starts_with(b"Thread") || text.starts_with(b"Current thread")) {
            recorder.skip(line)?;
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    Ok(())
}

fn note_omission(line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    if line.text.starts_with(b".") {
        recorder.table.doubts.insert(Doubt::MissingThreads);
        let note = "faulthandler stopped after 100 threads, so the rest are missing, the main one too; `py-spy dump` shows all";
        recorder.log().note_at(Position::Line(line.number), note);
    } else if recorder.thread.frames.len() >= MAX_PRINTED {
        recorder
            .log()
            .note_at(Position::Whole, "faulthandler prints only the innermost 100 frames, and some stacks have more");
    }
    recorder.unrelated_line(line)
}
