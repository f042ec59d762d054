//! The functions in which threads start. A stack that ends in one has probably not been cut short.

use bstr::ByteSlice;

const ENTRY_POINTS: [&str; 18] = [
    "main",
    "start",
    "libc_start_main",
    "clone",
    "clone3",
    "thread_start",
    "start_thread",
    "start_wqthread",
    "RtlUserThreadStart",
    "ret_from_fork",
    "ret_from_fork_asm",
    "secondary_startup_64",
    "secondary_startup_64_no_verify",
    "common_startup_64",
    "<module>",
    "bootstrap",
    "run_module_as_main",
    "runtime.goexit",
];

pub fn is_entry_point(name: &[u8]) -> bool {
    let name = name.rsplit(|&byte| byte == b'`').next().unwrap_or(name);
    let name = super::module::without_mark(super::parts::without_position(name));
    let bare = name.strip_prefix(b"__GI_").unwrap_or(name).trim_start_with(|letter| letter == '_');
    ENTRY_POINTS.iter().any(|entry| entry.as_bytes() == bare)
        || name.ends_with(b".main")
        || name.ends_with(b"Thread._bootstrap")
        || name.ends_with(b".run") && !name.ends_with(b".Continuation.run")
        || name.starts_with(b"created by ")
}
