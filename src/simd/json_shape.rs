//! The shape of a JSON text: the same text with its numbers' digits made alike.
//!
//! Two texts of one shape have the same tokens in the same places, and either both are valid or neither is. So a
//! digit stays as it is where its value matters: a `0` that starts a number, and a digit after a letter, as in `id2`.

use wide::{i8x16, u8x16};

/// The bytes that `object_shape` looks at in one step.
const STEP: usize = 32;
/// The most bytes that may stand between one object and the next.
const MAX_GAP: usize = 16;
/// The length of the longest object that is given a shape.
pub const MAX_SHAPE: usize = 1024;
/// How many bytes `object_shape` may look at.
const SHAPE_WINDOW: usize = 1 + MAX_SHAPE + MAX_GAP;

/// Writes the shape of what follows the first byte of `text`, up to the first `}` that has a `{` `gap` bytes
/// after it. Gives its length. In a list of objects, that is most often where the first one ends.
#[inline]
pub fn object_shape(text: &[u8; SHAPE_WINDOW], gap: usize, shape: &mut [u8; MAX_SHAPE]) -> Option<usize> {
    if gap > MAX_GAP {
        return None;
    }
    let sixteen_at = |at: usize| u8x16::from_array(text[at..].first_chunk().copied().unwrap_or_default());
    for start in (0..MAX_SHAPE).step_by(STEP) {
        let mut ends = 0;
        for at in [start, start + 16] {
            let bytes = sixteen_at(at + 1);
            shape[at..at + 16].copy_from_slice(blurred(sixteen_at(at), bytes).as_array());
            let is_end = bytes.simd_eq(u8x16::splat(b'}')) & sixteen_at(at + 1 + gap).simd_eq(u8x16::splat(b'{'));
            ends |= is_end.to_bitmask() << (at - start);
        }
        if ends != 0 {
            return Some(start + ends.trailing_zeros() as usize + 1);
        }
    }
    None
}

/// `bytes` with a `9` for each digit whose value does not matter. `before` has the byte that precedes each.
#[inline(always)]
fn blurred(before: u8x16, bytes: u8x16) -> u8x16 {
    // Signed comparisons are single instructions, so each range is first moved to the bottom of the signed bytes.
    let below = |a: u8x16, b: u8x16| -> u8x16 { wide::bytemuck::cast(signed(a).simd_lt(signed(b))) };
    let follows_digit = below(before + u8x16::splat(0x80 - b'0'), u8x16::splat(0x80 + 10));
    let follows_letter = below(u8x16::splat(b'@'), before);
    let to_nine = u8x16::splat(b'9') - bytes;
    // A true comparison is -1, so after a digit the range takes in `0` too.
    let is_digit = below(to_nine ^ u8x16::splat(0x80), u8x16::splat(0x80 + 9) - follows_digit);
    bytes + (to_nine & is_digit & !follows_letter)
}

#[inline(always)]
fn signed(bytes: u8x16) -> i8x16 {
    wide::bytemuck::cast(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::bytes::tests::texts;

    fn plain(text: &[u8], gap: usize) -> Option<Vec<u8>> {
        let end = (1..=MAX_SHAPE).find(|&at| text[at] == b'}' && text[at + gap] == b'{')?;
        let shape = text[..=end].windows(2).map(|pair| match *pair {
            [b'A'..=0x7f, byte] => byte,
            [_, b'1'..=b'9'] | [b'0'..=b'9', b'0'] => b'9',
            _ => pair[1],
        });
        Some(shape.collect())
    }

    #[test]
    fn it_agrees_with_a_plain_loop() {
        for (index, mut text) in texts(b"0000011289:::,,,addd\"\"-./@A{}").enumerate() {
            text.resize(SHAPE_WINDOW, b'1');
            let (gap, mut shape) = (2 + index % (MAX_GAP - 1), [0; MAX_SHAPE]);
            let length = object_shape(text.first_chunk().unwrap(), gap, &mut shape);
            assert_eq!(length.map(|length| shape[..length].to_vec()), plain(&text, gap));
        }
    }
}
