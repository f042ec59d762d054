//! V8's profiles, from Chrome and Node.js.

pub mod cpuprofile;
