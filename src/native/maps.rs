//! What is at which addresses. A later entry replaces what it covers.

use std::collections::BTreeMap;

use super::ModuleId;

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

    pub fn find(&self, address: u64) -> Option<Span<T>> {
        self.0.range(..=address).next_back().map(|(_, &span)| span).filter(|span| span.contains(address))
    }
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub module: ModuleId,
    /// An address, less this, is an offset in the module.
    pub bias: u64,
    pub is_executable: bool,
}

/// The mappings of a process, or of the kernel.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: Spans<Mapping>,
    /// Those from before an `exec`, which the thread's user frames are in until the kernel returns.
    replaced: Option<Spans<Mapping>>,
    /// Most frames are in one of a few modules. The latest is first.
    recent: [Option<Span<Mapping>>; 4],
}

impl AddressSpace {
    pub fn map(&mut self, start: u64, length: u64, mapping: Mapping) {
        self.mappings.insert(start, length, mapping);
        self.recent = Default::default();
    }

    pub fn unmap(&mut self, module: ModuleId) {
        self.mappings.0.retain(|_, span| span.value.module != module);
        self.recent = Default::default();
    }

    pub fn begin_exec(&mut self) {
        self.replaced = Some(std::mem::take(&mut self.mappings));
    }

    /// The new program has been seen to run.
    #[inline]
    pub fn end_exec(&mut self) {
        if self.replaced.is_some() {
            (self.replaced, self.recent) = Default::default();
        }
    }

    #[inline]
    pub fn find(&mut self, address: u64) -> Option<Mapping> {
        match self.recent.iter().flatten().find(|span| span.contains(address)) {
            Some(span) => Some(span.value),
            None => self.search(address),
        }
    }

    fn search(&mut self, address: u64) -> Option<Mapping> {
        let Some(span) = self.mappings.find(address) else { return Some(self.replaced.as_ref()?.find(address)?.value) };
        self.recent.rotate_right(1);
        self.recent[0] = Some(span);
        Some(span.value)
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
