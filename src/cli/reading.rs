//! The options of the tools that read profiles.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::profile::{Nanos, Scale, Window};
use crate::read::{FORMATS, Format, Options, Rank, Root};
use crate::symbol::NameStyle;

const MAX_DEFAULT_THREADS: usize = 8;

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// The input's format, where it should not be detected
    #[arg(long, value_name = "FORMAT", value_parser = format_parser(|_| true))]
    from: Option<&'static Format>,

    /// Name the process id in the root frame
    #[arg(long)]
    pid: bool,

    /// Name the process id and the thread id in the root frame
    #[arg(long)]
    tid: bool,

    /// Leave out the process or thread root frame
    #[arg(long, conflicts_with_all = ["pid", "tid"])]
    no_process: bool,

    /// Mark perf's kernel frames with _[k]
    #[arg(long)]
    kernel: bool,

    /// Mark perf's JIT frames with _[j]
    #[arg(long)]
    jit: bool,

    /// Both --kernel and --jit
    #[arg(long)]
    all: bool,

    /// Show the address of perf's frames that have no symbol
    #[arg(long)]
    addrs: bool,

    /// Which value to weigh by: a perf event, a pprof sample type, a Caliper column
    #[arg(long, value_name = "NAME", visible_aliases = ["event", "event-filter"])]
    metric: Option<String>,

    /// Weigh each sample 1, whatever its period
    #[arg(long)]
    count: bool,

    /// Which MPI rank of a Caliper profile [default: 0]
    #[arg(long, value_name = "N|sum|mean|max")]
    rank: Option<Rank>,

    /// How much of each name to keep [default: tidy, and folded input as it is]
    #[arg(long, value_name = "STYLE")]
    names: Option<NameStyle>,

    /// Add source positions to frames: `name (file:line)`
    #[arg(long)]
    lines: bool,

    /// Keep samples from T after the first: seconds, or with a unit (250ms)
    #[arg(long, value_name = "T", value_parser = Nanos::parse_offset)]
    since: Option<Nanos>,

    /// Keep samples before T after the first
    #[arg(long, value_name = "T", value_parser = Nanos::parse_offset)]
    until: Option<Nanos>,

    /// Drop stacks that only wait: idle loops, epoll, futex, parked threads
    #[arg(long)]
    skip_idle: bool,

    /// Threads to read with [default: the cores, at most 8]
    #[arg(short = 'j', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,

    /// Multiply every weight by X (1e6: seconds to microseconds)
    #[arg(long, value_name = "X")]
    scale: Option<Scale>,
}

/// Parses the name of one of the formats that `is_offered`.
pub fn format_parser(is_offered: fn(&Format) -> bool) -> impl TypedValueParser<Value = &'static Format> {
    PossibleValuesParser::new(FORMATS.iter().filter(|format| is_offered(format)).map(|format| format.name))
        .try_map(|name| FORMATS.iter().copied().find(|format| format.name == name).ok_or("no such format"))
}

impl Reading {
    pub fn options(&self) -> Options {
        let roots = [(self.no_process, Root::None), (self.tid, Root::Tid), (self.pid, Root::Pid)];
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS));
        Options {
            format: self.from,
            root: roots.into_iter().find_map(|(given, root)| given.then_some(root)).unwrap_or_default(),
            mark_kernel: self.kernel || self.all,
            mark_jit: self.jit || self.all,
            addresses: self.addrs,
            metric: self.metric.clone(),
            count: self.count,
            rank: self.rank,
            names: self.names,
            lines: self.lines,
            window: Window::new(self.since, self.until),
            skip_idle: self.skip_idle,
            threads: self.threads.map_or_else(cores, usize::from),
            scale: self.scale,
            two_weights: false,
        }
    }
}
