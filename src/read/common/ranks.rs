//! Splits the log of a parallel job by the tag that its launcher puts before each rank's lines.
//!
//! ```text
//! [rank3]:TEXT            torchrun, with any role's name
//! [1,3]<stderr>:TEXT      mpirun --tag-output
//! [3] TEXT                mpiexec -l
//!  3: TEXT                srun -l
//! ```
//!
//! The ranks take turns, so each one's lines are collected under `TMPDIR`, and then read as a file of their own.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use super::unwrap::HeaderFinder;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::parse_decimal;
use crate::io::{Input, Line, Lines, Result, Spool};

/// The first header must come within this many bytes. Detection has left no more than that before it.
const MAX_PREAMBLE: usize = 16 << 20;
/// A rank's text is moved to the spool in pieces of about this size.
const PIECE_BYTES: usize = 8 << 10;

/// Matches a tag of any launcher at the end of a text.
static LAST_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let tags = r"\[(?<role>[A-Za-z_][\w-]*?)[0-9]+\]: ?|(?<ompi>\[[0-9]+,[0-9]+\]<std(?:out|err)>: ?)|(?<mpich>\[[0-9]+\] )|[0-9]+: ";
    Regex::new(&format!(r"(?-u)(?:^|[ \t:])(?<tag>{tags})$")).expect("the pattern is valid")
});

/// The tags of one log.
pub struct Tags {
    /// Its group `rank` is the rank, and its group `out` is there in a tag of stdout.
    pattern: Regex,
    /// The launcher tags each write, and so may put a tag in the middle of a line.
    tags_each_write: bool,
    /// The log puts a prefix of its own before the tag.
    has_prefix: bool,
}

impl Tags {
    /// Returns `None` unless the first header of a thread stands directly behind a tag. Nothing is consumed.
    /// `writes_in_pieces` says that the dump's writer uses several writes for one line.
    pub fn of(input: &mut Input, finder: HeaderFinder, writes_in_pieces: bool) -> Result<Option<Tags>> {
        let mut start = 0;
        while start < MAX_PREAMBLE {
            let rest = &input.buffered()[start..];
            let Some(length) = rest.find_byte(b'\n') else {
                if input.fill()? {
                    continue;
                }
                break;
            };
            let line = rest[..length].trim_ascii_end();
            if let Some(header) = finder.find(line) {
                return Ok(Tags::ending(&line[..header], writes_in_pieces));
            }
            start += length + 1;
        }
        Ok(None)
    }

    fn ending(prefix: &[u8], writes_in_pieces: bool) -> Option<Tags> {
        // Most dumps have no tag, and need not wait for the pattern to be compiled.
        let may_be_tag =
            matches!(prefix.trim_ascii_end(), [.., b'0'..=b'9' | b']' | b'>', b':'] | [.., b'0'..=b'9', b']']);
        let found = may_be_tag.then(|| LAST_TAG.captures(prefix))??;
        let tag = found.name("tag")?;
        let blank = if tag.as_bytes().ends_with(b" ") { " ?" } else { "" };
        let is_srun = ["role", "ompi", "mpich"].iter().all(|group| found.name(group).is_none());
        let before = &prefix[..tag.start()];
        // A time of day ends in a number and a colon too.
        if is_srun && before.ends_with(b":") {
            return None;
        }
        let pattern = match found.name("role") {
            Some(role) => format!(r"\[{}(?<rank>[0-9]+)\]:{blank}", role.as_bytes().as_bstr()),
            None if found.name("ompi").is_some() => {
                format!(r"\[[0-9]+,(?<rank>[0-9]+)\]<std(?:(?<out>out)|err)>:{blank}")
            }
            None if is_srun => r"(?:^|[ \t])(?<rank>[0-9]+):(?: |$)".into(),
            None => r"\[(?<rank>[0-9]+)\](?: |$)".into(),
        };
        Some(Tags {
            pattern: Regex::new(&format!("(?-u){pattern}")).ok()?,
            tags_each_write: writes_in_pieces && !is_srun && found.name("role").is_none(),
            has_prefix: !before.trim_ascii().is_empty(),
        })
    }

    /// Reads the rest of the input. Lines with no tag are the launcher's own, and are left out.
    pub fn split(&self, input: &mut Input) -> Result<Vec<RankText>> {
        let mut spool = Spool::default();
        let mut streams = BTreeMap::<(u64, bool), Stream>::new();
        while let Some(line) = input.line()? {
            let mut tags = self
                .pattern
                .captures_iter(line.text)
                .take(if self.tags_each_write { usize::MAX } else { 1 })
                .peekable();
            let start_of = |tag: &Captures<'_>| tag.get_match().start();
            if tags.peek().is_none_or(|first| !self.has_prefix && !line.text[..start_of(first)].trim_ascii().is_empty())
            {
                continue;
            }
            while let Some(tag) = tags.next() {
                let Some(rank) = parse_decimal(&tag["rank"]) else { continue };
                TABLE_ENTRIES.check(streams.len())?;
                let stream = streams.entry((rank, tag.name("out").is_some())).or_default();
                stream.pending.extend(&line.text[tag.get_match().end()..tags.peek().map_or(line.text.len(), start_of)]);
                if tags.peek().is_none() {
                    stream.pending.extend(line.ended.then_some(b'\n'));
                    TABLE_ENTRIES.push(&mut stream.line_numbers, line.number)?;
                }
                if stream.pending.len() >= PIECE_BYTES {
                    stream.move_to(&mut spool)?;
                }
            }
        }
        streams.values_mut().try_for_each(|stream| stream.move_to(&mut spool))?;
        let spool = Arc::new(spool);
        let text_of = |((rank, _), Stream { mut pieces, line_numbers, .. }): ((u64, bool), Stream)| {
            pieces.reverse();
            RankText { rank, line_numbers, bytes: Pieces { spool: spool.clone(), pieces } }
        };
        Ok(streams.into_iter().map(text_of).collect())
    }
}

/// What one rank has written to stdout, or to stderr.
#[derive(Default)]
struct Stream {
    pieces: Vec<Range<u64>>,
    pending: Vec<u8>,
    line_numbers: Vec<u64>,
}

impl Stream {
    fn move_to(&mut self, spool: &mut Spool) -> Result<()> {
        self.pieces.push(spool.len()..spool.len() + self.pending.len() as u64);
        spool.append(&std::mem::take(&mut self.pending))
    }
}

pub struct RankText {
    pub rank: u64,
    pub bytes: Pieces,
    /// For each of the rank's lines, the number of the log's line on which it ends.
    pub line_numbers: Vec<u64>,
}

/// Reads ranges of a spool as one stream.
pub struct Pieces {
    spool: Arc<Spool>,
    /// The next range is the last.
    pieces: Vec<Range<u64>>,
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.pieces.pop_if(|piece| piece.is_empty()).is_some() {}
        let Some(piece) = self.pieces.last_mut() else { return Ok(0) };
        let count = buffer.len().min((piece.end - piece.start) as usize);
        self.spool.read_at(piece.start, &mut buffer[..count]).map_err(|error| io::Error::other(error.to_string()))?;
        piece.start += count as u64;
        Ok(count)
    }
}

/// Gives a rank's lines the numbers that they have in the log, for the notes about them.
pub struct Renumbered<'a> {
    pub lines: &'a mut dyn Lines,
    pub numbers: &'a [u64],
}

impl Lines for Renumbered<'_> {
    fn next(&mut self) -> Result<Option<Line<'_>>> {
        let in_log = |own: u64| self.numbers.get(own as usize - 1).or(self.numbers.last()).copied().unwrap_or(own);
        Ok(self.lines.next()?.map(|line| Line { number: in_log(line.number), ..line }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launchers_tag_is_told_from_a_logs_own_prefix() {
        let tags = [
            "[rank3]:",
            "[default0]:[rank3]: ",
            "[1,3]<stderr>:",
            "[1,3]<stdout>: ",
            "[3] ",
            " 3: ",
            "May 1 host app: 003: ",
        ];
        for prefix in tags {
            let found = Tags::ending(prefix.as_bytes(), false).unwrap().pattern.captures_iter(prefix.as_bytes()).last();
            assert_eq!(parse_decimal(&found.unwrap()["rank"]), Some(3), "{prefix}");
        }
        for prefix in ["", "> ", "host app[640]: ", "12:00:01: ", "[3] INFO ", "[2026-01-01 12:00:01] "] {
            assert!(Tags::ending(prefix.as_bytes(), false).is_none(), "{prefix}");
        }
    }
}
