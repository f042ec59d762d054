//! The numbers of the boxes, as text. A graph has some ten thousand boxes, each with five numbers.

use crate::io::text::grouped;
use crate::profile::Weight;

/// Appends `value` with two decimals, exactly as `format!` would. That would take 4 ms for a large graph's boxes,
/// which is a tenth of the whole run.
pub fn push_hundredths(text: &mut String, value: f64) {
    if !(1e-20..1e8).contains(&value) {
        return text.push_str(&format!("{value:.2}"));
    }
    // The value is exactly `mantissa / 2^shift`.
    let mantissa = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let shift = 1075 - (value.to_bits() >> 52);
    let scaled = u128::from(mantissa) * 100;
    // A tie goes to the even digit.
    let rounded = ((scaled + (1 << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift) as u64;
    let mut digits = itoa::Buffer::new();
    text.push_str(digits.format(rounded / 100));
    text.push('.');
    text.push_str(&digits.format(100 + rounded % 100)[1..]);
}

/// Appends a weight with thousands separators, as `grouped` writes it, but without allocating.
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
    fn hundredths_agree_with_the_general_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..100_000 {
            let ties = f64::from(random.u32(..1 << 20)) / f64::from(1 << random.u32(..14));
            let value = if round % 2 == 0 { ties } else { random.f64() * 10f64.powi(random.i32(-22..10)) };
            let mut text = String::new();
            push_hundredths(&mut text, value);
            assert_eq!(text, format!("{value:.2}"));
        }
    }
}
