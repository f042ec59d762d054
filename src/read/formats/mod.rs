//! One file a format, and the registry of them.

pub(super) mod folded;
mod perf;

use super::context::Context;
use super::detect::Sign;
use crate::io::{Input, Result};

/// Where two formats claim the same line, the earlier has it.
pub const FORMATS: &[&Format] = &[&perf::FORMAT, &folded::FORMAT];

pub struct Format {
    /// For `--from`.
    pub name: &'static str,
    pub help: &'static str,
    pub(super) sign: Sign,
    pub(super) reader: Reader,
}

pub(super) enum Reader {
    Samples(fn(&mut Input, &mut Context<'_>) -> Result<()>),
}

impl Format {
    pub(super) fn read_samples(&self, input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
        match self.reader {
            Reader::Samples(read) => read(input, cx),
        }
    }
}
