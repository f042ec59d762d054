//! What a profile's weights measure.

use std::fmt;

use super::Scale;

/// Each unit of time, its other spellings with its symbol last, and its length in seconds.
const TIMES: [(&str, &[&str], f64); 5] = [
    ("nanoseconds", &["nanosecond", "nsec", "ns"], 1e-9),
    ("tens of nanoseconds", &["10ns"], 1e-8),
    ("microseconds", &["microsecond", "usec", "µs", "us"], 1e-6),
    ("milliseconds", &["millisecond", "msec", "ms"], 1e-3),
    ("seconds", &["second", "sec", "s"], 1.0),
];

/// Each unit of memory, and its size in bytes.
const SIZES: [(&str, f64); 4] =
    [("bytes", 1.0), ("kilobytes", 1024.0), ("megabytes", 1048576.0), ("gigabytes", 1073741824.0)];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unit(String);

impl Unit {
    pub fn named(name: &str) -> Unit {
        let time = TIMES.iter().find(|(_, spellings, _)| spellings.contains(&name));
        Unit(time.map_or(name, |(usual, ..)| usual).to_owned())
    }

    /// Returns the unit for a name from the input, which may not be UTF-8.
    pub fn from_bytes(name: &[u8]) -> Unit {
        Unit::named(&String::from_utf8_lossy(name))
    }

    pub fn samples() -> Unit {
        Unit::named("samples")
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns the short name of a unit of time or memory.
    pub fn symbol(&self) -> Option<&str> {
        let of_time = TIMES.iter().find(|(name, ..)| *name == self.0).and_then(|(_, spellings, _)| spellings.last());
        of_time.copied().or(self.bytes().map(|_| self.name()))
    }

    /// Returns the unit's length in seconds, if it is a time.
    pub fn seconds(&self) -> Option<f64> {
        TIMES.iter().find(|(name, ..)| *name == self.0).map(|&(.., seconds)| seconds)
    }

    /// Returns the unit's length in nanoseconds, if it is a time.
    pub fn nanoseconds(&self) -> Option<u64> {
        self.seconds().map(|seconds| (seconds * 1e9).round() as u64)
    }

    /// Whether the unit is a time that pprof and speedscope have no name for, such as tens of nanoseconds.
    pub fn is_unusual_time(&self) -> bool {
        self.nanoseconds().is_some_and(|nanoseconds| nanoseconds.ilog10() % 3 != 0)
    }

    /// Returns the unit's size in bytes, if it is an amount of memory.
    pub fn bytes(&self) -> Option<f64> {
        SIZES.iter().find(|(name, _)| *name == self.0).map(|&(_, bytes)| bytes)
    }

    /// Returns the unit of weights that have been multiplied by `scale`, if that unit has a name.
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
