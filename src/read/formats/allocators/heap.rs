//! Heap profiles from jemalloc (left) and gperftools (right). Each stack has the objects and bytes in use, followed in
//! brackets by those allocated in total.
//!
//! ```text
//! heap_v2/524288                                heap profile: 3: 96 [ 5: 160] @ heapprofile
//! @ 0x55e0229e 0x55e02325                          3: 96 [ 5: 160] @ 0x55e0229e 0x55e02325
//!   t*: 3: 96 [5: 160]
//!   t0: 3: 96 [5: 160]
//! ```

use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use super::cpu;
use super::stacks::{Leaf, StackNamer, cut_off};
use super::symbols::{self, Symbols};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{parse_decimal, parse_hex, words};
use crate::io::{Error, Input, Result};
use crate::native::Store;
use crate::profile::{DeclaredMetric, Sample, Tally, keys};
use crate::read::common::heap::heap_offer;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, claim_magic};

pub const JEMALLOC: Format = Format {
    name: "jemalloc",
    help: "jemalloc's heap profile, bare or from `jeprof --raw`",
    has_addresses: true,
    detector: Detector::Line(|Candidate { line, .. }| {
        Claim::sure_if(sampling_interval(line).is_some() || line == symbols::TITLE)
    }),
    reader: Reader::Samples(read),
};

pub const GPERFTOOLS: Format = Format {
    name: "gperftools-heap",
    help: "the heap profile of gperftools' tcmalloc",
    has_addresses: true,
    detector: Detector::Line(|Candidate { line, .. }| Claim::sure_if(gperftools_kind(line).is_some())),
    reader: Reader::Samples(read),
};

/// The order of a stack's figures, as indexes into `HEAP_METRICS`. Each number of objects comes before their bytes.
const FIGURE_ORDER: [usize; 4] = [1, 0, 3, 2];

type Figures = [u64; 4];

/// Parses the interval in `heap_v2/BYTES`, or in tcmalloc's `heapz_v2/BYTES`.
fn sampling_interval(kind: &[u8]) -> Option<u64> {
    parse_decimal(kind.strip_prefix(b"heap_v2/").or(kind.strip_prefix(b"heapz_v2/"))?)
}

/// Returns what follows the `@` in a gperftools header. Go's heap profiles, which have `heap/BYTES` there, are
/// rejected.
fn gperftools_kind(line: &[u8]) -> Option<&[u8]> {
    let (_, rest) = take_figures(line.strip_prefix(b"heap profile:")?)?;
    Some(rest.strip_prefix(b"@")?.trim_ascii()).filter(|kind| !kind.starts_with(b"heap/"))
}

/// Parses `1: 2 [3: 4]`, and also returns the rest of the text.
fn take_figures(mut text: &[u8]) -> Option<(Figures, &[u8])> {
    let mut figures = [0; 4];
    for (figure, end) in figures.iter_mut().zip([":", "[", ":", "]"]) {
        let number;
        (number, text) = text.split_once_str(end)?;
        *figure = parse_decimal(number.trim_ascii())?;
    }
    Some((figures, text.trim_ascii()))
}

struct HeapStack {
    addresses: Range<usize>,
    figures: Figures,
    /// The stack's per-thread rows, as a range of `Heap::threads`.
    threads: Range<usize>,
}

#[derive(Default)]
struct Heap {
    /// The mean number of bytes between two samples, or 0 if every allocation was recorded.
    interval: u64,
    addresses: Vec<u64>,
    stacks: Vec<HeapStack>,
    threads: Vec<(u64, Figures)>,
    thread_names: HashMap<u64, Vec<u8>>,
}

/// Reads each of several concatenated profiles separately, with its own mappings.
fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    loop {
        read_profile(input, emit)?;
        if input.peek(1)?.is_empty() {
            return Ok(());
        }
    }
}

fn starts_profile(input: &mut Input) -> Result<bool> {
    for start in [b"heap_v2/", &b"heap profile:"[..], symbols::TITLE] {
        if claim_magic(input, start)? == Claim::Sure {
            return Ok(true);
        }
    }
    Ok(false)
}

fn read_profile(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut heap = Heap::default();
    let mut symbols = Symbols::default();
    let mut has_header = false;
    loop {
        let Some(line) = input.line()?.filter(|line| line.ended) else {
            return Err(if has_header || symbols.is_empty() { cut_off() } else { only_symbols() });
        };
        let text = line.text.trim_ascii();
        let kind = gperftools_kind(text).or(sampling_interval(text).map(|_| text));
        if text == b"MAPPED_LIBRARIES:" || text == b"--- Memory map: ---" {
            break;
        } else if has_header && (kind.is_some() || text == symbols::TITLE) {
            // A new profile starts before this one's mappings, and its mappings would give these stacks wrong names.
            return Err(cut_off());
        } else if let Some(kind) = kind {
            heap.interval = sampling_interval(kind).unwrap_or(0);
            has_header = true;
            emit.has_records = true;
        } else if text == symbols::TITLE {
            symbols = Symbols::read(input, emit.log)?;
        } else if text == b"--- profile" && !has_header {
            return cpu::read_profile(input, &symbols, starts_profile, emit);
        } else if has_header && !text.is_empty() && heap.add_line(text, emit.needs.labels).is_none() {
            emit.log.skip_line(line.number, text, "neither a stack nor its figures")?;
        }
        TABLE_ENTRIES.check(heap.addresses.len() + heap.stacks.len() + heap.threads.len())?;
    }
    let store = Store::default();
    let mut namer = StackNamer::new(&store, &symbols, Leaf::Allocation, emit)?;
    namer.read_maps(input, starts_profile, emit.log)?;
    namer.prepare(heap.stacks.iter().map(|stack| &heap.addresses[stack.addresses.clone()]), emit);

    let accumulates = heap.stacks.iter().any(|stack| stack.figures[2] > 0);
    let offers = FIGURE_ORDER.map(heap_offer);
    let metrics = emit.metrics(&offers[..if accumulates { 4 } else { 2 }], 1)?;
    for stack in heap.stacks.iter().filter(|stack| metrics.iter().any(|&(index, _)| stack.figures[index] > 0)) {
        namer.set_stack(&heap.addresses[stack.addresses.clone()], emit)?;
        metrics.iter().try_for_each(|&(index, metric)| heap.report(stack, index, metric, emit))?;
    }
    namer.finish(emit);
    Ok(())
}

/// jeprof includes the profile in its output only if it fetched the profile from a server.
fn only_symbols() -> Error {
    Error::failed("this has the symbols of `jeprof --raw`, and no profile after them")
        .advise("put the heap profile after them, as with `cat symbols.txt jeprof.heap`")
}

impl Heap {
    fn add_line(&mut self, line: &[u8], keeps_threads: bool) -> Option<()> {
        let Some(row) = line.strip_prefix(b"t") else {
            let (figures, rest) = take_figures(line).unwrap_or(([0; 4], line));
            let addresses =
                words(rest.strip_prefix(b"@")?).map(|word| parse_hex(word.strip_prefix(b"0x").unwrap_or(word)));
            let start = self.addresses.len();
            self.addresses.extend(addresses.collect::<Option<Vec<_>>>()?);
            let threads = self.threads.len()..self.threads.len();
            self.stacks.push(HeapStack { addresses: start..self.addresses.len(), figures, threads });
            return Some(());
        };
        let (thread, rest) = row.split_once_str(":")?;
        let (figures, name) = take_figures(rest)?;
        match (self.stacks.last_mut(), thread) {
            (Some(stack), b"*") => stack.figures = figures,
            (Some(stack), _) if keeps_threads => {
                self.threads.push((parse_decimal(thread)?, figures));
                stack.threads.end = self.threads.len();
            }
            (None, _) if !name.is_empty() => _ = self.thread_names.insert(parse_decimal(thread)?, name.into()),
            _ => {}
        }
        Some(())
    }

    /// Emits one of a stack's values, divided among its threads. The remainder belongs to threads that have exited.
    fn report(&self, stack: &HeapStack, index: usize, metric: DeclaredMetric, emit: &mut Emitter<'_>) -> Result<()> {
        let whole = stack.figures[index];
        let [objects, bytes] = [index & !1, index | 1].map(|index| stack.figures[index] as f64);
        // The chance that an object is sampled grows with its size, so the value is divided by that chance.
        let is_sampled = self.interval > 1 && objects > 0.0 && bytes > 0.0;
        let chance = -(-bytes / objects / self.interval as f64).exp_m1();
        let scaled = |figure: u64| if is_sampled { (figure as f64 / chance).round() as u64 } else { figure };
        let rows = self.threads[stack.threads.clone()].iter().map(|&(thread, figures)| (Some(thread), figures[index]));
        let mut given = 0;
        for (thread, figure) in rows.chain([(None, whole)]) {
            let so_far = figure.saturating_add(given).min(whole);
            let weight = scaled(so_far) - scaled(given);
            given = so_far;
            if weight == 0 {
                continue;
            }
            let name = thread
                .map(|thread| self.thread_names.get(&thread).cloned().unwrap_or_else(|| format!("t{thread}").into()));
            let labels = emit.labels(None, name.as_deref().map(|name| (keys::THREAD, name)))?;
            emit.sample(Sample { labels, ..Sample::new(metric, Tally::of(weight.into())) })?;
        }
        Ok(())
    }
}
