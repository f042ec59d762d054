//! A file's names. Each is given once with a number, and then by the number alone.

use ahash::HashMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{parse_number, split_while};
use crate::io::{Error, Result};
use crate::profile::{Interner, id_type};

id_type!(pub NameId);

/// What valgrind calls an object or a file that it does not know.
pub const UNKNOWN: &[u8] = b"???";

/// Objects, files and functions are numbered apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NameKind {
    Object,
    File,
    Function,
}

#[derive(Default)]
pub struct Names {
    pub texts: Interner<NameId>,
    numbered: HashMap<(NameKind, u64), NameId>,
}

impl Names {
    /// `name`, `(7) name`, or `(7)`.
    pub fn read(&mut self, kind: NameKind, value: &[u8]) -> Result<NameId> {
        let Some((number, mut name)) = split_number(value) else { return self.texts.intern(value) };
        if name.is_empty() {
            match self.numbered.get(&(kind, number)) {
                Some(&known) => return Ok(known),
                // Old versions of valgrind give no name to the object of anonymous code.
                None if kind == NameKind::Object => name = UNKNOWN,
                None => return Err(Error::failed(format!("name {number} is used, and was not given before"))),
            }
        }
        let id = self.texts.intern(name)?;
        TABLE_ENTRIES.reserve_entry(&mut self.numbered)?.insert((kind, number), id);
        Ok(id)
    }

    /// Another run numbers its names afresh.
    pub fn forget_numbers(&mut self) {
        self.numbered.clear();
    }
}

fn split_number(value: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = split_while(value.strip_prefix(b"(")?, |byte| byte.is_ascii_digit());
    Some((parse_number(digits)?, rest.strip_prefix(b")")?.trim_ascii_start()))
}
