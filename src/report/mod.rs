//! Reports for people, and their JSON twins.

pub mod diff;
pub mod info;
mod units;
mod weights;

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
pub use units::UnitChoice;
