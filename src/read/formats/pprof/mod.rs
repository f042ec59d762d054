//! pprof's protocol buffer. Its tables may come after the samples that use them, so all is read before any is reported.

mod goroutines;
mod prune;
mod tables;

use crate::dump::Runtime;
use crate::io::text::{listed, parse_build_id};
use crate::io::{Advice, Error, Input, Result};
use crate::native::{self, Callers, Module, Store};
use crate::profile::{self, FrameId, Id, LabelSetId, MAX_FRAMES, NodeId, Tally, Unit, Weight};
use crate::proto::pprof::{Label, Location, ValueType};
use crate::proto::{FieldHead, MAX_FIELD_HEAD, starts_with_a_line};
use crate::read::common::addresses::AddressNamer;
use crate::read::common::replay::Replay;
use crate::read::emit::{Emitter, LabelText};
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling};
use crate::transform::{InputFact, MetricOffer};
use prune::Pruning;
use tables::{Tables, is_valid};

pub const FORMAT: Format = Format {
    name: "pprof",
    help: "pprof's protocol buffer, from Go and many others",
    has_addresses: true,
    detector: Detector::Binary(claim),
    reader: Reader::SamplesOrThreads(read, Runtime::Go, goroutines::read),
};

const BYTES_JUDGED: usize = 64;

/// There is no magic number. But the first fields must be sound, and text has no low control bytes.
fn claim(input: &mut Input) -> Result<Claim> {
    let head = |bytes: &[u8]| FieldHead::parse(bytes).filter(is_valid);
    if input.peek(1)?.first().is_none_or(|&byte| head(&[byte, 0]).is_none()) {
        return Ok(Claim::No);
    }
    if starts_with_a_line(input)? || crate::trace::perfetto::is_trace(input)? {
        return Ok(Claim::No);
    }
    let bytes = input.peek(BYTES_JUDGED + MAX_FIELD_HEAD)?;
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

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let tables = Tables::read(input, emit.needs.labels)?;
    tables
        .date
        .map(InputFact::Dated)
        .into_iter()
        .chain(tables.duration.map(InputFact::Lasts))
        .for_each(|fact| emit.declare(fact));
    tables.emit(emit)
}

impl Tables {
    /// A location's frames, outermost first.
    fn frames(&self, id: u64, namer: &mut AddressNamer<'_>, emit: &mut Emitter<'_>) -> Result<Vec<FrameId>> {
        let location = self.location(id)?;
        // A stack needs no module, so a bad one is no error.
        let module = self.mappings.get(&location.mapping_id).and_then(|mapping| self.string(mapping.file).ok());
        let address = format!("{:#x}", location.address);
        let unnamed = FrameInfo { module: module.unwrap_or_default(), ..FrameInfo::finished(address.as_bytes()) };
        if location.lines.is_empty() {
            let named = self.look_up(location, namer, emit)?;
            return if named.is_empty() { Ok(vec![emit.frame(unnamed)?]) } else { Ok(named) };
        }
        let mut frames = Vec::new();
        for line in location.lines.iter().rev() {
            let function = self.function(line.function_id)?;
            let (name, is_mangled) = self.function_name(function)?;
            let name = if name.is_empty() { unnamed.name } else { name };
            frames.push(emit.frame(FrameInfo {
                name,
                spelling: if is_mangled { Spelling::Native } else { Spelling::Finished },
                file: self.string(function.file)?,
                line: Some(line.line),
                ..unnamed
            })?);
        }
        Ok(frames)
    }

    /// The frames of a location that has only its address; none if its program does not name that.
    fn look_up(
        &self,
        location: &Location,
        namer: &mut AddressNamer<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<Vec<FrameId>> {
        let Some(place) = self.place_to_look_up(location, namer)? else { return Ok(Vec::new()) };
        let frames =
            namer.frames_at(place, emit)?.iter().filter(|frame| frame.has_name).map(|frame| frame.id).collect();
        namer.frames.count_stack(Some(place));
        Ok(frames)
    }

    /// Where a location is in its program, if it has no name and that may give one.
    fn place_to_look_up(&self, location: &Location, namer: &mut AddressNamer<'_>) -> Result<Option<native::Location>> {
        let Some(mapping) = self.mappings.get(&location.mapping_id) else { return Ok(None) };
        let path = self.string(mapping.file).unwrap_or_default();
        if !location.lines.is_empty() || mapping.has_functions || matches!(path, [] | [b'[', ..]) {
            return Ok(None);
        }
        let build_id = self.string(mapping.build_id).ok().and_then(parse_build_id);
        let module = Some(namer.modules.add(&Module { build_id, ..Module::of_mapped_file(path) })?);
        let offset = location.address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset);
        Ok(Some(native::Location { module, offset, is_return: false }))
    }

    /// A mapping need not have a build id, so its program is checked against the callers that are in it.
    fn reject_other_builds(&self, namer: &mut AddressNamer<'_>) -> Result<()> {
        let mut places = Vec::new();
        for &id in &self.used_locations {
            places.push(self.place_to_look_up(self.location(id)?, namer)?);
        }
        if places.iter().any(Option::is_some) {
            let callers = self.tree.nodes().map(|node| self.tree.parent(node)).filter(|&caller| caller != NodeId::ROOT);
            let callers = callers.filter_map(|caller| places[self.tree.frame(caller).index()].take());
            namer.modules.reject_other_builds(callers, Callers::MaybeAdjusted);
        }
        Ok(())
    }

    fn labels(&self, tags: &[Label], emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let numbers = Vec::from_iter(tags.iter().map(|tag| tag.number.to_string()));
        let mut labels = Vec::new();
        for (tag, number) in tags.iter().zip(&numbers).filter(|(tag, _)| (tag.text, tag.number, tag.unit) != (0, 0, 0))
        {
            let unit = (tag.text == 0).then(|| self.string(tag.unit)).transpose()?;
            let value = if unit.is_some() { number.as_bytes() } else { self.string(tag.text)? };
            labels.push(LabelText { key: self.string(tag.key)?, value, unit });
        }
        emit.labels(None, labels)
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
        if offers.len() == 1 {
            emit.declare(InputFact::GuessesCounts);
        }
        let pruning = Pruning::of(self)?;
        // In an export of several events, the counts are those of one.
        let counts_of = |index: usize| {
            let has =
                |sums: &[Option<Weight>], index: usize| matches!(sums.get(index), Some(Some(sum)) if !sum.is_zero());
            counts.filter(|&counts| self.sums.values().all(|sums| has(sums, counts) || !has(sums, index)))
        };
        let metrics = Vec::from_iter(metrics.into_iter().map(|(index, metric)| (index, metric, counts_of(index))));
        let store = Store::default();
        let mut namer = AddressNamer::new(&store, emit)?;
        self.reject_other_builds(&mut namer)?;
        let mut frames =
            self.used_locations.iter().map(|&id| self.frames(id, &mut namer, emit)).collect::<Result<Vec<_>>>()?;
        namer.finish("addresses with no name", emit);
        for (location, frames) in frames.iter_mut().enumerate() {
            frames.truncate(pruning.kept_frames(location).unwrap_or(frames.len()));
        }
        let labels = self.tag_sets.iter().map(|tags| self.labels(tags, emit)).collect::<Result<Vec<_>>>()?;
        let mut replay = Replay::new(&self.tree, emit, |location, stack| {
            // Beyond the limit the stack is refused, and need not grow.
            if stack.len() <= MAX_FRAMES {
                stack.extend(frames[location.index()].iter().copied());
            }
        });
        for (&(node, tags), sums) in &self.sums {
            for &(index, metric, counts) in &metrics {
                let samples = counts.and_then(|counts| *sums.get(counts)?).map_or(0, Weight::rounded);
                let weight = match sums.get(index) {
                    Some(&Some(weight)) => weight,
                    _ if !metric.is_chosen() => continue,
                    Some(None) => return Err(self.refuse_negative(&offers)),
                    None => return Err(Error::failed("a sample has fewer values than there are sample types")),
                };
                let tally = Tally::sampled(weight, samples.try_into().unwrap_or(u64::MAX));
                replay.sample(
                    pruning.target(node),
                    profile::Sample { labels: labels[tags.index()], ..profile::Sample::new(metric, tally) },
                    emit,
                )?;
            }
        }
        Ok(())
    }

    /// Go's `heap?seconds=N` is one such profile, and then there are no two to compare.
    fn refuse_negative(&self, offers: &[MetricOffer<'_>]) -> Error {
        let is_sound = |index: usize| self.sums.values().all(|sums| matches!(sums.get(index), Some(Some(_))));
        let sound =
            listed(offers.iter().enumerate().filter(|&(index, _)| is_sound(index)).map(|(_, offer)| offer.name));
        let error = Error::failed("a sample is negative, as in a diff; give fold-diff the two profiles instead");
        if sound.is_empty() { error } else { error.advise(Advice::PickMetricWithoutNegatives(sound)) }
    }
}
