//! Errors and notes for the user, as values.
//!
//! A `Message` is a place, a cause and advice. An `Error` ends the run with one, and the `Log` collects the ones that
//! do not. Only `cli` knows the flags, so advice that concerns a flag is an `Advice` value, which `cli` puts into
//! words.

use std::{fmt, io};

use indexmap::IndexSet;

use super::text::{counted, excerpt, grouped};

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
    /// The input is bad, or I/O failed.
    Failed,
    /// The input is truncated. The part before the cut may still be usable.
    CutOff,
    Usage,
    /// A check that the user asked for did not hold.
    CheckFailed,
    /// The reader of the output has closed its pipe.
    ClosedPipe,
}

/// An error that ends the run. The details are boxed, so that a `Result` on a hot path stays small.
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

    /// Wraps an I/O failure. `doing` starts the message, as in "cannot open".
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

    /// Sets the position, unless the error already has a file or a position.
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

    /// Adds a suggestion for how to get past the error.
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
    /// Leaves out the advice that names a flag, since only `cli` can word that.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self.message().to_text(|advice| if let Advice::Text(text) = advice { Some(text.clone()) } else { None }),
        )
    }
}

impl std::error::Error for Error {}

/// The content of a note or an error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// The file and the position that the message is about, if any.
    pub place: Option<String>,
    /// What happened. This is empty when the advice alone explains it.
    pub cause: String,
    pub advice: Vec<Advice>,
}

/// A suggested remedy, or a remark on the options that the user gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Advice that names none of our flags, and so is in words already.
    Text(String),
    BeStrict,
    RaiseLimits,
    ListFormats,
    ReadAsFolded,
    GiveSymbolFolder,
    GiveKallsyms,
    GiveProgram,
    GiveSourceFolder,
    ShowAddresses,
    FoldWithLines,
    RecordWithLines,
    FoldWithModules,
    Scale(&'static str),
    /// Holds the names of the other metrics.
    PickMetric(String),
    PickCommonMetric,
    PickMetricWithoutNegatives(String),
    PickRank(String),
    LargestOfRanks,
    LeaveOutAsyncTracks,
    /// The trace is truncated after this many whole events.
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
    /// The label filters matched none of this many samples.
    LabelFiltersLeftNone(u64),
    CountsMixWith(String),
    /// The option had no effect on any input.
    Unused(ReadOption),
    /// The option had no effect on the current input, which has the named format.
    UnusedHere(ReadOption, &'static str),
}

/// The reading options that can have no effect, because an input lacks what they work on.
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
    NameArguments,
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

    /// Formats the message as one line. `word` puts each piece of advice into words, or returns `None` to leave it out.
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

/// Further notes are only counted, since this many would already flood the terminal.
const MAX_NOTES: usize = 200;

/// Collects the notes and statistics that a tool prints when it ends.
#[derive(Default)]
pub struct Log {
    strict: bool,
    file: String,
    problems: Option<Problems>,
    notes: Vec<Note>,
    unlisted: usize,
    stats: Vec<u8>,
}

struct Note {
    message: Message,
    /// What a note on a whole file is about. Other files with a note on the same topic are only named.
    topic: Option<String>,
    other_files: IndexSet<String>,
    /// Whether the note of any of those files had other figures.
    figures_differ: bool,
}

impl Note {
    fn with_other_files(&self) -> Message {
        const MAX_NAMED: usize = 3;
        let mut message = self.message.clone();
        if !self.other_files.is_empty() {
            let mut files = Vec::from_iter(self.other_files.iter().take(MAX_NAMED).map(String::as_str)).join(", ");
            if let more @ 1.. = self.other_files.len().saturating_sub(MAX_NAMED) {
                files += &format!(" and {}", counted(more, "more file"));
            }
            let caveat = if self.figures_differ { ", with other figures" } else { "" };
            message.place = message.place.map(|first| format!("{first} (and likewise {files}{caveat})"));
        }
        message
    }
}

/// The places in the current file that had to be skipped or repaired. They end up in one note.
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

    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// Returns an empty log that is as strict as this one.
    pub fn separate(&self) -> Log {
        Log::new(self.strict)
    }

    /// Runs `read`, and attributes its notes and errors to the file `name`.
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

    /// Adds a note about the whole run.
    pub fn note(&mut self, message: impl Into<Message>) {
        self.add_note(message.into(), None);
    }

    /// Adds a note about the current file.
    pub fn note_at(&mut self, position: Position, message: impl Into<Message>) {
        let message = message.into();
        match position {
            Position::Whole => self.note_on_topic(format!("{message:?}"), message),
            _ => self.note(Message { place: Some(format!("{}{position}", self.file)), ..message }),
        }
    }

    /// Adds a note about the whole of the current file. If an earlier file has one on the same topic, that serves for both.
    pub fn note_on_topic(&mut self, topic: String, message: Message) {
        match self.notes.iter_mut().find(|note| note.topic.as_ref() == Some(&topic)) {
            Some(note) if note.message.place.as_ref() == Some(&self.file) => {}
            Some(note) => {
                note.other_files.insert(self.file.clone());
                note.figures_differ |= note.message.cause != message.cause;
            }
            None => self.add_note(Message { place: Some(self.file.clone()), ..message }, Some(topic)),
        }
    }

    fn add_note(&mut self, message: Message, topic: Option<String>) {
        if self.notes.len() == MAX_NOTES {
            self.unlisted += 1;
        } else if self.notes.iter().all(|note| note.message != message) {
            self.notes.push(Note { message, topic, other_files: IndexSet::new(), figures_differ: false });
        }
    }

    /// Counts `count` malformed places. `remedy` says what was done about them, such as "skipped". Only the first
    /// problem in a file is described, and under `--strict` it is an error.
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

    /// Returns the current file's first problem as an error.
    pub fn first_problem(&self) -> Option<Error> {
        self.problems.as_ref().map(|problems| Error::failed(&problems.first).at(problems.first_position))
    }

    /// Returns the notes, and the number of further ones that were only counted.
    pub fn notes(&self) -> (Vec<Message>, usize) {
        (self.notes.iter().map(Note::with_other_files).collect(), self.unlisted)
    }

    /// Adds lines to what `--stats` prints.
    pub fn add_stats(&mut self, lines: &[u8]) {
        self.stats.extend(lines);
    }

    pub fn stats(&self) -> &[u8] {
        &self.stats
    }
}
