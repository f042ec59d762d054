//! Notes for the user, gathered as values while a tool runs.

use super::text::{excerpt, grouped};
use super::{Error, Result, Spot};

/// More than this could never be printed.
const MOST_NOTES: usize = 200;

#[derive(Default)]
pub struct Log {
    strict: bool,
    file: String,
    flaws: Option<Flaws>,
    notes: Vec<String>,
    unlisted: usize,
    stats: Vec<u8>,
}

/// What could not be read as it stood in the current file.
struct Flaws {
    first_spot: Spot,
    first: String,
    remedy: &'static str,
    count: u64,
}

impl Log {
    pub fn new(strict: bool) -> Log {
        Log { strict, ..Log::default() }
    }

    /// A log that is as strict as this one, and that nobody reads.
    pub fn muted(&self) -> Log {
        Log::new(self.strict)
    }

    /// Runs `read`, whose notes and errors are about the file `name`.
    pub fn within<T>(&mut self, name: &str, read: impl FnOnce(&mut Log) -> Result<T>) -> Result<T> {
        name.clone_into(&mut self.file);
        let result = read(self).map_err(|error| error.in_file(name));
        if let (Some(flaws), Ok(_)) = (self.flaws.take(), &result) {
            let others = match flaws.count {
                1 => String::new(),
                count => format!(" ({} such places in all)", grouped(count)),
            };
            self.note_at(
                flaws.first_spot,
                &format!("{}: {}{others}; --strict makes this an error", flaws.remedy, flaws.first),
            );
        }
        result
    }

    /// A note about the whole run.
    pub fn note(&mut self, message: String) {
        if self.notes.len() == MOST_NOTES {
            self.unlisted += 1;
        } else if !self.notes.contains(&message) {
            self.notes.push(message);
        }
    }

    /// A note about the current file.
    pub fn note_at(&mut self, spot: Spot, message: &str) {
        self.note(format!("{}{spot}: {message}", self.file));
    }

    /// Counts `count` places that were not read as they stood, and what was done about them. Only the first
    /// in a file is described. Under `--strict` it is an error.
    pub fn flaws(
        &mut self,
        spot: Spot,
        count: u64,
        remedy: &'static str,
        describe: impl FnOnce() -> String,
    ) -> Result<()> {
        match &mut self.flaws {
            Some(flaws) => flaws.count += count,
            None if self.strict => return Err(Error::failed(describe()).at(spot)),
            None => self.flaws = Some(Flaws { first_spot: spot, first: describe(), remedy, count }),
        }
        Ok(())
    }

    /// Counts a line that cannot be read.
    pub fn skip_line(&mut self, number: u64, text: &[u8], cause: &str) -> Result<()> {
        self.flaws(Spot::Line(number), 1, "skipped", || format!("{cause}: {}", excerpt(text)))
    }

    /// The current file's first flaw, as an error.
    pub fn first_flaw(&self) -> Option<Error> {
        self.flaws.as_ref().map(|flaws| Error::failed(&flaws.first).at(flaws.first_spot))
    }

    /// The notes, and how many more there were.
    pub fn notes(&self) -> (&[String], usize) {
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
