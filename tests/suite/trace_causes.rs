//! GPU time, compilers' traces, `--name-arg`, and the comparison of traces.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{json, ok, says};

fn slice(category: &str, name: &str, pid: u64, ts: u64, dur: u64, args: Value) -> Value {
    json!({"ph": "X", "cat": category, "name": name, "pid": pid, "tid": pid, "ts": ts, "dur": dur, "args": args})
}

fn trace(events: impl IntoIterator<Item = Value>) -> String {
    json!({"traceEvents": Vec::from_iter(events)}).to_string()
}

/// Generates one rank's events in random order, and the stacks that its kernels must have. Its ranges need not nest.
fn rank(seed: u64, stacks: &mut BTreeMap<String, u64>) -> String {
    let mut random = Rng::with_seed(seed);
    let mut ranges = Vec::from_iter((0..12).map(|index| (10 * index + random.u64(..5), random.u64(1..80), index)));
    ranges.sort_unstable();
    let range_event = |&(start, length, index): &(u64, u64, u64)| {
        slice("cpu_op", &format!("r{seed}.{index}"), 9, start, length, json!({}))
    };
    let mut events = Vec::from_iter(ranges.iter().map(range_event));
    for number in 1..=12 {
        let (time, args) = (10 * number - 3, json!({"correlation": number}));
        let mut stack = String::from("[launch not recorded]");
        let flow = |phase: &str, pid: u64, ts: u64| json!({"ph": phase, "cat": "ac2g", "id": number, "pid": pid, "tid": pid, "ts": ts});
        if random.u8(..4) > 0 {
            events
                .extend([slice("cuda_runtime", "launch", 9, time, random.u64(..2), args.clone()), flow("s", 9, time)]);
            let open = ranges.iter().filter(|&&(start, length, _)| (start..start + length).contains(&time));
            stack =
                format!("thread 9;{}launch", String::from_iter(open.map(|(.., index)| format!("r{seed}.{index};"))));
        }
        for piece in 0..random.u64(1..3) {
            let (start, length) = (1000 + 10 * number + piece, random.u64(1..50));
            events.extend([slice("kernel", "k", 0, start, length, args.clone()), flow("f", 0, start)]);
            *stacks.entry(format!("{stack};k")).or_default() += length;
        }
        events.push(slice("cuda_sync", "wait", 0, 2000, 70, args));
    }
    random.shuffle(&mut events);
    trace(events)
}

#[test]
fn each_kernel_is_on_the_stack_of_its_own_launch_in_one_file_or_several() {
    for seed in 0..20 {
        let mut stacks = BTreeMap::new();
        let ranks = [seed, seed + 100].map(|seed| rank(seed, &mut stacks)).join("\n");
        let expected = String::from_iter(stacks.iter().map(|(stack, weight)| format!("{stack} {weight}\n")));
        for command in ["stackcollapse --metric gpu x??", "trace-strip -q --merge x?? | stackcollapse --metric gpu"] {
            let sorted = ok(&format!("split -l 1 && {command} | LC_ALL=C sort"), &ranks);
            let mut lines = Vec::from_iter(expected.lines());
            lines.sort_unstable();
            assert_eq!(Vec::from_iter(sorted.lines()), lines, "seed {seed}: {command}");
        }
    }
}

#[test]
fn gpu_time_is_offered_and_work_without_a_launch_is_noted() {
    let events = trace([
        slice("cuda_driver", "launch", 9, 1, 1, json!({"correlation": 1})),
        slice("gpu_memcpy", "copy", 0, 5, 30, json!({"correlation": 1})),
        slice("gpu_memset", "fill", 0, 50, 10, json!({"correlation": 2})),
    ]);
    says("stackcollapse", &events, 0, "--metric picks another: gpu");
    says("stackcollapse --metric gpu", &events, 0, "25.0% of the GPU's time");
    assert!(ok("fold-info", &events).contains("--metric gpu"));
}

fn header(name: &str, start: u64, end: u64) -> [Value; 2] {
    let boundary =
        |phase, ts| json!({"ph": phase, "cat": "Source", "name": "Source", "id": 0, "pid": 1, "tid": 1, "ts": ts});
    let mut begin = boundary("b", start);
    begin["args"] = json!({"detail": name});
    [begin, boundary("e", end)]
}

#[test]
fn headers_that_start_in_one_microsecond_keep_their_own_ends() {
    let events = trace([header("inner.h", 10, 30), header("outer.h", 10, 50), header("next.h", 50, 55)].concat());
    let rows = json("trace-top --name-arg detail --to json", &events)["rows"].as_array().unwrap().clone();
    let total = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap()["total"].clone();
    assert_eq!(["Source inner.h", "Source outer.h", "Source next.h"].map(total), [20, 40, 5]);
    let stacks = "thread 1;Source next.h 5\nthread 1;Source outer.h 20\nthread 1;Source outer.h;Source inner.h 20\n";
    assert_eq!(ok("stackcollapse --strict --name-arg detail", &events), stacks);
    let long = ok("trace-strip --min-dur 30us", &events);
    assert_eq!(ok("stackcollapse --strict --name-arg detail", &long), "thread 1;Source outer.h 40\n");
}

#[test]
fn a_compilers_headers_are_slices_and_its_summaries_are_not() {
    let others = [
        slice("", "Parse", 1, 5, 10, json!({})),
        slice("", "Compile", 1, 0, 100, json!({})),
        slice("", "Total Parse", 2, 0, 10, json!({"count": 1, "avg ms": 0})),
        slice("", "Total price", 3, 0, 7, json!({"count": 1})),
    ];
    let events = trace([header("inner.h", 20, 30), header("outer.h", 10, 50)].concat().into_iter().chain(others));
    let stacks = "thread 1;Compile 55\nthread 1;Compile;Parse 5\nthread 1;Compile;Source outer.h 30\n\
        thread 1;Compile;Source outer.h;Source inner.h 10\nthread 3;Total price 7\n";
    assert_eq!(ok("stackcollapse --strict --name-arg detail", &events), stacks);
    let rows = json("trace-top --self --to json", &events)["rows"].as_array().unwrap().clone();
    let self_time = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap()["self"].clone();
    assert_eq!(["Compile", "Source", "Total Parse"].map(self_time), [55, 40, 10]);
}

#[test]
fn an_argument_may_come_with_the_begin_or_with_the_end() {
    let events = r#"[{"ph":"B","name":"get","pid":1,"tid":1,"ts":0,"args":{"url":"a"}},{"ph":"E","pid":1,"tid":1,"ts":1,"args":{"url":"z"}},
        {"ph":"B","name":"get","pid":1,"tid":1,"ts":2},{"ph":"E","pid":1,"tid":1,"ts":4,"args":{"url":"b"}},
        {"ph":"X","name":"get","pid":1,"tid":1,"ts":5,"dur":3}]"#;
    assert_eq!(ok("stackcollapse --no-process --name-arg args.url", events), "get 3\nget a 1\nget b 2\n");
    says("stackcollapse --name-arg other", events, 0, "--name-arg does nothing here");
}

#[test]
fn two_sets_of_traces_are_compared_by_the_means_of_their_runs() {
    let run = |slices: &[(&str, u64)]| trace(slices.iter().map(|&(name, dur)| slice("", name, 1, 0, dur, json!({}))));
    let runs = [run(&[("a", 10), ("gone", 4)]), run(&[("a", 10), ("a", 30)]), run(&[("a", 20), ("new", 3)])].join("\n");
    let command = "split -l 1 && trace-top --before xaa --after xab xac";
    let rows = json!([
        {"name": "a", "count": [1, 1.5], "total": [10, 30], "p50": [10, 20], "p99": [10, 30], "total_change": 20},
        {"name": "new", "count": [0, 0.5], "total": [0, 1.5], "p50": [null, 3], "p99": [null, 3], "total_change": 1.5},
        {"name": "gone", "count": [1, 0], "total": [4, 0], "p50": [4, null], "p99": [4, null], "total_change": -4},
    ]);
    assert_eq!(json(&format!("{command} --to json"), &runs), json!({"runs": [1, 2], "rows": rows}));
    let ends = ok(&format!("{command} -n 2"), &runs);
    assert!(ends.contains("+20.0 us") && ends.contains("-4.0 us") && !ends.contains("new"), "{ends}");
    says("trace-top --before - --after -", "", 2, "stdin");
}

#[test]
fn the_span_of_pytorchs_whole_recording_weighs_nothing() {
    let events = trace([
        slice("cpu_op", "aten::mm", 1, 10, 30, json!({})),
        slice("Trace", "own", 1, 50, 5, json!({})),
        slice("Trace", "PyTorch Profiler (0)", 2, 5, 60, json!({"Op count": 0})),
    ]);
    assert_eq!(ok("stackcollapse --no-process", &events), "aten::mm 30\nown 5\n");
    assert!(ok("trace-top", &events).contains("PyTorch Profiler (0)"));
}
