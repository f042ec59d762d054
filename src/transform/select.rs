//! Decides whether a sample counts, what it weighs, and which root frames go above its stack. This is one stage for
//! every format.

use std::collections::BTreeSet;

use super::metric_choice::MetricChoice;
use super::ranks::RankChoice;
use super::{KeysSeen, LabelFilter, Rank, SampleCounts};
use crate::io::{Advice, Error, Log, Message, Position, ReadOption, Result};
use crate::profile::{
    ColumnId, FrameDetail, FrameId, Label, LabelSetId, Memo, Nanos, Recording, RootStyle, Sample, Sink, Stack, Tables,
    Unit, Window, keys,
};
use crate::symbol::FrameInfo;
use crate::symbol::waits::{FrameTraits, Role, is_idle_sample};

/// Something that an input states about itself, so that the user's flags mean the right thing for it.
#[derive(Clone, Copy)]
pub enum InputFact {
    /// The recording starts at this time, and not with its first sample.
    StartsAt(Nanos),
    /// The length of a recording whose samples have no times.
    Lasts(Nanos),
    /// When the recording was made, since the Unix epoch.
    Dated(Nanos),
    /// Samples are taken on a running CPU, so even one in a wait function is work.
    SamplesRunningCpus,
    /// The input does not say how many samples a weight stands for, and the reader has inferred that.
    GuessesCounts,
    /// The chosen metric's weights are durations that were measured, so their number says nothing about noise.
    MeasuresDurations,
    /// Advice on how to record times, for a format whose samples usually have them.
    HowToTime(&'static str),
    /// A label that a recording may lack, with advice on how to record it.
    HowToLabel(&'static [u8], &'static str),
}

/// The user's flags that select and weigh samples.
#[derive(Default)]
pub struct Selection {
    pub metric: Option<String>,
    pub count: bool,
    pub rank: Option<Rank>,
    pub window: Option<Window>,
    pub skip_idle: bool,
    pub filters: Vec<LabelFilter>,
    pub root: Root,
    /// The label keys whose values become root frames, outermost first.
    pub root_by: Vec<String>,
    pub detail: FrameDetail,
    /// The samples of the metrics that were not chosen pass too.
    pub all_metrics: bool,
}

/// How well an input knows the number of samples behind each weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counts {
    Unknown,
    Guessed,
    Known,
}

/// What follows from one set of labels: whether its samples are kept, and their root frames.
#[derive(Clone, Copy)]
struct LabelSelection {
    is_kept: bool,
    /// The range of the root frames in `Select::roots`. Those of `--root-by` are from `start` to `own`, and the
    /// format's own are from `own` to `end`.
    start: u32,
    own: u32,
    end: u32,
}

/// What is known about the input that is being read.
#[derive(Default)]
struct InputState {
    time_zero: Option<Nanos>,
    has_times: bool,
    how_to_time: Option<&'static str>,
    samples_running_cpus: bool,
    guesses_counts: bool,
    measures_durations: bool,
    /// This score rises with each stack that shares no frame with the last one, and falls with each that shares some.
    scatter: u8,
    /// The input's name, if a flag uses the label `file`. `with_file` maps each set of labels to that set with the name
    /// added.
    file: Option<String>,
    with_file: Memo<LabelSetId, LabelSetId>,
    has_counted: bool,
    has_uncounted: bool,
}

/// What is known about all the inputs so far.
#[derive(Default)]
struct RunState {
    has_roots: bool,
    has_roots_with_ids: bool,
    has_ranks: bool,
    has_counted: bool,
    has_uncounted: bool,
    /// The latest time in any input.
    length: Nanos,
    outside_window: u64,
    filtered_out: u64,
}

#[derive(Default)]
pub struct Select {
    selection: Selection,
    pub metrics: MetricChoice,
    pub keys: KeysSeen,
    /// The column that samples go to, unless their reader names another.
    pub column: ColumnId,
    /// `offered` counts the samples of the chosen metric, and `passed` counts those of them that were selected.
    pub offered: SampleCounts,
    pub passed: SampleCounts,
    /// What the inputs have stated about themselves.
    pub recording: Recording,
    input: InputState,
    run: RunState,
    selections: Memo<LabelSetId, LabelSelection>,
    roots: Vec<FrameId>,
    roles: Memo<FrameId, Role>,
    /// The last stack that the sink got. Its first `delivered_roots` frames are root frames.
    delivered: Stack,
    delivered_roots: usize,
}

impl Select {
    pub fn new(selection: Selection) -> Select {
        Select {
            metrics: MetricChoice::new(selection.metric.clone(), selection.all_metrics),
            selection,
            ..Select::default()
        }
    }

    /// Returns the keys that `--where` and `--root-by` name.
    fn named_keys(&self) -> impl Iterator<Item = &str> {
        self.selection.filters.iter().map(|filter| &filter.key).chain(&self.selection.root_by).map(String::as_str)
    }

    pub fn needs_labels(&self) -> bool {
        self.selection.root.shows_ids() || self.named_keys().next().is_some()
    }

    pub fn needs_label(&self, key: &[u8]) -> bool {
        self.selection.root.shows_ids() && (key == keys::PID || key == keys::TID)
            || self.named_keys().any(|named| named.as_bytes() == key)
    }

    pub fn needs_times(&self) -> bool {
        self.selection.window.is_some()
    }

    pub fn needs_idleness(&self) -> bool {
        self.selection.skip_idle
    }

    pub fn begin_input(&mut self, format: &'static str) {
        self.metrics.begin_input(format);
        self.input = InputState::default();
    }

    /// Gives the following samples the label `file`, if a flag uses that label.
    pub fn name_input(&mut self, name: &str) {
        if self.named_keys().any(|key| key.as_bytes() == keys::FILE) {
            self.keys.add(keys::FILE);
            self.input.file = Some(name.into());
        }
    }

    /// Adds the label `file` to a set, unless the set has a label with that key already.
    #[cold]
    fn add_file_label(&mut self, tables: &mut Tables, labels: LabelSetId) -> Result<LabelSetId> {
        let InputState { file: Some(file), with_file, .. } = &mut self.input else { return Ok(labels) };
        with_file.get_or(labels, || {
            let mut set = tables.labels.get(labels).clone();
            let key = tables.strings.intern(keys::FILE)?;
            if set.labels.iter().all(|label| label.key != key) {
                set.labels.push(Label { key, value: tables.strings.intern(file.as_bytes())?, unit: None });
            }
            tables.labels.intern(&set)
        })
    }

    pub fn declare(&mut self, fact: InputFact) {
        match fact {
            InputFact::StartsAt(time) => self.input.time_zero = Some(time),
            InputFact::Lasts(length) => self.recording.length = self.recording.length.max(Some(length)),
            InputFact::Dated(date) => self.recording.date = self.recording.date.into_iter().chain([date]).min(),
            InputFact::SamplesRunningCpus => self.input.samples_running_cpus = true,
            InputFact::GuessesCounts => self.input.guesses_counts = true,
            InputFact::MeasuresDurations => self.input.measures_durations = true,
            InputFact::HowToTime(advice) => self.input.how_to_time = Some(advice),
            InputFact::HowToLabel(key, advice) => _ = self.keys.hints.insert(key, advice),
        }
    }

    pub fn choose_rank(&mut self, ranks: &BTreeSet<u64>, log: &mut Log) -> Result<RankChoice> {
        self.run.has_ranks = true;
        RankChoice::new(self.selection.rank, ranks, log)
    }

    /// Makes the root frames of a new set of labels at once. Frames are then numbered in input order, which some
    /// exports follow.
    pub fn register_labels(&mut self, tables: &mut Tables, labels: LabelSetId) -> Result<()> {
        self.selection_of(tables, labels).map(drop)
    }

    /// Passes a sample on to `sink`, if it counts.
    #[inline]
    pub fn sample(
        &mut self,
        tables: &mut Tables,
        stack: &mut Stack,
        mut sample: Sample,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        if let Some(time) = &mut sample.time {
            *time = *time - *self.input.time_zero.get_or_insert(*time);
            self.input.has_times = true;
            self.run.length = self.run.length.max(*time + sample.duration);
        }
        let is_chosen = sample.metric.is_chosen();
        if !sample.metric.is_needed() {
            return Ok(());
        }
        if sample.column == ColumnId::MAIN {
            sample.column = self.column;
        }
        if self.selection.count && sample.tally.samples > 0 {
            sample.tally.weight = sample.tally.samples.into();
        }
        if is_chosen {
            self.input.has_counted |= sample.tally.samples > 0;
            self.input.has_uncounted |= sample.tally.samples == 0 && !sample.tally.weight.is_zero();
            self.offered.add(&sample);
        }
        if self.input.file.is_some() {
            sample.labels = self.add_file_label(tables, sample.labels)?;
        }
        let selection = self.selection_of(tables, sample.labels)?;
        if !self.clip_to_window(&mut sample)? {
            self.run.outside_window += sample.records;
            return Ok(());
        }
        if !selection.is_kept {
            self.run.filtered_out += sample.records;
            return Ok(());
        }
        if self.selection.skip_idle && self.is_idle(tables, stack, &sample)? {
            return Ok(());
        }
        if is_chosen {
            self.passed.add(&sample);
        }
        self.put_under_roots(tables, stack, selection)?;
        sink.sample(tables, &self.delivered, &sample)?;
        self.delivered.mark_delivered();
        Ok(())
    }

    /// Clips a sample to `--since` and `--until`. Returns false if no part of it is in that window.
    #[inline]
    fn clip_to_window(&self, sample: &mut Sample) -> Result<bool> {
        let Some(window) = self.selection.window else { return Ok(true) };
        let Some(start) = sample.time else {
            return match self.input.how_to_time {
                Some(advice) => Err(Error::failed(Advice::WindowNeedsTimes).advise(advice)),
                None => Ok(true),
            };
        };
        if sample.duration == Nanos::ZERO {
            return Ok(window.contains(start));
        }
        let inside = window.clip(start + sample.duration) - window.clip(start);
        if inside != sample.duration {
            // A wait that is only partly in the window is still one wait.
            if !self.selection.count || sample.tally.samples == 0 {
                sample.tally.weight = sample.tally.weight.times_ratio(inside.seconds(), sample.duration.seconds())?;
            }
            sample.time = Some(window.clip(start));
            sample.duration = inside;
        }
        Ok(inside > Nanos::ZERO)
    }

    #[inline]
    fn selection_of(&mut self, tables: &mut Tables, labels: LabelSetId) -> Result<LabelSelection> {
        match self.selections.get(labels) {
            Some(selection) => Ok(selection),
            None => self.select_by_labels(tables, labels),
        }
    }

    #[cold]
    fn select_by_labels(&mut self, tables: &mut Tables, labels: LabelSetId) -> Result<LabelSelection> {
        for &(style, _) in &tables.labels.get(labels).roots {
            self.run.has_roots = true;
            self.run.has_roots_with_ids |= takes_ids(style);
        }
        let is_kept = LabelFilter::all_keep(&self.selection.filters, tables.labels_of(labels))?;
        let start = self.roots.len() as u32;
        for key in &self.selection.root_by {
            self.roots.push(label_frame(tables, labels, key.as_bytes())?);
        }
        let own = self.roots.len() as u32;
        self.selection.root.frames(tables, labels, &mut self.roots)?;
        if self.selection.detail != FrameDetail::Text {
            let mut keys = self.selection.root_by.iter();
            for root in &mut self.roots[start as usize..] {
                // The format's own roots come after those that have a key.
                *root = if keys.next().is_none_or(|key| keys::OF_TASKS.contains(&key.as_bytes())) {
                    tables.frames.describe_task(tables.frames.name_id(*root))?
                } else {
                    // The frame is described, so that brackets in a label's value are not taken for a file.
                    let name = tables.frames.name(*root).to_vec();
                    tables.frames.describe(tables.frames.name_id(*root), FrameInfo::plain(&name))?
                };
            }
        }
        self.selections.set(labels, LabelSelection { is_kept, start, own, end: self.roots.len() as u32 })
    }

    fn is_idle(&mut self, tables: &Tables, stack: &Stack, sample: &Sample) -> Result<bool> {
        if let Some(is_idle) = sample.is_idle {
            return Ok(is_idle);
        }
        let role_of =
            |&frame: &FrameId| self.roles.get_or(frame, || Ok(FrameTraits::of_text(tables.frames.name(frame)).role));
        let mut roles = stack.frames().iter().rev().map(role_of);
        if self.input.samples_running_cpus {
            return Ok(roles.next().transpose()? == Some(Role::IdleLoop));
        }
        is_idle_sample(roles)
    }

    /// Sets `delivered` to the root frames followed by `stack`. Only the frames that have changed are copied.
    #[inline]
    fn put_under_roots(&mut self, tables: &mut Tables, stack: &mut Stack, selection: LabelSelection) -> Result<()> {
        let roots = &self.roots[selection.start as usize..selection.end as usize];
        let has_same_roots =
            self.delivered.frames().get(..self.delivered_roots).is_some_and(|last| last.iter().eq(roots));
        if has_same_roots {
            self.delivered.truncate(roots.len() + stack.unchanged());
        } else {
            self.delivered.assign(roots);
            self.delivered_roots = roots.len();
        }
        self.delivered.extend_from_slice(&stack.frames()[self.delivered.len() - roots.len()..]);
        // The score passes its middle when over a third of the recent stacks share no frame with the one before.
        let scatter = &mut self.input.scatter;
        *scatter = if stack.unchanged() == 0 { scatter.saturating_add(8) } else { scatter.saturating_sub(4) };
        self.delivered.is_scattered = *scatter > u8::MAX / 2;
        stack.mark_delivered();
        if stack.len() == 0 && selection.own == selection.end {
            self.delivered.push(tables.frames.intern(b"[unknown]")?);
        }

        Ok(())
    }

    /// Clears all that is cached by id, after the tables have been emptied.
    pub fn forget_ids(&mut self) {
        self.selections.clear();
        self.input.with_file.clear();
        self.roots.clear();
        self.roles.clear();
        self.delivered.truncate(0);
        self.delivered_roots = 0;
    }

    /// Notes which metric was chosen, and which flags this input could not honour.
    pub fn end_input(&mut self, format: &'static str, log: &mut Log) -> Result<Counts> {
        self.metrics.end_input(log)?;
        let ignored = [
            (self.needs_times() && !self.input.has_times, ReadOption::Window),
            (self.metrics.is_flag_unused(), ReadOption::Metric),
            (self.selection.count && self.input.has_uncounted, ReadOption::Count),
        ];
        for &(_, choice) in ignored.iter().filter(|(applies, _)| *applies) {
            log.note_at(Position::Whole, Advice::UnusedHere(choice, format));
        }
        self.run.has_counted |= self.input.has_counted;
        self.run.has_uncounted |= self.input.has_uncounted;
        if self.selection.count && self.run.has_counted && self.run.has_uncounted {
            self.refuse_counts_with_times()?;
        }
        let are_not_samples = self.input.measures_durations && !self.selection.count;
        Ok(match (self.input.has_uncounted || are_not_samples, self.input.guesses_counts) {
            (true, _) => Counts::Unknown,
            (false, true) => Counts::Guessed,
            (false, false) => Counts::Known,
        })
    }

    /// Refuses a sum of counts and times. Under `--count`, an input that does not count its samples keeps its unit,
    /// while the others lose theirs.
    fn refuse_counts_with_times(&self) -> Result<()> {
        match self.metrics.unit() {
            Some(unit) if unit.seconds().is_some() || unit.bytes().is_some() => {
                Err(Error::failed(Advice::CountsMixWith(unit.to_string())))
            }
            _ => Ok(()),
        }
    }

    /// Explains why no sample was selected.
    pub fn why_none_passed(&self) -> Message {
        match (self.run.outside_window, self.run.filtered_out) {
            (1.., 0) => {
                Message::from(Advice::WindowIsEmpty).advise(&format!("the recording is {} long", self.run.length))
            }
            (_, left @ 1..) => Advice::LabelFiltersLeftNone(left).into(),
            _ => "the input has no sample that counts".into(),
        }
    }

    /// Refuses a `--where` or `--root-by` whose key no sample has had.
    pub fn check_keys(&self) -> Result<()> {
        self.named_keys().try_for_each(|key| self.keys.check(key, "sample"))
    }

    /// Returns the options of this stage, each with whether it was given and had nothing to work on.
    pub fn options(&self) -> [(bool, ReadOption); 4] {
        let Selection { root, rank, .. } = self.selection;
        [
            (rank.is_some() && !self.run.has_ranks, ReadOption::Rank),
            (root == Root::None && !self.run.has_roots, ReadOption::NoRoot),
            (root == Root::Pid && !self.run.has_roots_with_ids, ReadOption::RootWithPid),
            (root == Root::Tid && !self.run.has_roots_with_ids, ReadOption::RootWithTid),
        ]
    }

    /// Returns the unit of the selected weights.
    pub fn unit(&self) -> Option<Unit> {
        if self.selection.count {
            return (!self.run.has_uncounted).then(Unit::samples);
        }
        self.metrics.unit().cloned()
    }
}

/// What a format's own root frame shows of the process or thread.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Root {
    None,
    #[default]
    Name,
    Pid,
    Tid,
}

impl Root {
    pub(super) fn shows_ids(self) -> bool {
        matches!(self, Root::Pid | Root::Tid)
    }

    /// Appends the format's root frames for a sample with these labels.
    pub(super) fn frames(self, tables: &mut Tables, set: LabelSetId, frames: &mut Vec<FrameId>) -> Result<()> {
        if self == Root::None {
            return Ok(());
        }
        for &(style, name) in &tables.labels.get(set).roots {
            if style == RootStyle::WithIdsOnly && !self.shows_ids() {
                continue;
            }
            let mut name = tables.strings.get(name).to_vec();
            if matches!(style, RootStyle::Process | RootStyle::MapKey) {
                name.iter_mut().filter(|byte| **byte == b' ').for_each(|blank| *blank = b'_');
            }
            if takes_ids(style) && self.shows_ids() {
                name.push(b'-');
                name.extend(tables.label(set, keys::PID).unwrap_or(b"?"));
                if self == Root::Tid {
                    name.push(b'/');
                    name.extend(tables.label(set, keys::TID).unwrap_or(b"?"));
                }
            }
            let name = if style == RootStyle::Thread { name.trim_ascii_end() } else { &name };
            frames.push(tables.frames.intern(name)?);
        }
        Ok(())
    }
}

/// Whether a frame is spelt as the root frame of a label with this value would be, with or without ids.
pub fn is_root_frame_of(frame: &[u8], value: &[u8]) -> bool {
    let is_same = |(&written, &byte): (&u8, &u8)| written == byte || written == b'_' && byte == b' ';
    let Some((name, ids)) = frame.split_at_checked(value.len()) else { return false };
    name.iter().zip(value).all(is_same) && matches!(ids, [] | [b'-', b'0'..=b'9' | b'?', ..])
}

pub(super) fn takes_ids(style: RootStyle) -> bool {
    matches!(style, RootStyle::Process | RootStyle::Thread | RootStyle::WithIdsOnly)
}

/// Returns the frame that `--root-by` adds. If the key has several values, the frame lists them all.
pub(super) fn label_frame(tables: &mut Tables, set: LabelSetId, key: &[u8]) -> Result<FrameId> {
    let values = bstr::join(",", tables.labels_of(set).filter(|label| label.0 == key).map(|label| label.1));
    tables.frames.intern(&values)
}
