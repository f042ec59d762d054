//! Each file in `fixtures/FORMAT/` is tried against the answer beside it, as it is and as it might be mangled.

#[allow(dead_code)]
#[path = "suite/support.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::thread;

use fastrand::Rng;
use libtest_mimic::{Arguments, Trial};
use support::{Run, binary, in_pieces, ok, parse_folded, root};

const DUMPS: [&str; 10] =
    ["coredumpctl", "eu-stack", "faulthandler", "gdb", "go", "go-profile", "jcmd", "jstack", "lldb", "py-spy"];

/// The program is started for one of this many lengths. A prime number falls on every part of the lines in turn.
const CUTS_FOR_EACH_START: usize = 97;

#[derive(Clone)]
struct Fixture {
    format: String,
    path: PathBuf,
    bytes: Vec<u8>,
    answer: String,
}

fn main() {
    let mut trials = Vec::new();
    for fixture in fixtures() {
        let mut add = |check: &str, run: fn(&Fixture)| {
            let (fixture, name) = (fixture.clone(), fixture.path.strip_prefix(root().join("tests/fixtures")).unwrap());
            trials.push(Trial::test(format!("{}::{check}", name.display()), move || {
                run(&fixture);
                Ok(())
            }));
        };
        add("is_recognised_and_read", is_recognised_and_read);
        add("read_sizes_change_nothing", read_sizes_change_nothing);
        if fixture.is_lines() {
            add("line_ends_and_blank_lines_change_nothing", line_ends_and_blank_lines_change_nothing);
            add("cut_at_any_byte_invents_nothing_in_silence", cut_at_any_byte_invents_nothing_in_silence);
        } else {
            add("cut_at_any_byte_is_refused", cut_at_any_byte_is_refused);
        }
        if fixture.is_lines() && fixture.format != "folded" {
            add("chatter_around_it_changes_nothing", chatter_around_it_changes_nothing);
        }
        if DUMPS.contains(&&*fixture.format) {
            add("inside_a_log_gives_the_same_threads", inside_a_log_gives_the_same_threads);
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn fixtures() -> Vec<Fixture> {
    let list = |folder: &Path| BTreeSet::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    let mut fixtures = Vec::new();
    for folder in list(&root().join("tests/fixtures")) {
        for path in list(&folder).into_iter().filter(|path| path.is_file() && path.extension().unwrap() != "folded") {
            let format = folder.file_name().unwrap().to_str().unwrap().to_owned();
            let answer = fs::read_to_string(path.with_extension("folded")).unwrap();
            fixtures.push(Fixture { format, bytes: fs::read(&path).unwrap(), path, answer });
        }
    }
    fixtures
}

impl Fixture {
    fn is_lines(&self) -> bool {
        ["txt", "csv", "prof", "cali"].contains(&self.path.extension().unwrap().to_str().unwrap())
    }

    fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap()
    }
}

/// Runs a tool with no shell, since there are thousands of runs.
fn run_tool(tool: &str, arguments: &[&str], input: &[u8]) -> Run {
    let piped = Stdio::piped;
    let mut child =
        Command::new(binary(tool)).args(arguments).stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    Run::from(child.wait_with_output().unwrap())
}

/// Collapses the first `length` bytes of a fixture. That is done within this process, and for some lengths by the
/// program too, which must give the same.
fn collapse_cut(fixture: &Fixture, length: usize) -> Run {
    let (arguments, input) = (["--from", &fixture.format], &fixture.bytes[..length]);
    let run = collapse_here(&arguments, input);
    if length.is_multiple_of(CUTS_FOR_EACH_START) {
        assert_eq!(run, run_tool("stackcollapse", &arguments, input));
    }
    run
}

fn collapse_here(arguments: &[&str], input: &[u8]) -> Run {
    let ((stdin, mut to_stdin), (mut from_stdout, stdout)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let [input_path, output_path] = [stdin.as_raw_fd(), stdout.as_raw_fd()].map(|number| format!("/dev/fd/{number}"));
    let command_line = [&["stackcollapse", &input_path, "-o", &output_path], arguments].concat();
    let mut bytes = Vec::new();
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            // The tool may rightly stop reading.
            let _ = to_stdin.write_all(input);
            drop(to_stdin);
            from_stdout.read_to_end(&mut bytes).unwrap()
        });
        // The other thread ends once these are closed, even if the tool panics.
        let _ends = (stdin, stdout);
        stackpipe::cli::stackcollapse::run(command_line.into_iter().map(Into::into).collect())
    });
    let stderr = String::from_utf8_lossy(&outcome.stderr).replace(&input_path, "stdin").into_bytes();
    Run::from(Output { status: ExitStatus::from_raw(i32::from(outcome.status) << 8), stdout: bytes, stderr })
}

fn is_recognised_and_read(fixture: &Fixture) {
    assert_eq!(ok("stackcollapse --strict", &fixture.bytes), fixture.answer);
    assert_eq!(ok(&format!("stackcollapse --from {}", fixture.format), &fixture.bytes), fixture.answer);
    let info: serde_json::Value = support::json("fold-info --to json", &fixture.bytes);
    assert_eq!(info["format"], *fixture.format);
    let total = info["metrics"][0]["total"].as_f64().unwrap();
    assert!((total - weight(&fixture.answer) as f64 / 1e9).abs() < 1e-6, "{info}");
}

fn read_sizes_change_nothing(fixture: &Fixture) {
    let mut random = Rng::with_seed(1);
    for most in [1, 40] {
        assert_eq!(ok("stackcollapse", in_pieces(&fixture.bytes, most, &mut random)), fixture.answer);
    }
}

fn line_ends_and_blank_lines_change_nothing(fixture: &Fixture) {
    let text = fixture.text();
    let joined_files = text.replace("\n\n", "\n\n\u{feff}");
    for variant in [
        text.replace('\n', "\r\n"),
        format!("\n\n{text}\n\n"),
        text.trim_end().into(),
        text.replace("\n\n", "\n"),
        joined_files,
    ] {
        assert_eq!(ok("stackcollapse --strict", &variant), fixture.answer, "{variant}");
    }
}

fn chatter_around_it_changes_nothing(fixture: &Fixture) {
    let chatter = "$ sudo profile-it 30\n1700000000.5: warning: 2 symbols are missing; see page 12\npass 1\npass 2\n\n";
    for tool in ["stackcollapse", "fold-filter --no-merge | stackcollapse"] {
        assert_eq!(ok(tool, format!("{chatter}{}\nDone.\n", fixture.text())), fixture.answer);
    }
}

fn weight(folded: &str) -> u128 {
    parse_folded(folded).iter().map(|(_, weight)| weight).sum()
}

fn cut_at_any_byte_invents_nothing_in_silence(fixture: &Fixture) {
    let usual_notes = collapse_cut(fixture, fixture.bytes.len()).err;
    let stacks: BTreeSet<&str> = parse_folded(&fixture.answer).into_iter().map(|(stack, _)| stack).collect();
    for length in 1..fixture.bytes.len() {
        let run = collapse_cut(fixture, length);
        let (kept, lost) = fixture.bytes.split_at(length);
        let about = format!("{}{} from\n{}<cut>", run.out, run.err, String::from_utf8_lossy(kept));
        assert!(run.status == 0 || run.status == 1 && run.err.contains("stdin"), "{about}");
        // `1.5e-3` without its exponent is a larger number, and a whole one. All that can be asked there is a note.
        let loses_exponent = lost.iter().find(|byte| !byte.is_ascii_digit() && **byte != b'.') == Some(&b'e');
        let is_heavier = weight(&run.out) > weight(&fixture.answer);
        assert!(!is_heavier || loses_exponent && run.err.contains("cut off"), "{about}");
        let has_new_stack = parse_folded(&run.out).iter().any(|(stack, _)| !stacks.contains(stack));
        assert!(
            !has_new_stack || run.err.lines().any(|note| note.contains("cut off") || !usual_notes.contains(note)),
            "{about}"
        );
    }
}

/// A protocol buffer has no end of its own, so it may also be whole without its last fields.
fn cut_at_any_byte_is_refused(fixture: &Fixture) {
    let whole = if fixture.bytes.ends_with(b"\n") { fixture.bytes.trim_ascii_end().len() } else { fixture.bytes.len() };
    for length in (1..whole).step_by(1 + whole / 1000) {
        let run = collapse_cut(fixture, length);
        let is_refused = run.status == 1 && run.err.contains("stdin") && run.out.is_empty();
        // A core that is cut short still has its threads.
        let is_noted = fixture.format == "core" && run.err.contains("cut off");
        // A trace may end after any packet.
        let is_between_packets = fixture.format == "perfetto" && fixture.bytes[length] == b'\n';
        assert!(
            is_refused || is_between_packets || is_noted || fixture.format == "pprof" && run.out == fixture.answer,
            "{length} bytes: {run:?}"
        );
    }
}

/// Makes a line's prefix, given the line's number.
fn random_prefix(random: &mut Rng) -> impl Fn(usize) -> String + use<> {
    const PARTS: [fn(usize) -> String; 12] = [
        |line| format!("{} {:2} 23:59:{:02} ", if line < 4 { "Apr" } else { "May" }, 9 + line / 4, line % 60),
        |line| format!("2025-01-31T12:00:{:02}.{}Z ", line / 3 % 60, line * 7919 % 100_000),
        |line| format!("[{:>5}.{:06}] ", 99 + line * 3, line),
        |line| format!("#14 {}.{} ", line / 2, line % 10),
        |line| format!("{:<5} ", ["INFO", "ERROR", "WARN"][line % 3]),
        |line| format!("seq={line} req-{:x} ", 0x10000 + line * 4099),
        |line| format!("run.log:{line}:"),
        |_| "host-3 app[640]: ".into(),
        |_| "web-2  | ".into(),
        |_| "[pod/api-7d9f8b-x2x/api] ".into(),
        |_| "build\tRun the tests\t".into(),
        |_| "> ".into(),
    ];
    let parts: Vec<_> = (0..random.usize(1..4)).map(|_| PARTS[random.usize(..PARTS.len())]).collect();
    move |line| parts.iter().map(|part| part(line)).collect()
}

/// Wraps each of a log's messages in one of the ways that loggers do.
fn wrap(messages: &[String], way: u64, random: &mut Rng) -> String {
    let (prefix, quoted) = (random_prefix(random), |text: &str| serde_json::Value::from(text).to_string());
    let each = |line: &dyn Fn(usize, &str) -> String| {
        messages.iter().enumerate().map(|(at, text)| line(at, text) + "\n").collect()
    };
    match way {
        0 => each(&|at, text| format!("{{\"log\":{},\"time\":\"{at}\"}}", quoted(&format!("{text}\n")))),
        1 => {
            each(&|at, text| format!("{{\"n\": {at}, \"record\": {{\"message\": {}}}}}", quoted(&(prefix(at) + text))))
        }
        2 => format!(
            "level=info msg=\"signal\"\n{}level=warn msg={}\n",
            prefix(0),
            quoted(&format!("stacks:\n{}\n", messages.join("\n")))
        ),
        3 => {
            let inner = format!("{{\"stack\":{}}}\n", quoted(&(messages.join("\n") + "\n")));
            format!("{{\"log\":{}}}\n", quoted(&inner))
        }
        _ => each(&|at, text| prefix(at) + text),
    }
}

fn inside_a_log_gives_the_same_threads(fixture: &Fixture) {
    const OTHERS: [&str; 4] = [
        "GET /health 200",
        "listening on localhost:8080",
        "cache miss (key 17)",
        "{\"level\":\"info\",\"msg\":\"tick\"}",
    ];
    let threads = |log: &str| {
        let run = run_tool("pstack-group", &["--to", "json", "--by", "line", "--locks"], log.as_bytes());
        (run.status, run.out)
    };
    let bare = threads(fixture.text());
    assert!(bare.1.contains("\"frames\""));
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let mut messages = vec![OTHERS[0].to_owned()];
        for line in fixture.text().lines() {
            // A C function's name is known only by the line under it.
            if seed % 2 == 1 && random.u8(..3) == 0 && !line.contains("pc=") {
                messages.push(OTHERS[random.usize(..OTHERS.len())].into());
            }
            messages.push(line.into());
        }
        let log = wrap(&messages, seed / 2 % 10, &mut random);
        assert_eq!(threads(&log), bare, "seed {seed}:\n{log}");
        assert_eq!(run_tool("stackcollapse", &[], log.as_bytes()).out, fixture.answer, "seed {seed}:\n{log}");
    }
}
