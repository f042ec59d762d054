//! `fold-diff`.

use crate::support::{json, ok, says};

/// A command line that compares stdin, as AFTER, with `before`.
fn against(before: &str, options: &str) -> String {
    format!("fold-diff {options} <(printf '{before}') -")
}

const BEFORE: &str = r"main;parse;lex 200\nmain;draw 700\nmain;old 50\nmain;log 50\n";
const AFTER: &str = "main;parse;lex 600\nmain;draw 1238\nmain;fresh 60\nmain;log 102\n";

#[test]
fn folded_output_has_both_weights() {
    assert_eq!(
        ok(&against(r"b 2\na;0x1f 1\n", "-n -s"), "a;0xAB 5\nc 5\n"),
        "a;0x... 3.333333333 5\nb 6.666666667 0\nc 0 5\n"
    );
}

#[test]
fn functions_are_ranked_from_grown_to_shrunk() {
    let rows = |options| {
        let report = json(&against(BEFORE, &format!("--to json {options}")), AFTER);
        let row = |row: &serde_json::Value| {
            format!("{} {} {}", row["name"], row["total_change"], row["status"]).replace('"', "")
        };
        report["rows"].as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(", ")
    };
    let tested =
        "lex 10 changed, parse 10 changed, fresh 3 new, log 0.1 noise, main 0 noise, old -5 gone, draw -8.1 changed";
    assert_eq!(rows("--sample-weight 1"), tested);
    assert_eq!(rows(""), tested.replace("0.1 noise", "0.1 changed"));
    assert_eq!(rows("--sample-weight 50 --limit 2"), "lex 10 noise, draw -8.1 noise");
}

#[test]
fn reports_open_with_both_totals_and_say_if_noise_was_not_tested() {
    for format in ["table", "markdown"] {
        let report = ok(&against(BEFORE, &format!("--to {format} --limit 4")), AFTER);
        assert!(report.starts_with("Total 1,000 before, 2,000 after: +100.0%"), "{report}");
        assert!(
            ["+10.00", "-8.10", "gone", "(3 more)", "No test for sampling noise"]
                .iter()
                .all(|words| report.contains(words)),
            "{report}"
        );
    }
}

#[test]
fn gates_trip_only_above_their_bound() {
    assert_eq!(says(&against(BEFORE, "--fail-share-above 9.9"), AFTER, 3, "`lex` +10.0").out.lines().count(), 5);
    ok(&against(BEFORE, "--fail-share-above 10"), AFTER);
    ok(&against(BEFORE, "--fail-share-above 5 --sample-weight 50"), AFTER);
    says(&against(BEFORE, "--fail-weight-above 99%"), AFTER, 3, "grew by 100.0%");
    ok(&against(BEFORE, "--fail-weight-above 100%"), AFTER);
}

#[test]
fn a_real_regression_ranks_first() {
    let report = json("fold-diff --to json $S/indexer.perf.gz $S/indexer-slower.perf.gz", "");
    assert_eq!(
        (&report["rows"][0]["name"], &report["rows"][0]["status"]),
        (&"search::checksum".into(), &"changed".into())
    );
}

#[test]
fn both_sides_must_be_there_and_comparable() {
    says(&against("a 1", ""), "", 1, "stdin: the profile is empty");
    says("fold-diff $F/perf/basic.txt $F/trace/basic.json", "", 1, "microseconds");
    says("fold-diff - -", "", 2, "only one");
    says("fold-diff -", "", 2, "two profiles");
}

#[test]
fn a_gate_trips_even_if_nobody_reads_the_report() {
    says(&format!("(sleep 0.2; {}) | true", against(BEFORE, "--fail-weight-above 1")), AFTER, 3, "grew");
}

/// Five runs a side, in which `noisy` wanders and `parse` grows by `growth`.
fn runs(options: &str, growth: u32) -> String {
    let side = |growth: u32, noise: [u32; 5]| {
        noise
            .map(|noise| format!(r"<(printf 'main;load;parse {}\nmain;noisy {noise}\n')", 500 + growth + noise % 7))
            .join(" ")
    };
    format!(
        "fold-diff {options} --before {} --after {}",
        side(0, [400, 700, 500, 300, 600]),
        side(growth, [800, 500, 700, 400, 600])
    )
}

#[test]
fn growth_beyond_the_spread_between_runs_trips_and_names_the_innermost() {
    ok(&runs("--fail-growth-above 2% --fail-share-above 2 --fail-weight-above 2%", 0), "");
    let said = says(&runs("--fail-growth-above 2%", 100), "", 3, "1 function grew").err;
    assert!(said.ends_with(": `parse` +9.9%\n"), "{said}");
    ok(&runs("--fail-growth-above 10%", 100), "");
}

#[test]
fn the_table_of_runs_has_what_changed_and_one_line_for_the_rest() {
    let table = ok(&runs("--to table", 100), "");
    let lines = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert!(lines[0].contains("which is noise; means of 5 and 5 runs"), "{table}");
    assert!(lines[3].starts_with("503 602.2 +99.2 ±") && lines[3].ends_with("parse"), "{table}");
    assert!(lines[4].starts_with("500 600 (3 functions"), "{table}");
    let row = &json(&runs("--to json", 100), "")["rows"][1];
    let interval = |end: usize| row["self_weight_interval"][end].as_f64().unwrap();
    assert!(row["name"] == "parse" && 90.0 < interval(0) && interval(0) < 99.2 && 99.2 < interval(1), "{row}");
}

#[test]
fn a_speed_up_and_moved_lines_do_not_trip_the_growth_gate() {
    let before = r"parse (a.py:3) 500\nemit (a.py:9) 500\n";
    says(&against(before, "--fail-growth-above 2%"), "parse (a.py:4) 100\nemit (a.py:10) 500\n", 0, "one run a side");
}

#[test]
fn gates_judge_the_weights_as_they_were_read() {
    says(&against("a 100", "--min 60% --fail-weight-above 10%"), "a 100\nb 50\nc 50\n", 3, "100.0%");
    ok(&against(r"a 50\nb 50\n", "--scale 1000 --sample-weight 1 --fail-share-above 5"), "a 56\nb 44\n");
    ok(&against(r"a;c 100\nb 100\n", "--sample-weight 1 --fail-share-above 5"), "a;c 92\na 20\nb 88\n");
    let converted = |stacks: &str| format!("<(printf '{stacks}' | fold-export --to speedscope)");
    let sides = [converted(r"a 500\nb 500\n"), converted(r"a 900\nb 100\n")].join(" ");
    says(&format!("fold-diff --sample-weight 1 --fail-share-above 5 {sides}"), "", 3, "`a`");
}

#[test]
fn a_baseline_saved_as_pprof_keeps_its_unit_and_its_counts() {
    let report =
        |before: &str| ok(&format!("fold-diff --to table --before {before} --after $S/indexer-slower.perf.gz"), "");
    assert_eq!(report("<(fold-export --to pprof $S/indexer.perf.gz)"), report("$S/indexer.perf.gz"));
}

const GATES: &str = "-q -o /dev/null --sample-weight 1 --fail-growth-above 5% --fail-share-above 5";

#[test]
fn the_same_work_under_other_names_trips_no_check() {
    for (before, after) in [
        ("main;scan.isra.0", "main;scan.constprop.2.cold"),
        ("main;memcpy@GLIBC_2.2.5", "main;memcpy@@GLIBC_2.14"),
        ("load (/ci/7/db.py:3)", "load (/ci/8/db.py:9)"),
        ("py::load:/ci/7/db.py", "py::load:/ci/8/db.py"),
        ("tid:7;main", "tid:8;main"),
        ("thread (7);main", "thread (8);main"),
    ] {
        says(&against(&format!("{before} 900"), GATES), format!("{after} 900\n"), 0, "");
    }
}

#[test]
fn functions_that_only_look_alike_stay_apart() {
    for [first, second] in [["db.Pool", "db.Pool.cold"], ["run (/a/job.py:1)", "run (/b/job.py:1)"]] {
        let line = against(&format!(r"{first} 900\n{second} 100\n"), GATES);
        says(&line, format!("{first} 100\n{second} 900\n"), 3, second.split(':').next().unwrap());
    }
}

#[test]
fn no_check_judges_a_process_but_a_function_of_its_name_is_judged() {
    let perf =
        |process: &str, function: &str| format!("{process} 7 1.0: 1 cycles:\n\t10 {function} (/app)\n\n").repeat(100);
    says(&against(&perf("old", "scan"), GATES), perf("new", "scan"), 0, "");
    says(&against(&perf("sort", "scan"), GATES), perf("sort", "sort"), 3, "`sort`");
}

#[test]
fn by_names_the_frames_of_folded_output() {
    let line = against(r"f.isra.0 (/1/a.c:3) 2\nf (/1/a.c:4) 3\n", "--by function");
    assert_eq!(ok(&line, "f (/2/a.c:9) 7\n"), "f (/2/a.c) 5 7\n");
}

#[test]
fn memory_in_any_format_is_compared_by_its_growth() {
    let pprof = "fold-export -q --symfs $F/perf-data/root --to pprof $F/jemalloc/basic.heap";
    let report = json(&format!("fold-diff --to json <({pprof} --focus bake) <({pprof})"), "");
    assert_eq!(report["rows"][0]["name"], "work");
    assert_eq!(report["rows"][0]["self_weight_change"], 100);
}

#[test]
fn every_raw_column_of_a_table_of_weights_names_the_unit() {
    let sides = "--before $S/indexer.perf.gz --after $S/indexer-slower.perf.gz";
    let table = ok(&format!("fold-diff --to table --unit raw {sides}"), "");
    for heading in ["before", "after", "change", "margin", "with callees"] {
        assert!(table.contains(&format!("{heading} (ns)")), "{table}");
    }
}
