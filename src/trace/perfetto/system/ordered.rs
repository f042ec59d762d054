//! The system records whose meaning depends on earlier ones. Each CPU writes its own, so they are collected here and
//! replayed in time order.

use std::collections::VecDeque;

use ahash::{HashMap, HashSet};

use super::{Lane, NameId, RecordContext, SliceBuilder};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    Call,
    OneWayCall,
    Reply,
}

/// The steps of a graphics buffer, from the app to the display.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BufferStep {
    Dequeue,
    Queue,
    Acquire,
    Latch,
    Present,
}

/// A deferred record. Rings, timelines, buffers and layers are identified by fingerprints.
#[derive(Clone, Copy)]
pub enum Record {
    BinderSent { id: u32, kind: Transaction },
    BinderReceived { id: u32 },
    BinderFailed,
    Wakelock { name: NameId, is_taken: bool },
    JobRun { ring: u64, fence: u64 },
    JobDone { fence: u64 },
    FenceMade { context: u64, number: u64, is_emitted: bool },
    FenceSignaled { context: u64, number: u64 },
    Buffer { buffer: u64, layer: u64, frame: u32, step: BufferStep },
}

#[derive(Default)]
pub struct DeferredRecords(Vec<(RecordContext, Record)>);

impl DeferredRecords {
    pub fn add(&mut self, at: RecordContext, record: Record) -> Result<()> {
        TABLE_ENTRIES.push(&mut self.0, (at, record))
    }

    pub fn replay(mut self, slices: &mut SliceBuilder) -> Result<()> {
        self.0.sort_by_key(|(at, _)| (at.machine, at.time));
        for records in self.0.chunk_by(|(a, _), (b, _)| a.machine == b.machine) {
            let mut state = ReplayState::default();
            records.iter().try_for_each(|&(at, record)| state.add(at, record, slices))?;
        }
        Ok(())
    }
}

/// Jobs or fences that complete in order. The slice of each starts when the previous one ends.
#[derive(Default)]
struct Queue {
    /// The numbers of the entries that have not completed.
    waiting: VecDeque<u64>,
    /// Whether the driver reports when a fence is emitted. If so, a fence is queued then, and not when it is created.
    has_emits: bool,
    /// The time at which the front entry started.
    since: i64,
}

impl Queue {
    fn push(&mut self, at: RecordContext, number: u64) {
        if self.waiting.is_empty() {
            self.since = at.time;
        }
        self.waiting.push_back(number);
    }

    fn pop(&mut self, at: RecordContext, name: &str, slices: &mut SliceBuilder) -> Result<()> {
        if self.waiting.pop_front().is_none() {
            return Ok(());
        }
        add_since(std::mem::replace(&mut self.since, at.time), at, name, slices)
    }
}

fn add_since(start: i64, end: RecordContext, name: &str, slices: &mut SliceBuilder) -> Result<()> {
    slices.add(RecordContext { time: start, ..end }, Lane::Async, name, end.time.abs_diff(start))
}

/// A stage in a graphics buffer's life that has begun and not yet ended.
#[derive(Clone, Copy)]
struct BufferStage {
    step: BufferStep,
    start: i64,
    frame: u32,
}

impl BufferStage {
    fn end(self, at: RecordContext, slices: &mut SliceBuilder) -> Result<()> {
        let name = if self.frame == 0 { self.start.to_string() } else { self.frame.to_string() };
        add_since(self.start, at, &name, slices)
    }
}

#[derive(Default)]
struct Buffer {
    phase: Option<BufferStage>,
    last_acquired: Option<i64>,
}

#[derive(Default)]
struct ReplayState {
    /// The binder transactions that have not been received.
    in_flight: HashMap<u32, Transaction>,
    /// The threads whose last binder action was a call.
    callers: HashSet<i32>,
    /// The number of times that each wakelock is currently held.
    wakelocks: HashMap<NameId, u64>,
    rings: HashMap<u64, Queue>,
    /// The ring of each running job, by the job's fence.
    ring_of: HashMap<u64, u64>,
    timelines: HashMap<u64, Queue>,
    buffers: HashMap<u64, Buffer>,
    /// The frame that each layer has on the display.
    on_display: HashMap<u64, BufferStage>,
}

impl ReplayState {
    fn add(&mut self, at: RecordContext, record: Record, slices: &mut SliceBuilder) -> Result<()> {
        let binder = ("binder", at.tid);
        match record {
            Record::BinderSent { id, kind } => {
                self.in_flight.insert(id, kind);
                self.callers.remove(&at.tid);
                match kind {
                    Transaction::Call => {
                        self.callers.insert(at.tid);
                        slices.begin(at, binder, Lane::Thread(at.tid), "binder transaction")?;
                    }
                    Transaction::Reply => slices.end(at, binder)?,
                    Transaction::OneWayCall => {}
                }
            }
            Record::BinderReceived { id } => {
                self.callers.remove(&at.tid);
                match self.in_flight.remove(&id) {
                    Some(Transaction::Call) => slices.begin(at, binder, Lane::Thread(at.tid), "binder reply")?,
                    Some(Transaction::Reply) => slices.end(at, binder)?,
                    Some(Transaction::OneWayCall) | None => {}
                }
            }
            Record::BinderFailed => {
                let was_calling = self.callers.remove(&at.tid);
                if was_calling {
                    slices.end(at, binder)?;
                }
            }
            Record::Wakelock { name, is_taken } => {
                let holds = self.wakelocks.entry(name).or_default();
                let before = *holds;
                *holds = if is_taken { before + 1 } else { before.saturating_sub(1) };
                match (before, is_taken) {
                    (0, true) => slices.begin(at, ("wakelock", name), Lane::Async, Vec::from(slices.name(name)))?,
                    (1, false) => slices.end(at, ("wakelock", name))?,
                    _ => {}
                }
            }
            Record::JobRun { ring, fence } => {
                self.ring_of.insert(fence, ring);
                self.rings.entry(ring).or_default().push(at, fence);
            }
            Record::JobDone { fence } => {
                if let Some(ring) = self.ring_of.remove(&fence) {
                    self.rings.entry(ring).or_default().pop(at, "job", slices)?;
                }
            }
            Record::FenceMade { context, number, is_emitted } => {
                let timeline = self.timelines.entry(context).or_default();
                if is_emitted && !timeline.has_emits {
                    timeline.has_emits = true;
                    timeline.pop(at, "fence", slices)?;
                    timeline.waiting.clear();
                }
                if is_emitted == timeline.has_emits {
                    timeline.push(at, number);
                }
            }
            Record::FenceSignaled { context, number } => {
                let timeline = self.timelines.entry(context).or_default();
                if timeline.waiting.front().is_some_and(|&first| first <= number) {
                    timeline.pop(at, "fence", slices)?;
                }
            }
            Record::Buffer { buffer, layer, frame, step } => {
                let next = BufferStage { step, start: at.time, frame };
                self.buffers.entry(buffer).or_default().advance(at, next, slices)?;
                if step == BufferStep::Present
                    && let Some(last) = self.on_display.insert(layer, next)
                {
                    last.end(at, slices)?;
                }
            }
        }
        Ok(())
    }
}

impl Buffer {
    /// Moves the buffer to its next stage. The app owns it from dequeue to queue, the GPU until it is acquired, and the
    /// compositor from latch to present.
    fn advance(&mut self, at: RecordContext, next: BufferStage, slices: &mut SliceBuilder) -> Result<()> {
        use BufferStep::*;
        let ended = self
            .phase
            .take_if(|phase| matches!((phase.step, next.step), (Dequeue, Queue) | (Queue, Acquire) | (Latch, Present)));
        if let Some(phase) = ended {
            // The app learns its frame's number only when it queues the buffer.
            BufferStage { frame: if phase.step == Dequeue { next.frame } else { phase.frame }, ..phase }
                .end(at, slices)?;
        }
        match next.step {
            Queue if ended.is_some_and(|phase| self.last_acquired > Some(phase.start)) => {}
            Dequeue | Queue | Latch => self.phase = Some(next),
            Acquire => self.last_acquired = Some(at.time),
            Present => {}
        }
        Ok(())
    }
}
