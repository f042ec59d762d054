//! The notes on what the dumps of some processes lack. Each is given once, however many processes it holds for.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::io::text::{counted, grouped};
use crate::io::{Log, Position};
use crate::profile::MAX_FRAMES;

/// Signs of a language runtime, each with a note on the tool that shows that language's frames. A sign is the start of
/// a function name or the end of a module's path.
const RUNTIMES: [(&str, &str); 6] = [
    (PYTHON_SIGN, "these are CPython's native frames; `py-spy dump --pid PID` gives the Python ones"),
    (
        "libjvm.so",
        "these are the JVM's native frames; `jcmd PID Thread.print -l` or `jstack -l PID` gives the Java ones",
    ),
    ("node::Start", "these are Node.js's native frames; `node --perf-basic-prof` names the JavaScript ones"),
    ("vm_exec_core", "these are Ruby's native frames; `rbspy snapshot --pid PID` gives the Ruby ones"),
    ("zend_execute", "these are PHP's native frames; `phpspy -p PID` gives the PHP ones"),
    (
        GO_SIGN,
        "these are Go's system threads, since its goroutines are read only from a program with DWARF; SIGQUIT makes the program print them, and end",
    ),
];
const PYTHON_SIGN: &str = "_PyEval_EvalFrame";
const GO_SIGN: &str = "runtime.mstart";

#[derive(Default)]
pub struct Notes {
    pub stacks: u64,
    pub cut_stacks: u64,
    pub shortened_stacks: u64,
    /// The processes in which a list of the language's threads or frames could not be read to its end.
    pub torn_processes: BTreeSet<u64>,
    pub unknown_pythons: BTreeSet<String>,
    /// The user has asked for native frames, and needs no word on how to get Python's or Go's.
    wants_native_frames: bool,
    pub has_found_python: bool,
    /// For each of `RUNTIMES`, the first process in which it was seen.
    seen_in: [Option<u64>; RUNTIMES.len()],
}

impl Notes {
    pub fn new(wants_native_frames: bool) -> Notes {
        Notes { wants_native_frames, ..Notes::default() }
    }

    pub fn see_frame(&mut self, name: &[u8], module: &[u8], pid: u64) {
        for (seen_in, (sign, _)) in self.seen_in.iter_mut().zip(RUNTIMES) {
            if name.starts_with_str(sign) || module.ends_with_str(sign) {
                seen_in.get_or_insert(pid);
            }
        }
    }

    pub fn report(&self, log: &mut Log) {
        let mut note = |text: String| log.note_at(Position::Whole, text);
        if self.cut_stacks > 0 {
            let stacks = format!("{} of {}", grouped(self.cut_stacks), counted(self.stacks, "stack"));
            note(format!("unwinding stopped early in {stacks}, whose outer frames are missing"));
        }
        if self.shortened_stacks > 0 {
            let stacks = counted(self.shortened_stacks, "stack");
            note(format!(
                "{stacks} had more than {} frames, the limit, and lost some from the middle",
                grouped(MAX_FRAMES)
            ));
        }
        if let Some(pids) = crate::dump::numbered("pid", self.torn_processes.iter().copied()) {
            note(format!("the runtime's list of threads or frames is damaged in {pids}, so some of those are missing"));
        }
        for version in &self.unknown_pythons {
            note(format!(
                "this build of {version} is not understood, so these are its native frames; `py-spy dump --pid PID` may give the Python ones"
            ));
        }
        for (pid, (sign, text)) in self.seen_in.iter().zip(RUNTIMES) {
            let is_unwanted = [PYTHON_SIGN, GO_SIGN].contains(&sign) && self.wants_native_frames;
            let is_answered = sign == PYTHON_SIGN && self.has_found_python;
            if let Some(pid) = pid.filter(|_| !is_unwanted && !is_answered) {
                note(text.replace("PID", &pid.to_string()));
            }
        }
    }
}
