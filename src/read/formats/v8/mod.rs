//! V8's profiles, from Chrome and Node.js.

pub mod cpuprofile;
mod document;
pub mod heapprofile;
