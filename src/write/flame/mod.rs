//! The flame graph, as an SVG that reads well with scripts off. Text from the input goes only into text nodes.

mod colours;

use bstr::ByteSlice;

use crate::analysis::flame::{self, Span};
use crate::io::text::{escape_controls, grouped};
use crate::io::{Output, Result};
use crate::profile::{Profile, Unit};
use crate::symbol::label::{Label, fit};
pub use colours::{Colour, Palette};

const SCRIPT: &str = include_str!("flame.js");
const STYLE: &str = include_str!("flame.css");
const MARGIN: f64 = 10.0;
/// A monospaced character's width, in font sizes.
const CHARACTER_WIDTH: f64 = 0.61;
const LABEL_INSET: f64 = 3.0;

pub struct Flame<'a> {
    pub title: &'a str,
    pub subtitle: Option<&'a str>,
    pub width: f64,
    /// In a browser, it takes the window's width instead.
    pub fits_window: bool,
    pub row_height: f64,
    pub font_size: f64,
    pub min_width: MinWidth,
    pub palette: Palette,
    /// What the weights are called, if not by the profile's unit.
    pub count_name: Option<&'a str>,
    pub inverted: bool,
    pub diff: bool,
}

#[derive(Clone, Copy)]
pub enum MinWidth {
    Pixels(f64),
    Percent(f64),
}

impl Flame<'_> {
    pub fn write(&self, profile: &Profile, output: &mut Output) -> Result<()> {
        let min_share = match self.min_width {
            MinWidth::Pixels(pixels) => pixels / self.span_width(),
            MinWidth::Percent(percent) => percent / 100.0,
        };
        let spans = flame::spans(profile, min_share)?;
        let rows = spans.iter().map(|span| span.depth + 1).max().unwrap_or(1);
        let max_growth = spans.iter().map(|span| span.own_growth.abs()).fold(f64::MIN_POSITIVE, f64::max);
        let top = self.font_size * if self.subtitle.is_some() { 5.0 } else { 3.5 };
        let height = top + rows as f64 * self.row_height + 2.5 * self.font_size;

        self.write_opening(height, output)?;
        let wakers = if self.palette == Palette::Chain {
            flame::under_frame(&spans, |frame| profile.tables.frames.name(frame) == b"--")
        } else {
            Vec::new()
        };
        for (index, span) in spans.iter().enumerate() {
            // In a chain graph, the frames after `--` are those of the thread that did the waking.
            let palette = if wakers.get(index) == Some(&true) { Palette::Aqua } else { self.palette };
            let row = if self.inverted { span.depth } else { rows - 1 - span.depth };
            let name = span.frame.map_or(&b"all"[..], |frame| profile.tables.frames.name(frame));
            let colour = if self.diff { Colour::of_growth(span.own_growth / max_growth) } else { palette.colour(name) };
            self.write_box(span, &printable(name), top + row as f64 * self.row_height, colour, profile, output)?;
        }
        writeln!(output, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
    }

    fn span_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    fn write_opening(&self, height: f64, output: &mut Output) -> Result<()> {
        let Flame { width, font_size, .. } = *self;
        let (middle, right, bottom) = (width / 2.0, width - MARGIN, height - font_size);
        writeln!(output, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        write!(output, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#)?;
        writeln!(output, r#" viewBox="0 0 {width} {height}" font-size="{font_size}">"#)?;
        writeln!(output, "<style>\n{STYLE}</style>\n<rect id=\"paper\" width=\"100%\" height=\"100%\"/>")?;
        let mut text = |id: &str, x: f64, y: f64, text: &str| {
            writeln!(output, r#"<text id="{id}" x="{x}" y="{y}">{}</text>"#, xml(&printable(text.as_bytes())))
        };
        text("title", middle, 2.0 * font_size, self.title)?;
        self.subtitle.map_or(Ok(()), |subtitle| text("subtitle", middle, 3.75 * font_size, subtitle))?;
        text("reset", MARGIN, 2.0 * font_size, "Reset zoom")?;
        text("details", MARGIN, bottom, " ")?;
        text("matched", right, bottom, " ")?;
        let (span, character) = (self.span_width(), font_size * CHARACTER_WIDTH);
        write!(output, r#"<g id="frames" data-left="{MARGIN}" data-span="{span}" data-character="{character}""#)?;
        writeln!(output, r#" data-inset="{LABEL_INSET}" data-fits="{}">"#, u8::from(self.fits_window))
    }

    fn write_box(
        &self,
        span: &Span,
        name: &str,
        y: f64,
        colour: Colour,
        profile: &Profile,
        output: &mut Output,
    ) -> Result<()> {
        let whole = profile.total();
        let (start, share) = (span.start.share_of(whole), span.weight.share_of(whole));
        let (x, width) = (MARGIN + start * self.span_width(), share * self.span_width());
        let unit = self.count_name.or(profile.unit.as_ref().map(Unit::name)).unwrap_or("samples");
        let mut about = format!("{name} ({} {unit}, {:.2}%", grouped(span.weight), 100.0 * share);
        if self.diff {
            let growth = 100.0 * (span.weight.to_f64() - span.before.to_f64()) / span.before.to_f64();
            about += &if span.before.is_zero() {
                "; new".into()
            } else {
                format!("; was {}, {growth:+.1}%", grouped(span.before))
            };
        }
        // The script finds the name by its length in JavaScript's units.
        let name_length = name.encode_utf16().count();
        let Label { plain, cuts } = Label::of(name);
        write!(output, r#"<g data-start="{start:.10}" data-share="{share:.10}" data-depth="{}""#, span.depth)?;
        write!(output, r#" data-name="{name_length}""#)?;
        if !cuts.is_empty() {
            let cuts = Vec::from_iter(cuts.iter().map(|&cut| plain[..cut].encode_utf16().count().to_string()));
            write!(output, r#" data-cuts="{}""#, cuts.join(" "))?;
        }
        write!(output, "><title>{})</title>", xml(&printable(about.as_bytes())))?;
        write!(
            output,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" rx="2" fill="{colour}"/>"#,
            self.row_height - 1.0
        )?;
        let baseline = y + (self.row_height - 1.0) / 2.0 + 0.27 * self.font_size;
        let room = (width - 2.0 * LABEL_INSET) / (self.font_size * CHARACTER_WIDTH);
        write!(
            output,
            r#"<text x="{:.2}" y="{baseline:.1}">{}</text>"#,
            x + LABEL_INSET,
            xml(&fit(name, room as usize))
        )?;
        // The script shortens a label in the same steps when it zooms.
        if plain != name {
            write!(output, "<desc>{}</desc>", xml(&plain))?;
        }
        writeln!(output, "</g>")
    }
}

/// Text with only the characters that XML allows.
fn printable(text: &[u8]) -> String {
    escape_controls(text).to_str_lossy().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn xml(text: &str) -> std::borrow::Cow<'_, str> {
    quick_xml::escape::partial_escape(text)
}
