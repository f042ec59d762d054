//! macOS `sample`: a call graph whose counts include their children's.
//!
//! ```text
//! Call graph:
//!     40 Thread_4027   DispatchQueue_1: com.apple.main-thread  (serial)
//!     + 40 main  (in server) + 41  [0x10384b549]
//!     +   31 db::flush(Log*)  (in libdb.dylib) + 36  [0x10384c0f4]
//! ```

use bstr::ByteSlice;

use crate::io::text::{first_word, parse_number, split_while};
use crate::io::{Input, Line, Result};
use crate::profile::{FrameId, MAX_FRAMES, Tally, Unit, too_deep};
use crate::read::Root;
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};
use crate::symbol::NameStyle;

pub const FORMAT: Format = Format {
    name: "sample",
    help: "macOS sample",
    detector: Detector::Line(|candidate| candidate.line.trim_ascii_start() == TITLE),
    reader: Reader::Samples(read),
};

const TITLE: &[u8] = b"Call graph:";

#[derive(Default)]
struct Graph {
    /// The indent of the threads' rows.
    margin: Option<usize>,
    /// For each open row: its count less its children's so far, and whether it has a frame.
    open: Vec<(u64, bool)>,
    name: Vec<u8>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    cx.set_unit(Unit::samples())?;
    let mut graph = Graph::default();
    let mut title_indent = None;
    while let Some(line) = input.line_after(|| cx.flush())? {
        let (indent, text) =
            split_while(line.text.trim_ascii_end(), |byte| matches!(byte, b' ' | b'+' | b'!' | b':' | b'|'));
        if text.is_empty() {
        } else if text == TITLE || title_indent.is_some_and(|title| indent.len() <= title) {
            graph.close_to(0, cx)?;
            (graph.margin, title_indent) = (None, (text == TITLE).then_some(indent.len()));
        } else if title_indent.is_some() {
            graph.add_row(indent.len(), text, line, cx)?;
        }
    }
    graph.close_to(0, cx)
}

impl Graph {
    fn add_row(&mut self, indent: usize, text: &[u8], line: Line<'_>, cx: &mut Context<'_>) -> Result<()> {
        let level = indent.saturating_sub(*self.margin.get_or_insert(indent)) / 2;
        let (count, rest) = first_word(text);
        let Some(count) = parse_number(count).filter(|_| !rest.is_empty()) else {
            return cx.log.skip_line(line.number, text, "the row has no count");
        };
        if level > self.open.len() {
            return cx.log.skip_line(line.number, text, "the row skips a level");
        } else if level >= MAX_FRAMES {
            return Err(too_deep());
        }
        self.close_to(level, cx)?;
        if let Some((parent, _)) = self.open.last_mut() {
            *parent = parent.saturating_sub(count);
        }
        let frame = match level {
            0 if cx.options.root == Root::None => None,
            0 => Some(cx.frame(split_while(first_word(rest).0, |byte| byte != b':').0)),
            _ => Some(self.frame(rest.trim_ascii_start(), cx)),
        };
        self.open.push((count, frame.is_some()));
        frame.into_iter().for_each(|frame| cx.stack.push(frame));
        Ok(())
    }

    fn frame(&mut self, text: &[u8], cx: &mut Context<'_>) -> FrameId {
        self.name.clear();
        let in_module = memchr::memrchr_iter(b'(', text).find(|&open| text[open..].starts_with(b"(in "));
        let Some(open) = in_module else {
            return cx.native_frame(text.split_once_str("  [").map_or(text, |(name, _)| name));
        };
        let module = &text[open + "(in ".len()..];
        let module = &module[..module.find(") ").or_else(|| module.rfind_byte(b')')).unwrap_or(module.len())];
        for part in [module.strip_suffix(b".dylib").unwrap_or(module), b"`", text[..open].trim_ascii_end()] {
            self.name.extend_from_slice(part);
        }
        cx.styled_frame(&self.name, NameStyle::apply_after_module)
    }

    fn close_to(&mut self, level: usize, cx: &mut Context<'_>) -> Result<()> {
        for (own, has_frame) in self.open.drain(level..).rev() {
            if own > 0 {
                cx.sample(Tally::sampled(own.into(), own))?;
            }
            if has_frame {
                cx.stack.pop();
            }
        }
        Ok(())
    }
}
