//! bpftrace's maps, whose keys are scalars and stacks; and the stacks of BCC's `profile`, `offcputime` and
//! `stackcount`.
//!
//! ```text
//! @cpu[                            vfs_write
//!     vfs_write+36                 --
//! ,                                db::flush(Log*)
//!     db::flush(Log*)+12           -                server (4021)
//! , server]: 31                        31
//! ```

use bstr::ByteSlice;

use super::keys::report_scalars;
use crate::io::text::{first_word, is_digits, is_hex, split_line_number, split_while};
use crate::io::{Input, Line, Position, Result, strip_terminal_noise};
use crate::profile::{DeclaredMetric, LabelSetId, RootStyle, keys};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::brackets::split_trailing_group;
use crate::symbol::{FrameInfo, without_offset};
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "bpftrace",
    help: "bpftrace's maps, and BCC's profile, offcputime and stackcount",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Samples(read),
};

fn claims(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_entry =
        |keys: &[u8]| keys == b"[" || keys.starts_with(b"[") && (keys.ends_with(b",") || keys.contains_str("]: "));
    map_entry(line).is_some_and(|(_, keys)| is_entry(keys))
        || is_digits(line.trim_ascii()) && (bcc_process(previous).is_some() || stackcount_process(previous).is_some())
        || is_stackcount_title(line)
}

/// Splits a line into the map's name and the rest, from the `[` or `:` on.
fn map_entry(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = split_while(line.strip_prefix(b"@")?, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    matches!(rest, [b'[' | b':', ..]).then_some((&line[..=name.len()], rest))
}

/// Parses the name and the pid in `-  NAME (PID)`.
fn bcc_process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, pid) = split_trailing_group(line.trim_ascii().strip_prefix(b"- ")?)?;
    is_digits(pid).then_some((name.trim_ascii_start(), pid))
}

/// Recognises `Tracing 3 functions for "tcp_send*"... Hit Ctrl-C to end.`
fn is_stackcount_title(line: &[u8]) -> bool {
    line.starts_with(b"Tracing ") && line.contains_str(" functions for \"") && line.ends_with(b"Hit Ctrl-C to end.")
}

/// Parses the name and the pid in `    NAME [PID]`.
fn stackcount_process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, pid) = line.trim_ascii_end().strip_prefix(b"    ")?.strip_suffix(b"]")?.rsplit_once_str(" [")?;
    (is_digits(pid) && !name.starts_with(b" ")).then_some((without_bytes_quotes(name), pid))
}

/// Under Python 3, some of BCC's tools print a name as `b'name'`.
fn without_bytes_quotes(name: &[u8]) -> &[u8] {
    match name {
        [b'b', b'\'', inside @ .., b'\''] | [b'b', b'"', inside @ .., b'"'] => inside,
        _ => name,
    }
}

#[derive(Default)]
struct Maps {
    /// The name of the most recent map, and its metric.
    last_map: Option<(Vec<u8>, DeclaredMetric)>,
    /// The metric of the map entry that is being read, if any.
    entry: Option<DeclaredMetric>,
    stack: LeafFirst,
    /// The entry's keys that are not stacks.
    scalars: Vec<Vec<u8>>,
    /// The name and the pid from BCC's process line, which comes between a stack's frames and its count.
    process: Option<(Vec<u8>, Vec<u8>)>,
    bcc_metric: Option<DeclaredMetric>,
    /// Whether this is the output of `stackcount`, as shown by its title or by frames that are indented by two spaces.
    is_stackcount: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut maps = Maps::default();
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        maps.read_line(Line { text: strip_terminal_noise(line.text, &mut plain), ..line }, emit)?;
    }
    maps.abandon(emit)
}

impl Maps {
    fn read_line(&mut self, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let text = line.text.trim_ascii();
        let is_indented = line.text.first().is_some_and(u8::is_ascii_whitespace);
        if text.is_empty() {
            return Ok(());
        }
        if let Some((name, rest)) = map_entry(line.text) {
            self.abandon(emit)?;
            self.entry = Some(self.metric_of(name, emit)?);
            return self.read_keys(&rest.strip_prefix(b"[").map_or([b"]", rest].concat(), Vec::from), line, emit);
        }
        match self.entry {
            // Raw addresses have no indent.
            Some(_) if !is_indented && !is_address(text) => self.read_keys(text, line, emit),
            Some(metric) if !metric.is_needed() => Ok(()),
            Some(_) => self.stack.push_line(line, || symbol(text), emit),
            None => self.read_bcc_line(text, is_indented, line, emit),
        }
    }

    fn metric_of(&mut self, map: &[u8], emit: &mut Emitter<'_>) -> Result<DeclaredMetric> {
        if let Some((name, metric)) = &self.last_map
            && name == map
        {
            return Ok(*metric);
        }
        let is_named = |wanted: &[u8]| wanted.strip_prefix(b"@").unwrap_or(wanted) == &map[1..];
        let metric = emit.register_metric(MetricOffer::new(map, None), is_named)?;
        self.last_map = Some((map.to_vec(), metric));
        Ok(metric)
    }

    /// Reads the text between an entry's stacks: scalar keys, and perhaps the closing `]: VALUE`.
    fn read_keys(&mut self, text: &[u8], line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let closed = text.rsplit_once_str("]:");
        let Some(metric) = self.entry else { return Ok(()) };
        if closed.is_some() {
            self.entry = None;
        }
        if !metric.is_needed() {
            emit.has_records = true;
            return Ok(());
        }
        let keys = closed.map_or(text, |(keys, _)| keys);
        let scalars = keys.strip_suffix(b",").unwrap_or(keys).split_str(", ");
        self.scalars.extend(scalars.filter(|scalar| !scalar.is_empty()).map(Vec::from));
        let Some((_, value)) = closed else { return Ok(()) };
        if is_digits(value.trim_ascii()) {
            let labels = report_scalars(&mut self.scalars, &mut self.stack, line, emit)?;
            return self.stack.count(value.trim_ascii(), metric, labels, emit);
        }
        self.stack.discard();
        self.scalars.clear();
        if !metric.is_chosen() {
            return Ok(());
        }
        emit.log.skip_line(line.number, line.text, "the map's value is not a count or a sum")
    }

    fn read_bcc_line(&mut self, text: &[u8], is_indented: bool, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        if is_digits(text) && (!self.stack.is_empty() || self.process.is_some() || self.is_stackcount && is_indented) {
            return self.count_bcc(text, emit);
        }
        self.is_stackcount =
            self.is_stackcount || matches!(line.text, [b' ', b' ', b'!'..=b'~', ..]) || is_stackcount_title(text);
        if !is_indented || text == b"--" {
            return Ok(());
        }
        let process = bcc_process(text).or_else(|| stackcount_process(line.text).filter(|_| self.is_stackcount));
        let Some((name, pid)) = process else { return self.stack.push_line(line, || symbol(text), emit) };
        // Only a stack's last process line is its root. Any earlier one becomes a frame.
        if let Some((earlier, _)) = self.process.replace((name.to_vec(), pid.to_vec())) {
            self.stack.push(emit.frame(FrameInfo::literal(&earlier.replace(" ", "_")))?, line)?;
        }
        Ok(())
    }

    fn count_bcc(&mut self, count: &[u8], emit: &mut Emitter<'_>) -> Result<()> {
        let mut labels = LabelSetId::default();
        if let Some((name, pid)) = self.process.take() {
            let own = [(keys::PROCESS, &name[..]), (keys::THREAD, &name), (keys::PID, &pid)];
            labels = emit.labels([(RootStyle::Process, &name[..])], own)?;
        }
        let metric = match self.bcc_metric {
            Some(metric) => metric,
            None => *self.bcc_metric.insert(emit.only_metric("count", None)?),
        };
        self.stack.count(count, metric, labels, emit)
    }

    /// Discards an unfinished entry, and reports it as skipped.
    fn abandon(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        let is_open = self.entry.take().is_some_and(DeclaredMetric::is_chosen) || self.process.is_some();
        self.process = None;
        self.scalars.clear();
        if is_open && self.stack.is_empty() {
            return emit.log.problems(Position::Whole, 1, "skipped", || "an entry with no count".into());
        }
        self.stack.abandon(emit)
    }
}

fn is_address(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"0x").unwrap_or(text);
    digits.len() >= 4 && is_hex(digits)
}

/// Parses `[#N] [ADDRESS] [[inlined]] name[+OFFSET][@file:line] [(module[+OFFSET])]`.
fn symbol(mut text: &[u8]) -> FrameInfo<'_> {
    let is_number = |word: &[u8]| word.strip_prefix(b"#").is_some_and(is_digits);
    for is_lead in [is_number, is_address, |word: &[u8]| word == b"[inlined]"] {
        let (first, rest) = first_word(text);
        if is_lead(first) && !rest.is_empty() {
            text = rest.trim_ascii_start();
        }
    }
    let with_module = split_trailing_group(text)
        .filter(|(_, module)| matches!(module, [b'/' | b'[', ..]) || module.contains_str("+0x"));
    let (text, module) = with_module.unwrap_or((text, b""));
    let with_file = text.rsplit_once_str("@").filter(|(_, file)| split_line_number(file).is_some());
    let (name, file) = with_file.unwrap_or((text, b""));
    FrameInfo { module: without_offset(module), ..FrameInfo::native(without_bytes_quotes(without_offset(name))) }
        .at(file)
}
