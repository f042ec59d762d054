//! All that a reader may touch. It reports facts here, and never learns what the user chose.

use std::collections::BTreeSet;

use crate::io::{Log, Result};
use crate::native::{Detail, SymbolSearch};
use crate::profile::{
    FrameDetail, FrameId, Label, LabelSet, LabelSetId, MAX_FRAMES, MetricId, Nanos, Recording, RootStyle, Sample, Sink,
    Stack, Tables, Unit, too_deep,
};
use crate::symbol::perf::Code;
use crate::transform::{FormatProperties, MetricOffer, Namer, RankChoice, Select, Symbol};

/// The facts that a report needs, beyond stacks and weights.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub frames: FrameDetail,
    /// Each frame's module, even where frames are only text.
    pub modules: bool,
    /// Frames for inlined functions in every kind of recording, unless the user has said otherwise.
    pub inlined: bool,
    pub labels: bool,
    pub times: bool,
    pub all_metrics: bool,
    /// Folded lines have two weights, before and after.
    pub two_weights: bool,
}

/// The facts that anything after the reader will use. A reader may skip the others.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub modules: bool,
    pub positions: bool,
    /// The lines of a function that its weight is on, where the stacks give only the function.
    pub lines: bool,
    /// Code that was inlined, and has no frame, is at the line of its call.
    call_positions: bool,
    /// Of code with no symbol.
    pub addresses: bool,
    /// Frames for inlined functions, where they must be looked up. `None` leaves it to the kind of recording.
    pub inlined: Option<bool>,
    pub labels: bool,
    pub times: bool,
    pub activities: bool,
    pub two_weights: bool,
    /// The run keeps no samples, so the reader should keep little too.
    pub streams: bool,
    /// How many the reader may use.
    pub threads: usize,
}

impl Needs {
    /// What to look up of an address. `inlines` is what is usual for the kind of recording.
    pub fn detail(self, inlines: bool) -> Detail {
        let Needs { inlined, positions, call_positions, .. } = self;
        Detail { inlined: inlined.unwrap_or(inlines), positions, call_positions }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetricNeed {
    None,
    /// A fault in its values is passed over.
    Optional,
    /// The run fails without it.
    Essential,
}

impl MetricNeed {
    pub fn is_any(self) -> bool {
        self != MetricNeed::None
    }

    pub fn is_essential(self) -> bool {
        self == MetricNeed::Essential
    }
}

/// What a recording says of its own time.
pub enum Timing {
    /// It starts then, and not with its first sample.
    StartsAt(Nanos),
    /// For one whose samples have no times.
    Lasts(Nanos),
    /// When it was made, since the Unix epoch.
    Dated(Nanos),
}

/// What stands between the readers and the sink. It lasts from one input to the next.
pub struct Stages {
    pub tables: Tables,
    pub namer: Namer,
    pub select: Select,
    pub demand: Demand,
    pub search: SymbolSearch,
    pub threads: usize,
    /// What the inputs have said of themselves.
    pub recording: Recording,
}

pub struct Emitter<'a> {
    /// The frames of the next sample, root first. They stay until the reader changes them.
    pub stack: Stack,
    pub log: &'a mut Log,
    pub needs: Needs,
    /// Where the files are that name a recording's addresses.
    pub symbols: SymbolSearch,
    /// The input has shown that it is of this format, whether or not any sample counts.
    pub has_records: bool,
    stages: &'a mut Stages,
    sink: &'a mut dyn Sink,
    /// The set that `take_labels` will give.
    labels: LabelSet,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(stages: &'a mut Stages, sink: &'a mut dyn Sink, log: &'a mut Log) -> Emitter<'a> {
        let naming = stages.namer.naming;
        let demand = stages.demand;
        let select = &stages.select;
        let needs = Needs {
            modules: naming.modules || demand.modules || demand.frames >= FrameDetail::Origins,
            positions: naming.lines || demand.frames >= FrameDetail::Origins,
            lines: demand.frames == FrameDetail::Lines,
            // A position in a frame's text is the instruction's in every tool.
            call_positions: demand.frames == FrameDetail::Lines && !naming.lines,
            addresses: naming.addresses,
            inlined: naming.inlined.or(demand.inlined.then_some(true)),
            labels: demand.labels || select.needs_labels(),
            times: demand.times || select.needs_times(),
            activities: select.needs_activities(),
            two_weights: demand.two_weights,
            streams: sink.streams(),
            threads: if sink.streams() { 1 } else { stages.threads.max(1) },
        };
        let symbols = stages.search.clone();
        Emitter {
            stack: Stack::default(),
            log,
            needs,
            symbols,
            has_records: false,
            stages,
            sink,
            labels: LabelSet::default(),
        }
    }

    pub fn declare(&mut self, properties: FormatProperties) {
        self.stages.select.declare(properties);
    }

    #[inline(always)]
    pub fn frame(&mut self, symbol: Symbol<'_>) -> Result<FrameId> {
        self.stages.namer.frame(&mut self.stages.tables.frames, symbol)
    }

    /// A function's frame at one of its lines, which is in `file` if that is given.
    pub fn at_line(&mut self, frame: FrameId, file: Option<&[u8]>, line: i64) -> Result<FrameId> {
        self.stages.tables.frames.at_line(frame, file, line)
    }

    /// Appends the frames of some of perf's code, outermost first.
    pub fn perf_frames(&mut self, code: Code<'_>, frames: &mut Vec<FrameId>) -> Result<()> {
        self.stages.namer.perf_frames(&mut self.stages.tables.frames, code, frames)
    }

    /// Adds a label to the next set.
    pub fn label(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.add_label(key, value, None)
    }

    /// Adds a label that the input holds as a number. Its unit may be empty.
    pub fn number_label(&mut self, key: &[u8], value: i64, unit: &[u8]) -> Result<()> {
        self.add_label(key, itoa::Buffer::new().format(value).as_bytes(), Some(unit))
    }

    fn add_label(&mut self, key: &[u8], value: &[u8], unit: Option<&[u8]>) -> Result<()> {
        let Stages { tables: Tables { strings, .. }, select, demand, .. } = self.stages;
        if self.needs.labels && !value.is_empty() {
            select.keys.add(key);
        }
        if demand.labels || select.needs_label(key) {
            let unit = unit.map(|unit| strings.intern(unit)).transpose()?;
            self.labels.labels.push(Label { key: strings.intern(key)?, value: strings.intern(value)?, unit });
        }
        Ok(())
    }

    /// Adds to the next set a name that the format's own tools put above a stack.
    pub fn root(&mut self, style: RootStyle, name: &[u8]) -> Result<()> {
        self.labels.roots.push((style, self.stages.tables.strings.intern(name)?));
        Ok(())
    }

    /// The set of the labels and roots added since the last call.
    pub fn take_labels(&mut self) -> Result<LabelSetId> {
        let id = self.stages.tables.labels.intern(&self.labels)?;
        self.labels.roots.clear();
        self.labels.labels.clear();
        self.stages.select.meet_labels(&mut self.stages.tables, id)?;
        Ok(id)
    }

    /// Declares the metric of an input that has no other.
    pub fn only_metric(&mut self, name: &str, unit: Option<Unit>) -> Result<MetricId> {
        self.stages.select.metrics.only(&mut self.stages.tables.metrics, MetricOffer::new(name, unit))
    }

    /// Declares all of the input's metrics. Gives those that are needed, each with its place in `offers`.
    pub fn metrics(&mut self, offers: &[MetricOffer<'_>], default: usize) -> Result<Vec<(usize, MetricId)>> {
        let ids = self.stages.select.metrics.among(&mut self.stages.tables.metrics, offers, default)?;
        Ok(ids.into_iter().enumerate().filter(|&(_, id)| self.need_of(id).is_any()).collect())
    }

    /// Declares a metric that has turned up among the samples. `is_called` tells whether a name means it.
    pub fn meet_metric(&mut self, offer: MetricOffer<'_>, is_called: impl Fn(&[u8]) -> bool) -> Result<MetricId> {
        self.stages.select.metrics.meet(&mut self.stages.tables.metrics, offer, is_called)
    }

    pub fn need_of(&self, metric: MetricId) -> MetricNeed {
        match self.stages.tables.metrics.get(metric).is_chosen {
            true => MetricNeed::Essential,
            false if self.stages.demand.all_metrics => MetricNeed::Optional,
            false => MetricNeed::None,
        }
    }

    /// For a reader that must gather a metric before it can declare it: whether it will be needed. `None` if that
    /// depends on whether it is the default.
    pub fn will_need_metric(&self, name: &str) -> Option<bool> {
        if self.stages.demand.all_metrics { Some(true) } else { self.stages.select.metrics.asks_for(name) }
    }

    /// Whether the user has named this metric.
    pub fn is_asked_for(&self, name: &str) -> bool {
        self.stages.select.metrics.asks_for(name) == Some(true)
    }

    /// Declares a parallel program's ranks. Each stack's weights go through the result.
    pub fn ranks(&mut self, ranks: &BTreeSet<u64>) -> Result<RankChoice> {
        self.stages.select.choose_rank(ranks, self.log)
    }

    pub fn timing(&mut self, timing: Timing) {
        let recording = &mut self.stages.recording;
        match timing {
            Timing::StartsAt(time) => self.stages.select.set_time_zero(time),
            Timing::Lasts(length) => recording.length = recording.length.max(Some(length)),
            Timing::Dated(date) => recording.date = recording.date.into_iter().chain([date]).min(),
        }
    }

    /// Adds a frame to the stack, in a way that lets what comes next get ready for it.
    #[inline]
    pub fn push(&mut self, frame: FrameId) {
        if self.stack.len() == self.stack.unchanged() {
            self.sink.prefetch(self.stack.len(), frame);
        }
        self.stack.push(frame);
    }

    /// Reports a sample with the current stack.
    #[inline]
    pub fn sample(&mut self, sample: Sample) -> Result<()> {
        self.has_records = true;
        if self.stack.len() > MAX_FRAMES {
            return Err(too_deep());
        }
        let Stages { tables, select, demand, .. } = self.stages;
        select.sample(tables, &mut self.stack, sample, demand.all_metrics, self.sink)
    }

    /// Lets a sink that streams write what it has, before the reader waits for input.
    pub fn flush(&mut self) -> Result<()> {
        self.sink.flush(&mut self.stages.tables)
    }

    /// Keeps a streaming run in constant memory. If this gives true, every id of a frame or of labels is void, and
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
