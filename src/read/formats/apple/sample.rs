//! macOS `sample`: a call graph whose counts include their children's.
//!
//! ```text
//! Call graph:
//!     40 Thread_4027   DispatchQueue_1: com.apple.main-thread  (serial)
//!     + 40 main  (in server) + 41  [0x10384b549]
//!     +   31 db::flush(Log*)  (in libdb.dylib) + 36  [0x10384c0f4]
//! ```

use bstr::ByteSlice;
use stackpipe_simd::find_text;

use crate::io::text::{first_word, parse_number, split_while};
use crate::io::{Input, Line, Position, Result, strip_terminal_noise};
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, MAX_FRAMES, RootStyle, Sample, Tally, Unit, keys, too_deep};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling};

pub const FORMAT: Format = Format {
    name: "sample",
    help: "macOS sample",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(candidate.line.trim_ascii_start() == TITLE)),
    reader: Reader::Samples(read),
};

const TITLE: &[u8] = b"Call graph:";

#[derive(Default)]
struct Graph {
    /// The indentation of the thread rows, which are the roots of the graph.
    margin: Option<usize>,
    /// For each row on the current path, its count minus the counts of its children so far. The first row is the
    /// thread's, and has no frame.
    open: Vec<u64>,
    /// Whether a blank line followed the last row, which marks the end of the graph.
    is_closed: bool,
    metric: DeclaredMetric,
    /// The process's name and pid, from the report's heading.
    process: Option<(Vec<u8>, Vec<u8>)>,
    labels: LabelSetId,
    name: Vec<u8>,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut graph = Graph { metric: emit.only_metric("samples", Some(Unit::samples()))?, ..Graph::default() };
    let mut title_indent = None;
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let (indent, text) = split_while(strip_terminal_noise(line.text, &mut plain), |byte| {
            matches!(byte, b' ' | b'+' | b'!' | b':' | b'|')
        });
        if text.is_empty() {
            graph.is_closed |= line.ended && indent.is_empty();
            continue;
        }
        graph.is_closed = false;
        if text == TITLE || title_indent.is_some_and(|title| indent.len() <= title) {
            graph.close_to(0, emit)?;
            graph.margin = None;
            title_indent = (text == TITLE).then_some(indent.len());
        } else if title_indent.is_some() {
            graph.add_row(indent.len(), text, line, emit)?;
        }
        if let Some((name, pid)) = process(text) {
            graph.process = Some((name.to_vec(), pid.to_vec()));
        }
    }
    if title_indent.is_some() && !graph.is_closed { graph.close_cut(emit) } else { graph.close_to(0, emit) }
}

/// Parses `Process:   server [4021]` into the name and the pid.
fn process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    line.strip_prefix(b"Process:")?.strip_suffix(b"]")?.trim_ascii().rsplit_once_str(" [")
}

impl Graph {
    fn add_row(&mut self, indent: usize, text: &[u8], line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let level = indent.saturating_sub(*self.margin.get_or_insert(indent)) / 2;
        let (count, rest) = first_word(text);
        let Some(count) = parse_number(count).filter(|_| !rest.is_empty()) else {
            return emit.log.skip_line(line.number, text, "the row has no count");
        };
        if level > self.open.len() {
            return emit.log.skip_line(line.number, text, "the row skips a level");
        } else if level >= MAX_FRAMES {
            return Err(too_deep());
        }
        self.close_to(level, emit)?;
        match self.open.last_mut() {
            Some(parent) => {
                *parent = parent.saturating_sub(count);
                let frame = self.frame(rest.trim_ascii_start(), emit)?;
                emit.stack.push(frame);
            }
            None => self.labels = self.thread_labels(rest.trim_ascii_start(), emit)?,
        }
        self.open.push(count);
        Ok(())
    }

    /// Parses a thread row: `Thread_4027`, optionally followed by `: NAME` or by a dispatch queue.
    fn thread_labels(&self, text: &[u8], emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let (title, rest) = split_while(text, |byte| !b": \t".contains(&byte));
        let process = self.process.iter().flat_map(|(name, pid)| [(keys::PROCESS, &name[..]), (keys::PID, pid)]);
        let name = match rest.split_once_str("DispatchQueue_") {
            Some((_, queue)) => {
                queue.split_once_str(": ").map(|(_, name)| name.split_str("  (").next().unwrap_or(name))
            }
            None => rest.strip_prefix(b": "),
        };
        let tid = title.strip_prefix(b"Thread_").unwrap_or_default();
        emit.labels(
            [(RootStyle::Title, title)],
            process.chain([(keys::THREAD, name.unwrap_or(title)), (keys::TID, tid)]),
        )
    }

    fn frame(&mut self, text: &[u8], emit: &mut Emitter<'_>) -> Result<FrameId> {
        self.name.clear();
        let in_module = memchr::memrchr_iter(b'(', text).find(|&open| text[open..].starts_with(b"(in "));
        let Some(open) = in_module else {
            return emit.frame(FrameInfo::native(text.split_once_str("  [").map_or(text, |(name, _)| name)));
        };
        let module = &text[open + "(in ".len()..];
        let module = &module[..find_text(b") ", module).or_else(|| module.rfind_byte(b')')).unwrap_or(module.len())];
        for part in [module.strip_suffix(b".dylib").unwrap_or(module), b"`", text[..open].trim_ascii_end()] {
            self.name.extend_from_slice(part);
        }
        emit.frame(FrameInfo::new(&self.name, Spelling::NativeAfterModule))
    }

    /// Ends a truncated graph. An open row's remaining count may belong to children that were cut off, so it goes to a
    /// `[cut off]` frame.
    fn close_cut(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        self.close_to(self.open.len().saturating_sub(1), emit)?;
        let cut_off = emit.frame(FrameInfo::literal(b"[cut off]"))?;
        while let Some(rest) = self.open.last_mut().map(std::mem::take) {
            emit.stack.push(cut_off);
            self.open.push(rest);
            self.close_to(self.open.len() - 2, emit)?;
        }
        let note = "the call graph has no end, so it may be cut off; the counts that its last rows leave over are under [cut off]";
        emit.log.note_at(Position::Whole, note);
        Ok(())
    }

    fn close_to(&mut self, level: usize, emit: &mut Emitter<'_>) -> Result<()> {
        for own in self.open.drain(level..).rev() {
            if own > 0 {
                emit.sample(Sample {
                    labels: self.labels,
                    ..Sample::new(self.metric, Tally::sampled(own.into(), own))
                })?;
            }
            emit.stack.pop();
        }
        Ok(())
    }
}
