//! Times and durations, exact to the nanosecond.

use std::fmt;

use super::Weight;
use super::decimal::parse_fixed;

const NANOS_PER_UNIT: [(&str, u64); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Nanos(i128);

impl Nanos {
    pub const ZERO: Nanos = Nanos(0);
    /// This is so much later than any time that can be read, that subtracting such a time leaves it later still.
    pub const FOREVER: Nanos = Nanos(1 << 120);
    pub const SINCE_EVER: Nanos = Nanos(-(1 << 120));

    pub fn new(nanos: i128) -> Nanos {
        Nanos(nanos)
    }

    pub fn get(self) -> i128 {
        self.0
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Nanos {
        Nanos(i128::from_ne_bytes(bytes))
    }

    /// Reads a number of seconds (`decimals` 9), microseconds (3) or nanoseconds (0).
    #[inline]
    pub fn parse(text: &[u8], decimals: u32) -> Option<Nanos> {
        parse_fixed(text, decimals).ok().filter(|nanos| nanos.unsigned_abs() < 1 << 100).map(Nanos)
    }

    /// Reads a number with a unit, as in `250ms`.
    pub fn parse_duration(text: &str) -> Result<Nanos, &'static str> {
        let with_unit = NANOS_PER_UNIT.iter().find_map(|&(unit, nanos)| {
            let billionths = parse_fixed(text.strip_suffix(unit)?.trim_end().as_bytes(), 9).ok()?;
            let nanos = billionths.checked_mul(nanos.into())? / 1_000_000_000;
            (0..1 << 100).contains(&nanos).then_some(Nanos(nanos))
        });
        with_unit.ok_or("expected a number with a unit (ns, us, ms, s, m, h), such as 250ms")
    }

    /// Reads a duration like `parse_duration`, and also takes a bare number as seconds.
    pub fn parse_offset(text: &str) -> Result<Nanos, &'static str> {
        Nanos::parse_duration(text)
            .or_else(|_| Nanos::parse_duration(&format!("{text}s")))
            .map_err(|_| "expected seconds, or a number with a unit (ns, us, ms, s, m, h)")
    }

    /// Returns the duration as a weight in seconds. A negative duration weighs nothing.
    pub fn seconds(self) -> Weight {
        Weight::from_billionths(self.0)
    }

    /// Formats the time in microseconds. A `Weight` could not hold a negative one.
    pub fn signed_micros(self) -> String {
        if self < Nanos::ZERO { format!("-{}", (Nanos::ZERO - self).micros()) } else { self.micros().to_string() }
    }

    pub fn micros(self) -> Weight {
        Weight::from_billionths(self.0.saturating_mul(1_000_000))
    }
}

impl std::ops::Add for Nanos {
    type Output = Nanos;

    fn add(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Nanos {
    type Output = Nanos;

    fn sub(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Nanos {
    /// Writes the exact time in the largest unit up to seconds that it fills.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filled =
            NANOS_PER_UNIT[..5].iter().rev().find(|(unit, nanos)| *unit != "µs" && self.0 >= i128::from(*nanos));
        let (unit, nanos) = filled.unwrap_or(&NANOS_PER_UNIT[0]);
        write!(f, "{}{unit}", Weight::from_billionths(self.0.saturating_mul((1_000_000_000 / nanos).into())))
    }
}

/// The range of `--since` and `--until`, counted from the first sample.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub since: Nanos,
    pub until: Nanos,
}

impl Window {
    /// Returns `None` if neither end is given.
    pub fn new(since: Option<Nanos>, until: Option<Nanos>) -> Option<Window> {
        (since.is_some() || until.is_some())
            .then(|| Window { since: since.unwrap_or(Nanos::SINCE_EVER), until: until.unwrap_or(Nanos::FOREVER) })
    }

    pub fn contains(self, time: Nanos) -> bool {
        (self.since..self.until).contains(&time)
    }

    /// Returns the nearest time within the window.
    pub fn clip(self, time: Nanos) -> Nanos {
        time.max(self.since).min(self.until)
    }
}
