//! Bytes in and out: sources, the sliding buffer, safe output, notes and errors.

mod block;
mod error;
mod input;
pub mod limits;
mod line;
mod log;
mod mapped;
pub mod memory;
mod message;
mod output;
mod packed;
mod parts;
mod progress;
mod read_ahead;
mod replace;
mod reread;
mod screen;
mod source;
mod spool;
pub mod text;
mod whole_file;

pub use block::Block;
pub use error::{Error, ErrorKind, Position, Result};
pub use input::{Input, MAX_BUFFERED};
pub use line::{Line, Lines, without_byte_order_mark};
pub use log::Log;
pub use mapped::{MappedInput, PlainFile, map_file, release_pages};
pub use message::{Advice, Message, ReadOption};
pub use output::Output;
pub use packed::{PackedList, Records};
pub use parts::Parts;
pub use progress::Meter;
pub use reread::Rereadable;
pub use screen::{clean_length, on_screen, without_prompts};
pub use source::Source;
pub use spool::{Column, Spool};
