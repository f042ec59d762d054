//! JSON of any size: a checking scanner, a reader that streams it value by value, and strings.

mod lookup;
mod reader;
mod scan;
mod shapes;
mod string;

pub use lookup::{items, member, members, parse};
pub use reader::{Items, Reader};
pub use scan::{MAX_NESTING, Members, Scanner, TOO_DEEP, skip_space};
pub use shapes::ShapeCache;
pub use string::{array, quoted, text_of};
