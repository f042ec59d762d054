//! `fold-diff --list`'s report: functions' source, with the weight of each line before and after.

use super::listing::{CONTEXT, UNKNOWN_LINE, add_listing};
use super::table::{Cell, Row, Table};
use super::weights::{WeightFormat, heading, shown_of};
use super::{Emphasis, Theme};
use crate::analysis::diff::totals;
use crate::analysis::figures::Figures;
use crate::analysis::listing::{ExcerptRow, NO_LINE};
use crate::analysis::listing_diff::ListingChange;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::native::SourceFile;
use crate::profile::{Profile, Weight};

pub struct ListingDiffReport<'a> {
    pub profile: &'a Profile,
    /// The listings that are shown, each with its source file.
    pub listings: Vec<(&'a ListingChange, &'a SourceFile)>,
    /// The number of listings before the limit.
    pub count: usize,
}

fn own(sides: [Figures; 2]) -> [Weight; 2] {
    sides.map(|figures| figures.own)
}

fn total(sides: [Figures; 2]) -> [Weight; 2] {
    sides.map(|figures| figures.total)
}

impl ListingDiffReport<'_> {
    pub fn write_table(&self, theme: Theme, output: &mut Output) -> Result<()> {
        let format = WeightFormat::of(self.profile, theme);
        let [before, after] = totals(self.profile).map(|total| format.amount(total));
        let shown = shown_of(self.listings.len(), self.count, "listing");
        let mut text = heading(&format!("Total {before} before, {after} after{shown}"), theme);
        text.pop();
        for &(change, source) in &self.listings {
            let [before, after] = total(change.figures).map(|weight| format.short(weight));
            let figures = format!("total {before} before, {after} after");
            let table = table(change, source, format, theme);
            add_listing(&change.outline, &self.profile.tables.frames, &figures, &table, theme, &mut text);
        }
        output.write(&text)
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let frames = &self.profile.tables.frames;
        let [before, after] = totals(self.profile);
        let mut json = Writer::new(output)?;
        json.member("before", before)?;
        json.member("after", after)?;
        json.open_array("listings")?;
        for &(ListingChange { outline, figures, lines }, source) in &self.listings {
            let json_line = |row| {
                let sides = match row {
                    ExcerptRow::WithWeight(place) => lines[place],
                    ExcerptRow::Cold(_) => Default::default(),
                    ExcerptRow::Gap => return None,
                };
                let line = outline.number(row);
                Some(JsonLine { line, own: own(sides), total: total(sides), text: source.line(line).map(Text) })
            };
            let mut lines = Vec::from_iter(outline.excerpt(CONTEXT, source.length()).into_iter().filter_map(json_line));
            lines.sort_by_key(|line| line.line);
            json.on_new_line().open_object(None)?;
            json.member("name", Text(outline.name(frames)))?;
            json.member("file", Text(outline.file(frames)))?;
            json.member("self", own(*figures))?;
            json.member("total", total(*figures))?;
            json.rows("lines", lines)?;
            json.close(1)?;
        }
        json.finish()
    }
}

fn table(change: &ListingChange, source: &SourceFile, format: WeightFormat<'_>, theme: Theme) -> Table<'static> {
    let outline = &change.outline;
    let excerpt = outline.excerpt(CONTEXT, source.length());
    let texts = source.shown(excerpt.iter().map(|&row| outline.number(row)));
    let weights = ["before", "after", "change"].map(|name| format.header(name));
    let mut table = Table::new(weights.iter().map(String::as_str).chain(["line", "source"]));
    for (&row, mut text) in excerpt.iter().zip(texts) {
        let mut cells = Vec::from(["", "", ""].map(Cell::plain));
        let mut emphasis = Emphasis::Faint;
        if let ExcerptRow::WithWeight(place) = row {
            let [before, after] = total(change.lines[place]);
            cells = vec![format.cell(before), format.cell(after), format.change([before, after])];
            emphasis = Emphasis::Plain;
        }
        let number = match (row, outline.number(row)) {
            (ExcerptRow::Gap, _) => theme.glyph("⋮", ":").into(),
            (_, NO_LINE) => {
                text = UNKNOWN_LINE.into();
                "?".into()
            }
            (_, number) => number.to_string(),
        };
        cells.push(Cell::new(number, emphasis));
        table.push(Row { emphasis, ..Row::new(cells, text) });
    }
    table
}

#[derive(serde::Serialize)]
struct JsonLine<'a> {
    line: u32,
    #[serde(rename = "self")]
    own: [Weight; 2],
    total: [Weight; 2],
    text: Option<Text<'a>>,
}
