//! Core files of the program `fixtures/core/source/crash.c`.

use fastrand::Rng;

use crate::support::{fixture, ok, run, says};

const STACK: &str = "_start;deliver;stock;put 1\n";

fn plain_core() -> Vec<u8> {
    run("gzip -d", fixture("core/crash.gz")).bytes
}

#[test]
fn a_core_has_the_same_stack_in_a_file_on_a_pipe_and_in_any_tool() {
    for line in [
        "cat > core && pstack-group --symfs $F/core/root --to folded core",
        "pstack-group --symfs $F/core/root --to folded",
        "gzip | stackcollapse --exe $F/core/root/srv/demo/crash",
    ] {
        assert_eq!(ok(line, plain_core()), STACK, "{line}");
    }
    let lines = ok("stackcollapse --symfs $F/core/root --lines --no-inline", plain_core());
    assert!(lines.contains(";deliver (/srv/demo/crash.c:7);stock (") && !lines.contains("put"), "{lines}");
}

#[test]
fn the_thread_that_crashed_has_its_signal_as_its_state() {
    let tree = ok("pstack-group --symfs $F/core/root --skip-idle --to tree", plain_core());
    assert!(tree.contains("put (crash.c:2) (SIGSEGV)"), "{tree}");
}

#[test]
fn another_build_gives_no_names() {
    let run = says("stackcollapse --exe $F/perf-data/root/srv/demo/mill", plain_core(), 0, "another build id");
    assert_eq!(run.out, "[crash] 1\n");
}

#[test]
fn an_aarch64_core_from_qemu_needs_its_program_named() {
    assert_eq!(ok("stackcollapse --exe $F/core/root/srv/demo/crash-arm $F/core/more/crash-arm.gz", ""), STACK);
    says("pstack-group $F/core/more/crash-arm.gz", "", 0, "pass --exe");
}

#[test]
fn a_core_that_is_cut_short_keeps_its_threads_and_rules_out_nothing() {
    let core = plain_core();
    let run = says("pstack-group --symfs $F/core/root --locks --to tree", &core[..core.len() / 2], 0, "is cut off");
    assert!(run.out.starts_with("1 thread:") && run.err.contains("cannot be ruled out"), "{run:?}");
    says("pstack-group --strict", &core[..core.len() / 2], 1, "is cut off");
    says("pstack-group", &core[..100], 1, "byte 64: the core is damaged or cut off");
}

#[test]
fn a_damaged_core_gets_a_message_or_a_result() {
    let core = plain_core();
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let mut damaged = core.clone();
        for _ in 0..4 {
            damaged[random.usize(16..2000)] = random.choice([0, 1, 0x7f, 0xff]).unwrap();
        }
        let run = run("timeout 20 pstack-group --symfs $F/core/root --locks", damaged);
        assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "seed {seed}: {run:?}");
    }
}

#[test]
fn a_program_is_no_core() {
    says("pstack-group $F/core/root/srv/demo/crash", "", 1, "this is a program or a library");
}
