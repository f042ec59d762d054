//! `jstack`, `jcmd PID Thread.print`, `kill -QUIT`, `jhsdb jstack`, and the dumps that programs make through JMX.
//!
//! ```text
//! "writer" #14 prio=5 os_prio=0 tid=0x00007f3c1813be70 nid=0xfbb waiting for monitor entry  [0x00007f3bd9efe000]
//!    java.lang.Thread.State: BLOCKED (on object monitor)
//!     at db.Log.flush(Log.java:88)
//!     - waiting to lock <0x000000069ec1a9b8> (a db.Ledger)
//!
//! "writer" prio=5 Id=14 BLOCKED on db.Ledger@3f1a77c2 owned by "checker" Id=15
//! "writer" - Thread t@14
//! writer id=14 state=BLOCKED
//! ```
//!
//! A dump may end with the JVM's own report of a deadlock, which names owners that the threads' entries may not show:
//!
//! ```text
//! Found one Java-level deadlock:
//! =============================
//! "writer":
//!   waiting to lock monitor 0x00007f3bb8003e20 (object 0x000000069ec1a9b8, a db.Ledger),
//!   which is held by "checker"
//! ```

use bstr::ByteSlice;
use memchr::{memchr_iter, memrchr};
use stackpipe_simd::{find_either, find_text, word_starts};

use super::entry::Entry;
use crate::dump::{Doubt, Recorder, Runtime, StatedWait};
use crate::io::text::{first_word, is_blank, parse_number, split_at_text, split_while, words};
use crate::io::{Line, Lines, Result};
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::read::formats::dumps::text::find_opening;

pub const FORMAT: Format = Format {
    name: "jstack",
    help: "Java's jstack, jcmd's Thread.print, and dumps through JMX",
    has_addresses: false,
    detector: Detector::Line(claim),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Java, find_header, read }),
};

const TITLE: &str = "Full thread dump";
const STATES: [&str; 6] = ["RUNNABLE", "BLOCKED", "WAITING", "TIMED_WAITING", "NEW", "TERMINATED"];

fn claim(candidate: Candidate<'_>) -> Claim {
    let line = candidate.line.trim_ascii_start();
    let follows_member = member_name(candidate.previous.trim_ascii_start()).is_some();
    let is_in_section = follows_member && (is_link(line) || line.starts_with(b"at "));
    let follows_bare_header = opens_entry(line) && Header::parse_unquoted(candidate.previous).is_some();
    Claim::sure_if(is_title(line) || follows_bare_header || is_in_section || Header::parse(line).is_some())
}

/// Tells whether a line is a frame or a lock annotation.
fn opens_entry(text: &[u8]) -> bool {
    text.starts_with(b"at ") && text.ends_with(b")") || text.starts_with(b"- ") && text.contains(&b'<')
}

fn is_title(text: &[u8]) -> bool {
    text.starts_with_str(TITLE) || text.starts_with_str(DEADLOCK_TITLE)
}

fn find_header(line: &[u8]) -> Option<usize> {
    let indent = line.len() - line.trim_ascii_start().len();
    if Header::parse(&line[indent..]).is_some() {
        return Some(indent);
    }
    // Log lines also have quoted words followed by fields, so a header after a prefix needs two recognised fields.
    let mut closing_quotes = memchr_iter(b'"', line).filter(|&at| opens_fields(&line[at + 1..]));
    let name_end = closing_quotes.find(|&at| field_count(&line[at + 1..]) >= 2);
    name_end.and_then(|end| memrchr(b'"', &line[..end])).or_else(|| find_opening(line, "F", is_title))
}

fn opens_fields(text: &[u8]) -> bool {
    matches!(text, [b' ', b'#', b'0'..=b'9', ..])
        || text
            .strip_prefix(b" ")
            .is_some_and(|rest| is_field(rest) || rest.starts_with(b"daemon ") || rest.starts_with(b"- Thread t@"))
}

fn is_field(word: &[u8]) -> bool {
    matches!(word, [b't' | b'n', b'i', b'd', b'=', ..] | [b'I' | b'i', b'd', b'=', ..] | [b'c', b'p', b'u', b'=', ..])
        || word.starts_with(b"prio=")
        || word.starts_with(b"os_prio=")
}

fn state_in(word: &[u8]) -> Option<&[u8]> {
    Some(word.strip_prefix(b"state=").unwrap_or(word))
        .filter(|word| STATES.iter().any(|state| state.as_bytes() == *word))
}

fn field_count(fields: &[u8]) -> usize {
    let count = |word: &[u8]| match word {
        [b't', b'@', ..] => 2,
        [b'c', b'p', b'u', ..] => 0,
        _ => usize::from(is_field(word) || state_in(word).is_some()),
    };
    words(fields).map(count).sum()
}

struct Header<'a> {
    name: &'a [u8],
    fields: &'a [u8],
}

impl<'a> Header<'a> {
    /// The name ends at the first quote that is followed by fields. Both the name and the fields may contain quotes.
    fn parse(line: &'a [u8]) -> Option<Header<'a>> {
        let rest = line.strip_prefix(b"\"")?;
        let mut end = find_either(b'"', b'"', rest)?;
        if !opens_fields(&rest[end + 1..]) {
            let mut quotes = (end..rest.len()).filter(|&at| rest[at] == b'"');
            let before_fields = quotes.clone().find(|&at| opens_fields(&rest[at + 1..]));
            end = before_fields.or_else(|| quotes.rfind(|&at| rest.get(at + 1) == Some(&b' ')))?;
        }
        let fields = &rest[end + 1..];
        let is_own_field = |word: &[u8]| is_field(word) && !word.starts_with(b"id=") && !word.starts_with(b"cpu=");
        let is_sure = find_text(b" nid=", fields).is_some() || words(fields).any(is_own_field);
        (is_sure || field_count(fields) >= 2).then_some(Header { name: &rest[..end], fields })
    }

    /// Parses `NAME id=N state=STATE`, which Dropwizard Metrics wrote up to version 3.1. Ordinary log lines can look
    /// the same.
    fn parse_unquoted(line: &'a [u8]) -> Option<Header<'a>> {
        let (name, fields) = line.split_at(line.rfind(" id=")?);
        let mut fields_in_turn = words(fields);
        parse_number(fields_in_turn.next()?.strip_prefix(b"id=")?)?;
        state_in(fields_in_turn.next().filter(|field| field.starts_with(b"state="))?)?;
        Some(Header { name: name.trim_ascii(), fields }).filter(|header| !header.name.starts_with(b"\""))
    }

    fn begin_thread(&self, entry: &mut Entry, recorder: &mut Recorder<'_>) -> Result<()> {
        recorder.begin_thread(self.name, Some(self.name), None)?;
        let (own, lock) = split_at_text(self.fields, " on ").unwrap_or((self.fields, b""));
        // Most fields are ruled out by their first letters, which saves finding their ends.
        let number = |text| parse_number(split_while(text, |byte| !is_blank(byte)).0);
        for field in word_starts(own).map(|start| &own[start..]) {
            match field {
                // IntelliJ writes `nid=0` for every thread.
                [b'n', b'i', b'd', b'=', nid @ ..] => recorder.thread.tid = number(nid).filter(|&tid| tid != 0),
                [b'#', serial @ ..] | [b't', b'@', serial @ ..] | [b'I' | b'i', b'd', b'=', serial @ ..] => {
                    recorder.thread.serial = number(serial);
                }
                [b'A'..=b'Z' | b's', ..] if let Some(state) = state_in(first_word(field).0) => {
                    entry.set_state(state, recorder)?
                }
                _ => continue,
            }
        }
        entry.monitors.is_blocked |= split_at_text(own, "waiting for monitor entry").is_some();
        entry.monitors.has_native_header = recorder.thread.tid.is_some();
        entry.monitors.header_tells_of_wait = split_at_text(own, "in Object.wait()").is_some();
        entry.read_awaited(lock, recorder)?;
        // The JVM starts these helper threads when the first virtual thread is created.
        if self.name.starts_with(b"VirtualThread-un") {
            recorder.table.doubts.insert(Doubt::VirtualThreads);
        }
        Ok(())
    }
}

#[derive(Default)]
struct Dump {
    entry: Entry,
    deadlocks: StatedDeadlocks,
    /// The previous line, if it looked like a member of a deadlock report whose title is missing.
    untitled_member: Option<Vec<u8>>,
    /// The preceding lines, if they look like unquoted headers. They are accepted once a frame follows one of them.
    unquoted: Vec<Vec<u8>>,
    has_unquoted_headers: bool,
    has_quoted_headers: bool,
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut dump = Dump::default();
    lines.for_each(|line| dump.read_line(line, recorder))?;
    dump.end(recorder)
}

impl Dump {
    fn read_line(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let text = line.text.trim_ascii_start();
        if self.untitled_member.is_some() {
            self.begin_untitled(text, recorder)?;
        }
        // A dump does not mix quoted and unquoted headers.
        let may_be_unquoted = !self.has_quoted_headers && (!self.unquoted.is_empty() || !text.starts_with(b"at "));
        if may_be_unquoted && self.read_unquoted(text, line.ended, recorder)? {
            return Ok(());
        }
        if !self.deadlocks.is_open && matches!(text, [] | [b'a' | b'-', ..]) {
            return self.entry.read_line(line, recorder);
        }
        if let Some(header) = Header::parse(text).filter(|_| line.ended || !text.ends_with(b"=")) {
            self.deadlocks.is_open = false;
            self.has_quoted_headers = true;
            self.entry.complete(recorder);
            return header.begin_thread(&mut self.entry, recorder);
        }
        if text.starts_with_str(TITLE) {
            self.end(recorder)?;
            return recorder.end_dump();
        }
        if text.starts_with_str(DEADLOCK_TITLE) {
            self.deadlocks.begin_cycle();
            return self.end_entry(recorder);
        }
        if text.starts_with(b"JNI global ref")
            || text.starts_with(b"Java stack information")
            || text.starts_with(b"Found ") && find_text(b"deadlock", text).is_some()
        {
            self.deadlocks.is_open = false;
            return self.end_entry(recorder);
        }
        if self.deadlocks.is_open {
            return self.deadlocks.read_line(text, recorder);
        }
        if let Some(name) = member_name(text) {
            if self.deadlocks.has_any() {
                return self.repeat_member(name, recorder);
            }
            self.untitled_member = Some(text.to_vec());
            return Ok(());
        }
        if !line.ended && text.starts_with(b"\"") {
            return recorder.skip(line);
        }
        self.entry.read_line(line, recorder)
    }

    /// Returns whether the line was a header without quotes.
    fn read_unquoted(&mut self, text: &[u8], is_whole: bool, recorder: &mut Recorder<'_>) -> Result<bool> {
        let is_header = is_whole && !text.starts_with(b"\"") && Header::parse_unquoted(text).is_some();
        if is_header {
            self.unquoted.push(text.to_vec());
        }
        if self.unquoted.is_empty() || text.is_empty() {
            return Ok(false);
        }
        self.has_unquoted_headers |= opens_entry(text);
        if self.has_unquoted_headers {
            for line in std::mem::take(&mut self.unquoted) {
                self.entry.complete(recorder);
                Header::parse_unquoted(&line)
                    .map_or(Ok(()), |header| header.begin_thread(&mut self.entry, recorder))?;
            }
        } else if !is_header {
            self.unquoted.clear();
        }
        Ok(is_header)
    }

    /// Handles a deadlock report that was pasted without its title. The line after a member's name shows which part
    /// this is.
    fn begin_untitled(&mut self, next: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        let member = self.untitled_member.take().unwrap_or_default();
        if is_link(next) {
            self.end_entry(recorder)?;
            self.deadlocks.begin_cycle();
            self.deadlocks.read_line(&member, recorder)?;
        } else if let Some(name) = member_name(&member).filter(|_| next.starts_with(b"at ")) {
            self.repeat_member(name, recorder)?;
        }
        Ok(())
    }

    /// A deadlock report repeats its members' stacks. They are used only if the dump itself lacks those threads.
    fn repeat_member(&mut self, name: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        self.end_entry(recorder)?;
        let id = recorder.text(name)?;
        if recorder.table.has_in_current_dump(id) { Ok(()) } else { recorder.begin_thread(name, Some(name), None) }
    }

    fn end_entry(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.entry.complete(recorder);
        recorder.reach_trailer()
    }

    fn end(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.entry.complete(recorder);
        recorder.end_thread()?;
        self.deadlocks.add_to(recorder)
    }
}

pub const DEADLOCK_TITLE: &str = "Found one Java-level deadlock";

/// The deadlocks that the JVM itself reports at the end of a dump.
#[derive(Default)]
pub struct StatedDeadlocks {
    cycles: Vec<Vec<StatedWait>>,
    /// Whether the lines of the last cycle are still being read.
    pub is_open: bool,
}

/// Parses the name in `"writer":`.
pub fn member_name(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"\"")?.strip_suffix(b"\":")
}

/// Tells whether a line says what a member of a deadlock waits for.
pub fn is_link(line: &[u8]) -> bool {
    line.starts_with(b"waiting to lock monitor ") || line.starts_with(b"waiting for ownable synchronizer ")
}

impl StatedDeadlocks {
    pub fn begin_cycle(&mut self) {
        self.cycles.push(Vec::new());
        self.is_open = true;
    }

    pub fn has_any(&self) -> bool {
        !self.cycles.is_empty()
    }

    pub fn read_line(&mut self, text: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(cycle) = self.cycles.last_mut() else { return Ok(()) };
        if let Some(name) = member_name(text) {
            cycle.push(StatedWait { waiter: recorder.text(name)?, lock: None, holder: None });
            return Ok(());
        }
        let Some(link) = cycle.last_mut() else { return Ok(()) };
        if let Some((_, holder)) = split_at_text(text, "which is held by ") {
            let name = holder.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\""));
            link.holder = name.map(|name| recorder.text(name)).transpose()?;
        } else if let Some(at) = text.rfind("0x").filter(|_| text.starts_with(b"waiting ")) {
            // A monitor's own address comes first, but the rest of the dump uses the address of its object.
            let at = text.find("(object 0x").map_or(at, |object| object + "(object ".len());
            let (address, rest) = split_while(&text[at..], |byte| byte.is_ascii_alphanumeric());
            let class =
                split_at_text(rest, "a ").map_or(&[][..], |(_, class)| split_while(class, |byte| byte != b')').0);
            link.lock = Some(recorder.lock_name(address, class)?);
        }
        Ok(())
    }

    /// Adds the cycles to the current dump, along with any member threads that the dump lacks.
    pub fn add_to(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        for cycle in std::mem::take(self).cycles {
            for link in &cycle {
                if !recorder.table.has_in_current_dump(link.waiter) {
                    let name = recorder.table.text(link.waiter).to_vec();
                    recorder.begin_thread(&name, Some(&name), None)?;
                    recorder.reach_trailer()?;
                }
            }
            recorder.table.add_stated_cycle(&cycle);
            let is_member = |holder| cycle.iter().any(|link| Some(link.waiter) == holder);
            if cycle.is_empty() || !cycle.iter().all(|link| is_member(link.holder)) {
                recorder.table.doubts.insert(Doubt::DeadlockReported);
            }
        }
        Ok(())
    }
}
