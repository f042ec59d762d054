//! Decodes `co_linetable`, which gives the source line of each instruction of a function.

/// Returns the line of the instruction with this index, or `None` if the compiler gave it none. An instruction has two
/// bytes.
pub fn line_of(minor: u8, table: &[u8], first_line: i64, instruction: u64) -> Option<i64> {
    if minor == 10 { by_pairs(table, first_line, instruction) } else { by_locations(table, first_line, instruction) }
}

/// In 3.10 each entry is a length of code in bytes, and the change of the line.
fn by_pairs(table: &[u8], mut line: i64, instruction: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    for &[length, change] in table.as_chunks().0 {
        let change = Some(change.cast_signed()).filter(|&change| change != NO_LINE);
        line += i64::from(change.unwrap_or(0));
        end += u64::from(length);
        if instruction < end / 2 {
            return change.map(|_| line);
        }
    }
    None
}

/// From 3.11 only the first byte of an entry has its high bit set. That byte holds the entry's kind, and its number of
/// instructions less one.
fn by_locations(table: &[u8], mut line: i64, instruction: u64) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let kind = entry[0] >> 3 & 0xf;
        line += match kind {
            10..=12 => i64::from(kind) - 10,
            13 | 14 => signed_varint(&entry[1..]),
            _ => 0,
        };
        end += u64::from(entry[0] & 7) + 1;
        if instruction < end {
            return (kind != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Each byte has six bits of the number, lowest first, and a seventh that says whether more follow. The number's lowest
/// bit is its sign.
fn signed_varint(bytes: &[u8]) -> i64 {
    const MAX_BYTES: usize = 6;
    let length = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(bytes.len(), |last| last + 1);
    let number =
        bytes[..length.min(MAX_BYTES)].iter().rev().fold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_go_up_and_down_and_may_be_missing() {
        let expected = [Some(11), Some(11), None, Some(111), Some(109), None];
        let pairs = [4, 1, 2, 0x80, 2, 100, 2, 0xfe];
        assert_eq!([0, 1, 2, 3, 4, 5].map(|at| line_of(10, &pairs, 10, at)), expected);
        let locations = [0x80 | 11 << 3 | 1, 4, 9, 0x80 | 15 << 3, 0x80 | 13 << 3, 0x48, 3, 0x80 | 14 << 3, 5, 0, 1, 1];
        assert_eq!([0, 1, 2, 3, 4, 5].map(|at| line_of(11, &locations, 10, at)), expected);
    }
}
