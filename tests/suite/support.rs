//! Running command lines with the tools on the path.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use fastrand::Rng;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(root().join("tests/fixtures").join(name)).unwrap()
}

/// `STACKPIPE_BIN` may name a folder with other builds of the tools.
pub fn binary(tool: &str) -> PathBuf {
    match std::env::var_os("STACKPIPE_BIN") {
        Some(folder) => Path::new(&folder).join(tool),
        None => Path::new(env!("CARGO_BIN_EXE_stackcollapse")).with_file_name(tool),
    }
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub status: i32,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

/// A bash command line in `folder`. `$F` is the fixtures' folder, and `$S` the samples'.
pub fn shell(line: &str, folder: &Path) -> Command {
    let path = format!("{}:{}", binary("").display(), std::env::var("PATH").unwrap());
    // With a new `PATH` and a bare name, the standard library would fork, which copies this process's page tables.
    static BASH: LazyLock<PathBuf> = LazyLock::new(|| {
        let folders = std::env::var_os("PATH").unwrap();
        std::env::split_paths(&folders).map(|folder| folder.join("bash")).find(|path| path.is_file()).unwrap()
    });
    let mut command = Command::new(&*BASH);
    command.args(["-o", "pipefail", "-c", line]).current_dir(folder).env("PATH", path).env_remove("NO_COLOR");
    command.env("F", root().join("tests/fixtures")).env("S", root().join("samples")).env("TERM", "xterm");
    // The tools must neither read the user's own cache nor add to it.
    command.env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"));
    command
}

/// Runs a command line in an empty folder, with `input` on stdin.
pub fn run(line: &str, input: impl AsRef<[u8]>) -> Run {
    run_in(line, input, tempfile::tempdir().unwrap().path())
}

pub fn run_in(line: &str, input: impl AsRef<[u8]>, folder: &Path) -> Run {
    let piped = Stdio::piped;
    let mut child = shell(line, folder).stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    let output = std::thread::scope(|scope| {
        // The tool may rightly stop reading.
        scope.spawn(move || drop(stdin.write_all(input)));
        child.wait_with_output().unwrap()
    });
    Run::from(output)
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        let (out, err) =
            (String::from_utf8_lossy(&output.stdout).into(), String::from_utf8_lossy(&output.stderr).into_owned());
        assert!(!err.contains("panicked") && err.len() <= 4096, "{err}");
        Run { status: output.status.code().unwrap_or(-1), bytes: output.stdout, out, err }
    }
}

/// What a command line that succeeds prints.
#[track_caller]
pub fn ok(line: &str, input: impl AsRef<[u8]>) -> String {
    let run = run(line, input);
    assert_eq!(run.status, 0, "{line}: {}", run.err);
    run.out
}

#[track_caller]
pub fn json(line: &str, input: impl AsRef<[u8]>) -> serde_json::Value {
    serde_json::from_str(&ok(line, input)).unwrap()
}

/// Checks the exit status, and that stderr has `words`.
#[track_caller]
pub fn says(line: &str, input: impl AsRef<[u8]>, status: i32, words: &str) -> Run {
    let run = run(line, input);
    assert!(run.status == status && run.err.contains(words), "{line}: exit {}: {}", run.status, run.err);
    run
}

/// The exit status of a command line on a terminal that is `columns` wide, and all that it shows.
pub fn on_terminal(line: &str, columns: u16) -> (i32, String) {
    let size = nix::pty::Winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let end = || Stdio::from(terminal.slave.try_clone().unwrap());
    // Other tests' children may inherit the terminal, so its end is marked and not waited for.
    let line = format!("{line}; status=$?; printf '\\4'; exit $status");
    let mut child = shell(&line, root()).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    let screen = std::io::BufReader::new(std::fs::File::from(terminal.master));
    let shown: Vec<u8> = screen.bytes().map(Result::unwrap).take_while(|&byte| byte != 4).collect();
    (child.wait().unwrap().code().unwrap(), String::from_utf8_lossy(&shown).replace("\r\n", "\n"))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same bytes, in reads of random sizes up to `most`. A pipe would join the pieces; gzip members stay apart.
pub fn in_pieces(mut bytes: &[u8], most: usize, random: &mut Rng) -> Vec<u8> {
    let mut members = Vec::new();
    while !bytes.is_empty() {
        let (piece, rest) = bytes.split_at(random.usize(1..=most).min(bytes.len()));
        members.extend(gzip(piece));
        bytes = rest;
    }
    members
}

/// Folded stacks of a few short names, some of them prefixes of others.
pub fn random_folded(random: &mut Rng, decimals: bool) -> String {
    const NAMES: [&str; 8] = ["a", "a.b", "a b", "ab", "main", "größe", "f<T>(int)", "z (z.py:3)"];
    let mut text = String::new();
    for _ in 0..random.usize(1..60) {
        let stack: Vec<_> = (0..random.usize(1..7)).map(|_| NAMES[random.usize(..NAMES.len())]).collect();
        let fraction = if decimals { format!(".{:09}", random.u32(..1_000_000_000)) } else { String::new() };
        text += &format!("{} {}{fraction}\n", stack.join(";"), random.u64(1..1 << 40));
    }
    text
}

/// The stacks of folded text, with their weights in billionths.
pub fn parse_folded(text: &str) -> Vec<(&str, u128)> {
    let billionths = |weight: &str| {
        let (whole, fraction) = weight.split_once('.').unwrap_or((weight, ""));
        format!("{whole}{fraction:0<9}").parse().unwrap()
    };
    text.lines().map(|line| line.rsplit_once(' ').unwrap()).map(|(stack, weight)| (stack, billionths(weight))).collect()
}
