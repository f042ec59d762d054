//! Pairs begins and ends in traces that are too long to be paired in memory.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::json as value;

use crate::support::{json, ok, says};

struct Boundary {
    /// The JSON members that identify the event's track.
    track: String,
    phase: char,
    /// The time in microseconds. An event that states none has that of the previous one on its track.
    time: i128,
    is_stated: bool,
}

/// Thread 0 is in order, 1 starts again now and then, 2 is in no order, and 3 has times that need over 64 bits.
fn random_boundaries(count: usize, random: &mut Rng) -> Vec<Boundary> {
    let mut latest = [0; 4];
    let boundary = |number: usize| {
        let thread = random.usize(..=latest.len());
        let now = number as i128 / 8 - 1000;
        if thread == latest.len() {
            let track = format!(r#""cat":"c","id":{}"#, random.usize(..5000));
            return Boundary { track, phase: random.choice(['b', 'e']).unwrap(), time: now, is_stated: true };
        }
        let is_stated = random.u8(..20) > 0;
        if is_stated {
            latest[thread] = [now, now % 3000, random.i128(-9000..9000), now << 70][thread];
        }
        let phase = random.choice(['B', 'E']).unwrap();
        Boundary { track: format!(r#""tid":{thread}"#), phase, time: latest[thread], is_stated }
    };
    (0..count).map(boundary).collect()
}

fn trace_of(boundaries: &[Boundary]) -> String {
    let event = |(number, Boundary { track, phase, time, is_stated }): (usize, &Boundary)| {
        let time = if *is_stated { format!(r#","ts":{time}"#) } else { String::new() };
        format!(r#"{{"ph":"{phase}","name":"a","pid":1,{track}{time},"number":{number}}}"#)
    };
    format!("[{}]", Vec::from_iter(boundaries.iter().enumerate().map(event)).join(",\n"))
}

fn pairs_of(boundaries: &[Boundary]) -> Vec<[usize; 2]> {
    let mut order = Vec::from_iter(0..boundaries.len());
    order.sort_by_key(|&number| boundaries[number].time);
    let mut open = HashMap::<_, Vec<usize>>::new();
    let mut pairs = Vec::new();
    for number in order {
        let begins = open.entry(&boundaries[number].track).or_default();
        match boundaries[number].phase {
            'B' | 'b' => begins.push(number),
            _ => pairs.extend(begins.pop().map(|begin| [begin, number])),
        }
    }
    pairs
}

#[test]
fn a_long_trace_is_paired_as_by_a_plain_sort() {
    let boundaries = random_boundaries(150_000, &mut Rng::with_seed(1));
    let trace = trace_of(&boundaries);
    let pairs = pairs_of(&boundaries);
    let time = |number: usize| if boundaries[number].is_stated { boundaries[number].time } else { 0 };
    let length = |&[begin, end]: &[usize; 2]| time(end) - time(begin);

    let mut stays = vec![true; boundaries.len()];
    for &number in pairs.iter().filter(|pair| length(pair) < 3).flatten() {
        stays[number] = false;
    }
    let kept = json("trace-strip --min-dur 3us", &trace);
    let kept = kept.as_array().unwrap().iter().map(|event| event["number"].as_u64().unwrap() as usize);
    assert!(kept.eq((0..boundaries.len()).filter(|&number| stays[number])));

    let is_counted = |pair: &&[usize; 2]| pair.iter().all(|&number| boundaries[number].is_stated);
    let lengths = Vec::from_iter(pairs.iter().filter(is_counted).map(length));
    let expected = format!("count\ttotal\n{}\t{}\n", lengths.len(), lengths.iter().sum::<i128>());
    assert_eq!(ok("trace-top --to tsv | cut -f 1,2", &trace), expected);
}

#[test]
fn a_begin_and_its_end_go_together_though_one_has_no_time() {
    let trace = r#"[{"ph":"B","name":"a","pid":1,"tid":1,"ts":500},{"ph":"E","pid":1,"tid":1},
        {"ph":"B","name":"b","pid":1,"tid":1},{"ph":"E","pid":1,"tid":1,"ts":502}]"#;
    let kept = value!([{"ph":"B","name":"b","pid":1,"tid":1}, {"ph":"E","pid":1,"tid":1,"ts":502}]);
    for flags in ["--min-dur 0us", "--min-dur 100us"] {
        assert_eq!(json(&format!("trace-strip {flags}"), trace), kept, "{flags}");
    }
}

#[test]
fn a_temporary_folder_that_is_missing_is_named() {
    let trace = trace_of(&random_boundaries(150_000, &mut Rng::with_seed(2)));
    says("cat > t; TMPDIR=gone trace-top t", trace, 1, "gone: cannot use a temporary file here");
}
