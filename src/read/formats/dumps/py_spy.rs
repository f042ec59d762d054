//! `py-spy dump`, with or without `--locals` and `--native`, and its `--json`.
//!
//! ```text
//! Thread 4027 (idle): "writer"
//!     flush (log.py:88)
//!         Arguments:
//!             why: "full"
//!
//! [{"pid": 4021, "thread_id": 1397, "os_thread_id": 4027, "thread_name": "writer", "active": false, "owns_gil": false,
//!   "frames": [{"name": "flush", "filename": "/src/log.py", "short_filename": "log.py", "line": 88}]}]
//! ```

use bstr::ByteSlice;
use serde::Deserialize;

use super::text::find_opening;
use crate::dump::{Doubt, Recorder, Runtime};
use crate::io::text::{first_word, is_digits, parse_number, split_while};
use crate::io::{Input, Lines, Result};
use crate::json;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::brackets::split_trailing_group;
use crate::symbol::{FrameInfo, basename};

pub const FORMAT: Format = Format {
    name: "py-spy",
    help: "py-spy dump",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Python, find_header, read }),
};

pub const JSON_FORMAT: Format = Format {
    name: "py-spy-json",
    help: "py-spy dump --json",
    has_addresses: false,
    detector: Detector::JsonKey(|key, value| Claim::sure_if(key.is_empty() && is_json_dump(value))),
    reader: Reader::ThreadDocument(Runtime::Python, read_json),
};

/// Tells whether a JSON array starts with a py-spy thread. A trace event may have the same keys, but also has a phase.
pub fn is_json_dump(array: &[u8]) -> bool {
    array.contains_str("\"thread_id\"") && array.contains_str("\"os_thread_id\"") && !array.contains_str("\"ph\"")
}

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

/// Parses the program and the pid in `Process 4021: /usr/bin/python3 server.py`.
fn process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (pid, command) = line.strip_prefix(b"Process ")?.split_once_str(": ")?;
    is_digits(pid).then(|| (basename(first_word(command).0), pid))
}

/// Splits a thread header into the id and the rest.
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
            // When py-spy cannot find the operating system's thread id, it prints Python's, in hex.
            recorder.begin_thread(id, name, parse_number(id).filter(|_| !id.starts_with(b"0x")))?;
            recorder.set_state(
                about.strip_prefix(b" (").map_or(&[][..], |state| split_while(state, |byte| byte != b')').0),
            )?;
            header_indent = indent;
            frame_indent = None;
        } else if let Some((name, pid)) = process(text) {
            recorder.reach_trailer()?;
            recorder.identify_process(name, parse_number(pid))?;
        } else if let Some((_, pid)) = text.strip_prefix(b"Parent ").and_then(process) {
            recorder.table.job.current_parent = parse_number(pid);
        } else if text.starts_with(b"Traceback (") {
            // The source lines of an exception's traceback are indented like frames.
            recorder.reach_trailer()?;
        } else if recorder.in_thread()
            && !text.is_empty()
            && indent > header_indent
            && frame_indent.is_none_or(|known| known == indent)
        {
            frame_indent = Some(indent);
            match split_trailing_group(text) {
                Some((name, location)) => recorder.add_frame(FrameInfo::plain(name).at(location))?,
                None => recorder.skip(line)?,
            }
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct StackTrace {
    pid: Option<u64>,
    thread_id: u64,
    os_thread_id: Option<u64>,
    thread_name: Option<String>,
    active: bool,
    owns_gil: bool,
    frames: Vec<JsonFrame>,
}

#[derive(Deserialize)]
struct JsonFrame {
    name: String,
    filename: String,
    short_filename: Option<String>,
    line: i64,
}

fn read_json(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.table.doubts.insert(Doubt::LocksNotShown);
    let mut json = json::Reader::new(input);
    // Each dump in a file is a document of its own.
    while json.peek()?.is_some() {
        let threads: Vec<StackTrace> = json::parse(json.value()?, "py-spy's list of threads")?;
        // The JSON lists the oldest thread last. Reversing it gives the order of the text format.
        for thread in threads.iter().rev() {
            add_thread(thread, recorder)?;
        }
        recorder.end_dump()?;
    }
    json.finish(recorder.log())
}

fn add_thread(thread: &StackTrace, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.identify_process(b"", thread.pid)?;
    let id = thread.os_thread_id.map_or(format!("{:#X}", thread.thread_id), |tid| tid.to_string());
    recorder.begin_thread(id.as_bytes(), thread.thread_name.as_deref().map(str::as_bytes), thread.os_thread_id)?;
    recorder.set_state(match (thread.active, thread.owns_gil) {
        (false, _) => b"idle",
        (true, false) => b"active",
        (true, true) => b"active+gil",
    })?;
    for frame in &thread.frames {
        let file = frame.short_filename.as_ref().unwrap_or(&frame.filename);
        let location = if frame.line == 0 { file.clone() } else { format!("{file}:{}", frame.line) };
        recorder.add_frame(FrameInfo::plain(frame.name.as_bytes()).at(location.as_bytes()))?;
    }
    recorder.reach_trailer()
}
