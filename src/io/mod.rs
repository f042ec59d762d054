//! Input and output: sources, the sliding buffer, temporary files, safe output, notes and errors.
//!
//! Taking a line is forced inline, which saves 3% of the instructions of `pstack-group` on gdb's output. So are writing
//! and spooling, whose figures are in `trace/mod.rs`.

mod error;
mod file;
mod input;
pub mod limits;
pub mod memory;
mod output;
mod parallel;
mod progress;
mod source;
mod spool;
pub mod text;

pub use error::{Advice, Error, ErrorKind, Log, Message, Position, ReadOption, Result};
pub use file::{MappedInput, PlainFile, Rereadable, map_file, release_pages};
pub use input::{Block, Input, Line, Lines, MAX_BUFFERED, without_byte_order_mark};
pub use output::{Output, Parts, Replacement};
pub use parallel::{both, cores, map_in_parallel, result_of};
pub use progress::ProgressMeter;
pub use source::Source;
pub use spool::{Column, PackedList, Records, Spool};
pub use text::{strip_terminal_noise, unescaped_prefix_length, without_prompts};
