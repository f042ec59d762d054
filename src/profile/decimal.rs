//! Parses decimal text as fixed point, with no floating point on the way.

use crate::io::text::{parse_decimal, split_while};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberError {
    NotANumber,
    Negative,
    TooLarge,
}

/// Returns `text` times ten to the power `decimals`, rounded half up. The text may have a fraction and an exponent.
#[inline]
pub fn parse_fixed(text: &[u8], decimals: u32) -> Result<i128, NumberError> {
    // Nearly every number in a trace is whole, so only that case is inlined.
    match parse_decimal(text) {
        Some(value) => Ok(i128::from(value) * i128::from(10u64.pow(decimals))),
        None => parse_any(text, decimals),
    }
}

fn parse_any(text: &[u8], decimals: u32) -> Result<i128, NumberError> {
    let (negative, unsigned) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    let (whole, rest) = digits(unsigned);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
    if whole.is_empty() && fraction.is_empty() {
        return Err(NumberError::NotANumber);
    }
    let magnitude = if rest.is_empty() && whole.len() + fraction.len() <= 19 && fraction.len() <= decimals as usize {
        let value = whole.iter().chain(fraction).fold(0u64, |value, digit| value * 10 + u64::from(digit - b'0'));
        i128::from(value) * i128::from(10u64.pow(decimals - fraction.len() as u32))
    } else {
        shifted(whole, fraction, exponent(rest)? + i64::from(decimals)).ok_or(NumberError::TooLarge)?
    };
    Ok(if negative { -magnitude } else { magnitude })
}

fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    split_while(text, |byte| byte.is_ascii_digit())
}

fn exponent(text: &[u8]) -> Result<i64, NumberError> {
    let (sign, text) = match text {
        [] => return Ok(0),
        [b'e' | b'E', b'-', rest @ ..] => (-1, rest),
        [b'e' | b'E', b'+', rest @ ..] | [b'e' | b'E', rest @ ..] => (1, rest),
        _ => return Err(NumberError::NotANumber),
    };
    match digits(text) {
        (number @ [_, ..], []) => {
            Ok(sign * number.iter().fold(0, |value, digit| (value * 10 + i64::from(digit - b'0')).min(1 << 30)))
        }
        _ => Err(NumberError::NotANumber),
    }
}

/// Moves the decimal point `shift` places to the right, and returns the result rounded to a whole number.
fn shifted(whole: &[u8], fraction: &[u8], shift: i64) -> Option<i128> {
    let Ok(kept) = usize::try_from(whole.len() as i64 + shift) else { return Some(0) };
    let mut digits = whole.iter().chain(fraction).map(|digit| i128::from(digit - b'0'));
    let value = digits.by_ref().take(kept).try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    match digits.next() {
        Some(next) => value.checked_add(i128::from(next >= 5)),
        None if value == 0 => Some(0),
        None => value.checked_mul(10i128.checked_pow((kept - whole.len() - fraction.len()) as u32)?),
    }
}
