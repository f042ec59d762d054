//! Matching each end with its begin: in time order, and in file order where times are equal.
//!
//! The last event of a file can change every pair on its track, so the marks wait until then. Each batch of them is
//! spooled as a run, in the order of key and time. Merging the runs then gives one key's marks after another's.

mod batch;
mod mark;
mod merge;
mod stack;

use batch::Batch;
pub use mark::Mark;
use mark::RECORD_WORDS;
use merge::Merge;
use stack::OpenStack;
pub use stack::Pair;

use super::Event;
use crate::io::limits::OPEN_SLICES;
use crate::io::{PackedList, Result, Spool};

#[derive(Default)]
pub struct Pairing {
    batch: Batch,
    runs: Vec<PackedList<RECORD_WORDS>>,
    spool: Spool,
    /// The begins less the ends, on all tracks. The merge sees only one track at a time.
    open: usize,
}

impl Pairing {
    /// Takes an event that begins or ends a slice, and what the caller has to remember of it.
    #[inline(always)]
    pub fn add(&mut self, event: &impl Event, tag: [u64; 2]) -> Result<()> {
        let mut mark = Mark::new(event.timestamp(), event.begins(), tag);
        mark.set_identity(event.identity());
        if event.is_unnestable() {
            mark.set_unnestable();
        }
        self.add_mark(event.pairing_key(), !matches!(event.phase(), b'B' | b'E'), mark)
    }

    #[inline(always)]
    pub(super) fn add_mark(&mut self, key: u64, is_async: bool, mark: Mark) -> Result<()> {
        self.open = if mark.is_begin() { self.open + 1 } else { self.open.saturating_sub(1) };
        OPEN_SLICES.check(self.open)?;
        if self.batch.is_full() {
            self.spool_batch()?;
        }
        self.batch.add(key, is_async, mark);
        Ok(())
    }

    #[inline(never)]
    fn spool_batch(&mut self) -> Result<()> {
        let mut run = PackedList::default();
        self.batch.drain(|key, mark| run.push(mark.to_record(key), &mut self.spool))?;
        run.flush(&mut self.spool)?;
        self.runs.push(run);
        Ok(())
    }

    /// Shows every slice once, and each mark that has no partner. Keys are hashes, so nothing may depend on the order of the tracks.
    pub fn finish(mut self, mut visit: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        self.spool_batch()?;
        drop(self.batch);
        let mut merge = Merge::new(&self.runs, &self.spool)?;
        let mut stack = OpenStack::default();
        while merge.start_next_key() {
            while let Some(mark) = merge.next_of_key()? {
                if let Some(pair) = stack.add(mark)? {
                    visit(pair)?;
                }
            }
            while let Some(pair) = stack.next_leftover() {
                visit(pair)?;
            }
        }
        Ok(())
    }
}
