//! The table of frames.
//!
//! A frame is a function at a line, and has a name, which is the text that is printed, sorted and matched. Several
//! frames may have one name. A report that needs only the names gets one frame for each, which keeps its tree small.

use std::borrow::Cow;

use ahash::{HashMap, RandomState};
use indexmap::IndexSet;

use super::{Id, Interner, Memo, StrId, id_type};
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::symbol::{FrameInfo, SourceVersion};

id_type!(pub FrameId);
id_type! {
    /// The printed text of one or more frames.
    pub FrameNameId
}

/// How much a report needs to know about each frame. Each level includes the ones before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameDetail {
    #[default]
    Text,
    /// The report must tell the function from the source position in a frame's name.
    Parts,
    /// The report needs the module, file and line even where the name does not show them.
    Origins,
    /// The report needs the exact line within each function, which some formats keep apart from their stacks.
    Lines,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    name: FrameNameId,
    /// `None` for a bare frame, of which only the name is known.
    origin: Option<Origin>,
}

/// The stored form of a `FrameInfo`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Origin {
    function: FrameNameId,
    file: Option<StrId>,
    module: Option<StrId>,
    line: Option<i64>,
    /// The frame is not code. It names the process or thread that its stack belongs to.
    is_task: bool,
}

#[derive(Default)]
pub struct Frames {
    names: Interner<FrameNameId>,
    /// This stays empty until a frame is described. Up to then every frame is bare, and has the number of its name.
    records: IndexSet<Frame, RandomState>,
    bare_frames: Memo<FrameNameId, FrameId>,
    /// The paths of files and modules.
    paths: Interner<StrId>,
    /// The module in which each bare frame was seen, or `None` if it was seen in several.
    seen_in: Memo<FrameId, Option<StrId>>,
    /// The key is a source file. Two programs may have been compiled from different versions of it.
    source_versions: HashMap<Vec<u8>, Vec<SourceVersion>>,
}

/// Respells a name so that folded stacks can hold it: `;` becomes `:`, and a line break becomes a blank.
pub fn folded_spelling(name: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr3(b';', b'\n', b'\r', name).is_none() {
        return name.into();
    }
    let respell = |&byte: &u8| match byte {
        b';' => b':',
        b'\n' | b'\r' => b' ',
        _ => byte,
    };
    name.iter().map(respell).collect()
}

impl Frames {
    /// Returns the bare frame whose name is `text` in its folded spelling.
    #[inline(always)]
    pub fn intern(&mut self, text: &[u8]) -> Result<FrameId> {
        match self.names.find(text).and_then(|name| self.find_bare(name)) {
            Some(frame) => Ok(frame),
            None => self.intern_new(text),
        }
    }

    #[cold]
    fn intern_new(&mut self, text: &[u8]) -> Result<FrameId> {
        let name = self.intern_name(&folded_spelling(if text.is_empty() { b"[unknown]" } else { text }))?;
        self.bare(name)
    }

    /// Interns a name exactly as it is written. Thread dumps use this, since their reports are not folded stacks.
    pub fn intern_name(&mut self, text: &[u8]) -> Result<FrameNameId> {
        self.names.intern(text)
    }

    #[inline]
    fn find_bare(&self, name: FrameNameId) -> Option<FrameId> {
        if self.any_is_described() { self.bare_frames.get(name) } else { Some(FrameId(name.0)) }
    }

    /// Returns the frame of which only this name is known.
    pub fn bare(&mut self, name: FrameNameId) -> Result<FrameId> {
        match self.find_bare(name) {
            Some(frame) => Ok(frame),
            None => self.add_bare(name),
        }
    }

    fn add_bare(&mut self, name: FrameNameId) -> Result<FrameId> {
        let index = NAMES.intern(&mut self.records, &Frame { name, origin: None })?;
        self.bare_frames.set(name, FrameId::from_index(index))
    }

    /// Returns the frame that is printed as `name`, and has the function, file, line and module of `info`.
    pub fn describe(&mut self, name: FrameNameId, info: FrameInfo<'_>) -> Result<FrameId> {
        self.add_described(name, info, false)
    }

    /// Returns the frame that stands for a process or a thread. A function with the same name is another frame.
    pub fn describe_task(&mut self, name: FrameNameId) -> Result<FrameId> {
        let text = self.text(name).to_vec();
        self.add_described(name, FrameInfo::plain(&text), true)
    }

    fn add_described(&mut self, name: FrameNameId, info: FrameInfo<'_>, is_task: bool) -> Result<FrameId> {
        if !self.any_is_described() {
            // The ids that have been given out must keep their meaning.
            for earlier in self.names.ids() {
                self.add_bare(earlier)?;
            }
        }
        let origin = Origin {
            function: if self.text(name) == info.name { name } else { self.names.intern(info.name)? },
            file: self.intern_path(info.file)?,
            module: self.intern_path(info.module)?,
            line: info.line,
            is_task,
        };
        NAMES.intern(&mut self.records, &Frame { name, origin: Some(origin) }).map(FrameId::from_index)
    }

    fn intern_path(&mut self, path: &[u8]) -> Result<Option<StrId>> {
        if path.is_empty() { Ok(None) } else { self.paths.intern(path).map(Some) }
    }

    /// Returns the frame with the same name and function at another line, and in `file` if that is given.
    pub fn at_line(&mut self, frame: FrameId, file: Option<&[u8]>, line: Option<i64>) -> Result<FrameId> {
        let old = self.info(frame);
        let [name, file, module] = [old.name, file.unwrap_or(old.file), old.module].map(<[u8]>::to_vec);
        self.describe(self.name_id(frame), FrameInfo { file: &file, line, module: &module, ..FrameInfo::plain(&name) })
    }

    /// Returns the frame at the same position, with `name` as both its name and its function.
    pub fn with_function(&mut self, frame: FrameId, name: FrameNameId) -> Result<FrameId> {
        let Some(origin) = self.origin(frame) else { return self.bare(name) };
        let origin = Some(Origin { function: name, ..origin });
        NAMES.intern(&mut self.records, &Frame { name, origin }).map(FrameId::from_index)
    }

    /// Returns the frame under a name that the user gave it. It keeps whatever the new name does not state.
    pub fn renamed(&mut self, frame: FrameId, text: &[u8]) -> Result<FrameId> {
        let renamed = self.intern(text)?;
        if let Some(module) = self.seen_in.get(frame).flatten() {
            self.record_module_id(renamed, module)?;
        }
        if !self.is_described(frame) {
            return Ok(renamed);
        }
        let old = self.info(frame);
        let [file, module] = [old.file, old.module].map(<[u8]>::to_vec);
        let mut new = FrameInfo::of_text(text);
        if new.file.is_empty() || self.shown_position(frame).is_none() {
            new = FrameInfo { name: text, file: &file, line: old.line, ..new };
        }
        if !module.is_empty() {
            new.module = &module;
        }
        self.add_described(self.name_id(renamed), new, self.is_task(frame))
    }

    /// Records the module of a bare frame. Frames with equal names are still merged.
    pub fn record_module(&mut self, frame: FrameId, module: &[u8]) -> Result<()> {
        let module = self.paths.intern(module)?;
        self.record_module_id(frame, module)
    }

    fn record_module_id(&mut self, frame: FrameId, module: StrId) -> Result<()> {
        let is_only_module = self.seen_in.get(frame).is_none_or(|earlier| earlier == Some(module));
        self.seen_in.set(frame, is_only_module.then_some(module))?;
        Ok(())
    }

    /// Returns the frame's module, if exactly one is known.
    pub fn module(&self, frame: FrameId) -> Option<&[u8]> {
        match self.seen_in.get(frame) {
            Some(module) => module.map(|module| self.paths.get(module)),
            None if self.is_described(frame) => self.info(frame).known_module(),
            None => FrameInfo::module_of_text(self.name(frame)),
        }
    }

    pub fn add_source_version(&mut self, file: &[u8], version: SourceVersion) {
        if !self.source_versions(file).contains(&version) {
            self.source_versions.entry(file.to_vec()).or_default().push(version);
        }
    }

    /// Returns the versions of a source file that the profile's programs say they were compiled from.
    pub fn source_versions(&self, file: &[u8]) -> &[SourceVersion] {
        self.source_versions.get(file).map_or(&[], Vec::as_slice)
    }

    fn origin(&self, frame: FrameId) -> Option<Origin> {
        self.records.get_index(frame.index())?.origin
    }

    /// Returns what the reader knew about a frame. A bare frame is taken apart by its name.
    pub fn info(&self, frame: FrameId) -> FrameInfo<'_> {
        let Some(Origin { function, file, module, line, .. }) = self.origin(frame) else {
            return FrameInfo::of_text(self.name(frame));
        };
        let path = |id: Option<StrId>| id.map_or(&[][..], |id| self.paths.get(id));
        FrameInfo { file: path(file), module: path(module), line, ..FrameInfo::plain(self.text(function)) }
    }

    /// Returns the frame's `info`, with the module that has been recorded for it if it is bare.
    pub fn info_with_module(&self, frame: FrameId) -> FrameInfo<'_> {
        FrameInfo { module: self.module(frame).unwrap_or_default(), ..self.info(frame) }
    }

    /// Returns the frame's `info` only if its name shows a source position, as in `parse (parse.c:12)`.
    pub fn shown_position(&self, frame: FrameId) -> Option<FrameInfo<'_>> {
        Some(self.info(frame)).filter(|info| !info.file.is_empty() && info.name.len() < self.name(frame).len())
    }

    pub fn is_described(&self, frame: FrameId) -> bool {
        self.origin(frame).is_some()
    }

    pub fn is_task(&self, frame: FrameId) -> bool {
        self.origin(frame).is_some_and(|origin| origin.is_task)
    }

    #[inline]
    pub fn any_is_described(&self) -> bool {
        !self.records.is_empty()
    }

    #[inline]
    pub fn name_id(&self, frame: FrameId) -> FrameNameId {
        if self.any_is_described() { self.records[frame.index()].name } else { FrameNameId(frame.0) }
    }

    #[inline]
    pub fn name(&self, frame: FrameId) -> &[u8] {
        self.text(self.name_id(frame))
    }

    #[inline]
    pub fn text(&self, name: FrameNameId) -> &[u8] {
        self.names.get(name)
    }

    pub fn ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.len()).map(FrameId::from_index)
    }

    pub fn len(&self) -> usize {
        if self.any_is_described() { self.records.len() } else { self.names.len() }
    }

    pub fn name_ids(&self) -> impl Iterator<Item = FrameNameId> + use<> {
        self.names.ids()
    }

    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    pub fn is_large(&self) -> bool {
        self.names.is_large()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(line: i64) -> FrameInfo<'static> {
        FrameInfo { file: b"db.c", line: Some(line), module: b"/lib/libdb.so", ..FrameInfo::plain(b"flush") }
    }

    #[test]
    fn frames_at_two_lines_differ_and_share_their_name() {
        let mut frames = Frames::default();
        let bare = frames.intern(b"flush").unwrap();
        let name = frames.name_id(bare);
        let [first, second, first_again] = [3, 4, 3].map(|line| frames.describe(name, at(line)).unwrap());
        assert!(first == first_again && first != second && first != bare);
        assert_eq!([first, second, bare].map(|frame| frames.name_id(frame)), [name; 3]);
        assert_eq!(frames.info(second), at(4));
        assert_eq!(frames.intern(b"flush").unwrap(), bare);
    }

    #[test]
    fn a_function_keeps_its_semicolon_and_a_name_does_not() {
        let mut frames = Frames::default();
        let bare = frames.intern(b"[u8; 4]").unwrap();
        let described = frames.describe(frames.name_id(bare), FrameInfo::plain(b"[u8; 4]")).unwrap();
        assert_eq!((frames.name(described), frames.info(described).name), (&b"[u8: 4]"[..], &b"[u8; 4]"[..]));
        assert_eq!(frames.intern(b"[u8; 4]").unwrap(), bare);
    }

    #[test]
    fn a_renamed_frame_keeps_its_position_and_module() {
        let mut frames = Frames::default();
        let name = frames.intern_name(b"flush").unwrap();
        let frame = frames.describe(name, at(3)).unwrap();
        let renamed = frames.renamed(frame, b"sync").unwrap();
        assert_eq!(frames.info(renamed), FrameInfo { name: b"sync", ..at(3) });
    }

    #[test]
    fn a_bare_frame_that_is_seen_in_two_modules_has_none() {
        let mut frames = Frames::default();
        let frame = frames.intern(b"init").unwrap();
        frames.record_module(frame, b"liba.so").unwrap();
        assert_eq!(frames.module(frame), Some(&b"liba.so"[..]));
        frames.record_module(frame, b"libb.so").unwrap();
        assert_eq!(frames.module(frame), None);
    }
}
