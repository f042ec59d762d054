//! `fold-top`, `fold-tree`, and `fold-view` as text.

use serde_json::json as value;

use crate::support::{json, ok, on_terminal};

const STACKS: &str = "main;a;a 1500.5\nmain;b 2000\nmain;a;b 499.5\n";

#[test]
fn top_aligns_its_columns() {
    let table = "\
Total 4,000; 3 names

   self  self%    total  total%            name
2,499.5  62.5%  2,499.5   62.5%  █████     b
1,500.5  37.5%  2,000     50.0%  ███       a
    0     0.0%  4,000    100.0%            main
";
    assert_eq!(ok("fold-top", STACKS), table);
    assert!(ok("fold-top --scale 1e-6 $F/perf/basic.txt", "").starts_with("Total 0.0015 milliseconds"));
}

#[test]
fn top_sorts_limits_groups_and_times() {
    assert_eq!(ok("fold-top --to tsv --sort total -n 1", STACKS), "self\ttotal\tname\n0\t4000\tmain\n");
    let places = "f (a.py:1);f (a.py:2);b.py:g:7;h 2\n";
    assert_eq!(ok("fold-top --to tsv --by function --sort name | cut -f 3", places), "name\nf (a.py)\ng (b.py)\nh\n");
    assert_eq!(ok("fold-top --to tsv --by file --sort name | cut -f 3", places), "name\n[unknown]\na.py\nb.py\n");
    assert_eq!(json("fold-top --to json --interval 10ms", STACKS)["rows"][0]["self_seconds"], 24.995);
    assert_eq!(json("fold-top --to json --interval 10ms $F/perf/basic.txt", "")["rows"][0]["self_seconds"], 0.01);
}

#[test]
fn names_stay_text_in_tsv_and_markdown() {
    assert_eq!(ok("fold-top --to tsv", "=SUM(A1)\tx 1\n"), "self\ttotal\tname\n1\t1\t'=SUM(A1)\\tx\n");
    assert!(ok("fold-top --to markdown", "a|b`c<d>[e](f) 1\n").ends_with("| a\\|b\\`c&lt;d&gt;\\[e\\](f) |\n"));
}

#[test]
fn long_names_give_way_only_on_a_terminal() {
    let line = format!("echo 'begin<{}>::end 1' | fold-top", "x".repeat(200));
    assert!(ok(&line, "").contains(&"x".repeat(200)));
    let shown = on_terminal(&format!("{line} --color never"), 80).1;
    let row = shown.lines().last().unwrap();
    assert!(
        row.chars().count() == 80 && row.contains("begin<x") && row.contains('…') && row.ends_with("x>::end"),
        "{row}"
    );
    assert!(on_terminal(&line, 80).1.contains("\x1b[38;5;196m100.0%"));
}

#[test]
fn tree_sums_what_it_leaves_out() {
    let tree = "\
Total 1,003

total       %             self  name
1,003  100.0%  ########      0  main
1,000   99.7%  ########  1,000  + big
    3    0.3%                   ` (2 more)
";
    assert_eq!(ok("fold-tree --ascii", "main;tiny 1\nmain;big 1000\nmain;small 2\n"), tree);
}

#[test]
fn tree_as_json_is_heaviest_first() {
    let node = |name, own, total, children| value!({"name": name, "self": own, "total": total, "children": children});
    let expected =
        value!({"total": 6, "children": [node("b", 1, 4, vec![node("c", 3, 3, vec![])]), node("a", 2, 2, vec![])]});
    assert_eq!(json("fold-tree --to json", "a 2\nb;c 3\nb 1\n"), expected);
}

#[test]
fn into_a_pipe_the_viewer_prints_the_graph_as_text() {
    let expected = "\
Total 100; a column is 2.5%
[all                             100.0%]
[main                            100.0%]
[app::Parser::parse    ][draw  ]....
[lex  30.0%]
";
    let tiny: String = (0..10).map(|number| format!("main;f{number} 1\n")).collect();
    let shown = ok(
        "fold-view --width 40",
        format!("main;app::Parser::parse;lex 30\nmain;app::Parser::parse 30\nmain;draw 20\nmain 10\n{tiny}"),
    );
    assert_eq!(shown, expected);
}

#[test]
fn bare_numbers_of_time_have_their_unit_in_the_header() {
    let header = |line: &str| ok(&format!("R=$S/indexer.perf.gz; {line} | sed -n 3p | tr -s ' '"), "");
    assert_eq!(header("fold-top $R").trim(), "self (ns) self% total (ns) total% name");
    assert_eq!(header("fold-tree $R").trim(), "total (ns) % self (ns) name");
    assert!(header("fold-diff --to table $R $R").contains("total before (ns) total after (ns)"));
    for flags in ["--count", "--unit ms"] {
        assert_eq!(header(&format!("fold-top {flags} $R")).trim(), "self self% total total% name");
    }
}
