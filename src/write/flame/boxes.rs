//! Each box of a flame graph, as SVG.

use std::ops::Range;

use ahash::HashMap;

use super::colours::{Colour, Palette};
use super::name::{BoxName, allowed_in_xml, xml};
use super::number::{push_fixed, push_grouped};
use super::options::{CHARACTER_WIDTH, Flame, LABEL_INSET, MARGIN};
use crate::analysis::flame::{Span, under_frame};
use crate::io::text::grouped;
use crate::io::{Output, Result};
use crate::profile::{Profile, Unit};
use crate::report::{Theme, UnitChoice, WeightFormat};

pub struct Boxes<'a> {
    flame: &'a Flame<'a>,
    profile: &'a Profile,
    spans: &'a [Span],
    /// By depth.
    levels: Vec<Level>,
    /// By span. In a chain graph, the frames after `--` are those of the thread that did the waking.
    wakers: Vec<bool>,
    max_growth: f64,
    /// As XML.
    unit: String,
    format: WeightFormat<'a>,
}

/// What all the boxes of one depth have in common, as it is written.
struct Level {
    depth: String,
    y: String,
    height: String,
    baseline: String,
}

impl Level {
    fn new(flame: &Flame<'_>, depth: usize, rows: usize) -> Level {
        let row = if flame.inverted { depth } else { rows - 1 - depth };
        let y = flame.top() + row as f64 * flame.row_height;
        let height = flame.row_height - 1.0;
        let baseline = y + height / 2.0 + 0.27 * flame.font_size;
        Level {
            depth: depth.to_string(),
            y: y.to_string(),
            height: height.to_string(),
            baseline: format!("{baseline:.1}"),
        }
    }
}

impl<'a> Boxes<'a> {
    pub fn new(flame: &'a Flame<'a>, profile: &'a Profile, spans: &'a [Span]) -> Boxes<'a> {
        let rows = spans.iter().map(|span| span.depth + 1).max().unwrap_or(1);
        let wakers = match flame.palette {
            Palette::Chain => under_frame(spans, |frame| profile.tables.frames.name(frame) == b"--"),
            _ => Vec::new(),
        };
        let unit = flame.count_name.or(profile.unit.as_ref().map(Unit::name)).unwrap_or("samples");
        let theme = Theme { units: flame.count_name.map_or(UnitChoice::Auto, |_| UnitChoice::Raw), ..Theme::default() };
        Boxes {
            flame,
            profile,
            spans,
            levels: (0..rows).map(|depth| Level::new(flame, depth, rows)).collect(),
            wakers,
            max_growth: spans.iter().map(|span| span.own_growth.abs()).fold(f64::MIN_POSITIVE, f64::max),
            unit: xml(&allowed_in_xml(unit.as_bytes())).into_owned(),
            format: WeightFormat::new(profile.unit.as_ref(), profile.total(), theme),
        }
    }

    pub fn rows(&self) -> usize {
        self.levels.len()
    }

    /// It writes any range of the spans, and works out each name's forms once.
    pub fn writer(&self) -> impl FnMut(Range<usize>, &mut Output) -> Result<()> {
        let frames = &self.profile.tables.frames;
        let mut names = HashMap::default();
        let mut text = String::new();
        move |part, output| {
            for index in part {
                let span = &self.spans[index];
                let is_waker = self.wakers.get(index) == Some(&true);
                let (name, colour) = names.entry((span.frame, is_waker)).or_insert_with(|| {
                    let name = span.frame.map_or(&b"all"[..], |frame| frames.name(frame));
                    let palette = if is_waker { Palette::Aqua } else { self.flame.palette };
                    (BoxName::of(name, span.frame.and_then(|frame| frames.module(frame))), palette.colour(name))
                });
                let colour =
                    if self.flame.diff { Colour::of_growth(span.own_growth / self.max_growth) } else { *colour };
                text.clear();
                self.push_box(span, name, colour, &mut text);
                output.write(text.as_bytes())?;
            }
            Ok(())
        }
    }

    /// A graph has some ten thousand boxes, and `write!` would take longer for them than it takes to read the profile.
    fn push_box(&self, span: &Span, name: &BoxName, colour: Colour, text: &mut String) {
        let Boxes { flame, ref unit, format, .. } = *self;
        let whole = self.profile.total();
        let level = &self.levels[span.depth];
        let start = span.start.share_of(whole);
        let share = span.weight.share_of(whole);
        let x = MARGIN + start * flame.span_width();
        let width = share * flame.span_width();
        text.push_str(r#"<g data-start=""#);
        push_fixed(text, start, 10);
        text.push_str(r#"" data-share=""#);
        push_fixed(text, share, 10);
        text.extend([r#"" data-depth=""#, &level.depth]);
        if format.is_scaled() {
            text.extend([r#"" data-total=""#, &format.short(span.weight)]);
        }
        if !span.own.is_zero() {
            text.push_str(r#"" data-self=""#);
            if format.is_scaled() { text.push_str(&format.short(span.own)) } else { push_grouped(text, span.own) }
        }
        text.extend(["\"", &name.attributes, ">"]);

        text.extend(["<title>", &name.title, " ("]);
        push_grouped(text, span.weight);
        text.extend([" ", unit, ", "]);
        push_fixed(text, 100.0 * share, 2);
        text.extend(["%", &if flame.diff { change(span) } else { String::new() }, ")</title>"]);

        text.push_str(r#"<rect x=""#);
        push_fixed(text, x, 2);
        text.extend([r#"" y=""#, &level.y, r#"" width=""#]);
        push_fixed(text, width, 2);
        text.extend([r#"" height=""#, &level.height, r#"" rx="2" fill=""#]);
        text.extend(colour.spelling());

        text.push_str(r#""/><text x=""#);
        push_fixed(text, x + LABEL_INSET, 2);
        let room = (width - 2.0 * LABEL_INSET) / (flame.font_size * CHARACTER_WIDTH);
        text.extend([r#"" y=""#, &level.baseline, "\">", &xml(&name.fit(room as usize)), "</text>"]);
        text.extend([&name.description, "</g>\n"]);
    }
}

fn change(span: &Span) -> String {
    if span.before.is_zero() {
        return "; new".into();
    }
    let growth = 100.0 * (span.weight.to_f64() - span.before.to_f64()) / span.before.to_f64();
    format!("; was {}, {growth:+.1}%", grouped(span.before))
}
