//! Perfetto's protobuf, and the pairing that it shares with JSON.

use std::io::Write;

use fastrand::Rng;
use prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::Value;

use crate::support::{json, ok, run, says};

fn number(field: u32, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(field, WireType::Varint, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

fn message(field: u32, parts: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(field, WireType::LengthDelimited, &mut bytes);
    encode_varint(parts.concat().len() as u64, &mut bytes);
    [bytes, parts.concat()].concat()
}

fn text(field: u32, text: &str) -> Vec<u8> {
    message(field, &[text.into()])
}

fn packet(parts: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[number(10, 1), parts.concat()])
}

/// One thread's random slices, twice: as the SDK writes them, with interned names and with times and CPU times as
/// differences; and as JSON in any order.
fn twin_traces(seed: u64) -> (Vec<u8>, String) {
    let mut random = Rng::with_seed(seed);
    let clocks =
        [message(1, &[number(1, 6), number(2, 0)]), message(1, &[number(1, 64), number(3, 1), number(4, 1000)])];
    let defaults = message(59, &[number(58, 64), message(11, &[number(11, 1), number(31, 2)])]);
    let thread = message(4, &[number(1, 7), number(2, 8), text(5, "writer")]);
    let counter = message(8, &[number(1, 1), number(4, 1000), number(5, 1)]);
    let mut packets = vec![
        packet(&[number(13, 1), message(6, &clocks), defaults]),
        packet(&[message(60, &[number(1, 1), thread])]),
        packet(&[message(60, &[number(1, 2), number(5, 1), counter])]),
    ];
    let mut events = Vec::new();
    let [mut time, mut cpu, mut depth] = [0; 3];
    let mut interned = [false; 4];
    while events.len() < 80 || depth > 0 {
        let step = random.u64(2..200);
        time += step;
        cpu += step / 2;
        let begins = events.len() < 80 && (depth == 0 || random.bool());
        depth = if begins { depth + 1 } else { depth - 1 };
        let name = random.usize(..4);
        let mut event = vec![number(9, if begins { 1 } else { 2 }), number(12, step / 2)];
        let mut fields = vec![number(8, step), number(13, 2)];
        if begins {
            event.extend([number(10, name as u64 + 1), message(4, &[text(10, "size"), number(3, 5)])]);
            if !std::mem::replace(&mut interned[name], true) {
                fields.push(message(12, &[message(2, &[number(1, name as u64 + 1), text(2, &format!("n{name}"))])]));
            }
        }
        packets.push(packet(&[fields.concat(), message(11, &event)]));
        let phase = if begins { 'B' } else { 'E' };
        events.push(format!(r#"{{"ph":"{phase}","name":"n{name}","pid":7,"tid":8,"ts":{time},"tts":{cpu}}}"#));
    }
    random.shuffle(&mut events);
    let name = r#"{"ph":"M","name":"thread_name","pid":7,"tid":8,"args":{"name":"writer"}}"#;
    (packets.concat(), format!("[{name},{}]", events.join(",")))
}

fn compressed(packets: &[u8]) -> Vec<u8> {
    let mut deflater = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflater.write_all(packets).unwrap();
    message(1, &[message(50, &[deflater.finish().unwrap()])])
}

#[test]
fn protobuf_and_shuffled_json_agree_after_any_filter() {
    for seed in 0..4 {
        let (protobuf, text) = twin_traces(seed);
        for filter in ["", "--drop-name n1", "--min-dur 150us", "--since 2ms --until 5ms", "--drop-args"] {
            for report in ["trace-top --self --longest 99 --to json | sort", "stackcollapse --metric cpu"] {
                let line = format!("trace-strip {filter} | {report}");
                let expected = ok(&line, &text).replace([',', ']', '}'], "");
                assert!(expected.contains("n0"));
                for trace in [protobuf.clone(), compressed(&protobuf)] {
                    assert_eq!(ok(&line, trace).replace([',', ']', '}'], ""), expected, "seed {seed}: {line}");
                }
            }
        }
    }
}

#[test]
fn with_nothing_to_drop_the_output_is_the_input() {
    let trace = twin_traces(1).0;
    for trace in [compressed(&trace), trace] {
        assert_eq!(run("trace-strip --keep-name .", &trace).bytes, trace);
    }
}

#[test]
fn a_size_limit_holds_and_keeps_the_longest_slices() {
    let trace = twin_traces(2).0;
    let longest = |trace: &[u8]| json("trace-top --longest 3 --to json", trace)["longest"].clone();
    let small = says("trace-strip --max-size 800", &trace, 0, "--max-size dropped").bytes;
    assert!((700..=800).contains(&small.len()), "{}", small.len());
    assert_eq!(longest(&small), longest(&trace));
    says("trace-strip --max-size 50", &trace, 1, "the metadata alone");
}

#[test]
fn arguments_join_names_until_they_are_dropped() {
    let trace = twin_traces(3).0;
    assert!(ok("trace-top --name-arg size --to tsv", &trace).contains("\tn0 5\n"));
    says("trace-strip --drop-args | trace-top --name-arg size", &trace, 0, "no slice has a value");
}

#[test]
fn damage_and_loss_are_named() {
    let trace = twin_traces(1).0;
    says("trace-top", &trace[..trace.len() - 3], 1, "--salvage");
    says("trace-top --salvage", &trace[..trace.len() - 3], 0, "cut off");
    says("trace-top", [&trace[..], b"\x07junk"].concat(), 1, "no packet starts here");
    says("trace-top", compressed(&compressed(&trace)), 1, "compressed packets hold more");
    let after_loss = packet(&[number(42, 1), number(13, 2), message(11, &[number(9, 1)])]);
    says("trace-top", [trace, after_loss].concat(), 0, "skipped 1 packet");
}

#[test]
fn atrace_marks_pair_across_cpus() {
    let mark = |time, mark| message(2, &[number(1, time), number(2, 8), message(3, &[text(2, mark)])]);
    let bundle = |cpu, marks: &[Vec<u8>]| packet(&[message(1, &[number(1, cpu), marks.concat()])]);
    let trace = [
        bundle(0, &[mark(9000, "E|7\n")]),
        bundle(1, &[mark(1000, "B|7|draw\n"), mark(2000, "B|7|clip\n"), mark(3000, "E|7\n")]),
    ];
    assert_eq!(ok("stackcollapse", trace.concat()), "thread 8;draw 7\nthread 8;draw;clip 1\n");
    assert_eq!(ok("trace-strip --min-dur 2us | stackcollapse", trace.concat()), "thread 8;draw 8\n");
}

#[test]
fn only_the_last_memory_dumps_stay() {
    let dump = |time| packet(&[number(8, time), number(58, 6), message(73, &[number(2, 0)])]);
    let start = twin_traces(1).0;
    let trace = [start.clone(), dump(1), dump(1), dump(2), dump(3), dump(3)].concat();
    assert_eq!(run("trace-strip --keep-dumps 1", trace).bytes, [start, dump(3), dump(3)].concat());
}

#[test]
fn several_traces_add_up_and_merge_with_their_processes_and_ids_apart() {
    let rank = |rank: u64| {
        let events = r#"{"ph":"X","name":"step","pid":7,"tid":1,"ts":5,"dur":10},{"ph":"s","id":3,"pid":7,"ts":6}"#;
        format!(r#"echo '{{"traceEvents":[{events}],"baseTimeNanoseconds":{}}}' > r{rank}.json; "#, 1000 * rank)
    };
    let files = rank(0) + &rank(1);
    assert_eq!(json(&format!("{files} trace-top --to json r?.json"), "")["rows"][0]["total"], 20);
    assert_eq!(
        ok(&format!("{files} fold-filter --where file=r1.json --root-by file r?.json"), ""),
        "r1.json;thread 1;step 10\n"
    );
    let merged = json(&format!("{files} trace-strip --merge r?.json"), "");
    let values = |phase: &str, key: &str| -> Vec<Value> {
        let events = merged["traceEvents"].as_array().unwrap().iter();
        events.filter(|event| event["ph"] == phase).map(|event| event.pointer(key).unwrap().clone()).collect()
    };
    assert_eq!([values("X", "/ts"), values("X", "/pid")], [[5, 6], [7, 1]]);
    assert_ne!(values("s", "/id")[0], values("s", "/id")[1]);
    assert_eq!(values("M", "/args/name"), ["7 (r0.json)", "7 (r1.json)"]);
    says(&format!("{files} trace-strip --merge r0.json -"), "[{", 1, "stdin");
}
