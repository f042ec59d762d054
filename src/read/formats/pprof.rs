//! pprof's protocol buffer. In protobuf's text notation, a small profile looks like this:
//!
//! ```text
//! sample_type { type: 1 unit: 2 }
//! sample { location_id: [2, 1] value: [30] }
//! location { id: 1 line { function_id: 1 line: 12 } }
//! function { id: 1 name: 3 filename: 4 }
//! string_table: ["", "cpu", "nanoseconds", "main", "main.go"]
//! ```
//!
//! The tables may come after the samples that use them, so the whole profile is read before any sample is emitted.
//!
//! Go's goroutine profile can also be read as a thread dump, in which a sample's value is a number of goroutines.

use ahash::{HashMap, RandomState};
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use regex::bytes::Regex;

use crate::dump::{Recorder, Runtime};
use crate::io::limits::{NAME_BYTES, TABLE_ENTRIES};
use crate::io::memory::allow_allocation_failure;
use crate::io::text::{excerpt, listed, parse_build_id};
use crate::io::{Advice, Error, Input, Position, Result};
use crate::native::{Callers, Module, Store};
use crate::profile::keys;
use crate::profile::{
    FrameId, Id, LabelSetId, MAX_FRAMES, Memo, MetricNeed, Nanos, NodeId, Tally, Tree, Unit, Weight, id_type, too_deep,
};
use crate::proto::pprof::{Function, Label, Location, Mapping, Sample, ValueType, field};
use crate::proto::{FieldHead, MAX_FIELD_HEAD, next_field, starts_with_a_line};
use crate::read::common::addresses::AddressNamer;
use crate::read::common::off_cpu::{CpuState, OFF_CPU, StackJudge, WALL};
use crate::read::common::replay::Replay;
use crate::read::emit::{Emitter, LabelText};
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, NameStyle, Spelling, is_mangled};
use crate::transform::is_root_frame_of;
use crate::transform::{InputFact, MetricOffer};
use crate::{native, profile};

pub const FORMAT: Format = Format {
    name: "pprof",
    help: "pprof's protocol buffer, from Go and many others",
    has_addresses: true,
    detector: Detector::Binary(claim),
    reader: Reader::SamplesOrThreads(read, Runtime::Go, read_goroutines),
};

const BYTES_JUDGED: usize = 64;
/// The stack of a later sample is prefetched this far ahead.
const LOOK_AHEAD: usize = 8;

/// pprof has no magic number. The input is claimed if its first fields are valid, and it has control bytes that text
/// would not have.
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
    // In an export of waits, the label `state` says which samples wait, and may be idle.
    let asks_for_waits = [OFF_CPU, WALL].iter().any(|name| emit.will_need_derived(name) == MetricNeed::Chosen);
    let tables = Tables::read(input, emit.needs.labels || emit.needs.idleness || asks_for_waits)?;
    tables
        .date
        .map(InputFact::Dated)
        .into_iter()
        .chain(tables.duration.map(InputFact::Lasts))
        .for_each(|fact| emit.declare(fact));
    tables.emit(emit)
}

impl Tables {
    /// Returns a location's frames, outermost first.
    fn frames(&self, id: u64, namer: &mut AddressNamer<'_>, emit: &mut Emitter<'_>) -> Result<Vec<FrameId>> {
        let location = self.location(id)?;
        // A stack is usable without modules, so an invalid mapping is not an error.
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
            let file = self.string(function.file)?;
            let spelling = match is_mangled {
                true => Spelling::Native,
                // In an export of tracemalloc's snapshot, a file stands for the function.
                false if name == file && line.line > 0 => Spelling::Position,
                false => Spelling::Finished,
            };
            frames.push(emit.frame(FrameInfo { name, spelling, file, line: Some(line.line), ..unnamed })?);
        }
        Ok(frames)
    }

    /// Symbolizes a location that has only an address. The result is empty if no name is found.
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

    /// Returns a location's offset in its program, if the location has no name and the program may provide one.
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

    /// A mapping may lack a build id, so its program is checked against the return addresses in it.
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

    /// Returns the label `state` of a sample that was exported from a recording of waits.
    fn cpu_state(&self, tags: &[Label]) -> Result<Option<CpuState>> {
        for tag in tags {
            if self.string(tag.key)? == keys::STATE {
                return Ok(CpuState::named(self.string(tag.text)?));
            }
        }
        Ok(None)
    }

    /// Returns the emitter's stack without the root frames that an export has made of a sample's labels. A thread that is
    /// called `mutex` would otherwise seem to wait for one.
    fn without_roots<'e>(&self, tags: &[Label], emit: &'e Emitter<'_>) -> Result<&'e [FrameId]> {
        let values = tags.iter().map(|tag| self.string(tag.text)).collect::<Result<Vec<_>>>()?;
        let is_root = |&frame: &FrameId| {
            let name = emit.frames().name(frame);
            let is_made_of = |value: &&[u8]| is_root_frame_of(name, value);
            emit.frames().info_with_module(frame).module.is_empty() && values.iter().any(is_made_of)
        };
        let stack = emit.stack.frames();
        Ok(&stack[stack.iter().take_while(|frame| is_root(frame)).count()..])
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
        // Converters call any weight "samples" when they do not know its unit.
        if offers.len() == 1 {
            emit.declare(InputFact::GuessesCounts);
        }
        let pruning = Pruning::of(self)?;
        // In an export of several events, the sample counts belong to only one of them.
        let counts_of = |index: usize| {
            let has =
                |sums: &[Option<Weight>], index: usize| matches!(sums.get(index), Some(Some(sum)) if !sum.is_zero());
            let is_own_count = offers[index].name != OFF_CPU.as_bytes() || Some(index) == default;
            counts
                .filter(|&counts| is_own_count && self.sums.values().all(|sums| has(sums, counts) || !has(sums, index)))
        };
        let metrics = Vec::from_iter(metrics.into_iter().map(|(index, metric)| (index, metric, counts_of(index))));
        let has_waits = |index: usize| [OFF_CPU, WALL].iter().any(|name| offers[index].name == name.as_bytes());
        let states = self.tag_sets.iter().map(|tags| self.cpu_state(tags)).collect::<Result<Vec<_>>>()?;
        if metrics.iter().any(|&(index, metric, _)| metric.is_chosen() && has_waits(index))
            && states.iter().any(Option::is_some)
        {
            emit.declare(InputFact::MeasuresDurations);
        }
        let mut judge = StackJudge::default();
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
            // A stack beyond the limit is rejected when it is emitted, so it need not grow further.
            if stack.len() <= MAX_FRAMES {
                stack.extend(frames[location.index()].iter().copied());
            }
        });
        for (row, (&(node, tags), sums)) in self.sums.iter().enumerate() {
            if let Some((&(later, _), _)) = self.sums.get_index(row + LOOK_AHEAD) {
                self.tree.prefetch(later);
            }
            for &(index, metric, counts) in &metrics {
                let samples = counts.and_then(|counts| *sums.get(counts)?).map_or(0, Weight::rounded);
                let weight = match sums.get(index) {
                    Some(&Some(weight)) => weight,
                    _ if !metric.is_chosen() => continue,
                    Some(None) => return Err(self.refuse_negative(&offers)),
                    None => return Err(Error::failed("a sample has fewer values than there are sample types")),
                };
                let tally = Tally::sampled(weight, samples.try_into().unwrap_or(u64::MAX));
                if tally.is_empty() {
                    continue;
                }
                let mut sample =
                    profile::Sample { labels: labels[tags.index()], ..profile::Sample::new(metric, tally) };
                replay.move_to(pruning.target(node), emit)?;
                if let Some(state) = states[tags.index()].filter(|_| has_waits(index)) {
                    sample.is_waiting = state != CpuState::Running;
                    sample.is_idle = Some(false);
                    if state == CpuState::Blocked && emit.needs.idleness {
                        let calls = self.without_roots(&self.tag_sets[tags.index()], emit)?;
                        sample.is_idle = Some(judge.awaits_work(None, calls, emit)?);
                    }
                }
                emit.sample(sample)?;
            }
        }
        Ok(())
    }

    /// Returns the error for negative samples. Go's `heap?seconds=N` has them without being a diff, so the advice lists
    /// the metrics that have none.
    fn refuse_negative(&self, offers: &[MetricOffer<'_>]) -> Error {
        let is_sound = |index: usize| self.sums.values().all(|sums| matches!(sums.get(index), Some(Some(_))));
        let sound =
            listed(offers.iter().enumerate().filter(|&(index, _)| is_sound(index)).map(|(_, offer)| offer.name));
        let error = Error::failed("a sample is negative, as in a diff; give fold-diff the two profiles instead");
        if sound.is_empty() { error } else { error.advise(Advice::PickMetricWithoutNegatives(sound)) }
    }
}

pub fn is_valid(head: &FieldHead) -> bool {
    match head.field {
        1..=6 | 11 => head.has_body,
        7..=10 | 12 | 14 | 15 => !head.has_body,
        _ => true,
    }
}

id_type!(pub UsedLocation);

id_type!(pub TagSetId);

id_type!(SmallId);
const MAX_SMALL_ID: u64 = 1 << 18;

/// A profile's tables and the sums of its samples, which are read one top-level field at a time.
#[derive(Default)]
pub struct Tables {
    pub types: Vec<ValueType>,
    pub default_type: u64,
    pub drop_frames: u64,
    pub keep_frames: u64,
    strings: Vec<u8>,
    string_ends: Vec<u32>,
    pub mappings: HashMap<u64, Mapping>,
    functions: HashMap<u64, Function>,
    locations: HashMap<u64, Location>,
    /// The ids of the locations that samples use.
    pub used_locations: IndexSet<u64, RandomState>,
    pub tag_sets: IndexSet<Vec<Label>, RandomState>,
    pub tree: Tree<UsedLocation>,
    /// For each stack and label set, one sum per sample type. A sum becomes `None` once it meets a negative value.
    pub sums: IndexMap<(NodeId, TagSetId), Vec<Option<Weight>>, RandomState>,
    seams: Seams,
    /// Most writers count their locations from 1, and looking those ids up here saves hashing them.
    by_small_id: Memo<SmallId, UsedLocation>,
    /// This is kept so that the next sample can reuse its memory.
    last_sample: Sample,
    pub date: Option<Nanos>,
    pub duration: Option<Nanos>,
}

/// Detects concatenated profiles, in which the second profile's ids would be mistaken for the first one's.
#[derive(Default)]
struct Seams {
    last_field: u32,
    has_second_type_list: bool,
    has_second_string_table: bool,
}

fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    let mut message = M::default();
    decode_into(&mut message, body).map(|()| message)
}

fn decode_into(message: &mut impl Message, body: &[u8]) -> Result<()> {
    // This limits memory, since each encoded byte may become an eight-byte location id.
    if body.len() > 16 * MAX_FRAMES {
        return Err(too_deep());
    }
    message.clear();
    message.merge(body).map_err(|error| Error::failed(error.to_string()))
}

fn insert<M: Message + Default>(table: &mut HashMap<u64, M>, body: &[u8], id: fn(&M) -> u64) -> Result<()> {
    let entry = decode(body)?;
    TABLE_ENTRIES.reserve_entry(table)?.insert(id(&entry), entry);
    Ok(())
}

fn missing(what: &str, id: u64) -> Error {
    Error::failed(format!("{what} {id} is referred to, and there is no such one; the profile may be cut off"))
}

impl Tables {
    pub fn read(input: &mut Input, needs_labels: bool) -> Result<Tables> {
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
            field::SAMPLE => {
                let mut sample = std::mem::take(&mut self.last_sample);
                decode_into(&mut sample, body)?;
                self.add_sample(&sample, needs_labels)?;
                self.last_sample = sample;
            }
            field::MAPPING => insert(&mut self.mappings, body, |mapping| mapping.id)?,
            field::LOCATION => insert(&mut self.locations, body, |location| location.id)?,
            field::FUNCTION => insert(&mut self.functions, body, |function| function.id)?,
            field::TIME_NANOS if head.number > 0 => self.date = Some(Nanos::new(head.number.into())),
            field::DURATION_NANOS if head.number > 0 => self.duration = Some(Nanos::new(head.number.into())),
            field::DROP_FRAMES => self.drop_frames = head.number,
            field::KEEP_FRAMES => self.keep_frames = head.number,
            field::DEFAULT_SAMPLE_TYPE => self.default_type = head.number,
            _ => {}
        }
        Ok(())
    }

    fn add_sample(&mut self, sample: &Sample, needs_labels: bool) -> Result<()> {
        let mut node = NodeId::ROOT;
        for &id in sample.location_ids.iter().rev() {
            let mut look_up = || Ok(UsedLocation::from_index(self.used_locations.insert_full(id).0));
            let location =
                if id < MAX_SMALL_ID { self.by_small_id.get_or(SmallId(id as u32), look_up)? } else { look_up()? };
            node = self.tree.child(node, location)?;
        }
        let tags = if needs_labels { &sample.labels } else { &Vec::new() };
        let tags = TagSetId::from_index(TABLE_ENTRIES.intern(&mut self.tag_sets, tags)?);
        TABLE_ENTRIES.check(self.sums.len())?;
        allow_allocation_failure(|| self.sums.try_reserve(1))
            .map_err(|_| TABLE_ENTRIES.out_of_memory(self.sums.len()))?;
        let sums = match self.sums.entry((node, tags)) {
            indexmap::map::Entry::Occupied(known) => known.into_mut(),
            indexmap::map::Entry::Vacant(new) => {
                new.insert(TABLE_ENTRIES.filled(sample.values.len(), Some(Weight::ZERO))?)
            }
        };
        sums.truncate(sample.values.len());
        // A negative value invalidates only its own sample type.
        for (sum, value) in sums.iter_mut().zip(sample.values.iter().copied()) {
            *sum = sum.zip(u64::try_from(value).ok()).map(|(sum, value)| sum.checked_add(value.into())).transpose()?;
        }
        Ok(())
    }

    /// Returns a function's display name, and whether that name is still mangled.
    pub fn function_name(&self, function: &Function) -> Result<(&[u8], bool)> {
        let system_name = self.string(function.system_name).unwrap_or_default();
        let name = self.string(function.name)?;
        let name = if name.is_empty() { system_name } else { name };
        Ok((name, name == system_name && is_mangled(name)))
    }

    pub fn location(&self, id: u64) -> Result<&Location> {
        self.locations.get(&id).ok_or_else(|| missing("location", id))
    }

    pub fn function(&self, id: u64) -> Result<&Function> {
        self.functions.get(&id).ok_or_else(|| missing("function", id))
    }

    pub fn string(&self, index: u64) -> Result<&[u8]> {
        let at = usize::try_from(index).unwrap_or(usize::MAX);
        let end = *self.string_ends.get(at).ok_or_else(|| missing("string", index))?;
        let start = at.checked_sub(1).map_or(0, |previous| self.string_ends[previous]);
        Ok(&self.strings[start as usize..end as usize])
    }
}

/// Applies `drop_frames` and `keep_frames`, by which a profile asks for some functions to be removed together with
/// their callees. tcmalloc's profiles do this for `malloc`.
#[derive(Default)]
pub struct Pruning {
    /// For each location that has a frame to drop, the number of frames before that one.
    kept_frames: Vec<Option<usize>>,
    /// For each node, the node that receives its samples.
    targets: Vec<NodeId>,
}

/// The state of pruning along a stack, from the root inwards.
#[derive(Clone, Copy)]
enum Progress {
    /// All frames so far match the pattern. They are kept, since nothing would be left otherwise.
    OnlyMatches,
    OwnFrames,
    Pruned,
}

impl Pruning {
    pub fn of(tables: &Tables) -> Result<Pruning> {
        let Some(drop) = pattern(tables, tables.drop_frames)? else { return Ok(Pruning::default()) };
        let keep = pattern(tables, tables.keep_frames)?;
        let mut pruning = Pruning { kept_frames: Vec::new(), targets: vec![NodeId::ROOT] };
        for &id in &tables.used_locations {
            let mut first_dropped = None;
            for (depth, line) in tables.location(id)?.lines.iter().rev().enumerate() {
                let name = NameStyle::Tidy.apply(tables.function_name(tables.function(line.function_id)?)?.0);
                if drop.is_match(&name) && !keep.as_ref().is_some_and(|keep| keep.is_match(&name)) {
                    first_dropped.get_or_insert(depth);
                }
            }
            pruning.kept_frames.push(first_dropped);
        }
        let mut progress = vec![Progress::OnlyMatches];
        for node in tables.tree.nodes() {
            let parent = tables.tree.parent(node).index();
            let (next, target) = match (progress[parent], pruning.kept_frames[tables.tree.frame(node).index()]) {
                (Progress::Pruned, _) | (Progress::OwnFrames, Some(0)) => (Progress::Pruned, pruning.targets[parent]),
                (Progress::OwnFrames, Some(_)) => (Progress::Pruned, node),
                (Progress::OnlyMatches, Some(_)) => (Progress::OnlyMatches, node),
                (_, None) => (Progress::OwnFrames, node),
            };
            progress.push(next);
            pruning.targets.push(target);
        }
        Ok(pruning)
    }

    /// Returns how many of a location's outermost frames are kept, or `None` if all are.
    pub fn kept_frames(&self, location: usize) -> Option<usize> {
        self.kept_frames.get(location).copied().flatten().filter(|&count| count > 0)
    }

    pub fn target(&self, node: NodeId) -> NodeId {
        self.targets.get(node.index()).copied().unwrap_or(node)
    }
}

/// Compiles the pattern with this index in the string table. The pattern must match a whole name.
fn pattern(tables: &Tables, string: u64) -> Result<Option<Regex>> {
    let text = if string == 0 { b"" } else { tables.string(string)? };
    let invalid = |_| Error::failed(format!("the pattern of the frames to drop is not valid: {}", excerpt(text)));
    (!text.is_empty())
        .then(|| Regex::new(&format!("^({})$", String::from_utf8_lossy(text))).map_err(invalid))
        .transpose()
}

pub fn read_goroutines(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    let tables = Tables::read(input, true)?;
    let types = tables.types.iter().map(|kind| tables.string(kind.name)).collect::<Result<Vec<_>>>()?;
    let Some(counts) = types.iter().position(|name| name.starts_with(b"goroutine")) else {
        let error = Error::failed(format!("this is a pprof profile of {}, and no thread dump", listed(types)));
        return Err(error.advise("fold-top reads it, and Go's /debug/pprof/goroutine has the threads"));
    };
    for (&(node, tags), sums) in &tables.sums {
        let count = sums.get(counts).copied().flatten().ok_or_else(|| Error::failed("a stack has no count"))?;
        recorder.begin_anonymous_thread()?;
        for tag in tables.tag_sets[tags.index()].iter().filter(|tag| tag.text != 0) {
            recorder.add_tag(tables.string(tag.key)?, tables.string(tag.text)?)?;
        }
        for location in tables.tree.frames_up(node) {
            add_frames(&tables, tables.used_locations[location.index()], recorder)?;
        }
        recorder.end_threads(count.rounded().try_into().unwrap_or(usize::MAX))?;
    }
    recorder.reach_trailer()
}

fn add_frames(tables: &Tables, id: u64, recorder: &mut Recorder<'_>) -> Result<()> {
    let location = tables.location(id)?;
    let unnamed = FrameInfo { name: b"??", address: Some(location.address), ..FrameInfo::default() };
    if location.lines.is_empty() {
        return recorder.add_frame(unnamed);
    }
    for line in &location.lines {
        let function = tables.function(line.function_id)?;
        let position = [tables.string(function.file)?, format!(":{}", line.line).as_bytes()].concat();
        recorder.add_frame(FrameInfo { name: tables.string(function.name)?, ..unnamed }.at(&position))?;
    }
    Ok(())
}
