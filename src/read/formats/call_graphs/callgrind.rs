//! The format of valgrind's callgrind and cachegrind, which Xdebug and others also write.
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
//!
//! A cost line has a position and one cost for each event. That is self cost of the current function, unless the line
//! follows `calls=`. A name is written once with a number, and afterwards as the number alone.

use ahash::{HashMap, RandomState};
use bstr::ByteSlice;
use indexmap::IndexMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped, parse_number, split_while, words};
use crate::io::{Error, ErrorKind, Input, Line, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, Interner, Unit, Weight, id_type};
use crate::read::common::call_graph::{Call, CallGraph, Function};
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::symbol::brackets::{closer, next_opener};
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "callgrind",
    help: "valgrind's callgrind and cachegrind, and Xdebug; stacks are estimated",
    has_addresses: false,
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

/// Xdebug writes this line before each run that it appends to a file.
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

/// The costs of one event that the report needs.
#[derive(Default)]
struct Column {
    index: usize,
    metric: DeclaredMetric,
    costs: Costs,
    sites: Sites,
    /// The sum of the self costs in the current part of the file.
    sum: u64,
    /// The number of negative self costs, and their absolute sum.
    negative: (u64, u64),
}

/// The object and the file of a function. A callee inherits from its caller whichever is not given.
#[derive(Clone, Copy, Default)]
struct Scope {
    object: Option<NameId>,
    file: Option<NameId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Creator {
    /// Callgrind ends each part of a file with `totals:`.
    Callgrind,
    /// Xdebug ends each run with `summary:`.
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
    /// The number of position fields in a cost line, beyond the first.
    more_positions: usize,
    /// The index of the position field that holds the source line, if there is one and lines are needed.
    line_position: Option<usize>,
    line: i64,
    scope: Scope,
    function: Option<usize>,
    /// Whether the current function's name marks it as a recursive invocation, as `flush'2` does.
    is_nested: bool,
    /// The recursion level from `rec=`, for files that do not put it in the names.
    level: u64,
    /// The next callee's object, file and name, which may come in any order.
    callee_scope: Scope,
    callee_name: Option<NameId>,
    callee: Option<usize>,
    is_call: bool,
    has_totals: bool,
    has_summary: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut profile = Profile { line_position: emit.needs.exact_lines.then_some(0), ..Profile::default() };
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
            // The versions from before callgrind joined valgrind write only a summary, at the top.
            b"creator" if value.starts_with(b"callgrind") && !value.starts_with(b"callgrind-0.") => {
                self.creator = Creator::Callgrind;
            }
            b"positions" => {
                self.more_positions = words(value).count().saturating_sub(1);
                self.line_position = words(value).position(|word| word == b"line").filter(|_| emit.needs.exact_lines);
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
            // These keys describe no calls, but may be the first to define a numbered name.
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

    /// Returns false if the line is not a valid cost line of a function.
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
            // Xdebug rounds each cost separately, so a surplus does not prove a call from outside.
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

/// Parses one cost. A missing cost is 0, since trailing zeros are left out.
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
        // Newer versions of Xdebug put the unit in the name, as in `Time_(10ns)` and `Memory_(bytes)`.
        ([named @ .., b')'], _) if let Some((_, unit)) = named.split_once_str("_(") => Unit::from_bytes(unit),
        _ => Unit::from_bytes(event),
    }
}

/// Finds the roots. A function that costs more than its callers account for was also entered from outside, as a
/// thread's start function is.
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

/// The identity of a function. Under `--separate-callers`, the name is followed by the names of its callers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub object: Option<NameId>,
    pub file: Option<NameId>,
    pub name: NameId,
}

#[derive(Clone, Copy, Default)]
pub struct Mentions {
    /// The number of `fn=` blocks for the function. Xdebug writes one for each invocation.
    pub blocks: u64,
    pub calls: u64,
}

/// All functions of the file. Elsewhere a function is identified by its index in this map.
pub type Functions = IndexMap<FunctionKey, Mentions, RandomState>;

#[derive(Default)]
pub struct Costs {
    /// The self cost and the inclusive cost of each function.
    functions: Vec<(u64, u64)>,
    /// The cost of the calls, by caller and callee.
    calls: IndexMap<(usize, usize), u64, RandomState>,
}

impl Costs {
    /// `is_nested` marks a recursive invocation, whose cost is already in the total of the outer invocation.
    pub fn add(&mut self, function: usize, callee: Option<usize>, cost: u64, is_nested: bool) -> Result<()> {
        TABLE_ENTRIES.extend_to(&mut self.functions, function + 1, (0, 0))?;
        let (own, total) = &mut self.functions[function];
        if !is_nested {
            *total = total.saturating_add(cost);
        }
        match callee {
            Some(callee) => {
                TABLE_ENTRIES.check(self.calls.len() + 1)?;
                let sum = self.calls.entry((function, callee)).or_default();
                *sum = sum.saturating_add(cost);
            }
            None => *own = own.checked_add(cost).ok_or_else(Weight::overflow)?,
        }
        Ok(())
    }

    /// Tells whether the file was written with `--separate-callers`. An apostrophe alone does not prove that, since
    /// Haskell and Python names may contain one.
    pub fn has_callers_in_names(&self, functions: &Functions, names: &Names) -> bool {
        let name_of = |index: usize| functions.get_index(index).map_or(&[][..], |(key, _)| names.texts.get(key.name));
        self.calls.keys().any(|&(caller, callee)| {
            let callers = split_callers(name_of(callee)).1;
            !callers.is_empty() && split_callers(callers).0 == split_callers(name_of(caller)).0
        })
    }

    /// `frames` and `definitions` are indexed by function.
    pub fn into_graph(self, frames: &[FrameId], definitions: &[usize]) -> CallGraph {
        let mut functions = Vec::from_iter(frames.iter().map(|&frame| Function::new(frame)));
        for (function, (own, total)) in functions.iter_mut().zip(self.functions) {
            function.own = own;
            function.total = total;
        }
        let call = |((caller, callee), cost): ((usize, usize), u64)| Call { caller, callee: definitions[callee], cost };
        CallGraph { functions, calls: self.calls.into_iter().map(call).collect(), ..CallGraph::default() }
    }
}

/// Removes the recursion level that valgrind adds, turning `flush'2'main` into `flush'main`. Returns `None` if there is
/// no level.
pub fn without_level(name: &[u8]) -> Option<Vec<u8>> {
    let (own, rest) = split_callers(name);
    let (level, callers) = split_while(rest, |byte| byte.is_ascii_digit());
    (!level.is_empty() && matches!(callers, [] | [b'\'', ..])).then(|| [own, callers].concat())
}

/// Splits at the first apostrophe outside brackets. One inside brackets may be a Rust lifetime.
fn split_callers(name: &[u8]) -> (&[u8], &[u8]) {
    let mut at = 0;
    while let Some(apostrophe) = name[at..].find_byte(b'\'').map(|offset| at + offset) {
        match next_opener(&name[..apostrophe], at).and_then(|open| closer(name, open)) {
            Some(close) => at = close + 1,
            None => return (&name[..apostrophe], &name[apostrophe + 1..]),
        }
    }
    (name, b"")
}

pub fn frames_of(
    functions: &Functions,
    names: &Names,
    has_callers: bool,
    emit: &mut Emitter<'_>,
) -> Result<Vec<FrameId>> {
    let text =
        |id: Option<NameId>| id.map(|id| names.texts.get(id)).filter(|&text| text != UNKNOWN).unwrap_or_default();
    let frame_of = |key: &FunctionKey| {
        let name = names.texts.get(key.name);
        let name = if has_callers { split_callers(name).0 } else { name };
        emit.frame(FrameInfo { module: text(key.object), file: text(key.file), ..FrameInfo::native(name) })
    };
    functions.keys().map(frame_of).collect()
}

/// Maps each function to the function that calls to it really reach. Some writers omit a callee's file, so that it
/// seems to be in its caller's. A callee without an `fn=` block is therefore resolved to the only function of that name
/// that has one.
pub fn definitions(functions: &Functions) -> Vec<usize> {
    let mut only_of_name: HashMap<_, Option<usize>> = HashMap::default();
    for (index, (key, _)) in functions.iter().enumerate().filter(|(_, (_, mentions))| mentions.blocks > 0) {
        only_of_name.entry((key.object, key.name)).and_modify(|only| *only = None).or_insert(Some(index));
    }
    let definition = |(index, (key, mentions)): (usize, (&FunctionKey, &Mentions))| match mentions.blocks {
        0 => only_of_name.get(&(key.object, key.name)).copied().flatten().unwrap_or(index),
        _ => index,
    };
    functions.iter().enumerate().map(definition).collect()
}

id_type!(pub NameId);

/// valgrind's name for an unknown object or file.
pub const UNKNOWN: &[u8] = b"???";

/// Objects, files and functions are numbered separately.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NameKind {
    Object,
    File,
    Function,
}

#[derive(Default)]
pub struct Names {
    pub texts: Interner<NameId>,
    numbered: HashMap<(NameKind, u64), NameId>,
}

impl Names {
    /// Reads `name`, the definition `(7) name`, or the reference `(7)`.
    pub fn read(&mut self, kind: NameKind, value: &[u8]) -> Result<NameId> {
        let Some((number, mut name)) = split_number(value) else { return self.texts.intern(value) };
        if name.is_empty() {
            match self.numbered.get(&(kind, number)) {
                Some(&known) => return Ok(known),
                // Old versions of valgrind give no name to the object of anonymous code.
                None if kind == NameKind::Object => name = UNKNOWN,
                None => return Err(Error::failed(format!("name {number} is used, and was not given before"))),
            }
        }
        let id = self.texts.intern(name)?;
        TABLE_ENTRIES.reserve_entry(&mut self.numbered)?.insert((kind, number), id);
        Ok(id)
    }

    /// Forgets the numbers at the end of a run, since the next run assigns its own.
    pub fn forget_numbers(&mut self) {
        self.numbered.clear();
    }
}

fn split_number(value: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = split_while(value.strip_prefix(b"(")?, |byte| byte.is_ascii_digit());
    Some((parse_number(digits)?, rest.strip_prefix(b")")?.trim_ascii_start()))
}

/// A source line of a function, with the callee that a cost belongs to, or `None` for self cost.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub function: usize,
    pub callee: Option<usize>,
    /// The line's file, which differs from the function's for inlined code.
    pub file: Option<NameId>,
    pub line: i64,
}

#[derive(Default)]
pub struct Sites(IndexMap<Site, u64, RandomState>);

impl Sites {
    pub fn add(&mut self, site: Site, cost: u64) -> Result<()> {
        if cost > 0 {
            TABLE_ENTRIES.check(self.0.len() + 1)?;
            let sum = self.0.entry(site).or_default();
            *sum = sum.saturating_add(cost);
        }
        Ok(())
    }

    /// `definitions` is indexed by function.
    pub fn add_to(
        self,
        graph: &mut CallGraph,
        definitions: &[usize],
        names: &Names,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut sites = HashMap::<_, Vec<(FrameId, u64)>>::default();
        for (Site { function, callee, file, line }, cost) in self.0 {
            let file = file.map(|file| names.texts.get(file)).filter(|&file| file != UNKNOWN);
            let frame = emit.at_line(graph.functions[function].frame, file, line)?;
            sites.entry((function, callee.map(|callee| definitions[callee]))).or_default().push((frame, cost));
        }
        graph.sites = sites;
        Ok(())
    }
}

/// Decodes a position, which is absolute, relative to the last position, or `*` to repeat the last.
pub fn next_position(last: i64, word: &[u8]) -> Option<i64> {
    let number = |digits| i64::try_from(parse_number(digits)?).ok();
    match word {
        b"*" => Some(last),
        [b'+', step @ ..] => last.checked_add(number(step)?),
        [b'-', step @ ..] => last.checked_sub(number(step)?),
        _ => number(word),
    }
}
