//! `pstack-group`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::reading::format_parser;
use super::steps::PatternFlags;
use super::tool::{self, Tool};
use crate::dump::{Group, GroupBy, Grouping, Locks, Runtime, ThreadIndex, ThreadTable, stuck_threads};
use crate::io::text::{counted, grouped};
use crate::io::{Error, ErrorKind, Log, Output, Result};
use crate::profile::{FrameMemo, Frames, Profile, Sink, Stack, Stacks, Tally};
use crate::read::{Format, read_dump};
use crate::report::threads::ThreadReport;
use crate::symbol::NameStyle;
use crate::symbol::idle::Activity;
use crate::transform::FrameTest;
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
/// Reads thread dumps from gdb, eu-stack, lldb, jstack, Go, py-spy and faulthandler, as they come: banners,
/// prompts and colours do no harm. Exits 3 if --locks finds a deadlock.
#[derive(Parser)]
#[command(name = "pstack-group")]
struct PstackGroup {
    /// Dumps to read; none, or -, is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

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

    /// Drop threads that wait for work
    #[arg(long)]
    skip_idle: bool,

    /// What threads must share to be alike
    #[arg(long, value_name = "WHAT", default_value = "function")]
    by: GroupBy,

    /// How much of each name to keep
    #[arg(long, value_name = "STYLE", default_value = "full")]
    names: NameStyle,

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
    patterns: PatternFlags,

    /// The dump's format, where it should not be detected
    #[arg(long, value_name = "FORMAT", value_parser = format_parser(Format::holds_threads))]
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
    const EXAMPLES: &str = concat!(
        "  gdb -p $PID -batch -ex 'thread apply all bt' | pstack-group
  jstack -l $PID | pstack-group --locks --skip-idle
  pstack-group --stuck dump1.txt dump2.txt dump3.txt

A C or C++ deadlock, with the owner of each mutex (on arm64, write $x0 for $rdi):
  gdb -p $PID -batch -ex 'thread apply all bt' \\\n    ",
        print_owners!(),
        " |\n    pstack-group --locks"
    );

    fn common(&self) -> &Common {
        &self.common
    }

    fn lacks_input(&self) -> bool {
        self.files.is_empty()
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        let output = self.common.open_output()?;
        let kind = self.to.unwrap_or(if output.is_terminal() && !self.flat { Report::Tree } else { Report::Text });
        let mut grouping = self.grouping(kind)?;
        let mut table =
            if self.by == GroupBy::Address { ThreadTable::keeping_addresses() } else { ThreadTable::default() };
        for source in self.common.sources(&self.files) {
            log.within(&source.name(), |log| read_dump(&mut source.open()?, self.from, &mut table, log))?;
        }

        let mut threads = self.choose_threads(&mut table)?;
        // A deadlock lasts, so the last dump has them all.
        let locks = self.locks.then(|| Locks::of(&table, |dump| !self.stuck || dump + 1 == table.dumps()));
        let mut activities = Vec::new();
        if self.skip_idle || kind == Report::Tree {
            activities = table.activities(&mut FrameMemo::default());
            threads.retain(|&thread| !(self.skip_idle && activities[thread].is_idle()));
        }
        let groups = grouping.group(&mut table, &threads)?;

        let (names_dumps, theme) = (table.dumps() > 1 && !self.stuck, self.common.theme(&output));
        let report = ThreadReport { table: &table, groups: &groups, names_dumps, theme };
        let written = self.write(kind, &report, &activities, locks.as_ref(), output, log);
        tool::then_check(written, || self.conclude(&table, &groups, locks.as_ref(), log))
    }
}

impl PstackGroup {
    fn grouping(&self, kind: Report) -> Result<Grouping> {
        let tests = |flag, sources: &[String]| -> Result<Vec<FrameTest>> {
            Ok(self.patterns.compile_all(flag, sources)?.into_iter().map(FrameTest::new).collect())
        };
        Ok(Grouping {
            by: self.by,
            tells_unknown_apart: kind == Report::Tree,
            names: self.names,
            focus: tests("--focus", &self.focus)?,
            hide: tests("--hide", &self.hide)?,
            fold_recursion: self.fold_recursion,
        })
    }

    fn choose_threads(&self, table: &mut ThreadTable) -> Result<Vec<ThreadIndex>> {
        match (self.stuck, table.dumps()) {
            (false, _) => Ok((0..table.threads.len()).collect()),
            (true, 1) => {
                Err(Error::failed("--stuck compares dumps, and there is only one; take another a little later"))
            }
            (true, _) => Ok(stuck_threads(table)),
        }
    }

    fn write(
        &self,
        kind: Report,
        report: &ThreadReport<'_>,
        activities: &[Activity],
        locks: Option<&Locks>,
        mut output: Output,
        log: &mut Log,
    ) -> Result<()> {
        match kind {
            Report::Text if self.flat => report.write_flat(&mut output)?,
            Report::Text => report.write_layered(&mut output)?,
            Report::Tree => report.write_tree(activities, &mut output)?,
            Report::Json => report.write_json(locks, &mut output)?,
            Report::Folded => write_folded(report.table, report.groups, &mut output, log)?,
        }
        if let (Some(locks), Report::Text | Report::Tree) = (locks, kind) {
            output.write(if kind == Report::Tree { b"\n" } else { b"" })?;
            report.write_locks(locks, &mut output)?;
        }
        output.finish()
    }

    fn conclude(&self, table: &ThreadTable, groups: &[Group], locks: Option<&Locks>, log: &mut Log) -> Result<()> {
        let read = counted(table.threads.len(), "thread");
        if groups.is_empty() {
            log.note(format!("none of the {read} read is left to show"));
        }
        if self.common.stats {
            let kept = grouped(groups.iter().map(|group| group.threads.len()).sum::<usize>());
            let (dumps, groups) = (counted(table.dumps(), "dump"), counted(groups.len(), "group"));
            log.add_stats(format!("read: {read} in {dumps}\nkept: {kept} in {groups}\n").as_bytes());
        }
        let Some(locks) = locks else { return Ok(()) };
        if let Some(lock) = locks.unowned() {
            let advice = match table.threads[lock.waiters[0]].runtime {
                Runtime::Native => concat!("to get the owners, take the dump with gdb and add ", print_owners!()),
                Runtime::Java => "`jstack -l` lists the owners of java.util.concurrent locks, but for read locks",
                Runtime::Go | Runtime::Python => "this runtime records none, so look for who is past its own Lock call",
            };
            log.note(format!("a lock's owner is not known, so a deadlock cannot be ruled out; {advice}"));
        }
        match locks.deadlocks.len() {
            0 => Ok(()),
            count => Err(Error::new(ErrorKind::Tripped, format!("found {}", counted(count, "deadlock")))),
        }
    }
}

fn write_folded(table: &ThreadTable, groups: &[Group], output: &mut Output, log: &mut Log) -> Result<()> {
    let (mut frames, mut stacks, mut stack) = (Frames::default(), Stacks::default(), Stack::default());
    for group in groups {
        stack.truncate(0);
        group.keys.iter().rev().for_each(|&key| stack.push(frames.intern(table.text(key))));
        stacks.sample(&frames, &stack, Tally::of((group.threads.len() as u64).into()))?;
    }
    let mut writer = Writer::new(output, Columns::One);
    writer.write_profile(&Profile { frames, stacks, unit: None }, Order::Name)?;
    writer.finish(log);
    Ok(())
}
