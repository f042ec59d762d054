//! Ranges of addresses, each with a value.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Span<T> {
    pub start: u64,
    pub end: u64,
    pub value: T,
}

impl<T> Span<T> {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// A later range replaces what it covers.
#[derive(Clone)]
pub struct Spans<T>(BTreeMap<u64, Span<T>>);

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Spans(BTreeMap::new())
    }
}

impl<T: Copy> Spans<T> {
    pub fn insert(&mut self, start: u64, length: u64, value: T) {
        let end = start.saturating_add(length);
        if start == end {
            return;
        }
        while let Some((_, &old)) = self.0.range(..end).next_back().filter(|(_, old)| old.end > start) {
            self.0.remove(&old.start);
            if old.end > end {
                self.0.insert(end, Span { start: end, ..old });
            }
            if old.start < start {
                self.0.insert(old.start, Span { end: start, ..old });
            }
        }
        self.0.insert(start, Span { start, end, value });
    }

    pub fn retain(&mut self, keeps: impl Fn(T) -> bool) {
        self.0.retain(|_, span| keeps(span.value));
    }

    pub fn find(&self, address: u64) -> Option<Span<T>> {
        self.0.range(..=address).next_back().map(|(_, &span)| span).filter(|span| span.contains(address))
    }
}

/// Ranges that are all known at once. Where they overlap, the one that starts last has the address, and of those
/// that start together, the one that was given first.
pub struct RangeIndex<T> {
    /// By their starts, each with the furthest end of it and of all before it.
    spans: Vec<(Span<T>, u64)>,
}

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        RangeIndex { spans: Vec::new() }
    }
}

impl<T: Copy> RangeIndex<T> {
    /// The linker leaves ranges at address 0 for the code that it has dropped.
    pub fn of_code(mut ranges: Vec<(Range<u64>, T)>) -> RangeIndex<T> {
        ranges.retain(|(range, _)| range.start != 0 && !range.is_empty());
        ranges.reverse();
        ranges.sort_by_key(|(range, _)| range.start);
        let mut furthest = 0;
        let with_furthest = |(Range { start, end }, value): (Range<u64>, T)| {
            furthest = end.max(furthest);
            (Span { start, end, value }, furthest)
        };
        RangeIndex { spans: ranges.into_iter().map(with_furthest).collect() }
    }

    pub fn find(&self, address: u64) -> Option<T> {
        let before = &self.spans[..self.spans.partition_point(|(span, _)| span.start <= address)];
        let mut reaching = before.iter().rev().take_while(|&&(_, furthest)| furthest > address);
        reaching.find(|(span, _)| span.end > address).map(|(span, _)| span.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_agrees_with_a_search_of_every_range() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..300 {
            let starts = Vec::from_iter((0..12).map(|_| random.u64(1..60)));
            let ranges = Vec::from_iter(starts.into_iter().map(|start| start..start + random.u64(..20)).zip(0..));
            let index = RangeIndex::of_code(ranges.clone());
            for address in 0..80 {
                let covering = ranges.iter().filter(|(range, _)| range.contains(&address));
                let innermost = covering.min_by_key(|(range, _)| std::cmp::Reverse(range.start));
                assert_eq!(index.find(address), innermost.map(|&(_, value)| value));
            }
        }
    }

    #[test]
    fn spans_agree_with_a_table_of_every_address() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut spans = Spans::default();
            let mut table = [None; 80];
            for value in 0..20 {
                let start = random.usize(..60);
                let length = random.usize(..20);
                spans.insert(start as u64, length as u64, value);
                table[start..start + length].fill(Some(value));
                assert!((0..80).map(|address| spans.find(address).map(|span| span.value)).eq(table));
            }
        }
    }
}
