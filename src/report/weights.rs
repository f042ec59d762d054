//! Formats weights and shares for table cells and headings, in units that a person can read: `126.9 s`, and not
//! `126,915,199,306`.

use std::cmp::Ordering;

use std::str::FromStr;

use super::table::{Cell, markdown_text};
use super::{Emphasis, Theme};
use crate::io::text::{counted, grouped};
use crate::json::{ExactNumber, Text};
use crate::profile::{ColumnId, Profile, Unit, Weight};

const BAR_WIDTH: usize = 8;

/// Writes weights of one unit so that they line up.
#[derive(Clone, Copy)]
pub struct WeightFormat<'a> {
    unit: Option<&'a Unit>,
    scaling: Option<Scaling>,
    /// The most decimals that any of the weights has.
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

    /// Returns the header of a column of weights. It has their unit, where the cells are bare numbers of time or memory.
    pub fn header(self, name: &str) -> String {
        match self.unit.and_then(Unit::symbol) {
            Some(symbol) if !self.is_scaled() => format!("{name} ({symbol})"),
            _ => name.into(),
        }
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

    /// Formats a weight with no padding, such as `1,024` or `1.0 KiB`.
    pub fn short(self, weight: Weight) -> String {
        self.scaling.map_or_else(|| grouped(weight), |scaling| scaling.text(weight))
    }

    /// Formats the change from one weight to another, with its sign.
    pub fn change(self, [before, after]: [Weight; 2]) -> Cell {
        match after.cmp(&before) {
            Ordering::Greater => Cell::new(format!("+{}", self.short(after - before)), Emphasis::Alarm),
            Ordering::Less => Cell::new(format!("-{}", self.short(before - after)), Emphasis::Good),
            Ordering::Equal => Cell::new("0", Emphasis::Faint),
        }
    }

    /// Formats a weight with its unit, if it has one: `1,024 bytes` or `1.0 KiB`.
    pub fn amount(self, weight: Weight) -> String {
        let number = self.short(weight);
        match self.unit {
            Some(unit) if !self.scaling.is_some_and(Scaling::names_the_unit) => format!("{number} {unit}"),
            _ => number,
        }
    }

    /// Returns a heading with the profile's total, the text `more`, and the part of the whole that the filters have
    /// left.
    pub fn total_with(self, profile: &Profile, more: &str) -> String {
        let left = self.share_left(profile.total(), profile.unfiltered(ColumnId::MAIN));
        format!("Total {}{more}{left}", self.amount(profile.total()))
    }

    /// Returns what a heading adds where the filters have left `kept` of `whole`.
    pub fn share_left(self, kept: Weight, whole: Weight) -> String {
        // Scaling rounds each stack, so the sum of them all may fall a little short of the scaled whole.
        if kept >= whole || (whole - kept).to_f64() < 1e-6 && kept.share_of(whole) > 0.9995 {
            return String::new();
        }
        format!("; {:.1}% of the whole {}", 100.0 * kept.share_of(whole), self.amount(whole))
    }
}

/// Returns `; 25 of 1,000 names`, or `; 12 names` if all are shown.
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

/// Returns the line above a table, followed by a blank line.
pub fn heading(text: &str, theme: Theme) -> Vec<u8> {
    let mut line = Vec::new();
    match theme.markdown {
        true => line = markdown_text(text.as_bytes()),
        false => theme.paint(&mut line, Emphasis::Strong, text),
    }
    line.extend(b"\n\n");
    line
}

/// It is written as `{"name": …, "weight": …}`.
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
        if self.is_whole() {
            serializer.serialize_u128(self.rounded())
        } else {
            ExactNumber(self).serialize(serializer)
        }
    }
}

/// Each list of units is from small to large. Their sizes are in seconds, in bytes, and in things counted.
const TIMES: &[DisplayUnit] = &[("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];
const SIZES: &[DisplayUnit] =
    &[("B", 1.0), ("KiB", 1024.0), ("MiB", 1048576.0), ("GiB", 1073741824.0), ("TiB", 1099511627776.0)];
const COUNTS: &[DisplayUnit] = &[("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)];
/// Smaller counts are read at a glance as they are.
const MIN_SCALED_COUNT: f64 = 1e8;

type DisplayUnit = (&'static str, f64);

/// The value of `--unit`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum UnitChoice {
    /// The weights are shown as they are.
    #[default]
    Raw,
    Auto,
    Named(DisplayUnit),
}

impl FromStr for UnitChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<UnitChoice, Self::Err> {
        let name = text.replace('µ', "u");
        match text {
            "auto" => Ok(UnitChoice::Auto),
            "raw" => Ok(UnitChoice::Raw),
            _ => {
                let shown = TIMES.iter().chain(SIZES).find(|(known, _)| known.eq_ignore_ascii_case(&name));
                shown
                    .map(|&shown| UnitChoice::Named(shown))
                    .ok_or("expected auto, raw, ns, us, ms, s, B, KiB, MiB, GiB or TiB")
            }
        }
    }
}

impl UnitChoice {
    /// Whether weights in `unit` can be shown as this asks.
    pub fn fits(self, unit: Option<&Unit>) -> bool {
        !matches!(self, UnitChoice::Named(_)) || Scaling::new(self, unit, Weight::ZERO).is_some()
    }
}

#[derive(Clone, Copy)]
pub struct Scaling {
    display_units: &'static [DisplayUnit],
    /// The size of a weight of 1, in seconds, bytes or things.
    factor: f64,
    /// The unit for all weights. `None` shows each weight in the largest unit that it fills.
    fixed: Option<DisplayUnit>,
}

impl Scaling {
    /// Returns `None` where the weights stay as they are. `total` is the largest weight that will be shown.
    pub fn new(choice: UnitChoice, unit: Option<&Unit>, total: Weight) -> Option<Scaling> {
        let (display_units, factor) = match (unit.and_then(Unit::seconds), unit.and_then(Unit::bytes)) {
            (Some(seconds), _) => (TIMES, seconds),
            (_, Some(bytes)) => (SIZES, bytes),
            _ => (COUNTS, 1.0),
        };
        match choice {
            UnitChoice::Auto if display_units != COUNTS || total.to_f64() >= MIN_SCALED_COUNT => {
                Some(Scaling { display_units, factor, fixed: None })
            }
            UnitChoice::Named(shown) if display_units.contains(&shown) => {
                Some(Scaling { display_units, factor, fixed: Some(shown) })
            }
            _ => None,
        }
    }

    pub fn of_seconds() -> Scaling {
        Scaling { display_units: TIMES, factor: 1.0, fixed: None }
    }

    /// Whether the suffixes say what is measured, as `ms` does and `M` does not.
    pub fn names_the_unit(self) -> bool {
        self.display_units != COUNTS
    }

    /// Returns the display units, and the size of a weight of 1. The flame graph's script scales weights by them.
    pub fn units_and_factor(self) -> (&'static [DisplayUnit], f64) {
        (self.display_units, self.factor)
    }

    pub fn widest_suffix(self) -> usize {
        self.fixed.map_or_else(
            || self.display_units.iter().map(|(name, _)| name.len()).max().unwrap_or(0),
            |(name, _)| name.len(),
        )
    }

    /// Returns the number and its suffix.
    pub fn split(self, weight: Weight) -> (String, &'static str) {
        let value = weight.to_f64() * self.factor;
        if let Some((name, size)) = self.fixed {
            return (grouped(format!("{:.3}", value / size)), name);
        }
        // A weight that would be rounded up to a thousand of one unit is shown as one of the next.
        let filled = self.display_units.iter().rev().find(|(_, size)| value >= 0.99995 * size);
        match filled.unwrap_or(&self.display_units[0]) {
            _ if weight.is_zero() => ("0".into(), ""),
            (name @ ("" | "B"), _) if weight.is_whole() => (grouped(weight), name),
            (name, size) => (grouped(format!("{:.1}", value / size)), name),
        }
    }

    pub fn text(self, weight: Weight) -> String {
        let (number, suffix) = self.split(weight);
        format!("{number} {suffix}").trim_end().into()
    }
}
