//! Programs whose threads wait on each other at random, with our verdict set against the graph that was built.
//!
//! `STACKPIPE_PROGRAMS` says how many programs each test makes, and `STACKPIPE_SEED` changes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use serde_json::Value;

use crate::process::{Target, may_trace};
use crate::support::{root, run_in};

/// The longest C file that is generated holds so many programs.
const PROGRAMS_PER_FILE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Holder {
    /// Both glibc and musl record it.
    Recorded,
    RecordedByGlibc,
    NotRecorded,
    Ended,
    OtherProcess,
}

struct Kind {
    name: &'static str,
    holder: Holder,
    /// With names, its waiter must be counted as waiting for a lock, and not only as waiting.
    is_lock: bool,
    has_timed_form: bool,
}

const fn lock(name: &'static str, holder: Holder) -> Kind {
    Kind { name, holder, is_lock: true, has_timed_form: false }
}

const fn timed_lock(name: &'static str, holder: Holder) -> Kind {
    Kind { has_timed_form: true, ..lock(name, holder) }
}

const fn wait(name: &'static str) -> Kind {
    Kind { is_lock: false, ..lock(name, Holder::NotRecorded) }
}

const C_KINDS: &[Kind] = &[
    timed_lock("mutex", Holder::RecordedByGlibc),
    timed_lock("recursive", Holder::Recorded),
    timed_lock("checked", Holder::Recorded),
    timed_lock("robust", Holder::Recorded),
    timed_lock("shared", Holder::RecordedByGlibc),
    lock("inheriting", Holder::Recorded),
    timed_lock("read_after_write", Holder::RecordedByGlibc),
    timed_lock("write_after_write", Holder::RecordedByGlibc),
    lock("write_after_read", Holder::NotRecorded),
    lock("stream", Holder::Recorded),
    timed_lock("join", Holder::Recorded),
    lock("spin", Holder::NotRecorded),
    lock("once", Holder::NotRecorded),
    lock("flock", Holder::NotRecorded),
    lock("file_range", Holder::NotRecorded),
    lock("ended_holder", Holder::Ended),
    lock("other_process", Holder::OtherProcess),
    wait("semaphore"),
    wait("barrier"),
    wait("futex"),
    wait("handler"),
];
const CXX_AND_RUST_KINDS: &[Kind] = &[
    timed_lock("cxx_mutex", Holder::Recorded),
    lock("cxx_shared_mutex", Holder::Recorded),
    lock("cxx_once", Holder::NotRecorded),
    lock("cxx_static", Holder::NotRecorded),
    wait("cxx_future"),
    wait("cxx_latch"),
    lock("rust_mutex", Holder::NotRecorded),
    lock("rust_rwlock", Holder::NotRecorded),
    lock("rust_once", Holder::NotRecorded),
    wait("rust_barrier"),
    wait("rust_full_channel"),
    lock("parking_mutex", Holder::NotRecorded),
    lock("parking_rwlock", Holder::NotRecorded),
];
/// A distribution's libraries have no names for their inner functions, so these may only be counted as waiting.
const LIBRARY_KINDS: &[Kind] = &[
    lock("absl_mutex", Holder::NotRecorded),
    wait("absl_once"),
    wait("absl_notification"),
    wait("glib_mutex"),
    lock("glib_rwlock", Holder::NotRecorded),
    lock("glib_once", Holder::NotRecorded),
    lock("gil", Holder::Recorded),
    wait("python_lock"),
];
const C_IDLE: &[&str] = &["condition", "timed_condition", "sleep", "poll", "epoll", "accept"];
const CXX_AND_RUST_IDLE: &[&str] = &["cxx_condition", "rust_condition", "rust_channel"];

/// How the programs are built and looked at.
#[derive(Clone, Copy)]
struct Build {
    compiler: &'static str,
    flags: &'static str,
    has_cxx_and_rust: bool,
    has_libraries: bool,
    /// Every function has a name, so each thread's kind must be right too.
    has_names: bool,
    /// The command whose report is judged.
    command: &'static str,
}

const LIVE: &str = "pstack-group -p $PID --locks --skip-idle";
const PLAIN: Build = Build {
    compiler: "cc",
    flags: "-g -O2",
    has_cxx_and_rust: true,
    has_libraries: false,
    has_names: true,
    command: LIVE,
};
const MUSL: Build = Build { compiler: "musl-gcc", has_cxx_and_rust: false, ..PLAIN };

#[derive(Clone, Copy, Debug)]
enum Act {
    /// Asks for what this thread holds.
    Waits {
        holder: usize,
        is_timed: bool,
    },
    Idles(&'static str),
    Reads,
}

/// Thread `tN` holds an object of some kind in slot N, and then acts.
struct Program {
    holds: Vec<&'static Kind>,
    acts: Vec<Act>,
}

impl Program {
    fn random(build: Build, random: &mut Rng) -> Program {
        let mut kinds = Vec::from_iter(C_KINDS);
        let mut idle = C_IDLE.to_vec();
        if build.has_cxx_and_rust {
            kinds.extend(CXX_AND_RUST_KINDS);
            idle.extend(CXX_AND_RUST_IDLE);
        }
        if build.has_libraries {
            kinds.extend(LIBRARY_KINDS.iter().chain(LIBRARY_KINDS));
            idle.push("glib_queue");
        }
        // Half of the programs have only locks with owners, or few cycles would be proved and few programs be cleared.
        if random.bool() {
            kinds.retain(|kind| matches!(kind.holder, Holder::Recorded | Holder::RecordedByGlibc));
        }
        loop {
            let count = random.usize(2..=7);
            let holds = Vec::from_iter((0..count).map(|_| *random.choice(&kinds).unwrap()));
            let mut act = || match (random.u8(..10), random.usize(..count)) {
                (0..7, holder) => Act::Waits { holder, is_timed: holds[holder].has_timed_form && random.u8(..5) == 0 },
                (7..9, _) => Act::Idles(random.choice(&idle).unwrap()),
                _ => Act::Reads,
            };
            let mut acts = Vec::from_iter((0..count).map(|_| act()));
            // Long cycles seldom come about by chance.
            let ring = if random.u8(..3) == 0 { random.usize(2..=count) } else { 0 };
            for (thread, act) in acts[..ring].iter_mut().enumerate() {
                *act = Act::Waits { holder: (thread + 1) % ring, is_timed: false };
            }
            let program = Program { holds, acts };
            if program.would_hang_as_planned() {
                return program;
            }
        }
    }

    /// The thread that holds what this one waits for, and the kind of that.
    fn awaited(&self, thread: usize) -> Option<(usize, &'static Kind)> {
        if let Act::Waits { holder, .. } = self.acts[thread] { Some((holder, self.holds[holder])) } else { None }
    }

    fn waits(&self) -> impl Iterator<Item = (usize, usize, &'static Kind)> {
        (0..self.acts.len()).filter_map(|thread| self.awaited(thread).map(|(holder, kind)| (thread, holder, kind)))
    }

    /// Some calls refuse a wait that could never end, and there is only one GIL.
    fn would_hang_as_planned(&self) -> bool {
        let count = |name: &str, holder: Option<usize>| {
            self.waits()
                .filter(|&(_, its, kind)| kind.name == name && holder.is_none_or(|holder| holder == its))
                .count()
        };
        let is_refused = |(thread, holder, kind): (usize, usize, &Kind)| match kind.name {
            "join" => {
                count("join", Some(holder)) > 1
                    || self.awaited(holder).is_some_and(|(its, kind)| its == thread && kind.name == "join")
            }
            "mutex" | "robust" | "semaphore" | "futex" | "rust_mutex" | "flock" => false,
            _ => thread == holder,
        };
        let has_one_gil = self.holds.iter().filter(|kind| kind.name == "gil").count() <= 1;
        has_one_gil && count("spin", None) <= 1 && !self.waits().any(is_refused)
    }

    fn cycles(&self) -> BTreeSet<BTreeSet<usize>> {
        let next = |&thread: &usize| {
            let is_held_by_a_thread = |kind: &Kind| !matches!(kind.holder, Holder::Ended | Holder::OtherProcess);
            self.awaited(thread).filter(|(_, kind)| is_held_by_a_thread(kind)).map(|(holder, _)| holder)
        };
        let reached = |thread| BTreeSet::from_iter(std::iter::successors(next(&thread), next).take(self.acts.len()));
        (0..self.acts.len())
            .map(|thread| (thread, reached(thread)))
            .filter(|(thread, all)| all.contains(thread))
            .map(|(_, all)| all)
            .collect()
    }

    fn write(&self, number: usize, source: &mut String) -> std::fmt::Result {
        let mut parts = String::new();
        for (thread, (kind, act)) in self.holds.iter().zip(&self.acts).enumerate() {
            let (function, slot) = match *act {
                Act::Waits { holder, is_timed } => {
                    (format!("{}_{}", if is_timed { "timed" } else { "wait" }, self.holds[holder].name), holder)
                }
                Act::Idles(how) => (format!("idle_{how}"), thread),
                Act::Reads => ("other_read".into(), thread),
            };
            let (name, held) = (format!("p{number}_t{thread}"), kind.name);
            writeln!(source, "void {function}(int); HOLD({held});")?;
            writeln!(
                source,
                "KEEP static void {name}_rest(void) {{ meet({thread}); {function}({slot}); NO_TAIL_CALL; }}"
            )?;
            writeln!(source, "KEEP static void {name}(void) {{ hold_{held}({thread}, {name}_rest); NO_TAIL_CALL; }}")?;
            write!(parts, "{{{name}, {}}}, ", u8::from(function == "wait_spin"))?;
        }
        writeln!(source, "static const struct part p{number}[] = {{{parts}}};")
    }
}

fn source_of(programs: &[Program]) -> String {
    let mut source = String::from("#include <stdlib.h>\n#include \"waits.h\"\n");
    let mut cases = String::new();
    for (number, program) in programs.iter().enumerate() {
        program.write(number, &mut source).unwrap();
        writeln!(cases, "    case {number}: play(p{number}, {});", program.acts.len()).unwrap();
    }
    source + "int main(int count, char **words) {\n    switch (atoi(words[1])) {\n" + &cases + "    }\n}\n"
}

fn must_run(line: &str, folder: &Path) {
    let run = run_in(&format!("P={}/tests/programs; set -e; ({line}) 2>&1", root().display()), "", folder);
    assert_eq!(run.status, 0, "{line}: {}", run.out);
}

/// Compiles what all programs share, and gives the command that builds `program` from `program.c`.
fn prepare(build: Build, folder: &Path) -> String {
    let Build { compiler, flags, .. } = build;
    let mut link = format!("{compiler} {flags} -pthread -I $P -o program program.c waits.o");
    must_run(&format!("{compiler} {flags} -c $P/waits.c -o waits.o"), folder);
    if build.has_cxx_and_rust {
        // parking_lot is built already, since the terminal's crate uses it.
        let crates = std::env::current_exe().unwrap().with_file_name("").display().to_string();
        let rust_flags = if flags.contains("-O0") {
            "-g"
        } else if flags.contains("-g") {
            "-g -O"
        } else {
            "-O"
        };
        let parking_lot =
            format!("-L {crates} --extern parking_lot=$(ls -t {crates}/libparking_lot-*.rlib | head -n 1)");
        must_run(
            &format!("rustc --edition 2024 --crate-type staticlib {rust_flags} {parking_lot} $P/waits.rs"),
            folder,
        );
        must_run(&format!("c++ -std=c++20 {flags} -c $P/waits.cc -o cxx.o"), folder);
        link += " cxx.o libwaits.a";
    }
    if build.has_libraries {
        let packages = "absl_synchronization glib-2.0 python3-embed";
        must_run(&format!("c++ -std=c++17 {flags} $(pkg-config --cflags {packages}) -c $P/libraries.cc"), folder);
        link += &format!(" libraries.o $(pkg-config --libs {packages})");
    }
    link + if build.has_cxx_and_rust { " -lstdc++ -lm" } else { "" }
}

/// A report, with its threads numbered as in the program.
struct Report {
    json: Value,
    /// The threads that are not idle, by id.
    numbers: BTreeMap<String, usize>,
}

impl Report {
    fn new(text: &str) -> Report {
        let json: Value = serde_json::from_str(text).unwrap();
        let mut numbers = BTreeMap::new();
        for group in json["groups"].as_array().unwrap() {
            // A core has no names of threads, but the functions have the number too.
            let mut frames = group["frames"].as_array().unwrap().iter().map(|frame| frame["name"].as_str().unwrap());
            let in_function = frames.find_map(|name| name.strip_suffix("_rest")?.rsplit_once("_t")?.1.parse().ok());
            for (id, name) in group["threads"].as_array().unwrap().iter().zip(group["names"].as_array().unwrap()) {
                let in_name = name.as_str().and_then(|name| name.strip_prefix('t')?.parse().ok());
                numbers.extend(in_name.or(in_function).map(|number| (id.as_str().unwrap().to_owned(), number)));
            }
        }
        Report { json, numbers }
    }

    fn threads(&self, ids: &Value) -> BTreeSet<usize> {
        ids.as_array().into_iter().flatten().map(|id| self.numbers[id.as_str().unwrap()]).collect()
    }

    fn lock_of(&self, thread: usize) -> Option<&Value> {
        self.json["locks"].as_array().unwrap().iter().find(|lock| self.threads(&lock["waiters"]).contains(&thread))
    }
}

#[derive(Debug, Default)]
struct Tally {
    programs: usize,
    proved: usize,
    not_ruled_out: usize,
    cleared: usize,
}

fn compare(program: &Program, build: Build, target: &Target, tally: &mut Tally) {
    // A thread that waits for the GIL runs for a moment every 5 ms, and a dump that is taken then shows no holder.
    let gil_waiters = program.waits().filter(|(.., kind)| kind.name == "gil").count();
    let mut attempts = (0..5).map(|_| target.run(&format!("{} --to json", build.command)));
    let run = attempts.find(|run| run.out.matches("waits for the GIL").count() >= gil_waiters).unwrap();
    let tree = target.run(&format!("{} --to tree", build.command));
    let held = Vec::from_iter(program.holds.iter().map(|kind| kind.name));
    let context = format!("{} {}\n{held:?}\n{:?}\n{}{}", build.compiler, build.flags, program.acts, tree.out, run.err);
    assert!(matches!(run.status, 0 | 3), "{context}");
    let report = Report::new(&run.out);
    let is_glibc = build.compiler == "cc";
    let is_timed = |thread: &usize| matches!(program.acts[*thread], Act::Waits { is_timed: true, .. });
    let is_core = build.command != LIVE && build.command.contains("core");
    let is_recorded = |thread: &usize| {
        let (holder, kind) = program.awaited(*thread).unwrap();
        // In a core, an id in shared memory may be a namesake's.
        let may_be_a_namesake = is_core && program.awaited(holder).is_some_and(|(its, _)| its == holder);
        (kind.holder == Holder::Recorded || kind.holder == Holder::RecordedByGlibc && is_glibc) && !may_be_a_namesake
    };
    // The kernel refuses to close a cycle of priority-inheriting locks, and the last thread then waits on nothing.
    let is_refused =
        |cycle: &BTreeSet<usize>| cycle.iter().all(|&thread| program.awaited(thread).unwrap().1.name == "inheriting");

    let cycles = program.cycles();
    let deadlocks = BTreeSet::from_iter(cycles.iter().filter(|cycle| !cycle.iter().any(is_timed)).cloned());
    let provable = BTreeSet::from_iter(
        deadlocks.iter().filter(|cycle| cycle.iter().all(is_recorded) && !is_refused(cycle)).cloned(),
    );
    let reported =
        BTreeSet::from_iter(report.json["deadlocks"].as_array().unwrap().iter().map(|ids| report.threads(ids)));
    assert_eq!(reported, provable, "{context}");
    assert_eq!(run.status == 3, !provable.is_empty(), "{context}");

    let is_complete = report.json["owners_known"] == true;
    let has_unknown_holder = program.waits().any(|(thread, ..)| !is_recorded(&thread)) || cycles.iter().any(is_refused);
    assert!(!(is_complete && has_unknown_holder), "this is a false all-clear: {context}");
    // With the libraries, every program runs CPython, whose own locks are always in doubt.
    let is_in_doubt = has_unknown_holder || !build.has_names || build.has_libraries;
    assert!(is_complete || is_in_doubt, "nothing here is in doubt: {context}");

    for (thread, holder, kind) in program.waits() {
        let lock = report.lock_of(thread);
        let owner = lock.and_then(|lock| lock["owner"].as_str()).map(|id| report.numbers[id]);
        let is_in_cycle = |cycle: &&BTreeSet<usize>| cycle.contains(&thread);
        if kind.name == "join" && !cycles.iter().find(is_in_cycle).is_some_and(|cycle| cycle.iter().all(is_recorded)) {
            assert!(lock.is_none(), "t{thread}'s join closes no cycle: {context}");
            continue;
        }
        assert!(report.numbers.values().any(|&shown| shown == thread), "t{thread} is not idle: {context}");
        if is_recorded(&thread) && !cycles.iter().find(is_in_cycle).is_some_and(is_refused) {
            assert_eq!(owner, Some(holder), "t{thread}: {context}");
            assert_eq!(
                report.threads(&lock.unwrap()["timed"]).contains(&thread),
                is_timed(&thread),
                "t{thread}: {context}"
            );
        }
        assert!(owner.is_none() || owner == Some(holder) && is_recorded(&thread), "t{thread}: {context}");
        assert!(lock.is_some() || !kind.is_lock || !build.has_names, "t{thread} waits for a lock: {context}");
        match kind.holder {
            Holder::Ended if is_glibc => assert!(lock.unwrap()["owner_tid"].is_u64(), "t{thread}: {context}"),
            Holder::OtherProcess if is_glibc && !is_core => {
                assert!(lock.unwrap()["owner_pid"].is_u64(), "t{thread}: {context}")
            }
            _ => {}
        }
    }
    if build.has_names {
        let owners =
            Vec::from_iter(report.json["locks"].as_array().unwrap().iter().filter_map(|lock| lock["owner"].as_str()));
        for (id, &thread) in &report.numbers {
            assert!(
                !matches!(program.acts[thread], Act::Idles(_)) || owners.contains(&&**id),
                "t{thread} is idle: {context}"
            );
        }
        let locks =
            program.waits().filter(|(thread, _, kind)| kind.is_lock && report.lock_of(*thread).is_some()).count();
        let counted: usize = tree.out.split_once("idle, ").unwrap().1.split_once(' ').unwrap().0.parse().unwrap();
        assert!(counted == locks || build.has_libraries && counted > locks, "{counted} wait for a lock: {context}");
    }
    tally.programs += 1;
    tally.proved += usize::from(!provable.is_empty());
    tally.not_ruled_out += usize::from(provable.is_empty() && !deadlocks.is_empty());
    tally.cleared += usize::from(provable.is_empty() && is_complete);
}

fn try_programs(build: Build, seed: u64) {
    if !may_trace() {
        return;
    }
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let count = setting("STACKPIPE_PROGRAMS").unwrap_or(if build.has_cxx_and_rust { 20 } else { 50 }) as usize;
    let mut random = Rng::with_seed(seed + 100 * setting("STACKPIPE_SEED").unwrap_or(0));
    let programs = Vec::from_iter((0..count).map(|_| Program::random(build, &mut random)));
    let folder = tempfile::tempdir().unwrap();
    let link = prepare(build, folder.path());
    let mut tally = Tally::default();
    for programs in programs.chunks(PROGRAMS_PER_FILE) {
        std::fs::write(folder.path().join("program.c"), source_of(programs)).unwrap();
        must_run(&link, folder.path());
        for (number, program) in programs.iter().enumerate() {
            let target = Target::start(&folder.path().join("program"), &[&number.to_string()]);
            compare(program, build, &target, &mut tally);
        }
    }
    println!("{} {}: {tally:?}", build.compiler, build.flags);
    assert!(tally.proved > 0 && tally.proved < tally.programs, "{tally:?}");
}

#[test]
fn optimised_programs_get_the_true_verdict() {
    try_programs(PLAIN, 1);
}

#[test]
fn programs_built_for_debugging_get_the_true_verdict() {
    try_programs(Build { flags: "-g -O0", ..PLAIN }, 2);
}

#[test]
fn stripped_programs_on_a_machine_with_no_debug_files_get_the_true_verdict() {
    let command = "pstack-group -p $PID --locks --skip-idle --symfs .";
    try_programs(Build { flags: "-O2 -s", has_names: false, command, ..PLAIN }, 3);
}

#[test]
#[ignore = "needs glibc's static library"]
fn static_programs_get_the_true_verdict_with_and_without_names() {
    try_programs(Build { flags: "-O2 -static", has_cxx_and_rust: false, ..PLAIN }, 4);
    try_programs(Build { flags: "-O2 -static -s -DNO_NAMES", has_names: false, ..PLAIN }, 5);
}

#[test]
#[ignore = "needs musl-gcc"]
fn musl_programs_get_the_true_verdict() {
    try_programs(Build { flags: "-O2 -static", ..MUSL }, 6);
    try_programs(Build { flags: "-O2 -static -s -DNO_NAMES", has_names: false, ..MUSL }, 7);
    try_programs(Build { flags: "-O2", has_names: false, ..MUSL }, 8);
}

#[test]
#[ignore = "needs Abseil, GLib and CPython, with their headers"]
fn programs_that_use_other_libraries_locks_get_the_true_verdict() {
    try_programs(Build { has_libraries: true, ..PLAIN }, 9);
}

#[test]
#[ignore = "needs gdb"]
fn cores_get_the_true_verdict() {
    let command = "test -e core || gdb -nx -q -batch -readnever -p $PID -ex 'generate-core-file core' > /dev/null 2>&1
        pstack-group core --locks --skip-idle";
    try_programs(Build { command, ..PLAIN }, 10);
}
