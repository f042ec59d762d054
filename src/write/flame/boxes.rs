//! The boxes of the still picture, as SVG.

use std::borrow::Cow;
use std::cell::OnceCell;

use ahash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::colours::{Colour, Palette};
use super::number::{push_grouped, push_hundredths};
use super::options::{CHARACTER_WIDTH, Flame, LABEL_INSET, MARGIN};
use super::xml;
use crate::analysis::flame::{BoxWeight, FlameBox, Layout};
use crate::io::text::grouped;
use crate::io::{Output, Result};
use crate::profile::Profile;
use crate::symbol::label::{Label, MIN_ROOM};

pub struct BoxWriter<'a> {
    flame: &'a Flame<'a>,
    profile: &'a Profile,
    layout: &'a Layout,
    /// The row of each depth.
    rows: Vec<Row>,
    /// The name of the weights' unit, escaped for XML.
    unit: String,
}

/// The coordinates that all the boxes of one depth share, formatted once.
struct Row {
    y: String,
    height: String,
    baseline: String,
}

impl Row {
    fn new(flame: &Flame<'_>, depth: usize, row_count: usize) -> Row {
        let from_top = if flame.inverted { depth } else { row_count - 1 - depth };
        let y = flame.top() + from_top as f64 * flame.row_height;
        let height = flame.row_height - 1.0;
        let baseline = y + height / 2.0 + 0.27 * flame.font_size;
        Row { y: y.to_string(), height: height.to_string(), baseline: format!("{baseline:.1}") }
    }
}

/// What the boxes of one frame share. Most frames have several boxes.
struct BoxName<'a> {
    text: Cow<'a, str>,
    escaped: String,
    columns: usize,
    /// Most boxes are too narrow for any label, so the short forms are made on demand.
    label: OnceCell<Label>,
    fill: String,
}

impl<'a> BoxName<'a> {
    fn new(name: &'a [u8], palette: Palette) -> BoxName<'a> {
        let text = xml::allowed(name);
        BoxName {
            escaped: xml::escape(&text).into_owned(),
            columns: text.width(),
            text,
            label: OnceCell::new(),
            fill: palette.colour(name).hex(),
        }
    }

    /// Appends as much of the name as fits in `room` columns.
    fn push_label(&self, svg: &mut String, room: usize) {
        if self.columns <= room {
            svg.push_str(&self.escaped);
        } else if room >= MIN_ROOM {
            svg.push_str(&xml::escape(&self.label.get_or_init(|| Label::of(&self.text)).fit(room)));
        }
    }
}

impl<'a> BoxWriter<'a> {
    pub fn new(flame: &'a Flame<'a>, profile: &'a Profile, layout: &'a Layout) -> BoxWriter<'a> {
        let row_count = layout.boxes.iter().map(|flame_box| flame_box.depth + 1).max().unwrap_or(1);
        let rows = (0..row_count).map(|depth| Row::new(flame, depth, row_count)).collect();
        BoxWriter { flame, profile, layout, rows, unit: xml::text(flame.unit_name(profile).as_bytes()) }
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The change that gives a box of a diff its colour. In a bottom-up graph, all of a box's weight is some
    /// function's self weight.
    fn growth(&self, flame_box: &FlameBox) -> f64 {
        if self.flame.leaf_depth.is_some() { flame_box.total.growth() } else { flame_box.own.growth() }
    }

    /// The size of the change that gets the strongest colour.
    pub fn max_growth(&self) -> f64 {
        self.layout.boxes.iter().map(|flame_box| self.growth(flame_box).abs()).fold(f64::MIN_POSITIVE, f64::max)
    }

    /// The share of a box that is time off the CPU, if the graph shows that.
    fn waiting_share(&self, FlameBox { total, .. }: &FlameBox) -> Option<f64> {
        self.flame.shows_waiting(self.profile).then(|| total.waiting.share_of(total.after))
    }

    pub fn write(&self, output: &mut Output) -> Result<()> {
        let frames = &self.profile.tables.frames;
        // In a chain graph, the frames after `--` are those of the thread that did the waking.
        let wakers = match self.flame.palette {
            Palette::Chain => self.layout.has_caller(|frame| frames.name(frame) == b"--"),
            _ => Vec::new(),
        };
        let max_growth = self.max_growth();
        let mut names = HashMap::default();
        let mut svg = String::new();
        writeln!(output, r#"<g id="frames">"#)?;
        for (index, flame_box) in self.layout.boxes.iter().enumerate() {
            let is_waker = wakers.get(index) == Some(&true);
            let name = names.entry((flame_box.frame, is_waker)).or_insert_with(|| {
                let palette = if is_waker { Palette::Aqua } else { self.flame.palette };
                BoxName::new(flame_box.frame.map_or(b"all", |frame| frames.name(frame)), palette)
            });
            let own_fill = if self.flame.diff {
                Some(Colour::of_growth(self.growth(flame_box) / max_growth).hex())
            } else {
                let name = flame_box.frame.map_or(&b"all"[..], |frame| frames.name(frame));
                self.waiting_share(flame_box).map(|share| Palette::colour_by_waiting(name, share).hex())
            };
            svg.clear();
            self.push_box(&mut svg, flame_box, name, own_fill.as_ref().unwrap_or(&name.fill));
            output.write(svg.as_bytes())?;
        }
        writeln!(output, "</g>")
    }

    fn push_box(&self, svg: &mut String, flame_box: &FlameBox, name: &BoxName<'_>, fill: &str) {
        let flame = self.flame;
        let whole = self.profile.total();
        let row = &self.rows[flame_box.depth];
        let share = flame_box.total.after.share_of(whole);
        let x = MARGIN + flame_box.start.share_of(whole) * flame.graph_width();
        let width = share * flame.graph_width();

        svg.extend(["<g><title>", &name.escaped, " ("]);
        push_grouped(svg, flame_box.total.after);
        svg.extend([" ", &self.unit, ", "]);
        push_hundredths(svg, 100.0 * share);
        svg.push('%');
        if flame.diff {
            svg.push_str(&self.change(flame_box));
        }
        if let Some(share) = self.waiting_share(flame_box) {
            svg.push_str("; ");
            push_hundredths(svg, 100.0 * share);
            svg.push_str("% of it waiting");
        }

        svg.push_str(r#")</title><rect x=""#);
        push_hundredths(svg, x);
        svg.extend([r#"" y=""#, &row.y, r#"" width=""#]);
        push_hundredths(svg, width);
        svg.extend([r#"" height=""#, &row.height, r#"" rx="2" fill=""#, fill]);

        svg.push_str(r#""/><text x=""#);
        push_hundredths(svg, x + LABEL_INSET);
        svg.extend([r#"" y=""#, &row.baseline, "\">"]);
        let room = (width - 2.0 * LABEL_INSET) / (flame.font_size * CHARACTER_WIDTH);
        name.push_label(svg, room as usize);
        svg.push_str("</text></g>\n");
    }

    /// What a diff adds to a box's tooltip: the change of its total weight, and of the self weight that colours it.
    fn change(&self, FlameBox { total, own, .. }: &FlameBox) -> String {
        let mut text = if total.before.is_zero() {
            "; new".to_owned()
        } else {
            format!("; was {}, {:+.1}%", grouped(total.before), 100.0 * total.growth() / total.before.to_f64())
        };
        if self.flame.leaf_depth.is_none() {
            let BoxWeight { after, before, .. } = *own;
            let (sign, size) = if after < before { ('-', before - after) } else { ('+', after - before) };
            let [before, after, size] = [before, after, size].map(grouped);
            text += &format!("; self {before} → {after} {}, {sign}{size}", self.unit);
        }
        text
    }
}
