//! Go's two texts of its goroutines.

mod facts;
pub mod profile;
pub mod traceback;
