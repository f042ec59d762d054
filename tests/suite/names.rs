//! A frame's function, file, line and module are what its reader knew, and bare text is taken apart in one way.

use crate::support::ok;

fn jit_sample(name: &str) -> String {
    format!("node 9 5.0: 1 cpu-clock:\n\t1000 {name}+0x10 (/tmp/perf-9.map)\n\n")
}

/// The name of the row with most self weight.
fn hottest(by: &str, input: &str) -> String {
    let table = ok(&format!("fold-top -q --by {by} --to tsv"), input);
    table.lines().nth(1).unwrap().rsplit('\t').next().unwrap().into()
}

#[test]
fn a_jit_name_has_its_function_and_file_in_a_recording_and_in_folded_text() {
    for (name, function, file) in [
        ("JS:*walk /srv/tree.js:40:7", "JS:*walk (/srv/tree.js)", "/srv/tree.js"),
        ("JS:~get size /srv/my app/set.js:3:11", "JS:~get size (/srv/my app/set.js)", "/srv/my app/set.js"),
        ("JS:^emit node:events:470:44", "JS:^emit (node:events)", "node:events"),
        ("LazyCompile:*tick timers.js:12", "LazyCompile:*tick (timers.js)", "timers.js"),
        ("py::grind:/srv/mill.py", "py::grind:/srv/mill.py", "/srv/mill.py"),
        ("RegExp:^(a|b) (c:1)", "RegExp:^(a|b) (c:1)", "[unknown]"),
    ] {
        for input in [jit_sample(name), format!("{name} 1\n")] {
            assert_eq!([hottest("function", &input), hottest("file", &input)], [function, file]);
        }
    }
}

#[test]
fn a_pattern_keeps_its_brackets_and_arrows() {
    assert_eq!(ok("stackcollapse --names short", jit_sample("RegExp:(?<a>x)->y")), "node;RegExp:(?<a>x)->y 1\n");
}

#[test]
fn the_names_of_slices_and_threads_hold_no_file() {
    let trace = r#"[{"ph":"M","name":"thread_name","pid":1,"tid":1,"args":{"name":"pool (io:2)"}},
        {"ph":"X","name":"load (cold:1)","ts":1,"dur":5,"pid":1,"tid":1}]"#;
    assert_eq!(hottest("function", trace), "load (cold:1)");
    assert_eq!(ok("fold-top -q --by file --to tsv", trace).lines().count(), 2);
}

#[test]
fn a_pprof_export_has_true_names_and_positions_in_their_own_fields() {
    let recording = "app 9 5.0: 1 cpu-clock:\n\t1000 hash<[u8; 4]>+0x10 (/bin/app)\n  hash.rs:7\n\n";
    let export = "fold-export --lines --to pprof";
    assert_eq!(ok(&format!("{export} | gzip -d | grep -acF 'hash<[u8; 4]>'"), recording), "1\n");
    assert_eq!(ok(&format!("{export} | stackcollapse"), recording), "app;hash<[u8: 4]> 1\n");
    assert_eq!(ok(&format!("{export} | stackcollapse --lines"), recording), "app;hash<[u8: 4]> (hash.rs:7) 1\n");
}

#[test]
fn a_renamed_frame_keeps_its_file_unless_its_new_text_gives_another() {
    let recording = "app 9 5.0: 1 cpu-clock:\n\t1000 parse+0x10 (/bin/app)\n  src/lex.c:7\n\n";
    assert_eq!(hottest("file --rename parse read", recording), "src/lex.c");
    assert_eq!(hottest("file --lines --rename src/ lib/", recording), "lib/lex.c");
}
