//! Decides which frames of the two sides of a comparison are the same function. Names differ from build to build and
//! from run to run.

use std::borrow::Cow;
use std::sync::LazyLock;

use ahash::{HashMap, HashSet};
use regex::bytes::{Regex, RegexBuilder};

use super::figures::GroupedProfile;
use crate::io::Result;
use crate::profile::{By, ColumnId, FrameGroups, FrameId, Frames, Profile, folded_spelling};
use crate::symbol::{original_function, with_position};

/// This is the name of the group of all frames that the checks ignore. No real frame has an empty name.
pub(super) const NOT_A_FUNCTION: &[u8] = b"";

/// The root frames by which samplers name a thread or a process in folded stacks: those of CPython, py-spy and
/// async-profiler.
const TASK_FRAMES: &str =
    r"^( tid:\d+ | thread\ \((\d+|0x[0-9A-Fa-f]+)\)(:\ .*)? | process\ \d+:.* | \[(.*\ )?tid=\d+\] )$";

static TASK_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    RegexBuilder::new(TASK_FRAMES).ignore_whitespace(true).unicode(false).build().expect("it is valid")
});

/// A function's name and its file. With an empty name, it stands for the whole file.
type FunctionInFile<'a> = (Cow<'a, [u8]>, &'a [u8]);

/// Groups the frames of a comparison into its rows.
pub struct FunctionMatcher<'a> {
    profile: &'a Profile,
    by: By,
    /// For each function on the earlier side whose file has moved, the file's path on the later side.
    moves: HashMap<FunctionInFile<'a>, &'a [u8]>,
}

impl<'a> FunctionMatcher<'a> {
    pub fn new(profile: &'a Profile, by: By) -> Result<FunctionMatcher<'a>> {
        let mut matcher = FunctionMatcher { profile, by, moves: HashMap::default() };
        if profile.tables.frames.ids().any(|frame| matcher.place(frame).is_some()) {
            matcher.moves = find_moves([matcher.places(ColumnId::BEFORE)?, matcher.places(ColumnId::MAIN)?]);
        }
        Ok(matcher)
    }

    pub fn functions(&self) -> Result<GroupedProfile<'a>> {
        self.group_by_key(|frame| self.name(frame))
    }

    fn group_by_key(&self, key: impl Fn(FrameId) -> Cow<'a, [u8]>) -> Result<GroupedProfile<'a>> {
        Ok(GroupedProfile::new(self.profile, FrameGroups::new(self.frames(), key)?))
    }

    /// Like `functions`, but sets apart the frames that name a process or a thread. Their names differ between runs of
    /// the same work.
    pub fn functions_without_tasks(&self) -> Result<GroupedProfile<'a>> {
        let frames = self.frames();
        let is_task = |frame| frames.is_task(frame) || TASK_FRAME.is_match(frames.name(frame));
        self.group_by_key(|frame| if is_task(frame) { NOT_A_FUNCTION.into() } else { self.name(frame) })
    }

    fn frames(&self) -> &'a Frames {
        &self.profile.tables.frames
    }

    fn name(&self, frame: FrameId) -> Cow<'a, [u8]> {
        let Some(place) = self.place(frame) else {
            return match self.by {
                By::Function => original_function(self.frames().name(frame)),
                by => by.key(self.frames(), frame),
            };
        };
        let file = self.moves.get(&place).copied().unwrap_or(place.1);
        match self.by {
            By::File => file.into(),
            _ if self.frames().shown_position(frame).is_none() => [&place.0, file].concat().into(),
            _ => folded_spelling(&with_position(&place.0, file)).into_owned().into(),
        }
    }

    /// Returns `None` if the frame's row does not show a file.
    fn place(&self, frame: FrameId) -> Option<FunctionInFile<'a>> {
        match self.by {
            By::Function => {
                if let Some(parts) = self.frames().shown_position(frame) {
                    return Some((original_function(parts.name), parts.file));
                }
                // In CPython's `py::name:file`, the file is part of the name.
                let text = self.frames().name(frame);
                let file = self.frames().info(frame).known_file().filter(|_| text.starts_with(b"py::"))?;
                Some((text.strip_suffix(file)?.into(), file))
            }
            By::File => Some((Cow::default(), self.frames().info(frame).known_file()?)),
            By::Frame | By::Module => None,
        }
    }

    /// Returns the functions and files that a side's stacks go through.
    fn places(&self, side: ColumnId) -> Result<HashSet<FunctionInFile<'a>>> {
        Ok(self.profile.used_frames(side)?.into_iter().filter_map(|frame| self.place(frame)).collect())
    }
}

/// Pairs the functions whose file is on one side only, by their name and the name of their file. If several fit, as
/// with `<module>` in each package's `__init__.py`, the folders above the file must tell them apart.
fn find_moves<'a>(sides: [HashSet<FunctionInFile<'a>>; 2]) -> HashMap<FunctionInFile<'a>, &'a [u8]> {
    let files = sides.each_ref().map(|places| HashSet::from_iter(places.iter().map(|&(_, file)| file)));
    let mut unpaired = Vec::new();
    for (side, places) in sides.iter().enumerate() {
        unpaired.extend(places.iter().filter(|(_, file)| !files[1 - side].contains(file)).map(|place| (side, place)));
    }
    let mut moves = HashMap::default();
    let mut components = 1;
    while !unpaired.is_empty() {
        let mut groups: HashMap<_, [Vec<&FunctionInFile<'a>>; 2]> = HashMap::default();
        for (side, place) in unpaired.drain(..) {
            if let Some(tail) = path_tail(place.1, components) {
                groups.entry((&place.0, tail)).or_default()[side].push(place);
            }
        }
        for [before, after] in groups.into_values() {
            match (&before[..], &after[..]) {
                ([], _) | (_, []) => {}
                (&[old], &[new]) => _ = moves.insert(old.clone(), new.1),
                _ => {
                    unpaired.extend(before.into_iter().map(|old| (0, old)).chain(after.into_iter().map(|new| (1, new))))
                }
            }
        }
        components += 1;
    }
    moves
}

/// Returns the last `components` parts of a path, if it has that many.
fn path_tail(path: &[u8], components: usize) -> Option<&[u8]> {
    let starts = memchr::memrchr2_iter(b'/', b'\\', path).map(|separator| separator + 1);
    starts.chain([0]).nth(components - 1).map(|start| &path[start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves(before: &[&'static str], after: &[&'static str]) -> Vec<String> {
        let places = |files: &[&'static str]| files.iter().map(|file| (b"run".into(), file.as_bytes())).collect();
        let text =
            |((_, old), new): (FunctionInFile<'_>, &[u8])| format!("{} {}", old.escape_ascii(), new.escape_ascii());
        let mut moves = Vec::from_iter(find_moves([places(before), places(after)]).into_iter().map(text));
        moves.sort();
        moves
    }

    #[test]
    fn a_file_has_moved_if_one_path_on_each_side_fits() {
        assert_eq!(moves(&["/1/job.py"], &["job.py"]), ["/1/job.py job.py"]);
        assert_eq!(
            moves(&["/1/a/x.py", "/1/b/x.py"], &["/2/b/x.py", "/2/a/x.py"]),
            ["/1/a/x.py /2/a/x.py", "/1/b/x.py /2/b/x.py"]
        );
        assert!(moves(&["/1/job.py"], &["/2/task.py"]).is_empty());
        assert!(moves(&["/a/job.py", "/b/job.py"], &["/a/job.py", "/b/job.py"]).is_empty());
        assert!(moves(&["/a/job.py"], &["/b/job.py", "/c/job.py"]).is_empty());
    }
}
