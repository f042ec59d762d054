//! One file a format, and the registry of them.

mod bpftrace;
mod cali;
mod caliper;
mod cpuprofile;
mod dtrace;
mod eu_stack;
mod faulthandler;
pub(super) mod folded;
mod gdb;
mod ghcprof;
mod go;
mod jstack;
mod lldb;
mod perf;
mod pprof;
mod py_spy;
mod sample;
mod speedscope;
mod stap;
mod trace;
mod vsprof;
mod vtune;
mod xctrace;

use super::context::Context;
use super::detect::Sign;
use super::threads::DumpLines;
use crate::dump::{Recorder, Runtime};
use crate::io::{Input, Result};

/// Where two formats claim the same line, the earlier has it.
pub const FORMATS: &[&Format] = &[
    &perf::FORMAT,
    &faulthandler::FORMAT,
    &py_spy::FORMAT,
    &gdb::FORMAT,
    &eu_stack::FORMAT,
    &lldb::FORMAT,
    &jstack::FORMAT,
    &go::FORMAT,
    &trace::FORMAT,
    &bpftrace::FORMAT,
    &stap::FORMAT,
    &dtrace::FORMAT,
    &sample::FORMAT,
    &xctrace::FORMAT,
    &vtune::FORMAT,
    &vsprof::FORMAT,
    &ghcprof::FORMAT,
    &caliper::FORMAT,
    &cali::FORMAT,
    &pprof::FORMAT,
    &cpuprofile::FORMAT,
    &speedscope::FORMAT,
    &folded::FORMAT,
];

pub struct Format {
    /// For `--from`.
    pub name: &'static str,
    pub help: &'static str,
    pub(super) sign: Sign,
    reader: Reader,
}

enum Reader {
    Samples(fn(&mut Input, &mut Context<'_>) -> Result<()>),
    Threads(ThreadReader),
}

pub(super) struct ThreadReader {
    pub runtime: Runtime,
    pub read: fn(&mut DumpLines<'_>, &mut Recorder<'_>) -> Result<()>,
}

impl Format {
    pub fn holds_threads(&self) -> bool {
        self.thread_reader().is_some()
    }

    pub(super) fn thread_reader(&self) -> Option<&ThreadReader> {
        match &self.reader {
            Reader::Samples(_) => None,
            Reader::Threads(reader) => Some(reader),
        }
    }

    pub(super) fn read_samples(&self, input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
        match &self.reader {
            Reader::Samples(read) => read(input, cx),
            Reader::Threads(reader) => reader.read_as_samples(input, cx),
        }
    }
}
