//! Reports for people, and their JSON twins.

pub mod diff;
pub mod headline;
pub mod info;
pub mod listing;
pub mod listing_diff;
pub mod slice_diff;
pub mod slices;
pub mod threads;
pub mod top;
pub mod trace_stats;
pub mod tree;

mod table;
mod theme;
mod weights;

use table::TreeLines;
use theme::Emphasis;
pub use theme::{Theme, heat_colour};
pub use weights::{Scaling, UnitChoice, WeightFormat, bar_text};
