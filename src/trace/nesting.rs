//! Slices, nested by time on their tracks. Files are not in time order, so they are held until the end.

use std::cmp::Reverse;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::Nanos;

#[derive(Clone, Copy)]
pub struct Slice<N> {
    pub start: Nanos,
    pub end: Nanos,
    pub name: N,
    /// Tracks count from 0.
    pub track: u32,
    /// Its place among the slices as they begin in the file, which settles ties without a sort that needs memory.
    pub order: u32,
    pub has_end: bool,
}

pub struct Nesting<N> {
    /// By their order.
    pub slices: Vec<Slice<N>>,
}

impl<N> Default for Nesting<N> {
    fn default() -> Self {
        Nesting { slices: Vec::new() }
    }
}

pub enum Step<'a, N> {
    Enter(&'a Slice<N>),
    /// This slice is the innermost from one time to another.
    Stay(&'a Slice<N>, Nanos, Nanos),
    Leave(&'a Slice<N>),
}

/// The slices that outlast their parents, and by how much in all.
#[derive(Default)]
pub struct Clipped {
    pub count: u64,
    pub time: Nanos,
}

impl<N: Copy> Nesting<N> {
    /// Gives its order.
    pub fn add(&mut self, track: u32, name: N, start: Nanos, duration: Nanos) -> Result<u32> {
        let order = self.slices.len() as u32;
        TABLE_ENTRIES
            .push(&mut self.slices, Slice { start, end: start + duration, name, track, order, has_end: true })?;
        Ok(order)
    }

    /// Walks each track in time order. A slice is clipped to its parent, and one of no length is left out.
    pub fn sweep(mut self, mut visit: impl FnMut(Step<'_, N>) -> Result<()>) -> Result<Clipped> {
        self.slices.retain(|slice| slice.end > slice.start);
        self.slices.sort_unstable_by_key(|slice| (slice.track, slice.start, Reverse(slice.end), slice.order));
        let mut clipped = Clipped::default();
        let mut open: Vec<Slice<N>> = Vec::new();
        let mut now = Nanos::ZERO;
        for next in self.slices.into_iter().map(Some).chain([None]) {
            let is_over =
                |slice: &mut Slice<N>| next.is_none_or(|next| slice.track != next.track || slice.end <= next.start);
            while let Some(slice) = open.pop_if(is_over) {
                if slice.end > now {
                    visit(Step::Stay(&slice, now, slice.end))?;
                }
                now = slice.end;
                visit(Step::Leave(&slice))?;
            }
            let Some(mut slice) = next else { break };
            if let Some(parent) = open.last() {
                if slice.start > now {
                    visit(Step::Stay(parent, now, slice.start))?;
                }
                if slice.end > parent.end && slice.has_end {
                    clipped.count += 1;
                    clipped.time = clipped.time + (slice.end - parent.end);
                }
                slice.end = slice.end.min(parent.end);
            }
            now = slice.start;
            visit(Step::Enter(&slice))?;
            open.push(slice);
        }
        Ok(clipped)
    }
}
