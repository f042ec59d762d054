//! Replaces the `live` module on systems where processes cannot be read.

use super::ProcessChoice;
use crate::dump::ThreadTable;
use crate::io::{Error, Log, Result};
use crate::read::format::Symbolizing;

pub fn read(
    choice: &ProcessChoice,
    _: &Symbolizing,
    _: impl FnMut() -> bool,
    _: &mut ThreadTable,
    _: &mut Log,
) -> Result<()> {
    let error = Error::failed("a live process is read only on Linux, on x86-64 and AArch64");
    Err(error.advise(&format!("pipe in the output of `lldb -p {} -b -o 'bt all'`", choice.pids[0])))
}
