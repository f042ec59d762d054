//! Made-up flight recordings, for what async-profiler writes and for what a killed JVM leaves.

use crate::support::{ok, run, says};

const CPU: u64 = 20;
const MALLOC: u64 = 21;
const SETTING: u64 = 22;
const ORACLE_CPU: u64 = 23;
const DATADOG_CPU: u64 = 24;
const DATADOG_OBJECT: u64 = 25;
const NATIVE_LOCK: u64 = 26;
const SLEEP: u64 = 27;
const METHOD_TRACE: u64 = 30;
const MONITOR: u64 = 31;
const OLD_OBJECT: u64 = 32;
const LOST: u64 = 28;
const OVERFLOW: u64 = 29;
const STATES: [&str; 3] = ["STATE_RUNNABLE", "STATE_SLEEPING", "STATE_DEFAULT"];
const RUNNABLE: u64 = 0;
const SLEEPING: u64 = 1;
const DEFAULT: u64 = 2;
/// Each with the id of its class. Only the thread's state is in a pool.
type Fields = &'static [(&'static str, u64)];
const CLASSES: [(u64, &str, Fields); 17] = [
    (10, "long", &[]),
    (11, "java.lang.String", &[]),
    (12, "jdk.types.ThreadState", &[("name", 11)]),
    (CPU, "jdk.ExecutionSample", &[("startTime", 10), ("state", 12)]),
    (MALLOC, "profiler.Malloc", &[("startTime", 10), ("size", 10)]),
    (SETTING, "jdk.ActiveSetting", &[("name", 11), ("value", 11)]),
    (13, "float", &[]),
    (ORACLE_CPU, "com.oracle.jdk.ExecutionSample", &[("startTime", 10), ("state", 12)]),
    (DATADOG_CPU, "datadog.ExecutionSample", &[("startTime", 10), ("weight", 10)]),
    (DATADOG_OBJECT, "datadog.ObjectSample", &[("size", 10), ("weight", 13)]),
    (NATIVE_LOCK, "profiler.NativeLock", &[("startTime", 10), ("duration", 10)]),
    (SLEEP, "jdk.ThreadSleep", &[("startTime", 10), ("duration", 10)]),
    (MONITOR, "jdk.JavaMonitorEnter", &[("startTime", 10), ("duration", 10)]),
    (METHOD_TRACE, "jdk.MethodTrace", &[("startTime", 10), ("stackTrace", 10)]),
    (OLD_OBJECT, "jdk.OldObjectSample", &[("startTime", 10)]),
    (LOST, "jdk.CPUTimeSamplesLost", &[("startTime", 10), ("lostSamples", 10)]),
    (OVERFLOW, "jdk.DataLoss", &[("startTime", 10), ("amount", 10)]),
];

/// Each takes three bytes, which the format allows.
fn numbers(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| [*number as u8 | 0x80, (number >> 7) as u8 | 0x80, (number >> 14) as u8]).collect()
}

fn text(text: &str) -> Vec<u8> {
    [&[3], &numbers(&[text.len() as u64])[..], text.as_bytes()].concat()
}

fn event(kind: u64, fields: &[u8]) -> Vec<u8> {
    [&numbers(&[fields.len() as u64 + 6, kind]), fields].concat()
}

fn sample(kind: u64, value: u64) -> Vec<u8> {
    event(kind, &numbers(&[1, value]))
}

fn metadata() -> Vec<u8> {
    let mut strings = Vec::new();
    let mut tree = Vec::new();
    let mut element = |name: &str, attributes: &[(&str, &str)], children: usize| {
        let mut index_of = |string: &str| {
            strings.push(text(string));
            strings.len() as u64 - 1
        };
        tree.extend([index_of(name), attributes.len() as u64]);
        tree.extend(attributes.iter().flat_map(|(key, value)| [index_of(key), index_of(value)]));
        tree.push(children as u64);
    };
    element("root", &[], 1);
    element("metadata", &[], CLASSES.len());
    for (id, name, fields) in CLASSES {
        element("class", &[("id", &id.to_string()), ("name", name)], fields.len());
        for (name, class) in fields {
            let is_pooled = (*name == "state").to_string();
            element("field", &[("name", name), ("class", &class.to_string()), ("constantPool", &is_pooled)], 0);
        }
    }
    event(0, &[numbers(&[0, 0, 1, strings.len() as u64]), strings.concat(), numbers(&tree)].concat())
}

fn chunk(states: &[&str], events: &[Vec<u8>]) -> Vec<u8> {
    let pool = states.iter().zip(0..).flat_map(|(state, key)| [numbers(&[key]), text(state)].concat());
    let pools = [numbers(&[0, 0, 0]), vec![0], numbers(&[1, 12, states.len() as u64]), pool.collect()].concat();
    let body = [metadata(), event(1, &pools), events.concat()].concat();
    let header = [68 + body.len() as u64, 0, 68, 0, 0, 0, 1_000_000_000].map(u64::to_be_bytes);
    [&b"FLR\0\0\x02\0\0"[..], header.as_flattened(), &[0, 0, 0, 1], &body].concat()
}

fn total(flags: &str, recording: &[u8]) -> String {
    ok(&format!("stackcollapse {flags}"), recording).replace("[no frames] ", "")
}

#[test]
fn the_default_metric_is_one_that_some_chunk_has() {
    let allocations = chunk(&STATES, &[sample(MALLOC, 300)]);
    assert_eq!(total("", &allocations.repeat(3)), "900\n");
    let with_late_cpu = [allocations.repeat(2), chunk(&STATES, &[sample(CPU, DEFAULT)]), allocations].concat();
    assert_eq!(total("", &with_late_cpu), "1\n");
    assert_eq!(total("--metric nativemem", &with_late_cpu), "900\n");
}

#[test]
fn only_samples_in_the_default_state_are_the_cpus() {
    let recording = chunk(&STATES, &[DEFAULT, RUNNABLE, SLEEPING].map(|state| sample(CPU, state)));
    assert_eq!([total("", &recording), total("--metric wall", &recording)], ["1\n", "2\n"]);
}

#[test]
fn an_old_wall_clock_recording_has_no_cpu_samples() {
    let setting = event(SETTING, &[text("event"), text("wall")].concat());
    for sign in [setting, sample(CPU, SLEEPING)] {
        let recording = chunk(&STATES[..2], &[sample(CPU, RUNNABLE), sign]);
        says("stackcollapse --metric cpu", recording, 1, "this input has wall");
    }
    assert_eq!(total("--metric cpu", &chunk(&STATES[..2], &[sample(CPU, RUNNABLE)])), "1\n");
}

#[test]
fn a_killed_jvms_chunk_counts_up_to_its_last_flush() {
    let whole = chunk(&STATES, &[sample(CPU, DEFAULT)]);
    let mut killed = [whole.clone(), sample(CPU, DEFAULT)].concat();
    assert_eq!(run("stackcollapse", &killed).status, 1);
    let generation = 64;
    killed[generation] = 3;
    assert_eq!(says("stackcollapse", &killed, 0, "left out 12 bytes").out, "[no frames] 1\n");
    assert_eq!(total("", &[killed, whole].concat()), "2\n");
}

#[test]
fn jdk_9_has_the_same_events_under_oracles_names() {
    assert_eq!(total("--metric cpu", &chunk(&STATES[..2], &[sample(ORACLE_CPU, RUNNABLE)])), "1\n");
}

#[test]
fn other_profilers_events_are_metrics_of_their_own() {
    let object = event(DATADOG_OBJECT, &[&numbers(&[100])[..], &2.5_f32.to_be_bytes()].concat());
    let recording = chunk(&STATES, &[sample(CPU, DEFAULT), sample(DATADOG_CPU, 3), object, sample(NATIVE_LOCK, 70)]);
    for (metric, weight) in
        [("cpu", "1\n"), ("datadog-cpu", "3\n"), ("datadog-alloc", "250\n"), ("native-lock", "70\n")]
    {
        assert_eq!(total(&format!("--metric {metric}"), &recording), weight);
    }
}

#[test]
fn only_the_last_list_of_live_objects_counts() {
    let list = |time, objects| vec![event(OLD_OBJECT, &numbers(&[time])); objects];
    let recording = [chunk(&STATES, &list(5, 7)), chunk(&STATES, &[list(9, 3), list(6, 4)].concat())].concat();
    assert_eq!(says("stackcollapse", &recording, 0, "settings=profile").out, "[no frames] 3\n");
    says("stackcollapse", &recording, 0, "only 3 live objects");
    let with_samples = [recording, chunk(&STATES, &[sample(CPU, DEFAULT)])].concat();
    assert_eq!(says("stackcollapse", &with_samples, 0, "picks another: live").out, "[no frames] 1\n");
    assert_eq!(total("--metric live", &with_samples), "3\n");
}

#[test]
fn events_that_are_left_out_or_lost_are_noted() {
    let events = [
        sample(CPU, DEFAULT),
        sample(METHOD_TRACE, 0),
        sample(METHOD_TRACE, 0),
        sample(LOST, 9),
        sample(OVERFLOW, 512),
    ];
    for note in ["no metric counts these events: jdk.MethodTrace (2)", "lost 9 samples", "overflowed 1 time"] {
        says("stackcollapse", chunk(&STATES, &events), 0, note);
    }
}

#[test]
fn off_cpu_is_the_sum_of_all_kinds_of_wait() {
    let recording = chunk(&STATES, &[sample(CPU, DEFAULT), sample(SLEEP, 500), sample(MONITOR, 70)]);
    for (flags, weight) in [
        ("", "1\n"),
        ("--metric lock", "70\n"),
        ("--metric off-cpu --where state=blocked", "570\n"),
        ("--metric off-cpu --where wait=sleep", "500\n"),
        ("--metric off-cpu --skip-idle", "70\n"),
        ("--metric off-cpu --until 100ns", "170\n"),
    ] {
        assert_eq!(total(flags, &recording), weight, "{flags}");
    }
}
