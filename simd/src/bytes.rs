//! Searches and comparisons on short runs of bytes, such as one line of a profile.

use wide::u8x16;

/// Tests which of sixteen bytes lie in the inclusive range from `first` to `last`.
#[inline(always)]
pub(super) fn within(bytes: u8x16, first: u8, last: u8) -> u8x16 {
    let above_first = bytes - u8x16::splat(first);
    above_first.min(u8x16::splat(last - first)).simd_eq(above_first)
}

/// Applies `test` to 64 bytes, sixteen at a time, and returns one bit for each byte.
#[inline(always)]
pub(super) fn classify(bytes: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let quarters = bytes.as_chunks::<16>().0.iter().rev();
    quarters.fold(0, |bits, &quarter| bits << 16 | u64::from(test(u8x16::from_array(quarter)).to_bitmask()))
}

/// Like `classify`, for the last 64 bytes of a non-empty text, or for all of a shorter one. The last byte gets the
/// highest bit.
#[inline]
fn classify_end(text: &[u8], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let Some(last) = text.len().checked_sub(16) else {
        let padded = std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
        return u64::from(test(u8x16::from_array(padded)).to_bitmask()) << (64 - text.len());
    };
    // In a short text, the quarters overlap.
    let quarter = |back: usize| {
        let back = back.min(last);
        u64::from(test(sixteen_at(text, last - back)).to_bitmask()) << (48 - back)
    };
    quarter(0) | quarter(16) | quarter(32) | quarter(48)
}

/// Like `memchr`, but faster when the byte is usually so near that the call would cost as much as the search. This
/// takes 4% off `stackcollapse` on `perf script` output.
#[cfg_attr(not(debug_assertions), inline)]
pub fn find_near(byte: u8, text: &[u8]) -> Option<usize> {
    let mut searched = 0;
    for chunk in text.as_chunks::<64>().0.iter().take(2) {
        let found = classify(chunk, |bytes| bytes.simd_eq(u8x16::splat(byte)));
        if found != 0 {
            return Some(searched + found.trailing_zeros() as usize);
        }
        searched += 64;
    }
    Some(searched + memchr::memchr(byte, &text[searched..])?)
}

/// Like `memchr2`, but tuned for a text as short as one line.
#[cfg_attr(not(debug_assertions), inline)]
pub fn find_either(first: u8, second: u8, text: &[u8]) -> Option<usize> {
    let Some(last) = text.last_chunk() else { return text.iter().position(|&byte| byte == first || byte == second) };
    let test = |chunk: &[u8; 16]| {
        let bytes = u8x16::from_array(*chunk);
        (bytes.simd_eq(u8x16::splat(first)) | bytes.simd_eq(u8x16::splat(second))).to_bitmask()
    };
    for (index, chunk) in text.as_chunks().0.iter().enumerate() {
        let found = test(chunk);
        if found != 0 {
            return Some(16 * index + found.trailing_zeros() as usize);
        }
    }
    let found = test(last);
    (found != 0).then(|| text.len() - 16 + found.trailing_zeros() as usize)
}

/// Like `memmem::find`, within a line, where building a searcher would cost more than the search. This saves 2% of the
/// instructions of `pstack-group` on gdb's output.
#[cfg_attr(not(debug_assertions), inline)]
pub fn find_text(wanted: &[u8], text: &[u8]) -> Option<usize> {
    let &first = wanted.first()?;
    let &final_byte = wanted.last()?;
    let Some(last) = text.len().checked_sub(15 + wanted.len()) else {
        return text.windows(wanted.len()).position(|window| window[0] == first && window == wanted);
    };
    let mut at = 0;
    loop {
        let starts = sixteen_at(text, at).simd_eq(u8x16::splat(first));
        let ends = sixteen_at(text, at + wanted.len() - 1).simd_eq(u8x16::splat(final_byte));
        let mut candidates = (starts & ends).to_bitmask();
        while candidates != 0 {
            let start = at + candidates.trailing_zeros() as usize;
            if text[start..].starts_with(wanted) {
                return Some(start);
            }
            candidates &= candidates - 1;
        }
        if at == last {
            return None;
        }
        at = last.min(at + 16);
    }
}

#[inline]
pub(super) fn sixteen_at(text: &[u8], at: usize) -> u8x16 {
    u8x16::from_array(text[at..].first_chunk().copied().unwrap_or_default())
}

/// Returns the offset of each word in a line. Words are separated by spaces and tabs.
#[cfg_attr(not(debug_assertions), inline)]
pub fn word_starts(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut chunks = text.chunks(64);
    let mut end = 0;
    let mut starts = 0u64;
    let mut follows_blank = 1;
    std::iter::from_fn(move || {
        while starts == 0 {
            let chunk = chunks.next()?;
            let mut padded = [b' '; 64];
            padded[..chunk.len()].copy_from_slice(chunk);
            let blanks =
                classify(&padded, |bytes| bytes.simd_eq(u8x16::splat(b' ')) | bytes.simd_eq(u8x16::splat(b'\t')));
            starts = !blanks & (blanks << 1 | follows_blank);
            follows_blank = blanks >> 63;
            end += 64;
        }
        let start = end - 64 + starts.trailing_zeros() as usize;
        starts &= starts - 1;
        Some(start)
    })
}

/// Like `memchr_iter`, but tuned for a byte that occurs every few dozen bytes. This takes 9% off `stackcollapse` on
/// `perf script` output.
#[cfg_attr(not(debug_assertions), inline)]
pub fn find_all(byte: u8, text: &[u8]) -> impl Iterator<Item = usize> {
    FindAll { byte: u8x16::splat(byte), text, rest: text, found: 0, start: 0 }
}

struct FindAll<'a> {
    byte: u8x16,
    text: &'a [u8],
    /// The part of `text` that has not been searched yet.
    rest: &'a [u8],
    /// One bit for each match that has not been returned yet, counted from `start`.
    found: u64,
    start: usize,
}

impl Iterator for FindAll<'_> {
    type Item = usize;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn next(&mut self) -> Option<usize> {
        let is_wanted = |bytes: u8x16| bytes.simd_eq(self.byte);
        while self.found == 0 {
            self.start = self.text.len() - self.rest.len();
            (self.found, self.rest) = match self.rest.split_first_chunk() {
                Some((chunk, rest)) => (classify(chunk, is_wanted), rest),
                None if self.rest.is_empty() => return None,
                None => (classify_end(self.text, is_wanted) >> (64 - self.rest.len()), &[][..]),
            };
        }
        let at = self.start + self.found.trailing_zeros() as usize;
        self.found &= self.found - 1;
        Some(at)
    }
}

/// Returns the number of leading bytes that two texts share. With a plain loop, `fold-filter` runs 40% more
/// instructions.
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut same = 0;
    for (x, y) in a.as_chunks::<64>().0.iter().zip(b.as_chunks::<64>().0) {
        let equal = |at: usize| sixteen_at(x, at).simd_eq(sixteen_at(y, at));
        let quarters = [equal(0), equal(16), equal(32), equal(48)];
        if (quarters[0] & quarters[1] & quarters[2] & quarters[3]).to_bitmask() != 0xffff {
            let bits = quarters.iter().rev().fold(0, |bits, quarter| bits << 16 | u64::from(quarter.to_bitmask()));
            return same + bits.trailing_ones() as usize;
        }
        same += 64;
    }
    for (x, y) in a[same..].as_chunks::<16>().0.iter().zip(b[same..].as_chunks::<16>().0) {
        let equal = u8x16::from_array(*x).simd_eq(u8x16::from_array(*y)).to_bitmask();
        if equal != 0xffff {
            return same + equal.trailing_ones() as usize;
        }
        same += 16;
    }
    same + a[same..].iter().zip(&b[same..]).take_while(|(x, y)| x == y).count()
}

/// Returns the number of ASCII digits at the start of `text`. With a plain loop, `trace-strip` is 3% slower on a trace
/// with memory dumps.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn leading_digits(text: &[u8]) -> usize {
    if let Some(&chunk) = text.first_chunk() {
        let digits = within(u8x16::from_array(chunk), b'0', b'9').to_bitmask().trailing_ones() as usize;
        if digits < 16 {
            return digits;
        }
    }
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Returns the number of bytes at the start of `text` that are ASCII and no control characters.
pub fn leading_printable(text: &[u8]) -> usize {
    let (chunks, tail) = text.as_chunks::<16>();
    for (index, &chunk) in chunks.iter().enumerate() {
        let printable = within(u8x16::from_array(chunk), b' ', b'~').to_bitmask();
        if printable != 0xffff {
            return 16 * index + printable.trailing_ones() as usize;
        }
    }
    16 * chunks.len() + tail.iter().take_while(|byte| matches!(byte, b' '..=b'~')).count()
}

/// Strips the start of a `perf script` frame line: a tab, an address right-aligned in sixteen columns, and a space.
/// Returns `None` if the line is laid out differently.
#[cfg_attr(not(debug_assertions), inline)]
pub fn after_perf_address(bytes: &[u8]) -> Option<&[u8]> {
    let ([b'\t', address @ .., b' '], text) = bytes.split_first_chunk::<18>()? else { return None };
    let address = u8x16::from_array(*address);
    let digits = (within(address, b'0', b'9') | within(address, b'a', b'f')).to_bitmask();
    let blanks = address.simd_eq(u8x16::splat(b' ')).to_bitmask();
    // The columns must hold only leading spaces, followed by at least one digit.
    (digits | blanks == 0xffff && blanks & (blanks + 1) == 0 && digits != 0).then_some(text)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Generates texts of every length up to 200, made mostly of `usual` bytes with a few of any value.
    pub fn texts(usual: &'static [u8]) -> impl Iterator<Item = Vec<u8>> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..20_000).map(move |round| {
            let odds = random.u32(1..200);
            let byte = |_| if random.u32(..odds) == 0 { random.u8(..) } else { usual[random.usize(..usual.len())] };
            (0..round % 200).map(byte).collect()
        })
    }

    #[test]
    fn find_near_agrees_with_a_plain_search() {
        for text in texts(b"ab") {
            for wanted in text.last().into_iter().chain(b"\n") {
                assert_eq!(find_near(*wanted, &text), text.iter().position(|byte| byte == wanted));
            }
        }
    }

    #[test]
    fn find_all_agrees_with_the_general_search() {
        for text in texts(b"aaaaaaab") {
            assert!(find_all(b'b', &text).eq(memchr::memchr_iter(b'b', &text)));
        }
    }

    #[test]
    fn find_either_agrees_with_a_plain_search() {
        for text in texts(b"ab") {
            for &wanted in text.last().into_iter().chain(b"\n") {
                let expected = text.iter().position(|&byte| byte == wanted || byte == 0xa0);
                assert_eq!((find_either(wanted, 0xa0, &text), find_either(0xa0, wanted, &text)), (expected, expected));
            }
        }
    }

    #[test]
    fn find_text_agrees_with_the_general_search() {
        for text in texts(b"aaaab") {
            let tail = &text[text.len().saturating_sub(9)..];
            for wanted in [b"b", &b"abba"[..], b"baab", b"bbabb", tail].into_iter().filter(|wanted| !wanted.is_empty())
            {
                assert_eq!(find_text(wanted, &text), memchr::memmem::find(&text, wanted));
            }
        }
    }

    #[test]
    fn word_starts_agrees_with_a_plain_search() {
        for text in texts(b"aab \t") {
            let is_blank = |at: usize| b" \t".contains(&text[at]);
            let expected = (0..text.len()).filter(|&at| !is_blank(at) && (at == 0 || is_blank(at - 1)));
            assert_eq!(Vec::from_iter(word_starts(&text)), Vec::from_iter(expected));
        }
    }

    #[test]
    fn common_prefix_agrees_with_a_plain_comparison() {
        for (a, b) in texts(b"a").zip(texts(b"a").skip(7)) {
            assert_eq!(common_prefix(&a, &b), a.iter().zip(&b).take_while(|(x, y)| x == y).count());
        }
    }

    #[test]
    fn leading_digits_agrees_with_a_plain_count() {
        for text in texts(b"0159") {
            assert_eq!(leading_digits(&text), text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        }
    }

    #[test]
    fn leading_printable_agrees_with_a_plain_count() {
        for text in texts(b" a~") {
            let expected = text.iter().take_while(|byte| byte.is_ascii() && !byte.is_ascii_control()).count();
            assert_eq!(leading_printable(&text), expected);
        }
    }

    fn strip_address(line: &[u8]) -> Option<&[u8]> {
        let (address, rest) = line.strip_prefix(b"\t")?.split_at_checked(16)?;
        let digits = &address[address.iter().position(|&byte| byte != b' ')?..];
        rest.strip_prefix(b" ").filter(|_| digits.iter().all(|byte| b"0123456789abcdef".contains(byte)))
    }

    #[test]
    fn after_perf_address_agrees_with_a_plain_parser_whichever_byte_is_changed() {
        for digits in 0..=16 {
            let line = format!("\t{:>16} main", &"09af09af09af09af"[..digits]).into_bytes();
            for (at, byte) in (0..line.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut changed = line.clone();
                changed[at] = byte;
                assert_eq!(after_perf_address(&changed), strip_address(&changed));
            }
        }
    }
}
