//! Takes over the terminal, passes on its events, and gives it back whatever happens.

use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, Event, KeyEventKind};
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute, style};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

use super::app::App;
use super::input::Outcome;
use crate::io::{Error, Result};
use crate::profile::SharedProfile;

/// How long the loop waits for a key before it checks for signals and for the end of the input. While it reads, the wait
/// grows from the one to the other, so that it is a small share of the time that has passed.
const MIN_TICK: Duration = Duration::from_millis(2);
const MAX_TICK: Duration = Duration::from_millis(100);
const MAX_TICK_SHARE: u32 = 30;
/// crossterm sleeps for whole milliseconds, and spins through what is left. A wait of just over those leaves it little.
const TICK_EXCESS: Duration = Duration::from_micros(50);
/// New samples are shown no more often than this, nor so often that drawing takes over a tenth of the time.
const MIN_REFRESH: Duration = Duration::from_millis(250);
const MAX_DRAWING_SHARE: u32 = 10;

/// While a session exists, the terminal belongs to the viewer.
struct Session(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

impl Session {
    fn open() -> io::Result<Session> {
        let session = Session(Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))?);
        enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture)?;
        Ok(session)
    }

    /// Makes the next drawing repaint everything, since another program in the pipeline may have written over the
    /// screen.
    fn forget_screen(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    let _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

/// Runs until the user quits. `is_read` tells whether the input has ended, and may add notes. It returns `None` if
/// there is nothing to look at.
pub fn explore(app: &mut App, profile: &SharedProfile, is_read: impl FnMut(&mut App) -> Option<bool>) -> Result<()> {
    // Whether to use colours has been decided already, with `--color` taken into account.
    style::force_color_output(true);
    crate::io::memory::before_exit(give_back);
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        give_back();
        report_panic(panic);
    }));
    run(app, profile, is_read)
}

fn failed(error: impl Into<io::Error>) -> Error {
    Error::io("cannot use the terminal", &error.into())
}

fn run(app: &mut App, profile: &SharedProfile, mut is_read: impl FnMut(&mut App) -> Option<bool>) -> Result<()> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize).map_err(failed)?;
    }
    let mut session = Session::open().map_err(failed)?;
    let mut is_stale = true;
    let opened = Instant::now();
    let mut refresh_at = opened;
    loop {
        if let number @ 1.. = signal.swap(0, Ordering::Relaxed) {
            drop(session);
            // This ends the process, or stops it until it is continued.
            signal_hook::low_level::emulate_default_handler(number as i32).map_err(failed)?;
            session = Session::open().map_err(failed)?;
            is_stale = true;
        }
        // The terminal's window was closed without a signal.
        if !io::stdout().is_terminal() {
            return Err(failed(io::ErrorKind::BrokenPipe));
        }
        if app.is_reading {
            let Some(has_ended) = is_read(app) else { return Ok(()) };
            let started = Instant::now();
            if (has_ended || started >= refresh_at) && app.catch_up(&mut profile.lock())? {
                is_stale = true;
                refresh_at = started + MIN_REFRESH.max(started.elapsed() * MAX_DRAWING_SHARE);
            }
            if has_ended {
                app.is_reading = false;
                is_stale = true;
                session.forget_screen().map_err(failed)?;
            }
        }
        if is_stale {
            let mut drawn = Ok(());
            session.0.draw(|frame| drawn = app.draw(frame, &profile.lock())).map_err(failed)?;
            drawn?;
        }
        let tick = if app.is_reading { opened.elapsed() / MAX_TICK_SHARE } else { MAX_TICK };
        let tick = Duration::from_millis(tick.clamp(MIN_TICK, MAX_TICK).as_millis() as u64);
        is_stale = event::poll(tick + TICK_EXCESS).map_err(failed)?;
        match is_stale.then(event::read).transpose().map_err(failed)? {
            Some(Event::Key(key)) if key.kind != KeyEventKind::Release => match app.press(key, &mut profile.lock())? {
                Outcome::Continue => {}
                Outcome::Repaint => session.forget_screen().map_err(failed)?,
                // In raw mode the terminal sends no signal. The whole pipeline must stop, for the shell to go on.
                Outcome::Suspend => {
                    nix::sys::signal::kill(nix::unistd::Pid::from_raw(0), nix::sys::signal::SIGTSTP).map_err(failed)?
                }
                Outcome::Quit => return Ok(()),
            },
            Some(Event::Mouse(event)) => is_stale = app.point(event, &mut profile.lock())?,
            _ => {}
        }
    }
}
