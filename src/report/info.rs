//! `fold-info`'s report, as one screen of text or as JSON: what a recording holds, and where to look next.

use bstr::ByteSlice;
use serde::Serialize;

use super::headline::headline_with;
use super::table::{Cell, Row, Table};
use super::weights::{NamedWeight, WeightFormat, bar, heading, percent};
use super::{Emphasis, Theme};
use crate::analysis::inventory::{Inventory, Part, Shares};
use crate::io::text::{escape_controls, grouped};
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::{Metric, Profile, Unit, Weight, keys};

/// The width of the lines when the output is not a terminal.
const PIPE_WIDTH: usize = 100;
const MAX_METRICS: usize = 6;
const MAX_KEYS: usize = 8;
const MAX_FUNCTIONS: usize = 8;
const MAX_VALUE_WIDTH: usize = 32;
/// The name of the modules' row among the labels' rows. The brackets keep it apart from any key.
const MODULE: &[u8] = b"(module)";

pub struct InfoReport<'a> {
    pub profile: &'a Profile<Inventory>,
    /// Under `--count`, every metric that counts its samples is a number of samples.
    pub is_counted: bool,
}

impl InfoReport<'_> {
    fn unit_of(&self, metric: &Metric, samples: u64) -> Option<Unit> {
        match metric.is_chosen {
            true => self.profile.unit.clone(),
            false if self.is_counted && samples > 0 => Some(Unit::samples()),
            false => metric.unit.clone(),
        }
    }

    /// `flag` is the flag that picks a metric. `next_commands` returns the commands to suggest, the most useful first.
    pub fn write_text(
        &self,
        theme: Theme,
        flag: &str,
        next_commands: impl Fn(&[Part<'_>]) -> Vec<String>,
        output: &mut Output,
    ) -> Result<()> {
        let theme = Theme { width: theme.width.or(Some(PIPE_WIDTH)), ..theme };
        let format = WeightFormat::new(self.profile.unit.as_ref(), self.profile.weights.total.weight, theme);
        let parts = self.profile.timeline();
        let shares = self.shares();
        output.write(&heading(&headline_with(self.profile, self.profile.weights.total, format), theme))?;
        let mut sections = Vec::from_iter(self.metrics_table(flag, theme));
        sections.extend((!shares.is_empty()).then(|| self.shares_table(&shares, theme)));
        sections.push(if parts.is_empty() {
            self.functions_table(format, theme)
        } else {
            self.timeline_table(&parts, format, theme)
        });
        for section in sections {
            output.write(&section.text(theme))?;
            output.write(b"\n")?;
        }
        for (lead, command) in ["Try  ", "or   "].iter().zip(next_commands(&parts)) {
            let mut line = Vec::new();
            theme.paint(&mut line, Emphasis::Faint, lead);
            theme.paint(&mut line, Emphasis::Plain, command);
            line.push(b'\n');
            output.write(&line)?;
        }
        Ok(())
    }

    /// Returns `None` if the chosen metric is the only one.
    fn metrics_table(&self, flag: &str, theme: Theme) -> Option<Table<'_>> {
        let mut others = self.profile.metrics();
        others.retain(|(metric, _)| !metric.is_chosen);
        let mut table = Table::new(["total", "samples", &format!("other metrics, for {flag}")]);
        for &(metric, tally) in others.iter().take(MAX_METRICS) {
            let unit = self.unit_of(metric, tally.samples);
            let total = WeightFormat::new(unit.as_ref(), tally.weight, theme).amount(tally.weight);
            let samples = if tally.samples > 0 { grouped(tally.samples) } else { String::new() };
            table.push(Row::new(vec![Cell::plain(total), Cell::plain(samples)], &metric.name[..]));
        }
        if others.len() > MAX_METRICS {
            table.push(Row::more(others.len() - MAX_METRICS));
        }
        (!others.is_empty()).then_some(table)
    }

    /// Returns the shares of each label's values, and then those of the modules.
    fn shares(&self) -> Vec<(&[u8], Shares<'_>)> {
        let mut shares = self.profile.labels();
        // Some formats have one name for both the process and the thread, which is shown only once.
        let processes = shares.iter().find(|(key, _)| *key == keys::PROCESS).map(|(_, values)| values.clone());
        shares.retain(|(key, values)| *key != keys::THREAD || Some(values) != processes.as_ref());
        let modules = self.profile.modules();
        if !modules.is_empty() {
            shares.insert(shares.len().min(MAX_KEYS - 1), (MODULE, modules));
        }
        shares
    }

    fn shares_table(&self, shares: &[(&[u8], Shares<'_>)], theme: Theme) -> Table<'_> {
        let short = |text: &[u8]| theme.shorten(text, MAX_VALUE_WIDTH).into_owned();
        let shown = &shares[..shares.len().min(MAX_KEYS)];
        let key_width = shown.iter().map(|(key, _)| Theme::columns(&short(key))).max().unwrap_or(0);
        let room = theme.width.unwrap_or(PIPE_WIDTH).saturating_sub(key_width + "  1,000,000  ".len());
        let mut table = Table::new(["", "values", "heaviest"]);
        for (key, values) in shown {
            let mut line = Vec::new();
            for &(value, weight) in values {
                let share = format!(" {:.1}%", 100.0 * weight.share_of(self.profile.weights.total.weight));
                let item = [if line.is_empty() { &b""[..] } else { b", " }, &short(value), share.as_bytes()].concat();
                if !line.is_empty() && Theme::columns(&line) + Theme::columns(&item) > room {
                    break;
                }
                line.extend(item);
            }
            let key = Cell::new(escape_controls(&short(key)).to_str_lossy(), Emphasis::Strong);
            table.push(Row::new(vec![key, Cell::plain(grouped(values.len()))], line));
        }
        if shares.len() > MAX_KEYS {
            table.push(Row::more(shares.len() - MAX_KEYS));
        }
        table
    }

    fn timeline_table<'p>(&self, parts: &[Part<'p>], format: WeightFormat<'_>, theme: Theme) -> Table<'p> {
        let busiest = parts.iter().map(|part| part.weight).max().unwrap_or_default();
        let mut table = Table::new(["from", "weight", "", "self%", "hottest function"]);
        for part in parts {
            let start = Cell::plain(part.start.to_string());
            let mut cells = vec![start, format.cell(part.weight), bar(part.weight.share_of(busiest), theme)];
            cells.extend(part.hottest.map(|(_, weight)| percent(weight.share_of(part.weight))));
            table.push(Row::new(cells, part.hottest.map_or(&[][..], |(name, _)| name)));
        }
        table
    }

    fn functions_table(&self, format: WeightFormat<'_>, theme: Theme) -> Table<'_> {
        let mut table = Table::new(["self", "self%", "", "hottest functions"]);
        for (name, weight) in
            self.profile.leaves_by(|frames, leaf| Some(frames.name(leaf))).into_iter().take(MAX_FUNCTIONS)
        {
            let share = weight.share_of(self.profile.weights.total.weight);
            table.push(Row::new(vec![format.cell(weight), percent(share), bar(share, theme)], name));
        }
        table
    }
}

#[derive(Serialize)]
struct MetricJson<'a> {
    name: Text<'a>,
    unit: Option<String>,
    total: Weight,
    samples: Option<u64>,
}

#[derive(Serialize)]
struct ValueJson<'a> {
    value: Text<'a>,
    weight: Weight,
}

#[derive(Serialize)]
struct PartJson<'a> {
    start: Weight,
    weight: Weight,
    hottest: Option<Text<'a>>,
}

impl InfoReport<'_> {
    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let profile @ Profile { recording, .. } = self.profile;
        let mut json = Writer::new(output)?;
        json.member("format", recording.formats.join("+"))?;
        json.member("seconds", recording.length.filter(|_| recording.has_times).map(|length| length.seconds()))?;
        let metrics = profile.metrics().into_iter().map(|(metric, tally)| MetricJson {
            name: Text(&metric.name),
            unit: self.unit_of(metric, tally.samples).map(|unit| unit.name().into()),
            total: tally.weight,
            samples: (tally.samples > 0 || tally.weight.is_zero()).then_some(tally.samples),
        });
        json.on_new_line().member("metrics", Vec::from_iter(metrics))?;
        json.on_new_line().open_object(Some("labels"))?;
        for (key, values) in profile.labels() {
            let values = values.into_iter().map(|(value, weight)| ValueJson { value: Text(value), weight });
            json.on_new_line().member(key, Vec::from_iter(values))?;
        }
        json.close(1)?;
        let modules = profile.modules().into_iter().map(|(name, weight)| NamedWeight::new(name, weight));
        json.on_new_line().member("modules", Vec::from_iter(modules))?;
        let parts = profile.timeline().into_iter().map(|part| PartJson {
            start: part.start.seconds(),
            weight: part.weight,
            hottest: part.hottest.map(|(name, _)| Text(name)),
        });
        json.on_new_line().rows("timeline", parts)?;
        json.finish()
    }
}
