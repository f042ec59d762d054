//! Lines of CSV, as profilers export them.

use csv_core::{ReadFieldResult, ReaderBuilder};

/// One parsed line of CSV. Lines are parsed singly, because a profiler's fields hold no line breaks, and VTune indents
/// before the opening quote.
pub struct CsvRow {
    parser: csv_core::Reader,
    pub separator: u8,
    text: Vec<u8>,
    ends: Vec<usize>,
    header_fields: usize,
}

impl CsvRow {
    /// Parses a header line. The first comma, semicolon or tab in it is taken as the separator.
    fn with_header(header: &[u8]) -> CsvRow {
        let separator = header.iter().copied().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
        let parser = ReaderBuilder::new().delimiter(separator).build();
        let mut row = CsvRow { parser, separator, text: Vec::new(), ends: Vec::new(), header_fields: 0 };
        row.split(header.trim_ascii_start());
        row.header_fields = row.ends.len();
        row
    }

    pub fn split(&mut self, mut line: &[u8]) {
        self.parser.reset();
        self.ends.clear();
        self.text.resize(line.len() + 1, 0);
        let mut end = 0;
        loop {
            let (result, read, written) = self.parser.read_field(line, &mut self.text[end..]);
            line = &line[read..];
            end += written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => self.ends.push(end),
                ReadFieldResult::OutputFull | ReadFieldResult::End => return,
            }
        }
    }

    pub fn get(&self, column: usize) -> Option<&[u8]> {
        let start = column.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        Some(&self.text[*start..*self.ends.get(column)?])
    }

    /// Returns the reason why the row does not match its header, if it does not. `has_end` tells whether the line ended
    /// in a newline.
    pub fn misfit(&self, has_end: bool) -> Option<&'static str> {
        if self.fields().skip(self.header_fields).any(|field| !field.trim_ascii().is_empty()) {
            return Some("the row has more fields than its header; a decimal comma needs quotes");
        }
        (!has_end && self.ends.len() < self.header_fields).then_some("the row is cut off")
    }

    /// Returns the index of the header field with this name, ignoring case.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.fields().position(|field| field.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
    }

    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|column| self.get(column))
    }
}

/// Parses `line` as a header row, if it contains all of `columns`.
pub fn header_with(line: &[u8], columns: &[&str]) -> Option<CsvRow> {
    const MAX_HEADER: usize = 4096;
    let mentions = |name: &&str| line.windows(name.len()).any(|text| text.eq_ignore_ascii_case(name.as_bytes()));
    let row = (line.len() < MAX_HEADER && columns.iter().all(mentions)).then(|| CsvRow::with_header(line))?;
    (row.ends.len() > 1 && columns.iter().all(|name| row.column(name).is_some())).then_some(row)
}
