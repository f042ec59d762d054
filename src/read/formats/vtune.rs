//! VTune's top-down report as CSV, with one blank a level.
//!
//! ```text
//! Function Stack,CPU Time:Self,Module
//! Total,0.0,[Unknown]
//!  "db::flush<Log, int>",1.5,server
//! ```

use bstr::ByteSlice;

use super::{Format, Reader};
use crate::io::text::split_while;
use crate::io::{Error, Input, Result};
use crate::profile::{Tally, Unit};
use crate::read::context::Context;
use crate::read::detect::Sign;
use crate::read::outline::{CsvRow, enter_row, figure, opens_with_column};
use crate::symbol::NameStyle;

pub const FORMAT: Format = Format {
    name: "vtune",
    help: "VTune's top-down report, as CSV",
    sign: Sign::Line(|clue| opens_with_column(clue.line, FIRST_COLUMN)),
    reader: Reader::Samples(read),
};

const FIRST_COLUMN: &str = "Function Stack";

struct Columns {
    row: CsvRow,
    weight: usize,
    module: Option<usize>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut columns = None;
    while let Some(line) = input.line_after(|| cx.pause())? {
        if opens_with_column(line.text, FIRST_COLUMN) {
            columns = Some(read_header(line.text, cx)?);
            continue;
        }
        let Some(Columns { row, weight, module }) = &mut columns else { continue };
        let (indent, text) = split_while(line.text, |byte| byte == b' ');
        if text.iter().all(|&byte| byte == row.separator) || text.starts_with(b"vtune:") {
            continue;
        }
        row.split(text);
        // A spreadsheet puts the indent inside the quotes.
        let (inner_indent, name) = split_while(row.get(0).unwrap_or_default(), |byte| byte == b' ');
        let name = match module.and_then(|module| row.get(module)) {
            Some(module @ [_, ..]) => [module, b"`", name].concat(),
            _ => name.to_vec(),
        };
        let frame = cx.styled_frame(&name, NameStyle::apply_after_module);
        let decimal =
            row.get(*weight).map(|text| if row.separator == b',' { text.into() } else { text.replace(",", ".") });
        if enter_row(indent.len() + inner_indent.len(), frame, line, cx)?
            && let Some(weight) = figure(decimal.as_deref(), line, cx)?
        {
            cx.sample(Tally::of(weight))?;
        }
    }
    Ok(())
}

fn read_header(line: &[u8], cx: &mut Context<'_>) -> Result<Columns> {
    let row = CsvRow::with_header(line);
    let (indexes, names): (Vec<usize>, Vec<&[u8]>) =
        row.fields().enumerate().filter(|(_, name)| name.contains_str(":Self")).unzip();
    if names.is_empty() {
        return Err(Error::failed("the report has no column of self time; add -column='CPU Time:Self'"));
    }
    let chosen = cx.choose_metric(&names, names.iter().position(|&name| name == b"CPU Time:Self").unwrap_or(0))?;
    if names[chosen].contains_str("Time") && !names[chosen].contains(&b'%') {
        cx.set_unit(Unit::named("seconds"))?;
    }
    let (weight, module) = (indexes[chosen], row.fields().position(|name| name == b"Module"));
    Ok(Columns { row, weight, module })
}
