//! Nests slices by time on their tracks. A trace is not in time order, so all slices are held until its end.

use std::cmp::Reverse;

use super::event::Role;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Log, Position, Result};
use crate::profile::Nanos;

#[derive(Clone, Copy)]
pub struct Slice<N> {
    pub start: Nanos,
    pub end: Nanos,
    pub name: N,
    /// The index of the slice's track, from 0.
    pub track: u32,
    /// The slice's position in file order. It breaks ties, so that the sort need not be a stable one, which allocates.
    pub order: u32,
    pub has_end: bool,
    pub role: Role,
}

pub struct Nesting<N> {
    /// The slices, indexed by their `order`.
    pub slices: Vec<Slice<N>>,
}

impl<N> Default for Nesting<N> {
    fn default() -> Self {
        Nesting { slices: Vec::new() }
    }
}

/// One step of the walk over a track's slices.
pub enum NestingEvent<'a, N> {
    Enter(&'a Slice<N>),
    /// The slice is the innermost open one between the two times.
    SelfTime(&'a Slice<N>, Nanos, Nanos),
    Leave(&'a Slice<N>),
}

/// The number of slices that outlasted their parents, and the total time that was cut off them.
#[derive(Default)]
pub struct Clipped {
    pub count: u64,
    pub time: Nanos,
}

impl Clipped {
    pub fn note(&self, log: &mut Log) {
        if self.count > 0 {
            let slices = counted(self.count, "slice");
            let note = format!("cut {} in all off {slices} that outlast the ones in which they start", self.time);
            log.note_at(Position::Whole, note);
        }
    }
}

/// PyTorch starts a user range inside a short Python call. This ends that call and its children where the range starts,
/// so that the range is not clipped to the call.
fn make_room_for_range<N>(range: &Slice<N>, open: &mut [Slice<N>]) {
    let ends_inside =
        |slice: &&Slice<N>| slice.track == range.track && slice.end < range.end && slice.role != Role::UserRange;
    let first = open.len() - open.iter().rev().take_while(ends_inside).count();
    for slice in open[first..].iter_mut().skip_while(|slice| slice.role != Role::PythonCall) {
        slice.end = slice.end.min(range.start);
    }
}

/// Clang's parser looks ahead, so a slice may start before a header and end inside it. This ends such slices where the
/// header starts.
fn make_room_for_header<N>(header: &Slice<N>, open: &mut [Slice<N>]) {
    for slice in open.iter_mut().rev().take_while(|slice| slice.track == header.track && slice.end < header.end) {
        slice.end = slice.end.min(header.start);
    }
}

impl<N: Copy> Nesting<N> {
    /// Adds a slice, and returns its index in `slices`.
    pub fn add(&mut self, track: u32, name: N, role: Role, start: Nanos, duration: Nanos) -> Result<u32> {
        let order = self.slices.len() as u32;
        TABLE_ENTRIES
            .push(&mut self.slices, Slice { start, end: start + duration, name, track, order, has_end: true, role })?;
        Ok(order)
    }

    /// Puts the slices of each track together, with parents before their children. They then lose their indexes.
    pub fn sort(&mut self) {
        self.slices.sort_unstable_by_key(|slice| (slice.track, slice.start, Reverse(slice.end), slice.order));
    }

    /// Walks each track in time order. A slice is clipped to its parent, and one of zero length is left out.
    pub fn sweep(mut self, mut visit: impl FnMut(NestingEvent<'_, N>) -> Result<()>) -> Result<Clipped> {
        self.slices.retain(|slice| slice.end > slice.start && slice.role != Role::SampleKind);
        self.sort();
        let mut clipped = Clipped::default();
        let mut open: Vec<Slice<N>> = Vec::new();
        let mut now = Nanos::ZERO;
        for next in self.slices.into_iter().map(Some).chain([None]) {
            match &next {
                Some(range @ Slice { role: Role::UserRange, .. }) => make_room_for_range(range, &mut open),
                Some(header @ Slice { role: Role::Header, .. }) => make_room_for_header(header, &mut open),
                _ => {}
            }
            let is_over =
                |slice: &mut Slice<N>| next.is_none_or(|next| slice.track != next.track || slice.end <= next.start);
            while let Some(slice) = open.pop_if(is_over) {
                if slice.end > now {
                    visit(NestingEvent::SelfTime(&slice, now, slice.end))?;
                }
                now = slice.end;
                visit(NestingEvent::Leave(&slice))?;
            }
            let Some(mut slice) = next else { break };
            if let Some(parent) = open.last() {
                if slice.start > now {
                    visit(NestingEvent::SelfTime(parent, now, slice.start))?;
                }
                if slice.end > parent.end && slice.has_end {
                    clipped.count += 1;
                    clipped.time = clipped.time + (slice.end - parent.end);
                }
                slice.end = slice.end.min(parent.end);
            }
            now = slice.start;
            visit(NestingEvent::Enter(&slice))?;
            open.push(slice);
        }
        Ok(clipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Role::*;

    /// A slice's name, track, start, end and role.
    type Case = (char, u32, i128, i128, Role);

    /// Returns each stretch of self time as its stack and its length, and the total time that was clipped.
    fn self_times(slices: &[Case]) -> (String, i128) {
        let mut nesting = Nesting::default();
        for &(name, track, start, end, role) in slices {
            nesting.add(track, name, role, Nanos::new(start), Nanos::new(end - start)).unwrap();
        }
        let mut stack = String::new();
        let mut stretches = Vec::new();
        let record = |step: NestingEvent<'_, char>| {
            match step {
                NestingEvent::Enter(slice) => stack.push(slice.name),
                NestingEvent::SelfTime(_, from, to) => stretches.push(format!("{stack}={}", (to - from).get())),
                NestingEvent::Leave(slice) => assert_eq!(stack.pop(), Some(slice.name)),
            }
            Ok(())
        };
        let clipped = nesting.sweep(record).unwrap();
        (stretches.join(" "), clipped.time.get())
    }

    #[test]
    fn each_stretch_of_time_belongs_to_the_innermost_slice() {
        let cases: [(&[Case], &str, i128); 9] = [
            (&[('b', 0, 2, 5, Plain), ('a', 0, 0, 10, Plain)], "a=2 ab=3 a=5", 0),
            (&[('a', 0, 0, 4, Plain), ('b', 0, 4, 6, Plain)], "a=4 b=2", 0),
            (&[('a', 0, 0, 4, Plain), ('b', 1, 1, 3, Plain)], "a=4 b=2", 0),
            // Of two equal slices, the first in the file is the parent.
            (&[('b', 0, 0, 4, Plain), ('a', 0, 0, 4, Plain)], "ba=4", 0),
            (&[('a', 0, 0, 4, Plain), ('b', 0, 3, 9, Plain)], "a=3 ab=1", 5),
            (&[('a', 0, 0, 4, Plain), ('b', 0, 2, 2, Plain)], "a=4", 0),
            (&[('a', 0, 0, 4, Plain), ('k', 0, 1, 3, SampleKind)], "a=4", 0),
            (&[('p', 0, 0, 4, PythonCall), ('r', 0, 3, 9, UserRange)], "p=3 r=6", 0),
            (&[('a', 0, 0, 5, Plain), ('g', 0, 1, 2, Header), ('h', 0, 3, 9, Header)], "a=1 ag=1 a=1 h=6", 0),
        ];
        for (slices, stretches, clipped) in cases {
            assert_eq!(self_times(slices), (stretches.into(), clipped));
        }
    }
}
