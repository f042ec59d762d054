//! callgrind's format as its many writers spell it, and the rarer kinds of pstats file.

use crate::support::{fixture, ok, run, says};

/// A function with its own cost, and its calls.
fn function(file: &str, name: &str, own: i64, calls: &[(&str, &str, i64)]) -> String {
    let call = |&(file, name, cost): &(&str, &str, i64)| format!("cfl={file}\ncfn={name}\ncalls=1 0\n1 {cost}\n");
    format!("fl={file}\nfn={name}\n1 {own}\n{}\n", String::from_iter(calls.iter().map(call)))
}

fn callgrind(functions: &[String]) -> String {
    format!("events: Ir\n{}", functions.concat())
}

fn xdebug(event: &str, functions: &[String]) -> String {
    format!("version: 1\ncreator: xdebug 3.2.0\nevents: {event}\n\n{}summary: 9\n\n", functions.concat())
}

#[test]
fn functions_of_one_name_in_two_files_share_no_callees() {
    let profile = callgrind(&[
        function("a.py", "read", 0, &[("in.py", "run", 30)]),
        function("a.py", "write", 0, &[("out.py", "run", 10)]),
        function("in.py", "run", 0, &[("in.py", "parse", 30)]),
        function("out.py", "run", 0, &[("out.py", "flush", 10)]),
        function("in.py", "parse", 30, &[]),
        function("out.py", "flush", 10, &[]),
    ]);
    assert_eq!(ok("stackcollapse", profile), "read;run;parse 30\nwrite;run;flush 10\n");
}

#[test]
fn a_callees_file_may_come_after_its_name_or_not_at_all() {
    for call in ["cfn=flush\ncfi=b.py", "cfn=flush"] {
        let profile = format!(
            "events: Ticks\nsummary: 7\nfi=a.py\nfn=main\n1 2\n{call}\ncalls=1 0\n1 5\nfi=b.py\nfn=flush\n1 5\n"
        );
        assert_eq!(ok("stackcollapse --strict", profile), "main 2\nmain;flush 5\n");
    }
}

#[test]
fn callers_after_a_name_keep_stacks_apart_and_are_no_part_of_it() {
    let profile = callgrind(&[
        function("a.c", "read", 0, &[("a.c", "run<'a>'read", 30)]),
        function("a.c", "write", 0, &[("a.c", "run<'a>'write", 10)]),
        function("a.c", "run<'a>'read", 20, &[]),
        function("a.c", "run<'a>'2'read", 10, &[]),
        function("a.c", "run<'a>'write", 0, &[("a.c", "flush'run<'a>", 10)]),
        function("a.c", "flush'run<'a>", 10, &[]),
    ]);
    assert_eq!(ok("stackcollapse", profile), "read;run<'a> 30\nwrite;run<'a>;flush 10\n");
    let haskell =
        callgrind(&[function("a.hs", "main", 0, &[("a.hs", "foldl'", 3)]), function("a.hs", "foldl'", 3, &[])]);
    assert_eq!(ok("stackcollapse", haskell), "main;foldl' 3\n");
}

#[test]
fn a_name_may_first_be_given_as_a_caller_and_an_object_not_at_all() {
    let profile = "events: Ir\nfl=a.c\nfrfn=(1) main\nfn=(2) flush\n1 5\nob=(3)\nfn=(1)\n1 2\n";
    assert_eq!(ok("stackcollapse --strict", profile), "flush 5\nmain 2\n");
}

#[test]
fn xdebugs_runs_add_up_and_its_rounding_makes_no_root() {
    let one_run = xdebug(
        "Time_(10ns)",
        &[function("a.php", "(1) flush", 101, &[]), function("a.php", "(2) {main}", 2, &[("a.php", "(1)", 100)])],
    );
    let appended = format!("\n==== NEW PROFILING FILE ======\n{one_run}").repeat(2);
    assert_eq!(ok("stackcollapse --strict", &appended), "{main} 4\n{main};flush 202\n");
    for format in ["pprof", "speedscope"] {
        assert_eq!(
            ok(&format!("fold-export --to {format} | stackcollapse"), &appended),
            "{main} 40\n{main};flush 2020\n"
        );
    }
    says("stackcollapse", one_run.replace("summary: 9", ""), 0, "cut off");
}

#[test]
fn negative_costs_are_left_out_and_said_to_be() {
    let freeing = xdebug(
        "Memory",
        &[function("a.php", "drop", -64, &[]), function("a.php", "{main}", 80, &[("a.php", "drop", -64)])],
    );
    assert_eq!(
        says("stackcollapse --strict", freeing, 0, "1 negative cost, as of memory that was freed, of -64").out,
        "{main} 80\n"
    );
    let entries = [pstats_entry(&text("f"), -0.25), pstats_entry(&text("g"), 1.0)];
    says(
        "stackcollapse",
        [b"{", &entries.concat()[..], b"0"].concat(),
        0,
        "1 negative time, from the profiler's clock or calibration, of -0.25",
    );
}

fn text(text: &str) -> Vec<u8> {
    [&[b'z', text.len() as u8], text.as_bytes()].concat()
}

fn pstats_entry(name: &[u8], seconds: f64) -> Vec<u8> {
    let time = [&b"g"[..], &seconds.to_le_bytes()].concat();
    [&b")\x03"[..], &text("~"), b"i\0\0\0\0", name, b")\x05i\x01\0\0\0i\x01\0\0\0", &time, &time, b"{0"].concat()
}

#[test]
fn a_code_object_of_any_python_may_stand_for_a_name() {
    let (bytes, tuple, line) = (&b"s\0\0\0\0"[..], &b")\0"[..], &[1, 0, 0, 0][..]);
    let (file, name) = (&text("job.py")[..], &text("<module>")[..]);
    let before_3_11 = [bytes, tuple, tuple, tuple, tuple, tuple, file, name, line, bytes].concat();
    let since_3_11 = [bytes, tuple, tuple, tuple, bytes, file, name, name, line, bytes, bytes].concat();
    for (numbers, rest) in [(4, &before_3_11), (5, &before_3_11), (6, &before_3_11), (5, &since_3_11)] {
        let code = [&b"c"[..], &vec![0; 4 * numbers], rest].concat();
        assert_eq!(ok("stackcollapse", [b"{", &pstats_entry(&code, 2.0)[..], b"0"].concat()), "job.py 2\n");
    }
}

#[test]
fn seconds_are_exported_to_pprof_as_nanoseconds() {
    let profile = fixture("pstats/mill.pstats");
    assert_eq!(
        ok("fold-export --to pprof | stackcollapse --lines", &profile),
        ok("stackcollapse --scale 1e9", &profile)
    );
}

#[test]
fn the_table_that_cprofile_prints_is_refused_with_the_way_out() {
    let table = "  3 function calls in 0.1 seconds\n\n   ncalls  tottime  percall  cumtime  percall filename:lineno(function)\n";
    let run = run("fold-top", table);
    assert!(run.status == 1 && run.err.contains("cProfile -o"), "{run:?}");
}
