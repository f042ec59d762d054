//! The events that were recorded. Each has its own layout of samples.

use ahash::HashMap;
use byteorder::LittleEndian;
use linux_perf_data::Endianness;
use linux_perf_data::linux_perf_event_reader::{PerfEventAttr, RecordParseInfo, SamplingPolicy, get_record_id};

use super::record::Record;
use super::refusals::{damaged, unsupported};
use super::sample::SampleLayout;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::DeclaredMetric;
use crate::read::common::bytes::Fields;
use crate::read::emit::Emitter;
use crate::read::formats::perf::facts::event_metric;

/// By their numbers, for a recording that has lost its names.
const HARDWARE_EVENTS: [&str; 6] =
    ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
const SOFTWARE_EVENTS: [&str; 7] =
    ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults"];

pub struct Event {
    pub attributes: PerfEventAttr,
    pub parse_info: RecordParseInfo,
    pub layout: SampleLayout,
    name: Vec<u8>,
    /// Declared at its first sample.
    metric: Option<DeclaredMetric>,
}

impl Event {
    /// What a sample weighs, given the period that it states.
    #[inline]
    pub fn weight(&self, stated: Option<u64>) -> u64 {
        match (stated, self.attributes.sampling_policy) {
            _ if self.layout.is_tracepoint => 1,
            (Some(period), _) => period,
            (None, SamplingPolicy::Period(period)) => period.get(),
            (None, _) => 1,
        }
    }

    #[inline]
    pub fn metric(&mut self, emit: &mut Emitter<'_>) -> Result<DeclaredMetric> {
        if let Some(metric) = self.metric {
            return Ok(metric);
        }
        let metric = event_metric(&self.name, !self.layout.is_tracepoint, emit)?;
        if self.name.starts_with(b"offcpu-time") && self.layout.has_raw_data() && metric.is_chosen() {
            return Err(unsupported("off-CPU samples that BPF has packed"));
        }
        Ok(*self.metric.insert(metric))
    }
}

#[derive(Default)]
pub struct Events {
    pub list: Vec<Event>,
    /// An event has an id for each CPU or thread.
    by_id: HashMap<u64, usize>,
}

impl Events {
    pub fn add(&mut self, description: &[u8], ids: &[u8]) -> Result<()> {
        let unknown = || damaged("an event is of no known kind");
        let (attributes, _) = PerfEventAttr::parse::<_, LittleEndian>(description).map_err(|_| unknown())?;
        let parse_info = RecordParseInfo::new(&attributes, Endianness::LittleEndian);
        let layout = SampleLayout::new(description)?;
        let name = plain_name(description).ok_or_else(unknown)?;
        for &id in ids.as_chunks().0 {
            TABLE_ENTRIES.reserve_entry(&mut self.by_id)?.insert(u64::from_le_bytes(id), self.list.len());
        }
        TABLE_ENTRIES.push(&mut self.list, Event { attributes, parse_info, layout, name: name.into(), metric: None })
    }

    pub fn set_name(&mut self, index: usize, name: &[u8]) {
        if let Some(event) = self.list.get_mut(index).filter(|_| !name.is_empty()) {
            event.name = name.to_vec();
        }
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The event that a record is from. All events keep their ids at the same place in a record.
    #[inline]
    pub fn of(&self, record: Record<'_>) -> Option<usize> {
        let first = self.list.first()?;
        if self.list.len() == 1 {
            return Some(0);
        }
        match get_record_id::<LittleEndian>(record.kind, record.body.into(), &first.parse_info.id_parse_info) {
            // What perf itself makes up at the start has none.
            None | Some(0) => Some(0),
            Some(id) => self.with_id(id),
        }
    }
}

fn plain_name(description: &[u8]) -> Option<String> {
    let mut fields = Fields(description);
    let kind = fields.u32()?;
    let _size = fields.u32()?;
    let config = fields.u64()?;
    let known = match kind {
        0 => HARDWARE_EVENTS.get(config as u32 as usize),
        1 => SOFTWARE_EVENTS.get(config as usize),
        _ => None,
    };
    Some(known.map_or_else(|| format!("event-{kind}-{config:#x}"), |name| name.to_string()))
}
