//! Reads the ftrace text that Chrome and systrace put in the top-level key `systemTraceEvents`.
//!
//! ```text
//!   RenderThread-4027  ( 4021) [001] ...1  812.500163: tracing_mark_write: B|4021|draw
//! ```

use bstr::ByteSlice;

use crate::io::text::{last_word, parse_decimal};
use crate::io::{Error, MAX_BUFFERED, Result};
use crate::json::{Reader, text_of};
use crate::profile::Nanos;
use crate::trace::event::EventVisitor;
use crate::trace::perfetto::TextMarks;

pub const KEY: &[u8] = b"systemTraceEvents";
pub const UNREAD: &str = "left out systemTraceEvents, which is not the text of a Linux kernel's trace";

/// Skips the key's value, and returns whether it had any content.
pub fn skip(json: &mut Reader<'_>) -> Result<bool> {
    let mut has_content = false;
    json.copy_value(|text| {
        has_content |= text != b"null" && text.iter().any(|byte| !b"\"[]{} \t\r\n".contains(byte));
        Ok(())
    })?;
    Ok(has_content)
}

/// Reads the key's value, and passes its atrace marks to `visitor`. Returns false if the value is not ftrace text, as
/// on Windows.
pub fn read(json: &mut Reader<'_>, visitor: &mut impl EventVisitor) -> Result<bool> {
    if json.peek()? != Some(b'"') {
        return Ok(!skip(json)?);
    }
    let mut marks = TextMarks::default();
    let mut has_events = false;
    let mut has_other_lines = false;
    // The line so far, as a JSON string that is not closed yet.
    let mut line = vec![b'"'];
    let mut end_line = |line: &mut Vec<u8>| {
        line.push(b'"');
        let text = text_of(line);
        match KernelLine::parse(&text) {
            Some(event) => {
                has_events = true;
                if let Some(mark) = event.mark() {
                    marks.emit(mark, event.time, event.tid, event.thread_name, visitor)?;
                }
            }
            None => has_other_lines |= !matches!(text.trim_ascii(), [] | [b'#', ..]),
        }
        line.truncate(1);
        Ok::<_, Error>(())
    };
    let (mut in_string, mut in_escape) = (false, false);
    json.copy_value(|piece| {
        for &byte in piece {
            match (std::mem::take(&mut in_escape), byte) {
                (false, b'"') if !in_string => in_string = true,
                _ if !in_string => {}
                (false, b'"') | (true, b'n') => end_line(&mut line)?,
                (false, b'\\') => in_escape = true,
                (true, _) => line.extend([b'\\', byte]),
                (false, _) => line.push(byte),
            }
        }
        if line.len() > MAX_BUFFERED {
            Err(Error::failed("one line is longer than the limit of 256 MiB"))
        } else {
            Ok(())
        }
    })?;
    Ok(has_events || !has_other_lines)
}

struct KernelLine<'a> {
    thread_name: &'a [u8],
    tid: i64,
    time: i64,
    /// The rest of the line, in the form `EVENT: DETAILS`.
    text: &'a [u8],
}

impl<'a> KernelLine<'a> {
    /// A thread's name may hold anything, so this works outwards from the time.
    fn parse(line: &'a [u8]) -> Option<KernelLine<'a>> {
        line.find_iter(": ").find_map(|colon| {
            let (task, seconds) = last_word(&line[..colon]);
            let time = Nanos::parse(seconds, 9)?.get().try_into().ok()?;
            let task = task.rsplit_once_str("[")?.0.trim_ascii();
            let without_pid = task.strip_suffix(b")").and_then(|task| task.rsplit_once_str("("));
            let (thread_name, tid) = without_pid.map_or(task, |(task, _)| task.trim_ascii()).rsplit_once_str("-")?;
            Some(KernelLine { thread_name, tid: parse_decimal(tid)? as i64, time, text: &line[colon + 2..] })
        })
    }

    /// Returns the text of an atrace mark. Older kernels call that event `0`, and trace-cmd calls it `print`.
    fn mark(&self) -> Option<&'a [u8]> {
        let text = self.text.strip_prefix(b"print:").map_or(self.text, <[u8]>::trim_ascii_start);
        text.strip_prefix(b"tracing_mark_write: ").or_else(|| text.strip_prefix(b"0: "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_parsed_whatever_its_thread_is_called() {
        let cases = [
            (
                "  app-41  ( 40) [001] ...1  2.5: tracing_mark_write: B|40|a: b",
                Some(("app", 41, 2_500_000_000, Some("B|40|a: b"))),
            ),
            ("pool: a-b-41 [001] 2.000001: 0: E", Some(("pool: a-b", 41, 2_000_001_000, Some("E")))),
            ("app-41 [001] 2.5: print:   tracing_mark_write: E", Some(("app", 41, 2_500_000_000, Some("E")))),
            ("<idle>-0 (-----) [000] d..2 2.5: sched_switch: prev_pid=0", Some(("<idle>", 0, 2_500_000_000, None))),
            ("# tracer: nop", None),
        ];
        let text = |bytes| str::from_utf8(bytes).unwrap();
        for (line, expected) in cases {
            let parsed = KernelLine::parse(line.as_bytes());
            assert_eq!(
                parsed.map(|line| (text(line.thread_name), line.tid, line.time, line.mark().map(text))),
                expected
            );
        }
    }
}
