//! `fold-view`: a profile to explore in the terminal.
//!
//! A reading thread adds to the `LiveProfile`. The user's `Picks` leave some samples, which make a `PickedTree`, and the
//! four views show that. Only the boxes that are on the screen are ever worked out.

mod app;
mod boxes;
mod draw;
mod keys;
mod lines;
mod mouse;
mod navigate;
mod picker;
mod rows;
mod search;
mod source;
mod state;
mod strip;
mod style;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

pub use app::App;
pub use search::ignores_case;
pub use state::{CommandLine, Report};
pub use style::Colours;
pub use terminal::explore;
pub use text::write_text;
