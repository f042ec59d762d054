//! Perfetto's protobuf, and the pairing that it shares with JSON.

use std::io::Write;

use fastrand::Rng;
use prost::encoding::{WireType, encode_key, encode_varint};
use serde_json::Value;

use crate::support::{json, ok, run, says};

pub fn number(field: u32, value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(field, WireType::Varint, &mut bytes);
    encode_varint(value, &mut bytes);
    bytes
}

pub fn message(field: u32, parts: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(field, WireType::LengthDelimited, &mut bytes);
    encode_varint(parts.concat().len() as u64, &mut bytes);
    [bytes, parts.concat()].concat()
}

pub fn text(field: u32, text: &str) -> Vec<u8> {
    message(field, &[text.into()])
}

pub fn packet(parts: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[number(10, 1), parts.concat()])
}

/// Generates one thread's random slices in two forms: as Perfetto's SDK writes them, with interned names and
/// delta-encoded times, and as JSON in random order.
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

/// `--stats` decodes every event, where the usual pass leaves out those that are known to stay.
#[test]
fn passing_over_kept_events_changes_no_byte() {
    for seed in 0..4 {
        let stray_end = packet(&[event(1, END, 1, "n1")]);
        let protobuf = [twin_traces(seed).0, stray_end].concat();
        for filter in ["--drop-name n1", "--keep-name n[02]", "--drop-phase E", "--drop-name nothing"] {
            for trace in [protobuf.clone(), compressed(&protobuf)] {
                let [usual, decoded] = ["", "--stats"].map(|flag| run(&format!("trace-strip {filter} {flag}"), &trace));
                assert_eq!((usual.status, usual.bytes), (0, decoded.bytes), "seed {seed}: {filter}: {}", usual.err);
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

const BEGIN: u64 = 1;
const END: u64 = 2;

fn track(uuid: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    packet(&[message(60, &[number(1, uuid), parts.concat()])])
}

fn thread(uuid: u64, pid: u64, tid: u64, name: &str) -> Vec<u8> {
    track(uuid, &[message(4, &[number(1, pid), number(2, tid), text(5, name)])])
}

/// Builds the fields of a packet that holds a track event.
fn event(uuid: u64, kind: u64, micros: u64, name: &str) -> Vec<u8> {
    let name = if name.is_empty() { Vec::new() } else { text(23, name) };
    [number(8, 1000 * micros), message(11, &[number(9, kind), number(11, uuid), name])].concat()
}

fn slice(uuid: u64, name: &str, start: u64, end: u64) -> Vec<u8> {
    [packet(&[event(uuid, BEGIN, start, name)]), packet(&[event(uuid, END, end, "")])].concat()
}

/// Builds one `FtraceEvent` of a bundle.
fn kernel(micros: u64, tid: u64, kind: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    message(2, &[number(1, 1000 * micros), number(2, tid), message(kind, fields)])
}

fn mark(micros: u64, tid: u64, mark: &str) -> Vec<u8> {
    kernel(micros, tid, 3, &[text(2, mark)])
}

fn bundle(parts: &[Vec<u8>]) -> Vec<u8> {
    packet(&[message(1, parts)])
}

/// Returns each name with its count and its total in microseconds. `commands` must end in `trace-top`.
fn totals(commands: &str, trace: impl AsRef<[u8]>) -> String {
    let report = json(&format!("{commands} --sort name --to json"), trace);
    let row = |row: &Value| format!("{} {} {}", row["name"].as_str().unwrap(), row["count"], row["total"]);
    Vec::from_iter(report["rows"].as_array().unwrap().iter().map(row)).join(", ")
}

#[test]
fn a_trace_is_recognised_whatever_its_first_packet() {
    let like_a_line = message(1, &[message(1, &[mark(1, 8, "B|7|a name that is long enough"), mark(3, 8, "E|7")])]);
    assert!(like_a_line[1].is_ascii_graphic() && like_a_line[2] == b'\n');
    assert_eq!(totals("trace-top", &like_a_line), "a name that is long enough 1 2");
    for first in [message(1, &[]), message(1, &[text(2000, "of a newer schema")]), packet(&[])] {
        assert_eq!(ok("stackcollapse", [first, thread(1, 7, 8, "ui"), slice(1, "draw", 1, 5)].concat()), "ui;draw 4\n");
    }
    assert_eq!(ok("stackcollapse", "\nhPh;b 1\nb 2\n"), "b 2\nhPh;b 1\n");
}

#[test]
fn packets_in_zstd_are_read_and_stripped() {
    let packets = [slice(1, "draw", 1, 5), slice(1, "tick", 6, 7)].concat();
    let trace = message(1, &[message(133, &[zstd::bulk::compress(&packets, 1).unwrap()])]);
    assert_eq!(totals("trace-top", &trace), "draw 1 4, tick 1 1");
    assert_eq!(totals("trace-strip --drop-name tick | trace-top", &trace), "draw 1 4");
}

#[test]
fn unread_profiles_and_lost_events_are_named() {
    let graph = packet(&[number(8, 2000), message(56, &[number(1, 7)])]);
    let beside_a_slice = [slice(1, "draw", 1, 5), graph.clone(), graph.clone()].concat();
    says("stackcollapse", beside_a_slice, 0, "2 Java heap graph packets");
    says("stackcollapse", graph, 1, "1 Java heap graph packet");
    says("trace-top", bundle(&[mark(1, 8, "B|7|draw"), mark(2, 8, "E|7"), number(3, 1)]), 0, "the kernel lost events");
    let i2c_read = bundle(&[kernel(1, 8, 27, &[number(1, 7)])]);
    says("trace-top", [slice(1, "draw", 1, 5), i2c_read].concat(), 0, "1 record of drivers");
}

#[test]
fn marks_nest_with_the_events_of_their_thread_on_their_machine() {
    let marks = message(1, &[mark(2, 8, "B|7|clip"), mark(5, 8, "E|7")]);
    let trace = [thread(1, 7, 8, "ui"), slice(1, "draw", 1, 9), packet(std::slice::from_ref(&marks))].concat();
    assert_eq!(ok("stackcollapse", &trace), "ui;draw 5\nui;draw;clip 3\n");
    let with_guest = [trace, packet(&[marks, number(98, 4)])].concat();
    assert_eq!(ok("stackcollapse", with_guest), "thread 8;clip 3\nui;draw 5\nui;draw;clip 3\n");
    let sandboxed = [thread(1, 7, 2, "tab"), thread(2, 9, 2, "gpu"), slice(1, "a", 1, 9), slice(2, "b", 2, 4)];
    assert_eq!(ok("stackcollapse", sandboxed.concat()), "gpu;b 2\ntab;a 8\n");
}

#[test]
fn an_async_mark_that_is_open_begins_nothing() {
    let marks = [(1, "S"), (2, "S"), (9, "F"), (10, "S"), (11, "S"), (12, "F")];
    let trace = bundle(&marks.map(|(time, phase)| mark(time, 8, &format!("{phase}|7|wake|1"))));
    assert_eq!(totals("trace-top", &trace), "wake 2 10");
    let stripped = run("trace-strip --min-dur 5us | trace-top --to tsv", &trace);
    assert!(stripped.out.contains("1\t8\t") && stripped.err.is_empty(), "{stripped:?}");
}

#[test]
fn an_end_with_a_name_closes_the_slice_of_that_name() {
    let events = [(BEGIN, 1, "load"), (BEGIN, 2, "parse"), (END, 3, "other"), (END, 6, "load"), (END, 9, "parse")];
    let trace = events.map(|(kind, time, name)| packet(&[event(1, kind, time, name)])).concat();
    assert_eq!(totals("trace-top", trace), "load 1 5, parse 1 4");
}

#[test]
fn descriptors_come_in_any_order_and_at_any_distance() {
    let filler = packet(&[text(2000, &"x".repeat(100_000))]).repeat(5);
    let late =
        [track(5, &[text(2, "uploads"), number(5, 6)]), filler.clone(), track(6, &[message(3, &[number(1, 20)])])];
    let trace =
        [slice(1, "draw", 1, 5), slice(5, "send", 1, 3), filler, thread(1, 7, 8, "ui"), track(1, &[]), late.concat()];
    for reading in ["", "cat > t; < t"] {
        assert_eq!(
            json(&format!("{reading} trace-top --longest 2 --to json"), trace.concat())["longest"][1]["pid"],
            20
        );
        assert_eq!(
            ok(&format!("{reading} stackcollapse --root-by pid"), trace.concat()),
            "20;uploads;send 2\n7;ui;draw 4\n"
        );
        assert_eq!(totals(&format!("{reading} trace-strip --only-pid 20 | trace-top"), trace.concat()), "send 1 2");
    }
}

#[test]
fn times_follow_units_chains_and_the_clock_of_a_bundle() {
    let clock = |id, time, unit| message(1, &[number(1, id), number(2, time), number(4, unit)]);
    let snapshots = [[clock(200, 1, 1000), clock(3, 11_000, 1)], [clock(3, 0, 1), clock(6, 100_000, 1)]]
        .map(|clocks| packet(&[message(6, &clocks)]));
    let coarse = |kind, time| {
        packet(&[number(8, time), number(58, 200), message(11, &[number(9, kind), number(11, 1), text(23, "coarse")])])
    };
    let raw = bundle(&[mark(3, 8, "B|7|raw"), mark(4, 8, "E|7"), number(5, 4), number(6, 0), number(7, 110_000)]);
    let events = [thread(1, 7, 8, "ui"), slice(1, "frame", 110, 120), coarse(BEGIN, 2), coarse(END, 6), raw].concat();
    for trace in [[snapshots.concat(), events.clone()], [events, snapshots.concat()]] {
        assert_eq!(ok("stackcollapse", trace.concat()), "ui;frame 6\nui;frame;coarse 3\nui;frame;coarse;raw 1\n");
    }
}

#[test]
fn dropped_arguments_leave_no_value_behind() {
    let interned = |table, id, value| message(table, &[number(1, id), text(2, value)]);
    let strings =
        message(12, &[interned(29, 1, "secret url"), interned(20, 1, "secret log"), interned(29, 2, "worker")]);
    let annotation = |id| message(4, &[text(10, "name"), number(17, id)]);
    let begin =
        [number(9, BEGIN), text(23, "fetch"), annotation(1), message(21, &[number(2, 1)]), text(1001, "secret field")];
    let metadata = [text(23, "thread_name"), annotation(2), message(6, &[number(2, b'M'.into())])];
    let packets = [
        packet(&[number(13, 1), strings]),
        packet(&[number(8, 1000), message(11, &begin)]),
        packet(&[number(8, 1000), message(11, &metadata)]),
        packet(&[event(0, END, 3, "")]),
    ];
    for trace in [packets.concat(), compressed(&packets.concat())] {
        let stripped = run("trace-strip --drop-args", trace).bytes;
        assert_eq!(ok("stackcollapse", &stripped), "worker;fetch 2\n");
        assert_eq!(totals("trace-top --name-arg name", &stripped), "fetch 1 2");
    }
    assert!(!run("trace-strip --drop-args", packets.concat()).out.contains("secret"));
}

#[test]
fn zeros_at_the_end_are_a_cut_wherever_they_start() {
    let whole = slice(1, "draw", 1, 5);
    let next = packet(&[event(1, BEGIN, 6, "draw")]);
    for kept in 0..next.len() {
        let trace = [&whole[..], &next[..kept], &[0; 600]].concat();
        says("trace-top", &trace, 1, "--salvage");
        assert_eq!(says("trace-strip --salvage", &trace, 0, "cut off").bytes, whole);
    }
    let ends_in_zero = [whole.clone(), packet(&[number(13, 0)])].concat();
    assert_eq!(run("trace-strip", &ends_in_zero).bytes, ends_in_zero);
    says("trace-top --salvage", [&whole[..], &[0; 600], &whole].concat(), 1, "damaged");
}

#[test]
fn a_size_limit_drops_logs_first_and_the_tracks_that_it_empties() {
    let log = |time| packet(&[number(8, time), message(39, &[text(1, &"log ".repeat(50))])]);
    let request = |id| {
        [track(id, &[text(2, &format!("request {id}")), number(5, 2)]), log(id), slice(id, "serve", 0, id)].concat()
    };
    let parents = [track(1, &[message(3, &[number(1, 7)])]), track(2, &[text(2, "requests"), number(5, 1)])];
    let trace = [parents.concat(), (10..300).flat_map(request).collect()].concat();
    let small = says("trace-strip --max-size 700", trace, 0, "--max-size dropped").bytes;
    assert!((600..=700).contains(&small.len()), "{}", small.len());
    let kept = ok("stackcollapse --root-by pid", small);
    assert!(kept.lines().count() >= 9 && kept.lines().all(|line| line.starts_with("7;request 29")), "{kept}");
}

#[test]
fn binder_and_interrupts_are_slices_whichever_cpu_comes_first() {
    let send = |time, tid, id, is_reply| kernel(time, tid, 50, &[number(1, id), number(5, is_reply)]);
    let receive = |time, tid, id| kernel(time, tid, 51, &[number(1, id)]);
    let interrupt = [kernel(20, 0, 36, &[text(2, "disk")]), kernel(22, 0, 37, &[])].concat();
    let trace = [
        bundle(&[number(1, 1), receive(3, 9, 1), send(6, 9, 2, 1), interrupt]),
        bundle(&[number(1, 0), mark(1, 8, "B|7|start"), send(2, 8, 1, 0), receive(8, 8, 2), mark(10, 8, "E|7")]),
    ];
    let folded =
        "Irq Cpu 1;IRQ (disk) 2\nthread 8;start 3\nthread 8;start;binder transaction 6\nthread 9;binder reply 3\n";
    assert_eq!(ok("stackcollapse", trace.concat()), folded);
    assert_eq!(run("trace-strip --keep-name start", trace.concat()).bytes, trace.concat());
}

#[test]
fn a_system_call_has_its_name_and_ends_at_the_mark_that_it_writes() {
    let system = packet(&[message(45, &[message(1, &[text(4, "aarch64")])])]);
    let call = |time, kind, id| kernel(time, 8, kind, &[number(1, id)]);
    let events = [
        call(1, 329, 64),
        mark(2, 8, "B|7|load"),
        call(3, 330, 64),
        call(4, 329, 63),
        call(7, 330, 63),
        mark(9, 8, "E|7"),
    ];
    assert_eq!(
        ok("stackcollapse", [system, bundle(&events)].concat()),
        "thread 8;load 4\nthread 8;load;sys_read 3\nthread 8;sys_write 1\n"
    );
}

#[test]
fn frames_jobs_and_wakelocks_count_as_async_slices() {
    let frame =
        |time: u64, kind, fields: &[Vec<u8>]| packet(&[number(8, 1000 * time), message(76, &[message(kind, fields)])]);
    let run_job = |time, fence| kernel(time, 8, 412, &[number(2, fence), text(6, "gfx")]);
    let job_done = |time, fence| kernel(time, 0, 413, &[number(1, fence)]);
    let wakelock = |time, kind| kernel(time, 8, kind, &[text(1, "alarm")]);
    let trace = [
        frame(1, 2, &[number(1, 5), number(2, 77), number(3, 7)]),
        frame(17, 5, &[number(1, 5)]),
        bundle(&[job_done(5, 1), job_done(8, 2), wakelock(3, 405), wakelock(9, 405)]),
        bundle(&[run_job(1, 1), run_job(2, 2), wakelock(1, 404), wakelock(2, 404), kernel(4, 8, 445, &[])]),
    ]
    .concat();
    assert_eq!(totals("trace-top", &trace), "77 1 16, Wakelock(alarm) 1 8, job 2 7");
    says("trace-top", &trace, 0, "1 record of drivers");
    says("stackcollapse", &trace, 1, "4 async spans");
}

#[test]
fn a_gpu_stage_has_its_own_name_if_it_gives_one() {
    let stage = |fields: &[Vec<u8>]| packet(&[number(8, 1000), message(53, fields)]);
    let lasting = |micros: u64, field| stage(&[number(1, micros), number(2, 1000 * micros), field]);
    let trace = [
        stage(&[message(7, &[message(3, &[text(1, "binning")])])]),
        lasting(5, number(4, 0)),
        lasting(3, text(17, "matmul")),
        lasting(9, number(13, 4)),
        bundle(&[kernel(1, 8, 439, &[number(2, 0x103)])]),
    ]
    .concat();
    assert_eq!(totals("trace-top", &trace), "STREAM_DRAIN 1 100, binning 1 5, matmul 1 3");
    says("trace-top", &trace, 0, "1 GPU stage whose queue");
}

#[test]
fn a_threads_async_tracks_are_noted_and_can_be_left_out() {
    let own = [thread(1, 7, 8, "main"), slice(1, "script", 0, 30)].concat();
    let trace = [own.clone(), track(2, &[number(5, 1)]), slice(2, "frame", 0, 90)].concat();
    let whole = says("stackcollapse", &trace, 0, "75.0% of the total is on async tracks");
    assert_eq!(whole.out, "main;frame 90\nmain;script 30\n");
    assert_eq!(ok("stackcollapse --where 'track!=async'", &trace), "main;script 30\n");
    assert_eq!(says("stackcollapse", &own, 0, "").err, "");
}
