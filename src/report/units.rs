//! Weights in units that a person can read: `126.9 s`, and not `126,915,199,306`.

use std::str::FromStr;

use crate::io::text::grouped;
use crate::profile::{Unit, Weight};

/// Each ladder is from small to large. Sizes are in seconds, bytes and things.
const TIMES: &[Rung] = &[("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];
const SIZES: &[Rung] =
    &[("B", 1.0), ("KiB", 1024.0), ("MiB", 1048576.0), ("GiB", 1073741824.0), ("TiB", 1099511627776.0)];
const COUNTS: &[Rung] = &[("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12)];
/// Smaller counts are read at a glance as they are.
const MIN_SCALED_COUNT: f64 = 1e8;

type Rung = (&'static str, f64);

/// `--unit`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum UnitChoice {
    /// The weights as they are.
    #[default]
    Raw,
    Auto,
    Named(Rung),
}

impl FromStr for UnitChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<UnitChoice, Self::Err> {
        let name = text.replace('µ', "u");
        match text {
            "auto" => Ok(UnitChoice::Auto),
            "raw" => Ok(UnitChoice::Raw),
            _ => {
                let rung = TIMES.iter().chain(SIZES).find(|(known, _)| known.eq_ignore_ascii_case(&name));
                rung.map(|&rung| UnitChoice::Named(rung))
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
    ladder: &'static [Rung],
    /// What a weight of 1 is, in the ladder's terms.
    factor: f64,
    /// `None` takes the largest rung that each weight fills.
    fixed: Option<Rung>,
}

impl Scaling {
    /// `None` where the weights stay as they are. `total` is the largest that will be shown.
    pub fn new(choice: UnitChoice, unit: Option<&Unit>, total: Weight) -> Option<Scaling> {
        let (ladder, factor) = match (unit.and_then(Unit::seconds), unit.and_then(Unit::bytes)) {
            (Some(seconds), _) => (TIMES, seconds),
            (_, Some(bytes)) => (SIZES, bytes),
            _ => (COUNTS, 1.0),
        };
        match choice {
            UnitChoice::Auto if ladder != COUNTS || total.to_f64() >= MIN_SCALED_COUNT => {
                Some(Scaling { ladder, factor, fixed: None })
            }
            UnitChoice::Named(rung) if ladder.contains(&rung) => Some(Scaling { ladder, factor, fixed: Some(rung) }),
            _ => None,
        }
    }

    pub fn of_seconds() -> Scaling {
        Scaling { ladder: TIMES, factor: 1.0, fixed: None }
    }

    /// Whether its suffixes say what is measured, as `ms` does and `M` does not.
    pub fn names_the_unit(self) -> bool {
        self.ladder != COUNTS
    }

    pub fn widest_suffix(self) -> usize {
        self.fixed
            .map_or_else(|| self.ladder.iter().map(|(name, _)| name.len()).max().unwrap_or(0), |(name, _)| name.len())
    }

    /// The number, and its suffix.
    pub fn split(self, weight: Weight) -> (String, &'static str) {
        let value = weight.to_f64() * self.factor;
        if let Some((name, size)) = self.fixed {
            return (grouped(format!("{:.3}", value / size)), name);
        }
        // What would be rounded up to a thousand of one rung is one of the next.
        let filled = self.ladder.iter().rev().find(|(_, size)| value >= 0.99995 * size);
        match filled.unwrap_or(&self.ladder[0]) {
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
