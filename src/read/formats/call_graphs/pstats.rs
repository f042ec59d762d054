//! What `python -m cProfile -o FILE` writes: this dictionary, in `marshal` format.
//!
//! ```text
//! {(file, line, name): (outermost calls, calls, own time, total time, {caller: (calls, …, total time)})}
//! ```

use std::rc::Rc;

use ahash::HashMap;

use super::marshal::{IS_SHARED, Object, Unmarshaller};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Error, Input, Position, Result};
use crate::profile::{Nanos, Unit};
use crate::read::common::call_graph::{Call, CallGraph, Function};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling};

pub const FORMAT: Format = Format {
    name: "pstats",
    help: "Python's cProfile; stacks are estimated",
    has_addresses: false,
    detector: Detector::Binary(claim),
    reader: Reader::Samples(read),
};

/// Recognises a marshalled dictionary whose first key is a tuple of three items.
fn claim(input: &mut Input) -> Result<Claim> {
    let mut has =
        |at: usize, wanted: u8| Ok(input.peek(at + 1)?.get(at).is_some_and(|byte| byte & !IS_SHARED == wanted));
    let opens: Result<bool> = has(0, b'{');
    Ok(Claim::sure_if(opens? && (has(1, b'(')? || has(1, b')')?) && has(2, 3)?))
}

type Key = (Rc<[u8]>, i64, Rc<[u8]>);

struct Entry {
    key: Key,
    calls: f64,
    own: f64,
    total: f64,
    /// Each caller, with its number of calls and, if it is recorded, their time.
    callers: Vec<(Key, f64, Option<f64>)>,
}

fn parse_key(key: &Object) -> Option<Key> {
    let Object::Items(items) = key else { return None };
    let [Object::Text(file), Object::Number(line), Object::Text(name)] = &items[..] else { return None };
    Some((file.clone(), *line as i64, name.clone()))
}

impl Entry {
    fn parse(key: &Object, figures: &Object) -> Option<Entry> {
        use Object::{Dictionary, Items, Number};
        let Items(figures) = figures else { return None };
        let [Number(_), Number(calls), Number(own), Number(total), Dictionary(callers)] = &figures[..] else {
            return None;
        };
        let caller = |(key, figures): &(Object, Object)| match figures {
            // The `profile` module and the sampling profiler record only the number of calls.
            Number(calls) => Some((parse_key(key)?, *calls, None)),
            Items(figures) if let [Number(calls), _, _, Number(total)] = figures[..] => {
                Some((parse_key(key)?, calls, Some(total)))
            }
            _ => None,
        };
        let callers = callers.iter().map(caller).collect::<Option<_>>()?;
        let entry = Entry { key: parse_key(key)?, calls: *calls, own: *own, total: *total, callers };
        (entry.own < u64::MAX as f64 / 1e9).then_some(entry)
    }
}

fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

#[derive(Default)]
struct Builder {
    graph: CallGraph,
    places: HashMap<Key, usize>,
    /// The number of negative self times, and their sum.
    negative: (u64, f64),
}

impl Builder {
    fn place(&mut self, key: &Key, emit: &mut Emitter<'_>) -> Result<usize> {
        if let Some(&place) = self.places.get(key) {
            return Ok(place);
        }
        let (file, line, name) = key;
        let frame = match &file[..] {
            b"~" | b"" => emit.frame(FrameInfo::plain(name))?,
            _ => {
                let line = Some(*line).filter(|&line| line > 0);
                emit.frame(FrameInfo { file, line, ..FrameInfo::new(name, Spelling::PlainWithPosition) })?
            }
        };
        self.places.insert(key.clone(), self.graph.functions.len());
        TABLE_ENTRIES.push(&mut self.graph.functions, Function::new(frame))?;
        Ok(self.graph.functions.len() - 1)
    }

    fn add(&mut self, entry: &Entry, emit: &mut Emitter<'_>) -> Result<()> {
        let callee = self.place(&entry.key, emit)?;
        let mut calls_left = entry.calls;
        let mut time_left = entry.total;
        for (caller, calls, time) in &entry.callers {
            let time = time.unwrap_or(entry.total * calls / entry.calls.max(1.0));
            let call = Call { caller: self.place(caller, emit)?, callee, cost: nanoseconds(time) };
            TABLE_ENTRIES.push(&mut self.graph.calls, call)?;
            if call.caller != callee {
                time_left -= time;
            }
            calls_left -= calls;
        }
        if entry.own < 0.0 {
            self.negative = (self.negative.0 + 1, self.negative.1 + entry.own);
        }
        let function = &mut self.graph.functions[callee];
        function.own = function.own.saturating_add(nanoseconds(entry.own));
        function.total = nanoseconds(entry.total);
        function.from_outside = (calls_left > 0.0).then(|| nanoseconds(time_left));
        Ok(())
    }
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    if input.peek(1)?.is_empty() {
        return Ok(());
    }
    let metric = emit.only_metric("time", Some(Unit::named("seconds")))?;
    let mut file = Unmarshaller::open(input)?;
    let mut builder = Builder::default();
    loop {
        let position = Position::Byte(file.input.offset());
        let Some((key, figures)) = file.entry(0)? else { break };
        // The sampling profiler marks its files with an entry that has no figures.
        if !matches!(figures, Object::Constant) {
            let unsound = || Error::failed("this entry is not a function with its calls and times").at(position);
            builder.add(&Entry::parse(&key, &figures).ok_or_else(unsound)?, emit)?;
        }
    }
    if !input.peek(1)?.is_empty() {
        let error = Error::failed("more follows the end of the profile; give each profile as a file of its own");
        return Err(error.at(Position::Byte(input.offset())));
    }
    if let (count @ 1.., seconds) = builder.negative {
        let times = counted(count, "negative time");
        let note = format!("left out {times}, from the profiler's clock or calibration, of {seconds:.9} s in all");
        emit.log.note_at(Position::Whole, &note);
    }
    builder.graph.emit(metric, |nanoseconds| Nanos::new(nanoseconds.into()).seconds(), emit)
}
