//! Reports for people, and their JSON twins.

pub mod diff;
mod figures;

mod guides;
mod table;
mod theme;
pub mod threads;
pub mod top;
pub mod trace_stats;
pub mod tree;

use guides::Guides;
use theme::Emphasis;
pub use theme::Theme;
