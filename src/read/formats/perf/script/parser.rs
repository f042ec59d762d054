//! Parses a block of complete samples into a batch of ids. Only caches carry over from one block to the next.

use std::ops::Range;

use memchr::{memchr_iter, memrchr, memrchr_iter};
use stackpipe_simd::{after_perf_address, find_all, find_near};

use super::batch::{Batch, CodeId, Names, ParsedSample, ParsedSideRecord, TaskId};
use super::frame::{
    AddressedLine, FrameLine, module_of_inlined, parse_code, parse_usual_code, source_position, split_module,
};
use super::header::{ADDRESS_WIDTH, Header, TaskText};
use super::switches::{is_switch, parse_record, parse_sched_switch};
use crate::io::{Result, without_byte_order_mark};
use crate::profile::{Fingerprint, FingerprintCache, MAX_FRAMES, too_deep};
use crate::read::common::blocks::BlockParser;
use crate::read::emit::ReaderRequirements;
use crate::read::formats::perf::event::EventKind;

/// This many lines are looked up together, so that their cache misses overlap.
const LINES_AT_ONCE: usize = 256;

/// The sample being read.
#[derive(Clone, Copy, Default)]
struct OpenSample<'b> {
    sample: ParsedSample,
    /// This is empty if the sample has no header.
    header: &'b [u8],
    /// The header has a task and a time. Any other line with no frames under it is a message, and no sample.
    counts_without_frames: bool,
    has_tid: bool,
    frames_start: usize,
    /// The sample's only frame is the one on its header line, which a call chain would replace.
    has_header_frame: bool,
    /// The frames are indented by tabs, as perf writes them.
    tabbed: bool,
}

pub struct Parser {
    needs: ReaderRequirements,
    measures_waits: bool,
    names: Names,
    /// The frames so far have had their modules, so one without is cut short.
    has_modules: bool,
    /// One kind of key is a line's text after its address, which matches in processes with different addresses too. The
    /// other is a module and a symbol.
    cache: FingerprintCache<CodeId, { 1 << 15 }>,
    tasks: FingerprintCache<TaskId, { 1 << 9 }>,
    /// The lines being looked up, and where each ends.
    lines: [(Fingerprint, usize); LINES_AT_ONCE],
}

impl BlockParser for Parser {
    type Batch = Batch;

    fn whole_records(bytes: &[u8]) -> Result<Option<usize>> {
        whole_samples(bytes)
    }

    fn parse(&mut self, block: &[u8], batch: &mut Batch) -> Result<()> {
        batch.restarted = self.needs.streams && self.names.is_large();
        if batch.restarted {
            *self = Parser::new(self.needs, self.measures_waits);
        }
        batch.clear();
        let mut open = None;
        let mut rest = block;
        while !rest.is_empty() {
            if let Some(sample @ OpenSample { has_header_frame: false, .. }) = &mut open {
                let after = self.usual_frames(rest, batch)?;
                sample.tabbed |= after.len() < rest.len();
                rest = after;
            }
            if let [b'\n', after @ ..] = rest {
                close(&mut open, batch);
                rest = after;
                batch.lines += 1;
                continue;
            }
            let (line, after) = rest.split_at(find_near(b'\n', rest).map_or(rest.len(), |newline| newline + 1));
            batch.lines += u64::from(!line.is_empty());
            self.read_line(line, &mut open, batch)?;
            rest = after;
        }
        let samples = batch.samples.len();
        let is_one_line =
            open.is_some_and(|open| open.has_header_frame) && (block.ends_with(b"\n") || block.ends_with(b")"));
        close(&mut open, batch);
        batch.ends_open = batch.samples.len() > samples && !is_one_line;
        batch.new_entries = std::mem::take(&mut self.names.unsent);
        Ok(())
    }
}

impl Parser {
    pub fn new(needs: ReaderRequirements, measures_waits: bool) -> Parser {
        Parser {
            needs,
            measures_waits,
            names: Names::new(needs),
            has_modules: false,
            cache: FingerprintCache::default(),
            tasks: FingerprintCache::default(),
            lines: [Default::default(); LINES_AT_ONCE],
        }
    }

    /// This is the hot loop. It takes frame lines for as long as they have perf's own layout, and returns the rest of
    /// the text.
    #[inline(never)]
    fn usual_frames<'b>(&mut self, text: &'b [u8], batch: &mut Batch) -> Result<&'b [u8]> {
        let count = self.hash_usual_frames(text);
        let mut start = 0;
        batch.codes.reserve(count);
        for index in 0..count.min(LINES_AT_ONCE) {
            let (fingerprint, end) = self.lines[index];
            match self.cache.get(fingerprint) {
                Some(code) => batch.codes.push(code),
                None => self.new_frame(text, start..end, batch.lines + 1 + index as u64, fingerprint, batch)?,
            }
            start = end;
        }
        batch.lines += count as u64;
        Ok(&text[start..])
    }

    /// Fills the start of `lines`, and returns the number of lines.
    #[inline(never)]
    fn hash_usual_frames(&mut self, text: &[u8]) -> usize {
        let mut start = 0;
        let mut count = 0;
        for newline in find_all(b'\n', text) {
            let Some(code) = after_perf_address(&text[start..newline]).filter(|_| count < LINES_AT_ONCE) else { break };
            let fingerprint = self.cache.fingerprint([code]);
            self.cache.prefetch(fingerprint);
            start = newline + 1;
            self.lines[count] = (fingerprint, start);
            count += 1;
        }
        count
    }

    #[inline(never)]
    fn new_frame(
        &mut self,
        text: &[u8],
        line: Range<usize>,
        number: u64,
        fingerprint: Fingerprint,
        batch: &mut Batch,
    ) -> Result<()> {
        let following = &text[line.end..];
        let line = &text[line];
        let Some(mut code) = parse_usual_code(line) else {
            batch.add_stray(number, line);
            return Ok(());
        };
        self.has_modules = !code.module.is_empty();
        let takes_module_from_below = self.needs.modules && code.module == b"inlined";
        if takes_module_from_below {
            code.module = module_of_inlined(code.address, following).unwrap_or(code.module);
        }
        if takes_module_from_below || self.names.needs_address(code) {
            batch.codes.push(self.names.code(code)?);
            return Ok(());
        }
        // Most new lines are another offset in a known function, which the cache finds sooner than the table does.
        let function = self.cache.fingerprint([code.module, code.symbol]);
        let id = self.cache.get_or(function, || self.names.code(code))?;
        self.cache.insert(fingerprint, id);
        batch.codes.push(id);
        Ok(())
    }

    /// Reads any line, given with its newline.
    fn read_line<'b>(&mut self, line: &'b [u8], open: &mut Option<OpenSample<'b>>, batch: &mut Batch) -> Result<()> {
        let line = without_byte_order_mark(line);
        let text = line.trim_ascii_end();
        let mut header = Header::default();
        match text {
            // Blanks at the very end of the input are the start of a truncated line, and not a blank line.
            [] if !line.ends_with(b"\n") => return Ok(()),
            [] => close(open, batch),
            [b'\t', ..] => self.read_frame(line, open, batch)?,
            [b'#'] | [b'#', b' ', ..] => return Ok(()),
            _ => match header.read_from_time(text) {
                Some(task) if header.is_record => {
                    close(open, batch);
                    self.read_side_record(&header, task, batch)?;
                }
                Some(task) => {
                    let task = self.task(task)?;
                    self.start(text, &header, task, open, batch)?;
                }
                None => self.read_timeless_line(line, open, batch)?,
            },
        }
        Ok(())
    }

    fn read_side_record(&mut self, header: &Header<'_>, task: TaskText<'_>, batch: &mut Batch) -> Result<()> {
        batch.has_switches |= is_switch(header.details);
        if self.measures_waits
            && let Some(text) = parse_record(header.details)
            && let Some(time) = header.timestamp()
        {
            let task = self.task(task)?;
            batch.side_records.push(ParsedSideRecord { samples_before: batch.samples.len(), task, time, text });
        }
        Ok(())
    }

    /// A thread's samples all start alike, so their task is cached too.
    fn task(&mut self, task: TaskText<'_>) -> Result<TaskId> {
        let fingerprint = self.tasks.fingerprint([task.text, &[task.is_padded.into()]]);
        self.tasks.get_or(fingerprint, || {
            let mut header = Header::default();
            header.read_task(task);
            self.names.task(&header)
        })
    }

    /// Reads a line with no time and no tab, which may be a header, a frame, a source position or a message.
    fn read_timeless_line<'b>(
        &mut self,
        line: &'b [u8],
        open: &mut Option<OpenSample<'b>>,
        batch: &mut Batch,
    ) -> Result<()> {
        let text = line.trim_ascii_end();
        let header = Header::parse(text);
        if header.is_record {
            close(open, batch);
            return Ok(());
        }
        if opens_sample(&header) {
            return self.start_timeless(text, &header, open, batch);
        }
        if text[0] == b'#' {
            return Ok(());
        }
        if is_lone_frame(text) && open.is_none_or(|open| open.has_header_frame && open.header.is_empty()) {
            return self.start_timeless(b"", &Header { frame: Some(text), ..Header::default() }, open, batch);
        }
        if is_untabbed_frame(text, &header, open.as_ref()) {
            return self.read_frame(line, open, batch);
        }
        let follows_frame = open.is_some_and(|open| batch.codes.len() > open.frames_start);
        if follows_frame
            && text[0] == b' '
            && let Some(position) = source_position(text)
        {
            if let (true, Some(position), Some(code)) = (self.needs.positions, position, batch.codes.last_mut()) {
                *code = self.names.with_position(*code, position)?;
            }
            return Ok(());
        }
        if open.is_none_or(|open| open.may_be_followed_by(&header, batch)) {
            return self.start_timeless(text, &header, open, batch);
        }
        batch.add_stray(batch.lines, text);
        Ok(())
    }

    fn start_timeless<'b>(
        &mut self,
        line: &'b [u8],
        header: &Header<'_>,
        open: &mut Option<OpenSample<'b>>,
        batch: &mut Batch,
    ) -> Result<()> {
        let task = self.names.task(header)?;
        self.start(line, header, task, open, batch)
    }

    fn start<'b>(
        &mut self,
        line: &'b [u8],
        header: &Header<'_>,
        task: TaskId,
        open: &mut Option<OpenSample<'b>>,
        batch: &mut Batch,
    ) -> Result<()> {
        close(open, batch);
        let is_sched_switch = |event| EventKind::of(event, false) == EventKind::SchedSwitch;
        let has_switch_fields = self.measures_waits && header.event.is_some_and(is_sched_switch);
        let sample = ParsedSample {
            line: batch.lines,
            codes_end: 0,
            task,
            event: header.event.map(|event| batch.event_index(event)),
            time: if self.needs.times { header.timestamp() } else { None },
            weight: header.weight(),
            has_period: header.period.is_some(),
            is_certain: header.is_certain(),
            sched_switch: if has_switch_fields { parse_sched_switch(header.details) } else { None },
        };
        let frames_start = batch.codes.len();
        if let Some(frame) = header.frame {
            match parse_code(frame) {
                Some(code) => batch.codes.push(self.names.code(code)?),
                None => batch.add_stray(batch.lines, line),
            }
        }
        let counts_without_frames = header.time.is_some_and(|time| !line.trim_ascii_start().starts_with(time));
        let has_tid = header.tid.is_some();
        let has_header_frame = header.frame.is_some();
        *open = Some(OpenSample {
            sample,
            header: line,
            counts_without_frames,
            has_tid,
            frames_start,
            has_header_frame,
            tabbed: false,
        });
        Ok(())
    }

    fn read_frame<'b>(&mut self, line: &'b [u8], open: &mut Option<OpenSample<'b>>, batch: &mut Batch) -> Result<()> {
        let is_cut = |code: &FrameLine<'_>| self.has_modules && code.module.is_empty() && !line.ends_with(b"\n");
        let Some(code) = parse_code(line).filter(|code| !is_cut(code)) else {
            batch.add_stray(batch.lines, line);
            return Ok(());
        };
        self.has_modules = !code.module.is_empty();
        if open.is_none() {
            self.start_timeless(b"", &Header::default(), open, batch)?;
        }
        if let Some(open) = open {
            open.tabbed |= line[0] == b'\t';
            if open.has_header_frame {
                batch.codes.truncate(open.frames_start);
                open.has_header_frame = false;
            }
        }
        batch.codes.push(self.names.code(code)?);
        Ok(())
    }
}

impl OpenSample<'_> {
    /// Whether an ambiguous line after this sample is the next sample's header, and not a message.
    fn may_be_followed_by(&self, header: &Header<'_>, batch: &Batch) -> bool {
        let has_frames = batch.codes.len() > self.frames_start;
        !self.sample.is_certain && (!has_frames || !self.header.is_empty() && self.has_tid == header.tid.is_some())
    }
}

/// Whether a line is a frame that lost its tab when it was copied. It takes care, since `dd` is a hex number and a
/// process too, and a message may start with a number.
fn is_untabbed_frame(line: &[u8], header: &Header<'_>, open: Option<&OpenSample<'_>>) -> bool {
    AddressedLine::parse(line).is_some_and(|frame| {
        let has_module = split_module(frame.rest).1.is_some();
        let has_symbol = !frame.rest.is_empty() && header.tid.is_none() && header.period.is_none();
        frame.address_end >= 16
            || open.is_some_and(|open| !open.tabbed && (has_module || has_symbol && !open.has_header_frame))
    })
}

fn close(open: &mut Option<OpenSample<'_>>, batch: &mut Batch) {
    let Some(open) = open.take() else { return };
    if open.counts_without_frames || batch.codes.len() > open.frames_start {
        batch.samples.push(ParsedSample { codes_end: batch.codes.len(), ..open.sample });
    } else {
        batch.add_stray(open.sample.line, open.header);
    }
}

/// Returns the length of the complete samples that `bytes` start with. The input can be split there without changing
/// how either side parses.
fn whole_samples(bytes: &[u8]) -> Result<Option<usize>> {
    let Some(last_newline) = memrchr(b'\n', bytes) else { return Ok(None) };
    let mut end = last_newline;
    for start in memrchr_iter(b'\n', &bytes[..last_newline]).map(|newline| newline + 1) {
        let line = &bytes[start..end];
        if line.trim_ascii().is_empty() {
            return Ok(Some(end + 1));
        }
        if !matches!(line[0], b'\t' | b'#') && opens_sample(&Header::parse(line)) {
            return Ok(Some(start));
        }
        end = start - 1;
    }
    if end < last_newline && is_lone_frame(&bytes[..end]) {
        let last = memrchr(b'\n', &bytes[..last_newline]).map_or(0, |newline| newline + 1);
        return Ok(is_lone_frame(&bytes[last..last_newline]).then_some(last));
    }
    // A frame takes two lines at most.
    if memchr_iter(b'\n', bytes).count() > 2 * MAX_FRAMES + 2 { Err(too_deep()) } else { Ok(None) }
}

/// Whether a line starts a sample whatever came before it.
fn opens_sample(header: &Header<'_>) -> bool {
    header.is_certain() || header.frame.is_some()
}

/// Whether a line is a whole sample of `-F ip,sym` without `-g`, which is one blank and then the address in sixteen
/// columns.
fn is_lone_frame(line: &[u8]) -> bool {
    line.starts_with(b" ") && AddressedLine::parse(line).is_some_and(|frame| frame.address_end == ADDRESS_WIDTH)
}
