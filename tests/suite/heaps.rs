//! What jemalloc, gperftools and jeprof write, for the program `fixtures/perf-data/source/mill.c`.

use crate::perf_records::words;
use crate::support::{fixture, ok, run, says};

const COLLAPSE: &str = "stackcollapse --symfs $F/perf-data/root";
const MILL: &str = "00400000-00401000 r-xp 00000000 fe:00 12 /srv/demo/mill\n";
/// In `work`, and in `_start`, which calls it.
const IN_WORK: &str = "0x4001df 0x40014b";

/// One stack that holds 64 bytes.
fn heap(stack: &str, maps: &str) -> String {
    format!("heap_v2/1\n@ {stack}\n  t*: 1: 64 [0: 0]\n\nMAPPED_LIBRARIES:\n{maps}")
}

/// What `jeprof --raw` writes for a stack of these functions, innermost first.
fn raw(functions: &[&str]) -> String {
    let addresses = Vec::from_iter((1..=functions.len()).map(|depth| 0x40_0000 + 0x10 * depth));
    let symbol = |(depth, name)| format!("0x{:016x} {name}\n", addresses[depth] - usize::from(depth > 0));
    let symbols = String::from_iter(functions.iter().enumerate().map(symbol));
    let stack = String::from_iter(addresses.iter().map(|address| format!("{address:#x} ")));
    format!("--- symbol\nbinary=app\n{symbols}---\n--- heap\n{}", heap(&stack, &MILL.replace("mill", "gone")))
}

#[test]
fn a_program_in_which_the_returns_follow_no_call_gives_no_names() {
    assert_eq!(ok(COLLAPSE, heap(IN_WORK, MILL)), "_start;work 64\n");
    let moved = says(COLLAPSE, heap("0x4001e1 0x40014d", MILL), 0, "mill (100.0%, rebuilt since)");
    assert_eq!(moved.out, "[mill];[mill] 64\n");
}

#[test]
fn joined_heaps_are_named_by_their_own_mappings() {
    let elsewhere = heap("0x7001bd 0x7001e4 0x70014b", &MILL.replace("0040", "0070"));
    assert_eq!(ok(COLLAPSE, heap(IN_WORK, MILL) + &elsewhere), "_start;work 64\n_start;work;bake 64\n");
    says(COLLAPSE, format!("heap_v2/1\n@ {IN_WORK}\n{elsewhere}"), 1, "cut off");
}

#[test]
fn joined_cpu_profiles_are_added() {
    let folded = ok(&format!("{COLLAPSE} --count"), fixture("gperftools-cpu/basic.bin").repeat(2));
    assert_eq!(folded, "_start;work 2\n_start;work;grind;turn 6\n");
}

#[test]
fn a_leaf_that_the_signal_handler_recorded_twice_is_one_frame() {
    let stacks = words(&[0, 3, 0, 1000, 0, 2, 3, 0x4001d7, 0x4001d7, 0x40014b, 0, 1, 0]);
    assert_eq!(ok(&format!("{COLLAPSE} --count"), [&stacks, MILL.as_bytes()].concat()), "_start;work 2\n");
}

#[test]
fn a_line_among_the_mappings_that_is_none_is_counted() {
    let damaged = heap(IN_WORK, &format!("{MILL}00500000 00501000 r-xp\n\n"));
    says(COLLAPSE, &damaged, 0, "stdin:7: skipped: not a mapping");
    assert_eq!(run(&format!("{COLLAPSE} --strict"), &damaged).status, 1);
}

#[test]
fn the_mappings_of_other_systems_are_read() {
    for maps in [
        "0000000000400000-0000000000401000: /srv/demo/mill\n",
        "0x400000 0x401000 1 0 0xfffff80002 r-x 1 0 0x1000 COW NC vnode /srv/demo/mill NCH -1\n",
        "build=/srv\n00400000-00401000: $build/demo/mill\n",
    ] {
        assert_eq!(ok(&format!("{COLLAPSE} --strict"), heap(IN_WORK, maps)), "_start;work 64\n", "{maps}");
    }
}

#[test]
fn tcmallocs_sampled_heap_is_scaled_up() {
    let header = "heap profile: 1: 1000 [1: 1000] @ heapz_v2/1000";
    let profile = format!("{header}\n1: 1000 [1: 1000] @ {IN_WORK}\n--- Memory map: ---\n{MILL}");
    assert_eq!(ok(COLLAPSE, profile), "_start;work 1582\n");
}

#[test]
fn a_raw_profile_needs_no_program() {
    let named = run("stackcollapse --metric inuse_space", raw(&["cache_add(int)--make_key", "main<0000000000401136>"]));
    assert_eq!([named.out, named.err], ["main;cache_add;make_key 64\n", ""]);
    assert_eq!(ok("stackcollapse --no-inline", raw(&["cache_add--make_key", "main"])), "main;cache_add 64\n");
    says("stackcollapse", "--- symbol\n0x400010 main\n---\n--- heap\n", 1, "no profile after them");
}

#[test]
fn gperftools_raw_profile_has_counts_and_no_mappings() {
    let symbols = b"--- symbol\n0x1010 parse\n0x2020 main\n---\n--- profile\n";
    let profile = [&symbols[..], &words(&[0, 3, 0, 1, 0, 7, 2, 0x1010, 0x2020])].concat();
    assert_eq!(ok("stackcollapse", &profile), "main;parse 7\n");
    says("stackcollapse", &profile[..profile.len() - 8], 1, "cut off");
}

#[test]
fn only_the_run_of_allocator_frames_at_the_leaf_end_is_dropped() {
    let linked_in = ["prof_backtrace_impl", "je_prof_tctx_create", "do_rallocx", "grow", "main"];
    assert_eq!(ok("stackcollapse", raw(&linked_in)), "main;grow 64\n");
    let look_alike = ["prof_backtrace_impl", "??", "calloc", "refill", "valloc", "main"];
    assert_eq!(ok("stackcollapse", raw(&look_alike)), "main;valloc;refill 64\n");
}

#[test]
fn a_program_that_is_newer_than_the_profile_gives_no_names() {
    let line = "cp $F/perf-data/root/srv/demo/mill .; sed \"s|/srv/demo|$PWD|\" | gzip > heap.gz
        touch -t 200001010000 mill; stackcollapse heap.gz; touch -t 199901010000 heap.gz; stackcollapse heap.gz";
    assert_eq!(says(line, heap(IN_WORK, MILL), 0, "rebuilt since").out, "_start;work 64\n[mill];[mill] 64\n");
}
