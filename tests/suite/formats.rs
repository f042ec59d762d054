//! The readers' options and errors. `tests/fixtures.rs` tries each format on its files.

use crate::support::{fixture, ok, says};

#[test]
fn options_reach_each_reader() {
    for (options, file, folded) in [
        ("--metric calls", "bpftrace/basic.txt", "server 5\n"),
        ("--pid", "bpftrace/bcc.txt", "db_writer-4021;db::flush;vfs_write 31\n"),
        ("--no-process", "bpftrace/basic.txt", "[unknown] 2\nmain;db::flush;vfs_write 31\n"),
        ("--metric count", "cali/basic.cali", "main 1\nmain;solve, x=1 12\n"),
        ("--rank sum", "caliper/basic.json", "main 4.749999999\nmain;solve: twice 1.500000001\n"),
        ("--rank mean --scale 2", "caliper/basic.json", "main 4.75\nmain;solve: twice 1.500000002\n"),
        ("--rank max", "caliper/basic.json", "main 3.999999999\nmain;solve: twice 1.5\n"),
        (
            "--metric time --lines",
            "cpuprofile/basic.json",
            "(anonymous) (app.js:1) 100\n(anonymous) (app.js:1);flush (log.js:88) 250\n",
        ),
        ("--since 200us", "cpuprofile/basic.json", "(anonymous);flush 1\n"),
        ("--metric entries", "ghcprof/basic.prof", "MAIN.MAIN;Db.Log.flush 12\n"),
        ("--count", "pprof/basic.pb", "runtime.main;main.main;main.flush 15\n"),
        ("--skip-idle --lines", "py-spy/basic.txt", "<module> (server.py:9) 1\n"),
        (
            "--skip-idle --no-process",
            "sample/basic.txt",
            "server`main 4\nserver`main;libdb`db::flush 30\nserver`main;libdb`db::flush;??? 1\n",
        ),
        ("--no-process --lines", "speedscope/basic.json", "[unknown] 2\nmain 4.5\nmain;flush (log.py:88) 0.25\n"),
        ("--no-merge --until 12us", "trace/basic.json", "writer;flush 10.5\nwriter;flush;sync 1.5\n"),
        ("--metric calls", "vsprof/basic.csv", "Server.exe;Db.Log..ctor 1204\n"),
        ("--metric time --since 1us", "xctrace/basic.xml", "main 500\nmain;db::flush<int> 500\n"),
    ] {
        assert_eq!(ok(&format!("stackcollapse {options} $F/{file}"), ""), folded, "{options} {file}");
    }
}

#[test]
fn an_option_that_cannot_apply_is_noted() {
    says("stackcollapse --since 1", "a 1\n", 0, "no times");
    says("stackcollapse --count", "a 2\n", 0, "--count does nothing");
    says("stackcollapse --metric cycles $F/stap/basic.txt", "", 0, "--metric does nothing");
    says("stackcollapse --metric flops $F/cali/basic.cali", "", 1, "count, sum#time.duration");
    says("stackcollapse --rank 9 $F/caliper/basic.json", "", 1, "0 to 1");
}

#[test]
fn known_units_that_differ_are_an_error() {
    says(
        "stackcollapse $F/perf/basic.txt $F/trace/basic.json",
        "",
        1,
        "microseconds, but earlier ones are nanoseconds",
    );
    assert_eq!(ok("stackcollapse $F/perf/basic.txt $F/pprof/basic.pb $F/folded/basic.txt | wc -l", "").trim(), "5");
}

#[test]
fn a_cycle_or_an_id_that_points_nowhere_is_named() {
    let node = |id, parent| format!(r#"{{"id":{id},"callFrame":{{"functionName":"f"}},"parent":{parent}}}"#);
    for (input, words) in [
        (format!(r#"{{"nodes":[{},{}],"samples":[]}}"#, node(1, "2"), node(2, "1")), "node 1 form a cycle"),
        (format!(r#"{{"nodes":[{}],"samples":[1]}}"#, node(1, "77")), "parent 77"),
        (format!(r#"{{"nodes":[{}],"samples":[78]}}"#, node(1, "null")), "node 78"),
        (r#"{"columns":["time","path"],"data":[[1,79]],"nodes":[]}"#.into(), "node 79"),
        (r#"{"shared":{"frames":[]},"profiles":[{"samples":[[80]],"weights":[1]}]}"#.into(), "frame 80"),
        ("__rec=ctx,ref=81\n".into(), "stdin:1: node 81"),
        (r#"<trace-query-result><row><backtrace ref="82"/></row></trace-query-result>"#.into(), "id 82"),
        ("\x0a\x00\x12\x04\x08\x53\x10\x01\x32\x00".into(), "location 83"),
    ] {
        says("stackcollapse", input, 1, words);
    }
}

#[test]
fn rows_that_cannot_be_read_are_noted_with_their_line() {
    let run =
        says("stackcollapse", "Function Stack,CPU Time:Self\nmain,oops\n f,2\n    deep,3\n", 0, "stdin:2: skipped");
    assert_eq!(run.out, "main;f 2\n");
    assert!(run.err.contains("2 such places"));
    says("stackcollapse", "   a`f\n   3\n\n   a`g\n", 0, "stdin:4: skipped: a stack with no count");
}

#[test]
fn v8_samples_are_read_from_a_trace_without_slices() {
    let chunk = |data: &str| {
        format!(r#"{{"ph":"P","name":"ProfileChunk","pid":1,"id":"0x1","args":{{"data":{{"cpuProfile":{data}}}}}}}"#)
    };
    let first = chunk(
        r#"{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"}},{"id":2,"parent":1,"callFrame":{"functionName":"f"}}],"samples":[2]}"#,
    );
    assert_eq!(ok("stackcollapse", format!("[{first},{}]", chunk(r#"{"samples":[2, 2]}"#))), "f 3\n");
}

#[test]
fn old_cpuprofiles_nest_their_nodes() {
    let head = r#"{"head":{"functionName":"(root)","children":[{"children":[{"functionName":"g","hitCount":3}],"functionName":"f"}]}}"#;
    assert_eq!(ok("stackcollapse", head), "f;g 3\n");
}

#[test]
fn csv_columns_may_come_in_any_order_and_case() {
    assert_eq!(
        ok("stackcollapse", "MODULE , cpu time:self,Function Stack\napp,1,main\n app,2, f\n"),
        "app`main 1\napp`main;app`f 2\n"
    );
    assert_eq!(
        ok("stackcollapse", "function name;exclusive samples %;level\nmain;1,5;1\nf;2;2\n"),
        "main 1.5\nmain;f 2\n"
    );
}

#[test]
fn carriage_returns_alone_are_refused_and_not_misread() {
    says("stackcollapse", "a 1\rb 2\r", 1, "carriage return");
}

#[test]
fn a_pasted_dump_may_have_no_break_spaces() {
    let pasted = String::from_utf8(fixture("lldb/basic.txt")).unwrap().replace(' ', "\u{a0}");
    assert_eq!(ok("stackcollapse", pasted), ok("stackcollapse", fixture("lldb/basic.txt")));
}
