//! The sums that reports show. Nothing here prints.

pub mod diff;
pub mod flame;
pub mod functions;
