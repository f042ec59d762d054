//! From bytes to samples: the formats, how they are recognised, and the one way to load them.

mod blocks;
mod context;
mod detect;
mod flows;
mod formats;
mod leaf_first;
mod load;
mod mutex;
mod options;
mod outline;
mod parents;
mod ranks;
mod threads;
mod v8;

pub use flows::Flows;
pub use formats::{FORMATS, Format};
pub use load::Loader;
pub use options::{Options, Rank, Root};
pub use threads::read_dump;
