//! The figures, names and suggested command of `trace-top`.

use fastrand::Rng;

use crate::support::{json, ok, says};

#[test]
fn the_figures_equal_those_of_a_plain_count() {
    let mut random = Rng::with_seed(1);
    let (mut events, mut durations) = (Vec::new(), vec![Vec::new(); 5]);
    for number in 0..20_000 {
        let (name, start, length) =
            (random.usize(..5), 10_000_000 * number as u64, random.u64(..1000) << random.u32(..12));
        durations[name].push(length);
        let common = format!(r#""name":"n{name}","pid":1,"tid":{}"#, number % 3);
        events.push(match random.bool() {
            true => format!(r#"{{"ph":"X",{common},"ts":{start},"dur":{length}}}"#),
            false => format!(r#"{{"ph":"B",{common},"ts":{start}}},{{"ph":"E",{common},"ts":{}}}"#, start + length),
        });
    }
    let report = json("trace-top --to json --sort name --longest 1", format!("[{}]", events.join(",")));
    for (row, mut lengths) in report["rows"].as_array().unwrap().iter().zip(durations.clone()) {
        lengths.sort();
        assert!(
            row["count"] == lengths.len()
                && row["total"] == lengths.iter().sum::<u64>()
                && row["max"] == lengths[lengths.len() - 1]
        );
        for (key, percent) in [("p50", 50), ("p99", 99)] {
            let exact = lengths[(percent * lengths.len()).div_ceil(100) - 1] as f64;
            assert!((row[key].as_f64().unwrap() / exact - 1.0).abs() < 0.01, "{row}");
        }
    }
    assert_eq!(report["longest"][0]["dur"], *durations.iter().flatten().max().unwrap());
}

const TRACE: &str = r#"[{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"io"}},
    {"ph":"X","name":"tick","pid":1,"tid":2,"ts":1000,"dur":5,"args":{"data":{"url":"a.js"}}},
    {"ph":"B","name":"load","pid":1,"tid":2,"ts":3000},
    {"ph":"X","name":"tick","pid":1,"tid":2,"ts":3500,"dur":7},
    {"ph":"E","pid":1,"tid":2,"ts":7000,"args":{"data":{"url":"b.js"}}},
    {"ph":"B","name":"never","pid":1,"tid":2,"ts":9000}]"#;

#[test]
fn the_suggested_command_cuts_out_the_longest_slice() {
    let report = says("trace-top", TRACE, 0, "1 begin with no end").out;
    assert!(report.contains("load  [io]"), "{report}");
    let command = report.rsplit_once(":  ").unwrap().1.trim().replace("FILE", "-");
    let cut = ok(&format!("{command} && trace-top --to tsv slow.json | cut -f 1,2,7"), TRACE);
    assert_eq!(cut, "count\ttotal\tname\n1\t4000\tload\n1\t7\ttick\n");
}

#[test]
fn names_take_arguments_from_either_end_and_filters_choose_slices() {
    let names = |flags: &str| ok(&format!("trace-top --to tsv {flags} | tail -n +2 | cut -f 1,7"), TRACE);
    assert_eq!(names("--name-arg data.url"), "1\tload b.js\n1\ttick\n1\ttick a.js\n");
    assert_eq!(names("--min-dur 6us --drop-name load"), "1\ttick\n");
    assert_eq!(names("--until 1ms"), "1\ttick\n");
}
