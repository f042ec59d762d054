//! The sums that reports show. Nothing here prints.

pub mod call_tree;
pub mod diff;
pub mod figures;
pub mod flame;
pub mod functions;
pub mod inventory;
pub mod listing;
pub mod matching;
pub mod picked_stacks;
pub mod picked_tree;
pub mod picks;
pub mod ranking;
pub mod threads;
pub mod tracks;
