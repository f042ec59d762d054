//! Removes the prefix that a log puts before each line, such as a time, a host, a container's name or an email's `>`.
//!
//! The text before a thread header serves as the pattern. Each later line loses as many whole words of the pattern as
//! it starts with, so it does no harm if the header's line also had a message before the header.

use std::ops::Range;

use bstr::ByteSlice;

use super::HeaderFinder;
use crate::io::Line;
use crate::io::text::is_blank;

/// Text before a header that is longer than this is not taken for a log prefix.
const MAX_PREFIX: usize = 1024;

pub struct Prefixes {
    finder: HeaderFinder,
    current: Prefix,
    /// The previous prefix, if it has the same shape and so probably belongs to another source in the same log.
    previous: Option<Prefix>,
    /// Whether the last header had no prefix.
    is_bare: bool,
    pub interleaving: Option<u64>,
}

impl Prefixes {
    pub fn new(finder: HeaderFinder) -> Prefixes {
        Prefixes { finder, current: Prefix::default(), previous: None, is_bare: false, interleaving: None }
    }

    #[inline]
    pub fn is_unsettled(&self) -> bool {
        self.current.is_unsettled
    }

    /// The fast path of `strip`. Returns the text after the usual prefix, if that is clearly a blank line, a frame or a
    /// header.
    #[inline]
    pub fn strip_plain<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let text =
            if self.is_bare { line } else { self.current.after_repeat(line).filter(|rest| rest.len() < line.len())? };
        match text {
            // Syslog's escapes, such as `#011`, look like frame numbers and need the slow path.
            [b'#', b'0', b'1', ..] => None,
            [] | [b'#' | b'\t' | b' ', ..] => Some(text),
            _ => (self.finder.find(text) == Some(0)).then_some(text),
        }
    }

    /// Decides whether each word with digits is a constant name or a counter, by whether it recurs in the text after
    /// the header.
    pub fn settle(&mut self, ahead: &[&[u8]]) {
        let Prefix { text, tokens, is_unsettled, .. } = &mut self.current;
        for token in tokens.iter_mut() {
            if let Kind::Name(word) = &token.kind {
                let recurs = ahead.iter().any(|ahead| ahead.contains_str(&text[word.clone()]));
                token.kind = if recurs { Kind::Literal } else { Kind::Number };
            }
        }
        *is_unsettled = false;
    }

    #[inline]
    pub fn strip<'a>(&mut self, line: Line<'a>) -> Line<'a> {
        let mut length = self.current.length_in(line.text);
        if let Some(header) = self.finder.find(line.text) {
            length = self.meet_header(line, length, header);
        }
        let mut text = &line.text[length..];
        // Syslog escapes a tab as `#011`.
        if length > 0 && text.starts_with(b"#011") {
            text = &text[4..];
        }
        Line { text, ..line }
    }

    /// Returns the prefix length of a line with a thread header at offset `header`, and adopts that prefix if it is
    /// new. The first `known` bytes match the current prefix.
    fn meet_header(&mut self, line: Line<'_>, known: usize, header: usize) -> usize {
        let is_indent = |text: &[u8]| text.trim_ascii().is_empty();
        let rest = &line.text[known..];
        let opens_rest = self.finder.find(rest).is_some_and(|at| is_indent(&rest[..at]));
        if opens_rest && known > 0 {
            return known;
        }
        self.is_bare = opens_rest || is_indent(&line.text[..header]);
        if self.is_bare || header > MAX_PREFIX {
            self.current = Prefix::default();
            return if self.is_bare { 0 } else { header };
        }
        let returns = self.previous.as_mut().is_some_and(|previous| previous.length_in(line.text) == header);
        if returns {
            self.interleaving.get_or_insert(line.number);
        }
        let previous = std::mem::replace(&mut self.current, Prefix::new(&line.text[..header]));
        self.previous = (previous.tokens.len() == self.current.tokens.len()).then_some(previous);
        header
    }
}

#[derive(Default)]
struct Prefix {
    text: Vec<u8>,
    tokens: Vec<Token>,
    /// The last prefix that matched in full. The next is often identical, or differs only in digits.
    last: Vec<u8>,
    /// For each byte of `last`, whether it is a digit of a time or a counter, and so matches any digit.
    counts: Vec<bool>,
    is_unsettled: bool,
}

/// A run of letters, digits and dots, or any single other character.
struct Token {
    text: Range<usize>,
    /// The number of blanks after the token.
    blanks: usize,
    kind: Kind,
}

/// Which texts match a token.
enum Kind {
    Literal,
    /// Any run that contains a digit.
    Number,
    /// Any log level, month or weekday.
    Capitalised,
    /// Part of a word with digits, such as `web-2` or `app[640]`, whose range this is. `settle` turns it into `Literal`
    /// or `Number`.
    Name(Range<usize>),
}

fn is_in_run(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'.'
}

/// Returns the length of the token at the start of `text`.
#[inline]
fn token_length(text: &[u8]) -> usize {
    text.iter().position(|&byte| !is_in_run(byte)).unwrap_or(text.len()).max(text.len().min(1))
}

fn blanks_at(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| is_blank(byte)).count()
}

fn is_level_or_date(run: &[u8]) -> bool {
    const DATES: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec Mon Tue Wed Thu Fri Sat Sun";
    run.len() > 1 && run.iter().all(u8::is_ascii_uppercase)
        || run.len() == 3 && run[0].is_ascii_uppercase() && DATES.as_bytes().contains_str(run)
}

/// Tells whether a word is a name, as opposed to a time, a counter or a `key=value` pair.
fn is_name(word: &[u8]) -> bool {
    let word = word.trim_start_with(|mark| "[(<".contains(mark));
    let is_time = word.windows(3).any(|three| matches!(three, [b'0'..=b'9', b':' | b'.', b'0'..=b'9']));
    matches!(word, [first, second, ..] if first.is_ascii_alphabetic() && !second.is_ascii_digit())
        && !is_time
        && !word.contains(&b'=')
}

impl Prefix {
    fn new(text: &[u8]) -> Prefix {
        let mut tokens = Vec::new();
        let mut at = blanks_at(text);
        let mut word = 0..0;
        while at < text.len() {
            if at >= word.end {
                word = at..at + text[at..].iter().take_while(|&&byte| !is_blank(byte)).count();
            }
            let end = at + token_length(&text[at..]);
            let kind = match text[at..end].iter().any(u8::is_ascii_digit) {
                true if is_name(&text[word.clone()]) => Kind::Name(word.clone()),
                true => Kind::Number,
                false if is_level_or_date(&text[at..end]) => Kind::Capitalised,
                false => Kind::Literal,
            };
            let blanks = blanks_at(&text[end..]);
            tokens.push(Token { text: at..end, blanks, kind });
            at = end + blanks;
        }
        Prefix { text: text.to_vec(), tokens, last: text.to_vec(), counts: vec![false; text.len()], is_unsettled: true }
    }

    /// Returns the rest of the line if it starts with the last prefix, apart from the digits of times and counters.
    #[inline]
    fn after_repeat<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let (start, rest) = line.split_at_checked(self.last.len())?;
        // An empty slice has a dangling pointer, on which the C library's `memcmp` is very slow.
        if start.is_empty() || start == self.last {
            return Some(rest);
        }
        // The loop has no early exit, so that the compiler can vectorize it.
        let bytes = start.iter().zip(&self.last).zip(&self.counts);
        let is_alike =
            bytes.fold(true, |alike, ((new, old), counts)| alike & ((new == old) | (counts & new.is_ascii_digit())));
        is_alike.then_some(rest)
    }

    /// Stores a prefix that has matched in full, for `after_repeat`.
    fn remember(&mut self, prefix: &[u8]) {
        prefix.clone_into(&mut self.last);
        self.counts.clear();
        for token in &self.tokens {
            let start = self.counts.len() + blanks_at(&prefix[self.counts.len()..]);
            self.counts.resize(start, false);
            let found = &prefix[start..start + token_length(&prefix[start..])];
            self.counts.extend(found.iter().map(|byte| matches!(token.kind, Kind::Number) && byte.is_ascii_digit()));
        }
        self.counts.resize(prefix.len(), false);
    }

    /// Returns the length of the start of `line` that matches this prefix, or its first few words.
    #[inline]
    fn length_in(&mut self, line: &[u8]) -> usize {
        if self.after_repeat(line).is_some() {
            return self.last.len();
        }
        let mut at = 0;
        let mut length = 0;
        for (index, token) in self.tokens.iter().enumerate() {
            at += blanks_at(&line[at..]);
            let found = &line[at..at + token_length(&line[at..])];
            if !self.fits(token, found) {
                return length;
            }
            at += found.len();
            let is_last = index + 1 == self.tokens.len();
            if is_last || token.blanks > 0 && line.get(at).is_none_or(|&byte| is_blank(byte)) {
                length = at + self.separator_length(token, found, &line[at..]);
            }
        }
        if length == at + self.tokens.last().map_or(0, |token| token.blanks) {
            self.remember(&line[..length]);
        }
        length
    }

    /// Returns how many of the blanks at the start of `rest` belong to the prefix. The others are the dump's own
    /// indentation.
    #[inline]
    fn separator_length(&self, token: &Token, found: &[u8], rest: &[u8]) -> usize {
        let separator = &self.text[token.text.end..][..token.blanks];
        let same = separator.iter().zip(rest).take_while(|(ours, theirs)| ours == theirs).count();
        if !matches!(token.kind, Kind::Capitalised) {
            return same;
        }
        // A log level may be padded to a fixed width. Dumps indent by even amounts, so an odd remainder reveals the
        // padding.
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        let padded = (token.text.len() + token.blanks).saturating_sub(found.len());
        if (spaces - same.min(spaces)) % 2 == 1 && (1..=spaces).contains(&padded) { padded } else { same }
    }

    #[inline]
    fn fits(&self, token: &Token, found: &[u8]) -> bool {
        match token.kind {
            Kind::Number => found.iter().any(u8::is_ascii_digit),
            Kind::Capitalised => is_level_or_date(found),
            Kind::Literal | Kind::Name(_) => found.iter().eq(&self.text[token.text.clone()]),
        }
    }
}
