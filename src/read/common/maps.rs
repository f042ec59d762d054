//! A line of `/proc/PID/maps`, which several profilers also copy to the end of their files.

use std::ops::Range;

use bstr::ByteSlice;

use crate::io::text::{first_word, parse_decimal, parse_hex, words};

#[derive(Default)]
pub struct MapsLine {
    pub addresses: Range<u64>,
    pub is_readable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// The device's major and minor numbers.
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

    /// Parses a mapping at the end of a profile, where macOS and FreeBSD use formats of their own.
    pub fn parse_in_profile(line: &[u8]) -> Option<MapsLine> {
        MapsLine::parse(line).or_else(|| MapsLine::parse_macos(line)).or_else(|| MapsLine::parse_freebsd(line))
    }

    /// Parses `START-END: PATH`, which is written for the code of each image.
    fn parse_macos(line: &[u8]) -> Option<MapsLine> {
        let (range, path) = line.trim_ascii().split_once_str(": ")?;
        let (start, end) = range.split_once_str("-")?;
        let addresses = parse_hex(start)?..parse_hex(end)?;
        Some(MapsLine { addresses, is_executable: true, path: path.trim_ascii().to_vec(), ..MapsLine::default() })
    }

    /// Parses a line of `/proc/curproc/map`, which has no file offset: `0x400000 0x401000 1 0 0xfffff800 r-x 1 0 0x1000
    /// COW NC vnode /bin/cat NCH -1`.
    fn parse_freebsd(line: &[u8]) -> Option<MapsLine> {
        let fields = Vec::from_iter(words(line));
        let [start, end, _, _, _, permissions, _, _, _, b"COW" | b"NCOW", _, _kind, path, ..] = fields[..] else {
            return None;
        };
        let addresses = parse_hex(start.strip_prefix(b"0x")?)?..parse_hex(end.strip_prefix(b"0x")?)?;
        Some(MapsLine {
            addresses,
            is_executable: permissions.contains(&b'x'),
            path: path.to_vec(),
            ..MapsLine::default()
        })
    }
}
