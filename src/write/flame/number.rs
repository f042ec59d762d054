//! Numbers as text, in a tenth of the time that `format!` takes.

use crate::io::text::grouped;
use crate::profile::Weight;

/// Appends what `{value:.decimals$}` gives, for one to ten decimals.
#[inline]
pub fn push_fixed(text: &mut String, value: f64, decimals: u32) {
    if !(1e-20..1e8).contains(&value) {
        return text.push_str(&format!("{value:.*}", decimals as usize));
    }
    // The value is exactly `mantissa / 2^shift`.
    let mantissa = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let shift = 1075 - (value.to_bits() >> 52);
    let one = 10u64.pow(decimals);
    let scaled = u128::from(mantissa) * u128::from(one);
    // A tie goes to the even side.
    let rounded = ((scaled + (1 << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift) as u64;
    let mut digits = itoa::Buffer::new();
    text.push_str(digits.format(rounded / one));
    text.push('.');
    text.push_str(&digits.format(one + rounded % one)[1..]);
}

/// Appends what `grouped` gives.
#[inline]
pub fn push_grouped(text: &mut String, weight: Weight) {
    let Some(whole) = weight.to_u64() else { return text.push_str(&grouped(weight)) };
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(whole);
    let (first, mut rest) = digits.split_at((digits.len() - 1) % 3 + 1);
    text.push_str(first);
    while let Some((group, after)) = rest.split_at_checked(3) {
        text.extend([",", group]);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_are_grouped_as_everywhere_else() {
        for weight in ["0", "12", "999", "1000", "123456", "1234567", "1234.5", "1e19", "1e25"] {
            let weight: Weight = weight.parse().unwrap();
            let mut text = String::new();
            push_grouped(&mut text, weight);
            assert_eq!(text, grouped(weight));
        }
    }

    #[test]
    fn it_agrees_with_the_general_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..100_000 {
            let ties = f64::from(random.u32(..1 << 20)) / f64::from(1 << random.u32(..14));
            let value = if round % 2 == 0 { ties } else { random.f64() * 10f64.powi(random.i32(-22..10)) };
            let decimals = random.u32(1..=10);
            let mut text = String::new();
            push_fixed(&mut text, value, decimals);
            assert_eq!(text, format!("{value:.*}", decimals as usize));
        }
    }
}
