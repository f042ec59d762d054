//! What holds for any input, tried on seeded random ones.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::perf::frame;
use crate::support::{in_pieces, json, ok, parse_folded, random_folded};

fn total(folded: &str) -> u128 {
    parse_folded(folded).iter().map(|(_, weight)| weight).sum()
}

#[test]
fn collapsing_sorts_and_sums_and_twice_equals_once() {
    for seed in 0..30 {
        let input = random_folded(&mut Rng::with_seed(seed), true);
        let mut expected = BTreeMap::new();
        parse_folded(&input).into_iter().for_each(|(stack, weight)| *expected.entry(stack).or_insert(0) += weight);
        let once = ok("stackcollapse", &input);
        assert_eq!(parse_folded(&once), Vec::from_iter(expected), "seed {seed}");
        assert_eq!(ok("stackcollapse", &once), once, "seed {seed}");
    }
}

#[test]
fn steps_that_drop_nothing_conserve_weight() {
    const STEPS: [&str; 10] = [
        "--hide a",
        "--show b",
        "--prune-from main",
        "--rename a ''",
        "--fold-recursion",
        "--max-depth 2",
        "--reverse",
        "--prefix host",
        "-e '[^;]+$'",
        "--names short",
    ];
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let input = random_folded(&mut random, true);
        let steps: Vec<_> = (0..3).map(|_| STEPS[random.usize(..STEPS.len())]).collect();
        let line = format!("fold-filter {} {}", steps.join(" "), if random.bool() { "--no-merge" } else { "" });
        assert_eq!(total(&ok(&line, &input)), total(&input), "seed {seed}: {line}");
    }
}

#[test]
fn a_pattern_keeps_what_a_plain_search_finds() {
    for (seed, pattern) in
        ["a.*", "main.*$", "b;a.*", "(a|ab)+.*", ";.*?;", "^[^;]*;.*", "ß.;.", r"\ba\b.*"].iter().enumerate()
    {
        let input = random_folded(&mut Rng::with_seed(seed as u64), false);
        let regex = regex::Regex::new(pattern).unwrap();
        let mut expected = BTreeMap::new();
        for (stack, weight) in parse_folded(&input) {
            if let Some(found) = regex.find(stack) {
                *expected.entry(found.as_str().trim_matches(';')).or_insert(0) += weight;
            }
        }
        let output = ok(&format!("fold-filter --sort name -e '{pattern}'"), &input);
        assert_eq!(parse_folded(&output), Vec::from_iter(expected), "{pattern}");
    }
}

#[test]
fn perf_output_is_the_same_at_any_thread_count_and_read_size() {
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let (mut input, mut expected) = (String::new(), BTreeMap::new());
        for time in 0..8000 {
            let (process, period, counts) = (random.u8(..3), random.u64(1..1000), time == 0 || random.u8(..9) > 0);
            input += &format!("app{process}  12 1.{time:06}: {period} {}:\n", if counts { "cycles" } else { "faults" });
            let functions: Vec<u8> = (0..random.usize(..9)).map(|_| random.u8(..4)).collect();
            for function in functions.iter().rev() {
                input += &frame(random.u64(..), &format!("f{function}(int)+0x{:x} (/a)", random.u8(..3)));
            }
            input += ["\n", "", "\n# note\n"][seed as usize % 3];
            let stack =
                functions.iter().fold(format!("app{process}"), |stack, function| format!("{stack};f{function}"));
            *expected.entry(stack).or_insert(0) += if counts { period } else { 0 };
        }
        let expected: String = expected
            .iter()
            .filter(|(_, weight)| **weight > 0)
            .map(|(stack, weight)| format!("{stack} {weight}\n"))
            .collect();
        let in_order = ok("fold-filter -j 1", &input);
        for threads in [1, 2, 7] {
            let pieces = in_pieces(input.as_bytes(), 20_000, &mut random);
            assert!(
                ok(&format!("stackcollapse --strict -j {threads}"), &pieces) == expected,
                "seed {seed}, {threads} threads"
            );
            assert!(ok(&format!("fold-filter -j {threads}"), &pieces) == in_order, "seed {seed}, {threads} threads");
        }
    }
}

/// Lines with a blank for their tab take the parser's plain path, which has no cache.
#[test]
fn the_line_cache_gives_what_the_plain_parser_does_while_it_evicts() {
    let (mut random, mut input) = (Rng::with_seed(1), String::new());
    for time in 0..40_000 {
        input += &format!("app  12 1.{time:06}: 1 cycles:\n");
        // Twice as many distinct lines as the cache holds, and each comes back about once.
        for line in (0..12).map(|_| random.u32(..262_144)) {
            input += &frame(1, &format!("f{}+0x{:x} (/a)", line % 4093, line / 4093));
        }
        input += "\n";
    }
    let cached = ok("fold-filter --strict -j 1", &input);
    assert!(cached.lines().count() == 40_000 && cached == ok("fold-filter --strict -j 1", input.replace('\t', " ")));
}

/// A new address in each line defeats the cache.
#[test]
fn gdbs_frame_cache_gives_what_the_plain_parser_does() {
    let (mut random, mut repeating, mut unique) = (Rng::with_seed(1), String::new(), String::new());
    for thread in 1..3000u64 {
        for dump in [&mut repeating, &mut unique] {
            *dump += &format!("Thread {thread} (LWP {thread}):\n");
        }
        for number in 0..4 {
            let call = format!("in f{} (x={}) at a{}.c:1\n", random.u16(..40), random.u8(..), random.u8(..3));
            repeating += &format!("#{number}  0x{:016x} {call}", random.u16(..600));
            unique += &format!("#{number}  0x{:016x} {call}", 4 * thread + number);
        }
    }
    assert!(ok("stackcollapse --strict --lines", repeating) == ok("stackcollapse --strict --lines", unique));
}

#[test]
fn merging_before_the_steps_gives_what_stepping_each_sample_does() {
    for seed in 0..20 {
        let input = random_folded(&mut Rng::with_seed(seed), true).repeat(3);
        let steps = "--hide '^ab$' -e 'a.*' --reverse --fold-recursion";
        assert_eq!(
            ok(&format!("fold-filter {steps}"), &input),
            ok(&format!("fold-filter --no-merge {steps} | fold-filter"), &input)
        );
    }
}

#[test]
fn export_then_import_gives_the_same_stacks() {
    for seed in 0..20 {
        for (format, decimals) in [("pprof", false), ("speedscope", true)] {
            let input = random_folded(&mut Rng::with_seed(seed), decimals);
            assert_eq!(
                ok(&format!("fold-export --to {format} | stackcollapse -q --lines"), &input),
                ok("stackcollapse", &input),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn top_counts_each_stack_once() {
    for seed in 0..20 {
        let input = random_folded(&mut Rng::with_seed(seed), false);
        let stacks: Vec<(Vec<&str>, u128)> =
            parse_folded(&input).iter().map(|(stack, weight)| (stack.split(';').collect(), *weight)).collect();
        let weight_where = |holds: &dyn Fn(&[&str]) -> bool| {
            (stacks.iter().filter(|(stack, _)| holds(stack)).map(|(_, weight)| weight).sum::<u128>() / 1_000_000_000)
                as u64
        };
        for row in json("fold-top --peek . --to json", &input)["rows"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            assert_eq!(row["self"], weight_where(&|stack| stack.last() == Some(&name)));
            assert_eq!(row["total"], weight_where(&|stack| stack.contains(&name)));
            for caller in row["callers"].as_array().unwrap() {
                let call = [caller["name"].as_str().unwrap(), name];
                assert_eq!(caller["weight"], weight_where(&|stack| stack.windows(2).any(|pair| pair == call)));
            }
        }
    }
}

#[test]
fn utf16_gives_the_same_text_wherever_its_reads_end() {
    let mut random = Rng::with_seed(1);
    let mut name = Vec::from_iter((0..3000).map(|_| random.choice([0x61, 0xe9, 0x8aad, 0xd83d, 0xde00]).unwrap()));
    name.extend(" 1\n".encode_utf16());
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter([0xfeff].iter().chain(&name).flat_map(|&unit| to_bytes(unit)));
        for input in [in_pieces(&bytes, 7, &mut random), bytes] {
            assert_eq!(ok("stackcollapse", input), String::from_utf16_lossy(&name));
        }
    }
}
