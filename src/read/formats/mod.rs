//! One file a format, and the registry of them.

mod apple;
mod caliper;
mod call_trees;
mod dumps;
pub(super) mod folded;
mod perf;
mod pprof;
mod speedscope;
mod trace;
mod tracers;
mod v8;

use apple::{sample, xctrace};
use call_trees::{ghcprof, vsprof, vtune};
use dumps::{eu_stack, faulthandler, gdb, go, jstack, lldb, py_spy};
use tracers::{bpftrace, dtrace, stap};

use super::detect::Detector;
use super::threads::DumpLines;
use crate::dump::{Recorder, Runtime};
use crate::io::{Input, Result};
use crate::read::context::Context;

/// Where two formats claim the same line, the earlier has it.
pub const FORMATS: &[&Format] = &[
    &perf::script::FORMAT,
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
    &caliper::json_split::FORMAT,
    &caliper::cali::FORMAT,
    &pprof::FORMAT,
    &v8::cpuprofile::FORMAT,
    &speedscope::FORMAT,
    &folded::FORMAT,
];

pub struct Format {
    /// For `--from`.
    pub name: &'static str,
    pub help: &'static str,
    pub(super) detector: Detector,
    pub(super) reader: Reader,
}

pub(super) enum Reader {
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
