//! `pstack-group`, and its flags that take dumps from a live process.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::{ArgMatches, Args, Parser, ValueEnum};
use nix::sys::signal::{SigSet, SigmaskHow};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::common::Common;
use super::flags::{SelectFlags, SymbolFlags, format_parser};
use super::tool;
use super::tool::Tool;
use crate::dump::{
    Activity, Doubt, DumpSource, Group, GroupBy, Grouping, Owner, Runtime, ThreadIndex, ThreadTable, VerdictCache,
    WaitGraph, filter_threads, profile_of, stuck_threads,
};
use crate::io::text::{counted, grouped};
use crate::io::{Error, ErrorKind, Log, Output, Result};
use crate::native::Detail;
use crate::profile::Nanos;
use crate::read::{DUMP_FORMATS, Format, Symbolizing, read_dump, read_process};
use crate::report::threads::ThreadReport;
use crate::symbol::NameStyle;
use crate::transform::{FrameTest, Step, Steps};
use crate::write::folded::{Columns, Order, Writer};

/// A thread that waits for a mutex is in the futex call, whose first argument is the mutex; glibc keeps the
/// owner's id in its third word. Neither needs debug information.
macro_rules! print_owners {
    () => {
        r#"-ex 'thread apply all -q -s printf "futex %d %#lx owner %d\n", $_thread, $rdi, ((int *) $rdi)[2]'"#
    };
}

/// Group the threads of a dump, and find who waits for whom
///
/// Takes the threads from a live process or a core file. It also reads the dumps of gdb, eu-stack, lldb, coredumpctl,
/// jstack, jcmd, Go, py-spy and faulthandler, as they come: bare, in a terminal's log, or inside a service's. Exits 3 if --locks finds a deadlock.
#[derive(Parser)]
#[command(name = "pstack-group")]
struct PstackGroup {
    #[command(flatten)]
    live: LiveFlags,

    /// The report [default: tree on a terminal, else text]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Report>,

    /// The text report with the largest group first
    #[arg(long)]
    flat: bool,

    /// Add who waits on which lock, who holds it, and deadlock cycles
    #[arg(long)]
    locks: bool,

    /// Over several dumps, keep the threads that did not move
    #[arg(long)]
    stuck: bool,

    /// What threads must share to be alike
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: GroupBy,

    /// How much of each name to keep [default: as printed, with generated Java classes alike]
    #[arg(long, value_name = "STYLE")]
    names: Option<NameStyle>,

    /// Join equal neighbouring frames
    #[arg(long)]
    fold_recursion: bool,

    /// Keep threads that have a matching frame, hidden or not
    #[arg(long, value_name = "RE")]
    focus: Vec<String>,

    /// Remove matching frames
    #[arg(long, value_name = "RE")]
    hide: Vec<String>,

    #[command(flatten)]
    select: SelectFlags,

    #[command(flatten)]
    symbols: SymbolFlags,

    /// The dump's format, where it should not be detected
    #[arg(long, value_name = "FORMAT", value_parser = format_parser(DUMP_FORMATS))]
    from: Option<&'static Format>,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Report {
    /// Every group with all its frames, in layers
    Text,
    /// One screen: shared frames once, long runs folded
    Tree,
    /// Groups, threads and locks for a program
    Json,
    /// Folded stacks, for a flame graph
    Folded,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<PstackGroup>()
}

impl Tool for PstackGroup {
    const EXAMPLES: &str = "  pstack-group -p $PID --locks
  pstack-group -p $PID --dumps 5 --every 1s --stuck
  pstack-group core.1234
  gdb -p $PID -batch -ex 'thread apply all bt' | pstack-group
  jstack -l $PID | pstack-group --locks --skip-idle
  journalctl -u app | pstack-group --where 'state=chan send'
  pstack-group --stuck dump1.txt dump2.txt dump3.txt";

    fn common(&self) -> &Common {
        &self.common
    }

    fn lacks_input(&self) -> bool {
        self.common.files.is_empty() && self.live.pid.is_none()
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        let output = self.common.open_output()?;
        let kind = self.to.unwrap_or(if output.is_terminal() && !self.flat { Report::Tree } else { Report::Text });
        let mut grouping = self.grouping(kind)?;
        let filters = self.select.filters()?;
        let mut table = ThreadTable::default();
        table.keeps_addresses = self.by == GroupBy::Address;
        let judges_waits = self.locks || self.select.skip_idle || kind == Report::Tree;
        table.keeps_modules = judges_waits;
        self.read(&mut table, log)?;

        let mut threads = self.choose_threads(&mut table)?;
        if !filters.is_empty() {
            threads = filter_threads(&table, threads, &filters)?;
        }
        // A deadlock lasts, so the last dump has them all.
        let is_wanted = |dump| !self.stuck || dump + 1 == table.dumps();
        let graph = judges_waits.then(|| WaitGraph::of(&table, &mut VerdictCache::default(), is_wanted));
        let activities = graph.as_ref().map_or(&[][..], |graph| &graph.activities);
        let locks = graph.as_ref().filter(|_| self.locks);
        if self.select.skip_idle {
            threads.retain(|&thread| activities[thread] != Activity::Idle);
        }
        let groups = match kind {
            Report::Text if table.dumps() == 1 => grouping.group_with_printed_keys(&mut table, &threads)?,
            _ => grouping.group(&mut table, &threads)?,
        };

        let names_dumps = table.dumps() > 1 && !self.stuck;
        let theme = self.common.theme(&output);
        let report = ThreadReport { table: &table, groups: &groups, names_dumps, theme };
        let written = self.write(kind, &report, activities, locks, output, log);
        tool::then_check(written, || self.conclude(&table, &groups, locks, log))
    }
}

impl PstackGroup {
    fn read(&self, table: &mut ThreadTable, log: &mut Log) -> Result<()> {
        let symbolizing = Symbolizing {
            search: self.symbols.search(),
            detail: Detail { inlined: self.symbols.inlined() != Some(false), positions: true, ..Detail::default() },
            threads: std::thread::available_parallelism().map_or(1, usize::from),
        };
        if let Some(pid) = self.live.pid {
            return self.live.read(pid, &symbolizing, table, log);
        }
        for source in self.common.sources() {
            let name = source.name();
            let is_process = name.parse::<u32>().is_ok() && Path::new("/proc").join(&name).exists();
            let suggest = |error: Error| {
                if is_process { error.advise(&format!("for that process, give -p {name}")) } else { error }
            };
            log.within(&name, |log| {
                read_dump(&mut source.open().map_err(suggest)?, self.from, &symbolizing, table, log)
            })?;
        }
        Ok(())
    }

    fn grouping(&self, kind: Report) -> Result<Grouping> {
        let tests = |flag, sources: &[String]| -> Result<_> {
            Ok(self.select.patterns.compile_all(flag, sources)?.into_iter().map(FrameTest::new))
        };
        let focus = tests("--focus", &self.focus)?.map(Step::Focus);
        let hide = tests("--hide", &self.hide)?.map(Step::Hide);
        Ok(Grouping {
            by: self.by,
            tells_unknown_apart: kind == Report::Tree,
            ignores_class_numbers: self.names.is_none(),
            names: self.names,
            steps_on_names: Steps(focus.chain(hide).collect()),
            steps_on_keys: Steps(Vec::from_iter(self.fold_recursion.then_some(Step::FoldRecursion))),
        })
    }

    fn choose_threads(&self, table: &mut ThreadTable) -> Result<Vec<ThreadIndex>> {
        match (self.stuck, table.dumps()) {
            (false, _) => Ok((0..table.threads.len()).collect()),
            (true, 1) => Err(Error::failed(
                "--stuck compares dumps, and there is only one; take another a little later, as -p does with --dumps",
            )),
            (true, _) => Ok(stuck_threads(table)),
        }
    }

    fn write(
        &self,
        kind: Report,
        report: &ThreadReport<'_>,
        activities: &[Activity],
        locks: Option<&WaitGraph>,
        mut output: Output,
        log: &mut Log,
    ) -> Result<()> {
        match kind {
            Report::Text if self.flat => report.write_flat(&mut output)?,
            Report::Text => report.write_layered(&mut output)?,
            Report::Tree => report.write_tree(activities, &mut output)?,
            Report::Json => report.write_json(locks, &mut output)?,
            Report::Folded => {
                let mut writer = Writer::new(&mut output, Columns::One);
                writer.write_profile(&profile_of(report.table, report.groups)?, Order::Name, 1)?;
                writer.finish(log);
            }
        }
        if let (Some(locks), Report::Text | Report::Tree) = (locks, kind) {
            output.write(if kind == Report::Tree { b"\n" } else { b"" })?;
            report.write_locks(locks, &mut output)?;
        }
        output.finish()
    }

    fn conclude(&self, table: &ThreadTable, groups: &[Group], locks: Option<&WaitGraph>, log: &mut Log) -> Result<()> {
        let read = counted(table.threads.len(), "thread");
        if groups.is_empty() {
            log.note(format!("none of the {read} read is left to show"));
        }
        if self.common.stats {
            let kept = grouped(groups.iter().map(|group| group.threads.len()).sum::<usize>());
            let dumps = counted(table.dumps(), "dump");
            let groups = counted(groups.iter().filter(|group| !group.threads.is_empty()).count(), "group");
            log.add_stats(format!("read: {read} in {dumps}\nkept: {kept} in {groups}\n").as_bytes());
        }
        let Some(locks) = locks else { return Ok(()) };
        for reason in reasons_for_doubt(table, locks) {
            log.note(reason);
        }
        match locks.deadlocks.len() {
            0 if locks.doubts.contains(&Doubt::DeadlockReported) => {
                Err(Error::new(ErrorKind::CheckFailed, "the dump reports a deadlock"))
            }
            0 => Ok(()),
            count => Err(Error::new(ErrorKind::CheckFailed, format!("found {}", counted(count, "deadlock")))),
        }
    }
}

/// Returns the reasons why the report cannot rule out a deadlock.
fn reasons_for_doubt(table: &ThreadTable, graph: &WaitGraph) -> Vec<String> {
    const NOT_RULED_OUT: &str = "so a deadlock cannot be ruled out";
    let mut reasons = Vec::new();
    if let Some(lock) = graph.unowned() {
        let advice = match table.threads[lock.waiters[0]].runtime {
            Runtime::Native if table.source == DumpSource::Text => {
                concat!(
                    "to get the owners, use `pstack-group -p PID`, or take the dump with gdb and add ",
                    print_owners!()
                )
            }
            Runtime::Native => "this kind of lock records none, so look for who is past the call that takes it",
            Runtime::Java => "`jstack -l` lists the owners of java.util.concurrent locks, but for read locks",
            Runtime::Go | Runtime::Python => "this runtime records none, so look for who is past its own Lock call",
        };
        reasons.push(format!("a lock's owner is not known, {NOT_RULED_OUT}; {advice}"));
    }
    if let Some(pid) =
        graph.locks.iter().find_map(|lock| if let Owner::OtherProcess(pid) = lock.owner { Some(pid) } else { None })
    {
        let advice = if table.threads.iter().any(|thread| thread.tid == Some(pid)) {
            "that is this process, so look for the thread that locked the file".into()
        } else {
            format!("`pstack-group -p {pid}` shows what it does")
        };
        reasons.push(format!("process {pid} holds a lock, {NOT_RULED_OUT}; {advice}"));
    }
    if graph.locks.iter().any(|lock| matches!(lock.owner, Owner::EndedThread(_))) {
        reasons.push(format!("a lock's holder is gone without having let go of it, {NOT_RULED_OUT}"));
    }
    if graph.waiting > 0 {
        let verb = if graph.waiting == 1 { "waits" } else { "wait" };
        let threads = counted(graph.waiting, "thread");
        reasons.push(format!("{threads} {verb} for something other than work or a known lock, {NOT_RULED_OUT}"));
    }
    reasons.extend(graph.doubts.iter().map(|&doubt| explain(doubt).into()));
    reasons
}

fn explain(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::DeadlockReported => "the runtime reports a deadlock, and the dump does not show its whole cycle",
        Doubt::MayBeSpinning => {
            "a thread runs in a function that may spin on a lock, so a deadlock cannot be ruled out"
        }
        Doubt::HolderJoins => {
            "a lock's holder waits for a thread to end, which may be one of the waiters, so a deadlock cannot be ruled out"
        }
        Doubt::NotAllStopped => "the threads were not all seen at one moment, so a deadlock cannot be ruled out",
        Doubt::RuntimeNotShown => {
            "native frames do not show this runtime's own threads and locks, so a deadlock cannot be ruled out"
        }
        Doubt::UnreadFrames => "some frames have no name or were not read, so a deadlock cannot be ruled out",
        Doubt::MissingThreads => "threads may be missing from the dump, so a deadlock cannot be ruled out",
        Doubt::VirtualThreads => {
            "virtual threads are in use and are not in this dump, so a deadlock among them cannot be ruled out; `jcmd PID Thread.dump_to_file FILE` has them"
        }
        Doubt::WaitsNotShown => {
            "this kind of dump shows no waits on channels, so a deadlock cannot be ruled out; `?debug=2` has them"
        }
        Doubt::LocksNotShown => {
            "this kind of dump shows no locks, so a deadlock cannot be ruled out; --stuck over several dumps shows who has not moved"
        }
    }
}

/// Between two dumps, Ctrl-C is noticed within this time.
const MAX_SLEEP: Duration = Duration::from_millis(20);
/// Interrupts that are this close together count as one. `timeout` sends its signal to the child, and again to the
/// child's group.
const ONE_INTERRUPT: Duration = Duration::from_secs(1);

#[derive(Args)]
struct LiveFlags {
    /// Take the dump from this running process, which is stopped for a moment
    #[arg(short, long, conflicts_with_all = ["files", "from", "exe"], value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,

    /// With -p: take so many dumps; Ctrl-C ends that early
    #[arg(long, value_name = "N", requires = "pid", conflicts_with = "files", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    dumps: u32,

    /// With --dumps: the time from one to the next
    #[arg(long, value_name = "T", requires = "dumps", default_value = "1s", value_parser = Nanos::parse_duration)]
    every: Nanos,
}

impl LiveFlags {
    pub fn read(&self, pid: i32, symbolizing: &Symbolizing, table: &mut ThreadTable, log: &mut Log) -> Result<()> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        if self.dumps > 1 {
            catch_interrupt(is_interrupted.clone())?;
        }
        let every = Duration::from_nanos(self.every.get().try_into().unwrap_or(u64::MAX));
        let mut left = self.dumps;
        let mut last = Instant::now();
        let wait_for_next = || {
            left -= 1;
            let goes_on = || left > 0 && !is_interrupted.load(Ordering::Relaxed);
            while goes_on() && last.elapsed() < every {
                std::thread::sleep(every.saturating_sub(last.elapsed()).min(MAX_SLEEP));
            }
            last = Instant::now();
            goes_on()
        };
        log.within(&format!("process {pid}"), |log| read_process(pid, symbolizing, wait_for_next, table, log))
    }
}

/// The first Ctrl-C sets `is_interrupted`, and a later one ends the tool.
fn catch_interrupt(is_interrupted: Arc<AtomicBool>) -> Result<()> {
    let failed = |error: std::io::Error| Error::io("cannot catch Ctrl-C", &error);
    let mut signals = Signals::new([SIGINT]).map_err(failed)?;
    let listen = move || {
        let mut first = None;
        for signal in signals.forever() {
            is_interrupted.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ONE_INTERRUPT {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    // The kernel gives a signal to any thread that does not block it. This one must never take the Ctrl-Z that the
    // main thread puts off while it holds the process.
    let earlier_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|error| failed(error.into()))?;
    let listener = std::thread::Builder::new().spawn(listen);
    earlier_mask.thread_set_mask().map_err(|error| failed(error.into()))?;
    listener.map(drop).map_err(failed)
}
