//! What readers of several families share.

pub mod blocks;
pub mod leaf_first;
pub mod outline;
pub mod parents;
pub mod v8;
