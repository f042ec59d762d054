//! `fold-view`: a profile to explore in the terminal.
//!
//! A reading thread adds to the `LiveProfile`. The user's `ViewFilters` leave a `FilteredProfile`, which four views
//! show. Each view is a `Pane` with its own state, keys and drawing. `App` holds what they share, and switches between
//! them.

mod app;
mod boxes;
mod calls;
mod flame;
mod functions;
mod input;
mod pane;
mod picker;
mod popups;
mod screen;
mod source;
mod style;
mod table;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

pub use app::App;
pub use pane::{CommandLine, Report, ignores_case};
pub use style::Colours;
pub use terminal::explore;
pub use text::write_text;
