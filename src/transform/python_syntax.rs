//! Respells a pattern written for Python's `re`, where Rust's engines would refuse or misread it.

use crate::io::text::is_digits;

pub struct Translated {
    pub pattern: String,
    /// `regex` accepts `a*+`, but reads it as `(a*)+`.
    pub possessive: bool,
}

pub fn translate(python: &str) -> Translated {
    let mut out = Translated { pattern: String::with_capacity(python.len()), possessive: false };
    let mut rest = python;
    let mut after_repeat = false;
    while let Some(character) = rest.chars().next() {
        let mut repeats = false;
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, false, &mut out.pattern),
            '[' => rest = class(rest, &mut out.pattern),
            '(' if rest.starts_with("?#") && rest.contains(')') => rest = rest.split_once(')').map_or("", |at| at.1),
            '{' => match counted_repeat(rest) {
                Some((counts, after)) => {
                    let least = if counts.starts_with(',') { "0" } else { "" };
                    out.pattern.extend(["{", least, counts, "}"]);
                    rest = after;
                    repeats = true;
                }
                None => out.pattern.push_str(r"\{"),
            },
            _ => {
                out.possessive |= after_repeat && character == '+';
                repeats = matches!(character, '*' | '+' | '?');
                out.pattern.push(character);
            }
        }
        after_repeat = repeats;
    }
    out
}

/// The `2,5` of `2,5}`. Any other brace is plain text to Python, as in `{lambda()#1}`.
fn counted_repeat(text: &str) -> Option<(&str, &str)> {
    let (counts, after) = text.split_once('}')?;
    let optional = |count: &str| count.is_empty() || is_digits(count.as_bytes());
    let sound = counts.split_once(',').map_or(is_digits(counts.as_bytes()), |(a, b)| optional(a) && optional(b));
    sound.then_some((counts, after))
}

/// Writes the escape whose backslash came just before `text`, and gives what follows it.
fn escape<'a>(text: &'a str, in_class: bool, out: &mut String) -> &'a str {
    let octal_digits = text.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    if (octal_digits == 3 || text.starts_with('0') || in_class)
        && let Ok(code) = u32::from_str_radix(&text[..octal_digits], 8)
    {
        out.push_str(&format!(r"\x{{{code:x}}}"));
        return &text[octal_digits..];
    }
    let mut length = text.chars().next().map_or(0, char::len_utf8);
    if matches!(text.as_bytes(), [b'p' | b'P' | b'x' | b'u', b'{', ..]) {
        length = text.find('}').map_or(length, |brace| brace + 1);
    }
    match &text[..length] {
        "Z" => out.push_str(r"\z"),
        "b" if in_class => out.push_str(r"\x08"),
        plain if plain == "<" || plain == ">" || !plain.is_ascii() => out.push_str(plain),
        other => out.extend(["\\", other]),
    }
    &text[length..]
}

/// Writes the class whose `[` came just before `text`. Python's have no nesting and no set operators.
fn class<'a>(text: &'a str, out: &mut String) -> &'a str {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    out.push_str(if rest.len() < text.len() { "[^" } else { "[" });
    let opened = out.len();
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, true, out),
            ']' if out.len() > opened => {
                out.push(']');
                break;
            }
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            '[' | ']' | '&' | '~' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    rest
}
