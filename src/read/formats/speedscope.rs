//! speedscope's JSON: sampled profiles list stacks, and evented ones open and close frames.
//!
//! ```text
//! {"shared": {"frames": [{"name": "main"}, {"name": "flush", "file": "log.py", "line": 88}]},
//!  "profiles": [{"type": "sampled", "unit": "seconds", "samples": [[0, 1]], "weights": [0.01]},
//!               {"type": "evented", "events": [{"type": "O", "frame": 0, "at": 0}, {"type": "C", "frame": 0, "at": 5}]}]}
//! ```

use bstr::{BString, ByteSlice};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, excerpt};
use crate::io::{Column, Error, Input, Position, Result};
use crate::json;
use crate::profile::{
    DeclaredMetric, FrameId, Id, MAX_FRAMES, Nanos, NodeId, NumberError, RootStyle, Sample, Tally, Tree, Unit, Weight,
    id_type, keys, too_deep,
};
use crate::read::common::replay::Replay;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::trace::dotnet_sample_kind;
use crate::transform::{InputFact, MetricOffer};

pub const FORMAT: Format = Format {
    name: "speedscope",
    help: "speedscope's JSON, sampled or evented",
    has_addresses: false,
    detector: Detector::JsonKey(|key, value| {
        Claim::sure_if(match key {
            b"$schema" => value.contains_str("speedscope"),
            // The Firefox Profiler's files have this key too.
            b"shared" => value.contains_str("\"frames\""),
            _ => key == b"profiles",
        })
    }),
    reader: Reader::Samples(read),
};

#[derive(Deserialize)]
struct Frame {
    name: BString,
    file: Option<BString>,
    line: Option<i64>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: char,
    frame: u32,
    #[serde(borrow)]
    at: &'a RawValue,
}

#[derive(Default)]
struct Profile {
    name: BString,
    unit: Option<String>,
    entries: u64,
    /// Whether all entries have the same weight, in which case each counts as one sample.
    is_even: bool,
}

#[derive(Default)]
struct File {
    /// Whether `fold-export` wrote the file. An empty stack is then a stretch of its timeline with no sample.
    is_own_export: bool,
    is_from_pyinstrument: bool,
    frames: Vec<FrameId>,
    /// The leaves whose weight is their caller's own. Those of dotnet-trace each have a value for the label `code`, and
    /// pyinstrument's `[self]` has none.
    pseudo_frames: Vec<(Slot, Option<&'static [u8]>)>,
    profiles: Vec<Profile>,
    /// The stacks by frame index, since the frames themselves may come last in the file.
    tree: Tree<Slot>,
    /// The stack and the weight of each entry, for all profiles in sequence.
    stacks: Column<4>,
    weights: Column<16>,
}

id_type! {
    /// An index into `File::frames`. Index 0 is the frame for an empty stack, and the file's own frames follow.
    Slot
}

/// A limit that keeps the search of `pseudo_frames` short. No profiler has more than two.
const MAX_PSEUDO_FRAMES: usize = 64;

const UNKNOWN: Slot = Slot(0);

fn slot(index: u32) -> Slot {
    Slot(index.saturating_add(1))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut file = File { frames: vec![emit.frame(FrameInfo::literal(b"[unknown]"))?], ..File::default() };
    let mut json = json::Reader::new(input);
    json.each_member(|key, json| match key {
        b"shared" => file.read_shared(json, emit),
        b"exporter" => {
            let exporter = json.value()?;
            file.is_own_export = exporter == br#""stackpipe""#;
            file.is_from_pyinstrument = exporter == br#""pyinstrument""#;
            Ok(())
        }
        b"profiles" => json.each_item(|json| file.read_profile(json, emit)),
        _ => json.skip_value(),
    })?;
    json.finish(emit.log)?;
    // The exporter's name may come after the frames.
    file.pseudo_frames.retain(|(_, kind)| kind.is_some() || file.is_from_pyinstrument);
    file.emit(emit)
}

impl File {
    fn read_shared(&mut self, json: &mut json::Reader<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        json.each_member(|key, json| {
            if key != b"frames" {
                return json.skip_value();
            }
            json.each_item(|json| {
                let Frame { name, file, line } = json::parse(json.value()?, "a frame")?;
                let kind = dotnet_sample_kind(&name);
                let is_pseudo_frame = kind.is_some() || name == "[self]" && file.is_none();
                if is_pseudo_frame && self.pseudo_frames.len() < MAX_PSEUDO_FRAMES {
                    self.pseudo_frames.push((Slot::from_index(self.frames.len()), kind));
                }
                let frame =
                    emit.frame(FrameInfo { file: &file.unwrap_or_default(), line, ..FrameInfo::finished(&name) })?;
                TABLE_ENTRIES.push(&mut self.frames, frame)
            })
        })
    }

    fn read_profile(&mut self, json: &mut json::Reader<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut profile = Profile::default();
        let before = self.stacks.len();
        let mut object = json.begin_object()?;
        while let Some(key) = json.next_key(&mut object)? {
            match &key[..] {
                b"name" => profile.name = json::text_of(json.value()?).into_owned().into(),
                b"unit" => profile.unit = json::parse(json.value()?, "the unit")?,
                b"samples" => json.each_item(|json| self.read_stack(json))?,
                b"weights" => profile.is_even = self.read_weights(json)?,
                b"events" => self.read_events(json, emit)?,
                _ => json.skip_value()?,
            }
        }
        profile.entries = self.stacks.len() - before;
        if self.stacks.len() != self.weights.len() {
            let samples = counted(profile.entries, "sample");
            let weights = counted(self.weights.len() - before, "weight");
            return Err(Error::failed(format!("a profile has {samples} and {weights}")));
        }
        TABLE_ENTRIES.push(&mut self.profiles, profile)
    }

    fn read_stack(&mut self, json: &mut json::Reader<'_>) -> Result<()> {
        let indexes: Vec<u32> = json::parse(json.value()?, "a sample")?;
        if indexes.len() > MAX_FRAMES {
            return Err(too_deep());
        }
        let frames = indexes.iter().map(|&index| slot(index)).chain(indexes.is_empty().then_some(UNKNOWN));
        self.stacks.push(self.tree.insert(frames)?.to_bytes())
    }

    /// Returns whether all the weights are equal.
    fn read_weights(&mut self, json: &mut json::Reader<'_>) -> Result<bool> {
        let mut first = None;
        let mut is_even = true;
        json.each_item(|json| {
            let text = json.value()?;
            let weight = Weight::parse(text).map_err(|error| match error {
                NumberError::TooLarge => Weight::overflow(),
                _ => Error::failed(format!("the weight {} is negative, or no number", excerpt(text))),
            })?;
            is_even &= *first.get_or_insert(weight) == weight;
            self.weights.push(weight.to_bytes())
        })?;
        Ok(is_even)
    }

    fn read_events(&mut self, json: &mut json::Reader<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut node = NodeId::ROOT;
        let mut depth = 0;
        let mut last = Nanos::SINCE_EVER;
        json.each_item(|json| {
            let Event { kind, frame: index, at } = json::parse(json.value()?, "an event")?;
            // Parsing the time as if it were in seconds keeps nine decimal places, whatever its unit.
            let time =
                Nanos::parse(at.get().as_bytes(), 9).ok_or_else(|| Error::failed("an event's time is no number"))?;
            if time < last {
                return Err(Error::failed(format!("time runs backwards, to {at}")));
            } else if time > last && node != NodeId::ROOT {
                self.stacks.push(node.to_bytes())?;
                self.weights.push((time - last).seconds().to_bytes())?;
            }
            let frame = slot(index);
            (node, depth, last) = match kind {
                'O' if depth == MAX_FRAMES => return Err(too_deep()),
                'O' => (self.tree.child(node, frame)?, depth + 1, time),
                'C' if depth > 0 && self.tree.frame(node) == frame => (self.tree.parent(node), depth - 1, time),
                'C' => {
                    return Err(Error::failed(format!(
                        "frame {index} is closed at {at}, and is not the one that is open"
                    )));
                }
                _ => return Err(Error::failed("an event's type is neither O nor C")),
            };
            Ok(())
        })?;
        if depth > 0 {
            emit.log.note_at(
                Position::Whole,
                format!("{} never closed, and counted up to the last event", counted(depth, "frame")),
            );
        }
        Ok(())
    }

    fn emit(self, emit: &mut Emitter<'_>) -> Result<()> {
        emit.declare(InputFact::GuessesCounts);
        if let Some(frame) =
            self.tree.nodes().map(|node| self.tree.frame(node)).find(|frame| frame.index() >= self.frames.len())
        {
            return Err(Error::failed(format!("frame {} is referred to, and there is no such one", frame.index() - 1)));
        }
        let metrics = self.metrics(emit)?;
        let mut entries = self.stacks.iter().zip(self.weights.iter());
        for (profile, metric) in self.profiles.iter().zip(metrics) {
            let root = (self.profiles.len() > 1).then_some((RootStyle::Title, &profile.name[..]));
            // Tools that write several profiles write one for each thread.
            let labels = emit.labels(root, [(keys::THREAD, &profile.name[..])])?;
            let mut replay = Replay::new(&self.tree, emit, |slot, stack| stack.push(self.frames[slot.index()]));
            for (node, weight) in entries.by_ref().take(profile.entries as usize) {
                let Some(metric) = metric else { continue };
                let tally = Tally::sampled(Weight::from_bytes(weight?), profile.is_even.into());
                let mut node = NodeId::from_bytes(node?);
                if self.is_own_export && self.tree.frame(node) == UNKNOWN {
                    continue;
                }
                let mut labels = labels;
                if let Some(&(_, kind)) = self.pseudo_frames.iter().find(|&&(slot, _)| slot == self.tree.frame(node))
                    && self.tree.parent(node) != NodeId::ROOT
                {
                    node = self.tree.parent(node);
                    if let Some(kind) = kind {
                        labels = emit.labels(root, [(keys::THREAD, &profile.name[..]), (b"code", kind)])?;
                    }
                }
                replay.sample(node, Sample { labels, ..Sample::new(metric, tally) }, emit)?;
            }
        }
        Ok(())
    }

    /// Returns each profile's metric, if it is needed. There is one metric for each unit.
    fn metrics(&self, emit: &mut Emitter<'_>) -> Result<Vec<Option<DeclaredMetric>>> {
        let units: IndexSet<&str> = self.profiles.iter().map(Profile::unit).collect();
        let unit_named = |name: &str| (name != "none").then(|| Unit::named(name));
        let needed = match units.first() {
            Some(&only) if units.len() == 1 => vec![(0, emit.only_metric("weight", unit_named(only))?)],
            Some(_) => {
                emit.metrics(&Vec::from_iter(units.iter().map(|&name| MetricOffer::new(name, unit_named(name)))), 0)?
            }
            None => Vec::new(),
        };
        let metric_of = |profile: &Profile| {
            needed.iter().find(|&&(offer, _)| units[offer] == profile.unit()).map(|&(_, metric)| metric)
        };
        Ok(self.profiles.iter().map(metric_of).collect())
    }
}

impl Profile {
    fn unit(&self) -> &str {
        self.unit.as_deref().unwrap_or("none")
    }
}
