//! The whole profile, as the text of `<metadata>` elements. `page/data.js` reads it.
//!
//! The class of an element names its section:
//!
//! - `nodes` gives the number of each node's name, from node 1 on. Node 0 is the root. A node's parent is the node
//!   before it, unless `!` and the distance back to the parent come first.
//! - `stacks` gives each stack's node, and its weight. A diff adds the weight before, and a graph that shows waiting adds
//!   the part that is time off the CPU. Weights are counted in quanta.
//! - `names` has a line for each name. Its fields are parted by tabs: the name, its colour, its second colour, its
//!   module, its short form, and the places where that may be cut. A field that does not apply is empty. The second
//!   colour is that of a waker's frame in a chain graph, or of a box that only waits.
//! - `settings` is JSON.

use serde_json::json;

use super::colours::{Colour, Palette};
use super::options::{CHARACTER_WIDTH, Flame, LABEL_INSET, MARGIN, MAX_DEPTH};
use super::xml;
use crate::analysis::flame::WeightedTree;
use crate::io::limits::NAMES;
use crate::io::{Output, Result};
use crate::profile::{ColumnId, FrameId, Id, Profile, RowPer, Weight};
use crate::report::{Scaling, UnitChoice};
use crate::symbol::label::Label;

/// A section is continued in a new element after this many bytes. libxml2, which most image viewers parse with,
/// refuses a text node of 10 MB.
const ELEMENT_BYTES: usize = 32 * 1024;

/// The palette of each name's colour, and that of its second colour if the graph has those.
type Palettes = (Palette, Option<Palette>);

/// A profile on its way into the sections.
pub struct Data<'a> {
    flame: &'a Flame<'a>,
    profile: &'a Profile,
    weighted: WeightedTree<'a>,
    /// Names are numbered as the nodes first use them. These are the digits of each frame's number, and the frame of each
    /// number.
    numbers: Vec<SpeltNumber>,
    named_frames: Vec<FrameId>,
}

/// The sections that one thread makes while another writes the picture and the nodes.
pub struct StacksAndNames {
    text: Vec<u8>,
    quantum: u128,
    stack_count: usize,
}

impl<'a> Data<'a> {
    pub fn of(flame: &'a Flame<'a>, profile: &'a Profile) -> Result<Data<'a>> {
        let weighted = WeightedTree::of(profile)?;
        let mut numbers = NAMES.filled(profile.tables.frames.len(), SpeltNumber::default())?;
        let mut named_frames = Vec::new();
        for frame in weighted.tree().nodes().map(|node| weighted.tree().frame(node)) {
            if numbers[frame.index()].length == 0 {
                numbers[frame.index()] = SpeltNumber::of(named_frames.len());
                named_frames.push(frame);
            }
        }
        Ok(Data { flame, profile, weighted, numbers, named_frames })
    }

    pub fn write_nodes(&self, output: &mut Output) -> Result<()> {
        let tree = self.weighted.tree();
        let mut section = Section::new("nodes", |bytes| output.write(bytes));
        for node in tree.nodes() {
            let text = &mut section.text;
            let distance = node.index() - tree.parent(node).index();
            if distance > 1 {
                text.push(b'!');
                push_number(text, distance as u128);
            }
            let number = self.numbers[tree.frame(node).index()];
            let end = text.len() + usize::from(number.length);
            text.extend_from_slice(&number.digits);
            text.truncate(end);
            section.end_record()?;
        }
        section.write_element()
    }

    pub fn stacks_and_names(&self) -> Result<StacksAndNames> {
        let Data { flame, profile, .. } = *self;
        let shows_waiting = flame.shows_waiting(profile);
        let quantum = quantum(profile);
        // Most stacks take under ten bytes, and most names under a hundred. Growing the text would copy it.
        let mut text = Vec::with_capacity(10 * profile.weights.len() + 100 * self.named_frames.len());
        let mut keep = |bytes: &[u8]| {
            text.extend_from_slice(bytes);
            Ok(())
        };

        let mut section = Section::new("stacks", &mut keep);
        let mut stack_count = 0;
        for (node, weights) in self.weighted.stacks() {
            push_number(&mut section.text, node.index() as u128);
            push_number(&mut section.text, billionths(weights.after) / quantum);
            if flame.diff {
                push_number(&mut section.text, billionths(weights.before) / quantum);
            }
            if shows_waiting {
                push_number(&mut section.text, billionths(weights.waiting) / quantum);
            }
            section.end_record()?;
            stack_count += 1;
        }
        section.write_element()?;

        let second_palette = match flame.palette {
            Palette::Chain => Some(Palette::Aqua),
            _ => shows_waiting.then_some(Palette::WAITING),
        };
        let palettes = (flame.palette, second_palette);
        let frames = &profile.tables.frames;
        let mut section = Section::new("names", &mut keep);
        for &frame in &self.named_frames {
            push_name(&mut section.text, frames.name(frame), frames.module(frame), palettes);
            section.end_record()?;
        }
        // The root's name comes last.
        push_name(&mut section.text, b"all", None, palettes);
        section.write_element()?;
        Ok(StacksAndNames { text, quantum, stack_count })
    }

    /// Writes what follows the nodes. `max_growth` is the change that has the strongest colour in a diff.
    pub fn write_rest(&self, max_growth: f64, rest: StacksAndNames, output: &mut Output) -> Result<()> {
        let Data { flame, profile, ref weighted, .. } = *self;
        let StacksAndNames { text, quantum, stack_count } = rest;
        output.write(&text)?;
        let shows_waiting = flame.shows_waiting(profile);
        let units = if flame.count_name.is_some() { UnitChoice::Raw } else { UnitChoice::Auto };
        let scaling = Scaling::new(units, profile.unit.as_ref(), profile.total()).map(|scaling| {
            let (display_units, factor) = scaling.units_and_factor();
            json!({ "displayUnits": display_units, "factor": factor, "namesUnit": scaling.names_the_unit() })
        });
        let diff = flame.diff.then(|| {
            let [shrank, unchanged, grew] = [-1.0, 0.0, 1.0].map(|growth| Colour::of_growth(growth).0);
            json!({ "maxGrowth": max_growth, "shrank": shrank, "unchanged": unchanged, "grew": grew })
        });
        let settings = json!({
            "title": xml::allowed(flame.title.as_bytes()),
            "subtitle": flame.subtitle.map(|subtitle| xml::allowed(subtitle.as_bytes())),
            "width": flame.width,
            "fitsWindow": flame.fits_window,
            "rowHeight": flame.row_height,
            "fontSize": flame.font_size,
            "characterWidth": flame.font_size * CHARACTER_WIDTH,
            "margin": MARGIN,
            "labelInset": LABEL_INSET,
            "minWidth": flame.min_width,
            "maxDepth": MAX_DEPTH,
            "inverted": flame.inverted,
            "isChart": profile.weights.row_per() == RowPer::Run,
            "leafDepth": flame.leaf_depth,
            "diff": diff,
            "waitColours": shows_waiting.then(|| [Colour::RUNNING, Colour::WAITING].map(Colour::hex)),
            "unit": xml::allowed(flame.unit_name(profile).as_bytes()),
            "scaling": scaling,
            "quantum": quantum.to_string(),
            "nodeCount": weighted.tree().len(),
            "stackCount": stack_count,
        });
        let mut section = Section::new("settings", |bytes| output.write(bytes));
        section.text.extend(xml::escape(&settings.to_string()).bytes());
        section.write_element()
    }
}

/// The text of one section, on its way into elements.
struct Section<W> {
    class: &'static str,
    /// What has not been written yet, escaped for XML.
    text: Vec<u8>,
    write: W,
}

impl<W: FnMut(&[u8]) -> Result<()>> Section<W> {
    fn new(class: &'static str, write: W) -> Section<W> {
        Section { class, text: Vec::new(), write }
    }

    /// Marks a place where one element may end and the next begin.
    #[inline]
    fn end_record(&mut self) -> Result<()> {
        if self.text.len() < ELEMENT_BYTES { Ok(()) } else { self.write_element() }
    }

    fn write_element(&mut self) -> Result<()> {
        (self.write)(format!(r#"<metadata class="{}">"#, self.class).as_bytes())?;
        (self.write)(&self.text)?;
        self.text.clear();
        (self.write)(b"</metadata>\n")
    }
}

/// The digits of a name's number. Most names have many nodes, and copying all eight bytes takes no branch that
/// depends on the number's length.
#[derive(Clone, Copy, Default)]
struct SpeltNumber {
    digits: [u8; 8],
    /// It is zero until the name has a number.
    length: u8,
}

impl SpeltNumber {
    fn of(number: usize) -> SpeltNumber {
        let mut digits = Vec::with_capacity(8);
        push_number(&mut digits, number as u128);
        SpeltNumber {
            digits: std::array::from_fn(|at| digits.get(at).copied().unwrap_or(0)),
            length: digits.len() as u8,
        }
    }
}

fn billionths(weight: Weight) -> u128 {
    weight.wide().as_u128()
}

/// The greatest common divisor of all the weights, in billionths. Counted in this, decimals and multiples of a
/// sampling period become small whole numbers, which are short to write and which JavaScript adds exactly.
fn quantum(Profile { weights, .. }: &Profile) -> u128 {
    let mut divisor = 0;
    let mut include = |(_, weight): (_, Weight)| divisor = greatest_common_divisor(divisor, billionths(weight));
    weights.stacks(ColumnId::MAIN).for_each(&mut include);
    weights.stacks(ColumnId::BEFORE).for_each(&mut include);
    weights.waiting_stacks().for_each(&mut include);
    divisor.max(1)
}

fn greatest_common_divisor(mut a: u128, mut b: u128) -> u128 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}

/// Appends a number in base 32, lowest digit first. The last digit is one of the characters from `?` to `^`, and the
/// others are from `_` to `~`. XML needs none of those escaped.
fn push_number(digits: &mut Vec<u8>, mut number: u128) {
    while number >= 32 {
        digits.push(b'_' + (number % 32) as u8);
        number /= 32;
    }
    digits.push(b'?' + number as u8);
}

fn push_name(lines: &mut Vec<u8>, name: &[u8], module: Option<&[u8]>, (palette, second): Palettes) {
    let text = xml::allowed(name);
    let label = Label::of(&text);
    let colour = palette.colour(name).hex();
    let second_colour = second.map_or(String::new(), |palette| palette.colour(name).hex());
    let module = module.map(xml::allowed).unwrap_or_default();
    let short = if label.plain == text { "" } else { &label.plain };
    for field in [xml::escape(&text), colour.into(), second_colour.into(), xml::escape(&module), xml::escape(short)] {
        lines.extend_from_slice(field.as_bytes());
        lines.push(b'\t');
    }
    // JavaScript indexes a string by UTF-16 units.
    let mut start = 0;
    let mut units = 0;
    for &cut in &label.cuts {
        let piece = &label.plain[start..cut];
        units += if piece.is_ascii() { piece.len() } else { piece.encode_utf16().count() };
        start = cut;
        lines.extend_from_slice(itoa::Buffer::new().format(units).as_bytes());
        lines.push(b' ');
    }
    lines.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelt_lowest_digit_first() {
        for (number, expected) in [(0, "?"), (31, "^"), (32, "_@"), (1023, "~^"), (1024, "__@")] {
            let mut digits = Vec::new();
            push_number(&mut digits, number);
            assert_eq!(digits, expected.as_bytes());
        }
    }

    #[test]
    fn zero_leaves_a_common_divisor_as_it_is() {
        for (a, b, expected) in [(0, 0, 0), (0, 7, 7), (7, 0, 7), (12, 18, 6), (35, 12, 1)] {
            assert_eq!(greatest_common_divisor(a, b), expected);
        }
    }
}
