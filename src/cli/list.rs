//! `fold-top --list`: which functions are listed, and their source.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use crate::analysis::listing::{Listing, line_of, listings};
use crate::analysis::ranking::SortBy;
use crate::io::text::{counted, excerpt, excerpt_of_name, grouped};
use crate::io::{Advice, Error, Log, Message, Result};
use crate::native::{SourceFile, SourceSearch, recorded_paths};
use crate::profile::{FrameId, Frames, Id, Profile};
use crate::transform::Pattern;

/// The listings of the functions whose names match `pattern`, which was given as `text`. It is an error if there are none.
pub fn matching(profile: &Profile, pattern: &Pattern, text: &str, sort: SortBy, log: &mut Log) -> Result<Vec<Listing>> {
    let frames = &profile.tables.frames;
    let used = used_frames(profile);
    if used.iter().all(|&frame| line_of(frames, frame).is_none()) {
        return Err(Error::failed("no frame has a source line").advise(Advice::RecordWithLines));
    }
    let mut wanted = Vec::new();
    let mut verdicts = ahash::HashMap::default();
    for frame in used {
        let name = frames.parts(frame).name;
        let is_match = verdicts.get(name).map_or_else(|| pattern.is_match(name), |&known| Ok(known))?;
        verdicts.insert(name, is_match);
        wanted.extend(is_match.then_some(frame));
    }
    if wanted.is_empty() {
        return Err(Error::failed(format!("no function matches {}", excerpt(text.as_bytes()))));
    }
    let stacks = profile.stacks().map(|(node, tally)| (node, tally.weight));
    let mut found = listings(&profile.tree, frames, stacks, &wanted)?;
    let listed = ahash::HashSet::from_iter(found.iter().map(|listing| listing.name(frames)));
    let names = wanted.iter().map(|&frame| frames.parts(frame).name);
    let unlisted = IndexSet::<_>::from_iter(names.filter(|name| !listed.contains(name)));
    if let Some(first) = unlisted.first() {
        let lack =
            format!("no source lines are known for {}", and_more(excerpt_of_name(first), unlisted.len(), "function"));
        if found.is_empty() {
            return Err(Error::failed(lack).advise("--peek shows what calls a function, whose lines may be known"));
        }
        log.note(lack);
    }
    match sort {
        SortBy::Total => {}
        SortBy::Own => found.sort_by_key(|listing| Reverse(listing.figures.own)),
        SortBy::Name => found.sort_by_key(|listing| listing.name(frames)),
    }
    Ok(found)
}

/// The frames of the stacks that weigh anything. The table has those that the steps removed too.
fn used_frames(profile: &Profile) -> Vec<FrameId> {
    let tree = &profile.tree;
    let mut is_weighed = vec![false; tree.len()];
    let mut is_used = vec![false; profile.tables.frames.len()];
    profile.stacks().for_each(|(node, _)| is_weighed[node.index()] = true);
    for node in tree.nodes().rev() {
        if is_weighed[node.index()] {
            is_weighed[tree.parent(node).index()] = true;
            is_used[tree.frame(node).index()] = true;
        }
    }
    profile.tables.frames.ids().filter(|frame| is_used[frame.index()]).collect()
}

/// The listings' files, each read once.
pub struct Sources {
    files: Vec<SourceFile>,
    /// By listing.
    places: Vec<usize>,
}

impl Sources {
    /// Notes the files that are missing, and those that cannot be the right ones.
    pub fn read(listings: &[Listing], frames: &Frames, search: &SourceSearch, log: &mut Log) -> Sources {
        let mut files = IndexMap::new();
        let mut places = Vec::new();
        let mut missing = IndexSet::new();
        for listing in listings {
            let file = listing.file(frames);
            let paths = recorded_paths(listing.name(frames), file);
            let entry = files.entry(paths.clone());
            places.push(entry.index());
            let source: &SourceFile = entry.or_insert_with(|| search.read(&paths, frames.source_versions(file)));
            let last = listing.lines.last().map_or(0, |line| line.number);
            match &source.path {
                None => _ = missing.insert(paths[0].display().to_string()),
                Some(_) if let Some(note) = source.edit_note() => {
                    log.note(note);
                }
                Some(path) if last > source.length() => {
                    log.note(format!(
                        "{} has no line {}, so it is not the source that ran",
                        path.display(),
                        grouped(last)
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(first) = missing.first() {
            let cause = format!("cannot read {}", and_more(first.clone(), missing.len(), "file"));
            log.note(Message::from(cause).advise(Advice::GiveSourceFolder));
        }
        Sources { files: files.into_values().collect(), places }
    }

    /// In the order of the listings.
    pub fn iter(&self) -> impl Iterator<Item = &SourceFile> {
        self.places.iter().map(|&place| &self.files[place])
    }
}

/// The first of `count` things, and how many follow it.
fn and_more(first: String, count: usize, noun: &str) -> String {
    if count > 1 { format!("{first} and {}", counted(count - 1, &format!("more {noun}"))) } else { first }
}
