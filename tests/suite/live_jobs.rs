//! Live jobs, and the frames of Python and Go, beside what each runtime itself reports. `$PYTHON` and `$GO` name other
//! versions than the system's.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::process::{Target, may_trace};
use crate::support::{Run, root, run_in};

const WRITE_CORE: &str = "gdb -nx -q -batch -readnever -p $PID -ex 'generate-core-file core' > /dev/null 2>&1";

fn python(arguments: &[&str]) -> Option<Target> {
    let interpreter = std::env::var("PYTHON").unwrap_or("/usr/bin/python3".into());
    let script = root().join("tests/programs/job.py");
    may_trace().then(|| Target::start(Path::new(&interpreter), &[&[script.to_str().unwrap()], arguments].concat()))
}

fn parsed(run: Run) -> Value {
    serde_json::from_str(&run.out).unwrap_or_else(|_| panic!("{run:?}"))
}

/// The frames and the state of each thread, by the values under `key`.
fn threads_by(key: &str, report: &Value) -> BTreeMap<String, (Value, Value)> {
    let mut threads = BTreeMap::new();
    for group in report["groups"].as_array().unwrap() {
        for (name, state) in group[key].as_array().unwrap().iter().zip(group["states"].as_array().unwrap()) {
            threads.insert(name.as_str().unwrap().into(), (group["frames"].clone(), state.clone()));
        }
    }
    threads
}

#[test]
#[ignore = "needs python3 and gdb"]
fn pythons_frames_are_those_that_it_reports_itself() {
    let Some(program) = python(&["threads"]) else { return };
    let truth = parsed(program.run("cat truth.json"));
    assert_eq!(truth.as_object().unwrap().len(), 14);
    program.run(WRITE_CORE);
    for source in ["-p $PID", "core"] {
        let report = parsed(program.run(&format!("pstack-group {source} --frames language --by line --to json")));
        let threads = threads_by("names", &report);
        for (name, frames) in truth.as_object().unwrap() {
            assert_eq!(&threads[name].0, frames, "{source}: {name}");
        }
    }
}

#[test]
#[ignore = "needs python3"]
fn native_frames_stay_between_pythons_and_its_locks_are_not_idle() {
    let Some(program) = python(&["threads"]) else { return };
    let callback = program.run("pstack-group -p $PID --where thread=callback --to folded").out;
    assert!(regex::Regex::new(";through_c;.*qsort.*;block;").unwrap().is_match(&callback), "{callback}");
    assert!(!callback.contains("PyEval"), "{callback}");
    let native = program.run("pstack-group -p $PID --frames native --to folded").out;
    assert!(native.contains("_PyEval_EvalFrameDefault") && !native.contains("through_c"), "{native}");

    let run = program.run("pstack-group -p $PID --skip-idle --locks --to json");
    assert!(run.status == 0 && run.err.contains("cannot be ruled out") && !run.err.contains("py-spy"), "{run:?}");
    let busy = threads_by("names", &parsed(run));
    assert!(busy.contains_key("lock") && !busy.contains_key("queue"), "{busy:?}");
}

#[test]
#[ignore = "needs python3"]
fn a_list_of_frames_that_loops_ends_with_a_note() {
    let Some(program) = python(&["torn"]) else { return };
    let run = program.run("pstack-group -p $PID --frames language --to folded");
    assert!(run.out == "tear 1\n" && run.err.contains("is damaged"), "{run:?}");
}

#[test]
#[ignore = "needs python3"]
fn the_odd_rank_comes_first_and_nothing_else_of_the_environment_is_shown() {
    let Some(job) = python(&["ranks", "4"]) else { return };
    let tree = job.run("pstack-group -p $PID --children --locks --to tree");
    let odd =
        r"^5 threads of 5 processes.*\n\nOdd one out: rank 1\n  rank 1 .*read_shard \(job.py:\d+\)\n  ranks 0,2-3 ";
    assert!(regex::Regex::new(odd).unwrap().is_match(&tree.out), "{tree:?}");

    let saved = job.run("pstack-group -p $PID --children --by line --to json | tee saved.json");
    assert!(!format!("{saved:?}{tree:?}").contains("hunter"));
    let report = parsed(saved);
    let ranks = Vec::from_iter(report["processes"].as_array().unwrap().iter().map(|process| process["rank"].clone()));
    assert_eq!(Value::from(ranks), json!([null, 0, 1, 2, 3]));
    assert_eq!(parsed(job.run("pstack-group saved.json --by line --to json")), report);

    let listed = job.run("pstack-group -p \"$(cat /proc/$PID/task/*/children)\" --where rank=1 --to folded");
    assert!(listed.out.contains("read_shard") && !listed.out.contains("all_reduce"), "{listed:?}");
}

#[test]
#[ignore = "needs python3"]
fn the_stuck_worker_of_a_pool_is_the_only_odd_process() {
    let Some(job) = python(&["pool"]) else { return };
    let tree = job.run("pstack-group -p $PID --children --to tree").out;
    let odd = Vec::from_iter(tree.split("Odd one out: ").skip(1));
    assert!(odd.len() == 1 && odd[0].lines().nth(1).unwrap().contains("work_until_parent_ends (job.py:"), "{tree}");
}

#[test]
fn a_process_that_has_ended_is_named_and_the_others_are_reported() {
    if !may_trace() {
        return;
    }
    let shell = Target::start(Path::new("/bin/sh"), &["-c", "echo ready; exec sleep 600"]);
    let both = "true & gone=$!; wait; pstack-group -p $PID -p $gone --locks";
    let run = shell.run(both);
    assert!(run.status == 0 && !run.out.is_empty(), "{run:?}");
    assert!(run.err.contains("no such process") && run.err.contains("cannot be ruled out"), "{run:?}");
    assert_eq!(shell.run(&format!("{both} --strict")).status, 1);
    assert_eq!(shell.run("pstack-group -p ''").status, 2);
}

fn parked_go_program(flags: &str) -> (tempfile::TempDir, Target) {
    let folder = tempfile::tempdir().unwrap();
    let build = format!("${{GO:-go}} build {flags} -o parked $F/../programs/parked.go");
    let built = run_in(&format!("GOCACHE=${{GOCACHE:-$PWD/cache}} CGO_ENABLED=0 {build}"), "", folder.path());
    assert_eq!(built.status, 0, "{}", built.err);
    let program = Target::start(&folder.path().join("parked"), &[]);
    (folder, program)
}

#[test]
#[ignore = "needs go and gdb"]
fn goroutines_are_those_of_the_programs_own_dump() {
    if !may_trace() {
        return;
    }
    for flags in ["", "-gcflags='-N -l'"] {
        let (_folder, program) = parked_go_program(flags);
        let read = |source: &str| {
            threads_by("threads", &parsed(program.run(&format!("pstack-group {source} --by line --to json"))))
        };
        program.run(WRITE_CORE);
        let [live, core] = ["-p $PID", "core"].map(read);
        program.run("kill -QUIT $PID; until grep -q '^gs ' dump.txt; do sleep 0.05; done");
        let mut truth = read("dump.txt");
        // This is the system's stack of the thread that took the signal.
        truth.remove("0");
        assert!(truth.len() >= 17, "{truth:?}");
        for (id, goroutine) in &truth {
            assert_eq!(live.get(id), Some(goroutine), "goroutine {id}");
        }
        assert_eq!(live.len(), truth.len());
        assert_eq!(core, live);
    }
}

#[test]
#[ignore = "needs go"]
fn a_go_program_without_dwarf_gets_no_all_clear() {
    if !may_trace() {
        return;
    }
    let (_folder, program) = parked_go_program("-ldflags=-w");
    let run = program.run("pstack-group -p $PID --locks");
    assert!(run.err.contains("SIGQUIT") && run.err.contains("cannot be ruled out"), "{run:?}");
}
