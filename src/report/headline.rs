//! The line that says what a profile is: its format, its length, and its weight in which metric.

use bstr::ByteSlice;

use super::units::Scaling;
use super::{Theme, UnitChoice, WeightFormat};
use crate::io::text::counted;
use crate::profile::{ColumnId, Metrics, Profile, Recording, Tally, Weight};

const MAX_METRIC_WIDTH: usize = 100;

pub(super) struct Headline<'a> {
    pub recording: &'a Recording,
    pub metrics: &'a Metrics,
    pub total: Tally,
    pub unfiltered: Weight,
}

impl Headline<'_> {
    pub fn text(&self, format: WeightFormat<'_>) -> String {
        let Tally { weight, samples } = self.total;
        let mut text = format!("{} profile", self.recording.formats.join(" and "));
        if let Some(length) = self.recording.length {
            text += &format!(", {} long", Scaling::of_seconds().text(length.seconds()));
        }
        let amount = format.amount(weight);
        text += &format!(": {amount}");
        if let Some(name) = self.metrics.chosen_name().filter(|name| !amount.as_bytes().ends_with(name)) {
            text += &format!(" of {}", Theme::default().shorten(name, MAX_METRIC_WIDTH).as_bstr());
        }
        if samples > 0 && Weight::from(samples) != weight {
            text += &format!(" in {}", counted(samples, "sample"));
        }
        text + &format.share_left(weight, self.unfiltered)
    }
}

/// `None` for bare counts, of which there is nothing to say.
pub fn headline(profile: &Profile) -> Option<String> {
    let Profile { recording, tables, unit, .. } = profile;
    let total = profile.weights.total(ColumnId::MAIN);
    let format = WeightFormat::new(unit.as_ref(), total.weight, Theme { units: UnitChoice::Auto, ..Theme::default() });
    let headline =
        Headline { recording, metrics: &tables.metrics, total, unfiltered: profile.unfiltered(ColumnId::MAIN) };
    (unit.is_some() || recording.length.is_some() || tables.metrics.chosen_name().is_some())
        .then(|| headline.text(format))
}
