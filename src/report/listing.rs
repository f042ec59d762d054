//! `fold-top --list`'s report: functions' source, with the weight of each line.

use bstr::ByteSlice;

use super::table::{Cell, Layout, Row, Table, markdown_text, tsv_text};
use super::weights::{NamedWeight, WeightFormat, bar, heading, percent, shown_of};
use super::{Emphasis, Theme};
use crate::analysis::figures::Figures;
use crate::analysis::listing::{ExcerptRow, Line, Listing, NO_LINE};
use crate::io::text::printable;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::native::SourceFile;
use crate::profile::{Frames, Profile, Weight};
use crate::symbol::label::fit;

/// This many lines without weight are shown on either side of one with weight.
pub(super) const CONTEXT: u32 = 3;
const MAX_CALLEES: usize = 3;
/// A line's callees start no further right than this column, unless the line itself is longer.
const MAX_CALLEE_COLUMN: usize = 60;
/// With less room than this beside a line, its callees are written below it.
const MIN_CALLEE_ROOM: usize = 24;
const MIN_NAME_ROOM: usize = 12;
/// A narrower terminal has no room for bars beside the source.
const MIN_WIDTH_FOR_BARS: usize = 120;
pub const UNKNOWN_LINE: &str = "(code with no line)";

pub struct ListingReport<'a> {
    pub profile: &'a Profile,
    /// The listings that are shown, each with its source file.
    pub listings: Vec<(&'a Listing, &'a SourceFile)>,
    /// The number of listings before the limit.
    pub count: usize,
}

impl ListingReport<'_> {
    fn frames(&self) -> &Frames {
        &self.profile.tables.frames
    }

    pub fn write_table(&self, theme: Theme, output: &mut Output) -> Result<()> {
        let format = WeightFormat::of(self.profile, theme);
        let summary = format.total_with(self.profile, &shown_of(self.listings.len(), self.count, "listing"));
        let mut text = heading(&summary, theme);
        text.pop();
        for &(listing, source) in &self.listings {
            let [own, total] = [listing.figures.own, listing.figures.total].map(|weight| {
                format!("{} ({:.1}%)", format.short(weight), 100.0 * weight.share_of(self.profile.total()))
            });
            let table = self.table(listing, source, format, theme);
            add_listing(listing, self.frames(), &format!("self {own}, total {total}"), &table, theme, &mut text);
        }
        output.write(&text)
    }

    fn table(&self, listing: &Listing, source: &SourceFile, format: WeightFormat<'_>, theme: Theme) -> Table<'_> {
        let has_bars = !theme.markdown && theme.width.is_none_or(|width| width >= MIN_WIDTH_FOR_BARS);
        let [own, total] = ["self", "total"].map(|name| format.header(name));
        let headers = [&own, &total, "%"].into_iter().chain(has_bars.then_some("")).chain(["line", "source"]);
        let headers = Vec::from_iter(headers.map(String::from));
        let excerpt = listing.excerpt(CONTEXT, source.length());
        let texts = source.shown(excerpt.iter().map(|&row| listing.number(row)));
        let hottest = listing.hottest();
        let mut layout = Layout::new(&headers, theme);
        let mut rows = Vec::new();
        for (&row, text) in excerpt.iter().zip(texts) {
            let mut cells = Vec::from_iter(headers[2..].iter().map(|_| Cell::plain("")));
            let (number, emphasis, line) = match row {
                ExcerptRow::Gap => (theme.glyph("⋮", ":").into(), Emphasis::Faint, None),
                ExcerptRow::Cold(number) => (number.to_string(), Emphasis::Faint, None),
                ExcerptRow::WithWeight(place) => {
                    let line = &listing.lines[place];
                    let share = line.figures.total.share_of(listing.figures.total);
                    cells = vec![format.cell(line.figures.own), format.cell(line.figures.total), percent(share)];
                    cells.extend(has_bars.then(|| bar(share, theme)));
                    match line.number {
                        NO_LINE => ("?".into(), Emphasis::Faint, Some(line)),
                        number if place == hottest => {
                            (format!("{} {number}", theme.glyph("▶", ">")), Emphasis::Alarm, Some(line))
                        }
                        number => (number.to_string(), Emphasis::Heat(share), Some(line)),
                    }
                }
            };
            cells.push(Cell::new(number, emphasis));
            layout.widen(&cells);
            let text = if line.is_some_and(|line| line.number == NO_LINE) { UNKNOWN_LINE.into() } else { text };
            rows.push((Row { emphasis, ..Row::new(cells, text) }, line.filter(|line| !line.callees.is_empty())));
        }
        let room = theme.width.map_or(usize::MAX, |width| width.saturating_sub(layout.figures_width()));
        let mut table = Table::new(&headers);
        self.add_with_callees(rows, room, theme, &mut table);
        table
    }

    /// Adds the rows to the table. `room` is the width for the source and the callees together.
    fn add_with_callees<'t>(
        &self,
        rows: Vec<(Row<'t>, Option<&Line>)>,
        room: usize,
        theme: Theme,
        table: &mut Table<'t>,
    ) {
        let widths = rows.iter().filter(|(_, line)| line.is_some()).map(|(row, _)| Theme::columns(&row.name));
        let widest = MAX_CALLEE_COLUMN.min(room.saturating_sub(2 * MIN_CALLEE_ROOM));
        let column = widths.filter(|&width| width <= widest).max().unwrap_or(0);
        for (mut row, line) in rows {
            let Some(line) = line else {
                table.push(row);
                continue;
            };
            let used = Theme::columns(&row.name);
            let start = if used == 0 { 0 } else { used.max(column) + 2 };
            let remark = |start: usize, blanks: usize| {
                let callees = callees_text(line, self.frames(), room.saturating_sub(start + 2));
                format!("{:blanks$}{} {callees}", "", theme.glyph("→", ">")).into_bytes()
            };
            if room >= start + MIN_CALLEE_ROOM {
                row.remark = remark(start, start - used);
                table.push(row);
            } else {
                let indent = row.name.find_not_byteset(" ").unwrap_or(0).min(room / 4) + 2;
                table.push(row);
                table.push(Row { remark: remark(indent, indent), ..Row::new(Vec::new(), Vec::new()) });
            }
        }
    }

    pub fn write_tsv(&self, output: &mut Output) -> Result<()> {
        writeln!(output, "self\ttotal\tname\tfile\tline\ttext")?;
        for &(listing, source) in &self.listings {
            let [name, file] = [listing.name(self.frames()), listing.file(self.frames())].map(tsv_text);
            for Line { number, figures, .. } in &listing.lines {
                let text = tsv_text(source.line(*number).unwrap_or_default().trim_ascii());
                write!(output, "{}\t{}\t", figures.own, figures.total)?;
                output.write(&[&name[..], &file, number.to_string().as_bytes(), &text].join(&b'\t'))?;
                output.write(b"\n")?;
            }
        }
        Ok(())
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let frames = self.frames();
        let mut json = Writer::new(output)?;
        json.member("total", self.profile.total())?;
        json.open_array("listings")?;
        for &(listing, source) in &self.listings {
            let json_line = |line: u32, Figures { own, total }, callees: &[_]| {
                let callee = |&(frame, weight)| NamedWeight::new(frames.info(frame).name, weight);
                JsonLine {
                    line,
                    own,
                    total,
                    text: source.line(line).map(Text),
                    callees: callees.iter().map(callee).collect(),
                }
            };
            let mut lines =
                Vec::from_iter(listing.excerpt(CONTEXT, source.length()).into_iter().filter_map(|row| match row {
                    ExcerptRow::WithWeight(place) => {
                        let line = &listing.lines[place];
                        Some(json_line(line.number, line.figures, &line.callees))
                    }
                    ExcerptRow::Cold(number) => Some(json_line(number, Figures::default(), &[])),
                    ExcerptRow::Gap => None,
                }));
            lines.sort_by_key(|line| line.line);
            json.on_new_line().open_object(None)?;
            json.member("name", Text(listing.name(frames)))?;
            json.member("file", Text(listing.file(frames)))?;
            json.member("self", listing.figures.own)?;
            json.member("total", listing.figures.total)?;
            json.rows("lines", lines)?;
            json.close(1)?;
        }
        json.finish()
    }
}

/// Appends a function's name, its `figures` and its file, and then the table of its lines.
pub(super) fn add_listing(
    listing: &Listing,
    frames: &Frames,
    figures: &str,
    table: &Table<'_>,
    theme: Theme,
    text: &mut Vec<u8>,
) {
    let [name, file] = [listing.name(frames), listing.file(frames)];
    let figures = format!("{figures}, in ");
    text.push(b'\n');
    if theme.markdown {
        text.extend([b"**", &markdown_text(name)[..], b"**: ", figures.as_bytes(), &markdown_text(file)].concat());
    } else {
        theme.paint(text, Emphasis::Strong, theme.fit(name, 0));
        text.extend(format!("\n{figures}").bytes());
        theme.paint(text, Emphasis::Good, theme.fit(file, figures.len()));
    }
    text.extend(b"\n\n");
    table.text(theme).lines().for_each(|line| text.extend([line.trim_ascii_end(), b"\n"].concat()));
}

#[derive(serde::Serialize)]
struct JsonLine<'a> {
    line: u32,
    #[serde(rename = "self")]
    own: Weight,
    total: Weight,
    text: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    callees: Vec<NamedWeight<'a>>,
}

/// Lists what a line calls, in `room` columns. If it has several callees, each comes with its share of the line.
pub fn callees_text(line: &Line, frames: &Frames, room: usize) -> String {
    let mut text = String::new();
    for (place, &(callee, weight)) in line.callees.iter().enumerate() {
        let share = match line.callees.len() {
            1 => String::new(),
            _ => format!(" {:.0}%", 100.0 * weight.share_of(line.figures.total)),
        };
        let more = if place + 1 < line.callees.len() { ", …".len() } else { 0 };
        let left = room.saturating_sub(Theme::columns(text.as_bytes()) + share.len() + more);
        if place == MAX_CALLEES || place > 0 && left < MIN_NAME_ROOM {
            return text + "…";
        }
        text += &fit(&printable(frames.info(callee).name), left.min(MAX_CALLEE_COLUMN));
        text += &share;
        text += if more > 0 { ", " } else { "" };
    }
    text
}
