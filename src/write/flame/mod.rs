//! The flame graph: an SVG that holds a still picture, the whole profile as data, and a script that draws from that.
//!
//! Text from the input goes only into text nodes, and never into the script or an attribute.

mod boxes;
mod colours;
mod data;
mod number;
mod options;
mod script;
mod xml;

use crate::analysis::flame::Layout;
use crate::io::text::grouped;
use crate::io::{Output, Result, both};
use crate::profile::Profile;
use boxes::BoxWriter;
pub use colours::{Colour, Palette};
use data::Data;
pub use options::{Flame, MinWidth};
use options::{MARGIN, MAX_DEPTH};

const STYLE: &str = include_str!("flame.css");

impl Flame<'_> {
    pub fn write(&self, profile: &Profile, threads: usize, output: &mut Output) -> Result<()> {
        let data = Data::of(self, profile)?;
        let write_first_half = || {
            let max_growth = self.write_picture(profile, output)?;
            data.write_nodes(output).map(|()| max_growth)
        };
        let (max_growth, second_half) = both(threads, write_first_half, || data.stacks_and_names());
        data.write_rest(max_growth?, second_half?, output)?;
        writeln!(output, "</svg>")
    }

    /// Writes the SVG as far as the end of the still picture. Returns the change that has the strongest colour in a diff.
    fn write_picture(&self, profile: &Profile, output: &mut Output) -> Result<f64> {
        let min_share = match self.min_width {
            MinWidth::Pixels(pixels) => pixels / self.graph_width(),
            MinWidth::Percent(percent) => percent / 100.0,
        };
        let layout = Layout::of(profile, min_share, MAX_DEPTH)?;
        let boxes = BoxWriter::new(self, profile, &layout);
        let height = self.top() + boxes.row_count() as f64 * self.row_height + 2.5 * self.font_size;

        let Flame { width, font_size, .. } = *self;
        writeln!(output, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        write!(output, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}""#)?;
        writeln!(output, r#" viewBox="0 0 {width} {height}" font-size="{font_size}">"#)?;
        writeln!(output, "<style>\n{STYLE}</style>\n<rect id=\"paper\" width=\"100%\" height=\"100%\"/>")?;
        script::write(output)?;
        writeln!(output, r#"<g id="picture">"#)?;
        self.write_captions(&layout, height, output)?;
        if self.shows_waiting(profile) {
            write!(output, r#"<text id="legend" x="{MARGIN}" y="{}">"#, height - font_size)?;
            for (colour, meaning) in [(Colour::RUNNING, "running"), (Colour::WAITING, "waiting")] {
                write!(output, r#"<tspan fill="{}">■</tspan> {meaning}; "#, colour.hex())?;
            }
            writeln!(output, "a box that does both has a colour in between</text>")?;
        }
        boxes.write(output)?;
        writeln!(output, "</g>")?;
        Ok(boxes.max_growth())
    }

    fn write_captions(&self, layout: &Layout, height: f64, output: &mut Output) -> Result<()> {
        let Flame { width, font_size, .. } = *self;
        let mut caption = |id: &str, x: f64, y: f64, text: &str| {
            writeln!(output, r#"<text id="{id}" x="{x}" y="{y}">{}</text>"#, xml::text(text.as_bytes()))
        };
        caption("title", width / 2.0, 2.0 * font_size, self.title)?;
        if let Some(subtitle) = self.subtitle {
            caption("subtitle", width / 2.0, 3.75 * font_size, subtitle)?;
        }
        if layout.is_truncated {
            let note = format!("Frames deeper than {} are not drawn. A browser reaches them all.", grouped(MAX_DEPTH));
            caption("undrawn", MARGIN, self.top() - 0.25 * font_size, &note)?;
        }
        if self.diff {
            let subject = if self.leaf_depth.is_some() { "weight" } else { "self weight" };
            write!(output, r#"<text id="legend" x="{MARGIN}" y="{}">"#, height - font_size)?;
            for (growth, meaning) in [(1.0, "grew"), (0.0, "is unchanged"), (-1.0, "shrank")] {
                write!(output, r#"<tspan fill="{}">■</tspan> {subject} {meaning}; "#, Colour::of_growth(growth).hex())?;
            }
            writeln!(output, "widths are those after the change</text>")?;
        }
        Ok(())
    }
}
