//! Which descriptors of tracks `--max-size` can leave out.

use ahash::HashMap;

use super::machine::Machines;
use super::numbers::track_descriptor::{COUNTER, PROCESS, THREAD, UUID};
use super::packet::Packet;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::proto::wire::fields_of;
use crate::trace::budget::{Priority, SizeTable};
use crate::trace::event::fingerprint;

/// A machine's id, and a uuid.
type TrackId = (u32, u64);

/// For each track, the highest priority of the events that need its descriptor. The first pass finds those.
#[derive(Default)]
pub struct TrackNeeds {
    priorities: HashMap<TrackId, Priority>,
    /// The bytes that dropping a track's descriptors would save.
    sizes: HashMap<TrackId, u64>,
}

impl TrackNeeds {
    pub fn add_use(&mut self, machine: u32, uuid: u64, priority: Priority) -> Result<()> {
        let highest = TABLE_ENTRIES.room_in(&mut self.priorities)?.entry((machine, uuid)).or_insert(priority);
        *highest = priority.max(*highest);
        Ok(())
    }

    pub fn add_descriptor(&mut self, descriptor: &Descriptor, bytes: usize) -> Result<()> {
        let (machine, uuid) = descriptor.track;
        if descriptor.is_owner {
            return self.add_use(machine, uuid, Priority::HIGHEST);
        }
        *TABLE_ENTRIES.room_in(&mut self.sizes)?.entry(descriptor.track).or_default() += bytes as u64;
        Ok(())
    }

    /// Passes each track's priority on to its ancestors, and adds the descriptors that may go to `table`.
    pub fn finish(&mut self, machines: &Machines, table: &mut SizeTable) -> Result<()> {
        let mut used = Vec::from_iter(self.priorities.iter().map(|(&track, &priority)| (priority, track)));
        // With the highest first, each ancestor is raised only once.
        used.sort_unstable();
        for (priority, (machine, mut uuid)) in used.into_iter().rev() {
            let parent_of = |uuid| machines.get(&machine)?.tracks.by_uuid.get(&uuid)?.parent;
            while let Some(parent) = parent_of(uuid).filter(|&parent| self.priority_of((machine, parent)) < priority) {
                self.add_use(machine, parent, priority)?;
                uuid = parent;
            }
        }
        for (&track, &bytes) in &self.sizes {
            let priority = self.priority_of(track);
            if priority != Priority::LOWEST && priority != Priority::HIGHEST {
                table.add(priority, bytes)?;
            }
        }
        Ok(())
    }

    pub fn priority_of(&self, track: TrackId) -> Priority {
        self.priorities.get(&track).copied().unwrap_or(Priority::LOWEST)
    }
}

pub struct Descriptor {
    pub track: TrackId,
    /// It is of a thread or of a process.
    is_owner: bool,
    /// It says no more than its track's last one.
    pub is_repeated: bool,
}

/// By track: the fingerprint of its last descriptor.
#[derive(Default)]
pub struct LastDescriptors(HashMap<TrackId, u64>);

impl LastDescriptors {
    /// A writer describes its tracks again each time that it clears its state. Only a counter's has to be there again.
    pub fn add(&mut self, packet: &Packet<'_>) -> Result<Descriptor> {
        let [uuid, counter, thread, process] = fields_of(packet.data.bytes(), [UUID, COUNTER, THREAD, PROCESS])?;
        let track = (packet.machine(), uuid.unwrap_or_default().value);
        let own = fingerprint(packet.data.bytes());
        let is_repeated = counter.is_none() && TABLE_ENTRIES.room_in(&mut self.0)?.insert(track, own) == Some(own);
        Ok(Descriptor { track, is_owner: thread.or(process).is_some(), is_repeated })
    }
}
