//! The report of `trace-strip --stats`.

use super::Theme;
use super::table::{Cell, Row, Table};
use crate::io::text::{counted, grouped, percent};
use crate::trace::{Phase, Stats, Volume};

/// These limits keep the report short enough to be printed whole on stderr.
const MAX_PHASES: usize = 24;
const MAX_NAMES: usize = 8;
const WIDTH: usize = 100;

pub fn describe(name: &str, stats: &Stats) -> Vec<u8> {
    let theme = Theme { width: Some(WIDTH), ..Theme::default() };
    let size = |share: Volume| format!("{} in {}", counted(share.events, "event"), counted(share.bytes, "byte"));
    let mut text = Vec::new();
    theme.paint(&mut text, super::Emphasis::Plain, name);
    let dumps = counted(stats.memory_dumps(), "memory dump");
    text.extend(format!("\nread: {}, with {dumps}\nkept: {}\n", size(stats.read), size(stats.written)).bytes());

    let figures = |share: Volume| {
        let percent = percent(share.bytes, stats.read.bytes);
        [grouped(share.events), grouped(share.bytes), percent].map(Cell::plain)
    };
    let mut phases = Table::new(["phase", "events", "bytes", "share", ""]);
    for (phase, share) in stats.phases.largest_first().into_iter().take(MAX_PHASES) {
        let letter = Cell::plain(String::from_utf8_lossy(phase));
        phases.push(Row::new([letter].into_iter().chain(figures(share)).collect(), meaning(phase).as_bytes()));
    }
    text.extend([b"\n", &phases.text(theme)[..]].concat());
    for (kind, breakdown) in [("category", &stats.categories), ("name", &stats.names)] {
        let mut table = Table::new(["events", "bytes", "share", kind]);
        for (name, share) in breakdown.largest_first().into_iter().take(MAX_NAMES) {
            table.push(Row::new(figures(share).into(), if name.is_empty() { b"(none)" } else { name }));
        }
        text.extend([b"\n", &table.text(theme)[..]].concat());
    }
    let keys = stats.large_keys.of_total(stats.read.bytes);
    if !keys.is_empty() {
        let mut table = Table::new(["bytes", "share", "key beside the events"]);
        for (key, bytes) in keys {
            let [_, bytes, percent] = figures(Volume { events: 0, bytes });
            table.push(Row::new(vec![bytes, percent], key));
        }
        text.extend([b"\n", &table.text(theme)[..]].concat());
    }
    text
}

fn meaning(letter: &[u8]) -> &'static str {
    match Phase::from_letter(letter[0]) {
        Phase::Complete | Phase::Begin | Phase::End => "slice",
        Phase::AsyncBegin | Phase::AsyncEnd | Phase::AsyncInstant => "async",
        Phase::LegacyAsyncBegin | Phase::LegacyAsyncEnd | Phase::LegacyAsyncStep => "async",
        Phase::Instant | Phase::ScopedInstant | Phase::Mark => "instant",
        Phase::FlowStart | Phase::FlowStep | Phase::FlowEnd => "flow",
        Phase::ProcessMemoryDump | Phase::GlobalMemoryDump => "memory dump",
        Phase::Counter => "counter",
        Phase::Metadata => "metadata",
        Phase::Kernel => "kernel",
        Phase::Sample => "V8 profile",
        Phase::Missing | Phase::Other(_) => "other",
    }
}
