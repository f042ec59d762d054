//! Runs the reader of a thread dump, either for `pstack-group` or to make a profile in which each thread weighs 1.

use std::collections::BTreeMap;

use super::ranks::{RankText, Renumbered, Tags};
use super::unwrap::{HeaderFinder, Unwrapped};
use crate::dump::{Activity, Doubt, Listener, Recorder, Runtime, Thread, ThreadTable, VerdictCache, WaitGraph};
use crate::io::{Input, Log, Position, Result};
use crate::profile::{DeclaredMetric, Sample, Tally, Unit, Weight};
use crate::read::emit::Emitter;
use crate::read::format::{FrameChoice, Reader, Symbolizing, ThreadReader};
use crate::symbol::{FrameInfo, Spelling};

/// Reads the input's threads into `table`. A format that holds only samples yields none.
pub fn read_threads(
    reader: &Reader,
    input: &mut Input,
    symbolizing: &Symbolizing,
    table: &mut ThreadTable,
    listener: &mut dyn Listener,
) -> Result<()> {
    match reader {
        Reader::Samples(_) => Ok(()),
        Reader::ThreadDocument(runtime, read) | Reader::SamplesOrThreads(_, runtime, read) => {
            let mut recorder = Recorder::new(table, *runtime, listener);
            read(input, &mut recorder)?;
            recorder.end_input()
        }
        Reader::Process(read) => read(input, symbolizing, &mut Recorder::new(table, Runtime::Native, listener)),
        Reader::Threads(reader) => {
            match Tags::of(input, HeaderFinder(reader.find_header), reader.runtime == Runtime::Python)? {
                Some(tags) => read_ranks(reader, tags.split(input)?, table, listener),
                None => read_lines(reader, input, None, table, listener),
            }
        }
    }
}

/// `line_numbers` is given if the input is a part of a log, and has the number that each line has there.
fn read_lines(
    reader: &ThreadReader,
    input: &mut Input,
    line_numbers: Option<&[u64]>,
    table: &mut ThreadTable,
    listener: &mut dyn Listener,
) -> Result<()> {
    let mut recorder = Recorder::new(table, reader.runtime, listener);
    let mut lines = Unwrapped::new(input, reader.find_header);
    match line_numbers {
        Some(numbers) => (reader.read)(&mut Renumbered { lines: &mut lines, numbers }, &mut recorder)?,
        None => (reader.read)(&mut lines, &mut recorder)?,
    }
    if let Some(line) = lines.interleaving() {
        recorder.table.doubts.insert(Doubt::UnreadFrames);
        let note = "the dumps of several sources take turns, so some stacks may lack frames; keep one source with grep";
        recorder.log().note_at(if line_numbers.is_some() { Position::Whole } else { Position::Line(line) }, note);
    }
    recorder.end_input()
}

fn read_ranks(
    reader: &ThreadReader,
    texts: Vec<RankText>,
    table: &mut ThreadTable,
    listener: &mut dyn Listener,
) -> Result<()> {
    let rank_of_file = table.job.current.rank;
    let mut has_threads = BTreeMap::<u64, bool>::new();
    for RankText { rank, bytes, line_numbers } in texts {
        let known = table.job.dump_count();
        table.job.current.rank = Some(rank);
        read_lines(reader, &mut Input::decoding(bytes)?, Some(&line_numbers), table, listener)?;
        *has_threads.entry(rank).or_default() |= table.job.dump_count() > known;
    }
    table.job.current.rank = rank_of_file;
    let silent = has_threads.into_iter().filter(|&(_, has_threads)| !has_threads).map(|(rank, _)| rank);
    if let Some(note) = table.note_silent_ranks(silent) {
        listener.log().note_at(Position::Whole, note);
    }
    Ok(())
}

pub fn read_as_samples(reader: &Reader, input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let metric = emit.only_metric("threads", Some(Unit::named("threads")))?;
    let mut table = ThreadTable::default();
    table.keeps_modules = emit.needs.modules;
    let detail = emit.needs.detail(true);
    let symbolizing =
        Symbolizing { search: emit.symbols.clone(), detail, threads: emit.needs.threads, frames: FrameChoice::Mixed };
    read_threads(
        reader,
        input,
        &symbolizing,
        &mut table,
        &mut Sampler { emit, metric, verdicts: VerdictCache::default() },
    )
}

/// Turns a dump's threads into samples. It waits for the end of each dump, when the holders of all locks are known.
struct Sampler<'a, 'e> {
    emit: &'a mut Emitter<'e>,
    metric: DeclaredMetric,
    verdicts: VerdictCache,
}

impl Listener for Sampler<'_, '_> {
    fn log(&mut self) -> &mut Log {
        self.emit.log
    }

    fn dump_ended(&mut self, table: &mut ThreadTable) -> Result<()> {
        let activities = if self.emit.needs.idleness {
            WaitGraph::of(table, &mut self.verdicts, |_| true).activities
        } else {
            Vec::new()
        };
        let mut last_stack = None;
        for (index, thread) in table.threads.iter().enumerate() {
            if last_stack != Some(thread.stack) {
                self.set_stack(table, thread)?;
                last_stack = Some(thread.stack);
            }
            let mut sample = Sample::new(self.metric, Tally::sampled(Weight::ONE, 1));
            sample.is_idle = activities.get(index).map(|&activity| activity == Activity::Idle);
            if self.emit.needs.labels {
                sample.labels =
                    self.emit.labels(None, table.labels(index).iter().map(|(key, value)| (*key, &value[..])))?;
            }
            self.emit.sample(sample)?;
        }
        table.forget_threads();
        self.emit.flush()
    }
}

impl Sampler<'_, '_> {
    fn set_stack(&mut self, table: &ThreadTable, thread: &Thread) -> Result<()> {
        let spelling = match thread.runtime {
            Runtime::Native => Spelling::Native,
            Runtime::Java => Spelling::Java,
            Runtime::Go | Runtime::Python => Spelling::Finished,
        };

        self.emit.stack.truncate(0);
        for frame in table.stack(thread).iter().rev() {
            let frame = self.emit.frame(FrameInfo { spelling, ..table.info(frame) })?;
            self.emit.stack.push(frame);
        }
        Ok(())
    }
}
