//! The marks that memory holds, and putting them in the order of key and time.
//!
//! They are grouped by counting, and most groups are then in time order already, which a stable sort sees in one pass.

use ahash::HashMap;

use super::Mark;
use crate::io::Result;
use crate::io::limits::OPEN_SLICES;
use crate::profile::Nanos;

/// More would not fit in a core's cache. With fewer there would be more runs, each with a buffer during the merge.
const MAX_MARKS: usize = 1 << 15;

/// The marks of one key.
struct Group {
    is_async: bool,
    count: u32,
    /// While they are being grouped: where the next one goes.
    place: u32,
}

#[derive(Default)]
pub struct Batch {
    /// In file order.
    marks: Vec<Mark>,
    /// By mark.
    group_of: Vec<u32>,
    groups: Vec<Group>,
    groups_by_key: HashMap<u64, u32>,
    grouped: Vec<Mark>,
    /// By key, from earlier batches: the last mark's time, and the begins less the ends. Async keys leave at 0.
    earlier: HashMap<u64, (Nanos, i64)>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.marks.len() == MAX_MARKS
    }

    #[inline(always)]
    pub fn add(&mut self, key: u64, is_async: bool, mark: Mark) {
        let group = *self.groups_by_key.entry(key).or_insert_with(|| {
            self.groups.push(Group { is_async, count: 0, place: 0 });
            self.groups.len() as u32 - 1
        });
        self.groups[group as usize].count += 1;
        self.group_of.push(group);
        self.marks.push(mark);
    }

    /// Shows `visit` the marks with their keys, in order, and forgets them.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(u64, Mark) -> Result<()>) -> Result<()> {
        let by_key = self.group_by_key();
        let mut rest = &mut self.grouped[..];
        for (key, group) in by_key {
            let group = &self.groups[group as usize];
            let marks;
            (marks, rest) = rest.split_at_mut(group.count as usize);
            let (mut time, mut open) = self.earlier.remove(&key).unwrap_or_default();
            for mark in &mut *marks {
                if mark.time().is_none() {
                    mark.assume_time(time);
                }
                time = mark.pairing_time();
                open += if mark.is_begin() { 1 } else { -1 };
            }
            if open != 0 || !group.is_async {
                OPEN_SLICES.room_in(&mut self.earlier)?.insert(key, (time, open));
            }
            marks.sort_by_key(|mark| mark.pairing_time());
            marks.iter().try_for_each(|&mark| visit(key, mark))?;
        }
        self.groups.clear();
        Ok(())
    }

    /// Moves the marks to `grouped`, and gives the keys with their groups in that order.
    fn group_by_key(&mut self) -> Vec<(u64, u32)> {
        let mut by_key = Vec::from_iter(self.groups_by_key.drain());
        by_key.sort_unstable_by_key(|&(key, _)| key);
        let mut place = 0;
        for &(_, group) in &by_key {
            self.groups[group as usize].place = place;
            place += self.groups[group as usize].count;
        }
        self.grouped.resize(self.marks.len(), Mark::default());
        for (mark, group) in self.marks.drain(..).zip(self.group_of.drain(..)) {
            let place = &mut self.groups[group as usize].place;
            self.grouped[*place as usize] = mark;
            *place += 1;
        }
        by_key
    }
}
