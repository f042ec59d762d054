//! Inputs that invite a confident wrong answer: hidden deadlocks, later traces, look-alikes, cuts and pastes.

use serde_json::{Value, json as value};

use crate::support::{fixture, ok, run, says};

fn java(name: &str, state: &str, lines: &[&str]) -> String {
    let lines: String = lines.iter().map(|line| format!("\t{line}\n")).collect();
    format!("\"{name}\" #9 prio=5 tid=0x1 nid=0x2\n   java.lang.Thread.State: {state}\n{lines}\n")
}

fn deadlocks(input: impl AsRef<[u8]>) -> Value {
    let report: Value =
        serde_json::from_str(&says("pstack-group --locks --to json", input, 3, "1 deadlock").out).unwrap();
    report["deadlocks"].clone()
}

#[test]
fn java_deadlocks_are_found_in_every_kind_of_dump() {
    assert_eq!(deadlocks(fixture("jstack/thread-info.txt")), value!([["writer", "checker"]]));
    assert_eq!(deadlocks(fixture("jcmd/jdk25.txt")), value!([["writer", "#23"]]));
    assert_eq!(deadlocks(fixture("jcmd-json/basic.json")), value!([["writer", "#23"]]));
    let jmx = |name: &str, id: u32, other: &str, other_id: u32| {
        format!(
            "\"{name}\" - Thread t@{id}\n\tat db.A.f(A.java:1)\n\t- waiting to lock <a{id}> (a db.A) owned by \"{other}\" t@{other_id}\n\n"
        )
    };
    assert_eq!(deadlocks(jmx("a", 1, "b", 2) + &jmx("b", 2, "a", 1)), value!([["a", "b"]]));
}

#[test]
fn a_blocked_wait_wants_its_monitor_back_and_a_plain_one_owns_nothing() {
    let other = java("b", "BLOCKED", &["at db.B.f(B.java:1)", "- waiting to lock <0x2> (a L)", "- locked <0x1> (a M)"]);
    let waiter = |state, remark| {
        java(
            "a",
            state,
            &[
                "at java.lang.Object.wait(Native Method)",
                remark,
                "at db.A.f(A.java:1)",
                "- locked <0x1> (a M)",
                "- locked <0x2> (a L)",
            ],
        )
    };
    for remark in [
        "- waiting to re-lock in wait() <0x1> (a M)",
        "- waiting on <0x1> (a M)",
        "- waiting on <no object reference available>",
        "",
    ] {
        assert_eq!(deadlocks(waiter("BLOCKED", remark) + &other), value!([["a", "b"]]), "{remark}");
    }
    let third = java("c", "BLOCKED", &["at db.C.f(C.java:1)", "- waiting to lock <0x1> (a M)"]);
    let report = crate::support::json("pstack-group --locks --to json", third + &other + &waiter("WAITING", ""));
    assert_eq!(report["locks"][0]["owner"], "b");
}

#[test]
fn classes_that_initialise_each_other_are_a_deadlock() {
    let thread = |name, own: &str, other: &str| {
        java(
            name,
            "RUNNABLE",
            &[
                &format!("at db.{own}.<clinit>(X.java:1)"),
                &format!("- waiting on the Class initialization monitor for db.{other}"),
            ],
        )
    };
    assert_eq!(deadlocks(thread("a", "A", "B") + &thread("b", "B", "A")), value!([["a", "b"]]));
}

#[test]
fn a_cycle_that_the_jvm_states_counts_with_or_without_the_rest_of_the_dump() {
    let parked = |name, address: &str| {
        java(
            name,
            "WAITING",
            &[
                "at jdk.internal.misc.Unsafe.park(Native Method)",
                &format!("- parking to wait for  <{address}> (a ReentrantLock$NonfairSync)"),
            ],
        )
    };
    let link = |name: &str, address: &str, holder: &str| {
        format!(
            "\"{name}\":\n  waiting for ownable synchronizer {address}, (a ReentrantLock$NonfairSync),\n  which is held by \"{holder}\"\n"
        )
    };
    let stated = format!(
        "Found one Java-level deadlock:\n===\n{}{}\nJava stack information for the threads listed above:\n===\n\"a\":\n\tat db.A.f(A.java:1)\n\"b\":\n\tat db.B.f(B.java:1)\n\nFound 1 deadlock.\n",
        link("a", "0x1", "b"),
        link("b", "0x2", "a")
    );
    assert_eq!(deadlocks(parked("a", "0x1") + &parked("b", "0x2") + &stated), value!([["a", "b"]]));
    assert_eq!(deadlocks(&stated), value!([["a", "b"]]));
    assert_eq!(ok("stackcollapse", &stated), "db.A.f 1\ndb.B.f 1\n");
    says(
        "pstack-group --locks",
        "fatal error: all goroutines are asleep - deadlock!\n\ngoroutine 1 [chan receive]:\nmain.main()\n\t/a.go:1\n",
        3,
        "reports a deadlock",
    );
}

#[test]
fn no_thread_is_said_to_wait_only_where_that_is_known() {
    let native = |names: &str| {
        "Thread 1 (LWP 1):\n".to_owned()
            + &names.split(' ').zip(0..).map(|(name, at)| format!("#{at}  {name} () at a.c:1\n")).collect::<String>()
    };
    let go = |state: &str| format!("goroutine 1 [{state}]:\nmain.main()\n\t/a.go:1\n");
    for clear in [
        native("futex_wait pthread_cond_clockwait main"),
        native("pthread_mutex_unlock main"),
        go("select"),
        java("a", "RUNNABLE", &["at db.A.f(A.java:1)"]),
    ] {
        let report = run("pstack-group --locks", &clear);
        assert!(report.out.ends_with("No thread waits for a lock.\n") && report.err.is_empty(), "{clear}{report:?}");
    }
    for unsure in [
        native("futex_wait pthread_rwlock_wrlock main"),
        native("syscall futex_wait std::sys::sync::mutex::futex::Mutex::lock_contended main"),
        native("futex_wait our_own_gate main"),
        native("syscall __cxa_guard_acquire main"),
        native("sem_wait PyThread_acquire_lock_timed main"),
        native("?? ?? main"),
        go("sync.RWMutex.RLock"),
        java("a", "BLOCKED", &["at db.A.f(A.java:1)"]),
        String::from_utf8(fixture("faulthandler/basic.txt")).unwrap(),
        String::from_utf8(fixture("jcmd/jdk21.txt")).unwrap(),
        String::from_utf8(fixture("jstack/mounted.txt")).unwrap(),
    ] {
        assert!(
            !says("pstack-group --locks", &unsure, 0, "cannot be ruled out").out.contains("No thread waits"),
            "{unsure}"
        );
        assert_eq!(crate::support::json("pstack-group --locks --to json", &unsure)["owners_known"], false, "{unsure}");
    }
}

#[test]
fn a_later_trace_is_never_glued_to_the_last_thread() {
    let java = java("a", "RUNNABLE", &["at db.A.f(A.java:1)"]);
    for (dump, later) in [
        (&*java, "java.io.IOException: closed\n\tat db.B.g(B.java:2)\n"),
        (&*java, "12:00:01 ERROR failed\nCaused by: db.StoreError\n\tat db.B.g(B.java:2)\n"),
        (
            "goroutine 1 [select]:\nmain.main()\n\t/a.go:1\n",
            "==================\nWARNING: DATA RACE\nRead at 0x1 by goroutine 8:\n  main.g()\n      /b.go:2 +0x1\n",
        ),
        ("goroutine 1 [select]:\nmain.main()\n\t/a.go:1\n\n", "retry failed: closed\nmain.g(0x1)\n\t/b.go:2\n"),
        (
            "Thread 0x1 (most recent call first):\n  File \"a.py\", line 1 in <module>\n",
            "  File \"b.py\", line 2, in g\n    g()\n",
        ),
        (
            "Thread 7 (idle): \"a\"\n    <module> (a.py:1)\n",
            "Traceback (most recent call last):\n  File \"b.py\", line 2, in g\n    raise (error)\n",
        ),
        (
            "TID 7:\n#0  0x1 f\n#1  0x2 main\n",
            "==7==ERROR: AddressSanitizer\n    #0 0x3 in g /b.c:2\n    #1 0x4 in h /b.c:3\n",
        ),
    ] {
        let (alone, followed) = (run("stackcollapse", dump), run("stackcollapse", format!("{dump}{later}")));
        assert_eq!((followed.out, followed.err), (alone.out, String::new()), "{later}");
    }
    // With nothing to say that the thread had ended, its frames may be lost, and that is noted.
    let unsure = says(
        "stackcollapse",
        java.trim_end().to_owned() + "\njava.io.IOException\n\tat db.B.g(B.java:2)\n",
        0,
        "stdin:5: skipped",
    );
    assert_eq!(unsure.out, "db.A.f 1\n");
}

#[test]
fn lines_of_another_source_stay_out_and_dumps_that_take_turns_are_noted() {
    let log = "web-1 | goroutine 1 [select]:\nweb-1 | main.f()\nweb-2 | main.other()\nweb-2 | \t/b.go:2\nweb-1 | \t/a.go:1\nweb-1 | main.main()\nweb-1 | \t/a.go:9\n";
    assert_eq!(ok("stackcollapse --strict --lines", log), "main.main (/a.go:9);main.f (/a.go:1) 1\n");
    says(
        "stackcollapse",
        format!("{log}web-2 | goroutine 5 [select]:\nweb-2 | main.g()\nweb-1 | goroutine 2 [select]:\n"),
        0,
        "stdin:10: ",
    );
}

#[test]
fn loggers_own_habits_come_off_too() {
    let answer = "main.main;main.f 1\n";
    for log in [
        "Jan 31 12:00:00 h a[1]: 2025/01/31 stuck: goroutine 1 [select]:\nJan 31 12:00:00 h a[1]: main.f()\nJan 31 12:00:00 h a[1]: #011/a.go:1 +0x1\nJan 31 12:00:01 h a[1]: main.main()\nJan 31 12:00:01 h a[1]: #011/a.go:9 +0x1\n",
        "Jan 31 12:00:00 h a[1]: goroutine 1 [select]:#012main.f()#012#011/a.go:1 +0x1#012main.main()#012#011/a.go:9 +0x1\n",
        "{\"Output\":\"goroutine 1 [select]:\\n\"}\n{\"Output\":\"main.\"}\n{\"Output\":\"f()\\n\\t/a.go:1\\nmain.main()\\n\"}\n{\"Action\":\"x\"}\n{\"Output\":\"\\t/a.go:9\\n\"}\n",
        "\x1b]0;a title\x07\x1b[2Kgoroutine 1 [select]:\n\x1b(Bmain.f()\n\t/a.go:1\n\u{feff}main.main()\n\t/a.go:9\n",
    ] {
        assert_eq!(ok("stackcollapse --strict", log), answer, "{log}");
    }
}

#[test]
fn a_thread_whose_lines_were_not_understood_is_noted() {
    for dump in [
        "Thread 1 (LWP 1):\n[0] 0x1 f\n\n",
        "\"a\" #9 prio=5 tid=0x1\n  db.A.f (A.java:1)\n\n",
        "goroutine 1 [select]:\nmain.f(0x1)\nmain.main()\n\t/a.go:9\n",
        "Thread 0x1 (most recent call first):\n  f at a.py, line 1\n\n",
    ] {
        says("pstack-group", dump, 0, "stdin:2: skipped");
    }
    says(
        "pstack-group",
        "Thread 0x1 (most recent call first):\n  File \"a.py\", line 1 in f\n\n...\n",
        0,
        "the main one too",
    );
}

#[test]
fn look_alikes_are_refused_by_name() {
    for (text, name) in [
        ("10.0.0.1 - - [31/Jan/2025:12:00:00 +0000] \"GET /a;b=1 HTTP/1.1\" 200 512\n".repeat(3), "access log"),
        ("2025-01-31 12:00:00 INFO request took 12\n".repeat(3), "is a log"),
        ("jdk.ExecutionSample {\n  stackTrace = [\n    db.Log.flush() line: 88\n  ]\n}\n".into(), "jfr print"),
        ("desc: (none)\ncmd: ./a\ntime_unit: i\nsnapshot=0\n".into(), "massif"),
        ("heap profile: 1: 8 [1: 8] @ heap/1048576\n".into(), "debug=1"),
        ("{\"start_time\": 1, \"root_frame\": {}}".into(), "pyinstrument"),
        ("Chapter 1\nIt began.\n".repeat(9), "not folded stacks"),
    ] {
        says("stackcollapse", text, 1, name);
    }
    assert_eq!(ok("stackcollapse", "idle loop 3\nwork 4\n"), "idle loop 3\nwork 4\n");
}

#[test]
fn a_log_of_numbers_does_not_hide_the_profile_after_it() {
    let log = "pass done 200\n".repeat(70_000);
    for tool in ["stackcollapse", "stackcollapse --no-merge | sort"] {
        assert_eq!(
            ok(tool, [log.as_bytes(), &fixture("go/basic.txt")].concat()),
            ok("stackcollapse $F/go/basic.txt", "")
        );
    }
}

#[test]
fn a_cut_call_graph_does_not_make_a_hot_spot_of_its_parent() {
    let run = says(
        "stackcollapse --no-process",
        "Call graph:\n  90 Thread_1\n    90 a  (in x)\n      50 b  (in x)\n",
        0,
        "cut off",
    );
    assert_eq!(run.out, "x`a;[cut off] 40\nx`a;x`b 50\n");
}

#[test]
fn a_row_that_does_not_fit_takes_its_children_with_it() {
    let run = says(
        "stackcollapse",
        "Function Stack,CPU Time:Self\nmain,1\n a,2\n b,3,5\n  c,4\n",
        0,
        "stdin:4: skipped: the row has more fields",
    );
    assert_eq!(run.out, "main 1\nmain;a 2\n");
}

#[test]
fn our_own_output_reads_back_whole() {
    for root in ["# rows", "#"] {
        assert_eq!(
            ok("fold-filter --reverse | fold-filter --strict --reverse", format!("a;{root} 5\n")),
            format!("a;{root} 5\n")
        );
    }
}

#[test]
fn save_overwrites_neither_a_result_nor_an_input() {
    for names in ["t.json.1 t.json.2", "t.json ./t.json", "t.json t-filtered.json"] {
        let run = says(
            &format!("cat | tee {names} > /dev/null; ls > before; trace-strip --save {names}; ls | cmp - before"),
            "[]",
            0,
            "nothing was written",
        );
        assert_eq!(run.out, "");
    }
}

#[test]
fn marks_that_reorder_text_are_escaped_in_reports() {
    for tool in ["fold-top", "fold-top --to tsv", "fold-top --to json", "fold-tree", "fold-flame", "fold-info"] {
        let report = ok(tool, "a\u{202e}b\u{2028} 1\n");
        assert!(report.contains(r"a\u202eb\u2028") && !report.contains(['\u{202e}', '\u{2028}']), "{tool}");
    }
}

#[test]
fn slices_that_lose_or_gain_time_are_noted() {
    let slice = |phase: &str, ts: u32, dur: u32| format!(r#"{{"ph":"{phase}","name":"f","ts":{ts},"dur":{dur}}}"#);
    says("stackcollapse", format!("[{},{},]", slice("X", 0, 10), slice("X", 5, 12)), 0, "cut 7us in all off 1 slice");
    says("fold-top", format!("[{},{}]", slice("B", 0, 0), slice("X", 30, 10)), 0, "75.0% of the total");
}

#[test]
fn async_ends_find_their_begins_in_old_phases_and_across_processes() {
    let event = |phase: &str, pid: u32, ts: u32, id: &str| {
        format!(r#"{{"ph":"{phase}","name":"f","pid":{pid},"ts":{ts},{id}}}"#)
    };
    let (old, global) = (r#""id":1"#, r#""id2":{"global":"0x1"}"#);
    let events = [event("S", 1, 1, old), event("b", 1, 1, global), event("e", 2, 3, global), event("F", 1, 90, old)];
    assert_eq!(
        ok("trace-strip --min-dur 10us", format!("[{}]", events.join(","))),
        format!("[{},{}]\n", events[0], events[3])
    );
}

#[test]
fn a_v8_profile_goes_with_its_thread_and_may_lack_nodes() {
    let head = |id: u32, tid: u32| format!(r#"{{"ph":"P","name":"Profile","id":{id},"tid":{tid}}}"#);
    let chunk = |id: u32| {
        format!(
            r#"{{"ph":"P","name":"ProfileChunk","id":{id},"tid":9,"args":{{"data":{{"cpuProfile":{{"nodes":[{{"id":1,"callFrame":{{"functionName":"f{id}"}}}},{{"id":3,"parent":2}}],"samples":[1,2,3]}}}}}}}}"#
        )
    };
    let trace = format!("[{},{},{},{}]", head(1, 5), head(2, 6), chunk(1), chunk(2));
    assert_eq!(
        says("trace-strip --only-tid 6 | stackcollapse", trace, 0, "2 samples whose frames are not").out,
        "f2 1\n"
    );
}

#[test]
fn the_formats_own_rules_hold() {
    says("cat $F/pprof/basic.pb $F/pprof/basic.pb | stackcollapse", "", 1, "joined end to end");
    let units = r#"{"shared":{"frames":[{"name":"f"}]},"profiles":[{"name":"a","unit":"seconds","samples":[[0]],"weights":[3]},{"name":"b","unit":"bytes","samples":[[0]],"weights":[64]}]}"#;
    assert_eq!(says("stackcollapse", units, 0, "bytes").out, "a;f 3\n");
    assert_eq!(
        ok("stackcollapse --lines", r#"{"head":{"functionName":"f","url":"a.js","lineNumber":4,"hitCount":1}}"#),
        "f (a.js:4) 1\n"
    );
    let rate = r#"{"columns":["bytes/time","count","path"],"data":[[9,2,0]],"nodes":[{"label":"f"}]}"#;
    assert_eq!(ok("stackcollapse", rate), "f 2\n");
    let perf = |text: &str| format!("a 1 1.0: 1 cycles:\n{}\n", crate::perf::frame(1, text));
    assert_eq!(ok("stackcollapse --kernel", perf("bpf_prog_12_f (bpf_prog_12_f)")), "a;bpf_prog_12_f_[k] 1\n");
    assert_eq!(ok("stackcollapse", perf("JS:*f /a/(b)/c.js:1:2 (/tmp/perf-1.map)")), "a;JS:*f /a/(b)/c.js:1:2 1\n");
    let fill = |options: &str, input: &str| {
        let svg = ok(&format!("fold-flame --fontsize 10.5 {options}"), input);
        svg.lines().find(|line| line.contains("<title>waker")).unwrap().split_once("fill=").unwrap().1[..9].to_owned()
    };
    assert_eq!(fill("--colors chain", "a;--;waker 1\n"), fill("--colors aqua", "waker 1\n"));
    assert_eq!(fill("--colors chain", "a;--;b 1\nc;waker 1\n"), fill("--colors blue", "waker 1\n"));
}
