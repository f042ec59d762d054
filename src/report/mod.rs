//! Reports for people, and their JSON twins.

mod guides;
mod look;
pub mod threads;

use guides::Guides;
use look::Ink;
pub use look::Look;
