//! A frame is known by its text, which is what is printed, sorted and matched. Where a report asks for it, a frame is
//! also a function and a line.
//!
//! The functions and modules that readers have reported, under their true names.

use std::borrow::Cow;

use ahash::{HashMap, RandomState};
use indexmap::IndexSet;

use super::{Id, Interner, Memo, StrId, id_type};
use crate::io::{Result, limits};
use crate::symbol::{FrameParts, SourceVersion};

id_type!(pub FrameId);

/// How much a report needs to know of each frame.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameDetail {
    #[default]
    Text,
    /// Which part of the text is the function, and which its position.
    Parts,
    /// Those, and its module, file and line even where the text does not show them.
    Origins,
    /// Those, and the very line of the function's own source, where a format keeps that apart from its stacks.
    Lines,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Frame {
    /// The frame of its text alone.
    text: FrameId,
    function: FunctionId,
    line: Option<i64>,
    /// It is no code, but names the process or the thread whose stack it is above.
    is_task: bool,
}

/// Frames with equal text are one frame, unless they are described, and differently.
#[derive(Default)]
pub struct Frames {
    texts: Interner<FrameId>,
    functions: FunctionTable,
    described: Memo<FrameId, Frame>,
    ids: HashMap<Frame, FrameId>,
    /// For frames that are not described: the module in which each was met, or `None` if that was several.
    seen_in: Memo<FrameId, Option<ModuleId>>,
    /// By source file. Two programs may have been compiled from different versions of one.
    source_versions: HashMap<Vec<u8>, Vec<SourceVersion>>,
}

/// A name as folded stacks can hold it: `;` as `:`, a line break as a blank.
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
    /// The frame that is this text, in its folded spelling, and no more.
    #[inline(always)]
    pub fn intern(&mut self, text: &[u8]) -> Result<FrameId> {
        match self.texts.find(text) {
            Some(frame) => Ok(frame),
            None => self.intern_new(text),
        }
    }

    #[cold]
    fn intern_new(&mut self, text: &[u8]) -> Result<FrameId> {
        self.texts.intern(&folded_spelling(if text.is_empty() { b"[unknown]" } else { text }))
    }

    /// The frame with the text of `frame`, and these parts.
    pub fn describe(&mut self, frame: FrameId, parts: FrameParts<'_>) -> Result<FrameId> {
        self.describe_as(frame, parts, false)
    }

    /// The frame with the text of `frame` that names a process or a thread. A function of that name is another frame.
    pub fn describe_task(&mut self, frame: FrameId) -> Result<FrameId> {
        let name = self.name(frame).to_vec();
        self.describe_as(frame, FrameParts::named(&name), true)
    }

    pub fn is_task(&self, frame: FrameId) -> bool {
        self.described.get(frame).is_some_and(|frame| frame.is_task)
    }

    fn describe_as(&mut self, frame: FrameId, parts: FrameParts<'_>, is_task: bool) -> Result<FrameId> {
        let function = self.functions.intern(parts)?;
        let key = Frame { text: self.by_text(frame), function, line: parts.line, is_task };
        if let Some(&known) = self.ids.get(&key) {
            return Ok(known);
        }
        let new = self.texts.alias(frame)?;
        self.described.set(new, key)?;
        self.ids.insert(key, new);
        Ok(new)
    }

    /// A frame at another line, and perhaps in another file. Its text stays.
    pub fn at_line(&mut self, frame: FrameId, file: Option<&[u8]>, line: i64) -> Result<FrameId> {
        let old = self.parts(frame);
        let [name, file, module] = [Some(old.name), file.or(old.file), old.module].map(|part| part.map(<[u8]>::to_vec));
        let name = &name.unwrap_or_default();
        self.describe(frame, FrameParts { name, file: file.as_deref(), line: Some(line), module: module.as_deref() })
    }

    /// Notes a frame's module, without parting it from those that read the same.
    pub fn record_module(&mut self, frame: FrameId, module: &[u8]) -> Result<()> {
        let module = Some(self.functions.intern_module(module)?);
        let is_only = self.seen_in.get(frame).is_none_or(|earlier| earlier == module);
        self.seen_in.set(frame, module.filter(|_| is_only)).map(drop)
    }

    pub fn add_source_version(&mut self, file: &[u8], version: SourceVersion) {
        if !self.source_versions(file).contains(&version) {
            self.source_versions.entry(file.to_vec()).or_default().push(version);
        }
    }

    /// The versions of a source file that the profile's programs were compiled from, as far as those tell.
    pub fn source_versions(&self, file: &[u8]) -> &[SourceVersion] {
        self.source_versions.get(file).map_or(&[], Vec::as_slice)
    }

    /// The one module that a frame is known to be in.
    pub fn module(&self, frame: FrameId) -> Option<&[u8]> {
        match self.seen_in.get(frame) {
            Some(module) => module.map(|module| self.functions.module(module)),
            None => self.parts(frame).module,
        }
    }

    /// What a frame's reader knew of it, or else what its text says.
    pub fn parts(&self, frame: FrameId) -> FrameParts<'_> {
        match self.described.get(frame) {
            Some(Frame { function, line, .. }) => FrameParts { line, ..self.functions.parts(function) },
            None => FrameParts::of_text(self.name(frame)),
        }
    }

    /// Its parts, if its text shows a position.
    pub fn shown_position(&self, frame: FrameId) -> Option<FrameParts<'_>> {
        Some(self.parts(frame)).filter(|parts| parts.file.is_some() && parts.name.len() < self.name(frame).len())
    }

    pub fn is_described(&self, frame: FrameId) -> bool {
        self.described.get(frame).is_some()
    }

    /// A frame under a text that the user gave it. What that does not say is as before.
    pub fn renamed(&mut self, frame: FrameId, text: &[u8]) -> Result<FrameId> {
        let renamed = self.intern(text)?;
        if let Some(module) = self.seen_in.get(frame).and(self.module(frame)).map(<[u8]>::to_vec) {
            self.record_module(renamed, &module)?;
        }
        if !self.is_described(frame) {
            return Ok(renamed);
        }
        let old = self.parts(frame);
        let [file, module] = [old.file, old.module].map(|part| part.map(<[u8]>::to_vec));
        let mut new = FrameParts::of_text(text);
        if new.file.is_none() || self.shown_position(frame).is_none() {
            new = FrameParts { name: text, file: file.as_deref(), line: old.line, ..new };
        }
        self.describe_as(renamed, FrameParts { module: module.as_deref().or(new.module), ..new }, self.is_task(frame))
    }

    /// The same id for all frames with equal text.
    #[inline]
    pub fn by_text(&self, frame: FrameId) -> FrameId {
        self.described.get(frame).map_or(frame, |frame| frame.text)
    }

    pub fn any_is_described(&self) -> bool {
        !self.ids.is_empty()
    }

    #[inline]
    pub fn name(&self, frame: FrameId) -> &[u8] {
        self.texts.get(frame)
    }

    pub fn ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        self.texts.ids()
    }

    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn is_large(&self) -> bool {
        self.texts.is_large()
    }
}

id_type!(pub FunctionId);
id_type!(pub ModuleId);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Function {
    name: StrId,
    file: Option<StrId>,
    module: Option<ModuleId>,
}

#[derive(Default)]
pub struct FunctionTable {
    functions: IndexSet<Function, RandomState>,
    strings: Interner<StrId>,
    /// With their folders, if the input gives those.
    modules: Interner<ModuleId>,
}

impl FunctionTable {
    pub fn intern(&mut self, parts: FrameParts<'_>) -> Result<FunctionId> {
        let function = Function {
            name: self.strings.intern(parts.name)?,
            file: parts.file.map(|file| self.strings.intern(file)).transpose()?,
            module: parts.module.map(|module| self.modules.intern(module)).transpose()?,
        };
        limits::TABLE_ENTRIES.intern(&mut self.functions, &function).map(FunctionId::from_index)
    }

    pub fn intern_module(&mut self, module: &[u8]) -> Result<ModuleId> {
        self.modules.intern(module)
    }

    pub fn module(&self, id: ModuleId) -> &[u8] {
        self.modules.get(id)
    }

    pub fn parts(&self, id: FunctionId) -> FrameParts<'_> {
        let Function { name, file, module } = self.functions[id.index()];
        FrameParts {
            name: self.strings.get(name),
            file: file.map(|file| self.strings.get(file)),
            line: None,
            module: module.map(|module| self.modules.get(module)),
        }
    }
}
