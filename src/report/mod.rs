//! Reports for people, and their JSON twins.

mod guides;
mod look;
mod table;
pub mod threads;
pub mod trace_stats;

use guides::Guides;
use look::Ink;
pub use look::Look;
