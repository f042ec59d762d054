//! Turns what a reader knows about a frame into the frame that the user's flags ask for.

use crate::io::{ReadOption, Result};
use crate::profile::{FrameDetail, FrameId, Frames, Interner, Memo, StrId, id_type};
use crate::symbol::perf::{Marks, frame_names, is_jit};
use crate::symbol::{FrameInfo, NameStyle, Spelling, basename, with_position};

#[derive(Clone, Copy, Default)]
pub struct Naming {
    /// The style of `--names`. `None` tidies native symbols, and leaves other names alone.
    pub style: Option<NameStyle>,
    pub marks: Marks,
    pub addresses: bool,
    pub inlined: Option<bool>,
    pub lines: bool,
    pub modules: bool,
    pub detail: FrameDetail,
    /// Record the module of each frame, even where frames are only names.
    pub records_modules: bool,
}

id_type!(PrintedId);

/// Which fields the inputs' frames have had, so that a flag with nothing to work on can be noted.
#[derive(Default)]
struct FieldsSeen {
    perf_code: bool,
    module: bool,
    file: bool,
}

#[derive(Default)]
pub struct Namer {
    pub naming: Naming,
    /// The names as the input prints them, so that each is demangled and tidied only once.
    printed: Interner<PrintedId>,
    /// For each spelling, the styled frame of each printed name, and its entry in `unfolded_names`.
    styled: [Memo<PrintedId, (FrameId, StrId)>; Spelling::Literal as usize],
    /// The styled names before their folded spelling. They are kept only where frames are described.
    unfolded_names: Interner<StrId>,
    seen: FieldsSeen,
}

impl Namer {
    pub fn new(naming: Naming) -> Namer {
        Namer { naming, ..Namer::default() }
    }

    #[inline(always)]
    pub fn frame(&mut self, frames: &mut Frames, info: FrameInfo<'_>) -> Result<FrameId> {
        let is_bare = info.spelling == Spelling::Finished && info.module.is_empty() && info.file.is_empty();
        // The table of frames can take a bare name apart by itself. So a finished name needs a description only if its
        // folded spelling differs.
        if is_bare
            && self.naming.style.is_none()
            && (self.naming.detail == FrameDetail::Text || !info.name.contains(&b';'))
        {
            return frames.intern(info.name);
        }
        self.styled_frame(frames, info)
    }

    fn styled_frame(&mut self, frames: &mut Frames, info: FrameInfo<'_>) -> Result<FrameId> {
        let FrameInfo { name, spelling, .. } = info;
        self.seen.add(info);
        let style = match spelling {
            Spelling::Native | Spelling::NativeAfterModule | Spelling::Java => {
                self.naming.style.or(Some(NameStyle::Tidy))
            }
            Spelling::Plain | Spelling::PlainWithPosition | Spelling::Finished => self.naming.style,
            Spelling::Literal => None,
            Spelling::Position => {
                let frame = frames.intern(&info.position().unwrap_or_default())?;
                let is_described = self.naming.detail != FrameDetail::Text;
                return if is_described { frames.describe(frames.name_id(frame), info) } else { Ok(frame) };
            }
        };
        let Some(style) = style else {
            let frame = frames.intern(name)?;
            return self.naming.add_origin(frames, frame, info);
        };
        let (frame, unfolded_name) = self.styled[spelling as usize].get_or(self.printed.intern(name)?, || {
            let styled = match spelling {
                Spelling::Native => style.apply(name),
                Spelling::NativeAfterModule => style.apply_after_module(name).into(),
                Spelling::Java => style.apply_to_java(name),
                _ => style.apply_to_frame(name).into(),
            };
            let unfolded_name = if self.naming.detail == FrameDetail::Text { &[][..] } else { &styled };
            Ok((frames.intern(&styled)?, self.unfolded_names.intern(unfolded_name)?))
        })?;
        if self.naming.detail == FrameDetail::Text && info.module.is_empty() && info.file.is_empty() {
            return Ok(frame);
        }
        self.naming.add_origin(frames, frame, FrameInfo { name: self.unfolded_names.get(unfolded_name), ..info })
    }

    /// Appends the frames that one of perf's frames stands for, outermost first.
    pub fn perf_frames(
        &mut self,
        frames: &mut Frames,
        perf_frame: FrameInfo<'_>,
        stack: &mut Vec<FrameId>,
    ) -> Result<()> {
        self.seen.perf_code = true;
        let module = if matches!(perf_frame.module, b"[unknown]" | b"inlined") { b"" } else { perf_frame.module };
        // A name from a JIT's map may hold a position, like a frame of folded stacks.
        let spelling = if is_jit(perf_frame.module) { Spelling::Finished } else { Spelling::Plain };
        let names = frame_names(perf_frame, self.naming.style.unwrap_or(NameStyle::Tidy), self.naming.marks);
        let start = stack.len();
        // The frames are interned innermost first, which is the input's order. The position belongs to the outermost
        // function.
        for (depth, name) in names.iter().enumerate().rev() {
            let file = if depth == 0 { perf_frame.file } else { b"" };
            let info = FrameInfo { module, file, line: perf_frame.line, ..FrameInfo::new(name, spelling) };
            self.seen.add(info);
            let frame = frames.intern(name)?;
            stack.push(self.naming.add_origin(frames, frame, info)?);
        }
        stack[start..].reverse();
        Ok(())
    }

    pub fn is_large(&self) -> bool {
        self.printed.is_large()
    }

    /// Clears all that is cached by id, after the tables have been emptied.
    pub fn forget_ids(&mut self) {
        self.printed = Interner::default();
        self.unfolded_names = Interner::default();
        self.styled.iter_mut().for_each(Memo::clear);
    }

    /// Returns the options of this stage, each with whether it was given and had nothing to work on.
    pub fn options(&self) -> [(bool, ReadOption); 5] {
        let Namer { naming, seen, .. } = self;
        [
            (naming.marks.kernel && !seen.perf_code, ReadOption::KernelMarks),
            (naming.marks.jit && !seen.perf_code, ReadOption::JitMarks),
            (naming.addresses && !seen.perf_code, ReadOption::Addresses),
            (naming.modules && !seen.module, ReadOption::Modules),
            (naming.lines && !seen.file, ReadOption::Lines),
        ]
    }
}

impl FieldsSeen {
    fn add(&mut self, info: FrameInfo<'_>) {
        self.module |= !info.module.is_empty();
        self.file |= !info.file.is_empty();
    }
}

impl Naming {
    /// Adds the module and the position to a frame's name if the flags ask for them, and describes the frame if the
    /// report does.
    fn add_origin(&self, frames: &mut Frames, mut frame: FrameId, info: FrameInfo<'_>) -> Result<FrameId> {
        let FrameInfo { module, file, .. } = info;
        let adds_module = self.modules && !module.is_empty();
        let adds_position = !file.is_empty() && (self.lines || info.spelling == Spelling::PlainWithPosition);
        if !adds_module && !adds_position && self.detail == FrameDetail::Text {
            return self.with_module_recorded(frames, frame, module);
        }
        // The name may show these already, if it comes from an export that was written with `--modules` or `--lines`.
        let text = frames.name(frame).to_vec();
        let shown = FrameInfo::of_text(&text);
        let known = with_parts_of_name(info);
        let mut prefix = Vec::new();
        if adds_module && !shows_module(shown, basename(module)) {
            prefix = [basename(module), b"`"].concat();
            frame = frames.intern(&[&prefix[..], &text].concat())?;
        }
        if adds_position && (shown.file != known.file || shown.line.unwrap_or(0) != known.line.unwrap_or(0)) {
            frame = frames.intern(&with_position(frames.name(frame), &known.position().unwrap_or_default()))?;
        }
        if self.detail == FrameDetail::Text {
            return self.with_module_recorded(frames, frame, module);
        }
        let name = [&prefix[..], if known.name.is_empty() { &text } else { known.name }].concat();
        frames.describe(frames.name_id(frame), FrameInfo { name: &name, ..known })
    }

    fn with_module_recorded(&self, frames: &mut Frames, frame: FrameId, module: &[u8]) -> Result<FrameId> {
        if self.records_modules && !module.is_empty() {
            frames.record_module(frame, basename(module))?;
        }
        Ok(frame)
    }
}

/// Fills in what a reader did not report, as far as a name that another tool has finished shows it.
fn with_parts_of_name(info: FrameInfo<'_>) -> FrameInfo<'_> {
    let mut parts = match info.spelling {
        Spelling::Finished => FrameInfo::of_text(info.name),
        Spelling::NativeAfterModule => {
            FrameInfo { module: FrameInfo::of_text(info.name).module, ..FrameInfo::plain(info.name) }
        }
        _ => FrameInfo::plain(info.name),
    };
    if !info.module.is_empty() {
        parts.module = info.module;
    }
    if info.file.is_empty() {
        return parts;
    }
    let name = if parts.file == info.file { parts.name } else { info.name };
    FrameInfo { name, file: info.file, line: info.line, ..parts }
}

/// Whether a frame's name already shows its module. Code with no symbol is named after its module.
fn shows_module(shown: FrameInfo<'_>, module: &[u8]) -> bool {
    let in_brackets = shown.name.strip_prefix(b"[").and_then(|rest| rest.strip_prefix(module));
    matches!(in_brackets, Some([b']', ..] | [b' ', b'<', ..])) || shown.module == module
}
