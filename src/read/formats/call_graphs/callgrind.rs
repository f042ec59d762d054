//! valgrind's callgrind and cachegrind. A cost line has a position and a cost for each event. It is the current
//! function's own, unless it follows `calls=`. A name is given once with a number, and then by the number alone.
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

use bstr::ByteSlice;
use foldhash::HashMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{grouped, is_digits, parse_number, split_while, words};
use crate::io::{Error, ErrorKind, Input, Line, Position, Result};
use crate::profile::{Interner, MetricId, Unit, Weight, id_type};
use crate::read::common::call_graph::{Call, CallGraph, Function};
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::transform::{MetricOffer, Symbol};

pub const FORMAT: Format = Format {
    name: "callgrind",
    help: "valgrind's callgrind and cachegrind; stacks are estimated",
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

fn claim(Candidate { line, previous }: Candidate<'_>) -> Claim {
    let is_header = |line: &[u8]| {
        ["version: ", "creator: ", "cmd: ", "desc: ", "part: ", "positions: ", "event: "]
            .iter()
            .any(|key| line.starts_with_str(key))
    };
    let follows_events =
        previous.starts_with(b"events: ") && matches!(line, [b'f', b'l' | b'n', b'=', ..] | [b'o', b'b', b'=', ..]);
    Claim::sure_if(
        line == b"# callgrind format" || line.starts_with(b"events: ") && is_header(previous) || follows_events,
    )
}

id_type!(NameId);

/// Objects, files and functions are numbered apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NameKind {
    Object,
    File,
    Function,
}

/// One of the events that are needed.
struct Column {
    index: usize,
    metric: MetricId,
    graph: CallGraph,
    /// The sum of the functions' own costs in the current part of the file.
    sum: u64,
}

/// Where a function is. A callee's parts that are not given are its caller's.
#[derive(Clone, Copy, Default)]
struct Scope {
    object: Option<NameId>,
    file: Option<NameId>,
}

#[derive(Default)]
struct Profile {
    names: Interner<NameId>,
    numbered: HashMap<(NameKind, u64), NameId>,
    functions: HashMap<(Option<NameId>, NameId), usize>,
    events: Vec<u8>,
    columns: Vec<Column>,
    /// How many words of a cost line are its position, beyond the first.
    more_positions: usize,
    scope: Scope,
    function: Option<usize>,
    /// Its costs are those of calls to it from within itself.
    is_nested: bool,
    callee_scope: Scope,
    callee: Option<usize>,
    is_call: bool,
    /// valgrind ends each part with its totals.
    promises_totals: bool,
    has_totals: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut profile = Profile::default();
    while let Some(line) = input.line()? {
        profile.read_line(Line { text: line.text.trim_ascii(), ..line }, emit)?;
    }
    if profile.promises_totals && !profile.has_totals || profile.is_call {
        return Err(cut_off());
    }
    for Column { metric, mut graph, .. } in profile.columns {
        mark_roots(&mut graph);
        graph.emit(metric, Weight::from, emit)?;
    }
    Ok(())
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
            (_, [b'=', value @ ..]) => self.read_name(key, value, emit)?,
            ([_, ..], [b':', value @ ..]) => self.read_header(key, value.trim_ascii_start(), line, emit)?,
            _ => false,
        };
        if is_read { Ok(()) } else { emit.log.skip_line(line.number, line.text, "not a line of a callgrind file") }
    }

    fn read_header(&mut self, key: &[u8], value: &[u8], line: Line<'_>, emit: &mut Emitter<'_>) -> Result<bool> {
        match key {
            b"creator" => self.promises_totals = value.starts_with(b"callgrind"),
            b"positions" => self.more_positions = words(value).count().saturating_sub(1),
            b"events" if self.events.is_empty() && !value.is_empty() => {
                let offers = Vec::from_iter(words(value).map(|event| MetricOffer::new(event, Some(unit_of(event)))));
                let column = |(index, metric)| Column { index, metric, graph: CallGraph::default(), sum: 0 };
                self.columns = emit.metrics(&offers, 0)?.into_iter().map(column).collect();
                self.events = value.to_vec();
            }
            b"events" if value != self.events => {
                return Err(Error::failed("this part has other events than the first"));
            }
            b"totals" => {
                self.has_totals = true;
                for column in &mut self.columns {
                    let (sum, stated) = (std::mem::take(&mut column.sum), cost(words(value).nth(column.index)));
                    match stated {
                        Some(stated) if stated == sum => continue,
                        _ if !line.ended => return Err(cut_off()),
                        _ => {
                            let describe = || format!("the costs add up to {}, and not to these totals", grouped(sum));
                            emit.log.problems(Position::Line(line.number), 1, "incomplete", describe)?;
                        }
                    }
                }
            }
            _ => return Ok(true),
        }
        Ok(true)
    }

    fn read_name(&mut self, key: &[u8], value: &[u8], emit: &mut Emitter<'_>) -> Result<bool> {
        match key {
            b"ob" => self.scope.object = Some(self.name(NameKind::Object, value)?),
            b"fl" | b"fi" | b"fe" => self.scope.file = Some(self.name(NameKind::File, value)?),
            b"fn" => {
                let name = self.name(NameKind::Function, value)?;
                self.function = Some(self.function(name, self.scope, emit)?);
                (self.is_nested, self.has_totals) = (outer_name(self.names.get(name)).is_some(), false);
            }
            b"cob" => self.callee_scope.object = Some(self.name(NameKind::Object, value)?),
            b"cfi" | b"cfl" => self.callee_scope.file = Some(self.name(NameKind::File, value)?),
            b"cfn" => {
                let Scope { object, file } = std::mem::take(&mut self.callee_scope);
                let scope = Scope { object: object.or(self.scope.object), file: file.or(self.scope.file) };
                let name = self.name(NameKind::Function, value)?;
                self.callee = Some(self.function(name, scope, emit)?);
            }
            b"calls" => self.is_call = true,
            // Jumps say nothing of calls, but may be the first to give a name.
            b"jfi" => _ = self.name(NameKind::File, value)?,
            b"jfn" => _ = self.name(NameKind::Function, value)?,
            _ => return Ok(matches!(key, b"jump" | b"jcnd" | b"rec" | b"frfn")),
        }
        Ok(true)
    }

    /// `name`, `(7) name`, or `(7)`.
    fn name(&mut self, kind: NameKind, value: &[u8]) -> Result<NameId> {
        let numbered = value.strip_prefix(b"(").map(|rest| split_while(rest, |byte| byte.is_ascii_digit()));
        let numbered = numbered.and_then(|(number, rest)| Some((parse_number(number)?, rest.strip_prefix(b")")?)));
        let (number, name) = numbered.map_or((None, value), |(number, name)| (Some(number), name.trim_ascii_start()));
        if let (Some(number), b"") = (number, name) {
            let unknown = || Error::failed(format!("name {number} is used, and was not given before"));
            return self.numbered.get(&(kind, number)).copied().ok_or_else(unknown);
        }
        let id = self.names.intern(name)?;
        TABLE_ENTRIES.room_in(&mut self.numbered)?.extend(number.map(|number| ((kind, number), id)));
        Ok(id)
    }

    fn function(&mut self, mut name: NameId, scope: Scope, emit: &mut Emitter<'_>) -> Result<usize> {
        if self.events.is_empty() {
            return Err(Error::failed("a function comes before the `events:` line"));
        }
        if let Some(outer) = outer_name(self.names.get(name)).map(<[u8]>::to_vec) {
            name = self.names.intern(&outer)?;
        }
        let next = self.functions.len();
        let index = *self.functions.entry((scope.object, name)).or_insert(next);
        if index == next {
            let text =
                |id: Option<NameId>| id.map(|id| self.names.get(id)).filter(|&text| text != b"???").unwrap_or_default();
            let symbol =
                Symbol { module: text(scope.object), file: text(scope.file), ..Symbol::native(self.names.get(name)) };
            let frame = emit.frame(symbol)?;
            for column in &mut self.columns {
                TABLE_ENTRIES.push(&mut column.graph.functions, Function::new(frame))?;
            }
        }
        Ok(index)
    }

    /// False if the line is no costs of a function.
    fn add_costs(&mut self, line: &[u8]) -> Result<bool> {
        let is_call = std::mem::take(&mut self.is_call);
        let Some(caller) = self.function.filter(|_| !is_call || self.callee.is_some()) else { return Ok(false) };
        for column in &mut self.columns {
            let Some(cost) = cost(words(line).nth(1 + self.more_positions + column.index)) else { return Ok(false) };
            let total = &mut column.graph.functions[caller].total;
            *total = total.saturating_add(if self.is_nested { 0 } else { cost });
            if let Some(callee) = self.callee.filter(|_| is_call) {
                TABLE_ENTRIES.push(&mut column.graph.calls, Call { caller, callee, cost })?;
            } else {
                column.sum = column.sum.checked_add(cost).ok_or_else(Weight::overflow)?;
                let own = &mut column.graph.functions[caller].own;
                *own = own.checked_add(cost).ok_or_else(Weight::overflow)?;
            }
        }
        Ok(true)
    }
}

/// `flush'2` is `flush` within itself.
fn outer_name(name: &[u8]) -> Option<&[u8]> {
    name.rsplit_once_str("'").filter(|(_, depth)| is_digits(depth)).map(|(outer, _)| outer)
}

/// Zeros at the end of a line are left out.
fn cost(word: Option<&[u8]>) -> Option<u64> {
    word.map_or(Some(0), parse_number)
}

fn unit_of(event: &[u8]) -> Unit {
    if event == b"Ir" { Unit::named("instructions") } else { Unit::from_bytes(event) }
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
