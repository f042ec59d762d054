//! What a format is: a name, a way to recognise it, and a reader.

use object::elf::{ET_CORE, FileType};

use super::emit::Emitter;
use crate::dump::{Recorder, Runtime};
use crate::io::{Input, Lines, Result};
use crate::native::{Detail, SymbolSearch};

pub struct Format {
    /// The name that `--from` takes.
    pub name: &'static str,
    pub help: &'static str,
    /// Its frames may be bare addresses, which are named from the programs' own files.
    pub(super) has_addresses: bool,
    pub(super) detector: Detector,
    pub(super) reader: Reader,
}

type ReadSamples = fn(&mut Input, &mut Emitter<'_>) -> Result<()>;
type ReadThreads = fn(&mut Input, &mut Recorder<'_>) -> Result<()>;

pub enum Reader {
    Samples(ReadSamples),
    /// Reads a thread dump that is lines of text, and so may come inside a log.
    Threads(ThreadReader),
    /// Reads a thread dump that must be the whole input, such as one in JSON.
    ThreadDocument(Runtime, ReadThreads),
    /// Reads a profile that may also be a thread dump, as pprof's profile of goroutines is.
    SamplesOrThreads(ReadSamples, Runtime, ReadThreads),
    /// Reads threads from their registers and memory.
    Process(fn(&mut Input, &Symbolizing, &mut Recorder<'_>) -> Result<()>),
}

/// How to name the addresses of a process.
pub struct Symbolizing {
    pub search: SymbolSearch,
    pub detail: Detail,
    /// The number of threads that may read modules at once.
    pub threads: usize,
    pub frames: FrameChoice,
}

/// Which frames to show of a process that runs Python or Go.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FrameChoice {
    /// Python's frames among the native ones, and Go's goroutines
    Mixed,
    /// Only the language's own, in the threads that have some
    Language,
    /// The system's threads, with native frames alone
    Native,
}

/// Finds the offset in a line at which a dump's title or a thread's header starts, whatever text comes before it.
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

/// How a format is recognised.
pub enum Detector {
    /// By the input's first bytes, which the function may peek at and must not consume.
    Binary(fn(&mut Input) -> Result<Claim>),
    Line(fn(Candidate<'_>) -> Claim),
    /// By a top-level key and the start of its value. A top-level array is passed with an empty key.
    JsonKey(fn(&[u8], &[u8]) -> Claim),
}

/// How sure a detector is that the input has its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    No,
    /// The input is taken for this format if no other format turns out to be sure of it.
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
    /// The line is never blank. Colours, prompts and trailing blanks have been removed.
    pub line: &'a [u8],
    /// The last earlier line that is not blank.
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

/// Answers `Sure` if the input starts with `magic`. It waits for no more bytes than it needs to decide.
pub fn claim_magic(input: &mut Input, magic: &[u8]) -> Result<Claim> {
    for (at, byte) in magic.iter().enumerate() {
        if input.peek(at + 1)?.get(at) != Some(byte) {
            return Ok(Claim::No);
        }
    }
    Ok(Claim::Sure)
}

/// Returns the type of an ELF file, or `None` for any other input. A file that is cut off before its type is taken for
/// a core.
pub fn elf_kind(input: &mut Input) -> Result<Option<FileType>> {
    if claim_magic(input, b"\x7fELF")? == Claim::No {
        return Ok(None);
    }
    let Some(&[.., order, _, _, _, _, _, _, _, _, _, _, first, second]) = input.peek(18)?.get(..18) else {
        return Ok(Some(ET_CORE));
    };
    Ok(Some(FileType(u16::from_le_bytes(if order == 2 { [second, first] } else { [first, second] }))))
}
