//! Code that the readers of several families of formats share.

pub mod addresses;
pub mod blocks;
pub mod bytes;
pub mod call_graph;
pub mod csv;
pub mod heap;
pub mod leaf_first;
pub mod maps;
pub mod off_cpu;
pub mod outline;
pub mod parents;
pub mod ranks;
pub mod replay;
pub mod threads;
pub mod unwrap;
pub mod v8;
