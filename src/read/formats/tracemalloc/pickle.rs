//! Splits a pickle into its operations. It knows those with which Python writes plain data and instances, and it
//! carries none of them out.

use crate::io::{Error, ErrorKind, Input, MAX_BUFFERED, Result};
use crate::read::format::{Claim, claim_magic};

const PROTOCOL: u8 = 0x80;

/// How the pickles start that have no version number.
const OLD_STARTS: [&[u8]; 8] =
    [b"(dp0\n", b"(lp0\n", b"(dp1\n", b"(lp1\n", b"}q\0", b"]q\0", b"ccopy_reg\n", b"ccollections\n"];

pub fn is_pickle(input: &mut Input) -> Result<bool> {
    if input.peek(1)?.first() == Some(&PROTOCOL) {
        return Ok(matches!(input.peek(2)?.get(1), Some(2..=5)));
    }
    for start in OLD_STARTS {
        if claim_magic(input, start)? == Claim::Sure {
            return Ok(true);
        }
    }
    Ok(false)
}

pub enum Operation<'a> {
    /// The version, or the start of a frame. Neither changes the stack.
    Framing,
    Number(i64),
    Text(&'a [u8]),
    /// `None`, a truth value, or an empty list or dictionary.
    Constant,
    Mark,
    /// Makes a tuple of this many values, or of all those after the last mark.
    Tuple(Option<usize>),
    /// Appends one value to a list, or all those after the last mark.
    Append(Option<usize>),
    /// Takes this many values, or all those after the last mark, to fill in the dictionary or the instance below them.
    Fill(Option<usize>),
    /// Takes the names of a module and of a class in it.
    Class,
    /// Takes a class and its arguments.
    Instance,
    Remember,
    Recall(usize),
    Stop,
    Other,
}

fn take(input: &mut Input, count: usize) -> Result<&[u8]> {
    if count > MAX_BUFFERED || input.peek(count)?.len() < count {
        return Err(Error::new(ErrorKind::CutOff, "the pickle is cut off"));
    }
    Ok(input.advance(count))
}

/// Takes a little-endian number of at most eight bytes.
fn take_number(input: &mut Input, bytes: usize) -> Result<u64> {
    Ok(take(input, bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

pub fn next_operation(input: &mut Input) -> Result<Operation<'_>> {
    Ok(match take(input, 1)?[0] {
        PROTOCOL => take(input, 1).map(|_| Operation::Framing)?,
        0x95 => take(input, 8).map(|_| Operation::Framing)?,
        b'K' => Operation::Number(take_number(input, 1)? as i64),
        b'M' => Operation::Number(take_number(input, 2)? as i64),
        b'J' => Operation::Number((take_number(input, 4)? as i32).into()),
        0x8a => match take_number(input, 1)? as usize {
            length @ 1..=8 => {
                let unused_bits = 64 - 8 * length;
                Operation::Number((take_number(input, length)? << unused_bits).cast_signed() >> unused_bits)
            }
            _ => Operation::Other,
        },
        code @ (0x8c | b'X') => {
            let length = take_number(input, if code == b'X' { 4 } else { 1 })?;
            Operation::Text(take(input, length as usize)?)
        }
        b'N' | 0x88 | 0x89 | b']' | b'}' => Operation::Constant,
        b'(' => Operation::Mark,
        b')' => Operation::Tuple(Some(0)),
        code @ 0x85..=0x87 => Operation::Tuple(Some(usize::from(code - 0x84))),
        b't' => Operation::Tuple(None),
        b'a' => Operation::Append(Some(1)),
        b'e' => Operation::Append(None),
        b'b' => Operation::Fill(Some(1)),
        b's' => Operation::Fill(Some(2)),
        b'u' => Operation::Fill(None),
        0x93 => Operation::Class,
        0x81 => Operation::Instance,
        0x94 => Operation::Remember,
        b'h' => Operation::Recall(take_number(input, 1)? as usize),
        b'j' => Operation::Recall(take_number(input, 4)? as usize),
        b'.' => Operation::Stop,
        _ => Operation::Other,
    })
}
