//! `fold-top`, `fold-tree`, `fold-flame`, and `fold-view` as text.

use quick_xml::events::Event;
use serde_json::json as value;

use crate::support::{json, ok, on_terminal, says};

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

/// Each box's title, left edge and width, from left to right. The SVG must be well formed.
fn boxes(options: &str, input: impl AsRef<[u8]>) -> Vec<(String, f64, f64)> {
    let svg = ok(&format!("fold-flame --width 120 {options}"), input);
    let (mut reader, mut boxes) = (quick_xml::Reader::from_str(&svg), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().0 == "title" => {
                let title = reader.read_text(tag.name()).unwrap();
                let Event::Empty(rect) = reader.read_event().unwrap() else { panic!("no box") };
                let number = |key: &str| rect.try_get_attribute(key).unwrap().unwrap().value.parse::<f64>().unwrap();
                boxes.push((quick_xml::escape::unescape(&title).unwrap().into_owned(), number("x"), number("width")));
            }
            Event::Eof => break,
            _ => {}
        }
    }
    boxes.sort_by(|a, b| a.1.total_cmp(&b.1));
    boxes
}

#[test]
fn flame_keeps_the_proportions_of_decimals_and_skips_what_is_too_narrow() {
    let expected = [
        ("all (0.0004 s, 100.00%)", 10.0, 100.0),
        ("a 1 (0.0003 s, 75.00%)", 10.0, 75.0),
        ("b (0.0001 s, 25.00%)", 85.0, 25.0),
    ];
    let input = "b 0.00009\nb;thin 0.00001\na 1 0.0003\n";
    assert_eq!(
        boxes("--countname s --minwidth 3", input),
        expected.map(|(title, x, width)| (title.to_owned(), x, width))
    );
}

#[test]
fn a_flame_chart_keeps_the_order_of_time() {
    let names: String =
        boxes("--flamechart", "b 1\na 1\na 1\nb 1\n").iter().skip(1).map(|(title, ..)| &title[..5]).collect();
    assert_eq!(names, "b (1 a (2 b (1 ");
}

#[test]
fn flame_names_stay_text() {
    assert!(
        boxes("--title '<b>&'", b"</text><script>]]>\xff\x01 1\n")[1]
            .0
            .starts_with("</text><script>]]>\u{fffd}\\x01 (")
    );
}

#[test]
fn a_diff_flame_gives_both_weights() {
    assert_eq!(
        boxes("--diff", "a 2 3\ngone 2 0\n")[..2].iter().map(|(title, ..)| &title[..]).collect::<Vec<_>>(),
        ["all (3 samples, 100.00%; was 4, -25.0%)", "a (3 samples, 100.00%; was 2, +50.0%)"]
    );
}

#[test]
fn fg_bin_gets_the_stacks_with_no_shell() {
    assert_eq!(ok("fold-flame --fg-bin sed -- 's/a/$x;y/'", "b 1\na 2\n"), "$x;y 2\nb 1\n");
    assert_eq!(
        says(
            "echo old > f; fold-flame --fg-bin false -o f; s=$?; cat f; exit $s",
            "a 1\n",
            1,
            "false: the program failed"
        )
        .out,
        "old\n"
    );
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
fn a_flame_graph_says_what_it_measures_and_where_a_box_is() {
    let recording = "app 1 1.0: 3000000 cpu-clock:\n\t1 flush (/lib/libdb.so)\n\n";
    let svg = ok("fold-flame", recording);
    assert!(svg.contains(": 3.0 ms of cpu-clock in 1 sample</text>"), "{svg}");
    assert!(svg.contains(r#"data-total="3.0 ms" data-self="3.0 ms""#) && svg.contains(r#"class="module">libdb.so<"#));
    for (line, input) in [("fold-flame --subtitle ''", recording), ("fold-flame", "a;b 1\n")] {
        assert!(!ok(line, input).contains(r#"<text id="subtitle""#));
    }
}
