//! Holds back the memory dumps that may turn out to be the last ones.

use std::collections::VecDeque;
use std::ops::Range;

use ahash::HashSet;

use super::JsonEvent;
use crate::io::{Result, Spool};
use crate::json::text_of;
use crate::trace::budget::Priority;
use crate::trace::event::{Event, fingerprint};

/// How much of the spool may be dumps that have been given up, beyond as much as those still held.
const MAX_WASTE: u64 = 64 << 20;

struct Dump {
    id: u64,
    events: Vec<(Range<u64>, Priority)>,
}

#[derive(Default)]
pub struct MemoryDumps {
    most: usize,
    seen: HashSet<u64>,
    /// The candidates, oldest first.
    detailed: VecDeque<Dump>,
    others: VecDeque<Dump>,
    spool: Spool,
    wasted: u64,
}

impl MemoryDumps {
    pub fn keeping(most: usize) -> MemoryDumps {
        MemoryDumps { most, ..MemoryDumps::default() }
    }

    /// Takes a `v` event; `kept` is its text and priority if the filters let it through.
    pub fn add(&mut self, event: &JsonEvent<'_>, kept: Option<(&[u8], Priority)>) -> Result<()> {
        let id = fingerprint(event.id());
        if self.seen.insert(id) {
            let level = event.argument(&["dumps", "level_of_detail"]).map(text_of);
            let queue = if level.as_deref() == Some(b"detailed") { &mut self.detailed } else { &mut self.others };
            queue.push_back(Dump { id, events: Vec::new() });
            self.give_up_surplus()?;
        }
        let dump = self.detailed.iter_mut().rev().chain(self.others.iter_mut().rev()).find(|dump| dump.id == id);
        if let (Some(dump), Some((text, priority))) = (dump, kept) {
            let start = self.spool.len();
            self.spool.append(text)?;
            dump.events.push((start..self.spool.len(), priority));
        }
        Ok(())
    }

    fn give_up_surplus(&mut self) -> Result<()> {
        let surplus = self.detailed.len().saturating_sub(self.most);
        let room_for_others = self.most - (self.detailed.len() - surplus);
        let other_surplus = self.others.len().saturating_sub(room_for_others);
        let given_up = self.detailed.drain(..surplus).chain(self.others.drain(..other_surplus));
        self.wasted += given_up.flat_map(|dump| dump.events).map(|(range, _)| range.end - range.start).sum::<u64>();

        if self.wasted > MAX_WASTE + (self.spool.len() - self.wasted) {
            let old = std::mem::take(&mut self.spool);
            for (range, _) in self.detailed.iter_mut().chain(&mut self.others).flat_map(|dump| &mut dump.events) {
                let start = self.spool.len();
                old.copy(range.clone(), |text| self.spool.append(text))?;
                *range = start..self.spool.len();
            }
            self.wasted = 0;
        }
        Ok(())
    }

    /// Hands over the events of the dumps that stay, the detailed ones first.
    pub fn release(&self, mut emit: impl FnMut(&[u8], Priority) -> Result<()>) -> Result<()> {
        let mut text = Vec::new();
        for (range, priority) in self.detailed.iter().chain(&self.others).flat_map(|dump| &dump.events) {
            text.clear();
            self.spool.copy(range.clone(), |part| {
                text.extend_from_slice(part);
                Ok(())
            })?;
            emit(&text, *priority)?;
        }
        Ok(())
    }
}
