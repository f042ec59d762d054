//! Replaces the `live` module on systems where processes cannot be read.

use crate::dump::Recorder;
use crate::io::{Error, Result};
use crate::read::format::Symbolizing;

pub fn read(pid: i32, _: &Symbolizing, _: impl FnMut() -> bool, _: &mut Recorder<'_>) -> Result<()> {
    let error = Error::failed("a live process is read only on Linux, on x86-64 and AArch64");
    Err(error.advise(&format!("pipe in the output of `lldb -p {pid} -b -o 'bt all'`")))
}
