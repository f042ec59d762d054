//! Several JSON traces as one, with their processes and ids kept apart and their clocks aligned.

use std::hash::{DefaultHasher, Hash, Hasher};

use ahash::HashSet;
use bstr::ByteSlice;
use indexmap::IndexMap;

use super::{JsonEvent, Visitor, walk};
use crate::io::{Error, Log, Output, Position, Rereadable, Result, Source, Spool};
use crate::json::{Reader, member, members, text_of};
use crate::profile::Nanos;
use crate::trace::event::Event;
use crate::trace::perfetto;

/// Some events refer to these tables by number.
const TABLES: [&[u8]; 3] = [b"stackFrames", b"samples", b"systemTraceEvents"];

pub fn merge(sources: &[Source], salvage: bool, output: &mut Output, log: &mut Log) -> Result<()> {
    let mut merged = Merged { output, events: 0, pids: HashSet::default(), next_pid: 1, tail: Spool::default() };
    let mut first_base = None;
    for (index, source) in sources.iter().enumerate() {
        log.within(&source.name(), |log| {
            let trace = Rereadable::new(source);
            let mut input = trace.open()?;
            if perfetto::is_trace(&mut input)? {
                return Err(Error::failed("only JSON traces can be joined, and this is protobuf"));
            }
            // PyTorch may write its base after the events.
            let mut survey = Survey::default();
            walk(&mut input, &mut survey, salvage, &mut log.separate())?;
            first_base = first_base.or(survey.base);
            if let Some(table) = survey.table.filter(|_| index > 0) {
                log.note_at(Position::Whole, format!("its {table} is left out, since only the first file's is kept"));
            }
            let shift = survey.base.zip(first_base).map_or(Nanos::ZERO, |(own, first)| own - first);
            let processes = IndexMap::new();
            let mut part =
                Part { merged: &mut merged, index, shift, processes, is_past_events: false, text: Vec::new() };
            walk(&mut trace.open_last()?, &mut part, salvage, log)?;
            part.name_processes(&source.name())
        })?;
    }
    merged.tail.copy(0..merged.tail.len(), |text| merged.output.write(text))
}

#[derive(Default)]
struct Survey {
    base: Option<Nanos>,
    table: Option<String>,
}

impl Visitor for Survey {
    fn event(&mut self, _: &JsonEvent<'_>) -> Result<()> {
        Ok(())
    }

    fn read_key(&mut self, key: &[u8], json: &mut Reader<'_>) -> Result<bool> {
        if TABLES.contains(&key) {
            self.table = Some(key.to_str_lossy().into());
        }
        let is_base = key == b"baseTimeNanoseconds";
        if is_base {
            self.base = Nanos::parse(&text_of(json.value()?), 0);
        }
        Ok(is_base)
    }
}

struct Merged<'o> {
    output: &'o mut Output,
    events: u64,
    /// Those that have been given out.
    pids: HashSet<Vec<u8>>,
    next_pid: u32,
    /// What follows the first file's events.
    tail: Spool,
}

impl Merged<'_> {
    fn add(&mut self, event: &[u8]) -> Result<()> {
        self.output.write(if self.events > 0 { b"," } else { b"" })?;
        self.events += 1;
        self.output.write(event)
    }

    /// A process keeps its id if no other has that.
    fn free_pid(&mut self, written: &[u8]) -> Vec<u8> {
        let mut pid = written.to_vec();
        while pid.is_empty() || !self.pids.insert(text_of(&pid).into()) {
            pid = self.next_pid.to_string().into();
            self.next_pid += 1;
        }
        pid
    }
}

struct Process {
    /// As JSON.
    pid: Vec<u8>,
    name: Option<Vec<u8>>,
}

/// One file.
struct Part<'a, 'o> {
    merged: &'a mut Merged<'o>,
    index: usize,
    shift: Nanos,
    /// By their own ids.
    processes: IndexMap<Vec<u8>, Process>,
    is_past_events: bool,
    text: Vec<u8>,
}

impl Part<'_, '_> {
    /// The first file keeps its ids. A number in hexadecimal is what every viewer takes.
    fn own_id(&self, id: &[u8]) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        (self.index, text_of(id)).hash(&mut hasher);
        format!("\"{:#x}\"", hasher.finish() >> 1).into()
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

impl Visitor for Part<'_, '_> {
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()> {
        let Some(close) = event.text.trim_ascii_start().starts_with(b"{").then(|| event.text.len() - 1) else {
            return self.merged.add(event.text);
        };
        let [pid, time, id, id2, bind_id] =
            members(event.text.trim_ascii_start(), ["pid", "ts", "id", "id2", "bind_id"]);
        let own_pid = event.pid();
        if !self.processes.contains_key(&*own_pid) {
            let pid = self.merged.free_pid(pid.unwrap_or_default());
            self.processes.insert(own_pid.to_vec(), Process { pid, name: None });
        }
        let process = &mut self.processes[&*own_pid];
        if event.phase == b'M' && *event.name() == *b"process_name" {
            process.name = event.argument_text(&["name"]).map(Vec::from);
            return Ok(());
        }

        // Each is a part of the event's text, and what takes its place.
        let mut changes = vec![match pid {
            Some(pid) => (pid, process.pid.clone()),
            None => {
                let comma: &[u8] = if event.text[..close].trim_ascii_end().ends_with(b"{") { b"" } else { b"," };
                (&event.text[close..close], [comma, b"\"pid\":", &process.pid].concat())
            }
        }];
        if let Some((written, time)) = time.zip(event.time_for_origin()).filter(|_| self.shift != Nanos::ZERO) {
            changes.push((written, (time + self.shift).signed_micros().into()));
        }
        let ids = [id, id2.and_then(|id2| member(id2, "global")), bind_id].into_iter().flatten();
        changes.extend(ids.filter(|_| self.index > 0).map(|id| (id, self.own_id(id))));
        changes.sort_by_key(|(part, _)| part.as_ptr());

        self.text.clear();
        let mut copied = 0;
        for (part, new) in changes {
            let start = part.as_ptr().addr() - event.text.as_ptr().addr();
            self.text.extend([&event.text[copied..start], &new].into_iter().flatten());
            copied = start + part.len();
        }
        self.text.extend(&event.text[copied..]);
        self.merged.add(&self.text)
    }

    fn end_of_events(&mut self) -> Result<()> {
        self.is_past_events = true;
        Ok(())
    }

    fn outside(&mut self, text: &[u8]) -> Result<()> {
        match (self.index, self.is_past_events) {
            (0, false) => self.merged.output.write(text),
            (0, true) => self.merged.tail.append(text),
            _ => Ok(()),
        }
    }
}
