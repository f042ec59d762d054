//! The sums that reports show. Nothing here prints.

pub mod call_tree;
pub mod diff;
pub mod figures;
pub mod filtered;
pub mod flame;
pub mod inventory;
pub mod listing;
pub mod listing_diff;
pub mod matching;
pub mod odd_process;
pub mod ranking;
pub mod threads;
pub mod tracks;
