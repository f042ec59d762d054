//! One module a tool, each with its flags, its help and a `main`.

pub mod fold_diff;
pub mod fold_export;
pub mod fold_filter;
pub mod fold_flame;
pub mod fold_info;
pub mod fold_top;
pub mod fold_tree;
pub mod fold_view;
pub mod pstack_group;
pub mod stackcollapse;
pub mod trace_strip;
pub mod trace_top;

mod advice;
mod common;
mod flags;
mod folding;
mod listings;
mod live_flags;
mod profiles;
mod rank_files;
mod read_flags;
mod tool;
