//! `fold-top`'s report: self and total weight by function.

use super::table::{Cell, Row, Table, tsv_text};
use super::weights::{NamedWeight, WeightFormat, bar, heading, percent, shown_of};
use super::{Emphasis, Theme};
use crate::analysis::figures::Figures;
use crate::analysis::ranking::{Entry, Query, Ranking, SortBy};
use crate::io::text::grouped;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::{GroupId, Profile, Weight};

pub struct TopReport<'a> {
    pub profile: &'a Profile,
    pub query: &'a Query,
    pub ranking: &'a Ranking<'a>,
}

impl TopReport<'_> {
    /// `bars` is the theme to draw the bars in, or `None` for a table without them.
    fn table(&self, format: WeightFormat<'_>, bars: Option<Theme>) -> Table<'_> {
        let [own, total] = ["self", "total"].map(|name| format.header(name));
        let times = ["self time", "total time"].into_iter().filter(|_| self.query.interval.is_some());
        let headers = [&own, "self%", &total, "total%"].into_iter().chain(times).chain(bars.map(|_| ""));
        let mut table = Table::new(headers.chain(["name"]));
        let whole = self.profile.total();
        let pair = |weight: Weight| [format.cell(weight), percent(weight.share_of(whole))];
        let time = |seconds: Weight| Cell::plain(format!("{} s", grouped(format!("{:.3}", seconds.to_f64()))));
        for Entry { id, figures, seconds, callers, callees } in self.ranking.entries() {
            let mut cells: Vec<Cell> = [figures.own, figures.total].into_iter().flat_map(pair).collect();
            cells.extend(seconds.iter().flat_map(|seconds| [time(seconds.own), time(seconds.total)]));
            let shown = if self.query.sort == SortBy::Total { figures.total } else { figures.own };
            cells.extend(bars.map(|theme| bar(shown.share_of(whole), theme)));
            let emphasis = if self.query.peek.is_some() { Emphasis::Strong } else { Emphasis::Plain };
            table.push(Row { emphasis, ..Row::new(cells, self.ranking.name(id)) });
            for (relation, others) in [("  called by ", callers), ("  calls ", callees)] {
                for &(other, weight) in others.iter().take(self.query.limit) {
                    let cells = [Cell::plain(""), Cell::plain("")].into_iter().chain(pair(weight)).collect();
                    table.push(Row { lead: relation.into(), ..Row::new(cells, self.ranking.name(other)) });
                }
                if others.len() > self.query.limit {
                    table.push(Row { lead: relation.into(), ..Row::more(others.len() - self.query.limit) });
                }
            }
        }
        table
    }

    pub fn write_table(&self, theme: Theme, output: &mut Output) -> Result<()> {
        let format = WeightFormat::of(self.profile, theme);
        let names = shown_of(self.ranking.entries().len(), self.ranking.count_with_weight, "name");
        output.write(&heading(&format.total_with(self.profile, &names), theme))?;
        output.write(&self.table(format, (!theme.markdown).then_some(theme)).text(theme))
    }

    pub fn write_tsv(&self, output: &mut Output) -> Result<()> {
        let times = if self.query.interval.is_some() { "\tself_seconds\ttotal_seconds" } else { "" };
        writeln!(output, "self\ttotal\tname{times}")?;
        for Entry { id, figures, seconds, .. } in self.ranking.entries() {
            write!(output, "{}\t{}\t", figures.own, figures.total)?;
            output.write(&tsv_text(self.ranking.name(id)))?;
            if let Some(Figures { own, total }) = seconds {
                write!(output, "\t{own}\t{total}")?;
            }
            output.write(b"\n")?;
        }
        Ok(())
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let calls = |others: &[(GroupId, Weight)]| {
            Vec::from_iter(others.iter().map(|&(id, weight)| NamedWeight::new(self.ranking.name(id), weight)))
        };
        let mut json = Writer::new(output)?;
        json.member("total", self.profile.total())?;
        json.open_array("rows")?;
        for Entry { id, figures, seconds, callers, callees } in self.ranking.entries() {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(self.ranking.name(id)))?;
            json.member("self", figures.own)?;
            json.member("total", figures.total)?;
            if let Some(Figures { own, total }) = seconds {
                json.member("self_seconds", own)?;
                json.member("total_seconds", total)?;
            }
            if self.query.peek.is_some() {
                json.member("callers", calls(callers))?;
                json.member("callees", calls(callees))?;
            }
            json.close(1)?;
        }
        json.finish()
    }
}
