//! Adds up functions' weights line by line, and finds what each line calls.

use std::cmp::Reverse;

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::figures::{Counter, Figures, Visit, walk};
use crate::io::Result;
use crate::io::limits::{NAMES, TREE_NODES};
use crate::profile::{FinishedTree, FrameId, Frames, IdVec, NodeId, Weight};

/// The number of the line that stands for code whose line is not known.
pub const NO_LINE: u32 = 0;

/// A function's lines in one file.
pub struct Listing {
    /// One of the function's frames, which gives its name and its file.
    pub frame: FrameId,
    pub figures: Figures,
    /// The lines that have weight, in the order of their numbers.
    pub lines: Vec<Line>,
}

pub struct Line {
    pub number: u32,
    pub figures: Figures,
    /// One frame of each function that the line calls, with the weight of that call. The heaviest comes first.
    pub callees: Vec<(FrameId, Weight)>,
}

/// A row of a listing as it is shown.
#[derive(Clone, Copy)]
pub enum ExcerptRow {
    /// A line with weight, by its index in `Listing::lines`.
    WithWeight(usize),
    /// A line with no weight, by its number.
    Cold(u32),
    /// Lines with no weight are left out here.
    Gap,
}

/// Returns the line of a frame, if it has one in a known file.
pub fn line_of(frames: &Frames, frame: FrameId) -> Option<u32> {
    let info = frames.info(frame);
    info.known_file().and(info.line).and_then(|line| line.try_into().ok()).filter(|&line| line != NO_LINE)
}

/// Returns the listings that the frames in `wanted` belong to, heaviest first. A function with no known line has no
/// listing.
pub fn listings(
    tree: &FinishedTree,
    frames: &Frames,
    stacks: impl Iterator<Item = (NodeId, Weight)>,
    wanted: &[FrameId],
) -> Result<Vec<Listing>> {
    let mut counters = Counters::new(frames, wanted)?;
    // Most stacks of a large profile have none of these functions.
    let mut has_any = IdVec::filled(&TREE_NODES, tree.len(), false)?;
    for node in tree.nodes() {
        has_any[node] = has_any[tree.parent(node)] || counters.line_of(tree.frame(node)).is_some();
    }
    walk(tree, stacks.filter(|&(node, _)| has_any[node]), |visit, sum| counters.count(tree, visit, sum))?;
    Ok(counters.into_listings())
}

type NameAndFile<'a> = (&'a [u8], &'a [u8]);

struct Counters<'a> {
    frames: &'a Frames,
    listings: IndexMap<NameAndFile<'a>, (FrameId, Counter), RandomState>,
    /// The key is the index of a listing and the number of a line.
    lines: IndexMap<(usize, u32), Counter, RandomState>,
    /// For each wanted frame, the index of its line in `lines`.
    places: IdVec<FrameId, Option<u32>>,
    /// The key is the index of a line and the name of a callee.
    calls: IndexMap<(usize, &'a [u8]), (FrameId, Counter), RandomState>,
    /// The indexes in `calls`, by line and by the callee's frame. That key is quicker to hash than a name.
    call_places: HashMap<(usize, FrameId), usize>,
}

impl<'a> Counters<'a> {
    fn new(frames: &'a Frames, wanted: &[FrameId]) -> Result<Counters<'a>> {
        let mut listings = IndexMap::default();
        let mut lines = IndexMap::default();
        let mut places = IdVec::filled(&NAMES, frames.len(), None)?;
        for &frame in wanted {
            let info = frames.info(frame);
            let Some(file) = info.known_file() else { continue };
            let listing = listings.entry((info.name, file));
            let line = lines.entry((listing.index(), line_of(frames, frame).unwrap_or(NO_LINE)));
            places[frame] = Some(line.index() as u32);
            listing.or_insert((frame, Counter::default()));
            line.or_default();
        }
        Ok(Counters { frames, listings, lines, places, calls: IndexMap::default(), call_places: HashMap::default() })
    }

    #[inline]
    fn line_of(&self, frame: FrameId) -> Option<usize> {
        self.places[frame].map(|place| place as usize)
    }

    fn count(&mut self, tree: &FinishedTree, visit: Visit, sum: Weight) {
        let frame = tree.frame(visit.node());
        if let Some((&(listing, _), line)) = self.line_of(frame).and_then(|line| self.lines.get_index_mut(line)) {
            line.count(visit, sum);
            self.listings[listing].1.count(visit, sum);
        }
        let parent = tree.parent(visit.node());
        if let Some(line) = self.line_of(tree.frame(parent)).filter(|_| parent != NodeId::ROOT) {
            let place = *self.call_places.entry((line, frame)).or_insert_with(|| {
                let call = self.calls.entry((line, self.frames.info(frame).name));
                let place = call.index();
                call.or_insert((frame, Counter::default()));
                place
            });
            self.calls[place].1.count(visit, sum);
        }
    }

    fn into_listings(mut self) -> Vec<Listing> {
        self.calls.sort_by_cached_key(|&(_, name), (_, call)| (Reverse(call.figures.total), name));
        let mut callees = vec![Vec::new(); self.lines.len()];
        for ((line, _), (callee, call)) in self.calls {
            callees[line].push((callee, call.figures.total));
        }
        let listing =
            |&(frame, ref counter): &(FrameId, Counter)| Listing { frame, figures: counter.figures, lines: Vec::new() };
        let mut listings = Vec::from_iter(self.listings.values().map(listing));
        for (((listing, number), Counter { figures, .. }), callees) in self.lines.into_iter().zip(callees) {
            listings[listing].lines.extend((!figures.total.is_zero()).then_some(Line { number, figures, callees }));
        }
        listings.retain(|listing| listing.lines.iter().any(|line| line.number != NO_LINE));
        listings.iter_mut().for_each(|listing| listing.lines.sort_unstable_by_key(|line| line.number));
        listings.sort_by_cached_key(|listing| {
            (Reverse(listing.figures.total), listing.name(self.frames), listing.file(self.frames))
        });
        listings
    }
}

impl Listing {
    pub fn name<'f>(&self, frames: &'f Frames) -> &'f [u8] {
        frames.info(self.frame).name
    }

    pub fn file<'f>(&self, frames: &'f Frames) -> &'f [u8] {
        frames.info(self.frame).file
    }

    /// Returns the index of the line with the most self weight. If the calls of one line outweigh all the function's
    /// self weight, it returns that line.
    pub fn hottest(&self) -> usize {
        let heaviest = |weight: fn(&Figures) -> Weight| {
            let known = self.lines.iter().enumerate().filter(|(_, line)| line.number != NO_LINE);
            known.map(|(place, line)| (weight(&line.figures), Reverse(place))).max().unwrap_or_default()
        };
        let (called, Reverse(caller)) = heaviest(|figures| figures.total - figures.own);
        if called > self.figures.own { caller } else { heaviest(|figures| figures.own).1.0 }
    }

    /// Returns the lines with weight, and `context` other lines on either side of each. `length` is the number of lines
    /// in the file.
    pub fn excerpt(&self, context: u32, length: u32) -> Vec<ExcerptRow> {
        let mut rows = Vec::new();
        let mut last = NO_LINE;
        let cold = |first: u32, last: u32| (first..=last.min(length)).map(ExcerptRow::Cold);
        for (place, line) in self.lines.iter().enumerate().filter(|(_, line)| line.number != NO_LINE) {
            let mut first = line.number.saturating_sub(context).max(1);
            if last != NO_LINE {
                // A gap for a single line would save nothing.
                let is_apart = first.saturating_sub(last) > context + 2;
                rows.extend(cold(last + 1, if is_apart { last + context } else { line.number - 1 }));
                rows.extend((is_apart && last < length).then_some(ExcerptRow::Gap));
                first = if is_apart { first } else { line.number };
            }
            rows.extend(cold(first, line.number - 1));
            rows.push(ExcerptRow::WithWeight(place));
            last = line.number;
        }
        rows.extend(cold(last.saturating_add(1), last.saturating_add(context)));
        rows.extend((self.lines[0].number == NO_LINE).then_some(ExcerptRow::WithWeight(0)));
        rows
    }

    pub fn number(&self, row: ExcerptRow) -> u32 {
        match row {
            ExcerptRow::WithWeight(place) => self.lines[place].number,
            ExcerptRow::Cold(number) => number,
            ExcerptRow::Gap => NO_LINE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_has_context_within_the_file_and_gaps_only_for_several_lines() {
        let cases: [(&[u32], &str); 4] =
            [(&[1], "1* 2"), (&[20], "19 20*"), (&[3, 7], "2 3* 4 5 6 7* 8"), (&[3, 8], "2 3* 4 : 7 8* 9")];
        for (numbers, expected) in cases {
            let lines = numbers.iter().map(|&number| Line { number, figures: Figures::default(), callees: Vec::new() });
            let listing = Listing { frame: FrameId::default(), figures: Figures::default(), lines: lines.collect() };
            let text = |row| match row {
                ExcerptRow::WithWeight(_) => format!("{}*", listing.number(row)),
                ExcerptRow::Cold(number) => number.to_string(),
                ExcerptRow::Gap => ":".into(),
            };
            assert_eq!(Vec::from_iter(listing.excerpt(1, 20).into_iter().map(text)).join(" "), expected);
        }
    }
}
