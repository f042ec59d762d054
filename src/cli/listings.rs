//! The choice of the functions and the source files for `--list`, in `fold-top` and `fold-diff`.

use indexmap::{IndexMap, IndexSet};

use crate::analysis::listing::{Listing, line_of, listings};
use crate::io::text::{counted, excerpt, excerpt_of_name, grouped};
use crate::io::{Advice, Error, Log, Message, Result};
use crate::native::{SourceFile, SourceSearch, recorded_paths};
use crate::profile::{ColumnId, Frames, Profile};
use crate::transform::Pattern;

/// Returns, for each of `columns`, the listings of the functions whose names match `pattern`, heaviest first. The user
/// wrote the pattern as `text`. It is an error if there are none at all.
pub fn matching_listings<const N: usize>(
    profile: &Profile,
    pattern: &Pattern,
    text: &str,
    columns: [ColumnId; N],
    log: &mut Log,
) -> Result<[Vec<Listing>; N]> {
    let frames = &profile.tables.frames;
    let mut used = IndexSet::<_>::default();
    for column in columns {
        used.extend(profile.used_frames(column)?);
    }
    if used.iter().all(|&frame| line_of(frames, frame).is_none()) {
        return Err(Error::failed("no frame has a source line").advise(Advice::RecordWithLines));
    }
    let mut wanted = Vec::new();
    let mut verdicts = ahash::HashMap::default();
    for frame in used {
        let name = frames.info(frame).name;
        let is_match = verdicts.get(name).map_or_else(|| pattern.is_match(name), |&known| Ok(known))?;
        verdicts.insert(name, is_match);
        wanted.extend(is_match.then_some(frame));
    }
    if wanted.is_empty() {
        return Err(Error::failed(format!("no function matches {}", excerpt(text.as_bytes()))));
    }
    let mut found = [const { Vec::new() }; N];
    for (found, column) in found.iter_mut().zip(columns) {
        let stacks = profile.weights.tallies(column).map(|(row, tally)| (profile.weights.node(row), tally.weight));
        *found = listings(&profile.tree, frames, stacks, &wanted)?;
    }
    let listed = ahash::HashSet::from_iter(found.iter().flatten().map(|listing| listing.name(frames)));
    let names = wanted.iter().map(|&frame| frames.info(frame).name);
    let unlisted = IndexSet::<_>::from_iter(names.filter(|name| !listed.contains(name)));
    if let Some(first) = unlisted.first() {
        let lack =
            format!("no source lines are known for {}", and_more(excerpt_of_name(first), unlisted.len(), "function"));
        if listed.is_empty() {
            return Err(Error::failed(lack).advise("--peek shows what calls a function, whose lines may be known"));
        }
        log.note(lack);
    }
    Ok(found)
}

/// The source files of the listings, each read once.
pub struct Sources {
    files: Vec<SourceFile>,
    /// For each listing, the index of its file.
    places: Vec<usize>,
}

impl Sources {
    /// Reads the files, and notes those that are missing or cannot be the ones that were compiled.
    pub fn read<'l>(
        listings: impl Iterator<Item = &'l Listing>,
        frames: &Frames,
        search: &SourceSearch,
        log: &mut Log,
    ) -> Sources {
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

    /// Returns the file of each listing, in the order of the listings.
    pub fn iter(&self) -> impl Iterator<Item = &SourceFile> {
        self.places.iter().map(|&place| &self.files[place])
    }
}

/// Names the first of `count` things, and says how many follow it.
fn and_more(first: String, count: usize, noun: &str) -> String {
    if count > 1 { format!("{first} and {}", counted(count - 1, &format!("more {noun}"))) } else { first }
}
