//! Reports for people, and their JSON twins.

pub mod diff;
pub mod info;
pub mod slices;
pub mod threads;
pub mod top;
pub mod trace_stats;
pub mod tree;

mod guides;
mod table;
mod theme;
mod units;
mod weights;

use guides::Guides;
use theme::Emphasis;
pub use theme::Theme;
pub use units::UnitChoice;
pub use weights::{WeightFormat, bar_text};
