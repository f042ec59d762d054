//! Errors as values: what went wrong, and where.
//!
//! What a note or an error says. Only `cli` knows the flags, so what concerns one is a value that it puts into words.
//!
//! Notes for the user, gathered as values while a tool runs.

use std::{fmt, io};

use super::text::{excerpt, grouped};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A position within one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Whole,
    Line(u64),
    Byte(u64),
}

impl fmt::Display for Position {
    /// Writes what follows the file's name in a message.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Position::Whole => Ok(()),
            Position::Line(line) => write!(f, ":{line}"),
            Position::Byte(offset) => write!(f, ": byte {}", grouped(offset)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Bad input or failed I/O.
    Failed,
    /// The input ended too soon; what came before may still be of use.
    CutOff,
    Usage,
    /// A check that the user asked for did not hold.
    Tripped,
    /// Nobody reads the output any more.
    ClosedPipe,
}

/// Boxed, so that a `Result` on a hot path stays small.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<String>,
    position: Position,
    message: Message,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<Message>) -> Error {
        Error(Box::new(Details { kind, file: None, position: Position::Whole, message: message.into() }))
    }

    pub fn failed(message: impl Into<Message>) -> Error {
        Error::new(ErrorKind::Failed, message)
    }

    pub fn usage(message: impl Into<Message>) -> Error {
        Error::new(ErrorKind::Usage, message)
    }

    /// An I/O failure while `doing` something, as in "cannot open".
    pub fn io(doing: &str, error: &io::Error) -> Error {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::ClosedPipe,
            _ => ErrorKind::Failed,
        };
        let cause = error.to_string();
        let cause = cause.split(" (os error").next().unwrap_or(&cause);
        Error::new(kind, format!("{doing}: {cause}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Error {
        self.0.kind = kind;
        self
    }

    /// Sets the position, unless the error already knows its place.
    pub fn at(mut self, position: Position) -> Error {
        if self.0.file.is_none() && self.0.position == Position::Whole {
            self.0.position = position;
        }
        self
    }

    /// Names the file, unless the error already belongs to another.
    pub fn in_file(mut self, name: &str) -> Error {
        self.0.file.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds the way out.
    pub fn advise(mut self, advice: impl Into<Advice>) -> Error {
        self.0.message.advice.push(advice.into());
        self
    }

    pub fn message(&self) -> Message {
        let place = self.0.file.as_ref().map(|file| format!("{file}{}", self.0.position));
        Message { place, ..self.0.message.clone() }
    }
}

impl fmt::Display for Error {
    /// Without the advice that needs a flag.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.message().to_text(|advice| if let Advice::Text(text) = advice { Some(text.clone()) } else { None }),
        )
    }
}

impl std::error::Error for Error {}

/// A cause, and the ways out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// The file and the position in it, if it is about one.
    pub place: Option<String>,
    /// Empty where the advice says it all.
    pub cause: String,
    pub advice: Vec<Advice>,
}

/// A way out, or a remark on what the user chose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// It names none of our flags.
    Text(String),
    BeStrict,
    RaiseLimits,
    ListFormats,
    ReadAsFolded,
    GiveSymbolFolder,
    GiveKallsyms,
    GiveProgram,
    GiveSourceFolder,
    FoldWithLines,
    RecordWithLines,
    FoldWithModules,
    Scale(&'static str),
    /// With the names of the others.
    PickMetric(String),
    PickCommonMetric,
    PickMetricWithoutNegatives(String),
    PickRank(String),
    LargestOfRanks,
    /// So many whole events come before the cut.
    Salvage(u64),
    /// An event can be repaired by taking the quotes in one of its strings as text.
    SalvageQuotes,
    SeeTraceSizes,
    SizeLimitCut {
        dropped: String,
        kept: String,
    },
    SizeLimitTooSmall(u64),
    WindowNeedsTimes,
    WindowIsEmpty,
    /// Of so many samples.
    LabelFiltersLeftNone(u64),
    CountsMixWith(String),
    /// No input has had what a choice works on.
    Unused(ReadOption),
    /// This input, of this format, has not.
    UnusedHere(ReadOption, &'static str),
}

/// The choices that an input may give nothing to work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOption {
    Window,
    Metric,
    Count,
    Rank,
    NoRoot,
    RootWithPid,
    RootWithTid,
    KernelMarks,
    JitMarks,
    Addresses,
    Modules,
    Lines,
    SymbolFolder,
    Kallsyms,
    Program,
    Inlined,
    NotInlined,
}

impl Message {
    pub fn advise(mut self, advice: impl Into<Advice>) -> Message {
        self.advice.push(advice.into());
        self
    }

    /// One line. `word` may leave out advice that the reader cannot follow.
    pub fn to_text(&self, word: impl Fn(&Advice) -> Option<String>) -> String {
        let cause = Some(self.cause.clone()).filter(|cause| !cause.is_empty());
        let text = Vec::from_iter(cause.into_iter().chain(self.advice.iter().filter_map(word))).join("; ");
        self.place.as_ref().map_or(text.clone(), |place| format!("{place}: {text}"))
    }
}

impl From<String> for Message {
    fn from(cause: String) -> Message {
        Message { cause, ..Message::default() }
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Message {
    fn from(cause: &T) -> Message {
        cause.as_ref().to_owned().into()
    }
}

impl From<Advice> for Message {
    fn from(advice: Advice) -> Message {
        Message::default().advise(advice)
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Advice {
    fn from(text: &T) -> Advice {
        Advice::Text(text.as_ref().to_owned())
    }
}

/// More than this could never be printed.
const MAX_NOTES: usize = 200;

#[derive(Default)]
pub struct Log {
    strict: bool,
    file: String,
    problems: Option<Problems>,
    notes: Vec<Message>,
    unlisted: usize,
    stats: Vec<u8>,
}

/// What could not be read as it stood in the current file.
struct Problems {
    first_position: Position,
    first: String,
    remedy: &'static str,
    count: u64,
}

impl Log {
    pub fn new(strict: bool) -> Log {
        Log { strict, ..Log::default() }
    }

    /// An empty log that is as strict as this one.
    pub fn separate(&self) -> Log {
        Log::new(self.strict)
    }

    /// Runs `read`, whose notes and errors are about the file `name`.
    pub fn within<T>(&mut self, name: &str, read: impl FnOnce(&mut Log) -> Result<T>) -> Result<T> {
        name.clone_into(&mut self.file);
        let result = read(self).map_err(|error| error.in_file(name));
        if let (Some(problems), Ok(_)) = (self.problems.take(), &result) {
            let others = match problems.count {
                1 => String::new(),
                count => format!(" ({} such places in all)", grouped(count)),
            };
            let note = Message::from(format!("{}: {}{others}", problems.remedy, problems.first));
            self.note_at(problems.first_position, note.advise(Advice::BeStrict));
        }
        result
    }

    /// The name of the current file.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// A note about the whole run.
    pub fn note(&mut self, message: impl Into<Message>) {
        let message = message.into();
        if self.notes.len() == MAX_NOTES {
            self.unlisted += 1;
        } else if !self.notes.contains(&message) {
            self.notes.push(message);
        }
    }

    /// A note about the current file.
    pub fn note_at(&mut self, position: Position, message: impl Into<Message>) {
        self.note(Message { place: Some(format!("{}{position}", self.file)), ..message.into() });
    }

    /// Counts `count` places that were not read as they stood, and what was done about them. Only the first
    /// in a file is described. Under `--strict` it is an error.
    pub fn problems(
        &mut self,
        position: Position,
        count: u64,
        remedy: &'static str,
        describe: impl FnOnce() -> String,
    ) -> Result<()> {
        match &mut self.problems {
            Some(problems) => problems.count += count,
            None if self.strict => return Err(Error::failed(describe()).at(position)),
            None => self.problems = Some(Problems { first_position: position, first: describe(), remedy, count }),
        }
        Ok(())
    }

    /// Counts a line that cannot be read.
    pub fn skip_line(&mut self, number: u64, text: &[u8], cause: &str) -> Result<()> {
        self.problems(Position::Line(number), 1, "skipped", || format!("{cause}: {}", excerpt(text)))
    }

    /// The current file's first problem, as an error.
    pub fn first_problem(&self) -> Option<Error> {
        self.problems.as_ref().map(|problems| Error::failed(&problems.first).at(problems.first_position))
    }

    /// The notes, and how many more there were.
    pub fn notes(&self) -> (&[Message], usize) {
        (&self.notes, self.unlisted)
    }

    /// Adds lines to what `--stats` prints.
    pub fn add_stats(&mut self, lines: &[u8]) {
        self.stats.extend(lines);
    }

    pub fn stats(&self) -> &[u8] {
        &self.stats
    }
}
