//! perf.data: real recordings of `fixtures/perf-data/source/mill.c`, and made-up ones.

use fastrand::Rng;

use crate::perf_records::*;
use crate::support::{fixture, ok, run, says};

const COLLAPSE: &str = "stackcollapse --symfs $F/perf-data/root";
/// Gives an empty root in which to lay out files, and `$ID`, the path that the program's build id stands for.
const SET_UP: &str = r"P=$F/perf-data; mkdir -p r/srv/demo r/tmp
    ID=$(od -An -tx1 -j $(($(grep -abo GNU $P/root/srv/demo/mill | head -1 | cut -d: -f1) + 4)) -N20 $P/root/srv/demo/mill |
        tr -d ' \n' | sed 's|..|.build-id/&/|')";
/// Where `first`, `second` and the stub for `weigh` are when plugin.so is mapped at 0x1000.
const FIRST: u64 = 0x1292;
const SECOND: u64 = 0x12a3;
const STUB: u64 = 0x1280;
const PLUGIN: &str = "/srv/demo/plugin.so";

fn perfs_answer() -> String {
    String::from_utf8(fixture("perf-data/more/mill.folded")).unwrap()
}

fn with_files(lay_out: &str, flags: &str) -> crate::support::Run {
    run(&format!("{SET_UP}; {lay_out}; stackcollapse --symfs r {flags} $P/mill.data"), "")
}

fn stacks(folded: &str) -> Vec<&str> {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().0).collect()
}

#[test]
fn a_file_gives_perfs_stacks_however_it_arrives() {
    for line in ["$C $D", "$C < $D", "cat $D | $C", "gzip < $D | $C", "$C --no-merge $D | stackcollapse"] {
        let run = run(&format!("C=\"{COLLAPSE}\" D=$F/perf-data/mill.data; {line}"), "");
        assert_eq!((run.out, run.err), (perfs_answer(), String::new()), "{line}");
    }
}

#[test]
fn samples_have_labels_modules_and_times() {
    let info =
        crate::support::json("fold-info --to json --symfs $F/perf-data/root $F/perf-data/mill.data", "").to_string();
    assert!(["\"pid\"", "\"tid\"", "cpu-clock:u", "mill"].iter().all(|fact| info.contains(fact)), "{info}");
    let early = ok(&format!("{COLLAPSE} --modules --until 1ms $F/perf-data/mill.data"), "");
    assert_eq!(early, "mill;mill`_start;mill`grind 5000000\n");
}

#[test]
fn dwarf_stacks_are_unwound_and_show_inlined_functions() {
    let recording = fixture("perf-data/more/dwarf-pipe.data");
    let plain = ["mill-nofp;_start;work;bake;grind", "mill-nofp;_start;work;bake;sift", "mill-nofp;_start;work;grind"];
    assert_eq!(stacks(&ok(&format!("{COLLAPSE} --no-inline"), &recording)), plain);
    assert_eq!(stacks(&ok(COLLAPSE, &recording)), plain.map(|stack| stack.replace("grind", "grind;turn")));
    let lines = ok(&format!("{COLLAPSE} --lines"), &recording);
    assert!(
        lines.contains("work (/srv/demo/mill.c:25);grind (/srv/demo/mill.c:8);turn (/srv/demo/mill.c:7) "),
        "{lines}"
    );
}

#[test]
fn symbols_are_found_in_each_of_their_places() {
    let stripped = "cp $P/more/mill-stripped r/srv/demo/mill";
    for lay_out in [
        format!("{stripped}; cp $P/more/mill.debug r/srv/demo"),
        format!("{stripped}; install -D $P/more/mill.debug r/usr/lib/debug/srv/demo/mill.debug"),
        format!("{stripped}; install -D $P/more/mill.debug r/usr/lib/debug/$ID.debug"),
        "install -D $P/root/srv/demo/mill r/.debug/$ID/elf".into(),
        "export HOME=/home/a; install -D $P/root/srv/demo/mill r/home/a/.debug/$ID/elf".into(),
        "cp $P/more/mill-mini r/srv/demo/mill".into(),
    ] {
        assert_eq!(with_files(&lay_out, "").out, perfs_answer(), "{lay_out}");
    }
    let inlined = with_files(&format!("{stripped}; cp $P/more/mill.debug r/srv/demo"), "--inline").out;
    assert_eq!(inlined, perfs_answer().replace("grind", "grind;turn"));
}

#[test]
fn a_file_that_is_not_the_recorded_one_gives_no_names_and_a_note() {
    for (lay_out, cause) in [
        ("true", "not found"),
        ("cp $P/root/srv/demo/mill-nofp r/srv/demo/mill", "rebuilt"),
        ("mkfifo r/srv/demo/mill", "not a readable"),
        ("head -c 900 $P/root/srv/demo/mill > r/srv/demo/mill", "not a readable"),
        ("cp $P/more/mill-stripped r/srv/demo/mill; cp $P/root/srv/demo/mill-nofp r/srv/demo/mill.debug", "stripped"),
    ] {
        let run = with_files(lay_out, "");
        assert_eq!(run.bytes, fixture("perf-data/mill.folded"), "{lay_out}");
        assert!(run.err.contains(&format!("mill (100.0%, {cause}")), "{}", run.err);
    }
}

#[test]
fn with_no_build_id_a_program_newer_than_the_recording_gives_no_names() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, 0x1000, folder.path().join("a.so").to_str().unwrap()).sample(1, &[IN_USER, FIRST]);
    let line = "cat > data; cp $F/perf-data/root/srv/demo/plugin.so a.so
        touch -t 200101010000 a.so; stackcollapse data; touch -t 200001010000 data; stackcollapse data";
    assert_eq!(crate::support::run_in(line, &recording.bytes, folder.path()).out, "app;first 1\napp;[a.so] 1\n");
}

#[test]
fn the_file_of_a_killed_perf_keeps_its_whole_samples() {
    let mut bytes = fixture("perf-data/mill.data");
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let end = word(40) + word(48);
    bytes[48..56].fill(0);
    bytes.truncate(end - 4);
    assert_eq!(says(COLLAPSE, &bytes, 0, "did not finish").out, perfs_answer());
}

#[test]
fn a_pipe_may_end_anywhere() {
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").sample(1, &[]).sample(1, &[]);
    let cut = &recording.bytes[..recording.bytes.len() - 3];
    assert_eq!(says(COLLAPSE, cut, 0, "cut off").out, "app 1\n");
    says("stackcollapse --strict", cut, 1, "cut off");
}

#[test]
fn mappings_follow_time_fork_and_exec() {
    let mut recording = Recording::with_chains();
    // One CPU's buffer is emptied a round before the other's, which has the earlier records.
    recording.at(50_000).sample(1, &[IN_USER, FIRST]).end_round();
    recording.at(10_000).exec(1, "parent").map(1, 0x1000, PLUGIN).fork(2, 1).end_round();
    recording.at(60_000).map(1, 0x1000, "/srv/demo/other.so").sample(1, &[IN_USER, FIRST]);
    recording.sample(2, &[IN_USER, STUB, SECOND]).exec(2, "child").sample(2, &[IN_USER, FIRST]);
    let expected = "child;[unknown] 1\nparent;[other.so] 1\nparent;first 1\nparent;second;weigh@plt 1\n";
    assert_eq!(ok(COLLAPSE, &recording.bytes), expected);
}

#[test]
fn a_caller_is_looked_up_before_its_return_address() {
    let (mut recording, start_of_second) = (Recording::with_chains(), 0x12a1);
    recording.exec(1, "app").map(1, 0x1000, PLUGIN).sample(1, &[IN_USER, start_of_second, start_of_second]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app;first;second 1\n");
}

#[test]
fn jit_code_is_named_by_the_last_entry_that_covers_it() {
    let mut recording = Recording::with_chains();
    recording.exec(7, "node").map(7, 0x1000, "//anon").sample(7, &[IN_USER, 0x1015, 0x1005, 0x1900]);
    let line = "mkdir tmp; printf '1000 20 old one\n1010 10 new one\n' > tmp/perf-7.map; stackcollapse --symfs . --jit";
    assert_eq!(ok(line, &recording.bytes), "node;[perf-7.map]_[j];old one_[j];new one_[j] 1\n");
}

#[test]
fn the_kernel_and_its_modules_may_have_moved() {
    const BASE: u64 = 0xffff_ffff_0000_0000;
    let mut recording = Recording::with_chains();
    recording.map_in_kernel(BASE + 0x9000, BASE + 0x9000, "[kernel.kallsyms]_text");
    recording.map_in_kernel(BASE + 0x20000, 0, "/lib/modules/6/my-disk.ko.xz");
    recording.map_in_kernel(BASE + 0x30000, 0, "/srv/demo/plugin.ko");
    recording.change(17, 0, 0, &[words(&[BASE + 0x40000, 0x100 | 1 << 32]), padded("bpf_prog_1_filter")].concat());
    recording.sample(0, &[IN_KERNEL, BASE + 0x40010, BASE + 0x30025, BASE + 0x20015, BASE + 0x9105]);
    let kallsyms = "ffffffff00001100 t alias\nffffffff00001100 T do_idle\nffffffff00001000 T _text\n\
        ffffffff00020000 t disk_read\t[my_disk]\nffffffff0002f800 t moved\t[plugin]\n";
    let line = format!("printf '{kallsyms}' > k; {COLLAPSE} --kallsyms k");
    assert_eq!(ok(&line, &recording.bytes), "swapper;do_idle;disk_read;second;bpf_prog_1_filter 1\n");
    assert!(says(COLLAPSE, &recording.bytes, 0, "--kallsyms").out.starts_with("swapper;[[kernel.kallsyms]];"));
    says("echo '0000000000000000 T _text' > k; stackcollapse --kallsyms k", &recording.bytes, 1, "as root");
}

#[test]
fn deferred_chains_are_joined_to_their_samples() {
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, 0x1000, PLUGIN).sample(1, &[DEFERRED, 77]).sample(1, &[DEFERRED, 77]);
    recording.change(22, 2, 1, &words(&[77, 2, FIRST, SECOND])).sample(1, &[DEFERRED, 78]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app 1\napp;second;first 2\n");
}

#[test]
fn both_kinds_of_packed_record_may_split_a_record_anywhere() {
    let (start, mut plain) = (Recording::with_chains(), Recording::with_chains());
    plain.exec(1, "app").map(1, 0x1000, PLUGIN);
    (0..9000).for_each(|_| _ = plain.sample(1, &[IN_USER, FIRST]));
    let packed = zstd::encode_all(&plain.bytes[start.bytes.len()..], 1).unwrap();
    for size in [7, 5000] {
        let (mut first, mut second) = (start.clone(), start.clone());
        for piece in packed.chunks(size) {
            first.record(81, 0, piece);
            second.record(83, 0, &[&words(&[piece.len() as u64]), piece, &[0; 5]].concat());
        }
        assert_eq!([ok(COLLAPSE, first.bytes), ok(COLLAPSE, second.bytes)], ["app;first 9000\n"; 2]);
    }
}

#[test]
fn a_group_weighs_what_each_counter_has_grown_by() {
    let (with_ids_and_losses, faults) = (4 | 8 | 16, 2);
    let leader = Event { fields: READ | CHAIN, counters: with_ids_and_losses, ..Event::default() };
    let mut recording = Recording::of(&[leader, Event { number: faults, ..leader }]);
    recording.exec(1, "app").map(1, 0x1000, PLUGIN);
    recording.sample_with(1, &[2, 100, 1, 0, 5, 2, 0, 1, FIRST]).sample_with(1, &[2, 130, 1, 0, 5, 2, 0, 1, SECOND]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app;first 100\napp;second 30\n");
    assert_eq!(ok(&format!("{COLLAPSE} --event page-faults"), &recording.bytes), "app;first 5\n");
}

#[test]
fn the_cpus_own_call_stack_gives_the_callers() {
    let mut recording = Recording::of(&[Event { fields: CHAIN | BRANCHES, branches: 1 << 11, ..Event::default() }]);
    recording.exec(1, "app").map(1, 0x1000, PLUGIN).sample_with(1, &[2, IN_USER, STUB, 2, FIRST, 0, 0, SECOND, 0, 0]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app;second;first;weigh@plt 1\n");
}

/// mill-arm has only `.debug_frame`, and no frame pointers.
fn arm_recording(architecture: &str, stack_words: usize) -> Vec<u8> {
    let taken =
        Vec::from_iter(fixture("perf-data/more/arm.sample").as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let mut recording =
        Recording::of(&[Event { fields: CHAIN | REGISTERS | STACK, registers: 15 << 29, ..Event::default() }]);
    let size = [8 * stack_words as u64];
    recording.architecture(architecture).exec(1, "app").map(1, 0x400000, "/srv/demo/mill-arm");
    recording.sample_with(1, &[&[0, 2], &taken[..4], &size, &taken[4..4 + stack_words], &size].concat());
    recording.bytes
}

#[test]
fn arm_stacks_are_unwound_as_far_as_they_were_copied() {
    assert_eq!(ok(COLLAPSE, arm_recording("aarch64", 4)), "app;_start;work;bake;sift 1\n");
    assert_eq!(says(COLLAPSE, arm_recording("aarch64", 1), 0, "dwarf,65528").out, "app;[unknown];work;bake;sift 1\n");
}

#[test]
fn on_arm_a_leaf_has_its_caller_in_a_register() {
    let taken =
        Vec::from_iter(fixture("perf-data/more/arm.sample").as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let (link, in_sift, in_work) = (taken[1], taken[3], taken[4]);
    let mut recording = Recording::of(&[Event { fields: CHAIN | REGISTERS, registers: 1 << 30, ..Event::default() }]);
    recording.architecture("aarch64").exec(1, "app").map(1, 0x400000, "/srv/demo/mill-arm");
    recording.map(1, 0x1000, "/srv/demo/plugin-arm.so").sample_with(1, &[3, IN_USER, in_sift, in_work, 2, link]);
    recording.sample_with(1, &[2, IN_USER, 0x1294, 0]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app;weigh@plt 1\napp;work;bake;sift 1\n");
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let refused = |bytes: &[u8], name: &str| assert!(says(COLLAPSE, bytes, 1, name).err.contains("`perf script`"));
    refused(&arm_recording("riscv64", 4), "any CPU but");
    refused(&Recording::with_chains().record(70, 0, &[0; 8]).bytes, "Intel PT");
    refused(&Recording::of(&[Event { fields: 1 << 26, ..Event::default() }]).bytes, "build ids for addresses");
    refused(b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian");
}

#[test]
fn losses_and_unknown_records_are_noted() {
    let mut recording = Recording::with_chains();
    recording.sample(1, &[]).change(2, 0, 1, &words(&[1, 41])).record(99, 0, &[]);
    assert!(says(COLLAPSE, &recording.bytes, 0, "lost 41 records").err.contains("not known (99)"));
}

#[test]
fn damage_to_a_recording_or_a_program_is_never_a_crash() {
    let mut random = Rng::with_seed(1);
    let mut damaged = |name: &str| {
        let mut bytes = fixture(name);
        for _ in 0..random.usize(1..30) {
            let at = random.usize(8..bytes.len());
            bytes[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        bytes
    };
    for _ in 0..60 {
        for recording in ["perf-data/mill.data", "perf-data/more/dwarf-pipe.data"] {
            let run = run(COLLAPSE, damaged(recording));
            assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "{run:?}");
        }
        let line = "install -D /dev/stdin srv/demo/mill-nofp; stackcollapse --symfs . --lines --count --no-process \
            $F/perf-data/more/dwarf-pipe.data";
        assert!(!ok(line, damaged("perf-data/root/srv/demo/mill-nofp")).is_empty());
    }
}
