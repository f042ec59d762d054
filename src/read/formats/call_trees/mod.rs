//! Profilers that report a call tree as a table, one row a node.

pub mod ghcprof;
pub mod vsprof;
pub mod vtune;
