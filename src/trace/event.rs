//! The view of a trace event that both formats share, and the function that reads a trace of either format.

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

/// A trace event, as the filters, the pairing and the reports see it. A field is decoded when it is asked for, and a
/// text that the trace does not give is empty.
pub trait Event {
    fn phase(&self) -> Phase;
    fn name(&self) -> Cow<'_, [u8]>;
    /// The event's categories, joined by commas.
    fn category(&self) -> Cow<'_, [u8]>;
    fn pid(&self) -> Cow<'_, [u8]>;
    fn tid(&self) -> Cow<'_, [u8]>;
    /// The id of the flow, memory dump or V8 profile that the event belongs to.
    fn id(&self) -> Cow<'_, [u8]>;
    fn timestamp(&self) -> Option<Nanos>;
    /// The duration of a complete event.
    fn duration(&self) -> Nanos;
    /// Whether a complete event gives no duration, or one that is no number. Older versions of Chrome wrote unfinished slices that way.
    fn lacks_duration(&self) -> bool {
        false
    }
    /// The thread's CPU time: its running total at a begin or an end, or the amount used within a complete event.
    fn thread_time(&self) -> Option<Nanos>;
    /// The value at a path of keys within the event's arguments.
    fn argument_text(&self, path: &[impl AsRef<str>]) -> Option<Cow<'_, [u8]>>;
    /// The number of bytes that the event takes in the trace.
    fn size(&self) -> u64;

    /// A key for the track on which the event nests. That is a thread's track, or an async one.
    fn track(&self) -> u64;

    /// A key for the event's pid and tid, or for its track if it has neither.
    fn thread_key(&self) -> u64 {
        thread_track(&self.pid(), &self.tid())
    }

    /// The machine that recorded the event. Pids and tids are unique only within one machine.
    fn machine(&self) -> u32 {
        0
    }

    /// Whether the event's track belongs to a thread without being the thread's own, so that their slices overlap.
    fn is_beside_thread(&self) -> bool {
        false
    }

    /// Whether this begin is ignored while another slice with its pairing key is open.
    fn is_unnestable(&self) -> bool {
        false
    }

    /// The hash by which an end finds its begin. JSON has none, since there an end closes the latest begin with its
    /// pairing key whatever their names.
    fn name_hash(&self) -> NameHash {
        NameHash::default()
    }

    fn role(&self) -> Role {
        Role::Plain
    }

    /// The name of the event's track, if that belongs to no thread.
    fn track_name(&self) -> &[u8] {
        b""
    }

    /// The event's time, if it counts towards the start of the trace.
    fn time_for_origin(&self) -> Option<Nanos>;

    /// Whether the event is one of Chrome's `memory-infra` diagnostics, which only serve to debug memory dumps.
    fn is_memory_diagnostic(&self) -> bool {
        false
    }

    fn kind(&self) -> Kind {
        Kind::Event
    }

    /// A key that a begin shares with its end.
    fn pairing_key(&self) -> u64 {
        if self.phase().is_sync_boundary() { self.track() } else { fingerprint((self.track(), self.name())) }
    }

    fn begins(&self) -> bool {
        self.phase().is_begin()
    }

    fn ends(&self) -> bool {
        self.phase().is_end()
    }
}

/// Tells events from the other data in a protobuf trace, to which only the time window applies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Event,
    /// An ftrace event that is no atrace mark, such as a context switch. A size limit drops these as it does instants.
    Kernel,
    /// A packet of any other kind. If later packets may depend on it, it has no time, and a size limit keeps it.
    Unknown,
}

/// The kinds of slice that need special treatment when slices are nested.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// A call that PyTorch's Python tracer has recorded.
    PythonCall,
    /// A PyTorch `user_annotation` range. One Python call starts it, and another ends it.
    UserRange,
    /// A pseudo-frame of dotnet-trace, which only says what kind of code its parent's self time was spent in.
    SampleKind,
    /// An async slice that is reported as a complete event. It is on no thread's stack.
    Async,
    /// The time that clang has spent in a header. Newer versions write it as an async span.
    Header,
    /// The slice that PyTorch's profiler adds for the whole recording, on a track that is no thread.
    WholeRecording,
    /// A kernel, a copy or a fill that has run on a GPU.
    GpuWork,
    /// A call of CUDA's or ROCm's runtime or driver, which may have launched work on a GPU.
    GpuCall,
}

/// A path of keys within an event's arguments.
pub type ArgumentPath = Vec<String>;

/// Parses a path such as `data.url` or `args.data.url`.
pub fn argument_path(text: &str) -> ArgumentPath {
    text.strip_prefix("args.").unwrap_or(text).split('.').map(String::from).collect()
}

/// Appends the event's value at each of `paths` to a name, after a blank. Returns whether it has any.
#[inline]
pub fn add_arguments(event: &impl Event, paths: &[ArgumentPath], name: &mut Cow<'_, [u8]>) -> bool {
    let length = name.len();
    for value in paths.iter().filter_map(|path| event.argument_text(path)) {
        name.to_mut().extend([b" ", &*value].into_iter().flatten());
    }
    name.len() > length
}

/// dotnet-trace ends every stack in a pseudo-frame that says whether the thread ran managed code. If `name` is such a
/// frame, returns that kind of code.
pub fn dotnet_sample_kind(name: &[u8]) -> Option<&'static [u8]> {
    match name {
        b"CPU_TIME" => Some(b"managed"),
        b"UNMANAGED_CODE_TIME" => Some(b"unmanaged"),
        _ => None,
    }
}

/// Short hashes of an event's name and category. Each is 0 if the text is empty.
///
/// In protobuf, an end that has a name or a category closes the latest begin that matches it. A collision only makes
/// the end close a more recent begin, as an end with neither would.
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

    /// Whether an end with this hash can close a begin with the hash `begin`.
    #[inline]
    pub fn closes(self, begin: NameHash) -> bool {
        let parts = |name_hash: NameHash| (name_hash.0 >> NameHash::CATEGORY_BITS, name_hash.0 as u8);
        let ((name, category), (begin_name, begin_category)) = (parts(self), parts(begin));
        (name == 0 || begin_name == 0 || name == begin_name) && (category == 0 || category == begin_category)
    }
}

/// Hashes the length of a text and its first and last eight bytes, in the same way in every run. Only the empty text gives 0.
#[inline]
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

/// Receives the events of a trace in file order. Slices that are derived from system data come last.
pub trait EventVisitor {
    /// Whether the visitor adds up slices, and so also wants those that are derived from ftrace and other system data.
    const WANTS_SYSTEM_SLICES: bool = false;

    /// Whether the visitor wants the stack samples and the heap profiles of a protobuf trace.
    const WANTS_STACK_PROFILES: bool = false;

    fn event(&mut self, event: &impl Event) -> Result<()>;

    /// Whether every event must come with its pid and tid. In protobuf, that can take reading far ahead.
    fn needs_pid_and_tid(&self) -> bool {
        true
    }

    /// Whether the following events must come with their thread's CPU time. In protobuf, that takes following every
    /// counter. Once this has returned false it must not return true again, since the counters are incremental.
    fn needs_thread_time(&self) -> bool {
        false
    }

    /// Called after the last event, with the pid and tid of each track whose events came without them.
    fn resolve_track_owner(&mut self, _owner: &impl Event) {}
}

/// Hashes an id to 64 bits. The hash key is random in each run, so no output may be ordered by the result.
#[inline]
pub fn fingerprint(id: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(id)
}

/// Returns the key of a thread's default track.
pub fn thread_track(pid: &[u8], tid: &[u8]) -> u64 {
    fingerprint([pid, tid])
}

/// Passes every event of a JSON or protobuf trace to `visitor`. A truncated trace is an error, unless `salvage` is set.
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
