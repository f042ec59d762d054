//! One frame: `#N  [ADDRESS in ]NAME (ARGUMENTS)[ at LOCATION| from LIBRARY]`.

use bstr::ByteSlice;

use crate::io::text::{parse_number, split_at_text, split_line_number, split_while};
use crate::read::formats::dumps::text::without_column;
use crate::symbol::brackets::{arguments_end, closer, is_balanced, next_opener};

pub struct Frame<'a> {
    pub number: u32,
    pub address: Option<u64>,
    pub name: &'a [u8],
    pub arguments: Option<&'a [u8]>,
    /// What follows the arguments' closing bracket.
    pub tail: &'a [u8],
}

/// The number of a line that starts like a frame, and the rest of it.
pub fn split_number(line: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = split_while(line.strip_prefix(b"#")?, |byte| byte.is_ascii_digit());
    let number = parse_number(digits)?.try_into().ok()?;
    let text = rest.trim_ascii_start();
    // A build's log numbers its steps so too, and then gives the time.
    let is_time = text.first().is_some_and(u8::is_ascii_digit) && text != b"0" && !text.starts_with(b"0x");
    (matches!(rest, [] | [b' ' | b'\t', ..]) && !is_time).then_some((number, text))
}

impl<'a> Frame<'a> {
    /// `None` if the line is not a whole frame; its rest may be on the next.
    pub fn parse(line: &'a [u8]) -> Option<Frame<'a>> {
        Frame::parse_with(line, arguments_end)
    }

    /// For a line that is known to have its end. One that ends `) at FILE:LINE` is a whole frame, even if the brackets
    /// and quotes in its arguments do not balance, as when a printer has cut a value short.
    pub fn parse_whole_line(line: &'a [u8]) -> Option<Frame<'a>> {
        let last_bracket = |text: &[u8], open: usize| {
            text.rfind(") at ").filter(|&close| close > open && split_line_number(text).is_some())
        };
        Frame::parse(line).or_else(|| Frame::parse_with(line, last_bracket))
    }

    /// `#N ADDRESS in NAME at FILE:LINE[:COLUMN]` or `… from MODULE`, as pt-pmp's resolver for eu-stack writes it.
    pub fn parse_without_arguments(line: &'a [u8]) -> Option<Frame<'a>> {
        let (number, text) = split_number(line)?;
        let (address, text) = split_at_text(text, " in ")?;
        let has_position = |&at: &usize| split_line_number(&text[at..]).is_some();
        let (name, tail) = text.split_at(text.rfind(" at ").filter(has_position).or_else(|| text.find(" from "))?);
        let address = Some(parse_number(address)?);
        is_balanced(name).then_some(Frame { number, address, name, arguments: None, tail })
    }

    fn parse_with(line: &'a [u8], find_end: impl Fn(&[u8], usize) -> Option<usize>) -> Option<Frame<'a>> {
        let (number, mut text) = split_number(line)?;
        let mut address = None;
        if text.starts_with(b"0x") {
            let (digits, rest) = split_at_text(text, " in ")?;
            address = parse_number(digits);
            text = rest;
        }
        // `<signal handler called>` and its kin.
        if matches!(text, [b'<', .., b'>']) && !text.contains(&b'(') {
            return Some(Frame { number, address, name: text, arguments: None, tail: b"" });
        }
        // From the left, since a string among the arguments may hold any bracket.
        let mut at = 0;
        let mut balanced = true;
        loop {
            let open = next_opener(text, at)?;
            at = if text[open] == b'(' && text[..open].ends_with(b" ") {
                let close = find_end(text, open)?;
                let tail = &text[close + 1..];
                if tail.is_empty() || tail.starts_with(b" at ") || tail.starts_with(b" from ") {
                    let name = text[..open].trim_ascii_end();
                    let arguments = Some(&text[open + 1..close]);
                    return Some(Frame { number, address, name, arguments, tail });
                }
                close + 1
            } else {
                let close = if balanced { closer(text, open) } else { None };
                balanced = close.is_some();
                close.unwrap_or(open) + 1
            };
        }
    }

    pub fn module(&self) -> Option<&'a [u8]> {
        self.tail.strip_prefix(b" from ")
    }

    pub fn location(&self) -> Option<&'a [u8]> {
        self.tail.strip_prefix(b" at ").map(without_column)
    }
}
