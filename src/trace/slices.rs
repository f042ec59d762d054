//! One thread's slices, nested by time. Files are not in time order, so they are held until the end.

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{FrameId, Nanos};

#[derive(Clone, Copy)]
struct Slice {
    start: Nanos,
    end: Nanos,
    name: FrameId,
    /// Its place among the thread's slices in the file, which settles ties without a sort that needs memory.
    order: u32,
    has_end: bool,
}

#[derive(Clone, Copy)]
struct Mark {
    time: Nanos,
    order: u32,
    /// The slice that a `B` begins; `None` for an `E`.
    begins: Option<u32>,
}

#[derive(Default)]
pub struct Timeline {
    slices: Vec<Slice>,
    marks: Vec<Mark>,
}

pub enum Edge {
    Begin { name: FrameId, has_end: bool },
    End,
}

/// What did not nest as slices should.
#[derive(Default)]
pub struct Flaws {
    /// Begins with no end, and ends with no begin.
    pub unended: u64,
    pub unbegun: u64,
    /// The slices that outlast their parents, and by how much in all.
    pub clipped: u64,
    pub clipped_time: Nanos,
}

impl Timeline {
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.marks.is_empty()
    }

    pub fn add_complete(&mut self, name: FrameId, start: Nanos, duration: Nanos) -> Result<()> {
        let order = self.slices.len() as u32;
        TABLE_ENTRIES.push(&mut self.slices, Slice { start, end: start + duration, name, order, has_end: true })
    }

    pub fn add_begin(&mut self, name: FrameId, time: Nanos) -> Result<()> {
        self.add_mark(time, Some(self.slices.len() as u32))?;
        self.add_complete(name, time, Nanos::ZERO)
    }

    pub fn add_end(&mut self, time: Nanos) -> Result<()> {
        self.add_mark(time, None)
    }

    fn add_mark(&mut self, time: Nanos, begins: Option<u32>) -> Result<()> {
        let order = self.marks.len() as u32;
        TABLE_ENTRIES.push(&mut self.marks, Mark { time, order, begins })
    }

    /// Gives each begin its end. One that has none ends with the thread's last slice event.
    fn pair(&mut self, flaws: &mut Flaws) {
        let mut marks = std::mem::take(&mut self.marks);
        marks.sort_unstable_by_key(|mark| (mark.time, mark.order));
        let last = self.slices.iter().map(|slice| slice.end).chain(marks.last().map(|mark| mark.time)).max();
        let mut open = Vec::new();
        for mark in marks {
            if let Some(slice) = mark.begins {
                open.push(slice);
            } else if let Some(slice) = open.pop() {
                self.slices[slice as usize].end = mark.time;
            } else {
                flaws.unbegun += 1;
            }
        }
        flaws.unended += open.len() as u64;
        for index in open {
            let slice = &mut self.slices[index as usize];
            (slice.end, slice.has_end) = (last.unwrap_or_default(), false);
        }
    }

    /// Shows each slice's two edges, properly nested and in time order. A slice is clipped to its parent.
    pub fn sweep(mut self, flaws: &mut Flaws, mut visit: impl FnMut(Nanos, Edge) -> Result<()>) -> Result<()> {
        self.pair(flaws);
        self.slices.retain(|slice| slice.end > slice.start);
        self.slices.sort_unstable_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end), slice.order));
        let mut ends: Vec<Nanos> = Vec::new();
        for Slice { start, end, name, has_end, .. } in self.slices {
            while let Some(end) = ends.pop_if(|end| *end <= start) {
                visit(end, Edge::End)?;
            }
            visit(start, Edge::Begin { name, has_end })?;
            let clipped_end = ends.last().map_or(end, |&parent| parent.min(end));
            if clipped_end < end && has_end {
                flaws.clipped += 1;
                flaws.clipped_time = flaws.clipped_time + (end - clipped_end);
            }
            ends.push(clipped_end);
        }
        ends.into_iter().rev().try_for_each(|end| visit(end, Edge::End))
    }
}
