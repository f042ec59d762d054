//! Profiles that hold only addresses, of the program `fixtures/perf-data/source/mill.c`.

use crate::perf_records::*;
use crate::support::{fixture, ok, run_in, says};

const COLLAPSE: &str = "stackcollapse --symfs $F/perf-data/root";
const MAPS: &str = "\nMAPPED_LIBRARIES:\n00400000-00401000 r-xp 00000000 fe:00 12 /srv/demo/mill\n";

#[test]
fn heap_profiles_have_four_metrics() {
    for file in ["jemalloc/basic.heap", "gperftools-heap/basic.heap"] {
        for (metric, [work, bake]) in [
            ("inuse_space", [100, 700]),
            ("inuse_objects", [1, 4]),
            ("alloc_space", [100, 1400]),
            ("alloc_objects", [1, 8]),
        ] {
            let expected = format!("_start;work {work}\n_start;work;bake {bake}\n");
            assert_eq!(ok(&format!("{COLLAPSE} --metric {metric}"), fixture(file)), expected, "{file}");
        }
    }
}

#[test]
fn jemallocs_threads_share_a_stack_and_do_not_add_to_it() {
    let by_thread = ok(
        &format!("{COLLAPSE} --root-by thread --max-depth 1").replace("stackcollapse", "fold-filter"),
        fixture("jemalloc/basic.heap"),
    );
    assert_eq!(by_thread, "main 200\nbaker 600\n");
}

#[test]
fn sampled_figures_are_scaled_by_the_chance_of_a_sample() {
    // One object as large as the interval is sampled with a chance of 1 - 1/e.
    let heap = format!("heap_v2/1000\n  t*: 1: 1000 [0: 0]\n@ 0x4001df\n  t*: 1: 1000 [0: 0]\n{MAPS}");
    assert_eq!(ok(COLLAPSE, heap), "work 1582\n");
}

#[test]
fn the_allocators_own_frames_are_dropped() {
    let library = "00500000-00501000 r-xp 00000000 fe:00 13 /lib/libjemalloc.so.2\n";
    let heap = format!("heap_v2/1\n@ 0x500010 0x600000 0x500020 0x4001df\n  t*: 1: 64 [0: 0]\n{MAPS}{library}");
    assert_eq!(ok(COLLAPSE, heap), "work 64\n");
}

#[test]
fn a_cpu_profile_steps_back_from_callers_only() {
    // Its innermost addresses are the first of their functions.
    let folded = ok(&format!("{COLLAPSE} --count"), fixture("gperftools-cpu/basic.bin"));
    assert_eq!(folded, "_start;work 1\n_start;work;grind;turn 3\n");
}

#[test]
fn samplys_addresses_are_named_from_the_build_that_ran() {
    let profile = String::from_utf8(fixture("firefox/processed.json")).unwrap();
    assert_eq!(ok(COLLAPSE, &profile), "mill;_start;work 1\nmill;_start;work;grind;turn 3\n");
    assert_eq!(ok(&format!("{COLLAPSE} --since 1ms --where tid=7"), &profile), "mill;_start;work 1\n");
    says(COLLAPSE, profile.replace("36f0", "0000"), 0, "another build id");
    says(COLLAPSE, profile.replace(": 55", ": 99").replace("prefix", "parent"), 1, "version 99");
    says(COLLAPSE, profile.replace("[null, 0, 1]", "[2, 0, 1]"), 1, "cycle");
}

#[test]
fn a_jitdump_names_code_that_is_loaded_and_moved() {
    let record = |kind: u64, body: &[u8]| [&words(&[kind | (16 + body.len() as u64) << 32, 0])[..], body].concat();
    let load = |address, index, name| {
        record(0, &[words(&[0, address, address, 16, index]), padded(name), vec![0; 16]].concat())
    };
    let lines = record(2, &[words(&[0x1000, 1, 0x1000, 12]), padded("a.js")].concat());
    let moved = record(1, &words(&[0, 0x1200, 0x1100, 0x1200, 16, 2]));
    let header = [&b"DTiJ\x01\0\0\0"[..], &words(&[40, 0, 0, 0])].concat();
    let folder = tempfile::tempdir().unwrap();
    let dump = [header, lines, load(0x1000, 1, "outer"), load(0x1100, 2, "inner"), moved].concat();
    std::fs::write(folder.path().join("jit-7.dump"), dump).unwrap();
    let mut recording = Recording::with_chains();
    recording
        .exec(7, "node")
        .map(7, 0x9000, "/jit-7.dump")
        .map(7, 0x1000, "//anon")
        .sample(7, &[IN_USER, 0x1204, 0x1005]);
    let run = run_in("stackcollapse --symfs . --lines", &recording.bytes, folder.path());
    assert_eq!(run.out, "node;outer (a.js:12);inner 1\n");
    assert!(run.err.contains("-k mono"), "{}", run.err);
    says("stackcollapse --symfs .", &recording.bytes, 0, "/jit-7.dump was not found");
}

#[test]
fn short_names_join_a_jits_tiers_and_drop_return_types() {
    let sample = |name: &str| format!("vm 9 5.0: 1 cpu-clock:\n\t1000 {name}+0x1 (/tmp/perf-9.map)\n\n");
    let recording =
        ["JS:*f /a.js:1:2", "JS:~f /a.js:1:2", "JS:^f /a.js:1:2", "int[] db.Log.read(int)"].map(sample).concat();
    assert_eq!(ok("stackcollapse --names short", recording), "vm;JS:f /a.js:1:2 3\nvm;db.Log.read 1\n");
}

#[test]
fn two_heaps_are_compared_by_bytes_and_not_by_share() {
    let heap = |bytes: u32| format!("printf 'heap_v2/1\n@ 0x4001df\n  t*: 1: {bytes} [0: 0]\n{MAPS}'");
    let table = ok(&format!("fold-diff --symfs $F/perf-data/root --to table <({}) <({})", heap(100), heap(300)), "");
    assert!(table.lines().any(|row| row.contains("+200 B") && row.ends_with("work")), "{table}");
}

#[test]
fn the_firefox_profiler_s_flags_say_which_frames_have_a_module_or_a_line() {
    let stacks = ok("stackcollapse --lines --modules --no-process $F/firefox/version-75.json | tail -n 1", "");
    assert_eq!(stacks, "libdb.so`main;onSave(event) (save.js:12);libdb.so`db::flush 2\n");
    let gecko = r#"{"meta": {"interval": 1, "version": 34}, "threads": [{"name": "tab", "stringTable": ["f (a.js:1:2)[31]"],
        "frameTable": {"schema": {"location": 0}, "data": [[0]]}, "samples": {"schema": {"stack": 0}, "data": [[0]]},
        "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0]]}}]}"#;
    assert_eq!(ok("stackcollapse", gecko), "tab;f (a.js:1:2) 1\n");
}

/// The lines of samples at the offsets 0 and 0x50 of a function whose table has the lines 1 and 2 at `starts`.
fn jit_lines(name: &str, starts: [u64; 2]) -> String {
    let record = |kind: u64, body: &[u8]| [&words(&[kind | (16 + body.len() as u64) << 32, 0])[..], body].concat();
    let entry = |start: u64, line| [words(&[0x1000 + start, line]), b"a.c\0".to_vec()].concat();
    let lines = record(2, &[words(&[0x1000, 2]), entry(starts[0], 1), entry(starts[1], 2)].concat());
    let load = record(0, &[words(&[0, 0x1000, 0x1000, 0x100, 1]), padded(name), vec![0; 0x100]].concat());
    let folder = tempfile::tempdir().unwrap();
    let dump = [&b"DTiJ\x01\0\0\0"[..], &words(&[40, 0, 0, 0]), &lines, &load].concat();
    std::fs::write(folder.path().join("jit-7.dump"), dump).unwrap();
    // Only a child is sampled, so it must have got the code at its fork.
    let mut recording = Recording::with_chains();
    recording.exec(7, "vm").map(7, 0x9000, "/jit-7.dump").fork(8, 7).map(8, 0x1000, "//anon");
    recording.sample(8, &[IN_USER, 0x1000]).sample(8, &[IN_USER, 0x1050]);
    run_in("stackcollapse --symfs . --lines --no-process --no-merge", &recording.bytes, folder.path()).out
}

#[test]
fn a_jitdumps_lines_are_moved_back_only_where_their_writer_has_shifted_them() {
    assert_eq!(jit_lines("llvm", [0x40, 0x90]), "llvm (a.c:1) 1\nllvm (a.c:2) 1\n");
    assert_eq!(jit_lines("plain", [0, 0x50]), "plain (a.c:1) 1\nplain (a.c:2) 1\n");
    assert_eq!(jit_lines("late", [0x48, 0x90]), "late 1\nlate (a.c:1) 1\n");
    assert_eq!(jit_lines("JS:f", [0x48, 0x90]), "JS:f 1\nJS:f (a.c:2) 1\n");
}

#[test]
fn a_recording_with_no_build_ids_is_checked_by_its_return_addresses() {
    let recording = |shift: u64| {
        let mut recording = Recording::with_chains();
        recording.exec(7, "mill").map(7, 0x1000, "/srv/demo/mill");
        for [callee, caller] in [[0x11bd, 0x11e4], [0x11c2, 0x11df]] {
            recording.sample(7, &[IN_USER, 0x1154, callee + shift, caller + shift]);
        }
        recording.bytes
    };
    for flags in ["-j 1", "-j 4", "--no-merge"] {
        assert_eq!(ok(&format!("{COLLAPSE} {flags}"), recording(0)), "mill;work;bake;grind 2\n");
        assert_eq!(
            says(&format!("{COLLAPSE} {flags}"), recording(2), 0, "rebuilt").out,
            "mill;[mill];[mill];[mill] 2\n"
        );
    }
}

#[test]
fn the_stray_addresses_of_code_with_no_frame_pointers_do_not_make_it_another_build() {
    const IN_NO_CODE: u64 = 0x7000_0000;
    let starts_of_functions = [0x1154, 0x118d, 0x11b4, 0x11d6].map(|stray| vec![stray]);
    let beyond_the_code = [0x11bf, 0x11c4, 0x11e1, 0x11e6].map(|stray| vec![IN_NO_CODE, stray]);
    for strays in [starts_of_functions, beyond_the_code] {
        let mut recording = Recording::with_chains();
        recording.exec(7, "mill").map(7, 0x1000, "/srv/demo/mill");
        for callers in strays {
            recording.sample(7, &[vec![IN_USER, 0x1158], callers].concat());
        }
        let stacks = ok(COLLAPSE, recording.bytes);
        assert!(!stacks.is_empty() && stacks.lines().all(|line| line.contains(";grind ")), "{stacks}");
    }
}

#[test]
fn joined_perf_recordings_are_refused() {
    let mut piped = Recording::with_chains();
    piped.sample(7, &[IN_USER, 0x1000]);
    for recording in [fixture("perf-data/mill.data"), piped.bytes] {
        says(COLLAPSE, recording.repeat(2), 1, "joined end to end");
    }
}

#[test]
fn throttled_sampling_is_noted() {
    let mut recording = Recording::with_chains();
    recording.sample(7, &[IN_USER, 0x1000]).change(5, 0, 7, &words(&[0, 1, 1]));
    says(COLLAPSE, &recording.bytes, 0, "the kernel throttled sampling 1 time");
}
