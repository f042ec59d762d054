//! JSON traces as real programs write them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{json, ok, run, says};

fn slice(category: &str, name: &str, start: u64, length: u64) -> String {
    format!(r#"{{"ph":"X","cat":"{category}","name":"{name}","pid":1,"tid":1,"ts":{start},"dur":{length}}}"#)
}

fn names(trace: &Value) -> Vec<&str> {
    trace.as_array().unwrap().iter().map(|event| event["name"].as_str().unwrap()).collect()
}

#[test]
fn the_default_rule_says_how_many_dumps_it_dropped() {
    let dumps = Vec::from_iter((0..5).map(|id| format!(r#"{{"ph":"v","id":{id}}}"#))).join(",");
    says("trace-strip", format!("[{dumps}]"), 0, "dropped 3 memory dumps; --keep-dumps all");
    assert!(!run("trace-strip --keep-dumps 5", format!("[{dumps}]")).err.contains("dropped"));
}

#[test]
fn the_default_rule_pairs_as_the_filters_do() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let mut events = Vec::new();
        let mut depth = 0;
        for time in 0..40 {
            let begins = depth == 0 || random.bool();
            depth += if begins { 1 } else { -1 };
            events.push(match (begins, random.bool()) {
                (true, true) => format!(r#"{{"ph":"B","cat":"memory-infra","ts":{time}}}"#),
                (true, false) => format!(r#"{{"ph":"B","cat":"app","ts":{time}}}"#),
                (false, _) => format!(r#"{{"ph":"E","ts":{time}}}"#),
            });
        }
        random.shuffle(&mut events);
        events.insert(random.usize(1..40), slice("app", &"long ".repeat(seed as usize * 1000), 0, 1));
        let trace = format!("[{}]", events.join(","));
        assert_eq!(ok("trace-strip", &trace), ok("trace-strip --drop-name none", &trace), "seed {seed}");
    }
}

#[test]
fn a_diagnostic_stays_with_an_end_that_was_written_long_before() {
    let filler = vec![slice("app", "filler", 500, 0); 5000].join(",");
    let trace = format!(
        r#"[{{"ph":"B","name":"task","ts":0}},{{"ph":"E","ts":20}},{filler},
        {{"ph":"B","cat":"memory-infra","name":"dump","ts":10}},{{"ph":"E","ts":100}}]"#
    );
    assert_eq!(json("trace-strip | trace-top --keep-name task --to json", trace)["rows"][0]["total"], 100);
}

#[test]
fn merged_traces_keep_their_stack_frames_and_samples() {
    let file = |name: &str| {
        let frames = json!({"1": {"name": name}, "2": {"name": "leaf", "parent": 1}});
        let trace = json!({"stackFrames": frames, "samples": [{"sf": 2, "tid": 1, "ts": 3}], "traceEvents": [{"ph": "I", "pid": 1, "sf": "2"}]});
        format!("echo '{trace}' > {name}; ")
    };
    let files = file("a") + &file("b") + &file("c") + "echo [] > bare; ";
    let samples = |merge: &str| ok(&format!("{files} {merge} | stackcollapse --metric samples"), "");
    assert_eq!(samples("trace-strip --merge bare a b"), "a;leaf 1\nb;leaf 1\n");
    assert_eq!(samples("trace-strip --merge a b | trace-strip --merge - c"), "a;leaf 1\nb;leaf 1\nc;leaf 1\n");
    let merged = json(&format!("{files} trace-strip --merge a b"), "");
    let frame = |id: &Value| &merged["stackFrames"][id.as_str().unwrap()];
    let event = merged["traceEvents"].as_array().unwrap().iter().rfind(|event| event["ph"] == "I").unwrap();
    assert_eq!(frame(&frame(&event["sf"])["parent"])["name"], "b");
}

#[test]
fn a_string_with_a_bare_backslash_has_no_escapes() {
    let written = [r"torch\nn\modules\linear.py", r"C:\users\", r"a\tb"];
    let trace = format!("[{}]", written.map(|name| slice("", name, 0, 1)).join(","));
    assert_eq!(names(&json("trace-strip", &trace)), [written[0], written[1], "a\tb"]);
    says("trace-strip", &trace, 0, "a backslash starts no escape");
    says("trace-top --strict", &trace, 1, "backslash");
    assert_eq!(json("trace-strip", r#"{"traceEvents":[],"traceName":"new\lab"}"#)["traceName"], r"new\lab");
}

#[test]
fn bare_quotes_in_a_name_are_repaired() {
    let written = ["before", r#"Library("ops", "IMPL")(1): <module>"#, r#"5" disk"#, r#"f({"a": "b"})"#, "after"];
    let trace = format!("[{}]", written.map(|name| slice("", name, 0, 1)).join(","));
    assert_eq!(names(&json("trace-strip", &trace)), written);
    says("trace-top", &trace, 0, "quotes that are not escaped");
    says("trace-top --strict", &trace, 1, "quotes");
    says("trace-top", r#"[{"ph":"X","name":"a" "cat":"b","ts":1}]"#, 1, "malformed JSON");
}

#[test]
fn zeros_at_the_end_are_a_cut_wherever_they_start() {
    let first = slice("", "draw", 0, 1);
    let rest = r#",{"ph":"I","name":"tick","ts":-1.5,"args":{"on":true}}"#;
    for kept in 0..rest.len() {
        let trace = format!("[{first}{}{}", &rest[..kept], "\0".repeat(300));
        says("trace-top", &trace, 1, "--salvage");
        assert_eq!(names(&json("trace-strip --salvage", &trace)), ["draw"], "{kept}");
    }
    says("trace-strip --salvage", format!("[{first},\0\0{first}]"), 1, "malformed JSON");
}

#[test]
fn a_profile_names_the_events_that_it_leaves_out() {
    let span = r#"{"ph":"b","name":"fetch","id":1,"ts":1},{"ph":"e","name":"fetch","id":1,"ts":9}"#;
    let draw = slice("", "draw", 0, 1);
    says("stackcollapse", format!("[{span}]"), 1, "trace-top");
    says("stackcollapse", format!("[{draw},{span}]"), 0, "1 async span");
    says("stackcollapse", format!(r#"[{draw},{{"ph":"P","name":"sample","sf":1}}]"#), 0, "1 sample event");
}

#[test]
fn the_atrace_marks_of_a_system_trace_are_slices() {
    let with_system =
        |value: Value| format!(r#"{{"traceEvents":[{}],"systemTraceEvents":{value}}}"#, slice("", "draw", 0, 9));
    let lines = r"# tracer: nop
        ui-1     (    1) [000] ...1  0.000002: tracing_mark_write: B|1|C:\new
        <idle>-0 (-----) [001] d..2  0.000003: sched_waking: comm=ui pid=1
        ui-1     (    1) [000] ...1  0.000005: tracing_mark_write: E
        a-b: [c]-7 [001] 0.000005: 0: B|1|load
        a-b: [c]-7 [001] 0.000007: 0: E|1";
    let padded = "# a comment\n".repeat(200_000) + lines;
    for text in [lines, &padded] {
        let folded = "a-b: [c];load 2\nthread 1;draw 6\nthread 1;draw;C:\\new 3\n";
        assert_eq!(ok("stackcollapse", with_system(text.into())), folded);
    }
    assert_eq!(json("trace-top --to json", with_system(lines.into()))["rows"][1]["total"], 3);
    for tool in ["stackcollapse", "trace-top"] {
        says(tool, with_system(json!({"name": "ETW"})), 0, "systemTraceEvents");
        assert_eq!(run(tool, with_system("".into())).err, "");
    }
}

#[test]
fn large_keys_beside_the_events_are_named() {
    let trace = format!(r#"{{"small":1,"traceEvents":[],"screenshots":"{}"}}"#, "x".repeat(5000));
    assert!(!says("trace-strip --stats", &trace, 0, "screenshots").err.contains("small"));
    says("trace-strip --max-size 1K", &trace, 1, "in the key `screenshots`");
}

#[test]
fn a_range_of_pytorch_keeps_its_time_and_holds_its_work() {
    let events = [
        slice("python_function", "step", 0, 100),
        slice("python_function", "__enter__", 5, 10),
        slice("user_annotation", "forward", 12, 70),
        slice("cpu_op", "aten::mm", 20, 50),
    ];
    let folded = "step 23\nstep;__enter__ 7\nstep;forward 20\nstep;forward;aten::mm 50\n";
    assert_eq!(ok("stackcollapse --no-process", format!("[{}]", events.join(","))), folded);
}

#[test]
fn a_note_says_how_much_time_was_clipped() {
    says(
        "trace-top --self",
        format!("[{},{}]", slice("", "queue", 0, 11), slice("", "solve", 10, 500)),
        0,
        "cut 499us",
    );
}

#[test]
fn the_pseudo_frame_of_a_dotnet_sample_is_left_out() {
    let events = [slice("sampleEvent", "App!Main()", 0, 9), slice("sampleEvent", "CPU_TIME", 0, 9)];
    assert_eq!(ok("stackcollapse --no-process", format!("[{}]", events.join(","))), "App!Main() 9\n");
}

#[test]
fn the_error_for_bare_quotes_names_salvage_only_if_that_repairs_them() {
    let around = |event: &str| format!("[{},\n{event},\n{}]", slice("", "before", 0, 1), slice("", "after", 5, 1));
    let trace = around(r#"{"ph":"X","name":"load","ts":2,"dur":1,"args":{"code":"open("a.txt")","n":1}}"#);
    says("trace-top", &trace, 1, "--salvage");
    let salvaged = says("trace-strip --salvage", &trace, 0, "quotes that are not escaped").out;
    let salvaged: serde_json::Value = serde_json::from_str(&salvaged).unwrap();
    assert_eq!(names(&salvaged), ["before", "load", "after"]);
    assert_eq!(salvaged[1]["args"], serde_json::json!({"code": r#"open("a.txt")"#, "n": 1}));
    for beyond_repair in [r#"{"ph":"X","cat":"a" "name":"b","ts":1}"#, r#"{"ph":"X","name":"a","ts":1 2}"#] {
        assert!(!says("trace-top", around(beyond_repair), 1, "malformed JSON").err.contains("--salvage"));
        says("trace-top --salvage", around(beyond_repair), 1, "malformed JSON");
    }
}

#[test]
fn async_slices_with_one_id_are_kept_apart_by_their_scope() {
    let event = |(phase, scope, ts)| {
        format!(r#"{{"ph":"{phase}","name":"load","cat":"c","id":1,"scope":"{scope}","ts":{ts}}}"#)
    };
    let events = [("b", "frame", 0), ("b", "worker", 10), ("e", "frame", 20), ("e", "worker", 100)].map(event);
    assert_eq!(json("trace-top --to json", format!("[{}]", events.join(",")))["rows"][0]["max"], 90);
}

#[test]
fn entries_of_a_samples_table_weigh_their_weight() {
    let trace = |weight: &str| {
        let samples =
            format!(r#"[{{"tid":1,"sf":1,"weight":{weight}}},{{"tid":1,"sf":2,"weight":"1"}},{{"tid":1,"sf":2}}]"#);
        format!(r#"{{"traceEvents":[],"samples":{samples},"stackFrames":{{"1":{{"name":"a"}},"2":{{"name":"b"}}}}}}"#)
    };
    assert_eq!(ok("stackcollapse", trace("250")), "a 250\nb 2\n");
    says("stackcollapse", trace(r#""heavy""#), 1, "a sample has the weight `heavy`");
}

#[test]
fn weight_that_cannot_be_read_is_counted_in_a_note() {
    let with = |event: &str| format!("[{},{event}]", slice("", "draw", 0, 1));
    let unfinished = with(r#"{"ph":"X","name":"wait","ts":5}"#);
    says("trace-top", &unfinished, 0, "no time for 1 slice with no dur");
    for dur in [r#""50a""#, "null"] {
        let unreadable = format!(r#"[{{"ph":"X","name":"draw","ts":1,"dur":{dur}}}]"#);
        says("trace-top", unreadable, 0, "no time for 1 slice with no dur");
    }
    says("stackcollapse", &unfinished, 0, "1 slice with a missing or negative dur");
    says(
        "stackcollapse",
        with(r#"{"ph":"X","name":"wait","ts":5,"dur":-1}"#),
        0,
        "1 slice with a missing or negative dur",
    );
    says("stackcollapse", with(r#"{"ph":"v","id":"0x1","args":{"dumps":{"heaps_v2":{}}}}"#), 0, "1 heap dump");
}

#[test]
fn cpu_time_is_listed_among_the_metrics_of_a_trace_that_has_it() {
    let trace = r#"[{"ph":"X","name":"draw","pid":1,"tid":1,"ts":0,"dur":90,"tdur":37}]"#;
    let info = ok("fold-info", trace);
    assert!(info.lines().any(|line| line.contains("cpu") && line.contains("37")), "{info}");
}
