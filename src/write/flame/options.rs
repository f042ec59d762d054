//! How a flame graph is to look.

use super::colours::Palette;

pub const MARGIN: f64 = 10.0;
/// A monospaced character's width, in font sizes.
pub const CHARACTER_WIDTH: f64 = 0.61;
pub const LABEL_INSET: f64 = 3.0;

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
    pub threads: usize,
}

#[derive(Clone, Copy)]
pub enum MinWidth {
    Pixels(f64),
    Percent(f64),
}

impl Flame<'_> {
    pub(super) fn span_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    /// Where the first row of boxes starts.
    pub(super) fn top(&self) -> f64 {
        self.font_size * if self.subtitle.is_some() { 5.0 } else { 3.5 }
    }
}
