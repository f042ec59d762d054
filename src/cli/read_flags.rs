//! The options of the tools that read profiles.

use std::path::PathBuf;

use clap::Args;

use super::flags::{SelectFlags, SymbolFlags, WindowFlags, format_parser};
use crate::io::{Result, cores};
use crate::native::SymbolSearch;
use crate::profile::Scale;
use crate::read::{FORMATS, Format, Loader, ReportRequirements};
use crate::symbol::NameStyle;
use crate::symbol::perf::Marks;
use crate::trace::argument_path;
use crate::transform::{Naming, Rank, Root, Selection};

const MAX_DEFAULT_THREADS: usize = 8;

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadFlags {
    /// The input's format, where it should not be detected
    #[arg(long, value_name = "FORMAT", value_parser = format_parser(FORMATS))]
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

    /// Add a label's value as a root frame (may repeat; the first is the outermost)
    #[arg(long, value_name = "KEY")]
    root_by: Vec<String>,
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

    /// Which value to weigh by: a perf event, a pprof sample type, off-cpu, gpu, live
    #[arg(long, value_name = "NAME", visible_aliases = ["event", "event-filter"])]
    metric: Option<String>,

    /// Weigh each sample 1, whatever its period
    #[arg(long)]
    pub count: bool,

    /// Which MPI rank of a Caliper profile [default: 0]
    #[arg(long, value_name = "N|sum|mean|max")]
    rank: Option<Rank>,

    /// How much of each name to keep [default: tidy, and folded input as it is]
    #[arg(long, value_name = "STYLE")]
    names: Option<NameStyle>,

    /// Add source positions to frames: `name (file:line)`
    #[arg(long)]
    lines: bool,

    /// Add modules to frames, as DTrace writes them: libc.so.6`malloc
    #[arg(long)]
    modules: bool,

    /// For a trace: add the value at args.PATH to each slice's name, as in detail (may repeat)
    #[arg(long, value_name = "PATH")]
    name_arg: Vec<String>,

    #[command(flatten)]
    pub symbols: SymbolFlags,

    /// For perf.data: a copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    #[command(flatten)]
    pub window: WindowFlags,
    #[command(flatten)]
    pub select: SelectFlags,
    /// Threads to work with [default: the cores, at most 8]
    #[arg(short = 'j', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,

    /// Multiply every weight by X (1e6: seconds to microseconds)
    #[arg(long, value_name = "X")]
    pub scale: Option<Scale>,
}

impl ReadFlags {
    pub fn loader(&self, requirements: ReportRequirements) -> Result<Loader> {
        let naming = Naming {
            style: self.names,
            marks: Marks { kernel: self.kernel || self.all, jit: self.jit || self.all },
            addresses: self.addrs,
            inlined: self.symbols.inlined(),
            lines: self.lines,
            modules: self.modules,
            ..Naming::default()
        };
        let roots = [(self.no_process, Root::None), (self.tid, Root::Tid), (self.pid, Root::Pid)];
        let selection = Selection {
            metric: self.metric.clone(),
            count: self.count,
            rank: self.rank,
            window: self.window.window(),
            skip_idle: self.select.skip_idle,
            filters: self.select.filters()?,
            root: roots.into_iter().find_map(|(given, root)| given.then_some(root)).unwrap_or_default(),
            root_by: self.root_by.clone(),
            ..Selection::default()
        };
        let search = SymbolSearch { kallsyms: self.kallsyms.clone(), ..self.symbols.search() };
        let loader = Loader::new(self.from, naming, selection, requirements, search, self.threads());
        Ok(loader.naming_slices_by(self.name_arg.iter().map(|path| argument_path(path)).collect()))
    }

    pub fn threads(&self) -> usize {
        self.threads.map_or_else(|| cores().min(MAX_DEFAULT_THREADS), usize::from)
    }
}
