//! `fold-info`'s report as JSON.

use serde::Serialize;

use super::InfoReport;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::{Profile, Weight};
use crate::report::weights::NamedWeight;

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
