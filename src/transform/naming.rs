//! From what a reader knows of some code to the frame that the user asked for.

use crate::io::text::{parse_number, split_line_number};
use crate::io::{ReadOption, Result};
use crate::profile::{FrameDetail, FrameId, Frames, Interner, Memo, StrId, id_type};
use crate::symbol::perf::{Code, Marks};
use crate::symbol::{FrameParts, NameStyle, basename, with_position};

#[derive(Clone, Copy, Default)]
pub struct Naming {
    /// `None` tidies native symbols, and leaves finished names alone.
    pub style: Option<NameStyle>,
    pub marks: Marks,
    pub addresses: bool,
    pub inlined: Option<bool>,
    pub lines: bool,
    pub modules: bool,
    pub detail: FrameDetail,
    /// Modules are noted beside frames that are only text.
    pub notes_modules: bool,
}

/// How far the input's producer has worked on a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// A symbol as a profiler or debugger prints it.
    Native,
    /// ``module`symbol``.
    NativeAfterModule,
    /// `package.Class.method`.
    Java,
    /// A name and no more, such as a slice's or a script function's. It is restyled only on request.
    Plain,
    /// Like `Plain`, and the format's own tools always show it with its position.
    PlainWithPosition,
    /// Another tool has finished it, perhaps with a module or a position. It is restyled only on request.
    Finished,
    /// No symbol, and never restyled.
    Literal,
}

/// What a reader knows of a frame. Empty fields are not known.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub spelling: Spelling,
    pub module: &'a [u8],
    /// It may end in `:line`, where `line` is not given.
    pub file: &'a [u8],
    pub line: Option<i64>,
}

impl<'a> Symbol<'a> {
    #[inline]
    pub fn new(name: &'a [u8], spelling: Spelling) -> Symbol<'a> {
        Symbol { name, spelling, module: b"", file: b"", line: None }
    }

    #[inline]
    pub fn native(name: &'a [u8]) -> Symbol<'a> {
        Symbol::new(name, Spelling::Native)
    }

    pub fn plain(name: &'a [u8]) -> Symbol<'a> {
        Symbol::new(name, Spelling::Plain)
    }

    pub fn literal(name: &'a [u8]) -> Symbol<'a> {
        Symbol::new(name, Spelling::Literal)
    }

    #[inline]
    pub fn finished(name: &'a [u8]) -> Symbol<'a> {
        Symbol::new(name, Spelling::Finished)
    }
}

id_type!(PrintedId);

/// What the inputs have had for the naming flags to work on.
#[derive(Default)]
struct FieldsSeen {
    perf_code: bool,
    module: bool,
    file: bool,
}

#[derive(Default)]
pub struct Namer {
    pub naming: Naming,
    /// Names as printed, so that each is tidied and demangled once.
    printed: Interner<PrintedId>,
    /// By spelling.
    styled: [Memo<PrintedId, (FrameId, StrId)>; Spelling::Literal as usize],
    /// Styled names as they truly are, where frames are described.
    true_names: Interner<StrId>,
    seen: FieldsSeen,
}

impl Namer {
    pub fn new(naming: Naming) -> Namer {
        Namer { naming, ..Namer::default() }
    }

    #[inline(always)]
    pub fn frame(&mut self, frames: &mut Frames, symbol: Symbol<'_>) -> Result<FrameId> {
        let is_bare = symbol.spelling == Spelling::Finished && symbol.module.is_empty() && symbol.file.is_empty();
        // The table takes bare text apart if it is asked to, so only a name that folded text changes needs more.
        if is_bare
            && self.naming.style.is_none()
            && (self.naming.detail == FrameDetail::Text || !symbol.name.contains(&b';'))
        {
            return frames.intern(symbol.name);
        }
        self.styled_frame(frames, symbol)
    }

    fn styled_frame(&mut self, frames: &mut Frames, symbol: Symbol<'_>) -> Result<FrameId> {
        let Symbol { name, spelling, .. } = symbol;
        self.seen.add(symbol);
        let style = match spelling {
            Spelling::Native | Spelling::NativeAfterModule | Spelling::Java => {
                self.naming.style.or(Some(NameStyle::Tidy))
            }
            Spelling::Plain | Spelling::PlainWithPosition | Spelling::Finished => self.naming.style,
            Spelling::Literal => None,
        };
        let Some(style) = style else {
            let frame = frames.intern(name)?;
            return self.naming.locate(frames, frame, symbol);
        };
        let (frame, true_name) = self.styled[spelling as usize].get_or(self.printed.intern(name)?, || {
            let styled = match spelling {
                Spelling::Native => style.apply(name),
                Spelling::NativeAfterModule => style.apply_after_module(name).into(),
                Spelling::Java => style.apply_to_java(name),
                _ => style.apply_to_frame(name).into(),
            };
            let true_name = if self.naming.detail == FrameDetail::Text { &[][..] } else { &styled };
            Ok((frames.intern(&styled)?, self.true_names.intern(true_name)?))
        })?;
        if self.naming.detail == FrameDetail::Text && symbol.module.is_empty() && symbol.file.is_empty() {
            return Ok(frame);
        }
        self.naming.locate(frames, frame, Symbol { name: self.true_names.get(true_name), ..symbol })
    }

    /// Appends the frames of some of perf's code, outermost first.
    pub fn perf_frames(&mut self, frames: &mut Frames, code: Code<'_>, stack: &mut Vec<FrameId>) -> Result<()> {
        self.seen.perf_code = true;
        let module = if matches!(code.module, b"[unknown]" | b"inlined") { b"" } else { code.module };
        // A JIT's map is bare text.
        let spelling = if code.is_jit() { Spelling::Finished } else { Spelling::Plain };
        let names = code.names(self.naming.style.unwrap_or(NameStyle::Tidy), self.naming.marks);
        let start = stack.len();
        // Innermost first, as the input has them. The position is the outermost function's.
        for (depth, name) in names.iter().enumerate().rev() {
            let file = if depth == 0 { code.file } else { b"" };
            let symbol = Symbol { module, file, line: code.line, ..Symbol::new(name, spelling) };
            self.seen.add(symbol);
            let frame = frames.intern(name)?;
            stack.push(self.naming.locate(frames, frame, symbol)?);
        }
        stack[start..].reverse();
        Ok(())
    }

    pub fn is_large(&self) -> bool {
        self.printed.is_large()
    }

    /// The frame ids seen so far have lost their meaning.
    pub fn forget_ids(&mut self) {
        self.printed = Interner::default();
        self.true_names = Interner::default();
        self.styled.iter_mut().for_each(Memo::clear);
    }

    /// Its options, each with whether it was given and has had nothing to work on.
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
    fn add(&mut self, symbol: Symbol<'_>) {
        self.module |= !symbol.module.is_empty();
        self.file |= !symbol.file.is_empty();
    }
}

impl Naming {
    /// Adds the module and the position to the text of `frame`, and describes it, as far as those are asked for.
    fn locate(&self, frames: &mut Frames, mut frame: FrameId, symbol: Symbol<'_>) -> Result<FrameId> {
        let Symbol { module, file, line, .. } = symbol;
        let adds_module = self.modules && !module.is_empty();
        let adds_position = !file.is_empty() && (self.lines || symbol.spelling == Spelling::PlainWithPosition);
        if !adds_module && !adds_position && self.detail == FrameDetail::Text {
            return self.note_module(frames, frame, module);
        }
        // An export may hold what `--modules` and `--lines` wrote.
        let text = frames.name(frame).to_vec();
        let shown = FrameParts::of_text(&text);
        let known = symbol.parts();
        let mut prefix = Vec::new();
        if adds_module && !shows_module(shown, basename(module)) {
            prefix = [basename(module), b"`"].concat();
            frame = frames.intern(&[&prefix[..], &text].concat())?;
        }
        if adds_position && (shown.file != known.file || shown.line.unwrap_or(0) != known.line.unwrap_or(0)) {
            let line = line.map_or(String::new(), |line| format!(":{line}"));
            frame = frames.intern(&with_position(frames.name(frame), &[file, line.as_bytes()].concat()))?;
        }
        if self.detail == FrameDetail::Text {
            return self.note_module(frames, frame, module);
        }
        let name = [&prefix[..], if known.name.is_empty() { &text } else { known.name }].concat();
        frames.describe(frame, FrameParts { name: &name, ..known })
    }

    fn note_module(&self, frames: &mut Frames, frame: FrameId, module: &[u8]) -> Result<FrameId> {
        if self.notes_modules && !module.is_empty() {
            frames.record_module(frame, basename(module))?;
        }
        Ok(frame)
    }
}

impl<'a> Symbol<'a> {
    /// What the reader knows, and for a name that may hold more, what that adds.
    fn parts(self) -> FrameParts<'a> {
        let mut parts = match self.spelling {
            Spelling::Finished => FrameParts::of_text(self.name),
            Spelling::NativeAfterModule => {
                FrameParts { module: FrameParts::of_text(self.name).module, ..FrameParts::named(self.name) }
            }
            _ => FrameParts::named(self.name),
        };
        if !self.module.is_empty() {
            parts.module = Some(self.module);
        }
        if self.file.is_empty() {
            return parts;
        }
        let (file, line) = match (self.line, split_line_number(self.file)) {
            (None, Some((file, line))) => (file, parse_number(line).and_then(|line| line.try_into().ok())),
            _ => (self.file, self.line),
        };
        FrameParts {
            name: if parts.file == Some(file) { parts.name } else { self.name },
            file: Some(file),
            line,
            ..parts
        }
    }
}

/// Code with no symbol is named for its module.
fn shows_module(frame: FrameParts<'_>, module: &[u8]) -> bool {
    let in_brackets = frame.name.strip_prefix(b"[").and_then(|rest| rest.strip_prefix(module));
    matches!(in_brackets, Some([b']', ..] | [b' ', b'<', ..])) || frame.module == Some(module)
}
