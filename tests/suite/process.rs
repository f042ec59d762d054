//! `pstack-group -p`, on the program `fixtures/core/source/hang.c`.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use crate::support::{Run, run_in, says};

struct Hung {
    child: Child,
    printed: Lines<BufReader<ChildStdout>>,
    folder: TempDir,
}

impl Hung {
    /// `None` where ptrace is forbidden.
    fn start(mode: &str, flags: &str) -> Option<Hung> {
        let folder = tempfile::tempdir().unwrap();
        let built = run_in(&format!("cc {flags} -pthread $F/core/source/hang.c -o hang"), "", folder.path());
        assert_eq!(built.status, 0, "{}", built.err);
        let mut child = Command::new(folder.path().join("hang")).arg(mode).stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(printed.next().unwrap().unwrap(), "ready");
        let hung = Hung { child, printed, folder };
        if hung.run("pstack-group -p $PID").err.contains("no permission") {
            eprintln!("skipped: ptrace is forbidden here");
            return None;
        }
        Some(hung)
    }

    fn run(&self, line: &str) -> Run {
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

impl Drop for Hung {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_deadlock_is_reported_with_its_locks_and_lines() {
    let Some(hung) = Hung::start("deadlock", "-g -O1") else { return };
    assert_eq!(hung.own_stacks(""), "cook;take_both 1\nguest 3\nporter;take_both 1\n");
    let report = hung.run("pstack-group -p $PID --locks --to tree");
    assert_eq!(report.status, 3, "{}", report.err);
    let wait = r#""cook" waits for 0x\w+ <hall\+8>, held by \d+ "porter"\n    in take_both \(\S*hang.c:29\)\n"#;
    assert!(regex::Regex::new(wait).unwrap().is_match(&report.out), "{}", report.out);
    assert!(report.out.starts_with("6 threads: 4 idle, 2 waiting for a lock"), "{}", report.out);
    assert_eq!(hung.states(), "S\n");
}

#[test]
fn every_kind_of_mutex_names_its_owner_with_or_without_symbols() {
    let kinds =
        ["deadlock recursive", "deadlock robust", "deadlock shared", "deadlock timed"].map(|mode| (mode, "-O1"));
    for (mode, flags) in kinds.into_iter().chain([("deadlock", "-O2 -s")]) {
        let Some(hung) = Hung::start(mode, flags) else { return };
        let report = hung.run("pstack-group -p $PID --locks");
        assert!(report.status == 3 && report.out.contains("Deadlock of 2 threads"), "{mode}: {report:?}");
    }
}

#[test]
fn a_condition_variable_is_no_lock_and_readers_are_not_known() {
    let Some(hung) = Hung::start("idle", "-O1") else { return };
    assert!(hung.run("pstack-group -p $PID --locks").out.ends_with("No thread waits for a lock.\n"));
    let hung = Hung::start("readers", "-O1").unwrap();
    let report = hung.run("pstack-group -p $PID --locks");
    assert!(report.status == 0 && report.err.contains("cannot be ruled out"), "{report:?}");
}

#[test]
fn a_stopped_process_stays_stopped_and_a_killed_tool_leaves_it_running() {
    let Some(hung) = Hung::start("idle", "-O1") else { return };
    assert_eq!(hung.run("timeout -s KILL 0.7 pstack-group -p $PID --dumps 100000 --every 1ms").out, "");
    assert_eq!(hung.states(), "S\n");
    hung.run("kill -STOP $PID");
    assert_eq!([hung.states(), hung.own_stacks(""), hung.states()], ["T\n", "guest 3\n", "T\n"]);
}

#[test]
fn no_signal_is_lost_or_added() {
    let Some(mut hung) = Hung::start("idle", "-O1") else { return };
    let run = hung.run(
        "pstack-group -p $PID --dumps 200 --every 1ms > /dev/null &
        for _ in {1..400}; do kill -RTMIN $PID; sleep 0.001; done; wait $! && sleep 0.2 && kill -USR1 $PID",
    );
    assert_eq!(run.status, 0, "{}", run.err);
    assert_eq!(hung.printed.next().unwrap().unwrap(), "400");
}

#[test]
fn a_thread_that_cannot_be_stopped_is_named_and_the_others_are_shown() {
    let Some(hung) = Hung::start("vfork", "-O1") else { return };
    let report = hung.run("pstack-group -p $PID --to tree");
    assert!(report.err.contains("did not stop with the others") && report.err.contains("\"courier\""), "{report:?}");
    assert!(report.out.contains("(uninterruptible sleep)") && report.out.contains("guest"), "{report:?}");
}

#[test]
fn names_outlive_the_main_thread_and_the_programs_file() {
    let Some(hung) = Hung::start("headless", "-O1") else { return };
    hung.run("rm hang && cp /bin/sh hang");
    assert_eq!(hung.own_stacks(""), "guest 3\n");
}

#[test]
fn several_dumps_act_as_several_files_and_an_interrupt_ends_them() {
    let Some(hung) = Hung::start("deadlock", "-O1") else { return };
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
fn a_number_that_is_no_file_or_no_process_is_explained() {
    says("pstack-group $$; exit $?", "", 1, "for that process, give -p ");
    says("pstack-group -p 2000000000", "", 1, "process 2000000000: there is no such process");
    says("pstack-group --dumps 2 dump.txt", "", 2, "--dumps");
}
