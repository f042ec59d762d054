//! Python's `faulthandler`.
//!
//! ```text
//! Thread 0x00007f3c1d7fe6c0 (most recent call first):
//!   File "/src/log.py", line 88 in flush
//! ```

use bstr::ByteSlice;

use crate::dump::{Recorder, Runtime};
use crate::io::Result;
use crate::io::text::first_word;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader, ThreadReader};
use crate::read::threads::DumpLines;

pub const FORMAT: Format = Format {
    name: "faulthandler",
    help: "Python's faulthandler",
    detector: Detector::Line(|candidate| header(candidate.line.trim_ascii_start()).is_some()),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Python, read }),
};

/// The id, and the name that newer Pythons give in square brackets.
fn header(line: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let about = line.strip_suffix(b" (most recent call first):")?;
    // Without `all_threads`, there is one thread and no id.
    if about == b"Stack" {
        return Some((b"1", None));
    }
    // pytest and others may leave their own output at the start of the line.
    let (id, rest) = first_word(&about[about.find("hread 0x")? + "hread ".len()..]);
    Some((id, rest.strip_prefix(b" [").and_then(|name| name.strip_suffix(b"]"))))
}

fn read(lines: &mut DumpLines<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut location = Vec::new();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some((id, name)) = header(text) {
            recorder.begin_thread(id, name, None)?;
        } else if text.starts_with(b"Traceback (") {
            // An exception's frames look much the same, and belong to no thread of the dump.
            recorder.end_thread()?;
        } else if let (true, Some(frame)) = (recorder.in_thread(), text.strip_prefix(b"File ")) {
            let parts =
                frame.rsplit_once_str(", line ").and_then(|(file, rest)| Some((file, rest.split_once_str(" in ")?)));
            let Some((file, (number, name))) = parts else {
                recorder.skip(line)?;
                continue;
            };
            location.clear();
            location.extend(file.strip_prefix(b"\"").and_then(|file| file.strip_suffix(b"\"")).unwrap_or(file));
            location.push(b':');
            location.extend(number);
            recorder.add_frame(name, Some(&location), None)?;
        } else if !line.ended && text.starts_with(b"Thread") {
            recorder.skip(line)?;
        }
    }
    Ok(())
}
