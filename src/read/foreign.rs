//! What people will give us by mistake. Each is refused by its name, with the way to a format that is read.

use bstr::ByteSlice;

use super::format::{Candidate, Claim, Detector, claim_magic};
use crate::io::text::{first_word, is_digits, words};

pub struct Foreign {
    /// `Maybe` is for lines that may also stand before a profile or a dump.
    pub detector: Detector,
    pub refusal: &'static str,
}

const fn foreign(detector: Detector, refusal: &'static str) -> Foreign {
    Foreign { detector, refusal }
}

pub const FOREIGN: &[Foreign] = &[
    foreign(
        Detector::Binary(|input| claim_magic(input, b"\x7fELF")),
        "this is a program or a core file; for a core, pipe in gdb's `thread apply all bt`",
    ),
    foreign(
        Detector::Binary(|input| claim_magic(input, b"PK\x03\x04")),
        "this is a zip archive; pipe it through `unzip -p`",
    ),
    foreign(
        Detector::Binary(|input| claim_magic(input, b"FLR\0")),
        "this is a Java flight recording; convert it to folded stacks with async-profiler's `jfrconv`",
    ),
    foreign(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line.starts_with(b"jdk.") && line.ends_with(b" {"))),
        "this is the text of `jfr print`; convert the recording itself with async-profiler's `jfrconv`",
    ),
    foreign(
        Detector::Line(|Candidate { line, previous }| {
            Claim::sure_if(line == b"# callgrind format" || line.starts_with(b"events: ") && previous.contains(&b':'))
        }),
        "this is a callgrind or cachegrind file, whose numbers are lines and costs; `callgrind_annotate` reads it",
    ),
    foreign(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(line.starts_with(b"time_unit: "))),
        "this is a heap profile from valgrind's massif; `ms_print` reads it",
    ),
    foreign(
        Detector::Line(|Candidate { line, .. }| Claim::sure_if(is_go_text_profile(line))),
        "this is the debug=1 text of a Go profile; fetch it without `?debug=1`, which gives pprof's own format",
    ),
    foreign(
        Detector::JsonKey(|key, _| Claim::sure_if(matches!(key, b"root_frame" | b"frame_records"))),
        "this is pyinstrument's JSON; write the profile with `pyinstrument -r speedscope`",
    ),
    foreign(
        Detector::JsonKey(|key, value| {
            Claim::sure_if(key == b"meta" && value.contains_str("\"interval\"") || key == b"libs")
        }),
        "this is a Firefox Profiler file; speedscope opens it and exports its own format, which is read",
    ),
    foreign(
        Detector::JsonKey(|key, value| Claim::sure_if(key == b"snapshot" && value.contains_str("node_fields"))),
        "this is a V8 heap snapshot, which has objects and no stacks; record with `node --heap-prof`",
    ),
    foreign(
        Detector::Line(|Candidate { line, .. }| maybe_if(is_access_log_line(line))),
        "this is a web server's access log, and no profile",
    ),
    foreign(
        Detector::Line(|Candidate { line, .. }| maybe_if(starts_with_a_time(line) && !line.contains(&b';'))),
        "this is a log, and no profile or thread dump was found in it",
    ),
];

fn maybe_if(condition: bool) -> Claim {
    if condition { Claim::Maybe } else { Claim::No }
}

fn is_go_text_profile(line: &[u8]) -> bool {
    line.starts_with(b"heap profile: ")
        || matches!(line, b"--- mutex:" | b"--- contention:")
        || !first_word(line).0.ends_with(b"goroutine")
            && first_word(line).1.strip_prefix(b" profile: total ").is_some_and(is_digits)
}

/// `… "GET /index.html HTTP/1.1" 200 2326`, which ends in a number as a folded stack does.
fn is_access_log_line(line: &[u8]) -> bool {
    line.split_once_str(" HTTP/").is_some_and(|(request, rest)| request.contains(&b'"') && rest.contains(&b'"'))
}

/// A date or a time of day among the first words: `2025-01-31`, `2025/01/31`, `12:00:00`.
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
