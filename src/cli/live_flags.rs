//! The flags with which `pstack-group` takes dumps from live processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use nix::sys::signal::{SigSet, SigmaskHow};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::dump::ThreadTable;
use crate::io::{Error, Log, Result};
use crate::profile::Nanos;
use crate::read::{ProcessChoice, Symbolizing, read_processes};

/// Between two dumps, Ctrl-C is noticed within this time.
const MAX_SLEEP: Duration = Duration::from_millis(20);
/// Interrupts that are this close together count as one. `timeout` sends its signal to the child, and again to the
/// child's group.
const ONE_INTERRUPT: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct LiveFlags {
    /// Take the dump from these running processes, each stopped for a moment (may repeat; commas or blanks part them)
    #[arg(short, long, value_name = "PIDS", conflicts_with_all = ["files", "from", "exe"], value_parser = parse_pids)]
    pid: Vec<Pids>,

    /// With -p: add all their descendants
    #[arg(long, requires = "pid", conflicts_with = "files")]
    children: bool,

    /// With -p: take so many dumps; Ctrl-C ends that early
    #[arg(long, value_name = "N", requires = "pid", conflicts_with = "files", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    dumps: u32,

    /// With --dumps: the time from one to the next
    #[arg(long, value_name = "T", requires = "dumps", default_value = "1s", value_parser = Nanos::parse_duration)]
    every: Nanos,
}

#[derive(Clone)]
struct Pids(Vec<i32>);

fn parse_pids(text: &str) -> Result<Pids, &'static str> {
    let items = text.split(|letter: char| letter == ',' || letter.is_whitespace()).filter(|item| !item.is_empty());
    let pids: Option<Vec<i32>> = items.map(|item| item.parse().ok().filter(|&pid| pid > 0)).collect();
    pids.filter(|pids| !pids.is_empty()).map(Pids).ok_or("expected one or more process ids, such as 4021 or 4021,4027")
}

impl LiveFlags {
    pub fn is_given(&self) -> bool {
        !self.pid.is_empty()
    }

    pub fn read(&self, symbolizing: &Symbolizing, table: &mut ThreadTable, log: &mut Log) -> Result<()> {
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
                std::thread::sleep(every.saturating_sub(last.elapsed()).min(MAX_SLEEP));
            }
            last = Instant::now();
            goes_on()
        };
        let pids = self.pid.iter().flat_map(|pids| pids.0.iter().copied()).collect();
        read_processes(&ProcessChoice { pids, with_descendants: self.children }, symbolizing, wait_for_next, table, log)
    }
}

/// The first Ctrl-C sets `is_interrupted`, and a later one ends the tool.
fn catch_interrupt(is_interrupted: Arc<AtomicBool>) -> Result<()> {
    let failed = |error: std::io::Error| Error::io("cannot catch Ctrl-C", &error);
    let mut signals = Signals::new([SIGINT]).map_err(failed)?;
    let listen = move || {
        let mut first = None;
        for signal in signals.forever() {
            is_interrupted.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ONE_INTERRUPT {
                let _ = emulate_default_handler(signal);
            }
        }
    };
    // The kernel gives a signal to any thread that does not block it. This one must never take the Ctrl-Z that the
    // main thread puts off while it holds the process.
    let earlier_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|error| failed(error.into()))?;
    let listener = std::thread::Builder::new().spawn(listen);
    earlier_mask.thread_set_mask().map_err(|error| failed(error.into()))?;
    listener.map(drop).map_err(failed)
}
