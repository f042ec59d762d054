//! The stack samples and the heap profiles in Perfetto's traces.

use crate::perfetto::{message, number, packet, text};
use crate::support::{ok, says};

/// Interns the callstacks 1, `main;LEAF`, and 2, `main;[libdraw.so]`. `numbers` are the fields of the five tables.
fn tables([names, paths, mappings, frames, callstacks]: [u32; 5], leaf: &str) -> Vec<u8> {
    let string = |table, id, value| message(table, &[number(1, id), text(2, value)]);
    [
        string(names, 1, "main"),
        string(names, 2, leaf),
        string(paths, 3, "lib"),
        string(paths, 4, "libdraw.so"),
        message(mappings, &[number(1, 1), number(7, 3), number(7, 4)]),
        message(frames, &[number(1, 1), number(2, 1), number(3, 1)]),
        message(frames, &[number(1, 2), number(2, 2), number(3, 1)]),
        message(frames, &[number(1, 3), number(3, 1), number(4, 0x40)]),
        message(callstacks, &[number(1, 1), number(2, 1), number(2, 2)]),
        message(callstacks, &[number(1, 2), number(2, 1), number(2, 3)]),
    ]
    .concat()
}

fn interned(leaf: &str) -> Vec<u8> {
    message(12, &[tables([5, 17, 19, 6, 7], leaf)])
}

fn fresh_state(leaf: &str) -> Vec<u8> {
    packet(&[number(13, 1), interned(leaf)])
}

fn sample(fields: &[Vec<u8>]) -> Vec<u8> {
    packet(&[number(8, 1000), message(66, &[number(2, 7), number(3, 8), fields.concat()])])
}

#[test]
fn a_sample_has_the_stack_that_its_id_meant_at_the_time() {
    let [first, second] = [1, 2].map(|callstack| sample(&[number(4, callstack)]));
    let trace = [fresh_state("_Z4drawi"), first.clone(), second, fresh_state("erase"), first, sample(&[])].concat();
    let stacks = "thread 8 1\nthread 8;main;[libdraw.so] 1\nthread 8;main;draw 1\nthread 8;main;erase 1\n";
    assert_eq!(ok("stackcollapse --strict", &trace), stacks);
    let lost = [trace.clone(), packet(&[message(66, &[number(17, 23)])])].concat();
    assert_eq!(says("stackcollapse", lost, 0, "lost 23 records").out, stacks);
    says("stackcollapse --strict", [trace, sample(&[number(4, 9)])].concat(), 1, "lacks the stacks of 1 sample");
}

#[test]
fn symbols_that_were_added_later_name_a_frame_with_its_inlined_calls() {
    let line = |name, number_of_line| message(2, &[text(1, name), text(2, "draw.c"), number(3, number_of_line)]);
    let symbols =
        message(61, &[text(1, "/lib/libdraw.so"), message(3, &[number(1, 0x40), line("dot", 3), line("fill", 9)])]);
    let trace = [fresh_state("draw"), sample(&[number(4, 2)]), packet(&[symbols])].concat();
    assert_eq!(ok("stackcollapse --lines", trace), "thread 8;main;fill (draw.c:9);dot (draw.c:3) 1\n");
}

#[test]
fn streamed_samples_are_of_their_sequences_thread_and_have_times() {
    let thread = packet(&[message(44, &[number(1, 7), number(2, 8), text(5, "painter"), number(6, 5_000_000)])]);
    let samples = message(54, &[number(1, 1), number(1, 2), number(2, 0), number(2, 3_000_000)]);
    let trace = [fresh_state("draw"), thread, packet(&[samples])].concat();
    assert_eq!(ok("stackcollapse --since 2s", trace), "painter;main;[libdraw.so] 1\n");
}

fn heap_dump(rows: &[&[(u32, u64)]], more: Vec<u8>) -> Vec<u8> {
    let row =
        |fields: &&[(u32, u64)]| message(2, &Vec::from_iter(fields.iter().map(|&(key, value)| number(key, value))));
    packet(&[message(37, &[message(5, &[number(1, 7), rows.iter().flat_map(row).collect()]), more])])
}

#[test]
fn the_last_figures_of_each_stack_count_wherever_its_tables_stand() {
    let first = [&[(1, 1), (2, 100), (3, 40), (5, 5), (6, 2)][..], &[(1, 2), (2, 30), (5, 1)]];
    let second = heap_dump(&[&[(1, 1), (2, 500), (3, 100), (5, 9), (6, 4)]], Vec::new());
    let tables_after = [heap_dump(&first, number(6, 1)), packet(&[interned("malloc"), message(37, &[])])].concat();
    let tables_inside = heap_dump(&first, tables([1, 1, 4, 2, 3], "malloc"));
    for start in [tables_after, tables_inside] {
        let trace = [start, second.clone()].concat();
        for (metric, [main, library]) in
            [("inuse_space", [400, 30]), ("inuse_objects", [5, 1]), ("alloc_space", [500, 30])]
        {
            let stacks = format!("process 7;main {main}\nprocess 7;main;[libdraw.so] {library}\n");
            assert_eq!(ok(&format!("stackcollapse --metric {metric}"), &trace), stacks);
        }
    }
}

#[test]
fn a_dump_of_the_peak_has_only_what_was_in_use() {
    let trace = [fresh_state("draw"), heap_dump(&[&[(1, 1), (8, 64), (9, 2)]], Vec::new())].concat();
    assert_eq!(ok("stackcollapse", &trace), "process 7;main;draw 64\n");
    says("stackcollapse --metric alloc_space", &trace, 1, "there is no metric");
}
