//! A line of `/proc/PID/maps`, which several profilers also copy to the end of their files.

use std::ops::Range;

use bstr::ByteSlice;

use crate::io::text::{first_word, parse_decimal, parse_hex};

pub struct MapsLine {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// Its major and minor numbers.
    pub device: Option<(u64, u64)>,
    pub inode: u64,
    pub path: Vec<u8>,
}

impl MapsLine {
    pub fn parse(line: &[u8]) -> Option<MapsLine> {
        let mut rest = line.trim_ascii();
        let [range, permissions, offset, device, inode] = std::array::from_fn(|_| {
            let word;
            (word, rest) = first_word(rest.trim_ascii_start());
            word
        });
        let (start, end) = range.split_once_str("-")?;
        Some(MapsLine {
            addresses: parse_hex(start)?..parse_hex(end)?,
            is_readable: permissions.contains(&b'r'),
            is_executable: permissions.contains(&b'x'),
            is_shared: permissions.contains(&b's'),
            offset: parse_hex(offset)?,
            device: device.split_once_str(":").and_then(|(major, minor)| parse_hex(major).zip(parse_hex(minor))),
            inode: parse_decimal(inode)?,
            path: rest.trim_ascii_start().to_vec(),
        })
    }
}
