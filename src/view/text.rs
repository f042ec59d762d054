//! The flame graph as plain text, for a log or a chat.

use super::boxes::{Boxes, Placed, TOP};
use super::flame::box_text;
use super::pane::Units;
use super::screen::summary;
use super::style::Colours;
use crate::analysis::filtered::{FilteredSums, ViewFilters};
use crate::io::{Output, Result};
use crate::profile::LiveProfile;

/// A box needs room for its two brackets.
const MIN_BOX_WIDTH: usize = 2;

pub fn write_text(live: &mut LiveProfile, width: usize, output: &mut Output) -> Result<()> {
    let mut sums = FilteredSums::default();
    sums.update(ViewFilters::default(), live)?;
    let profile = sums.of(live);
    let units = Units::of(profile);
    writeln!(output, "Total {}; a column is {:.1}%", summary(profile), 100.0 / width as f64)?;
    let mut boxes = Boxes::new(profile);
    let rows = boxes.rows(TOP, [width, MIN_BOX_WIDTH], usize::MAX, profile);
    for depth in 0..=rows.len() {
        let above = depth.checked_sub(1).map_or(&[][..], |above| &rows[above]);
        let too_narrow = above.iter().map(|placed| placed.narrow_children).filter(|&(_, width)| width > 0);
        let mut parts = Vec::from_iter(too_narrow.map(|(left, width)| (left, width, ".".repeat(width))));
        for &Placed { id, left, width, .. } in rows.get(depth).into_iter().flatten() {
            let name = boxes[id].name(profile);
            let figure = units.share_or_change(boxes[id].total);
            parts.push((left, width, with_figure(box_text(name, width, Colours::None), &figure)));
        }
        parts.sort();
        let mut end = 0;
        for (left, width, text) in &parts {
            write!(output, "{:1$}{text}", "", left - end)?;
            end = left + width;
        }
        output.write(if parts.is_empty() { b"" } else { b"\n" })?;
    }
    Ok(())
}

/// Puts a figure at the right end of a box that has room to spare.
fn with_figure(text: String, figure: &str) -> String {
    match text.strip_suffix(&format!("{}]", " ".repeat(figure.len() + 1))) {
        Some(start) => format!("{start} {figure}]"),
        None => text,
    }
}
