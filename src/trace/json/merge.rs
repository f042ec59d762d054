//! Merges several JSON traces into one, with their processes and ids kept apart and their clocks aligned.

use std::hash::{DefaultHasher, Hash, Hasher};

use ahash::HashSet;
use bstr::ByteSlice;
use indexmap::IndexMap;

use super::{JsonEvent, Visitor, system_trace, walk};
use crate::io::{Error, Log, Output, Position, Rereadable, Result, Source, Spool};
use crate::json::{Reader, member, members, text_of};
use crate::profile::Nanos;
use crate::trace::Phase;
use crate::trace::event::Event;
use crate::trace::perfetto;

const STACK_FRAMES: &[u8] = b"stackFrames";
const SAMPLES: &[u8] = b"samples";

pub fn merge(sources: &[Source], salvage: bool, output: &mut Output, log: &mut Log) -> Result<()> {
    // A first pass is needed, because PyTorch may write its base time after the events, and a table in any file forces
    // the result to be an object.
    let mut summaries = Vec::new();
    for source in sources {
        log.within(&source.name(), |log| {
            let trace = Rereadable::new(source);
            let mut input = trace.open()?;
            if perfetto::is_trace(&mut input)? {
                return Err(Error::failed("only JSON traces can be joined, and this is protobuf"));
            }
            let mut summary = FileSummary::default();
            walk(&mut input, &mut summary, salvage, &mut log.separate())?;
            // A regular file is closed now and reopened later, so that any number of files can be merged.
            let copy_of_pipe = if source.is_regular_file() { None } else { Some(trace) };
            summaries.push((summary, copy_of_pipe));
            Ok(())
        })?;
    }
    let first_base = summaries.iter().find_map(|(summary, _)| summary.base);
    let mut merged = Merged {
        output,
        events: 0,
        pids: HashSet::default(),
        next_pid: 1,
        needs_object: summaries.iter().any(|(summary, _)| summary.has_tables),
        tail: Spool::default(),
        stack_frames: Table::default(),
        samples: Table::default(),
        closing: Vec::new(),
    };
    for (index, (source, (summary, trace))) in sources.iter().zip(summaries).enumerate() {
        log.within(&source.name(), |log| {
            if summary.has_system_trace && index > 0 {
                log.note_at(Position::Whole, "its systemTraceEvents is left out, since only the first file's is kept");
            }
            let shift = summary.base.zip(first_base).map_or(Nanos::ZERO, |(own, first)| own - first);
            let mut part = FileMerger {
                index,
                earlier_events: merged.events,
                merged: &mut merged,
                shift,
                processes: IndexMap::new(),
                samples: Spool::default(),
                stage: Stage::Start,
                text: Vec::new(),
            };
            let mut input = match trace {
                Some(trace) => trace.open_last()?,
                None => source.open()?,
            };
            walk(&mut input, &mut part, salvage, log)?;
            part.add_samples()?;
            part.name_processes(&source.name())
        })?;
    }
    merged.tail.copy(0..merged.tail.len(), |text| merged.output.write(text))?;
    merged.stack_frames.write(STACK_FRAMES, *b"{}", merged.output)?;
    merged.samples.write(SAMPLES, *b"[]", merged.output)?;
    merged.output.write(&merged.closing)
}

/// The merged entries of `stackFrames` or of `samples`, with commas between them.
#[derive(Default)]
struct Table(Spool);

impl Table {
    fn add(&mut self, parts: &[&[u8]]) -> Result<()> {
        if self.0.len() > 0 {
            self.0.append(b",\n")?;
        }
        parts.iter().try_for_each(|part| self.0.append(part))
    }

    /// Writes the table as one more member of an object, unless it is empty.
    fn write(&self, key: &[u8], [open, close]: [u8; 2], output: &mut Output) -> Result<()> {
        if self.0.len() == 0 {
            return Ok(());
        }
        output.write(&[b",\n\"", key, b"\":", &[open]].concat())?;
        self.0.copy(0..self.0.len(), |text| output.write(text))?;
        output.write(&[close])
    }
}

/// What the first pass has found in one file.
#[derive(Default)]
struct FileSummary {
    base: Option<Nanos>,
    has_tables: bool,
    has_system_trace: bool,
}

impl Visitor for FileSummary {
    fn event(&mut self, _: &JsonEvent<'_>) -> Result<()> {
        Ok(())
    }

    fn read_key(&mut self, key: &[u8], json: &mut Reader<'_>) -> Result<bool> {
        match key {
            b"baseTimeNanoseconds" => self.base = Nanos::parse(&text_of(json.value()?), 0),
            system_trace::KEY => self.has_system_trace = system_trace::skip(json)?,
            _ => {
                self.has_tables |= matches!(key, STACK_FRAMES | SAMPLES);
                return Ok(false);
            }
        }
        Ok(true)
    }
}

struct Merged<'o> {
    output: &'o mut Output,
    events: u64,
    /// The pids that have been assigned so far.
    pids: HashSet<Vec<u8>>,
    next_pid: u32,
    /// Whether the result must be an object, because a bare array has no place for the tables.
    needs_object: bool,
    /// The text that follows the first file's events, up to its closing bracket.
    tail: Spool,
    stack_frames: Table,
    samples: Table,
    closing: Vec<u8>,
}

impl Merged<'_> {
    fn add(&mut self, event: &[u8]) -> Result<()> {
        if self.events > 0 {
            self.output.write(b",")?;
        }
        self.events += 1;
        self.output.write(event)
    }

    /// Returns a process's pid in the merged trace. A process keeps its own pid if that is still free.
    fn assign_pid(&mut self, written: &[u8]) -> Vec<u8> {
        let mut pid = written.to_vec();
        while pid.is_empty() || !self.pids.insert(text_of(&pid).into()) {
            pid = self.next_pid.to_string().into();
            self.next_pid += 1;
        }
        pid
    }
}

struct Process {
    /// The pid in the merged trace, as JSON.
    pid: Vec<u8>,
    name: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    BeforeLastEvent,
    AfterEvents,
    AfterKeys,
}

/// A slice of some JSON text, and the text to put in its place.
type Replacement<'t> = (&'t [u8], Vec<u8>);

fn replace(json: &[u8], mut replacements: Vec<Replacement<'_>>, result: &mut Vec<u8>) {
    replacements.sort_by_key(|(part, _)| part.as_ptr());
    result.clear();
    let mut copied = 0;
    for (part, new) in replacements {
        let start = part.as_ptr().addr() - json.as_ptr().addr();
        result.extend([&json[copied..start], &new].into_iter().flatten());
        copied = start + part.len();
    }
    result.extend(&json[copied..]);
}

/// Sets an object's pid to `new`, by replacing the `written` value or else by adding a last member.
fn replace_pid<'t>(object: &'t [u8], written: Option<&'t [u8]>, new: &[u8]) -> Replacement<'t> {
    let Some(written) = written else {
        let close = object.len() - 1;
        let comma: &[u8] = if object[..close].trim_ascii_end().ends_with(b"{") { b"" } else { b"," };
        return (&object[close..close], [comma, b"\"pid\":", new].concat());
    };
    (written, new.to_vec())
}

/// Adds one file's events to the merged trace.
struct FileMerger<'a, 'o> {
    merged: &'a mut Merged<'o>,
    index: usize,
    earlier_events: u64,
    shift: Nanos,
    /// The file's processes, by their original pids.
    processes: IndexMap<Vec<u8>, Process>,
    /// The entries of `samples`, one on each line. They wait here because they may precede the events that say which
    /// processes there are.
    samples: Spool,
    stage: Stage,
    text: Vec<u8>,
}

impl FileMerger<'_, '_> {
    /// Maps an id to one that no other file uses, in hexadecimal because every viewer accepts that. The first file may
    /// itself be the result of a merge, so the file's index alone would not keep the ids apart.
    fn unique_id(&self, id: &[u8]) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        (self.index, self.earlier_events, text_of(id)).hash(&mut hasher);
        format!("\"{:#x}\"", hasher.finish() >> 1).into()
    }

    /// Returns the replacements that make these ids unique. The first file keeps its ids.
    fn replace_ids<'t>(&self, ids: impl IntoIterator<Item = Option<&'t [u8]>>) -> Vec<Replacement<'t>> {
        let ids = ids.into_iter().flatten().filter(|&id| self.index > 0 && id != b"null");
        ids.map(|id| (id, self.unique_id(id))).collect()
    }

    fn process(&mut self, written_pid: Option<&[u8]>) -> &mut Process {
        let written = written_pid.unwrap_or_default();
        let own_pid = text_of(written);
        if !self.processes.contains_key(&*own_pid) {
            self.processes.insert(own_pid.to_vec(), Process { pid: self.merged.assign_pid(written), name: None });
        }
        &mut self.processes[&*own_pid]
    }

    fn add_stack_frames(&mut self, json: &mut Reader<'_>) -> Result<()> {
        let mut object = json.begin_object()?;
        while let Some(key) = json.next_raw_key(&mut object)? {
            let key = key.trim_ascii();
            let key = if self.index == 0 { key.to_vec() } else { self.unique_id(key) };
            let frame = json.value()?;
            replace(frame, self.replace_ids([member(frame, "parent")]), &mut self.text);
            self.merged.stack_frames.add(&[&key, b":", &self.text])?;
        }
        Ok(())
    }

    fn add_samples(&mut self) -> Result<()> {
        std::mem::take(&mut self.samples).each_line(|sample| {
            let [pid, time, frame] = members(sample, ["pid", "ts", "sf"]);
            let mut replacements = self.replace_ids([frame]);
            if pid.is_some() {
                replacements.push(replace_pid(sample, pid, &self.process(pid).pid));
            } else if self.processes.len() == 1 && sample.starts_with(b"{") {
                replacements.push(replace_pid(sample, None, &self.processes[0].pid));
            }
            if let Some(written) = time.filter(|_| self.shift != Nanos::ZERO)
                && let Some(time) = Nanos::parse(&text_of(written), 3)
            {
                replacements.push((written, (time + self.shift).signed_micros().into()));
            }
            replace(sample, replacements, &mut self.text);
            self.merged.samples.add(&[&self.text])
        })
    }

    fn name_processes(self, file: &str) -> Result<()> {
        for (own_pid, Process { pid, name }) in self.processes {
            let name = name.unwrap_or(own_pid);
            let name = serde_json::Value::from(format!("{} ({file})", name.as_bstr()).trim_start());
            let pid = pid.as_bstr();
            let event =
                format!("\n{{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{pid},\"args\":{{\"name\":{name}}}}}");
            self.merged.add(event.as_bytes())?;
        }
        Ok(())
    }
}

impl Visitor for FileMerger<'_, '_> {
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()> {
        let object = event.text.trim_ascii_start();
        if !object.starts_with(b"{") {
            return self.merged.add(event.text);
        }
        let [pid, time, id, id2, bind_id, frame, end_frame] =
            members(object, ["pid", "ts", "id", "id2", "bind_id", "sf", "esf"]);
        let process = self.process(pid);
        if event.phase == Phase::Metadata && *event.name() == *b"process_name" {
            process.name = event.argument_text(&["name"]).map(Vec::from);
            return Ok(());
        }
        let new_pid = replace_pid(object, pid, &process.pid);
        let global_id = id2.and_then(|id2| member(id2, "global"));
        let mut replacements = self.replace_ids([id, global_id, bind_id, frame, end_frame]);
        replacements.push(new_pid);
        if let Some((written, time)) = time.zip(event.time_for_origin()).filter(|_| self.shift != Nanos::ZERO) {
            replacements.push((written, (time + self.shift).signed_micros().into()));
        }
        replace(event.text, replacements, &mut self.text);
        self.merged.add(&self.text)
    }

    fn end_of_events(&mut self) -> Result<()> {
        self.stage = Stage::AfterEvents;
        Ok(())
    }

    fn read_key(&mut self, key: &[u8], json: &mut Reader<'_>) -> Result<bool> {
        match (key, json.peek()?) {
            (STACK_FRAMES, Some(b'{')) => self.add_stack_frames(json)?,
            (SAMPLES, Some(b'[')) => {
                json.each_item(|json| self.samples.append_line(&json.value()?.replace("\n", " ")))?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn end_of_keys(&mut self) -> Result<()> {
        self.stage = Stage::AfterKeys;
        Ok(())
    }

    fn surrounding_text(&mut self, text: &[u8]) -> Result<()> {
        let merged = &mut *self.merged;
        match self.stage {
            _ if self.index > 0 => {}
            Stage::Start => {
                self.stage = Stage::BeforeLastEvent;
                if text == b"[" && merged.needs_object {
                    merged.output.write(b"{\"traceEvents\":")?;
                    merged.closing.push(b'}');
                }
                merged.output.write(text)?;
            }
            Stage::BeforeLastEvent => merged.output.write(text)?,
            Stage::AfterEvents => merged.tail.append(text)?,
            Stage::AfterKeys => merged.closing.extend(text),
        }
        Ok(())
    }
}
