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
