//! How text looks at its destination. A terminal has colour and a width, and a pipe has neither.

use std::borrow::Cow;

use anstyle::{Ansi256Color, AnsiColor, Style};
use bstr::ByteSlice;
use stackpipe_simd::leading_printable;
use unicode_width::UnicodeWidthChar;

use super::UnitChoice;
use crate::io::text::{escape_controls, reorders_text};

/// No name is cut to fewer columns than this, however narrow the terminal is.
const MIN_NAME_WIDTH: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Theme {
    pub colour: bool,
    /// The width of the terminal, in columns.
    pub width: Option<usize>,
    pub ascii: bool,
    /// Tables and headings are Markdown, and so have no colour and no width.
    pub markdown: bool,
    pub units: UnitChoice,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Emphasis {
    #[default]
    Plain,
    Strong,
    Faint,
    Alarm,
    Good,
    /// A remark of the tool's beside the input's own text.
    Aside,
    /// A colour for a share from 0 to 1.
    Heat(f64),
}

/// Returns one of a terminal's 256 colours for a share, from red down to yellow. A tiny share has none.
pub fn heat_colour(share: f64) -> Option<u8> {
    let steps = [(0.5, 196), (0.2, 202), (0.05, 208), (0.01, 178)];
    steps.into_iter().find(|&(least, _)| share >= least).map(|(_, index)| index)
}

impl Theme {
    pub fn for_markdown(self) -> Theme {
        Theme { markdown: true, colour: false, width: None, ..self }
    }
    /// Appends `text`, which may come from the input. Its control characters are escaped.
    pub fn paint(self, line: &mut Vec<u8>, emphasis: Emphasis, text: impl AsRef<[u8]>) {
        let style = match emphasis {
            _ if !self.colour => Style::new(),
            Emphasis::Plain => Style::new(),
            Emphasis::Strong => Style::new().bold(),
            Emphasis::Faint => Style::new().dimmed(),
            Emphasis::Alarm => AnsiColor::Red.on_default().bold(),
            Emphasis::Good => AnsiColor::Green.on_default(),
            Emphasis::Aside => AnsiColor::Cyan.on_default(),
            Emphasis::Heat(share) => heat_colour(share).map_or(Style::new(), |index| Ansi256Color(index).on_default()),
        };
        if style.is_plain() || text.as_ref().is_empty() {
            return line.extend_from_slice(&escape_controls(text.as_ref()));
        }
        line.extend(style.to_string().bytes());
        line.extend_from_slice(&escape_controls(text.as_ref()));
        line.extend(format!("{style:#}").bytes());
    }

    /// Returns `fancy`, or `plain` under `--ascii`.
    pub fn glyph(self, fancy: &'static str, plain: &'static str) -> &'static str {
        if self.ascii { plain } else { fancy }
    }

    /// Fits a name into a line of which `used` columns are taken. On a terminal, a long name loses its middle.
    pub fn fit(self, name: &[u8], used: usize) -> Cow<'_, [u8]> {
        match self.width {
            Some(width) => self.shorten(name, width.saturating_sub(used).max(MIN_NAME_WIDTH)),
            None => Cow::Borrowed(name),
        }
    }

    /// Fits a name into `room` columns, without its middle if need be.
    pub fn shorten(self, name: &[u8], room: usize) -> Cow<'_, [u8]> {
        if Theme::columns(name) <= room {
            return Cow::Borrowed(name);
        }
        let gap = self.glyph("…", "...");
        let room = room - Theme::columns(gap.as_bytes());
        let fitting = |parts: &mut dyn Iterator<Item = (usize, usize, char)>, room: usize| {
            let mut taken = 0;
            let fits = |&(.., character): &(usize, usize, char)| {
                taken += character_columns(character);
                taken <= room
            };
            parts.take_while(fits).map(|(start, end, _)| end - start).sum::<usize>()
        };
        let head = fitting(&mut name.char_indices(), room / 2);
        let tail = fitting(&mut name.char_indices().rev(), room - room / 2);
        Cow::Owned([&name[..head], gap.as_bytes(), &name[name.len() - tail..]].concat())
    }

    /// Returns the number of columns that `text` takes once it is painted.
    pub fn columns(text: &[u8]) -> usize {
        let mut rest = text;
        let mut columns = 0;
        loop {
            let plain = leading_printable(rest);
            if plain == rest.len() {
                return columns + plain;
            }
            let (character, length) = bstr::decode_utf8(&rest[plain..]);
            columns += plain + character_columns(character.unwrap_or(char::REPLACEMENT_CHARACTER));
            rest = &rest[plain + length..];
        }
    }
}

fn character_columns(character: char) -> usize {
    // This selector makes an emoji of the narrow character before it.
    if character == '\u{fe0f}' {
        return 1;
    }
    // A control character is shown as `\x1b`.
    if reorders_text(character) { r"\u202e".len() } else { character.width().unwrap_or(4) }
}
