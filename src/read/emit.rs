//! The interface that a reader reports to. A reader states facts here, and learns only which of them are needed.

use std::collections::BTreeSet;

use crate::io::{Log, Result};
use crate::native::{Detail, SymbolSearch};
use crate::profile::{
    DeclaredMetric, FrameDetail, FrameId, Frames, Label, LabelSet, LabelSetId, MAX_FRAMES, MetricNeed, RootStyle,
    Sample, Sink, Stack, Tables, Unit, too_deep,
};

use crate::symbol::FrameInfo;
use crate::trace::ArgumentPath;
use crate::transform::{InputFact, MetricOffer, Namer, RankChoice, Select, Steps};

/// What a report needs to know, beyond stacks and weights.
#[derive(Clone, Copy, Default)]
pub struct ReportRequirements {
    pub frames: FrameDetail,
    /// The report shows each frame's module, even where frames are only names.
    pub modules: bool,
    /// The report wants frames for inlined functions in every kind of recording, unless the user has said otherwise.
    pub inlined: bool,
    pub labels: bool,
    pub times: bool,
    pub all_metrics: bool,
    /// Folded lines have two weights, before and after.
    pub two_weights: bool,
}

impl ReportRequirements {
    /// Adds what the steps need to know.
    pub fn with_steps(self, steps: &Steps) -> ReportRequirements {
        // A library's code is told by its module, or by its file where it has been inlined into the program.
        let tells_libraries = steps.tell_libraries_apart();
        ReportRequirements {
            modules: self.modules || tells_libraries,
            inlined: self.inlined || tells_libraries,
            ..self
        }
    }
}

/// What the flags and the report need from a reader. A reader may skip the work for anything else.
#[derive(Clone, Copy, Default)]
pub struct ReaderRequirements {
    pub modules: bool,
    /// Each frame's file and line are needed.
    pub positions: bool,
    /// The exact lines that a function's weight is on are needed, where the stacks give only the function.
    pub exact_lines: bool,
    /// Code that was inlined and gets no frame of its own is to be placed at the line of its call.
    call_positions: bool,
    /// The addresses of code with no symbol are needed.
    pub addresses: bool,
    /// Whether to look up frames for inlined functions. `None` leaves that to the kind of recording.
    pub inlined: Option<bool>,
    pub labels: bool,
    pub times: bool,
    /// Samples must say whether their thread waits for work, where the reader knows more than the stack shows.
    pub idleness: bool,
    pub two_weights: bool,
    /// Samples that differ only in their times and weights may be reported as one.
    pub only_sums: bool,
    /// The run keeps no samples, so the reader should keep its own memory bounded too.
    pub streams: bool,
    /// The number of threads that the reader may use.
    pub threads: usize,
}

impl ReaderRequirements {
    /// Returns what to look up for an address. `inlines` is the default for this kind of recording.
    pub fn detail(self, inlines: bool) -> Detail {
        let ReaderRequirements { inlined, positions, call_positions, .. } = self;
        Detail { inlined: inlined.unwrap_or(inlines), positions, call_positions }
    }
}

/// A label as a reader reports it. `unit` is `Some`, perhaps of the empty text, where the input holds the value as a
/// number.
pub struct LabelText<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub unit: Option<&'a [u8]>,
}

impl<'a> From<(&'a [u8], &'a [u8])> for LabelText<'a> {
    fn from((key, value): (&'a [u8], &'a [u8])) -> LabelText<'a> {
        LabelText { key, value, unit: None }
    }
}

/// The stages between the readers and the sink. They last from one input to the next.
pub struct Stages {
    pub tables: Tables,
    pub namer: Namer,
    pub select: Select,
    pub requirements: ReportRequirements,
    pub threads: usize,
    pub slice_naming: SliceNaming,
}

/// The arguments whose values are added to the names of a trace's slices.
#[derive(Clone, Default)]
pub struct SliceNaming {
    pub arguments: Vec<ArgumentPath>,
    /// Some slice has had a value for one of them.
    pub has_found_any: bool,
}

pub struct Emitter<'a> {
    /// The frames of the next sample, root first. They stay until the reader changes them.
    pub stack: Stack,
    pub log: &'a mut Log,
    pub needs: ReaderRequirements,
    /// Where to look for the files that name a recording's addresses.
    pub symbols: &'a SymbolSearch,
    /// The input has had a record of this format, whether or not that gave a sample.
    pub has_records: bool,
    stages: &'a mut Stages,
    sink: &'a mut dyn Sink,
    /// A buffer in which a set of labels is built.
    labels: LabelSet,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        stages: &'a mut Stages,
        symbols: &'a SymbolSearch,
        sink: &'a mut dyn Sink,
        log: &'a mut Log,
    ) -> Emitter<'a> {
        let naming = stages.namer.naming;
        let requirements = stages.requirements;
        let select = &stages.select;
        let needs = ReaderRequirements {
            modules: naming.modules || naming.records_modules || requirements.frames >= FrameDetail::Origins,
            positions: naming.lines || requirements.frames >= FrameDetail::Origins,
            exact_lines: requirements.frames == FrameDetail::Lines,
            // Under `--lines` a frame shows the line of its instruction, and not that of the call of an inlined function.
            call_positions: requirements.frames == FrameDetail::Lines && !naming.lines,
            addresses: naming.addresses,
            inlined: naming.inlined.or(requirements.inlined.then_some(true)),
            labels: requirements.labels || select.needs_labels(),
            times: requirements.times || select.needs_times(),
            idleness: select.needs_idleness(),
            two_weights: requirements.two_weights,
            only_sums: sink.only_sums() && !select.needs_times(),
            streams: sink.streams(),
            threads: if sink.streams() { 1 } else { stages.threads.max(1) },
        };
        sink.allow_helper(needs.threads > 1);
        let labels = LabelSet::default();
        Emitter { stack: Stack::default(), log, needs, symbols, has_records: false, stages, sink, labels }
    }

    /// Returns the number of threads for a reader that will keep them all busy.
    pub fn take_threads(&mut self) -> usize {
        // With fewer, the calling thread keeps up with the parsers and the sink's work too.
        const THREADS_FOR_HELPER: usize = 4;
        self.sink.allow_helper(self.needs.threads >= THREADS_FOR_HELPER);
        self.needs.threads
    }

    pub fn declare(&mut self, fact: InputFact) {
        self.stages.select.declare(fact);
    }

    #[inline(always)]
    pub fn frame(&mut self, info: FrameInfo<'_>) -> Result<FrameId> {
        self.stages.namer.frame(&mut self.stages.tables.frames, info)
    }

    pub fn slice_naming(&mut self) -> &mut SliceNaming {
        &mut self.stages.slice_naming
    }

    pub fn frames(&self) -> &Frames {
        &self.stages.tables.frames
    }

    /// Returns a function's frame at one of its lines. That line is in `file` if one is given.
    pub fn at_line(&mut self, frame: FrameId, file: Option<&[u8]>, line: i64) -> Result<FrameId> {
        self.stages.tables.frames.at_line(frame, file, Some(line))
    }

    /// Appends the frames that `info` stands for, outermost first, and names them as perf does.
    pub fn perf_frames(&mut self, info: FrameInfo<'_>, frames: &mut Vec<FrameId>) -> Result<()> {
        let Stages { tables, namer, requirements, .. } = self.stages;
        if let Some(version) = info.version
            && requirements.frames >= FrameDetail::Origins
        {
            tables.frames.add_source_version(info.file, version);
        }
        namer.perf_frames(&mut tables.frames, info, frames)
    }

    /// Interns the labels of some samples. `roots` are the names that the format's own tools put above their stacks.
    pub fn labels<'t>(
        &mut self,
        roots: impl IntoIterator<Item = (RootStyle, &'t [u8])>,
        labels: impl IntoIterator<Item = impl Into<LabelText<'t>>>,
    ) -> Result<LabelSetId> {
        let Stages { tables, select, requirements, .. } = self.stages;
        let strings = &mut tables.strings;
        self.labels.roots.clear();
        self.labels.labels.clear();
        for (style, name) in roots {
            self.labels.roots.push((style, strings.intern(name)?));
        }
        for LabelText { key, value, unit } in labels.into_iter().map(Into::into).filter(|_| self.needs.labels) {
            if !value.is_empty() {
                select.keys.add(key);
            }
            if requirements.labels || select.needs_label(key) {
                let unit = unit.map(|unit| strings.intern(unit)).transpose()?;
                self.labels.labels.push(Label { key: strings.intern(key)?, value: strings.intern(value)?, unit });
            }
        }
        let id = tables.labels.intern(&self.labels)?;
        select.register_labels(tables, id).map(|()| id)
    }

    /// Returns a set of labels with one more, if the run has a use for that one.
    pub fn add_label(&mut self, set: LabelSetId, key: &[u8], value: &[u8]) -> Result<LabelSetId> {
        let Stages { tables, select, requirements, .. } = self.stages;
        select.keys.add(key);
        if !requirements.labels && !select.needs_label(key) {
            return Ok(set);
        }
        let mut labels = tables.labels.get(set).clone();
        labels.labels.push(Label {
            key: tables.strings.intern(key)?,
            value: tables.strings.intern(value)?,
            unit: None,
        });
        let id = tables.labels.intern(&labels)?;
        select.register_labels(tables, id).map(|()| id)
    }

    /// Declares the metric of an input that has no other.
    pub fn only_metric(&mut self, name: &str, unit: Option<Unit>) -> Result<DeclaredMetric> {
        self.stages.select.metrics.add(&mut self.stages.tables.metrics, &MetricOffer::new(name, unit), true)
    }

    /// Declares all of the input's metrics. Returns those that are needed, each with its index in `offers`.
    pub fn metrics(&mut self, offers: &[MetricOffer<'_>], default: usize) -> Result<Vec<(usize, DeclaredMetric)>> {
        self.stages.select.metrics.register_all(&mut self.stages.tables.metrics, offers, default)
    }

    /// Declares a metric that the reader has come across among the samples. `is_named` tells whether a `--metric`
    /// names it.
    pub fn register_metric(
        &mut self,
        offer: MetricOffer<'_>,
        is_named: impl Fn(&[u8]) -> bool,
    ) -> Result<DeclaredMetric> {
        self.stages.select.metrics.register(&mut self.stages.tables.metrics, offer, is_named)
    }

    /// Declares a metric that the reader works out from others. It is never the default.
    pub fn register_derived_metric(&mut self, offer: MetricOffer<'_>) -> Result<DeclaredMetric> {
        self.stages.select.metrics.register_derived(&mut self.stages.tables.metrics, &offer)
    }

    /// Tells in advance whether a metric will be needed, for a reader that must collect it before it can declare it.
    /// `None` means that it is needed only if it is the input's default.
    pub fn will_need(&self, metric: &str) -> Option<MetricNeed> {
        self.stages.select.metrics.will_need(metric)
    }

    /// Whether the run takes the input's default metric and no other.
    pub fn takes_only_default_metric(&self) -> bool {
        self.stages.select.metrics.takes_only_default()
    }

    /// Tells in advance whether a derived metric will be needed.
    pub fn will_need_derived(&self, metric: &str) -> MetricNeed {
        self.stages.select.metrics.will_need_derived(metric)
    }

    /// Declares the ranks of a parallel program. The reader must pass each stack's weights through the result.
    pub fn ranks(&mut self, ranks: &BTreeSet<u64>) -> Result<RankChoice> {
        self.stages.select.choose_rank(ranks, self.log)
    }

    /// Reports a sample with the current stack.
    #[inline]
    pub fn sample(&mut self, sample: Sample) -> Result<()> {
        self.has_records = true;
        if self.stack.len() > MAX_FRAMES {
            return Err(too_deep());
        }
        self.stages.select.sample(&mut self.stages.tables, &mut self.stack, sample, self.sink)
    }

    /// Lets a sink that streams write what it has, before the reader waits for input.
    pub fn flush(&mut self) -> Result<()> {
        self.sink.flush(&mut self.stages.tables)
    }

    pub(super) fn end_input(&mut self) -> Result<()> {
        self.sink.end_input(&mut self.stages.tables)?;
        self.flush()
    }

    /// Keeps a streaming run in constant memory. If this returns true, all ids of frames and labels are invalid, and
    /// `stack` is empty.
    pub fn forget_ids_if_large(&mut self) -> bool {
        let forgets = (self.stages.tables.is_large() || self.stages.namer.is_large()) && self.needs.streams;
        if forgets {
            self.stages.tables.forget();
            self.stages.namer.forget_ids();
            self.stages.select.forget_ids();
            self.sink.forget_ids();
            self.stack.truncate(0);
        }
        forgets
    }
}
