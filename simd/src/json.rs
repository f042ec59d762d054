//! The vectorised parts of the JSON scanner: finding the end of a string, and hashing the shape of an object.
//!
//! The shape of a JSON text is that text with the digits of its numbers replaced by `9`. Two texts of one shape have
//! the same tokens at the same offsets, and either both are valid or neither is. To keep that true, a digit is left
//! alone where its value matters: a `0` that starts a number, and a digit after a letter, as in `id2`.

use std::array::from_fn;
use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;
use wide::{i8x16, u8x16};

use super::bytes::{classify, sixteen_at, within};

/// Finds the quotes, backslashes and control characters in JSON strings. It classifies 64 bytes at a time, so the ends
/// of most strings are known already.
#[derive(Default)]
pub struct StringScanner {
    /// One bit for each of the 64 bytes before `end`, set for the special ones.
    bits: u64,
    end: usize,
}

impl StringScanner {
    /// Returns the first special byte at or after `at`, which must lie beyond the previous result.
    #[cfg_attr(not(debug_assertions), inline(always))]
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

/// The number of bytes that one step of the loop covers.
const STEP: usize = 32;
/// The longest run of bytes allowed between one object and the next.
const MAX_GAP: usize = 16;
/// The length of the longest object that is given a shape.
const MAX_SHAPE: usize = 1024;
/// The number of bytes that `shape_of` may read.
const SHAPE_WINDOW: usize = 1 + MAX_SHAPE + MAX_GAP;

/// Identifies a shape. Only shapes from the same `ShapeHasher` can be compared.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape {
    pub hash: u64,
    pub length: usize,
}

/// The keys of NH: for each step, two sets of one random word for every four bytes.
type Keys = [[[u32; STEP / 4]; 2]; MAX_SHAPE / STEP];

/// Hashes shapes with keys that are random in each run, so that no input can be crafted to collide.
pub struct ShapeHasher {
    state: RandomState,
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    keys: Keys,
    text: [u8; MAX_SHAPE],
}

impl Default for ShapeHasher {
    fn default() -> ShapeHasher {
        let random = RandomState::new();
        let keys = from_fn(|step| from_fn(|pass| from_fn(|word| random.hash_one((step, pass, word)) as u32)));
        ShapeHasher { state: RandomState::new(), keys, text: [0; MAX_SHAPE] }
    }
}

impl ShapeHasher {
    /// Hashes the shape of the object that follows the first byte of `text`. The object is assumed to end at the first
    /// `}` that has a `{` `gap` bytes later, which usually holds in a list of objects.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn shape_of(&mut self, text: &[u8; SHAPE_WINDOW], gap: usize) -> Option<Shape> {
        if gap > MAX_GAP {
            return None;
        }
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has AVX2, which is the function's only requirement. This path takes a sixth off the
            // time of `trace-strip`.
            #[allow(unsafe_code)]
            let (sums, length) = unsafe { avx2::shape_sums(text, gap, &self.keys) }?;
            return Some(Shape { hash: self.state.hash_one(sums), length });
        }
        self.baseline_shape_of(text, gap)
    }

    fn baseline_shape_of(&mut self, text: &[u8; SHAPE_WINDOW], gap: usize) -> Option<Shape> {
        let length = write_shape(text, gap, &mut self.text)?;
        let mut hasher = self.state.build_hasher();
        hasher.write(&self.text[..length]);
        Some(Shape { hash: hasher.finish(), length })
    }
}

/// Writes the shape of `text` to `shape`, and returns its length.
fn write_shape(text: &[u8; SHAPE_WINDOW], gap: usize, shape: &mut [u8; MAX_SHAPE]) -> Option<usize> {
    let gap = gap.min(MAX_GAP);
    for start in (0..MAX_SHAPE).step_by(STEP) {
        let mut ends = 0;
        for at in [start, start + 16] {
            let bytes = sixteen_at(text, at + 1);
            shape[at..at + 16].copy_from_slice(normalize_digits(sixteen_at(text, at), bytes).as_array());
            let is_end = bytes.simd_eq(u8x16::splat(b'}')) & sixteen_at(text, at + 1 + gap).simd_eq(u8x16::splat(b'{'));
            ends |= is_end.to_bitmask() << (at - start);
        }
        if ends != 0 {
            return Some(start + ends.trailing_zeros() as usize + 1);
        }
    }
    None
}

/// Replaces each digit whose value does not matter with `9`. `before` holds the byte that precedes each of `bytes`.
#[inline]
fn normalize_digits(before: u8x16, bytes: u8x16) -> u8x16 {
    // Signed comparisons are single instructions, so each range is first moved to the bottom of the signed bytes.
    let below = |a: u8x16, b: u8x16| -> u8x16 { wide::bytemuck::cast(signed(a).simd_lt(signed(b))) };
    let follows_digit = below(before + u8x16::splat(0x80 - b'0'), u8x16::splat(0x80 + 10));
    let follows_letter = below(u8x16::splat(b'@'), before);
    let to_nine = u8x16::splat(b'9') - bytes;
    // A true comparison yields -1, which widens the range to include `0` after another digit.
    let is_digit = below(to_nine ^ u8x16::splat(0x80), u8x16::splat(0x80 + 9) - follows_digit);
    bytes + (to_nine & is_digit & !follows_letter)
}

#[inline]
fn signed(bytes: u8x16) -> i8x16 {
    wide::bytemuck::cast(bytes)
}

/// Does what `write_shape` does, on 32 bytes at once, and hashes the shape without storing it. The hash is NH, as in
/// UMAC (RFC 4418): two texts of one length have the same sum under at most one key in 2^32, and there are two sums.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _mm256_add_epi8 as add, _mm256_add_epi32, _mm256_add_epi64, _mm256_and_si256 as and,
        _mm256_andnot_si256 as and_not, _mm256_cmpeq_epi8 as equal, _mm256_cmpgt_epi8 as above,
        _mm256_movemask_epi8 as bits, _mm256_mul_epu32, _mm256_srli_epi64, _mm256_sub_epi8 as sub,
    };

    use wide::bytemuck::cast;

    use super::{Keys, MAX_GAP, SHAPE_WINDOW, STEP};

    /// Returns the two NH sums of the shape, and its length.
    #[target_feature(enable = "avx2")]
    pub fn shape_sums(text: &[u8; SHAPE_WINDOW], gap: usize, keys: &Keys) -> Option<(u128, usize)> {
        let gap = gap.min(MAX_GAP);
        let load = |at: usize| -> __m256i { cast(text[at..].first_chunk::<STEP>().copied().unwrap_or_default()) };
        let all = |byte: u8| -> __m256i { cast([byte; STEP]) };
        let places: __m256i = cast(std::array::from_fn::<u8, STEP, _>(|place| place as u8));
        let mut sums = [all(0); 2];
        let mut hash = |shape: __m256i, keys: &[[u32; STEP / 4]; 2]| {
            for (sum, &key) in sums.iter_mut().zip(keys) {
                let words = _mm256_add_epi32(shape, cast(key));
                *sum = _mm256_add_epi64(*sum, _mm256_mul_epu32(words, _mm256_srli_epi64::<32>(words)));
            }
        };
        for (index, keys) in keys.iter().enumerate() {
            let at = index * STEP;
            let before = load(at);
            let bytes = load(at + 1);
            let follows_digit = above(all(0x80 + 10), add(before, all(0x80 - b'0')));
            let is_digit = above(sub(all(0x80 + 9), follows_digit), sub(all(0x80 + b'9'), bytes));
            let shape = add(bytes, and_not(above(before, all(b'@')), and(sub(all(b'9'), bytes), is_digit)));
            let ends = bits(and(equal(bytes, all(b'}')), equal(load(at + 1 + gap), all(b'{'))));
            if ends == 0 {
                hash(shape, keys);
                continue;
            }
            let last = ends.trailing_zeros();
            hash(and_not(above(places, all(last as u8)), shape), keys);
            let [low, high] = sums.map(|sum| cast::<_, [u64; 4]>(sum).into_iter().fold(0, u64::wrapping_add));
            return Some((u128::from(high) << 64 | u128::from(low), at + last as usize + 1));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::tests::texts;

    #[test]
    fn the_string_scanner_agrees_with_the_plain_search_from_any_later_position() {
        let mut random = fastrand::Rng::with_seed(1);
        for text in texts(b"abcdefgh \xc3\xa9") {
            let mut specials = StringScanner::default();
            let mut at = 0;
            while at <= text.len() {
                let found = specials.next(&text, at);
                assert_eq!(found, next_in_tail(&text, at));
                at = found.unwrap_or(text.len()) + random.usize(1..9);
            }
        }
    }

    fn scalar(text: &[u8], gap: usize) -> Option<Vec<u8>> {
        let end = (1..=MAX_SHAPE).find(|&at| text[at] == b'}' && text[at + gap] == b'{')?;
        let shape = text[..=end].windows(2).map(|pair| match *pair {
            [b'A'..=0x7f, byte] => byte,
            [_, b'1'..=b'9'] | [b'0'..=b'9', b'0'] => b'9',
            _ => pair[1],
        });
        Some(shape.collect())
    }

    #[test]
    fn texts_have_one_hash_just_if_a_plain_loop_gives_them_one_shape() {
        for fast in [ShapeHasher::shape_of, ShapeHasher::baseline_shape_of] {
            let mut hasher = ShapeHasher::default();
            let mut random = fastrand::Rng::with_seed(1);
            let mut alike = 0;
            for (index, mut text) in texts(b"0000011289:::,,,addd\"\"-./@A{}").enumerate() {
                text.resize(SHAPE_WINDOW, b'1');
                let gap = 2 + index % (MAX_GAP - 1);
                let mut shape_of = |text: &[u8]| fast(&mut hasher, text.first_chunk().unwrap(), gap);
                let shape = shape_of(&text);
                assert_eq!(shape.map(|shape| shape.length), scalar(&text, gap).map(|shape| shape.len()));
                let Some(Shape { length, .. }) = shape else { continue };
                for _ in 0..20 {
                    let mut other = text.clone();
                    other[random.usize(..SHAPE_WINDOW.min(length + STEP))] = random.choice(*b"0139a\"").unwrap();
                    assert_eq!(shape_of(&other) == shape, scalar(&other, gap) == scalar(&text, gap));
                    alike += usize::from(shape_of(&other) == shape && other[..length] != text[..length]);
                }
            }
            assert!(alike > 100);
        }
    }
}
