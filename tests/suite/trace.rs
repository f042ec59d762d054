//! `trace-strip` on JSON, case by case. Its filters are tested in `trace_model`.

use fastrand::Rng;
use serde_json::{Value, json as value};

use crate::support::{fixture, gzip, in_pieces, json, ok, on_terminal, run, run_in, says};

fn names(trace: &Value) -> String {
    trace.as_array().unwrap().iter().map(|event| event["name"].as_str().unwrap_or("-")).collect()
}

#[test]
fn kept_events_pass_through_byte_for_byte() {
    let trace =
        r#"{"a":[ 1.50e0 , "\u00e9" ],"traceEvents":[ {"name" : "\"]}", "ts":1700000000123456.789},{}], "z":{}}"#;
    assert_eq!(says("trace-strip", trace, 0, "nothing was removed").out, format!("{trace}\n"));
    assert_eq!(run("trace-strip", b"[{\"name\":\"\xff\"},").bytes, b"[{\"name\":\"\xff\"}]\n");
}

#[test]
fn other_keys_may_be_larger_than_the_buffer() {
    let trace = format!(
        r#"{{"text":"{}","list":[{}0],"traceEvents":[]}}"#,
        r"a\n\u00e9".repeat(60_000),
        r#"{"k" : [true, 12.5]}, "#.repeat(30_000)
    );
    assert!(ok("trace-strip", &trace) == format!("{trace}\n"));
}

#[test]
fn malformed_json_is_an_error_with_its_offset() {
    for (trace, place) in [
        (r#"[{"a":1 "b":2}]"#, "byte 8"),
        (r#"[{"a":[1}}]"#, "byte 8"),
        (r#"[{"a":01}]"#, "byte 7"),
        (r#"[{"a":tru}]"#, "byte 6"),
        (r#"[{},,]"#, "byte 4"),
        (r#"[{}] x"#, "byte 5"),
        (r#"{"traceEvents":[],"b":{"c" 1}}"#, "byte 27"),
    ] {
        assert_eq!(says("trace-strip", trace, 1, &format!("stdin: {place}: malformed JSON")).out, "");
    }
    says("trace-strip", r#"{"name":"package"}"#, 1, "traceEvents");
}

#[test]
fn known_defects_of_profilers_are_repaired() {
    let trace = "[{\"name\":\"a\tNaN\",\"args\":[NaN,-Infinity]}]";
    assert_eq!(
        says("trace-strip", trace, 0, "byte 11: repaired").out,
        "[{\"name\":\"a\\u0009NaN\",\"args\":[null,null]}]\n"
    );
    says("trace-strip --strict", trace, 1, "byte 11");
}

#[test]
fn salvage_closes_a_trace_wherever_it_was_cut() {
    let trace = fixture("trace/basic.json");
    let first_event = trace.windows(2).position(|pair| pair == b"[\n").unwrap() + 1;
    for cut in (first_event..trace.len() - 1).step_by(7).chain([trace.len() - 4]) {
        says("trace-strip", &trace[..cut], 1, "--salvage");
        assert!(json("trace-strip --salvage --min-dur 1ns", &trace[..cut])["traceEvents"].is_array());
    }
    let zipped = gzip(&trace);
    assert_eq!(says("trace-strip --salvage", &zipped[..zipped.len() - 4], 0, "cut off").out, ok("trace-strip", &trace));
}

#[test]
fn max_size_drops_the_shortest_and_no_more_than_it_must() {
    let trace = value!([
        {"name": "m", "ph": "M"},
        {"name": "v", "ph": "v", "id": 1},
        {"name": "s", "ph": "s", "id": 1},
        {"name": "a", "ph": "X", "ts": 1, "dur": 5},
        {"name": "B", "ph": "B", "ts": 1},
        {"name": "i", "ph": "i"},
        {"name": "b", "ph": "X", "ts": 2, "dur": 5},
        {"name": "E", "ph": "E", "ts": 9},
        {"name": "f", "ph": "f", "id": 1},
    ])
    .to_string();
    let mut size = ok("trace-strip", &trace).len();
    for expected in ["msaBibEfv", "msaBbEfv", "maBbEv", "maBEv", "mBEv", "mv", "m"] {
        let stripped = ok(&format!("trace-strip --max-size {size}"), &trace);
        assert!(stripped.len() <= size);
        assert_eq!(names(&serde_json::from_str(&stripped).unwrap()), expected);
        assert_eq!(ok(&format!("trace-strip --max-size {}", stripped.len()), &trace), stripped);
        size = stripped.len() - 1;
    }
    says(&format!("trace-strip --max-size {size}"), &trace, 1, "the metadata alone");
}

#[test]
fn held_events_go_to_tmpdir_once_they_are_large() {
    let dump = |id: u32| format!(r#"{{"ph":"v","id":{id},"args":{{"x":"{}"}}}},"#, "x".repeat(3 << 20));
    let trace = "[".to_owned() + &(1..=30).map(dump).collect::<String>();
    let kept = json("trace-strip", &trace);
    assert_eq!(kept.as_array().unwrap().iter().map(|event| &event["id"]).collect::<Vec<_>>(), [29, 30]);
    says("TMPDIR=/no/such trace-strip", &trace, 1, "/no/such: cannot use a temporary file");
}

#[test]
fn dumps_in_a_plain_file_are_read_again_unless_they_were_repaired() {
    let folder = tempfile::tempdir().unwrap();
    let large = format!("\"{}\"", "x".repeat(1 << 20));
    let dump = |(value, id): (&str, u32)| format!(r#"{{"ph":"v","id":{},"args":{{"x":{value}}}}}, "#, id / 2);
    let trace = String::from_iter([&large, "1", "NaN", &large, "3", "4"].into_iter().zip(0..).map(dump));
    std::fs::write(folder.path().join("t.json"), format!("\u{feff}[{trace}")).unwrap();
    let piped = run_in("cat t.json | trace-strip", "", folder.path()).bytes;
    assert_eq!(serde_json::from_slice::<Value>(&piped).unwrap()[0], value!({"ph": "v", "id": 1, "args": {"x": null}}));
    for line in ["TMPDIR=/no/such trace-strip t.json", "(echo junk; cat t.json) > u; (read l; trace-strip) < u"] {
        assert!(run_in(line, "", folder.path()).bytes == piped, "{line}");
    }
}

#[test]
fn truncation_that_the_prescan_finds_is_reported_once() {
    let trace = r#"[{"ph":"B","name":"a","ts":1},{"ph":"E","ts":2},{"ph":"X","name":"b"},{"ph":"#;
    let run = says("cat > t; trace-strip --drop-name a t", trace, 1, "t: byte 76: the JSON is cut off");
    assert!(run.err.ends_with("cut off; trace-strip --salvage keeps the 3 whole events\n"), "{}", run.err);
    assert_eq!(names(&json("cat > t; trace-strip -q --salvage --drop-name a t", trace)), "b");
}

#[test]
fn save_writes_beside_each_file() {
    let line = "mkdir a.json.d; cp $F/trace/basic.json a.json.d/t.json; gzip < $F/trace/basic.json > u.json.gz; trace-strip --save a.json.d/t.json u.json.gz";
    assert_eq!(
        ok(&format!("{line}; cat a.json.d/t-filtered.json u-filtered.json"), ""),
        ok("trace-strip $F/trace/basic.json", "").repeat(2)
    );
    says("trace-strip $F/trace/basic.json $F/trace/basic.json", "", 2, "--save");
}

#[test]
fn a_terminal_gets_the_counts_and_not_the_trace() {
    let (status, shown) = on_terminal("trace-strip $F/trace/basic.json", 100);
    assert!(
        status == 0 && shown.contains("6 events") && shown.contains("-o FILE") && !shown.contains("traceEvents"),
        "{shown}"
    );
}

/// Events that differ only in their digits hit the shape cache, unless they arrive in small pieces.
#[test]
fn events_of_a_known_shape_are_read_as_the_scanner_reads_them() {
    const EVENTS: [&str; 6] = [
        r#"{"ph":"X","name":"n#","pid":#,"ts":1#.#,"dur":#,"args":{"list":[{"a":#},{"a":-#e#}]}}"#,
        r#"{"ph":"b","name":"n","pid":1,"ts":1#,"id#":{"global":"0x#"}}"#,
        r#"{"ph":"e","name":"n","pid":2,"ts":2#,"id#":{"global":"0x#"}}"#,
        r#"{"p\u006#":"B","name":"n","pid":#,"ts":1##}"#,
        r#"{"ph":"E","pid":#,"ts":2##,"cat":"memory-infr\u006#"}"#,
        r#"{"ph":"I","name":"a},{#","ts":#,"args":{"n":NaN}}"#,
    ];
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let mut events = Vec::from_iter((0..2000).map(|_| {
            let event = random.choice(EVENTS).unwrap().chars();
            String::from_iter(event.map(|letter| if letter == '#' { random.digit(10) } else { letter }))
        }));
        if seed % 3 == 0 {
            events[1500] =
                r#"{"ph":"X","name":"n1","pid":1,"ts":01.1,"dur":1,"args":{"list":[{"a":1},{"a":-1e1}]}}"#.into();
        }
        let trace = format!("[{}]", events.join([",", ",\n", ", ", ",\n    "][seed as usize % 4]));
        let line = "trace-strip --stats --drop-args --min-dur 5us";
        let (whole, piecemeal) = (run(line, &trace), run(line, in_pieces(trace.as_bytes(), 200, &mut random)));
        assert_eq!(whole.status, i32::from(seed % 3 == 0), "seed {seed}: {}", whole.err);
        assert!(whole.out == piecemeal.out, "seed {seed}");
        assert_eq!(whole.err, piecemeal.err, "seed {seed}");
    }
}
