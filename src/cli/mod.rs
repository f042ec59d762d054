//! One module a tool, each with its flags, its help and a `main`.

pub mod fold_filter;
pub mod pstack_group;
pub mod stackcollapse;
pub mod trace_strip;

mod common;
mod folding;
mod reading;
mod steps;
mod tool;
