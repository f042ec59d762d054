//! `trace-top`'s report: the durations of each name, and the longest slices.

use super::table::{Cell, Row, Table, tsv_text};
use super::weights::{WeightFormat, heading, shown_of};
use super::{Emphasis, Theme};
use crate::io::text::{counted, grouped, is_digits};
use crate::io::{Output, Result};
use crate::json::{ExactNumber, Text, Writer};
use crate::profile::{Nanos, Unit, Weight};
use crate::trace::{Durations, LongSlice, NameStats};

const FIGURES: [&str; 6] = ["total", "mean", "p50", "p99", "max", "self"];

pub struct SliceReport<'a> {
    pub durations: &'a Durations,
    pub limit: usize,
    pub shows_self: bool,
}

impl SliceReport<'_> {
    fn headings(&self) -> &'static [&'static str] {
        if self.shows_self { &FIGURES } else { &FIGURES[..FIGURES.len() - 1] }
    }

    fn figures(&self, row: &NameStats) -> impl Iterator<Item = Weight> {
        let all = [row.total, row.mean(), row.median, row.p99, row.max, row.self_time];
        all.into_iter().take(self.headings().len()).map(Nanos::micros)
    }

    /// Returns the name of a slice's file, or `None` if there is only one file.
    pub fn file_of(&self, slice: &LongSlice) -> Option<&str> {
        (self.durations.files.len() > 1).then(|| &*self.durations.files[slice.file()].name)
    }

    fn rows(&self) -> impl Iterator<Item = &NameStats> {
        self.durations.rows.iter().take(self.limit)
    }

    /// Builds the table of names, and the table of the longest slices if there are any.
    fn tables(&self, theme: Theme) -> (Table<'_>, Option<Table<'_>>) {
        let unit = Unit::named("microseconds");
        let format = WeightFormat::new(Some(&unit), Nanos::new(1).micros(), theme);
        let mut names = Table::new(["count"].into_iter().chain(self.headings().iter().copied()).chain(["name"]));
        for row in self.rows() {
            let cells =
                [Cell::plain(grouped(row.count))].into_iter().chain(self.figures(row).map(|time| format.cell(time)));
            names.push(Row::new(cells.collect(), &row.name[..]));
        }
        let mut longest = Table::new(["longest", "since", "until", "pid", "tid", "name"]);
        for slice in &self.durations.longest {
            let [since, until] = self.window(slice).map(Cell::plain);
            let [pid, tid] = [&slice.pid, &slice.tid].map(|id| Cell::new(String::from_utf8_lossy(id), Emphasis::Faint));
            let thread = if slice.thread.is_empty() { Vec::new() } else { [b"  [", &slice.thread[..], b"]"].concat() };
            let file = self.file_of(slice).map_or(String::new(), |file| format!("  in {file}"));
            let name = [&slice.name[..], &thread, file.as_bytes()].concat();
            longest.push(Row::new(vec![format.cell(slice.duration.micros()), since, until, pid, tid], name));
        }
        (names, (!self.durations.longest.is_empty()).then_some(longest))
    }

    /// Formats a slice's start and end, counted from the start of its trace. The end is always later than the start.
    pub fn window(&self, slice: &LongSlice) -> [String; 2] {
        let start = slice.start - self.durations.files[slice.file()].origin;
        [start, start + slice.duration.max(Nanos::new(1))].map(|time| format!("{}s", time.seconds()))
    }

    /// Writes the report for people. `next_command` is the suggested command that cuts out the longest slice.
    pub fn write_table(&self, theme: Theme, next_command: Option<String>, output: &mut Output) -> Result<()> {
        let (names, longest) = self.tables(theme);
        let shown = shown_of(self.rows().count(), self.durations.rows.len(), "name");
        let mut text =
            [heading(&(counted(self.durations.slices(), "slice") + &shown), theme), names.text(theme)].concat();
        text.extend(longest.iter().flat_map(|longest| [&b"\n"[..], &longest.text(theme)].concat()));
        if let Some(command) = next_command.filter(|_| !theme.markdown) {
            text.push(b'\n');
            theme.paint(&mut text, Emphasis::Faint, "To see what surrounds the longest:  ");
            text.extend(format!("{command}\n").bytes());
        }
        output.write(&text)
    }

    pub fn write_tsv(&self, output: &mut Output) -> Result<()> {
        writeln!(output, "count\t{}\tname", self.headings().join("\t"))?;
        for row in self.rows() {
            write!(
                output,
                "{}\t{}\t",
                row.count,
                Vec::from_iter(self.figures(row).map(|time| time.to_string())).join("\t")
            )?;
            output.write(&[&tsv_text(&row.name), &b"\n"[..]].concat())?;
        }
        Ok(())
    }

    pub fn write_longest_tsv(&self, output: &mut Output) -> Result<()> {
        writeln!(output, "ts\tdur\tpid\ttid\tname{}", if self.durations.files.len() > 1 { "\tfile" } else { "" })?;
        for slice @ LongSlice { start, duration, pid, tid, name, .. } in &self.durations.longest {
            write!(output, "{}\t{}\t", start.signed_micros(), duration.micros())?;
            let texts = [&pid[..], tid, name].into_iter().chain(self.file_of(slice).map(str::as_bytes));
            output.write(&[bstr::join("\t", texts.map(tsv_text)), b"\n".into()].concat())?;
        }
        Ok(())
    }

    pub fn write_json(&self, has_longest: bool, output: &mut Output) -> Result<()> {
        let mut json = Writer::new(output)?;
        json.open_array("rows")?;
        for row in self.rows() {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(&row.name))?;
            json.member("count", row.count)?;
            for (key, time) in FIGURES.iter().zip(self.figures(row)) {
                json.member(key, ExactNumber(time))?;
            }
            json.close(1)?;
        }
        json.close(1)?;
        if has_longest {
            json.open_array("longest")?;
        }
        for slice @ LongSlice { start, duration, pid, tid, name, .. } in &self.durations.longest {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(name))?;
            json.member("ts", ExactNumber(start.signed_micros()))?;
            json.member("dur", ExactNumber(duration.micros()))?;
            write_id("pid", pid, &mut json)?;
            write_id("tid", tid, &mut json)?;
            if let Some(file) = self.file_of(slice) {
                json.member("file", file)?;
            }
            json.close(1)?;
        }
        json.finish()
    }
}

/// Writes a pid or a tid. Most traces have numbers for these, but some have names.
fn write_id(key: &str, id: &[u8], json: &mut Writer<'_>) -> Result<()> {
    match id.strip_prefix(b"-").unwrap_or(id) {
        [] => json.member(key, ()),
        digits if is_digits(digits) && !matches!(digits, [b'0', _, ..]) => {
            json.member(key, ExactNumber(bstr::BStr::new(id)))
        }
        _ => json.member(key, Text(id)),
    }
}
