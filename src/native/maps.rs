//! Address spaces, which tell which module is mapped at an address, and the two range tables that the rest of `native`
//! uses.

use std::ops::Range;
use std::sync::Arc;

use super::modules::ModuleId;

/// The location of an instruction, as an offset in a module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    /// The module is `None` if nothing is mapped there, and the offset is then the absolute address.
    pub module: Option<ModuleId>,
    pub offset: u64,
    /// Whether this is a return address. The instruction after a call may belong to another line or function.
    pub is_return: bool,
}

impl Location {
    pub const UNKNOWN: Location = Location { module: None, offset: u64::MAX, is_return: false };

    /// Returns an offset within the frame's current instruction, which for a return address is the call.
    #[inline]
    pub(super) fn instruction_offset(self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub module: ModuleId,
    /// Subtracting the bias from an address gives the offset in the module.
    pub bias: u64,
    pub is_executable: bool,
}

impl Mapping {
    #[inline]
    fn locate(self, address: u64, is_return: bool) -> Location {
        Location { module: Some(self.module), offset: address.wrapping_sub(self.bias), is_return }
    }
}

#[inline]
fn locate_in(span: Option<Span<Mapping>>, address: u64, is_return: bool) -> Location {
    span.map_or(Location { module: None, offset: address, is_return }, |span| span.value.locate(address, is_return))
}

/// The mappings of a process, or of the kernel.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: Spans<Mapping>,
    /// The mappings from before an `exec`. The thread's user frames remain in them until the system call returns.
    replaced: Option<Spans<Mapping>>,
    /// The most recently used mappings, newest first. Most frames are in one of a few modules.
    recent: [Option<Span<Mapping>>; 4],
}

impl AddressSpace {
    pub fn map(&mut self, start: u64, length: u64, mapping: Mapping) {
        self.mappings.insert(start, length, mapping);
        self.recent = Default::default();
    }

    pub fn unmap(&mut self, module: ModuleId) {
        self.mappings.retain(|mapping| mapping.module != module);
        self.recent = Default::default();
    }

    pub fn begin_exec(&mut self) {
        self.replaced = Some(std::mem::take(&mut self.mappings));
    }

    /// Discards the mappings from before an `exec`, once a sample shows the new program running.
    #[inline]
    pub fn end_exec(&mut self) {
        if self.replaced.is_some() {
            (self.replaced, self.recent) = Default::default();
        }
    }

    #[inline]
    pub fn locate(&mut self, address: u64, is_return: bool) -> Location {
        locate_in(self.find(address.wrapping_sub(is_return.into())), address, is_return)
    }

    /// Appends the location of each address of a call chain. All but the first are return addresses.
    #[inline]
    pub fn locate_chain(&mut self, chain: &[[u8; 8]], locations: &mut Vec<Location>) {
        // Most frames are in the same mapping as their callee.
        let mut last: Option<Span<Mapping>> = None;
        locations.extend(chain.iter().enumerate().map(|(index, &word)| {
            let address = u64::from_le_bytes(word);
            let is_return = index > 0;
            let instruction = address.wrapping_sub(is_return.into());
            if !last.is_some_and(|span| span.contains(instruction)) {
                last = self.find(instruction);
            }
            locate_in(last, address, is_return)
        }));
    }

    /// Returns `None` unless the address is in an executable mapping.
    #[inline]
    pub fn locate_code(&mut self, address: u64, is_return: bool) -> Option<Location> {
        let mapping = self.find(address.wrapping_sub(is_return.into()))?.value;
        mapping.is_executable.then(|| mapping.locate(address, is_return))
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<Span<Mapping>> {
        self.recent.iter().flatten().find(|span| span.contains(address)).copied().or_else(|| self.search(address))
    }

    fn search(&mut self, address: u64) -> Option<Span<Mapping>> {
        let Some(span) = self.mappings.find(address) else {
            // A new mapping may cover another part of an old one, so the span is made to hold no other address.
            return Some(Span { start: address, end: address, ..self.replaced.as_ref()?.find(address)? });
        };
        self.recent.rotate_right(1);
        self.recent[0] = Some(span);
        Some(span)
    }
}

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

/// A chunk that grows beyond this many spans is split in two.
const MAX_CHUNK: usize = if cfg!(test) { 3 } else { 128 };

/// A non-empty run of consecutive spans.
#[derive(Clone)]
struct Chunk<T> {
    /// The start of the first span, copied here so that a search need not follow the pointer.
    start: u64,
    spans: Arc<Vec<Span<T>>>,
}

/// A map from address ranges to values, in which a new range overwrites whatever it overlaps.
///
/// A clone shares everything with the original, and a change copies only the list of chunks and the chunks that it
/// touches. So a forked process does not cost a copy of its parent's mappings.
#[derive(Clone)]
pub struct Spans<T> {
    chunks: Arc<Vec<Chunk<T>>>,
}

impl<T> Default for Spans<T> {
    fn default() -> Self {
        Spans { chunks: Arc::default() }
    }
}

impl<T: Copy> Spans<T> {
    pub fn insert(&mut self, start: u64, length: u64, value: T) {
        let end = start.saturating_add(length);
        if start == end {
            return;
        }
        while let Some(old) = self.last_starting_by(end - 1).filter(|old| old.end > start) {
            self.remove(old.start);
            if old.end > end {
                self.add(Span { start: end, ..old });
            }
            if old.start < start {
                self.add(Span { end: start, ..old });
            }
        }
        self.add(Span { start, end, value });
    }

    pub fn retain(&mut self, keeps: impl Fn(T) -> bool) {
        let spans = self.chunks.iter().flat_map(|chunk| chunk.spans.iter());
        for start in Vec::from_iter(spans.filter(|span| !keeps(span.value)).map(|span| span.start)) {
            self.remove(start);
        }
    }

    pub fn find(&self, address: u64) -> Option<Span<T>> {
        self.last_starting_by(address).filter(|span| span.contains(address))
    }

    /// Returns the index of the chunk that would hold a span starting at `address`.
    fn chunk_for(&self, address: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.start <= address).saturating_sub(1)
    }

    fn last_starting_by(&self, address: u64) -> Option<Span<T>> {
        let spans = &self.chunks.get(self.chunk_for(address))?.spans;
        spans[..spans.partition_point(|span| span.start <= address)].last().copied()
    }

    /// The span must not overlap any other.
    fn add(&mut self, span: Span<T>) {
        let index = self.chunk_for(span.start);
        let chunks = Arc::make_mut(&mut self.chunks);
        let Some(chunk) = chunks.get_mut(index) else {
            chunks.push(Chunk { start: span.start, spans: Arc::new(vec![span]) });
            return;
        };
        let spans = Arc::make_mut(&mut chunk.spans);
        spans.insert(spans.partition_point(|other| other.start < span.start), span);
        chunk.start = spans[0].start;
        if spans.len() > MAX_CHUNK {
            let upper = spans.split_off(spans.len() / 2);
            spans.shrink_to_fit();
            chunks.insert(index + 1, Chunk { start: upper[0].start, spans: Arc::new(upper) });
        }
    }

    /// Removes the span that begins at `start`, which must exist.
    fn remove(&mut self, start: u64) {
        let index = self.chunk_for(start);
        let chunks = Arc::make_mut(&mut self.chunks);
        let chunk = &mut chunks[index];
        let spans = Arc::make_mut(&mut chunk.spans);
        spans.remove(spans.partition_point(|span| span.start < start));
        match spans.first() {
            Some(first) => chunk.start = first.start,
            None => _ = chunks.remove(index),
        }
    }
}

/// An immutable index of ranges that may overlap. A lookup finds the matching range that starts last. Among ranges with
/// the same start, it finds the one that was given first.
pub struct RangeIndex<T> {
    /// The spans in order of their starts. Each comes with the highest end of any span up to and including it.
    spans: Vec<(Span<T>, u64)>,
}

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        RangeIndex { spans: Vec::new() }
    }
}

impl<T: Copy> RangeIndex<T> {
    /// Builds the index, leaving out ranges at address 0, which the linker leaves behind for discarded code.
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
    fn spans_and_their_clones_agree_with_a_table_of_every_address() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut spans = Spans::default();
            let mut table = [None; 80];
            for value in 0..20 {
                let start = random.usize(..60);
                let length = random.usize(..20);
                let (earlier_spans, earlier_table) = (spans.clone(), table);
                spans.insert(start as u64, length as u64, value);
                assert!((0..80).map(|address| earlier_spans.find(address).map(|span| span.value)).eq(earlier_table));
                table[start..start + length].fill(Some(value));
                assert!((0..80).map(|address| spans.find(address).map(|span| span.value)).eq(table));
            }
        }
    }
}
