//! Lines as they looked on the screen from which they were saved or copied.

use bstr::ByteSlice;

use crate::simd::has_either;

const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
const ESCAPE: u8 = 0x1b;

/// A line without escape sequences, prompts, or blanks at its end. `plain` is room to work in.
#[inline(always)]
pub fn on_screen<'a>(mut line: &'a [u8], plain: &'a mut Vec<u8>) -> &'a [u8] {
    if has_either(ESCAPE, NO_BREAK_SPACE[1], line) {
        clean(line, plain);
        line = plain;
    }
    without_prompts(line)
}

/// How many bytes at the start of some lines need only `without_prompts`.
pub fn clean_length(lines: &[u8]) -> usize {
    memchr::memchr2(ESCAPE, NO_BREAK_SPACE[1], lines).unwrap_or(lines.len())
}

#[inline(always)]
pub fn without_prompts(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = after_prompt(line) {
        line = rest;
    }
    line.trim_ascii_end()
}

#[cold]
fn clean(line: &[u8], plain: &mut Vec<u8>) {
    plain.clear();
    if line.contains(&ESCAPE) {
        plain.extend(anstream::adapter::strip_bytes(line).flatten().filter(|&&byte| byte != b'\r'));
    } else {
        plain.extend(line);
    }
    // Text that was pasted from a web page or a chat has these for its blanks.
    if plain.contains_str(NO_BREAK_SPACE) {
        *plain = plain.replace(NO_BREAK_SPACE, " ");
    }
}

#[inline]
fn after_prompt(line: &[u8]) -> Option<&[u8]> {
    const PROMPTS: [&[u8]; 4] = [
        b"(gdb) ",
        b"(lldb) ",
        b"--Type <RET> for more, q to quit, c to continue without paging--",
        b"---Type <return> to continue, or q <return> to quit---",
    ];
    match line.trim_ascii_start() {
        text @ [b'(' | b'-', ..] => PROMPTS.iter().find_map(|prompt| text.strip_prefix(*prompt)),
        _ => None,
    }
}
