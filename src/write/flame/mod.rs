//! The flame graph, as an SVG that reads well with scripts off. Text from the input goes only into text nodes.

mod boxes;
mod colours;
mod name;
mod number;
mod options;

use crate::analysis::flame;
use crate::io::{Output, Parts, Result};
use crate::profile::Profile;
use boxes::Boxes;
pub use colours::{Colour, Palette};
use name::{allowed_in_xml, xml};
use options::{CHARACTER_WIDTH, LABEL_INSET, MARGIN};
pub use options::{Flame, MinWidth};

const SCRIPT: &str = include_str!("flame.js");
const STYLE: &str = include_str!("flame.css");
const BOXES_PER_PART: usize = 1024;

impl Flame<'_> {
    pub fn write(&self, profile: &Profile, output: &mut Output) -> Result<()> {
        let min_share = match self.min_width {
            MinWidth::Pixels(pixels) => pixels / self.span_width(),
            MinWidth::Percent(percent) => percent / 100.0,
        };
        let spans = flame::spans(profile, min_share)?;
        let boxes = Boxes::new(self, profile, &spans);
        self.write_opening(self.top() + boxes.rows() as f64 * self.row_height + 2.5 * self.font_size, output)?;
        Parts { items: spans.len(), size: BOXES_PER_PART, threads: self.threads }.write(|| boxes.writer(), output)?;
        writeln!(output, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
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
            writeln!(output, r#"<text id="{id}" x="{x}" y="{y}">{}</text>"#, xml(&allowed_in_xml(text.as_bytes())))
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
}
