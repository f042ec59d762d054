//! The slices that Perfetto derives from system data, such as interrupts, system calls, binder, frames and GPU stages.
//!
//! These slices are paired separately, so that one with a lost end never takes the end of an application's slice. They
//! are reported after the last packet. `trace-strip` does not need them, since it treats their records like any other
//! kernel event.

mod kernel;
mod ordered;
mod packets;

use std::hash::{DefaultHasher, Hash, Hasher};

use ahash::{HashMap, HashSet, RandomState};
use indexmap::IndexSet;

use super::event::ProtoEvent;
use super::tracks::Machines;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Log, Position, Result};
use crate::profile::{Id, Interner, Nanos, id_type};
use crate::proto::wire::{Field, fields_of};
use crate::trace::Phase;
use crate::trace::event::{Role, fingerprint};
use crate::trace::pairs::{Pair, Pairing, Payload, PayloadWords, SliceBoundary};
use kernel::Architecture;
use ordered::DeferredRecords;

/// Collects the system records of a trace, and derives slices from them.
#[derive(Default)]
pub struct SystemSlices {
    pub(super) slices: SliceBuilder,
    pub(super) ordered: DeferredRecords,
    /// The architecture of each machine, by its id.
    pub(super) architectures: HashMap<u32, Architecture>,
    pub(super) has_system_calls: bool,
    /// The names of the GPU's render stages, as older drivers list them.
    pub(super) stage_names: Vec<Vec<u8>>,
    /// The names of Android packages, by uid.
    pub(super) packages: HashMap<u64, Vec<u8>>,
    /// The machine, pid and token of each frame that an app was expected to draw.
    pub(super) expected_frames: HashSet<(u32, u64, u64)>,
    /// The number of records that hold slices of a kind that is not read.
    pub(super) unread: u64,
    /// The number of GPU stages that name a queue which the trace does not define.
    pub(super) without_queue: u64,
}

impl SystemSlices {
    pub fn finish(
        mut self,
        machines: &Machines,
        log: &mut Log,
        visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
    ) -> Result<()> {
        self.ordered.replay(&mut self.slices)?;
        let unmatched_begins = self.slices.finish(machines, visit)?;
        if unmatched_begins > 0 {
            log.note_at(
                Position::Whole,
                format!("left out {} of the system's with no end", counted(unmatched_begins, "slice")),
            );
        }
        if self.without_queue > 0 {
            let stages = counted(self.without_queue, "GPU stage");
            log.note_at(Position::Whole, format!("left out {stages} whose queue the trace does not define"));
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

id_type!(pub NameId);

/// When and where a record was written.
#[derive(Clone, Copy)]
pub struct RecordContext {
    pub machine: u32,
    pub time: i64,
    pub cpu: u32,
    pub tid: i32,
}

/// The track on which a derived slice belongs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    /// The slice nests among the slices of the thread with this tid.
    Thread(i32),
    /// The slice is on a track that has a title and a number, such as that of a CPU.
    Track(&'static str, u32),
    /// The slice is a span in which no code runs, such as the lifetime of a buffer.
    Async,
}

/// Returns the fields 1 to `N` of a message, so that a pattern can name them in order. A missing field is zero or
/// empty.
pub fn first_fields<const N: usize>(message: &[u8]) -> Result<[Field<'_>; N]> {
    Ok(fields_of(message, std::array::from_fn(|index| index as u32 + 1))?.map(Option::unwrap_or_default))
}

/// The pairing payload of a begin, as indexes into `SliceBuilder`. An end has the default, which is never read.
#[derive(Clone, Copy, Default)]
struct SliceLabel {
    name: usize,
    lane: usize,
}

impl Payload for SliceLabel {
    fn to_words(self) -> PayloadWords {
        [self.name as u64, self.lane as u64]
    }

    fn from_words([name, lane]: PayloadWords) -> SliceLabel {
        SliceLabel { name: name as usize, lane: lane as usize }
    }
}

/// Pairs the begins and ends of derived slices.
#[derive(Default)]
pub struct SliceBuilder {
    pairing: Pairing<SliceLabel>,
    names: Interner<NameId>,
    lanes: IndexSet<(u32, Lane), RandomState>,
    whole_slices: u64,
}

/// Slices are reported in the order of their keys, so this hash must be the same in every run.
fn pairing_key(machine: u32, key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (machine, key).hash(&mut hasher);
    hasher.finish()
}

impl SliceBuilder {
    pub fn name_id(&mut self, name: &[u8]) -> Result<NameId> {
        self.names.intern(name)
    }

    pub fn name(&self, id: NameId) -> &[u8] {
        self.names.get(id)
    }

    /// Begins a slice. Its end must be given the same `key`.
    pub fn begin(&mut self, at: RecordContext, key: impl Hash, lane: Lane, name: impl AsRef<[u8]>) -> Result<()> {
        let boundary = self.begin_boundary(at, lane, name.as_ref())?;
        self.pairing.add_boundary(pairing_key(at.machine, key), true, boundary)
    }

    /// Begins an async slice, unless one with this key is open already.
    pub fn begin_once(&mut self, at: RecordContext, key: impl Hash, name: impl AsRef<[u8]>) -> Result<()> {
        let mut boundary = self.begin_boundary(at, Lane::Async, name.as_ref())?;
        boundary.set_unnestable();
        self.pairing.add_boundary(pairing_key(at.machine, key), true, boundary)
    }

    fn begin_boundary(&mut self, at: RecordContext, lane: Lane, name: &[u8]) -> Result<SliceBoundary<SliceLabel>> {
        let lane = TABLE_ENTRIES.intern(&mut self.lanes, &(at.machine, lane))?;
        let label = SliceLabel { name: self.names.intern(name)?.index(), lane };
        Ok(SliceBoundary::new(Some(Nanos::new(at.time.into())), true, label))
    }

    /// Ends the latest open slice with this key, if there is one.
    pub fn end(&mut self, at: RecordContext, key: impl Hash) -> Result<()> {
        self.pairing.add_boundary(
            pairing_key(at.machine, key),
            true,
            SliceBoundary::new(Some(Nanos::new(at.time.into())), false, SliceLabel::default()),
        )
    }

    /// Ends the slice for the state that `key` was in, and begins one for its new state.
    pub fn change(&mut self, at: RecordContext, key: impl Hash + Copy, name: impl AsRef<[u8]>) -> Result<()> {
        self.end(at, key)?;
        self.begin(at, key, Lane::Async, name)
    }

    /// Adds a slice whose duration is known. One of zero length is an instant, and is ignored.
    pub fn add(&mut self, at: RecordContext, lane: Lane, name: impl AsRef<[u8]>, nanos: u64) -> Result<()> {
        if nanos == 0 {
            return Ok(());
        }
        self.whole_slices += 1;
        self.begin(at, self.whole_slices, lane, name)?;
        self.end(RecordContext { time: at.time.saturating_add_unsigned(nanos), ..at }, self.whole_slices)
    }

    /// Calls `visit` with each slice as a complete event, and returns the number of slices that never ended.
    pub fn finish(self, machines: &Machines, visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<u64> {
        let mut unmatched_begins = 0;
        let mut emitted = 0_u64;
        self.pairing.finish(|pair| {
            let (begin, end) = match pair {
                Pair::Matched { begin, end } => (begin, end),
                Pair::UnmatchedBegin(_) => {
                    unmatched_begins += 1;
                    return Ok(());
                }
                _ => return Ok(()),
            };
            let SliceLabel { name, lane } = begin.payload;
            let (machine, lane) = self.lanes[lane];
            let tracks = &machines[&machine].tracks;
            let [start, end] = [begin, end].map(|boundary| boundary.time().unwrap_or_default().get() as i64);
            let slice = ProtoEvent {
                phase: Phase::Complete,
                name: self.names.get(NameId::from_index(name)),
                category: b"system",
                time: Some(start),
                duration: end.saturating_sub(start),
                is_derived: true,
                ..tracks.new_event()
            };
            emitted += 1;
            match lane {
                Lane::Thread(tid) => {
                    let tid = i64::from(tid);
                    let pid = tracks.pids.get(&tid).copied();
                    visit(&ProtoEvent { pid, tid: Some(tid), track: tracks.key_of_tid(Some(tid)), ..slice })
                }
                Lane::Track(title, number) => {
                    let name = format!("{title} {number}");
                    visit(&ProtoEvent { track: fingerprint((machine, lane)), track_name: name.as_bytes(), ..slice })
                }
                Lane::Async => visit(&ProtoEvent { track: fingerprint((lane, emitted)), role: Role::Async, ..slice }),
            }
        })?;
        Ok(unmatched_begins)
    }
}
