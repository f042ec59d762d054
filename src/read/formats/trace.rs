//! Chrome trace events as a profile: slices weigh their self time, or the V8 samples are read.
//!
//! ```text
//! [{"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "writer"}},
//!  {"ph": "X", "name": "flush", "pid": 1, "tid": 2, "ts": 100, "dur": 42.5}]
//! ```

use std::borrow::Cow;

use crate::io::text::counted;
use crate::io::{Error, Input, Position, Result};
use crate::json::{items, member, text_of};
use crate::profile::{Frames, Nanos, Tally, Unit};
use crate::read::Root;
use crate::read::common::v8::{V8Profile, Weigh, parse_micros};
use crate::read::context::{Context, no_metric};
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};
use crate::trace::{Edge, Event, Timeline, Visitor, walk};

pub const FORMAT: Format = Format {
    name: "trace",
    help: "Chrome trace events, and the V8 samples in a DevTools recording",
    detector: Detector::JsonKey(|key, value| key == b"traceEvents" || key.is_empty() && value.starts_with(b"[")),
    reader: Reader::Samples(read),
};

const METRICS: [&str; 2] = ["time", "samples"];

#[derive(Default)]
struct Thread {
    pid: Vec<u8>,
    tid: Vec<u8>,
    name: Option<Vec<u8>>,
    timeline: Timeline,
}

/// Things by the fields that identify them, as first seen.
#[derive(Default)]
struct Keyed<T> {
    keys: Frames,
    key: Vec<u8>,
    items: Vec<T>,
}

impl<T> Keyed<T> {
    fn get_or(&mut self, parts: &[Cow<'_, [u8]>], new: impl FnOnce() -> T) -> &mut T {
        Event::key(parts, &mut self.key);
        let index = self.keys.intern_exact(&self.key).index();
        if index == self.items.len() {
            self.items.push(new());
        }
        &mut self.items[index]
    }
}

struct Collector<'a, 'c> {
    cx: &'a mut Context<'c>,
    metric: Option<&'c str>,
    threads: Keyed<Thread>,
    profiles: Keyed<V8Profile>,
    origin: Option<Nanos>,
    has_slices: bool,
    has_phases: bool,
    events: u64,
    untimed: u64,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let metric = cx.metric();
    if let Some(unknown) = metric.filter(|metric| !METRICS.contains(metric)) {
        return Err(no_metric(unknown, METRICS));
    }
    let mut log = std::mem::take(cx.log);
    let (threads, profiles, origin, has_slices, has_phases, events, untimed) = Default::default();
    let mut collector = Collector { cx, metric, threads, profiles, origin, has_slices, has_phases, events, untimed };
    let walked = walk(input, &mut collector, false, &mut log);
    *collector.cx.log = log;
    walked.and_then(|()| collector.emit())
}

impl Visitor for Collector<'_, '_> {
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        self.events += 1;
        self.has_phases |= event.has_phase();
        if self.cx.options.window.is_some() {
            self.origin = self.origin.into_iter().chain(event.time_for_origin()).min();
        }
        match event.phase {
            b'X' | b'B' | b'E' if self.metric != Some("samples") => self.add_slice_event(event),
            b'M' if *event.name() == *b"thread_name" => {
                self.thread(event).name = event.argument(&["name"]).map(|name| text_of(name).into_owned());
            }
            b'P' if self.metric != Some("time") => return self.add_chunk(event),
            _ => {}
        }
        Ok(())
    }
}

impl Collector<'_, '_> {
    fn thread(&mut self, event: &Event<'_>) -> &mut Thread {
        let ids = [event.pid(), event.tid()];
        self.threads.get_or(&ids, || Thread { pid: ids[0].to_vec(), tid: ids[1].to_vec(), ..Thread::default() })
    }

    fn add_slice_event(&mut self, event: &Event<'_>) {
        let Some(time) = event.timestamp() else { return self.untimed += 1 };
        if event.phase == b'E' {
            return self.thread(event).timeline.add_end(time);
        }
        self.has_slices = true;
        let name = self.cx.finished_frame(&event.name());
        match event.phase {
            b'X' => self.thread(event).timeline.add_complete(name, time, event.duration()),
            _ => self.thread(event).timeline.add_begin(name, time),
        }
    }

    fn add_chunk(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(data) = event.argument(&["data"]).filter(|_| *event.name() == *b"ProfileChunk") else { return Ok(()) };
        let profile = self.profiles.get_or(&[event.pid(), event.id()], V8Profile::default);
        let list = |object: Option<_>, key| items(object.and_then(|object| member(object, key)).unwrap_or_default());
        let chunk = member(data, "cpuProfile");
        list(chunk, "nodes").try_for_each(|node| profile.add_node(node, self.cx))?;
        list(chunk, "samples").try_for_each(|sample| profile.add_sample(sample))?;
        list(Some(data), "timeDeltas").try_for_each(|delta| profile.add_delta(parse_micros(delta)?))
    }

    fn emit(self) -> Result<()> {
        let Collector { cx, metric, threads, profiles, .. } = self;
        if self.events > 0 && !self.has_phases {
            let advice = "for Caliper, record with output.format=json-split";
            return Err(Error::failed("this is a JSON list of records, but not of trace events").advise(advice));
        }
        if self.untimed > 0 {
            cx.log.problems(Position::Whole, self.untimed, "skipped", || "a slice event has no time".into())?;
        }
        if metric == Some("samples") && profiles.items.is_empty() {
            return Err(no_metric("samples", ["time"]));
        }
        if !self.has_slices {
            return profiles.items.iter().try_for_each(|profile| profile.emit(Weigh::Samples, cx));
        }
        cx.note_default_metric(b"time", (!profiles.items.is_empty()).then_some("samples"));
        cx.set_unit(Unit::named("microseconds"))?;
        cx.found.records = true;
        for mut thread in threads.items {
            let unmatched = thread.timeline.pair();
            if unmatched > 0 {
                let describe = || format!("{} with no begin", counted(unmatched, "end event"));
                cx.log.problems(Position::Whole, unmatched, "skipped", describe)?;
            }
            emit_thread(thread, self.origin.unwrap_or_default(), cx)?;
        }
        Ok(())
    }
}

fn emit_thread(thread: Thread, origin: Nanos, cx: &mut Context<'_>) -> Result<()> {
    cx.stack.truncate(0);
    if cx.options.root != Root::None {
        let mut name = thread.name.unwrap_or_else(|| [b"thread ", &thread.tid[..]].concat());
        cx.options.root.add_ids(&mut name, Some(&thread.pid), Some(&thread.tid));
        let root = cx.frame(name.trim_ascii_end());
        cx.stack.push(root);
    }
    let (outside, window) = (cx.stack.len(), cx.window());
    let mut last = Nanos::SINCE_EVER;
    thread.timeline.sweep(|time, edge| {
        let now = window.map_or(time, |window| window.clip(time - origin));
        if cx.stack.len() > outside && now > last {
            cx.sample(Tally::of((now - last).micros()))?;
        }
        last = now;
        match edge {
            Edge::Begin(name) => cx.stack.push(name),
            Edge::End => cx.stack.pop(),
        }
        Ok(())
    })
}
