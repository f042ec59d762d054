//! JFR, cProfile, callgrind and Go's goroutine profile.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::support::{fixture, json, ok, parse_folded, run, says};

#[test]
fn a_flight_recording_has_its_metrics_threads_lines_and_classes() {
    let collapse = |flags: &str| ok(&format!("stackcollapse {flags} $F/jfr/mill.gz"), "");
    assert_eq!(collapse("--metric cpu-time --lines"), "Mill.main (Mill:15);Mill.grind (Mill:9) 7\n");
    assert!(collapse("--tid").starts_with("main-?/"));
    let lambda = "java.lang.Thread.run;java.lang.Thread.runWith;Mill$$Lambda.run;Mill.lambda$main$0";
    assert_eq!(
        collapse("--metric lock --root-by class --root-by thread"),
        format!("Mill$Stone;miller;{lambda} 138079015\n")
    );
    assert_eq!(collapse(r"--metric alloc --where 'class=byte\[\]'"), format!("{lambda};Mill.fill 40895088\n"));
    says("stackcollapse --metric park $F/jfr/mill.gz", "", 0, "stackdepth");
}

#[test]
fn chunks_add_up_and_a_cut_one_is_an_error() {
    assert_eq!(ok("zcat $F/jfr/mill.gz{,,} | stackcollapse", ""), "Mill.main;Mill.grind 21\n");
    says("zcat $F/jfr/mill.gz{,} | head -c -9 | stackcollapse", "", 1, "cut off");
}

#[test]
fn damage_is_never_a_crash() {
    let mut random = Rng::with_seed(1);
    for whole in [run("zcat $F/jfr/mill.gz", "").bytes, fixture("pstats/mill.pstats"), fixture("callgrind/mill.out")] {
        for _ in 0..60 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..6) {
                bytes[random.usize(4..whole.len())] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            let run = run("fold-info", bytes);
            assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "{run:?}");
        }
    }
}

/// The callgrind file of some stacks.
fn callgrind(stacks: &[(Vec<usize>, u64)]) -> String {
    let mut text = "events: Ir\n".to_owned();
    for (stack, cost) in stacks {
        for call in stack.windows(2) {
            text += &format!("fn=f{}\ncfn=f{}\ncalls=1 0\n0 {cost}\n", call[0], call[1]);
        }
        text += &format!("fn=f{}\n0 {cost}\n", stack[stack.len() - 1]);
    }
    text
}

#[test]
fn estimated_stacks_keep_each_self_weight_and_with_no_recursion_each_total() {
    for seed in 0..60 {
        let (mut random, is_recursive) = (Rng::with_seed(seed), seed % 2 == 1);
        let (mut stacks, mut figures) = (Vec::new(), BTreeMap::<String, [u64; 2]>::new());
        for _ in 0..random.usize(1..200) {
            let mut stack = Vec::from_iter((0..random.usize(1..9)).map(|_| random.usize(..25)));
            if !is_recursive {
                stack.sort();
                stack.dedup();
            }
            let cost = 1 << random.u32(..24);
            figures.entry(format!("f{}", stack[stack.len() - 1])).or_default()[0] += cost;
            stack.iter().for_each(|function| figures.entry(format!("f{function}")).or_default()[1] += cost);
            stacks.push((stack, cost));
        }
        let report = json("fold-top --to json", callgrind(&stacks));
        assert_eq!(report["total"], stacks.iter().map(|(_, cost)| cost).sum::<u64>());
        for row in report["rows"].as_array().unwrap() {
            let [own, total] = figures[row["name"].as_str().unwrap()];
            assert!(row["self"] == own && (is_recursive || row["total"] == total), "seed {seed}: {row}");
        }
    }
}

#[test]
fn a_graph_with_countless_paths_gives_few_stacks() {
    let mut text = "events: Ir\n".to_owned();
    for level in 0..60 {
        for side in ["a", "b"] {
            text += &format!("fn={side}{level}\n0 1000\n");
            text += &["a", "b"]
                .map(|next| format!("cfn={next}{}\ncalls=1 0\n0 {}\n", level + 1, 500 * (59 - level)))
                .concat();
        }
    }
    let folded = ok("stackcollapse", text);
    let stacks = parse_folded(&folded);
    assert!(stacks.len() < 120_001 && stacks.iter().map(|(_, weight)| weight).sum::<u128>() == 120_000 * 1_000_000_000);
}

#[test]
fn a_function_that_calls_back_keeps_what_is_done_below_it() {
    let calls = "events: Ir\nfn=exec\ncfn=import\ncalls=1 0\n0 90\nfn=import\n0 10\ncfn=exec'2\ncalls=1 0\n0 80\n\
        fn=exec'2\ncfn=setup\ncalls=1 0\n0 80\nfn=setup\n0 80\n";
    assert_eq!(says("stackcollapse", calls, 0, "call each other").out, "exec;import 10\nexec;import;setup 80\n");
}

#[test]
fn our_own_pstats_read_back() {
    let stacks = "main (a.py:1);parse (a.py:9) 2\nmain (a.py:1);print 0.5\n";
    assert_eq!(says("fold-export --to pstats --interval 1s | stackcollapse", stacks, 0, "estimated").out, stacks);
}

#[test]
fn a_goroutine_profile_is_a_dump_and_no_other_pprof_is() {
    let report = json("pstack-group --to json --where tenant=acme $F/pprof/more/goroutines.pb.gz", "");
    assert!(report["threads"] == 3 && report.to_string().contains("main.wait"), "{report}");
    says("fold-export --to pprof | pstack-group", "a 1\n", 1, "no thread dump");
}

#[test]
fn virtual_threads_with_one_stack_are_read_as_they_are_alone() {
    let thread = |id: usize, leaf: &str| {
        format!(
            r#"{{"tid":"{id}","name":"","stack":["a.B.{leaf}(B.java:1)","java.base/java.lang.Thread.run(Thread.java:9)"]}}"#
        )
    };
    let threads = [thread(1, "wait"), thread(2, "go"), thread(3, "wait")].join(",");
    let dump = format!(r#"{{"threadDump":{{"threadContainers":[{{"threads":[{threads}]}}]}}}}"#);
    assert_eq!(ok("stackcollapse", dump), "java.lang.Thread.run;a.B.go 1\njava.lang.Thread.run;a.B.wait 2\n");
}

#[test]
fn heaptracks_file_is_refused_by_name() {
    says("stackcollapse", "v 10400 3\nX ./app\n", 1, "heaptrack_print");
}

#[test]
fn a_v8_profile_may_be_inside_the_inspectors_answer() {
    for format in ["cpuprofile", "heapprofile"] {
        let line = |before: &str, after: &str| {
            format!(
                "(echo '{before}'; cat $(ls $F/{format}/* | grep -v folded | head -1); echo '{after}') | stackcollapse"
            )
        };
        let bare = ok(&line("", ""), "");
        assert_eq!(ok(&line(r#"{"profile":"#, "}"), ""), bare);
        assert_eq!(ok(&line(r#"{"id":3,"result":{"profile":"#, "}}"), ""), bare);
    }
}

#[test]
fn a_trace_whose_slices_weigh_nothing_is_weighed_by_its_samples() {
    let trace = r#"{"traceEvents": [{"ph": "X", "name": "js", "pid": 1, "tid": "1", "ts": "5", "dur": 0}],
        "samples": [{"ts": "9", "pid": 1, "tid": "1", "sf": 1}], "stackFrames": {"1": {"name": "render"}}}"#;
    assert_eq!(ok("stackcollapse --no-process", trace), "render 1\n");
}

#[test]
fn v8s_idle_time_is_idle() {
    let node = |id: u32, name: &str, children: &[u32]| json!({"id": id, "callFrame": {"functionName": name}, "children": children});
    let nodes = [node(1, "(root)", &[2, 3]), node(2, "(idle)", &[]), node(3, "idle", &[])];
    let profile = json!({"nodes": nodes, "startTime": 0, "endTime": 4, "samples": [2, 2, 3], "timeDeltas": [1, 1, 1]});
    assert_eq!(ok("stackcollapse", profile.to_string()), "(idle) 2\nidle 1\n");
    assert_eq!(ok("stackcollapse --skip-idle", profile.to_string()), "idle 1\n");
}
