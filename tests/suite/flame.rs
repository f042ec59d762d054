//! `fold-flame`: the still picture, and what else the file holds. The tests of its script are in `tests/browser`.

use fastrand::Rng;
use quick_xml::events::Event;

use crate::support::{ok, random_folded, says};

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
        [
            "all (3 samples, 100.00%; was 4, -25.0%; self 0 → 0 samples, +0)",
            "a (3 samples, 100.00%; was 2, +50.0%; self 2 → 3 samples, +1)"
        ]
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
fn a_flame_graph_says_what_it_measures() {
    let recording = "app 1 1.0: 3000000 cpu-clock:\n\t1 flush (/lib/libdb.so)\n\n";
    let svg = ok("fold-flame", recording);
    assert!(svg.contains(": 3.0 ms of cpu-clock in 1 sample</text>"), "{svg}");
    for (line, input) in [("fold-flame --subtitle ''", recording), ("fold-flame", "a;b 1\n")] {
        assert!(!ok(line, input).contains(r#"<text id="subtitle""#));
    }
}

#[test]
fn leaving_out_narrow_boxes_moves_no_other() {
    for seed in 0..20 {
        let input = random_folded(&mut Rng::with_seed(seed), true);
        let order = ["", "--flamechart"][seed as usize % 2];
        // The root is 100 pixels wide, and a width is written with two decimals.
        let mut expected = boxes(&format!("{order} --minwidth 0"), &input);
        expected.retain(|&(_, _, width)| width > 5.0);
        assert_eq!(boxes(&format!("{order} --minwidth 5.005%"), &input), expected, "seed {seed}");
    }
}

#[test]
fn the_still_picture_of_a_diff_has_a_legend() {
    assert!(ok("fold-flame --diff", "a 1 2\n").contains("</tspan> self weight grew;"));
    assert!(ok("fold-flame --diff --reverse", "a 1 2\n").contains("</tspan> weight grew;"));
    assert!(!ok("fold-flame", "a 1\n").contains(r#"<text id="legend""#));
}

#[test]
fn the_file_holds_the_frames_that_are_too_narrow_to_draw() {
    let svg = ok("fold-flame", "main;wide 1000000\nmain;sliver 1\n");
    assert!(!svg.contains("<title>sliver") && svg.contains("\nsliver\t"));
}

#[test]
fn the_file_does_not_hold_what_a_filter_has_removed() {
    let input = "main;public 100\nmain;confidential;public 1\n";
    assert!(ok("fold-flame", input).contains("confidential"));
    for filter in ["--hide conf", "--ignore conf", "--rename 'conf.*' x", "--min 2", "--max-depth 1"] {
        assert!(!ok(&format!("fold-flame {filter}"), input).contains("confidential"), "{filter}");
    }
}

#[test]
fn a_stack_that_overflowed_gives_a_small_file_that_says_what_is_not_drawn() {
    let svg = ok("fold-flame", format!("{}tip 1\n", "recurse;".repeat(499_999)));
    assert_eq!(svg.matches("<title>recurse").count(), 2000);
    assert!(svg.contains(">Frames deeper than 2,000 are not drawn.") && svg.len() < 1_000_000);

    let svg = ok("fold-flame", format!("{}tip 1\n", "recurse;".repeat(1999)));
    assert!(svg.contains("<title>tip") && !svg.contains(r#"<text id="undrawn""#));
}

#[test]
fn the_data_comes_in_pieces_that_an_image_viewer_accepts() {
    let svg = ok("fold-flame", String::from_iter((0..50_000).map(|number| format!("main;function{number} 1\n"))));
    let longest_text = svg.split("<metadata").skip(1).map(|element| element.find('<').unwrap()).max().unwrap();
    assert!(svg.len() > 1_000_000 && longest_text < 100_000);
}
