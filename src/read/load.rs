//! Takes any inputs to a sink or to a table of threads. All the tools share this path.

use std::fmt;

use indexmap::IndexSet;

use super::common::threads::{read_as_samples, read_threads};
use super::detect::{detect, detect_dump};
use super::emit::{Emitter, ReportRequirements, SliceNaming, Stages};
use super::format::{Claim, Format, Reader, Symbolizing, claim_magic};
use super::formats::{jfr, perf, process};
use super::registry::FORMATS;
use crate::dump::ThreadTable;
use crate::io::text::counted;
use crate::io::{Advice, Error, Input, Log, Position, ReadOption, Result, Source};
use crate::native::SymbolSearch;
use crate::profile::{Collector, ColumnId, FrameDetail, Profile, Recording, Sink, Tables};
use crate::trace::ArgumentPath;
use crate::transform::{Counts, Merger, Namer, Naming, SampleCount, SampleCounts, Select, Selection, Streamer};

const HOW_TO_DUMP: &str = "take one with `gdb -p PID -batch -ex 'thread apply all bt'`, `eu-stack -p PID`, \
    `jstack -l PID`, `py-spy dump -p PID`, or `kill -QUIT PID` for Go";

pub struct Loader {
    /// `None` detects the format of each input.
    format: Option<&'static Format>,
    stages: Stages,
    search: SymbolSearch,
    formats_read: IndexSet<&'static str>,
}

/// A summary of what one call has read.
#[derive(Clone, Copy)]
pub struct ReadSummary {
    /// `read` is what went into the steps, and `kept` is what came out.
    pub read: SampleCount,
    pub kept: SampleCount,
    /// How well the numbers of samples are known, for the input that knows them least.
    pub counts: Counts,
    had_bytes: bool,
}

impl fmt::Display for ReadSummary {
    /// Writes the lines for `--stats`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "read: {}\nkept: {}", self.read, self.kept)
    }
}

impl Loader {
    pub fn new(
        format: Option<&'static Format>,
        naming: Naming,
        selection: Selection,
        requirements: ReportRequirements,
        search: SymbolSearch,
        threads: usize,
    ) -> Loader {
        // Whether a wait is for work depends on which of its frames are a library's.
        let records_modules = requirements.modules || selection.skip_idle;
        let namer = Namer::new(Naming { detail: requirements.frames, records_modules, ..naming });
        let select =
            Select::new(Selection { detail: requirements.frames, all_metrics: requirements.all_metrics, ..selection });
        let stages = Stages {
            tables: Tables::default(),
            namer,
            select,
            requirements,
            threads,
            slice_naming: SliceNaming::default(),
        };
        Loader { format, stages, search, formats_read: IndexSet::new() }
    }

    /// Adds the values of these arguments to the names of a trace's slices.
    pub fn naming_slices_by(mut self, arguments: Vec<ArgumentPath>) -> Loader {
        self.stages.slice_naming.arguments = arguments;
        self
    }

    /// Merges the sources into a column that is still empty.
    pub fn merge(
        &mut self,
        sources: &[Source],
        column: ColumnId,
        merger: &mut Merger<impl Collector>,
        log: &mut Log,
    ) -> Result<ReadSummary> {
        self.stages.select.column = column;
        let reading = self.read(sources, merger, log)?;
        if let Some(span) = &merger.kept().time_span {
            self.stages.select.recording.length = Some(span.end - span.start);
            self.stages.select.recording.has_times = true;
        }
        self.conclude(reading, &merger.kept().counts, log)
    }

    pub fn stream(
        &mut self,
        sources: &[Source],
        streamer: &mut Streamer<impl Sink>,
        log: &mut Log,
    ) -> Result<ReadSummary> {
        let reading = self.read(sources, streamer, log)?;
        self.conclude(reading, &streamer.kept, log)
    }

    /// Reads the sources in turn, so that only one is open at a time.
    fn read(&mut self, sources: &[Source], sink: &mut dyn Sink, log: &mut Log) -> Result<ReadSummary> {
        let mut reading = ReadSummary {
            read: SampleCount::default(),
            kept: SampleCount::default(),
            counts: Counts::Known,
            had_bytes: false,
        };
        for source in sources {
            log.within(&source.name(), |log| {
                let input = &mut source.within_folder(perf::data::FILE_IN_FOLDER).as_ref().unwrap_or(source).open()?;
                reading.counts = reading.counts.min(self.read_input(input, sink, log)?);
                reading.had_bytes |= input.offset() > 0;
                Ok(())
            })?;
        }
        Ok(reading)
    }

    pub fn read_input(&mut self, input: &mut Input, sink: &mut dyn Sink, log: &mut Log) -> Result<Counts> {
        let format = match self.format {
            Some(format) => format,
            None => detect(input)?,
        };
        self.formats_read.insert(format.name);
        self.stages.select.begin_input(format.name);
        self.stages.select.name_input(log.file());
        let emit = &mut Emitter::new(&mut self.stages, &self.search, sink, log);
        if emit.needs.threads == 1 {
            input.disable_read_ahead();
        }
        let result = match &format.reader {
            Reader::Samples(read) | Reader::SamplesOrThreads(read, ..) => read(input, emit),
            reader => read_as_samples(reader, input, emit),
        };
        result.map_err(|error| error.at(input.position()))?;
        emit.end_input()?;
        if !emit.has_records && input.offset() > 0 {
            let nothing = format!("read as {}, this has no samples", format.name);
            let error = log.first_problem().map_or_else(|| Error::failed(&nothing), |problem| problem.advise(&nothing));
            return Err(error.advise(Advice::ListFormats));
        }
        self.stages.select.end_input(format.name, log)
    }

    /// Completes the summary. If no sample is left, it notes why.
    fn conclude(&self, mut reading: ReadSummary, kept: &SampleCounts, log: &mut Log) -> Result<ReadSummary> {
        let select = &self.stages.select;
        reading.read = select.passed.of(select.column);
        reading.kept = kept.of(select.column);
        if !reading.had_bytes {
            return Ok(reading);
        }
        select.check_keys()?;
        if reading.read.records == 0 {
            log.note(select.why_none_passed());
        } else if reading.kept.records == 0 {
            log.note(format!("the steps left none of the {} read", counted(reading.read.records, "stack")));
        }
        Ok(reading)
    }

    /// Notes the flags that meant nothing for any input.
    pub fn note_unused_options(&self, log: &mut Log) {
        let Loader { stages: Stages { namer, select, requirements, slice_naming, .. }, search, .. } = self;
        if select.offered.weights().is_empty() {
            return;
        }
        let has_read = |format: &Format| self.formats_read.contains(format.name);
        let had_addresses = FORMATS.iter().any(|format| format.has_addresses && has_read(format));
        let may_read_source = requirements.frames == FrameDetail::Lines;
        let for_addresses = [
            (search.symfs.is_some() && !had_addresses && !may_read_source, ReadOption::SymbolFolder),
            (search.kallsyms.is_some() && !has_read(&perf::data::FORMAT), ReadOption::Kallsyms),
            (search.program.is_some() && !has_read(&process::core::FORMAT), ReadOption::Program),
            (namer.naming.inlined == Some(true) && !had_addresses, ReadOption::Inlined),
            (namer.naming.inlined == Some(false) && !had_addresses, ReadOption::NotInlined),
        ];
        let for_slices = (!slice_naming.arguments.is_empty() && !slice_naming.has_found_any, ReadOption::NameArguments);
        let options = select.options().into_iter().chain(namer.options()).chain(for_addresses).chain([for_slices]);
        options.filter(|&(is_unused, _)| is_unused).for_each(|(_, option)| log.note(Advice::Unused(option)));
    }

    pub fn finish<C: Collector>(self, merger: Merger<C>, log: &mut Log) -> Profile<C> {
        self.note_unused_options(log);
        let Stages { tables, select, .. } = self.stages;
        let (tree, weights) = merger.finish();
        let recording = Recording { formats: self.formats_read.into_iter().collect(), ..select.recording };
        Profile { tables, tree, weights, unit: select.unit(), unfiltered: select.offered.weights(), recording }
    }
}

/// Adds one input's threads to `table`. Returns false if it has none.
pub fn read_dump(
    input: &mut Input,
    format: Option<&Format>,
    symbolizing: &Symbolizing,
    table: &mut ThreadTable,
    log: &mut Log,
) -> Result<bool> {
    let known = table.threads.len();
    let known_dumps = table.dumps();
    // Flight Recorder takes a dump every minute, which its user may not know, and keeps the text as it is.
    let is_recording = claim_magic(input, jfr::MAGIC)? == Claim::Sure;
    let format = match format {
        None => detect_dump(input)?,
        given => given,
    };
    if let Some(Format { reader, .. }) = format {
        read_threads(reader, input, symbolizing, table, log).map_err(|error| error.at(input.position()))?;
    }
    if table.threads.len() == known {
        return Ok(false);
    }
    let dumps = table.dumps() - known_dumps;
    if is_recording && dumps > 1 {
        log.note_at(Position::Whole, format!("this recording holds {dumps} thread dumps, which are grouped together"));
    }
    Ok(true)
}

pub fn no_dump() -> Error {
    Error::failed("there is no thread dump here").advise(HOW_TO_DUMP)
}
