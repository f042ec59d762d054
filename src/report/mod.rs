//! Reports for people, and their JSON twins.

pub mod diff;
mod figures;

mod guides;
mod look;
mod table;
pub mod threads;
pub mod top;
pub mod trace_stats;
pub mod tree;

use guides::Guides;
use look::Ink;
pub use look::Look;
