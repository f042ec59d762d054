//! `pstack-group`

use std::path::Path;
use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{SelectFlags, SymbolFlags, format_parser};
use super::live_flags::LiveFlags;
use super::rank_files::ranks_of;
use super::tool;
use super::tool::Tool;
use crate::dump::{
    Activity, Doubt, DumpSource, Group, GroupBy, Grouping, Owner, Runtime, ThreadIndex, ThreadTable, VerdictCache,
    WaitGraph, filter_threads, profile_of, stuck_threads,
};
use crate::io::text::{counted, grouped};
use crate::io::{Error, ErrorKind, Log, Output, Result, Source, cores};
use crate::native::Detail;
use crate::read::{DUMP_FORMATS, Format, FrameChoice, Symbolizing, no_dump, read_dump};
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
/// Takes the threads from live processes or core files, with Python's frames and Go's goroutines. It also reads the dumps of gdb, eu-stack, lldb, coredumpctl,
/// jstack, jcmd, Go, py-spy, faulthandler and asyncio, and its own JSON, as they come: bare, in a terminal's log, or inside a service's. Exits 3 if --locks finds a deadlock.
#[derive(Parser)]
#[command(name = "pstack-group")]
struct PstackGroup {
    #[command(flatten)]
    live: LiveFlags,

    /// Take each FILE as one rank's, by the number in its path
    #[arg(long, requires = "files")]
    rank_per_file: bool,

    /// For a live process or a core: which frames to show of Python and Go
    #[arg(long, value_name = "WHICH", default_value = "mixed")]
    frames: FrameChoice,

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
  pstack-group -p $PID --children --locks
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
        self.common.files.is_empty() && !self.live.is_given()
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

        let mut threads = self.choose_threads(&mut table, log)?;
        if !filters.is_empty() {
            threads = filter_threads(&table, threads, &filters)?;
        }
        // A deadlock lasts, so the last dump has them all.
        let is_wanted = |dump| !self.stuck || table.job.round_of(dump) + 1 == table.job.rounds_beside(dump);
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
            threads: cores(),
            frames: self.frames,
        };
        if self.live.is_given() {
            return self.live.read(&symbolizing, table, log);
        }
        let sources = self.common.sources();
        let ranks = self.rank_per_file.then(|| ranks_of(&Vec::from_iter(sources.iter().map(Source::name))));
        if ranks == Some(None) {
            return Err(Error::usage(
                "--rank-per-file needs a number after `rank` in each path, or one in which the paths differ",
            ));
        }
        let ranks = ranks.flatten().unwrap_or_default();
        let mut silent = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let name = source.name();
            let is_process = name.parse::<u32>().is_ok() && Path::new("/proc").join(&name).exists();
            let suggest = |error: Error| {
                if is_process { error.advise(&format!("for that process, give -p {name}")) } else { error }
            };
            let rank = ranks.get(index).copied();
            table.job.current.rank = rank;
            log.within(&name, |log| {
                if !read_dump(&mut source.open().map_err(suggest)?, self.from, &symbolizing, table, log)? {
                    silent.push(rank.ok_or_else(no_dump)?);
                }
                Ok(())
            })?;
        }
        if table.threads.is_empty() {
            return Err(no_dump());
        }
        // A rank may have one file for stdout and another for stderr.
        silent.retain(|&rank| table.job.processes.keys().all(|key| key.rank != Some(rank)));
        if let Some(note) = table.note_silent_ranks(silent.into_iter()) {
            log.note(note);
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

    fn choose_threads(&self, table: &mut ThreadTable, log: &mut Log) -> Result<Vec<ThreadIndex>> {
        match (self.stuck, table.dumps()) {
            (false, _) => Ok((0..table.threads.len()).collect()),
            (true, 1) => Err(Error::failed(
                "--stuck compares dumps, and there is only one; take another a little later, as -p does with --dumps",
            )),
            (true, _) => {
                let processes = table.job.processes.values().enumerate();
                let left_out = processes.filter(|(_, it)| it.dumps == 1 || it.has_ended).map(|(index, _)| index);
                if table.job.is_job() && left_out.clone().next().is_some() {
                    let names = table.job.describe(left_out);
                    log.note(format!("--stuck leaves out what has ended or has only one dump: {names}"));
                }
                Ok(stuck_threads(table))
            }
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
    let deadlock = if graph.deadlocks.is_empty() { "a deadlock" } else { "another deadlock" };
    let not_ruled_out = format!("so {deadlock} cannot be ruled out");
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
        reasons.push(format!("a lock's owner is not known, {not_ruled_out}; {advice}"));
    }
    if let Some(pid) =
        graph.locks.iter().find_map(|lock| if let Owner::OtherProcess(pid) = lock.owner { Some(pid) } else { None })
    {
        let advice = if table.threads.iter().any(|thread| thread.tid == Some(pid)) {
            "that is this process, so look for the thread that locked the file".into()
        } else {
            format!("`pstack-group -p {pid}` shows what it does")
        };
        reasons.push(format!("process {pid} holds a lock, {not_ruled_out}; {advice}"));
    }
    if graph.locks.iter().any(|lock| matches!(lock.owner, Owner::EndedThread(_))) {
        reasons.push(format!("a lock's holder is gone without having let go of it, {not_ruled_out}"));
    }
    if graph.waiting > 0 {
        let verb = if graph.waiting == 1 { "waits" } else { "wait" };
        let threads = counted(graph.waiting, "thread");
        reasons.push(format!("{threads} {verb} for something other than work or a known lock, {not_ruled_out}"));
    }
    reasons.extend(graph.doubts.iter().map(|&doubt| explain(doubt, deadlock)));
    reasons
}

/// `deadlock` is the words for the deadlock that cannot be ruled out.
fn explain(doubt: Doubt, deadlock: &str) -> String {
    let (cause, advice) = match doubt {
        Doubt::DeadlockReported => {
            return "the runtime reports a deadlock, and the dump does not show its whole cycle".into();
        }
        Doubt::VirtualThreads => {
            return format!(
                "virtual threads are in use and are not in this dump, so {deadlock} among them cannot be ruled out; \
                `jcmd PID Thread.dump_to_file FILE` has them"
            );
        }
        Doubt::MayBeSpinning => ("a thread runs in a function that may spin on a lock", ""),
        Doubt::HolderJoins => ("a lock's holder waits for a thread to end, which may be one of the waiters", ""),
        Doubt::ClassInitialiser => (
            "a class is being initialised, and this dump shows a thread that waits for one as running",
            "; the jstack of JDK 17 or later shows such waits",
        ),
        Doubt::NotAllStopped => ("the threads were not all seen at one moment", ""),
        Doubt::RuntimeNotShown => ("native frames do not show this runtime's own threads and locks", ""),
        Doubt::UnreadFrames => ("some frames have no name or were not read", ""),
        Doubt::MissingThreads => ("threads may be missing from the dump", ""),
        Doubt::MissingProcesses => ("not every process of the job was read", ""),
        Doubt::PythonLocks => ("Python's own locks record no owner", ""),
        Doubt::CallsIntoC => ("a goroutine is in C code", "; --frames native shows that code"),
        Doubt::InSavedReport => ("the saved report gave no all-clear, or was saved without --locks", ""),
        Doubt::WaitsNotShown => ("this kind of dump shows no waits on channels", "; `?debug=2` has them"),
        Doubt::LocksNotShown => {
            ("this kind of dump shows no locks", "; --stuck over several dumps shows who has not moved")
        }
    };
    format!("{cause}, so {deadlock} cannot be ruled out{advice}")
}
