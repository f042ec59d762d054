//! The table of formats.

use super::format::Format;
use super::formats::{
    allocators, apple, caliper, call_graphs, call_trees, class_histogram, dumps, firefox, folded, jfr, perf, pprof,
    process, speedscope, trace, tracemalloc, tracers, v8,
};

/// If two formats claim the same input, the one that is listed first wins.
pub const FORMATS: &[&Format] = &[
    &perf::script::FORMAT,
    &perf::data::FORMAT,
    &process::core::FORMAT,
    &dumps::faulthandler::FORMAT,
    &dumps::py_spy::FORMAT,
    &dumps::py_spy::JSON_FORMAT,
    &dumps::asyncio::FORMAT,
    &dumps::groups::FORMAT,
    &dumps::gdb::FORMAT,
    &dumps::eu_stack::FORMAT,
    &dumps::lldb::FORMAT,
    &dumps::coredumpctl::FORMAT,
    &dumps::java::jstack::FORMAT,
    &dumps::java::jcmd::FORMAT,
    &dumps::java::jcmd::JSON_FORMAT,
    &dumps::java::actuator::FORMAT,
    &dumps::go::TRACEBACK,
    &dumps::go::PROFILE,
    &trace::FORMAT,
    &trace::PROTOBUF_FORMAT,
    &tracers::bpftrace::FORMAT,
    &tracers::stap::FORMAT,
    &tracers::dtrace::FORMAT,
    &apple::sample::FORMAT,
    &apple::xctrace::FORMAT,
    &call_trees::vtune::FORMAT,
    &call_trees::vsprof::FORMAT,
    &call_trees::ghcprof::FORMAT,
    &caliper::json_split::FORMAT,
    &caliper::cali::FORMAT,
    &allocators::heap::JEMALLOC,
    &allocators::heap::GPERFTOOLS,
    &allocators::cpu::FORMAT,
    &firefox::FORMAT,
    &jfr::FORMAT,
    &class_histogram::FORMAT,
    &tracemalloc::FORMAT,
    &call_graphs::pstats::FORMAT,
    &call_graphs::callgrind::FORMAT,
    &pprof::FORMAT,
    &v8::CPU_PROFILE,
    &v8::HEAP_PROFILE,
    &speedscope::FORMAT,
    &folded::FORMAT,
];

/// The formats that hold threads. They are picked at compile time, so that `pstack-group` links no other reader.
pub const DUMP_FORMATS: &[&Format] = {
    const PICKED: ([&Format; FORMATS.len()], usize) = {
        let mut picked = [&dumps::gdb::FORMAT; FORMATS.len()];
        let mut count = 0;
        let mut index = 0;
        while index < FORMATS.len() {
            if FORMATS[index].holds_threads() {
                picked[count] = FORMATS[index];
                count += 1;
            }
            index += 1;
        }
        (picked, count)
    };
    PICKED.0.split_at(PICKED.1).0
};
