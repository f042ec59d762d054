//! JSON of any size: a validating scanner, a reader that streams a document value by value, and a streaming writer.
//!
//! The steps of the scanner and of the reader are forced inline where the compiler declines. `trace/mod.rs` has the
//! figures.

mod reader;
mod scan;
mod writer;

pub use reader::{Items, Reader, ShapeCache, skip_zeros_to_end};
pub use scan::{MAX_NESTING, Members, Scanner, TOO_DEEP, items, member, members, parse, skip_space, text_of};
pub use writer::{ExactNumber, Text, Writer};
