//! What the filters, the pairing and the reports know of an event, whatever its format.
//!
//! Reading the events of a trace in either format.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::LazyLock;

use ahash::RandomState;

use super::Phase;
use super::json::system_trace;
use super::{json, perfetto};
use crate::io::{Input, Log, Position, Result};
use crate::json::Reader;
use crate::profile::Nanos;

/// A field is decoded when it is asked for. Empty texts are not known.
pub trait Event {
    fn phase(&self) -> Phase;
    fn name(&self) -> Cow<'_, [u8]>;
    /// Several are joined by commas.
    fn category(&self) -> Cow<'_, [u8]>;
    fn pid(&self) -> Cow<'_, [u8]>;
    fn tid(&self) -> Cow<'_, [u8]>;
    /// Of the flow, memory dump or V8 profile that it is part of.
    fn id(&self) -> Cow<'_, [u8]>;
    fn timestamp(&self) -> Option<Nanos>;
    /// Of an `X`.
    fn duration(&self) -> Nanos;
    /// Whether a complete event gives no duration at all. Older versions of Chrome wrote unfinished slices that way.
    fn lacks_duration(&self) -> bool {
        false
    }
    /// Its thread's CPU time: so far at a begin or an end, and for an `X` within it.
    fn thread_time(&self) -> Option<Nanos>;
    /// The value at a path of keys within its arguments.
    fn argument_text(&self, path: &[impl AsRef<str>]) -> Option<Cow<'_, [u8]>>;
    /// The bytes that it takes in the trace.
    fn size(&self) -> u64;

    /// Stands for the track on which it nests among others: a thread's, or one of its own.
    fn track(&self) -> u64;

    /// Stands for its pid and tid, or for its track if it has neither.
    fn thread_key(&self) -> u64 {
        thread_track(&self.pid(), &self.tid())
    }

    /// Pids and tids hold within one machine.
    fn machine(&self) -> u32 {
        0
    }

    /// Whether it begins nothing while a slice with its pairing key is open.
    fn is_unnestable(&self) -> bool {
        false
    }

    /// For a begin or an end. In JSON an end closes the latest begin with its key, whatever their names.
    fn name_hash(&self) -> NameHash {
        NameHash::default()
    }

    fn role(&self) -> Role {
        Role::Plain
    }

    /// Of a track that belongs to no thread.
    fn track_name(&self) -> &[u8] {
        b""
    }

    /// Its time, if that can be the trace's first.
    fn time_for_origin(&self) -> Option<Nanos>;

    /// Whether it only serves to debug Chrome's memory dumps.
    fn is_memory_diagnostic(&self) -> bool {
        false
    }

    fn kind(&self) -> Kind {
        Kind::Event
    }

    /// A begin and its end have the same.
    fn pairing_key(&self) -> u64 {
        if self.phase().is_sync_boundary() { self.track() } else { fingerprint((self.track(), self.name())) }
    }

    /// In the phases of threads, of async slices, or the older ones of those.
    fn begins(&self) -> bool {
        self.phase().is_begin()
    }

    fn ends(&self) -> bool {
        self.phase().is_end()
    }
}

/// A protobuf trace also holds data that no filter but a window applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Event,
    /// The scheduler's and the kernel's other events, which a size limit drops as it does instants.
    Kernel,
    /// A packet of another kind. It has no time if others may depend on it, and a size limit then leaves it.
    Unknown,
}

/// What a slice is, where that decides how it nests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A call that PyTorch's tracer of Python has recorded.
    PythonCall,
    /// A range that the user of PyTorch has named. One Python call starts it, and another ends it.
    UserRange,
    /// It is no function, and only says what kind of samples its parent's own time is made of.
    SampleKind,
    /// It is written as a whole slice, and is on no stack.
    Async,
}

/// dotnet-trace ends every stack in a frame that says whether the thread ran managed code. Gives that kind of code.
pub fn dotnet_sample_kind(name: &[u8]) -> Option<&'static [u8]> {
    match name {
        b"CPU_TIME" => Some(b"managed"),
        b"UNMANAGED_CODE_TIME" => Some(b"unmanaged"),
        _ => None,
    }
}

/// Short hashes of a name and of a category, each of which is 0 if there is none.
///
/// In protobuf, an end that has either closes the latest begin with the same. If two hashes collide, it closes the latest
/// begin, as an end with neither does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct NameHash(pub u32);

impl NameHash {
    pub const BITS: u32 = 24;
    const CATEGORY_BITS: u32 = 8;

    #[inline]
    pub fn of(name: &[u8], category: &[u8]) -> NameHash {
        let name = short_hash(name, NameHash::BITS - NameHash::CATEGORY_BITS);
        NameHash(name << NameHash::CATEGORY_BITS | short_hash(category, NameHash::CATEGORY_BITS))
    }

    /// Whether an end with this identity can close a begin with that one.
    #[inline]
    pub fn closes(self, begin: NameHash) -> bool {
        let parts = |name_hash: NameHash| (name_hash.0 >> NameHash::CATEGORY_BITS, name_hash.0 as u8);
        let ((name, category), (begin_name, begin_category)) = (parts(self), parts(begin));
        (name == 0 || begin_name == 0 || name == begin_name) && (category == 0 || category == begin_category)
    }
}

/// Hashes the length of a text and its first and last eight bytes, in the same way in every run. Only the empty text gives 0.
#[inline(always)]
fn short_hash(text: &[u8], bits: u32) -> u32 {
    const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let word = match (text.first_chunk(), text.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from_le_bytes(first).wrapping_mul(ODD_MULTIPLIER) ^ u64::from_be_bytes(last)
        }
        _ => match (text.first_chunk(), text.last_chunk()) {
            (Some(&first), Some(&last)) => {
                u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
            }
            _ if text.is_empty() => return 0,
            _ => u64::from(u32::from_le_bytes([text[0], text[text.len() / 2], text[text.len() - 1], 0])),
        },
    };
    ((word.wrapping_add((text.len() as u64) << 32).wrapping_mul(ODD_MULTIPLIER) >> (u64::BITS - bits)) as u32).max(1)
}

pub trait EventVisitor {
    /// Whether it adds slices up. It is then also shown those that are made from the system's records.
    const WANTS_SYSTEM_SLICES: bool = false;

    fn event(&mut self, event: &impl Event) -> Result<()>;

    /// Whether every event must come with its pid and tid. In protobuf, that can take reading far ahead.
    fn needs_pid_and_tid(&self) -> bool {
        true
    }

    /// After the last event: the pid and tid of a track whose events came without them.
    fn resolve_track_owner(&mut self, _owner: &impl Event) {}
}

/// A hash that stands for an id. Its key is new in each run, so nothing may be ordered by it.
#[inline]
pub fn fingerprint(id: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(id)
}

/// The track of a thread that has no other.
pub fn thread_track(pid: &[u8], tid: &[u8]) -> u64 {
    fingerprint([pid, tid])
}

/// `salvage` reads what there is of a trace that was cut off, where that is else an error.
pub fn read_events(input: &mut Input, visitor: &mut impl EventVisitor, salvage: bool, log: &mut Log) -> Result<()> {
    if perfetto::is_trace(input)? {
        perfetto::read_events(input, visitor, salvage, log)?;
        return Ok(());
    }
    let mut visitor = JsonAdapter { visitor, has_unread_system_trace: false };
    json::walk(input, &mut visitor, salvage, log)?;
    if visitor.has_unread_system_trace {
        log.note_at(Position::Whole, system_trace::UNREAD);
    }
    Ok(())
}

/// Passes the events of a JSON document to an `EventVisitor`, and ignores the text around them.
struct JsonAdapter<'a, V> {
    visitor: &'a mut V,
    has_unread_system_trace: bool,
}

impl<V: EventVisitor> json::Visitor for JsonAdapter<'_, V> {
    #[inline(always)]
    fn event(&mut self, event: &json::JsonEvent<'_>) -> Result<()> {
        self.visitor.event(event)
    }

    fn read_key(&mut self, key: &[u8], reader: &mut Reader<'_>) -> Result<bool> {
        if key != system_trace::KEY || !V::WANTS_SYSTEM_SLICES {
            return Ok(false);
        }
        if !system_trace::read(reader, self.visitor)? {
            self.has_unread_system_trace = true;
        }
        Ok(true)
    }
}
