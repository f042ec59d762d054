//! What all the tools promise.

use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{binary, fixture, gzip, ok, on_terminal, run, says};

/// Each tool's command line, and an input for it.
const TOOLS: [(&str, &str); 12] = [
    ("stackcollapse", "perf/basic.txt"),
    ("fold-filter", "folded/basic.txt"),
    ("pstack-group", "gdb/basic.txt"),
    ("trace-strip", "trace/basic.json"),
    ("trace-top", "trace/basic.json"),
    ("fold-view", "folded/basic.txt"),
    ("fold-top", "folded/basic.txt"),
    ("fold-info", "folded/basic.txt"),
    ("fold-tree", "folded/basic.txt"),
    ("fold-flame", "folded/basic.txt"),
    ("fold-diff $F/folded/basic.txt", "folded/basic.txt"),
    ("fold-export --to speedscope", "folded/basic.txt"),
];

#[test]
fn compression_and_encodings_are_known_by_content() {
    for (tool, file) in TOOLS {
        let (plain, line) = (fixture(file), format!("{tool} -"));
        let text = format!("\u{feff}{}", String::from_utf8_lossy(&plain));
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
        let members = [gzip(&plain[..20]), gzip(&plain[20..])].concat();
        let zstd = zstd::encode_all(&plain[..], 0).unwrap();
        let joined = |pack: fn(&[u8]) -> Vec<u8>| [pack(&plain[..20]), pack(&plain[20..])].concat();
        let encoded = [gzip(&utf16(u16::to_le_bytes)), utf16(u16::to_be_bytes), text.clone().into()];
        for input in [members, zstd, joined(xz), joined(bzip2)].into_iter().chain(encoded) {
            assert_eq!(ok(&line, input), ok(&line, &plain), "{tool}");
        }
    }
}

fn xz(plain: &[u8]) -> Vec<u8> {
    let mut writer = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1)).unwrap();
    std::io::Write::write_all(&mut writer, plain).unwrap();
    writer.finish().unwrap()
}

fn bzip2(plain: &[u8]) -> Vec<u8> {
    let mut writer = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    std::io::Write::write_all(&mut writer, plain).unwrap();
    writer.finish().unwrap()
}

#[test]
fn xz_and_bzip2_that_are_cut_or_damaged_are_refused() {
    let plain = b"main;parse 3\nmain;write 4\n";
    for (name, whole) in [("xz", xz(plain)), ("bzip2", bzip2(plain))] {
        for length in 10..whole.len() {
            says("stackcollapse", &whole[..length], 1, name);
        }
        let mut damaged = whole.clone();
        damaged[whole.len() / 2] ^= 0x55;
        says("stackcollapse", &damaged, 1, name);
    }
    assert_eq!(ok("stackcollapse", "BZh9;main 3\n"), "BZh9;main 3\n");
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    for (tool, file) in TOOLS {
        let (line, whole) =
            (format!("echo old > out; {tool} -o out -; s=$?; cat out; ls -A; exit $s"), gzip(&fixture(file)));
        assert_eq!(says(&line, &whole[..whole.len() - 12], 1, "gzip stream is cut off").out, "old\nout\n");
        says(&format!("{tool} - > /dev/full"), &whole, 1, "stdout: cannot write: No space left");
        says(&format!("{tool} nowhere"), "", 1, "nowhere");
        says(
            &format!("{tool} -"),
            "PK\x03\x04\0\0",
            1,
            if tool.starts_with("trace-") { "not JSON" } else { "zip archive" },
        );
    }
}

#[test]
fn a_code_fence_around_json_is_named_and_one_before_a_profile_is_passed_over() {
    let fenced = |text: &str| format!("```json\n{text}\n```\n");
    let event = "{\n\"ph\": \"X\",\n\"name\": \"a\",\n\"ts\": 1,\n\"dur\": 5\n}";
    for trace in [format!("{{\"traceEvents\":[{}]}}", event.replace('\n', "")), format!("[\n{event}\n]")] {
        for tool in ["stackcollapse", "fold-flame", "trace-strip", "trace-top"] {
            says(tool, fenced(&trace), 1, "Markdown code fence");
        }
    }
    for file in ["perf/basic.txt", "gdb/basic.txt"] {
        let plain = fixture(file);
        let pasted = [fenced("{\"workers\": 4}").as_bytes(), &plain].concat();
        assert_eq!(run("stackcollapse", pasted).out, run("stackcollapse", plain).out, "{file}");
    }
}

#[test]
fn output_may_be_the_input_a_link_or_compressed() {
    let line = "cat > a; chmod 640 a; ln -s a link; fold-filter --max-depth 1 -o link a; test -L link && ls -l a | cut -c 1-10; cat a";
    assert_eq!(ok(line, "a;b 1\n"), "-rw-r-----\na 1\n");
    assert_eq!(ok("umask 027; fold-filter -o new; ls -l new | cut -c 1-10", "a 1\n"), "-rw-r-----\n");
    assert_eq!(
        ok("fold-filter -o a.gz; fold-filter -o a.zst a.gz; gzip -dc a.gz; fold-filter a.zst", "a 1\n"),
        "a 1\na 1\n"
    );
    assert_eq!(ok("(echo first; fold-filter -o /dev/stdout) > a; cat a", "a 1\n"), "first\na 1\n");
}

#[test]
fn a_signal_while_writing_leaves_the_old_file_and_nothing_else() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("out");
        std::fs::write(&file, "old").unwrap();
        let mut child = Command::new(binary("trace-strip")).arg("-o").arg(&file).stdin(Stdio::piped()).spawn().unwrap();
        // This is more than the pipe holds, so output has been written by the time it is in.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(format!("[{}", r#"{"ph":"X"},"#.repeat(400_000)).as_bytes()).unwrap();
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        // A shell starts its background jobs with SIGINT ignored; then this ends the run in an error.
        let _ = stdin.write_all(b"!");
        drop(stdin);
        assert!(!child.wait().unwrap().success());
        assert_eq!(std::fs::read(&file).unwrap(), b"old");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_closed_pipe_ends_the_tool_quietly() {
    let run = run("yes $'a 1\\nb 1' | fold-filter --no-merge | head -n 1; exit ${PIPESTATUS[1]}", "");
    assert_eq!((run.status, &*run.out, &*run.err), (0, "a 1\n", ""));
}

#[test]
fn empty_input_is_empty_stacks_or_an_error() {
    for (tool, _) in TOOLS {
        let run = run(&format!("{tool} -"), "");
        assert_eq!(
            (run.status, &*run.out),
            (i32::from(!matches!(tool, "stackcollapse" | "fold-filter")), ""),
            "{tool}"
        );
    }
}

#[test]
fn many_files_need_one_handle_and_few_notes() {
    let line = "for i in $(seq 10000); do printf 'a 1\\nbad\\n' > $i; done; ulimit -n 16; stackcollapse *";
    assert_eq!(says(line, "", 0, "more notes").out, "a 10000\n");
    assert_eq!(run("stackcollapse -q", "a 1\nbad\n").err, "");
}

#[test]
fn each_tool_has_help_a_man_page_and_completions() {
    for (tool, _) in TOOLS {
        let name = tool.split(' ').next().unwrap();
        assert!(ok(&format!("{name} --help"), "").contains("Examples:"));
        assert!(ok(&format!("{name} --generate man"), "").contains(&format!(".TH {name} 1")));
        for shell in ["bash", "zsh", "fish"] {
            assert!(ok(&format!("{name} --generate {shell}"), "").contains("strict"), "{name} {shell}");
        }
        let (status, shown) = on_terminal(name, 100);
        assert!(status == 2 && shown.contains("Usage:"), "{name}");
    }
}

#[test]
fn a_terminal_gets_no_control_characters_from_the_input() {
    for tool in ["fold-filter", "fold-top --color never", "fold-tree --color never", "fold-top --to json", "fold-flame"]
    {
        let (_, shown) = on_terminal(&format!("printf 'a\\033[2J\\302\\233;b 1\\nbad\\007\\n' | {tool}"), 100);
        assert!(shown.contains("[2J") && !shown.contains(['\x1b', '\x07', '\u{9b}']), "{tool}: {shown}");
    }
}

#[test]
fn a_slow_run_shows_its_progress_on_a_terminal() {
    let (_, shown) = on_terminal("(echo 'a 1'; sleep 2; echo 'a 1'; sleep 0.3) | stackcollapse", 100);
    assert!(shown.contains("B read") && shown.ends_with("a 2\n"), "{shown:?}");
}
