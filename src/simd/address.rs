//! The start of a frame line as `perf script` lays it out.

use wide::u8x16;

use super::bytes::within;

/// What follows a tab, an address in sixteen columns, and a blank.
#[inline]
pub fn after_perf_address(bytes: &[u8]) -> Option<&[u8]> {
    let ([b'\t', address @ .., b' '], text) = bytes.split_first_chunk::<18>()? else { return None };
    let address = u8x16::from_array(*address);
    let digits = (within(address, b'0', b'9') | within(address, b'a', b'f')).to_bitmask();
    let blanks = address.simd_eq(u8x16::splat(b' ')).to_bitmask();
    // Blanks, then at least one digit.
    (digits | blanks == 0xffff && blanks & (blanks + 1) == 0 && digits != 0).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(line: &[u8]) -> Option<&[u8]> {
        let (address, rest) = line.strip_prefix(b"\t")?.split_at_checked(16)?;
        let digits = &address[address.iter().position(|&byte| byte != b' ')?..];
        rest.strip_prefix(b" ").filter(|_| digits.iter().all(|byte| b"0123456789abcdef".contains(byte)))
    }

    #[test]
    fn it_agrees_with_a_plain_parser_whichever_byte_is_changed() {
        for digits in 0..=16 {
            let line = format!("\t{:>16} main", &"09af09af09af09af"[..digits]).into_bytes();
            for (at, byte) in (0..line.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut changed = line.clone();
                changed[at] = byte;
                assert_eq!(after_perf_address(&changed), plain(&changed));
            }
        }
    }
}
