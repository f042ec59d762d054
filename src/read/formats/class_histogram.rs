//! A JVM's objects by class, from `jcmd PID GC.class_histogram` or `jmap -histo`. Each class is a stack of one frame.
//!
//! ```text
//!  num     #instances         #bytes  class name (module)
//! -------------------------------------------------------
//!    1:          2457       16121536  [B (java.base@17.0.15)
//! Total          2457       16121536
//! ```

use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, first_word, grouped, is_digits, parse_decimal, words};
use crate::io::{Input, Position, Result, strip_terminal_noise};
use crate::profile::{Sample, Tally};
use crate::read::common::heap::heap_offers;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, java_name};

pub const FORMAT: Format = Format {
    name: "class-histogram",
    help: "a JVM's objects by class, from jcmd's GC.class_histogram or jmap -histo",
    has_addresses: false,
    detector: Detector::Line(|Candidate { line, .. }| {
        Claim::sure_if(is_heading(line) || line.trim_ascii_start().starts_with(b"1:") && Row::parse(line).is_some())
    }),
    reader: Reader::Samples(read),
};

fn is_heading(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"num ") && words(line).skip(1).take(2).eq([&b"#instances"[..], b"#bytes"])
}

/// The bytes and the number of objects.
type Figures = [u64; 2];

/// Parses the number of objects and their bytes, and also returns the rest of the text.
fn take_figures(text: &[u8]) -> Option<(Figures, &[u8])> {
    let (objects, rest) = first_word(text);
    let (bytes, rest) = first_word(rest);
    Some(([parse_decimal(bytes)?, parse_decimal(objects)?], rest.trim_ascii()))
}

struct Row {
    number: u64,
    figures: Figures,
    class: Vec<u8>,
    module: Vec<u8>,
}

impl Row {
    fn parse(line: &[u8]) -> Option<Row> {
        let (number, rest) = first_word(line);
        let number = parse_decimal(number.strip_suffix(b":")?)?;
        let (figures, name) = take_figures(rest)?;
        let (class, module) = match name.strip_suffix(b")").and_then(|name| name.rsplit_once_str(" (")) {
            Some(parts) => parts,
            None => (name, &b""[..]),
        };
        let is_class = !class.contains(&b' ') && !class.is_empty() && !is_digits(&class[..1]);
        is_class.then(|| Row { number, figures, class: java_name(class), module: module.to_vec() })
    }
}

#[derive(Default)]
struct Histogram {
    rows: Vec<Row>,
    total: Option<Figures>,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut last: Option<Histogram> = None;
    let mut count = 0;
    let mut plain = Vec::new();
    while let Some(line) = input.line()? {
        let text = strip_terminal_noise(line.text, &mut plain).trim_ascii();
        let row = Row::parse(text).filter(|_| line.ended);
        // A histogram may have been pasted without its heading.
        let is_first_row =
            row.as_ref().is_some_and(|row| row.number == 1 && last.as_ref().is_none_or(|it| !it.rows.is_empty()));
        if is_heading(text) || is_first_row || row.is_some() && last.is_none() {
            last = Some(Histogram::default());
            count += 1;
        }
        let Some(histogram) = last.as_mut().filter(|histogram| histogram.total.is_none()) else { continue };
        if let Some(row) = row {
            TABLE_ENTRIES.push(&mut histogram.rows, row)?;
        } else if let Some((total, _)) = text.strip_prefix(b"Total ").and_then(take_figures) {
            histogram.total = Some(total);
        } else if line.ended && !is_heading(text) && !text.iter().all(|&byte| byte == b'-') {
            emit.log.skip_line(line.number, text, "not a row of the histogram")?;
        }
    }
    if count > 1 {
        let histograms = counted(count, "histogram");
        emit.log.note_at(Position::Whole, format!("there are {histograms} of one heap here, and only the last counts"));
    }
    last.map_or(Ok(()), |histogram| histogram.report(emit))
}

impl Histogram {
    fn report(&self, emit: &mut Emitter<'_>) -> Result<()> {
        emit.has_records = true;
        let metrics = emit.metrics(&heap_offers(false), 0)?;
        for Row { figures, class, module, .. } in &self.rows {
            let frame = emit.frame(FrameInfo { module, ..FrameInfo::plain(class) })?;
            emit.stack.assign(&[frame]);
            for &(index, metric) in &metrics {
                emit.sample(Sample::new(metric, Tally::of(figures[index].into())))?;
            }
        }
        let bytes = self.rows.iter().fold(0, |sum: u64, row| sum.saturating_add(row.figures[0]));
        match self.total {
            None => emit.log.note_at(Position::Whole, "the histogram is cut off before its total"),
            Some([total, _]) if total != bytes => {
                let note =
                    format!("the rows add up to {}, and the total is {}", counted(bytes, "byte"), grouped(total));
                emit.log.note_at(Position::Whole, note);
            }
            Some(_) => {}
        }
        Ok(())
    }
}
