//! The tools, driven through their binaries as a user would.

mod addresses;
mod agreement;
mod caliper;
mod call_graphs;
mod cores;
mod diff;
mod dump_verdicts;
mod dumps;
mod every_tool;
mod export;
mod facts;
mod filter;
mod firefox;
mod flame;
mod formats;
mod heaps;
mod honesty;
mod java_dumps;
mod jfr;
mod jobs;
mod layers;
mod leaks;
mod limits;
mod listing;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod live;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod live_jobs;
mod manual;
mod names;
mod native;
mod pairing;
mod perf;
mod perf_data;
mod perf_records;
mod perfetto;
mod perfetto_profiles;
mod pprof;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod process;
mod properties;
mod reports;
mod runtimes;
mod samplers;
#[cfg(target_os = "linux")]
mod shortage;
mod support;
mod threads;
mod trace;
mod trace_causes;
mod trace_model;
mod trace_top;
mod trace_writers;
#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod verdicts;
#[cfg(target_os = "linux")]
mod view;
mod waits;
