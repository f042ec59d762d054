//! The names that a JIT compiler writes to `/tmp/perf-PID.map`: an address, a size and a name on each line.
//!
//! ```text
//! 7f3a10002c40 1e0 JS:*render view.js:12
//! ```

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bstr::ByteSlice;

use super::files::{Store, open_regular};
use super::spans::Spans;
use crate::io::text::{first_word, parse_hex};

pub struct JitMap<'s> {
    path: PathBuf,
    store: &'s Store,
    names: Spans<&'s [u8]>,
    /// How long the file was when it was last read, and where its last whole line ended.
    length: u64,
    whole_lines: u64,
}

impl<'s> JitMap<'s> {
    pub fn open(path: PathBuf, store: &'s Store) -> std::io::Result<JitMap<'s>> {
        let file = open_regular(&path)?;
        let mut map = JitMap { path, store, names: Spans::default(), length: 0, whole_lines: 0 };
        map.read_on(&file)?;
        Ok(map)
    }

    /// A program that is still running adds to its map, so that is read on where it has no name yet.
    pub fn find(&mut self, address: u64) -> Option<&'s [u8]> {
        if self.names.find(address).is_none() && self.path.metadata().ok()?.len() > self.length {
            self.read_on(&open_regular(&self.path).ok()?).ok()?;
        }
        self.names.find(address).map(|span| span.value)
    }

    fn read_on(&mut self, file: &File) -> std::io::Result<()> {
        self.length = file.metadata()?.len();
        let mut text = vec![0; self.length.saturating_sub(self.whole_lines) as usize];
        file.read_exact_at(&mut text, self.whole_lines)?;
        self.whole_lines += text.rfind_byte(b'\n').map_or(0, |newline| newline as u64 + 1);
        for (start, size, name) in self.store.keep(text).lines().filter_map(parse_line) {
            self.names.insert(start, size, name);
        }
        Ok(())
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let hex = |word: &[u8]| parse_hex(word.strip_prefix(b"0x").unwrap_or(word));
    let (start, rest) = first_word(line);
    let (size, name) = first_word(rest);
    Some((hex(start)?, hex(size)?, Some(name.trim_ascii()).filter(|name| !name.is_empty())?))
}
