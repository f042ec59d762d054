//! Why a recording is not read.

use crate::io::Error;

pub fn unsupported(what: &str) -> Error {
    Error::failed(format!("{what} cannot be read directly; run `perf script` on the recording, and pipe that in"))
}

pub fn damaged(what: &str) -> Error {
    Error::failed(format!("the perf recording is damaged: {what}"))
}

/// Each recording has its own events, clock and process ids.
pub fn joined() -> Error {
    Error::failed("this is several perf recordings joined end to end; give each as a file of its own")
}
