//! Weights and shares, in table cells and in headings.

use super::table::{Cell, markdown_text};
use super::units::Scaling;
use super::{Emphasis, Theme};
use crate::io::text::{counted, grouped};
use crate::json::{Digits, Text};
use crate::profile::{ColumnId, Profile, Unit, Weight};

const BAR_WIDTH: usize = 8;

/// Writes weights of one unit so that they line up.
#[derive(Clone, Copy)]
pub struct WeightFormat<'a> {
    unit: Option<&'a Unit>,
    scaling: Option<Scaling>,
    /// The most that any weight has.
    decimals: usize,
}

impl<'a> WeightFormat<'a> {
    /// `total` is the largest weight that will be shown.
    pub fn new(unit: Option<&'a Unit>, total: Weight, theme: Theme) -> WeightFormat<'a> {
        WeightFormat { unit, scaling: Scaling::new(theme.units, unit, total), decimals: total.decimals() }
    }

    pub fn of(profile: &'a Profile, theme: Theme) -> WeightFormat<'a> {
        let weights = &profile.weights;
        let all = weights.columns().flat_map(|column| weights.tallies(column)).map(|(_, tally)| tally.weight);
        let decimals = all.map(Weight::decimals).max().unwrap_or(0);
        WeightFormat { decimals, ..WeightFormat::new(profile.unit.as_ref(), profile.total(), theme) }
    }

    pub fn is_scaled(self) -> bool {
        self.scaling.is_some()
    }

    pub fn cell(self, weight: Weight) -> Cell {
        let text = match self.scaling {
            Some(scaling) => {
                let (number, suffix) = scaling.split(weight);
                format!("{number} {suffix:0$}", scaling.widest_suffix())
            }
            None => {
                let with_point = |decimals: usize| decimals + usize::from(decimals > 0);
                grouped(weight) + &" ".repeat(with_point(self.decimals).saturating_sub(with_point(weight.decimals())))
            }
        };
        Cell::new(text, if weight.is_zero() { Emphasis::Faint } else { Emphasis::Plain })
    }

    /// A weight with no padding: `1,024`, `1.0 KiB`.
    pub fn short(self, weight: Weight) -> String {
        self.scaling.map_or_else(|| grouped(weight), |scaling| scaling.text(weight))
    }

    /// A weight with its unit, where it has one: `1,024 bytes`, `1.0 KiB`.
    pub fn amount(self, weight: Weight) -> String {
        let number = self.short(weight);
        match self.unit {
            Some(unit) if !self.scaling.is_some_and(Scaling::names_the_unit) => format!("{number} {unit}"),
            _ => number,
        }
    }

    /// A heading: the profile's total, something more, and what part of the whole a filter has left.
    pub fn total_with(self, profile: &Profile, more: &str) -> String {
        let left = self.share_left(profile.total(), profile.unfiltered(ColumnId::MAIN));
        format!("Total {}{more}{left}", self.amount(profile.total()))
    }

    /// What a heading adds where a filter has left `kept` of `whole`.
    pub fn share_left(self, kept: Weight, whole: Weight) -> String {
        // Scaling rounds each stack, so the sum of them all may fall a little short of the scaled whole.
        if kept >= whole || (whole - kept).to_f64() < 1e-6 && kept.share_of(whole) > 0.9995 {
            return String::new();
        }
        format!("; {:.1}% of the whole {}", 100.0 * kept.share_of(whole), self.amount(whole))
    }
}

/// `; 25 of 1,000 names`, or `; 12 names` if all are shown.
pub fn shown_of(shown: usize, all: usize, noun: &str) -> String {
    if shown < all {
        format!("; {} of {}", grouped(shown), counted(all, noun))
    } else {
        format!("; {}", counted(all, noun))
    }
}

pub fn percent(share: f64) -> Cell {
    Cell::new(format!("{:.1}%", 100.0 * share), Emphasis::Heat(share))
}

pub fn bar(share: f64, theme: Theme) -> Cell {
    Cell::new(bar_text(share, theme), Emphasis::Heat(share))
}

pub fn bar_text(share: f64, theme: Theme) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share * (8 * BAR_WIDTH) as f64).round() as usize;
    let bar =
        if theme.ascii { "#".repeat((eighths + 4) / 8) } else { "█".repeat(eighths / 8) + EIGHTHS[eighths % 8] };
    format!("{bar:BAR_WIDTH$}")
}

/// The line above a table, and a blank one.
pub fn heading(text: &str, theme: Theme) -> Vec<u8> {
    let mut line = Vec::new();
    match theme.markdown {
        true => line = markdown_text(text.as_bytes()),
        false => theme.paint(&mut line, Emphasis::Strong, text),
    }
    line.extend(b"\n\n");
    line
}

/// `{"name": …, "weight": …}`.
#[derive(serde::Serialize)]
pub struct NamedWeight<'a> {
    name: Text<'a>,
    weight: Weight,
}

impl NamedWeight<'_> {
    pub fn new(name: &[u8], weight: Weight) -> NamedWeight<'_> {
        NamedWeight { name: Text(name), weight }
    }
}

impl serde::Serialize for Weight {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_whole() { serializer.serialize_u128(self.rounded()) } else { Digits(self).serialize(serializer) }
    }
}
