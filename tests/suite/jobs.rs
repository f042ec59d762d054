//! Dumps of several processes, saved reports, and asyncio's tasks.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{json, ok, run, says};

/// What faulthandler prints for a rank that stands in `function`.
fn dump_in(function: &str) -> Vec<String> {
    vec![
        "Thread 0x00007f0000000001 (most recent call first):".into(),
        format!("  File \"train.py\", line {} in {function}", function.len()),
        "  File \"train.py\", line 30 in <module>".into(),
    ]
}

fn dump_of_rank(rank: usize) -> Vec<String> {
    dump_in(if rank == 2 { "load" } else { "all_reduce" })
}

#[test]
fn ranks_are_told_apart_however_they_take_turns() {
    let tags: [fn(usize) -> String; 5] = [
        |rank| format!("[rank{rank}]:"),
        |rank| format!("[1,{rank}]<stderr>: "),
        |rank| format!("[{rank}] "),
        |rank| format!("{rank:2}: "),
        |rank| format!("Jan  2 10:00:0{rank} host job[77]: [trainer{rank}]:"),
    ];
    for seed in 0..25 {
        let mut random = Rng::with_seed(seed);
        let mut unwritten = Vec::from_iter((0..4).map(|rank| (rank, dump_of_rank(rank).into_iter())));
        let mut log = String::from("the launcher has started 4 ranks\n");
        while !unwritten.is_empty() {
            let turn = random.usize(..unwritten.len());
            match unwritten[turn].1.next() {
                Some(line) => log += &format!("{}{line}\n", tags[seed as usize % 5](unwritten[turn].0)),
                None => _ = unwritten.remove(turn),
            }
        }
        let by_rank = "0;<module>;all_reduce 1\n1;<module>;all_reduce 1\n2;<module>;load 1\n3;<module>;all_reduce 1\n";
        assert_eq!(ok("fold-filter --root-by rank", &log), by_rank, "{log}");
        let odd = "Odd one out: rank 2\n  rank 2       load (train.py:4)\n  ranks 0-1,3  all_reduce (train.py:10)\n";
        assert!(ok("pstack-group --to tree", &log).contains(odd), "{log}");
    }
}

#[test]
fn a_file_may_be_a_rank_and_one_that_did_not_answer_is_named() {
    let write = |rank| format!("printf '%s\\n' '{}' > node7.{rank}.txt; ", dump_of_rank(rank).join("' '"));
    let files = String::from_iter([0, 1, 2].map(write)) + "echo starting > node7.3.txt; ";
    let run = says(&format!("{files}pstack-group --rank-per-file --to json node*"), "", 0, "rank 3");
    let report: Value = serde_json::from_str(&run.out).unwrap();
    let ranks = Vec::from_iter(report["groups"].as_array().unwrap().iter().map(|group| &group["ranks"]));
    assert_eq!(ranks, [&json!([0, 1]), &json!([2])]);
    says("echo > a; echo > b; pstack-group --rank-per-file a b", "", 2, "rank");
}

#[test]
fn a_report_that_the_first_release_saved_opens_whole() {
    let saved = "$F/groups/bank.json";
    let again = run(&format!("pstack-group --locks --by line --to json {saved}"), "");
    assert_eq!(again.status, 3);
    assert_eq!(serde_json::from_str::<Value>(&again.out).unwrap(), json(&format!("cat {saved}"), ""));
}

#[test]
fn a_saved_report_keeps_every_dumps_threads_and_gives_no_new_all_clear() {
    for dump in ["$S/bank.gdb.txt", "$S/orders.log", "$F/jstack/basic.txt", "$F/lldb/basic.txt $F/lldb/basic.txt"] {
        let report = format!("pstack-group --by line --to json {dump}");
        assert_eq!(ok(&format!("{report} | pstack-group --by line --to json"), ""), ok(&report, ""), "{dump}");
        says(&format!("{report} | pstack-group --locks"), "", 0, "cannot be ruled out");
    }
}

#[test]
fn tasks_that_await_each_other_are_a_deadlock() {
    let run = says("pstack-group --locks $F/asyncio/more/cycle.txt", "", 3, "found 1 deadlock");
    assert!(run.out.contains("\"left hand\" waits for 0x") && !run.err.contains("so a deadlock"), "{run:?}");
    says("pstack-group --locks $F/asyncio/ps.txt", "", 0, "cannot be ruled out");
}

#[test]
fn a_wait_that_may_time_out_closes_no_cycle() {
    let limited = "sed '/^[0-9]* *0x[0-9a-f]* *left hand/s/await_other            /wait_for -> await_other/'";
    says(&format!("{limited} $F/asyncio/more/cycle.txt | pstack-group --locks"), "", 0, "cannot be ruled out");
}

#[test]
fn a_rank_with_an_extra_thread_is_odd_unless_that_is_idle() {
    let log = |file: &str, function: &str| {
        let extra = [
            "Thread 0x00007f0000000002 (most recent call first):".into(),
            format!("  File \"{file}\", line 9 in {function}"),
        ];
        let lines =
            (0..4).flat_map(|rank| dump_in("serve").into_iter().map(move |line| format!("[rank{rank}]:{line}\n")));
        String::from_iter(lines.chain(extra.map(|line| format!("[rank1]:{line}\n"))))
    };
    let odd = "Odd one out: rank 1\n  rank 1       parse (app.py:9)\n  ranks 0,2-3  no such thread\n";
    assert!(ok("pstack-group --to tree", log("app.py", "parse")).contains(odd));
    assert!(!ok("pstack-group --to tree", log("/usr/lib/python3.12/threading.py", "wait")).contains("Odd"));
}

#[test]
fn a_task_of_the_tree_has_its_own_coroutines_only() {
    assert_eq!(ok("stackcollapse $F/asyncio/more/pstree.txt", ""), "crawl;fetch;sleep 2\nmain 1\n");
}

#[test]
fn the_parent_that_py_spy_names_is_not_odd_among_its_workers() {
    let process = |(pid, function): (u32, &str)| {
        let parent = if pid == 1 { "" } else { "Parent Process 1: python job.py\n" };
        let thread =
            format!("Thread {pid} (active): \"MainThread\"\n    {function} (job.py:3)\n    <module> (job.py:9)");
        format!("Process {pid}: python job.py\nPython v3.12.1 (python)\n{parent}\n{thread}\n\n")
    };
    let dump = [(1, "launch"), (2, "train"), (3, "save"), (4, "train"), (5, "train")].map(process).concat();
    let report = ok("pstack-group --to tree", dump);
    assert_eq!(Vec::from_iter(report.lines().filter(|line| line.starts_with("Odd"))), ["Odd one out: pid 3"]);
}
