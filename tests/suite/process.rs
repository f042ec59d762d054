//! `pstack-group -p`, on the programs `fixtures/core/source/hang.c` and `programs/restless.c`.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use nix::sys::ptrace;
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::support::{Run, run_in, says};

/// Whether this system lets a process be traced at all. The tool is not asked, so its own refusal fails a test.
pub fn may_trace() -> bool {
    static IS_ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let mut child = Command::new("sleep").arg("60").spawn().unwrap();
        let pid = Pid::from_raw(child.id() as i32);
        // The kernel lets go of the child when the tracing thread ends.
        let seized = std::thread::spawn(move || ptrace::seize(pid, ptrace::Options::empty())).join().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        seized.is_ok()
    });
    if !*IS_ALLOWED {
        eprintln!("skipped: ptrace is forbidden here");
    }
    *IS_ALLOWED
}

/// A program that has printed "ready", in a folder of its own.
pub struct Target {
    child: Child,
    printed: Lines<BufReader<ChildStdout>>,
    folder: TempDir,
}

impl Target {
    pub fn start(program: &Path, arguments: &[&str]) -> Target {
        Target::start_in(tempfile::tempdir().unwrap(), program, arguments)
    }

    fn start_in(folder: TempDir, program: &Path, arguments: &[&str]) -> Target {
        let mut command = Command::new(program);
        // glibc reserves 64 MiB for each arena, and a core would hold them.
        command.args(arguments).current_dir(&folder).env("MALLOC_ARENA_MAX", "1");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(printed.next().transpose().unwrap().as_deref(), Some("ready"), "{arguments:?}");
        Target { child, printed, folder }
    }

    /// Builds `source` as `hang`, and starts it. `None` where ptrace is forbidden.
    fn build(source: &str, flags: &str, arguments: &[&str]) -> Option<Target> {
        let folder = may_trace().then(|| tempfile::tempdir().unwrap())?;
        let built = run_in(&format!("cc {flags} -pthread {source} -o hang"), "", folder.path());
        assert_eq!(built.status, 0, "{}", built.err);
        let program = folder.path().join("hang");
        Some(Target::start_in(folder, &program, arguments))
    }

    fn hung(mode: &str, flags: &str) -> Option<Target> {
        Target::build("$F/core/source/hang.c", flags, &[mode])
    }

    pub fn run(&self, line: &str) -> Run {
        run_in(&format!("PID={}; {line}", self.child.id()), "", self.folder.path())
    }

    /// The folded stacks, with only the program's own functions.
    fn own_stacks(&self, flags: &str) -> String {
        let own = "'^(guest|porter|cook|courier|take_both)$'";
        self.run(&format!("pstack-group -p $PID {flags} --to folded | fold-filter --focus {own} --show {own}")).out
    }

    /// The letters that `ps` shows for its threads.
    fn states(&self) -> String {
        self.run("sleep 0.3; cut -d ' ' -f 3 /proc/$PID/task/*/stat | sort -u | xargs").out
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_deadlock_is_reported_with_its_locks_and_lines() {
    let Some(hung) = Target::hung("deadlock", "-g -O1") else { return };
    assert_eq!(hung.own_stacks(""), "cook;take_both 1\nguest 3\nporter;take_both 1\n");
    let report = hung.run("pstack-group -p $PID --locks --to tree");
    assert_eq!(report.status, 3, "{}", report.err);
    let wait = r#""cook" waits for 0x\w+ <hall\+8>, held by \d+ "porter"\n    in take_both \(\S*hang.c:33\)\n"#;
    assert!(regex::Regex::new(wait).unwrap().is_match(&report.out), "{}", report.out);
    assert!(report.out.starts_with("6 threads: 4 idle, 2 waiting for a lock"), "{}", report.out);
    assert_eq!(hung.states(), "S\n");
}

#[test]
fn every_kind_of_mutex_names_its_owner_with_or_without_symbols() {
    let kinds = ["deadlock recursive", "deadlock robust", "deadlock shared"].map(|mode| (mode, "-O1"));
    for (mode, flags) in kinds.into_iter().chain([("deadlock", "-O2 -s")]) {
        let Some(hung) = Target::hung(mode, flags) else { return };
        let report = hung.run("pstack-group -p $PID --locks");
        assert!(report.status == 3 && report.out.contains("Deadlock of 2 threads"), "{mode}: {report:?}");
    }
}

#[test]
fn a_condition_variable_is_no_lock_and_readers_are_not_known() {
    let Some(hung) = Target::hung("idle", "-O1") else { return };
    assert!(hung.run("pstack-group -p $PID --locks").out.ends_with("No thread waits for a lock.\n"));
    let hung = Target::hung("readers", "-O1").unwrap();
    let report = hung.run("pstack-group -p $PID --locks");
    assert!(report.status == 0 && report.err.contains("cannot be ruled out"), "{report:?}");
}

#[test]
fn a_stopped_process_stays_stopped_and_a_killed_tool_leaves_it_running() {
    let Some(hung) = Target::hung("idle", "-O1") else { return };
    assert_eq!(hung.run("timeout -s KILL 0.7 pstack-group -p $PID --dumps 100000 --every 1ms").out, "");
    assert_eq!(hung.states(), "S\n");
    hung.run("kill -STOP $PID");
    assert_eq!([hung.states(), hung.own_stacks(""), hung.states()], ["T\n", "guest 3\n", "T\n"]);
}

#[test]
fn no_signal_is_lost_or_added() {
    let Some(mut hung) = Target::hung("idle", "-O1") else { return };
    let run = hung.run(
        "pstack-group -p $PID --dumps 200 --every 1ms > /dev/null &
        for _ in {1..400}; do kill -RTMIN $PID; sleep 0.001; done; wait $! && sleep 0.2 && kill -USR1 $PID",
    );
    assert_eq!(run.status, 0, "{}", run.err);
    assert_eq!(hung.printed.next().unwrap().unwrap(), "400");
}

#[test]
fn a_thread_that_cannot_be_stopped_is_named_and_the_others_are_shown() {
    let Some(hung) = Target::hung("vfork", "-O1") else { return };
    let report = hung.run("pstack-group -p $PID --to tree");
    assert!(report.err.contains("did not stop with the others") && report.err.contains("\"courier\""), "{report:?}");
    assert!(report.out.contains("(uninterruptible sleep)") && report.out.contains("guest"), "{report:?}");
}

#[test]
fn names_outlive_the_main_thread_and_the_programs_file() {
    let Some(hung) = Target::hung("headless", "-O1") else { return };
    hung.run("rm hang && cp /bin/sh hang");
    assert_eq!(hung.own_stacks(""), "guest 3\n");
}

#[test]
fn several_dumps_act_as_several_files_and_an_interrupt_ends_them() {
    let Some(hung) = Target::hung("deadlock", "-O1") else { return };
    assert_eq!(hung.own_stacks("--dumps 3 --every 10ms"), "cook;take_both 3\nguest 9\nporter;take_both 3\n");
    assert_eq!(hung.own_stacks("--dumps 2 --every 10ms --stuck --skip-idle"), "cook;take_both 1\nporter;take_both 1\n");
    // The tool has a second thread once it catches the signal. `timeout` sends that twice.
    let report = hung.run(
        "pstack-group -p $PID --dumps 9 --every 60s --to tree &
        while (( $(ls /proc/$!/task | wc -l) == 1 )); do sleep 0.05; done
        kill -INT $!; sleep 0.001; kill -INT $! 2> /dev/null; wait $!",
    );
    assert!(report.status == 0 && report.out.starts_with("6 threads:"), "{report:?}");
}

#[test]
fn a_cycle_with_a_time_limit_is_no_deadlock() {
    let Some(hung) = Target::hung("deadlock timed", "-O1") else { return };
    // From the second dump on, the waits go on in `restart_syscall`.
    let report = hung.run("pstack-group -p $PID --dumps 2 --every 10ms --locks --to tree");
    assert_eq!(
        (report.status, report.out.matches("Cycle of 2 threads, which will time out").count()),
        (0, 2),
        "{report:?}"
    );
}

#[test]
fn an_exec_during_the_attach_hangs_neither_side() {
    let Some(target) = Target::build("$F/../programs/restless.c", "-O1", &["ambush", "counters"]) else { return };
    let run = target
        .run("for _ in {1..8}; do timeout 20 pstack-group -p $PID --symfs . > /dev/null; echo $?; sleep 0.1; done");
    assert!(run.out.lines().all(|status| ["0", "1"].contains(&status)) && !run.err.contains("ended"), "{run:?}");
    let starts = target.run("od -An -td8 -j16 -N8 counters").out;
    assert!(starts.trim().parse::<u32>().unwrap() > 1 && !target.states().contains(['t', 'T']), "{starts}");
}

#[test]
fn a_suspended_or_stopped_tool_does_not_hold_the_process() {
    let Some(hung) = Target::build("$F/core/source/hang.c", "-O1", &["idle", "300"]) else { return };
    // Job control gives the tool a process group in which Ctrl-Z is not ignored.
    let run = hung.run(
        "set -m; pstack-group -p $PID --symfs . --dumps 1000000 --every 1ms > /dev/null & tool=$!; set +m
        state() { cut -d ' ' -f 3 /proc/$1/task/*/stat 2> /dev/null | sort -u | xargs; }
        for turn in {1..12}; do
            sleep 0.03; kill -TSTP $tool
            for _ in {1..500}; do test \"$(state $tool)\" = T && break; sleep 0.01; done
            state $PID; kill -CONT $tool
        done
        for turn in {1..4}; do
            sleep 0.03; kill -STOP $tool; sleep 0.05
            for _ in {1..500}; do now=$(state $PID); [[ $now == *t* ]] || break; sleep 0.01; done
            echo $now; kill -CONT $tool
        done; kill -KILL $tool",
    );
    assert!(run.out.lines().count() == 16 && !run.out.contains(['t', 'T']), "{run:?}");
}

#[test]
fn a_stopped_process_is_said_to_be_so() {
    let Some(hung) = Target::hung("deadlock", "-O1") else { return };
    let report = hung.run("kill -STOP $PID; sleep 0.3; pstack-group -p $PID --locks --where state=stopped --to tree");
    assert!(
        report.out.starts_with("6 threads") && report.err.contains("it is stopped") && report.status == 3,
        "{report:?}"
    );
}

#[test]
fn a_fiber_far_below_its_threads_own_stack_costs_no_more_than_its_stack() {
    let Some(hung) = Target::hung("fiber", "-O1") else { return };
    // The allocation has 4 GiB.
    let run = hung.run("ulimit -v 2000000; pstack-group -p $PID --to folded");
    assert!(run.status == 0 && run.out.contains(";errand;"), "{run:?}");
}

#[test]
fn a_call_through_null_costs_one_frame() {
    let Some(hung) = Target::hung("null", "-O1") else { return };
    let run = hung.run("pstack-group -p $PID --to folded --skip-idle");
    assert!(run.out.contains("start_thread;bell_ringer;[unknown];<signal handler called>;await_help;"), "{run:?}");
}

#[test]
fn a_program_in_a_memfd_has_its_names() {
    let Some(hung) = Target::hung("memfd", "-O1") else { return };
    assert!(hung.run("readlink /proc/$PID/exe").out.starts_with("/memfd:"));
    assert_eq!(hung.own_stacks(""), "guest 3\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_with_no_unwind_tables_and_no_frame_pointers_is_unwound() {
    let flags = "-O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables";
    let Some(hung) = Target::hung("deadlock", flags) else { return };
    let run =
        hung.run("pstack-group -p $PID --to folded | fold-filter --show '^(start_thread|guest|porter|cook|take_both)'");
    assert_eq!(
        run.out.replace(".constprop.0", ""),
        "[hidden] 1\nstart_thread;cook;take_both 1\nstart_thread;guest 3\nstart_thread;porter;take_both 1\n"
    );
    assert!(!run.err.contains("stopped early"), "{}", run.err);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_stack_deeper_than_the_limit_keeps_both_its_ends() {
    let Some(hung) = Target::hung("abyss", "-O1") else { return };
    let run = hung.run("pstack-group -p $PID --focus descend --fold-recursion --to folded");
    assert!(
        run.out.contains("start_thread;diver;descend;") && run.err.contains("more than 1,000,000 frames"),
        "{run:?}"
    );
}

#[test]
#[ignore = "needs gdb"]
fn a_core_gets_no_names_from_another_build_and_needs_no_list_of_files() {
    let Some(hung) = Target::hung("deadlock", "-O1 -Wl,--build-id=none") else { return };
    hung.run("gdb -nx -q -batch -p $PID -ex 'generate-core-file core'");
    // The note that lists the files gets a type that means nothing.
    let unlisted =
        hung.run(r"sed 's/ELIFCORE/????CORE/' core > unlisted; pstack-group unlisted --exe hang --to folded");
    assert!(unlisted.out.contains(";guest;pthread_cond_wait"), "{unlisted:?}");
    assert!(hung.run("strip -g -o copy hang; pstack-group core --exe copy --to folded").out.contains(";guest;"));
    let rebuilt = hung.run(
        "rm hang; cc -O0 -Wl,--build-id=none -pthread $F/core/source/hang.c -o hang; pstack-group core --to folded",
    );
    assert!(!rebuilt.out.contains("guest") && rebuilt.err.contains("hang (100"), "{rebuilt:?}");
}

#[test]
fn a_number_that_is_no_file_or_no_process_is_explained() {
    says("pstack-group $$; exit $?", "", 1, "for that process, give -p ");
    says("pstack-group -p 2000000000", "", 1, "process 2000000000: there is no such process");
    says("pstack-group --dumps 2 dump.txt", "", 2, "--dumps");
}
