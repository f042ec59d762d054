//! Where the input can be cut, so that the two sides parse as they would together.

use memchr::{memchr_iter, memrchr, memrchr_iter};

use super::frame::AddressedLine;
use super::header::{ADDRESS_WIDTH, Header};
use crate::io::Result;
use crate::profile::{MAX_FRAMES, too_deep};

/// The length of the whole samples that `bytes` starts with, if there are any.
pub fn whole_samples(bytes: &[u8]) -> Result<Option<usize>> {
    let Some(last_newline) = memrchr(b'\n', bytes) else { return Ok(None) };
    let mut end = last_newline;
    for start in memrchr_iter(b'\n', &bytes[..last_newline]).map(|newline| newline + 1) {
        let line = &bytes[start..end];
        if line.trim_ascii().is_empty() {
            return Ok(Some(end + 1));
        }
        if !matches!(line[0], b'\t' | b'#') && opens_sample(&Header::parse(line)) {
            return Ok(Some(start));
        }
        end = start - 1;
    }
    if end < last_newline && is_lone_frame(&bytes[..end]) {
        let last = memrchr(b'\n', &bytes[..last_newline]).map_or(0, |newline| newline + 1);
        return Ok(is_lone_frame(&bytes[last..last_newline]).then_some(last));
    }
    // A frame takes two lines at most.
    if memchr_iter(b'\n', bytes).count() > 2 * MAX_FRAMES + 2 { Err(too_deep()) } else { Ok(None) }
}

/// Whether a line starts a sample whatever came before it.
pub fn opens_sample(header: &Header<'_>) -> bool {
    header.is_sure() || header.frame.is_some()
}

/// A whole sample of `-F ip,sym` without `-g`: one blank, and the address in sixteen columns.
pub fn is_lone_frame(line: &[u8]) -> bool {
    line.starts_with(b" ") && AddressedLine::parse(line).is_some_and(|frame| frame.address_end == ADDRESS_WIDTH)
}
