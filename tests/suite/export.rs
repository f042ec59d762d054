//! `fold-export`. The round trips are in `properties`.

use crate::support::{json, ok, on_terminal, run, says};

/// Reads one value of Python's `marshal` format, and writes it as Python would.
fn unmarshal(bytes: &mut &[u8]) -> String {
    let take = |bytes: &mut &[u8], count: usize| bytes.split_off(..count).unwrap().to_vec();
    let number = |bytes: &mut &[u8]| u32::from_le_bytes(take(bytes, 4).try_into().unwrap()) as usize;
    match take(bytes, 1)[0] {
        b'T' => "True".into(),
        b'i' => number(bytes).to_string(),
        b'l' => (0..number(bytes))
            .map(|digit| u128::from(u16::from_le_bytes(take(bytes, 2).try_into().unwrap())) << (15 * digit))
            .sum::<u128>()
            .to_string(),
        b'g' => format!("{:?}", f64::from_le_bytes(take(bytes, 8).try_into().unwrap())),
        b'u' => {
            let length = number(bytes);
            format!("'{}'", String::from_utf8(take(bytes, length)).unwrap())
        }
        b'(' => format!("({})", (0..number(bytes)).map(|_| unmarshal(bytes)).collect::<Vec<_>>().join(", ")),
        b'{' => {
            let mut items = Vec::new();
            while bytes[0] != b'0' {
                items.push(format!("{}: {}", unmarshal(bytes), unmarshal(bytes)));
            }
            take(bytes, 1);
            format!("{{{}}}", items.join(", "))
        }
        other => panic!("type {other}"),
    }
}

fn pstats(options: &str, input: &str) -> String {
    unmarshal(&mut &run(&format!("fold-export {options}"), input).bytes[..])
}

const RECURSIVE: &str = "tid:7;m.py:main:1;f;f;f 3\ntid:7;m.py:main:1 1\n";

#[test]
fn pstats_counts_a_recursive_call_once_a_stack() {
    let expected = "{('m.py', 1, 'main'): (4, 4, 1.0, 4.0, {}), \
        ('~', 0, 'f'): (3, 3, 3.0, 3.0, {('m.py', 1, 'main'): (3, 3, 0.0, 3.0), ('~', 0, 'f'): (3, 3, 3.0, 3.0)})}";
    assert_eq!(pstats("--to pstats --interval 1s", RECURSIVE), expected);
}

#[test]
fn sampled_pstats_counts_it_every_time() {
    let expected = "{('m.py', 1, 'main'): (1, 4, 0.001, 0.004, {}), \
        ('~', 0, 'f'): (3, 3, 0.003, 0.003, {('m.py', 1, 'main'): 3, ('~', 0, 'f'): 6}), ('__sampled__'): True}";
    assert_eq!(pstats("--to pstats-sampled", RECURSIVE), expected);
}

#[test]
fn weights_that_are_times_need_no_interval() {
    assert_eq!(
        pstats("--to pstats", "app 1 1.0: 4000000000 cpu-clock:\n"),
        "{('~', 0, 'app'): (4000000000, 4000000000, 4.0, 4.0, {})}"
    );
}

#[test]
fn the_suffix_picks_the_format_and_pprof_is_gzipped_once() {
    for name in ["a.pb", "a.pb.gz"] {
        let profile = Pprof::decode(&run(&format!("fold-export -o {name}; cat {name}"), "a;b 2\n").bytes);
        assert_eq!((profile.types(), profile.samples()), (vec!["samples/count".into()], vec!["b < a [2]".into()]));
    }
    assert_eq!(
        json("fold-export -o a.speedscope.json $F/trace/basic.json; cat a.*", "")["profiles"][0]["unit"],
        "microseconds"
    );
    says("fold-export -o a.txt", "a 1\n", 2, "--to");
}

/// A message's fields, by number. A varint is a value with no body. This shares no code with the tools, and its
/// field numbers are those of `profile.proto`.
#[derive(Clone)]
struct Message(Vec<(u64, u64, Vec<u8>)>);

fn varint(bytes: &mut &[u8]) -> u64 {
    let length = bytes.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
    bytes.split_off(..length).unwrap().iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f))
}

impl Message {
    fn decode(mut bytes: &[u8]) -> Message {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let (key, value) = (varint(&mut bytes), varint(&mut bytes));
            let body = if key & 7 == 2 { bytes.split_off(..value as usize).unwrap() } else { &[] };
            fields.push((key >> 3, value, body.to_vec()));
        }
        Message(fields)
    }

    fn bodies(&self, field: u64) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter(move |entry| entry.0 == field).map(|entry| &entry.2[..])
    }

    fn number(&self, field: u64) -> u64 {
        self.0.iter().find(|entry| entry.0 == field).map_or(0, |entry| entry.1)
    }

    fn packed(&self, field: u64) -> Vec<u64> {
        let mut bytes = self.bodies(field).next().unwrap();
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| varint(&mut bytes))).collect()
    }

    fn messages(&self, field: u64) -> impl Iterator<Item = Message> {
        self.bodies(field).map(Message::decode)
    }
}

pub struct Pprof(Message);

impl Pprof {
    pub fn decode(gzipped: &[u8]) -> Pprof {
        let mut bytes = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(gzipped), &mut bytes).unwrap();
        Pprof(Message::decode(&bytes))
    }

    fn string(&self, message: &Message, field: u64) -> String {
        String::from_utf8(self.0.bodies(6).nth(message.number(field) as usize).unwrap().to_vec()).unwrap()
    }

    fn entry(&self, table: u64, id: u64) -> Option<Message> {
        self.0.messages(table).find(|entry| entry.number(1) == id)
    }

    fn types(&self) -> Vec<String> {
        self.0.messages(1).map(|kind| format!("{}/{}", self.string(&kind, 1), self.string(&kind, 2))).collect()
    }

    fn location(&self, id: u64) -> String {
        let location = self.entry(4, id).unwrap();
        let line = location.messages(4).next().unwrap();
        let function = self.entry(5, line.number(1)).unwrap();
        let mut text = self.string(&function, 2);
        if function.number(4) != 0 {
            text += &format!(" at {}:{}", self.string(&function, 4), line.number(2));
        }
        self.entry(3, location.number(2))
            .map_or(text.clone(), |mapping| format!("{text} in {}", self.string(&mapping, 5)))
    }

    /// Returns the first value of each sample, and the `[function, file, line, module]` of its frames, leaf first.
    pub fn stacks(&self) -> Vec<(Vec<[String; 4]>, u64)> {
        let frame = |id| {
            let location = self.entry(4, id).unwrap();
            let line = location.messages(4).next().unwrap();
            let function = self.entry(5, line.number(1)).unwrap();
            let module = self.entry(3, location.number(2)).map_or(String::new(), |mapping| self.string(&mapping, 5));
            [self.string(&function, 2), self.string(&function, 4), line.number(2).to_string(), module]
        };
        let frames = Vec::from_iter((1..=self.0.bodies(4).count() as u64).map(frame));
        let stack = |sample: &Message| sample.packed(1).into_iter().map(|id| frames[id as usize - 1].clone()).collect();
        self.0.messages(2).map(|sample| (stack(&sample), sample.packed(2)[0])).collect()
    }

    fn samples(&self) -> Vec<String> {
        let describe = |sample: Message| {
            let stack = Vec::from_iter(sample.packed(1).into_iter().map(|id| self.location(id))).join(" < ");
            let labels: String = sample
                .messages(3)
                .map(|label| format!(" {}={}", self.string(&label, 1), self.string(&label, 2)))
                .collect();
            format!("{stack} {:?}{labels}", sample.packed(2))
        };
        self.0.messages(2).map(describe).collect()
    }
}

#[test]
fn pprof_keeps_tags_files_lines_modules_and_counts() {
    let sample = |tid: u32, line: u32| {
        format!("app  {tid} 1.0: 500 cpu-clock:\n{}  a.c:{line}\n\n", crate::perf::frame(1, "f (/lib/a.so)"))
    };
    let input = sample(71, 3) + &sample(71, 3) + &sample(71, 4) + &sample(72, 3);
    let profile = Pprof::decode(&run("fold-export --to pprof", input).bytes);
    assert_eq!(profile.types(), ["cpu-clock/nanoseconds", "samples/count"]);
    assert_eq!(profile.string(&profile.0, 14), "cpu-clock");
    let expected = [
        "f at a.c:3 in /lib/a.so < app [1000, 2] process=app thread=app tid=71",
        "f at a.c:4 in /lib/a.so < app [500, 1] process=app thread=app tid=71",
        "f at a.c:3 in /lib/a.so < app [500, 1] process=app thread=app tid=72",
    ];
    assert_eq!(profile.samples(), expected);
    assert_eq!(profile.0.messages(5).count(), 2);
}

#[test]
fn pprof_keeps_the_unit_and_refuses_fractions() {
    assert!(
        ok("fold-export --to pprof --scale 1000 $F/trace/basic.json | fold-top", "")
            .starts_with("Total 40,000 nanoseconds")
    );
    says("fold-export --to pprof", "a 0.25\n", 1, "--scale");
}

#[test]
fn no_binary_output_goes_to_a_terminal() {
    let (status, shown) = on_terminal("fold-export --to pstats $F/folded/basic.txt", 100);
    assert!(status == 2 && shown.contains("-o FILE"));
}

/// Two threads. The first sleeps for 8 ms, and has a sample of another event.
const TAKING_TURNS: &str = "\
a 1/1 1.000: 1000000 cpu-clock:\n\t1 f (/x)\n\n\
b 1/2 1.001: 1000000 cpu-clock:\n\t1 g (/x)\n\n\
a 1/1 1.001: 1000000 cpu-clock:\n\t1 g (/x)\n\n\
a 1/1 1.010: 1000000 cpu-clock:\n\t1 f (/x)\n\n\
a 1/1 1.011: 7 page-faults:\n\t1 h (/x)\n\n";

#[test]
fn a_timeline_has_each_thread_s_samples_in_order_and_its_pauses() {
    let file = json("fold-export --timeline --to speedscope", TAKING_TURNS);
    let leaf = |stack: &serde_json::Value| match stack.as_array().unwrap().last() {
        Some(frame) => file["shared"]["frames"][frame.as_u64().unwrap() as usize]["name"].as_str().unwrap(),
        None => "-",
    };
    let thread = |profile: &serde_json::Value| {
        let leaves = String::from_iter(profile["samples"].as_array().unwrap().iter().map(leaf));
        format!("{} {leaves} {}", profile["name"].as_str().unwrap(), profile["weights"])
    };
    let expected = ["a (1/1) fg-f [1000000,1000000,8000000,1000000]", "b (1/2) -g [1000000,1000000]"];
    assert_eq!(Vec::from_iter(file["profiles"].as_array().unwrap().iter().map(thread)), expected);
}

#[test]
fn a_timelines_pauses_weigh_nothing_when_it_is_read_back() {
    let total = |line: &str| json(&format!("{line} | fold-top --to json"), TAKING_TURNS)["total"].clone();
    assert_eq!(total("fold-export --timeline --to speedscope"), total("cat"));
    assert_ne!(total("fold-export --timeline --to speedscope | sed s/stackpipe/another/"), total("cat"));
}

#[test]
fn a_merged_export_says_that_it_is_no_timeline() {
    says("fold-export --to speedscope", TAKING_TURNS, 0, "--timeline keeps that");
    assert_eq!(run("fold-export --to speedscope", "a;b 1\n").err, "");
    says("fold-export --timeline --to speedscope", "a;b 1\n", 1, "stdin:1: a timeline needs the time of each sample");
    says("fold-export --timeline --to pprof", TAKING_TURNS, 2, "--timeline is for speedscope");
}

#[test]
fn pprof_keeps_every_metric_and_the_recording_s_length() {
    let back =
        |out: &str, flags: &str| ok(&format!("fold-export --to pprof {out} | stackcollapse {flags}"), TAKING_TURNS);
    assert_eq!(back("", ""), "a;f 2000000\na;g 1000000\nb;g 1000000\n");
    assert_eq!(back("", "--metric page-faults"), "a;h 7\n");
    assert_eq!(back("--metric page-faults", ""), "a;h 7\n");
    assert!(ok("fold-export --to pprof | fold-info", TAKING_TURNS).starts_with("pprof profile, 10.0 ms long"));
}

#[test]
fn times_that_are_not_whole_go_into_pprof_as_nanoseconds() {
    let trace =
        |duration| format!(r#"[{{"ph": "X", "name": "draw", "pid": 1, "tid": 1, "ts": 0, "dur": {duration}}}]"#);
    let line = "fold-export --no-process --to pprof | stackcollapse";
    assert_eq!([ok(line, trace("2.25")), ok(line, trace("2"))], ["draw 2250\n", "draw 2\n"]);
}

#[test]
fn pstats_says_when_it_assumes_a_time_and_refuses_memory() {
    says("fold-export --to pstats", "main 3\n", 0, "--interval");
    assert_eq!(says("fold-export --to pstats --interval 1ms", "main 3\n", 0, "").err, "");
    let heap = "fold-export --to pstats --symfs $F/perf-data/root $F/jemalloc/basic.heap";
    says(heap, "", 1, "the weights are bytes; export them with --to pprof");
    says(&format!("{heap} --scale 0.001"), "", 1, "--to pprof");
    says(&format!("{heap} --interval 1us"), "", 0, "");
}
