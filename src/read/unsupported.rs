//! Formats that people will try and that are not read. Each is refused by its name, with the way to get a format that
//! is read.

use bstr::ByteSlice;

use super::format::{Candidate, Claim, Detector, claim_magic, elf_kind};
use crate::io::text::{first_word, is_digits, is_hex, last_word, words};
use crate::io::{Input, Result};

pub struct UnsupportedFormat {
    /// A detector answers `Maybe` for lines that may also come before a profile or a dump.
    pub detector: Detector,
    pub refusal: &'static str,
}

const fn unsupported(detector: Detector, refusal: &'static str) -> UnsupportedFormat {
    UnsupportedFormat { detector, refusal }
}

pub const UNSUPPORTED_FORMATS: &[UnsupportedFormat] = &[
    unsupported(
        Detector::Binary(|input| Ok(Claim::sure_if(elf_kind(input)?.is_some_and(|kind| kind != object::elf::ET_CORE)))),
        "this is a program or a library; give a recording of it, or its core file",
    ),
    unsupported(
        Detector::Binary(|input| claim_magic(input, b"PK\x03\x04")),
        "this is a zip archive; pipe it through `unzip -p`",
    ),
    unsupported(
        Detector::Binary(|input| Ok(Claim::sure_if(is_mojo(input)?))),
        "this is Austin's binary format; `mojo2austin`, from austin-python, converts it to text that is read",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line == b"--- Execution profile ---")),
        "this is async-profiler's text report, which may hold only the heaviest stacks; record with `-o collapsed`",
    ),
    unsupported(
        Detector::Line(|candidate| Claim::sure_if(is_solaris_pstack(candidate))),
        "this is from the pstack of Solaris or illumos, which is not read; gdb's `thread apply all bt` is",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line.starts_with(b"jdk.") && line.ends_with(b" {"))),
        "this is the text of `jfr print`; give the recording itself",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line.starts_with(b"time_unit: "))),
        "this is a heap profile from valgrind's massif; record with `--xtree-memory=full`, whose xtmemory.kcg file is read: its metric curB is what leaked, and totB all that was allocated",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(is_go_text_profile(line))),
        "this is the debug=1 text of a Go profile; fetch it without `?debug=1`, which gives pprof's own format",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line.ends_with(b" percall filename:lineno(function)"))),
        "this is the table that cProfile prints, which has no callers; record with `python3 -m cProfile -o FILE`",
    ),
    unsupported(
        Detector::JsonKey(|key, _| Claim::sure_if(matches!(key, b"root_frame" | b"frame_records"))),
        "this is pyinstrument's JSON; write the profile with `pyinstrument -r speedscope`",
    ),
    unsupported(
        Detector::Line(|Candidate { line, previous }| {
            Claim::sure_if(is_heaptrack_version(previous) && line.get(1) == Some(&b' '))
        }),
        "this is heaptrack's file; `heaptrack_print -f FILE --flamegraph-cost-type leaked -F stacks.txt` writes one that is read",
    ),
    unsupported(
        Detector::JsonKey(|key, value| Claim::sure_if(key == b"snapshot" && value.contains_str("node_fields"))),
        "this is a V8 heap snapshot, which has objects and no stacks; record with `node --heap-prof`",
    ),
    unsupported(
        Detector::Line(|Candidate { line, previous }| maybe_if(previous.starts_with(b"```") && opens_json(line))),
        "this is JSON in a Markdown code fence; delete the fence and all that is outside it",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| maybe_if(is_access_log_line(line))),
        "this is a web server's access log, and no profile",
    ),
    unsupported(
        Detector::Line(|Candidate { line, .. }| maybe_if(starts_with_a_time(line) && !line.contains(&b';'))),
        "this is a log, and no profile or thread dump was found in it",
    ),
];

fn maybe_if(condition: bool) -> Claim {
    if condition { Claim::Maybe } else { Claim::No }
}

/// Austin's binary format starts with `MOJ` and a version number that is not a printable character.
fn is_mojo(input: &mut Input) -> Result<bool> {
    Ok(claim_magic(input, b"MOJ")? == Claim::Sure && matches!(input.peek(4)?.get(3), Some(1..b'\t')))
}

/// Each thread starts with a line of dashes that holds `lwp# N`. A process with one thread has no such line, and its
/// first frame follows `PID:\tCOMMAND`.
fn is_solaris_pstack(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_title = |line: &[u8]| line.split_once_str(":\t").is_some_and(|(pid, _)| is_digits(last_word(pid).1));
    line.starts_with(b"-----") && line.ends_with(b"-----") && line.contains_str(" lwp# ")
        || line.starts_with(b" ") && is_hex(first_word(line).0) && line.contains_str(" (") && is_title(previous)
}

fn opens_json(line: &[u8]) -> bool {
    matches!(line, [b'{' | b'['] | [b'{', b'"', ..] | [b'[', b'{', ..])
}

fn is_go_text_profile(line: &[u8]) -> bool {
    line.starts_with(b"heap profile: ") && line.contains_str("@ heap/")
        || matches!(line, b"--- mutex:" | b"--- contention:")
        || !first_word(line).0.ends_with(b"goroutine")
            && first_word(line).1.strip_prefix(b" profile: total ").is_some_and(is_digits)
}

/// Matches `… "GET /index.html HTTP/1.1" 200 2326`, which ends in a number as a folded stack does.
fn is_access_log_line(line: &[u8]) -> bool {
    line.split_once_str(" HTTP/").is_some_and(|(request, rest)| request.contains(&b'"') && rest.contains(&b'"'))
}

/// Whether one of the first words is a date or a time of day, such as `2025-01-31`, `2025/01/31` or `12:00:00`.
fn starts_with_a_time(line: &[u8]) -> bool {
    let has_shape = |word: &[u8], shape: &[u8]| {
        word.len() >= shape.len()
            && word
                .iter()
                .zip(shape)
                .all(|(byte, wanted)| if *wanted == b'9' { byte.is_ascii_digit() } else { byte == wanted })
    };
    words(line).take(3).any(|word| {
        let word = word.strip_prefix(b"[").unwrap_or(word);
        [&b"9999-99-99"[..], b"9999/99/99", b"99:99:99"].iter().any(|shape| has_shape(word, shape))
    })
}

/// Matches heaptrack's first line, such as `v 10400 3`.
fn is_heaptrack_version(line: &[u8]) -> bool {
    matches!(line.split_str(" ").collect::<Vec<_>>()[..], [b"v", [b'1', _, _, _, _], [b'1'..=b'9']])
}
