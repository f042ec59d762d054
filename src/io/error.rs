//! Errors as values: what went wrong, and where.

use std::fmt;
use std::io;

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
    message: String,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Details { kind, file: None, position: Position::Whole, message: message.into() }))
    }

    pub fn failed(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Error {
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
    pub fn advise(mut self, advice: &str) -> Error {
        self.0.message = format!("{}; {advice}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.0.file {
            write!(f, "{file}{}: ", self.0.position)?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}
