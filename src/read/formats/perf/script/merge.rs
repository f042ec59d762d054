//! Takes the parsers' batches in input order, and decides which samples count.

use super::batch::{Batch, Sample};
use crate::io::{Error, Position, Result};
use crate::profile::{FrameId, Nanos, Tally, Unit, Weight, Window};
use crate::read::context::{Context, no_metric};
use crate::read::formats::perf::event;
use crate::symbol::idle::Activity;

pub struct Merge<'a> {
    wanted: Option<&'a str>,
    window: Option<Window>,
    /// By thread: the profile's id for each of its frames.
    frame_ids: Vec<Vec<FrameId>>,
    lines: u64,
    /// The events met, and whether each counts.
    events: Vec<(Vec<u8>, bool)>,
    /// The same for the current batch's events, worked out when first needed.
    counts: Vec<Option<bool>>,
    time_zero: Option<Nanos>,
    knows_unit: bool,
    headers: Headers,
    stack: Vec<FrameId>,
}

/// Where samples have proper headers, frames that lack one are stray lines.
enum Headers {
    NoneYet,
    /// The first sample, which waits for the second to tell whether it is the tail of one that was cut.
    OneDoubtful(Sample, Vec<FrameId>),
    Doubtful,
    Sure,
}

impl<'a> Merge<'a> {
    pub fn new(threads: usize, cx: &mut Context<'a>) -> Merge<'a> {
        cx.stack.is_scattered = true;
        Merge {
            wanted: cx.metric(),
            window: cx.window(),
            frame_ids: vec![Vec::new(); threads],
            lines: 0,
            events: Vec::new(),
            counts: Vec::new(),
            time_zero: None,
            knows_unit: false,
            headers: Headers::NoneYet,
            stack: Vec::new(),
        }
    }

    pub fn next_line(&self) -> Position {
        Position::Line(self.lines + 1)
    }

    pub fn add(&mut self, thread: usize, batch: &Batch, cx: &mut Context<'_>) -> Result<()> {
        let mut ids = std::mem::take(&mut self.frame_ids[thread]);
        if batch.restarted {
            self.release_first(cx)?;
            ids.clear();
            cx.forget_frames_if_large();
        }
        ids.extend(batch.new_names.iter().map(|name| cx.frame(name)));
        self.counts.clear();
        self.counts.resize(batch.events.len(), None);

        let mut first_stray = batch.first_stray.as_ref();
        let mut start = 0;
        for sample in &batch.samples {
            if let Some(stray) = first_stray.take_if(|(line, _)| *line < sample.line) {
                self.report_strays(stray, batch.strays, cx)?;
            }
            let frames = &batch.frames[std::mem::replace(&mut start, sample.frames_end)..sample.frames_end];
            self.stack.clear();
            self.stack.extend(sample.root.map(|root| ids[root.index()]));
            self.stack.extend(frames.iter().rev().map(|frame| ids[frame.index()]));
            let sample = Sample { line: self.lines + sample.line, ..*sample };
            self.add_sample(sample, batch, cx).map_err(|error| error.at(Position::Line(sample.line)))?;
        }
        if let Some(stray) = first_stray {
            self.report_strays(stray, batch.strays, cx)?;
        }
        self.frame_ids[thread] = ids;
        self.lines += batch.lines;
        cx.flush()
    }

    fn report_strays(&self, (line, text): &(u64, String), count: u64, cx: &mut Context<'_>) -> Result<()> {
        cx.log.problems(Position::Line(self.lines + line), count, "skipped", || {
            format!("not part of a perf sample: {text}")
        })
    }

    #[inline]
    fn add_sample(&mut self, mut sample: Sample, batch: &Batch, cx: &mut Context<'_>) -> Result<()> {
        match (&self.headers, sample.is_sure) {
            (Headers::Sure, false) => return skip_headless(&sample, self.stack.len(), cx),
            (Headers::OneDoubtful(first, stack), true) => skip_headless(first, stack.len(), cx)?,
            (Headers::OneDoubtful(..), false) => self.release_first(cx)?,
            _ => {}
        }
        if sample.is_sure {
            self.headers = Headers::Sure;
        } else if matches!(self.headers, Headers::NoneYet) && sample.event.is_none() {
            self.headers = Headers::OneDoubtful(sample, self.stack.clone());
            return Ok(());
        }
        cx.found.records = true;
        self.time_zero = self.time_zero.or(sample.time);
        if let Some(index) = sample.event.take() {
            let event = &batch.events[index];
            let counts = self.counts[index].unwrap_or_else(|| self.judge(event, cx));
            if !*self.counts[index].insert(counts) {
                return Ok(());
            }
            if sample.has_period && !std::mem::replace(&mut self.knows_unit, true) {
                cx.set_unit(event::unit(event))?;
            }
        } else if self.wanted.is_some() {
            return Ok(());
        }
        self.count(&sample, cx)
    }

    /// Counts the first sample, if it still waits.
    fn release_first(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Headers::OneDoubtful(first, stack) = &mut self.headers else { return Ok(()) };
        let (first, current) = (*first, std::mem::replace(&mut self.stack, std::mem::take(stack)));
        self.headers = Headers::Doubtful;
        cx.found.records = true;
        let counted = if self.wanted.is_none() { self.count(&first, cx) } else { Ok(()) };
        self.stack = current;
        counted
    }

    #[inline]
    fn count(&mut self, sample: &Sample, cx: &mut Context<'_>) -> Result<()> {
        if !sample.has_period && !std::mem::replace(&mut self.knows_unit, true) {
            cx.set_unit(Unit::samples())?;
        }
        if let Some(window) = self.window {
            let (Some(time), Some(zero)) = (sample.time, self.time_zero) else {
                return Err(Error::failed("--since and --until need times; add `time` to perf script's -F"));
            };
            if !window.contains(time - zero) {
                return Ok(());
            }
        }
        cx.stack.assign(&self.stack);
        // A sample in a wait function was still taken on a running CPU.
        if cx.options.skip_idle && cx.activity() == Activity::CpuIdle {
            return Ok(());
        }
        cx.busy_sample(Tally::sampled(sample.weight.ok_or_else(Weight::overflow)?, 1))
    }

    fn judge(&mut self, event: &[u8], cx: &mut Context<'_>) -> bool {
        let name = event::identity(event);
        let counts = match self.wanted {
            Some(wanted) => event::is_named(event, wanted.as_bytes()),
            None => cx.run.event.get_or_insert_with(|| name.to_vec()) == name,
        };
        let is_new = !self.events.iter().any(|known| known.0 == name && known.1 == counts);
        // The list only serves messages.
        if is_new && (self.events.len() < 100 || counts && !self.events.iter().any(|known| known.1)) {
            self.events.push((name.to_vec(), counts));
        }
        counts
    }

    pub fn finish(mut self, cx: &mut Context<'_>) -> Result<()> {
        self.release_first(cx)?;
        let left_out = self.events.iter().filter(|(_, counts)| !counts).map(|(name, _)| name);
        match (self.wanted, cx.run.event.clone()) {
            (Some(wanted), _) if cx.found.records && !self.events.iter().any(|(_, counts)| *counts) => {
                return Err(no_metric(wanted, left_out));
            }
            (None, Some(chosen)) => cx.note_default_metric(&chosen, left_out),
            _ => {}
        }
        Ok(())
    }
}

fn skip_headless(sample: &Sample, lines: usize, cx: &mut Context<'_>) -> Result<()> {
    cx.log.problems(Position::Line(sample.line), lines as u64, "skipped", || {
        "frames with no sample header above them".into()
    })
}
