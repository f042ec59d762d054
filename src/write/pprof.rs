//! pprof's protocol buffer, gzipped as that format asks. Each frame is one location.

use std::io::Write;

use ahash::RandomState;
use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use prost::encoding::{bytes, message, uint64};

use super::numbering::Numbering;
use crate::io::{Advice, Error, Output, Result};
use crate::profile::{ColumnId, FrameId, LabelSetId, Profile, Unit, Weight};
use crate::proto::pprof::{Function, Label, Line, Location, Mapping, Sample, ValueType, field};
use crate::symbol::FrameParts;

pub fn write(profile: &Profile, output: &mut Output) -> Result<()> {
    profile.stacks().try_for_each(|(_, tally)| whole(tally.weight).map(drop))?;
    whole(profile.total())?;
    let mut gzip = (!output.is_compressed()).then(|| GzEncoder::new(Vec::new(), Compression::default()));
    let failed = |error| Error::io("cannot compress", &error);
    let write = |field: &[u8]| match &mut gzip {
        Some(gzip) => {
            gzip.write_all(field).map_err(failed)?;
            output.write(&std::mem::take(gzip.get_mut()))
        }
        None => output.write(field),
    };
    Encoder { profile, write, strings: Table::from_iter([&b""[..]]), buffer: Vec::new() }.encode()?;
    gzip.map_or(Ok(()), |gzip| output.write(&gzip.finish().map_err(failed)?))
}

fn whole(weight: Weight) -> Result<i64> {
    let (cause, scale) = match i64::try_from(weight.rounded()) {
        Ok(whole) if weight.is_whole() => return Ok(whole),
        Ok(_) => ("holds whole numbers", "1e9"),
        Err(_) => ("holds numbers under 2^63", "1e-9"),
    };
    Err(Error::failed(format!("pprof {cause}, and {weight} is not one")).advise(Advice::Scale(scale)))
}

/// The sample type's name and unit.
fn sample_type(unit: Option<&Unit>) -> [&str; 2] {
    match unit {
        Some(time) if time.seconds().is_some() => ["time", time.name()],
        Some(size) if size.name() == "bytes" => ["space", "bytes"],
        other => [other.map_or("samples", Unit::name), "count"],
    }
}

type Table<T> = IndexSet<T, RandomState>;

/// Ids count from 1.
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
        self.buffer.clear();
        encode(&mut self.buffer);
        (self.write)(&self.buffer)
    }

    fn put_message(&mut self, field: u32, value: &impl Message) -> Result<()> {
        self.put(|buffer| message::encode(field, value, buffer))
    }

    /// Gives the index of its name.
    fn put_type(&mut self, [name, unit]: [&'a str; 2]) -> Result<u64> {
        let kind = ValueType { name: self.string(name.as_bytes()), unit: self.string(unit.as_bytes()) };
        self.put_message(field::SAMPLE_TYPE, &kind)?;
        Ok(kind.name)
    }

    fn encode(mut self) -> Result<()> {
        let profile = self.profile;
        let weights = &self.profile.weights;
        let mut weight_type = sample_type(profile.unit.as_ref());
        let are_weights_counts =
            weight_type[0] == "samples" && profile.stacks().all(|(_, tally)| tally.weight == tally.samples.into());
        let has_counts = !are_weights_counts && profile.stacks().all(|(_, tally)| tally.samples > 0);
        if has_counts {
            self.put_type(["samples", "count"])?;
            if weight_type[0] == "samples" {
                weight_type[0] = "weight";
            }
        }
        let default_type = self.put_type(weight_type)?;
        let mut numbers = Numbering::default();
        for row in weights.rows() {
            let frames = profile.tree.frames_up(weights.node(row));
            let location_ids = frames.map(|frame| Ok(numbers.of(frame)? + 1)).collect::<Result<_>>()?;
            let tally = weights.tally(row, ColumnId::MAIN);
            let mut values = Vec::from_iter(has_counts.then(|| tally.samples.try_into().unwrap_or(i64::MAX)));
            values.push(whole(tally.weight)?);
            let labels = self.labels(weights.labels(row));
            self.put_message(field::SAMPLE, &Sample { location_ids, values, labels })?;
        }
        self.put_locations(&numbers.frames)?;
        for string in std::mem::take(&mut self.strings) {
            self.put(|buffer| bytes::encode(field::STRING, &string.to_vec(), buffer))?;
        }
        self.put(|buffer| uint64::encode(field::DEFAULT_SAMPLE_TYPE, &default_type, buffer))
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
            let FrameParts { name, file, line, module } = tables.frames.parts(frame);
            // In bare text, brackets with no line in them may be part of the name.
            let name =
                if line.is_some() || tables.frames.is_described(frame) { name } else { tables.frames.name(frame) };
            let function_id = id_in(&mut functions, (name, file.unwrap_or_default()));
            let mapping_id = module.map_or(0, |module| id_in(&mut modules, module));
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
