//! `fold-view`, in a pseudo-terminal, which Linux's `setsid` makes its own.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use nix::fcntl::OFlag;

use crate::support::{root, run_in, shell};

/// A command line with a terminal of its own.
pub struct Session {
    child: Child,
    keyboard: File,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
    slave: std::os::fd::OwnedFd,
}

impl Session {
    fn start(line: &str, folder: &Path) -> Session {
        Session::of_size(line, folder, 24, 80)
    }

    pub fn of_size(line: &str, folder: &Path, rows: u16, columns: u16) -> Session {
        let size = nix::pty::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = nix::pty::openpty(&size, None).unwrap();
        let end = || Stdio::from(terminal.slave.try_clone().unwrap());
        let mut command = shell("exec setsid --ctty --wait bash -c \"$LINE\"", folder);
        let child =
            command.env("LINE", line).env("NO_COLOR", "1").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        let (keyboard, (sender, output)) = (File::from(terminal.master), channel());
        let mut display = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut bytes)
                && sender.send(bytes[..count].to_vec()).is_ok()
            {}
        });
        Session {
            child,
            keyboard,
            output,
            screen: vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0),
            slave: terminal.slave,
        }
    }

    /// Types `keys`, and gives the screen once it shows `text`.
    #[track_caller]
    pub fn expect(&mut self, keys: &str, text: &str) -> String {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        while !self.screen.screen().contents().contains(text) {
            let Ok(bytes) = self.output.recv_timeout(Duration::from_secs(20)) else {
                panic!("`{text}` never came:\n{}", self.screen.screen().contents());
            };
            self.screen.process(&bytes);
        }
        self.screen.screen().contents()
    }

    /// Types `keys`, and returns the whole screen that they lead to.
    pub fn screen_after(&mut self, keys: &str) -> String {
        // The viewer answers an unknown key with a message on its last line, and clears that at the next key.
        let screen = self.expect(&format!("{keys}~"), "Press ? for the keys");
        self.expect("?", "any key close");
        self.expect("?", "q quit");
        screen
    }

    pub fn quit(mut self) {
        self.keyboard.write_all(b"q").unwrap();
        assert!(self.child.wait().unwrap().success());
    }

    fn is_restored(&self) -> bool {
        let (screen, modes) = (self.screen.screen(), nix::sys::termios::tcgetattr(&self.slave).unwrap());
        let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
        modes.local_flags.contains(nix::sys::termios::LocalFlags::ECHO)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
            && !has_mouse
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn it_draws_while_a_pipe_is_filling_and_takes_keys_from_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    run_in("mkfifo pipe", "", folder.path());
    let mut session = Session::start("fold-view < pipe; echo exit $?; read", folder.path());
    let mut pipe = File::options().write(true).open(folder.path().join("pipe")).unwrap();
    pipe.write_all(b"main;parse 3\nmain;parse 1\n").unwrap();
    session.expect("", "[parse");
    session.expect("jj", "self 4 (100.0%)");
    pipe.write_all(b"main;draw 12\nno weight\n").unwrap();
    session.expect("", "self 4 (25.0%)");
    drop(pipe);
    session.expect("", "1 note");
    session.expect("e", "no weight");
    let after = session.expect(" q", "exit 0");
    assert!(after.starts_with("fold-filter\nfold-view: stdin:4: skipped") && session.is_restored(), "{after}");
}

#[test]
fn the_printed_command_gives_the_stacks_that_were_on_the_screen() {
    let boxes = |text: &str| {
        let figures = regex::Regex::new(r" +([\d.]+%)?\]").unwrap();
        let rows = text.lines().filter(|line| line.trim_start().starts_with('['));
        Vec::from_iter(rows.map(|row| figures.replace_all(row.trim_end(), "]").into_owned()))
    };
    let sample = |thread: &str, time: f64, frames: &[&str]| {
        let frames = String::from_iter(frames.iter().rev().map(|frame| format!("\t1 {frame} (/bin/app)\n")));
        format!("{thread} 1/1 {time:.6}: 1000 cpu-clock:\n{frames}\n")
    };
    let mut recording = String::new();
    for tick in 0..80 {
        let leaf = ["it's $HOME", "a.b*", "Flush", "flush"][tick % 4];
        recording += &sample("w (1)", tick as f64, &["main", "wrap", if tick < 9 { "early" } else { "late" }, leaf]);
        recording += &sample("other", tick as f64, &["main", "rest"]);
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("-a b.txt"), recording).unwrap();
    for flags in ["", "-i --count --max-depth 9 --rename main top", "-F --since 1s"] {
        for (keys, last) in [("jjjx", "hide wrap"), ("jjjjjlir", "bottom-up"), ("jjjj\r\t\t\t", "early")] {
            let mut session =
                Session::start(&format!("fold-view {flags} -- '-a b.txt'; echo end; read"), folder.path());
            session.expect("", "79.0 s");
            session.expect("w=w (\rt\r", "0ns to");
            session.expect(keys, last);
            // The screen is whole once a message that comes after it is there.
            let shown = session.expect("!", "Press ?");
            let command = session.expect("q", "\nend").lines().next().unwrap().to_owned();
            let again = run_in(&format!("{command} | fold-view --width 80"), "", folder.path());
            // After a zoom, the outer rows are not on the screen.
            let shown = Vec::from_iter(boxes(&shown).into_iter().filter(|row| !row.ends_with("more")));
            assert!(shown.len() >= 3 && boxes(&again.out).ends_with(&shown), "{command}\n{shown:?}\n{}", again.out);
        }
    }
}

#[test]
fn the_terminal_is_restored_after_an_error_a_signal_and_ctrl_z() {
    let folder = tempfile::tempdir().unwrap();
    let start = |line: &str| Session::start(&format!("echo 'a;b 1' > in; {line}; read"), folder.path());
    let mut session = start("fold-view in nowhere; echo exit $?");
    session.expect("", "could not be read");
    assert!(session.expect(" q", "exit 1").contains("nowhere") && session.is_restored());

    let mut session = start("bash -c 'echo $$ > pid; exec fold-view in'; echo exit $?");
    session.expect("", "[b");
    run_in("kill $(cat pid)", "", folder.path());
    session.expect("", "exit 143");
    assert!(session.is_restored());

    let mut session = start("set -m; fold-view in; echo stopped; read; fg; echo exit $?");
    session.expect("", "[b");
    session.expect("\x1a", "stopped");
    assert!(session.is_restored());
    session.expect("\n", "[b");
    session.expect("q", "exit 0");
}

#[test]
fn it_ends_when_its_terminal_is_closed() {
    // No other test's child may inherit this end, and so keep the terminal open.
    let mut display = nix::pty::posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
    nix::pty::grantpt(&display).and_then(|()| nix::pty::unlockpt(&display)).unwrap();
    let terminal = nix::pty::ptsname_r(&display).unwrap();
    let line = format!("exec <>{terminal} >&0 2>&0; stty rows 24 cols 80; exec fold-view $S/indexer.perf.gz");
    let mut child = shell("exec setsid bash -c \"$LINE\"", root()).env("LINE", line).spawn().unwrap();
    let mut shown = Vec::new();
    while !shown.ends_with(b"quit") {
        let mut byte = [0];
        display.read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    drop(display);
    let has_ended = (0..2000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        child.try_wait().unwrap().is_some()
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(has_ended);
}
