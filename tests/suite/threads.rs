//! Work that is shared among threads gives what one thread gives.

use fastrand::Rng;

use crate::perf::frame;
use crate::perf_records::{IN_USER, Recording};
use crate::support::{gzip, run_in, says};

/// Some 6 MB of stacks, with every kind of line, and one that is longer than a block.
fn folded(random: &mut Rng) -> String {
    let mut text = String::new();
    for line in 0..40_000 {
        let depth = if line == 20_000 { 40_000 } else { random.usize(1..20) };
        let names = (0..depth).map(|depth| format!("package::f{}", random.usize(..=depth * depth * 20)));
        let stack = Vec::from_iter(names).join(";");
        text += &match random.u32(..3000) {
            0 => format!("{stack}\n"),
            1 => "# a comment\n\n".into(),
            2 => format!("\u{feff}  {stack};leaf 7 1\r\n"),
            _ => format!("{stack} {}\n", random.u32(1..100)),
        };
    }
    text
}

fn recording(random: &mut Rng) -> String {
    let mut text = String::new();
    for sample in 0..12_000 {
        text += &format!("app {} {sample}.5: 3 cycles:\n", random.u32(1..4));
        for depth in (0..if sample % 1000 == 0 { 9000 } else { random.usize(1..12) }).rev() {
            text += &frame(1, &format!("f{} (/bin/app)", random.usize(..=depth)));
        }
        text += if random.u32(..3000) == 0 { "\nlost 3 chunks\n\n" } else { "\n" };
    }
    text
}

#[test]
fn any_number_of_threads_gives_the_same_bytes_and_notes() {
    let random = &mut Rng::with_seed(1);
    for input in [folded(random), recording(random)] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("in"), &input).unwrap();
        std::fs::write(folder.path().join("in.gz"), gzip(input.as_bytes())).unwrap();
        for tool in
            ["stackcollapse", "fold-filter --rename 1 x", "fold-flame --minwidth 0.02", "fold-export --to pprof"]
        {
            let alone = run_in(&format!("{tool} -j 1 < in"), "", folder.path());
            assert!(alone.status == 0 && alone.err.contains("skipped"), "{}", alone.err);
            for line in [format!("{tool} -j 2 < in"), format!("cat in | {tool} -j 3"), format!("{tool} -j 5 < in.gz")] {
                let shared = run_in(&line, "", folder.path());
                assert!(shared.bytes == alone.bytes && shared.err == alone.err, "{line}: {}", shared.err);
            }
        }
    }
}

#[test]
fn a_fault_far_into_folded_stacks_has_its_line() {
    let start = "main;parse;read 1\n".repeat(200_000);
    says("cat > in; stackcollapse -j 3 in", format!("{start}main 1e40\n{start}"), 1, "in:200001: a weight");
    says("cat > in; stackcollapse -j 3 --strict in", format!("{start}main\n{start}"), 1, "in:200001: the line");
}

#[test]
fn a_long_compressed_trace_is_read_whole_or_is_called_cut_off() {
    let event = |index| format!(r#"{{"ph":"X","name":"task {}","pid":1,"tid":1,"ts":{index},"dur":1}}"#, index % 97);
    let trace = format!("[{}]", Vec::from_iter((0..80_000).map(event)).join(",\n"));
    let packed = gzip(trace.as_bytes());
    for line in ["trace-strip", "trace-strip --max-size 3M", "cat > in; trace-strip --max-size 3M < in"] {
        assert_eq!(says(line, &packed, 0, "").bytes, says(line, &trace, 0, "").bytes);
    }
    says("trace-top", &packed[..packed.len() * 3 / 4], 1, "the gzip stream is cut off");
}

#[test]
fn a_large_tree_is_the_same_whichever_thread_builds_it() {
    let random = &mut Rng::with_seed(1);
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, 0x1000, "/gone");
    for _ in 0..12_000 {
        let addresses = (0..random.usize(1..24)).map(|_| 0x1000 + random.u64(1..6));
        recording.sample(1, &Vec::from_iter([IN_USER].into_iter().chain(addresses)));
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), &recording.bytes).unwrap();
    let output = |line: &str| run_in(&format!("{line} -q --addrs in in"), "", folder.path()).out;
    // The stream builds no tree of the reader's stacks, and so is a plain twin.
    let plain = run_in("stackcollapse -q --addrs --no-merge in in | stackcollapse -j 1", "", folder.path()).out;
    assert!(plain.lines().count() > 9000 && plain.lines().is_sorted());
    assert_eq!(output("stackcollapse -j 2"), plain);
    assert_eq!(output("fold-flame -j 2"), output("fold-flame -j 1"));
    let too_many = run_in("stackcollapse --addrs -j 2 --raise-limits 0.0008 in", "", folder.path());
    assert!(too_many.status == 1 && too_many.err.contains("80,000 stack tree nodes"), "{}", too_many.err);
}
