//! Unwinding and naming native code, on the programs of `fixtures/perf-data/source`.

use std::os::unix::fs::MetadataExt;

use crate::perf_records::*;
use crate::support::{fixture, ok, run, run_in, says};

const COLLAPSE: &str = "stackcollapse --symfs $F/perf-data/root";
/// Where `first` is when plugin.so is mapped at 0x1000.
const FIRST: u64 = 0x1292;

fn one_sample(path: &str, start: u64, chain: &[u64]) -> Vec<u8> {
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, start, path).sample(1, &[&[IN_USER], chain].concat());
    recording.bytes
}

fn entry_point(program: &[u8]) -> u64 {
    u64::from_le_bytes(program[24..32].try_into().unwrap())
}

/// Builds `app` in `folder` with no C library, and returns its entry point.
fn build(source: &str, flags: &str, folder: &std::path::Path) -> u64 {
    let run = run_in(&format!("cc {flags} - -nostdlib -static -Wl,-n -o app"), source, folder);
    assert_eq!(run.status, 0, "{}", run.err);
    entry_point(&std::fs::read(folder.join("app")).unwrap())
}

#[test]
fn frames_that_short_rules_cannot_express_are_unwound_whole() {
    let run = run(&format!("{COLLAPSE} --no-process $F/perf-data/more/frames.data | cut -d' ' -f1"), "");
    let expected = "_start;work;by_rbx;clobber;spin\n\
        _start;work;interrupted;bare_trampoline;handler;spin\n\
        _start;work;interrupted;described_trampoline;handler;spin\n\
        _start;work;no_table\n\
        _start;work;realigned;spin\n";
    assert_eq!((run.out.as_str(), run.err.as_str()), (expected, ""));
}

/// The DWARF recording, with the files of `more/` that `lay_out` puts in place of its program.
fn with_debug_info(lay_out: &str, flags: &str) -> crate::support::Run {
    let line = format!(
        "M=$F/perf-data/more; mkdir -p srv/demo; (cd srv/demo; {lay_out})
        stackcollapse --symfs . --lines {flags} $M/dwarf-pipe.data"
    );
    run(&line, "")
}

#[test]
fn dwarf_gives_the_same_frames_however_it_is_stored() {
    let plain = ok(&format!("{COLLAPSE} --lines $F/perf-data/more/dwarf-pipe.data"), "");
    assert!(plain.contains("grind (/srv/demo/mill.c:8);turn (/srv/demo/mill.c:7) "));
    for lay_out in [
        "cp $M/mill-unlisted mill-nofp",
        "cp $M/mill-zstd mill-nofp",
        "cp $M/mill-dwz mill-nofp; cp $M/mill.dwz .",
        "cp $M/mill-split mill-nofp; cp $M/*.dwo .",
        "cp $M/mill-split4 mill-nofp; cp $M/*.dwo .",
        "cp $M/mill-split4 mill-nofp; cp $M/mill-split4.dwp mill-nofp.dwp",
    ] {
        for threads in ["-j 1", "-j 2"] {
            let run = with_debug_info(lay_out, threads);
            assert_eq!((&run.out, run.err.as_str()), (&plain, ""), "{lay_out}");
        }
    }
}

#[test]
fn an_inlined_function_may_be_named_in_another_unit() {
    let entry = entry_point(&fixture("perf-data/more/mill-lto"));
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, 0x400000, "/mill-lto");
    (entry - 200..entry + 200).for_each(|address| _ = recording.sample(1, &[IN_USER, address]));
    assert!(ok("stackcollapse --inline --symfs $F/perf-data/more", &recording.bytes).contains("app;grind;turn "));
}

#[test]
fn a_split_file_that_is_missing_or_of_another_build_leaves_the_lines_and_a_note() {
    for others in ["true", "cp $M/mill-split4-mill.dwo mill-split-mill.dwo"] {
        let run = with_debug_info(&format!("cp $M/mill-split mill-nofp; {others}"), "");
        assert!(run.out.contains(";grind (/srv/demo/mill.c:7) ") && run.err.contains("mill-nofp.dwp"), "{run:?}");
    }
}

#[test]
fn a_debug_file_needs_no_link() {
    for place in ["usr/lib/debug/srv/demo/mill.debug", "usr/lib/debug/srv/demo/mill", "srv/demo/.debug/mill"] {
        // With its name spoilt, the link is as good as gone.
        let line = format!(
            "P=$F/perf-data; mkdir -p srv/demo; install -D $P/more/mill.debug {place}
            LC_ALL=C sed s/gnu_debuglink/gnu_debugXXXX/ $P/more/mill-stripped > srv/demo/mill
            stackcollapse --symfs . $P/mill.data"
        );
        assert_eq!(ok(&line, "").as_bytes(), fixture("perf-data/more/mill.folded"), "{place}");
    }
}

#[test]
fn a_stripped_go_program_is_named_by_its_own_table() {
    let program = fixture("perf-data/root/srv/demo/go-table");
    let entry = entry_point(&program);
    let recording = one_sample("/srv/demo/go-table", 0x400000, &[entry + 20, entry + 4]);
    assert_eq!(ok(COLLAPSE, &recording), "app;main.main;main.(*Till).count 1\n");
    let unknown_layout = r"mkdir -p srv/demo
        LC_ALL=C sed 's/\xf1\xff\xff\xff/\xe0\xff\xff\xff/' $F/perf-data/root/srv/demo/go-table > srv/demo/go-table
        stackcollapse --symfs .";
    assert!(!says(unknown_layout, &recording, 0, "-ldflags=-s").err.contains("dbgsym"));
}

#[test]
fn a_deleted_program_is_found_under_symfs_with_or_without_its_suffix() {
    let recording = one_sample("/a.so (deleted)", 0x1000, &[FIRST]);
    for name in ["a.so", "a.so (deleted)"] {
        let line = format!("cp $F/perf-data/root/srv/demo/plugin.so '{name}'; stackcollapse --symfs .");
        assert_eq!(ok(&line, &recording), "app;first 1\n");
    }
}

#[test]
fn a_mapping_is_code_whatever_its_protection_says() {
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map_inode(1, 0x1000, 0, "/srv/demo/plugin.so").sample(1, &[IN_USER, FIRST]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "app;first 1\n");
}

#[test]
fn a_file_with_no_program_header_is_placed_by_its_sections() {
    let mut library = fixture("perf-data/root/srv/demo/plugin.so");
    let header_count = 56..58;
    library[header_count].fill(0);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.so"), library).unwrap();
    assert_eq!(
        run_in("stackcollapse --symfs .", one_sample("/a.so", 0x1000, &[FIRST]), folder.path()).out,
        "app;first 1\n"
    );
}

#[test]
fn exported_names_count_beside_a_partial_symbol_table() {
    let mut library = fixture("perf-data/root/srv/demo/plugin.so");
    let address =
        (0x290..0x292_u64).map(u64::to_le_bytes).find(|bytes| library.windows(8).any(|window| window == bytes));
    let in_full_table = library.windows(8).rposition(|window| Some(window) == address.as_ref().map(|bytes| &bytes[..]));
    // Its section's index precedes its address, and 0 stands for none.
    library[in_full_table.unwrap() - 2..][..2].fill(0);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.so"), library).unwrap();
    assert_eq!(
        run_in("stackcollapse --symfs .", one_sample("/a.so", 0x1000, &[FIRST]), folder.path()).out,
        "app;first 1\n"
    );
}

#[test]
fn a_program_with_no_build_id_that_was_touched_keeps_its_names_if_the_stacks_fit_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.so");
    let mut library = fixture("perf-data/root/srv/demo/plugin.so");
    let note = library.windows(4).position(|window| window == b"GNU\0").unwrap();
    library[note] = b'X';
    let call = [0xe8, 0, 0, 0, 0];
    library[FIRST as usize - 0x1000..][..20].copy_from_slice(&call.repeat(4));
    std::fs::write(&path, library).unwrap();
    let file = path.metadata().unwrap();
    let collapse = |inode, chain: &[u64]| {
        let mut recording = Recording::with_chains();
        recording.exec(1, "app").map_inode(1, 0x1000, inode, path.to_str().unwrap()).sample(1, chain);
        run_in("cat > data; touch -t 203701010000 a.so; stackcollapse data", &recording.bytes, folder.path()).out
    };
    let chain = [IN_USER, FIRST, FIRST + 5, FIRST + 10, FIRST + 15, FIRST + 20];
    assert!(!collapse(file.ino() + 1, &chain).contains("first"));
    assert_eq!(collapse(file.ino(), &chain[..2]), "app;[a.so] 1\n");
    // Some file systems do not know when a file was made.
    if file.created().is_ok() {
        assert!(collapse(file.ino(), &chain).ends_with(";first 1\n"));
    }
}

#[test]
fn a_kernel_threads_branch_stack_is_not_its_own() {
    let mut recording = Recording::of(&[Event { fields: CHAIN | BRANCHES, branches: 1 << 11, ..Event::default() }]);
    recording.exec(1, "kworker").sample_with(1, &[2, IN_KERNEL, 0xffff_ffff_0000_1000, 1, FIRST, 0, 0]);
    assert_eq!(ok(COLLAPSE, &recording.bytes), "kworker;[[kernel.kallsyms]] 1\n");
}

#[test]
fn the_folder_of_a_threaded_recording_is_refused_with_the_way_out() {
    let mut recording = Recording::with_chains();
    let folder_format = 24;
    recording.record(80, 0, &words(&[folder_format, 1]));
    says("mkdir perf.data; cat > perf.data/data; stackcollapse perf.data", &recording.bytes, 1, "`perf script`");
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_in_a_container_has_its_own_programs_and_jit_map() {
    use std::io::BufRead;
    use std::process::Stdio;

    let folder = tempfile::tempdir().unwrap();
    let set_up = "mount -t tmpfs none /tmp && cp $F/perf-data/root/srv/demo/plugin.so /tmp/only-inside.so &&
        echo '2000 10 jitted' > /tmp/perf-1.map && cut -d' ' -f4 /proc/self/stat && read";
    let mut shell = crate::support::shell(r#"exec unshare -Urmpf bash -c "$SET_UP""#, folder.path());
    let mut container = shell.env("SET_UP", set_up).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let first_line = std::io::BufReader::new(container.stdout.take().unwrap()).lines().next();
    if let Some(pid) = first_line.map(|line| line.unwrap().parse().unwrap()) {
        let mut recording = Recording::with_chains();
        recording.exec(pid, "app").map(pid, 0x1000, "/tmp/only-inside.so").map(pid, 0x2000, "//anon");
        assert_eq!(
            ok("stackcollapse", &recording.sample(pid, &[IN_USER, 0x2004, FIRST]).bytes),
            "app;first;jitted 1\n"
        );
    } else {
        eprintln!("skipped: this machine allows no user namespaces");
    }
    container.wait().unwrap();
}

#[test]
fn mangled_names_are_spelt_as_perf_spells_them() {
    let mangled = "_ZN4mill4SackINS_3BinIiEEJEE4fillEv;_ZN4mill3RowILj2ELm8ELln1EE3addEv 1\n";
    let expected = "mill::Sack<mill::Bin<int>>::fill;mill::Row<2u, 8ul, -1l>::add 1\n";
    assert_eq!(ok("stackcollapse --names tidy", mangled), expected);
}

/// Builds a program whose `.debug_info` is large enough to be cached, with `inner` inlined into `outer`. Returns a
/// recording of it.
fn build_with_packed_dwarf(inner: &str, folder: &std::path::Path) -> Vec<u8> {
    let types = String::from_iter((0..12_000).map(|number| format!("struct s{number} {{ int a, b; }};\n")));
    let source = format!(
        "{types}volatile int turns;
        static inline __attribute__((always_inline)) void {inner}(void) {{ for (;;) turns++; }}
        void outer(void) {{ {inner}(); }}"
    );
    let entry = build(&source, "-x c -O1 -g -gz -fno-eliminate-unused-debug-types -Wl,-e,outer", folder);
    one_sample("/app", 0x400000, &[entry])
}

#[test]
#[cfg(target_os = "linux")]
fn unpacked_dwarf_is_cached_until_its_file_changes() {
    let folder = tempfile::tempdir().unwrap();
    let shows = |line: &str, recording: &[u8], expected: &str| {
        let run = run_in(&format!("export XDG_CACHE_HOME=$PWD/cache; {line}"), recording, folder.path());
        assert_eq!((run.out.as_str(), run.err.as_str()), (expected, ""), "{line}");
    };
    let collapse = "stackcollapse --inline --symfs .";
    let count = "ls cache/stackpipe | wc -l";
    let recording = build_with_packed_dwarf("early", folder.path());
    let early = "app;outer;early 1\n";
    shows(&format!("STACKPIPE_NO_CACHE=1 {collapse}; ls"), &recording, &format!("{early}app\n"));
    shows(&format!("XDG_CACHE_HOME=$PWD/app {collapse}"), &recording, early);
    shows(&format!("{collapse}; {count}; stat -c %a cache/stackpipe"), &recording, &format!("{early}1\n700\n"));

    // An entry that has been written to is made again. One whose date hides that shows that a second run reads the cache.
    let damage = "size=$(stat -c %s cache/stackpipe/*); truncate -s 0 cache/stackpipe/*; truncate -s $size cache/*/*";
    let hide = "touch -d @946684800 cache/stackpipe/*";
    shows(&format!("{damage}; {collapse}"), &recording, early);
    shows(&format!("{damage}; {hide}; {collapse} -q"), &recording, "app;outer 1\n");
    shows(&format!("truncate -s 100 cache/stackpipe/*; {hide}; {collapse}"), &recording, early);

    // The new build has a file of its own, for which the old and unused one makes room.
    let recording = build_with_packed_dwarf("later", folder.path());
    let fill = "truncate -s 1G cache/stackpipe/old; touch -d 2001-01-01 cache/stackpipe/old";
    shows(&format!("{fill}; {collapse}; {count}"), &recording, "app;outer;later 1\n2\n");
}

#[test]
fn missing_symbols_are_noted_once_for_all_files_and_with_the_flag_that_parts_them() {
    let recording = one_sample("/gone/postgres", 0x1000, &[FIRST]);
    let noted = run("cat > a; for copy in b c d e f; do cp a $copy; done; stackcollapse ?", &recording);
    assert_eq!((noted.out.as_str(), noted.err.lines().count()), ("app;[postgres] 6\n", 1));
    assert!(noted.err.starts_with("stackcollapse: a (and likewise b, c, d and 2 more files): symbols are missing"));
    assert!(noted.err.contains("--addrs keeps them apart"));
    assert!(!run("stackcollapse --addrs", &recording).err.contains("--addrs"));
}

#[test]
fn a_note_for_several_files_says_when_its_shares_are_only_those_of_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::with_chains();
    recording.exec(1, "app").map(1, 0x1000, "/gone/postgres").sample(1, &[IN_USER, 0x1100]);
    std::fs::write(folder.path().join("a"), &recording.bytes).unwrap();
    std::fs::write(folder.path().join("b"), &recording.sample(1, &[IN_USER, 0x7000_0000]).bytes).unwrap();
    let notes = run_in("stackcollapse b a", "", folder.path()).err;
    assert!(notes.starts_with("stackcollapse: b (and likewise a, with other figures): ") && notes.contains("(50.0%"));
}

/// After enough calls the module's frame pointers are trusted, which must lose no caller of a function that has none.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_leaf_with_no_frame_keeps_its_caller_in_a_program_with_no_unwind_tables() {
    const CALLS: u64 = 400;
    const STACK_POINTER: u64 = 0x7000_0000;
    let functions = [
        ("top", "call outer; hlt".to_owned()),
        ("bare", "nop; ret".into()),
        ("roomy", "sub $120, %rsp; nop; add $120, %rsp; ret".into()),
        ("framed", "push %rbp; mov %rsp, %rbp; nop; pop %rbp; ret".into()),
        ("outer", format!("push %rbp; mov %rsp, %rbp; .rept {CALLS}; call bare; .endr; pop %rbp; ret")),
    ];
    let source = String::from_iter(functions.map(|(name, code)| {
        format!(".p2align 4; .globl {name}; .type {name}, @function; {name}: {code}; .size {name}, . - {name}\n")
    }));
    let folder = tempfile::tempdir().unwrap();
    let entry = build(&source, "-x assembler -Wl,-e,top", folder.path());
    let [top, bare, roomy, framed, outer] = [0, 1, 2, 3, 4].map(|index| entry + 16 * index);

    let frame_stack_and_instruction = 7 << 6;
    let event = Event { fields: CHAIN | REGISTERS | STACK, registers: frame_stack_and_instruction, ..Event::default() };
    let mut recording = Recording::of(&[event]);
    recording.architecture("x86_64").exec(1, "app").map(1, 0x400000, "/app");
    for call in 1..=CALLS {
        // Each leaf has its instruction, the words below its return address, and where the frame pointer points.
        let leaves = [(bare, vec![], 8), (roomy + 4, vec![0; 15], 128), (framed + 4, vec![STACK_POINTER + 16], 0)];
        for (instruction, locals, frame) in leaves {
            let stack = [locals, vec![outer + 4 + 5 * call, 0, top + 5, 0]].concat();
            let size = [8 * stack.len() as u64];
            let registers = [0, 2, STACK_POINTER + frame, STACK_POINTER, instruction];
            recording.sample_with(1, &[&registers[..], &size, &stack, &size].concat());
        }
    }
    let expected = ["bare", "framed", "roomy"].map(|leaf| format!("app;top;outer;{leaf} {CALLS}\n")).concat();
    assert_eq!(run_in("stackcollapse --symfs .", &recording.bytes, folder.path()).out, expected);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_program_whose_symbols_the_unwinder_has_read_is_still_checked_for_being_rebuilt() {
    // The unwinder looks up the outermost frame of a Go program, and one that is rewritten in place keeps its inode.
    let source =
        ".globl top; .type top, @function; top: nop; ret; .size top, 2; .section .note.go.buildid, \"a\"; .quad 0, 0\n";
    let folder = tempfile::tempdir().unwrap();
    let entry = build(source, "-x assembler -Wl,-e,top,--build-id=none", folder.path());
    let path = folder.path().join("app");

    let event = Event { fields: CHAIN | REGISTERS | STACK, registers: 7 << 6, ..Event::default() };
    let mut recording = Recording::of(&[event]);
    let inode = std::os::unix::fs::MetadataExt::ino(&path.metadata().unwrap());
    recording.architecture("x86_64").exec(1, "app").map_inode(1, 0x400000, inode, path.to_str().unwrap());
    recording.sample_with(1, &[0, 2, 0, 0x7000, entry + 1, 8, 0, 8]);
    let line = "cat > data; stackcollapse data; touch -d '1 hour' app; stackcollapse data";
    let run = run_in(line, &recording.bytes, folder.path());
    assert_eq!(Vec::from_iter(run.out.lines().filter_map(|line| line.rsplit(';').next())), ["top 1", "[app] 1"]);
    assert!(run.err.contains("rebuilt since"), "{}", run.err);
}
