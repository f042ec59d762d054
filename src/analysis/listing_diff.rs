//! Sets the listings of two profiles side by side. Lines are matched by their numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ahash::HashSet;
use indexmap::IndexMap;

use super::figures::Figures;
use super::listing::{Line, Listing};
use crate::profile::Frames;
use crate::symbol::basename;

pub struct ListingChange {
    /// The function, with every line that has weight on either side. Its figures are not set.
    pub outline: Listing,
    /// The function's figures before and after.
    pub figures: [Figures; 2],
    /// The same for each of the outline's lines.
    pub lines: Vec<[Figures; 2]>,
}

/// Returns the functions of both sides, with the one whose total has grown most first.
pub fn listing_changes(sides: &[Vec<Listing>; 2], frames: &Frames) -> Vec<ListingChange> {
    // The two sides may have been built in different folders, so a folder counts only where it tells two functions of
    // one side apart.
    let short_key = |listing: &Listing| (listing.name(frames), basename(listing.file(frames)));
    let mut ambiguous = HashSet::default();
    for listings in sides {
        let mut seen = HashSet::default();
        ambiguous.extend(listings.iter().map(short_key).filter(|&key| !seen.insert(key)));
    }
    let mut pairs = IndexMap::<_, [Option<&Listing>; 2]>::new();
    for (side, listing) in sides.iter().enumerate().flat_map(|(side, all)| all.iter().map(move |it| (side, it))) {
        let key = short_key(listing);
        let key = if ambiguous.contains(&key) { (key.0, listing.file(frames)) } else { key };
        pairs.entry(key).or_default()[side] = Some(listing);
    }
    let mut changes = Vec::from_iter(pairs.into_values().filter_map(ListingChange::new));
    changes.sort_by_cached_key(|ListingChange { outline, figures: [before, after], .. }| {
        (Reverse(after.total.wide() - before.total.wide()), outline.name(frames), outline.file(frames))
    });
    changes
}

impl ListingChange {
    fn new(sides @ [before, after]: [Option<&Listing>; 2]) -> Option<ListingChange> {
        let mut lines = BTreeMap::<u32, [Figures; 2]>::new();
        for (side, listing) in sides.iter().enumerate() {
            for line in listing.iter().flat_map(|listing| &listing.lines) {
                lines.entry(line.number).or_default()[side] = line.figures;
            }
        }
        let bare = |&number| Line { number, figures: Figures::default(), callees: Vec::new() };
        let outline = Listing {
            frame: after.or(before)?.frame,
            figures: Figures::default(),
            lines: lines.keys().map(bare).collect(),
        };
        let figures = sides.map(|listing| listing.map(|listing| listing.figures).unwrap_or_default());
        Some(ListingChange { outline, figures, lines: lines.into_values().collect() })
    }
}
