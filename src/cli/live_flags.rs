//! The flags that take dumps from a live process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::dump::ThreadTable;
use crate::io::{Error, Log, Result};
use crate::profile::Nanos;
use crate::read::{Symbolizing, read_process};

/// How soon Ctrl-C is noticed between two dumps.
const MAX_NAP: Duration = Duration::from_millis(20);
/// Interrupts this close together are one: `timeout` sends its signal to the child, and again to its group.
const ONE_INTERRUPT: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct LiveFlags {
    /// Take the dump from this running process, which is stopped for a moment
    #[arg(short, long, conflicts_with_all = ["files", "from", "exe"], value_parser = clap::value_parser!(i32).range(1..))]
    pub pid: Option<i32>,

    /// With -p: take so many dumps; Ctrl-C ends that early
    #[arg(long, value_name = "N", requires = "pid", conflicts_with = "files", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    dumps: u32,

    /// With --dumps: the time from one to the next
    #[arg(long, value_name = "T", requires = "dumps", default_value = "1s", value_parser = Nanos::parse_duration)]
    every: Nanos,
}

impl LiveFlags {
    pub fn read(&self, pid: i32, symbolizing: &Symbolizing, table: &mut ThreadTable, log: &mut Log) -> Result<()> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        if self.dumps > 1 {
            catch_interrupt(is_interrupted.clone())?;
        }
        let every = Duration::from_nanos(self.every.get().try_into().unwrap_or(u64::MAX));
        let mut left = self.dumps;
        let mut last = Instant::now();
        let wait_for_next = || {
            left -= 1;
            let goes_on = || left > 0 && !is_interrupted.load(Ordering::Relaxed);
            while goes_on() && last.elapsed() < every {
                std::thread::sleep(every.saturating_sub(last.elapsed()).min(MAX_NAP));
            }
            last = Instant::now();
            goes_on()
        };
        log.within(&format!("process {pid}"), |log| read_process(pid, symbolizing, wait_for_next, table, log))
    }
}

/// The first Ctrl-C sets `is_interrupted`, and a later one ends the tool.
fn catch_interrupt(is_interrupted: Arc<AtomicBool>) -> Result<()> {
    let mut signals = Signals::new([SIGINT]).map_err(|error| Error::io("cannot catch Ctrl-C", &error))?;
    let watcher = std::thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in signals.forever() {
            is_interrupted.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ONE_INTERRUPT {
                let _ = emulate_default_handler(signal);
            }
        }
    });
    watcher.map(drop).map_err(|error| Error::io("cannot start a thread to catch Ctrl-C", &error))
}
