//! The flame graph as plain text, for a log or a chat.

use super::app::App;
use super::boxes::{Placed, TOP};
use super::draw::{Units, box_text};
use super::style::Colours;
use crate::io::{Output, Result};
use crate::profile::LiveProfile;

/// Two brackets, and a little of a name.
const MIN_BOX_WIDTH: usize = 2;

pub fn write_text(profile: &LiveProfile, width: usize, output: &mut Output) -> Result<()> {
    let mut app = App::new(profile, String::new(), Colours::None);
    let units = Units::of(&app, profile);
    writeln!(output, "Total {}; a column is {:.1}%", app.summary(&units, profile), 100.0 / width as f64)?;
    let rows = app.boxes.rows(TOP, [width, MIN_BOX_WIDTH], usize::MAX, &app.graph, profile);
    for depth in 0..=rows.len() {
        let above = depth.checked_sub(1).map_or(&[][..], |above| &rows[above]);
        let crowds = above.iter().map(|placed| placed.crowd).filter(|&(_, width)| width > 0);
        let mut parts = Vec::from_iter(crowds.map(|(left, width)| (left, width, ".".repeat(width))));
        for &Placed { id, left, width, .. } in rows.get(depth).into_iter().flatten() {
            let name = profile.name(app.boxes[id].function);
            let total = app.boxes[id].total;
            let figure = if profile.settings.is_diff { units.change(total) } else { units.percent(total.now) };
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
