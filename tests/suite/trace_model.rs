//! Compares `trace-strip` with a simple in-memory model of its rules, on random traces in random read sizes.

use fastrand::Rng;
use serde_json::{Value, json as value};

use crate::support::{in_pieces, json};

#[derive(Debug, Default)]
struct Flags {
    keep_dumps: Option<usize>,
    drop_cat: bool,
    keep_name: bool,
    drop_phase: bool,
    only_pid: bool,
    only_tid: bool,
    min_dur: Option<i64>,
    window: Option<(i64, i64)>,
    drop_args: bool,
}

impl Flags {
    fn random(random: &mut Rng) -> Flags {
        let mut sometimes = || random.u8(..5) == 0;
        let [drop_cat, keep_name, drop_phase, only_pid, only_tid, drop_args, short, window, all] =
            [(); 9].map(|()| sometimes());
        let (keep_dumps, min_dur) = ((!all).then(|| random.usize(..4)), short.then(|| random.i64(0..30)));
        let window = window.then(|| (random.i64(0..40), random.i64(30..90)));
        Flags { keep_dumps, drop_cat, keep_name, drop_phase, only_pid, only_tid, min_dur, window, drop_args }
    }

    fn command(&self) -> String {
        let switches = [
            (self.drop_cat, "--drop-cat '^gc$'"),
            (self.keep_name, "--keep-name '^a' --keep-name thread"),
            (self.drop_phase, "--drop-phase i,b"),
            (self.only_pid, "--only-pid 1"),
            (self.only_tid, "--only-tid 1"),
            (self.drop_args, "--drop-args"),
        ];
        let mut words =
            vec![format!("trace-strip --keep-dumps {}", self.keep_dumps.map_or("all".into(), |n| n.to_string()))];
        words.extend(switches.iter().filter(|(given, _)| *given).map(|(_, flag)| flag.to_string()));
        words.extend(self.min_dur.map(|least| format!("--min-dur {least}us")));
        words.extend(self.window.map(|(since, until)| format!("--since {since}us --until {until}us")));
        words.join(" ")
    }
}

fn random_event(random: &mut Rng) -> Value {
    let mut pick = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
    let mut event = value!({
        "ph": pick(&["X", "X", "B", "E", "b", "e", "i", "C", "M", "v", "v", "V", "P"]),
        "cat": pick(&["db", "db", "db,gc", "x-memory-infra", "memory-infra,db"]),
        "name": pick(&["a", "a\"]},\\", "é\n", "thread_name"]),
        "args": {"dumps": {"level_of_detail": pick(&["detailed", "light"])}, "ph": ["v", {"cat": "memory-infra"}]},
    });
    for (key, most) in [("pid", 2), ("tid", 2), ("id", 5), ("ts", 100), ("dur", 40)] {
        event[key] = random.i64(0..most).into();
    }
    event
}

fn phase(event: &Value) -> &str {
    event["ph"].as_str().unwrap()
}

/// Returns the index of each event's matching begin or end.
fn partners(events: &[Value]) -> Vec<Option<usize>> {
    let mut partners = vec![None; events.len()];
    let mut order = Vec::from_iter(0..events.len());
    order.sort_by_key(|&at| events[at]["ts"].as_i64());
    for (place, &end) in order.iter().enumerate() {
        let event = &events[end];
        let (begin_phase, keys) = match phase(event) {
            "E" => ("B", &["pid", "tid"][..]),
            "e" => ("b", &["pid", "cat", "name", "id"][..]),
            _ => continue,
        };
        let is_open = |&at: &usize| phase(&events[at]) == begin_phase && partners[at].is_none();
        if let Some(begin) = order[..place]
            .iter()
            .copied()
            .rev()
            .filter(is_open)
            .find(|&at| keys.iter().all(|key| events[at][key] == event[key]))
        {
            (partners[begin], partners[end]) = (Some(end), Some(begin));
        }
    }
    partners
}

fn model(events: &[Value], flags: &Flags) -> Vec<Value> {
    const EVER: i64 = 1 << 40;
    let time = |event: &Value| event["ts"].as_i64().unwrap();
    let sets_origin = |event: &&Value| phase(event) != "M" && (time(event) != 0 || matches!(phase(event), "X" | "B"));
    let origin = events.iter().filter(sets_origin).map(time).min().unwrap_or(0);
    let partners = partners(events);
    let stays = |at: usize| {
        let at = partners[at].filter(|_| "Ee".contains(phase(&events[at]))).unwrap_or(at);
        let event = &events[at];
        let (ph, cat, name) = (phase(event), event["cat"].as_str().unwrap(), event["name"].as_str().unwrap());
        let (start, end) = match ph {
            "X" => (time(event), time(event) + event["dur"].as_i64().unwrap()),
            "B" | "b" => (time(event), partners[at].map_or(EVER, |end| time(&events[end]))),
            "E" | "e" => (-EVER, time(event)),
            _ => (time(event), time(event)),
        };
        let for_all = [
            cat.ends_with("memory-infra") && !"vV".contains(ph),
            flags.only_pid && event["pid"] != 1,
            flags.only_tid && event["tid"] != 1 && (ph != "M" || name.starts_with("thread_")),
        ];
        let but_for_metadata = [
            flags.drop_cat && cat.split(',').any(|cat| cat == "gc"),
            flags.keep_name && !name.starts_with('a') && !name.contains("thread"),
            flags.drop_phase && "ib".contains(ph),
            flags.min_dur.is_some_and(|least| "XBEbe".contains(ph) && end - start < least),
            flags.window.is_some_and(|(since, until)| ph != "P" && (end - origin < since || start - origin >= until)),
        ];
        !for_all.contains(&true) && (ph == "M" || !but_for_metadata.contains(&true))
    };

    let mut order: Vec<usize> = (0..events.len()).collect();
    if let Some(most) = flags.keep_dumps {
        let mut dumps: Vec<Vec<usize>> = Vec::new();
        for at in order.extract_if(.., |at| phase(&events[*at]) == "v") {
            match dumps.iter_mut().find(|dump| events[dump[0]]["id"] == events[at]["id"]) {
                Some(dump) => dump.push(at),
                None => dumps.push(vec![at]),
            }
        }
        let (detailed, others): (Vec<_>, Vec<_>) =
            dumps.iter().partition(|dump| events[dump[0]]["args"]["dumps"]["level_of_detail"] == "detailed");
        let detailed = &detailed[detailed.len().saturating_sub(most)..];
        order.extend(
            detailed.iter().chain(&others[others.len().saturating_sub(most - detailed.len())..]).copied().flatten(),
        );
    }
    let mut kept: Vec<Value> = order.into_iter().filter(|&at| stays(at)).map(|at| events[at].clone()).collect();
    for event in kept.iter_mut().filter(|event| flags.drop_args && !"MCvVP".contains(phase(event))) {
        event.as_object_mut().unwrap().remove("args");
    }
    kept
}

#[test]
fn the_result_equals_that_of_the_model() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let events: Vec<Value> = (0..random.usize(..50)).map(|_| random_event(&mut random)).collect();
        let (flags, is_bare) = (Flags::random(&mut random), random.bool());
        let shape = |events: Vec<Value>| {
            if is_bare { value!(events) } else { value!({"a": [1, "}"], "traceEvents": events, "z": 2.5}) }
        };
        let expected = shape(model(&events, &flags));
        let text = if random.bool() { format!("{:#}", shape(events)) } else { shape(events).to_string() };
        assert_eq!(
            // A regular file takes another path than a pipe: its prescan waits until an event needs it.
            json(
                &if random.bool() { flags.command() } else { format!("cat > t; {} t", flags.command()) },
                in_pieces(text.as_bytes(), 300, &mut random)
            ),
            expected,
            "seed {seed}: {flags:?}"
        );
    }
}
