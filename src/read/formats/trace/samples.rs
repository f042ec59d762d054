//! The stack samples that a JSON trace may hold: a V8 profile, in chunks or whole, or the top-level `samples` and
//! `stackFrames` tables that Hermes writes.
//!
//! ```text
//! {"ph": "P", "name": "ProfileChunk", "pid": 1, "id": "0x1", "args": {"data": {"cpuProfile": {…}, "timeDeltas": […]}}}
//! {"ph": "I", "name": "CpuProfile", "pid": 1, "args": {"data": {"cpuProfile": {"nodes": […], "samples": […]}}}}
//! "samples": [{"ts": "1000", "pid": 1, "tid": "2", "sf": 2}], "stackFrames": {"2": {"name": "flush", "parent": 1}}
//! ```

use ahash::HashMap;
use indexmap::IndexMap;

use super::threads::{ThreadId, Threads};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, excerpt};
use crate::io::{Error, Position, Result};
use crate::json::{self, items, member, members, text_of};
use crate::profile::{DeclaredMetric, Id, Interner, LabelSetId, Memo, Nanos, Sample, Tally, Weight, id_type};
use crate::read::common::parents::{MissingParents, ParentTable};
use crate::read::common::replay::Replay;
use crate::read::common::v8::{V8Metrics, V8Profile, parse_micros};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::trace::Event;
use crate::trace::Phase;
use crate::trace::json::JsonEvent;

id_type! {
    /// A key of `stackFrames`, which may be any text.
    FrameKey
}

#[derive(Default)]
struct Chunked {
    profile: V8Profile,
    /// The thread of the profile's `Profile` event. Another thread writes the chunks.
    thread: Option<ThreadId>,
}

#[derive(Default)]
pub struct Samples {
    /// The chunked V8 profiles, by pid and id.
    chunked: IndexMap<[Vec<u8>; 2], Chunked>,
    whole: Vec<(V8Profile, ThreadId)>,
    frame_keys: Interner<FrameKey>,
    frame_table: ParentTable,
    table_samples: Vec<(FrameKey, ThreadId, Option<Nanos>)>,
    /// The weights other than 1, by index in `table_samples`. Most writers have none.
    table_weights: HashMap<usize, Weight>,
}

fn list<'a>(object: Option<&'a [u8]>, key: &str) -> impl Iterator<Item = &'a [u8]> {
    items(object.and_then(|object| member(object, key)).unwrap_or_default())
}

/// Adds an event's `args.data` to a profile. A chunk has its time deltas beside `cpuProfile`, and a whole profile has
/// them inside.
fn add_data(profile: &mut V8Profile, data: Option<&[u8]>, emit: &mut Emitter<'_>) -> Result<()> {
    let inner = data.and_then(|data| member(data, "cpuProfile"));
    list(inner, "nodes").try_for_each(|node| profile.add_node(node, emit))?;
    list(inner, "samples").try_for_each(|sample| profile.add_sample(sample))?;
    if emit.needs.exact_lines {
        list(data, "lines").try_for_each(|line| profile.add_line(line))?;
    }
    let mut deltas = list(data, "timeDeltas").chain(list(inner, "timeDeltas"));
    deltas.try_for_each(|delta| profile.add_delta(parse_micros(delta)?))
}

impl Samples {
    pub fn is_carried_by(event: &JsonEvent<'_>) -> bool {
        match event.phase {
            Phase::Sample => matches!(&*event.name(), b"Profile" | b"ProfileChunk"),
            Phase::Instant | Phase::ScopedInstant => {
                *event.name() == *b"CpuProfile" && event.argument(&["data", "cpuProfile"]).is_some()
            }
            _ => false,
        }
    }

    pub fn add_event(&mut self, event: &JsonEvent<'_>, threads: &mut Threads, emit: &mut Emitter<'_>) -> Result<()> {
        let data = event.argument(&["data"]);
        if event.phase != Phase::Sample {
            let mut profile = V8Profile::default();
            add_data(&mut profile, data, emit)?;
            return TABLE_ENTRIES.push(&mut self.whole, (profile, threads.id_of(&event.pid(), &event.tid())?));
        }
        let chunked = self.chunked.entry([event.pid().into_owned(), event.id().into_owned()]).or_default();
        if *event.name() == *b"Profile" {
            chunked.thread = Some(threads.id_of(&event.pid(), &event.tid())?);
            return Ok(());
        }
        add_data(&mut chunked.profile, data, emit)
    }

    pub fn add_table_sample(&mut self, sample: &[u8], threads: &mut Threads) -> Result<()> {
        let [pid, tid, frame, time, weight] =
            members(sample, ["pid", "tid", "sf", "ts", "weight"]).map(|value| text_of(value.unwrap_or_default()));
        let thread = threads.id_of(&pid, &tid)?;
        let leaf = self.frame_keys.intern(&frame)?;
        if !matches!(&*weight, b"" | b"null" | b"1") {
            let parsed = str::from_utf8(&weight).ok().and_then(|text| text.parse().ok());
            let weight =
                parsed.ok_or_else(|| Error::failed(format!("a sample has the weight {}", excerpt(&weight))))?;
            TABLE_ENTRIES.reserve_entry(&mut self.table_weights)?.insert(self.table_samples.len(), weight);
        }
        TABLE_ENTRIES.push(&mut self.table_samples, (leaf, thread, Nanos::parse(&time, 3)))
    }

    pub fn read_frame_table(&mut self, json: &mut json::Reader<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        json.each_member(|key, json| {
            let id = self.frame_keys.intern(key)?.index() as i64;
            let entry = json.value()?;
            let name = text_of(member(entry, "name").unwrap_or_default());
            self.frame_table.define(id, Some(emit.frame(FrameInfo::plain(&name))?))?;
            if let Some(parent) = member(entry, "parent").filter(|&parent| parent != b"null") {
                self.frame_table.link(id, self.frame_keys.intern(&text_of(parent))?.index() as i64)?;
            }
            Ok(())
        })
    }

    pub fn report(&self, threads: &Threads, metric: DeclaredMetric, emit: &mut Emitter<'_>) -> Result<()> {
        let chunked = self.chunked.values().map(|chunked| (&chunked.profile, chunked.thread));
        let mut missing = self.report_table(threads, metric, emit)?;
        for (profile, thread) in chunked.chain(self.whole.iter().map(|(profile, thread)| (profile, Some(*thread)))) {
            let labels = thread.map_or(Ok(LabelSetId::default()), |thread| threads.labels(thread, None, emit))?;
            let metrics = V8Metrics { samples: Some(metric), time: None };
            missing += profile.emit(&profile.nodes.resolve(MissingParents::Expected)?, metrics, labels, emit)?;
        }
        if missing == 0 || !metric.is_chosen() {
            return Ok(());
        }
        let describe = || format!("{} whose frames are not in the recording", counted(missing, "sample"));
        emit.log.problems(Position::Whole, 1, "skipped", describe)
    }

    /// Emits the entries of `samples`, and returns how many were left out because their frames are missing.
    fn report_table(&self, threads: &Threads, metric: DeclaredMetric, emit: &mut Emitter<'_>) -> Result<u64> {
        let nodes = self.frame_table.resolve(MissingParents::Expected)?;
        let first = self.table_samples.iter().filter_map(|&(.., time)| time).min().unwrap_or_default();
        let mut replay = Replay::new(&nodes.tree, emit, |frame, stack| stack.push(frame));
        let mut label_sets = Memo::<ThreadId, LabelSetId>::default();
        let mut missing = 0;
        for (index, &(leaf, thread, time)) in self.table_samples.iter().enumerate() {
            let Some(node) = nodes.stack(leaf.index() as i64)? else {
                missing += 1;
                continue;
            };
            let labels = label_sets.get_or(thread, || threads.labels(thread, None, emit))?;
            let weight = self.table_weights.get(&index).copied().unwrap_or(Weight::ONE);
            let sample = Sample::new(metric, Tally::sampled(weight, 1));
            replay.sample(node, Sample { labels, time: time.map(|time| time - first), ..sample }, emit)?;
        }
        Ok(missing)
    }
}
