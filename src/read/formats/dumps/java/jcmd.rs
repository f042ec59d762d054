//! `jcmd PID Thread.dump_to_file`, the only dump that has the virtual threads. JDK 25 added states and locks.
//!
//! ```text
//! #22 "writer" virtual BLOCKED 2025-01-31T12:00:00.000001Z
//!     at db.Log.flush(Log.java:88)
//!     - waiting to lock <db.Ledger@3f1a77c2>
//!
//! {"threadDump": {"processId": "4021", "threadContainers": [{"threads": [
//!   {"tid": "22", "name": "writer", "state": "BLOCKED", "blockedOn": "db.Ledger@3f1a77c2", "stack": ["db.Log.flush(Log.java:88)"]}]}]}}
//! ```

use ahash::HashSet;
use bstr::ByteSlice;

use super::entry::{Entry, parse_frame};
use super::monitors::{Action, Remark, Role};
use crate::dump::{Doubt, Recorder, Runtime, ThreadFrame};
use crate::io::text::{first_word, is_digits, parse_number, words};
use crate::io::{Input, Lines, Result};
use crate::json::{self, items, member, text_of};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::read::formats::dumps::text::{LineCache, find_opening, split_frame_number};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "jcmd",
    help: "jcmd's Thread.dump_to_file, which has virtual threads",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(Header::parse(candidate.line.trim_ascii_start()).is_some())),
    reader: Reader::Threads(ThreadReader {
        runtime: Runtime::Java,
        find_header: |line| find_opening(line, "#", |text| Header::parse(text).is_some()),
        read: read_text,
    }),
};

pub const JSON_FORMAT: Format = Format {
    name: "jcmd-json",
    help: "jcmd's Thread.dump_to_file -format=json",
    has_addresses: false,
    detector: Detector::JsonKey(|key, _| Claim::sure_if(key == b"threadDump")),
    reader: Reader::ThreadDocument(Runtime::Java, read_json),
};

struct Header<'a> {
    serial: u64,
    name: &'a [u8],
    state: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    fn parse(line: &'a [u8]) -> Option<Header<'a>> {
        let (serial, rest) = split_frame_number(line)?;
        let (name, about) = rest.strip_prefix(b" \"")?.rsplit_once_str("\"")?;
        let mut about = words(about).skip_while(|&word| word == b"virtual");
        let state = about.next();
        let is_state = |word: &[u8]| word.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
        (state.is_none_or(is_state) && about.count() <= 1).then_some(Header { serial, name, state })
    }

    fn begin_thread(&self, entry: &mut Entry, recorder: &mut Recorder<'_>) -> Result<()> {
        entry.complete(recorder);
        // Most virtual threads have no name.
        match self.name {
            [] => recorder.begin_thread(format!("#{}", self.serial).as_bytes(), None, None)?,
            name => recorder.begin_thread(name, Some(name), None)?,
        }
        recorder.thread.serial = Some(self.serial);
        if self.state.is_none() {
            recorder.table.doubts.insert(Doubt::LocksNotShown);
        }
        entry.set_state(self.state.unwrap_or_default(), recorder)
    }
}

fn read_text(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut entry = Entry::default();
    let mut serials = HashSet::default();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some(header) = Header::parse(text) {
            if !serials.insert(header.serial) {
                serials = HashSet::from_iter([header.serial]);
                entry.complete(recorder);
                recorder.end_dump()?;
            }
            header.begin_thread(&mut entry, recorder)?;
        } else if line.number == 1 && is_digits(text) {
            recorder.set_process(b"", text)?;
        } else if recorder.in_thread() && is_bare_frame(line.text) {
            entry.read_frame(text, line, recorder)?;
        } else if !line.ended && text.starts_with(b"#") {
            recorder.skip(line)?;
        } else {
            entry.read_line(line, recorder)?;
        }
    }
    entry.complete(recorder);
    Ok(())
}

/// Recognises a frame from before JDK 25, which has no `at`. Its name may contain spaces only if the line is indented,
/// since it could otherwise be a log line.
fn is_bare_frame(line: &[u8]) -> bool {
    let text = line.trim_ascii_start();
    let Some((name, _)) = text.split_once_str("(") else { return false };
    let is_indented_call = text.len() < line.len() && text.ends_with(b")");
    !text.starts_with(b"at ") && first_word(name).0.contains(&b'.') && (is_indented_call || !name.contains(&b' '))
}

fn read_json(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut json = json::Reader::new(input);
    // Each dump in a file is a document of its own.
    while json.peek()?.is_some() {
        json.each_member(|key, json| if key == b"threadDump" { read_dump(json, recorder) } else { json.skip_value() })?;
        recorder.end_dump()?;
    }
    json.finish(recorder.log())
}

fn read_dump(json: &mut json::Reader<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let entry = &mut Entry::default();
    let stacks = &mut KnownStacks::default();
    json.each_member(|key, json| match key {
        b"processId" => recorder.set_process(b"", &text_of(json.value()?)),
        b"threadContainers" => json.each_item(|json| {
            json.each_member(|key, json| match key {
                b"threads" => json.each_item(|json| read_thread(json.value()?, entry, stacks, recorder)),
                _ => json.skip_value(),
            })
        }),
        _ => json.skip_value(),
    })
}

/// Parsed stacks by their JSON text. Thousands of virtual threads may have the same stack.
#[derive(Default)]
struct KnownStacks(LineCache<Vec<ThreadFrame>, 1024>);

impl KnownStacks {
    fn add_frames(&mut self, stack: &[u8], entry: &mut Entry, recorder: &mut Recorder<'_>) -> Result<()> {
        if let Some(frames) = self.0.get(stack) {
            return frames.iter().try_for_each(|&frame| recorder.push(frame));
        }
        let mut says_nothing_of_locks = true;
        for call in items(stack).map(text_of) {
            let frame = parse_frame(&call).unwrap_or(FrameInfo::plain(&call));
            says_nothing_of_locks &= matches!(Role::of(frame.name), Role::Nothing);
            entry.add_frame(frame, recorder)?;
        }
        if says_nothing_of_locks {
            self.0.remember(stack, || recorder.thread.frames.clone());
        }
        Ok(())
    }
}

fn read_thread(thread: &[u8], entry: &mut Entry, stacks: &mut KnownStacks, recorder: &mut Recorder<'_>) -> Result<()> {
    let [tid, name, state, stack, blocked_on, waiting_on, park_blocker, monitors] = json::members(
        thread,
        ["tid", "name", "state", "stack", "blockedOn", "waitingOn", "parkBlocker", "monitorsOwned"],
    );
    let name = text_of(name.unwrap_or_default());
    let state = state.map(text_of);
    let serial = parse_number(&text_of(tid.unwrap_or_default())).unwrap_or(0);
    Header { serial, name: &name, state: state.as_deref() }.begin_thread(entry, recorder)?;
    stacks.add_frames(stack.unwrap_or_default(), entry, recorder)?;
    // JDK 26 names the owner of the lock that a thread is parked on.
    let parked_on = park_blocker.and_then(|blocker| {
        let owner = member(blocker, "owner").map_or(Vec::new(), |owner| [b" , owner #", &*text_of(owner)].concat());
        Some([&text_of(member(blocker, "object")?), &owner[..]].concat())
    });
    let text = |value: Option<&[u8]>| value.map(|value| text_of(value).into_owned());
    for (action, object) in
        [(Action::WaitsToLock, text(blocked_on)), (Action::WaitsOn, text(waiting_on)), (Action::Parks, parked_on)]
    {
        if let Some(object) = object {
            entry.monitors.record(Remark::new(action, &object, recorder)?, recorder);
        }
    }
    for lock in items(monitors.unwrap_or_default()).flat_map(|frame| items(member(frame, "locks").unwrap_or_default()))
    {
        entry.monitors.record(Remark::new(Action::Holds, &text_of(lock), recorder)?, recorder);
    }
    entry.complete(recorder);
    recorder.reach_trailer()
}
