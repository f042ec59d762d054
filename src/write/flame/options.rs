//! The options and the measurements of a flame graph.

use super::colours::Palette;
use crate::profile::{Profile, Unit};

/// The space on each side of the graph, in pixels.
pub const MARGIN: f64 = 10.0;
/// A monospaced character's width, in font sizes.
pub const CHARACTER_WIDTH: f64 = 0.61;
/// The space on each side of a label within its box, in pixels.
pub const LABEL_INSET: f64 = 3.0;
/// How many frames of a stack are drawn at once. At the usual row height, this keeps the picture within the 32,767
/// pixels that image viewers built on Cairo can show.
pub const MAX_DEPTH: usize = 2000;

pub struct Flame<'a> {
    pub title: &'a str,
    pub subtitle: Option<&'a str>,
    pub width: f64,
    /// Whether a browser uses the window's width in place of `width`.
    pub fits_window: bool,
    pub row_height: f64,
    pub font_size: f64,
    pub min_width: MinWidth,
    pub palette: Palette,
    /// What the weights are called, if not by the profile's unit.
    pub count_name: Option<&'a str>,
    /// Whether the root is at the top.
    pub inverted: bool,
    pub diff: bool,
    /// In a bottom-up graph, the depth of the boxes that stand for the stacks' leaves. Their weights are the
    /// functions' self weights. A top-down graph has `None`.
    pub leaf_depth: Option<usize>,
}

/// The width below which a box is not drawn.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MinWidth {
    Pixels(f64),
    Percent(f64),
}

impl<'a> Flame<'a> {
    /// The width of the root box.
    pub(super) fn graph_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    /// The top edge of the highest row of boxes.
    pub(super) fn top(&self) -> f64 {
        self.font_size * if self.subtitle.is_some() { 5.0 } else { 3.5 }
    }

    /// Whether colours tell waiting from running. A diff's colours, and a palette that the user chose, come first.
    pub(super) fn shows_waiting(&self, profile: &Profile) -> bool {
        profile.weights.has_waits() && self.palette == Palette::Hot && !self.diff
    }

    pub(super) fn unit_name(&self, profile: &'a Profile) -> &'a str {
        self.count_name.or(profile.unit.as_ref().map(Unit::name)).unwrap_or("samples")
    }
}
