//! Holds back the memory dumps that may turn out to be the last ones.

use std::collections::VecDeque;

use ahash::HashSet;

use super::JsonEvent;
use crate::io::{PlainFile, Result, Spool};
use crate::json::text_of;
use crate::trace::budget::Priority;
use crate::trace::event::{Event, fingerprint};

/// How much of the spool may be dumps that have been given up, beyond as much as those still held.
const MAX_WASTE: u64 = 64 << 20;

struct Dump {
    id: u64,
    events: Vec<HeldEvent>,
}

struct HeldEvent {
    /// In the spool, or else in the input's own file, which saves a copy of events that are mostly given up.
    is_spooled: bool,
    start: u64,
    length: usize,
    priority: Priority,
}

#[derive(Default)]
pub struct MemoryDumps {
    most: usize,
    seen: HashSet<u64>,
    /// The candidates, oldest first.
    detailed: VecDeque<Dump>,
    others: VecDeque<Dump>,
    file: Option<PlainFile>,
    spool: Spool,
    wasted: u64,
}

impl MemoryDumps {
    pub fn keeping(most: usize, file: Option<PlainFile>) -> MemoryDumps {
        MemoryDumps { most, file, ..MemoryDumps::default() }
    }

    /// Takes a `v` event; it has a priority if the filters let it through.
    pub fn add(&mut self, event: &JsonEvent<'_>, priority: Option<Priority>) -> Result<()> {
        let id = fingerprint(event.id());
        if self.seen.insert(id) {
            let level = event.argument(&["dumps", "level_of_detail"]).map(text_of);
            let queue = if level.as_deref() == Some(b"detailed") { &mut self.detailed } else { &mut self.others };
            queue.push_back(Dump { id, events: Vec::new() });
            self.give_up_surplus()?;
        }
        let dump = self.detailed.iter_mut().rev().chain(self.others.iter_mut().rev()).find(|dump| dump.id == id);
        let (Some(dump), Some(priority)) = (dump, priority) else { return Ok(()) };
        let in_file = event.offset.filter(|_| self.file.is_some());
        let start = in_file.unwrap_or(self.spool.len());
        dump.events.push(HeldEvent { is_spooled: in_file.is_none(), start, length: event.text.len(), priority });
        if in_file.is_none() { self.spool.append(event.text) } else { Ok(()) }
    }

    fn give_up_surplus(&mut self) -> Result<()> {
        let surplus = self.detailed.len().saturating_sub(self.most);
        let room_for_others = self.most - (self.detailed.len() - surplus);
        let other_surplus = self.others.len().saturating_sub(room_for_others);
        let given_up = self.detailed.drain(..surplus).chain(self.others.drain(..other_surplus));
        let spooled = given_up.flat_map(|dump| dump.events).filter(|event| event.is_spooled);
        self.wasted += spooled.map(|event| event.length as u64).sum::<u64>();
        if self.wasted > MAX_WASTE + (self.spool.len() - self.wasted) {
            let old = std::mem::take(&mut self.spool);
            let held = self.detailed.iter_mut().chain(&mut self.others).flat_map(|dump| &mut dump.events);
            for event in held.filter(|event| event.is_spooled) {
                let start = std::mem::replace(&mut event.start, self.spool.len());
                old.copy(start..start + event.length as u64, |text| self.spool.append(text))?;
            }
            self.wasted = 0;
        }
        Ok(())
    }

    /// How many dumps were beyond the number to keep.
    pub fn given_up(&self) -> u64 {
        (self.seen.len() - self.detailed.len() - self.others.len()) as u64
    }

    /// Hands over the events of the dumps that stay, the detailed ones first.
    pub fn release(&self, mut emit: impl FnMut(&[u8], Priority) -> Result<()>) -> Result<()> {
        let mut text = Vec::new();
        for event in self.detailed.iter().chain(&self.others).flat_map(|dump| &dump.events) {
            text.resize(event.length, 0);
            match &self.file {
                Some(file) if !event.is_spooled => file.read_at(event.start, &mut text)?,
                _ => self.spool.read_at(event.start, &mut text)?,
            }
            emit(&text, event.priority)?;
        }
        Ok(())
    }
}
