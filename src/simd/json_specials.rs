//! Finds what ends a plain run in a string: a quote, a backslash or a control character.

use wide::u8x16;

use super::bytes::{classify, within};

/// Classifies 64 bytes at a time, so most strings end at a bit that is known already.
#[derive(Default)]
pub struct Specials {
    /// A bit for each of the 64 bytes before `end`.
    bits: u64,
    end: usize,
}

impl Specials {
    /// The first at or after `at`, which must be beyond the last one found.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8], mut at: usize) -> Option<usize> {
        if at < self.end {
            let ahead = self.bits >> (at + 64 - self.end);
            if ahead != 0 {
                return Some(at + ahead.trailing_zeros() as usize);
            }
            at = self.end;
        }
        while let Some(chunk) = bytes.get(at..)?.first_chunk() {
            self.bits = classify(chunk, |bytes| {
                let is = |byte| bytes.simd_eq(u8x16::splat(byte));
                is(b'"') | is(b'\\') | within(bytes, 0, 0x1f)
            });
            self.end = at + 64;
            if self.bits != 0 {
                return Some(at + self.bits.trailing_zeros() as usize);
            }
            at = self.end;
        }
        next_in_tail(bytes, at)
    }
}

#[cold]
fn next_in_tail(bytes: &[u8], at: usize) -> Option<usize> {
    Some(at + bytes[at..].iter().position(|&byte| matches!(byte, b'"' | b'\\' | 0..0x20))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::bytes::tests::texts;

    #[test]
    fn it_agrees_with_the_plain_search_from_any_later_position() {
        let mut random = fastrand::Rng::with_seed(1);
        for text in texts(b"abcdefgh \xc3\xa9") {
            let mut specials = Specials::default();
            let mut at = 0;
            while at <= text.len() {
                let found = specials.next(&text, at);
                assert_eq!(found, next_in_tail(&text, at));
                at = found.unwrap_or(text.len()) + random.usize(1..9);
            }
        }
    }
}
