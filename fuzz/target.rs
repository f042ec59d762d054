//! One binary for all the targets in `src/fuzz.rs`; `FUZZ_TARGET` picks one.
#![no_main]

use std::sync::LazyLock;

static NAME: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the target"));

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackpipe::fuzz::run(&NAME, data));
