//! VTune's top-down report as CSV, indented by one space for each level.
//!
//! ```text
//! Function Stack,CPU Time:Self,Module
//! Total,0.0,[Unknown]
//!  "db::flush<Log, int>",1.5,server
//! ```

use ahash::HashSet;
use bstr::ByteSlice;

use crate::io::text::split_while;
use crate::io::{Error, Input, Position, Result, strip_terminal_noise};
use crate::profile::{DeclaredMetric, Tally, Unit};
use crate::read::common::csv::{CsvRow, header_with};
use crate::read::common::outline::{enter_row, report_figure, skip_row};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling};
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "vtune",
    help: "VTune's top-down report, as CSV",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(header_with(candidate.line, &[NAME_COLUMN]).is_some())),
    reader: Reader::Samples(read),
};

const NAME_COLUMN: &str = "Function Stack";

struct Columns {
    row: CsvRow,
    name: usize,
    /// The columns of the metrics that are needed.
    needed: Vec<(usize, DeclaredMetric)>,
    module: Option<usize>,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut columns = None;
    let mut plain = Vec::new();
    let mut modules = HashSet::default();
    while let Some(line) = input.line_after(|| emit.flush())? {
        if let Some(header) = header_with(line.text, &[NAME_COLUMN]) {
            columns = Some(read_header(header, emit)?);
            continue;
        }
        let Some(Columns { row, name, needed, module }) = &mut columns else { continue };
        let (indent, text) = split_while(strip_terminal_noise(line.text, &mut plain), |byte| byte == b' ');
        if text.iter().all(|&byte| byte == row.separator) || text.starts_with(b"vtune:") {
            continue;
        }
        row.split(text);
        // VTune indents before the opening quote. A spreadsheet indents inside the quotes, and may have moved the
        // column.
        let outer_indent = if *name == 0 { indent.len() } else { 0 };
        let (inner_indent, name) = split_while(row.get(*name).unwrap_or_default(), |byte| byte == b' ');
        let level = outer_indent + inner_indent.len();
        if let Some(cause) = row.misfit(line.ended) {
            skip_row(level, cause, line, emit)?;
            continue;
        }
        let module = module.map(|module| row.get(module).unwrap_or_default().trim_ascii());
        if let Some(module) = module.filter(|&module| !modules.contains(module)) {
            modules.insert(module.to_vec());
            if !line.ended && text.ends_with(module) {
                emit.log.note_at(
                    Position::Line(line.number),
                    "the last line has no end, and names a new module, so it may be cut off",
                );
            }
        }
        let name = match module {
            Some(module @ [_, ..]) => [module, b"`", name].concat(),
            _ => name.to_vec(),
        };
        let frame = emit.frame(FrameInfo::new(&name, Spelling::NativeAfterModule))?;
        if !enter_row(level, frame, line, emit)? {
            continue;
        }
        for &(column, metric) in &*needed {
            let decimal =
                row.get(column).map(|text| if row.separator == b',' { text.into() } else { text.replace(",", ".") });
            report_figure(decimal.as_deref(), metric, Tally::of, line, emit)?;
        }
    }
    Ok(())
}

fn read_header(row: CsvRow, emit: &mut Emitter<'_>) -> Result<Columns> {
    let has = |name: &[u8], part: &str| name.to_ascii_lowercase().contains_str(part);
    let self_columns = row.fields().map(<[u8]>::trim_ascii).enumerate().filter(|(_, name)| has(name, ":self"));
    let (indexes, names): (Vec<usize>, Vec<&[u8]>) = self_columns.unzip();
    if names.is_empty() {
        return Err(Error::failed("the report has no column of self time; add -column='CPU Time:Self'"));
    }
    let default = indexes.iter().position(|&index| Some(index) == row.column("CPU Time:Self"));
    let unit = |name| (has(name, "time") && !has(name, "%")).then(|| Unit::named("seconds"));
    let offers: Vec<_> = names.iter().map(|&name| MetricOffer::new(name, unit(name))).collect();
    let needed = emit.metrics(&offers, default.unwrap_or(0))?;
    Ok(Columns {
        name: row.column(NAME_COLUMN).unwrap_or(0),
        needed: needed.into_iter().map(|(offer, metric)| (indexes[offer], metric)).collect(),
        module: row.column("Module"),
        row,
    })
}
