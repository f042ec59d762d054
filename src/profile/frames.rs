//! A frame is its text, which is what is printed, sorted and matched. Its origin may stand beside that.

use ahash::HashMap;

use super::{Interner, Memo, StrId, id_type};
use crate::io::Result;

id_type!(pub FrameId);

/// Where a frame's code is, as far as the input says.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// With its folder, if the input gives that.
    pub module: Option<StrId>,
    pub file: Option<StrId>,
    pub line: Option<i64>,
}

/// Frames with equal text are one frame, unless a report has asked for their origins and those differ.
#[derive(Default)]
pub struct Frames {
    names: Interner<FrameId>,
    /// For a frame with an origin: the frame of its text alone, and that origin.
    origins: Memo<FrameId, (FrameId, Origin)>,
    with_origins: HashMap<(FrameId, Origin), FrameId>,
}

impl Frames {
    /// The id of a frame, spelled so that folded stacks can hold it: `;` as `:`, a line break as a blank.
    #[inline(always)]
    pub fn intern(&mut self, name: &[u8]) -> Result<FrameId> {
        match self.names.find(name) {
            Some(frame) => Ok(frame),
            None => self.intern_new(name),
        }
    }

    #[cold]
    fn intern_new(&mut self, name: &[u8]) -> Result<FrameId> {
        if name.is_empty() {
            return self.names.intern(b"[unknown]");
        }
        if memchr::memchr3(b';', b'\n', b'\r', name).is_none() {
            return self.names.intern(name);
        }
        let clean = name.iter().map(|&byte| match byte {
            b';' => b':',
            b'\n' | b'\r' => b' ',
            _ => byte,
        });
        self.names.intern(&clean.collect::<Vec<u8>>())
    }

    /// The frame with the text of `frame`, and this origin.
    pub fn with_origin(&mut self, frame: FrameId, origin: Origin) -> Result<FrameId> {
        let key = (self.without_origin(frame), origin);
        if origin == Origin::default() {
            return Ok(key.0);
        }
        if let Some(&known) = self.with_origins.get(&key) {
            return Ok(known);
        }
        let new = self.names.alias(frame)?;
        self.origins.set(new, key)?;
        self.with_origins.insert(key, new);
        Ok(new)
    }

    /// The frame with the origin of `frame`, and this text.
    pub fn renamed(&mut self, frame: FrameId, name: &[u8]) -> Result<FrameId> {
        let renamed = self.intern(name)?;
        self.with_origin(renamed, self.origin(frame))
    }

    /// The same id for all frames with equal text.
    #[inline]
    pub fn without_origin(&self, frame: FrameId) -> FrameId {
        self.origins.get(frame).map_or(frame, |(plain, _)| plain)
    }

    pub fn origin(&self, frame: FrameId) -> Origin {
        self.origins.get(frame).map_or(Origin::default(), |(_, origin)| origin)
    }

    pub fn has_origins(&self) -> bool {
        !self.with_origins.is_empty()
    }

    #[inline]
    pub fn name(&self, frame: FrameId) -> &[u8] {
        self.names.get(frame)
    }

    pub fn ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        self.names.ids()
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_large(&self) -> bool {
        self.names.is_large()
    }
}
