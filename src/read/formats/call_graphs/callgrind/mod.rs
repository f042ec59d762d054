//! valgrind's callgrind and cachegrind, and what Xdebug and others write in their format. A cost line has a position
//! and a cost for each event. It is the current function's own, unless it follows `calls=`.
//!
//! ```text
//! events: Ir Dr
//! fl=(1) log.c
//! fn=(1) main
//! 12 30 4
//! cfn=(2) flush
//! calls=3 88
//! +1 9000 1200
//! ```

mod functions;
mod names;
mod sites;

use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped, parse_number, split_while, words};
use crate::io::{Error, ErrorKind, Input, Line, Position, Result};
use crate::profile::{DeclaredMetric, Unit, Weight};
use crate::read::common::call_graph::CallGraph;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::transform::MetricOffer;
use functions::{Costs, FunctionKey, Functions, definitions, frames_of, without_level};
use names::{NameId, NameKind, Names};
use sites::{Site, Sites, next_position};

pub const FORMAT: Format = Format {
    name: "callgrind",
    help: "valgrind's callgrind and cachegrind, and Xdebug; stacks are estimated",
    has_addresses: false,
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

/// Xdebug writes this before each run that it appends to a file.
const NEW_RUN: &[u8] = b"==== NEW PROFILING FILE";

fn claim(Candidate { line, previous }: Candidate<'_>) -> Claim {
    let is_header = |line: &[u8]| {
        ["version: ", "creator: ", "cmd: ", "desc: ", "part: ", "positions: ", "event: "]
            .iter()
            .any(|key| line.starts_with_str(key))
    };
    let is_first_place = ["fl=", "fi=", "fn=", "ob="].iter().any(|key| line.starts_with_str(key));
    let ends_header = previous.starts_with(b"events: ") || previous.starts_with(b"summary: ");
    Claim::sure_if(
        line == b"# callgrind format"
            || line.starts_with(b"events: ") && is_header(previous)
            || is_first_place && ends_header,
    )
}

/// One of the events that are needed.
#[derive(Default)]
struct Column {
    index: usize,
    metric: DeclaredMetric,
    costs: Costs,
    sites: Sites,
    /// The sum of the functions' own costs in the current part of the file.
    sum: u64,
    /// How many of those were negative, and their sum.
    negative: (u64, u64),
}

/// Where a function is. A callee's parts that are not given are its caller's.
#[derive(Clone, Copy, Default)]
struct Scope {
    object: Option<NameId>,
    file: Option<NameId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Creator {
    /// It ends each part with `totals:`.
    Callgrind,
    /// It ends each run with `summary:`.
    Xdebug,
    #[default]
    Other,
}

#[derive(Default)]
struct Profile {
    creator: Creator,
    names: Names,
    functions: Functions,
    events: Vec<u8>,
    columns: Vec<Column>,
    /// How many words of a cost line are its position, beyond the first.
    more_positions: usize,
    /// Which of them is the line, if there is one and it is needed; and the last line.
    line_position: Option<usize>,
    line: i64,
    scope: Scope,
    function: Option<usize>,
    /// Its costs are those of calls to it from within itself.
    is_nested: bool,
    /// The level of recursion, where the names do not have it.
    level: u64,
    /// What has been said of the next callee, in any order.
    callee_scope: Scope,
    callee_name: Option<NameId>,
    callee: Option<usize>,
    is_call: bool,
    has_totals: bool,
    has_summary: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut profile = Profile { line_position: emit.needs.lines.then_some(0), ..Profile::default() };
    while let Some(line) = input.line()? {
        profile.read_line(Line { text: line.text.trim_ascii(), ..line }, emit)?;
    }
    profile.end_run(Position::Whole, emit)?;
    profile.report(emit)
}

fn cut_off() -> Error {
    Error::new(ErrorKind::CutOff, "the profile is cut off, and stacks cannot be estimated from a part of the calls")
}

impl Profile {
    fn read_line(&mut self, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let (key, rest) = split_while(line.text, |byte| byte.is_ascii_lowercase());
        let is_read = match (key, rest) {
            (b"", [] | [b'#', ..]) => true,
            (b"", [b'0'..=b'9' | b'+' | b'-' | b'*', ..]) => self.add_costs(rest)?,
            (b"", _) if rest.starts_with(NEW_RUN) => {
                self.end_run(Position::Line(line.number), emit)?;
                true
            }
            (_, [b'=', value @ ..]) => self.read_name(key, value)?,
            ([_, ..], [b':', value @ ..]) => {
                self.read_header(key, value.trim_ascii_start(), line, emit)?;
                true
            }
            _ => false,
        };
        if is_read { Ok(()) } else { emit.log.skip_line(line.number, line.text, "not a line of a callgrind file") }
    }

    fn end_run(&mut self, position: Position, emit: &mut Emitter<'_>) -> Result<()> {
        match self.creator {
            Creator::Xdebug if !self.has_summary => {
                let describe = || "the profile is cut off, so it lacks the functions that had not yet returned".into();
                emit.log.problems(position, 1, "incomplete", describe)?;
            }
            Creator::Callgrind if !self.has_totals => return Err(cut_off()),
            _ if self.is_call => return Err(cut_off()),
            _ => {}
        }
        self.names.forget_numbers();
        self.has_summary = false;
        self.is_call = false;
        Ok(())
    }

    fn read_header(&mut self, key: &[u8], value: &[u8], line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        match key {
            b"creator" if value.starts_with(b"xdebug") => self.creator = Creator::Xdebug,
            // The versions from before it became a part of valgrind give only a summary, at the top.
            b"creator" if value.starts_with(b"callgrind") && !value.starts_with(b"callgrind-0.") => {
                self.creator = Creator::Callgrind;
            }
            b"positions" => {
                self.more_positions = words(value).count().saturating_sub(1);
                self.line_position = words(value).position(|word| word == b"line").filter(|_| emit.needs.lines);
            }
            b"events" if self.events.is_empty() && !value.is_empty() => self.declare_events(value, emit)?,
            b"events" if value != self.events => {
                return Err(Error::failed("this part has other events than the first"));
            }
            b"summary" => self.has_summary = true,
            b"totals" => self.check_totals(value, line, emit)?,
            _ => {}
        }
        Ok(())
    }

    fn declare_events(&mut self, events: &[u8], emit: &mut Emitter<'_>) -> Result<()> {
        let offer = |event| MetricOffer::new(event, Some(unit_of(event, self.creator)));
        for (index, metric) in emit.metrics(&Vec::from_iter(words(events).map(offer)), 0)? {
            self.columns.push(Column { index, metric, ..Column::default() });
        }
        self.events = events.to_vec();
        Ok(())
    }

    fn check_totals(&mut self, totals: &[u8], line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.has_totals = true;
        for column in &mut self.columns {
            let sum = std::mem::take(&mut column.sum);
            if cost(words(totals).nth(column.index)) == Some(sum.into()) {
                continue;
            }
            if !line.ended {
                return Err(cut_off());
            }
            let describe = || format!("the costs add up to {}, and not to these totals", grouped(sum));
            emit.log.problems(Position::Line(line.number), 1, "incomplete", describe)?;
        }
        Ok(())
    }

    fn read_name(&mut self, key: &[u8], value: &[u8]) -> Result<bool> {
        match key {
            b"ob" => self.scope.object = Some(self.names.read(NameKind::Object, value)?),
            b"fl" | b"fi" | b"fe" => self.scope.file = Some(self.names.read(NameKind::File, value)?),
            b"fn" => {
                let name = self.names.read(NameKind::Function, value)?;
                let function = self.function(name, self.scope)?;
                self.functions[function].blocks += 1;
                self.function = Some(function);
                self.is_nested = without_level(self.names.texts.get(name)).is_some();
                self.has_totals = false;
            }
            b"cob" => self.callee_scope.object = Some(self.names.read(NameKind::Object, value)?),
            b"cfi" | b"cfl" => self.callee_scope.file = Some(self.names.read(NameKind::File, value)?),
            b"cfn" => self.callee_name = Some(self.names.read(NameKind::Function, value)?),
            b"calls" => self.begin_call()?,
            b"rec" => self.level = parse_number(value).unwrap_or(0),
            // These say nothing of calls, but may be the first to give a name.
            b"jfi" => _ = self.names.read(NameKind::File, value)?,
            b"jfn" | b"frfn" => _ = self.names.read(NameKind::Function, value)?,
            _ => return Ok(matches!(key, b"jump" | b"jcnd")),
        }
        Ok(true)
    }

    fn begin_call(&mut self) -> Result<()> {
        let Scope { object, file } = std::mem::take(&mut self.callee_scope);
        if let Some(name) = self.callee_name.take() {
            let scope = Scope { object: object.or(self.scope.object), file: file.or(self.scope.file) };
            self.callee = Some(self.function(name, scope)?);
        }
        if let Some(callee) = self.callee {
            self.functions[callee].calls += 1;
        }
        self.is_call = true;
        Ok(())
    }

    fn function(&mut self, mut name: NameId, Scope { object, file }: Scope) -> Result<usize> {
        if self.events.is_empty() {
            return Err(Error::failed("a function comes before the `events:` line"));
        }
        if let Some(outer) = without_level(self.names.texts.get(name)) {
            name = self.names.texts.intern(&outer)?;
        }
        TABLE_ENTRIES.check(self.functions.len() + 1)?;
        let entry = self.functions.entry(FunctionKey { object, file, name });
        let index = entry.index();
        entry.or_default();
        Ok(index)
    }

    /// False if the line is no costs of a function.
    fn add_costs(&mut self, line: &[u8]) -> Result<bool> {
        let is_call = std::mem::take(&mut self.is_call);
        let Some(function) = self.function.filter(|_| !is_call || self.callee.is_some()) else { return Ok(false) };
        let callee = self.callee.filter(|_| is_call);
        if let Some(position) = self.line_position {
            self.line = words(line).nth(position).and_then(|word| next_position(self.line, word)).unwrap_or(0);
        }
        for column in &mut self.columns {
            let Some(signed) = cost(words(line).nth(1 + self.more_positions + column.index)) else { return Ok(false) };
            let cost = u64::try_from(signed).unwrap_or(0);
            column.costs.add(function, callee, cost, self.is_nested || self.level > 0)?;
            if self.line_position.is_some() {
                column.sites.add(Site { function, callee, file: self.scope.file, line: self.line }, cost)?;
            }
            if !is_call {
                column.sum = column.sum.checked_add(cost).ok_or_else(Weight::overflow)?;
            }
            if !is_call && signed < 0 {
                let (count, sum) = column.negative;
                column.negative = (count + 1, sum.saturating_add(signed.unsigned_abs() as u64));
            }
        }
        Ok(true)
    }

    fn report(self, emit: &mut Emitter<'_>) -> Result<()> {
        let has_callers =
            self.columns.iter().any(|column| column.costs.has_callers_in_names(&self.functions, &self.names));
        let frames = frames_of(&self.functions, &self.names, has_callers, emit)?;
        let definitions = definitions(&self.functions);
        let mut calls = vec![0; self.functions.len()];
        for (mentions, &definition) in self.functions.values().zip(&definitions) {
            calls[definition] += mentions.calls;
        }
        for Column { metric, costs, sites, negative: (count, sum), .. } in self.columns {
            let mut graph = costs.into_graph(&frames, &definitions);
            sites.add_to(&mut graph, &definitions, &self.names, emit)?;
            mark_roots(&mut graph);
            // Xdebug rounds each cost on its own, so what is left over is no sign of a call from outside.
            for ((function, mentions), &calls) in graph.functions.iter_mut().zip(self.functions.values()).zip(&calls) {
                if self.creator == Creator::Xdebug && mentions.blocks <= calls {
                    function.from_outside = None;
                }
            }
            if count > 0 && metric.is_chosen() {
                let costs = counted(count, "negative cost");
                let note = format!("left out {costs}, as of memory that was freed, of -{} in all", grouped(sum));
                emit.log.note_at(Position::Whole, &note);
            }
            graph.emit(metric, Weight::from, emit)?;
        }
        Ok(())
    }
}

/// Zeros at the end of a line are left out.
fn cost(word: Option<&[u8]>) -> Option<i128> {
    match word {
        None => Some(0),
        Some([b'-', size @ ..]) => parse_number(size).map(|size| -i128::from(size)),
        Some(size) => parse_number(size).map(i128::from),
    }
}

fn unit_of(event: &[u8], creator: Creator) -> Unit {
    match (event, creator) {
        (b"Ir", _) => Unit::named("instructions"),
        (b"Time", Creator::Xdebug) => Unit::named("microseconds"),
        (b"Memory", Creator::Xdebug) => Unit::named("bytes"),
        // `Time_(10ns)` and `Memory_(bytes)`.
        ([named @ .., b')'], _) if let Some((_, unit)) = named.split_once_str("_(") => Unit::from_bytes(unit),
        _ => Unit::from_bytes(event),
    }
}

/// A function that has spent more than its callers account for was also entered from outside, as a thread's first is.
fn mark_roots(graph: &mut CallGraph) {
    let mut balances = Vec::from_iter(graph.functions.iter().map(|function| i128::from(function.own)));
    for call in &graph.calls {
        balances[call.caller] += i128::from(call.cost);
        balances[call.callee] -= i128::from(call.cost);
    }
    for (function, balance) in graph.functions.iter_mut().zip(balances) {
        function.from_outside = u64::try_from(balance).ok().filter(|&cost| cost > 0);
    }
}
