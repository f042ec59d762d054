//! Functions' weight line by line, and what each line calls.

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
    /// One of its frames, which has its name and its file.
    pub frame: FrameId,
    pub figures: Figures,
    /// Those with any weight, in their order.
    pub lines: Vec<Line>,
}

pub struct Line {
    pub number: u32,
    pub figures: Figures,
    /// A frame of each function that it calls, with the weight of that call; heaviest first.
    pub callees: Vec<(FrameId, Weight)>,
}

/// A row of a listing as it is shown.
#[derive(Clone, Copy)]
pub enum ExcerptRow {
    /// By its place in `Listing::lines`.
    WithWeight(usize),
    /// By its number.
    Cold(u32),
    /// Cold lines are left out here.
    Gap,
}

/// The line of a frame, if it has one in a known file.
pub fn line_of(frames: &Frames, frame: FrameId) -> Option<u32> {
    let info = frames.info(frame);
    info.known_file().and(info.line).and_then(|line| line.try_into().ok()).filter(|&line| line != NO_LINE)
}

/// The listings that the frames in `wanted` are in, heaviest first. A function with no line at all has none.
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
    /// By listing and number.
    lines: IndexMap<(usize, u32), Counter, RandomState>,
    /// By frame: its place in `lines`.
    places: IdVec<FrameId, Option<u32>>,
    /// By line and the callee's name.
    calls: IndexMap<(usize, &'a [u8]), (FrameId, Counter), RandomState>,
    /// The same places, by line and the callee's frame, which is quicker to look up.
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

    /// The place of the line with the most self weight, unless what one line calls outweighs all of that.
    pub fn hottest(&self) -> usize {
        let heaviest = |weight: fn(&Figures) -> Weight| {
            let known = self.lines.iter().enumerate().filter(|(_, line)| line.number != NO_LINE);
            known.map(|(place, line)| (weight(&line.figures), Reverse(place))).max().unwrap_or_default()
        };
        let (called, Reverse(caller)) = heaviest(|figures| figures.total - figures.own);
        if called > self.figures.own { caller } else { heaviest(|figures| figures.own).1.0 }
    }

    /// The lines with weight, and `context` cold ones on either side of each, as far as the file is `length` long.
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
