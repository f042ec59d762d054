//! Errors as values: what went wrong, and where.

use std::fmt;
use std::io;

use super::message::{Advice, Message};
use super::text::grouped;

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
