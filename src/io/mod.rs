//! Bytes in and out: sources, the sliding buffer, safe output, notes and errors.

mod error;
mod input;
mod log;
mod output;
mod progress;
mod replace;
mod replay;
mod source;
mod spool;
pub mod text;

pub use error::{Error, ErrorKind, Position, Result};
pub use input::{Block, Input, Line, MAX_BUFFERED};
pub use log::Log;
pub use output::Output;
pub use replay::Replay;
pub use source::Source;
pub use spool::{Column, Spool};
