//! A machine that has no thread to give, or too little memory; and inputs whose cost must follow their job.

use crate::perf_records::{IN_USER, Recording};
use crate::support::{ok, run, says};

/// Each thread asks for more stack than there is room for.
const THREADLESS: &str = "ulimit -v 3000000; export RUST_MIN_STACK=8000000000";

#[test]
fn programs_are_read_without_threads() {
    let mut recording = Recording::with_chains();
    recording.exec(7, "app").map(7, 0x1000, "/srv/demo/mill").map(7, 0x3000, "/srv/demo/mill-nofp");
    recording.sample(7, &[IN_USER, 0x1154]).sample(7, &[IN_USER, 0x3144]);
    let line = format!("{THREADLESS}; stackcollapse -j 4 --symfs $F/perf-data/root");
    assert_eq!(ok(&line, &recording.bytes), "app;_start 1\napp;grind 1\n");
}

#[test]
fn a_renderer_that_gets_no_thread_is_an_error() {
    says(&format!("{THREADLESS}; fold-flame --fg-bin cat"), "main 1\n", 1, "cannot start a thread");
}

#[test]
fn any_allocation_that_fails_ends_in_a_message() {
    // A line's buffer is no table, and this line is within the limit of its length.
    let starved = run(
        "head -c 200000000 /dev/zero | tr '\\0' a | (ulimit -v 120000; stackcollapse -j 1 --from folded; echo $?)",
        "",
    );
    assert_eq!([starved.out, starved.err], ["1\n", "stackcollapse: there is not enough memory to go on\n"]);
}

#[test]
fn a_fork_costs_no_copy_of_its_parents_mappings() {
    let mut recording = Recording::with_chains();
    recording.exec(7, "server");
    for index in 0..3000 {
        recording.map(7, 0x10_0000 + 0x1000 * index, "/lib.so");
    }
    for child in 100..3100 {
        recording.fork(child, 7).map(child, 0x1000, "/own.so").sample(child, &[IN_USER, 0x1010, 0x10_0010]);
    }
    assert_eq!(ok("ulimit -v 200000; stackcollapse -j 1", &recording.bytes), "server;[lib.so];[own.so] 3000\n");
}

#[test]
fn each_run_of_a_comparison_costs_only_its_own_stacks() {
    let runs = "for run in $(seq 200); do seq 300 | sed \"s/.*/main;f$run.& 1/\" > $run; done";
    let line = format!(
        "{runs}; ulimit -v 160000; fold-diff -j 1 --to json --limit 1 --before $(seq 100) --after $(seq 101 200)"
    );
    assert!(ok(&line, "").contains(r#""before":300,"after":300,"runs":[100,100]"#));
}
