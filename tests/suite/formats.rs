//! Each reader, on a small file of its format.

use fastrand::Rng;

use crate::support::{fixture, in_pieces, ok, run, says};

/// A fixture is named for its format.
const FOLDED: [(&str, &str); 24] = [
    ("bpftrace.bcc.txt", "db_writer;db::flush;vfs_write 31\n"),
    ("bpftrace.txt", "[unknown] 2\ndb_writer;main;db::flush;vfs_write 31\n"),
    ("cali.cali", "main 0.25\nmain;solve, x=1 0.0015\n"),
    ("caliper.json", "main 0.75\nmain;solve: twice 1.5\n"),
    ("cpuprofile.json", "(anonymous) 1\n(anonymous);flush 2\n"),
    ("dtrace.txt", "0x4005d0;server`db::flush;libc.so.1`__write 31\nserver`<db::Log as Drop>::drop 2\n"),
    ("eu-stack.txt", "??;db::flush;pthread_mutex_lock 1\nmain 1\n"),
    ("faulthandler.txt", "<module> 1\nrun;flush 1\n"),
    ("folded.txt", "main;draw 0.5\nmain;parse;read 50\n"),
    (
        "gdb.txt",
        "??;db::(anonymous namespace)::Log<void (*)()>::operator<;<signal handler called>;pthread_mutex_lock 1\nmain 1\n",
    ),
    ("ghcprof.prof", "MAIN.MAIN 1\nMAIN.MAIN;Db.Log.flush 31.5\n"),
    ("go.txt", "created by main.main;main.(*Log).flush 1\nmain.main 1\n"),
    (
        "jstack.txt",
        "[no frames] 1\ndb.Outer$C$1.check 1\ndb.Pool.take;java.lang.Object.wait 1\njava.lang.Thread.run;db.Log.flush 1\n",
    ),
    ("lldb.txt", "db::Task::operator();db::sync;pthread_mutex_lock 1\nmain 1\n"),
    (
        "perf.txt",
        "db_writer;[libc.so.6];db::flush;vfs_write 1000\njava;db::main;db/Log:::flush;db/Page:::size_[i] 500\n",
    ),
    ("pprof.pb", "runtime.main;main.main;main.flush 150000000\n"),
    ("py-spy.txt", "<module> 1\nflush;Condition.wait 1\n"),
    (
        "sample.txt",
        "Thread_4027;server`main 4\nThread_4027;server`main;libdb`db::flush 30\n\
         Thread_4027;server`main;libdb`db::flush;??? 1\nThread_4027;server`main;libsystem_kernel`kevent 5\n",
    ),
    ("speedscope.json", "one;[unknown] 2\none;main;flush 0.25\ntwo;main 4.5\n"),
    ("stap.txt", "main;vfs_write 31\n"),
    ("trace.json", "writer;flush 37.75\nwriter;flush;sync 2.25\n"),
    ("vsprof.csv", "Server.exe;Db.Log..ctor 18.39\n"),
    ("vtune.csv", "[Unknown]`Total;server`main 0.25\n[Unknown]`Total;server`main;server`db::flush<a:b> 1.5\n"),
    ("xctrace.xml", "main 1\nmain;db::flush<int> 2\n"),
];

fn format_of(file: &str) -> &str {
    file.split('.').next().unwrap()
}

#[test]
fn every_format_is_recognised_and_read() {
    for (file, folded) in FOLDED {
        assert_eq!(ok("stackcollapse --strict", fixture(file)), folded, "{file}");
        assert_eq!(ok(&format!("stackcollapse --from {}", format_of(file)), fixture(file)), folded, "{file}");
    }
    for line in ok("stackcollapse --list-formats", "").lines() {
        assert!(FOLDED.iter().any(|(file, _)| line.split(' ').next() == Some(format_of(file))), "no fixture: {line}");
    }
}

#[test]
fn read_sizes_change_nothing() {
    let mut random = Rng::with_seed(1);
    for ((file, folded), most) in FOLDED.iter().flat_map(|case| [(case, 1), (case, 40)]) {
        assert_eq!(ok("stackcollapse", in_pieces(&fixture(file), most, &mut random)), *folded, "{file}");
    }
}

#[test]
fn line_ends_and_blank_lines_change_nothing() {
    for (file, folded) in FOLDED.iter().filter(|(file, _)| *file != "pprof.pb") {
        let text = String::from_utf8(fixture(file)).unwrap();
        let without_blanks = text.replace("\n\n", "\n");
        for variant in [text.replace('\n', "\r\n"), format!("\n\n{text}\n\n"), text.trim_end().into(), without_blanks] {
            assert_eq!(ok("stackcollapse --strict", &variant), *folded, "{file}: {variant}");
        }
    }
}

#[test]
fn chatter_around_text_formats_changes_nothing() {
    let chatter = "$ sudo profile-it 30\n1700000000.5: warning: 2 symbols are missing; see page 12\n\n";
    for (file, folded) in
        FOLDED.iter().filter(|(file, _)| !file.ends_with(".json") && *file != "pprof.pb" && *file != "folded.txt")
    {
        assert_eq!(ok("stackcollapse", [chatter.as_bytes(), &fixture(file), b"\nDone.\n"].concat()), *folded, "{file}");
    }
}

#[test]
fn input_cut_anywhere_ends_in_a_result_or_an_error() {
    let mut random = Rng::with_seed(2);
    for (file, _) in FOLDED {
        let bytes = fixture(file);
        for _ in 0..12 {
            let cut = random.usize(1..bytes.len() - 2);
            let run = run(&format!("stackcollapse --from {}", format_of(file)), &bytes[..cut]);
            assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "{file} at {cut}: {run:?}");
            let has_an_end = [".json", ".xml"].iter().any(|suffix| file.ends_with(suffix));
            assert!(run.status == 1 || !has_an_end, "{file} at {cut}: {run:?}");
        }
    }
}

#[test]
fn options_reach_each_reader() {
    for (options, file, folded) in [
        ("--metric calls", "bpftrace.txt", "server 5\n"),
        ("--pid", "bpftrace.bcc.txt", "db_writer-4021;db::flush;vfs_write 31\n"),
        ("--no-process", "bpftrace.txt", "[unknown] 2\nmain;db::flush;vfs_write 31\n"),
        ("--metric count", "cali.cali", "main 1\nmain;solve, x=1 12\n"),
        ("--rank sum", "caliper.json", "main 4.749999999\nmain;solve: twice 1.500000001\n"),
        ("--rank mean --scale 2", "caliper.json", "main 4.75\nmain;solve: twice 1.500000002\n"),
        ("--rank max", "caliper.json", "main 3.999999999\nmain;solve: twice 1.5\n"),
        (
            "--metric time --lines",
            "cpuprofile.json",
            "(anonymous) (app.js:1) 100\n(anonymous) (app.js:1);flush (log.js:88) 250\n",
        ),
        ("--since 200us", "cpuprofile.json", "(anonymous);flush 1\n"),
        ("--metric entries", "ghcprof.prof", "MAIN.MAIN;Db.Log.flush 12\n"),
        ("--count", "pprof.pb", "runtime.main;main.main;main.flush 15\n"),
        ("--skip-idle --lines", "py-spy.txt", "<module> (server.py:9) 1\n"),
        (
            "--skip-idle --no-process",
            "sample.txt",
            "server`main 4\nserver`main;libdb`db::flush 30\nserver`main;libdb`db::flush;??? 1\n",
        ),
        ("--no-process --lines", "speedscope.json", "[unknown] 2\nmain 4.5\nmain;flush (log.py:88) 0.25\n"),
        ("--no-merge --until 12us", "trace.json", "writer;flush 10.5\nwriter;flush;sync 1.5\n"),
        ("--metric calls", "vsprof.csv", "Server.exe;Db.Log..ctor 1204\n"),
        ("--metric time --since 1us", "xctrace.xml", "main 500\nmain;db::flush<int> 500\n"),
    ] {
        assert_eq!(ok(&format!("stackcollapse {options} $F/{file}"), ""), folded, "{options} {file}");
    }
}

#[test]
fn an_option_that_cannot_apply_is_noted() {
    says("stackcollapse --since 1", "a 1\n", 0, "no times");
    says("stackcollapse --count", "a 2\n", 0, "--count does nothing");
    says("stackcollapse --metric cycles $F/stap.txt", "", 0, "--metric does nothing");
    says("stackcollapse --metric flops $F/cali.cali", "", 1, "count, sum#time.duration");
    says("stackcollapse --rank 9 $F/caliper.json", "", 1, "0 to 1");
}

#[test]
fn known_units_that_differ_are_an_error() {
    says("stackcollapse $F/perf.txt $F/trace.json", "", 1, "microseconds, but earlier ones are nanoseconds");
    assert_eq!(ok("stackcollapse $F/perf.txt $F/pprof.pb $F/folded.txt | wc -l", "").trim(), "5");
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
    let pasted = String::from_utf8(fixture("lldb.txt")).unwrap().replace(' ', "\u{a0}");
    assert_eq!(ok("stackcollapse", pasted), ok("stackcollapse", fixture("lldb.txt")));
}
