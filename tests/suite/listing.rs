//! `fold-top --list`.

use serde_json::json;

use crate::support::{json, ok, on_terminal, says};

const MILL: &str = "--count --symfs $F/perf-data/root --source $F/perf-data/source $F/perf-data/mill.data";

/// Each line with weight, as `self total name file line`.
fn weights(flags: &str, input: &str) -> Vec<String> {
    let rows = ok(&format!("fold-top --to tsv {flags} | cut -f 1-5"), input);
    rows.lines().skip(1).map(|row| row.replace('\t', " ")).collect()
}

#[test]
fn a_line_counts_what_it_calls_and_a_function_that_was_always_inlined_is_listed() {
    let expected = ["0 6 grind /srv/demo/mill.c 8", "6 6 turn /srv/demo/mill.c 7"];
    assert_eq!(weights(&format!("--list 'grind|turn' {MILL}"), ""), expected);
    let text = ok(&format!("fold-top --list grind {MILL}"), "");
    assert!(text.contains("▶ 8  APART void grind(void) { turn(20000000); flour++; }  → turn\n"), "{text}");
}

#[test]
fn recursion_counts_once_for_each_stack() {
    let stacks = "walk (t.py:3);walk (t.py:3);walk (t.py:5) 4\nwalk (t.py:3);leaf (t.py:9) 1\n";
    assert_eq!(weights("--list walk", stacks), ["0 5 walk t.py 3", "4 4 walk t.py 5"]);
    let listing = &json("fold-top --list walk --to json", stacks)["listings"][0];
    assert_eq!(
        [&listing["self"], &listing["total"], &listing["lines"][0]["text"]],
        [&json!(4), &json!(5), &json!(null)]
    );
}

#[test]
fn callgrind_has_a_cost_for_each_line_and_for_code_from_another_file() {
    let profile = "events: Ir\nfl=a.c\nfn=main\n3 5\n4 2\ncfn=f\ncalls=1 10\n5 20\nfn=f\n10 8\nfi=b.h\n7 12\n";
    let expected = ["5 5 main a.c 3", "2 2 main a.c 4", "0 20 main a.c 5", "12 12 f b.h 7", "8 8 f a.c 10"];
    assert_eq!(weights("--list .", profile), expected);
}

#[test]
fn v8_s_ticks_give_lines_and_its_address_gives_the_file() {
    let profile = r#"{"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
        {"id": 2, "callFrame": {"functionName": "sum", "url": "file:///srv/my%20app/a.js", "lineNumber": 0},
         "positionTicks": [{"line": 2, "ticks": 3}, {"line": 3, "ticks": 1}]}],
        "samples": [2, 2, 2, 2], "timeDeltas": [10, 10, 10, 10]}"#;
    let line = "mkdir 'my app'; printf 'one\ntwo\nthree\n' > 'my app/a.js'; fold-top --list sum --source . --to tsv";
    assert_eq!(ok(&format!("{line} | cut -f 1,5,6"), profile), "self\tline\ttext\n3\t2\ttwo\n1\t3\tthree\n");
}

#[test]
fn a_java_class_is_found_by_its_package() {
    let line = "mkdir -p src/org/db src/org/web; echo right > src/org/db/Log.java; echo wrong > src/org/web/Log.java; \
        echo wrong > src/Log.java; fold-top --list flush --source src --to tsv | cut -f 6";
    assert_eq!(ok(line, "org.db.Log.flush (Log.java:1) 1\n"), "text\nright\n");
    let text = ok("fold-top --list grind --source $F/jfr/source $F/jfr/mill.gz", "");
    assert!(text.contains("▶ 9  static void grind()"), "{text}");
}

#[test]
fn cold_stretches_are_left_out() {
    let text = ok("seq -f 'text %g' 100 > a.c; fold-top --list f", "f (a.c:10) 1\nf (a.c:60) 3\n");
    let shown = Vec::from_iter(text.lines().filter_map(|line| line.rsplit_once("text ")).map(|(_, number)| number));
    assert_eq!(shown.join(" "), "7 8 9 10 11 12 13 57 58 59 60 61 62 63");
    assert!(text.contains('⋮') && text.contains("▶ 60"), "{text}");
}

#[test]
fn source_stays_text_and_only_a_regular_file_is_read() {
    let (_, shown) = on_terminal(
        "cd $(mktemp -d); printf 'a\\033[2Jb\\n' > a.c; echo 'f (a.c:1) 1' | fold-top --list f; rm -r \"$PWD\"",
        100,
    );
    assert!(shown.contains(r"a\x1b[2Jb") && !shown.contains("\x1b[2J"), "{shown}");
    says("mkfifo a.c; timeout 20 fold-top --list f", "f (a.c:1) 1\n", 0, "cannot read a.c; pass --source");
}

#[test]
fn what_cannot_be_listed_is_named() {
    says("fold-top --list f", "main;f 1\n", 1, "no frame has a source line");
    says("fold-top --list g", "f (a.c:1) 1\n", 1, "no function matches `g`");
    says("fold-top --list memcpy", "f (a.c:1);memcpy 1\n", 1, "no source lines are known for `memcpy`");
    says("echo one > a.c; fold-top --list f", "f (a.c:9) 1\n", 0, "a.c has no line 9");
    says("fold-top --list f --source nowhere", "f (a.c:9) 1\n", 1, "nowhere");
}

#[test]
fn a_source_that_is_newer_than_its_program_is_shown_with_a_note() {
    let copy = "cp -r $F/perf-data/root . && cp $F/perf-data/source/mill.c root/srv/demo";
    let list = "fold-top --list grind --symfs root $F/perf-data/mill.data";
    let aged = says(&format!("{copy} && touch -t 200001010000 root/srv/demo/mill && {list}"), "", 0, "mill.c is newer");
    assert!(aged.out.contains("APART void grind"), "{}", aged.out);
    assert!(!says(&format!("{copy} && {list}"), "", 0, "").err.contains("newer"));
}

#[test]
fn a_source_with_another_checksum_is_not_shown() {
    let heap = "heap_v2/1\n@ 0x400159\n  t*: 1: 64 [0: 0]\nMAPPED_LIBRARIES:\n00400000-00401000: /checksum\n";
    let list = "fold-top --list _start --to json --symfs $F/perf-data/more --source .";
    let text = |edit: &str| {
        let listed = says(&format!("sed '{edit}' $F/perf-data/source/checksum.c > checksum.c; {list}"), heap, 0, "");
        let report: serde_json::Value = serde_json::from_str(&listed.out).unwrap();
        (
            report["listings"][0]["lines"].as_array().unwrap().last().unwrap()["text"].clone(),
            listed.err.contains("checksum.c is not the version"),
        )
    };
    assert_eq!(text(""), (json!("void _start(void) { _start(); }"), false));
    assert_eq!(text("s/void)/)/"), (json!(null), true));
}
