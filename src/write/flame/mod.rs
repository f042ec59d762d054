//! The flame graph, as an SVG that reads well with scripts off. Text from the input goes only into text nodes.

mod colours;
mod name;
mod number;

use ahash::HashMap;

use crate::analysis::flame::{self, Span};
use crate::io::text::grouped;
use crate::io::{Output, Result};
use crate::profile::{Profile, Unit, Weight};
use crate::report::{Theme, UnitChoice, WeightFormat};
pub use colours::{Colour, Palette};
use name::{BoxName, printable, xml};
use number::push_fixed;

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
        let unit = self.count_name.or(profile.unit.as_ref().map(Unit::name)).unwrap_or("samples");
        let unit = xml(&printable(unit.as_bytes())).into_owned();
        let theme = Theme { units: self.count_name.map_or(UnitChoice::Auto, |_| UnitChoice::Raw), ..Theme::default() };
        let format = WeightFormat::new(profile.unit.as_ref(), profile.total(), theme);
        let measure = Measure { whole: profile.total(), unit, format };
        let levels = Vec::from_iter((0..rows).map(|depth| {
            let row = if self.inverted { depth } else { rows - 1 - depth };
            self.level(depth, top + row as f64 * self.row_height)
        }));
        let mut names = HashMap::default();
        let mut text = String::new();
        for (index, span) in spans.iter().enumerate() {
            // In a chain graph, the frames after `--` are those of the thread that did the waking.
            let is_waker = wakers.get(index) == Some(&true);
            let (name, colour) = names.entry((span.frame, is_waker)).or_insert_with(|| {
                let name = span.frame.map_or(&b"all"[..], |frame| profile.tables.frames.name(frame));
                let module = span.frame.and_then(|frame| profile.tables.frames.module(frame));
                (BoxName::of(name, module), if is_waker { Palette::Aqua } else { self.palette }.colour(name))
            });
            let colour = if self.diff { Colour::of_growth(span.own_growth / max_growth) } else { *colour };
            text.clear();
            self.push_box(&Drawn { span, name, colour, level: &levels[span.depth] }, &measure, &mut text);
            output.write(text.as_bytes())?;
        }
        writeln!(output, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
    }

    fn span_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    fn write_opening(&self, height: f64, output: &mut Output) -> Result<()> {
        let Flame { width, font_size, .. } = *self;
        let middle = width / 2.0;
        let right = width - MARGIN;
        let bottom = height - font_size;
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
        let span = self.span_width();
        let character = font_size * CHARACTER_WIDTH;
        write!(output, r#"<g id="frames" data-left="{MARGIN}" data-span="{span}" data-character="{character}""#)?;
        writeln!(output, r#" data-inset="{LABEL_INSET}" data-fits="{}">"#, u8::from(self.fits_window))
    }

    fn level(&self, depth: usize, y: f64) -> Level {
        let height = self.row_height - 1.0;
        let baseline = y + height / 2.0 + 0.27 * self.font_size;
        Level {
            depth: depth.to_string(),
            y: y.to_string(),
            height: height.to_string(),
            baseline: format!("{baseline:.1}"),
        }
    }

    /// A graph has some ten thousand boxes, and `write!` would take longer for them than it takes to read the profile.
    fn push_box(&self, &Drawn { span, name, colour, level }: &Drawn<'_>, measure: &Measure<'_>, text: &mut String) {
        let Measure { whole, ref unit, format } = *measure;
        let start = span.start.share_of(whole);
        let share = span.weight.share_of(whole);
        let x = MARGIN + start * self.span_width();
        let width = share * self.span_width();
        text.push_str(r#"<g data-start=""#);
        push_fixed(text, start, 10);
        text.push_str(r#"" data-share=""#);
        push_fixed(text, share, 10);
        text.extend([r#"" data-depth=""#, &level.depth]);
        if format.is_scaled() {
            text.extend([r#"" data-total=""#, &format.short(span.weight)]);
        }
        if !span.own.is_zero() {
            text.extend([r#"" data-self=""#, &format.short(span.own)]);
        }
        text.extend(["\"", &name.attributes, ">"]);

        text.extend(["<title>", &name.title, " (", &grouped(span.weight), " ", unit, ", "]);
        push_fixed(text, 100.0 * share, 2);
        text.extend(["%", &if self.diff { change(span) } else { String::new() }, ")</title>"]);

        text.push_str(r#"<rect x=""#);
        push_fixed(text, x, 2);
        text.extend([r#"" y=""#, &level.y, r#"" width=""#]);
        push_fixed(text, width, 2);
        text.extend([r#"" height=""#, &level.height, r#"" rx="2" fill=""#]);
        text.extend(colour.spelling());

        text.push_str(r#""/><text x=""#);
        push_fixed(text, x + LABEL_INSET, 2);
        let room = (width - 2.0 * LABEL_INSET) / (self.font_size * CHARACTER_WIDTH);
        text.extend([r#"" y=""#, &level.baseline, "\">", &xml(&name.fit(room as usize)), "</text>"]);
        text.extend([&name.description, "</g>\n"]);
    }
}

/// What all the boxes of one depth have in common, as it is written.
struct Level {
    depth: String,
    y: String,
    height: String,
    baseline: String,
}

/// How weights are written.
struct Measure<'a> {
    whole: Weight,
    /// As XML.
    unit: String,
    format: WeightFormat<'a>,
}

struct Drawn<'a> {
    span: &'a Span,
    name: &'a BoxName,
    colour: Colour,
    level: &'a Level,
}

fn change(span: &Span) -> String {
    if span.before.is_zero() {
        return "; new".into();
    }
    let growth = 100.0 * (span.weight.to_f64() - span.before.to_f64()) / span.before.to_f64();
    format!("; was {}, {growth:+.1}%", grouped(span.before))
}
