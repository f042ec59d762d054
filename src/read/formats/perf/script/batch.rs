//! What a parser makes of one block.

use super::names::{CodeId, Entry, TaskId};
use crate::io::text::excerpt;
use crate::profile::{Nanos, Weight};

#[derive(Default)]
pub struct Batch {
    /// The parser has forgotten its ids, and counts from 0 again.
    pub restarted: bool,
    /// The entries that its tables have gained since its last batch.
    pub new_entries: Vec<Entry>,
    /// No blank line has followed the last sample, and it is not all on one whole line.
    pub ends_open: bool,
    /// Each sample's frames in turn, leaf first.
    pub codes: Vec<CodeId>,
    pub samples: Vec<ParsedSample>,
    pub events: Vec<Vec<u8>>,
    pub lines: u64,
    pub strays: u64,
    pub first_stray: Option<(u64, String)>,
}

#[derive(Clone, Copy, Default)]
pub struct ParsedSample {
    /// Counted from the start of the block.
    pub line: u64,
    pub codes_end: usize,
    pub task: TaskId,
    pub event: Option<usize>,
    /// Read only if it is needed.
    pub time: Option<Nanos>,
    /// `None` if it is too large.
    pub weight: Option<Weight>,
    pub has_period: bool,
    /// Its header could be nothing else.
    pub is_sure: bool,
}

impl Batch {
    pub fn clear(&mut self) {
        self.codes.clear();
        self.samples.clear();
        self.events.clear();
        self.lines = 0;
        self.strays = 0;
        self.first_stray = None;
    }

    pub fn event_index(&mut self, event: &[u8]) -> usize {
        self.events.iter().position(|known| known == event).unwrap_or_else(|| {
            self.events.push(event.to_vec());
            self.events.len() - 1
        })
    }

    #[cold]
    pub fn add_stray(&mut self, line: u64, text: &[u8]) {
        self.strays += 1;
        if self.first_stray.as_ref().is_none_or(|(first, _)| line < *first) {
            self.first_stray = Some((line, excerpt(text)));
        }
    }
}
