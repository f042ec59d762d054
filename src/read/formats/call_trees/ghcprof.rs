//! GHC's `.prof` report, which has the tree of cost centres, indented by one space for each level.
//!
//! ```text
//!                                             individual      inherited
//! COST CENTRE  MODULE  SRC         no. entries  %time %alloc   %time %alloc
//!
//! MAIN         MAIN    <built-in>  101       0    0.0    0.0   100.0  100.0
//!  flush       Db.Log  Log.hs:8:1  230      12   31.5    2.0    31.5    2.0
//! ```

use crate::io::text::{split_while, words};
use crate::io::{Input, Line, Result, strip_terminal_noise};
use crate::profile::{DeclaredMetric, Tally, Unit, Weight};
use crate::read::common::outline::{enter_row, report_figure, skip_row};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "ghcprof",
    help: "GHC's .prof report",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(candidate.line.starts_with(HEADER))),
    reader: Reader::Samples(read),
};

const HEADER: &[u8] = b"COST CENTRE ";

/// A source span may contain spaces, so the numeric columns are counted from the right.
struct Columns {
    figures: usize,
    needed: Vec<Column>,
}

struct Column {
    from_right: usize,
    metric: DeclaredMetric,
    tally: fn(Weight) -> Tally,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut columns = None;
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let line = Line { text: strip_terminal_noise(line.text, &mut plain), ..line };
        if line.text.starts_with(HEADER) {
            columns = read_header(line.text, emit)?;
            continue;
        }
        let (indent, text) = split_while(line.text.trim_ascii_end(), |byte| byte == b' ');
        // Only the next report's title is indented by a tab.
        let Some(columns) = columns.as_ref().filter(|_| !matches!(text, [] | [b'\t', ..])) else { continue };
        let mut words = words(text);
        let is_figure = |word: &&[u8]| line.ended || Weight::parse(word).is_ok();
        let (Some(centre), Some(module), true) =
            (words.next(), words.next(), words.clone().rev().take_while(is_figure).count() >= columns.figures)
        else {
            skip_row(indent.len(), "the row lacks some of its columns", line, emit)?;
            continue;
        };
        let frame = emit.frame(FrameInfo::literal(&[module, b".", centre].concat()))?;
        if enter_row(indent.len(), frame, line, emit)? {
            for column in &columns.needed {
                report_figure(words.clone().nth_back(column.from_right), column.metric, column.tally, line, emit)?;
            }
        }
    }
    Ok(())
}

/// Each tick is a sample.
fn tally_ticks(ticks: Weight) -> Tally {
    Tally::sampled(ticks, ticks.rounded().try_into().unwrap_or(u64::MAX))
}

/// Returns `None` for the header of the flat summary, which comes before the tree.
fn read_header(line: &[u8], emit: &mut Emitter<'_>) -> Result<Option<Columns>> {
    let figures: Vec<&[u8]> = words(line).skip_while(|&word| word != b"no.").collect();
    // When a column name occurs twice, the first column is the self cost and the second is the inclusive cost.
    let own = ["%time", "%alloc", "entries", "ticks", "bytes"].map(str::as_bytes);
    let known = own.into_iter().filter_map(|name| Some((name, figures.iter().position(|&figure| figure == name)?)));
    let (names, indexes): (Vec<&[u8]>, Vec<usize>) = known.unzip();
    if names.is_empty() {
        return Ok(None);
    }
    let unit = |name: &[u8]| Unit::from_bytes(if name.starts_with(b"%") { b"percent" } else { name });
    let offers: Vec<_> = names.iter().map(|&name| MetricOffer::new(name, Some(unit(name)))).collect();
    let ticks = names.iter().position(|&name| name == b"ticks");
    let column = |(offer, metric): (usize, DeclaredMetric)| Column {
        from_right: figures.len() - 1 - indexes[offer],
        metric,
        tally: if Some(offer) == ticks { tally_ticks } else { Tally::of },
    };
    let needed = emit.metrics(&offers, ticks.unwrap_or(0))?.into_iter().map(column).collect();
    Ok(Some(Columns { figures: figures.len(), needed }))
}
