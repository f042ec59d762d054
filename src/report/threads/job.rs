//! What the reports add for a job: the processes that a group spans, and the odd one out.

use std::collections::BTreeSet;

use super::ThreadReport;
use crate::analysis::odd_process::{odd_processes, processes_of};
use crate::dump::{ThreadFrame, ThreadIndex, TraitsCache, numbered};
use crate::io::text::counted;
use crate::io::{Output, Result};
use crate::report::Emphasis;
use crate::symbol::{NameStyle, basename, with_position};

const MAX_ODD_SHOWN: usize = 3;

impl ThreadReport<'_> {
    /// Returns a text such as `5 processes: ranks 0-2,4-5`, or `None` outside a job.
    pub(super) fn span(&self, threads: &[ThreadIndex]) -> Option<String> {
        let job = &self.table.job;
        if !job.is_job() || threads.is_empty() {
            return None;
        }
        let processes = processes_of(self.table, threads);
        Some(format!("{}: {}", count_of_processes(processes.len()), job.describe(processes.iter().copied())))
    }

    /// Writes where each odd process is, and where its peers are. It writes nothing if no process is odd.
    pub(super) fn write_odd_processes(&self, output: &mut Output) -> Result<()> {
        let job = &self.table.job;
        let found = if job.is_job() { odd_processes(self.table, self.groups) } else { Vec::new() };
        let mut traits = TraitsCache::default();
        let mut text = Vec::new();
        for odd in found.iter().take(MAX_ODD_SHOWN) {
            let mut names = [&odd.odd, &odd.usual].map(|processes| job.describe(processes.iter().copied()));
            // Processes that share a rank are told apart by their pids.
            if odd.odd.iter().any(|&it| odd.usual.iter().any(|&usual| job.key(it).rank == job.key(usual).rank)) {
                let pids =
                    |processes: &BTreeSet<usize>| numbered("pid", processes.iter().filter_map(|&it| job.key(it).pid));
                names = [&odd.odd, &odd.usual].map(|processes| pids(processes).unwrap_or_default());
            }
            let width = names.iter().map(String::len).max().unwrap_or(0);
            self.theme.paint(&mut text, Emphasis::Alarm, format!("Odd one out: {}", names[0]));
            text.push(b'\n');
            let usual = odd.usual_thread.map(|usual| self.where_it_differs(usual, Some(odd.odd_thread), &mut traits));
            let places = [
                self.where_it_differs(odd.odd_thread, odd.usual_thread, &mut traits),
                usual.unwrap_or(b"no such thread".into()),
            ];
            for (name, place) in names.iter().zip(places) {
                self.theme.paint(&mut text, Emphasis::Faint, format!("  {name:width$}  "));
                self.theme.paint(&mut text, Emphasis::Plain, place);
                text.push(b'\n');
            }
            text.push(b'\n');
        }
        if let Some(more @ 1..) = found.len().checked_sub(MAX_ODD_SHOWN) {
            text.extend(format!("And {} of odd processes\n\n", counted(more, "more kind")).bytes());
        }
        output.write(&text)
    }

    /// Names the outermost frame at which a thread parts from another, and then its innermost frame of the program.
    fn where_it_differs(&self, thread: ThreadIndex, other: Option<ThreadIndex>, traits: &mut TraitsCache) -> Vec<u8> {
        let table = self.table;
        let stack = table.stack(&table.threads[thread]);
        let other = other.map_or(&[][..], |other| table.stack(&table.threads[other]));
        // The program may be in another folder on each machine.
        let place = |frame: &ThreadFrame| (table.name(frame), basename(table.info(frame).file), table.info(frame).line);
        let shared = stack.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| place(a) == place(b)).count();
        let innermost = traits.innermost_script_frame(table, stack).unwrap_or(0);
        let fork = if other.is_empty() { innermost } else { stack.len().saturating_sub(shared + 1) };
        let caption = |index: usize| {
            let name = NameStyle::Short.apply(table.name(&stack[index]));
            table.position(&stack[index]).map_or(name.to_vec(), |position| with_position(&name, basename(&position)))
        };
        let separator = match fork.abs_diff(innermost) {
            0 => return caption(fork),
            1 => self.theme.glyph(" › ", " > "),
            _ => self.theme.glyph(" … ", " ... "),
        };
        [&caption(fork.max(innermost))[..], separator.as_bytes(), &caption(fork.min(innermost))].concat()
    }
}

pub(super) fn count_of_processes(count: usize) -> String {
    if count == 1 { "1 process".into() } else { format!("{} processes", crate::io::text::grouped(count)) }
}
