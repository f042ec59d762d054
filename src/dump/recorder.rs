//! The interface that a dump's reader reports to. The reader begins a thread, and adds its frames, leaf first.

use ahash::HashSet;
use bstr::ByteSlice;

use super::{Doubt, Holder, LockName, Runtime, TextId, ThreadBuilder, ThreadFrame, ThreadTable, TraitsCache};
use crate::io::text::{excerpt, split_line_number};
use crate::io::{Line, Log, Position, Result};
use crate::profile::{FrameNameId, MAX_FRAMES, keys, too_deep};
use crate::symbol::waits::{FrameTraits, LockKind, Role};
use crate::symbol::{FrameInfo, is_entry_point};

pub trait Listener {
    fn log(&mut self) -> &mut Log;

    /// This is called when the table has all the threads of one more dump.
    fn dump_ended(&mut self, _table: &mut ThreadTable) -> Result<()> {
        Ok(())
    }
}

impl Listener for Log {
    fn log(&mut self) -> &mut Log {
        self
    }
}

pub struct Recorder<'a> {
    pub table: &'a mut ThreadTable,
    pub thread: ThreadBuilder,
    /// The runtime of the threads from here on.
    pub runtime: Runtime,
    /// Two threads of one dump may have the same id, whatever their runtime.
    pub allows_repeated_ids: bool,
    listener: &'a mut dyn Listener,
    /// The labels that all threads get from here on.
    process: Vec<(TextId, TextId)>,
    /// A blank line or an unrelated line has come since the current thread's last frame or its header.
    is_closed: bool,
    has_had_blank: bool,
    /// The lines under the thread's header that looked like frames and were not read: the number and the text of the
    /// first, and their count.
    unread: Option<(u64, String, u64)>,
    /// The outermost frames of the stacks so far. A stack that ends in one of them is probably whole.
    outermost: HashSet<FrameNameId>,
    /// Why the dump would seem cut off, if the input ended after the last thread that was added.
    truncation_sign: Option<&'static str>,
    traits: TraitsCache,
}

impl<'a> Recorder<'a> {
    pub fn new(table: &'a mut ThreadTable, runtime: Runtime, listener: &'a mut dyn Listener) -> Recorder<'a> {
        table.job.current.pid = None;
        table.job.current_name = None;
        table.job.current_parent = None;
        Recorder {
            table,
            thread: ThreadBuilder::default(),
            runtime,
            allows_repeated_ids: false,
            listener,
            process: Vec::new(),
            is_closed: false,
            has_had_blank: false,
            unread: None,
            outermost: HashSet::default(),
            truncation_sign: None,
            traits: TraitsCache::default(),
        }
    }

    pub fn text(&mut self, text: &[u8]) -> Result<TextId> {
        self.table.texts.intern(text)
    }

    /// Interns a text, and returns `None` for the empty text.
    pub fn optional_text(&mut self, text: &[u8]) -> Result<Option<TextId>> {
        (!text.is_empty()).then(|| self.text(text)).transpose()
    }

    pub fn in_thread(&self) -> bool {
        self.thread.is_open
    }

    /// The threads from here on belong to this process. Either text may be empty.
    pub fn set_process(&mut self, name: &[u8], pid: &[u8]) -> Result<()> {
        self.process.clear();
        for (key, value) in [(keys::PROCESS, name), (keys::PID, pid)].into_iter().filter(|(_, value)| !value.is_empty())
        {
            let tag = (self.text(key)?, self.text(value)?);
            self.process.push(tag);
        }
        Ok(())
    }

    /// Like `set_process`, for a format in which another pid means another process, and not a later dump of the same.
    pub fn identify_process(&mut self, name: &[u8], pid: Option<u64>) -> Result<()> {
        if self.table.job.current.pid != pid {
            self.end_dump()?;
        }
        self.table.job.current.pid = pid;
        self.table.job.current_name = self.optional_text(name)?;
        self.table.job.current_parent = None;
        self.set_process(name, pid.map_or(String::new(), |pid| pid.to_string()).as_bytes())
    }

    pub fn begin_thread(&mut self, id: &[u8], name: Option<&[u8]>, tid: Option<u64>) -> Result<()> {
        self.begin_anonymous_thread()?;
        self.thread.id = Some(self.text(id)?);
        self.thread.name =
            if name == Some(id) { self.thread.id } else { name.map(|name| self.text(name)).transpose()? };
        self.thread.tid = tid;
        Ok(())
    }

    pub fn begin_anonymous_thread(&mut self) -> Result<()> {
        self.end_thread()?;
        self.thread.is_open = true;
        self.thread.tags.extend(&self.process);
        self.is_closed = false;
        self.has_had_blank = false;
        Ok(())
    }

    pub fn set_state(&mut self, state: &[u8]) -> Result<()> {
        self.thread.state = self.optional_text(state)?;
        Ok(())
    }

    pub fn add_tag(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let tag = (self.text(key)?, self.text(value)?);
        self.thread.tags.push(tag);
        Ok(())
    }

    /// Interns a frame, and gives it the next number of the current thread.
    pub fn frame(&mut self, info: FrameInfo<'_>) -> Result<ThreadFrame> {
        let ThreadTable { frames, keeps_modules, keeps_addresses, .. } = self.table;
        let name = frames.intern_name(info.name)?;
        let module = if *keeps_modules { info.module } else { b"" };
        Ok(ThreadFrame {
            id: frames.describe(name, FrameInfo { module, ..info })?,
            number: self.thread.frames.len() as u32,
            address: info.address.filter(|_| *keeps_addresses || info.name == b"??").unwrap_or(0),
        })
    }

    #[inline]
    pub fn push(&mut self, frame: ThreadFrame) -> Result<()> {
        self.thread.frames.push(frame);
        self.is_closed = false;
        self.has_had_blank = false;
        if self.thread.frames.len() > MAX_FRAMES { Err(too_deep()) } else { Ok(()) }
    }

    pub fn add_frame(&mut self, info: FrameInfo<'_>) -> Result<()> {
        let frame = self.frame(info)?;
        self.push(frame)
    }

    /// Gives the last frame the location that came on a line of its own.
    pub fn locate_last_frame(&mut self, location: &[u8]) -> Result<()> {
        let FrameInfo { file, line, .. } = FrameInfo::default().at(location);
        if let Some(frame) = self.thread.frames.last_mut() {
            frame.id = self.table.frames.at_line(frame.id, Some(file), line)?;
        }
        Ok(())
    }

    pub fn lock_name(&mut self, address: &[u8], label: &[u8]) -> Result<LockName> {
        Ok(LockName { address: self.text(address)?, label: self.optional_text(label)? })
    }

    pub fn traits_of(&mut self, frame: &ThreadFrame) -> FrameTraits {
        self.traits.of(self.table, frame)
    }

    /// Returns the traits of the current thread's innermost frames, leaf first.
    pub fn innermost_traits(&mut self) -> Vec<FrameTraits> {
        self.traits.of_innermost(self.table, &self.thread.frames)
    }

    /// Records the words that a debugger printed for the thread `id` of the current dump. They are a mutex and its
    /// owner only if that thread is inside a pthread mutex's lock function.
    pub fn set_mutex_owner(&mut self, id: &[u8], address: &[u8], owner_tid: u64) -> Result<()> {
        let table = &*self.table;
        let Some(thread) = table.texts.find(id).and_then(|id| table.in_current_dump(id)) else { return Ok(()) };
        let innermost = self.traits.of_innermost(table, table.stack(&table.threads[thread]));
        let mut roles = innermost.iter().take_while(|frame| frame.is_wait_code()).map(|frame| frame.role);
        if roles.find(|role| matches!(role, Role::Lock(LockKind::PthreadMutex) | Role::SignalFrame))
            == Some(Role::Lock(LockKind::PthreadMutex))
        {
            let address = self.text(address)?;
            self.table.set_mutex(thread, address, Holder::Tid(owner_tid));
        }
        Ok(())
    }

    /// Whether a blank line has come since the thread's last frame, or its header.
    pub fn has_had_blank(&self) -> bool {
        self.has_had_blank
    }

    /// Whether the thread's outermost frame so far is one in which stacks end.
    pub fn looks_whole(&self) -> bool {
        let outermost = self.thread.frames.last().map(|frame| self.table.frames.name_id(frame.id));
        outermost.is_some_and(|name| self.outermost.contains(&name) || is_entry_point(self.table.frames.text(name)))
    }

    /// Handles a line that is not part of the dump, such as a prompt. It is reported only if it looks like a frame,
    /// stands where a thread's frames should be, and no frames follow.
    pub fn unrelated_line(&mut self, line: Line<'_>) -> Result<()> {
        if line.text.is_empty() {
            // Blanks at the very end of the input may be the indent of a line that was cut off, and not a blank line.
            self.has_had_blank |= line.ended;
            self.is_closed |= line.ended;
            return Ok(());
        }
        // An indented line may be a frame's variable or source line, with more frames to come.
        if line.ended && !line.text[0].is_ascii_whitespace() {
            self.is_closed = true;
            self.truncation_sign = None;
        }
        if self.in_thread() && self.thread.frames.is_empty() && !self.has_had_blank && looks_like_a_frame(line.text) {
            self.unread.get_or_insert_with(|| (line.number, excerpt(line.text), 0)).2 += 1;
        }
        Ok(())
    }

    /// Counts a line that should be part of the dump, and cannot be read.
    pub fn skip(&mut self, line: Line<'_>) -> Result<()> {
        self.table.doubts.insert(Doubt::UnreadFrames);
        self.is_closed = true;
        let cause = if line.ended { "a frame that cannot be read" } else { "the dump is cut off in this line" };
        self.listener.log().skip_line(line.number, line.text, cause)
    }

    pub fn log(&mut self) -> &mut Log {
        self.listener.log()
    }

    /// Removes the current thread from the dump, and returns it.
    pub fn withdraw_thread(&mut self) -> ThreadBuilder {
        self.unread = None;
        std::mem::take(&mut self.thread)
    }

    pub fn end_thread(&mut self) -> Result<()> {
        self.end_threads(1)
    }

    /// Ends the current thread, and adds one more with its stack for each id.
    pub fn end_thread_and_alike(&mut self, ids: impl Iterator<Item = TextId>) -> Result<()> {
        let mut next = self.thread.clone();
        self.end_thread()?;
        // The copies end where the first thread does, which is no sign that its stack is whole.
        let truncation_sign = self.truncation_sign;
        for id in ids {
            next.id = Some(id);
            self.thread = next.clone();
            self.end_thread()?;
        }
        self.truncation_sign = truncation_sign;
        Ok(())
    }

    /// Ends the current thread, which stands for `count` that are all the same.
    pub fn end_threads(&mut self, count: usize) -> Result<()> {
        if !self.in_thread() {
            return Ok(());
        }
        if self.thread.id.is_some_and(|id| !self.may_repeat(id) && self.table.has_in_current_dump(id)) {
            self.close_dump()?;
        }
        self.truncation_sign = match self.thread.frames.last() {
            None if self.has_had_blank => None,
            None => Some("the input ends in a thread with no frames"),
            Some(_) if self.is_closed || self.looks_whole() => None,
            Some(_) => Some("the input ends in a stack that does not reach a thread's entry point"),
        };
        match self.thread.frames.last() {
            Some(frame) => _ = self.outermost.insert(self.table.frames.name_id(frame.id)),
            None => self.add_placeholder()?,
        }
        self.table.add(&self.thread, self.runtime, count)?;
        // The next thread reuses the memory of these lists.
        let ThreadBuilder { mut frames, mut held, .. } = self.withdraw_thread();
        frames.clear();
        held.clear();
        self.thread.frames = frames;
        self.thread.held = held;
        Ok(())
    }

    /// Whether two threads of one dump may have this id. Java's names repeat freely, and each of Go's system threads
    /// has a goroutine 0.
    fn may_repeat(&self, id: TextId) -> bool {
        self.allows_repeated_ids
            || self.runtime == Runtime::Java
            || self.runtime == Runtime::Go && self.table.text(id) == b"0"
    }

    fn add_placeholder(&mut self) -> Result<()> {
        if let Some((line, text, count)) = self.unread.take() {
            self.table.doubts.insert(Doubt::UnreadFrames);
            let describe = || format!("a thread has no frames, and this line under it cannot be read: {text}");
            self.listener.log().problems(Position::Line(line), count, "skipped", describe)?;
        }
        let frame = ThreadFrame::placeholder(self.table.frames.intern(b"[no frames]")?);
        self.thread.frames.push(frame);
        Ok(())
    }

    /// Handles a line that closes the dump, which shows that nothing before it was cut off.
    pub fn reach_trailer(&mut self) -> Result<()> {
        self.is_closed = true;
        self.end_thread()?;
        self.truncation_sign = None;
        Ok(())
    }

    pub fn end_dump(&mut self) -> Result<()> {
        self.end_thread()?;
        self.close_dump()
    }

    /// Ends the last dump. Most formats have no trailer, so a cut shows only in how the last stack ends.
    pub fn end_input(&mut self) -> Result<()> {
        self.end_dump()?;
        if let Some(truncation_sign) = self.truncation_sign {
            self.table.doubts.insert(Doubt::MissingThreads);
            self.log().note_at(Position::Whole, format!("{truncation_sign}, so it may be cut off"));
        }
        Ok(())
    }

    fn close_dump(&mut self) -> Result<()> {
        if self.table.end_dump() { self.listener.dump_ended(self.table) } else { Ok(()) }
    }
}

/// Whether a line has an address, a call or a source position.
fn looks_like_a_frame(line: &[u8]) -> bool {
    line.contains_str("0x")
        || line.contains(&b'(') && line.contains(&b')')
        || line.contains_str("line ")
        || split_line_number(line).is_some_and(|(file, _)| file.contains(&b'.'))
}
