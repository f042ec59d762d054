//! Folded text, and `fold-filter`'s steps.

use crate::support::{ok, run, says};

const STACKS: &str = "main;run;run;parse;read 4\nmain;draw 2\ngc 1\n";

#[test]
fn each_step_does_its_job() {
    for (steps, folded) in [
        ("-e 'un;pa[a-z]'", "un;par 4\n"),
        ("-e 'main;(?P<keep>.*)'", "run;run;parse;read 4\ndraw 2\n"),
        ("-e 'parse.*$'", "parse;read 4\n"),
        ("--focus '^draw$'", "main;draw 2\n"),
        ("-i --ignore MAIN", "gc 1\n"),
        ("--hide 'r|gc'", "main 6\n[hidden] 1\n"),
        ("--show 'main|gc'", "main 6\ngc 1\n"),
        ("--show-from run", "run;run;parse;read 4\n"),
        ("--prune-from run", "main;run 4\nmain;draw 2\ngc 1\n"),
        ("--rename '^(r)un$' '${1}x' --rename 'main|parse|draw' ''", "rx;rx;read 4\n[hidden] 2\ngc 1\n"),
        ("-F --rename c '$1;' --focus g", "g$1: 1\n"),
        ("--fold-recursion --min 50%", "main;run;parse;read 4\n"),
        ("--reverse --max-depth 1 --sort name", "draw 2\ngc 1\nread 4\n"),
        ("--max-depth 2 --reverse --prefix host --reverse --min 2", "main;run;host 4\nmain;draw;host 2\n"),
    ] {
        assert_eq!(ok(&format!("fold-filter {steps}"), STACKS), folded, "{steps}");
    }
}

#[test]
fn python_spellings_work() {
    for (pattern, kept) in [
        (r"\<module\>", "<module>"),
        (r"{lambda\(\)#1}", "{lambda()#1}"),
        (r"(?<=;)a{,2}\Z", "aa"),
        (r"(?P<x>a)(?P=x)", "aa"),
        (r"[[<]m(?#note)\157", "<mo"),
        (r"a++$", "aa"),
    ] {
        assert_eq!(
            ok(&format!("fold-filter -e '{pattern}'"), "<module>;{lambda()#1};aa 1\n"),
            format!("{kept} 1\n"),
            "{pattern}"
        );
    }
    assert_eq!(ok("fold-filter -e 'a*+a'", "aa 1\n"), "");
}

#[test]
fn a_dot_is_one_character_or_one_stray_byte() {
    assert_eq!(run("fold-filter -e 'f.;..'", b"caf\xe9;\xc3\xa9\xffx 1\n").bytes, b"f\xe9;\xc3\xa9\xff 1\n");
    assert_eq!(ok("fold-filter --focus '^..$'", "é 1\n"), "");
}

#[test]
fn weights_are_exact() {
    let input = "a 0.1\na 0.2\nb 1.5e-3\nc 18446744073709551615\nc 1\nd 0.0000000016\ne 0\n  7\n";
    assert_eq!(ok("fold-filter", input), "a 0.3\nb 0.0015\nc 18446744073709551616\nd 0.000000002\n[unknown] 7\n");
    assert_eq!(ok("fold-filter --scale 1e-12", "a 2500000\n"), "a 0.0000025\n");
    says("fold-filter", "a 1\nb 1e60\n", 1, "stdin:2: a weight");
    says("fold-filter", "a 1e29\nb 1e29\n", 1, "stdin:2: a weight");
}

#[test]
fn a_line_without_a_weight_is_counted_and_named() {
    let run = says("fold-filter", "a 1\nmain;f2\nb -3\n", 0, "stdin:2: skipped: the line does not end in a weight");
    assert!(run.out == "a 1\n" && run.err.contains("2 such places"));
    says("fold-filter", "a 1,5\n", 1, "comma");
}

#[test]
fn two_weights_are_never_guessed() {
    assert_eq!(says("fold-filter", "a;x 1 2\n", 0, "second weight").out, "a;x 1 2\n");
    assert_eq!(ok("fold-filter --diff --max-depth 1", "a;x 1 2\na;y 0 5\nb 0 0\n"), "a 1 7\n");
}

#[test]
fn names_in_folded_input_change_only_on_request() {
    let input = "f<int>(int)_[k];main (a.py:3) 1\n";
    assert_eq!(ok("fold-filter", input), input);
    assert_eq!(ok("fold-filter --names short", input), "f_[k];main (a.py:3) 1\n");
}

#[test]
fn no_merge_writes_before_the_input_ends() {
    // The writer goes on only once the reader has had a line.
    let line = "mkfifo go; (printf 'p;q 1\\np;q 2\\nb 1\\n'; read < go; echo 'a 1') | fold-filter --no-merge | (read l; echo $l; echo > go; cat)";
    assert_eq!(ok(&format!("timeout 20 bash -c \"{}\"", line.replace('$', "\\$")), ""), "p;q 3\nb 1\na 1\n");
}

#[test]
fn no_merge_is_right_after_it_has_forgotten_its_frames() {
    let input: String = (0..150_000).map(|line| format!("main;skip;function_{} 1\n", line / 2)).collect();
    let expected: String = (0..75_000).map(|line| format!("main;function_{line} 2\n")).collect();
    assert!(ok("fold-filter --no-merge --hide skip -e 'main.*'", input) == expected);
}

#[test]
fn inpath_writes_beside_the_input_and_prints_five_counts() {
    let run = run("cat > a.1.txt; fold-filter --inpath a.1.txt --pattern main && cat a.1-folded.txt", STACKS);
    assert_eq!(run.out, "main 6\n");
    assert_eq!(run.err, "lines read: 3\ntheir weight: 7\nlines matched: 2\ntheir weight: 6\nstacks written: 1\n");
}

#[test]
fn mistakes_get_a_way_out() {
    says("fold-filter --focus '('", STACKS, 2, "--focus `(` is not a valid regular expression");
    says("fold-filter 'main.*'", "", 1, "put -e before it");
    says("fold-filter --focus nothing", STACKS, 0, "left none of the 3 stacks");
    says(r"fold-filter -e '(?=a)(a*)*\1b'", "a".repeat(5000) + " 1\n", 1, "backtracking");
}

#[test]
fn a_tracer_s_lines_are_read_afresh_once_their_frames_are_forgotten() {
    let input: String =
        (0..100_000).map(|line| format!("  app`function_{line}+0x1\n  app`main+0x2\n  1\n\n")).collect();
    let expected: String = (0..100_000).map(|line| format!("app`main;app`function_{line} 1\n")).collect();
    assert!(ok("stackcollapse --from dtrace --no-merge", input) == expected);
}
