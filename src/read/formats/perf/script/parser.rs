//! From a block of whole samples to a batch of frame ids. Nothing carries over between blocks but caches.

use super::batch::{Batch, Sample};
use super::boundary::{is_lone_frame, opens_sample, whole_samples};
use super::cache::{Fingerprint, LineCache};
use super::frame::{Code, FrameLine, source_position, split_module};
use super::header::{ADDRESS_WIDTH, Header, Who};
use super::namer::Namer;
use crate::io::Result;
use crate::profile::FrameId;
use crate::read::Options;
use crate::read::common::blocks::BlockParser;
use crate::simd::{after_perf_address, find_near};

/// So many lines are looked up together, so that their waits for memory overlap.
const LINES_AT_ONCE: usize = 256;

/// The sample being read.
#[derive(Clone, Copy, Default)]
struct Open<'b> {
    sample: Sample,
    /// Empty if it has none.
    header: &'b [u8],
    /// Without a time, or with nothing before it, a line with no frames under it is some message.
    counts_without_frames: bool,
    has_tid: bool,
    frames_start: usize,
    /// Its frames are the one from the header line, which a call chain would replace.
    own_frame: bool,
    /// Its frames are indented by tabs, as perf writes them.
    tabbed: bool,
}

pub struct Parser<'a> {
    options: &'a Options,
    streams: bool,
    namer: Namer<'a>,
    names_sent: usize,
    cache: LineCache,
    /// The lines being looked up, and where each ends.
    lines: Vec<(Fingerprint, usize)>,
}

impl BlockParser for Parser<'_> {
    type Batch = Batch;

    fn whole_records(bytes: &[u8]) -> Result<Option<usize>> {
        whole_samples(bytes)
    }

    fn parse(&mut self, block: &[u8], batch: &mut Batch) {
        batch.restarted = self.streams && self.namer.is_large();
        if batch.restarted {
            *self = Parser::new(self.options, self.streams);
        }
        batch.clear();

        let mut open = None;
        let mut rest = block;
        while !rest.is_empty() {
            if let Some(sample @ Open { own_frame: false, .. }) = &mut open {
                let after = self.usual_frames(rest, batch);
                sample.tabbed |= after.len() < rest.len();
                rest = after;
            }
            let (line, after) = rest.split_at(find_near(b'\n', rest).map_or(rest.len(), |newline| newline + 1));
            batch.lines += u64::from(!line.is_empty());
            self.read_line(line, &mut open, batch);
            rest = after;
        }
        close(&mut open, batch);

        let frames = &self.namer.frames;
        batch.new_names.clear();
        batch.new_names.extend(frames.ids().skip(self.names_sent).map(|id| frames.name(id).to_vec()));
        self.names_sent = frames.len();
    }
}

impl<'a> Parser<'a> {
    pub fn new(options: &'a Options, streams: bool) -> Parser<'a> {
        Parser {
            options,
            streams,
            namer: Namer::new(options),
            names_sent: 0,
            cache: LineCache::default(),
            lines: Vec::new(),
        }
    }

    /// The hot loop: takes frame lines for as long as they are laid out as perf does it, and gives what is left.
    #[inline(never)]
    fn usual_frames<'b>(&mut self, mut rest: &'b [u8], batch: &mut Batch) -> &'b [u8] {
        let start = rest;
        self.lines.clear();
        while self.lines.len() < LINES_AT_ONCE
            && let Some(text) = after_perf_address(rest)
            && let Some(newline) = find_near(b'\n', text)
        {
            let fingerprint = Fingerprint::of(&text[..newline]);
            self.cache.prefetch(fingerprint);
            rest = &text[newline + 1..];
            self.lines.push((fingerprint, start.len() - rest.len()));
        }
        let mut line_start = 0;
        for index in 0..self.lines.len() {
            let (fingerprint, line_end) = self.lines[index];
            batch.lines += 1;
            match self.cache.get(fingerprint) {
                Some(frame) => batch.frames.push(frame),
                None => self.new_frame(&start[line_start..line_end], fingerprint, batch),
            }
            line_start = line_end;
        }
        rest
    }

    #[inline(never)]
    fn new_frame(&mut self, line: &[u8], fingerprint: Fingerprint, batch: &mut Batch) {
        let (address, text) = line.split_at(ADDRESS_WIDTH);
        let Some(code) = Code::parse(text) else { return batch.add_stray(batch.lines, line) };
        let shows_address = self.namer.shows_address(code);
        let frames = self.namer.frames_of(if shows_address { address.trim_ascii_start() } else { b"" }, code);
        batch.frames.extend(frames);
        if let (false, &[frame]) = (shows_address, frames) {
            self.cache.insert(fingerprint, frame);
        }
    }

    /// Reads any line, given with its newline.
    fn read_line<'b>(&mut self, line: &'b [u8], open: &mut Option<Open<'b>>, batch: &mut Batch) {
        let text = line.trim_ascii_end();
        match text {
            [] => return close(open, batch),
            [b'\t', ..] => return self.read_frame(line, open, batch),
            [b'#'] | [b'#', b' ', ..] => return,
            _ => {}
        }
        let mut header = Header::default();
        match header.read_from_time(text) {
            Some(_) if header.is_record => close(open, batch),
            Some(who) => {
                let root = self.root(who);
                self.start(text, &header, root, open, batch);
            }
            None => self.read_timeless_line(line, open, batch),
        }
    }

    /// A thread's samples all start alike, so the cache serves for their root frame too.
    fn root(&mut self, who: Who<'_>) -> Option<FrameId> {
        let fingerprint = Fingerprint::of_process(who);
        self.cache.get(fingerprint).or_else(|| {
            let mut header = Header::default();
            header.read_who(who);
            self.namer.root(&header).inspect(|&root| self.cache.insert(fingerprint, root))
        })
    }

    /// A line with no time and no tab may be nearly anything.
    fn read_timeless_line<'b>(&mut self, line: &'b [u8], open: &mut Option<Open<'b>>, batch: &mut Batch) {
        let text = line.trim_ascii_end();
        let header = Header::parse(text);
        if header.is_record {
            close(open, batch);
        } else if opens_sample(&header) {
            let root = self.namer.root(&header);
            self.start(text, &header, root, open, batch);
        } else if text[0] == b'#' {
        } else if is_lone_frame(text) && open.is_none_or(|open| open.own_frame && open.header.is_empty()) {
            self.start(b"", &Header { frame: Some(text), ..Header::default() }, None, open, batch);
        } else if is_untabbed_frame(text, &header, open.as_ref()) {
            self.read_frame(line, open, batch);
        } else if let Some(open) = open
            && batch.frames.len() > open.frames_start
            && text[0] == b' '
            && let Some(position) = source_position(text)
        {
            if let (true, Some(position), Some(frame)) = (self.options.lines, position, batch.frames.last_mut()) {
                *frame = self.namer.placed(*frame, position);
            }
        } else if open.is_none_or(|open| open.may_be_followed_by(&header, batch)) {
            let root = self.namer.root(&header);
            self.start(text, &header, root, open, batch);
        } else {
            batch.add_stray(batch.lines, text);
        }
    }

    fn start<'b>(
        &mut self,
        line: &'b [u8],
        header: &Header<'_>,
        root: Option<FrameId>,
        open: &mut Option<Open<'b>>,
        batch: &mut Batch,
    ) {
        close(open, batch);
        let event = header.event.map(|event| batch.event_index(event));
        let sample = Sample {
            line: batch.lines,
            frames_end: 0,
            root,
            event,
            time: self.options.window.and_then(|_| header.nanos()),
            weight: header.weight(),
            has_period: header.period.is_some(),
            is_sure: header.is_sure(),
        };
        let frames_start = batch.frames.len();
        if let Some(frame) = header.frame {
            match parse_frame(frame) {
                Some((address, code)) => batch.frames.extend(self.namer.frames_of(address, code)),
                None => batch.add_stray(batch.lines, line),
            }
        }
        let counts_without_frames = header.time.is_some_and(|time| !line.trim_ascii_start().starts_with(time));
        let (has_tid, own_frame) = (header.tid.is_some(), header.frame.is_some());
        *open =
            Some(Open { sample, header: line, counts_without_frames, has_tid, frames_start, own_frame, tabbed: false });
    }

    fn read_frame<'b>(&mut self, line: &'b [u8], open: &mut Option<Open<'b>>, batch: &mut Batch) {
        let Some((address, code)) = parse_frame(line) else { return batch.add_stray(batch.lines, line) };
        if open.is_none() {
            self.start(b"", &Header::default(), None, open, batch);
        }
        if let Some(open) = open {
            open.tabbed |= line[0] == b'\t';
            if std::mem::take(&mut open.own_frame) {
                batch.frames.truncate(open.frames_start);
            }
        }
        batch.frames.extend(self.namer.frames_of(address, code));
    }
}

/// The address and the code of a frame line.
fn parse_frame(line: &[u8]) -> Option<(&[u8], Code<'_>)> {
    let frame = FrameLine::parse(line.trim_ascii_end())?;
    Some((frame.address, Code::parse(frame.rest)?))
}

impl Open<'_> {
    /// Whether a line that may be a message is, after this sample, rather the next one's header.
    fn may_be_followed_by(&self, header: &Header<'_>, batch: &Batch) -> bool {
        let has_frames = batch.frames.len() > self.frames_start;
        !self.sample.is_sure && (!has_frames || !self.header.is_empty() && self.has_tid == header.tid.is_some())
    }
}

/// Copied text may have blanks for the tab, or no indent. But `dd` is a process, and a message may start with a number.
fn is_untabbed_frame(line: &[u8], header: &Header<'_>, open: Option<&Open<'_>>) -> bool {
    FrameLine::parse(line).is_some_and(|frame| {
        let has_module = split_module(frame.rest).1.is_some();
        let has_symbol = !frame.rest.is_empty() && header.tid.is_none() && header.period.is_none();
        frame.address_end >= 16
            || open.is_some_and(|open| !open.tabbed && (has_module || has_symbol && !open.own_frame))
    })
}

fn close(open: &mut Option<Open<'_>>, batch: &mut Batch) {
    let Some(open) = open.take() else { return };
    if open.counts_without_frames || batch.frames.len() > open.frames_start {
        batch.samples.push(Sample { frames_end: batch.frames.len(), ..open.sample });
    } else {
        batch.add_stray(open.sample.line, open.header);
    }
}
