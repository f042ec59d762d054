//! For every fixture and every `--by`, the tools give each function the same self and total weight.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use regex::Regex;
use serde_json::Value;

use crate::export::Pprof;
use crate::support::{json, ok, root, run};
use crate::view::Session;

const GROUPINGS: [&str; 4] = ["frame", "function", "file", "module"];

/// The self and total weight of each row, by its name.
type Figures = BTreeMap<String, [f64; 2]>;

/// Returns the arguments that read each fixture, with and without source positions in its frames' names.
fn inputs() -> Vec<String> {
    let list = |folder: PathBuf| BTreeSet::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    let files = list(root().join("tests/fixtures")).into_iter().flat_map(list);
    let fixtures = files.filter(|path| path.is_file() && path.extension().unwrap() != "folded");
    let inputs =
        Vec::from_iter(fixtures.flat_map(|path| ["", "--lines"].map(|flag| format!("-q {flag} '{}'", path.display()))));
    assert!(inputs.len() > 80);
    inputs
}

fn rows(report: &Value, number: impl Fn(&Value) -> &Value) -> Figures {
    let row = |row: &Value| {
        (row["name"].as_str().unwrap().into(), ["self", "total"].map(|key| number(&row[key]).as_f64().unwrap()))
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

fn fold_top(input: &str, by: &str) -> Figures {
    rows(&json(&format!("fold-top --to json --by {by} {input}"), ""), |weight| weight)
}

#[test]
fn fold_diff_agrees_with_fold_top() {
    for input in inputs() {
        let file = &input[input.find('\'').unwrap()..];
        for by in GROUPINGS {
            let diff = json(&format!("fold-diff --to json --by {by} {input} {file}"), "");
            let top = fold_top(&input, by);
            assert_eq!(rows(&diff, |sides| &sides[0]), top, "before, by {by}: {input}");
            assert_eq!(rows(&diff, |sides| &sides[1]), top, "after, by {by}: {input}");
        }
    }
}

/// Adds up an export as pprof would, and returns each row's name with its shares of the whole.
fn pprof_shares(export: &Pprof, by: &str) -> Vec<(String, [f64; 2])> {
    let key = |[function, file, line, module]: &[String; 4]| {
        let or_unknown = |name: &str| if name.is_empty() { "[unknown]".to_owned() } else { name.to_owned() };
        match by {
            "frame" => [function.clone(), file.clone(), line.clone()],
            "function" => [function.clone(), file.clone(), String::new()],
            "file" => [or_unknown(file), String::new(), String::new()],
            _ => [or_unknown(module.rsplit('/').next().unwrap()), String::new(), String::new()],
        }
    };
    let stacks = export.stacks();
    let whole: u64 = stacks.iter().map(|(_, weight)| weight).sum();
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for (stack, weight) in stacks.iter().filter(|(_, weight)| *weight > 0) {
        sums.entry(key(&stack[0])).or_default()[0] += weight;
        for name in BTreeSet::from_iter(stack.iter().map(key)) {
            sums.entry(name).or_default()[1] += weight;
        }
    }
    sums.into_iter().map(|([name, ..], sums)| (name, sums.map(|sum| sum as f64 / whole as f64))).collect()
}

/// pprof keeps every file and line, so its rows are those of `--lines`. It may hold the weights in a smaller unit.
#[test]
fn the_pprof_export_agrees_with_fold_top() {
    for input in inputs().iter().filter(|input| input.contains("--lines")) {
        let export = run(&format!("fold-export --to pprof {input} || fold-export --to pprof --scale 1e9 {input}"), "");
        let export = Pprof::decode(&export.bytes);
        for by in GROUPINGS {
            let top = fold_top(input, by);
            let whole: f64 = top.values().map(|[own, _]| own).sum();
            let mut unmatched = Vec::from_iter(top);
            let mut exported = pprof_shares(&export, by);
            // A long name goes first, so that a part of it cannot take its row.
            exported.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
            for (name, shares) in exported {
                let is_same = |(row, figures): &(String, [f64; 2])| {
                    row.replace(';', ":").contains(&name.replace(';', ":"))
                        && figures.iter().zip(shares).all(|(weight, share)| (weight / whole - share).abs() < 1e-6)
                };
                let row = unmatched.iter().position(is_same);
                unmatched
                    .remove(row.unwrap_or_else(|| panic!("by {by}: {input}: no {name} {shares:?} in {unmatched:?}")));
            }
            assert_eq!(unmatched, [], "by {by}: {input}");
        }
    }
}

/// Returns the name of each row of a table for people, with its self weight and share, and its total weight and share.
fn shown_rows(table: &str) -> BTreeMap<String, [String; 4]> {
    let row = Regex::new(r"^ *(\d.*?) +([\d.]+%) +(\d.*?) +([\d.]+%) [ ▏▎▍▌▋▊▉█]+(.+)").unwrap();
    // The viewer rounds a weight with a fraction to four digits.
    let rounded = |cell: &str| match cell.replace(',', "").parse::<f64>() {
        Ok(number) if cell.contains('.') => format!("{number:.3e}"),
        Ok(number) if number < 1000.0 => format!("{number:.3e}"),
        _ => cell.to_owned(),
    };
    let cells = table.lines().filter_map(|line| row.captures(line));
    cells.map(|cells| (cells[5].trim_end().to_owned(), [1, 2, 3, 4].map(|column| rounded(&cells[column])))).collect()
}

#[test]
fn the_viewers_table_agrees_with_fold_top() {
    for input in inputs() {
        let top = |by: &str| shown_rows(&ok(&format!("fold-top -n 0 --unit auto --by {by} {input}"), ""));
        let by_frame = top("frame");
        assert!(!by_frame.is_empty(), "{input}");
        let mut viewer = Session::of_size(&format!("fold-view {input}"), root(), by_frame.len() as u16 + 30, 500);
        viewer.expect("", "q quit");
        while viewer.screen_after("").contains("reading…") {}
        assert_eq!(shown_rows(&viewer.screen_after("2")), by_frame, "{input}");

        let mut not_offered = BTreeSet::from(["function", "file", "module"]);
        loop {
            let screen = viewer.screen_after("b");
            let heading = screen.lines().find(|line| line.contains("▾ self")).unwrap();
            let by = match heading.split_whitespace().last().unwrap() {
                "function" => break,
                "joined" => "function",
                by => by,
            };
            assert_eq!(shown_rows(&screen), top(by), "by {by}: {input}");
            not_offered.remove(by);
        }
        // The viewer leaves out only the groupings that would tell nothing.
        for by in not_offered {
            let rows = top(by);
            assert!(
                if by == "function" { rows == by_frame } else { rows.keys().eq(["[unknown]"]) },
                "by {by}: {input}"
            );
        }
        viewer.quit();
    }
}
