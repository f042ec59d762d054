//! Finds the brackets in C++ and Rust names, in which `operator<` and `->` are not brackets.

/// The longest come first, so that `<<` is not taken for `<`.
const OPERATORS: [&[u8]; 13] =
    [b"<<=", b">>=", b"<=>", b"->*", b"()", b"[]", b"<<", b">>", b"<=", b">=", b"->", b"<", b">"];

/// Returns the length of the operator at `at`, if the word `operator` ends there.
fn operator_length(name: &[u8], at: usize) -> Option<usize> {
    let before = name[..at].strip_suffix(b"operator")?;
    if before.last().is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return None;
    }
    OPERATORS.iter().find(|symbol| name[at..].starts_with(symbol)).map(|symbol| symbol.len())
}

/// Returns the offset of the next opening bracket of any kind, at or after `at`.
pub fn next_opener(name: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += name.get(at..)?.iter().position(|byte| matches!(byte, b'(' | b'<' | b'[' | b'{'))?;
        match operator_length(name, at) {
            Some(length) => at += length,
            None => return Some(at),
        }
    }
}

/// Returns the offset of the bracket that closes the one at `open`.
pub fn closer(name: &[u8], open: usize) -> Option<usize> {
    let (opening, closing) = match name[open] {
        b'<' => return angle_closer(name, open),
        b'(' => (b'(', b')'),
        b'[' => (b'[', b']'),
        _ => (b'{', b'}'),
    };
    let mut depth = 0usize;
    let length = name[open..].iter().position(|&byte| {
        depth = depth + usize::from(byte == opening) - usize::from(byte == closing);
        depth == 0
    });
    Some(open + length?)
}

fn angle_closer(name: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    let mut depth = 1usize;
    loop {
        at += name.get(at..)?.iter().position(|byte| matches!(byte, b'<' | b'>' | b'('))?;
        if let Some(length) = operator_length(name, at) {
            at += length;
            continue;
        }
        match name[at] {
            // Inside round brackets, `<` and `>` may be comparisons.
            b'(' => at = closer(name, at)?,
            b'<' => depth += 1,
            _ if name[at - 1] == b'-' => {}
            _ if depth == 1 => return Some(at),
            _ => depth -= 1,
        }
        at += 1;
    }
}

/// Whether a name is not empty, and closes every bracket that it opens.
pub fn is_balanced(name: &[u8]) -> bool {
    let mut at = 0;
    while let Some(open) = next_opener(name, at) {
        let Some(close) = closer(name, open) else { return false };
        at = close + 1;
    }
    !name.is_empty()
}

/// Splits `head (inside)` into its two parts. The brackets must balance, end the text, and follow a blank or nothing.
pub fn split_trailing_group(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let body = text.strip_suffix(b")")?;
    let mut depth = 1usize;
    let open = memchr::memrchr2_iter(b'(', b')', body).find(|&at| {
        depth = if body[at] == b')' { depth + 1 } else { depth - 1 };
        depth == 0
    })?;
    let head = &body[..open];
    (head.is_empty() || head.ends_with(b" ")).then(|| (head.trim_ascii_end(), &body[open + 1..]))
}

/// Returns the offset of the bracket that closes a debugger's list of argument values. Brackets in strings and
/// character literals do not count.
pub fn arguments_end(text: &[u8], open: usize) -> Option<usize> {
    let mut at = open;
    let mut depth = 0usize;
    loop {
        at += memchr::memchr3(b'(', b')', b'"', text.get(at..)?)?;
        let is_character = text[..at].ends_with(b"'") && text.get(at + 1) == Some(&b'\'');
        match text[at] {
            _ if is_character => {}
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', text.get(at + 1..)?)?;
                if text[at] == b'"' {
                    break;
                }
                at += 1;
            },
            b'(' => depth += 1,
            _ if depth == 1 => return Some(at),
            _ => depth -= 1,
        }
        at += 1;
    }
}
