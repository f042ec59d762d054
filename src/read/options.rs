//! What the user can ask of a reader.

use std::str::FromStr;

use super::Format;
use crate::profile::{Scale, Window};
use crate::symbol::NameStyle;

#[derive(Default)]
pub struct Options {
    /// `None` detects the format of each input.
    pub format: Option<&'static Format>,
    pub root: Root,
    pub mark_kernel: bool,
    pub mark_jit: bool,
    pub addresses: bool,
    pub metric: Option<String>,
    pub count: bool,
    pub rank: Option<Rank>,
    /// `None` tidies native symbols, and leaves finished names alone.
    pub names: Option<NameStyle>,
    pub lines: bool,
    pub window: Option<Window>,
    pub skip_idle: bool,
    pub threads: usize,
    pub scale: Option<Scale>,
    /// Folded lines have two weights, before and after.
    pub two_weights: bool,
}

/// What the root frame says of where a sample was taken.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Root {
    None,
    #[default]
    Name,
    Pid,
    Tid,
}

impl Root {
    /// Appends `-PID` or `-PID/TID` to a name, as asked; `?` for one that is not known.
    pub(super) fn add_ids(self, name: &mut Vec<u8>, pid: Option<&[u8]>, tid: Option<&[u8]>) {
        if matches!(self, Root::Pid | Root::Tid) {
            name.push(b'-');
            name.extend(pid.unwrap_or(b"?"));
        }
        if self == Root::Tid {
            name.push(b'/');
            name.extend(tid.unwrap_or(b"?"));
        }
    }

    /// The root frame of a process, with blanks written `_`.
    pub(super) fn spell(self, name: &mut Vec<u8>, process: &[u8], pid: Option<&[u8]>, tid: Option<&[u8]>) {
        name.clear();
        name.extend(process.iter().map(|&byte| if byte == b' ' { b'_' } else { byte }));
        self.add_ids(name, pid, tid);
    }
}

/// Which of a parallel program's ranks to show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rank {
    One(u64),
    Sum,
    Mean,
    Max,
}

impl FromStr for Rank {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Rank, Self::Err> {
        match text {
            "sum" => Ok(Rank::Sum),
            "mean" => Ok(Rank::Mean),
            "max" => Ok(Rank::Max),
            _ => text.parse().map(Rank::One).map_err(|_| "expected a rank's number, sum, mean or max"),
        }
    }
}
