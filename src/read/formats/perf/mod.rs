//! Linux perf. `data` reads perf.data, and `script` reads its text. Both pass their records to `sample`, so that the
//! two forms of a recording give the same profile.

pub mod data;
mod event;
mod sample;
pub mod script;
mod thread_map;
mod wait_samples;
mod waits;
