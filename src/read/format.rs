//! What a format is: a name, a way to recognise it, and a reader.

use object::elf::{ET_CORE, FileType};

use super::emit::Emitter;
use crate::dump::{Recorder, Runtime};
use crate::io::{Input, Lines, Result};
use crate::native::{Detail, SymbolSearch};

pub struct Format {
    /// For `--from`.
    pub name: &'static str,
    pub help: &'static str,
    pub(super) detector: Detector,
    pub(super) reader: Reader,
}

type ReadSamples = fn(&mut Input, &mut Emitter<'_>) -> Result<()>;
type ReadThreads = fn(&mut Input, &mut Recorder<'_>) -> Result<()>;

pub enum Reader {
    Samples(ReadSamples),
    /// A dump that is lines of text, and so may come inside a log.
    Threads(ThreadReader),
    ThreadDocument(Runtime, ReadThreads),
    /// A profile that may be one of threads.
    SamplesOrThreads(ReadSamples, Runtime, ReadThreads),
    /// Threads as registers and memory.
    Process(fn(&mut Input, &Symbolizing, &mut Recorder<'_>) -> Result<()>),
}

/// How to name the addresses of a process.
pub struct Symbolizing {
    pub search: SymbolSearch,
    pub detail: Detail,
    /// How many may read modules at once.
    pub threads: usize,
}

/// Where in a line a dump's title or a thread's header starts, whatever stands before it.
pub type FindHeader = fn(&[u8]) -> Option<usize>;

pub struct ThreadReader {
    pub runtime: Runtime,
    pub find_header: FindHeader,
    pub read: fn(&mut dyn Lines, &mut Recorder<'_>) -> Result<()>,
}

impl Format {
    pub const fn holds_threads(&self) -> bool {
        !matches!(self.reader, Reader::Samples(_))
    }
}

/// What a format is known by.
pub enum Detector {
    /// Its first bytes, which the function may look at and must not consume.
    Binary(fn(&mut Input) -> Result<Claim>),
    Line(fn(Candidate<'_>) -> Claim),
    /// A top-level key and the start of its value. A top-level array comes with no key.
    JsonKey(fn(&[u8], &[u8]) -> Claim),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    No,
    /// It could be this format, if no other turns out to be sure.
    Maybe,
    Sure,
}

impl Claim {
    pub fn sure_if(is_sure: bool) -> Claim {
        if is_sure { Claim::Sure } else { Claim::No }
    }
}

/// A line that may belong to a format.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// Never blank; without colours, prompts, or blanks at its end.
    pub line: &'a [u8],
    /// The last line before it that is not blank.
    pub previous: &'a [u8],
}

impl Detector {
    pub fn claim_line(&self, candidate: Candidate<'_>) -> Claim {
        if let Detector::Line(claim) = self { claim(candidate) } else { Claim::No }
    }

    pub fn claim_key(&self, key: &[u8], value: &[u8]) -> Claim {
        if let Detector::JsonKey(claim) = self { claim(key, value) } else { Claim::No }
    }

    pub fn claim_bytes(&self, input: &mut Input) -> Result<Claim> {
        if let Detector::Binary(claim) = self { claim(input) } else { Ok(Claim::No) }
    }
}

/// Sure if the input starts with `magic`. It waits for no more bytes than it takes to tell.
pub fn claim_magic(input: &mut Input, magic: &[u8]) -> Result<Claim> {
    for (at, byte) in magic.iter().enumerate() {
        if input.peek(at + 1)?.get(at) != Some(byte) {
            return Ok(Claim::No);
        }
    }
    Ok(Claim::Sure)
}

/// The type of an ELF file, of which one that is too short to tell is likeliest a core. `None` for any other input.
pub fn elf_kind(input: &mut Input) -> Result<Option<FileType>> {
    if claim_magic(input, b"\x7fELF")? == Claim::No {
        return Ok(None);
    }
    let Some(&[.., order, _, _, _, _, _, _, _, _, _, _, first, second]) = input.peek(18)?.get(..18) else {
        return Ok(Some(ET_CORE));
    };
    Ok(Some(FileType(u16::from_le_bytes(if order == 2 { [second, first] } else { [first, second] }))))
}
