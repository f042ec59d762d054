//! Caliper's two formats.

pub mod cali;
mod figures;
pub mod json_split;
