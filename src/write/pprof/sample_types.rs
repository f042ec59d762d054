//! A profile's metrics as pprof's sample types, whose values are whole numbers.

use crate::io::text::listed;
use crate::io::{Advice, Error, Log, Result};
use crate::profile::{ColumnId, Id, MetricId, Profile, RowId, Scale, Unit, Weight, Weights};

pub struct SampleType<'a> {
    pub name: &'a [u8],
    pub unit: &'a str,
    values: Values,
    to_nanoseconds: Option<Scale>,
}

#[derive(Clone, Copy)]
enum Values {
    Chosen,
    /// The numbers of samples behind the chosen weights.
    Counts,
    Other(MetricId),
}

impl Values {
    fn of(self, weights: &Weights, row: RowId) -> Weight {
        match self {
            Values::Chosen => weights.tally(row, ColumnId::MAIN).weight,
            Values::Counts => weights.tally(row, ColumnId::MAIN).samples.min(i64::MAX as u64).into(),
            Values::Other(metric) => weights.other_tally(row, metric).weight,
        }
    }
}

/// The chosen metric comes first. Another that pprof cannot hold is left out, with a note.
pub fn sample_types<'a>(profile: &'a Profile, log: &mut Log) -> Result<Vec<SampleType<'a>>> {
    let Profile { tables, weights, unit, .. } = profile;
    let are_weights_counts = profile.stacks().all(|(_, tally)| tally.weight == tally.samples.into());
    let has_counts = profile.stacks().all(|(_, tally)| tally.samples > 0);
    let name = match (tables.metrics.chosen_name(), unit) {
        (Some(name), _) if name != b"samples" => name,
        (_, Some(time)) if time.seconds().is_some() => b"time",
        (_, Some(size)) if size.name() == "bytes" => b"space",
        (_, Some(unit)) if *unit != Unit::samples() => unit.name().as_bytes(),
        _ if has_counts && !are_weights_counts => b"weight",
        _ => b"samples",
    };
    let mut types = vec![SampleType::new(name, unit.as_ref(), Values::Chosen, weights)];
    types[0].check(weights)?;
    let mut left_out = Vec::new();
    for (id, metric) in tables.metrics.iter().filter(|(_, metric)| !metric.is_chosen) {
        let other = SampleType::new(&metric.name, metric.unit.as_ref(), Values::Other(id), weights);
        if types.iter().all(|known| known.name != other.name) && other.check(weights).is_ok() {
            types.push(other);
        } else {
            left_out.push(other.name);
        }
    }
    if has_counts && types.iter().all(|known| known.name != b"samples") {
        types.push(SampleType::new(b"samples", None, Values::Counts, weights));
    }
    left_out.retain(|&name| types.iter().all(|known| known.name != name));
    if !left_out.is_empty() {
        log.note(format!("pprof holds whole numbers, so the export lacks {}", listed(left_out)));
    }
    Ok(types)
}

impl<'a> SampleType<'a> {
    fn new(name: &'a [u8], unit: Option<&'a Unit>, values: Values, weights: &Weights) -> SampleType<'a> {
        let has_fraction = || (0..weights.len()).any(|row| !values.of(weights, RowId::from_index(row)).is_whole());
        // Seconds are so seldom whole that they are always converted, which keeps the unit the same from run to run.
        let needs_conversion = |unit: &&Unit| unit.name() == "seconds" || unit.is_unusual_time() || has_fraction();
        let to_nanoseconds =
            unit.filter(|unit| unit.seconds().is_some()).filter(needs_conversion).and_then(Unit::nanoseconds);
        let unit = match unit {
            _ if to_nanoseconds.is_some() => "nanoseconds",
            Some(unit) if unit.name().as_bytes() != name || unit.bytes().or(unit.seconds()).is_some() => unit.name(),
            _ => "count",
        };
        SampleType { name, unit, values, to_nanoseconds: to_nanoseconds.map(Scale::whole) }
    }

    fn weight(&self, weights: &Weights, row: RowId) -> Result<Weight> {
        let weight = self.values.of(weights, row);
        match self.to_nanoseconds {
            // A clock has no finer steps, so what is left of a nanosecond comes from floating point or from sharing out.
            Some(scale) => scale
                .apply(weight)
                .map(|nanoseconds| u64::try_from(nanoseconds.rounded()).map_or(nanoseconds, Weight::from)),
            None => Ok(weight),
        }
    }

    pub fn value(&self, weights: &Weights, row: RowId) -> Result<i64> {
        whole(self.weight(weights, row)?)
    }

    /// Each value must fit, and so must their sum.
    fn check(&self, weights: &Weights) -> Result<()> {
        let mut sum = Weight::ZERO;
        for row in (0..weights.len()).map(RowId::from_index) {
            let weight = self.weight(weights, row)?;
            whole(weight)?;
            sum = sum.checked_add(weight)?;
        }
        whole(sum).map(drop)
    }
}

fn whole(weight: Weight) -> Result<i64> {
    let (cause, scale) = match i64::try_from(weight.rounded()) {
        Ok(whole) if weight.is_whole() => return Ok(whole),
        Ok(_) => ("holds whole numbers", "1e9"),
        Err(_) => ("holds numbers under 2^63", "1e-9"),
    };
    Err(Error::failed(format!("pprof {cause}, and {weight} is not one")).advise(Advice::Scale(scale)))
}
