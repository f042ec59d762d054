//! The line that says what a profile is: its format, its length, and its weight in which metric.

use bstr::ByteSlice;

use super::weights::Scaling;
use super::{Theme, UnitChoice, WeightFormat};
use crate::io::text::counted;
use crate::profile::{ColumnId, Profile, Tally, Weight};

const MAX_METRIC_WIDTH: usize = 100;

pub(super) fn headline_with<W>(
    profile: &Profile<W>,
    Tally { weight, samples }: Tally,
    format: WeightFormat<'_>,
) -> String {
    let mut text = format!("{} profile", profile.recording.formats.join(" and "));
    if let Some(length) = profile.recording.length {
        text += &format!(", {} long", Scaling::of_seconds().text(length.seconds()));
    }
    let amount = format.amount(weight);
    text += &format!(": {amount}");
    if let Some(name) = profile.tables.metrics.chosen_name().filter(|name| !amount.as_bytes().ends_with(name)) {
        text += &format!(" of {}", Theme::default().shorten(name, MAX_METRIC_WIDTH).as_bstr());
    }
    if samples > 0 && Weight::from(samples) != weight {
        text += &format!(" in {}", counted(samples, "sample"));
    }
    text + &format.share_left(weight, profile.unfiltered(ColumnId::MAIN))
}

/// Returns `None` for bare counts, about which there is nothing to say.
pub fn headline(profile: &Profile) -> Option<String> {
    let Profile { recording, tables, unit, .. } = profile;
    let total = profile.weights.total(ColumnId::MAIN);
    let format = WeightFormat::new(unit.as_ref(), total.weight, Theme { units: UnitChoice::Auto, ..Theme::default() });
    let says_something = unit.is_some() || recording.length.is_some() || tables.metrics.chosen_name().is_some();
    says_something.then(|| headline_with(profile, total, format))
}
