//! Visual Studio's call tree report as CSV.
//!
//! ```text
//! Level,Function Name,Number of Calls,Elapsed Inclusive Time %,Elapsed Exclusive Time %
//! 0,"Server.exe",0,100.00,0.00
//! 1,"Db.Log.Flush(int32)","1,204",91.25,18.39
//! ```

use bstr::ByteSlice;

use crate::io::text::parse_number;
use crate::io::{Error, Input, Result};
use crate::profile::{Tally, Unit};
use crate::read::common::outline::{CsvRow, enter_row, figure, header_with};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "vsprof",
    help: "Visual Studio's call tree report, as CSV",
    detector: Detector::Line(|candidate| header_with(candidate.line, &NEEDED).is_some()),
    reader: Reader::Samples(read),
};

const NEEDED: [&str; 2] = ["Level", "Function Name"];

struct Columns {
    row: CsvRow,
    level: usize,
    name: usize,
    weight: usize,
    counts_calls: bool,
    top_level: Option<u64>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut columns = None;
    while let Some(line) = input.line_after(|| cx.flush())? {
        if let Some(header) = header_with(line.text, &NEEDED) {
            columns = Some(read_header(header, cx)?);
            continue;
        }
        let Some(Columns { row, level, name, weight, counts_calls, top_level }) = &mut columns else { continue };
        row.split(line.text.trim_ascii_start());
        if row.fields().all(|field| field.is_empty()) {
            continue;
        }
        let Some((level, name)) =
            row.get(*level).and_then(|level| parse_number(level.trim_ascii())).zip(row.get(*name))
        else {
            cx.log.skip_line(line.number, line.text, "the row has no level and name")?;
            continue;
        };
        let level = level.saturating_sub(*top_level.get_or_insert(level));
        let frame = cx.native_frame(name.trim_ascii());
        // Calls are whole, so any mark in them groups thousands; a percentage has no thousands.
        let number = row.get(*weight).map(|text| match counts_calls {
            true => text.iter().copied().filter(|byte| byte.is_ascii() && !b",.' ".contains(byte)).collect(),
            false => text.replace(",", ".").replace("%", ""),
        });
        if enter_row(level.try_into().unwrap_or(usize::MAX), frame, line, cx)?
            && let Some(weight) = figure(number.as_deref(), line, cx)?
        {
            cx.sample(Tally::of(weight))?;
        }
    }
    Ok(())
}

fn read_header(row: CsvRow, cx: &mut Context<'_>) -> Result<Columns> {
    let time =
        row.fields().position(|name| name.to_ascii_lowercase().contains_str("exclusive") && name.contains(&b'%'));
    let offered = [("time", time), ("calls", row.column("Number of Calls"))];
    let (metrics, indexes): (Vec<&str>, Vec<usize>) =
        offered.into_iter().filter_map(|(name, column)| Some((name, column?))).unzip();
    if metrics.is_empty() {
        return Err(Error::failed("the report has no column of exclusive time %, and no Number of Calls"));
    }
    let chosen = cx.choose_metric(&metrics, 0)?;
    let counts_calls = metrics[chosen] == "calls";
    cx.set_unit(Unit::named(if counts_calls { "calls" } else { "percent" }))?;
    let [level, name] = NEEDED.map(|name| row.column(name).unwrap_or(0));
    Ok(Columns { row, level, name, weight: indexes[chosen], counts_calls, top_level: None })
}
