//! The shape of a JSON text: the same text with its numbers' digits made alike.
//!
//! Two texts of one shape have the same tokens in the same places, and either both are valid or neither is. So a
//! digit stays as it is where its value matters: a `0` that starts a number, and a digit after a letter, as in `id2`.

use wide::{i8x16, u8x16};

use super::bytes::sixteen_at;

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
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that the function needs. It takes a tenth off `trace-strip`.
        #[allow(unsafe_code)]
        return unsafe { avx2::object_shape(text, gap, shape) };
    }
    baseline_shape(text, gap, shape)
}

fn baseline_shape(text: &[u8; SHAPE_WINDOW], gap: usize, shape: &mut [u8; MAX_SHAPE]) -> Option<usize> {
    let gap = gap.min(MAX_GAP);
    for start in (0..MAX_SHAPE).step_by(STEP) {
        let mut ends = 0;
        for at in [start, start + 16] {
            let bytes = sixteen_at(text, at + 1);
            shape[at..at + 16].copy_from_slice(blurred(sixteen_at(text, at), bytes).as_array());
            let is_end = bytes.simd_eq(u8x16::splat(b'}')) & sixteen_at(text, at + 1 + gap).simd_eq(u8x16::splat(b'{'));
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

/// The same steps, on 32 bytes at once.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi8 as add, _mm256_and_si256 as and, _mm256_andnot_si256 as and_not,
        _mm256_cmpeq_epi8 as equal, _mm256_cmpgt_epi8 as above, _mm256_movemask_epi8 as bits, _mm256_sub_epi8 as sub,
    };

    use wide::bytemuck::cast;

    use super::{MAX_GAP, MAX_SHAPE, SHAPE_WINDOW, STEP};

    #[target_feature(enable = "avx2")]
    pub fn object_shape(text: &[u8; SHAPE_WINDOW], gap: usize, shape: &mut [u8; MAX_SHAPE]) -> Option<usize> {
        let gap = gap.min(MAX_GAP);
        let load = |at: usize| -> __m256i { cast(text[at..].first_chunk::<STEP>().copied().unwrap_or_default()) };
        let all = |byte: u8| -> __m256i { cast([byte; STEP]) };
        for (index, written) in shape.as_chunks_mut::<STEP>().0.iter_mut().enumerate() {
            let at = index * STEP;
            let before = load(index * STEP);
            let bytes = load(index * STEP + 1);
            let follows_digit = above(all(0x80 + 10), add(before, all(0x80 - b'0')));
            let is_digit = above(sub(all(0x80 + 9), follows_digit), sub(all(0x80 + b'9'), bytes));
            *written = cast(add(bytes, and_not(above(before, all(b'@')), and(sub(all(b'9'), bytes), is_digit))));
            let ends = bits(and(equal(bytes, all(b'}')), equal(load(at + 1 + gap), all(b'{'))));
            if ends != 0 {
                return Some(at + ends.trailing_zeros() as usize + 1);
            }
        }
        None
    }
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
            let gap = 2 + index % (MAX_GAP - 1);
            let mut shape = [0; MAX_SHAPE];
            for fast in [object_shape, baseline_shape] {
                let length = fast(text.first_chunk().unwrap(), gap, &mut shape);
                assert_eq!(length.map(|length| shape[..length].to_vec()), plain(&text, gap));
            }
        }
    }
}
