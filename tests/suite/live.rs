//! A real deadlock, dumped by the real gdb with the command that `--help` gives.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{json, ok, root, run, run_in, says};

#[test]
#[ignore = "needs gdb, and leave to attach to a process"]
fn gdb_shows_two_deadlocked_threads_among_many_idle_ones() {
    ok("command -v gdb", "");
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run_in("cc -g -pthread $S/bank.c -o bank", "", folder.path()).status, 0);
    let mut bank = Command::new(folder.path().join("bank")).arg("30").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(bank.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

    let manual = std::fs::read_to_string(root().join("docs/hangs.md")).unwrap();
    let print_owners = manual.lines().find(|line| line.contains("owner %d")).unwrap().trim_end_matches("> dump.txt");
    let gdb = format!("DEBUGINFOD_URLS= gdb -p {} -batch -ex 'thread apply all bt'", bank.id());
    let (plain, with_owners) =
        (run(&format!("{gdb} 2>&1"), "").out, run(&format!("{gdb} {print_owners} 2>&1"), "").out);
    bank.kill().unwrap();
    bank.wait().unwrap();
    assert!(!plain.contains("ptrace: "), "gdb may not attach here: {plain}");

    let report = json("pstack-group --to json", &plain);
    let counts: Vec<&Value> = report["groups"].as_array().unwrap().iter().map(|group| &group["count"]).collect();
    assert_eq!(counts, [30, 1, 1, 1]);
    let busy = json("pstack-group --skip-idle --to json", &plain);
    let busy = busy["groups"].as_array().unwrap();
    assert_eq!(busy.iter().map(|group| &group["names"][0]).collect::<Vec<_>>(), ["audit", "transfer"]);

    let locks: Value =
        serde_json::from_str(&says("pstack-group --locks --to json", with_owners, 3, "1 deadlock").out).unwrap();
    assert_eq!(locks["deadlocks"], serde_json::json!([[busy[0]["threads"][0], busy[1]["threads"][0]]]));
}
