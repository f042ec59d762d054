//! Java thread dumps: `jstack`, `jcmd PID Thread.print`, `kill -QUIT`.
//!
//! ```text
//! "writer" #14 prio=5 os_prio=0 tid=0x00007f3c1813be70 nid=0xfbb waiting for monitor entry  [0x00007f3bd9efe000]
//!    java.lang.Thread.State: BLOCKED (on object monitor)
//!     at db.Log.flush(Log.java:88)
//!     - waiting to lock <0x000000069ec1a9b8> (a db.Ledger)
//!     - locked <0x000000069ec1a9a8> (a db.Log)
//! ```

use bstr::ByteSlice;

use crate::dump::{Recorder, Runtime};
use crate::io::Result;
use crate::io::text::{parse_number, words};
use crate::profile::FrameId;
use crate::read::detect::{Candidate, Detector};
use crate::read::formats::{Format, Reader, ThreadReader};
use crate::read::threads::DumpLines;

pub const FORMAT: Format = Format {
    name: "jstack",
    help: "Java's jstack, and jcmd's Thread.print",
    detector: Detector::Line(claims),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Java, read }),
};

const TITLE: &[u8] = b"Full thread dump";

fn claims(candidate: Candidate<'_>) -> bool {
    let line = candidate.line.trim_ascii_start();
    line.starts_with(TITLE) || thread_header(line).is_some()
}

/// The name, and the fields after it.
fn thread_header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, fields) = line.strip_prefix(b"\"")?.rsplit_once_str("\" ")?;
    let is_field =
        |word: &[u8]| ["tid=", "nid=", "prio=", "os_prio=", "Id="].iter().any(|key| word.starts_with_str(key));
    words(fields).any(is_field).then_some((name, fields))
}

fn read(lines: &mut DumpLines<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut released = Released::Nothing;
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if text.starts_with(TITLE) {
            recorder.end_dump()?;
        } else if let Some((name, fields)) = thread_header(text).filter(|_| line.ended || !text.ends_with(b"=")) {
            let nid = words(fields).find_map(|word| parse_number(word.strip_prefix(b"nid=")?));
            recorder.begin_thread(name, Some(name), nid)?;
            released = Released::Nothing;
        } else if text.starts_with(b"Found ") || text.starts_with(b"JNI global ref") {
            // What follows repeats the deadlocked threads, or is the program's own log.
            recorder.end_thread()?;
        } else if !recorder.in_thread() {
        } else if let Some(call) = text.strip_prefix(b"at ") {
            match call.split_once_str("(").and_then(|(name, rest)| Some((name, rest.rsplit_once_str(")")?.0))) {
                Some((name, source)) => recorder.add_frame(name, source.rsplit_str("/").next(), None)?,
                None => recorder.skip(line)?,
            }
        } else if !line.ended
            && (text.starts_with(b"\"") || text.starts_with(b"- ") && !text.ends_with(b")") && text != b"- None")
        {
            recorder.skip(line)?;
        } else if let Some(remark) = text.strip_prefix(b"- ") {
            read_lock(remark, &mut released, recorder);
        }
    }
    Ok(())
}

/// The monitor that a thread has let go of in `Object.wait`, though an outer frame says `locked`.
#[derive(Clone, Copy)]
enum Released {
    Nothing,
    Monitor(FrameId),
    /// Compiled code does not say which; it is the next one that is locked.
    NextLocked,
}

fn read_lock(remark: &[u8], released: &mut Released, recorder: &mut Recorder<'_>) {
    let Some((action, rest)) = remark.split_once_str("<") else { return };
    let Some((address, class)) = rest.split_once_str(">") else { return };
    let class = class.strip_prefix(b" (a ").and_then(|class| class.strip_suffix(b")"));
    let lock = address.starts_with(b"0x").then(|| recorder.lock_name(address, class));
    let action = action.trim_ascii_end();
    if matches!(action, b"waiting on" | b"waiting to re-lock in wait()") {
        *released = lock.map_or(Released::NextLocked, |lock| Released::Monitor(lock.address));
    }
    let waits = match action {
        b"waiting to lock" | b"waiting to re-lock in wait()" => true,
        b"parking to wait for" => class.is_some_and(is_lock),
        _ => false,
    };
    if waits {
        (recorder.thread.waits, recorder.thread.awaited) = (true, lock);
    }
    // With no action, it is listed under the thread's ownable synchronizers.
    match (action, lock, *released) {
        (b"locked", Some(lock), Released::NextLocked) => *released = Released::Monitor(lock.address),
        (b"locked", Some(lock), Released::Monitor(monitor)) if monitor == lock.address => {}
        (b"locked" | b"", Some(lock), _) => recorder.thread.held.push(lock.address),
        _ => {}
    }
}

/// Whether parking on this class is waiting for a lock, and not for a condition, a latch or a future.
fn is_lock(class: &[u8]) -> bool {
    let name = class.rsplit_str(".").next().unwrap_or(class);
    (name.contains_str("Lock") || name.contains_str("Mutex")) && !name.contains_str("Condition")
}
