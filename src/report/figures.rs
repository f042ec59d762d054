//! Weights and shares as table cells.

use super::table::Cell;
use super::{Emphasis, Theme};
use crate::io::text::grouped;
use crate::profile::{Profile, Weight};

const BAR_WIDTH: usize = 8;

/// Writes one profile's weights so that their decimal points line up.
#[derive(Clone, Copy)]
pub struct WeightColumn {
    decimals: usize,
}

impl WeightColumn {
    pub fn of(profile: &Profile) -> WeightColumn {
        let weights = profile.stacks.iter().flat_map(|(_, tally)| [tally.weight, tally.before]);
        WeightColumn { decimals: weights.map(Weight::decimals).max().unwrap_or(0) }
    }

    pub fn cell(self, weight: Weight) -> Cell {
        let with_point = |decimals: usize| decimals + usize::from(decimals > 0);
        let padding = with_point(self.decimals).saturating_sub(with_point(weight.decimals()));
        Cell::new(
            grouped(weight) + &" ".repeat(padding),
            if weight.is_zero() { Emphasis::Faint } else { Emphasis::Plain },
        )
    }
}

pub fn percent(share: f64) -> Cell {
    Cell::new(format!("{:.1}%", 100.0 * share), Emphasis::Heat(share))
}

pub fn bar(share: f64, theme: Theme) -> Cell {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * (8 * BAR_WIDTH) as f64).round() as usize;
    let bar =
        if theme.ascii { "#".repeat((eighths + 4) / 8) } else { "█".repeat(eighths / 8) + EIGHTHS[eighths % 8] };
    Cell::new(format!("{bar:BAR_WIDTH$}"), Emphasis::Heat(share))
}

/// A weight with the profile's unit, where it has one: `1,024 bytes`.
pub fn amount(weight: Weight, profile: &Profile) -> String {
    profile.unit.as_ref().map_or_else(|| grouped(weight), |unit| format!("{} {unit}", grouped(weight)))
}

/// The line above a table, and a blank one.
pub fn heading(text: &str, theme: Theme) -> Vec<u8> {
    let mut line = Vec::new();
    theme.paint(&mut line, Emphasis::Strong, text);
    line.extend(b"\n\n");
    line
}
