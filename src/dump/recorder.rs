//! What a dump reader works with: it begins a thread, and adds its frames, leaf first.

use super::{ThreadFrame, ThreadTable};
use crate::io::{Line, Log, Result};
use crate::profile::{FrameId, MAX_FRAMES, too_deep};
use crate::symbol::idle::Activity;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Native,
    Java,
    Go,
    Python,
}

#[derive(Clone, Copy)]
pub struct LockName {
    /// As printed.
    pub address: FrameId,
    /// Its variable or class.
    pub label: Option<FrameId>,
}

/// A thread while it is being read.
#[derive(Clone, Default)]
pub struct ThreadBuilder {
    /// `None` between threads.
    id: Option<FrameId>,
    pub name: Option<FrameId>,
    pub tid: Option<u64>,
    pub frames: Vec<ThreadFrame>,
    pub stated: Option<Activity>,
    /// It waits for a lock, which is `awaited` if that is known.
    pub waits: bool,
    pub awaited: Option<LockName>,
    pub held: Vec<FrameId>,
}

pub trait Listener {
    fn log(&mut self) -> &mut Log;

    fn dump_ended(&mut self, _census: &mut ThreadTable) -> Result<()> {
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
    runtime: Runtime,
    listener: &'a mut dyn Listener,
}

impl<'a> Recorder<'a> {
    pub fn new(table: &'a mut ThreadTable, runtime: Runtime, listener: &'a mut dyn Listener) -> Recorder<'a> {
        Recorder { table, thread: ThreadBuilder::default(), runtime, listener }
    }

    pub fn text(&mut self, text: &[u8]) -> FrameId {
        self.table.texts.intern_exact(text)
    }

    pub fn in_thread(&self) -> bool {
        self.thread.id.is_some()
    }

    pub fn begin_thread(&mut self, id: &[u8], name: Option<&[u8]>, tid: Option<u64>) -> Result<()> {
        self.end_thread()?;
        self.thread.id = Some(self.text(id));
        self.thread.name = name.map(|name| self.text(name));
        self.thread.tid = tid;
        Ok(())
    }

    /// A frame, numbered as the thread's next.
    pub fn site(&mut self, name: &[u8], location: Option<&[u8]>, address: Option<u64>) -> ThreadFrame {
        ThreadFrame {
            number: self.thread.frames.len() as u32,
            name: self.text(name),
            location: location.map(|location| self.text(location)),
            address: address.filter(|_| self.table.keeps_addresses || name == b"??").unwrap_or(0),
        }
    }

    #[inline]
    pub fn push(&mut self, site: ThreadFrame) -> Result<()> {
        self.thread.frames.push(site);
        if self.thread.frames.len() > MAX_FRAMES { Err(too_deep()) } else { Ok(()) }
    }

    pub fn add_frame(&mut self, name: &[u8], location: Option<&[u8]>, address: Option<u64>) -> Result<()> {
        let site = self.site(name, location, address);
        self.push(site)
    }

    /// Gives the last frame the location that came on a line of its own.
    pub fn locate_last_frame(&mut self, location: &[u8]) {
        let location = self.text(location);
        if let Some(site) = self.thread.frames.last_mut() {
            site.location = Some(location);
        }
    }

    pub fn lock_name(&mut self, address: &[u8], label: Option<&[u8]>) -> LockName {
        LockName { address: self.text(address), label: label.map(|label| self.text(label)) }
    }

    /// Takes back the current thread, which is then not part of the dump.
    pub fn withdraw_thread(&mut self) -> ThreadBuilder {
        std::mem::take(&mut self.thread)
    }

    pub fn end_thread(&mut self) -> Result<()> {
        let Some(id) = self.thread.id else { return Ok(()) };
        // Java's names repeat freely, and each of Go's system threads has a goroutine 0.
        let may_repeat = self.runtime == Runtime::Java || self.runtime == Runtime::Go && self.table.text(id) == b"0";
        if !may_repeat && self.table.has_in_current_dump(id) {
            self.close_dump()?;
        }
        if self.thread.frames.is_empty() {
            self.add_frame(b"[no frames]", None, None)?;
        }
        self.table.add(id, &self.thread, self.runtime);
        let mut frames = self.withdraw_thread().frames;
        frames.clear();
        self.thread.frames = frames;
        Ok(())
    }

    pub fn end_dump(&mut self) -> Result<()> {
        self.end_thread()?;
        self.close_dump()
    }

    fn close_dump(&mut self) -> Result<()> {
        if self.table.end_dump() { self.listener.dump_ended(self.table) } else { Ok(()) }
    }

    /// Counts a line that should be part of the dump, and cannot be read.
    pub fn skip(&mut self, line: Line<'_>) -> Result<()> {
        let cause = if line.ended { "a frame that cannot be read" } else { "the dump is cut off in this line" };
        self.listener.log().skip_line(line.number, line.text, cause)
    }
}
