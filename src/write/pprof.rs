//! Writes pprof's protocol buffer, gzipped as that format asks. Each frame becomes one location, and each metric a
//! sample type.

use std::io::Write;

use ahash::RandomState;
use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use prost::encoding::{bytes, int64, message, uint64};

use crate::io::text::listed;
use crate::io::{Advice, Error, Log, Output, Result};
use crate::profile::{ColumnId, FrameId, Id, LabelSetId, Memo, MetricId, Profile, RowId, Scale, Unit, Weight, Weights};
use crate::proto::pprof::{Function, Label, Line, Location, Mapping, Sample, ValueType, field};
use crate::symbol::FrameInfo;

/// The usual level of 6 makes the file a little smaller, and takes longer than all the rest of the export.
const LEVEL: u32 = 2;
/// The compressor has a cost for each call, so it is given this many bytes at a time.
const BUFFER_SIZE: usize = 64 << 10;

pub fn write(profile: &Profile, output: &mut Output, log: &mut Log) -> Result<()> {
    let types = sample_types(profile, log)?;
    let mut gzip = (!output.is_compressed()).then(|| GzEncoder::new(Vec::new(), Compression::new(LEVEL)));
    let failed = |error| Error::io("cannot compress", &error);
    let write = |field: &[u8]| match &mut gzip {
        Some(gzip) => {
            gzip.write_all(field).map_err(failed)?;
            output.write(&std::mem::take(gzip.get_mut()))
        }
        None => output.write(field),
    };
    Encoder { profile, write, strings: Table::from_iter([&b""[..]]), buffer: Vec::new() }.encode(&types)?;
    gzip.map_or(Ok(()), |gzip| output.write(&gzip.finish().map_err(failed)?))
}

type Table<T> = IndexSet<T, RandomState>;

/// Returns the id of an entry, which is added if it is new. pprof's ids count from 1.
fn id_in<T: std::hash::Hash + Eq>(table: &mut Table<T>, entry: T) -> u64 {
    table.insert_full(entry).0 as u64 + 1
}

struct Encoder<'a, W> {
    profile: &'a Profile,
    write: W,
    strings: Table<&'a [u8]>,
    buffer: Vec<u8>,
}

impl<'a, W: FnMut(&[u8]) -> Result<()>> Encoder<'a, W> {
    fn string(&mut self, text: &'a [u8]) -> u64 {
        self.strings.insert_full(text).0 as u64
    }

    fn put(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        encode(&mut self.buffer);
        if self.buffer.len() >= BUFFER_SIZE {
            (self.write)(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    fn put_message(&mut self, field: u32, value: &impl Message) -> Result<()> {
        self.put(|buffer| message::encode(field, value, buffer))
    }

    fn encode(mut self, types: &[SampleType<'a>]) -> Result<()> {
        let Profile { tree, weights, recording, .. } = self.profile;
        for kind in types {
            let kind = ValueType { name: self.string(kind.name), unit: self.string(kind.unit.as_bytes()) };
            self.put_message(field::SAMPLE_TYPE, &kind)?;
        }
        let default_type = self.string(types[0].name);
        let mut locations = Vec::new();
        let mut location_ids = Memo::default();
        let mut sample = Sample::default();
        for row in (0..weights.len()).map(RowId::from_index) {
            let values = types.iter().map(|kind| kind.value(weights, row)).collect::<Result<Vec<_>>>()?;
            if values.iter().all(|&value| value == 0) {
                continue;
            }
            sample.location_ids.clear();
            for frame in tree.frames_up(weights.node(row)) {
                let add_location = || {
                    locations.push(frame);
                    Ok(locations.len() as u64)
                };
                sample.location_ids.push(location_ids.get_or(frame, add_location)?);
            }
            sample.values = values;
            sample.labels = self.labels(weights.labels(row));
            self.put_message(field::SAMPLE, &sample)?;
        }
        for (field, time) in [(field::TIME_NANOS, recording.date), (field::DURATION_NANOS, recording.length)] {
            if let Some(nanos) = time.and_then(|time| i64::try_from(time.get()).ok()) {
                self.put(|buffer| int64::encode(field, &nanos, buffer))?;
            }
        }
        self.put_locations(&locations)?;
        for string in std::mem::take(&mut self.strings) {
            self.put(|buffer| bytes::encode(field::STRING, &string.to_vec(), buffer))?;
        }
        self.put(|buffer| uint64::encode(field::DEFAULT_SAMPLE_TYPE, &default_type, buffer))?;
        (self.write)(&self.buffer)
    }

    fn labels(&mut self, set: LabelSetId) -> Vec<Label> {
        let tables = &self.profile.tables;
        let mut labels = Vec::new();
        for (label, (key, value)) in tables.labels.get(set).labels.iter().zip(tables.labels_of(set)) {
            let number = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
            let key = self.string(key);
            match label.unit.zip(number) {
                Some((unit, number)) => {
                    labels.push(Label { key, text: 0, number, unit: self.string(tables.strings.get(unit)) })
                }
                None if value.is_empty() => continue,
                None => labels.push(Label { key, text: self.string(value), number: 0, unit: 0 }),
            }
        }
        labels
    }

    fn put_locations(&mut self, frames: &[FrameId]) -> Result<()> {
        let tables = &self.profile.tables;
        let mut modules = Table::default();
        let mut functions = Table::default();
        for (&frame, id) in frames.iter().zip(1..) {
            let FrameInfo { name, file, line, module, .. } = tables.frames.info(frame);
            // In a frame that is only text, brackets with no line in them may be part of the name.
            let name =
                if line.is_some() || tables.frames.is_described(frame) { name } else { tables.frames.name(frame) };
            let function_id = id_in(&mut functions, (name, file));
            let mapping_id = if module.is_empty() { 0 } else { id_in(&mut modules, module) };
            let lines = vec![Line { function_id, line: line.unwrap_or(0) }];
            self.put_message(field::LOCATION, &Location { id, mapping_id, address: 0, lines })?;
        }
        for (module, id) in modules.into_iter().zip(1..) {
            let file = self.string(module);
            self.put_message(field::MAPPING, &Mapping { id, file, has_functions: true, ..Mapping::default() })?;
        }
        for ((name, file), id) in functions.into_iter().zip(1..) {
            // With no system name, pprof leaves a name as it is.
            let function = Function { id, name: self.string(name), system_name: 0, file: self.string(file) };
            self.put_message(field::FUNCTION, &function)?;
        }
        Ok(())
    }
}

pub struct SampleType<'a> {
    pub name: &'a [u8],
    pub unit: &'a str,
    values: Values,
    to_nanoseconds: Option<Scale>,
}

#[derive(Clone, Copy)]
enum Values {
    Chosen,
    /// The numbers of samples behind the chosen weights.
    Counts,
    Other(MetricId),
}

impl Values {
    fn of(self, weights: &Weights, row: RowId) -> Weight {
        match self {
            Values::Chosen => weights.tally(row, ColumnId::MAIN).weight,
            Values::Counts => weights.tally(row, ColumnId::MAIN).samples.min(i64::MAX as u64).into(),
            Values::Other(metric) => weights.other_tally(row, metric).weight,
        }
    }
}

/// Returns the sample types, with the chosen metric first. pprof's values are whole numbers, so any other metric that
/// has fractions is left out, with a note.
pub fn sample_types<'a>(profile: &'a Profile, log: &mut Log) -> Result<Vec<SampleType<'a>>> {
    let Profile { tables, weights, unit, .. } = profile;
    let are_weights_counts = profile.stacks().all(|(_, tally)| tally.weight == tally.samples.into());
    let has_counts = profile.stacks().all(|(_, tally)| tally.samples > 0);
    let name = match (tables.metrics.chosen_name(), unit) {
        (Some(name), _) if name != b"samples" => name,
        (_, Some(time)) if time.seconds().is_some() => b"time",
        (_, Some(size)) if size.name() == "bytes" => b"space",
        (_, Some(unit)) if *unit != Unit::samples() => unit.name().as_bytes(),
        _ if has_counts && !are_weights_counts => b"weight",
        _ => b"samples",
    };
    let mut types = vec![SampleType::new(name, unit.as_ref(), Values::Chosen, weights)];
    types[0].check(weights)?;
    let mut left_out = Vec::new();
    for (id, metric) in tables.metrics.iter().filter(|(_, metric)| !metric.is_chosen) {
        let other = SampleType::new(&metric.name, metric.unit.as_ref(), Values::Other(id), weights);
        if types.iter().all(|known| known.name != other.name) && other.check(weights).is_ok() {
            types.push(other);
        } else {
            left_out.push(other.name);
        }
    }
    if has_counts && types.iter().all(|known| known.name != b"samples") {
        types.push(SampleType::new(b"samples", None, Values::Counts, weights));
    }
    left_out.retain(|&name| types.iter().all(|known| known.name != name));
    if !left_out.is_empty() {
        log.note(format!("pprof holds whole numbers, so the export lacks {}", listed(left_out)));
    }
    Ok(types)
}

impl<'a> SampleType<'a> {
    fn new(name: &'a [u8], unit: Option<&'a Unit>, values: Values, weights: &Weights) -> SampleType<'a> {
        let has_fraction = || (0..weights.len()).any(|row| !values.of(weights, RowId::from_index(row)).is_whole());
        // Seconds are so seldom whole that they are always converted, which keeps the unit the same from run to run.
        let needs_conversion = |unit: &&Unit| unit.name() == "seconds" || unit.is_unusual_time() || has_fraction();
        let to_nanoseconds =
            unit.filter(|unit| unit.seconds().is_some()).filter(needs_conversion).and_then(Unit::nanoseconds);
        let unit = match unit {
            _ if to_nanoseconds.is_some() => "nanoseconds",
            Some(unit) if unit.name().as_bytes() != name || unit.bytes().or(unit.seconds()).is_some() => unit.name(),
            _ => "count",
        };
        SampleType { name, unit, values, to_nanoseconds: to_nanoseconds.map(Scale::whole) }
    }

    fn weight(&self, weights: &Weights, row: RowId) -> Result<Weight> {
        let weight = self.values.of(weights, row);
        match self.to_nanoseconds {
            // A clock has no finer steps, so what is left of a nanosecond comes from floating point or from sharing out.
            Some(scale) => scale
                .apply(weight)
                .map(|nanoseconds| u64::try_from(nanoseconds.rounded()).map_or(nanoseconds, Weight::from)),
            None => Ok(weight),
        }
    }

    pub fn value(&self, weights: &Weights, row: RowId) -> Result<i64> {
        whole(self.weight(weights, row)?)
    }

    /// Checks that each value fits in pprof's 64 bits, and that their sum does.
    fn check(&self, weights: &Weights) -> Result<()> {
        let mut sum = Weight::ZERO;
        for row in (0..weights.len()).map(RowId::from_index) {
            let weight = self.weight(weights, row)?;
            whole(weight)?;
            sum = sum.checked_add(weight)?;
        }
        whole(sum).map(drop)
    }
}

fn whole(weight: Weight) -> Result<i64> {
    let (cause, scale) = match i64::try_from(weight.rounded()) {
        Ok(whole) if weight.is_whole() => return Ok(whole),
        Ok(_) => ("holds whole numbers", "1e9"),
        Err(_) => ("holds numbers under 2^63", "1e-9"),
    };
    Err(Error::failed(format!("pprof {cause}, and {weight} is not one")).advise(Advice::Scale(scale)))
}
