//! The frames above a stack that say whose it is.

use crate::io::Result;
use crate::profile::{FrameId, LabelSetId, RootStyle, Tables, keys};

/// How much a format's own root frame says.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Root {
    None,
    #[default]
    Name,
    Pid,
    Tid,
}

impl Root {
    pub(super) fn shows_ids(self) -> bool {
        matches!(self, Root::Pid | Root::Tid)
    }

    /// Appends the format's root frames for a sample with these labels.
    pub(super) fn frames(self, tables: &mut Tables, set: LabelSetId, frames: &mut Vec<FrameId>) -> Result<()> {
        if self == Root::None {
            return Ok(());
        }
        for &(style, name) in &tables.labels.get(set).roots {
            if style == RootStyle::WithIdsOnly && !self.shows_ids() {
                continue;
            }
            let mut name = tables.strings.get(name).to_vec();
            if matches!(style, RootStyle::Process | RootStyle::MapKey) {
                name.iter_mut().filter(|byte| **byte == b' ').for_each(|blank| *blank = b'_');
            }
            if takes_ids(style) && self.shows_ids() {
                name.push(b'-');
                name.extend(tables.label(set, keys::PID).unwrap_or(b"?"));
                if self == Root::Tid {
                    name.push(b'/');
                    name.extend(tables.label(set, keys::TID).unwrap_or(b"?"));
                }
            }
            let name = if style == RootStyle::Thread { name.trim_ascii_end() } else { &name };
            frames.push(tables.frames.intern(name)?);
        }
        Ok(())
    }
}

pub(super) fn takes_ids(style: RootStyle) -> bool {
    matches!(style, RootStyle::Process | RootStyle::Thread | RootStyle::WithIdsOnly)
}

/// The frame that `--root-by` adds. Where a key has several values, it has them all.
pub(super) fn label_frame(tables: &mut Tables, set: LabelSetId, key: &[u8]) -> Result<FrameId> {
    let values = bstr::join(",", tables.labels_of(set).filter(|label| label.0 == key).map(|label| label.1));
    tables.frames.intern(&values)
}
