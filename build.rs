//! Has the linker pack the programs' relocations, where this machine's C library can load those. Otherwise every start
//! reads some 300 KB of them, which is a tenth of the memory and of the time that a small input takes.

use std::env;
use std::process::Command;

/// The first version of glibc that loads packed relocations.
const FIRST_GLIBC: (u32, u32) = (2, 36);

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_for_this_machine = env::var_os("HOST") == env::var_os("TARGET");
    if is_for_this_machine && glibc_version().is_some_and(|version| version >= FIRST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        // A debug build has far more relocations. Linked for a fixed address it has none, and starts a third
        // sooner, which the tests feel.
        if env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
            println!("cargo::rustc-link-arg-bins=-no-pie");
        }
    }
}

/// Returns `None` on a system with another C library.
fn glibc_version() -> Option<(u32, u32)> {
    let answer = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = answer.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
