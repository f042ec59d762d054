//! Notes for the user, gathered as values while a tool runs.

use super::text::{excerpt, grouped};
use super::{Advice, Error, Message, Position, Result};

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
