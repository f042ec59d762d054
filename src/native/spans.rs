//! Ranges of addresses, each with a value. A later range replaces what it covers.

use std::collections::BTreeMap;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_agree_with_a_table_of_every_address() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut spans, mut table) = (Spans::default(), [None; 80]);
            for value in 0..20 {
                let (start, length) = (random.usize(..60), random.usize(..20));
                spans.insert(start as u64, length as u64, value);
                table[start..start + length].fill(Some(value));
                assert!((0..80).map(|address| spans.find(address).map(|span| span.value)).eq(table));
            }
        }
    }
}
