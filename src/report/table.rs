//! The one table printer, for columns of figures followed by a name. It also draws the lines that join the rows of a
//! tree.

use bstr::ByteSlice;

use super::{Emphasis, Theme};
use crate::io::text::{escape_controls, grouped};

const GAP: &str = "  ";

pub struct Cell {
    text: String,
    emphasis: Emphasis,
}

impl Cell {
    pub fn new(text: impl Into<String>, emphasis: Emphasis) -> Cell {
        Cell { text: text.into(), emphasis }
    }

    pub fn plain(text: impl Into<String>) -> Cell {
        Cell::new(text, Emphasis::Plain)
    }
}

pub struct Table<'a> {
    /// The last header is that of the names.
    headers: Vec<String>,
    rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub figures: Vec<Cell>,
    /// The text before the name, such as the lines of a tree.
    pub lead: String,
    pub name: std::borrow::Cow<'a, [u8]>,
    pub emphasis: Emphasis,
    /// The text after the name.
    pub remark: Vec<u8>,
}

impl<'a> Row<'a> {
    /// Returns the row that stands for `count` rows which are left out.
    pub fn more(count: usize) -> Row<'a> {
        Row { emphasis: Emphasis::Faint, ..Row::new(Vec::new(), format!("({} more)", grouped(count)).into_bytes()) }
    }

    pub fn new(figures: Vec<Cell>, name: impl Into<std::borrow::Cow<'a, [u8]>>) -> Row<'a> {
        Row { figures, lead: String::new(), name: name.into(), emphasis: Emphasis::Plain, remark: Vec::new() }
    }
}

impl<'a> Table<'a> {
    pub fn new<H: Into<String>>(headers: impl IntoIterator<Item = H>) -> Table<'a> {
        Table { headers: headers.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    pub fn push(&mut self, row: Row<'a>) {
        self.rows.push(row);
    }

    pub fn text(&self, theme: Theme) -> Vec<u8> {
        if theme.markdown {
            return self.markdown();
        }
        let mut layout = Layout::new(&self.headers, theme);
        self.rows.iter().for_each(|row| layout.widen(&row.figures));
        let mut text = layout.header();
        self.rows.iter().for_each(|row| layout.write_row(row, &mut text));
        text
    }

    fn markdown(&self) -> Vec<u8> {
        let rule = "---:|".repeat(self.headers.len() - 1);
        let mut text = format!("| {} |\n|{rule}:---|\n", self.headers.join(" | ")).into_bytes();
        for row in &self.rows {
            for column in 0..self.headers.len() - 1 {
                let cell = row.figures.get(column).map_or("", |cell| cell.text.trim());
                text.extend([b"| ", &markdown_text(cell.as_bytes())[..], b" "].concat());
            }
            text.extend(
                [b"| ", row.lead.as_bytes(), &markdown_text(&row.name), &markdown_text(&row.remark), b" |\n"].concat(),
            );
        }
        text
    }
}

/// The widths of the columns. A table with too many rows to hold uses this directly.
pub struct Layout<'h> {
    headers: &'h [String],
    widths: Vec<usize>,
    theme: Theme,
}

impl<'h> Layout<'h> {
    pub fn new(headers: &'h [String], theme: Theme) -> Layout<'h> {
        let widths = headers[..headers.len() - 1].iter().map(|header| Theme::columns(header.as_bytes())).collect();
        Layout { headers, widths, theme }
    }

    pub fn widen(&mut self, figures: &[Cell]) {
        for (width, cell) in self.widths.iter_mut().zip(figures) {
            *width = Theme::columns(cell.text.as_bytes()).max(*width);
        }
    }

    /// Returns the width of everything before the names.
    pub fn figures_width(&self) -> usize {
        self.widths.iter().map(|width| width + GAP.len()).sum()
    }

    pub fn header(&self) -> Vec<u8> {
        let mut figures: Vec<Cell> = self.headers.iter().map(|header| Cell::new(header, Emphasis::Strong)).collect();
        let name = figures.pop().map(|cell| cell.text.into_bytes()).unwrap_or_default();
        let mut text = Vec::new();
        self.write_row(&Row { emphasis: Emphasis::Strong, ..Row::new(figures, name) }, &mut text);
        text
    }

    pub fn write_row(&self, row: &Row<'_>, text: &mut Vec<u8>) {
        let mut used = Theme::columns(row.lead.as_bytes());
        for (index, width) in self.widths.iter().enumerate() {
            let (cell, emphasis) =
                row.figures.get(index).map_or(("", Emphasis::Plain), |cell| (&cell.text, cell.emphasis));
            text.resize(text.len() + width.saturating_sub(Theme::columns(cell.as_bytes())), b' ');
            self.theme.paint(text, emphasis, cell);
            text.extend(GAP.bytes());
            used += width + GAP.len();
        }
        self.theme.paint(text, Emphasis::Faint, &row.lead);
        self.theme.paint(text, row.emphasis, self.theme.fit(&row.name, used));
        self.theme.paint(text, Emphasis::Aside, &row.remark);
        text.push(b'\n');
    }
}

/// Returns at most `limit` rows, half from the top of the list and half from the bottom.
pub fn both_ends<T>(rows: &[T], limit: usize) -> (&[T], &[T]) {
    match rows.len().checked_sub(limit) {
        None | Some(0) => (rows, &[]),
        Some(_) => (&rows[..limit.div_ceil(2)], &rows[rows.len() - limit / 2..]),
    }
}

/// Escapes text from the input as a field of TSV.
pub fn tsv_text(text: &[u8]) -> Vec<u8> {
    // A spreadsheet would run such a field as a formula, or take its quote for the start of a quoted field.
    let guard: &[u8] = if matches!(text, [b'=' | b'+' | b'-' | b'@' | b'"', ..]) { b"'" } else { b"" };
    [guard, &escape_controls(text)].concat()
}

/// Escapes text from the input, so that Markdown and its HTML act on none of it.
pub fn markdown_text(text: &[u8]) -> Vec<u8> {
    let text = escape_controls(text);
    let mut escaped = Vec::with_capacity(text.len());
    for (at, &byte) in text.iter().enumerate() {
        let is_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        match byte {
            b'<' => escaped.extend(b"&lt;"),
            b'>' => escaped.extend(b"&gt;"),
            b'&' => escaped.extend(b"&amp;"),
            // Within a word, an underscore is no emphasis.
            b'_' if at > 0 && is_word(at - 1) && is_word(at + 1) => escaped.push(byte),
            _ if b"\\`*_[]|~$@#".find_byte(byte).is_some() => escaped.extend([b'\\', byte]),
            _ => escaped.push(byte),
        }
    }
    escaped
}

/// Deeper rows are indented no further, and show their depth as a number. So the text grows only with the number of
/// nodes.
const MAX_INDENT: usize = 32;

pub struct TreeLines {
    theme: Theme,
    /// The lines that pass the current row, from its ancestors but the top one to their later siblings.
    passing: String,
    /// Where each of those ancestors' part of `passing` starts.
    starts: Vec<usize>,
}

impl TreeLines {
    pub fn new(theme: Theme) -> TreeLines {
        TreeLines { theme, passing: String::new(), starts: Vec::new() }
    }

    /// Moves to the next row in depth-first order. Returns the text before its first line, and the text before any
    /// further lines.
    pub fn enter(&mut self, depth: usize, is_last: bool) -> (String, String) {
        let ancestors = depth.saturating_sub(1);
        if let Some(&start) = self.starts.get(ancestors) {
            self.passing.truncate(start);
            self.starts.truncate(ancestors);
        }
        if depth == 0 {
            return Default::default();
        }
        let joint = if is_last { self.theme.glyph("└ ", "` ") } else { self.theme.glyph("├ ", "+ ") };
        let below = if is_last { "  " } else { self.theme.glyph("│ ", "| ") };
        let level = if self.starts.len() > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
        let lines = (format!("{}{joint}{level}", self.passing), format!("{}{below}", self.passing));
        self.starts.push(self.passing.len());
        if self.starts.len() <= MAX_INDENT {
            self.passing.push_str(below);
        }
        lines
    }
}
