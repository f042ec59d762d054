//! Putting records in time order.
//!
//! perf empties each CPU's buffer in turn, and marks the end of each such round. When a round ends, nothing can
//! still come that is older than the newest record of the round before.

use linux_perf_data::linux_perf_event_reader::RecordType;

use super::records::Record;
use crate::io::Result;

/// A recording with no marks is ordered in rounds of this size.
const MAX_ROUND_SIZE: usize = 128 << 20;

#[derive(Clone, Copy)]
struct Waiting {
    time: u64,
    offset: u64,
    kind: RecordType,
    /// Where its body is in its round's bytes.
    start: u32,
    length: u16,
    misc: u16,
    round: u8,
}

#[derive(Default)]
pub struct Rounds {
    waiting: Vec<Waiting>,
    /// The bodies of the current round's records, and of the last's.
    bytes: [Vec<u8>; 2],
    current: usize,
    /// The newest time before the current round.
    settled: u64,
}

impl Rounds {
    #[inline]
    pub fn add(&mut self, time: u64, record: Record<'_>, play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let (Record { kind, misc, body, offset }, bytes) = (record, &mut self.bytes[self.current]);
        let (start, length, round) = (bytes.len() as u32, body.len() as u16, self.current as u8);
        self.waiting.push(Waiting { time, offset, kind, start, length, misc, round });
        bytes.extend_from_slice(body);
        if bytes.len() < MAX_ROUND_SIZE { Ok(()) } else { self.end_round(play) }
    }

    pub fn end_round(&mut self, mut play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        self.waiting.sort_by_key(|record| record.time);
        let ready = self.waiting.partition_point(|record| record.time <= self.settled);
        self.settled = self.waiting.last().map_or(0, |record| record.time).max(self.settled);
        for Waiting { offset, kind, start, length, misc, round, .. } in self.waiting.drain(..ready) {
            let body = &self.bytes[usize::from(round)][start as usize..][..length.into()];
            play(Record { kind, misc, body, offset })?;
        }
        self.current = 1 - self.current;
        self.bytes[self.current].clear();
        Ok(())
    }

    pub fn finish(&mut self, play: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        self.settled = u64::MAX;
        self.end_round(play)
    }
}
