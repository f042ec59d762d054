//! Reading thread dumps: for `pstack-group`, and as profiles in which each thread weighs 1.

use memchr::memchr2;

use super::detect::{by_lines, claimant, refuse_mistakes};
use super::formats::{FORMATS, Format, ThreadReader};
use crate::dump::{Listener, Recorder, Runtime, ThreadTable};
use crate::io::text::{split_line_number, split_while};
use crate::io::{Error, Input, Line, Log, Result};
use crate::profile::{FrameMemo, Tally, Weight};
use crate::read::context::Context;
use crate::symbol::idle::Activity;

const HOW_TO_DUMP: &str = "take one with `gdb -p PID -batch -ex 'thread apply all bt'`, `eu-stack -p PID`, \
    `jstack -l PID`, `py-spy dump -p PID`, or `kill -QUIT PID` for Go";

/// Adds one input's threads to `table`.
pub fn read_dump(input: &mut Input, format: Option<&Format>, table: &mut ThreadTable, log: &mut Log) -> Result<()> {
    let known = table.threads.len();
    let format = match format {
        None => find_format(input)?,
        given => given,
    };
    if let Some(reader) = format.and_then(Format::thread_reader) {
        reader.read(input, table, log).map_err(|error| error.at(input.position()))?;
    }
    if table.threads.len() == known {
        return Err(Error::failed("there is no thread dump here").advise(HOW_TO_DUMP));
    }
    Ok(())
}

/// A dump may come at the end of a log of any length, which is let go as it is searched.
fn find_format(input: &mut Input) -> Result<Option<&'static Format>> {
    refuse_mistakes(input)?;
    loop {
        let dump_formats = || FORMATS.iter().copied().filter(|format| format.holds_threads());
        let searched = match by_lines(input, |candidate| claimant(dump_formats(), candidate))? {
            Ok(format) => return Ok(Some(format)),
            Err(searched) => searched,
        };
        if searched == 0 {
            return Ok(None);
        }
        let half = input.offset() + searched.div_ceil(2) as u64;
        while input.offset() < half && input.line()?.is_some() {}
    }
}

impl ThreadReader {
    fn read(&self, input: &mut Input, table: &mut ThreadTable, listener: &mut dyn Listener) -> Result<()> {
        let mut recorder = Recorder::new(table, self.runtime, listener);
        (self.read)(&mut DumpLines { input, plain: Vec::new() }, &mut recorder)?;
        recorder.end_dump()
    }

    pub(super) fn read_as_samples(&self, input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
        self.read(input, &mut ThreadTable::default(), &mut Sampler { cx, activities: FrameMemo::default() })
    }
}

/// Makes samples of each dump when it ends: only then is it known who holds a lock.
struct Sampler<'a, 'c> {
    cx: &'a mut Context<'c>,
    activities: FrameMemo<Activity>,
}

impl Listener for Sampler<'_, '_> {
    fn log(&mut self) -> &mut Log {
        self.cx.log
    }

    fn dump_ended(&mut self, table: &mut ThreadTable) -> Result<()> {
        let cx = &mut *self.cx;
        cx.found.records = true;
        let activities = match cx.options.skip_idle {
            true => table.activities(&mut self.activities),
            false => Vec::new(),
        };
        let mut last_stack = None;
        for (index, thread) in table.threads.iter().enumerate() {
            if activities.get(index).is_some_and(|activity| activity.is_idle()) {
                continue;
            }
            if last_stack.replace(thread.stack) != Some(thread.stack) {
                cx.stack.truncate(0);
                for site in table.frames(thread).iter().rev() {
                    let name = table.text(site.name);
                    let frame =
                        if thread.runtime == Runtime::Native { cx.native_frame(name) } else { cx.finished_frame(name) };
                    let frame = cx.placed(frame, site.location.map_or(b"", |location| table.text(location)), None);
                    cx.stack.push(frame);
                }
            }
            cx.busy_sample(Tally::sampled(Weight::ONE, 1))?;
        }
        table.forget_threads();
        cx.flush()
    }
}

/// A dump's lines as they looked on the screen.
pub struct DumpLines<'a> {
    input: &'a mut Input,
    plain: Vec<u8>,
}

impl DumpLines<'_> {
    /// The next line, without colours or prompts.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        Ok(self.input.line()?.map(|line| Line { text: on_screen(line.text, &mut self.plain), ..line }))
    }
}

#[inline]
pub fn on_screen<'a>(mut line: &'a [u8], plain: &'a mut Vec<u8>) -> &'a [u8] {
    if memchr2(0x1b, 0xa0, line).is_some() {
        plain.clear();
        while !line.is_empty() {
            line = match line {
                // A control sequence ends at its first letter.
                [0x1b, rest @ ..] => split_while(rest, |byte| !byte.is_ascii_alphabetic()).1.get(1..).unwrap_or(b""),
                // A dump that was pasted from a web page or a chat has no-break spaces.
                [0xc2, 0xa0, rest @ ..] => {
                    plain.push(b' ');
                    rest
                }
                _ => {
                    plain.extend(line.first().filter(|&&byte| byte != b'\r'));
                    &line[1..]
                }
            };
        }
        line = plain;
    }
    while let Some(rest) = after_prompt(line) {
        line = rest;
    }
    line.trim_ascii_end()
}

#[inline]
fn after_prompt(line: &[u8]) -> Option<&[u8]> {
    const PROMPTS: [&[u8]; 4] = [
        b"(gdb) ",
        b"(lldb) ",
        b"--Type <RET> for more, q to quit, c to continue without paging--",
        b"---Type <return> to continue, or q <return> to quit---",
    ];
    match line.trim_ascii_start() {
        text @ [b'(' | b'-', ..] => PROMPTS.iter().find_map(|prompt| text.strip_prefix(*prompt)),
        _ => None,
    }
}

/// Whether the input ends before a location has its line number.
pub fn is_cut(location: &[u8], line: Line<'_>) -> bool {
    !line.ended && split_line_number(location).is_none()
}

/// `file:line`, of `file:line:column` or of itself.
pub fn without_column(location: &[u8]) -> &[u8] {
    split_line_number(location)
        .map(|(rest, _)| rest)
        .filter(|rest| split_line_number(rest).is_some())
        .unwrap_or(location)
}
