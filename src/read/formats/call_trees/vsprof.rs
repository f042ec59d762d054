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
use crate::profile::{DeclaredMetric, Tally, Unit, Weight};
use crate::read::common::csv::{CsvRow, header_with};
use crate::read::common::outline::{enter_row, report_figure, skip_row};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "vsprof",
    help: "Visual Studio's call tree report, as CSV",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(header_with(candidate.line, &NEEDED).is_some())),
    reader: Reader::Samples(read),
};

const NEEDED: [&str; 2] = ["Level", "Function Name"];

struct Columns {
    row: CsvRow,
    level: usize,
    name: usize,
    needed: Vec<(Figure, DeclaredMetric)>,
    top_level: Option<u64>,
}

/// A numeric column, with its kind and its index.
#[derive(Clone, Copy)]
enum Figure {
    Percent(usize),
    Calls(usize),
    Samples(usize),
}

impl Figure {
    fn tally(self) -> fn(Weight) -> Tally {
        match self {
            Figure::Samples(_) => |samples| Tally::sampled(samples, samples.rounded().try_into().unwrap_or(u64::MAX)),
            _ => Tally::of,
        }
    }

    /// Removes the locale's formatting from a cell. Calls and samples are integers, so any punctuation in them
    /// separates thousands. A comma in a percentage is a decimal comma.
    fn number(self, row: &CsvRow) -> Option<Vec<u8>> {
        Some(match self {
            Figure::Percent(column) => row.get(column)?.replace(",", ".").replace("%", ""),
            Figure::Calls(column) | Figure::Samples(column) => {
                row.get(column)?.iter().copied().filter(|byte| byte.is_ascii() && !b",.' ".contains(byte)).collect()
            }
        })
    }
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut columns = None;
    while let Some(line) = input.line_after(|| emit.flush())? {
        if let Some(header) = header_with(line.text, &NEEDED) {
            columns = Some(read_header(header, emit)?);
            continue;
        }
        let Some(Columns { row, level, name, needed, top_level }) = &mut columns else { continue };
        row.split(line.text.trim_ascii_start());
        if row.fields().all(|field| field.is_empty()) {
            continue;
        }
        let Some((level, name)) =
            row.get(*level).and_then(|level| parse_number(level.trim_ascii())).zip(row.get(*name))
        else {
            emit.log.skip_line(line.number, line.text, "the row has no level and name")?;
            continue;
        };
        let level = level.saturating_sub(*top_level.get_or_insert(level)).try_into().unwrap_or(usize::MAX);
        if let Some(cause) = row.misfit(line.ended) {
            skip_row(level, cause, line, emit)?;
            continue;
        }
        let frame = emit.frame(FrameInfo::native(name.trim_ascii()))?;
        if enter_row(level, frame, line, emit)? {
            for &(figure, metric) in &*needed {
                report_figure(figure.number(row).as_deref(), metric, figure.tally(), line, emit)?;
            }
        }
    }
    Ok(())
}

fn read_header(row: CsvRow, emit: &mut Emitter<'_>) -> Result<Columns> {
    // Sample counts are preferred, since the rounded percentages lose the light rows.
    let samples = row
        .column("Exclusive Samples")
        .map(|column| (MetricOffer::new("samples", Some(Unit::samples())), Figure::Samples(column)));
    let time =
        row.fields().position(|name| name.to_ascii_lowercase().contains_str("exclusive") && name.contains(&b'%'));
    let time = time.map(|column| (MetricOffer::new("time", Some(Unit::named("percent"))), Figure::Percent(column)));
    let calls = row
        .column("Number of Calls")
        .map(|column| (MetricOffer::new("calls", Some(Unit::named("calls"))), Figure::Calls(column)));
    let (offers, figures): (Vec<_>, Vec<_>) = samples.into_iter().chain(time).chain(calls).unzip();
    if offers.is_empty() {
        return Err(Error::failed("the report has no column of exclusive samples or time %, and no Number of Calls"));
    }
    let needed = emit.metrics(&offers, 0)?.into_iter().map(|(offer, metric)| (figures[offer], metric)).collect();
    let [level, name] = NEEDED.map(|name| row.column(name).unwrap_or(0));
    Ok(Columns { row, level, name, needed, top_level: None })
}
