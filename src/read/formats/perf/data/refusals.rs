//! Why a recording is not read.

use crate::io::Error;

pub fn unsupported(what: &str) -> Error {
    Error::failed(format!("{what} cannot be read directly; run `perf script` on the recording, and pipe that in"))
}

pub fn damaged(what: &str) -> Error {
    Error::failed(format!("the perf recording is damaged: {what}"))
}
