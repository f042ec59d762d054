//! bpftrace's maps, whose keys are scalars and stacks; and the stacks of BCC's `profile` and `offcputime`.
//!
//! ```text
//! @cpu[                            vfs_write
//!     vfs_write+36                 --
//! ,                                db::flush(Log*)
//!     db::flush(Log*)+12           -                server (4021)
//! , server]: 31                        31
//! ```

use bstr::ByteSlice;

use crate::io::text::{first_word, is_digits, is_hex, split_while};
use crate::io::{Input, Line, Result};
use crate::profile::FrameId;
use crate::read::Root;
use crate::read::common::leaf_first::LeafFirst;
use crate::read::context::{Context, no_metric};
use crate::read::detect::{Candidate, Detector};
use crate::read::formats::{Format, Reader};
use crate::symbol::brackets::split_trailing_group;
use crate::symbol::without_offset;

pub const FORMAT: Format = Format {
    name: "bpftrace",
    help: "bpftrace's maps, and BCC's profile and offcputime",
    detector: Detector::Line(claims),
    reader: Reader::Samples(read),
};

fn claims(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_entry =
        |keys: &[u8]| keys == b"[" || keys.starts_with(b"[") && (keys.ends_with(b",") || keys.contains_str("]: "));
    map_entry(line).is_some_and(|(_, keys)| is_entry(keys))
        || is_digits(line.trim_ascii()) && bcc_process(previous).is_some()
}

/// The map's name, and the rest from its `[` or `:` on.
fn map_entry(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = split_while(line.strip_prefix(b"@")?, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    matches!(rest, [b'[' | b':', ..]).then_some((&line[..=name.len()], rest))
}

/// The name and the pid.
fn bcc_process(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, pid) = split_trailing_group(line.trim_ascii().strip_prefix(b"- ")?)?;
    is_digits(pid).then_some((name.trim_ascii_start(), pid))
}

#[derive(Default)]
struct Maps {
    /// The names met, and the one that counts.
    names: Vec<Vec<u8>>,
    chosen: Option<Vec<u8>>,
    /// Within an entry: whether it counts.
    entry: Option<bool>,
    stack: LeafFirst,
    scalars: Vec<FrameId>,
    root: Vec<u8>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let wanted = cx.metric();
    let chosen = wanted.map(|name| [b"@", name.trim_start_matches('@').as_bytes()].concat());
    let mut maps = Maps { chosen, ..Maps::default() };
    while let Some(line) = input.line_after(|| cx.flush())? {
        maps.read_line(line, cx)?;
    }
    maps.stack.abandon(cx)?;
    let others = maps.names.iter().filter(|&name| Some(name) != maps.chosen.as_ref());
    match (wanted, &maps.chosen) {
        (Some(wanted), Some(chosen)) if !maps.names.contains(chosen) => return Err(no_metric(wanted, others)),
        (None, Some(chosen)) => cx.note_default_metric(chosen, others),
        _ => {}
    }
    Ok(())
}

impl Maps {
    fn read_line(&mut self, line: Line<'_>, cx: &mut Context<'_>) -> Result<()> {
        let text = line.text.trim_ascii();
        let indented = line.text.first().is_some_and(u8::is_ascii_whitespace);
        if let Some((name, rest)) = map_entry(line.text) {
            self.stack.abandon(cx)?;
            self.scalars.clear();
            let counts = self.chosen.get_or_insert_with(|| name.to_vec()) == name;
            // The list only serves messages.
            if (counts || self.names.len() < 100) && !self.names.iter().any(|known| known == name) {
                self.names.push(name.to_vec());
            }
            self.entry = Some(counts);
            return self.read_keys(&rest.strip_prefix(b"[").map_or([b"]", rest].concat(), Vec::from), line, cx);
        }
        match self.entry {
            _ if text.is_empty() => Ok(()),
            Some(_) if !indented => self.read_keys(text, line, cx),
            Some(false) => Ok(()),
            None if is_digits(text) && !self.stack.is_empty() => self.stack.count(text, cx),
            None if !indented || text == b"--" => Ok(()),
            None if let Some((name, pid)) = bcc_process(text) => {
                cx.options.root.spell(&mut self.root, name, Some(pid), None);
                match cx.options.root {
                    Root::None if !self.stack.is_empty() => Ok(()),
                    Root::None => self.stack.push(cx.frame(b"[unknown]"), line),
                    _ => self.stack.push(cx.frame(&self.root), line),
                }
            }
            _ => self.stack.push(cx.native_frame(symbol(text)), line),
        }
    }

    /// Reads what stands between an entry's stacks: scalars, and perhaps `]: VALUE`.
    fn read_keys(&mut self, text: &[u8], line: Line<'_>, cx: &mut Context<'_>) -> Result<()> {
        let closed = text.rsplit_once_str("]:");
        let counts = if closed.is_some() { self.entry.take() } else { self.entry };
        if counts != Some(true) {
            return Ok(());
        }
        let keys = closed.map_or(text.trim_ascii_end(), |(keys, _)| keys);
        for scalar in keys.strip_suffix(b",").unwrap_or(keys).split_str(", ").filter(|scalar| !scalar.is_empty()) {
            Root::Name.spell(&mut self.root, scalar, None, None);
            self.scalars.push(cx.frame(&self.root));
        }
        let Some((_, value)) = closed else { return Ok(()) };
        // Beside a stack, the scalars say whose it is.
        if cx.options.root != Root::None || self.stack.is_empty() {
            self.scalars.drain(..).rev().try_for_each(|scalar| self.stack.push(scalar, line))?;
        }
        if is_digits(value.trim_ascii()) {
            return self.stack.count(value.trim_ascii(), cx);
        }
        self.stack.discard();
        cx.log.skip_line(line.number, line.text, "the map's value is not a count or a sum")
    }
}

/// A frame's name. `ustack(perf)` puts an address before it and a module after it.
fn symbol(text: &[u8]) -> &[u8] {
    let (first, rest) = first_word(text);
    let text = if is_hex(first) && first.len() >= 4 && !rest.is_empty() { rest.trim_ascii_start() } else { text };
    let module = split_trailing_group(text).filter(|(_, module)| matches!(module, [b'/' | b'[', ..]));
    without_offset(module.map_or(text, |(symbol, _)| symbol))
}
