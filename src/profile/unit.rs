//! What a profile's weights measure.

use std::fmt;

use super::Scale;

/// Each unit of time, its other spellings, and its length in seconds.
const TIMES: [(&str, &[&str], f64); 4] = [
    ("nanoseconds", &["nanosecond", "nsec", "ns"], 1e-9),
    ("microseconds", &["microsecond", "usec", "us"], 1e-6),
    ("milliseconds", &["millisecond", "msec", "ms"], 1e-3),
    ("seconds", &["second", "sec", "s"], 1.0),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit(String);

impl Unit {
    pub fn named(name: &str) -> Unit {
        let time = TIMES.iter().find(|(_, spellings, _)| spellings.contains(&name));
        Unit(time.map_or(name, |(usual, ..)| usual).to_owned())
    }

    pub fn samples() -> Unit {
        Unit::named("samples")
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// How long the unit is, if it is a time.
    pub fn seconds(&self) -> Option<f64> {
        TIMES.iter().find(|(name, ..)| *name == self.0).map(|&(.., seconds)| seconds)
    }

    /// The unit once weights are multiplied by `scale`, if that has a name.
    pub fn scaled(self, scale: Scale) -> Option<Unit> {
        let near = |a: f64, b: f64| (a / b - 1.0).abs() < 1e-12;
        if near(scale.to_f64(), 1.0) {
            return Some(self);
        }
        let seconds = self.seconds()? / scale.to_f64();
        TIMES.iter().find(|(.., length)| near(*length, seconds)).map(|(name, ..)| Unit::named(name))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
