//! `fold-view`: a profile to explore in the terminal.
//!
//! A reading thread adds samples to a `Store`. The user's `Choice` picks some of them, which make a `Graph`, and the
//! three views show that. Only the boxes that are on the screen are ever worked out.

mod app;
mod boxes;
mod choice;
mod command;
mod draw;
mod feed;
mod graph;
mod keys;
mod mouse;
mod picker;
mod rows;
mod search;
mod store;
mod strip;
mod style;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

pub use app::App;
pub use command::{Invocation, flag};
pub use feed::Feed;
pub use store::{Settings, SharedStore};
pub use style::Colours;
pub use terminal::explore;
pub use text::write_text;
