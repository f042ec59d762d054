//! What is known of functions' lines. It is worked out for one function at a time, when that is looked at.

use std::path::PathBuf;

use ahash::HashMap;

use crate::analysis::listing::{ExcerptRow, Listing, line_of};
use crate::analysis::picked_stacks::PickedStacks;
use crate::io::Result;
use crate::native::{SourceFile, SourceSearch, recorded_paths};
use crate::profile::{FrameId, Frames, Id};

#[derive(Default)]
pub struct Lines {
    /// By function: one of its frames that has a line.
    with_line: Vec<Option<FrameId>>,
    pub has_any: bool,
    /// The function whose `listings` these are.
    function: Option<FrameId>,
    pub listings: Vec<Listing>,
    files: Files,
}

/// Each file is read once.
#[derive(Default)]
struct Files(HashMap<Vec<PathBuf>, SourceFile>);

impl Files {
    fn of(&mut self, frame: FrameId, frames: &Frames, search: &SourceSearch) -> &SourceFile {
        let parts = frames.parts(frame);
        let file = parts.file.unwrap_or_default();
        let paths = recorded_paths(parts.name, file);
        self.0.entry(paths).or_insert_with_key(|paths| search.read(paths, frames.source_versions(file)))
    }
}

/// A row of the source view.
pub struct SourceRow {
    /// Its place among the listings.
    pub listing: usize,
    /// `None` is the name of a file, where the function has lines in several.
    pub row: Option<ExcerptRow>,
    pub number: u32,
    pub is_hottest: bool,
    pub text: String,
}

impl Lines {
    /// Looks at the frames that are new.
    pub fn catch_up(&mut self, frames: &Frames) {
        let known = self.with_line.len();
        self.with_line.resize(frames.len(), None);
        for frame in frames.ids().skip(known).filter(|&frame| line_of(frames, frame).is_some()) {
            self.with_line[frames.by_text(frame).index()].get_or_insert(frame);
            self.has_any = true;
        }
    }

    pub fn has_lines(&self, function: FrameId) -> bool {
        matches!(self.with_line.get(function.index()), Some(Some(_)))
    }

    pub fn has_source(&mut self, function: FrameId, frames: &Frames, search: &SourceSearch) -> bool {
        self.with_line[function.index()].is_some_and(|frame| self.files.of(frame, frames, search).path.is_some())
    }

    pub fn forget_weights(&mut self) {
        self.function = None;
    }

    /// Makes the listings those of `function`.
    pub fn weigh<'s>(
        &mut self,
        function: Option<FrameId>,
        frames: &Frames,
        stacks: impl FnOnce() -> &'s PickedStacks,
    ) -> Result<()> {
        if function.is_some() && function == self.function {
            return Ok(());
        }
        self.catch_up(frames);
        self.function = function;
        self.listings.clear();
        if let Some(function) = function.filter(|&function| self.has_lines(function)) {
            self.listings = stacks().listings(frames, &frames_of(function, frames))?;
        }
        Ok(())
    }

    pub fn file(&mut self, listing: usize, frames: &Frames, search: &SourceSearch) -> (&Listing, &SourceFile) {
        let listing = &self.listings[listing];
        (listing, self.files.of(listing.frame, frames, search))
    }
}

/// Where frames show their positions, each line of a function has a text of its own.
fn frames_of(function: FrameId, frames: &Frames) -> Vec<FrameId> {
    let reads_alike = |&frame: &FrameId| frames.by_text(frame) == function;
    let positioned = frames.ids().filter(reads_alike).find_map(|frame| frames.shown_position(frame));
    let Some(wanted) = positioned else { return frames.ids().filter(reads_alike).collect() };
    let is_same = |&frame: &FrameId| {
        let parts = frames.parts(frame);
        (parts.name, parts.file) == (wanted.name, wanted.file)
    };
    frames.ids().filter(is_same).collect()
}
