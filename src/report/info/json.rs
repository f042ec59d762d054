//! `fold-info`'s report as JSON.

use super::InfoReport;
use crate::analysis::inventory::Shares;
use crate::io::{Output, Result};
use crate::json::{array, quoted};

impl InfoReport<'_> {
    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let or_null = |text: Option<String>| text.unwrap_or_else(|| "null".into());
        let shares = |key: &str, shares: Shares<'_>| {
            array(
                shares.into_iter().map(|(name, weight)| format!("{{\"{key}\":{},\"weight\":{weight}}}", quoted(name))),
            )
        };
        let seconds = or_null(self.inventory.timeline.length().map(|length| length.seconds().to_string()));
        write!(output, "{{\"format\":{},\"seconds\":{seconds}", quoted(self.formats.join("+").as_bytes()))?;
        let metrics = self.inventory.metrics(self.tables).into_iter().map(|(metric, tally)| {
            let unit = or_null(self.unit_of(metric, tally.samples).map(|unit| quoted(unit.name().as_bytes())));
            let is_known = tally.samples > 0 || tally.weight.is_zero();
            let samples = or_null(is_known.then(|| tally.samples.to_string()));
            format!(
                "{{\"name\":{},\"unit\":{unit},\"total\":{},\"samples\":{samples}}}",
                quoted(&metric.name),
                tally.weight
            )
        });
        write!(output, ",\n\"metrics\":{}", array(metrics))?;
        let labels = self
            .inventory
            .labels(self.tables)
            .into_iter()
            .map(|(key, values)| format!("\n{}:{}", quoted(key), shares("value", values)));
        write!(output, ",\n\"labels\":{{{}}}", Vec::from_iter(labels).join(","))?;
        write!(output, ",\n\"modules\":{}", shares("name", self.inventory.modules(self.tables)))?;
        let parts = self.inventory.timeline.parts(&self.tables.frames).into_iter().map(|part| {
            let hottest = or_null(part.hottest.map(|(leaf, _)| quoted(self.tables.frames.name(leaf))));
            format!("\n{{\"start\":{},\"weight\":{},\"hottest\":{hottest}}}", part.start.seconds(), part.weight)
        });
        writeln!(output, ",\n\"timeline\":{}}}", array(parts))
    }
}
