//! What the system's records have said so far.

use ahash::{HashMap, HashSet};

use super::names::Architecture;
use super::ordered::Ordered;
use super::slices::Slices;
use crate::io::text::counted;
use crate::io::{Log, Position, Result};
use crate::trace::perfetto::event::ProtoEvent;
use crate::trace::perfetto::machine::Machines;

#[derive(Default)]
pub struct System {
    pub(super) slices: Slices,
    pub(super) ordered: Ordered,
    /// By machine.
    pub(super) architectures: HashMap<u32, Architecture>,
    pub(super) has_system_calls: bool,
    /// The GPU's stages, as older drivers list them.
    pub(super) stage_names: Vec<Vec<u8>>,
    /// By uid.
    pub(super) packages: HashMap<u64, Vec<u8>>,
    /// The machine, pid and token of each frame that an app was expected to draw.
    pub(super) expected_frames: HashSet<(u32, u64, u64)>,
    pub(super) unread: u64,
}

impl System {
    pub fn finish(
        mut self,
        machines: &Machines,
        log: &mut Log,
        visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
    ) -> Result<()> {
        self.ordered.replay(&mut self.slices)?;
        let unended = self.slices.finish(machines, visit)?;
        if unended > 0 {
            log.note_at(Position::Whole, format!("left out {} of the system's with no end", counted(unended, "slice")));
        }
        if self.unread > 0 {
            let records = counted(self.unread, "record");
            log.note_at(
                Position::Whole,
                format!("left out {records} of drivers and services whose slices are not read"),
            );
        }
        Ok(())
    }
}
