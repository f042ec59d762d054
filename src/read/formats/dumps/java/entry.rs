//! The lines under a Java thread's header: its state, its frames and its locks.

use bstr::ByteSlice;
use memchr::{memchr, memrchr, memrchr_iter};

use super::monitors::{Action, Monitors, Remark, Role, owner_in};
use crate::dump::{Doubt, Recorder, ThreadFrame, WaitKind};
use crate::io::text::{first_word, split_at_text, words};
use crate::io::{Line, Result};
use crate::read::formats::dumps::text::LineCache;
use crate::symbol::FrameInfo;
use crate::symbol::brackets::closer;

/// Whether frame lines still belong to the current thread. A log may put other lines between a thread's frames, and the
/// frames of a later exception look exactly the same.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Frames {
    #[default]
    Open,
    /// Further frames are probably not the thread's, and are reported as skipped.
    Doubtful,
    /// Further frames belong to an exception.
    Foreign,
}

/// The state of the parser within one thread's entry in a dump.
#[derive(Default)]
pub struct Entry {
    pub monitors: Monitors,
    frames: Frames,
    /// If a virtual thread is mounted on this thread, the number of frames that are the carrier's own.
    carrier_frames: Option<usize>,
    known_calls: LineCache<(ThreadFrame, Role)>,
    known_remarks: LineCache<Remark>,
}

impl Entry {
    pub fn set_state(&mut self, state: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        self.monitors.is_blocked = state == b"BLOCKED";
        self.monitors.is_timed = state == b"TIMED_WAITING";
        recorder.thread.wait.kind = (state == b"RUNNABLE").then_some(WaitKind::Runnable);
        recorder.set_state(state)
    }

    pub fn read_line(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let text = line.text.trim_ascii_start();
        // Syslog escapes a tab as `#011`.
        let text = text.strip_prefix(b"#011").unwrap_or(text);
        if text.is_empty() || !recorder.in_thread() {
            return recorder.unrelated_line(line);
        }
        if let Some(call) = text.strip_prefix(b"at ") {
            return self.read_frame(call, line, recorder);
        }
        if let Some(remark) = text.strip_prefix(b"- ") {
            return self.read_remark(remark.trim_ascii_start(), line, recorder);
        }
        if let Some(state) = text.strip_prefix(b"java.lang.Thread.State: ") {
            return self.set_state(first_word(state).0, recorder);
        }
        if text.starts_with(b"Mounted virtual thread") || text.starts_with(b"Carrying virtual thread") {
            self.carrier_frames = Some(recorder.thread.frames.len());
            recorder.table.doubts.insert(Doubt::VirtualThreads);
            return Ok(());
        }
        if text.starts_with(b"owned by ")
            && let Some(owner) = owner_in(text, recorder)?
        {
            self.monitors.set_owner(owner);
            return Ok(());
        }
        if recorder.thread.frames.is_empty() {
            if let Some(object) = text.strip_prefix(b"on ") {
                return self.read_awaited(object, recorder);
            }
            // A compiler thread lists its current task instead of frames.
            if text.starts_with(b"Compiling:") {
                return Ok(());
            }
        }
        self.read_other(line, recorder)
    }

    /// Reads the object that follows a thread's state and the word "on", such as `db.Ledger@3f1a77c2`, and its owner if
    /// given.
    pub fn read_awaited(&mut self, object: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        let object = object.strip_prefix(b"lock=").unwrap_or(object);
        if first_word(object).0.contains(&b'@') {
            self.monitors.record(Remark::new(Action::WaitsOn, object, recorder)?, recorder);
        }
        Ok(())
    }

    fn read_other(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let has_ended = recorder.has_had_blank() || recorder.looks_whole();
        self.frames = match (names_an_exception(line.text), has_ended) {
            (true, true) => Frames::Foreign,
            (false, false) => self.frames,
            _ if self.frames == Frames::Foreign => Frames::Foreign,
            (false, true) if !recorder.has_had_blank() => self.frames,
            _ => Frames::Doubtful,
        };
        recorder.unrelated_line(line)
    }

    fn read_remark(&mut self, remark: &[u8], line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        if line.ended
            && self.frames != Frames::Foreign
            && let Some(&known) = self.known_remarks.get(remark)
        {
            self.monitors.record(known, recorder);
            return Ok(());
        }
        // jhsdb writes frames after a dash, with parameter types and without a file.
        if let Some((call, _)) = split_at_text(remark, ") @bci=") {
            return self.read_frame(&[call.split_str("(").next().unwrap_or(call), b"()"].concat(), line, recorder);
        }
        if !line.ended && !matches!(remark, b"None" | [.., b')' | b'>']) && !remark.contains(&b'@') {
            return recorder.skip(line);
        }
        if self.frames == Frames::Foreign {
            return Ok(());
        }
        let Some(parsed) = Remark::parse(remark, recorder)? else { return recorder.unrelated_line(line) };
        self.known_remarks.remember(remark, || parsed);
        self.monitors.record(parsed, recorder);
        Ok(())
    }

    pub fn read_frame(&mut self, call: &[u8], line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        if self.frames == Frames::Open
            && let Some(&(known, role)) = self.known_calls.get(call)
        {
            self.monitors.before_frame(&known, role, recorder)?;
            return recorder.push(ThreadFrame { number: recorder.thread.frames.len() as u32, ..known });
        }
        match (self.frames, parse_frame(call)) {
            (Frames::Foreign, _) => recorder.unrelated_line(line),
            (Frames::Open, Some(frame)) => {
                self.add_frame(frame, recorder)?;
                if let Some(&added) = recorder.thread.frames.last() {
                    self.known_calls.remember(call, || (added, Role::of(frame.name)));
                }
                Ok(())
            }
            // Ordinary prose may also start with "at".
            (_, None) if line.ended && !first_word(call).0.contains(&b'.') => recorder.unrelated_line(line),
            _ => recorder.skip(line),
        }
    }

    pub fn add_frame(&mut self, frame: FrameInfo<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let added = recorder.frame(frame)?;
        self.monitors.before_frame(&added, Role::of(frame.name), recorder)?;
        recorder.push(added)
    }

    /// Completes the current thread, which the caller then ends.
    pub fn complete(&mut self, recorder: &mut Recorder<'_>) {
        self.monitors.end_thread(recorder);
        // The mounted thread's frames are printed last, but they are the innermost, since the carrier is running them.
        if let Some(count) = self.carrier_frames.filter(|&count| count <= recorder.thread.frames.len()) {
            recorder.thread.frames.rotate_left(count);
            recorder.thread.frames.iter_mut().zip(0..).for_each(|(frame, number)| frame.number = number);
        }
        self.frames = Frames::Open;
        self.carrier_frames = None;
    }
}

/// Parses `[loader/][module/]Class.method([module/]File.java:88)`.
pub fn parse_frame(call: &[u8]) -> Option<FrameInfo<'_>> {
    // Kotlin's method names may contain brackets too.
    let mut open = memchr(b'(', call)?;
    while call[..open].ends_with(b" ")
        && let Some(next) = closer(call, open).and_then(|close| Some(close + memchr(b'(', &call[close..])?))
    {
        open = next;
    }
    let (qualified, rest) = call.split_at(open);
    let source = &rest[1..memrchr(b')', rest)?];
    // A hidden class's name has a slash before its address or number.
    let slash = memrchr_iter(b'/', qualified).find(|&at| !qualified.get(at + 1).is_some_and(u8::is_ascii_digit));
    let (outer, name) = qualified.split_at(slash.map_or(0, |at| at + 1));
    let (inner, location) = source.split_at(memrchr(b'/', source).map_or(0, |at| at + 1));
    let path = if inner.is_empty() { outer } else { inner };
    let module = path.rsplit(|&byte| byte == b'/').nth(1).unwrap_or_default();
    let module = module.split(|&byte| byte == b'@').next().unwrap_or(module);
    Some(FrameInfo { name, module, ..FrameInfo::default() }.at(location))
}

/// Tells whether a line mentions an exception class, as the line above a stack trace does.
fn names_an_exception(line: &[u8]) -> bool {
    memchr(b'.', line).is_some()
        && words(line).any(|word| {
            let class = word.strip_suffix(b":").unwrap_or(word);
            class.contains(&b'.') && ["Exception", "Error", "Throwable"].iter().any(|kind| class.ends_with_str(kind))
        })
}
