//! GHC's `.prof` report: the tree of cost centres, with one blank a level.
//!
//! ```text
//!                                             individual      inherited
//! COST CENTRE  MODULE  SRC         no. entries  %time %alloc   %time %alloc
//!
//! MAIN         MAIN    <built-in>  101       0    0.0    0.0   100.0  100.0
//!  flush       Db.Log  Log.hs:8:1  230      12   31.5    2.0    31.5    2.0
//! ```

use crate::io::text::{split_while, words};
use crate::io::{Input, Result};
use crate::profile::{Tally, Unit};
use crate::read::common::outline::{enter_row, figure};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "ghcprof",
    help: "GHC's .prof report",
    detector: Detector::Line(|candidate| candidate.line.starts_with(HEADER)),
    reader: Reader::Samples(read),
};

const HEADER: &[u8] = b"COST CENTRE ";

/// A source span may hold blanks, so the figures are counted from the right.
#[derive(Clone, Copy)]
struct Column {
    from_right: usize,
    figures: usize,
    is_ticks: bool,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut column = None;
    while let Some(line) = input.line_after(|| cx.flush())? {
        if line.text.starts_with(HEADER) {
            column = read_header(line.text, cx)?;
            continue;
        }
        let (indent, text) = split_while(line.text.trim_ascii_end(), |byte| byte == b' ');
        // Only the next report's title is indented by a tab.
        let Some(column) = column.filter(|_| !matches!(text, [] | [b'\t', ..])) else { continue };
        let mut words = words(text);
        let (Some(centre), Some(module), true) = (words.next(), words.next(), words.clone().count() >= column.figures)
        else {
            cx.log.skip_line(line.number, text, "the row lacks some of its columns")?;
            continue;
        };
        let frame = cx.frame(&[module, b".", centre].concat());
        if enter_row(indent.len(), frame, line, cx)?
            && let Some(weight) = figure(words.nth_back(column.from_right), line, cx)?
        {
            let samples = if column.is_ticks { weight.rounded().try_into().unwrap_or(u64::MAX) } else { 0 };
            cx.sample(Tally::sampled(weight, samples))?;
        }
    }
    Ok(())
}

/// `None` for the flat summary that comes before the tree.
fn read_header(line: &[u8], cx: &mut Context<'_>) -> Result<Option<Column>> {
    let figures: Vec<&[u8]> = words(line).skip_while(|&word| word != b"no.").collect();
    // Where a name comes twice, the first is the centre's own and the second includes its children.
    let own = ["%time", "%alloc", "entries", "ticks", "bytes"].map(str::as_bytes);
    let known = own.into_iter().filter_map(|name| Some((name, figures.iter().position(|&figure| figure == name)?)));
    let (names, indexes): (Vec<&[u8]>, Vec<usize>) = known.unzip();
    if names.is_empty() {
        return Ok(None);
    }
    let chosen = cx.choose_metric(&names, names.iter().position(|&name| name == b"ticks").unwrap_or(0))?;
    let name = names[chosen];
    cx.set_unit(Unit::named(&String::from_utf8_lossy(if name.starts_with(b"%") { b"percent" } else { name })))?;
    Ok(Some(Column {
        from_right: figures.len() - 1 - indexes[chosen],
        figures: figures.len(),
        is_ticks: name == b"ticks",
    }))
}
