//! Puts records in time order.
//!
//! perf empties each CPU's buffer in turn, and marks the end of each such round. When a round ends, nothing can
//! still come that is older than the newest record of the round before.

use linux_perf_data::linux_perf_event_reader::RecordType;
use stackpipe_simd::prefetch;

use super::records::{HEADER_SIZE, Record};
use crate::io::{MappedInput, Result};

/// A recording that does not mark its rounds is sorted in rounds of this size.
const MAX_ROUND_SIZE: usize = 128 << 20;
/// These offsets of a record are prefetched while the one that is `LOOK_AHEAD` before it is played.
const PREFETCHED: [usize; 6] = [0, 64, 128, 192, 256, 320];
const LOOK_AHEAD: usize = 4;

#[derive(Clone, Copy)]
struct Queued {
    time: u64,
    offset: u64,
    kind: RecordType,
    misc: u16,
    length: u16,
    storage: Storage,
}

/// Where a record's body is.
#[derive(Clone, Copy)]
enum Storage {
    File,
    Copied { round: u8, start: u32 },
}

#[derive(Default)]
pub struct Rounds<'a> {
    file: Option<&'a MappedInput>,
    queue: Vec<Queued>,
    /// The bodies that were copied in the current round, and in the last.
    copies: [Vec<u8>; 2],
    current: usize,
    current_size: usize,
    /// The newest time before the current round.
    settled: u64,
}

impl<'a> Rounds<'a> {
    pub fn new(file: Option<&'a MappedInput>) -> Rounds<'a> {
        Rounds { file, ..Rounds::default() }
    }

    #[inline]
    pub fn add(&mut self, time: u64, record: Record<'_>, play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let Record { kind, misc, body, offset, is_mapped } = record;
        let copies = &mut self.copies[self.current];
        let mut storage = Storage::File;
        if !is_mapped {
            storage = Storage::Copied { round: self.current as u8, start: copies.len() as u32 };
            copies.extend_from_slice(body);
        }
        self.queue.push(Queued { time, offset, kind, misc, length: body.len() as u16, storage });
        self.current_size += record.size();
        if self.current_size < MAX_ROUND_SIZE { Ok(()) } else { self.end_round(play) }
    }

    pub fn end_round(&mut self, mut play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        self.queue.sort_by_key(|record| record.time);
        let ready = self.queue.partition_point(|record| record.time <= self.settled);
        self.settled = self.queue.last().map_or(0, |record| record.time).max(self.settled);
        let file = self.file.map_or(&[][..], MappedInput::bytes);
        let body = |record: &Queued| match record.storage {
            Storage::File => &file[record.offset as usize + HEADER_SIZE..][..record.length.into()],
            Storage::Copied { round, start } => {
                &self.copies[usize::from(round)][start as usize..][..record.length.into()]
            }
        };
        for (index, record @ &Queued { offset, kind, misc, .. }) in self.queue[..ready].iter().enumerate() {
            // Queueing touched only the start of each record, so its call chain is not in the CPU's cache.
            if let Some(later) = self.queue.get(index + LOOK_AHEAD).map(body) {
                PREFETCHED.iter().for_each(|&at| prefetch(later.get(at.min(later.len().saturating_sub(1)))));
            }
            play(Record { kind, misc, body: body(record), offset, is_mapped: false })?;
        }
        self.queue.drain(..ready);
        if let (Some(file), Some(oldest)) = (self.file, self.queue.iter().map(|record| record.offset).min()) {
            file.release_before(oldest);
        }
        self.current = 1 - self.current;
        self.current_size = 0;
        self.copies[self.current].clear();
        Ok(())
    }

    pub fn finish(&mut self, play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        self.settled = u64::MAX;
        self.end_round(play)
    }
}
