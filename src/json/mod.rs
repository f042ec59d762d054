//! JSON of any size: a checking scanner, a reader that streams it value by value, strings, and a writer.

mod lookup;
mod reader;
mod scan;
mod shapes;
mod string;
mod writer;

pub use lookup::{items, member, members, parse};
pub use reader::{Items, Reader, skip_zeros_to_end};
pub use scan::{MAX_NESTING, Members, Scanner, TOO_DEEP, skip_space};
pub use shapes::ShapeCache;
pub use string::text_of;
pub use writer::{Digits, Text, Writer};
