//! One thread's slices, nested by time. Files are not in time order, so they are held until the end.

use crate::io::Result;
use crate::profile::{FrameId, Nanos};

#[derive(Clone, Copy)]
struct Slice {
    start: Nanos,
    end: Nanos,
    name: FrameId,
}

#[derive(Default)]
pub struct Timeline {
    /// In the order in which they begin in the file.
    slices: Vec<Slice>,
    /// The time of each `B`, with its slice, and of each `E`.
    marks: Vec<(Nanos, Option<usize>)>,
}

pub enum Edge {
    Begin(FrameId),
    End,
}

impl Timeline {
    pub fn add_complete(&mut self, name: FrameId, start: Nanos, duration: Nanos) {
        self.slices.push(Slice { start, end: start + duration, name });
    }

    pub fn add_begin(&mut self, name: FrameId, time: Nanos) {
        self.marks.push((time, Some(self.slices.len())));
        self.add_complete(name, time, Nanos::ZERO);
    }

    pub fn add_end(&mut self, time: Nanos) {
        self.marks.push((time, None));
    }

    /// Gives each begin its end, and counts the ends that have no begin.
    pub fn pair(&mut self) -> u64 {
        let mut marks = std::mem::take(&mut self.marks);
        marks.sort_by_key(|&(time, _)| time);
        let last = self.slices.iter().map(|slice| slice.end).chain(marks.last().map(|&(time, _)| time)).max();
        let (mut open, mut unmatched) = (Vec::new(), 0);
        for (time, begins) in marks {
            match begins.ok_or_else(|| open.pop()) {
                Ok(slice) => open.push(slice),
                Err(Some(slice)) => self.slices[slice].end = time,
                Err(None) => unmatched += 1,
            }
        }
        for slice in open {
            self.slices[slice].end = last.unwrap_or_default();
        }
        unmatched
    }

    /// Shows each slice's two edges, properly nested and in time order. A slice is clipped to its parent.
    pub fn sweep(mut self, mut visit: impl FnMut(Nanos, Edge) -> Result<()>) -> Result<()> {
        self.slices.retain(|slice| slice.end > slice.start);
        self.slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
        let mut ends: Vec<Nanos> = Vec::new();
        for slice in self.slices {
            while let Some(end) = ends.pop_if(|end| *end <= slice.start) {
                visit(end, Edge::End)?;
            }
            visit(slice.start, Edge::Begin(slice.name))?;
            ends.push(ends.last().map_or(slice.end, |&parent| parent.min(slice.end)));
        }
        ends.into_iter().rev().try_for_each(|end| visit(end, Edge::End))
    }
}
