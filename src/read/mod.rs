//! From bytes to samples: the formats, how they are recognised, and the one way to load them.

mod common;
mod context;
mod detect;
mod flows;
mod formats;
mod load;
mod options;
mod threads;

pub use flows::Flows;
pub use formats::{FORMATS, Format};
pub use load::Loader;
pub use options::{Options, Rank, Root};
pub use threads::read_dump;
