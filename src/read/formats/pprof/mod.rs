//! pprof's protocol buffer, a top-level field at a time. The tables may come after the samples that use them.

mod goroutines;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use crate::dump::Runtime;
use crate::io::limits::{NAME_BYTES, TABLE_ENTRIES};
use crate::io::{Error, Input, Position, Result};
use crate::profile::{
    self, FrameId, Id, LabelSetId, MAX_FRAMES, MetricId, Nanos, NodeId, Tally, Tree, Unit, Weight, id_type, too_deep,
};
use crate::proto::pprof::{Function, Label, Location, Mapping, Sample, ValueType, field};
use crate::proto::{FieldHead, MAX_HEAD, next_field, starts_with_a_line};
use crate::read::common::replay::Replay;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::transform::{MetricOffer, Symbol, Traits};

pub const FORMAT: Format = Format {
    name: "pprof",
    help: "pprof's protocol buffer, from Go and many others",
    detector: Detector::Binary(claim),
    reader: Reader::SamplesOrThreads(read, Runtime::Go, goroutines::read),
};

const BYTES_JUDGED: usize = 64;

fn is_valid(head: &FieldHead) -> bool {
    match head.field {
        1..=6 | 11 => head.has_body,
        7..=10 | 12 | 14 | 15 => !head.has_body,
        _ => true,
    }
}

/// There is no magic number. But the first fields must be sound, and text has no low control bytes.
fn claim(input: &mut Input) -> Result<Claim> {
    let head = |bytes: &[u8]| FieldHead::parse(bytes).filter(is_valid);
    if input.peek(1)?.first().is_none_or(|&byte| head(&[byte, 0]).is_none()) {
        return Ok(Claim::No);
    }
    if starts_with_a_line(input)? {
        return Ok(Claim::No);
    }
    let bytes = input.peek(BYTES_JUDGED + MAX_HEAD)?;
    let judged = bytes.len().min(BYTES_JUDGED);
    let mut at = 0;
    while at < judged {
        match head(&bytes[at..]) {
            Some(head) if head.field < 16 => at = head.body_length().saturating_add(at + head.length),
            _ => return Ok(Claim::No),
        }
    }
    Ok(Claim::sure_if(bytes[..judged].iter().any(|&byte| byte < 7 || byte == 8)))
}

id_type!(UsedLocation);
id_type!(TagSetId);

#[derive(Default)]
struct Tables {
    types: Vec<ValueType>,
    default_type: u64,
    strings: Vec<u8>,
    string_ends: Vec<u32>,
    mappings: HashMap<u64, Mapping>,
    functions: HashMap<u64, Function>,
    locations: HashMap<u64, Location>,
    /// The ids of the locations that samples use.
    used_locations: IndexSet<u64, RandomState>,
    tag_sets: IndexSet<Vec<Label>, RandomState>,
    tree: Tree<UsedLocation>,
    /// A sum for each sample type, or `None` once it has had a negative value.
    sums: IndexMap<(NodeId, TagSetId), Vec<Option<Weight>>, RandomState>,
    seams: Seams,
    duration: Option<Nanos>,
}

/// Signs of a second profile, whose ids would be taken for the first one's.
#[derive(Default)]
struct Seams {
    last_field: u32,
    has_second_type_list: bool,
    has_second_string_table: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let tables = Tables::read(input, emit.needs.labels)?;
    tables.duration.into_iter().for_each(|duration| emit.state_length(duration));
    tables.emit(emit)
}

fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    // Each byte may be a frame of eight, once decoded.
    if body.len() > 16 * MAX_FRAMES {
        return Err(too_deep());
    }
    M::decode(body).map_err(|error| Error::failed(error.to_string()))
}

fn insert<M: Message + Default>(table: &mut HashMap<u64, M>, body: &[u8], id: fn(&M) -> u64) -> Result<()> {
    let entry = decode(body)?;
    TABLE_ENTRIES.room_in(table)?.insert(id(&entry), entry);
    Ok(())
}

fn missing(what: &str, id: u64) -> Error {
    Error::failed(format!("{what} {id} is referred to, and there is no such one; the profile may be cut off"))
}

impl Tables {
    fn read(input: &mut Input, needs_labels: bool) -> Result<Tables> {
        let mut tables = Tables::default();
        loop {
            let position = Position::Byte(input.offset());
            let Some((head, body)) = next_field(input, is_valid).map_err(|error| error.at(position))? else { break };
            tables.add_field(&head, body, needs_labels).map_err(|error| error.at(position))?;
        }
        if tables.seams.has_second_type_list && tables.seams.has_second_string_table {
            return Err(Error::failed(
                "this is several pprof profiles joined end to end; give each as a file of its own",
            ));
        }
        Ok(tables)
    }

    fn add_field(&mut self, head: &FieldHead, body: &[u8], needs_labels: bool) -> Result<()> {
        let follows_same_field = self.seams.last_field == head.field;
        self.seams.last_field = head.field;
        match head.field {
            field::SAMPLE_TYPE => {
                self.seams.has_second_type_list |= !self.types.is_empty() && !follows_same_field;
                TABLE_ENTRIES.push(&mut self.types, decode(body)?)?;
            }
            field::STRING => {
                self.seams.has_second_string_table |= !self.string_ends.is_empty() && body.is_empty();
                NAME_BYTES.reserve(&mut self.strings, body.len())?;
                self.strings.extend_from_slice(body);
                TABLE_ENTRIES.push(&mut self.string_ends, self.strings.len() as u32)?;
            }
            field::SAMPLE => self.add_sample(decode(body)?, needs_labels)?,
            field::MAPPING => insert(&mut self.mappings, body, |mapping| mapping.id)?,
            field::LOCATION => insert(&mut self.locations, body, |location| location.id)?,
            field::FUNCTION => insert(&mut self.functions, body, |function| function.id)?,
            field::DURATION_NANOS if head.number > 0 => self.duration = Some(Nanos::new(head.number.into())),
            field::DEFAULT_SAMPLE_TYPE => self.default_type = head.number,
            _ => {}
        }
        Ok(())
    }

    fn add_sample(&mut self, sample: Sample, needs_labels: bool) -> Result<()> {
        let locations = sample.location_ids.iter().rev();
        let node =
            self.tree.insert(locations.map(|&id| UsedLocation::from_index(self.used_locations.insert_full(id).0)))?;
        let tags =
            TagSetId::from_index(self.tag_sets.insert_full(if needs_labels { sample.labels } else { Vec::new() }).0);
        TABLE_ENTRIES.check(self.sums.len())?;
        self.sums.try_reserve(1).map_err(|_| TABLE_ENTRIES.out_of_memory(self.sums.len()))?;
        let sums = match self.sums.entry((node, tags)) {
            indexmap::map::Entry::Occupied(known) => known.into_mut(),
            indexmap::map::Entry::Vacant(new) => {
                new.insert(TABLE_ENTRIES.filled(sample.values.len(), Some(Weight::ZERO))?)
            }
        };
        sums.truncate(sample.values.len());
        // A negative value spoils only its own sample type.
        for (sum, value) in sums.iter_mut().zip(sample.values) {
            *sum = sum.zip(u64::try_from(value).ok()).map(|(sum, value)| sum.checked_add(value.into())).transpose()?;
        }
        Ok(())
    }

    fn string(&self, index: u64) -> Result<&[u8]> {
        let at = usize::try_from(index).unwrap_or(usize::MAX);
        let end = *self.string_ends.get(at).ok_or_else(|| missing("string", index))?;
        let start = at.checked_sub(1).map_or(0, |previous| self.string_ends[previous]);
        Ok(&self.strings[start as usize..end as usize])
    }

    /// A location's frames, outermost first.
    fn frames(&self, id: u64, emit: &mut Emitter<'_>) -> Result<Vec<FrameId>> {
        let location = self.locations.get(&id).ok_or_else(|| missing("location", id))?;
        // A stack needs no module, so a bad one is no error.
        let module = self.mappings.get(&location.mapping_id).and_then(|mapping| self.string(mapping.file).ok());
        let address = format!("{:#x}", location.address);
        let unnamed = Symbol { module: module.unwrap_or_default(), ..Symbol::finished(address.as_bytes()) };
        if location.lines.is_empty() {
            return Ok(vec![emit.frame(unnamed)?]);
        }
        let mut frames = Vec::new();
        for line in location.lines.iter().rev() {
            let function =
                self.functions.get(&line.function_id).ok_or_else(|| missing("function", line.function_id))?;
            let name = self.string(if function.name != 0 { function.name } else { function.system_name })?;
            let name = if name.is_empty() { unnamed.name } else { name };
            frames.push(emit.frame(Symbol {
                name,
                file: self.string(function.file)?,
                line: Some(line.line),
                ..unnamed
            })?);
        }
        Ok(frames)
    }

    fn labels(&self, tags: &[Label], emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        for tag in tags {
            match tag.text {
                0 if tag.number == 0 && tag.unit == 0 => continue,
                0 => emit.number_label(self.string(tag.key)?, tag.number, self.string(tag.unit)?)?,
                text => emit.label(self.string(tag.key)?, self.string(text)?)?,
            }
        }
        emit.take_labels()
    }

    fn offer(&self, kind: &ValueType) -> Result<MetricOffer<'_>> {
        let name = self.string(kind.name)?;
        let unit = match self.string(kind.unit)? {
            b"count" | b"" if name == b"sample" => b"samples",
            b"count" | b"" => name,
            unit => unit,
        };
        Ok(MetricOffer::new(name, Some(Unit::from_bytes(unit))))
    }

    fn emit(&self, emit: &mut Emitter<'_>) -> Result<()> {
        let offers = self.types.iter().map(|kind| self.offer(kind)).collect::<Result<Vec<_>>>()?;
        let Some(last) = offers.len().checked_sub(1) else { return Ok(()) };
        let default = self.string(self.default_type)?;
        let default = offers.iter().position(|offer| offer.name == default && !default.is_empty());
        let metrics = emit.metrics(&offers, default.unwrap_or(last))?;
        let counts = offers.iter().position(|offer| matches!(offer.name, b"samples" | b"sample"));
        // Converters call any weight "samples" where they know no better.
        emit.declare(Traits { guesses_counts: offers.len() == 1, ..Traits::USUAL });
        let frames = self.used_locations.iter().map(|&id| self.frames(id, emit)).collect::<Result<Vec<_>>>()?;
        let labels = self.tag_sets.iter().map(|tags| self.labels(tags, emit)).collect::<Result<Vec<_>>>()?;
        let mut replay = Replay::new(&self.tree, emit, |location, stack| {
            // Beyond the limit the stack is refused, and need not grow.
            if stack.len() <= MAX_FRAMES {
                stack.extend(frames[location.index()].iter().copied());
            }
        });
        for (&(node, tags), sums) in &self.sums {
            let samples = counts.and_then(|counts| *sums.get(counts)?).map_or(0, Weight::rounded);
            for &(index, metric) in &metrics {
                let Some(weight) = weight(sums.get(index), metric, emit)? else { continue };
                let tally = Tally::sampled(weight, samples.try_into().unwrap_or(u64::MAX));
                replay.sample(
                    node,
                    profile::Sample { labels: labels[tags.index()], ..profile::Sample::new(metric, tally) },
                    emit,
                )?;
            }
        }
        Ok(())
    }
}

fn weight(sum: Option<&Option<Weight>>, metric: MetricId, emit: &Emitter<'_>) -> Result<Option<Weight>> {
    match sum {
        Some(&Some(weight)) => Ok(Some(weight)),
        _ if !emit.is_essential(metric) => Ok(None),
        Some(None) => Err(Error::failed("a sample is negative, as in a diff; give fold-diff the two profiles instead")),
        None => Err(Error::failed("a sample has fewer values than there are sample types")),
    }
}
