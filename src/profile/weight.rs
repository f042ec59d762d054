//! Exact weights, whose sums depend neither on their order nor on the number of threads.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use ethnum::I256;

use super::decimal::{NumberError, parse_fixed};
use crate::io::text::parse_decimal;
use crate::io::{Error, Result};

const DECIMALS: u32 = 9;
const UNITS: u64 = 10u64.pow(DECIMALS);

/// A number that is not negative, held in billionths.
///
/// A profile checks its total as it grows, so `+` on its parts cannot overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
// With the usual alignment of 16, each row of a profile would be a third larger.
#[repr(Rust, packed(8))]
pub struct Weight(i128);

impl Weight {
    pub const ZERO: Weight = Weight(0);
    pub const ONE: Weight = Weight(UNITS as i128);

    #[inline]
    pub fn parse(text: &[u8]) -> Result<Weight, NumberError> {
        if let Some(whole) = parse_decimal(text) {
            return Ok(whole.into());
        }
        match parse_fixed(text, DECIMALS) {
            Ok(value) if value >= 0 => Ok(Weight(value)),
            Ok(_) => Err(NumberError::Negative),
            Err(error) => Err(error),
        }
    }

    pub(super) fn from_billionths(billionths: i128) -> Weight {
        Weight(billionths.max(0))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Weight {
        Weight(i128::from_ne_bytes(bytes))
    }

    pub fn overflow() -> Error {
        Error::failed("a weight, or the sum of all weights, is too large to hold (the limit is 1.7e29)")
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn checked_add(self, other: Weight) -> Result<Weight> {
        self.0.checked_add(other.0).map(Weight).ok_or_else(Weight::overflow)
    }

    /// Returns `self × numerator / denominator`, rounded to nine decimals.
    pub fn times_ratio(self, numerator: Weight, denominator: Weight) -> Result<Weight> {
        let product = self.wide() * numerator.wide();
        let denominator = denominator.wide();
        let quotient = (product + denominator / I256::new(2)).checked_div(denominator).unwrap_or(I256::ZERO);
        i128::try_from(quotient).map(Weight).map_err(|_| Weight::overflow())
    }

    /// Returns the billionths in a type that can hold the exact product of two weights.
    pub fn wide(self) -> I256 {
        I256::new(self.0)
    }

    /// Returns the nearest whole number.
    pub fn rounded(self) -> u128 {
        (self.0.unsigned_abs() + u128::from(UNITS / 2)) / u128::from(UNITS)
    }

    /// Returns `None` unless the weight is whole and its billionths fit in 64 bits.
    pub fn to_u64(self) -> Option<u64> {
        u64::try_from(self.0).ok().filter(|small| small % UNITS == 0).map(|small| small / UNITS)
    }

    pub fn is_whole(self) -> bool {
        self.decimals() == 0
    }

    /// Returns the number of digits that the weight is written with after the point.
    pub fn decimals(self) -> usize {
        let fraction = self.fraction();
        if fraction == 0 {
            return 0;
        }
        (1..DECIMALS).find(|&kept| fraction.is_multiple_of(10u64.pow(DECIMALS - kept))).unwrap_or(DECIMALS) as usize
    }

    fn fraction(self) -> u64 {
        // Division in 128 bits is slow, and seldom needed.
        u64::try_from(self.0).map_or_else(|_| (self.0 % i128::from(UNITS)) as u64, |small| small % UNITS)
    }

    pub fn to_f64(self) -> f64 {
        self.billionths() / UNITS as f64
    }

    #[inline]
    fn billionths(self) -> f64 {
        // Converting 128 bits to a float takes a library call, and converting 64 bits takes one instruction.
        #[cold]
        #[inline(never)]
        fn large(billionths: i128) -> f64 {
            billionths as f64
        }
        i64::try_from(self.0).map_or_else(|_| large(self.0), |small| small as f64)
    }

    /// Converts the size of a float for a person to read. It keeps only as many decimals as make four significant
    /// digits.
    pub fn near(size: f64) -> Weight {
        let decimals = (3.0 - size.abs().log10().floor()).clamp(0.0, DECIMALS.into()) as u32;
        let digits = (size.abs() * 10_f64.powi(decimals as i32)).round() as i128;
        Weight(digits.saturating_mul(10_i128.pow(DECIMALS - decimals)))
    }

    /// Returns roughly `share` of this weight, where `share` is from 0 to 1.
    pub fn part(self, share: f64) -> Weight {
        Weight((self.0 as f64 * share) as i128)
    }

    /// Returns this weight's share of `whole`, from 0 to 1.
    pub fn share_of(self, whole: Weight) -> f64 {
        if whole.is_zero() { 0.0 } else { self.billionths() / whole.billionths() }
    }

    /// Appends the weight, with no exponent and no trailing zeros.
    pub fn write_to(self, text: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let whole = match u64::try_from(self.0) {
            Ok(small) => digits.format(small / UNITS),
            Err(_) => digits.format(self.0 / i128::from(UNITS)),
        };
        let fraction = self.fraction();
        text.extend(whole.as_bytes());
        if fraction > 0 {
            text.push(b'.');
            text.extend(digits.format(UNITS + fraction)[1..].trim_end_matches('0').as_bytes());
        }
    }
}

impl From<u64> for Weight {
    fn from(whole: u64) -> Weight {
        Weight(i128::from(whole) * i128::from(UNITS))
    }
}

impl Add for Weight {
    type Output = Weight;

    fn add(self, other: Weight) -> Weight {
        Weight(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Weight) {
        *self = *self + other;
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Weight>>(weights: I) -> Weight {
        weights.fold(Weight::ZERO, Add::add)
    }
}

impl Sub for Weight {
    type Output = Weight;

    /// Subtracts, and stops at zero.
    fn sub(self, other: Weight) -> Weight {
        Weight((self.0 - other.0).max(0))
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_to(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

impl FromStr for Weight {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Weight, Self::Err> {
        Weight::parse(text.as_bytes()).map_err(|_| "expected a number that is not negative")
    }
}

/// The factor of `--scale`. It has twice as many decimals as a weight, so that `1e-12` works.
#[derive(Clone, Copy, Debug)]
pub struct Scale(Weight);

impl Scale {
    pub fn whole(factor: u64) -> Scale {
        Scale(Weight::from(factor * UNITS))
    }

    pub fn apply(self, weight: Weight) -> Result<Weight> {
        weight.times_ratio(self.0, Weight::from(UNITS))
    }

    pub fn to_f64(self) -> f64 {
        self.0.to_f64() / UNITS as f64
    }
}

impl FromStr for Scale {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Scale, Self::Err> {
        match parse_fixed(text.as_bytes(), 2 * DECIMALS) {
            Ok(factor) if factor > 0 => Ok(Scale(Weight(factor))),
            _ => Err("expected a number from 1e-18 to 1e20"),
        }
    }
}

/// The least weight that `--min` keeps, such as `3` or `0.5%`.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    Weight(Weight),
    Percent(Weight),
}

impl Threshold {
    pub fn keeps(self, weight: Weight, total: Weight) -> bool {
        match self {
            Threshold::Weight(least) => weight >= least,
            Threshold::Percent(percent) => weight.wide() * Weight::from(100).wide() >= total.wide() * percent.wide(),
        }
    }
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Threshold, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Threshold::Percent),
            None => text.parse().map(Threshold::Weight),
        };
        parsed.map_err(|_| "expected a weight or a percentage, such as 10 or 0.5%")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weight(text: &str) -> Weight {
        text.parse().unwrap()
    }

    #[test]
    fn a_weight_is_written_with_no_exponent_and_no_trailing_zeros() {
        let cases = [
            ("42", "42"),
            ("1.50", "1.5"),
            (".25", "0.25"),
            ("1.5e3", "1500"),
            ("2e-9", "0.000000002"),
            ("0.0000000005", "0.000000001"),
            ("1e-12", "0"),
            ("1e25", "10000000000000000000000000"),
        ];
        for (text, written) in cases {
            assert_eq!(weight(text).to_string(), written, "{text}");
        }
    }

    #[test]
    fn a_text_that_is_no_weight_is_refused_with_its_cause() {
        let cases = [
            ("", NumberError::NotANumber),
            ("1e", NumberError::NotANumber),
            ("nan", NumberError::NotANumber),
            ("-1", NumberError::Negative),
            ("1e30", NumberError::TooLarge),
        ];
        for (text, cause) in cases {
            assert_eq!(Weight::parse(text.as_bytes()), Err(cause), "{text}");
        }
    }

    #[test]
    fn sums_and_ratios_are_exact() {
        assert_eq!(weight("0.1") + weight("0.2"), weight("0.3"));
        assert_eq!(
            weight("1e20").times_ratio(weight("2e20"), weight("3e20")).unwrap(),
            weight("66666666666666666666.666666667")
        );
        assert!(weight("1e29").checked_add(weight("1e29")).is_err());
        assert_eq!("1e-12".parse::<Scale>().unwrap().apply(weight("5e12")).unwrap(), weight("5"));
    }

    #[test]
    fn a_threshold_keeps_the_weight_that_equals_it() {
        let cases =
            [("3", "3", true), ("3", "2.999999999", false), ("0.5%", "5", true), ("0.5%", "4.999999999", false)];
        for (threshold, part, is_kept) in cases {
            assert_eq!(
                threshold.parse::<Threshold>().unwrap().keeps(weight(part), weight("1000")),
                is_kept,
                "{threshold} {part}"
            );
        }
    }
}
