//! From what a reader knows of some code to the frame that the user asked for.

use crate::io::Result;
use crate::io::text::{parse_number, split_line_number};
use crate::profile::{FrameId, Interner, Memo, Origin, Tables, id_type};
use crate::symbol::perf::{Code, Marks};
use crate::symbol::{NameStyle, SourceLocation, basename, module_in_frame, with_position};

#[derive(Clone, Copy, Default)]
pub struct Naming {
    /// `None` tidies native symbols, and leaves finished names alone.
    pub style: Option<NameStyle>,
    pub marks: Marks,
    pub addresses: bool,
    pub inlined: Option<bool>,
    pub lines: bool,
    pub modules: bool,
    /// The report needs to know each frame's module and file, whatever its text.
    pub origins: bool,
}

/// How far the input's producer has worked on a name.
#[derive(Clone, Copy)]
pub enum Spelling {
    /// A symbol as a profiler or debugger prints it.
    Native,
    /// ``module`symbol``.
    NativeAfterModule,
    /// `package.Class.method`.
    Java,
    /// Another tool has finished it, so it is restyled only on request.
    Finished,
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

    #[inline]
    pub fn finished(name: &'a [u8]) -> Symbol<'a> {
        Symbol::new(name, Spelling::Finished)
    }
}

id_type!(PrintedId);

/// What the inputs have had for the naming flags to work on.
#[derive(Default)]
struct Met {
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
    styled: [Memo<PrintedId, FrameId>; 4],
    met: Met,
}

impl Namer {
    pub fn new(naming: Naming) -> Namer {
        Namer { naming, ..Namer::default() }
    }

    #[inline]
    pub fn frame(&mut self, tables: &mut Tables, symbol: Symbol<'_>) -> Result<FrameId> {
        let frame = match (symbol.spelling, self.naming.style) {
            (Spelling::Finished, None) => tables.frames.intern(symbol.name)?,
            _ => self.styled(tables, symbol)?,
        };
        if symbol.module.is_empty() && symbol.file.is_empty() { Ok(frame) } else { self.locate(tables, frame, symbol) }
    }

    #[inline]
    fn styled(&mut self, tables: &mut Tables, Symbol { name, spelling, .. }: Symbol<'_>) -> Result<FrameId> {
        let style = self.naming.style.unwrap_or(NameStyle::Tidy);
        self.styled[spelling as usize].get_or(self.printed.intern(name)?, || match spelling {
            Spelling::Native => tables.frames.intern(&style.apply(name)),
            Spelling::NativeAfterModule => tables.frames.intern(&style.apply_after_module(name)),
            Spelling::Java => tables.frames.intern(&style.apply_to_java(name)),
            Spelling::Finished => tables.frames.intern(&style.apply_to_frame(name)),
        })
    }

    /// Appends the frames of some of perf's code, outermost first.
    pub fn perf_frames(&mut self, tables: &mut Tables, code: Code<'_>, frames: &mut Vec<FrameId>) -> Result<()> {
        self.met.perf_code = true;
        let module = if matches!(code.module, b"[unknown]" | b"inlined") { b"" } else { code.module };
        let start = frames.len();
        // Innermost first, as the input has them. The position is the outermost function's.
        for (depth, name) in
            code.names(self.naming.style.unwrap_or(NameStyle::Tidy), self.naming.marks).iter().enumerate().rev()
        {
            let (frame, file) = (tables.frames.intern(name)?, if depth == 0 { code.position } else { b"" });
            frames.push(self.locate(tables, frame, Symbol { module, file, ..Symbol::native(name) })?);
        }
        frames[start..].reverse();
        Ok(())
    }

    /// Adds the module and the position, to the frame's text or beside it, as far as they are asked for.
    fn locate(&mut self, tables: &mut Tables, mut frame: FrameId, symbol: Symbol<'_>) -> Result<FrameId> {
        let Symbol { module, file, line, .. } = symbol;
        self.met.module |= !module.is_empty();
        self.met.file |= !file.is_empty();
        if self.naming.modules && !module.is_empty() {
            let name = tables.frames.name(frame);
            if !shows_module(name, basename(module)) {
                frame = tables.frames.intern(&[basename(module), b"`", name].concat())?;
            }
        }
        if self.naming.lines && !file.is_empty() {
            let name = tables.frames.name(frame);
            if !shows_position(name, file, line) {
                let line = line.map_or(String::new(), |line| format!(":{line}"));
                frame = tables.frames.intern(&with_position(name, &[file, line.as_bytes()].concat()))?;
            }
        }
        if !self.naming.origins {
            return Ok(frame);
        }
        let (file, line) = match (line, split_line_number(file)) {
            (None, Some((file, line))) => (file, parse_number(line).and_then(|line| line.try_into().ok())),
            _ => (file, line),
        };
        let mut intern = |text: &[u8]| (!text.is_empty()).then(|| tables.strings.intern(text)).transpose();
        let origin = Origin { module: intern(module)?, file: intern(file)?, line };
        tables.frames.with_origin(frame, origin)
    }

    pub fn is_large(&self) -> bool {
        self.printed.is_large()
    }

    /// The frame ids seen so far have lost their meaning.
    pub fn forget_ids(&mut self) {
        self.printed = Interner::default();
        self.styled.iter_mut().for_each(Memo::clear);
    }

    /// The flags that were given and had nothing to work on, each with what the inputs lack.
    pub fn idle_flags(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let (naming, met) = (self.naming, &self.met);
        let flags = [
            (naming.marks.kernel && !met.perf_code, "--kernel", "frames from perf"),
            (naming.marks.jit && !met.perf_code, "--jit", "frames from perf"),
            (naming.addresses && !met.perf_code, "--addrs", "frames from perf"),
            (naming.modules && !met.module, "--modules", "modules to add"),
            (naming.lines && !met.file, "--lines", "source positions to add"),
        ];
        flags.into_iter().filter_map(|(is_idle, flag, lack)| is_idle.then_some((flag, lack)))
    }
}

/// Code with no symbol is named for its module, and an export may hold what `--modules` wrote.
fn shows_module(name: &[u8], module: &[u8]) -> bool {
    let in_brackets = name.strip_prefix(b"[").and_then(|rest| rest.strip_prefix(module));
    matches!(in_brackets, Some([b']', ..] | [b' ', b'<', ..])) || module_in_frame(name) == Some(module)
}

/// An export may hold what `--lines` wrote.
fn shows_position(name: &[u8], file: &[u8], line: Option<i64>) -> bool {
    SourceLocation::of(name)
        .is_some_and(|shown| shown.file == file && i64::try_from(shown.line.unwrap_or(0)).ok() == line.or(Some(0)))
}
