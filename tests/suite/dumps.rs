//! `pstack-group`.

use serde_json::{Value, json as value};

use crate::support::{fixture, json, ok, on_terminal, run, says};

/// A gdb dump. Each thread is an id, a system id, and its functions, leaf first.
fn dump(threads: &[(u32, u32, &str)]) -> String {
    let mut text = String::new();
    for (id, tid, functions) in threads {
        text += &format!("Thread {id} (Thread 0x7f00 (LWP {tid})):\n");
        for (number, function) in functions.split(' ').enumerate() {
            text += &format!("#{number}  0x{tid:016x} in {function} (x=1) at a.c:{}\n", tid % 2);
        }
    }
    text
}

fn groups(options: &str, input: impl AsRef<[u8]>) -> Value {
    let report = json(&format!("pstack-group --to json {options}"), input);
    report["groups"].as_array().unwrap().iter().map(|group| group["threads"].clone()).collect()
}

#[test]
fn layered_report_orders_by_outer_frames_and_names_the_shared_one() {
    let input = dump(&[
        (1, 1, "main"),
        (2, 2, "a run start"),
        (3, 3, "b run start"),
        (4, 4, "b run start"),
        (5, 5, "run start"),
    ]);
    let report = ok("pstack-group", &input);
    // The digests are those of `main`, `start\nrun\nb`, `start\nrun\na` and `start\nrun`.
    let sections: Vec<&str> =
        report.lines().filter(|line| line.starts_with("Digest") || line.starts_with("Thread")).collect();
    assert_eq!(
        sections,
        [
            "Digest=fad58de7366495db4650cfefac2fcd61, num of threads=1, share frame with other stacks=None",
            "Thread IDs: [1]",
            "Digest=5db3ca18ab67c7362e551ccdd45795ec, num of threads=2, share frame with other stacks=<Frame #1, func:run>",
            "Thread IDs: [3,4]",
            "Digest=8ff93907abe4807a2d081d45d32d2081, num of threads=1, share frame with other stacks=<Frame #1, func:run>",
            "Thread IDs: [2]",
            "Digest=8dd950b817e1a2dac97dbef4069318e1, num of threads=1, share frame with other stacks=<Frame #1, func:start>",
            "Thread IDs: [5]",
        ]
    );
    let flat = "Total num of digest group: 4\n\nGroup [1/4]\nDigest=38bfe466573349eb963b6cac5df7f942, num of threads=2\nThread IDs: [3,4]\n#0  b at a.c:1\n";
    assert!(ok("pstack-group --flat", &input).starts_with(flat));
}

#[test]
fn each_runtime_gives_ids_names_and_locations() {
    for (file, id, tid, name, location) in [
        ("gdb/basic.txt", "2", value!(4027), value!("db writer"), "log.cpp:88"),
        ("eu-stack/basic.txt", "4027", value!(4027), Value::Null, "/src/log.cpp:88"),
        ("lldb/basic.txt", "2", value!(4027), value!("db writer"), "log.cpp:70"),
        ("jstack/basic.txt", "writer", value!(4027), value!("writer"), "Thread.java:840"),
        ("go/basic.txt", "7", Value::Null, Value::Null, "/my src/log.go:88"),
        ("py-spy/basic.txt", "4027", value!(4027), value!("writer (1)"), "log.py:88"),
        ("faulthandler/basic.txt", "0x00007f3c1d7fe6c0", Value::Null, value!("writer"), "/src/log.py:88"),
    ] {
        let report = json("pstack-group --to json", fixture(file));
        let group =
            report["groups"].as_array().unwrap().iter().find(|group| group["threads"] == value!([id])).expect(file);
        assert_eq!((&group["tids"][0], &group["names"][0]), (&tid, &name), "{file}");
        assert!(group["frames"].as_array().unwrap().iter().any(|frame| frame["location"] == location), "{file}");
    }
}

#[test]
fn colours_prompts_and_a_plain_bt_change_nothing() {
    let plain = dump(&[(2, 2, "f start"), (1, 1, "g main")]);
    let pager = "--Type <RET> for more, q to quit, c to continue without paging--";
    let bt = plain.split_once("(LWP 1)):\n").unwrap().1;
    for variant in [
        plain.replace(" in ", " in \x1b[33m").replace(" (x", "\x1b[m (x"),
        plain.replace("#1", &format!("{pager}#1")),
        format!("(gdb) {bt}{plain}"),
    ] {
        assert_eq!(ok("pstack-group --strict", variant), ok("pstack-group", &plain));
    }
    assert_eq!(groups("", bt), value!([["1"]]));
}

#[test]
fn options_change_which_threads_are_alike() {
    let input = dump(&[
        (1, 1, "f<1> f<1> main"),
        (2, 2, "f<1> main"),
        (3, 3, "f<2> main"),
        (4, 4, "f<1> main"),
        (5, 5, "f<1> main"),
    ]);
    assert_eq!(groups("", &input), value!([["2", "4", "5"], ["1"], ["3"]]));
    assert_eq!(groups("--by line", &input), value!([["2", "4"], ["1"], ["3"], ["5"]]));
    assert_eq!(groups("--by address --focus 2", &input), value!([["3"]]));
    assert_eq!(groups("--names short --fold-recursion", &input), value!([["1", "2", "3", "4", "5"]]));
    assert_eq!(ok("pstack-group --hide '^f' --to folded", &input), "main 5\n");
}

#[test]
fn skip_idle_keeps_waiters_and_owners() {
    let threads = [
        (1, 1, "futex_wait pthread_cond_wait w"),
        (2, 2, "futex_wait pthread_mutex_lock w"),
        (3, 3, "nanosleep h"),
        (4, 4, "crunch"),
    ];
    assert_eq!(groups("--skip-idle", dump(&threads)), value!([["2"], ["4"]]));
    assert_eq!(groups("--skip-idle", dump(&threads) + "futex 2 0x10 owner 3\n"), value!([["2"], ["3"], ["4"]]));
    let parked = [
        (1, 1, "syscall futex_wait park RawMutex::lock_slow w"),
        (2, 2, "syscall futex_wait std::thread::park std::sync::mpsc::Receiver::recv w"),
    ];
    assert_eq!(groups("--skip-idle", dump(&parked)), value!([["1"]]));
    assert_eq!(groups("--skip-idle", fixture("go/basic.txt")), value!([["1"]]));
}

#[test]
fn locks_have_owners_and_cycles() {
    let report: Value =
        serde_json::from_str(&says("pstack-group --locks --to json", fixture("jstack/basic.txt"), 3, "1 deadlock").out)
            .unwrap();
    assert_eq!(
        report["locks"][0],
        value!({"lock": "0x0a", "label": "db.Ledger", "owner": "auditor", "waiters": ["writer"]})
    );
    assert_eq!(report["deadlocks"], value!([["writer", "auditor"]]));

    let report = json("pstack-group --locks --to json", fixture("gdb/basic.txt"));
    assert_eq!(report["locks"], value!([{"lock": "0x55d0c8e040", "label": "ledger", "owner": "1", "waiters": ["2"]}]));
    assert_eq!(report["owners_known"], true);
    says("pstack-group --locks", fixture("eu-stack/basic.txt"), 0, "a deadlock cannot be ruled out");
    says(
        "pstack-group --locks",
        dump(&[(1, 9, "pthread_mutex_lock main")]) + "futex 1 0x10 owner 9\n",
        3,
        "1 deadlock",
    );
}

#[test]
fn stuck_threads_are_matched_by_system_id() {
    let dumps = dump(&[(1, 10, "f"), (2, 20, "g"), (3, 30, "f")]) + &dump(&[(1, 30, "f"), (2, 20, "h"), (3, 40, "f")]);
    assert_eq!(groups("", &dumps), value!([["1:1", "1:3", "2:1", "2:3"], ["1:2"], ["2:2"]]));
    assert_eq!(groups("--stuck", &dumps), value!([["3"]]));
    says("pstack-group --stuck", dump(&[(1, 1, "f")]), 1, "only one");
}

#[test]
fn a_dump_cut_in_mid_line_loses_that_line_and_says_so() {
    for (file, cut_after, threads, line) in [
        ("gdb/basic.txt", "0x000055d0c8b300 in ?", 1, 15),
        ("gdb/basic.txt", "    at log.c", 1, 13),
        ("gdb/basic.txt", "Thread 1 (Thread 0x", 1, 17),
        ("eu-stack/basic.txt", "db::flush(Lo", 1, 4),
        ("lldb/basic.txt", "db::Task::oper", 2, 13),
        ("jstack/basic.txt", "check(Outer", 2, 12),
        ("go/basic.txt", "/my src/lo", 2, 10),
        ("py-spy/basic.txt", "flush (log", 2, 10),
        ("faulthandler/basic.txt", "line 12", 1, 5),
    ] {
        let text = String::from_utf8(fixture(file)).unwrap();
        let cut = &text[..text.find(cut_after).unwrap() + cut_after.len()];
        let run = says("pstack-group --to json", cut, 0, &format!("stdin:{line}: skipped: the dump is cut off"));
        assert_eq!(serde_json::from_str::<Value>(&run.out).unwrap()["threads"], threads, "{file}");
    }
}

#[test]
fn text_with_no_thread_says_how_to_take_a_dump() {
    says("pstack-group", "ptrace: Operation not permitted.\n", 1, "thread apply all bt");
}

#[test]
fn a_dump_is_found_at_the_end_of_a_long_log() {
    let log = "request served, and all is well with the server so far\n".repeat(400_000);
    assert_eq!(
        run("pstack-group", [log.as_bytes(), &fixture("go/basic.txt")].concat()).out,
        ok("pstack-group", fixture("go/basic.txt"))
    );
}

#[test]
fn a_terminal_gets_the_tree() {
    let (status, shown) = on_terminal("pstack-group $S/bank.gdb.txt", 80);
    assert!(
        status == 0 && shown.lines().count() < 16 && shown.contains("\x1b[") && shown.contains("WAITS FOR A LOCK"),
        "{shown}"
    );
    assert_eq!(shown.matches("start_thread").count(), 1);
    assert!(!on_terminal("NO_COLOR=1 pstack-group $S/bank.gdb.txt", 80).1.contains('\x1b'));
}

#[test]
fn goroutines_at_one_source_line_keep_their_own_functions_and_locks() {
    let calls =
        ["main.a(0x1)", "main.b(0x1)", "main.b(0x2)", "sync.(*Mutex).lockSlow(0x10)", "sync.(*Mutex).lockSlow(0x20)"];
    let goroutine = |(id, call)| format!("goroutine {id} [semacquire]:\n{call}\n\t/src/a.go:7 +0x1\n\n");
    let dump = String::from_iter((1..).zip(calls).map(goroutine));
    assert_eq!(ok("stackcollapse", &dump), "main.a 1\nmain.b 2\nsync.(*Mutex).lockSlow 2\n");
    let report = json("pstack-group --locks --to json", &dump);
    assert_eq!(Vec::from_iter(report["locks"].as_array().unwrap().iter().map(|lock| &lock["lock"])), ["0x10", "0x20"]);
}

#[test]
fn lldbs_list_of_threads_is_the_dump_unless_a_backtrace_follows() {
    let list = "Process 40 stopped\n* thread #2, name = 'b', stop reason = signal SIGSTOP\n    frame #0: 0x2 app`rest + 4\n\
        (lldb) thread list\nProcess 40 stopped\n  thread #1: tid = 40, 0x1 app`main(count=1) at a.c:9:3, name = 'a'\n\
        * thread #2: tid = 41, 0x2 app`rest + 4, name = 'b', stop reason = signal SIGSTOP\n";
    let report = json("pstack-group --to json", list);
    assert_eq!((&report["dumps"], &report["groups"][1]["tids"]), (&value!(1), &value!([41])));
    assert_eq!(ok("pstack-group --to folded", list), "main 1\nrest 1\n");
    let backtrace =
        "(lldb) bt\n* thread #2, name = 'b'\n  * frame #0: 0x2 app`rest + 4\n    frame #1: 0x3 app`start + 4\n";
    assert_eq!(ok("pstack-group --to folded", [list, backtrace].concat()), "start;rest 1\n");
}

#[test]
fn a_plain_backtrace_is_of_the_thread_that_gdb_has_switched_to() {
    let visit = |id: u32| {
        let leaf = "#0  0x01 in rest () at a.c:1\n";
        format!("[Switching to thread {id} (Thread 0x7f00 (LWP 4{id}))]\n{leaf}{leaf}#1  0x02 in main () at a.c:2\n")
    };
    let report = json("pstack-group --to json", visit(7) + &visit(3));
    assert_eq!(
        [&report["groups"][0]["threads"], &report["groups"][0]["tids"]],
        [&value!(["7", "3"]), &value!([47, 43])]
    );
}

#[test]
fn a_gdb_frame_whose_arguments_were_cut_short_is_whole_without_its_locals() {
    let dump = "#0  0x01 in call (args=[(1, 'a'), (2, 'b...(truncated), n=2) at call.c:245\n        f = g (1) at x:1\n\
        #1  0x02 in main () at a.c:2\n";
    assert_eq!(ok("stackcollapse --strict --lines", dump), "main (a.c:2);call (call.c:245) 1\n");
}

#[test]
fn blocks_of_a_goroutine_profile_are_read_without_their_title() {
    let blocks = "4 @ 0x43e2ce 0x4a11c3\n#\t0x4a11c2\tmain.flush+0x42\t/src/log.go:88\n\n";
    assert_eq!(ok("pstack-group --to folded", blocks), "main.flush 4\n");
    says("pstack-group --locks", blocks, 0, "threads may be missing");
}

#[test]
fn py_spys_json_gives_the_threads_of_its_text() {
    let text = "Process 4021: python3\nThread 4021 (active+gil): \"MainThread\"\n    <module> (server.py:9)\n\
        Thread 4027 (idle): \"writer\"\n    Condition.wait (threading.py:320)\n    flush (log.py:88)\n";
    assert_eq!(ok("pstack-group --to json $F/py-spy-json/basic.json", ""), ok("pstack-group --to json", text));
    assert_eq!(run("pstack-group", "Thread 1 (idle)\n    Thread._bootstrap (threading.py:995)\n").err, "");
}

#[test]
fn what_follows_lldbs_arguments_is_part_of_the_name_only_if_it_is_a_scope() {
    for (printed, name) in [
        ("Task::operator(this=0x1, n=0)(const char *, int) const", "Task::operator()"),
        ("Task::operator(this=0x1)() const", "Task::operator()"),
        ("Task::run(this=0x1) const", "Task::run"),
        ("invoke<main()::<lambda()> >(f=0x1) &&)", "invoke<main()::<lambda()> >"),
        ("main(this=0x1)::$_0::operator()() const", "main::$_0::operator()"),
    ] {
        let dump = format!("* thread #1, name = 'a'\n    frame #0: 0x1 app`{printed} at a.cc:3:1\n");
        assert_eq!(ok("stackcollapse", dump), format!("{name} 1\n"));
    }
}

#[test]
fn lldbs_frames_without_arguments_may_be_mangled_or_have_no_name() {
    let dump = "* thread #1, name = 'a'\n    frame #0: 0x1\n    frame #1: 0x2 app`_ZN2db5flushEv + 4\n";
    assert_eq!(ok("stackcollapse", dump), "db::flush;?? 1\n");
}
