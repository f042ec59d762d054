//! macOS's profilers.

pub mod sample;
pub mod xctrace;
