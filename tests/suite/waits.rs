//! Time off the CPU: `off-cpu`, `wall` and `--own-code`.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;

use crate::perf_records::*;
use crate::support::{json, ok, root, run, run_in, says};
use crate::view::Session;

const OFF_CPU: &str = "stackcollapse --metric off-cpu --no-process";
const WALL: &str = "stackcollapse --metric wall --no-process";
const SWITCH: &str = "1 context-switches/period=1/:";

/// Returns the text of one record. `time` is in microseconds, and `stack` is root first. A frame may be `module/name`.
fn record(tid: u32, time: u64, what: &str, stack: &str) -> String {
    let mut text = format!("app {tid:5} {:5}.{:06}: {what}\n", 100 + time / 1_000_000, time % 1_000_000);
    for frame in stack.rsplit(';').filter(|frame| !frame.is_empty()) {
        let (module, name) = frame.split_once('/').unwrap_or(("app", frame));
        writeln!(text, "\t{:16x} {name} (/{module})", 0x1000).unwrap();
    }
    if stack.is_empty() { text } else { text + "\n" }
}

fn out(tid: u32, time: u64, stack: &str) -> String {
    record(tid, time, SWITCH, stack) + &record(tid, time, "PERF_RECORD_SWITCH OUT", "")
}

fn back(tid: u32, time: u64) -> String {
    record(tid, time, "PERF_RECORD_SWITCH IN", "")
}

fn tracepoint(previous: u32, state: &str, next: u32) -> String {
    let previous = format!("prev_comm=app prev_pid={previous} prev_prio=120 prev_state={state}");
    format!("sched:sched_switch: {previous} ==> next_comm=app next_pid={next} next_prio=120")
}

/// One switch of a made-up machine. Thread 0 is the idle task, and a stack is one function.
struct Switch {
    time: u64,
    previous: u32,
    next: u32,
    function: u64,
    is_preempted: bool,
}

/// Runs six threads on two CPUs at random.
fn schedule(random: &mut Rng) -> Vec<Switch> {
    let mut on_cpu = [1, 2];
    let mut time = 0;
    let mut switches = Vec::new();
    while switches.len() < 200 {
        let cpu = random.usize(..2);
        let next = random.u32(..7);
        if next == on_cpu[cpu] || next != 0 && on_cpu.contains(&next) {
            continue;
        }
        let previous = std::mem::replace(&mut on_cpu[cpu], next);
        switches.push(Switch { time, previous, next, function: random.u64(..5), is_preempted: random.bool() });
        time += random.u64(1..3000);
    }
    switches
}

/// Adds up the parts of the waits that are in a window, by looking ahead from each switch for the thread's return.
fn expected_waits(switches: &[Switch], [since, until]: [u64; 2]) -> String {
    let end = switches.last().unwrap().time;
    let mut sums = BTreeMap::<String, u64>::new();
    for (index, switch) in switches.iter().enumerate().filter(|(_, switch)| switch.previous != 0) {
        let back = switches[index + 1..].iter().find(|later| later.next == switch.previous).map_or(end, |it| it.time);
        let state = if switch.is_preempted { "preempted" } else { "blocked" };
        let inside = back.clamp(since, until) - switch.time.clamp(since, until);
        *sums.entry(format!("{state};[f{}]", switch.function)).or_default() += 1000 * inside;
    }
    sums.iter().filter(|(_, sum)| **sum > 0).map(|(stack, sum)| format!("{stack} {sum}\n")).collect()
}

/// Returns the schedule as switch records, as the tracepoint alone, as both, and as perf.data.
fn recordings(switches: &[Switch]) -> [Vec<u8>; 4] {
    let mut texts = [String::new(), String::new(), String::new()];
    let mut data = Recording::of(&[Event { number: 3, fields: CHAIN, flags: RECORDS_SWITCHES, ..Event::default() }]);
    data.exec(1, "app");
    (0..5).for_each(|function| _ = data.map(1, 0x1000 * (function + 1), &format!("/f{function}")));
    (2..7).for_each(|pid| _ = data.fork(pid, 1));
    for &Switch { time, previous, next, function, is_preempted } in switches {
        let stack = format!("f{function}/[unknown]");
        let switch_out = format!("PERF_RECORD_SWITCH_CPU_WIDE OUT {}", if is_preempted { "preempt" } else { "" });
        let records =
            record(previous, time, &switch_out, "") + &record(next, time, "PERF_RECORD_SWITCH_CPU_WIDE IN", "");
        let traced = record(previous, time, &tracepoint(previous, if is_preempted { "R+" } else { "S" }, next), &stack);
        texts[0] += &(record(previous, time, SWITCH, &stack) + &records);
        texts[1] += &traced;
        texts[2] += &(traced + &records);
        let nanos = 1_000_000 + 1000 * time;
        data.at(nanos).sample(previous, &[IN_USER, 0x1000 * (function + 1)]);
        data.at(nanos).switch_out(previous, is_preempted).at(nanos).switch_in(next);
    }
    let [records, traced, both] = texts.map(String::into_bytes);
    [records, traced, both, data.bytes]
}

#[test]
fn every_form_of_a_random_schedule_gives_its_waits() {
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let switches = schedule(random);
        let since = if seed % 2 == 0 { 0 } else { random.u64(..100_000) };
        let until = since + random.u64(50_000..400_000);
        let line = format!("{OFF_CPU} --root-by state --since {since}us --until {until}us");
        for (form, recording) in recordings(&switches).iter().enumerate() {
            assert_eq!(ok(&line, recording), expected_waits(&switches, [since, until]), "seed {seed}, form {form}");
        }
    }
}

/// A window makes each wait a sample of its own, where equal waits are otherwise added up as they are read.
#[test]
fn waits_that_are_added_up_early_give_the_same_reports() {
    for seed in 0..4 {
        let switches = schedule(&mut Rng::with_seed(seed));
        for recording in recordings(&switches) {
            assert_eq!(ok(&format!("{OFF_CPU} --root-by state"), &recording), expected_waits(&switches, [0, u64::MAX]));
            for tool in ["fold-filter --sort first --count", "fold-top --where state=blocked", "fold-flame"] {
                let [summed, single] = ["", "--until 1h"]
                    .map(|window| run(&format!("{tool} --metric off-cpu --stats {window}"), &recording));
                assert_eq!(summed.status, 0, "{tool}: {}", summed.err);
                assert_eq!((summed.out, summed.err), (single.out, single.err), "seed {seed}, {tool}");
            }
        }
    }
}

#[test]
fn a_real_recording_agrees_with_the_programs_own_clock() {
    let clock = std::fs::read_to_string(root().join("samples/depot.clock.txt")).unwrap();
    assert_eq!(clock.lines().count(), 6);
    for line in clock.lines() {
        let [thread, what, nanos] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let flags = if what == "lifetime" { "wall".into() } else { format!("off-cpu --focus {what}") };
        let report = json(&format!("fold-top --to json --where thread={thread} --metric {flags} $S/depot.perf.gz"), "");
        let ratio = report["total"].as_f64().unwrap() / nanos.parse::<f64>().unwrap();
        assert!((ratio - 1.0).abs() < 0.02, "{line}: {ratio}");
    }
}

#[test]
fn wall_counts_the_time_on_the_cpu_once() {
    let wait = out(7, 5000, "main;load") + &back(7, 9000);
    let cycles = |time, stack| record(7, time, "900 cycles:", stack);
    let by_cycles = [back(7, 0), cycles(3000, "main;parse"), wait.clone(), cycles(10_000, "main;draw")].concat();
    assert_eq!(ok(WALL, by_cycles), "main;draw 3000000\nmain;load 4000000\nmain;parse 3000000\n");
    let clocks =
        ["1000000 cpu-clock:", "1000000 task-clock:", "900 cycles:"].map(|event| record(7, 1000, event, "main"));
    assert_eq!(ok(WALL, clocks.concat() + &wait), "main 1000000\nmain;load 4000000\n");
}

#[test]
fn cpu_samples_before_the_first_switch_count_however_many_they_are() {
    let text = String::from_iter((0..5000).map(|time| record(7, time, "1000 cpu-clock:", "main")));
    says(WALL, &text, 1, "--switch-events");
    let text = text + &out(7, 5000, "main;load") + &back(7, 6000);
    assert_eq!(ok(WALL, &text), "main 5000000\nmain;load 1000000\n");
    // A report of all metrics cannot hold those samples for `wall`, and must not give it without them.
    let metrics = json("fold-info --to json", &text)["metrics"].to_string();
    assert!(metrics.contains("off-cpu") && !metrics.contains("wall"), "{metrics}");
}

#[test]
fn a_thread_that_has_exited_does_not_wait() {
    let other = out(9, 0, "main;load") + &back(9, 5000);
    for last_switch in [
        out(7, 0, "do_exit;do_task_dead;__schedule"),
        record(7, 0, "PERF_RECORD_EXIT(7:7):(1:1)", "") + &record(7, 0, "PERF_RECORD_SWITCH_CPU_WIDE OUT", ""),
        record(7, 0, &tracepoint(7, "X", 0), "main;exit"),
    ] {
        assert_eq!(ok(OFF_CPU, last_switch + &other), "main;load 5000000\n");
    }
}

#[test]
fn a_wait_whose_end_is_missing_is_left_out_and_counted() {
    let whole = out(7, 8000, "main;store") + &back(7, 9000);
    for sign in [
        String::new(),
        record(7, 4000, "1000 cpu-clock:", "main") + &back(7, 7000),
        record(9, 4000, "PERF_RECORD_LOST lost 3", "") + &back(7, 7000),
    ] {
        let run = says(OFF_CPU, [out(7, 0, "main;load"), sign, whole.clone()].concat(), 0, "left out 1 wait ");
        assert_eq!(run.out, "main;store 1000000\n");
    }
    // The timer may fire in the scheduler, just before the record of the switch in.
    let in_scheduler = [out(7, 0, "main;load"), record(7, 4990, "1000 cpu-clock:", "main"), back(7, 5000)].concat();
    assert_eq!(ok(OFF_CPU, in_scheduler), "main;load 5000000\n");
}

#[test]
fn a_count_of_switches_is_never_passed_off_as_time() {
    says(OFF_CPU, record(7, 0, SWITCH, "main;load"), 1, "--show-switch-events");
    let own_threads_only = String::from_iter((0..3).map(|turn| record(7, 1000 * turn, &tracepoint(7, "S", 0), "main")));
    says(OFF_CPU, own_threads_only, 1, "--switch-events");
    let no_stack =
        record(7, 0, "1000 cpu-clock:", "main") + &record(7, 0, "PERF_RECORD_SWITCH OUT", "") + &back(7, 2000);
    assert_eq!(says(OFF_CPU, no_stack, 0, "context-switches").out, "[stack not recorded] 2000000\n");
}

#[test]
fn a_switch_waits_for_its_deferred_call_chain() {
    let mut data = Recording::of(&[Event { number: 3, fields: CHAIN, flags: RECORDS_SWITCHES, ..Event::default() }]);
    data.exec(1, "app").map(1, 0x1000, "/load").sample(1, &[DEFERRED, 77]);
    data.at(10_000).switch_out(1, false).at(15_000).switch_in(1).change(22, 2, 1, &words(&[77, 1, 0x1000]));
    assert_eq!(ok(OFF_CPU, data.bytes), "[load] 5000\n");
}

#[test]
fn perfs_own_off_cpu_samples_are_unpacked() {
    let mut data = Recording::of(&[Event { number: 10, fields: RAW, ..Event::default() }]);
    data.record(78, 0, &[words(&[2, 1]), padded("offcpu-time")].concat()).exec(1, "app").map(1, 0x1000, "/load");
    let packed = words(&[1 << 32 | 1, 700, 2, IN_USER, 0x1000, 0]);
    let raw = [&(packed.len() as u32 + 4).to_le_bytes()[..], &packed, &[0; 4]].concat();
    data.record(9, 2, &[words(&[0, 0, 9000]), raw].concat());
    assert_eq!([ok("stackcollapse", &data.bytes), ok(OFF_CPU, &data.bytes)], ["app;[load] 700\n", "[load] 700\n"]);
    says(WALL, &data.bytes, 1, "--switch-events");
}

#[test]
fn skip_idle_drops_only_the_waits_for_work() {
    let call = |name: &str| format!("entry_SYSCALL_64;__x64_sys_{name};schedule");
    let waits = [
        format!("poller;libc.so.6/[unknown];{}", call("epoll_wait")),
        format!("worker;libc.so.6/pthread_cond_wait;{}", call("futex")),
        format!("locker;libc.so.6/pthread_mutex_lock;{}", call("futex")),
        format!("unexplained;libc.so.6/syscall;{}", call("futex")),
        format!("saver;libc.so.6/fdatasync;{}", call("fdatasync")),
        "faulter;libc.so.6/poll;asm_exc_page_fault;io_schedule;schedule".into(),
    ];
    let mut text = String::from_iter(waits.iter().zip(1..).map(|(stack, tid)| out(tid, 0, stack)));
    text += &record(9, 0, SWITCH, &format!("preempted;{}", call("epoll_wait")));
    text += &(record(9, 0, "PERF_RECORD_SWITCH OUT preempt", "") + &back(9, 1));
    let kept = ok("fold-filter --metric off-cpu --no-process --skip-idle --own-code --sort name", text);
    assert_eq!(kept, "faulter 1000\nlocker 1000\npreempted 1000\nsaver 1000\nunexplained 1000\n");
}

#[test]
fn the_gate_sees_waits_that_grew_longer_and_no_more_frequent() {
    let folder = tempfile::tempdir().unwrap();
    for (name, length) in [("before", 100), ("after", 900)] {
        let turn = |start| {
            [out(7, start, "load"), back(7, start + length), out(7, start + 1000, "save"), back(7, start + 1500)]
        };
        std::fs::write(folder.path().join(name), String::from_iter((0..50).flat_map(|index| turn(2000 * index))))
            .unwrap();
    }
    let gate = run_in("fold-diff --metric off-cpu --to table --fail-share-above 10 before after", "", folder.path());
    assert!(gate.status == 3 && gate.err.contains("load"), "{gate:?}");
}

#[test]
fn waiting_and_running_differ_in_colour_and_a_legend_says_so() {
    let text = [record(7, 0, "1000000 cpu-clock:", "main;parse"), out(7, 1000, "main;load"), back(7, 4000)].concat();
    let svg = ok("fold-flame --metric wall", &text);
    let is_blue = |name: &str| {
        let fill = svg.split_once(&format!("<title>{name} (")).unwrap().1.split_once("fill=\"#").unwrap().1;
        fill[4..6] > fill[0..2]
    };
    assert!(is_blue("load") && !is_blue("parse"));
    assert!(svg.contains("</tspan> waiting") && svg.contains("75.00% of it waiting"));
    assert!(!run("fold-flame --metric cpu-clock", &text).out.contains("</tspan> waiting"));

    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("run.txt"), text).unwrap();
    let mut session = Session::of_size("fold-view --metric wall run.txt", folder.path(), 24, 80);
    session.expect("", "running  25.0%   waiting  75.0%");
    session.expect("jjj", "running  0.0%   waiting  100.0%");
    session.quit();
}

#[test]
fn a_pprof_export_keeps_which_waits_are_for_work_and_a_window_keeps_whole_counts() {
    let call = |name: &str| format!("{name};entry_SYSCALL_64;__x64_sys_{name};schedule");
    let text = [out(7, 0, &call("epoll_wait")), out(8, 0, &call("fsync")), back(7, 5000), back(8, 5000)].concat();
    let kept =
        "fold-export -q --metric wall --to pprof | fold-filter --metric off-cpu --skip-idle --show '^(fsync|epoll)'";
    assert_eq!(ok(kept, &text), "fsync 5000000\n");
    assert_eq!(ok("fold-filter --metric off-cpu --count --since 1ms --until 2ms --max-depth 1", &text), "app 2\n");
}

#[test]
fn a_threads_name_does_not_decide_whether_its_exported_wait_is_idle() {
    let sleep = "libc.so.6/clock_nanosleep;entry_SYSCALL_64;__x64_sys_clock_nanosleep;schedule";
    for name in ["app", "mutex", "lock 1"] {
        let text = [out(7, 0, sleep), out(8, 0, "fsync"), back(7, 5000), back(8, 2000)]
            .concat()
            .replace("app ", &format!("{name} "));
        for roots in ["", "--tid", "--root-by state"] {
            let line = format!("fold-export -q --metric off-cpu {roots} --to pprof | fold-top --skip-idle --to json");
            assert_eq!(json(&line, &text)["total"], 2_000_000, "{name} {roots}");
        }
    }
}
